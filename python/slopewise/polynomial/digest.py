"""What a model file keeps in place of a polynomial stream's sample of rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.base.schema import tagged
from slopewise.learners.digest import Mixture
from slopewise.learners.noise_scale import NoiseScale
from slopewise.learners.reservoir import SIZE

Range = tuple[float, float]


def hull(first: Range | None, second: Range | None) -> Range | None:
    if first and second:
        return min(first[0], second[0]), max(first[1], second[1])
    return first or second


@tagged("polynomial.digest")
@dataclass(frozen=True, eq=False)
class Digest:
    """Stands for the sample of a stream's first ``n_rows``, of which ``distinct_share`` were independent.

    ``residuals`` are over their ``noise_scale``, and had this ``mean_square`` before.
    ``evidence``, ``span`` and ``reach`` are a blend's, and ``mean`` is that of the features.
    """

    n_rows: int
    distinct_share: float
    residuals: np.ndarray
    noise_scale: NoiseScale | None
    mean_square: float
    evidence: np.ndarray
    span: Range | None
    reach: Range | None
    mean: np.ndarray
    linearity: Deferred[tuple[float, float]]

    def evidence_within(self, n_rows: int) -> np.ndarray:
        """The part of the evidence that a sample of a stream of so many rows would hold."""
        return self.evidence * min(SIZE * self.n_rows / n_rows / max(len(self.residuals), 1), 1)

    def mapped(self, matrix: np.ndarray) -> Self:
        scale = self.noise_scale and self.noise_scale.mapped(matrix)
        return replace(self, mean=self.mean @ matrix, noise_scale=scale)

    def merged(self, other: Self) -> Self:
        n_rows = self.n_rows + other.n_rows
        share = self.n_rows / n_rows
        return type(self)(
            n_rows,
            share * self.distinct_share + (1 - share) * other.distinct_share,
            Mixture(share, n_rows).of_values(self.residuals, other.residuals),
            self.noise_scale if share >= 0.5 else other.noise_scale,
            share * self.mean_square + (1 - share) * other.mean_square,
            self.evidence_within(n_rows) + other.evidence_within(n_rows),
            hull(self.span, other.span),
            hull(self.reach, other.reach),
            share * self.mean + (1 - share) * other.mean,
            self.linearity if share >= 0.5 else other.linearity,
        )
