"""Sums of working rows: a loss's quadratic expansion, where each row has a loss of its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slopewise import _core
from slopewise.data.frame import ModelFrame

# How the core makes working rows: a loss of rust/core/src/families/loss.rs with its parameter; or a function
# from responses and predictors to a row for each of half the deviance, its negative gradient and its
# curvature.
Loss = tuple[str, float] | Callable[[np.ndarray, np.ndarray], np.ndarray]
# For some blocks of rows: their cross-products, and a row for each with its tally, and with its support.
BlockSums = tuple[list[np.ndarray], np.ndarray, np.ndarray]


class Expanded(NamedTuple):
    """Rows, and the ``points`` at which their loss is expanded: one for every ``rows_each`` rows.

    Random intercepts add ``effects`` to the predictors, and so to the working responses. Through them,
    rows have this mean ``leverage``.
    """

    frame: ModelFrame
    centring: np.ndarray
    points: np.ndarray
    rows_each: int
    effects: np.ndarray | None
    leverage: float
    threads: int

    def for_core(self) -> tuple[tuple[np.ndarray, np.ndarray, int], tuple[np.ndarray, int, float]]:
        """The effects become further features, whose coefficients are one."""
        frame, centring, points = self.frame, self.centring, self.points
        if self.effects is not None:
            count = self.effects.shape[1]
            centring = np.insert(centring, frame.n_features, np.zeros(count))
            points = np.r_[np.hstack([points[:-2].reshape(count, -1), np.eye(count)]).ravel(), points[-2:]]
            frame = frame.with_features(np.hstack([frame.features, self.effects]))
        return (frame.packed, centring, frame.n_features), (points, self.rows_each, self.leverage)

    @property
    def own_columns(self) -> np.ndarray:
        """Of the core's working rows, those that are not the effects'."""
        assert self.effects is not None
        size, count = self.frame.n_features, self.effects.shape[1]
        return np.flatnonzero(np.arange(count * (size + count) + 1) % (size + count) < size)


def block_moments(rows: Expanded, loss: Loss, order: np.ndarray, edges: np.ndarray) -> BlockSums:
    table, around = rows.for_core()
    matrices, tallies, supports = _core.block_moments(table, loss, around, order, edges, rows.threads)
    if rows.effects is None:
        return matrices, tallies, supports
    own, effects = np.ix_(rows.own_columns, rows.own_columns), np.s_[1 + rows.frame.n_features : 1 + table[2]]
    return [matrix[own] for matrix in matrices], tallies, np.delete(supports, effects, axis=1)


def level_moments(rows: Expanded, loss: Loss, levels: np.ndarray, n_levels: int) -> np.ndarray:
    table, around = rows.for_core()
    sums = _core.level_moments(table, loss, around, levels, n_levels)
    curvatures = sums[..., : sums.shape[1] * table[2] : table[2]]
    return np.concatenate([sums if rows.effects is None else sums[..., rows.own_columns], curvatures], axis=2)
