import numpy as np
import pytest
import reference
import slopewise as sw
import statsmodels.api as sm
from scipy import special
from sklearn.base import is_classifier
from support import DAILY, HOURS, assert_close, covered, days, feed, width

both = pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])
classifiers = pytest.mark.parametrize("kind", [sw.FunctionalClassifier, sw.FunctionalSGDClassifier])


def respond(loss, signal, rng):
    if loss == "logistic":
        return (rng.random(len(signal)) < special.expit(signal)).astype(int)
    if loss == "poisson":
        return rng.poisson(np.exp(signal) * rng.gamma(3, 1 / 3, len(signal)))
    return signal + 0.3 * rng.standard_t(4, len(signal))


def pair(loss, **parameters):
    if loss == "logistic":
        return sw.FunctionalClassifier(HOURS, **parameters), sw.FunctionalSGDClassifier(HOURS, **parameters)
    return (
        kind(HOURS, loss=loss, **parameters) for kind in (sw.FunctionalRegressor, sw.FunctionalSGDRegressor)
    )


def test_unpenalised_logistic_fits_agree_with_statsmodels():
    rng, X = np.random.default_rng(0), days(2000)[0]
    y = (np.c_[0 * X[:, 0], X @ DAILY, X[:, 3]] + rng.gumbel(size=(2000, 3))).argmax(1)
    for labels in y, y > 0:
        model, peer = (
            sw.FunctionalClassifier(HOURS, penalty=0).fit(X, labels),
            sm.MNLogit(labels, sm.add_constant(X)),
        )
        fitted = peer.fit(disp=False)
        assert_close(np.atleast_2d(model.slope()), fitted.params[1:].T, 1e-5)
        assert_close(model.predict_proba(X), fitted.predict(), 1e-5)


def test_penalised_poisson_with_exposure_agrees_with_statsmodels():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 40)
    X, signal = sw.datasets.simulate(1500, noise=0, random_state=0, grid=grid)
    exposure = rng.uniform(0.5, 4, 1500)
    y = rng.poisson(exposure * np.exp(signal))
    model = sw.FunctionalRegressor(grid, domain=(0, 1), loss="poisson", penalty=1e-3, n_basis=10)
    means = model.fit(X, y, exposure=exposure).predict(X, exposure=exposure)
    _, scores, mass, shape = reference.spline_problem(X, grid, 10)
    # In these features the penalty is a plain ridge.
    whitened = (
        scores
        @ np.linalg.inv(np.linalg.cholesky(reference.penalty_matrix(scores, means, mass, shape, 1e-3))).T
    )
    peer = sm.GLM(y, sm.add_constant(whitened), sm.families.Poisson(), exposure=exposure)
    fitted = peer.fit_regularized(alpha=np.r_[0, np.ones(10)] / 1500, L1_wt=0, opt_method="bfgs")
    assert_close(means, peer.predict(fitted.params), 1e-3)


def test_unpenalised_robust_fits_agree_with_statsmodels():
    X, signal = days(4000, noise=0)
    y, design = respond("huber", signal, np.random.default_rng(0)), sm.add_constant(X)
    for loss, peer, share in [
        ("huber", sm.RLM(y, design).fit(), 0.05),
        (sw.Quantile(0.8), sm.QuantReg(y, design).fit(0.8), 0.5),  # the pinball's corner is rounded here
    ]:
        model = sw.FunctionalRegressor(HOURS, loss=loss, penalty=0).fit(X, y)
        assert np.mean(abs(np.r_[model.intercept_, model.slope()] - peer.params) / peer.bse) < share


@pytest.mark.parametrize("loss", ["logistic", "poisson", "huber", sw.Quantile(0.9)], ids=str)
def test_both_learners_cover_and_sgd_is_nearly_as_accurate(loss):
    results = []
    for seed in range(15):
        X, signal = days(6000, seed, noise=0)
        y = respond(loss, signal, np.random.default_rng(100 + seed))
        models = [model.fit(X, y) for model in pair(loss, random_state=seed)]
        results.append([[covered(m.band(), DAILY), np.var(X @ (m.slope() - DAILY))] for m in models])
    coverage, risk = np.mean(results, 0).T
    assert coverage.min() >= 0.9
    assert risk[1] <= 1.5 * risk[0]


