"""One response's side of the normal equations, and the variance of its errors."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from slopewise.learners.sums import Sums

FEWEST_ROWS = 4  # that dependent rows are taken to be worth


class Worth(NamedTuple):
    """For each penalty block, the sums are worth ``n_rows`` independent rows over its design effect."""

    n_rows: float
    design_effects: Mapping[str, float] = {}

    @property
    def fewest_rows(self) -> float:
        return max(self.n_rows / max(self.design_effects.values(), default=1), min(self.n_rows, FEWEST_ROWS))


class Response(NamedTuple):
    """``known_dispersion`` is the family's, or ``None`` where the sum of squared residuals is to tell."""

    cross: np.ndarray
    total: float
    n_rows: float
    known_dispersion: float | None
    design_effects: Mapping[str, float] = {}

    @classmethod
    def of(cls, sums: Sums, column: int, worth: Worth, edf: float = 0) -> Self:
        """A fit has used ``edf`` of the rows."""
        dispersion = sums.family.dispersion(sums.tally, worth.n_rows, edf)
        return cls(sums.cross(column), sums.square(column), worth.n_rows, dispersion, worth.design_effects)

    def dispersion(self, gram: np.ndarray, coefficients: np.ndarray, residual_dof: float) -> float:
        """The variance of a working row's error about these coefficients."""
        return self.known_dispersion or self.residual(gram, coefficients) / residual_dof

    def residual(self, gram: np.ndarray, coefficients: np.ndarray) -> float:
        """The sum of squared residuals."""
        return max(float(self.total + coefficients @ (gram @ coefficients - 2 * self.cross)), 0)
