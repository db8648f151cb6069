"""What the pattern of some curves' missing readings says, and curves stretched over their own length."""

import numpy as np

from slopewise.data.frame import Survey

FEWEST_ENDING = 5  # curves, and this share of all, that end early, before that is taken for their nature
SHARE_ENDING = 0.25


def survey(curves: np.ndarray) -> Survey:
    """Of their gaps alone. The longest is bounded by the most that a curve misses."""
    missing = np.isnan(curves).sum(1)
    return Survey(
        np.inf, -np.inf, int(np.count_nonzero(missing)), int(missing.sum()), int(missing.max(initial=0))
    )


def end_unevenly(is_read: np.ndarray, n_curves: int) -> bool:
    """Whether many of ``n_curves``, and most of these that have gaps, are read until they stop for good."""
    lengths = is_read.shape[1] - is_read[:, ::-1].argmax(1)
    ends = lengths[(lengths < is_read.shape[1] - 1) & (is_read.sum(1) >= 0.9 * lengths)]
    n_gappy = np.count_nonzero(is_read.sum(1) < is_read.shape[1] - 1)
    return (
        len(ends) >= max(FEWEST_ENDING, SHARE_ENDING * n_curves, 0.6 * n_gappy) and len(np.unique(ends)) >= 3
    )


def stretched(curves: np.ndarray, is_read: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Interpolated curves, each stretched until its first and last readings are at the grid's ends."""
    if len(grid) < 2:
        return curves
    shares = (grid - grid[0]) / (grid[-1] - grid[0])
    first, last = shares[is_read.argmax(1), None], shares[::-1][is_read[:, ::-1].argmax(1), None]
    places = np.interp(first + shares * (last - first), shares, np.arange(len(grid)))
    left = np.minimum(places.astype(int), len(grid) - 2)
    before, after = (np.take_along_axis(curves, own, axis=1) for own in (left, left + 1))
    return before + (places - left) * (after - before)
