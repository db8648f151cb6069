"""Both one-pass regressors on ordinary, dependent, drifting and awkward streams."""

import pickle
import tracemalloc

import numpy as np
import pytest
import slopewise as sw
from scipy import signal
from support import DAILY, HOURS, assert_close, covered, days, feed, width

both = pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])


def make(kind=sw.FunctionalSGDRegressor, **parameters):
    return kind(HOURS, random_state=0, **parameters)


@pytest.mark.parametrize("n_rows", [60, 499, 777, 5000])
def test_sgd_has_the_exact_estimate_and_a_like_band(n_rows):
    X, y = days(n_rows)
    sgd, exact = make().fit(X, y), make(sw.FunctionalRegressor).fit(X, y)
    assert_close(sgd.slope(), exact.slope(), 1e-8)
    assert width(sgd.band()) == pytest.approx(width(exact.band()), rel=1e-9 if n_rows < 500 else 0.25)


@both
def test_the_mean_of_24_readings_has_a_flat_slope(kind):
    X = days(1200)[0]
    assert_close(make(kind).fit(X, X.mean(1)).slope(), np.full(24, 1 / 24), 1e-6)


@both
def test_history_holds_the_slope_as_it_was(kind):
    X, y = days(1500)
    model = feed(make(kind, history=[1203, 0, 100, 9000]), X, y, 7)
    assert list(model.history_) == [0, 100, 1203]
    assert not model.history_[0].any()
    for count in 100, 1203:
        assert_close(model.history_[count], make(kind).fit(X[:count], y[:count]).slope())
    assert_close(model.band(), make(kind).fit(X, y).band())


@both
def test_bands_allow_for_serial_correlation_unless_told_not_to(kind):
    shares = []
    for seed in range(12):
        X, noise = (
            signal.lfilter([0.44], [1, -0.9], own, axis=0)
            for own in (days(6000, seed)[0], days(6000, 99 + seed)[0][:, 0])
        )
        bands = (
            make(kind, dependence=own).fit(X, X @ DAILY + noise).band() for own in ("serial", "independent")
        )
        shares.append([covered(band, DAILY) for band in bands])
    serial, independent = np.mean(shares, 0)
    assert serial > 0.88
    assert independent < 0.75


@both
def test_a_half_life_is_exponential_weighting(kind):
    X, y = days(1234)
    weighted = make(sw.FunctionalRegressor, penalty=1e-3).fit(X, y, 0.5 ** (np.arange(1234)[::-1] / 200))
    assert_close(feed(make(kind, penalty=1e-3, halflife=200), X, y, 77).slope(), weighted.slope())


@both
def test_a_half_life_follows_a_jump(kind):
    steady, recovered = [], []
    for seed in range(8):
        X, y = days(3200, seed)
        model = make(kind, halflife=200).fit(X[:2000], y[:2000])
        steady.append(np.var(X @ (model.slope() - DAILY)))
        model.partial_fit(X[2000:], y[2000:] + X[2000:] @ DAILY)
        recovered.append(np.var(X @ (model.slope() - 2 * DAILY)))
    assert np.mean(recovered) < 2 * np.mean(steady)


@both
def test_a_fading_band_keeps_its_width_and_coverage(kind):
    X, y = days(100_000)
    model, bands = make(kind, halflife=100), []
    for rows in np.split(np.arange(100_000), 100):
        bands.append(model.partial_fit(X[rows], y[rows]).band())
    young = [
        make(kind, halflife=100).fit(X[rows], y[rows]).band() for rows in np.split(np.arange(40_000), 40)
    ]
    assert np.mean([covered(band, DAILY) for band in bands]) >= 0.9
    assert np.mean([*map(width, bands[60:])]) == pytest.approx(np.mean([*map(width, young)]), rel=0.15)


@both
def test_a_fading_model_forgets_an_old_level(kind):
    X, y = days(30_000)
    moved = X + 1e5 * (np.arange(30_000) > 1000)[:, None]
    assert_close(*(feed(make(kind, halflife=200), own, y, 1000).slope() for own in (moved, X)), 1e-5)


def stuck(X, y):
    X[:500] = 3.0


def silent(X, y):
    X[:500] *= 1e-9


def half_stuck(X, y):
    X[:3000, :12] = 0


def level_jump(X, y):
    X[1000:] += 100


def grows(X, y):
    X[1000:] *= 100


def shrinks(X, y):
    X[1000:] /= 100


def duplicated(X, y):
    X[1::2] = X[::2]


@pytest.mark.parametrize("spoil", [stuck, silent, half_stuck, level_jump, grows, shrinks, duplicated])
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_untypical_first_rows_do_no_lasting_harm(spoil, loss):
    X, y = days(12_000)
    noise = y - X @ DAILY
    spoil(X, y)
    y = X @ DAILY + noise
    sgd, exact = feed(make(loss=loss), X, y, 400), make(sw.FunctionalRegressor, loss=loss).fit(X, y)
    assert abs(sgd.slope() - exact.slope()).mean() < 0.25 * width(exact.band())
    assert 0.6 < width(sgd.band()) / width(exact.band()) < 1.5
    assert covered(sgd.band(simultaneous=True), DAILY) > 0.9


@both
@pytest.mark.parametrize("repeat", [np.tile, np.repeat])
def test_copies_of_rows_do_not_narrow_the_band(kind, repeat):
    X, y = days(200)
    rows = repeat(np.arange(200), 25)
    assert 0.75 < width(make(kind).fit(X[rows], y[rows]).band()) / width(make(kind).fit(X, y).band()) < 1.35


@both
def test_a_half_life_of_a_few_rows_still_has_an_honest_band(kind):
    assert (
        np.mean([covered(make(kind, halflife=16).fit(*days(900, seed)).band(), DAILY) for seed in range(10)])
        > 0.9
    )


@both
@pytest.mark.parametrize("n_rows", [50, 2000])
def test_a_constant_response_has_a_zero_slope(kind, n_rows):
    X = days(n_rows)[0]
    model = make(kind).fit(X, np.full(n_rows, 0.1))
    assert not np.any(model.band()[1:])
    assert model.test().p_value == 1
    np.testing.assert_allclose(model.predict_interval(X), 0.1)


@both
def test_constant_curves_predict_the_mean_and_have_no_band(kind):
    y = days(300)[1]
    model = make(kind).fit(np.full((300, 24), 0.7), y)
    np.testing.assert_allclose(model.predict(days(3)[0]), y.mean())
    with pytest.raises(ValueError, match="constant"):
        model.band()


def test_memory_and_file_size_do_not_grow(tmp_path):
    X, y = days(10_007)
    model, peaks, sizes, rng = make(), [], [], np.random.default_rng(0)
    for passes in 10, 100:
        tracemalloc.start()
        for _ in range(passes):
            model.partial_fit(X, y + rng.normal(0, 0.1, len(y)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        model.save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert peaks[1] < 1.1 * peaks[0]
    assert max(sizes) < 128 * 8 * 26 * 27 / 2 + 200_000  # the most blocks that there can be, and the rest


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.float32, np.int16])
def test_x_is_not_copied_and_the_exact_state_is_bounded(layout):
    X = layout(10 * np.random.default_rng(0).standard_normal((100_000, 200)))
    y = X[:, :100].mean(1) + np.random.default_rng(1).standard_normal(len(X))
    tracemalloc.start()
    model = sw.FunctionalRegressor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert len(pickle.dumps(model)) < 40e6
