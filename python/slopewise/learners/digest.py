"""What a model file keeps in place of the sample of rows, and how it is pooled with a later sample."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from slopewise.base.schema import tagged
from slopewise.families.scores import Validation
from slopewise.learners.noise_scale import NoiseScale
from slopewise.learners.reservoir import SIZE, spread


def thinned(values: np.ndarray, most: float, seed: int) -> np.ndarray:
    """At most so many of these values, chosen at random, in their order."""
    if len(values) <= math.ceil(most):
        return values
    return values[spread(len(values), math.ceil(most), seed)]


class Mixture(NamedTuple):
    """Two samples, the first of which stands for this ``share`` of all ``n_rows``."""

    share: float
    n_rows: int
    capacity: float = SIZE

    def of_values(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """A sample of both."""
        most = min(self.capacity, SIZE)
        first = thinned(first, most * self.share, self.n_rows)
        second = thinned(second, most * (1 - self.share), self.n_rows)
        return thinned(np.concatenate([first, second]), SIZE, self.n_rows)


@tagged("spread")
@dataclass(frozen=True, eq=False)
class Spread:
    """The mean and the covariance of the features."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        mean = features.mean(0)
        centred = features - mean
        return cls(mean, centred.T @ centred / len(features))

    def pooled(self, other: Self, share: float) -> Self:
        """Of a mixture in which these rows have this share."""
        gap = self.mean - other.mean
        within = share * self.covariance + (1 - share) * other.covariance
        return type(self)(other.mean + share * gap, within + share * (1 - share) * np.outer(gap, gap))

    def mapped(self, matrix: np.ndarray) -> Self:
        return type(self)(self.mean @ matrix, matrix.T @ self.covariance @ matrix)


@tagged("digest")
@dataclass(frozen=True, eq=False)
class Digest:
    """Stands for the sample of a stream's first ``n_rows``.

    ``noises``, one for each response, and novelty's ``distances`` are in units of their usual size, which
    changes as the fit improves. ``spread`` is left out where the sums tell it. ``design_effect`` is
    the one that blocks showed before any was halved, and the smoother ``heeded`` this power of it.
    ``validation`` is kept where sums cannot give it. The ``local`` penalty blocks are functions of time.
    """

    n_rows: int
    distinct_share: float
    design_effect: float
    noises: tuple[np.ndarray, ...]
    noise_scales: tuple[NoiseScale | None, ...]
    distances: np.ndarray
    spread: Spread | None
    heeded: float = 1.0
    validation: Validation | None = None
    local: tuple[str, ...] = ()

    def mapped(self, matrix: np.ndarray) -> Self:
        scales = tuple(scale and scale.mapped(matrix) for scale in self.noise_scales)
        return replace(self, noise_scales=scales, spread=self.spread and self.spread.mapped(matrix))

    def merged(self, other: Self) -> Self:
        n_rows = self.n_rows + other.n_rows
        mixture = Mixture(self.n_rows / n_rows, n_rows)
        return type(self)(
            n_rows,
            mixture.share * self.distinct_share + (1 - mixture.share) * other.distinct_share,
            mixture.share * self.design_effect + (1 - mixture.share) * other.design_effect,
            tuple(map(mixture.of_values, self.noises, other.noises)),
            (self if mixture.share >= 0.5 else other).noise_scales,
            mixture.of_values(self.distances, other.distances),
            self.spread and other.spread and self.spread.pooled(other.spread, mixture.share),
            mixture.share * self.heeded + (1 - mixture.share) * other.heeded,
            local=tuple(dict.fromkeys(self.local + other.local)),
        )
