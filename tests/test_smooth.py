"""A Smooth is a penalised spline of a number or a date, whose knots follow a stream."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import slopewise as sw
import terms
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from slopewise.terms.lattice import Lattice
from support import DAILY, HOURS, assert_close, covered, days, feed

CURVE = sw.Curve("x", slice(24), grid=HOURS)
TERMS = [CURVE, sw.Smooth("z", 24)]


def seasonal(n_rows, seed=0, noise=0.3):
    X, y = days(n_rows, seed, noise)
    day = np.arange(n_rows, dtype=float)
    effect = 0.5 * np.sin(day / 58.1) + day / n_rows
    return np.column_stack([X, day]), y + effect, effect - effect.mean()


@given(
    st.integers(0, 2**32),
    st.floats(-8, 8),
    st.floats(-1e3, 1e3),
    st.sampled_from(["open", "fixed", "periodic"]),
)
def test_a_wider_or_coarser_lattice_is_a_linear_map_away(seed, power, level, kind):
    values = 10**power * (level + np.random.default_rng(seed).standard_normal(40))
    ends = () if kind == "open" else (values.min(), values.max())
    for count in 1, 10:
        own = Lattice(58, 58, kind, *ends).covering(values[:count].min(), values[:count].max())
        other = own.covering(values.min(), values.max()).with_most(29)
        assert other.size <= 32
        assert_close(own.at(values[:count]) @ own.map_to(other), other.at(values[:count]), 1e-8)
    if kind != "periodic":
        origin, step, n_pieces = other.knots
        knots = origin + step * np.arange(-3, n_pieces + 4)
        assert_close(other.at(values), BSpline.design_matrix(values, knots, 3, True).toarray(), 1e-8)


def test_without_a_penalty_it_is_least_squares_on_splines():
    rng = np.random.default_rng(0)
    z = rng.uniform(2, 5, 500)
    y = np.sin(3 * z) + rng.normal(0, 0.2, 500)
    model = sw.FunctionalRegressor(terms=[sw.Smooth("z", 0, n_basis=9, domain=(2, 5))], penalty=0).fit(
        z[:, None], y
    )
    splines = BSpline.design_matrix(z, np.arange(0.5, 7, 0.5), 3).toarray()
    fitted = splines @ np.linalg.lstsq(splines, y)[0]
    assert_close(model.predict(z[:, None]), fitted, 1e-6)
    assert_close(model.slope(at=z), fitted - fitted.mean(), 1e-6)
    assert model.effect(z[0], z[1]).estimate == pytest.approx(fitted[1] - fitted[0], abs=1e-5)
    with pytest.raises(ValueError, match="at 6.0, outside its domain"):
        model.partial_fit([[6.0]], [0.0])


def test_chunks_and_merged_parts_equal_one_fit_as_time_goes_on():
    X, y, effect = seasonal(5114)
    whole = sw.FunctionalRegressor(terms=TERMS).fit(X, y)
    first, second = (
        sw.FunctionalRegressor(terms=TERMS).fit(X[own], y[own]) for own in (slice(900), slice(900, None))
    )
    stream = feed(feed(sw.FunctionalRegressor(terms=TERMS), X[:700], y[:700], 1), X[700:], y[700:], 450)
    for other in stream, first.merge(second):
        assert_close(other.predict(X), whole.predict(X), 1e-6)
        assert_close(other.slope("z"), whole.slope("z"), 1e-6)
    assert 60 < whole.summary().terms[1]["degrees of freedom"] < 130
    assert covered(whole.band(term="z", at=X[:, 24]), effect) > 0.93
    assert whole.validate().rmse == pytest.approx(0.31, rel=0.1)


def test_memory_is_bounded_as_time_goes_on():
    model = sw.FunctionalRegressor(terms=[sw.Smooth("t", 0)])
    for start in range(0, 200_000, 20_000):
        time = np.arange(start, start + 20_000.0)
        model.partial_fit(
            time[:, None], np.sin(time / 9000) + np.random.default_rng(start).normal(0, 0.3, 20_000)
        )
        assert 116 < model.n_basis_["t"] <= 235
    assert np.ptp(model.slope(at=time) - np.sin(time / 9000)) < 0.08


def test_shuffled_days_still_get_the_splines_that_they_need():
    X, y, effect = seasonal(5114)
    order = np.random.default_rng(0).permutation(len(X))
    model = sw.FunctionalRegressor(terms=TERMS).fit(X[order], y[order])
    assert np.std(model.slope("z", at=X[:, 24]) - effect) < 0.06


def test_one_pass_over_large_counts_agrees_with_the_exact_fit():
    X, signal, _ = seasonal(9000, noise=0)
    counts = np.random.default_rng(0).poisson(100 * np.exp(signal))
    exact = sw.FunctionalRegressor(terms=TERMS, loss="poisson").fit(X, counts)
    stream = feed(sw.FunctionalSGDRegressor(terms=TERMS, loss="poisson"), X, counts, 600)
    band = exact.band(term="z")
    assert (abs(stream.slope("z") - band.estimate) / (band.upper - band.lower)).mean() < 0.05
    assert "given up" not in stream.summary().facts


def test_one_pass_at_a_quantile_goes_on_where_its_steps_creep():
    rng = np.random.default_rng([7, 11])
    for size in 1, 0:
        sample, _, model = terms.fitted(terms.seasons, "quantile", 5000, size, False, rng)
        assert terms.own_risk(model, sample) < 0.02


def test_a_shared_season_and_trend_are_not_taken_for_a_slope():
    rejections = []
    for seed in range(12):
        X, _, effect = seasonal(1095, seed)
        X[:, :24] += np.sin(X[:, 24:] / 58.1 + seed) + X[:, 24:] / 547
        y = 2 * effect + np.random.default_rng(seed).standard_normal(1095)
        rejections.append(sw.FunctionalRegressor(terms=TERMS).fit(X, y).test("x").p_value < 0.05)
    assert sum(rejections) <= 2


@pytest.mark.parametrize("in_order", [True, False])
def test_nor_are_many_seasons_that_are_faint_beside_the_noise(in_order):
    p_values = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        day = np.arange(5000) if in_order else rng.permutation(5000)
        season = np.sin(day / 58.1)
        X, y = np.c_[days(5000, rng)[0] + season[:, None], day], rng.normal(0.3 * season)
        p_values.append(sw.FunctionalRegressor(terms=TERMS).fit(X, y).test("x").p_value)
    assert np.median(p_values) > 0.05


def test_dates_are_the_same_however_they_are_held():
    X, y, _ = seasonal(400)
    dates = pd.date_range("2020-02-27", periods=400)
    table = pd.DataFrame(X[:, :24]).add_prefix("x")
    terms = [CURVE, sw.Smooth("date", "date")]
    model = sw.FunctionalRegressor(terms=terms).fit(table.assign(date=dates), y)
    kinds = [dates.astype(str), dates.date, dates.tz_localize("UTC"), dates.as_unit("s")]
    tables = [
        *(table.assign(date=own) for own in kinds),
        pl.from_pandas(table.assign(date=dates)).cast({"date": pl.Date}),
    ]
    for own in tables:
        assert_close(
            feed(sw.FunctionalRegressor(terms=terms), own[:10], y[:10], 1)
            .partial_fit(own[10:], y[10:])
            .slope("date"),
            model.slope("date"),
            1e-6,
        )
    band = model.band(term="date", at=["2020-06-01", "2021-01-01"])
    assert band.grid[0] == np.datetime64("2020-06-01")
    assert model.effect("2020-06-01", "2021-01-01", term="date").estimate == pytest.approx(
        np.diff(band.estimate)[0]
    )
    with pytest.raises(ValueError, match="'3/4/2020', which is neither a number nor a date"):
        model.predict(table[:1].assign(date="3/4/2020"))
    with pytest.raises(ValueError, match="far outside"):
        model.fit(table.assign(date=dates.where(np.arange(400) != 7, "1900-01-01")), y)


def test_a_period_repeats_and_otherwise_the_function_stays_level():
    X, y, _ = seasonal(1460)
    later = X[:3] + 3650 * (np.arange(25) == 24)
    periodic = sw.FunctionalRegressor(terms=[CURVE, sw.Smooth("z", 24, period=np.timedelta64(365, "D"))]).fit(
        X, y
    )
    assert_close(periodic.predict(later), periodic.predict(X[:3]))
    assert np.ptp(periodic.slope("z")) == pytest.approx(1, abs=0.3)
    level = sw.FunctionalRegressor(terms=TERMS).fit(X, y)
    assert_close(level.predict(later), level.predict(later * np.where(np.arange(25) == 24, 2, 1)))
    with pytest.raises(ValueError, match="outside the range of 'z'"):
        level.band(term="z", at=[3650])


def test_a_skewed_covariate_with_a_hole_has_a_band_that_widens_there():
    rng = np.random.default_rng(0)
    z = rng.lognormal(0, 0.8, 3000)
    z = z[(z < 3) | (z > 6)]
    y = np.sin(z) + rng.normal(0, 0.3, len(z))
    model = sw.FunctionalRegressor(terms=[sw.Smooth("z", 0)]).fit(z[:, None], y)
    band = model.band(at=np.arange(0.5, 9, 0.5))
    assert covered(band, np.sin(band.grid) - np.sin(z).mean()) > 0.85
    assert (band.upper - band.lower)[8] > 5 * (band.upper - band.lower)[1]


def test_a_stream_goes_on_from_a_file_without_its_rows(tmp_path):
    X, y, effect = seasonal(3000)
    model = sw.FunctionalRegressor(terms=TERMS)
    for rows in np.split(np.arange(3000), [200, 900, 2000]):
        model.partial_fit(X[rows], y[rows]).save(tmp_path / "m")
        model = sw.load(tmp_path / "m")
    whole = sw.FunctionalRegressor(terms=TERMS).fit(X, y)
    assert np.std(model.predict(X) - whole.predict(X)) < 0.01
    ours, theirs = (own.band(term="z", at=X[:, 24]) for own in (model, whole))
    assert np.mean(ours.upper - ours.lower) == pytest.approx(np.mean(theirs.upper - theirs.lower), rel=0.2)
    assert covered(ours, effect) > 0.92
    assert covered(model.band(term="x"), DAILY) > 0.85


def test_a_covariate_that_moves_in_a_few_steps_is_not_taken_for_dependence():
    (X, y), years = days(3000), 2000 + np.arange(3000) // 600
    model = sw.FunctionalRegressor(terms=TERMS).fit(np.column_stack([X, years]), y + np.sin(1.5 * years))
    assert model.n_effective_ > 2000


@pytest.mark.parametrize("loss", ["huber", sw.Quantile(0.75)])
def test_lone_rows_in_a_long_tail_do_not_unsmooth_a_robust_fit(loss):
    rng = np.random.default_rng(0)
    z = rng.standard_t(3, 4000)
    y = np.tanh(z / 3) + 0.5 * rng.standard_t(3, 4000)
    model = sw.FunctionalRegressor(terms=[sw.Smooth("z", 0)], loss=loss).fit(z[:, None], y)
    assert np.std(model.predict(z[:, None]) - np.tanh(z / 3)) < 0.06


def test_one_huge_count_does_not_flatten_the_fit():
    rng = np.random.default_rng(0)
    z = np.r_[rng.uniform(0, 6, 299), 9]
    effect = 1.5 + np.sin(2 * z) + (z - 6).clip(0) * 3
    model = sw.FunctionalRegressor(terms=[sw.Smooth("z", 0)], loss="poisson")
    assert (
        np.std(np.log(model.fit(z[:, None], rng.poisson(np.exp(effect))).predict(z[:, None])) - effect) < 0.2
    )
