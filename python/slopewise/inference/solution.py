"""Solves a stream's statistics, and hands out the answers as ``Results``."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.base.threads import serial_blas
from slopewise.inference.dependence import Counts
from slopewise.inference.finding import Finding
from slopewise.inference.fits import Fit, SmoothedFit, UnsmoothedFit
from slopewise.inference.intervals import Estimates, Uncertainty, independent_maxima
from slopewise.inference.noise import Noise
from slopewise.inference.outside import Specimens
from slopewise.inference.random_effects import Absorption
from slopewise.inference.results import ResponseResults, Results, TermResults, among_unknowns
from slopewise.inference.sampled import Sampled
from slopewise.inference.validation import CrossValidation
from slopewise.learners.curve_model import CurveModel
from slopewise.learners.digest import Digest
from slopewise.learners.filling import Filling, Trial
from slopewise.learners.forgetting import effective_rows
from slopewise.learners.mixed import Mixed
from slopewise.learners.statistics import Pattern, SufficientStatistics
from slopewise.smoothing.smoother import Smoother
from slopewise.smoothing.variance import fitted_variance
from slopewise.terms.base import Contrast, Term
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties

NO_GAPS, NO_SPECIMENS = Filling(), Specimens()


class _TermSolution:
    """The inference on one term in one predictor."""

    def __init__(self, fit: Fit, sampled: Sampled, term: Term, features: slice, predictor: int) -> None:
        self.fit, self.sampled, self.term, self.features = fit, sampled, term, features
        self.place = among_unknowns(features, predictor, sampled.design)

    @cached_property
    def _is_reproduced(self) -> bool:
        """Whether other terms reproduce this one, so that only the penalties would share out their effect."""
        design = self.sampled.design
        if len(design.terms) == 1 or self.term.is_random:
            return False
        features = np.flatnonzero(~design.references)
        own = (features >= self.features.start) & (features < self.features.stop)
        return self.term.is_reproduced(self.fit.reproduced(features, own))

    def _identified(self) -> None:
        _ = self.fit.uncertainty
        self.sampled.check_for_intervals()
        if not self.term.is_known(self.fit.known[self.place]) or self._is_reproduced:
            raise ValueError(
                f"term {self.term.name!r} is constant or collinear with others, so it has no interval"
            )

    def _estimates(self, contrast: Contrast, uncertainty: Uncertainty) -> Estimates:
        self._identified()
        found = Estimates.of(contrast, self.fit.estimate, uncertainty, self.place)
        return replace(found, is_centred=self.term.axis is None)

    def _maxima(self) -> np.ndarray:
        if self.term.is_random:
            return independent_maxima(len(self.term.labels))
        return self._estimates(self.term.contrast(), self.fit.uncertainty).maxima()

    @cached_property
    def _tested(self) -> Estimates:
        contrast = self.term.test_contrast(partial(self.sampled.covariance, self.features))
        return self._estimates(
            contrast, self.fit.uncertainty if self.term.is_tested_jointly else self.fit.test_uncertainty
        )

    def _finding(self) -> Finding | None:
        return (
            Finding.of(self.term, self._tested, self.sampled.covariance(self.features))
            if self.term.curve is self.term
            else None
        )

    def _test(self) -> tuple[float, float]:
        if self.term.is_random and self.fit.random:
            return self.fit.random.test
        if self.term.is_tested_jointly:
            found = self._tested.joint_test(self.fit.most_dof(self.place))
        else:
            found = self._tested.test()
        return found.statistic, found.p_value

    def results(self) -> TermResults:
        blindness = Deferred(lambda: self.fit.blindness(self.place) if self.term.size else None)
        return TermResults(
            Deferred(self._identified),
            Deferred(self._maxima),
            Deferred(self._test),
            blindness,
            Deferred(self._finding),
        )


class Solution:
    """Each response's fit. ``fixed`` are the penalties that are not to be chosen.

    A fit that has yet to converge says which coefficients its loss was ``expanded_at``.
    """

    @serial_blas
    def __init__(
        self,
        statistics: SufficientStatistics,
        design: Design,
        fixed: Penalties,
        threads: int,
        filling: Filling = NO_GAPS,
        expanded_at: np.ndarray | None = None,
        specimens: Specimens = NO_SPECIMENS,
    ) -> None:
        if statistics.totals is not None:
            design = design.centred(statistics.totals[:-1] / statistics.totals[-1])
        self.statistics, self.design, self.filling, self.expanded_at = (
            statistics,
            design,
            filling,
            expanded_at,
        )
        self.specimens = specimens
        self.sampled = Sampled(
            statistics, design, threads, bool(filling.weighed_at) and not filling.has_weights
        )
        fits: dict[int, Fit] = {}
        for pattern in statistics.patterns:
            fits.update(zip(pattern.responses, self._fits(pattern, fixed, threads), strict=True))
        self.fits = [fits[response] for response in sorted(fits)]

    def _fits(self, pattern: Pattern, fixed: Penalties, threads: int) -> list[Fit]:
        if not pattern.n_rows:
            raise ValueError(f"response {pattern.responses[0]} has no values yet")
        learner, n_groupings = pattern.learner, self.statistics.clustering.n_groupings
        effective = effective_rows(pattern.n_rows, self.statistics.halflife)
        if not (sums := learner.sums):
            return [UnsmoothedFit(learner, Counts(pattern.n_rows, effective, effective, n_groupings))]
        distinct, earlier = self.sampled.n_distinct(pattern.responses[0], effective), self.statistics.earlier
        counts = Counts(
            pattern.n_rows,
            effective,
            distinct,
            n_groupings,
            earlier.design_effect if earlier else 1.0,
            self.filling.inflation(sums.tally.weight),
            earlier.heeded if earlier else 1.0,
            earlier.local if earlier else (),
        )
        if mixed := learner.mixed:
            count = len(pattern.responses)
            each = [mixed.selected([column]) for column in range(count)] if count > 1 else [mixed]
            return [self._mixed_fit(own, counts, fixed, threads) for own in each]
        smoother = Smoother(sums, self.design, self.statistics.centring, threads)
        return [
            SmoothedFit(
                learner, sums, smoother, column, counts, fixed, self.statistics.penalties, self.expanded_at
            )
            for column in range(len(pattern.responses))
        ]

    def _mixed_fit(self, learner: Mixed, counts: Counts, fixed: Penalties, threads: int) -> Fit:
        smoother_of = partial(
            Smoother, design=self.design, centring=self.statistics.centring, threads=threads
        )
        converged, levels = self.statistics.penalties, learner.level_sums
        variance = fitted_variance(learner.sums, levels, smoother_of, converged or fixed)
        blocks = learner.absorbed(variance.ratio)
        absorption, smoother = Absorption(blocks, levels, variance), smoother_of(blocks.sums)
        return SmoothedFit(
            blocks, blocks.sums, smoother, 0, counts, fixed, converged, self.expanded_at, absorption
        )

    def cross_validation(self, response: int) -> CrossValidation:
        if not isinstance(fit := self.fits[response], SmoothedFit):
            raise ValueError("kernel steps keep no sums to cross-validate; use step=None")
        return CrossValidation(fit, self.sampled, response)

    def _response(self, response: int, fit: Fit) -> ResponseResults:
        sampled = self.sampled
        folds = cache(partial(self.cross_validation, response))

        def noise() -> Noise:
            return sampled.noise(response, fit, folds().optimism if fit.penalties else 1.0)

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
            worth=Deferred(lambda: fit.worth),
            uncertainty=Deferred(lambda: fit.uncertainty.anonymised()),
            inverse=Deferred(lambda: fit.inverse),
            noise=Deferred(noise),
            validation=Deferred(lambda: folds().validation),
            terms=terms,
            random=fit.random,
            borrowed_variances=Deferred(
                lambda: (
                    fit.absorption.borrowed_variances(fit.uncertainty.factor)
                    if fit.absorption
                    else np.empty(0)
                )
            ),
        )

    @cached_property
    @serial_blas
    def results(self) -> Results:
        if not all(np.isfinite(fit.estimate).all() for fit in self.fits):
            raise ValueError("the fit overflowed: rescale X, y or the weights")
        statistics, sampled = self.statistics, self.sampled
        return Results(
            self.design,
            statistics.family,
            statistics.centring,
            tuple(self._response(response, fit) for response, fit in enumerate(self.fits)),
            statistics.n_rows,
            statistics.halflife,
            usual_weight=Deferred(sampled.usual_weight),
            novelty=Deferred(lambda: sampled.novelty),
            outside=Deferred(lambda: self.specimens.outside(self.design, sampled.threads)),
            profiles=Deferred(sampled.profiles),
            curve_models=Deferred(self._curve_models),
            filled=(self.filling.n_curves, self.filling.n_readings),
            n_given_up=statistics.n_rows - max(pattern.n_rows for pattern in statistics.patterns)
            if statistics.unsampled
            else 0,
            events=statistics.events,
        )

    @cached_property
    def lasting_filling(self) -> Filling:
        return self.filling.lasting(self.design, self.sampled.frame)

    def _curve_models(self) -> dict[str, CurveModel]:
        return {name: model.steadied() for name, model in self.lasting_filling.models.items()}

    @property
    def trial(self) -> Trial:
        variances = [fit.goodness.error_variance for fit in self.fits]
        return Trial(
            self.design, self.results.coefficients, np.repeat(variances, self.statistics.family.n_predictors)
        )

    def digest(self, kept: Sampled) -> Digest:
        """Of the sample, for the same rows in the design in which they are ``kept``."""
        pairs = zip((own.noise.get() for own in self.results.responses), self.fits, strict=True)
        noises = [replace(noise, values=noise.values / fit.noise_scale) for noise, fit in pairs]
        digest = self.sampled.digest(noises, min(fit.lasting_effect for fit in self.fits), kept)
        if not self.statistics.family.is_least_squares:
            with suppress(ValueError):
                digest = replace(digest, validation=self.results.responses[0].validation.get())
        return replace(
            digest, local=self.fits[0].local, heeded=float(np.mean([fit.heeded for fit in self.fits]))
        )
