"""The default SGD learner: stochastic Newton steps, with replicas whose multipliers are 0 or 2."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slopewise import _core
from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import tagged
from slopewise.data.frame import ModelFrame
from slopewise.families.base import Family, Tally
from slopewise.learners.base import Batch, Expansion, Learner, Replicas, Start
from slopewise.learners.clusters import Centre, Clusters
from slopewise.learners.coarsening import secret
from slopewise.learners.forgetting import forgetting_factor, longest_run
from slopewise.learners.stand_ins import orthonormalised
from slopewise.learners.sums import Shift, Sums, indices, kish_count, working_columns, working_map

TILE = 250
BUCKETS = 1_024
# How far a step may move a predictor, in log-odds or log-counts or else in median residuals, before its rows
# are solved exactly. A function of time is learned from a tile or two, whose errors would never average out.
REACH, REACH_IN_TIME = 2.0, 0.1


def tile_rows(halflife: float | None) -> int:
    """Rows that take one step together. Tile edges are fixed by row number."""
    return int(min(max(longest_run(halflife), 1), TILE)) if halflife else TILE


def cluster_weights(weights: np.ndarray, batch: Batch, halflife: float | None = None) -> np.ndarray:
    """Adds a batch to the total weight of each run or group. They share a fixed number of buckets."""
    weights = weights.copy()
    _core.add_cluster_weights(weights, batch.packed, forgetting_factor(halflife))
    return weights


def rounded_up(largest: float) -> float:
    """The next odd power of √2: it serves as well as the largest response, and rounds to itself."""
    return float(2 ** (np.ceil(np.log2(largest) - 0.5 - 1e-9) + 0.5)) if largest > 0 else 0.0


@tagged("learner.newton")
@dataclass(frozen=True, eq=False)
class Newton(Learner):
    """``matrix``, ``point``, ``replicas`` and ``tally`` are the state of rust/core/src/learners/newton.rs.

    ``blocks`` has the same working rows by cluster, to tell how they depend on each other.
    """

    family: Family
    halflife: float | None
    seed: int
    ridge: np.ndarray
    matrix: np.ndarray
    point: np.ndarray
    replicas: np.ndarray
    tally: np.ndarray
    weights: np.ndarray
    blocks: Learner
    has_bootstrap: bool
    seen: int = 0
    reach: float = REACH

    @classmethod
    def empty(
        cls,
        family: Family,
        halflife: float | None,
        seed: int,
        start: Start,
        n_replicas: int | None,
        blocks: Learner,
    ) -> Self:
        """``start`` has the coefficients of each response in turn."""
        n_unknowns, n_estimated = len(start.ridge), len(start.coefficients)
        size = n_unknowns + n_estimated // n_unknowns
        return cls(
            family,
            halflife,
            seed,
            start.ridge,
            matrix=np.zeros((size, size)),
            point=np.r_[start.coefficients, start.scale, 0],
            replicas=np.zeros((n_estimated, n_replicas or 0)),
            tally=np.array(Tally()),
            weights=np.zeros(BUCKETS),
            blocks=blocks,
            has_bootstrap=n_replicas is not None,
        )

    def _number_runs(self, frame: ModelFrame, first: int) -> None:
        _core.number_runs(frame.packed, first, longest_run(self.halflife))

    def updated(self, batch: Batch) -> Self:
        """Writes run numbers over the clusters of the batch's serial rows. The first batch is one step."""
        n_rows = len(batch.frame)
        self._number_runs(batch.frame[batch.n_clustered :], self.seen + batch.n_clustered)
        state = self.matrix.copy(), self.point.copy(), self.replicas.copy(), self.tally.copy()
        tile = tile_rows(self.halflife) if self.seen else n_rows
        blocks, edges = self.blocks.made_ready(batch)
        pace = tile, forgetting_factor(self.halflife), indices(edges), self.reach
        trail, summed = _core.newton_advance(
            state, batch.packed, self.family.loss, self.ridge, pace, self.seed, batch.threads
        )
        blocks = blocks.updated(
            batch._replace(around=Expansion(trail, tile), summed=summed if len(edges) else None)
        )
        weights = cluster_weights(self.weights, batch, self.halflife)
        fixed = self.family, self.halflife, self.seed, self.ridge
        return type(self)(*fixed, *state, weights, blocks, self.has_bootstrap, self.seen + n_rows, self.reach)

    @property
    def _estimates(self) -> np.ndarray:
        """The running estimate, a row for each response."""
        return self.point[:-2].reshape(-1, len(self.ridge))

    @property
    def _scores(self) -> np.ndarray:
        """The replicas, of shape (n_responses, n_unknowns, n_replicas)."""
        return self.replicas.reshape(*self._estimates.shape, self.replicas.shape[1])

    def _with(self, estimates: np.ndarray, scores: np.ndarray, matrix: np.ndarray) -> Self:
        point = np.r_[estimates.ravel(), self.point[-2:]]
        return replace(self, point=point, replicas=np.concatenate(scores), matrix=matrix)

    def mapped(self, matrix: np.ndarray) -> Self:
        """Under squared loss, any ``matrix``; otherwise one that only makes room for new features, or
        else it has to be ``steered``."""
        own = working_map(matrix, self.family)
        whole = working_map(matrix, self.family, len(self._estimates))
        moved = self._with(self._estimates @ own, own.T @ self._scores, whole.T @ self.matrix @ whole)
        return replace(moved, ridge=own.T @ self.ridge @ own, blocks=self.blocks.mapped(matrix))

    def discounted(self, factor: float) -> Self:
        return replace(
            self,
            matrix=factor * self.matrix,
            replicas=factor * self.replicas,
            tally=np.array(self.sums.tally.faded(factor)),
            weights=factor * self.weights,
            blocks=self.blocks.discounted(factor),
        )

    def shifted(self, shift: Shift) -> Self:
        features, responses = np.split(shift.amounts, [len(self.ridge)], axis=1)
        estimates = self._estimates.copy()
        estimates[:, shift.constants] += responses.T - self._estimates @ features.T
        moved = self._with(estimates, shift.of_scores(self._scores), shift.of_products(self.matrix))
        return replace(moved, ridge=shift.of_products(self.ridge), blocks=self.blocks.shifted(shift))

    def selected(self, responses: list[int]) -> Self:
        columns = working_columns(len(self.ridge), responses)
        matrix = self.matrix[np.ix_(columns, columns)]
        kept = self._with(self._estimates[responses], self._scores[responses], matrix)
        return replace(kept, blocks=self.blocks.selected(responses))

    @property
    def sums(self) -> Sums:
        n_features = len(self.ridge) // self.family.n_predictors
        return Sums(self.matrix, Tally(*self.tally.tolist()), self.family, n_features)

    @property
    def ways(self) -> tuple[Clusters, ...]:
        return self.blocks.ways

    @property
    def n_replicas(self) -> int:
        return int(self.replicas.shape[1])

    @property
    def running_fit(self) -> tuple[np.ndarray, np.ndarray] | None:
        return None if self.family.is_least_squares else (self.point, self.ridge)

    @property
    def is_steered(self) -> bool:
        return not self.family.is_least_squares

    def steered(self, start: Start) -> Self:
        return replace(self, point=np.r_[start.coefficients, self.point[-2:]], ridge=start.ridge)

    def replicas_of(self, column: int) -> Replicas | None:
        if not self.has_bootstrap:
            return None
        n_runs = kish_count(self.weights)
        # Each run has already pulled the estimate its own way; summed over runs, that costs about three.
        return Replicas(self._scores[column].T / np.sqrt(max(1 - 3 / n_runs, 0.5)), n_runs)

    def _rotated_replicas(self) -> np.ndarray:
        """Replicas with the same covariance, from which the known multipliers cannot pick out any scores.

        Only the run that is still open keeps its direction, so that its next rows add to its score.
        """
        latest = ModelFrame.empty(FEWEST_SAVED_ROWS + 1, 1, 0)
        self._number_runs(latest, self.seen - FEWEST_SAVED_ROWS)
        open_run = int(latest.clusters[-1])
        signs = _core.replica_signs(self.seed, open_run, self.n_replicas) / np.sqrt(self.n_replicas)
        random, kept = secret(self.replicas[-1]), signs
        if latest.clusters[0] != open_run:
            # It has only a few rows, so it is mixed with about as much of the others as ten rows would bring.
            others = orthonormalised(self.replicas.T)
            mixture = random.standard_normal(others.shape[1]) * np.sqrt(FEWEST_SAVED_ROWS / self.point[-1])
            kept = signs + others @ mixture
        # The replicas in an orthonormal basis that starts with the direction to keep.
        triangle = np.asarray(np.linalg.qr(np.column_stack([kept, self.replicas.T]), mode="r"))
        triangle[0] *= np.sign(triangle[0, 0])
        basis = orthonormalised(np.column_stack([signs, random.standard_normal(self.replicas.T.shape)]))
        return triangle[:, 1:].T @ basis.T

    def anonymised(self, centre: Callable[[int], Centre], overlaps: bool) -> object:
        point = self.point.copy()
        if self.family.has_link:
            point[-2] = rounded_up(point[-2])
        blocks = self.blocks.anonymised(centre, overlaps)
        if not self.n_replicas:  # the buckets of groups would tell their sizes
            return replace(self, point=point, weights=np.ones(BUCKETS), blocks=blocks)  # type: ignore[arg-type]
        return replace(self, point=point, replicas=self._rotated_replicas(), blocks=blocks)  # type: ignore[arg-type]
