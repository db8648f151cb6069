"""The commands give the library's answers, account for every row, and explain mistakes."""

import gzip
import io
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from click.testing import CliRunner
from numpy.testing import assert_allclose
from slopewise.cli import main

GRID = np.arange(900.0, 924.0, 2)
POINTS = [f"nir_{position:g}" for position in GRID]
NIR = sw.Curve("nir", slice(0, len(GRID)), grid=GRID)


def spectra(n, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, len(GRID))).cumsum(axis=1)
    signal = X @ np.sin(GRID / 4) / 4
    others = {
        "fat": signal + random.normal(scale=0.3, size=n),
        "water": random.normal(size=n) - signal,
        "count": random.poisson(np.exp(signal / 3)),
        "grade": np.where(signal + random.logistic(size=n) > 0, "high", "low"),
        "age": random.uniform(1, 2, n),
        "site": random.choice(["north", "south", "west"], n),
        "batch": [f"b{index % 40}" for index in range(n)],
    }
    return pd.DataFrame(X, columns=POINTS).assign(**others)


def run(command, status=0, stdin=None):
    result = CliRunner().invoke(main, shlex.split(command), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def predictions(command):
    return pd.read_csv(io.StringIO(run(f"predict {command}").stdout), skip_blank_lines=False)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A folder with a.csv in it, as the working directory."""
    monkeypatch.chdir(tmp_path)
    table = spectra(300)
    table.to_csv("a.csv", index=False)
    return table


def test_fit_and_predict_give_the_librarys_answers(table):
    output = run("fit a.csv --response fat --curve nir --output m").stdout
    model = sw.FunctionalRegressor(terms=[NIR]).fit(table[POINTS].to_numpy(), table.fat)
    assert str(model.summary()) in output
    assert "Used 300 of 300 curves from a.csv." in output

    new = spectra(5, seed=1)
    new[POINTS[::-1]].rename(columns=str.upper).to_csv("new.csv", index=False, sep=";", decimal=",")
    X = new[POINTS].to_numpy()
    result = predictions("m new.csv")
    assert list(result) == ["prediction", "lower", "upper", "novel"]
    assert_allclose(result.iloc[:, :3], np.column_stack([model.predict(X), model.predict_interval(X)]))
    narrow = predictions("m new.csv --mean --level 0.8")
    assert_allclose(narrow[["lower", "upper"]], model.predict_interval(X, 0.8, of="mean"))


STEPS = (sw.StandardNormalVariate(), sw.SavitzkyGolay(5, derivative=1))
SHAPED = sw.Curve("nir", NIR.columns, grid=GRID, domain=(898, 924), periodic=True, preprocess=STEPS)
EQUIVALENTS = {
    "fat --loss huber": ("FunctionalRegressor", {"loss": "huber"}),
    "fat --quantile 0.9": ("FunctionalRegressor", {"loss": sw.Quantile(0.9)}),
    "count --loss poisson --exposure age": ("FunctionalRegressor", {"loss": "poisson"}),
    "fat --weight age --group batch": ("FunctionalRegressor", {}),
    "fat --penalty 0.1 --basis 6 --halflife 900 --independent --no-intercept --jobs 1": (
        "FunctionalRegressor",
        {"penalty": 0.1, "n_basis": 6, "halflife": 900, "dependence": "independent", "fit_intercept": False},
    ),
    "fat --snv --derivative 1 --window 5 --periodic --domain 898 924": (
        "FunctionalRegressor",
        {"terms": [SHAPED]},
    ),
    "fat --estimator sgd --replicas 50": ("FunctionalSGDRegressor", {"n_replicas": 50}),
    "fat --estimator sgd --kernel-step 0.9": ("FunctionalSGDRegressor", {"step": sw.KernelStep(0.9)}),
}


@pytest.mark.parametrize("options", EQUIVALENTS)
def test_options_reach_the_estimator(table, options):
    run(f"fit a.csv --output m --response {options}")
    name, parameters = EQUIVALENTS[options]
    model = getattr(sw, name)(**{"terms": [NIR], "random_state": 0} | parameters)
    X = table[POINTS].to_numpy()
    exposure = {"exposure": table.age} if "--exposure" in options else {}
    extras = {"sample_weight": table.age, "groups": table.batch} if "--weight" in options else exposure
    model.fit(X, table[options.split()[0]], **extras)
    bounds = model.predict_interval(X, of="mean" if "--quantile" in options else "response", **exposure)
    assert_allclose(
        predictions("m a.csv").iloc[:, :3], np.column_stack([model.predict(X, **exposure), bounds]), atol=1e-6
    )


def test_options_reach_the_polynomial_estimator(table):
    run(
        "fit a.csv --response fat --estimator polynomial --degree 3 --scheme cutoff --penalty 0.01 --output m"
    )
    X = table[POINTS].to_numpy()
    model = sw.FunctionalPolynomialRegressor(
        terms=[NIR], degree=3, regularization=0.01, scheme=sw.Cutoff(), random_state=0
    )
    expected = [model.fit(X, table.fat).predict(X), model.predict_interval(X)]
    assert_allclose(predictions("m a.csv").iloc[:, :3], np.column_stack(expected), atol=1e-6)


def test_covariates_may_be_numbers_or_categories(table):
    run("fit a.csv --response fat --covariate site --covariate age --output m")
    terms = [NIR, sw.Scalar("site", "site"), sw.Scalar("age", "age")]
    expected = sw.FunctionalRegressor(terms=terms).fit(table, table.fat).predict(table)
    table.loc[1, "site"], expected[1] = "east", np.nan
    table.to_csv("new.csv", index=False)
    assert_allclose(predictions("m new.csv").prediction, expected)
    assert "1 curve with a value of site that the model has not seen" in run("predict m new.csv").stderr


def test_several_responses_get_columns_of_their_own(table):
    table.loc[0, "water"] = np.nan
    table.to_csv("a.csv", index=False)
    assert "Used 300 of 300" in run("fit a.csv --response fat --response water --output m").stdout
    X = table[POINTS].to_numpy()
    model = sw.FunctionalRegressor(terms=[NIR]).fit(X, table[["fat", "water"]])
    result = predictions("m a.csv")
    assert_allclose(result[["prediction_fat", "prediction_water"]], model.predict(X))
    assert_allclose(result[["lower_water", "upper_water"]], model.predict_interval(X)[:, 1])


@pytest.mark.parametrize(("response", "label", "index"), [("grade", "low", 1), ("site", "west", 2)])
@pytest.mark.parametrize("estimator", ["exact", "sgd"])
def test_labels_are_classified_though_each_file_holds_one_class(table, response, label, index, estimator):
    table = table.sort_values(response, kind="stable")
    for name, part in table.groupby(response):
        part.to_csv(f"class-{name}.csv", index=False)
    run(f"fit class-*.csv --response {response} --estimator {estimator} --output m")
    kind = sw.FunctionalClassifier if estimator == "exact" else sw.FunctionalSGDClassifier
    X = table[POINTS].to_numpy()
    model = kind(terms=[NIR], random_state=0).fit(X, table[response])
    result = predictions("m class-*.csv")
    assert list(result.prediction) == list(model.predict(X))
    assert_allclose(result[f"probability_{label}"], model.predict_proba(X)[:, index], atol=1e-6)
    bounds = model.predict_interval(X, of="mean").reshape(len(X), -1, 2)[:, -1]
    assert_allclose(result[[f"lower_{label}", f"upper_{label}"]], bounds, atol=1e-6)


def test_labels_that_differ_only_in_case_are_pointed_out(table):
    table.loc[:20, "site"] = "North"
    table.to_csv("a.csv", index=False)
    assert "site has both 'North' and 'north'" in run("fit a.csv --response fat --covariate site").stdout


def test_standard_input_may_be_gzipped(table):
    piped = run("fit - --response fat", stdin=gzip.compress(Path("a.csv").read_bytes())).stdout
    assert piped.replace("standard input", "a.csv") == run("fit a.csv --response fat").stdout


def test_the_report_is_written_though_nobody_reads_the_summary(table):
    command = "from slopewise.cli import main; main('fit a.csv --response fat --report a.html'.split())"
    with subprocess.Popen([sys.executable, "-c", command], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert "fat from nir" in Path("a.html").read_text(encoding="utf-8")


def test_unusable_rows_are_counted_by_reason_and_predicted_as_empty_lines(table):
    table.loc[[0, 1], "fat"] = np.nan
    table.loc[2, POINTS[5:]] = np.nan
    table.loc[3, POINTS[6:]] = np.nan
    table.loc[4, POINTS[0]] = np.inf
    table.loc[5, "age"] = 0
    table.loc[6, POINTS] = np.nan
    table.to_csv("a.csv", index=False)
    output = run("fit a.csv --response fat --weight age --output m").stdout
    assert "Used 295 of 300 curves" in output
    assert "Skipped 2 curves with no fat." in output
    assert "Skipped 1 curve with no readings of nir." in output
    assert "Skipped 1 curve with a value that is infinite" in output
    assert "Skipped 1 curve with zero or negative age." in output
    result = predictions("m a.csv")
    assert len(result) == 300
    assert list(np.flatnonzero(result.prediction.isna())) == [4, 6]


def test_a_mark_for_missing_values_is_remembered(table):
    table.loc[0, POINTS[3]] = np.nan
    table.to_csv("gaps.csv", index=False)
    table.to_csv("a.csv", index=False, na_rep="-999")
    run("fit a.csv --response fat --missing -999 --output m")
    assert predictions("m a.csv").equals(predictions("m gaps.csv"))


def test_ids_are_carried_and_stay_text_in_a_spreadsheet(table):
    run("fit a.csv --response fat --output m")
    ids = ["=1+1", "@SUM(A1)", "-2+3", "+x", "-7", "007", "NA", 'say "a,b"', "Ærø"]
    table[: len(ids)].assign(**{"=id": ids}).to_csv("new.csv", index=False)
    run("predict m new.csv --id =id --output out.csv")
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False)["'=id"]
    assert list(written) == ["'=1+1", "'@SUM(A1)", "'-2+3", "'+x", *ids[4:]]


def test_a_long_table_gives_the_wide_tables_model_in_any_order_of_rows_and_files(table):
    days = pd.date_range("2023-06-01", periods=len(table)).strftime("%d/%m/%Y")
    long = table.assign(day=days).melt(["day", "fat"], POINTS, "nm", "nir").sample(frac=1, random_state=0)
    long["nm"] = long.nm.str.removeprefix("nir_")
    long["fat"] += long.nm.astype(int) - GRID.mean()
    long[:1000].to_csv("one.csv", index=False)
    long[1000:].to_parquet("two.parquet")
    run("fit a.csv --response fat --output wide")
    output = run(
        "fit two.parquet one.csv --response fat --curve nir --by day --along nm --output long"
    ).stdout
    assert "fat varies within a curve, so it was averaged" in output
    assert_allclose(sw.load("long").band().upper, sw.load("wide").band().upper)
    result = predictions("long one.csv two.parquet")
    assert list(result.pop("day")) == list(days)
    assert_allclose(result, predictions("wide a.csv"))

    run("fit one.csv two.parquet --response fat --curve nir --by day --along nm --total --output total")
    assert_allclose(sw.load("total").slope(), len(GRID) * sw.load("wide").slope(), rtol=1e-4)


MISTAKES = {
    "fit b.csv --response fat": "there is no file 'b.csv'",
    "fit a.csv": "Missing option '--response'",
    "fit a.csv --response fats": "the closest names are 'fat'",
    "fit a.csv --response fat --curve nirs": "the closest names are 'nir'",
    "fit a.csv --response fat --group bach": "the closest names are 'batch'",
    "fit a.csv --response fat --curve age": "needs --by and --along",
    "fit a.csv --response nir_900": "is given twice",
    "fit a.csv a.csv --response fat": "give --reread",
    "fit a.csv --response fat --by site": "--by needs --along",
    "fit a.csv --response fat --by site --along count --curve age": "add to --by the column",
    "fit a.csv --response fat --loss logistic": "too many for classes",
    "fit a.csv --response grade --loss huber": "a.csv, line 2, column 'grade'",
    "fit a.csv --response fat --degree 2": "--degree does not apply to --estimator exact",
    "fit a.csv --response fat --exposure age": "--exposure needs --loss poisson",
    "fit a.csv --response fat --derivative 1 --window 21": "the curves have only 12",
    "fit a.csv --response fat --encoding klingon": "is not an encoding",
    "fit a.csv --response fat --loss huber --checkpoint c": "--checkpoint needs a streaming fit",
    "fit a.csv --response fat --output a.csv": "a.csv is an input",
    "fit --output empty.csv a.csv --response fat": "empty.csv is a table",
    "fit a.csv --response fat --output m --report m": "two outputs",
    "fit a.csv --response fat --output nowhere/m": "there is no folder nowhere",
    "fit empty.csv --response fat": "no rows below the header",
    "predict a.csv m": "a.csv is damaged or is not a slopewise model",
    "predict m short.csv": "short.csv lacks 1 of the 12 positions of 'nir'",
    "predict m empty.csv": "no curves to predict",
    "predict m a.csv --output a.csv": "a.csv is an input",
    "predict m a.csv --id sit": "the closest names are 'site'",
    "update m a.csv": "give --reread",
    "update m short.csv": "lacks 1 of the 12 positions",
    "update huber short.csv": "cannot take more curves",
    "update bare a.csv": "was not made by `slopewise fit`",
    "report m --output m": "m is an input",
    "report none": "does not exist",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("mistakes"))
        table = spectra(150)
        table.to_csv("a.csv", index=False)
        table[:0].to_csv("empty.csv", index=False)
        table.drop(columns="nir_910").to_csv("short.csv", index=False)
        run("fit a.csv --response fat --output m")
        run("fit a.csv --response fat --loss huber --output huber")
        sw.FunctionalRegressor().fit(table[POINTS], table.fat).save("bare")
        return Path.cwd()


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_gets_a_message_and_changes_no_file(folder, monkeypatch, command):
    def contents():
        return {path: path.read_bytes() for path in folder.iterdir() if path.suffix != ".lock"}

    monkeypatch.chdir(folder)
    before = contents()
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code != 0
    assert MISTAKES[command] in result.stderr
    assert not result.stdout
    assert contents() == before


def test_help_shows_examples_without_importing_the_numerical_stack():
    command = [sys.executable, "-X", "importtime", "-m", "slopewise", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "slopewise fit tecator.csv" in result.stdout
    assert "Bands allow for dependence along each" in " ".join(result.stdout.split())
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "scipy", "sklearn", "pyarrow", "duckdb", "matplotlib"}


def test_demo_prints_a_summary_and_draws_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "FunctionalSGDRegressor" in run("demo").stdout
    assert Path("slopewise-demo.png").read_bytes().startswith(b"\x89PNG")
