"""Data and comparisons that several test files use."""

import numpy as np
import slopewise as sw

HOURS = np.arange(24.0)
DAILY = 0.1 * np.sin(HOURS * np.pi / 12)


def days(n_rows, seed=0, noise=0.3):
    """Hourly curves, and a response whose slope is ``DAILY``."""
    rng = np.random.default_rng(seed)
    X = 0.3 * rng.standard_normal((n_rows, 24)).cumsum(1) + 0.5 * rng.standard_normal((n_rows, 24))
    return X, X @ DAILY + noise * rng.standard_normal(n_rows)


def feed(model, X, y, size, **per_row):
    extra = {"classes": np.unique(y)} if isinstance(model, sw.FunctionalSGDClassifier) else {}
    for start in range(0, len(X), size):
        rows = slice(start, start + size)
        model.partial_fit(X[rows], y[rows], **{name: own[rows] for name, own in per_row.items()}, **extra)
    return model


def assert_close(actual, expected, tolerance=1e-9):
    """Equal to within a share of the expected values' size."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    assert abs(actual - expected).max() <= tolerance * abs(expected).max()


def width(band):
    return np.mean(band.upper - band.lower)


def covered(band, truth):
    return np.mean((band.lower <= truth) & (truth <= band.upper))
