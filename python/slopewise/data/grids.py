"""Where a curve is sampled, and how much of the domain each point stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from slopewise.base.limits import MAX_POINTS
from slopewise.base.schema import tagged

WIDE = 4  # times the steps around it, from which a step is a hole
AROUND = 6  # steps on each side


def _holes(rising: np.ndarray) -> Iterator[tuple[float, float]]:
    """Steps far wider than their neighbours, less half a usual step at each end. A ragged grid has none."""
    steps = np.diff(rising)
    if len(steps) < 4:
        return
    narrower_neighbour = np.minimum(np.r_[np.inf, steps[:-1]], np.r_[steps[1:], np.inf])
    for place in np.flatnonzero(steps > WIDE * narrower_neighbour).tolist():
        around = np.r_[steps[max(place - AROUND, 0) : place], steps[place + 1 : place + 1 + AROUND]]
        low, usual, high = np.quantile(around, [0.25, 0.5, 0.75])
        if steps[place] > WIDE * high and steps[place] > high + 40 * (high - low):
            yield float(rising[place] + usual / 2), float(rising[place + 1] - usual / 2)


@tagged("grid")
@dataclass(frozen=True, eq=False)
class Grid:
    """Positions in the user's units and order, and the domain from ``start`` to ``stop``.

    ``holes`` are stretches between points that are too wide for those to stand for.
    """

    points: np.ndarray
    start: float
    stop: float
    periodic: bool
    holes: tuple[tuple[float, float], ...] = ()

    @classmethod
    def of(cls, grid: Any, domain: Any, n_points: int, periodic: bool = False) -> Self:
        if n_points > MAX_POINTS:
            raise ValueError(f"a curve has {n_points:,} points; the limit is {MAX_POINTS:,}")
        points = np.linspace(0, 1, n_points) if grid is None else np.array(grid, dtype=float)
        if points.shape != (n_points,):
            given = len(points) if points.ndim == 1 else f"shape {points.shape} of"
            raise ValueError(f"the grid has {given} positions but the curves have {n_points} points")
        steps = np.diff(points)
        if not np.isfinite(points).all() or not ((steps > 0).all() or (steps < 0).all()):
            raise ValueError("the grid must be finite and strictly increasing or strictly decreasing")
        rising = np.sort(points)
        if domain is None:
            first, last = np.diff(rising)[[0, -1]] if n_points > 1 else (1, 1)
            domain = rising[0] - first / 2, rising[-1] + last / 2
        ends = np.asarray(domain, dtype=float)
        if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] == ends[1]:
            raise ValueError(f"domain must be two different finite numbers; got {domain!r}")
        start, stop = sorted(ends.tolist())
        if periodic and np.ptp(points) > (stop - start) * (1 + 1e-9):
            raise ValueError(f"the grid spans {np.ptp(points):g}, more than its period of {stop - start:g}")
        if not periodic and (stop < rising[0] or start > rising[-1]):
            raise ValueError(
                f"domain {domain!r} misses the grid, which runs from {rising[0]:g} to {rising[-1]:g}"
            )
        holes = tuple(hole for hole in _holes(rising) if periodic or (hole[1] > start and hole[0] < stop))
        return cls(points, start, stop, bool(periodic), holes)

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        return self.points.tobytes(), self.start, self.stop, self.periodic, self.holes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def length(self) -> float:
        return self.stop - self.start

    @cached_property
    def edges(self) -> np.ndarray:
        """The borders, in rising order, between the parts of the domain that are nearest to each point."""
        rising = np.sort(self.points)
        middles = (rising[1:] + rising[:-1]) / 2
        if self.periodic:
            first = (rising[0] + rising[-1] - self.length) / 2
            return np.r_[first, middles, first + self.length]
        return np.r_[self.start, middles.clip(self.start, self.stop), self.stop]

    @cached_property
    def weights(self) -> np.ndarray:
        """Each point's share of the domain. The shares sum to one, but for holes."""
        return self._in_user_order(np.diff(self._without_holes(self.edges))) / self.length

    def _without_holes(self, positions: np.ndarray) -> np.ndarray:
        """Where positions would be if every hole were closed."""
        closed = positions.copy()
        for start, stop in self.holes:
            closed -= (positions - start).clip(0, stop - start)
        return closed

    def in_holes(self, positions: np.ndarray) -> np.ndarray:
        if self.periodic:
            positions = self.edges[0] + (positions - self.edges[0]) % self.length
        return (
            sum(((start < positions) & (positions < stop) for start, stop in self.holes), 0 * positions) > 0
        )

    def _in_user_order(self, rising: np.ndarray) -> np.ndarray:
        return rising if self.points[0] <= self.points[-1] else rising[::-1]

    def unit(self, positions: np.ndarray) -> np.ndarray:
        """Positions on the domain rescaled to [0, 1]. A hole shrinks to at most a twentieth of the rest."""
        scaled = (positions - self.edges[0]) / self.length
        return self.narrowed(scaled % 1 if self.periodic else scaled.clip(0, 1))

    def narrowed(self, shares: np.ndarray) -> np.ndarray:
        """From shares of the domain to ``unit`` positions."""
        if not self.holes:
            return shares
        knots = np.r_[0, ((np.ravel(self.holes) - self.edges[0]) / self.length).clip(0, 1), 1]
        widths = np.diff(knots)
        widths[1::2] = np.minimum(widths[1::2], widths[::2].sum() / 20)
        return np.interp(shares, knots, np.r_[0, widths.cumsum()] / widths.sum())

    def inside(self, positions: Any) -> np.ndarray:
        """``positions`` as an array, refused if any lies outside the domain."""
        positions = np.asarray(positions, dtype=float)
        slack = np.inf if self.periodic else 1e-9 * self.length
        outside = ~((positions > self.start - slack) & (positions < self.stop + slack))
        if outside.any():
            raise ValueError(
                f"{positions[outside][0]:g} is outside the domain, {self.start:g} to {self.stop:g}"
            )
        return positions

    def stretches(self, labels: np.ndarray, join_ends: bool = True) -> list[tuple[float, float]]:
        """The ranges, in rising order, of neighbouring points that share a label other than zero.

        None crosses a hole. With ``join_ends``, one that wraps around a periodic grid stops before it starts.
        """
        rising, labels = np.sort(self.points), self._in_user_order(labels * (self.weights > 0))
        starts, stops, is_cut = self.edges[:-1].copy(), self.edges[1:].copy(), np.diff(labels) != 0
        for start, stop in self.holes:
            before = int(np.searchsorted(rising, start)) - 1
            stops[before], starts[before + 1], is_cut[before] = start, stop, True
        firsts = np.flatnonzero(np.r_[True, is_cut])
        lasts = np.r_[firsts[1:], len(labels)] - 1
        found = [(float(starts[a]), float(stops[b])) for a, b in zip(firsts, lasts, strict=True) if labels[a]]
        if self.periodic and join_ends and len(found) > 1 and labels[0] and labels[0] == labels[-1]:
            return [*found[1:-1], (found[-1][0], found[0][1])]
        return found

    def places(self, positions: np.ndarray) -> np.ndarray:
        """Which points these are, each counted once. Refuses a position that is none."""
        order, slack = np.argsort(self.points), 1e-6 * np.diff(np.sort(self.points)).min(initial=self.length)
        found = order[np.searchsorted(self.points, positions - slack, sorter=order).clip(max=len(order) - 1)]
        if (missed := ~(abs(self.points[found] - positions) <= slack)).any():
            position = positions[missed][0]
            nearest = self.points[abs(self.points - position).argmin()]
            raise ValueError(f"no reading is at {position:g}; the nearest is at {nearest:.10g}")
        return np.unique(found)

    def overlap(self, start: float, stop: float) -> np.ndarray:
        """How much of the range each point stands for, in the user's units. A periodic range may wrap."""
        start, stop = self.inside([start, stop]).tolist()
        if self.periodic and stop < start:
            stop += self.length
        if stop <= start:
            raise ValueError(f"the range must end after it starts; got {start:g} to {stop:g}")
        edges = self._without_holes(self.edges)
        cells = np.diff(edges)

        def covered(position: float) -> np.ndarray:
            turns = (position - self.edges[0]) // self.length if self.periodic else 0
            within = self._without_holes(np.array([position - turns * self.length]))
            return turns * cells + (within - edges[:-1]).clip(0, cells)

        return self._in_user_order(covered(stop) - covered(start))
