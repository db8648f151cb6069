"""A random curve for each level of a label. Each mode has a variance of its own, found by moments."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from slopewise.base.ledger import Page
from slopewise.base.schema import tagged
from slopewise.learners.mixed import Mixed
from slopewise.learners.sums import Sums
from slopewise.responses.equations import Equations

ROUNDS = 3
LEAST = 1e-6  # variance, as a share of the noise


@tagged("results.random_curves")
@dataclass(frozen=True, eq=False)
class RandomCurves:
    """For the levels with these ``keys`` and ``weights``, the ``coefficients`` of their curves.

    Each of the ``modes`` has a ``variance`` among levels, and a ``noise`` within them.
    """

    keys: np.ndarray
    weights: np.ndarray
    coefficients: np.ndarray
    modes: np.ndarray
    variance: np.ndarray
    noise: np.ndarray
    test: tuple[float, float]

    @cached_property
    def _page(self) -> Page:
        return Page(self.keys, self.coefficients)

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these levels are known, and the places of those."""
        return self._page.find(keys)

    @cached_property
    def pulls(self) -> np.ndarray:
        """The share of each level's mean residual that its curve takes, in each mode."""
        return self.weights[:, None] / (self.weights[:, None] + self.noise / self.variance)

    @cached_property
    def leverages(self) -> np.ndarray:
        """Of a row of each level and of unit weight, through its curve."""
        return self.pulls @ self.noise / self.noise.sum() / self.weights

    @property
    def errors(self) -> np.ndarray:
        """The variance of each level's error in each mode, with what it borrows from the mean curve's."""
        of_mean = 1 / (self.pulls / self.variance).sum(0)
        return (1 - self.pulls) * self.variance + self.pulls**2 * of_mean


class Split(NamedTuple):
    """A fit's residuals: each level's sum in each mode, and the mean squares between and within levels."""

    sums: np.ndarray
    variance: np.ndarray
    noise: np.ndarray
    test: tuple[float, float]

    @classmethod
    def of(cls, mixed: Mixed, equations: Equations, coefficients: np.ndarray, ratio: float) -> Self:
        """The ``equations`` are those of generalised least squares at this ratio of noise to variance."""
        levels, residual = mixed.level_sums, equations.residual_contrast(coefficients)
        weights = levels.weights.clip(1e-300)
        sums, totals = levels.sums[:, 0] @ residual, levels.sums[:, 0, : len(equations.lift)] @ equations.lift
        pulls, count = weights / (weights + ratio), min(len(weights), equations.n_rows)
        between_edf = np.vdot(equations.broad_inverse, totals.T @ (totals * (1 - pulls) / weights))
        between_dof = max(count - between_edf, 1)
        within_dof = equations.n_rows - count - (equations.broad_edf - between_edf)
        whole = residual.T @ mixed.sums.matrix @ residual
        if within_dof < 1:  # no level has rows to tell its curve from its noise
            noise = whole.diagonal().clip(1e-200) / max(equations.n_rows - equations.broad_edf, 1)
            return cls(sums, LEAST * noise, noise, (0.0, 1.0))
        within = (whole - sums.T @ (sums / weights)) / within_dof
        noise = within.diagonal().clip(1e-14 * whole.diagonal().max() + 1e-200)
        shown = (pulls * (sums / weights) ** 2).sum(0) * count / between_dof
        variance = (shown - noise * (pulls / weights).sum()) / pulls.sum()
        # An F test of the summed squares, with Box's count of the modes.
        statistic = (sums**2 / weights).sum() / between_dof / noise.sum()
        n_modes = max(noise.sum() ** 2 / np.vdot(within, within).clip(1e-300), 1)
        p_value = special.fdtrc(n_modes * between_dof, n_modes * within_dof, statistic)
        return cls(sums, variance.clip(LEAST * noise), noise, (float(np.sqrt(statistic)), float(p_value)))

    def curves(self, mixed: Mixed, modes: np.ndarray) -> RandomCurves:
        keys, weights = mixed.level_sums.keys, mixed.level_sums.weights.clip(1e-300)
        scores = self.sums / (weights + self.noise / self.variance)
        return RandomCurves(
            keys, weights[:, 0], scores @ modes.T, modes, self.variance, self.noise, self.test
        )


def working_ratio(mixed: Mixed, equations_of: Callable[[Sums], Equations]) -> float:
    """One ratio of noise to variance weighs the rows for all modes. The jackknife does not rest on it."""
    ratio = float(mixed.level_sums.weights.mean())
    for _ in range(ROUNDS):
        equations = equations_of(mixed.level_sums.absorbed(mixed.sums, ratio))
        split = Split.of(mixed, equations, equations.broad_fit, ratio)
        ratio = float(split.noise.sum() / split.variance.sum())
    return ratio
