"""Nonlinear curves, slopes by level, and lags."""

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from studies import inside
from support import DAILY, HOURS, assert_close, covered, days, feed, width

SURFACE = [sw.Curve("x", slice(24), grid=HOURS, nonlinear=True)]
BY = [sw.Curve("x", slice(24), grid=HOURS, by=24)]


def surface(values):
    return DAILY * values + 0.03 * values**2 * np.exp(-HOURS / 12)


def bent(n_rows, seed=0, noise=0.3):
    X = days(n_rows, seed)[0]
    return X, surface(X).sum(1) + np.random.default_rng(seed + 1).normal(0, noise, n_rows)


def two_levels(n_rows, seed=0):
    X, y = days(n_rows, seed)
    levels = np.random.default_rng(seed + 1).integers(0, 2, n_rows)
    return np.column_stack([X + 3, levels]), y + levels * (X[:, :8].sum(1) / 10 + 2)


def test_a_surface_is_recovered_and_its_answers_agree_with_its_predictions():
    X, y = bent(3000)
    model = sw.FunctionalRegressor(terms=SURFACE).fit(X, y)
    for value in -2, 1, 2.5:
        assert covered(model.band(value=value, reference=0), surface(value)) > 0.85
    values = np.array([-2, 0.5, 2])
    effect, held = model.effect(value=values, reference=1), np.outer(values, np.ones(24))
    assert_close(effect, model.contrast(held, np.ones((1, 24))))
    assert_close(effect.estimate, model.predict(held) - model.predict(np.ones((1, 24))))
    assert_close(model.slope(value=2, reference=1).sum(), effect.estimate[2])
    assert abs(model.slope(value=X.mean())).max() < 1e-9
    assert_close(effect.estimate, surface(held).sum(1) - surface(1).sum(), 0.2)
    for asked, words in ({}, "give value="), ({"value": 50}, "outside the readings"), ({"by": 1}, "with by="):
        with pytest.raises(ValueError, match=words):
            model.band(**asked)


@pytest.mark.parametrize("terms", [SURFACE, BY], ids=["nonlinear", "by"])
def test_chunks_merged_parts_and_files_equal_one_fit_while_the_rows_move(terms, tmp_path):
    X, y = two_levels(2400)
    order = np.lexsort([X[:, 24], np.arange(2400) > 1000])
    X, y = X[order], y[order]
    X[:, :24] *= np.linspace(0.5, 2, 2400)[:, None]
    whole = sw.FunctionalRegressor(terms=terms, dependence="independent", n_basis=10).fit(X, y)
    stream = feed(sw.FunctionalRegressor(**whole.get_params(False)), X, y, 170)
    first, second = (
        sw.FunctionalRegressor(**whole.get_params(False)).fit(X[own], y[own])
        for own in (slice(300), slice(300, None))
    )
    whole.save(tmp_path / "m")
    for other in stream, first.merge(second), sw.load(tmp_path / "m"):
        assert_close(other.predict(X), whole.predict(X), 1e-6)
    assert str(sw.load(tmp_path / "m").summary()) == str(whole.summary())


def test_slopes_by_level_are_separate_fits_with_a_band_for_their_difference():
    X, y = two_levels(2000)
    model = sw.FunctionalRegressor(terms=BY, penalty=0).fit(X, y)
    for level in 0, 1:
        rows = X[:, 24] == level
        alone = sw.FunctionalRegressor(HOURS, penalty=0).fit(X[rows, :24], y[rows])
        assert_close(model.slope(by=level), alone.slope(), 1e-6)
    model.set_params(penalty="auto").fit(X, y)
    assert covered(model.band(by=1, versus=0), 0.1 * (HOURS < 8)) > 0.85
    assert model.test(by=1, versus=0).p_value < 1e-4
    assert model.regions(by=1, versus=0)[0].start < 1
    assert_close(
        sw.FunctionalRegressor(terms=BY, penalty=model.penalty_).fit(X, y).predict(X), model.predict(X)
    )
    with_own = sw.FunctionalRegressor(terms=[*BY, sw.Scalar("level", 24)]).fit(X, y)
    assert_close(with_own.predict(X), model.predict(X), 1e-6)
    for asked, words in ({}, "name one in by="), ({"by": 2}, r"one of \['0', '1'\]"):
        with pytest.raises(ValueError, match=words):
            model.slope(**asked)


