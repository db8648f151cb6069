"""A log that grows, and a feed that stays open, are learned once."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from numpy.testing import assert_allclose
from slopewise.tables.feed import Feed
from test_cli import run, spectra

LONG = "--response y --curve x --by day,site --along hour"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def long_log(n_days=30):
    random = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product([range(n_days), range(6), ["a", "b"]], names=["day", "hour", "site"])
    table = pd.DataFrame({"x": random.normal(size=len(keys)).round(3)}, keys).reset_index()
    return table.assign(y=table.x + random.normal(size=len(keys)).round(3))


def grow(table, ends, options, name="log.csv"):
    for end in ends:
        table[:end].to_parquet(name) if name.endswith("parquet") else table[:end].to_csv(name, index=False)
        run(f"update m {name}" if end != ends[0] else f"fit {name} {options} --keep-rows --output m")


def assert_as_one_fit(table, options):
    table.to_csv("whole.csv", index=False)
    run(f"fit whole.csv {options} --output whole")
    found, whole = sw.load("m"), sw.load("whole")
    assert found.n_rows_ == whole.n_rows_
    assert (found.source_.n_read, found.source_.skipped) == (whole.source_.n_read, whole.source_.skipped)
    assert_allclose(found.slope(), whole.slope(), rtol=1e-6)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_only_new_rows_are_learned(name):
    grow(spectra(120), [40, 41, 120], "--response fat", name)
    assert_as_one_fit(spectra(120), "--response fat")


def test_a_curve_is_learned_once_it_is_whole():
    grow(long_log(), [125, 128, 131, 250, 360], LONG)
    assert_as_one_fit(long_log(), LONG)


def test_a_log_that_has_ended_early_is_learned_when_told_so():
    grow(long_log(), [126], LONG)
    assert sw.load("m").n_rows_ == 20
    assert "Curves added: 2." in run("update m log.csv --complete --keep-rows").output


def test_no_curve_waits_for_a_model_that_cannot_be_updated():
    table = long_log()
    grow(table.assign(y=np.where(table.day % 3, "low", "high")), [354], LONG)
    assert sw.load("m").n_rows_ == 60


def test_lags_reach_back_into_the_learned_part():
    table, options = long_log()[["x", "y"]], "--response y --lags x 3 --ahead 1"
    grow(table, [100, 101, 360], options)
    assert_as_one_fit(table, options)


def test_a_lab_value_may_come_late_and_a_line_in_parts():
    table = spectra(80)
    grow(table.assign(fat=table.fat[:45]), [50], "--response fat")
    text = table.to_csv(index=False)
    Path("log.csv").write_text(text[:-4])
    assert "Curves added: 34." in run("update m log.csv").output
    Path("log.csv").write_text(text)
    run("update m log.csv")
    assert_as_one_fit(table, "--response fat")


@pytest.mark.parametrize("row", [0, 39])
def test_a_change_within_the_learned_part_is_refused(row):
    table = spectra(60)
    grow(table, [40], "--response fat")
    saved = Path("m").read_bytes()
    table.loc[row, "fat"] += 1
    table.to_csv("log.csv", index=False)
    assert "differs within that part" in run("update m log.csv", status=1).output
    assert Path("m").read_bytes() == saved
    spectra(60, 1).to_csv("log.csv", index=False)
    assert "Curves added: 60." in run("update m log.csv").output
    spectra(10, 2).to_csv("next.csv", index=False)
    assert "Curves added: 10." in run("update m log.csv next.csv").output


def test_a_log_that_has_grown_is_no_test_set():
    grow(spectra(60), [40], "--response fat")
    spectra(60).to_csv("log.csv", index=False)
    assert "no fair test" in run("validate m log.csv").stderr


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_pipe_that_stalls_gives_the_fit_of_the_file(shuffled, monkeypatch):
    table = long_log().sample(frac=1, random_state=0) if shuffled else long_log()
    text = table.to_csv(index=False).encode()

    def instalments(feed):
        for start in range(0, len(lines := text.splitlines(keepends=True)), 50):
            with feed.file.path.open("ab") as file:
                file.writelines(lines[start : start + 50])
            yield start + 50 >= len(lines)

    monkeypatch.setattr(Feed, "instalments", instalments)
    run(f"fit - {LONG} --keep-rows --output m", stdin=b"")
    assert_as_one_fit(table, LONG)


def test_a_feed_is_learned_and_saved_while_it_is_open():
    lines = long_log().to_csv(index=False).encode().splitlines(keepends=True)
    command = [sys.executable, "-m", "slopewise", "fit", "-", *LONG.split(), "--keep-rows", "--output", "m"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0) as process:
        for part, n_whole in ((lines[:126], 20), (lines[126:246], 40)):
            process.stdin.write(b"".join(part))
            for _ in range(600):
                time.sleep(0.1)
                with suppress(FileNotFoundError):
                    if process.poll() is not None or sw.load("m").n_rows_ == n_whole:
                        break
            assert sw.load("m").n_rows_ == n_whole
        process.stdin.write(b"".join(lines[246:]))
    assert process.returncode == 0
    assert_as_one_fit(long_log(), LONG)
