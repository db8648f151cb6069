"""A curve as the response: its estimates against slow references, and its bands in simulation."""

from dataclasses import replace

import curve_responses as sim
import numpy as np
import pytest
import slopewise as sw
from curve_responses import GRID, covariates, with_curve
from reference import trapezoid_weights
from scipy import stats
from slopewise import datasets
from slopewise.inference.fields import Curvatures


def rng(seed=0):
    return np.random.default_rng(seed)


def holds(band, truth):
    return (band.lower <= truth) & (truth <= band.upper)


def few_points(n, random, n_new=0, errors=sim.noise, correlation=0.0):
    return covariates(n, random, n_new, errors, correlation, {"wave": sim.wave}, 24)


def test_with_little_noise_the_fit_is_least_squares_at_each_point():
    random = rng()
    Z, effects = random.normal(size=(80, 2)), random.normal(size=(3, 30))
    Y = effects[0] + Z @ effects[1:] + 1e-3 * random.normal(size=(80, 30))
    weights = random.uniform(0.5, 2, 80)
    model = sw.FunctionalResponseRegressor(terms=[sw.Scalar("z", [0, 1])]).fit(Z, Y, weights)
    roots = np.sqrt(weights)[:, None]
    expected = np.linalg.lstsq(roots * np.column_stack([np.ones(80), Z]), roots * Y)[0]
    np.testing.assert_allclose(model.slope("z"), expected[1:], atol=1e-5)
    np.testing.assert_allclose(model.slope("z[1]"), expected[2], atol=1e-5)
    np.testing.assert_allclose(model.intercept_, expected[0], atol=1e-5)
    np.testing.assert_allclose(model.predict(Z), expected[0] + Z @ expected[1:], atol=1e-4)


@pytest.mark.parametrize("n_rows", [16, 40])
def test_bands_and_validation_are_those_of_deleting_each_subject(n_rows):
    random, ids = rng(), np.repeat(np.arange(10), n_rows)
    z = np.tile([-1.0, 1.0], 5 * n_rows)[:, None]
    Y = z * (100 * random.normal(size=20) + random.normal(size=(10, 20))[ids]) + random.normal(
        size=(len(z), 20)
    )
    model = sw.FunctionalResponseRegressor(terms=[sw.Scalar("z", 0)]).fit(z, Y, groups=ids)
    design = np.column_stack([np.ones(len(z)), z])
    fits = np.array([np.linalg.lstsq(design[ids != own], Y[ids != own])[0] for own in range(10)])
    band, errors = model.band(), 3 * fits[:, 1].std(0)
    np.testing.assert_allclose((band.upper - band.lower) / 2, stats.t.ppf(0.975, 9) * errors, rtol=0.01)
    left_out = Y - np.einsum("ij,ijk->ik", design, fits[ids])
    assert model.validate().rmse == pytest.approx(np.sqrt(np.mean(left_out**2)), rel=0.01)
    whole, sums = model.effect(), fits[:, 1].sum(1) / 19
    assert (whole.upper - whole.lower) / 2 == pytest.approx(stats.t.ppf(0.975, 9) * 3 * sums.std(), rel=0.01)


@pytest.mark.parametrize("is_surface", [False, True])
def test_the_critical_value_is_that_of_simulated_t_fields(is_surface):
    random, t = rng(), np.linspace(0, 1, 30)
    root = np.exp(-(((t[:, None] - np.linspace(-0.3, 1.3, 10)) / 0.2) ** 2))
    across = root if is_surface else np.ones((1, 1))

    def fields(*shape):
        return across @ random.normal(size=(*shape, across.shape[1], 10)) @ root.T

    critical = Curvatures.of(np.moveaxis(fields(500), 0, 2), is_surface).critical_value(0.95, 9)
    samples = fields(1500, 10)
    heights = abs(3 * samples.mean(1) / samples.std(1)).max((1, 2))
    assert 0.94 <= np.mean(heights < critical) <= 0.975


@pytest.mark.parametrize(("reach", "most"), [("all", 0.009), ("past", 0.007), ("now", 0.003)])
def test_each_reach_recovers_its_slope_and_predicts_by_it(reach, most):
    case = with_curve(1000, rng(), reach=reach)
    model, truth, X = case.fit(), case.truths["curve"], case.X[:50]
    slope, band = model.slope("curve"), model.band(term="curve", simultaneous=True)
    assert slope.shape == truth.shape == band.upper.shape
    if reach == "now":
        added, error = np.array([np.interp(GRID, datasets.GRID, row[3:]) for row in X]) * slope, slope - truth
    else:
        weighted = X[:, 3:] * trapezoid_weights(datasets.GRID)
        added, error = weighted @ slope, weighted @ (slope - truth)
        assert [len(own) for own in band.grid] == [200, 100]
    assert np.mean(error**2) < most
    assert holds(band, truth).all()
    assert model.test("curve").p_value < 1e-6
    others = model.intercept_ + X[:, :3] @ [model.slope(name) for name in ("wave", "peak", "none")]
    np.testing.assert_allclose(model.predict(X), others + added, atol=0.03)
    if reach == "past":
        assert not slope[sim.S > GRID].any()
        assert not band.upper[sim.S > GRID].any()


