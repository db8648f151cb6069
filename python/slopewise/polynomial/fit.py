"""A fitted polynomial, and its blend with the linear fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from slopewise.polynomial.expansions import Expansion, values
from slopewise.polynomial.frame import Frame, Kernel
from slopewise.polynomial.spectral import finite
from slopewise.polynomial.tuning import Choice, Problem
from slopewise.storage import stored


@stored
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


@stored
@dataclass(frozen=True, eq=False)
class Fit:
    """The weighted mean of ``polynomials``, best first, which makes up ``share`` of a prediction.

    In a blend the rest is the linear estimator's fit, and the mean is believed only where it is within
    ``span``, or departs from that fit within ``reach``. ``residuals`` are then kept, out of sample.
    """

    solver: str
    frame: Frame
    polynomials: tuple[Polynomial, ...]
    share: float = 1.0
    span: tuple[float, float] | None = None
    reach: tuple[float, float] | None = None
    residuals: np.ndarray | None = None

    def polynomial(self, features: np.ndarray, threads: int) -> np.ndarray:
        scores = self.frame.scores(features)
        parts = (
            own.weight * values(own.expansion, own.coefficients, scores, threads) for own in self.polynomials
        )
        return sum(parts, np.full(len(scores), self.frame.level))

    def departures(self, linear: np.ndarray, polynomial: np.ndarray) -> np.ndarray:
        """How far the polynomial's values may move the linear predictions, before its share is applied."""
        assert self.span
        assert self.reach
        lowest = np.minimum(self.reach[0], self.span[0] - linear)
        highest = np.maximum(self.reach[1], self.span[1] - linear)
        return np.nan_to_num(polynomial - linear).clip(lowest, highest)
