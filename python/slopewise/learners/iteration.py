"""Finds the penalised optimum of a loss other than squared, over rows that are all in memory."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopewise import _core
from slopewise.design import OFFSET, VALUES, WEIGHT, Design
from slopewise.learners.base import (
    TOTAL_WEIGHT,
    Batch,
    Expansion,
    Moments,
    block_moments,
    design_effect,
)
from slopewise.learners.blocks import Blocks
from slopewise.losses import Loss
from slopewise.smoothing import Penalties, Smoother
from slopewise.threads import serial_blas

ROUNDS = 25
STEPS = 100


class Optimum(NamedTuple):
    point: np.ndarray
    penalties: Penalties
    band_penalty: np.ndarray


class _Problem:
    def __init__(self, batch: Batch, design: Design, loss: Loss, count: float) -> None:
        self.batch, self.design, self.loss, self.count = batch, design, loss, count
        self.targets, self.weights = batch.rows[:, -1] - batch.origin[-1], batch.rows[:, WEIGHT]

    def moments(self, batch: Batch, loss: Loss) -> Moments:
        n_rows = len(self.targets)
        blocks, tallies = block_moments(batch, loss, np.arange(n_rows), np.array([0, n_rows]))
        return Moments(blocks[0], tallies[0], loss)

    def smoother(self, moments: Moments) -> Smoother:
        return moments.smoother(self.design, self.batch.origin, self.batch.threads)

    def residuals(self, coefficients: np.ndarray) -> np.ndarray:
        offset = self.batch.origin[:-1] @ coefficients
        return self.targets - self.batch.rows[:, VALUES:-1] @ coefficients + offset

    def quantile(self, values: np.ndarray, level: float) -> float:
        if self.weights.min() == self.weights.max():
            return float(np.quantile(values, level))
        return float(np.quantile(values, level, weights=self.weights, method="inverted_cdf"))

    def point(self, coefficients: np.ndarray, fitted: float, last_scale: float) -> np.ndarray:
        """Adds the loss's scale: the largest count, or the median absolute residual of new rows."""
        if self.loss.has_link:
            return np.r_[coefficients, self.targets.max(), self.count]
        sizes = abs(self.residuals(coefficients))
        # A quantile fit passes through about as many rows as it has degrees of freedom.
        middle = 0.5 + 0.5 * min(fitted / self.count, 0.9) * (self.loss.name == "quantile")
        scale = max(self.quantile(sizes, middle), 1e-2 * self.quantile(sizes, 0.8), self.least_scale)
        # A scale that fell faster would leave every row where the loss has no curvature.
        return np.r_[coefficients, max(scale / max(1 - fitted / self.count, 0.1), last_scale / 2), self.count]

    @cached_property
    def least_scale(self) -> float:
        """For responses that are mostly one value, or are fitted without error."""
        distances = abs(self.targets - np.median(self.targets))
        share = 1e-6 if np.count_nonzero(distances) > len(distances) / 2 else 1e-2
        return share * float(np.median(distances[distances > 0])) if distances.any() else 1e-100

    def start(self, fixed: Penalties) -> tuple[np.ndarray, float]:
        """Coefficients to start from, and the degrees of freedom spent on them."""
        coefficients = np.zeros((self.loss.outputs, self.design.size))
        if self.loss.name == "logistic":
            shares = np.bincount(self.targets.astype(int), self.weights, self.loss.outputs + 1)
            shares += 1e-6 * shares.sum()
            coefficients[:, 0] = np.log(shares[1:] / shares[0]) * self.design.intercept
        elif self.loss.name == "poisson":
            rate = self.weights @ self.targets / (self.weights @ np.exp(self.batch.rows[:, OFFSET]))
            coefficients[:, 0] = np.log(rate or 1e-9) * self.design.intercept
        else:
            # Least squares on responses whose tails are clipped, so that wild ones cannot lead it astray.
            rows = self.batch.rows.copy()
            low, high = np.quantile(rows[:, -1], [0.2, 0.8])
            rows[:, -1] = rows[:, -1].clip(2 * low - high, 2 * high - low)
            moments = self.moments(self.batch._replace(rows=rows), Loss("squared"))
            smoother, response = self.smoother(moments), moments.response(0, self.design.size, self.count)
            penalties = smoother.choose(response, fixed)
            start = smoother.solve(response.cross, penalties)
            if self.design.intercept:
                start[0] += self.quantile(self.residuals(start), self.loss.parameter or 0.5)
            return start, smoother.spent(penalties)
        return coefficients.ravel(), 1.0

    def descend(self, point: np.ndarray, smoother: Smoother, penalties: Penalties) -> np.ndarray:
        """The coefficients that minimise the penalised loss."""
        unused = np.diag(smoother.gram).copy()
        unused[smoother.columns] = 0
        penalty, point = smoother.penalty(penalties) + np.diag(unused), point.copy()
        _core.minimise(self.batch.table, self.loss.code, point, penalty, (STEPS, 0.1), self.batch.threads)
        return point[:-2]


@serial_blas
def optimum(batch: Batch, design: Design, loss: Loss, fixed: Penalties, count: float) -> Optimum:
    """Alternates between the penalties, chosen on the loss's expansion, and the coefficients given those.

    The rows count as ``count`` independent ones, or fewer if they are keyed by groups that move together.
    """
    problem = _Problem(batch, design, loss, count)
    coefficients, fitted = problem.start(fixed)
    tried: list[Penalties] = []
    point = np.zeros(2)
    for round_number in range(ROUNDS):
        point = problem.point(coefficients, fitted, point[-2])
        expanded = batch._replace(around=Expansion(point))
        moments = problem.moments(expanded, loss)
        smoother, response = problem.smoother(moments), moments.response(0, len(coefficients), count, fitted)
        if batch.n_keyed and round_number == 2:
            groups = Blocks(loss).updated(expanded)
            scores = groups.scores(coefficients, 0)
            effect = design_effect(moments, smoother, tried[-1], 0, scores, len(batch.rows))
            count = min(count, max(len(batch.rows) / effect, groups.n_units))
            response, tried = moments.response(0, len(coefficients), count, fitted), tried[-1:]
        # Penalties come from a finite set; once a choice recurs, it is kept.
        settled = len(tried) > 1 and tried[-1] in tried[:-1]
        if not settled:
            tried.append(smoother.choose(response, fixed, tried[-1] if round_number > 1 else None))
        penalties, unit = tried[-1], response.dispersion or moments.tally[TOTAL_WEIGHT]
        fitted = smoother.spent(penalties)
        move = smoother.solve(response.cross, penalties) - coefficients
        if (settled and move @ smoother.gram @ move < 1e-4 * unit) or round_number == ROUNDS - 1:
            break
        coefficients = problem.descend(point, smoother, penalties)
    return Optimum(point, penalties, smoother.penalty(smoother.undersmooth(response, penalties, fixed)))
