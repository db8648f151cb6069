"""What a stream keeps of rows whose last term is the response: the usual sums, with several responses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from slopewise.base.schema import tagged
from slopewise.data.frame import FrameColumns, ModelFrame, Survey
from slopewise.learners.base import Learner
from slopewise.learners.clusters import Centre
from slopewise.learners.digest import Digest
from slopewise.learners.forgetting import forgetting_factor
from slopewise.learners.plan import Statistics
from slopewise.learners.reservoir import Reservoir
from slopewise.learners.statistics import SufficientStatistics
from slopewise.smoothing.smoother import solve


class _Ridge(NamedTuple):
    """Normal equations that every response shares."""

    matrix: np.ndarray
    columns: np.ndarray

    def solve(self, cross: np.ndarray) -> np.ndarray:
        return solve(self.matrix, cross)


@tagged("statistics.curves")
@dataclass(frozen=True, eq=False)
class CurveStatistics(Statistics):
    """To the stream, the response's features are features like the others. To ``inner`` they are responses.

    If the response's basis grew, the earlier rows' new features are estimates, whose common error gives their
    total the covariance ``doubt``.
    """

    inner: SufficientStatistics
    doubt: np.ndarray | None = None

    @property
    def learner(self) -> Learner:
        return self.inner.patterns[0].learner

    @property
    def _n_responses(self) -> int:
        return len(self.inner.centring) - self.inner.n_features

    @property
    def sample(self) -> Reservoir[ModelFrame]:
        return self.inner.sample.changed(lambda rows: ModelFrame(rows.packed, len(self.inner.centring)))

    def updated(self, frame: ModelFrame, threads: int, ahead: int) -> Self:
        inner = self.inner.updated(ModelFrame(frame.packed, self.inner.n_features), threads, ahead)
        left = forgetting_factor(inner.halflife, len(frame))
        return type(self)(inner, None if self.doubt is None else left**2 * self.doubt)

    @property
    def fuses(self) -> bool:
        return self.inner.fuses

    def fused(self, columns: FrameColumns, threads: int, ahead: int) -> tuple[Self, list[Survey]]:
        inner, surveys = self.inner.fused(columns, threads, ahead)
        return replace(self, inner=inner), surveys

    def mapped(self, matrix: np.ndarray) -> Self:
        """The response's features stay as they are."""
        return replace(self, inner=self.inner.mapped(matrix[: -self._n_responses, : -self._n_responses]))

    def merged(self, other: Self) -> Self:
        doubts = [own.doubt for own in (self, other) if own.doubt is not None]
        return type(self)(self.inner.merged(other.inner), np.sum(doubts, axis=0) if doubts else None)

    def refined(self, matrix: np.ndarray, doubt: np.ndarray) -> Self:
        """With the responses that are a row's features and responses times ``matrix``.

        The mean row's have the covariance ``doubt``.
        """
        inner, size, sums = self.inner, self.inner.n_features, self.learner.sums
        assert sums
        centring = np.r_[inner.centring[:size], inner.centring @ matrix]
        pattern = replace(
            inner.patterns[0],
            responses=tuple(range(matrix.shape[1])),
            learner=self.learner.with_responses(matrix),
        )
        sample = inner.sample.changed(lambda rows: rows.with_responses([]).beside(rows.values @ matrix))
        refined = replace(
            inner, centring=centring, patterns=(pattern,), sample=sample, order=None, sorted_rows=None
        )
        earlier = 0 if self.doubt is None else matrix[size:].T @ self.doubt @ matrix[size:]
        return type(self)(refined, earlier + sums.tally.weight**2 * doubt)

    def anonymised(self, distinct_share: float, threads: int) -> Self:
        """For a model file."""
        sums, empty = self.learner.sums, np.empty(0)
        assert sums
        diagonal = sums.gram.diagonal()
        system = _Ridge(sums.gram + np.diag(1e-6 * diagonal + (diagonal == 0)), np.flatnonzero(diagonal))
        fits: Callable[[], np.ndarray] = cache(
            lambda: system.solve(sums.matrix[: len(diagonal), len(diagonal) :])
        )
        digest = Digest(self.inner.n_rows, distinct_share, 1.0, (), (), empty, None)
        inner = self.inner.anonymised(
            digest, lambda column: Centre(system, fits()[:, column], column, threads)
        )
        return replace(self, inner=inner)
