"""Huber's loss, and the start and the scale that it shares with other robust losses."""

from dataclasses import dataclass

import numpy as np

from slopewise.base.quantiles import weighted_quantile
from slopewise.base.schema import tagged
from slopewise.families.base import Family, Progress


def clipped(responses: np.ndarray) -> np.ndarray:
    """Responses whose tails are cut, so that wild ones cannot lead least squares astray."""
    low, high = np.quantile(responses, [0.2, 0.8])
    return responses.clip(2 * low - high, 2 * high - low)


def _least_scale(responses: np.ndarray) -> float:
    """For responses that are mostly one value, or are fitted without error."""
    distances = abs(responses - np.median(responses))
    if not distances.any():
        return 1e-100
    share = 1e-6 if np.count_nonzero(distances) > len(distances) / 2 else 1e-2
    return share * float(np.median(distances[distances > 0]))


def robust_scale(progress: Progress, middle: float) -> float:
    """A quantile of new rows' absolute residuals, from the ``middle`` one of the fitted rows'."""
    sizes, weights = abs(progress.residuals()), progress.weights
    typical = weighted_quantile(sizes, weights, middle)
    floor = max(2e-2 * middle * weighted_quantile(sizes, weights, 0.8), _least_scale(progress.responses))
    scale = max(typical, floor) / max(1 - progress.spent, 0.1)
    # A scale that fell faster would leave every row where the loss has no curvature.
    return max(scale, progress.last_scale / 2)


@tagged("family.huber")
@dataclass(frozen=True)
class Huber(Family):
    name = "huber"
    loss = "huber", 0.0
    resists_outliers = True
    has_response_limits = True

    def pilot(self, responses: np.ndarray) -> np.ndarray:
        return clipped(responses)

    def intercepts(self, residuals: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return np.array([weighted_quantile(residuals, weights, 0.5)])

    def scale(self, progress: Progress) -> float:
        return robust_scale(progress, 0.5)