@both
def test_huber_shrugs_off_wild_responses(kind):
    risks = []
    for seed in range(8):
        rng, (X, y) = np.random.default_rng(100 + seed), days(4000, seed)
        wild = np.where(rng.random(4000) < 0.05, 10.0 ** rng.uniform(1, 12, 4000), y)
        risks.append(
            [np.var(X @ (kind(HOURS, loss="huber").fit(X, own).slope() - DAILY)) for own in (y, wild)]
        )
    assert np.mean(risks, 0)[1] <= 2 * np.mean(risks, 0)[0]


@both
def test_a_quantile_is_exceeded_as_often_as_it_says(kind):
    X, y = days(16_000, noise=0)
    y += np.random.default_rng(1).exponential(size=len(y))
    model = kind(loss=sw.Quantile(0.9)).fit(X[:8000], y[:8000])
    assert np.mean(y[8000:] > model.predict(X[8000:])) == pytest.approx(0.1, abs=0.015)
    with pytest.raises(ValueError, match="only of='mean'"):
        model.predict_interval(X)


@both
def test_count_intervals_are_whole_and_allow_for_overdispersion(kind):
    rng, (X, signal) = np.random.default_rng(0), days(8000, noise=0)
    exposure = rng.uniform(10, 40, 8000)
    y = respond("poisson", signal + np.log(exposure), rng)
    model = kind(loss="poisson").fit(X[:4000], y[:4000], exposure=exposure[:4000])
    limits = model.predict_interval(X[4000:], exposure=exposure[4000:])
    assert (limits == limits.round()).all()
    assert 0.94 < np.mean((limits[:, 0] <= y[4000:]) & (y[4000:] <= limits[:, 1])) < 0.975


@classifiers
@pytest.mark.parametrize("n_rows", [40, 3000])
def test_separable_classes_give_a_finite_sensible_fit(kind, n_rows):
    X = days(n_rows + 500)[0]
    y = np.arange(len(X)) % 2 == 0
    X[y] += 3 * np.sign(DAILY)
    model = kind().fit(X[500:], y[500:])
    assert model.score(X[:500], y[:500]) > 0.99
    assert abs(model.decision_function(X)).max() < 100
    assert np.isfinite(model.band()).all()


def test_trials_on_the_same_curves_are_not_taken_for_copies():
    rng, X = np.random.default_rng(0), np.tile(days(40)[0], (50, 1))
    y = respond("logistic", X @ DAILY, rng)
    same, jittered = (sw.FunctionalClassifier().fit(own, y) for own in (X, X + rng.normal(0, 1e-4, X.shape)))
    assert_close(same.band(), jittered.band(), 0.01)


@both
@pytest.mark.parametrize("loss", ["huber", sw.Quantile(0.9)], ids=str)
def test_robust_losses_recover_a_slope_without_noise(kind, loss):
    assert_close(kind(HOURS, loss=loss).fit(*days(2000, noise=0)).slope(), DAILY, 1e-3)


def test_no_class_is_special_and_labels_may_be_anything():
    rng, X = np.random.default_rng(0), days(600)[0]
    y = (np.c_[0 * X[:, 0], 2 * X @ DAILY, X[:, 3]] + rng.gumbel(size=(600, 3))).argmax(1)
    plain, named = (sw.FunctionalClassifier().fit(X, own) for own in (y, np.array(["z", "a", "m"])[y]))
    assert named.responses_ == ["m", "z"]
    assert_close(named.predict_proba(X)[:, [2, 0, 1]], plain.predict_proba(X), 1e-3)
    assert_close(named.slope(response="z"), -plain.slope(response=1), 1e-3)
    limits, chances = named.predict_interval(X), named.predict_proba(X)
    assert ((limits[..., 0] <= chances + 1e-12) & (chances <= limits[..., 1] + 1e-12)).all()


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 2, 0]])
def test_sorting_by_class_does_not_widen_the_band(order):
    rng, X = np.random.default_rng(0), days(1500)[0]
    y = (np.c_[0 * X[:, 0], X @ DAILY, X[:, 3]] + rng.gumbel(size=(1500, 3))).argmax(1)
    rows = np.argsort(np.array(order)[y], kind="stable")
    bands = [sw.FunctionalClassifier().fit(X[own], y[own]).band(response=1) for own in (rows, slice(None))]
    assert 0.75 < width(bands[0]) / width(bands[1]) < 1.3


