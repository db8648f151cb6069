import errno
import io
import itertools
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from estimators import CASES, answers
from hypothesis import given, settings
from hypothesis import strategies as st
from intruder import n_found, numbers_in
from models.make import RECIPES, resumed, rows
from sklearn.base import clone
from slopewise.base import archive
from slopewise.terms.penalty import Smoothness
from support import HOURS, assert_close, days
from test_cli import run


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.slopewise"
    sw.FunctionalRegressor().fit(*days(30)).save(path)
    return path


def with_member(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def with_header(source, target, **changes):
    def change(content):
        header = json.loads(np.load(io.BytesIO(content)).tobytes()) | changes
        return as_npy(np.frombuffer(json.dumps(header).encode(), np.uint8))

    return with_member(source, target, "header.npy", change)


def every_answer(model, X):
    """What each question gives, or the words in which it is refused."""
    questions = [
        lambda: answers(model, X),
        lambda: model.predict_interval(X[:9], 0.77, of="response"),
        lambda: np.r_[model.novelty(X[:9]), model.novelty_threshold(0.9)],
        lambda: str(model.summary(0.9)),
        lambda: repr(model.validate()),
    ]
    if hasattr(model, "band"):
        options = itertools.product((0.95, 0.7), (False, True), ("se", "quantile"), (None, [1.5, 7]))
        questions += [partial(model.band, *own, at=at) for *own, at in options]
        questions += [
            partial(model.effect, 3, 9),
            model.test,
            lambda: repr(model.penalty_),
            lambda: model.history_,
        ]
    else:
        questions += [partial(model.component, order, about="mean") for order in range(3)]
        questions += [model.test_linearity, lambda: model.effective_dimension_]
    for question in questions:
        try:
            yield question()
        except ValueError as error:
            yield str(error)


@pytest.mark.filterwarnings("ignore:the saved model gives", "ignore:training rows can be")
@pytest.mark.parametrize("keep_rows", [False, True])
@pytest.mark.parametrize(("n_rows", "n_groups"), [(60, None), (60, 4), (1313, None), (1313, 300)])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_loaded_model_gives_the_same_answers_without_solving(
    case, n_rows, n_groups, keep_rows, tmp_path, monkeypatch
):
    X, y = case.data(n_rows)
    model = case.make().fit(X, y, groups=n_groups and np.arange(n_rows) % n_groups)
    before = pickle.dumps(model)
    model.save(tmp_path / "model", keep_rows=keep_rows)
    assert pickle.dumps(model) == before
    expected = list(every_answer(pickle.loads(before), X))
    for solver in "solve", "inv", "eigh", "eigvalsh", "cholesky", "lstsq":
        monkeypatch.delattr(np.linalg, solver)
    loaded = sw.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    np.testing.assert_equal(list(every_answer(loaded, X)), expected)
    with np.load(tmp_path / "model", allow_pickle=False) as file:
        assert json.loads(file["header"].tobytes())["version"] == 2
        assert all(file[name].dtype != object for name in file)


def test_rows_that_have_no_fit_yet_can_be_saved_with_keep_rows(tmp_path):
    X, y = days(40)
    model = sw.FunctionalRegressor().partial_fit(X[:20], np.c_[y, np.nan * y][:20])
    with pytest.raises(ValueError, match="response 1 has no values yet"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", keep_rows=True)
    assert sw.load(tmp_path / "model").partial_fit(X[20:], np.c_[y, y][20:]).predict(X).shape == (40, 2)


def test_names_labels_and_odd_parameters_survive(tmp_path):
    X, y = days(200)
    table = pd.DataFrame(X).add_prefix("µg ").assign(site=["a", "ß"] * 100)
    terms = [sw.Curve("ozone", table.columns[:24], pd.Series(HOURS)), sw.Scalar("site", slice("site", None))]
    labels = pd.Series(np.where(y > 0, "高", "low"))
    model = sw.FunctionalSGDClassifier(
        terms=terms, history=range(50, 200, 50), random_state=np.random.default_rng(0)
    )
    model.fit(table, labels).save(tmp_path / "model", keep_rows=True)
    loaded = sw.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    np.testing.assert_array_equal(loaded.history_[150], model.history_[150])
    assert loaded.fit(table, labels).n_rows_ == 200


stored = pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("models/*/*.slopewise")), ids=lambda path: path.stem
)


def assert_alike(found, expected, exactly):
    """Sums that are solved anew give the current method's answers, so only within their sampling error."""
    expected = np.array(expected)
    if exactly:
        assert_close(found, expected, 1e-6)
    widths = [np.mean(own[:, 2] - own[:, 1]) for own in (found, expected)]
    assert abs(found[:, 0] - expected[:, 0]).max() < widths[1] / 3.92  # one standard error
    assert widths[0] == pytest.approx(widths[1], rel=0.3)


