"""From one response's learner to its estimate and its uncertainty."""

from functools import cached_property
from typing import Protocol

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.inference.blindness import Blindness
from slopewise.inference.covariance import Covariance
from slopewise.inference.dependence import FEWEST_CLUSTERS, Counts, Dependence, Way, are_enough
from slopewise.inference.intervals import Uncertainty, steady_factor
from slopewise.inference.level import heading_of, long_runs, period_of, wandering_share
from slopewise.inference.random_effects import Absorption, RandomEffects
from slopewise.inference.results import Goodness, RowsWorth
from slopewise.learners.base import Learner, Replicas
from slopewise.learners.clusters import Centre
from slopewise.learners.sums import Sums
from slopewise.smoothing.equations import Worth
from slopewise.smoothing.smoother import PenalisedSystem, Smoother, solve, unexplained_shares
from slopewise.terms.penalty import Penalties

FEWEST_REPLICAS = 20


def refuse_too_few(n_clusters: float, counts: Counts, replicas: Replicas | None) -> None:
    if replicas and len(replicas.draws) < FEWEST_REPLICAS:
        raise ValueError(
            f"intervals need n_replicas of at least {FEWEST_REPLICAS}; got {len(replicas.draws)}"
        )
    if not are_enough(n_clusters):
        kind = "groups" if counts.n_groupings else "rows"
        is_plain = counts.rows < FEWEST_CLUSTERS and not counts.n_groupings
        had = f"{counts.rows}" if is_plain else f"in effect {n_clusters:.3g}"
        raise ValueError(
            f"intervals need at least {FEWEST_CLUSTERS} {kind} of like weight; the model has {had}"
        )


def refuse_if_worthless(worth: float, n_rows: int) -> None:
    if worth < min(FEWEST_CLUSTERS, n_rows) - 0.5:
        raise ValueError(
            f"intervals need at least {FEWEST_CLUSTERS} independent rows, and these {n_rows:,} are worth "
            f"{worth:.2g}: they repeat or follow one another, or a few outweigh the rest"
        )


def describe(way: Way) -> str:
    count = len(way.clusters.run_starts(way.length))
    if way.are_groups:
        return f"{count} blocks of groups"
    return f"{count} runs of consecutive rows" if way.clusters.n_serial else f"{count} random blocks"