@pytest.mark.parametrize("loss", ["logistic", "poisson", sw.Quantile(0.5)], ids=str)
@pytest.mark.parametrize("n_sorted", [700, 6000])
def test_sgd_survives_a_stream_that_starts_sorted(loss, n_sorted):
    X, signal = days(6000, noise=0)
    y = respond(loss, signal, np.random.default_rng(1))
    first = np.argsort(y, kind="stable")[:n_sorted]
    rows = np.r_[first, np.setdiff1d(np.arange(6000), first)]
    exact, sgd = pair(loss, random_state=0)
    exact.fit(X, y)
    assert abs(feed(sgd, X[rows], y[rows], 300).slope() - exact.slope()).mean() < 0.25 * width(exact.band())


def test_a_stream_of_one_class_predicts_it_and_at_last_says_so():
    X = days(1000)[0]
    model = sw.FunctionalSGDClassifier().partial_fit(X, ["ill"] * 1000, classes=["ill", "well"])
    assert (model.predict_proba(X)[:, 0] > 0.99).all()
    with pytest.raises(ValueError, match="2 rows of every class"):
        model.band()
    with pytest.raises(ValueError, match="constant or sorted.*shuffle"):
        model.partial_fit(np.tile(X, (40, 1)), ["ill"] * 40_000)


@both
@pytest.mark.parametrize("first_gap", [10, 1500])
def test_each_response_is_fitted_as_if_alone(kind, first_gap):
    X, y = days(2600)
    Y = np.c_[y, 1000 + days(2600, seed=1)[1], X[:, 5] + y]
    Y[first_gap::3, 2] = np.nan
    model = feed(kind(random_state=0), X, Y, 700)
    assert model.predict(X).shape == (2600, 3)
    assert model.predict_interval(X).shape == (2600, 3, 2)
    for response, own in enumerate(Y.T):
        alone = kind(random_state=0).fit(X[own == own], own[own == own])
        assert_close(model.predict(X)[:, response], alone.predict(X), 1e-8)
        assert width(model.band(response=response)) == pytest.approx(width(alone.band()), rel=0.25)
    with pytest.raises(ValueError, match="response must be one of"):
        model.band()


def test_responses_with_different_gaps_merge():
    X, y = days(1800)
    Y = np.c_[y, -y, y + X[:, 0]]
    Y[:900:4, 0] = Y[900::5, 2] = np.nan
    merged = (
        sw.FunctionalRegressor().fit(X[:900], Y[:900]).merge(sw.FunctionalRegressor().fit(X[900:], Y[900:]))
    )
    assert_close(merged.slope(), sw.FunctionalRegressor().fit(X, Y).slope(), 1e-8)


@pytest.mark.parametrize(
    ("loss", "bad", "message"),
    [
        ("poisson", -1, "row 0; a count cannot be negative"),
        ("logistic", 7, r"row 0; the classes are \[0, 1\]"),
    ],
)
def test_an_impossible_response_is_refused(loss, bad, message):
    X, signal = days(100, noise=0)
    model = list(pair(loss))[1].fit(X, respond(loss, signal, np.random.default_rng(0)))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X[:1], np.array([bad]))
    if is_classifier(model):
        with pytest.raises(ValueError, match="at least 2 classes"):
            model.fit(X, np.ones(100))
    assert model.n_rows_ == 100


@pytest.mark.parametrize("level", [0, 1, 90, np.nan])
def test_a_quantile_outside_the_unit_interval_is_refused(level):
    with pytest.raises(ValueError, match="between 0 and 1"):
        sw.Quantile(level)
