"""Coverage and width of prediction intervals, where the noise is uneven or the samples are few."""

from functools import partial

import numpy as np
import real_data
import slopewise as sw
from slopewise.datasets import simulate
from studies import REGRESSORS, inside, main

KINDS = REGRESSORS | {
    "Huber": partial(sw.FunctionalRegressor, loss="huber"),
    "polynomial": sw.FunctionalPolynomialRegressor,
}
SIZES = {
    "even": lambda X, signal: np.ones(len(X)),
    "growing with the level": lambda X, signal: np.exp(0.7 * X.mean(1)),
    "growing with the mean": lambda X, signal: 0.1 + 0.3 * np.exp(signal),
    "least at the usual level": lambda X, signal: 0.3 + abs(X.mean(1)),
    "following one stretch": lambda X, signal: np.exp(0.5 * (X[:, 60:70].mean(1) - X.mean(1))),
}


def uneven_trial(kind, n_rows, size, rng):
    X, signal = simulate(n_rows + 5000, "bumps", 0, rng)
    sizes = size(X, signal)
    y = signal + sizes * rng.standard_normal(len(X))
    limits = kind(random_state=0).fit(X[:n_rows], y[:n_rows]).predict_interval(X[n_rows:])
    held = inside(limits, y[n_rows:])[np.argsort(sizes[n_rows:], kind="stable")]
    excess = np.mean(np.ptp(limits, axis=1) / (3.92 * sizes[n_rows:]))
    return {"by decile of noise": held.reshape(10, -1).mean(1), "width over the ideal": excess}


def uneven(data):
    for name, kind in KINDS.items():
        for label, size in SIZES.items():
            for n_rows in 300, 5000:
                yield f"{name}, {n_rows} rows, noise {label}", partial(uneven_trial, kind, n_rows, size)


def few_trial(kind, n_samples, n_scans, grouped, rng):
    X = rng.standard_normal((n_samples + 200, 60)).cumsum(1) / 5
    y = X[:, 20:30].mean(1) - X[:, 40:50].mean(1) + rng.normal(0, 0.3, len(X))
    samples = np.arange(n_samples).repeat(n_scans)
    scans = X[samples] + rng.normal(0, 0.01, (len(samples), 60))
    limits = (
        kind().fit(scans, y[samples], groups=samples if grouped else None).predict_interval(X[n_samples:])
    )
    return {"covered": inside(limits, y[n_samples:]).mean(), "width": np.ptp(limits, axis=1).mean()}


def few(data):
    for name in "exact", "Huber", "polynomial":
        for n_samples in 10, 20, 40:
            for label, *how in ("once", 1, False), ("twice", 2, False), ("twice, in groups", 2, True):
                yield (
                    f"{name}, {n_samples} samples scanned {label}",
                    partial(few_trial, KINDS[name], n_samples, *how),
                )


def adelaide_trial(kind, X, y, in_order, rng):
    """Fitted to two thirds of the weeks, the first or any, and tried on the others."""
    weeks = np.arange(len(X)) // 7
    used = (weeks if in_order else rng.permutation(weeks[-1] + 1)[weeks]) < 2 / 3 * weeks[-1]
    held = inside(kind(random_state=0).fit(X[used], y[used]).predict_interval(X[~used]), y[~used])
    return {"days above 33 °C": held[X[~used].max(1) > 33].mean(), "all days": held.mean()}


def adelaide(data):
    if data:
        X, demand = (real_data.wide(data, "adelaide", curve)[1] for curve in ("temp", "demand"))
        for name, kind in KINDS.items():
            for label, in_order in ("other weeks", False), ("later years", True):
                yield f"{name}, Adelaide, {label}", partial(adelaide_trial, kind, X, demand.mean(1), in_order)


if __name__ == "__main__":
    main(__doc__, [uneven, few, adelaide])
