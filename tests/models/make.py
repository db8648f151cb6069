"""Writes a stored model of each kind, and its answers, for the current format. It replaces none:

PYTHONPATH=tests python tests/models/make.py
"""

import contextlib
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import slopewise as sw
from click.testing import CliRunner
from estimators import answers
from slopewise.base.archive import VERSION
from slopewise.cli import main


def rows(count):
    """Irregular curves of five points and their responses, with no random generator to change under them."""
    noise = np.sin(np.arange(6.0 * count).reshape(count, 6) ** 2)
    X = noise[:, :5].cumsum(1)
    return X, X @ [0.3, 0.2, 0, -0.2, -0.1] + 0.3 * noise[:, 5]


def recipe(model, count, respond=lambda X, y: (X, y), grouped=False):
    return model, *respond(*rows(count)), {"groups": np.arange(count) % 12} if grouped else {}


def with_site(X, y):
    return pd.DataFrame(X).add_prefix("h").assign(site=np.array(["a", "b"])[np.arange(len(X)) % 2]), y


def labelled(X, y):
    return X, np.where(y > 0, "high", "low")


def in_order(X, y):
    return X[np.argsort(y)], np.sort(y)


def bent(X, y):
    return X, y + X[:, 0] ** 2


def counted(X, y):
    return X, np.floor(np.exp(y + 1))


def two_with_gaps(X, y):
    return X, np.c_[y, np.where(np.arange(len(y)) % 7 == 3, np.nan, X[:, 1] - y)]


SMOOTHED = [sw.Curve("day", slice(5), preprocess=[sw.SavitzkyGolay(3, 2, 1)])]
TERMS = [
    sw.Curve("day", slice("h0", "h4"), periodic=True, preprocess=[sw.StandardNormalVariate()]),
    sw.Curve("pair", [0, 1]),
    sw.Scalar("site", "site"),
]
SGD = {"n_replicas": 20, "random_state": 0}
RECIPES = {
    "exact": recipe(sw.FunctionalRegressor(history=[100], halflife=400), 520),
    "exact-warming-up": recipe(sw.FunctionalRegressor(penalty=sw.Penalty(0.01, 0.3)), 30),
    "exact-terms": recipe(sw.FunctionalRegressor(terms=TERMS), 510, with_site, grouped=True),
    "exact-quantile": recipe(sw.FunctionalRegressor(loss=sw.Quantile(0.7)), 30),
    "exact-classifier": recipe(sw.FunctionalClassifier(), 30, labelled),
    "sgd": recipe(sw.FunctionalSGDRegressor(**SGD), 520),
    "sgd-classifier": recipe(sw.FunctionalSGDClassifier(**SGD), 520, labelled, grouped=True),
    "sgd-kernel": recipe(sw.FunctionalSGDRegressor(step=sw.KernelStep(0.5), **SGD), 30),
    "polynomial": recipe(sw.FunctionalPolynomialRegressor(), 60, bent),
    "polynomial-stream": recipe(sw.FunctionalPolynomialRegressor(2, 1e-3, sw.Tikhonov(2)), 1010),
    "exact-sorted": recipe(sw.FunctionalRegressor(), 520, in_order),
    "exact-savitzky-golay": recipe(sw.FunctionalRegressor(terms=SMOOTHED), 30),
    "exact-two-responses": recipe(sw.FunctionalRegressor(), 520, two_with_gaps),
    "sgd-poisson": recipe(sw.FunctionalSGDRegressor(loss="poisson", **SGD), 520, counted),
    "polynomial-landweber": recipe(sw.FunctionalPolynomialRegressor(2, 1e-2, sw.Landweber()), 40, bent),
    "polynomial-cutoff": recipe(sw.FunctionalPolynomialRegressor(2, 1e-3, sw.Cutoff()), 40, bent),
    "polynomial-lowrank": recipe(sw.FunctionalPolynomialRegressor(2, solver="lowrank"), 40, bent),
    "command-line": recipe(None, 30),
}


def resumed(model, X, y, extra):
    """The model after 300 more rows, if it can take them."""
    again = np.arange(300) % len(y)
    if hasattr(model, "partial_fit"):
        more = X.iloc[again].copy() if hasattr(X, "iloc") else X[again] * 1.01
        model.partial_fit(more, y[again], **{name: own[again] for name, own in extra.items()})
    return model


def from_the_command_line(X, y, path):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pd.DataFrame(X).add_prefix("x_").assign(y=y).to_csv("rows.csv", index=False)
        command = ["fit", "rows.csv", "--response", "y", "--curve", "x", "--output", "model", "--keep-rows"]
        assert CliRunner().invoke(main, command).exit_code == 0
        path.write_bytes(Path("model").read_bytes())


if __name__ == "__main__":
    folder = Path(__file__).resolve().with_name(f"version-{VERSION}")
    folder.mkdir(exist_ok=True)
    record = folder / "expected.json"
    expected = json.loads(record.read_text()) if record.exists() else {}
    for name, (model, X, y, extra) in RECIPES.items():
        path = folder / f"{name}.slopewise"
        if path.exists():
            continue
        if model is None:
            from_the_command_line(X, y, path)
            model = sw.load(path)
        else:
            model.fit(X, y, **extra).save(path, keep_rows=True)
        expected[name] = {"answers": answers(model, X)[:4].tolist()}
        expected[name]["resumed"] = answers(resumed(model, X, y, extra), X)[:4].tolist()
    record.write_text(json.dumps(expected) + "\n")
