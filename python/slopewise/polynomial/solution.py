"""Solves a polynomial stream, and hands out the answers as ``PolynomialResults``."""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.data.frame import ModelFrame
from slopewise.families.scores import Validation
from slopewise.inference.noise import Noise, scaled
from slopewise.learners.digest import Mixture
from slopewise.learners.reservoir import SIZE
from slopewise.learners.stream import Stream
from slopewise.polynomial import linearity, solvers, tensors, tuning
from slopewise.polynomial.blending import NO_EVIDENCE, blend
from slopewise.polynomial.digest import Digest
from slopewise.polynomial.expansions import Features
from slopewise.polynomial.fit import Fit, Polynomial
from slopewise.polynomial.moments import FoldMoments
from slopewise.polynomial.plan import PolynomialPlan
from slopewise.polynomial.results import Linear, PolynomialResults
from slopewise.polynomial.rows import BufferedRows, gathered
from slopewise.polynomial.tuning import Choice, Problem
from slopewise.terms.design import Design

FEWEST_TO_RETEST = 500  # later rows, on which linearity is tested anew once the earlier ones are gone


def _as_tensors(fit: Fit) -> Polynomial:
    """The fit's polynomials as one."""
    rank, best = fit.principal.rank, fit.polynomials[0]
    zero, axes = np.zeros(rank), np.eye(rank)
    terms = [
        np.ravel(
            sum(
                own.weight * own.expansion.taylor(own.coefficients, zero, axes, order)
                for own in fit.polynomials
            )
        )
        for order in range(fit.degree + 1)
    ]
    kernel = replace(best.kernel, degree=fit.degree)
    return Polynomial(
        tensors.Tensors(rank, fit.degree), np.concatenate(terms), kernel, best.regularization, 1.0
    )


def _linearity(sample: ModelFrame, design: Design, grouped: bool, threads: int) -> tuple[float, float]:
    statistic, p_value = linearity.test(sample, design, grouped, threads)
    return statistic, p_value


