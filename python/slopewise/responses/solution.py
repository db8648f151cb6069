"""Solves the sums of a response curve's stream, and hands out the answers as ``CurveResults``."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.base.threads import serial_blas
from slopewise.data.sources import ArraySource
from slopewise.families.scores import Validation
from slopewise.inference.dependence import Counts
from slopewise.inference.fits import describe, refuse_if_worthless, refuse_too_few
from slopewise.inference.results import RowsWorth
from slopewise.inference.sampled import Sampled
from slopewise.learners.filling import Filling
from slopewise.learners.forgetting import effective_rows
from slopewise.learners.held_rows import HeldRows
from slopewise.learners.sums import Sums
from slopewise.responses.covariance import Covariance, CurveUncertainty
from slopewise.responses.dependence import Dependence
from slopewise.responses.envelope import Envelope
from slopewise.responses.equations import Equations
from slopewise.responses.gaps import Unread
from slopewise.responses.layout import Layout
from slopewise.responses.predictor import Predictor
from slopewise.responses.reach import Coupling
from slopewise.responses.results import CurveResults
from slopewise.responses.smoother import Smoother
from slopewise.responses.statistics import CurveStatistics
from slopewise.responses.subjects import Split, working_ratio
from slopewise.smoothing.smoother import unexplained_shares
from slopewise.terms.design import Design
from slopewise.terms.response import parted


class Sample(NamedTuple):
    """Whole ``rows``, with their gaps; and the envelopes of ``earlier`` ones that a file left out."""

    rows: HeldRows | None
    earlier: list[Envelope]
    unread: Unread


class _Errors(NamedTuple):
    """Each mode's sum of squared residuals: in the fit, and with each run ``left_out``.

    The share ``common`` of the first is common to the rows of a run, of which there are ``n_runs``.
    """

    fitted: np.ndarray
    left_out: np.ndarray
    bias: float
    common: float
    n_runs: int


class CurveSolution:
    @serial_blas
    def __init__(
        self, statistics: CurveStatistics, design: Design, filling: Filling, sample: Sample, threads: int
    ) -> None:
        (self.design, self.response), self.statistics = parted(design), statistics.inner
        self.filling, self.sample, self.threads, self.doubt = filling, sample, threads, statistics.doubt
        if (totals := self.statistics.totals) is not None:
            self.design = self.design.centred(totals[:-1] / totals[-1])
        self.learner = learner = statistics.learner
        self.effective = effective_rows(self.statistics.n_rows, self.statistics.halflife)
        self.sampled = Sampled(self.statistics, self.design, threads)
        self.distinct = self.sampled.n_distinct(0, self.effective)
        if mixed := learner.mixed:
            self.ratio = working_ratio(mixed, self._equations)
            learner = mixed.absorbed(self.ratio)
        assert learner.sums
        self.equations = equations = self._equations(learner.sums)
        self.counts = Counts(
            self.statistics.n_rows,
            self.effective,
            self.distinct,
            self.statistics.clustering.n_groupings,
            inflation=filling.inflation(learner.sums.tally.weight),
        )
        roughness = self.response.modes.roughness
        couplings = [Coupling.of(own, equations, self.response) for own in equations.blocks if own.is_coupled]
        self.layout = Layout(equations, couplings, self.response)
        self.dependence = Dependence(equations, learner.ways, self.counts, roughness)
        self.smoother = Smoother(self.dependence, couplings, self.response)

    def _equations(self, sums: Sums) -> Equations:
        n_rows = min(sums.tally.effective_rows / self.effective, 1) * self.distinct
        return Equations.of(sums, self.design, self.statistics.centring, self.response.modes.vectors, n_rows)

    @cached_property
    def _predictor(self) -> Predictor:
        equations, best, random = self.equations, self.smoother.best, None
        if mixed := self.learner.mixed:
            split = Split.of(mixed, equations, best.coefficients, self.ratio)
            random = split.curves(mixed, self.response.modes.vectors)
        coefficients = self.layout.coefficients(best.solution, self.smoother.smoothed_mean(self.layout.mean))
        inverse, weight = best.mean_inverse(self.smoother.noise), equations.lift[0, 0] ** -2
        leverages = self.layout.lift @ inverse @ self.layout.lift.T * weight / equations.n_rows
        leverages[0, 0] += 1
        leverages /= 1 + np.vdot(inverse, equations.gram) / equations.n_rows
        models = Deferred(lambda: {name: own.steadied() for name, own in self.lasting_filling.models.items()})
        means = equations.means[: self.design.size]
        return Predictor(
            self.design, self.response, means, coefficients, self.layout.slopes, leverages, random, models
        )

    @cached_property
    def lasting_filling(self) -> Filling:
        return self.filling.lasting(self.design, self.sampled.frame)

    def _refuse_if_too_few(self) -> None:
        worth = self.smoother.worth
        self.sample.unread.check(self.counts.rows, self.response.grid)
        refuse_too_few(worth.ways[0].clusters.count, self.counts, None)
        refuse_if_worthless(self.equations.n_rows / worth.design_effect, self.counts.rows)
        needed = 5 + sum(len(block.roughness) for block in self.equations.blocks if not block.smoothness)
        if self.counts.rows < needed:
            raise ValueError(f"for this model, intervals need at least {needed} rows; got {self.counts.rows}")

    @serial_blas
    def _uncertainty(self) -> CurveUncertainty:
        self._refuse_if_too_few()
        modes, doubt = self.response.modes.vectors, self.doubt
        if doubt is not None:
            doubt = modes.T @ doubt @ modes * self.equations.lift[0, 0] ** 2
        return Covariance(self.smoother, self.dependence, self.layout, doubt).uncertainty()

    def _unidentified(self) -> list[str]:
        """Terms that are constant, or that others repeat, so that only priors share out their effect."""
        equations, found = self.equations, []
        for term in (own for own in self.design.terms if not own.is_random):
            blocks = [block for block in equations.blocks if block.term is term]
            is_own = np.isin(
                np.arange(len(equations.gram)), np.r_[(0, *(block.span for block in blocks))][1:]
            )
            if not blocks or len(blocks) < len(term.covariates):
                found.append(term.name)
            elif equations.n_rows >= 2 * len(is_own) or not any(own.smoothness for own in equations.blocks):
                found += [term.name] * term.is_reproduced(unexplained_shares(equations.gram, is_own) < 1e-9)
        return found

    # Errors on new rows

    @cached_property
    def _errors(self) -> _Errors:
        equations, best, way = self.equations, self.smoother.best, self.smoother.worth.ways[0]
        if len(way.clusters) < 3:
            raise ValueError(
                f"cross-validation needs at least 3 rows, or groups; the model has {len(way.clusters)}"
            )
        starts = way.clusters.run_starts(self.smoother.worth.length)
        runs = self.dependence.moments[way.place].in_runs(starts)
        moves, fitted = best.moves(runs).coefficients, equations.residual_squares(best.coefficients)
        if self.learner.mixed:  # a new level's errors hold its curve, which was taken out of those sums
            runs = equations.moments(self.learner.ways[0])
            residual = equations.residual_contrast(best.coefficients)
            fitted = np.einsum("ij,ij->j", self._sums.matrix @ residual, residual)
        scores, pulls = runs.scores(best.coefficients), runs.grams @ moves
        left_out = fitted + np.einsum("bik,bik->k", moves, 2 * scores + pulls)
        constant = equations.lift[0, 0]
        mean_error = (scores + pulls)[:, 0].sum(0) / constant / self._sums.tally.weight
        modes, shares = self.layout.modes_at_nodes
        between = (scores[:, 0] ** 2 / runs.grams[:, 0, :1].clip(1e-300)).sum() / fitted.sum()
        by_chance = len(scores) / equations.n_rows
        common = (between - by_chance) / (1 - by_chance) if by_chance < 0.9 else 0.0
        return _Errors(fitted, left_out, -float(shares @ modes @ mean_error), max(common, 0), len(scores))

    @property
    def _sums(self) -> Sums:
        assert self.learner.sums
        return self.learner.sums

    def _left_out(self, residuals: np.ndarray) -> np.ndarray:
        """Residual curves, with each mode as large as it is when its run is left out."""
        errors = self._errors
        added = self.response.scores(residuals) * (np.sqrt(errors.left_out.clip(0) / errors.fitted) - 1)
        return residuals + self.response.of_scores(added)

    @cached_property
    def _residuals(self) -> list[np.ndarray]:
        """Of the sample, as a mean new row would have them: of any level, and then of a known one."""
        rows, predictor = self.sample.rows, self._predictor
        if not rows:
            return [np.empty((0, len(self.response.columns)))] * (1 + bool(predictor.random))
        source = ArraySource(rows.values, mixed=True)
        features, curves, _ = predictor.predicted(source, self.threads)
        stretches = np.sqrt(predictor.stretches(features))[:, None]
        found = [self._left_out(rows.responses - curves) * stretches]
        if random := predictor.random:
            leverages = (rows.weights * random.leverages[predictor.levels(source)[1]]).clip(max=0.9)
            found.append(
                (rows.responses - predictor.with_levels(curves, source)) / np.sqrt(1 - leverages)[:, None]
            )
        return found

    @serial_blas
    def _envelopes(self) -> list[Envelope]:
        refuse_if_worthless(self.equations.n_rows / self.smoother.worth.design_effect, self.counts.rows)
        errors, found = self._errors, []
        for place, residuals in enumerate(self._residuals):
            worth = 1 / (1 / max(len(residuals), 1) + (place == 0) * errors.common**2 / errors.n_runs)
            earlier = self.sample.earlier[place] if self.sample.earlier else None
            found.append(Envelope.of(residuals, worth, self.counts.rows, earlier))
        return found

    @serial_blas
    def _validation(self) -> Validation:
        errors, sums, shares = self._errors, self._sums, self.response.grid.weights
        size, weight = self.design.size, sums.tally.weight
        totals = sums.matrix[0, size:] @ self.response.modes.vectors
        modes = self.response.modes.vectors
        variance = (np.vdot(sums.matrix[size:, size:] @ modes, modes) - totals @ totals / weight) / weight
        mean_square = errors.left_out.sum() / weight
        if self.sample.unread.n_curves or not self.response.is_whole:
            # The sums lack what the basis leaves of the curves, or hold stand-ins for their gaps.
            beyond = self._beyond_basis(mean_square)
            mean_square, variance = mean_square + beyond, variance + beyond
        found = Validation.of_errors(
            mean_square / shares.sum(), errors.bias / shares.sum(), variance / shares.sum()
        )
        method = f"{errors.n_runs} " + describe(self.smoother.worth.ways[0]).split(" ", 1)[1]
        return Validation(**found.figures, method=f"each of {method} left out")

    def _beyond_basis(self, in_sums: float) -> float:
        residuals, shares = self._residuals[0], self.response.grid.weights
        if self.sample.unread.n_curves or self.sample.earlier:
            return float(self.results.envelopes.get()[0].variances @ shares - in_sums)
        return float(
            (residuals**2 @ shares).mean() - np.square(self.response.scores(residuals)).sum(1).mean()
        )

    @cached_property
    @serial_blas
    def results(self) -> CurveResults:
        smoother, worth, size = self.smoother, self.smoother.worth, self.design.size
        if not np.isfinite(self._predictor.coefficients).all():
            raise ValueError("the fit overflowed: rescale X, Y or the weights")
        edf = dict.fromkeys((term.name for term in self.design.terms), 0.0)
        for block in self.equations.blocks:
            edf[block.term.name] += float(smoother.best.edf[block.span].sum())
        if (term := self.design.random) and (random := self._predictor.random):
            edf[term.name] = float(random.pulls.sum())
        moments = self._sums.gram / self._sums.tally.weight
        return CurveResults(
            self._predictor,
            self.counts.rows,
            self.statistics.halflife,
            edf,
            moments - np.outer(moments[0, :size], moments[0, :size]),
            RowsWorth(
                self.equations.n_rows / worth.design_effect,
                "jackknife over " + " and ".join(map(describe, worth.ways)),
                unjudged=tuple(len(way.clusters) for way in worth.unjudged),
            ),
            Deferred(self._unidentified),
            Deferred(self._uncertainty),
            Deferred(self._envelopes),
            Deferred(self._validation),
            (
                self.filling.n_curves + self.sample.unread.n_curves,
                self.filling.n_readings + int(np.sum(self.sample.unread.counts)),
            ),
        )
