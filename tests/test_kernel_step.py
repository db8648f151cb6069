import numpy as np
import pytest
import slopewise as sw
from reference import algorithm_1
from scipy import special, stats
from support import assert_close, feed

EVEN, UNEVEN = np.linspace(0, 1, 60), np.linspace(0, 1, 45) ** 2


def paper(grid, step, kind=sw.FunctionalSGDRegressor, **parameters):
    parameters = {"fit_intercept": False, "random_state": 0} | parameters
    return kind(grid, domain=(grid[0], grid[-1]), step=step, **parameters)


@pytest.mark.parametrize("grid", [EVEN, UNEVEN, np.linspace(0, 1, 5)], ids=["even", "uneven", "short"])
@pytest.mark.parametrize("horizon", [None, 3000])
@pytest.mark.parametrize("rough", [False, True])
def test_estimate_is_algorithm_1(grid, horizon, rough):
    X, y = sw.datasets.simulate(3000, "series", random_state=0, grid=grid)
    X = np.random.default_rng(0).standard_normal(X.shape) if rough else X
    steps = 0.8 * (np.arange(1, 3001.0) if horizon is None else np.full(3000, 3000.0)) ** -0.3
    model = feed(paper(grid, sw.KernelStep(0.3, 0.8, horizon), n_replicas=3), X, y, 701)
    assert_close(model.slope(), algorithm_1(X, y, grid, steps)[0], 1e-6)


def test_an_intercept_takes_the_same_step():
    X, y = sw.datasets.simulate(800, random_state=0, grid=EVEN)
    model = paper(EVEN, sw.KernelStep(0.5, 0.5), fit_intercept=True).fit(X, y + 3)
    steps = 0.5 * np.arange(1, 801) ** -0.5
    assert_close(model.slope(), algorithm_1(X, y + 3, EVEN, steps, intercept=True)[0], 1e-6)
    assert model.intercept_ == pytest.approx(3, abs=0.3)


def test_logistic_steps_follow_the_logistic_gradient():
    X, y = sw.datasets.simulate(800, random_state=0, grid=EVEN)
    model = paper(EVEN, sw.KernelStep(0.3), sw.FunctionalSGDClassifier).fit(X, y > 0)
    expected = algorithm_1(
        X, y > 0, EVEN, np.arange(1, 801) ** -0.3, descent=lambda y, f: y - special.expit(f)
    )
    assert_close(model.slope(), expected[0], 1e-6)


def test_the_domain_is_rescaled_and_the_slope_is_per_unit():
    X, y = sw.datasets.simulate(500, random_state=0, grid=EVEN)
    unit, hours = (paper(grid, sw.KernelStep(0.4)).fit(X, y) for grid in (EVEN, 5 + 24 * EVEN))
    assert_close(24 * hours.slope(), unit.slope())


def test_both_intervals_have_the_references_spread():
    X, y = sw.datasets.simulate(1500, "exponential", random_state=0, grid=UNEVEN)
    estimate, *replicas = algorithm_1(X, y, UNEVEN, np.full(1500, 1500 ** (-1 / 3)), n_replicas=2000)
    model = paper(UNEVEN, sw.KernelStep(1 / 3, horizon=1500), n_replicas=2000).fit(X, y)
    spread = np.std(replicas, 0)
    np.testing.assert_allclose(model.band().upper - estimate, stats.norm.ppf(0.975) * spread, rtol=0.08)
    ends = np.quantile(replicas, [0.025, 0.975], axis=0)
    assert (abs(np.array(model.band(method="quantile")[2:]) - ends) < 0.3 * spread).all()


def test_rows_of_a_group_share_their_multipliers():
    X, y = sw.datasets.simulate(300, random_state=0, grid=EVEN)
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(300), 9))
    X, y = X[rows], y[rows]
    estimate, *replicas = algorithm_1(X, y, EVEN, np.arange(1, 2701) ** -0.5, n_replicas=1000, groups=rows)
    band = paper(EVEN, sw.KernelStep(0.5), n_replicas=1000).fit(X, y, groups=rows).band()
    np.testing.assert_allclose(band.upper - estimate, 1.97 * np.std(replicas, 0), rtol=0.12)


def test_divergence_says_what_to_change_and_loses_nothing():
    X, y = sw.datasets.simulate(400, random_state=0, grid=EVEN)
    model = paper(EVEN, sw.KernelStep(0.3)).fit(X, y)
    before = model.band()
    with pytest.raises(ValueError, match="diverged.*lower its scale"):
        model.partial_fit(100 * X, y)
    np.testing.assert_array_equal(model.band(), before)


@pytest.mark.parametrize("arguments", [(-1,), (0.5, 0), (0.5, 1, 0), (np.nan,)])
def test_a_senseless_step_is_refused(arguments):
    with pytest.raises(ValueError, match="must be a number"):
        sw.KernelStep(*arguments)
