"""The stretches of a grid in which a curve's gaps are filled from the other curves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

MOST_POINTS = 100  # that have a bin each
N_BINS = 64  # of a finer grid


class Binned(NamedTuple):
    """Each bin's reading or NaN, and what interpolation over the unread bins has added to the features."""

    readings: np.ndarray
    interpolated: np.ndarray


class Completion(NamedTuple):
    """Curves with each unread bin's expectation, and the variance left in their products with some slopes."""

    curves: np.ndarray
    variances: np.ndarray


class Filler(Protocol):
    """Knows what curves are like, bin by bin."""

    def completed(self, curves: np.ndarray, slopes: np.ndarray, threads: int) -> Completion: ...

    def draws(self, curves: np.ndarray, threads: int) -> Iterator[np.ndarray]:
        """Some ways in which the curves might have gone, given their readings."""
        ...


@dataclass(frozen=True, eq=False)
class Bins:
    """A bin is read if any of its points is. On a fine grid, a gap short of two bins is only interpolated.

    ``values`` are those of the basis on the grid, and ``integrals`` take a curve to its features. Only the
    points from ``first`` up to ``stop`` are in the domain. No others are in a bin, or they would fill its
    gaps.
    """

    values: sparse.csr_array
    integrals: sparse.csr_array
    first: int
    stop: int

    @cached_property
    def edges(self) -> np.ndarray:
        n_points = self.stop - self.first
        count = n_points if n_points <= MOST_POINTS else N_BINS
        return np.arange(count + 1) * n_points // count

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def shortest(self) -> int:
        """The fewest points in a gap that may be left unread."""
        return 1 if len(self) == self.edges[-1] else 2 * int(np.diff(self.edges).min())

    @cached_property
    def _sums(self) -> sparse.csr_array:
        n_points = self.edges[-1]
        points = np.ones(n_points), np.arange(self.first, self.stop), self.edges
        return sparse.csr_array(points, (len(self), self.values.shape[0]))

    @cached_property
    def integrals_of_bins(self) -> sparse.csr_array:
        return sparse.csr_array(self._sums @ self.integrals)

    @cached_property
    def to_features(self) -> np.ndarray:
        """What raising a curve by one in each bin adds to its features."""
        return self.integrals_of_bins.toarray()

    def coefficients(self, features: np.ndarray) -> np.ndarray:
        """Of the curves in the basis that have these features, one a row."""
        mass = (self.values.T @ self.integrals).tocsc()
        mass += 1e-12 * sparse.diags_array(mass.diagonal() + 1e-9 * mass.diagonal().max())
        return splu(mass.tocsc()).solve(features.T).T

    @cached_property
    def from_features(self) -> np.ndarray:
        """Takes features to the bins' means of the curve that they describe."""
        return self.coefficients((self._sums @ self.values).toarray()).T / np.diff(self.edges)

    def points_of(self, are_chosen: np.ndarray) -> np.ndarray:
        """From some bins of each curve, their points."""
        points = np.zeros((len(are_chosen), self.values.shape[0]), dtype=bool)
        points[:, self.first : self.stop] = are_chosen.repeat(np.diff(self.edges), 1)
        return points

    def means(self, curves: np.ndarray, is_read: np.ndarray) -> np.ndarray:
        """Of interpolated curves: each bin's mean reading, or NaN."""
        curves, is_read = curves[:, self.first : self.stop], is_read[:, self.first : self.stop]
        if len(self) == curves.shape[1]:
            return np.where(is_read, curves, np.nan)
        counts, of_readings, of_all = (
            np.add.reduceat(own, self.edges[:-1], axis=1, dtype=float)
            for own in (is_read, curves * is_read, curves)
        )
        is_empty, interpolated = np.pad(counts == 0, [(0, 0), (1, 1)]), of_all / np.diff(self.edges)
        is_unread = is_empty[:, 1:-1] & (is_empty[:, :-2] | is_empty[:, 2:])
        means = np.where(counts > 0, of_readings / counts.clip(1), interpolated)
        return np.where(is_unread, np.nan, means)
