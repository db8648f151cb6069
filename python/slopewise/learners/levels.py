"""Random intercepts, integrated out of the sums of working rows (Henderson's absorption)."""

from functools import cached_property

import numpy as np

from slopewise.families.base import Tally
from slopewise.learners.sums import Sums


def prior_root(n_predictors: int) -> np.ndarray:
    """Of the covariance of classes' contrasts with the first, under a prior that favours no class."""
    return np.linalg.cholesky((np.eye(n_predictors) + 1) / 2)


class LevelSums:
    """From each level's ``Family.level_moments``, in directions that are independent of each other.

    A ``ratio`` is that of the dispersion to the intercepts' variance. A level's estimate is its sum of
    residuals over its weight plus that ratio.
    """

    def __init__(self, keys: np.ndarray, moments: np.ndarray, n_rows: int) -> None:
        count, self.keys, self.has_repeats = moments.shape[1], keys, n_rows > len(keys)
        self.weights, self.sums = moments[:, :, -1], moments[:, :, :-count]
        self.directions = np.ones((len(keys), 1, 1))
        if count > 1:
            root = prior_root(count)
            weights, vectors = np.linalg.eigh(root.T @ moments[:, :, -count:] @ root)
            self.weights, self.directions = weights.clip(0), root @ vectors
            self.sums = self.directions.mT @ self.sums

    def rows(self, ratio: float) -> np.ndarray:
        """Those whose cross-products the intercepts account for, of shape (n_levels, n_predictors, size)."""
        return self.sums / np.sqrt(self.weights + ratio)[..., None]

    def explained(self, ratio: float) -> np.ndarray:
        rows = self.rows(ratio).reshape(self.weights.size, -1)
        return rows.T @ rows

    def edf(self, ratio: float) -> float:
        return float((self.weights / (self.weights + ratio)).sum())

    def leverage(self, tally: Tally, ratio: float) -> float:
        """That of a mean row, through its level's intercept."""
        return min(self.edf(ratio) / tally.effective_rows, 0.95)

    def tally(self, tally: Tally, ratio: float) -> Tally:
        """With the residuals that the rows would have, had they not chosen their own intercepts."""
        left = 1 - self.leverage(tally, ratio)
        return tally._replace(squared_gradient=tally.squared_gradient / left)

    def absorbed(self, sums: Sums, ratio: float) -> Sums:
        return sums._replace(matrix=sums.matrix - self.explained(ratio), tally=self.tally(sums.tally, ratio))

    def pulls(self, ratio: float) -> np.ndarray:
        """Takes a contrast of the working rows, such as their residual, to each level's intercepts."""
        return self.directions @ (self.sums / (self.weights + ratio)[..., None])

    def variances(self, ratio: float) -> np.ndarray:
        """Of each intercept given the coefficients, at unit dispersion."""
        return (self.directions**2 / (self.weights + ratio)[:, None]).sum(2)

    @cached_property
    def by_weight(self) -> tuple[np.ndarray, np.ndarray]:
        """For classes of levels of like weight: their mean weight, and what they explain unshrunk."""
        has_weight = self.weights.ravel() > 1e-9 * self.weights.max()
        weights = self.weights.ravel()[has_weight]
        rows = self.sums.reshape(self.weights.size, -1)[has_weight] / np.sqrt(weights)[:, None]
        _, classes = np.unique(np.round(4 * np.log2(weights / weights.max())), return_inverse=True)
        members = [rows[classes == own] for own in range(classes.max() + 1)]
        return np.bincount(classes, weights) / np.bincount(classes), np.array(
            [own.T @ own for own in members]
        )
