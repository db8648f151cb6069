import numpy as np
import pytest
import reference
import slopewise as sw
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression, RidgeCV
from support import DAILY, HOURS, assert_close, covered, days, feed, width

GRID = np.linspace(0, 1, 40)


def fixed(strength, **parameters):
    return sw.FunctionalRegressor(GRID, domain=(0, 1), penalty=strength, n_basis=12, **parameters)


def test_a_fixed_penalty_gives_the_penalised_least_squares_fit():
    X, y = sw.datasets.simulate(1300, random_state=0, grid=GRID)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    basis, scores, mass, shape = reference.spline_problem(X, GRID, 12)
    penalty = reference.penalty_matrix(scores, weights, mass, shape, 1e-3)
    assert_close(
        fixed(1e-3).fit(X, y, weights).slope(), basis @ reference.penalised_fit(scores, y, weights, penalty)
    )


@pytest.mark.parametrize("grouped", [False, True])
def test_the_band_is_the_jackknife_of_refits(grouped):
    X, y = sw.datasets.simulate(640, random_state=0, grid=GRID)
    blocks = np.arange(640) % 80 if grouped else np.arange(640) // 8
    basis, scores, mass, shape = reference.spline_problem(X, GRID, 12)
    weak = reference.penalty_matrix(scores, np.ones(640), mass, shape, 1e-4)
    centre, *refits = (
        basis @ reference.penalised_fit(scores, y, 1.0 * (blocks != b), weak) for b in range(-1, 80)
    )
    band = fixed(1e-3).fit(X, y, groups=blocks if grouped else None).band()
    reach = stats.t.ppf(0.975, 79) * np.sqrt(79) * np.std(refits, 0)
    room = (band.estimate - (centre - reach)) / 6
    assert_close(band.upper, np.maximum(centre + reach, band.estimate + room), 1e-7)


def test_a_group_is_the_same_however_its_label_is_held():
    (X, y), labels = days(900), np.arange(900) % 30 - 5
    model = sw.FunctionalRegressor()
    for rows, kind in zip(np.split(np.arange(900), 3), (np.int8, float, object), strict=True):
        model.partial_fit(X[rows], y[rows], groups=labels[rows].astype(kind))
    assert_close(
        model.band(), sw.FunctionalRegressor().fit(X, y, groups=[f"site {n}" for n in labels]).band()
    )


def test_the_chosen_penalty_maximises_the_marginal_likelihood():
    X, y = sw.datasets.simulate(150, noise=0.1, random_state=0, grid=GRID)
    chosen = fixed("auto").fit(X, y).penalty_["curve"]
    contrasts = np.linalg.svd(np.ones((150, 1)))[0][:, 1:]

    def deviance(strength, length_scale):
        _, scores, mass, shape = reference.spline_problem(X, GRID, 12, length_scale)
        prior = np.linalg.inv(reference.penalty_matrix(scores, np.ones(150), mass, shape, strength))
        covariance, z = np.eye(149) + contrasts.T @ scores @ prior @ scores.T @ contrasts, contrasts.T @ y
        return 149 * np.log(z @ np.linalg.solve(covariance, z)) + np.linalg.slogdet(covariance)[1]

    rivals = [
        deviance(chosen.strength * factor, scale)
        for factor in (0.1, 0.5, 2, 10)
        for scale in (0, 0.03, 0.1, 1)
    ]
    assert deviance(chosen.strength, chosen.length_scale) <= min(rivals) + 0.01


@pytest.mark.parametrize("intercept", [True, False])
def test_no_penalty_and_a_spline_a_point_is_ordinary_least_squares(intercept):
    X, y = days(700)
    model = sw.FunctionalRegressor(HOURS, penalty=0, fit_intercept=intercept).fit(X + 2, y)
    peer = LinearRegression(fit_intercept=intercept).fit(X + 2, y)
    assert_close(model.slope(), peer.coef_, 1e-6)
    assert model.intercept_ == pytest.approx(peer.intercept_, abs=1e-6)
    if intercept:
        assert model.summary().facts["training R²"] == pytest.approx(peer.score(X + 2, y))


def test_the_chosen_penalty_can_be_passed_back():
    X, y = days(300)
    model = sw.FunctionalRegressor().fit(X, y)
    assert_close(sw.FunctionalRegressor(penalty=model.penalty_).fit(X, y).slope(), model.slope())


@given(st.lists(st.integers(1, 2499), min_size=1, max_size=4, unique=True), st.booleans())
def test_merging_parts_equals_fitting_the_whole(cuts, grouped):
    X, y = sw.datasets.simulate(2500, random_state=0)
    X, groups = X + 100, np.arange(2500) % 300
    pieces = np.split(np.arange(2500), sorted(cuts))
    first, *others = (
        sw.FunctionalRegressor().fit(X[i], y[i], groups=groups[i] if grouped else None) for i in pieces
    )
    for other in others:
        assert first.merge(other) is first
    whole = sw.FunctionalRegressor().fit(X, y, groups=groups if grouped else None)
    assert first.n_rows_ == 2500
    assert_close(first.slope(), whole.slope(), 1e-8)
    assert width(first.band()) == pytest.approx(width(whole.band()), rel=1e-6 if grouped else 0.2)


def test_merging_leaves_the_other_model_alone_and_the_stream_goes_on():
    X, y = days(2000)
    first, second = (
        sw.FunctionalRegressor().fit(X[rows], y[rows]) for rows in (slice(100), slice(100, 1203))
    )
    before = second.band()
    feed(sw.FunctionalRegressor().merge(first).merge(second), X[1203:], y[1203:], 1)
    feed(first.merge(second), X[1203:], y[1203:], 7)
    np.testing.assert_array_equal(second.band(), before)
    assert_close(first.slope(), sw.FunctionalRegressor().fit(X, y).slope(), 1e-8)