DESIGNS = {
    "independent": lambda random: few_points(200, random, 100),
    "uneven noise": lambda random: few_points(60, random, 100, sim.uneven),
    "days": lambda random: few_points(365, random, 100, correlation=0.7),
    "gaps": lambda random: sim.with_gaps(few_points(200, random, 100), random),
    "12 curves": lambda random: sim.two_classes(random, 100),
    "8 subjects": lambda random: sim.subjects(random, 100, trials=20),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_bands_cover(design):
    """benches/responses.py has the figures in full."""
    each, whole, new = [], [], []
    for seed in range(25):
        case = DESIGNS[design](rng(seed))
        model = case.fit()
        for name, truth in case.truths.items():
            each.append(holds(model.band(term=name), truth).mean())
            whole.append(holds(model.band(term=name, simultaneous=True), truth).all())
        limits, Y = model.predict_interval(case.X[-100:], simultaneous=True), case.Y[-100:]
        new.append(((limits[..., 0] <= Y) & (limits[..., 1] >= Y)).all(1).mean())
    assert np.mean(each) >= 0.93
    assert np.mean(whole) >= 0.88
    assert 0.91 <= np.mean(new) <= 0.98


def test_gaps_that_follow_a_covariate_do_not_flatten_its_effect():
    random = rng()
    case = covariates(4000, random, effects={"peak": sim.peak}, n_points=50)
    case.Y[(case.X[:, 0] > 0) & (random.random(4000) < 0.7), 15:25] = np.nan
    model = case.fit()
    assert abs(model.slope("peak") - case.truths["peak"]).max() < 0.08
    assert model.validate().rmse == pytest.approx(np.sqrt(1.09), rel=0.04)


def test_a_stretch_that_a_sensor_lost_for_a_long_while_is_told_by_the_earlier_rows():
    case = covariates(4000, rng(), effects={"peak": sim.peak}, n_points=50)
    case.Y[1500:, 14:26] = np.nan
    assert abs(case.fit().slope("peak") - case.truths["peak"]).max() < 0.12
    case.Y[:, 14:26] = np.nan
    with pytest.raises(ValueError, match=r"no readings from 0\.2\d+ to 0\.5"):
        case.fit().band(term="peak")


def sharp(n, random, n_points=1440):
    t, z = np.linspace(0, 1, n_points), random.normal(size=(n, 1))
    truth = sim.onset(t) + 2.0 * (np.arange(n_points) == int(0.62 * n_points))
    return sim.Case([sw.Scalar("z", 0)], z, z * truth + random.normal(size=(n, n_points)), {"z": truth})


@pytest.mark.parametrize(("n_rows", "n_points"), [(300, 1440), (100, 100_000)])
def test_the_basis_grows_to_keep_an_onset_and_a_spike_of_one_point(n_rows, n_points):
    case = sharp(n_rows, rng(), n_points)
    model = case.fit()
    assert abs(model.slope() - case.truths["z"]).max() < 5 / np.sqrt(n_rows)
    assert holds(model.band(simultaneous=True), case.truths["z"]).all()
    assert 61 < model.n_basis_["response"] < 200


def test_the_basis_grows_for_a_level_that_comes_late_in_a_stream():
    random, truth = rng(), 3.0 * (np.arange(400) == 250)
    labels = np.repeat([0, 1], [2500, 1500])[:, None]
    Y = labels * truth + random.normal(size=(4000, 400))
    model = sw.FunctionalResponseRegressor(terms=[sw.Scalar("kind", 0, categorical=True)])
    for rows in np.split(np.arange(4000), 20):
        model.partial_fit(labels[rows], Y[rows])
    assert model.slope()[250] == pytest.approx(3, abs=0.2)
    assert holds(model.band(simultaneous=True), truth).all()


def test_a_periodic_response_on_a_falling_uneven_grid_wraps():
    random = rng()
    hours, z = np.sort(random.uniform(0, 24, 150))[::-1], random.normal(size=(300, 1))
    truth = np.exp(-((np.minimum(hours, 24 - hours) / 2) ** 2))
    options = {"response_grid": hours, "response_domain": (0, 24), "response_periodic": True}
    model = sw.FunctionalResponseRegressor(terms=[sw.Scalar("z", 0)], **options)
    model.fit(z, z * truth + random.normal(size=(300, 150)))
    ((start, stop, effect),) = model.regions()
    assert 19 < start < 23
    assert 1 < stop < 5
    assert effect.lower < 2 * np.sqrt(np.pi) < effect.upper + 0.3
    assert model.slope(at=[0]) == pytest.approx(model.slope(at=[24]))


def test_each_term_has_its_own_smoothness():
    table = {row["term"]: row["degrees of freedom"] for row in covariates(500, rng()).fit().summary().terms}
    assert table["none"] < 5
    assert 3 * table["wave"] < table["peak"]


def test_a_random_term_predicts_known_subjects_by_their_own_curves():
    case = sim.subjects(rng(), 400, count=30, trials=20, as_term=True)
    model, X, Y = case.fit(), case.X[-400:], case.Y[-400:]
    strangers = X + [0, 0, 0, 0, 1000]
    assert model.validate(X, Y).rmse < 0.85 * model.validate(strangers, Y).rmse
    assert model.slope("subject").shape == (30, 100)
    assert model.test("subject").p_value < 1e-6
    np.testing.assert_allclose(
        model.contrast(X, strangers).estimate, model.slope("subject")[X[:, 4].astype(int)], atol=1e-9
    )
    for rows in X, strangers:
        limits = model.predict_interval(rows)
        assert np.mean((limits[..., 0] <= Y) & (limits[..., 1] >= Y)) == pytest.approx(0.95, abs=0.02)


def test_a_smooth_is_a_surface_over_its_covariate():
    random = rng()
    age = random.uniform(20, 80, (600, 1))
    Y = np.sin(age / 10) * np.linspace(0, 2, 20) + 0.5 * random.normal(size=(600, 20))
    model = sw.FunctionalResponseRegressor(terms=[sw.Smooth("age", 0)]).fit(age, Y)
    band = model.band(at=([30, 47, 78], None), simultaneous=True)
    assert holds(band, (np.sin([[3], [4.7], [7.8]]) - np.sin(age / 10).mean()) * np.linspace(0, 2, 20)).all()
    assert (band.upper - band.lower).mean() < 0.5
    change = model.effect(within=(47, 78))
    assert change.lower < 20 / 19 * (np.sin(7.8) - np.sin(4.7)) < change.upper


def test_effects_contrasts_and_regions_agree_with_the_slope():
    case = with_curve(3000, rng())
    model, X = case.fit(), case.X[:3]
    raised = X + np.r_[0, 0, 0, datasets.GRID < 0.5]
    difference, effect = model.contrast(raised, X), model.effect(term="curve", within=(0, 0.5))
    assert difference.estimate.sum(1) / 99 == pytest.approx(effect.estimate)
    one_more, band = model.contrast(X + np.eye(203)[1], X), model.band(term="peak")
    np.testing.assert_allclose(np.array(one_more)[:, 0], band[1:], atol=1e-8)
    ((start, stop, total),) = model.regions("peak")
    assert 0.3 < start < 0.4 < stop < 0.5
    assert total == model.effect(start, stop, term="peak")
    assert any(
        first[0] < 0.2 < last[0] and first[1] < 0.2 < last[1] for first, last, _ in model.regions("curve")
    )


def test_a_halflife_follows_a_change():
    old, new = few_points(3000, rng()), few_points(1500, rng(1))
    model = old.model(halflife=150).fit(old.X, -old.Y).partial_fit(new.X, new.Y)
    assert holds(model.band(term="wave", simultaneous=True), new.truths["wave"]).all()
    assert 300 < model.n_effective_ < 500


def test_units_do_not_matter():
    case = with_curve(300, rng())
    scaled = replace(case, X=1e6 * case.X + 1e8, Y=1e-9 * case.Y + 1e-6).fit()
    for name in "peak", "curve":
        np.testing.assert_allclose(
            1e15 * np.array(scaled.band(term=name)[1:]), case.fit().band(term=name)[1:], atol=2e-3
        )


def test_repeated_rows_do_not_narrow_a_band():
    case = few_points(60, rng())
    order = rng().permutation(300) % 60
    once, repeated = (
        own.fit().band(term="wave") for own in (case, replace(case, X=case.X[order], Y=case.Y[order]))
    )
    assert np.mean(repeated.upper - repeated.lower) > 0.8 * np.mean(once.upper - once.lower)


def test_collinear_covariates_get_no_band():
    case = few_points(100, rng())
    model = replace(case, X=case.X[:, [0, 0]]).fit()
    with pytest.raises(ValueError, match="collinear"):
        model.band(term="wave")
    assert model.score(case.X[:, [0, 0]], case.Y) > 0.05
