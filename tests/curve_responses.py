"""Simulations in which the response is a curve. benches/responses.py runs them at length."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import slopewise as sw
from reference import trapezoid_weights
from scipy import signal
from slopewise import datasets

GRID = np.linspace(0, 1, 100)
S = datasets.GRID[:, None]
SURFACE = np.cos(2 * np.pi * S) * np.sin(np.pi * GRID) + 2 * np.exp(-(((S - GRID) / 0.2) ** 2))


def wave(t):
    return 0.5 * np.sin(2 * np.pi * t)


def peak(t):
    return np.exp(-(((t - 0.4) / 0.05) ** 2))


@cache
def _root(n_points):
    t = np.linspace(0, 1, n_points)
    return np.linalg.cholesky(np.exp(-abs(t[:, None] - t) / 0.2) + 0.09 * np.eye(n_points))


def noise(n, random, n_points=100):
    return random.standard_normal((n, n_points)) @ _root(n_points).T


def in_time(values, correlation):
    """An AR(1) series of the same variance, down the rows."""
    values[1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], values, axis=0)


@dataclass
class Case:
    """``truths`` are slopes by term. The last ``n_new`` rows are for testing."""

    terms: list
    X: np.ndarray
    Y: np.ndarray
    truths: dict
    n_new: int = 0
    groups: np.ndarray | None = None
    options: dict = field(default_factory=dict)

    def model(self, **options):
        return sw.FunctionalResponseRegressor(terms=self.terms, **self.options | options)

    @property
    def training(self):
        return tuple(
            None if own is None else own[: len(self.X) - self.n_new]
            for own in (self.X, self.Y, None, self.groups)
        )

    def fit(self, **options):
        return self.model(**options).fit(*self.training)


def covariates(n, random, n_new=0, errors=noise, correlation=0.0, effects=None, n_points=100):
    t = np.linspace(0, 1, n_points)
    truths = {name: effect(t) for name, effect in (effects or {"wave": wave, "peak": peak}).items()} | {
        "none": 0 * t
    }
    Z = in_time(random.standard_normal((n + n_new, len(truths))), correlation)
    Y = (
        2 * np.cos(3 * t)
        + Z @ np.array(list(truths.values()))
        + in_time(errors(len(Z), random, n_points), correlation)
    )
    return Case([sw.Scalar(name, place) for place, name in enumerate(truths)], Z, Y, truths, n_new)


def with_curve(n, random, n_new=0, reach="all", size=1.0, correlation=0.0):
    case = covariates(n, random, n_new, correlation=correlation)
    X = in_time(datasets.simulate(n + n_new, random_state=random)[0], correlation)
    if reach == "now":
        truth = size * wave(GRID)
        added = np.array([np.interp(GRID, datasets.GRID, row) for row in X]) * truth
    else:
        truth = size * SURFACE * (reach == "all" or S <= GRID)
        added = X * trapezoid_weights(datasets.GRID) @ truth
    terms = [*case.terms, sw.Curve("curve", slice(3, None), datasets.GRID, (0, 1), reach=reach)]
    return Case(terms, np.hstack([case.X, X]), case.Y + added, {"curve": truth}, n_new)


def two_classes(random, n_new=0, sizes=(6, 6), spreads=(1, 1), effect=peak):
    labels = np.r_[np.repeat([0, 1], sizes), random.random(n_new) < sizes[1] / sum(sizes)].astype(int)
    Y = (
        2 * np.cos(3 * GRID)
        + np.outer(labels, 2 * effect(GRID))
        + np.take(spreads, labels)[:, None] * noise(len(labels), random)
    )
    return Case(
        [sw.Scalar("class", 0, categorical=True)], labels[:, None], Y, {"class": 2 * effect(GRID)}, n_new
    )


def subjects(random, n_new=0, count=8, trials=200, as_term=False):
    """Each has a curve, and effects, of its own. "between" is the same in all of a subject's trials."""
    ids = np.r_[
        np.repeat(np.arange(count), trials),
        random.integers(0, count, n_new) if as_term else count + np.arange(n_new),
    ]
    case, n_ids = covariates(count * trials, random, n_new), ids.max() + 1
    own = np.array([noise(n_ids, random) for _ in range(4)])[:, ids]
    Y = case.Y + own[0] + 0.3 * np.einsum("ij,jik->ik", case.X, own[1:]) + np.outer(ids % 2, wave(GRID))
    terms = [*case.terms, sw.Scalar("between", 3), *[sw.Random("subject", 4)] * as_term]
    X, truths = np.column_stack([case.X, ids % 2, ids]), case.truths | {"between": wave(GRID)}
    return Case(terms, X, Y, truths, n_new, None if as_term else ids)


def with_gaps(case, random, share=0.5, length=0.4, scattered=0.05):
    """A share of the training curves lose a stretch, more often where the first covariate is high."""
    Y, (n, n_points) = case.Y.copy(), case.training[1].shape
    starts = random.uniform(-length, 1, (n, 1))
    t, loses = (
        np.linspace(0, 1, n_points),
        random.random((n, 1)) < share * np.where(case.X[:n, :1] > 0, 1.4, 0.6),
    )
    is_gap = (loses & (starts < t) & (t < starts + length)) | (random.random((n, n_points)) < scattered)
    is_gap[np.arange(n), random.integers(0, n_points, n)] = False
    Y[:n][is_gap] = np.nan
    return replace(case, Y=Y)


def uneven(n, random, n_points):
    return noise(n, random, n_points) * (0.1 + 2 * np.linspace(0, 1, n_points) ** 2)


def white(n, random, n_points):
    return random.standard_normal((n, n_points))


def skewed(n, random, n_points):
    return (np.exp(0.7 * noise(n, random, n_points)) - np.exp(0.49 * 1.09 / 2)) * random.gamma(
        4, 1 / 4, (n, 1)
    )


def onset(t):
    return (t > 0.3) * np.exp(-(t - 0.3) / 0.1)


def spike(t):
    return 2 * np.exp(-(((t - 0.62) / 0.002) ** 2))
