"""One way of parting a learner's rows into clusters that can be taken as independent, with their sums."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, Protocol, Self

import numpy as np

from slopewise import _core
from slopewise.learners.sums import indices, kish_count, residual_contrast


class System(Protocol):
    """Penalised normal equations."""

    @property
    def columns(self) -> np.ndarray:
        """The unknowns that the data say something about. The others stay at zero."""
        ...

    @property
    def matrix(self) -> np.ndarray: ...

    def solve(self, cross: np.ndarray) -> np.ndarray: ...


class Centre(NamedTuple):
    """The fit around which one response, in this ``column`` of the learner's, is resampled."""

    system: System
    coefficients: np.ndarray
    column: int
    threads: int


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each cluster's cross-products, which count with the share ``left`` of them, and its weight.

    The last ``n_serial`` are consecutive stretches of rows. The sums still show the share ``seen`` of the
    covariance between the rows of one cluster.
    """

    matrices: list[np.ndarray]
    left: np.ndarray
    weights: np.ndarray
    n_serial: int
    seen: float = 1.0

    def __len__(self) -> int:
        return len(self.matrices)

    @cached_property
    def count(self) -> float:
        """Their effective number."""
        return kish_count(self.weights)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    def times(self, vector: np.ndarray) -> np.ndarray:
        """Each cluster's cross-products times a vector."""
        products = np.empty((len(self), len(vector)))
        for matrix, product in zip(self.matrices, products, strict=True):
            matrix.dot(vector, out=product)
        return products * self.left[:, None]

    def row(self, column: int) -> np.ndarray:
        """Each cluster's products of one column with all."""
        return np.array([matrix[column] for matrix in self.matrices]) * self.left[:, None]

    @cached_property
    def totals(self) -> np.ndarray:
        """Each cluster's weighted sum of each column, if the first is the intercept's."""
        return self.row(0)

    def residual_sums(self, centre: Centre) -> np.ndarray:
        """Each cluster's weighted sum of a fit's residuals."""
        return self.totals @ self.contrast(centre.coefficients, centre.column)

    def run_starts(self, length: int) -> np.ndarray:
        """The first cluster of each run, if stretches are joined about ``length`` at a time."""
        if length == 1 or not self.n_serial:
            return np.arange(len(self))
        n_apart, n_runs = len(self) - self.n_serial, max(self.n_serial // length, 1)
        return np.concatenate([np.arange(n_apart), n_apart + np.arange(n_runs) * self.n_serial // n_runs])

    def summed(self, values: np.ndarray, length: int) -> np.ndarray:
        """From a value, or a row of them, for each cluster: the sums over such runs."""
        return values if length == 1 else np.add.reduceat(values, self.run_starts(length))

    def in_runs(self, length: int) -> Self:
        if length == 1:
            return self
        starts = self.run_starts(length)
        matrices = [
            reduce(np.add, (self.left[place] * self.matrices[place] for place in places))
            for places in np.split(np.arange(len(self)), starts[1:])
        ]
        return replace(
            self,
            matrices=matrices,
            left=np.ones(len(starts)),
            weights=self.summed(self.weights, length),
            n_serial=len(starts) - (len(self) - self.n_serial),
        )

    def contrast(self, coefficients: np.ndarray, column: int) -> np.ndarray:
        return residual_contrast(coefficients, column, len(self.matrices[0]))

    def moves(self, centre: Centre, extra: np.ndarray | float = 0.0) -> np.ndarray:
        """For each cluster, the fit less the fit without it. ``extra`` is added to the system."""
        if not len(used := centre.system.columns):
            return np.zeros((len(self), len(centre.coefficients)))
        system = np.ascontiguousarray((centre.system.matrix + extra)[np.ix_(used, used)])
        blocks = list(zip(self.matrices, self.left.tolist(), strict=True))
        found = np.empty((len(self), len(used)))
        contrast = self.contrast(centre.coefficients, centre.column)
        _core.leave_out(system, indices(used), blocks, contrast, found, centre.threads)
        moves = np.zeros((len(self), len(centre.coefficients)))
        moves[:, used] = found
        return moves

    def squares(self, contrasts: np.ndarray) -> np.ndarray:
        """Each cluster's sum of squares along a contrast of its own."""
        pairs = zip(self.matrices, contrasts, strict=True)
        return self.left * np.array([contrast @ matrix @ contrast for matrix, contrast in pairs])
