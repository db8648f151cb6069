"""The polynomial estimator's parameters, checked once when it starts to learn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slopewise.base import limits
from slopewise.base.schema import tagged
from slopewise.data.grids import Grid
from slopewise.polynomial.schemes import Scheme
from slopewise.terms import bases

MAX_DEGREE = 6
AUTO_DEGREE = 3  # the highest that "auto" tries


@tagged("polynomial.settings")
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
        if not limits.is_auto(regularization):
            regularization = limits.number("regularization", regularization, 0, inclusive=False)
        return cls(
            None if limits.is_auto(degree) else limits.whole_number("degree", degree, 1, MAX_DEGREE),
            None if limits.is_auto(regularization) else regularization,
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
        return bases.finest(grid) if self.standardize else bases.cells(grid)
