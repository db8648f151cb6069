"""Solves a stream's statistics, and hands out the answers as ``Results``."""

from functools import cached_property, partial

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.base.threads import serial_blas
from slopewise.inference.fits import Counts, Fit, SmoothedFit, UnsmoothedFit
from slopewise.inference.intervals import Draws, Estimates, Simulation
from slopewise.inference.results import ResponseResults, Results, TermResults, among_unknowns
from slopewise.inference.sampled import Sampled
from slopewise.learners.forgetting import effective_rows
from slopewise.learners.statistics import Pattern, SufficientStatistics
from slopewise.smoothing.smoother import Smoother
from slopewise.terms.base import Contrast, Term
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties


class _TermSolution:
    """The inference on one term in one predictor."""

    def __init__(self, fit: Fit, sampled: Sampled, term: Term, features: slice, predictor: int) -> None:
        self.fit, self.sampled, self.term, self.features = fit, sampled, term, features
        self.place = among_unknowns(features, predictor, sampled.design)

    @cached_property
    def _is_reproduced(self) -> bool:
        """Whether other terms reproduce this one, so that only the penalties would share out their effect."""
        design = self.sampled.design
        if len(design.terms) == 1:
            return False
        features = np.flatnonzero(~design.references)
        own = (features >= self.features.start) & (features < self.features.stop)
        return self.term.is_reproduced(self.fit.reproduced(features, own))

    def _identified(self) -> None:
        _ = self.fit.draws
        self.sampled.check_for_intervals()
        if not self.term.is_known(self.fit.known[self.place]) or self._is_reproduced:
            raise ValueError(
                f"term {self.term.name!r} is constant or collinear with others, so it has no interval"
            )

    def _estimates(self, contrast: Contrast, draws: Draws) -> Estimates:
        self._identified()
        return Estimates.of(contrast, self.fit.estimate[self.place], draws.to_simulate(self.place))

    def _maxima(self) -> np.ndarray:
        return self._estimates(self.term.contrast(), self.fit.draws).maxima()

    def _quantiles(self) -> dict[float, np.ndarray]:
        if self.fit.draws.are_replicas:
            return {}
        return self._estimates(self.term.contrast(), self.fit.draws).usual_quantiles()

    def _test(self) -> tuple[float, float]:
        contrast = self.term.test_contrast(partial(self.sampled.covariance, self.features))
        statistic, p_value = self._estimates(contrast, self.fit.test_draws).test()
        return statistic, p_value

    def results(self) -> TermResults:
        simulation = Simulation(Deferred(self._maxima), Deferred(self._quantiles))
        return TermResults(Deferred(self._identified), simulation, Deferred(self._test))


class Solution:
    """Each response's fit. ``fixed`` are the penalties that are not to be chosen."""

    @serial_blas
    def __init__(
        self, statistics: SufficientStatistics, design: Design, fixed: Penalties, threads: int
    ) -> None:
        self.statistics, self.design = statistics, design
        self.sampled = Sampled(statistics, design)
        fits: dict[int, Fit] = {}
        for pattern in statistics.patterns:
            fits.update(zip(pattern.responses, self._fits(pattern, fixed, threads), strict=True))
        self.fits = [fits[response] for response in sorted(fits)]
        if not all(np.isfinite(fit.estimate).all() for fit in self.fits):
            raise ValueError("the fit overflowed: rescale X, y or the weights")

    def _fits(self, pattern: Pattern, fixed: Penalties, threads: int) -> list[Fit]:
        if not pattern.n_rows:
            raise ValueError(f"response {pattern.responses[0]} has no values yet")
        learner, grouped = pattern.learner.resampled, self.sampled.grouped
        effective = effective_rows(pattern.n_rows, self.statistics.halflife)
        if not (sums := learner.sums):
            return [UnsmoothedFit(learner, Counts(pattern.n_rows, effective, effective, grouped))]
        counts = Counts(
            pattern.n_rows, effective, self.sampled.n_distinct(pattern.responses[0], effective), grouped
        )
        smoother = Smoother(sums, self.design, self.statistics.centring, threads)
        return [
            SmoothedFit(learner, sums, smoother, column, counts, fixed, self.statistics.penalties)
            for column in range(len(pattern.responses))
        ]

    def _response(self, response: int, fit: Fit) -> ResponseResults:
        sampled = self.sampled
        terms = tuple(
            {
                term.name: _TermSolution(fit, sampled, term, place, predictor).results()
                for term, place in self.design.placed
            }
            for predictor in range(self.statistics.family.n_predictors)
        )
        return ResponseResults(
            fit.estimate,
            fit.penalties,
            goodness=Deferred(lambda: fit.goodness),
            uncertainty=Deferred(lambda: fit.draws.to_keep()),
            inverse=Deferred(lambda: fit.inverse),
            noise=Deferred(lambda: sampled.noise(response, fit)),
            terms=terms,
        )

    @cached_property
    def results(self) -> Results:
        statistics, sampled = self.statistics, self.sampled
        return Results(
            self.design,
            statistics.family,
            statistics.centring,
            tuple(self._response(response, fit) for response, fit in enumerate(self.fits)),
            statistics.n_rows,
            statistics.halflife,
            usual_weight=Deferred(sampled.usual_weight),
            resampling=self.fits[0].learner.resampling(sampled.grouped),
            novelty=Deferred(lambda: sampled.novelty),
        )

    @property
    def noises(self) -> tuple[np.ndarray, ...]:
        """Each response's, in units of its usual size."""
        pairs = zip(self.results.responses, self.fits, strict=True)
        return tuple(own.noise.get() / fit.noise_scale for own, fit in pairs)
