"""Rows that depend on each other, or weigh unequally. benches/dependence.py has the long studies."""

from functools import partial

import dependence as study
import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from scipy import stats
from slopewise.datasets import simulate
from slopewise.inference.runs import hidden_by
from studies import averaged
from support import DAILY, HOURS, assert_close, days, feed, width
from test_cli import run

both = pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])


def assert_honest(figures):
    """As nearly as a few dozen runs can tell."""
    assert figures["mean"] >= 0.92
    assert figures["simultaneous"] >= 0.8


@pytest.mark.parametrize(("correlation", "length"), [(0.3, 1), (0.7, 5), (0.95, 16)])
def test_what_runs_hide_is_that_of_an_autoregression(correlation, length):
    within = (correlation ** abs(np.subtract.outer(*[np.arange(length)] * 2))).sum() / length
    assert hidden_by(correlation, length) == pytest.approx((1 + correlation) / (1 - correlation) / within)


@both
@pytest.mark.parametrize(
    ("rows", "risk", "band_width"),
    [("365 rows at 0.9", 51, 5.1), ("5000 rows at 0.99", 40, 4.5), ("30 subjects x 30", 33, 5.4)],
)
def test_rows_that_follow_one_another_show_no_slope_that_is_not_there(kind, rows, risk, band_width):
    figures = averaged(partial(study.serial_trial, kind, study.ROWS[rows], "zero"), 30)
    assert_honest(figures)
    assert figures["rejects"] <= 0.17
    assert figures["new rows"] >= 0.9
    assert figures["risk*1e4"] < 2 * risk
    assert figures["width"] < 1.25 * band_width


@pytest.mark.parametrize(
    ("loss", "band_width"), list(zip(study.LOSSES, [5.5, 4.7, 6.9, 20], strict=True)), ids=str
)
def test_every_loss_allows_for_them(loss, band_width):
    figures = averaged(partial(study.loss_trial, "exact", loss, study.ROWS["30 subjects x 30"], "zero"), 20)
    assert_honest(figures)
    assert figures["rejects"] <= 0.2
    assert figures["worth"] < 90
    assert figures["width"] < 1.1 * band_width


@both
@pytest.mark.parametrize("correlation", [0, 0.6, 0.9])
def test_rows_are_worth_what_theory_says(kind, correlation):
    X, y = (study.autoregressive(own, correlation) for own in simulate(20_000, "sine", random_state=0))
    model, expected = kind(random_state=0).fit(X, y), 20_000 * (1 - correlation**2) / (1 + correlation**2)
    assert model.n_effective_ == pytest.approx(expected, rel=0.25 if correlation else 1e-9)
    assert model.summary().facts["worth"] == f"{model.n_effective_:,.0f} independent rows"


def test_curves_that_follow_one_another_lose_nothing_if_the_errors_do_not():
    assert averaged(partial(study.white_errors_trial, 0.99, 0.01), 20)["worth"] > 340


@pytest.mark.parametrize("kind", [sw.FunctionalClassifier, sw.FunctionalSGDClassifier])
def test_scans_listed_as_controls_and_then_cases_count_as_their_subjects(kind):
    figures = averaged(partial(study.cases_trial, kind, 200, 5), 20)
    assert_honest(figures)
    assert figures["rejects"] <= 0.15
    assert figures["worth"] == pytest.approx(1000 / (1 + 4 * 0.8), rel=0.25)


@both
@pytest.mark.parametrize("skew", [lambda y: y, np.exp, np.round])
def test_sorting_independent_rows_by_their_response_costs_nothing(kind, skew):
    X, y = days(6000)
    order, y = np.argsort(y), skew(y)
    model = kind(random_state=0).fit(X[order], y[order])
    assert model.n_effective_ == 6000
    assert width(model.band()) < 1.3 * width(kind(random_state=0).fit(X, y).band())


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("shares", [(0.6, 0, 0.4), (0, 0.6, 0.4), (0.4, 0.4, 0.2)])
def test_rows_may_be_clustered_by_station_and_by_day(shares, serial):
    figures = averaged(
        partial(study.crossed_trial, sw.FunctionalRegressor, (200, 12), shares, serial=serial), 15
    )
    assert_honest(figures)
    assert figures["rejects"] <= 0.2


