"""From the command line, a curve as the response gives the library's answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from test_cli import predictions, run

pytestmark = pytest.mark.filterwarnings("always")
HOURS = np.arange(12)


@pytest.fixture(autouse=True)
def days(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"day": range(150), "price": rng.normal(size=150), "kind": ["work", "<rest>", "work"] * 50}
    )
    temp = rng.normal(size=(150, 12))
    load = temp * HOURS / 6 + np.outer(table.price, HOURS > 5) + rng.normal(size=(150, 12))
    table = table.join([pd.DataFrame(temp).add_prefix("temp_"), pd.DataFrame(load).add_prefix("load_")])
    table.to_csv("wide.csv", index=False)
    long = pd.wide_to_long(table, ["temp", "load"], "day", "hour", "_").reset_index()
    long.sample(frac=1, random_state=0).to_csv("long.csv", index=False)
    return table


def expected(days, *terms):
    return sw.FunctionalResponseRegressor(terms=list(terms), response_grid=HOURS).fit(
        days, days.filter(like="load_")
    )


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("wide", "--curve temp --reach temp now"),
        ("long", "--curve temp --reach temp now --by day --along hour"),
        ("long", "--curve temp --curve load --by day --along hour"),
    ],
)
def test_wide_and_long_tables_give_the_fit_of_the_library(days, file, options):
    run(f"fit {file}.csv --response load --covariate price {options} -o m")
    curve = sw.Curve("temp", slice("temp_0", "temp_11"), HOURS, reach="now" if "now" in options else "all")
    model, found = (
        expected(days, curve, sw.Scalar("price", "price")),
        predictions(f"m {file}.csv --simultaneous"),
    )
    np.testing.assert_allclose(found.filter(like="prediction_"), model.predict(days), atol=1e-9)
    np.testing.assert_allclose(
        found.filter(like="upper_"), model.predict_interval(days, simultaneous=True)[..., 1], atol=1e-9
    )


@pytest.mark.parametrize("options", ["wide.csv", "long.csv --by day --along hour"])
def test_a_category_alone_is_enough_and_predicts_from_any_table(days, options):
    run(f"fit {options} --response load --covariate kind -o m")
    days[["day", "kind"]].to_csv("new.csv", index=False)
    for file in options.split()[0], "new.csv":
        found = predictions(f"m {file}").filter(like="prediction_")
        np.testing.assert_allclose(found, expected(days, sw.Scalar("kind", "kind")).predict(days), atol=1e-9)


def test_a_curve_predicts_its_own_future(days):
    run("fit wide.csv --response load --curve load --ahead 1 -o m")
    load = days.filter(like="load_").to_numpy()
    model = sw.FunctionalResponseRegressor(HOURS, response_grid=HOURS).fit(load[:-1], load[1:])
    np.testing.assert_allclose(sw.load("m").predict(load), model.predict(load), atol=1e-9)


def test_update_validate_and_report(days):
    days[:100].to_csv("a.csv", index=False)
    days[100:].to_csv("b.csv", index=False)
    run("fit a.csv --response load --curve temp --covariate price --covariate kind -o m")
    rmse = (
        sw.load("m")
        .validate(days[100:].drop(columns="day").filter(regex="^(?!load)"), days[100:].filter(like="load_"))
        .rmse
    )
    output = run("validate m b.csv --id day").stdout
    assert f"{rmse:.4g}" in output
    assert "whole curves within" in output
    assert "price  5.5  11.5" in " ".join(run("update m b.csv --report r.html").stdout.split()).replace(
        " ", "  "
    )
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4
    assert "<rest>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--covariate kind --loss poisson", "--loss does not apply to a curve as the response"),
        ("--covariate kind --estimator sgd", "--estimator exact"),
        ("--curve temp --response price", "the only response"),
        ("--covariate kind --reach heat past", "'heat' is not a curve"),
    ],
)
def test_options_that_do_not_apply_are_refused(options, message):
    assert message in run(f"fit wide.csv --response load {options}", status=2 - ("only" in message)).stderr
