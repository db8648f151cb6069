"""One response's side of the normal equations, and the variance of its errors."""

from typing import NamedTuple, Self

import numpy as np

from slopewise.learners.sums import Sums


class Response(NamedTuple):
    """``known_dispersion`` is the family's, or ``None`` where the sum of squared residuals is to tell."""

    cross: np.ndarray
    total: float
    n_rows: float
    known_dispersion: float | None

    @classmethod
    def of(cls, sums: Sums, column: int, n_rows: float, edf: float = 0) -> Self:
        """The sums are worth ``n_rows`` independent rows, of which a fit has used ``edf``."""
        return cls(
            sums.cross(column), sums.square(column), n_rows, sums.family.dispersion(sums.tally, n_rows, edf)
        )

    def dispersion(self, gram: np.ndarray, coefficients: np.ndarray, residual_dof: float) -> float:
        """The variance of a working row's error about these coefficients."""
        return self.known_dispersion or self.residual(gram, coefficients) / residual_dof

    def residual(self, gram: np.ndarray, coefficients: np.ndarray) -> float:
        """The sum of squared residuals."""
        return max(float(self.total + coefficients @ (gram @ coefficients - 2 * self.cross)), 0)
