"""A default model file holds no row, and does not let one be rebuilt."""

import stat
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from estimators import CASES
from intruder import arrays_of, hashes, n_found, n_rebuilt, numbers_in
from models.make import RECIPES
from slopewise import _core
from slopewise.data.sources import source_of
from support import DAILY, HOURS, assert_close, days
from test_cli import run

pytestmark = pytest.mark.filterwarnings("ignore:the saved model gives", "ignore:training rows can be")
WITH_SITE = [sw.Curve("day", slice(24)), sw.Scalar("site", 24, categorical=True)]
both = pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def subject_ids(n_rows):
    """Six digits each. Some subjects have one row, and some have several."""
    rng = np.random.default_rng(1)
    return rng.choice(rng.choice(900_000, n_rows // 2 + 2, replace=False) + 100_001, n_rows)


def assert_holds_no_row(path, X, y=None, ids=None):
    numbers = numbers_in(path)
    assert n_found(X[:3000, :24], numbers) == 0
    if y is not None:
        assert n_found(y, numbers) == 0
    if ids is not None:
        # Counts and offsets are whole numbers too, so a few can equal one of thousands of ids.
        assert n_found(np.unique(ids), numbers) <= len(np.unique(ids)) / 1000
        assert n_found(hashes(ids), numbers) == 0
    assert n_rebuilt(path, X) == 0


@pytest.mark.parametrize("grouped", [False, True], ids=["plain", "grouped"])
@pytest.mark.parametrize("n_rows", [12, 60, 1500, 100_000])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_default_file_holds_no_row(case, n_rows, grouped):
    X, y = days(n_rows)[0], case.data(n_rows)[1]
    ids = subject_ids(n_rows) if grouped else None
    model = case.make().fit(X, y, groups=ids)
    if case.name == "polynomial" and n_rows == 12:
        with pytest.raises(ValueError, match="gives its rows away.*keep_rows"):
            model.save("model")
        assert not Path("model").exists()
        return
    model.save("model")
    assert_holds_no_row("model", X, None if case.loss in ("logistic", "poisson") else y, ids)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_same_search_finds_the_rows_of_a_file_that_keeps_them(case):
    X, y, ids = days(300)[0], case.data(300)[1], subject_ids(300)
    case.make().fit(X, y, groups=ids).save("model", keep_rows=True)
    assert n_rebuilt("model", X) == 300
    assert n_found(hashes(ids), numbers_in("model")) == 300


@both
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("column", ["level", "dummy", "dose", "mostly one"])
def test_a_row_that_is_alone_in_a_column_of_its_block_is_not_given_away(kind, column, weighted):
    X, y = days(1500)
    is_rare = np.arange(1500) % 97 == 5
    z = {"level": is_rare, "dummy": 1 + is_rare, "dose": is_rare * np.arange(1500), "mostly one": ~is_rare}
    X, terms = np.c_[X, z[column]], [WITH_SITE[0], sw.Scalar("site", 24, categorical=column == "level")]
    weights = np.random.default_rng(0).uniform(0.5, 2, 1500) if weighted else None
    kind(terms=terms).fit(X, y, weights).save("model")
    assert_holds_no_row("model", X, y)


def test_real_blocks_would_give_such_a_row_away():
    X, y = days(1500)
    X = np.c_[X, np.arange(1500) % 97 == 5]
    model = sw.FunctionalRegressor(terms=WITH_SITE).fit(X, y)
    model.save("model", keep_rows=True)
    blocks = [own for name, own in arrays_of(sw.load("model")._state) if name == "matrix"]
    level_rows = [own[-2, 1:25] for own in blocks if own[-2, -2] == 1]
    assert len(level_rows) == 16


@pytest.mark.parametrize("rare", [1.0, 0.0, 7.3])
def test_a_response_that_is_alone_in_its_block_does_not_give_its_row_away(rare):
    X = days(1500)[0]
    y = np.where(np.arange(1500) % 31 == 5, rare, float(not rare))
    sw.FunctionalRegressor().fit(X, y).save("model")
    assert_holds_no_row("model", X)


def test_a_class_that_is_alone_in_its_block_does_not_give_its_row_away():
    X, ids = days(3000)[0], subject_ids(3000)
    sw.FunctionalSGDClassifier().fit(X, np.arange(3000) % 19 == 5, groups=ids).save("model")
    assert_holds_no_row("model", X, ids=ids)
    for name, support in arrays_of(sw.load("model")._state):
        assert name != "support" or not 0 < support[-1] < 10


@both
def test_responses_with_gaps_do_not_give_rows_away_by_their_difference(kind):
    X, y = days(1500)
    Y = np.c_[y, np.where(np.arange(1500) % 41 == 7, np.nan, X[:, 3] - y)]
    kind().fit(X, Y).save("model")
    assert_holds_no_row("model", X, y)


def test_a_heavy_row_is_not_left_to_outweigh_a_block():
    X, y = days(3000)
    weights = np.where(np.arange(3000) % 50 == 0, 3000, 1)
    sw.FunctionalRegressor().fit(X, y, weights).save("model")
    assert_holds_no_row("model", X, y)


@pytest.mark.parametrize(
    "model",
    [
        sw.FunctionalRegressor(),
        sw.FunctionalRegressor(halflife=10),
        sw.FunctionalRegressor(dependence="independent"),
        sw.FunctionalSGDRegressor(),
    ],
    ids=repr,
)
def test_the_latest_row_of_a_stream_that_is_saved_after_each_is_not_given_away(model):
    X, y = days(540)
    model.fit(X[:512], y[:512]).save("model")
    for row in range(512, 540):
        sw.load("model").partial_fit(X[row : row + 1], y[row : row + 1]).save("model")
        assert n_found(y, numbers_in("model")) == 0
        assert row % 9 or n_rebuilt("model", X) == 0


def test_the_multipliers_of_replicas_do_not_pick_out_rows():
    X, y = days(500)
    model = sw.FunctionalSGDRegressor(dependence="independent", n_replicas=2000, random_state=0).fit(X, y)
    seed, shares = model._state.specification.seed, []
    signs = np.array([_core.replica_signs(seed, int(key), 2000) for key in hashes(np.arange(500))])
    for keep_rows in True, False:
        model.save("model", keep_rows=keep_rows)
        found = dict(arrays_of(sw.load("model")._state.stream))
        scores = np.linalg.lstsq(signs.T, found["replicas"].T)[0]
        shares.append(np.linalg.norm(scores.T @ signs) ** 2 / np.linalg.norm(found["replicas"]) ** 2)
    # The 500 known multipliers explain half of the real replicas, and of rotated ones only what chance does.
    assert shares[0] > 0.5
    assert shares[1] == pytest.approx(500 / 2000, abs=0.03)


def test_a_merged_stream_does_not_keep_a_tiny_first_part():
    X, y = days(1200)
    sw.FunctionalRegressor().fit(X[:1], y[:1]).merge(sw.FunctionalRegressor().fit(X[1:], y[1:])).save("model")
    assert_holds_no_row("model", X, y)


def test_a_sorted_table_does_not_keep_its_last_response():
    X, y = days(1200)
    sw.FunctionalRegressor().fit(X[np.argsort(y)], np.sort(y)).save("model")
    assert_holds_no_row("model", X, y)


@pytest.mark.parametrize("name", ["exact", "exact-sorted", "sgd", "polynomial-stream"])
def test_a_model_of_format_1_can_be_saved_without_its_rows(name):
    y, old = RECIPES[name][2], Path(__file__).parent / "models" / "version-1" / f"{name}.slopewise"
    sw.load(old).save("model")
    assert n_found(y, numbers_in(old)) > 400
    assert n_found(y, numbers_in("model")) == 0


@pytest.mark.parametrize(
    ("degree", "n_rows", "saves"),
    [(3, 20, False), (3, 100, False), (3, 200, True), (2, 25, False), (2, 40, True)],
)
def test_a_polynomial_is_saved_only_if_its_coefficients_are_too_few_to_solve_for_its_rows(
    degree, n_rows, saves
):
    X, y = days(n_rows)
    model = sw.FunctionalPolynomialRegressor(degree, 1e-3).fit(X, y)
    if saves:
        model.save("model")
        assert_holds_no_row("model", X, y)
    else:
        with pytest.raises(ValueError, match="gives its rows away.*keep_rows=True"):
            model.save("model")
        model.save("model", keep_rows=True)
    np.testing.assert_array_equal(sw.load("model").predict(X), model.predict(X))


def test_landmarks_are_not_saved():
    X, y = days(1500)
    model = sw.FunctionalPolynomialRegressor(2, 1e-3, solver="lowrank").fit(X, y)
    with pytest.warns(UserWarning, match="cannot learn more.*keep_rows"):
        model.save("model")
    assert "centres" not in dict(arrays_of(sw.load("model")._state))
    np.testing.assert_array_equal(sw.load("model").predict(X), model.predict(X))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_model_of_fewer_than_ten_rows_needs_keep_rows(case):
    model = case.make().fit(*case.data(9))
    with pytest.raises(ValueError, match="fewer than 10 rows.*keep_rows=True"):
        model.save("model")
    model.save("model", keep_rows=True)
    assert sw.load("model").n_rows_ == 9


@pytest.mark.filterwarnings("error")
def test_a_row_that_repeats_is_not_the_difference_between_the_sums_and_the_novelty():
    (X, y), rows = days(300), np.r_[0, :300]
    results = sw.FunctionalRegressor().fit(X[rows], y[rows])._linear_results()
    assert_close(results.novelty.get().mean, next(results.features(source_of(X[rows]), 1))[1].mean(0))


def test_save_says_when_the_answers_themselves_give_rows_away():
    X, y = days(300)
    gappy = np.c_[y, np.where(np.arange(300) == 7, np.nan, -y)]
    for model, cause in [
        (sw.FunctionalRegressor().fit(X, gappy), "response 1 is missing in just one or two rows"),
        (
            sw.FunctionalRegressor(terms=WITH_SITE).fit(np.c_[X, np.arange(300) == 7], y),
            "'site' has a single row",
        ),
    ]:
        with pytest.warns(UserWarning, match=f"can be worked out.*{cause}"):
            model.save("model")
    sw.FunctionalRegressor(terms=WITH_SITE).fit(np.c_[X, np.arange(300) % 50 == 7], y).save("model")


@pytest.mark.skipif(sys.platform == "win32", reason="needs file modes")
def test_only_its_owner_can_read_a_file_that_keeps_rows():
    model = sw.FunctionalRegressor().fit(*days(100))
    Path("model").touch()
    Path("model").chmod(0o644)
    modes = []
    for keep_rows in False, True:
        model.save("model", keep_rows=keep_rows)
        modes.append(stat.S_IMODE(Path("model").stat().st_mode))
    assert modes == [0o644, 0o600]


def table(name, n_rows, seed=0):
    X, y = days(n_rows, seed)
    columns = {"y": y, "id": subject_ids(n_rows), "high": np.where(y < X @ DAILY, "yes", "no")}
    pd.DataFrame(X, columns=[f"x_{hour:g}" for hour in HOURS]).assign(**columns).to_csv(name, index=False)
    return X, y, columns["id"]


@pytest.mark.parametrize("n_rows", [12, 60, 1500])
@pytest.mark.parametrize(
    "options", ["y", "y --group id", "y --estimator sgd", "high --group id", "y --estimator polynomial"]
)
def test_the_command_line_saves_no_row(options, n_rows):
    X, y, ids = table("a.csv", n_rows)
    run(f"fit a.csv --response {options} --output model")
    assert_holds_no_row("model", X, y, ids)


def test_update_keeps_rows_only_in_a_file_that_had_them():
    table("a.csv", 100)
    y = table("b.csv", 100, seed=1)[1]
    for fit, update, kept in [("", "", 0), ("--keep-rows", "", 100), ("--keep-rows", "--no-keep-rows", 0)]:
        run(f"fit a.csv --response y --output model {fit}")
        run(f"update model b.csv {update}")
        assert n_found(y, numbers_in("model")) == kept
        assert sw.load("model").n_rows_ == 200


def test_the_command_line_says_when_a_model_cannot_be_updated():
    warnings.simplefilter("always")
    table("a.csv", 100), table("b.csv", 100, seed=1)
    assert "--keep-rows" in run("fit a.csv --response high --estimator sgd --output model").stderr
    before = Path("model").read_bytes()
    assert "--keep-rows" in run("update model b.csv", status=1).stderr
    assert Path("model").read_bytes() == before


@pytest.mark.parametrize(("n_rows", "n_points"), [(20, 24), (60, 200)])
def test_the_covariance_of_a_fit_to_few_rows_cannot_be_solved_for_them(n_rows, n_points):
    """A sum over single rows would have the rows for its eigenvectors, in the Gram matrix's metric."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_points)).cumsum(1)
    model = sw.FunctionalRegressor().fit(X, X.mean(1) + rng.standard_normal(n_rows))
    model.save("model")
    results, system = sw.load("model")._state.saved, model._state._solution(1).fits[0].centre.system
    rows = next(results.features(source_of(X), 1))[1] - results.feature_centring
    whitened, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    scores = results.responses[0].uncertainty.get().factor @ system.matrix @ directions.T / sizes
    assert abs(whitened @ np.linalg.eigh(scores.T @ scores)[1]).max() < 0.8
