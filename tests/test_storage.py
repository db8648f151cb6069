import errno
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from estimators import CASES, answers
from hypothesis import given, settings
from hypothesis import strategies as st
from models.make import RECIPES, resumed
from support import HOURS, assert_close, days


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


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_loaded_model_is_the_saved_one(case, tmp_path):
    X, y = case.data()
    model = case.make().fit(X, y)
    model.save(tmp_path / "model")
    loaded = sw.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert str(loaded.summary()) == str(model.summary())
    np.testing.assert_array_equal(answers(loaded, X), answers(model, X))
    with np.load(tmp_path / "model", allow_pickle=False) as archive:
        assert json.loads(archive["header"].tobytes())["version"] == 2
        assert all(archive[name].dtype != object for name in archive)


def test_names_labels_and_odd_parameters_survive(tmp_path):
    X, y = days(200)
    table = pd.DataFrame(X).add_prefix("µg ").assign(site=["a", "ß"] * 100)
    terms = [sw.Curve("ozone", table.columns[:24], pd.Series(HOURS)), sw.Scalar("site", slice("site", None))]
    labels = pd.Series(np.where(y > 0, "高", "low"))
    model = sw.FunctionalSGDClassifier(
        terms=terms, history=range(50, 200, 50), random_state=np.random.default_rng(0)
    )
    model.fit(table, labels).save(tmp_path / "model")
    loaded = sw.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    np.testing.assert_array_equal(loaded.history_[150], model.history_[150])
    assert loaded.fit(table, labels).n_rows_ == 200


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("models/*/*.slopewise")), ids=lambda p: p.stem
)
def test_stored_models_of_every_format_still_open_and_resume(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    _, X, y, extra = RECIPES[path.stem]
    model = sw.load(path)
    assert_close(answers(model, X)[:4], expected["answers"], 1e-6)
    assert_close(answers(resumed(model, X, y, extra), X)[:4], expected["resumed"], 1e-6)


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
        (with_header(saved, tmp_path / "edited", model={"object": ["os:system", {}]}), "checksum"),
        (with_member(saved, tmp_path / "swapped", "a0.npy", lambda _: as_npy(np.ones(3))), "checksum"),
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
