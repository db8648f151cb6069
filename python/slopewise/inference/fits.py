"""From one response's learner to its estimate and its draws."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import stats

from slopewise.inference.intervals import Draws
from slopewise.inference.results import Goodness
from slopewise.learners.base import Centre, Learner
from slopewise.learners.sums import Sums
from slopewise.smoothing.equations import Response
from slopewise.smoothing.smoother import PenalisedSystem, Smoother, unexplained_shares
from slopewise.terms.penalty import Penalties

FEWEST_CLUSTERS = 6
FEWEST_REPLICAS = 20


class Counts(NamedTuple):
    """A response's ``rows``, their ``effective`` number as they fade, and how many are ``distinct``."""

    rows: int
    effective: float
    distinct: float
    grouped: bool


def _refuse_too_few(n_clusters: float, n_rows: int, grouped: bool, n_replicas: int | None) -> None:
    if n_replicas is not None and n_replicas < FEWEST_REPLICAS:
        raise ValueError(f"intervals need n_replicas of at least {FEWEST_REPLICAS}; got {n_replicas}")
    if n_clusters < FEWEST_CLUSTERS - 1:
        kind = "groups" if grouped else "rows"
        had = f"{n_rows}" if n_rows < FEWEST_CLUSTERS and not grouped else f"in effect {n_clusters:.3g}"
        raise ValueError(
            f"intervals need at least {FEWEST_CLUSTERS} {kind} of like weight; the model has {had}"
        )


