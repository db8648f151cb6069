"""No row is lost or counted twice, whatever fails or runs at the same time."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import slopewise as sw
from numpy.testing import assert_allclose
from slopewise.cli.outputs import exclusive
from slopewise.cli.training import Training
from slopewise.tables import delimited, readings
from test_cli import run, spectra


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        table = spectra(300, seed)
        table.loc[::50, "fat"] = None
        table.to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize("estimator", ["exact", "sgd"])
def test_updating_equals_fitting_all_the_files(estimator):
    whole = run(f"fit a.csv b.csv c.csv --response fat --estimator {estimator} --output whole").stdout
    run(f"fit a.csv --response fat --estimator {estimator} --output parts --keep-rows")
    output = run("update parts b.csv c.csv").stdout
    assert output == "Curves added: 588.\n\n" + whole.replace("whole", "parts")
    assert_allclose(sw.load("parts").band().upper, sw.load("whole").band().upper)


def test_an_update_that_fails_late_changes_nothing():
    run("fit a.csv --response fat --output m")
    before = Path("m").read_bytes()
    with open("c.csv", "a") as file:
        file.write("power cut\n")
    assert "c.csv, line 302" in run("update m b.csv c.csv", status=1).stderr
    assert Path("m").read_bytes() == before


def test_two_updates_at_once_lose_neithers_rows():
    run("fit a.csv --response fat --output m")
    with exclusive(Path("m")):
        updates = [
            subprocess.Popen([sys.executable, "-m", "slopewise", "update", "m", name], stderr=subprocess.PIPE)
            for name in ("b.csv", "c.csv")
        ]
        # Both have started on the same saved model before either may go on.
        waits = [update.stderr.readline() for update in updates]
    for update in updates:
        update.communicate(timeout=120)
    assert all(wait.startswith(b"Waiting") for wait in waits)
    assert [update.returncode for update in updates] == [0, 0]
    run("fit a.csv b.csv c.csv --response fat --output whole")
    assert sw.load("m").source_.n_used == 882
    assert_allclose(sw.load("m").slope(), sw.load("whole").slope(), atol=1e-5)


def interrupt(command, monkeypatch, batches):
    """Runs a fit that is stopped after learning from a batch, and before that batch's checkpoint."""
    learn, calls = Training._learn, iter(range(1, 1000))

    def learn_then_stop(self, examples):
        learn(self, examples)
        if next(calls) == batches:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Training, "_learn", learn_then_stop)
        run(command, status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        "a.csv b.csv c.csv --response fat",
        "a.csv b.csv c.csv --response grade --estimator sgd",
        "long.csv --response fat --curve nir --by index --along nm",
    ],
)
def test_a_fit_resumed_twice_equals_an_unbroken_one(monkeypatch, arguments):
    long = (
        pd.read_csv("a.csv").filter(regex="nir|fat").reset_index().melt(["index", "fat"], None, "nm", "nir")
    )
    long.assign(nm=long.nm.str.removeprefix("nir_")).to_csv("long.csv", index=False)
    whole = run(f"fit {arguments} --output m --keep-rows").stdout
    unbroken = sw.load("m")
    Path("m").unlink()

    command = f"fit {arguments} --output m --keep-rows --checkpoint progress --checkpoint-every 0"
    for size in (20_000, 13_000):  # Batches need not end where they did before.
        monkeypatch.setattr(delimited, "BLOCK_BYTES", size)
        monkeypatch.setattr(readings, "BATCH_READINGS", size // 40)
        interrupt(command, monkeypatch, batches=3)
    assert not Path("m").exists()
    done = sw.load("progress").source_.n_read
    assert 0 < done < unbroken.source_.n_read

    result = run(command)
    assert f"Resuming after {done} curves" in result.stderr
    assert result.stdout == whole
    assert_allclose(sw.load("m").band().upper, unbroken.band().upper, rtol=1e-6)
    assert not Path("progress").exists()


def test_a_checkpoint_serves_only_the_fit_that_wrote_it(monkeypatch):
    command = "fit a.csv b.csv --response fat --checkpoint progress --checkpoint-every 0"
    interrupt(command, monkeypatch, batches=2)
    assert "is not a checkpoint of a fit with these" in run(f"{command} --snv", status=1).stderr
    assert "unfinished fit" in run("update progress c.csv", status=1).stderr
    Path("a.csv").write_text(Path("a.csv").read_text().replace("7", "8"))
    assert "is not a checkpoint of a fit with these" in run(command, status=1).stderr
    assert Path("progress").exists()
