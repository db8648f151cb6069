"""The default SGD learner: stochastic Newton steps, with replicas whose multipliers are 0 or 2."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from slopewise import _core
from slopewise.learners.base import (
    Batch,
    Expansion,
    Moments,
    effective_count,
    longest_run,
    retention,
    value_map,
)
from slopewise.learners.blocks import Blocks
from slopewise.learners.iteration import Optimum
from slopewise.losses import Loss
from slopewise.smoothing import Penalties, Smoother
from slopewise.storage import stored

TILE = 250
BUCKETS = 1_024


def tile_rows(halflife: float | None) -> int:
    """Rows that take one step together. Tile edges are fixed by row number."""
    return int(np.clip(halflife / 8, 1, TILE)) if halflife else TILE


def unit_weights(weights: np.ndarray, batch: Batch, halflife: float | None = None) -> np.ndarray:
    """Adds a batch to the total weight of each run or group. They share a fixed number of buckets."""
    weights = weights.copy()
    _core.add_unit_weights(weights, batch.table, retention(halflife))
    return weights


@stored
@dataclass(frozen=True, eq=False)
class Newton:
    """``matrix``, ``point``, ``replicas`` and ``tally`` are the state of rust/core/src/newton.rs.

    The running estimate fits away what replicas would have to see in two cases: where a group's rows are
    spread over the stream, and where a half-life is only a few rows for each coefficient. Draws then come
    from ``blocks`` instead, expanded where the steps were.
    """

    loss: Loss
    halflife: float | None
    seed: int
    ridge: np.ndarray
    matrix: np.ndarray
    point: np.ndarray
    replicas: np.ndarray
    tally: np.ndarray
    weights: np.ndarray
    blocks: Blocks | None = None
    seen: int = 0

    @classmethod
    def empty(
        cls, blocks: Blocks, keep_blocks: bool, seed: int, shape: tuple[int, int, int], start: Optimum | None
    ) -> Self:
        """Has the loss and half-life of empty ``blocks``. ``shape`` counts targets, unknowns and replicas."""
        n_targets, size, n_replicas = shape
        point = np.r_[start.point[:-1] if start else np.zeros(n_targets * size + 1), 0]
        ridge = start.band_penalty if start else np.zeros((size, size))
        replicas = np.zeros((n_targets * size, 0 if keep_blocks else n_replicas))
        state = np.zeros((size + n_targets,) * 2), point, replicas, np.zeros(5)
        return cls(
            blocks.loss,
            blocks.halflife,
            seed,
            ridge,
            *state,
            np.zeros(BUCKETS),
            blocks if keep_blocks else None,
        )

    def updated(self, batch: Batch) -> Self:
        """Writes run numbers over the keys of the batch's serial rows. The first batch is one step."""
        n_rows = len(batch.rows)
        _core.number_runs(batch.rows[batch.n_keyed :], self.seen + batch.n_keyed, longest_run(self.halflife))
        state = self.matrix.copy(), self.point.copy(), self.replicas.copy(), self.tally.copy()
        pace = tile_rows(self.halflife) if self.seen else n_rows, retention(self.halflife)
        trail = _core.newton_advance(
            state, batch.table, self.loss.code, self.ridge, pace, self.seed, batch.threads
        )
        blocks = self.blocks and self.blocks.updated(batch._replace(around=Expansion(trail, pace[0])))
        weights = unit_weights(self.weights, batch, self.halflife)
        return type(self)(
            self.loss, self.halflife, self.seed, self.ridge, *state, weights, blocks, self.seen + n_rows
        )

    def mapped(self, features: np.ndarray, targets: np.ndarray) -> Self:
        """The learner that rows multiplied by these matrices would have given.

        ``features`` either can be inverted, or only moves features among new ones that were zero so far.
        """
        whole, own = (
            value_map(features, targets, self.loss),
            linalg.block_diag(*[features] * self.loss.outputs),
        )
        estimates = self.point[:-2].reshape(len(targets), -1).T @ targets
        estimates = np.linalg.solve(own, estimates) if len(own) == len(own.T) else own.T @ estimates
        replicas = self.replicas.reshape(len(targets), len(own), self.replicas.shape[1])
        return replace(
            self,
            ridge=own.T @ self.ridge @ own,
            matrix=whole.T @ self.matrix @ whole,
            point=np.r_[estimates.T.ravel(), self.point[-2:]],
            replicas=np.concatenate(np.tensordot(targets.T, own.T @ replicas, 1)),
            blocks=self.blocks and self.blocks.mapped(features, targets),
        )

    @property
    def moments(self) -> Moments:
        return Moments(self.matrix, self.tally, self.loss)

    @property
    def n_units(self) -> float:
        """The effective number of runs or groups."""
        return effective_count(self.weights)

    def scores(self, coefficients: np.ndarray, column: int) -> np.ndarray:
        """Vectors whose mean outer product estimates the covariance of the total score."""
        scores = self.replicas[column * len(coefficients) : (column + 1) * len(coefficients)]
        # Each run has already pulled the estimate its own way; summed over runs, that costs about three.
        return scores.T / np.sqrt(max(1 - 3 / self.n_units, 0.5))

    def draws(
        self, smoother: Smoother, weak: Penalties, centre: np.ndarray, column: int, threads: int
    ) -> np.ndarray:
        """The replicas' distances from ``centre``, smoothed as it was."""
        return smoother.solve(self.scores(centre, column).T, weak).T