@stored
def test_stored_models_of_every_format_still_open_and_resume(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    template, X, y, extra = RECIPES[path.stem]
    model = sw.load(path)
    holds_results = path.parent.name != "version-1"
    assert_alike(answers(model, X)[:4], expected["answers"], holds_results)
    unbroken = template and answers(resumed(clone(template).fit(X, y, **extra), X, y, extra), X)[:4].tolist()
    assert_alike(answers(resumed(model, X, y, extra), X)[:4], unbroken or expected["resumed"], False)


@stored
def test_a_stored_model_keeps_its_rows_and_its_sums(path, tmp_path, monkeypatch):
    model, (template, X, y, extra) = sw.load(path), RECIPES[path.stem]
    model.save(tmp_path / "model", keep_rows=True)
    assert model.n_rows_ == len(y)
    if y.dtype == float:
        responses = y[~np.isnan(y)]
        assert n_found(responses, numbers_in(tmp_path / "model")) == n_found(responses, numbers_in(path)) > 0
    if hasattr(template, "band") and not isinstance(getattr(template, "loss", None), sw.Quantile):
        # Sums are expanded about the warm-up's fit, whose length scale was one of those then on offer.
        # A quantile's depend on the kernel's width too.
        monkeypatch.setattr(Smoothness, "scales", (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0))
        fresh = clone(template).fit(X, y, **extra)
        for ours, theirs in zip(*(total_sums(own) for own in (model, fresh)), strict=True):
            assert_close(ours, theirs, 1e-9)


def total_sums(model):
    """Each learner's cross-products about zero, once the rows that wait are in them."""
    statistics = model._state._solution(1).statistics
    learners = [pattern.learner for pattern in statistics.recentred(0 * statistics.centring).patterns]
    return [own.sums.matrix if own.sums else own.estimate for own in learners]


def test_updating_a_file_of_format_1_keeps_its_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parent / "models" / "version-1" / "command-line.slopewise", "model")
    X, y = rows(60)
    pd.DataFrame(X[30:]).add_prefix("x_").assign(y=y[30:]).to_csv("more.csv", index=False)
    run("update model more.csv")
    assert n_found(y, numbers_in("model")) == 60
    assert_close(sw.load("model").predict(X), sw.FunctionalRegressor(np.arange(5)).fit(X, y).predict(X))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "name", ["os:system", "subprocess:Popen", "slopewise.base.atomic:Path", "posix.system"]
)
def test_a_file_with_a_right_checksum_cannot_name_a_foreign_class(version, name, tmp_path):
    tree = {"object": [name, {"args": ["touch", str(tmp_path / "ran")], "_state": None}]}
    archive.write(tmp_path / "model", archive.Contents(version, tree, {}))
    with pytest.raises(
        ValueError, match="unknown part" if version == 2 else "not a slopewise model"
    ) as refusal:
        sw.load(tmp_path / "model")
    assert "checksum" not in str(refusal.value)
    assert not (tmp_path / "ran").exists()


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_file_is_refused_or_reads_the_same(saved, data):
    content = bytearray(saved.read_bytes())
    place = st.integers(0, len(content) - 1) | st.integers(len(content) - 500, len(content) - 1)
    for index, value in data.draw(st.lists(st.tuples(place, st.integers(0, 255)), max_size=4)):
        content[index] = value
    damaged = saved.with_name("damaged")
    damaged.write_bytes(content[: data.draw(st.none() | place)])
    try:
        outcome = sw.load(damaged)
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith(f"{damaged} is")
    else:
        np.testing.assert_array_equal(outcome.slope(), sw.load(saved).slope())


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_foreign_newer_edited_and_oversized_files_are_refused(saved, tmp_path):
    payload = Payload(tmp_path / "ran")
    (tmp_path / "pickle").write_bytes(pickle.dumps(payload))
    np.savez(tmp_path / "arrays.npz", x=np.ones(3))
    np.savez(tmp_path / "objects.npz", header=np.array([payload]))
    np.savez_compressed(tmp_path / "bomb.npz", header=np.zeros(10**7))
    huge = io.BytesIO()
    np.lib.format.write_array_header_1_0(huge, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    for path, message in [
        (tmp_path / "pickle", "not a slopewise model"),
        (tmp_path / "arrays.npz", "not a slopewise model"),
        (tmp_path / "objects.npz", "not a slopewise model"),
        (tmp_path / "bomb.npz", "claim more bytes"),
        (with_header(saved, tmp_path / "newer", version=3), "newer format 3; upgrade"),
        (with_header(saved, tmp_path / "edited", model={"object": ["penalty", {"strength": 1}]}), "checksum"),
        (with_member(saved, tmp_path / "swapped", "numbers.npy", lambda _: as_npy(np.ones(3))), "checksum"),
        (
            with_member(saved, tmp_path / "huge", "header.npy", lambda _: huge.getvalue()),
            "size that it declares",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            sw.load(path)
    assert not payload.path.exists()


def test_a_full_disk_leaves_the_old_model(saved, tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_bytes(saved.read_bytes())

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        sw.FunctionalRegressor().fit(*days(99)).save(path)
    assert path.read_bytes() == saved.read_bytes()
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_kill_in_the_middle_of_saving_leaves_the_old_model(saved, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(saved.read_bytes())
    script = """if True:
        import os, sys, numpy as np, slopewise as sw
        model, write = sw.load(sys.argv[1]), np.lib.format.write_array
        np.lib.format.write_array = lambda *a, **k: (write(*a, **k), os.kill(os.getpid(), 9))
        model.save(sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == saved.read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs file modes")
def test_saving_keeps_a_files_permissions_and_links(saved, tmp_path):
    (tmp_path / "model").touch(0o600)
    (tmp_path / "link").symlink_to("model")
    sw.load(saved).save(tmp_path / "link")
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600
    assert sw.load(tmp_path / "model").n_rows_ == 30
