"""The pinball loss."""

from dataclasses import dataclass, replace

import numpy as np

from slopewise.base.limits import fraction
from slopewise.base.quantiles import weighted_quantile
from slopewise.base.schema import tagged
from slopewise.families.base import Family, Progress, Tally
from slopewise.families.expansion import Loss
from slopewise.families.huber import clipped, robust_scale
from slopewise.families.scores import Validation


@tagged("family.quantile")
@dataclass(frozen=True)
class Quantile(Family):
    """The loss that fits a conditional quantile: ``Quantile(0.9)`` is exceeded one time in ten."""

    level: float

    resists_outliers = True

    def __post_init__(self) -> None:
        fraction("the quantile's level τ", self.level)

    @property
    def name(self) -> str:
        return f"{self.level:g}-quantile"

    @property
    def loss(self) -> Loss:
        return "quantile", float(self.level)

    def fewest_rows(self, usual: int) -> int:
        # A few rows must lie on its far side.
        return round(usual / min(self.level, 1 - self.level))

    def pilot(self, responses: np.ndarray) -> np.ndarray:
        return clipped(responses)

    def intercepts(self, residuals: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return np.array([weighted_quantile(residuals, weights, self.level)])

    def scale(self, progress: Progress) -> float:
        within = max(min(self.level, 1 - self.level), 0.02)  # as the core's ``within_scale``
        # Smoothing shifts the fit by a share of the scale. If the scale counted that, both could run away.
        residuals = progress.residuals()
        residuals = residuals - weighted_quantile(residuals, progress.weights, self.level)
        # The fit passes through about as many rows as it has degrees of freedom.
        return robust_scale(
            progress._replace(residuals=lambda: residuals), within + (1 - within) * min(progress.spent, 0.9)
        )

    def scores(
        self, responses: np.ndarray, predictors: np.ndarray, weights: np.ndarray, levels: np.ndarray
    ) -> Validation:
        residuals = self.residuals(responses, predictors)
        pinball = np.average(residuals * (self.level - (residuals < 0)), weights=weights)
        return replace(super().scores(responses, predictors, weights, levels), pinball=float(pinball))

    def dispersion(self, tally: Tally, n_rows: float, edf: float) -> float | None:
        # A fit draws rows into the pinball's corner, where it is curved.
        flattered = (n_rows / max(n_rows - edf, 1)) ** 2
        return super().dispersion(tally._replace(curvature=tally.curvature / flattered), n_rows, edf)