def test_crossed_groups_stream_merge_and_resume(tmp_path):
    (X, y), groups = days(3000), np.c_[np.arange(3000) % 20, np.arange(3000) // 20]
    whole = sw.FunctionalRegressor().fit(X, y + np.sin(groups).sum(1), groups=groups)
    first, second = (
        feed(sw.FunctionalRegressor(), X[rows], (y + np.sin(groups).sum(1))[rows], 700, groups=groups[rows])
        for rows in np.split(np.arange(3000), [1200])
    )
    first.save(tmp_path / "model")
    assert_close(first.merge(second).band()[1:], whole.band()[1:], 1e-8)
    assert width(sw.load(tmp_path / "model").merge(second).band()) == pytest.approx(
        width(whole.band()), rel=0.25
    )
    with pytest.raises(ValueError, match="in as many columns"):
        first.partial_fit(X, y, groups=groups[:, 0])
    with pytest.raises(ValueError, match="columns of groups must be a whole number from 1 to 3"):
        first.fit(X, y, groups=np.c_[groups, groups])


def stations_and_days():
    """Eight stations, whose curves and errors share those of the day, and have their own too."""
    day, station = np.indices((150, 8)).reshape(2, -1)
    (A, a), (B, b), (C, c) = days(150, 1), days(8, 2), days(1200, 3)
    X, y = (
        study.autoregressive(A, 0.8)[day] + B[station] + C / 2,
        study.autoregressive(a, 0.8)[day] + b[station] + c / 2,
    )
    return X, y, pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"), station


@pytest.mark.parametrize("keys", ["site,date", "date,site", "day,site,month,year"])
def test_the_command_line_clusters_along_each_key_in_any_order(keys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, dates, station = stations_and_days()
    columns = {
        "date": dates,
        "year": dates.year,
        "month": dates.month,
        "day": dates.day,
        "site": station,
        "y": y,
    }
    table = (
        pd.DataFrame(columns).loc[np.arange(1200).repeat(24)].assign(hour=np.tile(HOURS, 1200), x=X.ravel())
    )
    table.to_csv("long.csv", index=False)
    run(f"fit long.csv --response y --curve x --by {keys} --along hour --output model")
    expected = sw.FunctionalRegressor(HOURS, dependence="both").fit(X, y, groups=station)
    assert_close(sw.load("model").band()[1:], expected.band()[1:], 1e-7)
    assert expected.n_effective_ < 150  # the days, were they independent


@pytest.mark.parametrize("n_each", [1, 6])
def test_a_repeated_id_is_a_group(n_each, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = np.tile(np.arange(600 // n_each), n_each)
    (X, y), (own, errors) = days(600 // n_each), days(600, 1)
    X, y = X[ids] + own / 3, y[ids] + errors / 3
    pd.DataFrame(X).add_prefix("x_").assign(y=y, sample=ids).to_csv("wide.csv", index=False)
    run("fit wide.csv --response y --id sample --output model")
    expected = sw.FunctionalRegressor(HOURS).fit(X, y, groups=ids)
    assert_close(sw.load("model").band()[1:], expected.band()[1:], 1e-7)
    assert expected.n_effective_ == pytest.approx(600 / (1 + 0.8 * (n_each - 1)), rel=0.35)


@pytest.mark.parametrize(
    "kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor, sw.FunctionalPolynomialRegressor]
)
def test_the_summary_says_when_residuals_drift_or_cycle(kind):
    (X, y), day = days(1095), np.arange(1095)
    drifting, cycling, plain = (
        str(kind().fit(X, y + own).summary()) for own in (day / 1500, 0.3 * np.sin(day / 58.1), 0)
    )
    assert "drift with time" in drifting
    assert "halflife" in drifting
    assert "cycle with time, about every 36" in cycling
    assert "season as a covariate" in cycling
    assert "with time" not in plain


def test_rows_that_are_worth_fewer_than_six_get_no_interval():
    X, y = days(200)
    heavy = sw.FunctionalRegressor().fit(X, y, sample_weight=np.where(np.arange(200) % 50, 1, 1e4))
    copied = sw.FunctionalRegressor().fit(np.tile(X[:4], (50, 1)), np.tile(y[:4], 50))
    for model in heavy, copied:
        assert model.n_effective_ < 6
        for answer in model.band, model.effect, model.test, partial(model.predict_interval, X):
            with pytest.raises(ValueError, match="at least 6"):
                answer()


@both
@pytest.mark.parametrize(("n_rows", "correlation"), [(60, 0.99), (365, 0.999)])
def test_random_walks_are_not_regressed_on_each_other(kind, n_rows, correlation):
    figures = averaged(partial(study.wandering_trial, kind, n_rows, correlation), 30)
    assert figures["no interval"] > 0.6
    assert figures["rejects"] < 0.2


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_ten_independent_rows_are_never_taken_for_fewer(loss):
    for seed in range(60):
        assert sw.FunctionalRegressor(loss=loss).fit(*days(10, seed)).n_effective_ == 10


@both
def test_unequal_weights_count_as_kish_says_unless_they_are_precisions(kind):
    sampling, precisions = (averaged(partial(study.weights_trial, kind, own), 30) for own in (False, True))
    assert_honest(sampling)
    assert_honest(precisions)
    assert sampling["slope error"] < 0.6
    assert sampling["worth"] < 130 < 400 < precisions["worth"]


@both
@pytest.mark.parametrize("correlation", [0, 0.6])
def test_splines_in_time_have_the_standard_errors_of_generalised_least_squares(kind, correlation):
    (X, errors), splines = days(3000), study.splines_in_time(3000, 30)
    y = X @ DAILY + study.autoregressive(errors - X @ DAILY, correlation)
    model = kind(terms=[sw.Curve("day", slice(24)), sw.Scalar("time", slice(24, None))]).fit(
        np.c_[X, splines], y
    )
    influence = np.linalg.pinv(np.c_[splines, np.ones(3000)])[:-1]
    covariance = 0.3**2 * correlation ** abs(np.subtract.outer(*[np.arange(3000)] * 2))
    expected = np.sqrt(np.einsum("ij,ij->i", influence @ covariance, influence))
    assert width(model.band(term="time")) / 3.92 == pytest.approx(expected.mean(), rel=0.2)


@both
def test_a_block_of_covariates_is_tested_as_wald_would(kind):
    (X, y), covariates = days(4000), np.random.default_rng(1).standard_normal((4000, 40))
    y += 0.004 * covariates.sum(1)
    model = kind(terms=[sw.Curve("day", slice(24)), sw.Scalar("block", slice(24, None))]).fit(
        np.c_[X, covariates], y
    )
    without, within = (
        np.linalg.lstsq(np.c_[own, np.ones(4000)], y)[1][0] for own in (X, np.c_[X, covariates])
    )
    ratio = (without - within) / 40 / (within / 3935)
    assert model.test("block").statistic ** 2 == pytest.approx(ratio, rel=0.15)
    assert np.log(model.test("block").p_value) == pytest.approx(stats.f.logsf(ratio, 40, 3935), rel=0.5)


def test_beijings_planted_slope_is_not_a_zigzag(real_data):
    trials = dict(study.beijing(real_data))
    figures = averaged(trials["exact, Beijing's O3"], 10)
    assert figures["squared error*1e4"] < 3
    assert figures["mean"] > 0.9
