"""How unlike the training rows a row is: a Mahalanobis distance, calibrated by leave-one-out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from slopewise.base.limits import fraction
from slopewise.base.quantiles import next_value_limits
from slopewise.base.schema import tagged
from slopewise.learners.digest import Spread


def threshold_of(distances: np.ndarray, level: float) -> float:
    """What this share of further distances stays below."""
    return float(np.exp(next_value_limits(np.log(distances), 0.5, fraction("level", level))[1]))


def _left_out(squares: np.ndarray, n_rows: int) -> np.ndarray:
    leverage = (1 + squares) / n_rows
    odds = leverage / (1 - leverage).clip(1e-12)
    return np.sqrt(n_rows * (odds - 1 / (n_rows - 1)).clip(1e-300))


@tagged("novelty")
@dataclass(frozen=True, eq=False)
class Novelty:
    """``distances`` are those of sampled rows from the others, in order. ``n_rows`` gave the metric."""

    mean: np.ndarray
    whitener: np.ndarray
    distances: np.ndarray
    n_rows: int

    def scores(self, features: np.ndarray) -> np.ndarray:
        whitened = (features - self.mean) @ self.whitener
        return np.sqrt(np.einsum("ij,ij->i", whitened, whitened))

    def threshold(self, level: float) -> float:
        return threshold_of(self.distances, level)

    def left_out(self, scores: np.ndarray) -> np.ndarray:
        """What training rows would score, had each been left out of a metric that they were all in."""
        return _left_out(scores**2, self.n_rows)


class Metric(NamedTuple):
    """The distance that ``n_rows`` with this ``spread`` define."""

    spread: Spread
    whitener: np.ndarray
    n_rows: int

    @classmethod
    def of(cls, spread: Spread, n_rows: int, places: Sequence[slice]) -> Self:
        """Each of ``places`` is a term, and counts alike."""
        if n_rows < 3:
            raise ValueError(f"novelty needs at least 3 distinct rows; the model has {n_rows}")
        # A column of zeros and ones is a level, and belonging to a rare one does not make a row strange.
        variances, shares = spread.covariance.diagonal(), spread.mean
        is_level = (variances > 0) & np.isclose(variances, shares * (1 - shares), rtol=1e-6, atol=0)
        scatter, scale = n_rows * (spread.covariance + np.diag(0.25 * is_level)), np.ones(len(spread.mean))
        for place in places:
            size = np.sqrt(abs(scatter.diagonal()[place]).sum())
            scale[place] = max(size, 1e-9 * np.linalg.norm(spread.mean[place]), 1e-100)
        spectrum, vectors = np.linalg.eigh(scatter / scale / scale[:, None])
        spectrum = spectrum.clip(0)
        # Directions that the rows are too few to measure are all given one small variance.
        measured = n_rows // 4
        floor = 1e-8 + (spectrum[::-1][measured] if measured < len(spectrum) else 0)
        whitener = vectors / np.sqrt(spectrum + floor) / scale[:, None] * np.sqrt(n_rows)
        return cls(spread, np.ascontiguousarray(whitener), n_rows)

    def squares(self, features: np.ndarray) -> np.ndarray:
        return np.square((features - self.spread.mean) @ self.whitener).sum(1)

    def left_out(self, squares: np.ndarray) -> np.ndarray:
        """From the squared distances of some of the rows, what their distances would be without them."""
        return _left_out(squares, self.n_rows)

    @property
    def usual(self) -> float:
        """The left-out distance of a row at the mean squared distance."""
        mean_square = np.vdot(self.spread.covariance @ self.whitener, self.whitener)
        return float(self.left_out(np.array([mean_square]))[0])

    def novelty(self, distances: np.ndarray) -> Novelty:
        return Novelty(self.spread.mean, self.whitener, np.sort(distances), self.n_rows)
