"""Finds the penalised optimum of a loss other than squared, over rows that are all in memory."""

from typing import NamedTuple

import numpy as np

from slopewise import _core
from slopewise.base.threads import serial_blas
from slopewise.families.base import Family, Progress, Tally
from slopewise.families.gaussian import Gaussian
from slopewise.learners.base import Batch, Expansion
from slopewise.learners.blocks import Blocks
from slopewise.learners.newton import Start
from slopewise.learners.sums import Sums
from slopewise.smoothing.equations import Response
from slopewise.smoothing.smoother import Smoother
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties

ROUNDS = 25
STEPS = 100


class Optimum(NamedTuple):
    """Where the loss is to be expanded, the penalties that were settled on, and a start for later steps."""

    around: Expansion
    penalties: Penalties
    start: Start


class _Problem:
    """The rows count as ``n_rows`` independent ones."""

    def __init__(self, batch: Batch, design: Design, family: Family, n_rows: float) -> None:
        self.batch, self.frame, self.design, self.family, self.n_rows = (
            batch,
            batch.frame,
            design,
            family,
            n_rows,
        )
        self.responses = self.frame.response - batch.centring[-1]

    def sums(self, batch: Batch, family: Family) -> Sums:
        everything = np.arange(len(self.frame)), np.array([0, len(self.frame)])
        (matrix,), (tally,), _ = batch.block_sums(family, *everything)
        return Sums(matrix, Tally(*tally.tolist()), family, self.design.size)

    def smoother(self, sums: Sums) -> Smoother:
        return Smoother(sums, self.design, self.batch.centring, self.batch.threads)

    def residuals(self, coefficients: np.ndarray) -> np.ndarray:
        at_centring = self.batch.centring[:-1] @ coefficients
        return self.responses - self.frame.features @ coefficients + at_centring

    def scale(self, coefficients: np.ndarray, edf: float, last_scale: float) -> float:
        return self.family.scale(
            Progress(
                self.responses,
                self.frame.weights,
                lambda: self.residuals(coefficients),
                edf / self.n_rows,
                last_scale,
            )
        )

    def start(self, fixed: Penalties) -> tuple[np.ndarray, float]:
        """Coefficients to start from, and their effective degrees of freedom."""
        coefficients = np.zeros((self.family.n_predictors, self.design.size))
        residuals, edf = self.responses, 1.0
        if (pilot := self.family.pilot(self.frame.response)) is not None:
            frame = self.frame.copy()
            frame.response[:] = pilot
            sums = self.sums(self.batch._replace(frame=frame), Gaussian())
            smoother, response = self.smoother(sums), Response.of(sums, 0, self.n_rows)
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
        _core.minimise(self.batch.packed, self.family.loss, point, penalty, (STEPS, 0.1), self.batch.threads)
        return point[:-2]


@serial_blas
def optimum(batch: Batch, design: Design, family: Family, fixed: Penalties, n_rows: float) -> Optimum:
    """Alternates between the penalties, chosen on the loss's expansion, and the coefficients given those.

    The rows count as ``n_rows`` independent ones, or fewer if they are in clusters that move together.
    """
    problem = _Problem(batch, design, family, n_rows)
    coefficients, edf = problem.start(fixed)
    tried: list[Penalties] = []
    scale = 0.0
    for round_number in range(ROUNDS):
        scale = problem.scale(coefficients, edf, scale)
        around = Expansion(np.r_[coefficients, scale, problem.n_rows])
        expanded = batch._replace(around=around)
        sums = problem.sums(expanded, family)
        smoother = problem.smoother(sums)
        if batch.n_clustered and round_number == 2:
            groups, everyone = Blocks(family, design.size).updated(expanded), len(batch.frame)
            effect = smoother.design_effect(
                Response.of(sums, 0, everyone), tried[-1], groups.scores(coefficients, 0)
            )
            n_rows = min(n_rows, max(everyone / effect, groups.n_clusters))
            tried = tried[-1:]
        response = Response.of(sums, 0, n_rows, edf)
        # Penalties come from a finite set; once a choice recurs, it is kept.
        settled = len(tried) > 1 and tried[-1] in tried[:-1]
        if not settled:
            tried.append(smoother.choose(response, fixed, tried[-1] if round_number > 1 else None))
        penalties = tried[-1]
        edf = smoother.total_edf(penalties)
        move = smoother.solve(response.cross, penalties) - coefficients
        negligible = 1e-4 * response.dispersion(smoother.gram, coefficients, n_rows)
        if (settled and move @ smoother.gram @ move < negligible) or round_number == ROUNDS - 1:
            break
        coefficients = problem.descend(around.points, smoother, penalties)
    ridge = smoother.penalty(smoother.undersmooth(response, penalties, fixed))
    return Optimum(around, penalties, Start(coefficients, scale, ridge))