class PolynomialSolution:
    """The ``fit`` is solved for when it is first needed, unless it is known already."""

    def __init__(
        self,
        plan: PolynomialPlan,
        stream: Stream[FoldMoments],
        linear: Linear,
        threads: int,
        fit: Fit | None = None,
    ) -> None:
        self.settings, self.design, self.grouped = plan.settings, stream.design, stream.grouped
        self.linear, self.threads, self.n_rows = linear, threads, stream.seen
        self._waiting, self._learned = BufferedRows(stream.buffer.frame), stream.statistics
        self._planner = plan.planner(stream, self._waiting, threads)
        self._problem: Problem | None = None
        self._fit = fit
        self.earlier = self._learned and self._learned.earlier
        self._mixture = Mixture(self.earlier.n_rows / self.n_rows if self.earlier else 0, self.n_rows)

    @cached_property
    def moments(self) -> FoldMoments | None:
        """Of all the rows, once the warm-up is over."""
        if self._learned and len(self._waiting):
            return self._learned.with_frames(self._waiting.frames(), self.threads)
        return self._learned

    @property
    def problem(self) -> Problem:
        if self._problem is None:
            if self.moments:
                self._problem = self._planner.primal(self.moments)
            elif self._fit and self._fit.solver == "dual":
                self._problem = self._planner.dual()
            else:
                self._problem = self._planner.solve()[0]
        return self._problem

    def settle(self, problem: Problem, choices: list[Choice]) -> Fit:
        """Takes these equations, and the kernels chosen for them, as the solution."""
        if self.settings.blends:
            fit = blend(problem, self.settings, choices, self.linear(), self.design)
        else:
            fit = Fit(problem.name, problem.principal, (Polynomial.of(problem, choices[0]),))
        self._problem, self._fit = problem, fit
        return fit

    @property
    def fit(self) -> Fit:
        if self._fit:
            return self._fit
        if self.moments:
            return self.settle(self.problem, solvers.choose(self.problem, self.settings))
        return self.settle(*self._planner.solve())

    @property
    def _sample(self) -> ModelFrame:
        """All the rows, or a sample of them, in their order."""
        return self.moments.sample.rows if self.moments else gathered(self._waiting, SIZE)

    @cached_property
    def _residuals(self) -> np.ndarray:
        """Out of sample, for each row of the problem's frame."""
        if self.fit.residuals is not None:
            return self.fit.residuals
        (own,) = self.fit.polynomials
        tuning.require_judgeable(self.problem, "an interval")
        return self.problem.residuals(own.kernel, own.regularization)

    @property
    def _optimism(self) -> float:
        """That of the linear fit's left-out residuals, as far as it is in the blend."""
        return (
            self.linear().responses[0].noise.get().optimism ** (1 - self.fit.share)
            if self.fit.share < 1
            else 1.0
        )

    def rmse(self) -> float:
        later = np.square(self._residuals).sum() / max(len(self._residuals), 1)
        earlier, share = self.earlier.mean_square if self.earlier else 0, self._mixture.share
        return float(np.sqrt(share * earlier + (1 - share) * later if len(self._residuals) else earlier))

    def left_out_residuals(self, responses: np.ndarray) -> np.ndarray | None:
        return self._residuals if np.array_equal(self.problem.frame.response, responses) else None

    def _validation(self) -> Validation:
        if not self.fit.polynomials:
            return self.linear().responses[0].validation.get()
        if self.earlier:
            linear = self.linear().responses[0].validation.get()
            variance = ((linear.rmse or 0) * (linear.rpd or 0)) ** 2
        else:
            variance = float(self.problem.frame.response.var())
        bias = -float(self._residuals.mean()) if len(self._residuals) else None
        found = Validation.of_errors((self._optimism * self.rmse()) ** 2, bias, variance)
        return replace(
            found, method="groups, each left out in turn" if self.grouped else "rows, each left out in turn"
        )

    def _noise(self) -> Noise:
        values, linear, frame = self._optimism * self._residuals, self.linear(), self.problem.frame
        found = linear.responses[0].worth.get()
        worth = found.n_rows
        if self.earlier and self._mixture.share > 0.5:
            scale = self.earlier.noise_scale
            values = values / scale.at(frame.features) if scale else values
        else:
            slopes = self.design.map_to(linear.design) @ linear.responses[0].coefficients
            scale, values = scaled(frame.features, self.design.places, slopes, values, min(worth, len(frame)))
        if self.earlier:
            values = self._mixture.of_values(self.earlier.residuals, values)
        return Noise(np.sort(values), scale, worth, drift=found.wandering)

    def _effective_dimension(self) -> float:
        fit, total = self.fit, 0.0
        for own in fit.polynomials:
            spectral = self.problem.effective_dimension(own.kernel, own.regularization)
            total += fit.share * own.weight * (spectral + fit.principal.standardized)
        if fit.share < 1:
            total += (1 - fit.share) * self.linear().responses[0].goodness.get().total_edf
        return total

    @cached_property
    def linearity(self) -> Deferred[tuple[float, float]]:
        if self.earlier and len(self._sample) < FEWEST_TO_RETEST:
            return self.earlier.linearity
        return Deferred(partial(_linearity, self._sample, self.design, self.grouped, self.threads))

    def _mean(self) -> np.ndarray:
        sample, share = self._sample, self._mixture.share
        if not self.earlier:
            return sample.shares @ sample.features
        if not len(sample):
            return self.earlier.mean
        return share * self.earlier.mean + (1 - share) * sample.shares @ sample.features

    @property
    def _features(self) -> Features | None:
        """What the best polynomial was solved in."""
        expansion = self.fit.polynomials[0].expansion if self.fit.polynomials else None
        assert expansion is None or isinstance(expansion, Features)
        return expansion

    def _exposure(self) -> str | None:
        """The coefficients are moments of the rows. Given enough of them, the rows can be solved for."""
        fit, features = self.fit, self._features
        if not features or fit.degree == 1:
            return None
        rank = fit.principal.rank
        n_curved = math.comb(rank + fit.degree, fit.degree) - rank - 1
        if not features.holds_rows:
            n_curved = min(n_curved, features.size)
        n_covariances = rank * (rank + 1) // 2
        n_distinct = self.n_rows if self.moments else self.problem.n_distinct
        if n_curved + n_covariances >= n_distinct * rank:
            needed = (n_curved + n_covariances) // rank + 1
            return (
                f"a polynomial of degree {fit.degree} in {rank} scores gives its rows away "
                f"unless it has {needed:,} or more, and this one has {n_distinct:,}"
            )
        if features.holds_rows and rank**fit.degree > tensors.LARGEST:
            return (
                f"a polynomial of degree {fit.degree} in {rank} scores is too large to save as coefficients"
            )
        return None

    def results(self) -> PolynomialResults:
        fit, features, exposure = self.fit, self._features, self._exposure()
        method = fit.solver
        if features and fit.solver != "dual":
            method = features.describe(fit.principal, fit.polynomials[0].kernel)
        polynomials = fit.polynomials
        if features and features.holds_rows and not exposure:
            polynomials = (_as_tensors(fit),)
        return PolynomialResults(
            self.design,
            self.settings,
            self.n_rows,
            replace(fit, polynomials=polynomials, residuals=None, evidence=None),
            len(fit.polynomials),
            method,
            exposure,
            noise=Deferred(self._noise),
            validation=Deferred(self._validation),
            effective_dimension=Deferred(self._effective_dimension),
            linearity=self.linearity,
            mean=Deferred(self._mean),
        )

    def digest(self, results: PolynomialResults) -> Digest:
        """Of the sample of a stream that is past its warm-up."""
        fit = self.fit
        if self.settings.blends and fit.evidence is None:
            choices = solvers.choose(self.problem, self.settings)
            fit = blend(self.problem, self.settings, choices, self.linear(), self.design)
        try:
            noise, rmse = results.noise.get(), self.rmse()
        except ValueError:
            noise, rmse = Noise(np.empty(0)), 0.0
        return Digest(
            self.n_rows,
            self.problem.n_clusters / self.n_rows,
            noise.values,
            noise.scale,
            rmse**2,
            NO_EVIDENCE if fit.evidence is None else fit.evidence,
            fit.span,
            fit.reach,
            results.mean.get(),
            results.linearity,
        )
