"""The commands tell a test set's error, the samples to check, and the curves not to trust."""

import re
from pathlib import Path

import numpy as np
import pytest
import slopewise as sw
from test_cli import POINTS, predictions, run, spectra


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = spectra(500).assign(sample=[f"s{row}" for row in range(500)])
    table.loc[[20, 420], "fat"] += 5
    table.loc[400:402, "fat"] = None
    table[:300].to_csv("a.csv", index=False)
    table[300:].to_csv("new.csv", index=False)
    return table[300:]


def figure(output, name):
    return float(re.search(rf"{name} +(-?[\d.e-]+)", output)[1])


def test_validate_gives_error_bias_coverage_and_the_worst_samples(new):
    assert "Check fat in 's20':" in run("fit a.csv --response fat --id sample --output m").stdout
    result, new = run("validate m new.csv --id sample --level 0.8"), new.dropna()
    model, X = sw.load("m"), new[POINTS].to_numpy()
    errors, (lower, upper) = model.predict(X) - new.fat, model.predict_interval(X, 0.8).T
    assert figure(result.stdout, "RMSE") == pytest.approx(np.sqrt(np.mean(errors**2)), 1e-3)
    assert figure(result.stdout, "bias") == pytest.approx(errors.mean(), 1e-3)
    assert figure(result.stdout, "80% intervals") == pytest.approx(
        100 * new.fat.between(lower, upper).mean(), abs=0.06
    )
    assert re.search(r"flag\n +s420 .* outlier\n", result.stdout)
    assert "Skipped 3 curves with no fat." in result.stderr


def test_training_files_are_left_out_in_turn_and_never_mixed_with_others(new):
    run("fit a.csv --response fat --output m")
    assert re.search(r"each left out in turn.*flag\n +line 22 ", run("validate m a.csv").stdout, re.DOTALL)
    assert "fitted to a.csv but not" in run("validate m a.csv new.csv", status=1).stderr
    new.drop(columns="fat").to_csv("bare.csv", index=False)
    assert "no column 'fat'" in run("validate m bare.csv", status=1).stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("grade --covariate site", "AUC"),
        ("count --loss poisson --exposure age", "deviance"),
        ("fat --response water --weight age", "water, on a test set"),
        ("fat --quantile 0.9", "pinball"),
        ("fat --estimator polynomial --preprocess auto --derivative 1 --window 5", "RMSE"),
    ],
)
def test_every_kind_of_model_is_validated_and_reported_on(new, options, words):
    run(f"fit a.csv --response {options} --output m")
    assert words in run("validate m new.csv").stdout
    run("report m new.csv")
    assert "given curves" in Path("m.html").read_text(encoding="utf-8")


def test_predict_flags_and_counts_novel_curves(new):
    run("fit a.csv --response fat --output m")
    new.loc[305, "nir_910"], new.loc[309, POINTS] = -9999, new.loc[309, POINTS] + 30
    new[:12].to_csv("odd.csv", index=False)
    assert predictions("m odd.csv").novel.tolist() == [int(row in (5, 9)) for row in range(12)]
    assert "Novel curves: 2 of 12." in run("predict m odd.csv").stderr


def test_the_axes_have_the_headers_units(new):
    new.rename(columns={name: f"{name} nm" for name in POINTS}).to_csv("nm.csv", index=False)
    run("fit nm.csv --response fat --output m")
    ax = sw.plots.slope(sw.load("m"))
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == (
        "position along nir (nm)",
        "slope, per nm",
        "nir → fat",
    )