class Fit(Protocol):
    counts: Counts
    absorption: Absorption | None
    local: tuple[str, ...] = ()  # the penalty blocks that are functions of time

    @property
    def random(self) -> RandomEffects | None: ...

    @property
    def estimate(self) -> np.ndarray: ...

    @property
    def penalties(self) -> Penalties: ...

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

    def inverse_for(self, gram: np.ndarray) -> np.ndarray:
        """``inverse``, with another Gram matrix under the same penalty."""
        ...

    @property
    def noise_scale(self) -> float:
        """A size that residuals keep in proportion to as the fit improves."""
        ...

    @property
    def centre(self) -> Centre: ...

    @property
    def worth_to_smoother(self) -> Worth: ...

    @property
    def design_effect(self) -> float: ...

    @property
    def lasting_effect(self) -> float: ...

    @property
    def heeded(self) -> float: ...

    @property
    def worth(self) -> RowsWorth: ...

    @property
    def uncertainty(self) -> Uncertainty: ...

    @property
    def test_uncertainty(self) -> Uncertainty: ...

    def blindness(self, place: slice) -> Blindness | None:
        """Of one term's coefficients, if they are penalised."""
        ...

    def most_dof(self, place: slice) -> float:
        """That the variance of some coefficients can have, pooled over them."""
        ...

    def reproduced(self, features: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Which of the ``own`` ones among some features are combinations of the others."""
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
        expanded_at: np.ndarray | None,
        absorption: Absorption | None = None,
    ) -> None:
        self.absorption = absorption
        self.sums, self.smoother, self.column, self.counts, self.fixed = sums, smoother, column, counts, fixed
        self.replicas = learner.replicas_of(column)
        if converged:
            expanded_at = smoother.solve(sums.cross(column), converged)
        self.dependence = Dependence(learner.ways, sums, smoother, column, counts, fixed, expanded_at)
        self.local = tuple(self.dependence.local)
        self.response, self._converged = self.dependence.response, converged

    @cached_property
    def penalties(self) -> Penalties:
        return self._converged or self.smoother.adapt(self.response, self.dependence.penalties, self.fixed)

    @cached_property
    def estimate(self) -> np.ndarray:
        return self.smoother.solve(self.response.cross, self.penalties)

    @cached_property
    def random(self) -> RandomEffects | None:
        if not self.absorption:
            return None
        edf = self.smoother.total_edf(self.penalties)
        return self.absorption.effects(self.estimate, self.dependence.dispersion(self.estimate, edf))

    @cached_property
    def known(self) -> np.ndarray:
        return np.bincount(self.smoother.columns, minlength=len(self.estimate)) > 0

    @cached_property
    def inverse(self) -> np.ndarray:
        return self.smoother.solve(np.eye(len(self.estimate)), self.penalties)

    def inverse_for(self, gram: np.ndarray) -> np.ndarray:
        used, inverse = np.ix_(self.smoother.columns, self.smoother.columns), np.zeros_like(gram)
        inverse[used] = solve((gram + self.smoother.penalty(self.penalties))[used], np.eye(len(used[0])))
        return inverse

    @cached_property
    def goodness(self) -> Goodness:
        r_squared = None
        if self.sums.family.is_least_squares and not self.absorption:
            about_mean = self.response.total - self.response.cross[0] ** 2 / self.sums.tally.weight
            if about_mean > 0:
                r_squared = max(1 - self.response.residual(self.smoother.gram, self.estimate) / about_mean, 0)
        tally = self.sums.tally
        curvature = 1.0 if self.sums.family.has_link else tally.curvature / tally.weight
        edf, n_free = self.smoother.edf(self.penalties), len(self.smoother.free)
        dispersion = self.dependence.dispersion(self.estimate, n_free + sum(edf.values()))
        information = tally.curvature or tally.weight  # format 1 kept no curvature under a logistic loss
        return Goodness(edf, n_free, r_squared, curvature, dispersion * self.dependence.n_rows / information)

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

    @property
    def worth_to_smoother(self) -> Worth:
        return self.dependence.worth

    @property
    def design_effect(self) -> float:
        return self.dependence.design_effect

    @property
    def lasting_effect(self) -> float:
        return self.dependence.lasting_effect

    @property
    def heeded(self) -> float:
        return self.dependence.heeded

    @cached_property
    def worth(self) -> RowsWorth:
        ways, period, wandering, heading = self.dependence.ways, None, 0.0, 0.0
        resampling = "jackknife over " + " and ".join(map(describe, ways))
        if self.replicas and self._covariance.uses_replicas:
            resampling = f"{len(self.replicas.draws)} bootstrap replicas"
        if len(self.smoother.constants) and (serial := self.dependence.serial):
            centre = PenalisedSystem(self.smoother, self.penalties).centre(self.response.cross, self.column)
            if share := period_of(serial, centre):
                runs = long_runs(serial)
                period, wandering = share * self.counts.rows, wandering_share(runs, centre)
                if share == np.inf and not self.sums.family.has_link:
                    heading = heading_of(runs, centre)
        unjudged = tuple(len(way.clusters) for way in self.dependence.unjudged)
        return RowsWorth(self.dependence.n_effective, resampling, period, wandering, heading, unjudged)

    @cached_property
    def _covariance(self) -> Covariance:
        # A function of time that had many more degrees of freedom would swallow the effects of long lags.
        weak = self.smoother.undersmooth(self.response, self.penalties, self.fixed, spared=self.local)
        return Covariance(self.dependence, weak, self.replicas)

    @property
    def centre(self) -> Centre:
        return self._covariance.centre

    def _refuse_if_too_few(self) -> None:
        n_clusters, n_rows = self.dependence.ways[0].clusters.count, self.counts.rows
        if self.replicas and self._covariance.uses_replicas:
            n_clusters = self.replicas.n_clusters
        refuse_too_few(n_clusters, self.counts, self.replicas)
        refuse_if_worthless(self.dependence.n_effective, n_rows)
        needed = self.sums.family.fewest_rows(len(self.smoother.free) + FEWEST_CLUSTERS - 1)
        if n_rows < needed:
            raise ValueError(f"for this model, intervals need at least {needed} rows; got {n_rows}")

    @cached_property
    def uncertainty(self) -> Uncertainty:
        self._refuse_if_too_few()
        return self._covariance.uncertainty()

    @cached_property
    def test_uncertainty(self) -> Uncertainty:
        self._refuse_if_too_few()
        weak = self.smoother.undersmooth(self.response, self.penalties, self.fixed, wary=False)
        if weak != self._covariance.system.penalties:
            return Covariance(self.dependence, weak, self.replicas).uncertainty(at_zero=True)
        return self._covariance.uncertainty(at_zero=True) if self.sums.family.has_link else self.uncertainty

    def blindness(self, place: slice) -> Blindness | None:
        covariance = self._covariance
        return Blindness.of(
            self.smoother, covariance.system.penalties, covariance.dispersion * self.design_effect, place
        )

    def most_dof(self, place: slice) -> float:
        return self._covariance.most_dof(place)


class UnsmoothedFit:
    """A learner's own estimate and replicas, as they are."""

    goodness = Goodness({}, 0, None)
    absorption: Absorption | None = None
    local: tuple[str, ...] = ()
    random = None
    noise_scale = 1.0
    design_effect = lasting_effect = heeded = 1.0

    def __init__(self, learner: Learner, counts: Counts) -> None:
        replicas = learner.replicas_of(0)
        assert replicas
        self.replicas, self.counts, self.estimate = replicas, counts, learner.estimate
        self.known = np.ones(len(self.estimate), dtype=bool)
        self.inverse = np.zeros((len(self.estimate),) * 2)
        self.penalties: Penalties = {}

    def reproduced(self, features: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.zeros(own.sum(), dtype=bool)

    def inverse_for(self, gram: np.ndarray) -> np.ndarray:
        return self.inverse

    @property
    def centre(self) -> Centre:
        raise NotImplementedError

    @property
    def worth_to_smoother(self) -> Worth:
        return Worth(self.counts.effective)

    @cached_property
    def worth(self) -> RowsWorth:
        n_rows = self.replicas.n_clusters if self.counts.n_groupings else self.counts.effective
        return RowsWorth(float(n_rows), f"{len(self.replicas.draws)} bootstrap replicas of the kernel step")

    @cached_property
    def uncertainty(self) -> Uncertainty:
        draws, n_clusters = self.replicas
        refuse_too_few(n_clusters, self.counts, self.replicas)
        factor = (draws - draws.mean(0)) / np.sqrt(len(draws))
        dof = np.full(len(self.estimate), n_clusters - 1 if self.counts.n_groupings else np.inf)
        return Uncertainty(self.estimate, factor, dof, Deferred(lambda: steady_factor(factor)), draws)

    @property
    def test_uncertainty(self) -> Uncertainty:
        return self.uncertainty

    def blindness(self, place: slice) -> None:
        return None

    def most_dof(self, place: slice) -> float:
        return np.inf
