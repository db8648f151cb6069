"""Cubic B-splines of a reading, on evenly spaced knots that follow its range as a stream goes on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, Self

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline

from slopewise import _core
from slopewise.base.schema import tagged
from slopewise.terms.bases import DemmlerReinsch, diagonalised

_CARDINAL = BSpline.basis_element(np.arange(-2.0, 3), extrapolate=False)
FINEST_RANGE = 200
ORDER = 2.5  # of the derivative that is penalised. The second follows chance wiggles; the third misses kinks.
_ALONE = sparse.csr_array(np.ones((1, 1)))


def _step(low: float, high: float, most: int) -> float:
    """The least power of two, of whose multiples no more than ``most`` intervals cover the range."""
    step = 2.0 ** math.floor(math.log2(max((high - low) / most, 2**-44 * max(-low, high), 1e-300)))
    while math.ceil(high / step) - math.floor(low / step) > most:
        step *= 2
    return step


@lru_cache(maxsize=16)
def _diagonalised(n_pieces: int, periodic: bool) -> DemmlerReinsch:
    splines = np.arange(n_pieces + 3)
    fold = np.eye(n_pieces)[splines % n_pieces] if periodic else np.eye(len(splines))
    knots = np.arange(-3, n_pieces + 4) / n_pieces
    basis = diagonalised(BSpline(knots, fold, 3), knots[3:-3], periodic)
    return basis._replace(roughness=basis.roughness ** (ORDER / 2))


@tagged("basis.lattice")
@dataclass(frozen=True)
class Lattice:
    """A "fixed" or "periodic" one cuts the range from ``low`` to ``high`` into ``most`` pieces.

    An "open" one has knots at the multiples of a power of two, the least that covers the readings so far in
    ``most`` pieces. So the knots of any two nest, and they depend on neither the rows' order nor their
    chunks. The range is kept only as finely as ``finest`` pieces tell it, or a few hundred.
    """

    most: int
    finest: int
    kind: Literal["open", "fixed", "periodic"] = "open"
    low: float = math.inf
    high: float = -math.inf

    @cached_property
    def knots(self) -> tuple[float, float, int]:
        """The first knot, the step, and the number of pieces."""
        if self.kind != "open":
            return self.low, (self.high - self.low) / self.most, self.most
        if self.low >= self.high:
            return self.low if self.low == self.high else 0.0, 1.0, 1
        step = _step(self.low, self.high, self.most)
        first = math.floor(self.low / step)
        return first * step, step, math.ceil(self.high / step) - first

    @property
    def size(self) -> int:
        return self.knots[2] + (0 if self.kind == "periodic" else 3)

    @property
    def span(self) -> tuple[float, float]:
        """The range of the readings; or a unit one, while they are all the same."""
        return (self.low, self.high) if self.low < self.high else (self.knots[0], self.knots[0] + 1)

    @property
    def centres(self) -> np.ndarray:
        """Where each spline peaks. As coefficients, they give the reading itself."""
        origin, step, _ = self.knots
        return origin + step * (np.arange(self.size) - 1)

    @property
    def demmler_reinsch(self) -> DemmlerReinsch:
        return _diagonalised(self.knots[2], self.kind == "periodic")

    def integrated(self, curves: np.ndarray, integrals: sparse.csr_array, threads: int) -> np.ndarray:
        """For each column of ``integrals`` in turn, its products with each spline of each curve.

        NaN adds nothing, and beyond the knots the splines stay level.
        """
        indices = (own.astype(np.uintp) for own in (integrals.indptr, integrals.indices))
        matrix = next(indices), next(indices), integrals.data, integrals.shape[1]
        return _core.spline_features(np.ascontiguousarray(curves, dtype=float), self.knots, matrix, threads)

    def at(self, readings: np.ndarray) -> np.ndarray:
        """Each spline's value, with a row for each reading."""
        if self.kind != "periodic":
            return self.integrated(readings[:, None], _ALONE, 1)
        turned = self.low + (readings[:, None] - self.low) % (self.high - self.low)
        values = self.integrated(turned, _ALONE, 1)
        values[:, :3] += values[:, -3:]
        return values[:, :-3]

    def near(self, readings: np.ndarray) -> np.ndarray:
        """Which of these are within a tenth of the range from it."""
        (low, high), slack = self.span, np.inf if self.kind == "periodic" else np.ptp(self.span) / 10
        return (readings > low - slack) & (readings < high + slack)

    def covering(self, low: float, high: float) -> Self:
        """With this range too, if it is open."""
        low, high = min(self.low, low), max(self.high, high)
        if self.kind != "open" or (low, high) == (self.low, self.high):
            return self
        if low < high:
            step = _step(low, high, max(self.finest, FINEST_RANGE))
            low, high = math.floor(low / step) * step, math.ceil(high / step) * step
        return replace(self, low=float(low), high=float(high))

    def emptied(self) -> Self:
        return type(self)(self.most, self.finest) if self.kind == "open" else self

    def with_most(self, most: int) -> Self:
        return self if most == self.most else replace(self, most=most)

    def common(self, other: Self) -> Self:
        return self.with_most(min(self.most, other.most)).covering(other.low, other.high)

    def map_to(self, other: Self) -> np.ndarray:
        """Takes the splines' values to those of a lattice that is wider, or coarser, or both."""
        if self.low >= self.high:  # every reading was the same, and the splines add up to one
            return other.at(np.full(self.size, self.knots[0]))
        step, coarse_step = self.knots[1], other.knots[1]
        distances = np.subtract.outer(self.centres, other.centres) / coarse_step
        if self.kind == "periodic":
            distances = (distances + other.size / 2) % other.size - other.size / 2
        # A cubic spline g has the coefficient g − step² g″ / 6 at each knot.
        values, bends = (np.nan_to_num(_CARDINAL(distances, order)) for order in (0, 2))
        return (values - (step / coarse_step) ** 2 * bends / 6).round(14)
