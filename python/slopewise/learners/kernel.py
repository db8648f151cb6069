"""The paper's learner: averaged functional SGD with the Sobolev kernel as its gain."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slopewise import _core
from slopewise.base.limits import number
from slopewise.base.schema import tagged
from slopewise.families.base import Family
from slopewise.learners.base import Batch, Learner, Replicas
from slopewise.learners.clusters import Centre
from slopewise.learners.coarsening import secret
from slopewise.learners.newton import BUCKETS, cluster_weights, rounded_up
from slopewise.learners.sums import kish_count


@tagged("step.kernel")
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
        counts = rows if self.horizon is None else np.full(len(rows), float(self.horizon))
        return self.scale * counts**-self.decay


@tagged("learner.kernel")
@dataclass(frozen=True, eq=False)
class Kernel(Learner):
    """``last`` and ``lagged`` have a row a feature, and a column for the estimate and then each replica."""

    step: KernelStep
    family: Family
    seed: int
    last: np.ndarray
    lagged: np.ndarray
    weights: np.ndarray
    seen: int = 0
    largest_response: float = 0.0

    @classmethod
    def empty(cls, step: KernelStep, family: Family, seed: int, size: int, n_replicas: int) -> Self:
        last, lagged = np.zeros((2, size, 1 + n_replicas))
        return cls(step, family, seed, last, lagged, np.zeros(BUCKETS))

    def updated(self, batch: Batch) -> Self:
        if not batch.frame.weights.all():
            batch = batch._replace(frame=batch.frame[batch.frame.weights > 0])
        frame = batch.frame
        if not len(frame):
            return self
        numbers, weights = self.seen + np.arange(1.0, len(frame) + 1), frame.weights.copy()
        last, lagged = self.last.copy(), self.lagged.copy()
        # Weights count relative to their mean so far. The core takes the whole step size in their place.
        frame.weights[:] *= self.step.sizes(numbers) * numbers / (self.weights.sum() + np.cumsum(weights))
        _core.kernel_advance(
            last, lagged, self.seen, batch.packed, self.family.loss, self.seed, batch.threads
        )
        frame.weights[:] = weights
        grown = replace(
            self,
            last=last,
            lagged=lagged,
            weights=cluster_weights(self.weights, batch),
            seen=self.seen + len(frame),
            largest_response=max(self.largest_response, abs(frame.response).max()),
        )
        grown._refuse_divergence(frame.features[-16:])
        return grown

    def _refuse_divergence(self, features: np.ndarray) -> None:
        # Steps overshoot harmlessly at first. Predictions far beyond every response are never forgotten.
        bound = 1e3 * (self.largest_response + (0 if self.family.is_least_squares else 1))
        with np.errstate(all="ignore"):
            sizes = abs(features @ self.estimate)
            if not (sizes.max() <= bound and abs(self.lagged[1]).max() < 1e150):
                raise ValueError(
                    f"{self.step} diverged within the first {self.seen:,} rows: lower its scale, raise its "
                    "decay, standardise the curves, or use step=None, which needs no tuning"
                )

    def mapped(self, matrix: np.ndarray) -> Self:
        return replace(self, last=matrix.T @ self.last, lagged=matrix.T @ self.lagged)

    def selected(self, responses: list[int]) -> Self:
        return self

    @property
    def sums(self) -> None:
        return None

    @property
    def estimate(self) -> np.ndarray:
        """The mean of the iterates."""
        return self.last[:, 0] - self.lagged[:, 0] / self.seen

    def replicas_of(self, column: int) -> Replicas:
        errors = (self.last[:, 1:] - self.lagged[:, 1:] / self.seen).T - self.estimate
        return Replicas(errors, kish_count(self.weights))

    def anonymised(self, centre: Callable[[int], Centre], overlaps: bool) -> Self:
        """Shuffled replicas cannot be matched with their multipliers."""
        order = np.r_[0, 1 + secret(self.last).permutation(self.last.shape[1] - 1)]
        last, lagged = self.last.take(order, axis=1), self.lagged.take(order, axis=1)
        return replace(self, last=last, lagged=lagged, largest_response=rounded_up(self.largest_response))
