"""A stream goes on learning from a file that holds none of its rows."""

import pickle
from functools import partial

import numpy as np
import pytest
import resuming
import slopewise as sw
from estimators import STREAMING, answers
from support import HOURS, assert_close, days, feed, width
from test_polynomial import bent, miss

pytestmark = pytest.mark.filterwarnings("ignore:training rows can be")
both = pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])
Polynomial = sw.FunctionalPolynomialRegressor


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(model):
        model.save(tmp_path / "model")
        return sw.load(tmp_path / "model")

    return through_a_file


@both
@pytest.mark.parametrize("stops", [[12], [60, 61, 499], [333, 1505], [2001]])
@pytest.mark.parametrize(
    "options", [{}, {"halflife": 400}, {"dependence": "independent"}, {"fit_intercept": False}], ids=str
)
def test_at_a_fixed_penalty_the_slope_is_that_of_an_unbroken_stream(kind, stops, options, reloaded):
    X, y = sw.datasets.simulate(2600, random_state=0)
    model, weights = kind(penalty=1e-3, **options), np.random.default_rng(0).uniform(0.5, 2, 2600)
    for rows in np.split(np.arange(2600), stops):
        model = reloaded(model.partial_fit(X[rows] + 5, y[rows], weights[rows]))
    assert model.n_rows_ == 2600
    assert_close(model.slope(), kind(penalty=1e-3, **options).fit(X + 5, y, weights).slope(), 1e-7)


@both
@pytest.mark.parametrize("grouped", [False, True])
def test_levels_and_responses_with_gaps_go_on_too(kind, grouped, reloaded):
    X, y = days(1800)
    site = np.random.default_rng(0).choice([1, 2, 3], 1800, p=[0.02, 0.49, 0.49])
    site[1500::7] = 0  # a new first level
    X, Y = np.c_[X, site], np.c_[y + site, np.where(np.arange(1800) % 9 == 4, np.nan, -y)]
    groups = {"groups": np.arange(1800) % 170} if grouped else {}
    terms = [sw.Curve("day", slice(24)), sw.Scalar("site", 24, categorical=True)]
    model = kind(terms=terms, penalty=1e-3)
    whole = sw.FunctionalRegressor(terms=terms, penalty=1e-3).fit(X, Y, **groups)
    for rows in np.split(np.arange(1800), [200, 900, 1400]):
        model = reloaded(
            model.partial_fit(X[rows], Y[rows], **{name: own[rows] for name, own in groups.items()})
        )
    assert_close(model.predict(X), whole.predict(X), 1e-7)
    for term in "day", "site":
        assert (
            0.75 < width(model.band(term=term, response=1)) / width(whole.band(term=term, response=1)) < 1.3
        )


@pytest.mark.parametrize("loss", ["huber", sw.Quantile(0.8), "poisson", "logistic"], ids=str)
def test_rows_of_next_to_no_curvature_do_not_widen_bands_when_blocks_are_halved(loss, reloaded):
    rng = np.random.default_rng(0)
    X, y = days(900)
    X, y = X[:, ::4], y + 0.1 * rng.standard_cauchy(900)
    y = {"poisson": rng.poisson(np.exp(X[:, 2].clip(-4, 2))), "logistic": y > 0}.get(loss, y)
    # Uneven weights leave few blocks, so that these are halved.
    weights, groups = rng.lognormal(0, 1.2, 900), rng.integers(30, size=900)
    extra = {"classes": [False, True]} if loss == "logistic" else {}
    make = sw.FunctionalSGDClassifier if extra else partial(sw.FunctionalSGDRegressor, loss=loss)
    model, whole = make(), make().partial_fit(X, y, weights, groups, **extra)
    for rows in np.split(np.arange(900), range(600, 900, 30)):
        model = reloaded(model.partial_fit(X[rows], y[rows], weights[rows], groups[rows], **extra))
    assert 0.6 < width(model.band()) / width(whole.band()) < 1.6


