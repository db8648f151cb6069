"""From the command line, each term gives the library's answers, and is in the report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from support import assert_close, days
from test_cli import predictions, run

pytestmark = pytest.mark.filterwarnings("always")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def series():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"date": pd.date_range("2021-01-01", periods=150).repeat(2), "site": ["a", "b"] * 150}
    )
    table["temp"] = rng.normal(10, 3, 300).round(2)
    past = np.nan_to_num(sw.lagged(table.temp, 2, by=table.site), nan=10)
    table["y"] = (past @ [0.1, 0.3, 0.2] + np.sin(np.arange(300) / 40) + rng.normal(0, 0.3, 300)).round(3)
    return table.sample(280, random_state=0)


@pytest.fixture
def people():
    (X, y), rng = days(300), np.random.default_rng(1)
    ids = rng.integers(0, 60, 300)
    table = (
        pd.DataFrame(X)
        .add_prefix("x_")
        .assign(id=[f"p{own}" for own in ids], sex=ids % 2, age=rng.uniform(20, 80, 300))
    )
    y += rng.normal(0, 0.5, 60)[ids] + np.sin(table.age / 10)
    table = table.assign(y=y, amount=np.exp(y), time=rng.exponential(np.exp(-y)), died=rng.random(300) < 0.8)
    table.to_csv("a.csv", index=False)
    return table


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y"])
def test_lags_follow_the_dates_within_each_site(series, spelling):
    series.assign(date=series.date.dt.strftime(spelling)).to_csv("a.csv", index=False)
    output = run("fit a.csv --response y --lags temp 3 --by site --smooth date --penalty 0.001 -o m").stdout
    assert "Steps in time follow date, within each site." in output
    X = (
        pd.DataFrame(sw.lagged(series.temp, 3, series.date, series.site))
        .add_prefix("lag")
        .assign(date=series.date.to_numpy())
    )
    terms = [sw.Curve("temp", slice(4), grid=range(4)), sw.Smooth("date", "date")]
    expected = sw.FunctionalRegressor(terms=terms, penalty=0.001).fit(X, series.y).predict(X)
    found = predictions("m a.csv")
    assert list(found.site) == list(series.site)
    assert_close(found.prediction, expected, 1e-3)
    assert "same time" in run("fit a.csv --response y --lags temp 3", status=1).stderr


def test_a_column_predicts_its_own_future_and_never_its_present(series):
    series.to_csv("a.csv", index=False)
    assert "--ahead" in run("fit a.csv --response y --lags y 2 --by site", status=1).stderr
    run("fit a.csv --response y --lags y 2 --by site --ahead 1 --gaps interpolate --penalty 0.01 -o m")
    X = sw.lagged(series.y, 2, series.date, series.site, ahead=1)
    kept = ~np.isnan(X[:, 0])
    expected = sw.FunctionalRegressor(range(3), gaps="interpolate", penalty=0.01).fit(X[kept], series.y[kept])
    assert_close(sw.load("m").slope(), expected.slope())
    assert predictions("m a.csv").prediction.notna().all()


def test_a_long_table_of_days_predicts_the_next_one():
    X, y = days(200)
    dates = pd.date_range("2023-12-01", periods=200).repeat(24)
    table = pd.DataFrame(
        {"year": dates.year, "month": dates.month, "day": dates.day, "hour": np.tile(range(24), 200)}
    )
    table = table.assign(x=X.ravel(), y=np.roll(y, 1).repeat(24))
    table[dates != "2024-02-29"].to_csv("a.csv", index=False)
    run("fit a.csv --response y --curve x --by day,month,year --along hour --ahead 1 --penalty 0.01 -o m")
    kept = ~np.isin(np.arange(200), [89, 90, 199])
    assert_close(
        sw.load("m").slope(), sw.FunctionalRegressor(range(24), penalty=0.01).fit(X[kept], y[kept]).slope()
    )


def test_dates_whose_spacing_is_in_doubt_are_refused(series):
    series[:12].assign(date=[f"1/{month}/2021" for month in range(1, 13)]).to_csv("a.csv", index=False)
    assert "--date-format" in run("fit a.csv --response y --smooth date", status=1).stderr


def test_the_terms_are_the_librarys(people):
    result = run("fit a.csv --response y --smooth age --random id --slope-by x sex -o m")
    assert "holds every label of 'id'" in result.stderr
    terms = [
        sw.Curve("x", slice(24), grid=range(24), by="sex"),
        sw.Smooth("age", "age"),
        sw.Random("id", "id"),
    ]
    model, new = (
        sw.FunctionalRegressor(terms=terms).fit(people, people.y),
        people[:3].assign(id=["p1", "new", None]),
    )
    new.to_csv("new.csv", index=False)
    assert_close(predictions("m new.csv")[["lower", "upper"]], model.predict_interval(new), 1e-4)


def test_lifetimes_get_hazards_and_survival_curves(people):
    run("fit a.csv --response time --event died --strata sex -o m")
    X = people.iloc[:, :24].to_numpy()
    model = sw.FunctionalCoxRegressor(range(24)).fit(X, people[["time", "died"]], strata=people.sex)
    found = predictions("m a.csv --at 0.5")
    assert_close(found.prediction, model.predict(X), 1e-6)
    assert_close(found["survival_0.5"], model.predict_survival(X, [0.5], people.sex)[:, 0], 1e-6)
    assert "line 2, column 'id': 'p" in run("fit a.csv --response time --event id", status=1).stderr


@pytest.mark.parametrize(
    ("options", "n_pictures"),
    [
        ("y --nonlinear x --slope-by x sex --gaps model", 3),
        ("amount --loss gamma --smooth age --period age 63 --random id --estimator sgd", 4),
        ("time --event died --smooth age --random id", 5),
    ],
)
def test_each_is_validated_and_drawn_in_the_report(people, options, n_pictures):
    run(f"fit a.csv --response {options} -o m")
    assert "curves" in run("validate m a.csv").stdout
    run("report m a.csv")
    assert Path("m.html").read_text(encoding="utf-8").count("<figure") >= n_pictures


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("y --strata sex", "--strata needs --event"),
        ("time --event died --estimator sgd", "a risk set takes all the rows"),
        ("y --nonlinear age", "'age' is not a curve"),
        ("y --period age 3", "needs --smooth age"),
    ],
)
def test_options_that_cannot_work_are_refused(people, options, words):
    assert words in run(f"fit a.csv --response {options}", status=2).stderr


def test_every_stay_in_intensive_care_is_used(real_data):
    output = run(
        f"fit {real_data}/sofa.csv --response death --loss logistic --curve sofa --gaps rescale -o m"
    ).stdout
    assert "Used 520 of 520" in output
    assert sw.load("m").validate().auc > 0.92
