"""A wild value is refused by its row, or dropped and counted. Real tails and changes of level stay."""

import pickle
from functools import partial

import gaps as study
import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from studies import averaged
from support import HOURS, assert_close, days, feed
from test_cli import run

KINDS = {
    "exact": sw.FunctionalRegressor,
    "sgd": partial(sw.FunctionalSGDRegressor, random_state=0),
    "polynomial": partial(sw.FunctionalPolynomialRegressor, 2, 1e-3),
}
every = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
anywhere = pytest.mark.parametrize("where", ["cell", "curve", "y"])


def spoiled(n_rows, row, where, value=-9999):
    X, y = days(n_rows)
    {"cell": X[:, 5], "curve": X, "y": y}[where][row] = value
    return X, y


@every
@anywhere
@pytest.mark.parametrize(
    ("row", "value"), [(0, -9999), (1400, -9999), (2999, -999), (7, 1e12), (2000, 31_234.5)]
)
def test_a_table_with_one_is_refused_by_its_row(kind, where, row, value):
    model = kind().fit(*days(100))
    before = pickle.dumps(model)
    for method in model.fit, model.partial_fit:
        with pytest.raises(ValueError, match=f"in row {row}, far outside.*missing_values="):
            method(*spoiled(3000, row, where, value))
    assert pickle.dumps(model) == before
    assert model.partial_fit(*days(100, 1)).n_rows_ == 200


@pytest.mark.parametrize(("level", "spread"), [(101_325, 500), (1000, 900), (0.002, 0.001)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_code_is_found_whatever_the_units_and_however_often(level, spread, dtype):
    X, y = days(2000)
    X = abs(level + spread * X).astype(dtype)
    X[3::10, 7] = -999.9
    snv = sw.Curve("x", slice(24), preprocess=[sw.StandardNormalVariate()])
    for model in sw.FunctionalRegressor(), sw.FunctionalClassifier(terms=[snv]):
        with pytest.raises(ValueError, match="in row 3, .* and 199 more rows"):
            model.fit(X, y > 0)


@every
@anywhere
@pytest.mark.parametrize(("row", "value"), [(0, -9999), (0, 1e12), (3, 1e12), (60, -9999), (60, 54_321)])
def test_a_row_that_arrives_alone_waits_and_is_then_dropped(kind, where, row, value):
    X, y = spoiled(120, row, where, value)
    with pytest.warns(UserWarning, match=f"dropped a wild row.* in row {row} of the stream") as caught:
        model = feed(kind(), X, y, 1)
    assert (len(caught), model.n_rows_, model.n_dropped_) == (1, 119, 1)
    clean = kind().partial_fit(np.delete(X, row, 0), np.delete(y, row))
    assert_close(model.predict_interval(X[-5:]), clean.predict_interval(X[-5:]), 1e-7)


def test_a_waiting_row_is_in_no_answer_and_in_no_default_file(tmp_path):
    X, y = spoiled(105, 100, "y")
    model = feed(sw.FunctionalRegressor().fit(X[:100], y[:100]), X[100:], y[100:], 1)
    assert_close(model.slope(), sw.FunctionalRegressor().fit(np.delete(X, 100, 0), np.delete(y, 100)).slope())
    assert model.summary().facts["waiting"].startswith("1 row")
    with pytest.warns(UserWarning, match="dropped row 100"):
        model.save(tmp_path / "model")
    assert (sw.load(tmp_path / "model").n_dropped_, model.n_dropped_) == (1, 0)


@every
@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize("shift", [-9999, 1e8])
@pytest.mark.filterwarnings("error:dropped")
def test_rows_that_others_follow_are_learned(kind, size, shift):
    X, y = days(300)
    X[195:] += shift
    model = feed(kind(), X, y, size)
    assert (model.n_rows_, model.n_dropped_) == (300, 0)
    if hasattr(model, "slope"):
        assert_close(model.predict(X), kind().fit(X, y).predict(X), 1e-5)


def test_waiting_rows_keep_their_labels_weights_and_groups_through_a_file(tmp_path):
    (X, y), rng = days(300), np.random.default_rng(0)
    X[200:] += 5000
    table = pd.DataFrame(X).add_prefix("x").assign(site=rng.choice(["a", "b"], 300), unused="?")
    make = partial(sw.FunctionalRegressor, terms=[sw.Curve("x", slice(24)), sw.Scalar("site", "site")])
    extra = {"sample_weight": rng.uniform(1, 2, 300), "groups": np.arange(300) % 50}
    model = make()
    for rows in np.split(np.arange(300), [3, 200, 201, 205]):
        model.partial_fit(table.iloc[rows], y[rows], **{name: own[rows] for name, own in extra.items()})
        model.save(tmp_path / "model", keep_rows=True)
        model = sw.load(tmp_path / "model")
    assert_close(model.predict(table), make().fit(table, y, **extra).predict(table), 1e-7)


@pytest.mark.filterwarnings("ignore:dropped")
def test_a_stream_that_is_saved_after_every_row_still_follows_a_change_of_level(tmp_path):
    X, y = days(140)
    model = sw.FunctionalRegressor().fit(X[:100], y[:100])
    for row in range(100, 140):
        model.partial_fit(X[row : row + 1] + 5000, y[row : row + 1]).save(tmp_path / "model")
        model = sw.load(tmp_path / "model")
    assert (model.n_rows_, model.n_dropped_) == (125, 15)


@pytest.mark.parametrize("rows", [own for own in study.REAL if own is not study.cauchy])
@pytest.mark.parametrize(("n_rows", "size"), [(30, 0), (5000, 0), (300, 1), (3000, 100)])
def test_real_tails_are_never_refused(rows, n_rows, size):
    assert not any(averaged(partial(study.tails_trial, rows, n_rows, size), 10).values())


@every
def test_declared_codes_are_missing_values(kind):
    X, y = days(1500)
    X[10, 3:9], X[20], y[30] = -9999, -9999, -1
    model = kind(missing_values=(-9999, -1)).fit(X, y)
    gappy = np.where(X == -9999, np.nan, X)
    expected = kind().fit(np.delete(gappy, [20, 30], 0), np.delete(y, [20, 30]))
    assert (model.n_rows_, model.n_dropped_) == (1498, 2)
    assert_close(model.predict(X[:20]), expected.predict(gappy[:20]), 1e-7)
    with pytest.raises(ValueError, match="missing_values must be numbers"):
        kind(missing_values="NA").fit(X, y)


@pytest.mark.parametrize("options", ["", "--loss huber", "--estimator polynomial --degree 2"])
@pytest.mark.parametrize("value", [-9999, 1e9])
def test_the_command_line_skips_and_counts_them(options, value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = days(600)
    table = pd.DataFrame(X, columns=HOURS.astype(int)).add_prefix("x_").assign(y=y)
    table.drop([0, 300, 599]).to_csv("clean.csv", index=False)
    table.loc[[0, 300, 599], "x_7"] = value
    table.to_csv("wild.csv", index=False)
    output = run(f"fit wild.csv --response y {options} --output wild --keep-rows").stdout
    run(f"fit clean.csv --response y {options} --output clean --keep-rows")
    assert "Used 597 of 600 curves" in output
    assert "curves with a wild value of x" in output
    assert_close(sw.load("wild").predict(X), sw.load("clean").predict(X), 1e-7)
    assert "Check y" not in output