def test_later_rows_still_choose_the_basis(reloaded):
    rng = np.random.default_rng(0)
    shapes = np.exp(-0.5 * ((np.arange(400) - rng.uniform(0, 400, (150, 1))) / 1) ** 2)
    amounts = rng.gamma(2, 1, (600, 150))
    lines = (
        amounts @ shapes + rng.normal(0, 0.01, (600, 400)),
        amounts[:, :10].sum(1) + rng.normal(0, 0.1, 600),
    )
    sizes = []
    for X, y in lines, sw.datasets.simulate(600, random_state=0, grid=np.linspace(0, 1, 400)):
        model = reloaded(sw.FunctionalRegressor().fit(X[:100], y[:100])).partial_fit(X[100:], y[100:])
        assert model.n_basis_ == sw.FunctionalRegressor().fit(X, y).n_basis_
        sizes.append(model.n_basis_["curve"])
    assert sizes[0] > sizes[1]


@pytest.mark.parametrize("case", STREAMING, ids=lambda case: case.name)
def test_every_stream_past_its_warm_up_goes_on_much_as_if_unbroken(case, reloaded):
    X, y = case.data(2400)
    whole = answers(feed(case.make(), X, y, 2400), X)
    model = reloaded(feed(case.make(), X[:1100], y[:1100], 1100))
    resumed = answers(feed(reloaded(feed(model, X[1100:1103], y[1100:1103], 1)), X[1103:], y[1103:], 500), X)
    widths = [np.mean(own[:, 2] - own[:, 1]) for own in (resumed, whole)]
    assert abs(resumed[:, 0] - whole[:, 0]).max() < 0.1 * widths[1]
    assert widths[0] == pytest.approx(widths[1], rel=0.2)


@pytest.mark.parametrize("name", ["from-12", "serial-60", "subjects-12", "sgd-serial"])
def test_bands_and_intervals_outlast_cycles_of_load_one_row_save(name):
    resumed, unbroken = resuming.study(resuming.CASES[name], cycles=90, runs=24)
    risk, pointwise, _, band_width, new_responses, _ = resumed / np.where(unbroken > 0, unbroken, 1)
    assert risk < 1.1
    assert pointwise > 0.95
    assert band_width < 1.3
    assert new_responses == pytest.approx(1, abs=0.03)


def test_a_year_of_daily_saves_gives_the_unbroken_slope_and_like_intervals(reloaded):
    X, y = days(377 + 2000)
    model, whole = sw.FunctionalRegressor(HOURS), sw.FunctionalRegressor(HOURS).fit(X[:377], y[:377])
    model.fit(X[:12], y[:12])
    for row in range(12, 377):
        model = reloaded(model).partial_fit(X[row : row + 1], y[row : row + 1])
        assert np.isfinite(model.band()).all()
    assert_close(model.slope(), whole.slope(), 1e-7)
    assert width(model.band()) == pytest.approx(width(whole.band()), rel=0.25)
    lower, upper = model.predict_interval(X[377:]).T
    assert np.mean((lower < y[377:]) & (y[377:] < upper)) == pytest.approx(0.95, abs=0.025)
    assert np.mean(model.novelty(X[377:]) > model.novelty_threshold()) < 0.03
    assert np.mean(model.novelty(X[377:] + 8) > model.novelty_threshold()) > 0.95


