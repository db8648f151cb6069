"""The default SGD learner: stochastic Newton steps, with replicas whose multipliers are 0 or 2."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from slopewise import _core
from slopewise.design import KEY, WEIGHT
from slopewise.learners.base import Batch, Expansion, Moments, effective_count, retention, value_map
from slopewise.losses import Loss
from slopewise.smoothing import Penalties, Smoother
from slopewise.storage import stored

TILE = 250
BUCKETS = 1_024


def tile_rows(halflife: float | None) -> int:
    """Rows that take one step together. Tile edges are fixed by row number."""
    return int(np.clip(halflife / 8, 1, TILE)) if halflife else TILE


def run_numbers(rows: np.ndarray, halflife: float | None) -> np.ndarray:
    """Runs of rows that share their multipliers grow as 2√n, up to an eighth of the half-life."""
    if not halflife:
        return np.floor(np.sqrt(rows))
    longest = halflife / 8
    turn = (longest / 2) ** 2
    return np.floor(np.sqrt(np.minimum(rows, turn)) + np.maximum(rows - turn, 0) / longest)


def unit_weights(weights: np.ndarray, batch: Batch, fade: float = 1.0) -> np.ndarray:
    """Adds a batch to the total weight of each run or group. They share a fixed number of buckets."""
    own = batch.rows[:, WEIGHT]
    if fade != 1:
        weights, own = weights * fade ** len(own), own * fade ** np.arange(len(own) - 1, -1, -1.0)
    return weights + np.bincount(batch.rows[:, KEY].astype(np.int64) & (BUCKETS - 1), own, BUCKETS)


@stored
@dataclass(frozen=True, eq=False)
class Newton:
    """``replicas`` has a row for each coefficient of each target; see rust/core/src/newton.rs for its form."""

    loss: Loss
    halflife: float | None
    seed: int
    ridge: np.ndarray
    matrix: np.ndarray
    coefficients: np.ndarray
    replicas: np.ndarray
    running: np.ndarray
    weights: np.ndarray
    seen: int = 0

    @classmethod
    def empty(
        cls,
        loss: Loss,
        halflife: float | None,
        seed: int,
        shape: tuple[int, int, int],
        start: tuple[Expansion, np.ndarray] | None,
    ) -> Self:
        """``shape`` counts targets, unknowns and replicas; ``start`` is the warm-up's fit and its penalty."""
        n_targets, size, n_replicas = shape
        around, ridge = start or (Expansion(np.zeros(n_targets * size)), np.zeros((size, size)))
        matrix, replicas = np.zeros((size + n_targets,) * 2), np.zeros((n_targets * size, n_replicas))
        coefficients, running = around.coefficients.reshape(n_targets, size), np.r_[np.zeros(6), around.scale]
        return cls(loss, halflife, seed, ridge, matrix, coefficients, replicas, running, np.zeros(BUCKETS))

    def updated(self, batch: Batch) -> Self:
        """Writes run numbers over the keys of the batch's serial rows. The first batch is one step."""
        n_rows, fade = len(batch.rows), retention(self.halflife)
        numbers = np.arange(self.seen + batch.n_keyed, self.seen + n_rows, dtype=float)
        batch.rows[batch.n_keyed :, KEY] = run_numbers(numbers, self.halflife)
        state = self.matrix.copy(), self.coefficients.copy(), self.replicas.copy(), self.running.copy()
        pace = tile_rows(self.halflife) if self.seen else n_rows, fade
        _core.newton_advance(state, batch.table, self.loss.code, self.ridge, pace, self.seed, batch.threads)
        weights = unit_weights(self.weights, batch, fade)
        return type(self)(
            self.loss, self.halflife, self.seed, self.ridge, *state, weights, self.seen + n_rows
        )

    def mapped(self, features: np.ndarray, targets: np.ndarray) -> Self:
        """The learner that rows multiplied by these matrices would have given. No feature may be lost."""
        whole, own = (
            value_map(features, targets, self.loss),
            linalg.block_diag(*[features] * self.loss.outputs),
        )
        replicas = np.tensordot(targets.T, own.T @ self.replicas.reshape(len(targets), len(own), -1), 1)
        return replace(
            self,
            ridge=own.T @ self.ridge @ own,
            matrix=whole.T @ self.matrix @ whole,
            coefficients=targets.T @ self.coefficients @ own,
            replicas=replicas.reshape(targets.shape[1] * own.shape[1], -1),
        )

    @property
    def moments(self) -> Moments:
        return Moments(self.matrix, self.running[:5], self.loss)

    @property
    def n_units(self) -> float:
        """The effective number of runs or groups."""
        return effective_count(self.weights)

    def scores(self, coefficients: np.ndarray, column: int) -> np.ndarray:
        """Vectors whose mean outer product estimates the covariance of the total score."""
        size = len(coefficients)
        # Each run has already pulled the estimate its own way; summed over runs, that costs about three.
        return self.replicas[column * size : (column + 1) * size].T / np.sqrt(max(1 - 3 / self.n_units, 0.5))

    def draws(
        self, smoother: Smoother, weak: Penalties, centre: np.ndarray, column: int, threads: int
    ) -> np.ndarray:
        """The replicas' distances from ``centre``, smoothed as it was."""
        return smoother.solve(self.scores(centre, column).T, weak).T
