"""A linear smoother's residuals on rows that it was fitted without, with no refitting."""

from collections.abc import Callable

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.families.base import Family

SLACK = 1e-9
MOST_LEVERAGE = 0.9  # that one step is trusted to undo


def members_by_size(labels: np.ndarray) -> list[np.ndarray]:
    """For each size of set that occurs, the rows of the sets of that size, one set a row."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    return [order[sizes[labels[order]] == size].reshape(-1, size) for size in np.unique(sizes[sizes > 0])]


def left_out(
    residuals: np.ndarray, members: list[np.ndarray], block: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Each set's residuals from the fit without it: ``(I − H)_gg⁻¹ r_g``. Rows in no set keep their own.

    ``block`` gives those diagonal blocks of I − H for one entry of ``members``.
    """
    result = residuals.copy()
    for own in members:
        blocks = block(own)
        # Rows that the others say nothing about get a large residual, not a singular matrix.
        slack = 1e-13 * abs(blocks).max((1, 2), keepdims=True) + 1e-100
        result[own] = np.linalg.solve(blocks + slack * np.eye(own.shape[1]), residuals[own, None])[..., 0]
    return result


def left_out_predictors(
    family: Family,
    frame: ModelFrame,
    centred: np.ndarray,
    predictors: np.ndarray,
    inverse: np.ndarray,
    pulls: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's predictors after one Newton step away from it (Rad and Maleki, 2020); and its leverage.

    A row moves its own random intercept by ``pulls`` times its gradient.
    """
    count, size = predictors.shape[1], centred.shape[1]
    gradients, curvatures = family.derivatives(frame.response, predictors)
    forms = np.empty((len(frame), count, count))
    for first, second in np.ndindex(count, count):
        block = inverse[first * size :, second * size :][:size, :size]
        forms[:, first, second] = frame.weights * np.einsum("ij,ij->i", centred @ block, centred)
    forms += np.multiply.outer(pulls, np.eye(count))
    leverages = np.einsum("ikl,ilk->i", forms, curvatures).clip(0)
    forms *= (MOST_LEVERAGE / leverages.clip(MOST_LEVERAGE))[:, None, None]
    steps = np.linalg.solve(np.eye(count) - forms @ curvatures, forms @ gradients[..., None])
    return predictors - steps[..., 0], leverages


class Hat:
    """The hat matrix H of a penalised fit, on some of its rows. ``inverse`` is of its penalised Gram matrix.

    The rows count with the share ``left`` of their weights. Unless that ``is_exact``, some count for less.
    """

    def __init__(
        self,
        frame: ModelFrame,
        centring: np.ndarray,
        inverse: np.ndarray,
        left: float = 1.0,
        is_exact: bool = True,
    ) -> None:
        self.roots = np.sqrt(left * frame.weights)
        self.features = (frame.features - centring) * self.roots[:, None]
        self.pulled = self.features @ inverse
        if not is_exact:  # the leverage of such a row would pass one
            shrunk = 1 / np.sqrt(np.maximum(self.leverages / 0.5, 1))[:, None]
            self.features, self.pulled = shrunk * self.features, shrunk * self.pulled

    @property
    def leverages(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.pulled, self.features)

    def _complement(self, sets: np.ndarray, slack: float) -> np.ndarray:
        return (1 + slack) * np.eye(sets.shape[1]) - self.pulled[sets] @ self.features[sets].mT

    def left_out(self, residuals: np.ndarray, members: list[np.ndarray], slack: float = 0.0) -> np.ndarray:
        return (
            left_out(self.roots * residuals, members, lambda sets: self._complement(sets, slack)) / self.roots
        )

    def inflation(self, members: list[np.ndarray]) -> np.ndarray:
        """The variance of each left-out residual over the noise's. Rows in no set are left out one by one."""
        variances = 1 / (1 - self.leverages).clip(SLACK)
        for sets in members:
            variances[sets] = abs(np.linalg.inv(self._complement(sets, SLACK)).diagonal(axis1=1, axis2=2))
        return variances

    def each_left_out(self, residuals: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
        """As ``left_out``, but rows in no set are left out one by one."""
        found, in_sets = (
            residuals / (1 - self.leverages).clip(SLACK),
            self.left_out(residuals, members, SLACK),
        )
        for sets in members:
            found[sets] = in_sets[sets]
        return found

    def standardised(self, residuals: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
        """Left-out residuals, scaled to the variance of the noise."""
        return self.each_left_out(residuals, members) / np.sqrt(self.inflation(members))