@pytest.mark.parametrize("groups", [np.zeros(200), np.arange(200) // 100, (np.arange(200) - 180).clip(0)])
def test_a_group_that_is_most_of_the_data_does_not_widen_prediction_intervals(groups, reloaded):
    (X, y), model = days(200), sw.FunctionalRegressor()
    for rows in np.split(np.arange(200), range(60, 200, 10)):
        model = reloaded(model.partial_fit(X[rows], y[rows], groups=groups[rows]))
    whole = sw.FunctionalRegressor().fit(X, y, groups=groups)
    assert np.ptp(model.predict_interval(X[:1])) == pytest.approx(
        np.ptp(whole.predict_interval(X[:1])), rel=0.15
    )


def test_prediction_intervals_follow_the_noise_of_the_rows_that_come_later(reloaded):
    (X, y), (later, responses) = days(1000, noise=0.1), days(42_000, seed=1, noise=1)
    model = reloaded(sw.FunctionalRegressor().fit(X, y)).partial_fit(later[:40_000], responses[:40_000])
    lower, upper = model.predict_interval(later[40_000:]).T
    assert np.mean((lower < responses[40_000:]) & (responses[40_000:] < upper)) == pytest.approx(
        0.95, abs=0.02
    )


@pytest.mark.parametrize("cuts", [[100, 200], [100, 1500], [1500, 1600], [700, 1400]])
@pytest.mark.parametrize("grouped", [False, True])
def test_loaded_parts_merge_into_the_whole(cuts, grouped, reloaded):
    X, y = sw.datasets.simulate(2500, random_state=0)
    groups = np.arange(2500) // 4 if grouped else None
    first, *others = (
        reloaded(
            sw.FunctionalRegressor(penalty=1e-3).fit(
                X[rows], y[rows], groups=groups[rows] if grouped else None
            )
        )
        for rows in np.split(np.arange(2500), cuts)
    )
    for other in others:
        first.merge(other)
    whole = sw.FunctionalRegressor(penalty=1e-3).fit(X, y, groups=groups)
    assert_close(reloaded(first).slope(), whole.slope(), 1e-7)
    assert width(first.band()) == pytest.approx(width(whole.band()), rel=0.25)
    assert np.ptp(first.predict_interval(X[:1])) == pytest.approx(
        np.ptp(whole.predict_interval(X[:1])), rel=0.1
    )


@pytest.mark.parametrize("curvature", [0, 1])
def test_a_polynomial_stream_goes_on_and_keeps_its_verdict(curvature, reloaded):
    X, y, _ = bent(1600, curvature=curvature)
    whole, model = Polynomial().partial_fit(X, y), Polynomial().partial_fit(X[:1200], y[:1200])
    for rows in np.split(np.arange(1200, 1600), [1, 2, 3, 50]):
        model = reloaded(model).partial_fit(X[rows], y[rows])
    assert model.degree_ == whole.degree_ == 1 + curvature
    assert miss(model, curvature=curvature) ** 2 < 1.1 * miss(whole, curvature=curvature) ** 2
    assert (model.test_linearity().p_value < 0.01) == bool(curvature)
    new, responses, _ = bent(3000, seed=9, curvature=curvature)
    lower, upper = model.predict_interval(new).T
    assert np.mean((lower < responses) & (responses < upper)) == pytest.approx(0.95, abs=0.02)


def test_a_polynomial_stream_finds_curvature_that_only_many_small_updates_show(reloaded):
    X, y, _ = bent(9000, curvature=0.03)
    model = Polynomial().partial_fit(X[:1100], y[:1100] - 0.03 * X[:1100, 2] * X[:1100, -1])
    assert model.degree_ == 1
    for rows in np.split(np.arange(1100, 9000), 20):
        model = reloaded(model).partial_fit(X[rows], y[rows])
    assert model.degree_ > 1


@pytest.mark.parametrize(
    ("model", "respond"),
    [
        (Polynomial(2, 1e-3), lambda y: y),
        (sw.FunctionalSGDRegressor(loss="huber"), lambda y: y),
        (sw.FunctionalSGDClassifier(), lambda y: y > 0),
    ],
    ids=["polynomial", "huber", "classifier"],
)
def test_a_warm_up_that_needs_its_rows_says_so_and_still_answers(model, respond, reloaded):
    X, y = days(300)
    model.fit(X, respond(y))
    with pytest.warns(UserWarning, match="cannot learn more.*keep_rows=True"):
        loaded = reloaded(model)
    before = pickle.dumps(loaded)
    for rows in slice(1), slice(None):
        with pytest.raises(ValueError, match="cannot learn more.*keep_rows=True"):
            loaded.partial_fit(X[rows], respond(y[rows]))
    assert pickle.dumps(loaded) == before
    np.testing.assert_array_equal(answers(reloaded(loaded), X), answers(model, X))
    assert loaded.fit(X[:200], respond(y[:200])).n_rows_ == 200


def test_a_stream_that_is_saved_again_and_again_still_refuses_to_diverge(reloaded):
    X, y = days(400)
    model = sw.FunctionalSGDRegressor(step=sw.KernelStep(0.5, 0.05), random_state=0).fit(X[:300], y[:300])
    with pytest.raises(ValueError, match="diverge"):
        reloaded(model).partial_fit(300 * X[300:305], y[300:305])
    for _ in range(300):
        model = reloaded(model)
    with pytest.raises(ValueError, match="diverge"):
        model.partial_fit(300 * X[300:305], y[300:305])
