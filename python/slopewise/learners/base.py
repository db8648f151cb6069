"""What the learners are given, and what those that keep cross-products have in common."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from slopewise import _core
from slopewise.design import WEIGHT, Design
from slopewise.evidence import Response
from slopewise.losses import Loss
from slopewise.smoothing import Penalties, Smoother

# The weighted sums over rows that the core returns beside the cross-products.
TOTAL_WEIGHT, TOTAL_LOSS, SQUARED_GRADIENT, CURVATURE = range(4)
# Each block's cross-products, and a row for each with its tally.
Sums = tuple[list[np.ndarray], np.ndarray]


class Expansion(NamedTuple):
    """Where a loss is replaced by its quadratic expansion: one point for every ``rows_each`` rows.

    A point is the coefficients, the loss's scale, and the effective number of rows. Squared loss needs none.
    """

    points: np.ndarray = np.empty(0)
    rows_each: int = 2**31


class Batch(NamedTuple):
    """Consecutive rows of a stream.

    The first ``n_keyed`` belong to the groups that their keys name. The rest are serial: neighbours may be
    correlated. ``ahead`` more rows are known to follow.
    """

    rows: np.ndarray
    origin: np.ndarray
    n_features: int
    n_keyed: int
    threads: int
    ahead: int = 0
    around: Expansion = Expansion()

    @property
    def table(self) -> tuple[np.ndarray, np.ndarray, int]:
        return self.rows, self.origin, self.n_features

    def faded(self, halflife: float | None) -> "Batch":
        """The rows with the weights that they have once the last of them has arrived."""
        if not halflife:
            return self
        rows = self.rows.copy()
        rows[:, WEIGHT] *= retention(halflife) ** np.arange(len(rows) - 1, -1, -1.0)
        return self._replace(rows=rows)


def indices(values: np.ndarray) -> np.ndarray:
    """Row or column numbers as the core takes them."""
    return values.astype(np.intp, copy=False).view(np.uintp)


def block_moments(batch: Batch, loss: Loss, order: np.ndarray, edges: np.ndarray) -> Sums:
    """Cross-products of the rows ``order[edges[b]:edges[b + 1]]`` for each block b."""
    return _core.block_moments(
        batch.table, loss.code, batch.around, indices(order), indices(edges), batch.threads
    )


def retention(halflife: float | None) -> float:
    """What is left of a row's weight after one more row."""
    return 0.5 ** (1 / halflife) if halflife else 1.0


def longest_run(halflife: float | None) -> float:
    """The rows at which fading blocks and runs stop growing, or all the live weight would sit in one."""
    return halflife / 8 if halflife else np.inf


def effective_count(weights: np.ndarray) -> float:
    """Kish's effective number of things with these weights."""
    return float(weights.sum() ** 2 / (weights @ weights))


def faded_count(count: int, halflife: float | None) -> float:
    """The effective number among ``count`` rows that fade."""
    if not halflife:
        return count
    rate = np.log(2) / halflife / 2
    return float(np.tanh(rate * count) / np.tanh(rate))


def value_map(features: np.ndarray, targets: np.ndarray, loss: Loss) -> np.ndarray:
    """The map of whole working rows, from a map of their features and one of their targets."""
    return linalg.block_diag(*[features] * loss.outputs, targets)


class Moments(NamedTuple):
    """Cross-products of working rows, unknowns first and targets last, with their tally."""

    matrix: np.ndarray
    tally: np.ndarray
    loss: Loss

    def smoother(self, design: Design, origin: np.ndarray, threads: int) -> Smoother:
        size = design.size * self.loss.outputs
        floor = np.tile((1e-13 * origin[: design.size]) ** 2, self.loss.outputs) * self.matrix[0, 0]
        return Smoother(self.matrix[:size, :size], design, floor, threads)

    def response(self, column: int, size: int, count: float, fitted: float = 0) -> Response:
        """One target, worth ``count`` independent rows, of which a fit has used ``fitted``."""
        dispersion = None
        if not self.loss.is_squared:
            dispersion = self.tally[TOTAL_WEIGHT] / count
        if self.loss.name not in ("squared", "logistic"):
            unit = self.tally[SQUARED_GRADIENT] / self.tally[CURVATURE]
            if self.loss.name == "quantile":  # a fit draws rows into the pinball's corner, where it is curved
                unit *= (count / max(count - fitted, 1)) ** 2
            dispersion = max(unit * self.tally[TOTAL_WEIGHT] / max(count - fitted, 1), 1e-290)
        return Response(
            self.matrix[:size, size + column], self.matrix[size + column, size + column], count, dispersion
        )

    def contrast(self, coefficients: np.ndarray, column: int) -> np.ndarray:
        """Takes a working row to its residual for one target."""
        return np.concatenate([-coefficients, np.arange(len(self.matrix) - len(coefficients)) == column])

    def residual(self, coefficients: np.ndarray, column: int) -> float:
        """The sum of squared residuals of one target."""
        contrast = self.contrast(coefficients, column)
        return float(contrast @ self.matrix @ contrast)


def design_effect(
    moments: Moments, smoother: Smoother, penalties: Penalties, column: int, scores: np.ndarray, count: float
) -> float:
    """How many times more a fit varies, judging by its groups' ``scores``, than on independent rows."""
    response = moments.response(column, len(smoother.gram), count)
    dispersion = (
        response.dispersion or moments.residual(smoother.solve(response.cross, penalties), column) / count
    )
    expected = dispersion * smoother.spent(penalties) * len(scores)
    return (
        max(np.vdot(scores.T, smoother.solve(scores.T, penalties)) / expected, 1e-6) if expected > 0 else 1.0
    )