def test_a_level_of_a_few_rows_has_a_wide_band_and_spares_the_others():
    X, y = days(600)
    model = sw.FunctionalRegressor(terms=BY).fit(np.column_stack([X, np.arange(600) % 150 == 7]), y)
    assert covered(model.band(by=1), DAILY) > 0.9
    assert width(model.band(by=0)) == pytest.approx(
        width(sw.FunctionalRegressor(HOURS).fit(X, y).band()), rel=0.1
    )


def test_too_many_levels_are_refused_at_once():
    X, y = days(600)
    with pytest.raises(ValueError, match="at least 500 levels"):
        sw.FunctionalRegressor(terms=BY).fit(np.column_stack([X, range(600)]), y)


@pytest.mark.parametrize("by", [None, 24])
def test_gaps_in_a_nonlinear_curve_leave_no_bias_and_widen_intervals(by):
    X, y = bent(4000, noise=0.1)
    rng = np.random.default_rng(0)
    is_gappy = rng.random(4000) < 0.4
    X[is_gappy, 2:14] = np.nan
    X = np.column_stack([X, rng.integers(0, 2, 4000)])
    terms = [sw.Curve("x", slice(24), grid=HOURS, nonlinear=True, by=by)]
    model = sw.FunctionalRegressor(terms=terms).fit(X[:2000], y[:2000])
    for rows in is_gappy[2000:], ~is_gappy[2000:]:
        new, observed = X[2000:][rows], y[2000:][rows]
        assert abs(np.mean(model.predict(new) - observed)) < 0.045  # F of the mean would be 0.1 off
        assert 0.91 < inside(model.predict_interval(new), observed).mean() < 0.99
    assert covered(model.band(value=1.5, reference=0, by=by and 1), surface(1.5)) > 0.8


def test_lags_respect_missing_days_sites_and_any_order():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2024-03-20", periods=30, tz="Europe/Rome")
    table = pd.DataFrame({"date": dates.repeat(3), "site": ["a", "b", "c"] * 30, "value": rng.random(90)})
    table = table.sample(70, random_state=0)
    known = {(site, date.date()): value for date, site, value in table.itertuples(index=False)}
    for ahead in 0, 2:
        expected = [
            [known.get((site, date.date() - pd.Timedelta(days=ahead + lag)), np.nan) for lag in range(5)]
            for date, site, _ in table.itertuples(index=False)
        ]
        found = sw.lagged(table.value, 4, time=table.date, by=table.site, ahead=ahead)
        assert np.array_equal(found, expected, equal_nan=True)
    with pytest.raises(ValueError, match="same time.*by="):
        sw.lagged(table.value, 4, time=table.date)


@pytest.mark.parametrize(
    "time",
    [
        None,
        *(pd.date_range("2023-11-01", periods=5, freq=own) for own in ("MS", "ME", "YS", "15min")),
        np.arange(5) / 10,
    ],
)
def test_a_lag_is_the_usual_step(time):
    assert np.array_equal(sw.lagged(range(5), 1, time)[1:], [[1, 0], [2, 1], [3, 2], [4, 3]])


def test_uneven_times_are_refused():
    with pytest.raises(ValueError, match="row 2 and row 3 are not a whole number"):
        sw.lagged(range(5), 1, [0, 1, 2, 3.5, 4.5])


def test_chicago_agrees_with_dlnm(real_data):
    days = pd.read_csv(real_data / "chicago.csv")
    X = (
        pd.DataFrame(sw.lagged(days.temp, 21, time=days.date))
        .add_prefix("lag")
        .join(days[["date", "weekday"]])
    )
    terms = [
        sw.Curve("temp", slice(22), grid=range(22), nonlinear=True),
        sw.Smooth("date", "date"),
        sw.Scalar("weekday", "weekday"),
    ]
    model = sw.FunctionalRegressor(terms=terms, loss="poisson").fit(X, days.deaths)
    risk, lower, upper = np.exp(model.effect(term="temp", value=-15, reference=21))
    assert 1.17 < risk < 1.33
    assert 1 < lower < risk < upper < 1.6
