"""A fitted polynomial, and its blend with the linear fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from slopewise.base.schema import tagged
from slopewise.polynomial.digest import Range
from slopewise.polynomial.expansions import Expansion
from slopewise.polynomial.scores import Kernel, PrincipalComponents
from slopewise.polynomial.spectral import finite
from slopewise.polynomial.tuning import Choice, Problem


@tagged("polynomial.solution")
@dataclass(frozen=True, eq=False)
class Polynomial:
    """The solution for one kernel. Its value is the expansion of a curve's scores times ``coefficients``."""

    expansion: Expansion
    coefficients: np.ndarray
    kernel: Kernel
    regularization: float
    weight: float

    @classmethod
    def of(cls, problem: Problem, choice: Choice, weight: float = 1.0) -> Self:
        expansion, coefficients = problem.solve(choice.kernel, choice.regularization)
        return cls(expansion, finite(coefficients), choice.kernel, choice.regularization, weight)


@tagged("polynomial.fit")
@dataclass(frozen=True, eq=False)
class Fit:
    """The weighted mean of ``polynomials``, best first, which makes up ``share`` of a prediction.

    In a blend the rest is the linear estimator's fit, and the mean is believed only where it is within
    ``span``, or departs from that fit within ``reach``. ``residuals`` are then kept, out of sample,
    with the ``evidence`` that set the share.
    """

    solver: str
    principal: PrincipalComponents
    polynomials: tuple[Polynomial, ...]
    share: float = 1.0
    span: Range | None = None
    reach: Range | None = None
    residuals: np.ndarray | None = None
    evidence: np.ndarray | None = None

    @property
    def degree(self) -> int:
        return max((own.kernel.degree for own in self.polynomials), default=1)

    def polynomial(self, features: np.ndarray, threads: int) -> np.ndarray:
        scores = self.principal.scores(features)
        parts = (
            own.weight * own.expansion.values(own.coefficients, scores, threads) for own in self.polynomials
        )
        return sum(parts, np.full(len(scores), self.principal.level))

    def departures(self, linear: np.ndarray, polynomial: np.ndarray) -> np.ndarray:
        """How far the polynomial's values may move the linear predictions, before its share is applied."""
        assert self.span
        assert self.reach
        lowest = np.minimum(self.reach[0], self.span[0] - linear)
        highest = np.maximum(self.reach[1], self.span[1] - linear)
        return np.nan_to_num(polynomial - linear).clip(lowest, highest)
