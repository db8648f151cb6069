"""Curves of a few noisy readings each: the error of predictions, beside the best possible and refund's.

With `RSCRIPT` set to R's `Rscript`, the same samples are fitted from the scores of refund's `fpca.sc`.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import slopewise as sw
from studies import inside, judged, main

N_POINTS, FRESH = 50, 1000
GRID = (np.arange(N_POINTS) + 0.5) / N_POINTS
_WAVES = np.sqrt(2) * np.array(
    [wave(turns * 2 * np.pi * GRID) for turns in (1, 2) for wave in (np.sin, np.cos)]
)
_COSINES = np.sqrt(2) * np.cos(np.pi * np.outer(range(20), GRID))
# The curves' components at their own sizes, the slope, and the noise of a reading.
KINDS = {
    "waves": (np.sqrt([[1], [0.5], [0.25], [0.125]]) * _WAVES, [1, -1, 0.5, 0.5] @ _WAVES, 0.3),
    "rough": (_COSINES / np.arange(1, 21)[:, None], 1 + 2 * np.sin(2 * np.pi * GRID), 0.5),
    "lines": (np.array([GRID**0, 1.9 * (GRID - 0.5)]), 3 * GRID, 0.5),
}


def sample(kind, n_rows, rng, fewest=3, most=8):
    """With fresh rows after the first, and their predictions by someone who knows the law."""
    (components, slope, noise), mean, count = KINDS[kind], GRID + np.sin(3 * GRID), n_rows + FRESH
    whole = mean + rng.standard_normal((count, len(components))) @ components
    is_read = rng.random(whole.shape).argsort(1) < rng.integers(fewest, most + 1, (count, 1))
    X = np.where(is_read, whole + rng.normal(0, noise, whole.shape), np.nan)
    covariance, best = components.T @ components, []
    for row, read in zip(X[n_rows:] - mean, is_read[n_rows:], strict=True):
        own = covariance[np.ix_(read, read)] + noise**2 * np.eye(read.sum())
        best.append(slope @ (mean + covariance[:, read] @ np.linalg.solve(own, row[read])) / N_POINTS)
    return GRID, X, whole @ slope / N_POINTS + rng.normal(0, 0.5, count), slope, np.array(best)


def refunds(X, y):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/X.txt", X)
        np.savetxt(f"{folder}/y.txt", y)
        subprocess.run([os.environ["RSCRIPT"], Path(__file__).with_suffix(".R"), folder], check=True)
        return np.loadtxt(f"{folder}/out.txt")


def trial(kind, n_rows, rng):
    grid, X, y, slope, best = sample(kind, n_rows, rng)
    model, new, observed = sw.FunctionalRegressor(grid).fit(X[:n_rows], y[:n_rows]), X[n_rows:], y[n_rows:]
    predictions = {"ours": model.predict(new), "best": best}
    if "RSCRIPT" in os.environ:
        predictions["fpca.sc"] = refunds(X, y[:n_rows])
    errors = {name: np.mean((own - observed) ** 2) for name, own in predictions.items()}
    return errors | {"new rows": inside(model.predict_interval(new), observed).mean()} | judged(model, slope)


def errors(data):
    for kind in KINDS:
        for n_rows in 300, 5000:
            yield f"{kind}, {n_rows} rows", partial(trial, kind, n_rows)


if __name__ == "__main__":
    main(__doc__, [errors])
