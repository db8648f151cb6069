"""The paper's learner: averaged functional SGD with the Sobolev kernel as its gain."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slopewise import _core
from slopewise.design import VALUES, WEIGHT
from slopewise.learners.base import Batch, effective_count
from slopewise.learners.newton import BUCKETS, unit_weights
from slopewise.limits import number
from slopewise.losses import Loss
from slopewise.storage import stored


@stored
@dataclass(frozen=True)
class KernelStep:
    """Selects Algorithm 1 of Xie et al., with the step size ``scale · i^-decay`` at row i.

    With a ``horizon`` the step size is constant: ``scale · horizon^-decay``. Like the paper, this depends on
    the scale of the curves, adds no smoothing, and treats rows as independent unless they have ``groups``.
    """

    decay: float
    scale: float = 1.0
    horizon: float | None = None

    def __post_init__(self) -> None:
        number("decay", self.decay, 0)
        number("scale", self.scale, 0, inclusive=False)
        if self.horizon is not None:
            number("horizon", self.horizon, 1)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        return self.scale * (rows if self.horizon is None else float(self.horizon) + 0 * rows) ** -self.decay


@stored
@dataclass(frozen=True, eq=False)
class Kernel:
    """``last`` and ``lagged`` have a row a feature, and a column for the estimate and then each replica."""

    step: KernelStep
    loss: Loss
    seed: int
    last: np.ndarray
    lagged: np.ndarray
    weights: np.ndarray
    seen: int = 0
    largest_target: float = 0.0

    @classmethod
    def empty(cls, step: KernelStep, loss: Loss, seed: int, size: int, n_replicas: int) -> Self:
        last, lagged = np.zeros((2, size, 1 + n_replicas))
        return cls(step, loss, seed, last, lagged, np.zeros(BUCKETS))

    def updated(self, batch: Batch) -> Self:
        if not batch.rows[:, WEIGHT].all():
            batch = batch._replace(rows=batch.rows[batch.rows[:, WEIGHT] > 0])
        rows = batch.rows
        if not len(rows):
            return self
        numbers, weights = self.seen + np.arange(1.0, len(rows) + 1), rows[:, WEIGHT].copy()
        last, lagged = self.last.copy(), self.lagged.copy()
        # Weights count relative to their mean so far. The core takes the whole step size in their place.
        rows[:, WEIGHT] *= self.step.sizes(numbers) * numbers / (self.weights.sum() + np.cumsum(weights))
        _core.kernel_advance(last, lagged, self.seen, batch.table, self.loss.code, self.seed, batch.threads)
        rows[:, WEIGHT] = weights
        largest = max(self.largest_target, abs(rows[:, -1]).max())
        totals, seen = unit_weights(self.weights, batch), self.seen + len(rows)
        grown = replace(self, last=last, lagged=lagged, weights=totals, seen=seen, largest_target=largest)
        grown._refuse_divergence(rows[-16:, VALUES:-1])
        return grown

    def _refuse_divergence(self, features: np.ndarray) -> None:
        # Steps overshoot harmlessly at first. Predictions far beyond every response are never forgotten.
        bound = 1e3 * (self.largest_target if self.loss.is_squared else 1 + self.largest_target)
        with np.errstate(all="ignore"):
            sizes = abs(features @ (self.last[:, 0] - self.lagged[:, 0] / self.seen))
            if not (sizes.max() <= bound and abs(self.lagged[1]).max() < 1e150):
                raise ValueError(
                    f"{self.step} diverged within the first {self.seen:,} rows: lower its scale, raise its "
                    "decay, standardise the curves, or use step=None, which needs no tuning"
                )

    def mapped(self, features: np.ndarray, targets: np.ndarray) -> Self:
        return replace(self, last=features.T @ self.last, lagged=features.T @ self.lagged)

    @property
    def averages(self) -> np.ndarray:
        """The means of the iterates."""
        return self.last - self.lagged / self.seen

    @property
    def n_units(self) -> float:
        return effective_count(self.weights)
