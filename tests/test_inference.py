import matplotlib.pyplot as plt
import numpy as np
import pytest
import slopewise as sw
from scipy import integrate, stats
from support import DAILY, HOURS, assert_close, covered, days, width

both = pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])


@pytest.fixture(scope="module")
def model():
    return sw.FunctionalSGDRegressor(HOURS, history=[100, 1000], random_state=0).fit(*days(4000))


@both
@pytest.mark.parametrize("n_rows", [60, 3000])
def test_intervals_cover(kind, n_rows):
    shares, new = [], days(50, seed=999)[0]
    for seed in range(80):
        model = kind(HOURS, random_state=seed).fit(*days(n_rows, seed))
        lower, upper = model.predict_interval(new, of="mean").T
        shares.append(
            [
                covered(model.band(), DAILY),
                covered(model.band(method="quantile"), DAILY),
                covered(model.band(simultaneous=True), DAILY) == 1,
                covered(model.effect(5.5, 9.5), DAILY[6:10].sum()),
                np.mean((lower < new @ DAILY) & (new @ DAILY < upper)),
            ]
        )
    assert (np.mean(shares, 0) >= [0.92, 0.92, 0.88, 0.88, 0.92]).all()
    assert np.mean(shares, 0)[0] < 0.985


@both
def test_the_test_holds_its_level(kind):
    p_values = []
    for seed in range(250):
        X, y = days(1500, seed)
        p_values.append(kind(random_state=seed).fit(X, y - X @ DAILY).test().p_value)
    assert 0.02 <= np.mean(np.array(p_values) < 0.05) <= 0.08


@pytest.mark.parametrize("shape", [np.ones(24), DAILY / 0.1])
def test_the_test_sees_an_effect_that_no_single_point_shows(shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 1)) * shape + 0.01 * rng.standard_normal((300, 24))
    model = sw.FunctionalRegressor().fit(X, X @ shape / 12 + rng.standard_normal(300))
    assert model.test().p_value < 1e-6


def test_the_simultaneous_band_on_independent_errors_is_sidaks():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((40_000, 10)), rng.standard_normal(40_000)
    model = sw.FunctionalSGDRegressor(
        terms=[sw.Scalar("z", slice(10))], dependence="independent", n_replicas=5000, random_state=0
    ).fit(X, y)
    pointwise, simultaneous = (width(model.band(0.9, own)) / 2 * np.sqrt(len(y)) for own in (False, True))
    assert pointwise == pytest.approx(stats.norm.ppf(0.95), rel=0.02)
    sidak = stats.norm.isf((1 - 0.9**0.1) / 2) / stats.norm.ppf(0.95)
    assert simultaneous / pointwise == pytest.approx(sidak, rel=0.02)


def test_bands_nest_and_hold_the_estimate(model):
    bands = model.band(0.01), model.band(0.95), model.band(0.95, True), model.band(0.9999, True)
    for inner, outer in zip(bands, bands[1:], strict=False):
        assert (outer.lower <= inner.lower).all()
        assert (inner.upper <= outer.upper).all()
    assert covered(bands[0], model.slope()) == 1
    assert width(model.band(method="quantile")) == pytest.approx(width(bands[1]), rel=0.1)


def test_an_effect_is_the_integral_of_the_slope(model):
    fine = np.linspace(6, 9, 301)
    assert model.effect(6, 9).estimate == pytest.approx(
        integrate.trapezoid(model.slope(at=fine), fine), rel=0.01
    )
    assert_close(model.band(at=HOURS[3:5]), np.array(model.band())[:, 3:5])
    for call in (lambda: model.effect(9, 6)), (lambda: model.effect(6, 30)), (lambda: model.slope(at=[-2])):
        with pytest.raises(ValueError, match="range must end|outside the domain"):
            call()


@both
@pytest.mark.parametrize("noise", [stats.norm, stats.expon])
def test_each_tail_of_a_prediction_interval_is_missed_as_stated(kind, noise):
    X, y = days(40_000, noise=0)
    y += noise.rvs(size=len(y), random_state=0)
    model = kind(random_state=0).fit(X[:10_000], y[:10_000])
    if kind is sw.FunctionalRegressor:
        model.merge(kind().fit(X[10_000:20_000], y[10_000:20_000]))
    lower, upper = model.predict_interval(X[20_000:]).T
    assert 0.015 < np.mean(y[20_000:] < lower) < 0.035
    assert 0.015 < np.mean(y[20_000:] > upper) < 0.035


@both
@pytest.mark.parametrize(("n_rows", "n_groups"), [(1, None), (5, None), (2000, 3)])
def test_too_little_data_for_a_band_says_how_much_is_needed(kind, n_rows, n_groups):
    X, y = days(n_rows)
    model = kind().fit(X, y, groups=n_groups and np.arange(n_rows) % n_groups)
    assert np.isfinite(model.predict(X)).all()
    with pytest.raises(ValueError, match=f"at least 6 {'groups' if n_groups else 'rows'}"):
        model.band()
    assert "at least 6" in str(model.summary())


@pytest.mark.parametrize("n_rows", [150, 5000])
def test_novelty_flags_strange_curves_and_few_ordinary_ones(n_rows):
    new = days(2000, seed=99)[0]
    models = [sw.FunctionalRegressor().fit(*days(n_rows, seed)) for seed in range(10)]
    assert 0.003 < np.mean([own.novelty(new) > own.novelty_threshold() for own in models]) < 0.02
    for strange in new + 8, new + 6 * (HOURS == 7):
        assert np.mean(models[0].novelty(strange) > models[0].novelty_threshold()) > 0.95


def test_the_summary_escapes_names():
    X, y = days(200)
    model = sw.FunctionalRegressor(terms=[sw.Curve("<script>", slice(24))]).fit(X, y)
    assert "<script>" in str(model.summary())
    assert "&lt;script&gt;" in model._repr_html_()
    assert "<script>" not in model._repr_mimebundle_()["text/html"]


def test_plots_draw_the_models_own_numbers(model):
    ax = plt.subplots()[1]
    assert model.plot(ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [HOURS, model.slope()])
    marked = [segment[:, 0].mean() for segment in ax.collections[-1].get_segments()]
    np.testing.assert_allclose(marked, [6, 18], atol=1)
    np.testing.assert_array_equal(model.plot_history().lines[1].get_ydata(), model.history_[1000])
    assert model.plot_history(at=[6]).lines[0].get_ydata()[0] == model.history_[100][6]
    plt.close("all")
