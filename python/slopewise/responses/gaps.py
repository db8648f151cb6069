"""Stand-ins for response curves that have gaps, which can be summed like whole ones.

Filling a gap from the curve's other readings alone would flatten the effects there. So it is the residual
from a fit that is filled; and what that loses of a residual on average is put back, by one Newton step. A
stand-in then has the mean of the whole curve even if that fit is off, and varies by as much more as its gaps
cost.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage, sparse

from slopewise.base.schema import tagged
from slopewise.data.grids import Grid
from slopewise.inference.dependence import FEWEST_CLUSTERS
from slopewise.terms.response import ResponseTerm

STEPS, MOST_STEPS = 4, 12  # the second, where the batch has a point unread, and so leans on earlier rows
LEAST_KEPT = 0.5  # readings of a mode in the batch, below which its loss is not made up


@tagged("gaps.unread")
@dataclass(frozen=True, eq=False)
class Unread:
    """So many responses had gaps, and ``counts`` of them lacked each point."""

    n_curves: int = 0
    counts: np.ndarray | int = 0

    @classmethod
    def of(cls, curves: np.ndarray) -> Self:
        is_gap = np.isnan(curves)
        return cls(int(is_gap.any(1).sum()), is_gap.sum(0))

    def merged(self, other: Self) -> Self:
        return type(self)(self.n_curves + other.n_curves, self.counts + other.counts)

    def check(self, n_rows: int, grid: Grid) -> None:
        """Refuses intervals where a stretch has next to no readings, since its stand-ins hardly vary."""
        if not self.n_curves:
            return
        width = max(len(grid.points) // 20, 2)
        readings = width * ndimage.uniform_filter1d(1.0 * n_rows - self.counts, width)
        if stretches := grid.stretches(readings < min(FEWEST_CLUSTERS, n_rows) - 0.5):
            raise ValueError(
                "the response has next to no readings from {:g} to {:g}: ".format(*stretches[0])
                + "drop those columns of Y, and give the others' positions in response_grid"
            )


def _correlation_length(residuals: np.ndarray, points: np.ndarray) -> float:
    """Of an exponential decay that suits the residuals at the distance of a typical gap."""
    is_read = ~np.isnan(residuals)
    values = np.where(is_read, residuals, 0)
    n_gaps = np.count_nonzero(np.diff(is_read, axis=1, prepend=True) & ~is_read)
    lag = int(np.clip((~is_read).sum() / max(n_gaps, 1) / 2, 1, len(points) - 1))
    products = np.vdot(values[:, lag:], values[:, :-lag])
    squares = np.vdot(values[:, lag:] ** 2, is_read[:, :-lag]) + np.vdot(
        values[:, :-lag] ** 2, is_read[:, lag:]
    )
    correlation = np.clip(2 * products / (squares + 1e-300), 0.01, 0.999)
    return float(abs(points[lag:] - points[:-lag]).mean() / -np.log(correlation))


def _filling(is_read: np.ndarray, points: np.ndarray, length: float) -> sparse.coo_array:
    """Takes all the readings to each gap's expectation, under an Ornstein–Uhlenbeck process."""
    n_points, places = len(points), np.arange(len(points))
    rows, gaps = np.nonzero(~is_read)
    before = np.maximum.accumulate(np.where(is_read, places, -1), axis=1)[rows, gaps]
    after = np.minimum.accumulate(np.where(is_read, places, n_points)[:, ::-1], axis=1)[
        rows, n_points - 1 - gaps
    ]
    sides = np.array([before, after])
    is_there, sides = (sides >= 0) & (sides < n_points), sides.clip(0, n_points - 1)
    decays = is_there * np.exp(-abs(points[sides] - points[gaps]) / length)
    weights = decays * (1 - decays[::-1] ** 2) / (1 - decays.prod(0) ** 2)
    entries = np.tile(rows * n_points + gaps, 2), (rows * n_points + sides).ravel()
    return sparse.coo_array((weights.ravel(), entries), (is_read.size,) * 2)


def stand_ins(
    curves: np.ndarray,
    weights: np.ndarray,
    response: ResponseTerm,
    fitted: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """For a batch of curves. ``fitted`` takes their scores on the modes to their fitted values."""
    is_read, points, vectors = ~np.isnan(curves), response.grid.points, response.modes.vectors
    values, integrals, shares = response.values(), response.integrals, weights / weights.sum()

    scores, on_grid = response.scores, response.of_scores
    means = on_grid(fitted(scores(curves)))
    filling = _filling(is_read, points, _correlation_length(curves - means, points))
    (gaps, readings), size = filling.coords, len(points)
    mean_filling = sparse.csr_array(
        (filling.data * shares[gaps // size], (readings % size, gaps % size)), (size, size)
    )
    kept = (
        vectors.T @ (values.T @ (mean_filling + sparse.diags_array(shares @ is_read)) @ integrals) @ vectors
    )
    left, singular, right = np.linalg.svd(kept)
    making_up = right.T / np.where(singular > LEAST_KEPT / len(curves), singular, 1) @ left.T - np.eye(
        len(kept)
    )
    n_steps = STEPS if is_read.any(0).all() else MOST_STEPS
    for step in range(n_steps):
        residuals = np.where(is_read, curves - means, 0)
        residuals += (filling @ residuals.ravel()).reshape(curves.shape)
        found = means + residuals + on_grid(scores(residuals) @ making_up)
        if step < n_steps - 1:
            means = on_grid(fitted(scores(found)))
    return found
