"""The polynomial estimator's parameters, checked once when it starts to learn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slopewise import bases, basis_size, limits
from slopewise.grids import Grid
from slopewise.polynomial.schemes import Scheme
from slopewise.storage import stored

MAX_DEGREE = 6
AUTO_DEGREE = 3  # the highest that "auto" tries


@stored
@dataclass(frozen=True)
class Settings:
    """``degree`` and ``regularization`` are ``None`` where they are to be chosen."""

    degree: int | None
    regularization: float | None
    scheme: Scheme
    standardize: bool
    solver: str

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        degree, regularization, scheme = (parameters[name] for name in ("degree", "regularization", "scheme"))
        if not isinstance(scheme, Scheme):
            raise ValueError(f"scheme must be Tikhonov(), Landweber() or Cutoff(); got {scheme!r}")
        return cls(
            None if limits.is_auto(degree) else limits.whole_number("degree", degree, 1, MAX_DEGREE),
            None
            if limits.is_auto(regularization)
            else limits.number("regularization", regularization, 0, inclusive=False),
            scheme,
            bool(limits.one_of("standardize", parameters["standardize"], True, False, np.True_, np.False_)),
            limits.one_of("solver", parameters["solver"], "auto", "dual", "primal", "lowrank"),
        )

    @property
    def highest_degree(self) -> int:
        return self.degree or AUTO_DEGREE

    @property
    def is_tuned(self) -> bool:
        return self.degree is None or self.regularization is None

    @property
    def blends(self) -> bool:
        """Whether the fit may keep to the linear estimator's: only when everything is left to the data."""
        return self.standardize and self.degree is None and self.regularization is None

    def basis(self, grid: Grid) -> bases.Basis:
        """The paper's inner product needs every point. Otherwise the finest splines serve."""
        return basis_size.finest(grid) if self.standardize else bases.cells(grid)
