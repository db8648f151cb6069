"""From one response's learner to its estimate and its draws."""

from functools import cached_property

import numpy as np
from scipy import stats

from slopewise.inference import Draws
from slopewise.learners.base import TOTAL_WEIGHT, design_effect
from slopewise.learners.blocks import Blocks
from slopewise.learners.kernel import Kernel
from slopewise.learners.newton import Newton
from slopewise.smoothing import Penalties, Smoother

FEWEST_UNITS = 6
FEWEST_REPLICAS = 20


def _refuse_too_few(n_units: float, count: int, grouped: bool, n_replicas: int | None) -> None:
    if n_replicas is not None and n_replicas < FEWEST_REPLICAS:
        raise ValueError(f"intervals need n_replicas of at least {FEWEST_REPLICAS}; got {n_replicas}")
    if n_units < FEWEST_UNITS - 1:
        kind = "groups" if grouped else "rows"
        had = f"{count}" if count < FEWEST_UNITS and not grouped else f"in effect {n_units:.3g}"
        raise ValueError(f"intervals need at least {FEWEST_UNITS} {kind} of like weight; the model has {had}")


class SmoothedFit:
    """A penalised fit to cross-products, whose ``count`` rows are worth ``independent`` distinct ones."""

    def __init__(
        self,
        learner: Blocks | Newton,
        smoother: Smoother,
        column: int,
        counts: tuple[int, float, float],
        fixed: Penalties,
        converged: Penalties | None,
        grouped: bool,
        threads: int,
    ) -> None:
        self.learner, self.smoother, self.column = learner, smoother, column
        self.count, self.effective_count, independent = counts
        self.fixed, self.grouped, self.threads = fixed, grouped, threads
        moments, size = learner.moments, len(smoother.gram)
        self.response = moments.response(column, size, independent)
        self.penalties = converged or smoother.choose(self.response, fixed)
        if grouped and learner.n_units >= FEWEST_UNITS - 1:
            independent = min(independent, max(self.effective_count / self._design_effect(), learner.n_units))
            self.response = moments.response(column, size, independent)
            self.penalties = converged or smoother.choose(self.response, fixed)
        self.estimate = smoother.solve(self.response.cross, self.penalties)

    def _design_effect(self) -> float:
        scores = self.learner.scores(self.smoother.solve(self.response.cross, self.penalties), self.column)
        moments, count = self.learner.moments, self.effective_count
        return design_effect(moments, self.smoother, self.penalties, self.column, scores, count)

    @cached_property
    def known(self) -> np.ndarray:
        """Which coefficients the data say something about."""
        return np.bincount(self.smoother.columns, minlength=len(self.estimate)) > 0

    @cached_property
    def degrees_of_freedom(self) -> dict[str, float]:
        return self.smoother.degrees_of_freedom(self.penalties)

    @cached_property
    def inverse(self) -> np.ndarray:
        """The inverse of the penalised Gram matrix: ``weight · z' inverse z`` is a row's leverage."""
        return self.smoother.solve(np.eye(len(self.estimate)), self.penalties)

    @property
    def r_squared(self) -> float | None:
        moments = self.learner.moments
        if not moments.loss.is_squared:
            return None
        weight = moments.tally[TOTAL_WEIGHT]
        total = self.response.total - self.response.cross[0] ** 2 / weight
        return max(1 - moments.residual(self.estimate, self.column) / total, 0) if total > 0 else None

    @cached_property
    def _weak(self) -> Penalties:
        return self.smoother.undersmooth(self.response, self.penalties, self.fixed)

    @cached_property
    def draws(self) -> Draws:
        return self._draws(self._weak)

    @cached_property
    def test_draws(self) -> Draws:
        weak = self.smoother.undersmooth(self.response, self.penalties, self.fixed, wary=False)
        return self.draws if weak == self._weak else self._draws(weak)

    def _draws(self, weak: Penalties) -> Draws:
        n_replicas = self.learner.replicas.shape[1] if isinstance(self.learner, Newton) else None
        n_units = self.learner.n_units
        _refuse_too_few(n_units, self.count, self.grouped, n_replicas)
        needed, loss = len(self.smoother.free) + FEWEST_UNITS - 1, self.learner.loss
        if loss.name == "quantile":  # a few rows must lie on its far side
            needed = round(needed / min(loss.parameter, 1 - loss.parameter))
        if self.count < needed:
            raise ValueError(f"for this model, intervals need at least {needed} rows; got {self.count}")
        centre = self.smoother.solve(self.response.cross, weak)
        deviations = self.learner.draws(self.smoother, weak, centre, self.column, self.threads)
        distinct = self.response.n_rows
        if not self.grouped and self.effective_count > 1.1 * distinct:
            # Copies of a row that lie in different blocks look like independent confirmations of it.
            unseen = self.effective_count / distinct / self._design_effect()
            if unseen > 1.1:
                deviations *= np.sqrt(unseen) / max(
                    1 - (1 - 1 / unseen) * self.smoother.spent(weak) / distinct, 0.1
                )
            n_units = min(n_units, distinct)
            _refuse_too_few(n_units, round(distinct), False, n_replicas)
        self._restore_unseen_variance(deviations)
        dof = 1 / (1 / (n_units - 1) + 1 / (n_replicas or np.inf))
        return Draws(self.estimate, centre, deviations, dof, replicas=n_replicas is not None)

    def _restore_unseen_variance(self, deviations: np.ndarray) -> None:
        """Resampling is blind to a covariate that lives in one block, or that separates the classes.

        Where it finds far less variance than independent rows would give, it is brought up to that.
        """
        size = len(self.estimate) // self.learner.loss.outputs
        covariates = self.smoother.free[self.smoother.free % size > 0]
        if not len(covariates):
            return
        residual = self.learner.moments.residual(self.estimate, self.column)
        dispersion = self.response.dispersion or residual / max(
            self.effective_count - len(self.smoother.free), 1
        )
        expected, found = dispersion * np.diag(self.inverse)[covariates], deviations[:, covariates].var(0)
        noise = stats.zscore(np.random.default_rng(0).standard_normal((len(deviations), len(covariates))))
        deviations[:, covariates] += noise * np.sqrt(np.where(found < expected / 3, expected - found, 0))


class KernelFit:
    """The paper's averaged estimate and replicas, as they are."""

    r_squared = None

    def __init__(self, learner: Kernel, count: int, grouped: bool) -> None:
        self.learner, self.count, self.grouped = learner, count, grouped
        self.averages = learner.averages
        self.estimate = self.averages[:, 0]
        self.known = np.ones(len(self.estimate), dtype=bool)
        self.inverse = np.zeros((len(self.estimate),) * 2)
        self.penalties: Penalties = {}
        self.degrees_of_freedom: dict[str, float] = {}

    @cached_property
    def draws(self) -> Draws:
        deviations, n_units = self.averages[:, 1:].T - self.estimate, self.learner.n_units
        _refuse_too_few(n_units, self.count, self.grouped, len(deviations))
        return Draws(self.estimate, self.estimate, deviations, n_units - 1 if self.grouped else np.inf, True)

    @property
    def test_draws(self) -> Draws:
        return self.draws


Fit = SmoothedFit | KernelFit