def test_fits_with_nested_bases_merge_in_the_coarser():
    X, y = sw.datasets.simulate(1600, random_state=0)
    fine, coarse = (
        sw.FunctionalRegressor(n_basis=size).fit(X[i::2], y[i::2]) for i, size in enumerate((61, 32))
    )
    assert_close(fine.merge(coarse).slope(), sw.FunctionalRegressor(n_basis=32).fit(X, y).slope(), 1e-8)
    with pytest.raises(ValueError, match="do not nest"):
        fine.merge(sw.FunctionalRegressor(n_basis=20).fit(X, y))


@pytest.mark.parametrize(
    ("parameters", "named"),
    [
        ({"grid": HOURS}, "grid"),
        ({"domain": (0, 1)}, "domain"),
        ({"terms": [sw.Curve("ozone", slice(24))]}, "different terms.*ozone"),
        ({"terms": [sw.Curve("curve", slice(24), periodic=True)]}, "periodic"),
        ({"fit_intercept": False}, "fit_intercept"),
        ({"halflife": 100}, "halflife"),
        ({"loss": "huber"}, "squared"),
        ({"penalty": 1.0}, "penalty"),
    ],
)
def test_unlike_models_are_not_merged(parameters, named):
    X, y = days(60)
    model = sw.FunctionalRegressor().fit(X, y)
    with pytest.raises(ValueError, match=named):
        model.merge(sw.FunctionalRegressor(**parameters).fit(X, y))
    assert model.n_rows_ == 60


def test_narrow_lines_get_a_finer_basis_and_a_random_walk_does_not():
    rng = np.random.default_rng(0)
    shapes = np.exp(-0.5 * ((np.arange(1000) - rng.uniform(0, 1000, (150, 1))) / 2) ** 2)
    amounts = rng.gamma(2, 1, (1000, 150))
    X, y = (
        amounts @ shapes + rng.normal(0, 0.01, (1000, 1000)),
        amounts[:, :10].sum(1) + rng.normal(0, 0.1, 1000),
    )
    models = sw.FunctionalRegressor(), RidgeCV(np.logspace(-6, 3, 28))
    ours, ridge = (np.std(model.fit(X[:500], y[:500]).predict(X[500:]) - y[500:]) for model in models)
    assert ours <= 1.1 * ridge
    walks = rng.standard_normal((600, 1000)).cumsum(1)
    assert sw.FunctionalRegressor().fit(walks, walks.mean(1) + rng.normal(0, 5, 600)).n_basis_ == {
        "curve": 61
    }


def test_a_few_spectra_of_narrow_lines_get_a_finer_basis_too():
    rng = np.random.default_rng(0)
    shapes = np.exp(-0.5 * ((np.arange(400) - rng.uniform(0, 400, (30, 1))) / 1.5) ** 2)
    amounts = rng.gamma(2, 1, (550, 30))
    X, y = amounts @ shapes + rng.normal(0, 0.05, (550, 400)), amounts[:, :5].sum(1)
    models = sw.FunctionalRegressor(), RidgeCV(np.logspace(-6, 3, 28))
    ours, ridge = (np.std(model.fit(X[:50], y[:50]).predict(X[50:]) - y[50:]) for model in models)
    assert ours <= 1.1 * ridge


@pytest.mark.parametrize(("jitter", "grouped"), [(0, False), (0.02, False), (0.02, True)])
def test_repeated_scans_do_not_fool_the_penalty(jitter, grouped):
    rng, (X, y) = np.random.default_rng(0), sw.datasets.simulate(1040, "exponential", 0.3, 0)
    X += rng.normal(0, 0.1, X.shape)
    rows = np.repeat(np.arange(40), 3)
    scans = X[rows] + rng.normal(0, jitter, (120, 200))
    models = sw.FunctionalRegressor().fit(X[:40], y[:40]), sw.FunctionalRegressor()
    models[1].fit(scans, y[rows], groups=rows if grouped else None)
    once, thrice = (np.std(model.predict(X[40:]) - y[40:]) for model in models)
    assert thrice <= 1.1 * once
    lower, upper = models[1].predict_interval(X[40:]).T
    assert np.mean((lower < y[40:]) & (y[40:] < upper)) > 0.85


@pytest.mark.parametrize("shape", [(60, 401), (10, 100)])
def test_more_points_than_curves(shape):
    grid = np.linspace(0, 1, shape[1])
    X, y = sw.datasets.simulate(shape[0], "exponential", 0.05, 0, grid)
    assert (
        covered(sw.FunctionalRegressor(domain=(0, 1)).fit(X, y).band(simultaneous=True), np.exp(-grid)) == 1
    )


def test_a_constant_stretch_of_the_grid_does_no_harm_elsewhere():
    X, y = days(3000)
    y -= X[:, 8:12] @ DAILY[8:12]
    X[:, 8:12] = 7
    live = np.r_[:8, 12:24]
    model = sw.FunctionalRegressor(HOURS).fit(X, y)
    assert abs(model.slope() - DAILY)[live].max() < 0.03
    assert np.isfinite(model.band()).all()


@pytest.mark.parametrize("direction", [1, -1])
def test_sorting_by_the_response_does_not_widen_the_band(direction):
    X, y = days(4000)
    order = np.argsort(direction * y)
    band = feed(sw.FunctionalRegressor(), X[order], y[order], 333).band()
    assert 0.8 < width(band) / width(sw.FunctionalRegressor().fit(X, y).band()) < 1.3
