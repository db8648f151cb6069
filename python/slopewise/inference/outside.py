"""Novelty outside the basis: spikes and ripples that a model's features barely see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import tagged
from slopewise.data.frame import Slab, runs
from slopewise.data.sources import Source, as_slice
from slopewise.inference.novelty import threshold_of
from slopewise.terms.base import Term
from slopewise.terms.design import Design

FIRST_ROWS, FIRST_VALUES = 256, 1_000_000  # at most
LATER = 8  # Each time that the rows have doubled, this many times fewer are kept.
SLIGHT = 1e-3  # of the curves' spread. A remainder this small is not strange, even if there never was one.


def _readings(terms: tuple[Term, ...], source: Source, slab: Slab) -> list[np.ndarray]:
    return [
        np.array(slab.keep(source.numbers(slab.rows, as_slice(term.columns))), dtype=float) for term in terms
    ]


@tagged("outside")
@dataclass(frozen=True, eq=False)
class Outside:
    """For each of some curves, what its basis leaves of the mean one, and the usual size of the rest.

    ``distances`` are those of some training rows, in order.
    """

    terms: tuple[Term, ...]
    means: list[np.ndarray]
    sizes: list[float]
    distances: np.ndarray

    @classmethod
    def of(cls, terms: tuple[Term, ...], readings: list[np.ndarray], threads: int) -> Self:
        means, sizes, count = [], [], len(readings[0])
        for term, own in zip(terms, readings, strict=True):
            curves, remainders = term.remainders(own, threads)
            means.append(remainders.mean(0))
            floor = max(SLIGHT**2 * curves.var(0).mean(), 1e-18 * np.square(curves).mean(), 1e-300)
            sizes.append(float(np.sqrt(remainders.var(0).mean() + floor)))
        found = cls(terms, means, sizes, np.empty(0))
        # Each row has drawn the mean towards itself.
        return replace(found, distances=np.sort(found._scores(readings, threads)) * count / (count - 1))

    def _scores(self, readings: list[np.ndarray], threads: int) -> np.ndarray:
        squares = [
            np.square((term.remainders(own, threads)[1] - mean) / size).mean(1)
            for term, own, mean, size in zip(self.terms, readings, self.means, self.sizes, strict=True)
        ]
        return np.sqrt(np.mean(squares, 0))

    def scores(self, source: Source, most_rows: int, threads: int) -> np.ndarray:
        """In units of the training rows' root mean square."""
        if not self.terms:
            return np.zeros(source.shape[0])
        slabs = map(Slab, runs(source.shape[0], most_rows))
        return np.concatenate([self._scores(_readings(self.terms, source, own), threads) for own in slabs])

    def threshold(self, level: float) -> float:
        if not (self.terms and self.distances[-1] > 0.1):
            return 1.0
        return max(threshold_of(self.distances.clip(0.1), level), 1.0)


@tagged("specimens")
@dataclass(frozen=True, eq=False)
class Specimens:
    """Some training curves as they came: the first ones, and a few more each time that the rows double.

    A piece has a matrix for each curve term. ``earlier`` stands for those that a model file left out.
    """

    pieces: tuple[list[np.ndarray], ...] = ()
    earlier: Outside | None = None

    @staticmethod
    def wanted(design: Design, first: int, stop: int) -> Iterator[slice]:
        """Which of these rows of a stream, counted from ``first``."""
        n_first = max(min(FIRST_ROWS, FIRST_VALUES // design.n_readings), 2 * LATER)
        doublings = max((first // n_first).bit_length() - 1, 0)
        while (start := n_first << doublings if doublings else 0) < stop:
            end = start + n_first // LATER if doublings else n_first
            if end > first:
                yield slice(max(start - first, 0), min(end, stop) - first)
            doublings += 1

    def with_rows(self, design: Design, source: Source, slab: Slab) -> Self:
        return type(self)((*self.pieces, _readings(design.curves, source, slab)), self.earlier)

    def merged(self, other: Self) -> Self:
        """Few of the other's are taken, so that memory stays bounded over many merges."""
        both = [np.concatenate(own) for own in zip(*self.pieces, *other.pieces, strict=True)]
        thinned = [own[:: 1 + len(own) // (4 * FIRST_ROWS)] for own in both]
        return type(self)((thinned,) if thinned else (), self.earlier or other.earlier)

    def outside(self, design: Design, threads: int) -> Outside:
        if not design.curves:
            return Outside((), [], [], np.empty(0))
        readings = [np.concatenate(own) for own in zip(*self.pieces, strict=True)]
        count = len(readings[0]) if readings else 0
        if self.earlier and count < max(len(self.earlier.distances), FEWEST_SAVED_ROWS):
            return self.earlier
        if count < 3:
            raise ValueError(f"novelty outside the basis needs at least 3 curves as they came; got {count}")
        return Outside.of(design.curves, readings, threads)
