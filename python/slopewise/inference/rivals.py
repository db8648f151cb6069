"""Two fits to dependent rows, compared on the runs that each has not seen."""

from typing import NamedTuple, Self

import numpy as np

from slopewise.learners.clusters import Centre, Clusters

CLEARLY, DECISIVELY = 0.9, 0.7  # of another fit's error
UNEXPLAINED = 0.5  # of y's variance. Where more is, a flexible fit that wins has mostly been lucky.


class LeftOutErrors(NamedTuple):
    """Each run's squared residuals from the fit without it: in ``total``, and in its ``inner`` half.

    Their ``quick`` part lies within a block, or between one block and the next. Slow errors hardly reach it,
    so a fit seldom lowers it by luck.
    """

    total: float
    inner: float
    quick: float

    @classmethod
    def of(cls, clusters: Clusters, length: int, centre: Centre) -> Self:
        starts, moves = clusters.run_starts(length), clusters.in_runs(length).moves(centre)
        run_of = np.searchsorted(starts, np.arange(len(clusters)), side="right") - 1
        contrasts = np.array([clusters.contrast(centre.coefficients - move, centre.column) for move in moves])
        squares = clusters.squares(contrasts[run_of])
        weights = clusters.totals[:, 0].clip(1e-300)
        means = np.einsum("ij,ij->i", clusters.totals, contrasts[run_of]) / weights
        steps = np.diff(means) ** 2 / (1 / weights[1:] + 1 / weights[:-1])
        within_blocks = squares.sum() - weights @ means**2
        quick = within_blocks + steps @ (np.diff(run_of) == 0)
        # A subject or a batch may straddle two runs, and a flexible fit then learns it from the other.
        sizes = np.bincount(run_of)[run_of]
        is_inner = abs((np.arange(len(clusters)) - starts[run_of] + 0.5) / sizes - 0.5) <= 0.25
        return cls(float(squares.sum()), float(squares[is_inner].sum()), float(quick))

    def beat(self, other: Self, null_total: float) -> bool:
        """Whether these are smaller beyond luck. With no slope at all, the total would be ``null_total``."""
        if self.quick < DECISIVELY * other.quick:
            return self.total < other.total
        are_smaller = self.total < CLEARLY * other.total and self.inner < CLEARLY * other.inner
        return are_smaller and self.quick < other.quick and self.total < UNEXPLAINED * null_total
