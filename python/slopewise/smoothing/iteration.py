"""Finds the penalised optimum of a loss other than squared, over rows that are all in memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slopewise import _core
from slopewise.base.ledger import Ledger
from slopewise.base.threads import serial_blas
from slopewise.data.frame import ModelFrame
from slopewise.families.base import Family, Progress
from slopewise.families.gaussian import Gaussian
from slopewise.learners.base import Batch, Expansion, Start
from slopewise.learners.descent import minimised
from slopewise.learners.profile import Profile
from slopewise.learners.sums import Sums, kish_count
from slopewise.smoothing.equations import Response, Worth
from slopewise.smoothing.smoother import Smoother
from slopewise.smoothing.variance import best_variance
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties

ROUNDS = 25
SCALED_IN = 15  # rounds. A scale that has not settled by then is kept, so that the rest can.
STEPS = 100
STEADY = 0.003  # the share by which random intercepts' degrees of freedom may still change
MEASURED_IN = (0, 2)  # the rounds in which dependence is measured: before any slope, and at a fair one

# What some rows are worth under a loss that is expanded at some point, and their sums there.
Appraisal = Callable[[ModelFrame, Family, Expansion], tuple[Worth, Sums]]


class Optimum(NamedTuple):
    """Where the loss is to be expanded, the penalties that were settled on, and a start for later steps."""

    around: Expansion
    penalties: Penalties
    start: Start


class _Problem:
    """``worth`` is that of the rows, as last measured."""

    ratio, leverage = np.inf, 0.0
    is_steady = True

    def __init__(self, batch: Batch, design: Design, family: Family) -> None:
        self.batch, self.frame, self.design, self.family = batch, batch.frame, design, family
        self.worth = Worth(kish_count(self.frame.weights))
        self.responses = self.frame.response - batch.centring[-1]

    def smoother(self, sums: Sums) -> Smoother:
        return Smoother(sums, self.design, self.batch.centring, self.batch.threads)

    def sums(self, around: Expansion, known: Sums | None, last: tuple[Smoother, Penalties] | None) -> Sums:
        """They may be ``known`` from an appraisal. ``last`` is the fit of the round before."""
        return known or self.batch._replace(around=around).total(self.family)

    def around(self, point: np.ndarray) -> Expansion:
        return Expansion(point, ratio=self.ratio, leverage=self.leverage)

    def residuals(self, coefficients: np.ndarray) -> np.ndarray:
        at_centring = self.batch.centring[:-1] @ coefficients
        return self.responses - self.frame.features @ coefficients + at_centring

    def scale(self, coefficients: np.ndarray, edf: float, last_scale: float) -> float:
        return self.family.scale(
            Progress(
                self.responses,
                self.frame.weights,
                lambda: self.residuals(coefficients),
                edf / self.worth.fewest_rows,
                last_scale,
            )
        )

    def start(self, fixed: Penalties, appraise: Appraisal) -> tuple[np.ndarray, float]:
        """Coefficients to start from, and their effective degrees of freedom."""
        coefficients = np.zeros((self.family.n_predictors, self.design.size))
        residuals, edf = self.responses, 1.0
        if (pilot := self.family.pilot(self.frame.response)) is not None:
            frame = self.frame.copy()
            frame.response[:] = pilot
            self.worth, sums = appraise(frame, Gaussian(), Expansion())
            smoother = self.smoother(sums)
            response = Response.of(sums, 0, self.worth)
            penalties = smoother.choose(response, fixed)
            coefficients[0] = smoother.solve(response.cross, penalties)
            residuals, edf = self.residuals(coefficients[0]), smoother.total_edf(penalties)
        if self.design.intercept:
            coefficients[:, 0] += self.family.intercepts(residuals, self.frame.weights, self.frame.offsets)
        return coefficients.ravel(), edf

    def descend(self, point: np.ndarray, smoother: Smoother, penalties: Penalties) -> np.ndarray:
        """The coefficients that minimise the penalised loss."""
        unused = np.diag(smoother.gram).copy()
        unused[smoother.columns] = 0
        penalty, point = smoother.penalty(penalties) + np.diag(unused), point.copy()
        return self._minimised(point, penalty)

    def _minimised(self, point: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        if self.family.is_relative:
            return minimised(
                lambda own: self.sums(Expansion(np.r_[own, point[-2:]]), None, None), point[:-2], penalty
            )
        _core.minimise(self.batch.packed, self.family.loss, point, penalty, (STEPS, 0.1), self.batch.threads)
        return point[:-2]


class _MixedProblem(_Problem):
    """With random intercepts, by Breslow and Clayton's method: each round chooses their variance anew."""

    def __init__(self, batch: Batch, design: Design, family: Family) -> None:
        super().__init__(batch, design, family)
        self.profile, self.edf = Profile(batch, family, Ledger()), 0.0

    def sums(self, around: Expansion, known: Sums | None, last: tuple[Smoother, Penalties] | None) -> Sums:
        sums, levels = self.profile.expanded(around)
        absorbed = levels.absorbed(sums, self.ratio)
        smoother = last[0] if last else self.smoother(absorbed)
        penalties = last[1] if last else smoother.completed({})
        response = Response.of(absorbed, 0, self.worth, smoother.total_edf(penalties))
        self.ratio, before = best_variance(sums, levels, smoother, penalties, response).ratio, self.edf
        self.edf, self.leverage = levels.edf(self.ratio), levels.leverage(sums.tally, self.ratio)
        self.is_steady = abs(self.edf - before) < STEADY * (1 + self.edf)
        return levels.absorbed(sums, self.ratio)

    def residuals(self, coefficients: np.ndarray) -> np.ndarray:
        return self.profile.noise(coefficients, self.leverage)

    def _minimised(self, point: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        def expanded(coefficients: np.ndarray) -> Sums:
            sums, levels = self.profile.expanded(self.around(np.r_[coefficients, point[-2:]]))
            return levels.absorbed(sums, self.ratio)

        return minimised(expanded, point[:-2], penalty)


@serial_blas
def optimum(
    batch: Batch, design: Design, family: Family, fixed: Penalties, appraise: Appraisal, adapts: bool
) -> Optimum:
    """Alternates between the penalties, chosen on the loss's expansion, and the coefficients given those.

    If it ``adapts``, the priors do so once, on the expansion at which the plain penalties settled.
    """
    problem = (_MixedProblem if design.random else _Problem)(batch, design, family)
    coefficients, edf = problem.start(fixed, appraise)
    tried: list[Penalties] = []
    adapted: Penalties | None = None
    scale, last = 0.0, None
    for round_number in range(ROUNDS):
        if round_number < SCALED_IN:
            scale = problem.scale(coefficients, edf, scale)
        around = problem.around(np.r_[coefficients, scale, problem.worth.fewest_rows])
        known = None
        if round_number in MEASURED_IN:
            (problem.worth, known), tried = appraise(batch.frame, family, around), tried[-1:]
        sums = problem.sums(around, known, last)
        smoother = problem.smoother(sums)
        response = Response.of(sums, 0, problem.worth, edf)
        # Penalties come from a finite set; once a choice recurs, it is kept.
        settled = len(tried) > 1 and tried[-1] in tried[:-1]
        if not settled:
            tried.append(smoother.choose(response, fixed, tried[-1] if round_number > 1 else None))
        elif adapts and not adapted and round_number < SCALED_IN:
            adapted = smoother.adapt(response, tried[-1], fixed)
        penalties = adapted or tried[-1]
        edf, last = smoother.total_edf(penalties), (smoother, penalties)
        move = smoother.solve(response.cross, penalties) - coefficients
        # What one more step would gain, in twice the log likelihood.
        gain = move @ smoother.gram @ move / response.dispersion(smoother.gram, coefficients, response.n_rows)
        is_last = round_number == ROUNDS - 1
        if (settled and problem.is_steady and gain < 1e-4) or (is_last and gain < edf):
            break
        if is_last:
            raise ValueError(
                f"the fit under {family.name} loss did not converge in {ROUNDS} rounds: look for wild rows, "
                "or fix the penalty"
            )
        coefficients = problem.descend(around.points, smoother, penalties)
    ridge = smoother.penalty(smoother.undersmooth(response, penalties, fixed))
    return Optimum(around, penalties, Start(coefficients, scale, ridge, problem.ratio))


class Refits:
    """Fits to parts of some rows. The fit to all has these ``coefficients`` and degrees of freedom."""

    def __init__(
        self, batch: Batch, design: Design, family: Family, worth: Worth, coefficients: np.ndarray, edf: float
    ) -> None:
        self.batch, self.design, self.family, self.worth = batch, design, family, worth
        whole = _Problem(batch, design, family)
        whole.worth = worth
        self.point = np.r_[coefficients, whole.scale(coefficients, edf, 0.0), worth.fewest_rows]

    def under(self, rows: np.ndarray, penalties: Penalties) -> np.ndarray:
        part = _Problem(self.batch._replace(frame=self.batch.frame[rows]), self.design, self.family)
        smoother = part.smoother(part.batch._replace(around=Expansion(self.point)).total(self.family))
        return part.descend(self.point, smoother, smoother.completed(penalties))

    def anew(self, rows: np.ndarray, fixed: Penalties, adapts: bool) -> np.ndarray:
        """As if there were no other rows, but for their design effects."""
        batch = self.batch._replace(frame=self.batch.frame[rows])
        worth = self.worth._replace(n_rows=self.worth.n_rows * rows.mean())

        def appraise(frame: ModelFrame, family: Family, around: Expansion) -> tuple[Worth, Sums]:
            return worth, batch._replace(frame=frame, around=around).total(family)

        return optimum(batch, self.design, self.family, fixed, appraise, adapts).start.coefficients