class Fit(Protocol):
    estimate: np.ndarray
    penalties: Penalties
    counts: Counts
    learner: Learner

    @property
    def known(self) -> np.ndarray:
        """Which coefficients the data say something about."""
        ...

    @property
    def goodness(self) -> Goodness: ...

    @property
    def inverse(self) -> np.ndarray:
        """The inverse of the penalised Gram matrix: ``weight · z' inverse z`` is a row's leverage."""
        ...

    @property
    def noise_scale(self) -> float:
        """A size that residuals keep in proportion to as the fit improves."""
        ...

    @property
    def centre(self) -> Centre: ...

    @property
    def draws(self) -> Draws: ...

    @property
    def test_draws(self) -> Draws: ...

    def reproduced(self, features: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Which of the ``own`` ones among some features are combinations of the others."""
        ...

    def moves_without(self, clusters: np.ndarray) -> np.ndarray:
        """For each of these clusters, the estimate less that without it; or zero if that is not known."""
        ...


class SmoothedFit:
    """A penalised fit to one ``column`` of a learner's responses."""

    def __init__(
        self,
        learner: Learner,
        sums: Sums,
        smoother: Smoother,
        column: int,
        counts: Counts,
        fixed: Penalties,
        converged: Penalties | None,
    ) -> None:
        self.learner, self.sums, self.smoother, self.column = learner, sums, smoother, column
        self.counts, self.fixed = counts, fixed
        self.response = Response.of(sums, column, counts.distinct)
        self.penalties = converged or smoother.choose(self.response, fixed)
        if counts.grouped and learner.n_clusters >= FEWEST_CLUSTERS - 1:
            worth = max(counts.effective / self._restored(self._design_effect()), learner.n_clusters)
            self.response = Response.of(sums, column, min(counts.distinct, worth))
            self.penalties = converged or smoother.choose(self.response, fixed)
        self.estimate = smoother.solve(self.response.cross, self.penalties)

    def _design_effect(self) -> float:
        scores = self.learner.scores(self.smoother.solve(self.response.cross, self.penalties), self.column)
        response = Response.of(self.sums, self.column, self.counts.effective)
        return self.smoother.design_effect(response, self.penalties, scores)

    def _restored(self, design_effect: float) -> float:
        """With the part of the dependence within groups that the learner's blocks no longer show."""
        seen, n_clusters = self.learner.seen_dependence, self.learner.n_clusters
        excess = design_effect * n_clusters / (n_clusters - 1) - 1
        return design_effect + max(excess, 0) * (1 / seen - 1)

    def moves_without(self, clusters: np.ndarray) -> np.ndarray:
        return self.learner.moves_without(self._centre(self.penalties), clusters)

    @cached_property
    def known(self) -> np.ndarray:
        return np.bincount(self.smoother.columns, minlength=len(self.estimate)) > 0

    @cached_property
    def inverse(self) -> np.ndarray:
        return self.smoother.solve(np.eye(len(self.estimate)), self.penalties)

    @cached_property
    def goodness(self) -> Goodness:
        r_squared = None
        if self.sums.family.is_least_squares:
            about_mean = self.response.total - self.response.cross[0] ** 2 / self.sums.tally.weight
            if about_mean > 0:
                r_squared = max(1 - self.response.residual(self.smoother.gram, self.estimate) / about_mean, 0)
        return Goodness(self.smoother.edf(self.penalties), len(self.smoother.free), r_squared)

    @cached_property
    def noise_scale(self) -> float:
        if not self.sums.family.is_least_squares:
            return 1.0  # such a stream is saved only once its fit is stable
        residual_share = max(1 - self.goodness.total_edf / self.counts.effective, 1e-9)
        dof = self.sums.tally.weight * residual_share
        return float(np.sqrt(self.response.dispersion(self.smoother.gram, self.estimate, dof))) or 1.0

    def reproduced(self, features: np.ndarray, own: np.ndarray) -> np.ndarray:
        if self.counts.effective < 2 * self.sums.n_features:
            return np.zeros(own.sum(), dtype=bool)  # among so few rows, any feature is
        return unexplained_shares(self.smoother.gram[np.ix_(features, features)], own) < 1e-9

    def _centre(self, weak: Penalties) -> Centre:
        system = PenalisedSystem(self.smoother, weak)
        return Centre(system, system.solve(self.response.cross), self.column, self.smoother.threads)

    @cached_property
    def _weak(self) -> Penalties:
        return self.smoother.undersmooth(self.response, self.penalties, self.fixed)

    @property
    def centre(self) -> Centre:
        return self._centre(self._weak)

    @cached_property
    def draws(self) -> Draws:
        return self._draws(self._weak)

    @cached_property
    def test_draws(self) -> Draws:
        weak = self.smoother.undersmooth(self.response, self.penalties, self.fixed, wary=False)
        return self.draws if weak == self._weak else self._draws(weak)

    def _draws(self, weak: Penalties) -> Draws:
        n_rows, n_replicas, n_clusters = self.counts.rows, self.learner.n_replicas, self.learner.n_clusters
        _refuse_too_few(n_clusters, n_rows, self.counts.grouped, n_replicas)
        needed = self.sums.family.fewest_rows(len(self.smoother.free) + FEWEST_CLUSTERS - 1)
        if n_rows < needed:
            raise ValueError(f"for this model, intervals need at least {needed} rows; got {n_rows}")
        centre = self._centre(weak)
        deviations = self.learner.draws(centre)
        distinct = self.response.n_rows
        if not self.counts.grouped and self.counts.effective > 1.1 * distinct:
            # Copies of a row that lie in different blocks look like independent confirmations of it.
            unseen = self.counts.effective / distinct / self._design_effect()
            if unseen > 1.1:
                fitted_away = (1 - 1 / unseen) * self.smoother.total_edf(weak) / distinct
                deviations *= np.sqrt(unseen) / max(1 - fitted_away, 0.1)
            n_clusters = min(n_clusters, distinct)
            _refuse_too_few(n_clusters, round(distinct), False, n_replicas)
        if self.counts.grouped and self.learner.seen_dependence < 1:
            design_effect = self._design_effect()
            deviations *= np.sqrt(self._restored(design_effect) / design_effect)
        self._restore_unseen_variance(deviations)
        dof = 1 / (1 / (n_clusters - 1) + 1 / (n_replicas or np.inf))
        return Draws(centre.coefficients, deviations, dof, n_replicas is not None)

    def _restore_unseen_variance(self, deviations: np.ndarray) -> None:
        """Resampling is blind to a covariate that lives in one block, or that separates the classes.

        Where it finds far less variance than independent rows would give, it is brought up to that.
        """
        free = self.smoother.free
        covariates = free[free % self.sums.n_features > 0]
        if not len(covariates):
            return
        dof = max(self.counts.effective - len(free), 1)
        dispersion = self.response.dispersion(self.smoother.gram, self.estimate, dof)
        expected, found = dispersion * np.diag(self.inverse)[covariates], deviations[:, covariates].var(0)
        noise = stats.zscore(np.random.default_rng(0).standard_normal((len(deviations), len(covariates))))
        deviations[:, covariates] += noise * np.sqrt(np.where(found < expected / 3, expected - found, 0))


class UnsmoothedFit:
    """A learner's own estimate and replicas, as they are."""

    goodness = Goodness({}, 0, None)
    noise_scale = 1.0

    def __init__(self, learner: Learner, counts: Counts) -> None:
        self.learner, self.counts, self.estimate = learner, counts, learner.estimate
        self.known = np.ones(len(self.estimate), dtype=bool)
        self.inverse = np.zeros((len(self.estimate),) * 2)
        self.penalties: Penalties = {}

    def reproduced(self, features: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.zeros(own.sum(), dtype=bool)

    def moves_without(self, clusters: np.ndarray) -> np.ndarray:
        return np.zeros((len(clusters), len(self.estimate)))

    @property
    def centre(self) -> Centre:
        raise NotImplementedError

    @cached_property
    def draws(self) -> Draws:
        n_clusters, grouped = self.learner.n_clusters, self.counts.grouped
        _refuse_too_few(n_clusters, self.counts.rows, grouped, self.learner.n_replicas)
        return Draws(self.estimate, self.learner.draws(None), n_clusters - 1 if grouped else np.inf, True)

    @property
    def test_draws(self) -> Draws:
        return self.draws
