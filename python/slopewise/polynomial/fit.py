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
    """Its value is ``frame.level`` plus the expansion of a curve's scores times ``coefficients``."""

    frame: Frame
    expansion: Expansion
    coefficients: np.ndarray
    kernel: Kernel
    regularization: float

    @classmethod
    def of(cls, problem: Problem, choice: Choice) -> Self:
        expansion, coefficients = problem.solve(choice.kernel, choice.regularization)
        return cls(problem.frame, expansion, finite(coefficients), choice.kernel, choice.regularization)

    def predict(self, features: np.ndarray, threads: int) -> np.ndarray:
        scores = self.frame.scores(features)
        return self.frame.level + values(self.expansion, self.coefficients, scores, threads)


@stored
@dataclass(frozen=True, eq=False)
class Fit:
    """Predicts ``share`` of the polynomial's value, and the rest from the linear estimator's fit.

    ``residuals`` are out of sample, where tuning has already found them.
    """

    solver: str
    polynomial: Polynomial | None
    share: float
    residuals: np.ndarray | None
