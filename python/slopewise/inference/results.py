"""A fitted linear model. It holds no row, and it alone serves predictions, bands, tests and plots."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from slopewise.base.deferred import Deferred
from slopewise.base.limits import MAX_COVARIANCE
from slopewise.base.schema import tagged
from slopewise.base.threads import serial_blas
from slopewise.data.frame import ColumnBlock, Slab, Survey, fill, runs
from slopewise.data.sources import Source
from slopewise.families.base import Family
from slopewise.families.scores import Validation
from slopewise.inference.blindness import Blindness
from slopewise.inference.finding import Finding
from slopewise.inference.intervals import Band, Estimates, Interval, Region, TestResult, Uncertainty
from slopewise.inference.noise import Noise
from slopewise.inference.novelty import Novelty
from slopewise.inference.outside import Outside
from slopewise.inference.random_effects import RandomEffects
from slopewise.learners.curve_model import CurveModel
from slopewise.learners.filling import corrections, filled_features
from slopewise.terms.base import Asked, Contrast, Term
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties


@tagged("goodness")
@dataclass(frozen=True)
class Goodness:
    """Each penalty block's effective degrees of freedom, the number of unpenalised ones, and R².

    That is on the training rows. ``curvature`` is the mean of a robust loss's, and 1 under any other. An
    average row's error has the ``error_variance``, on the scale of the predictor.
    """

    edf: dict[str, float]
    n_unpenalised: int
    r_squared: float | None
    curvature: float = 1.0
    error_variance: float = 1.0

    @property
    def total_edf(self) -> float:
        return self.n_unpenalised + sum(self.edf.values())


@tagged("worth")
@dataclass(frozen=True)
class RowsWorth:
    """So many independent rows, and a few words on the ``resampling``.

    Residuals cycle with a ``period`` in rows, which is infinite if they drift; the share ``wandering`` of
    their variance then lies between long runs, and a trend in them has this ``heading``. ``unjudged`` counts
    the groups of any grouping that matters, but has too few of them to resample.
    """

    n_rows: float
    resampling: str
    period: float | None = None
    wandering: float = 0.0
    heading: float = 0.0
    unjudged: tuple[int, ...] = ()

    @property
    def allowance(self) -> np.ndarray:
        """Added to the limits of a new response, since the trend may go on, or may not."""
        return np.sort([self.heading, 0])


@tagged("results.term")
@dataclass(frozen=True, eq=False)
class TermResults:
    """One term in one predictor. ``identified`` refuses if it has no interval.

    ``maxima`` are those of ``Estimates`` for its slope.
    """

    identified: Deferred[None]
    maxima: Deferred[np.ndarray]
    test: Deferred[tuple[float, float]]
    blindness: Deferred[Blindness | None]
    finding: Deferred[Finding | None]


@tagged("results.response")
@dataclass(frozen=True, eq=False)
class ResponseResults:
    """``coefficients`` has each predictor's in turn, and ``terms`` has each predictor's terms by name.

    ``inverse`` is that of the penalised Gram matrix. ``random`` intercepts have ``borrowed_variances`` too,
    from the coefficients' errors.
    """

    coefficients: np.ndarray
    penalties: Penalties
    goodness: Deferred[Goodness]
    worth: Deferred[RowsWorth]
    uncertainty: Deferred[Uncertainty]
    inverse: Deferred[np.ndarray]
    noise: Deferred[Noise]
    validation: Deferred[Validation]
    terms: tuple[dict[str, TermResults], ...]
    random: RandomEffects | None
    borrowed_variances: Deferred[np.ndarray]


@tagged("results.linear")
@dataclass(frozen=True, eq=False)
class Results:
    """An output is one linear predictor: a response, or a class's contrast with the first class.

    Coefficients are for features and responses less ``centring``. A new row has ``usual_weight``. So many
    curves had so many readings ``filled``, and ``n_given_up`` rows were lost when learning started anew.
    ``profiles`` are the mean and the standard deviation of each curve. ``events`` are what the family counts.
    """

    design: Design
    family: Family
    centring: np.ndarray
    responses: tuple[ResponseResults, ...]
    n_rows: int
    halflife: float | None
    usual_weight: Deferred[float]
    novelty: Deferred[Novelty]
    outside: Deferred[Outside]
    profiles: Deferred[dict[str, np.ndarray]]
    curve_models: Deferred[dict[str, CurveModel]]
    filled: tuple[int, int]
    n_given_up: int
    events: np.ndarray | None

    @cached_property
    def coefficients(self) -> np.ndarray:
        """A column for each output."""
        return np.vstack([own.coefficients.reshape(-1, self.design.size) for own in self.responses]).T

    @property
    def feature_centring(self) -> np.ndarray:
        return self.centring[: self.design.size]

    @cached_property
    def levels(self) -> np.ndarray:
        """What was taken off each output's response."""
        return np.repeat(self.centring[self.design.size :], self.family.n_predictors)

    @cached_property
    def intercepts(self) -> np.ndarray:
        return self.coefficients[0] + self.levels - self.feature_centring @ self.coefficients

    def response_of(self, output: int) -> ResponseResults:
        return self.responses[output // self.family.n_predictors]

    def slopes(self, name: Asked, at: np.ndarray | None = None) -> np.ndarray:
        """A term's slope for each output, one a row."""
        term, place = self.design.find(name)
        slopes = term.contrast(at) @ self.coefficients[place]
        return (self._of_levels(term.numbers)[0] if term.is_random else slopes).T

    def _of_levels(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        effects, variances = zip(*(own.random.at(keys) for own in self.responses if own.random), strict=True)
        return np.hstack(effects), np.hstack(variances)

    def random_parts(self, source: Source, rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Each row's random intercept in each output, and its variance."""
        if term := self.design.random:
            return self._of_levels(term.clusters(source, False, rows))
        nothing = np.zeros((len(range(source.shape[0])[rows]), len(self.intercepts)))
        return nothing, nothing

    def _random_estimates(self, term: Term, output: int) -> Estimates:
        response, predictor = self.response_of(output), output % self.family.n_predictors
        assert response.random
        effects, variances = (own[:, output] for own in self._of_levels(term.numbers))
        variances = (
            variances
            + response.random.spread(response.borrowed_variances.get(), term.numbers, 0.0)[:, predictor]
        )
        maxima, unrelated = self._term(term.name, output).maxima.get, np.zeros((len(effects), 1))
        return Estimates(effects, effects, unrelated, response.uncertainty.get(), slice(1), maxima, variances)

    def _term(self, name: Asked, output: int) -> TermResults:
        predictor = output % self.family.n_predictors
        return self.response_of(output).terms[predictor][self.design.find(name)[0].name]

    def check_identified(self, name: Asked, output: int) -> None:
        self._term(name, output).identified.get()

    def estimates(self, name: Asked, output: int, contrast: Contrast | None = None) -> Estimates:
        """A contrast of one term's coefficients: by default, its slope."""
        (term, features), own, response = (
            self.design.find(name),
            self._term(name, output),
            self.response_of(output),
        )
        own.identified.get()
        if term.is_random:
            return self._random_estimates(term, output)
        place = among_unknowns(features, output % self.family.n_predictors, self.design)
        uncertainty = response.uncertainty.get()
        known_maxima = own.maxima.get if contrast is None and term in self.design.terms else None
        contrast = term.contrast() if contrast is None else contrast
        found = Estimates.of(contrast, response.coefficients, uncertainty, place, known_maxima)
        return replace(found, is_centred=term.axis is None)

    def band(
        self,
        name: Asked,
        output: int,
        at: np.ndarray | None,
        level: float,
        simultaneous: bool,
        method: str,
    ) -> Band:
        term = self.design.find(name)[0]
        estimates = self.estimates(name, output, None if at is None else term.contrast(at))
        lower, upper = estimates.limits(level, simultaneous, method)
        return Band(term.positions if at is None else term.shown(at), estimates.estimate, lower, upper)

    def effect(
        self, name: Asked, output: int, contrast: Contrast, level: float, strict: bool = True
    ) -> Interval:
        """What the data can hardly tell is refused if ``strict``, and else gets a wide interval."""
        estimates = self.estimates(name, output, contrast)
        if blindness := self._term(name, output).blindness.get():
            unseen = blindness.unseen_variances(estimates.contrast, strict)
            estimates = replace(estimates, unseen_variances=unseen)
        values = estimates.estimate, *estimates.limits(level)
        return Interval(*(own.item() if len(own) == 1 else own for own in values))

    def regions(self, name: Asked, output: int, level: float) -> list[Region]:
        term = self.design.find(name)[0]
        if not (term.curve and term.axis):
            raise ValueError(f"term {term.name!r} is not a curve, so it has no regions")
        signs = self.band(name, output, None, level, True, "se").signs
        return [
            Region(
                start, stop, self.effect(name, output, term.effect_contrast(start, stop), level, strict=False)
            )
            for start, stop in term.axis.stretches(signs)
        ]

    def covariance(self, name: Asked, output: int, at: np.ndarray | None) -> np.ndarray:
        estimates = self.estimates(
            name, output, None if at is None else self.design.find(name)[0].contrast(at)
        )
        if len(estimates.estimate) > MAX_COVARIANCE:
            raise ValueError(f"a covariance is for up to {MAX_COVARIANCE:,} points; give some with at=")
        errors = estimates.contrast @ estimates.factor.T
        return errors @ errors.T + np.diag(np.zeros(len(errors)) + estimates.unseen_variances)

    def contrasts(
        self, output: int, differences: np.ndarray, sources: tuple[Source, Source], level: float
    ) -> Interval:
        """Of an output's predictor, between two sources' rows, whose features have these differences."""
        response, predictor = self.response_of(output), output % self.family.n_predictors
        place, unseen = (
            among_unknowns(slice(0, self.design.size), predictor, self.design),
            np.zeros(len(differences)),
        )
        moved = [(term, own) for term, own in self.design.placed if differences[:, own].any()]
        for term, features in moved:
            self._term(term.name, output).identified.get()
            if blindness := self._term(term.name, output).blindness.get():
                unseen += blindness.unseen_variances(differences[:, features], strict=False)
        found = Estimates.of(differences, response.coefficients, response.uncertainty.get(), place)
        if random := self.design.random:
            keys = [random.clusters(own, False) for own in sources]
            (first, doubt), (second, other_doubt) = (
                [own[:, output] for own in self._of_levels(each)] for each in keys
            )
            found = replace(
                found, estimate=found.estimate + first - second, centre=found.centre + first - second
            )
            unseen += (keys[0] != keys[1]) * (doubt + other_doubt)
        found = replace(found, unseen_variances=unseen, is_centred=not any(term.axis for term, _ in moved))
        return Interval(found.estimate, *found.limits(level))

    def finding(self, name: str, output: int) -> Finding:
        found = self._term(name, output).finding.get()
        assert found
        return found

    def test(self, name: Asked, output: int) -> TestResult:
        if (term := self.design.find(name)[0]) in self.design.terms:
            return TestResult(*self._term(name, output).test.get())
        contrast = sparse.vstack([term.contrast(), term.effect_contrast(None, None)], format="csr")
        return self.estimates(name, output, contrast).test()

    @cached_property
    def _products(self) -> list[Callable[[ColumnBlock], ColumnBlock]]:
        return [term.times(self.coefficients[place]) for term, place in self.design.placed]

    def features(self, source: Source, threads: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Those of X a slab at a time, and the variance that each row's gaps add to each output."""
        return filled_features(self.design, self.curve_models.get, source, threads, self.coefficients)

    def predictors(self, source: Source, threads: int) -> np.ndarray:
        """The linear predictors, of shape (n_rows, n_outputs)."""
        terms, total = self.design.terms, np.empty((source.shape[0], len(self.intercepts)))
        most = self.design.slab_rows
        if len(total) > most:
            most = self.design.rows_at_once(source, len(terms) * total.shape[1])
        for rows in runs(len(total), most):
            slab, pairs = Slab(rows), zip(terms, self._products, strict=True)
            blocks = [times(term.read(source, slab, threads)) for term, times in pairs]
            if len(blocks) == 1:
                surveys = fill(total[rows], blocks, slab, threads)
            else:
                each = np.empty((slab.n_rows, len(blocks), total.shape[1]))
                surveys = fill(each.reshape(len(each), -1), blocks, slab, threads)
                np.einsum("itk->ik", each, out=total[rows])
            if self.design.with_long_gaps(surveys):
                self._fill_gaps(total, source, rows, surveys, threads)
        total += self.intercepts
        if self.design.random:
            total += self.random_parts(source)[0]
        return total

    @serial_blas
    def _fill_gaps(
        self, total: np.ndarray, source: Source, rows: slice, surveys: list[Survey], threads: int
    ) -> None:
        for start in range(rows.start, rows.stop, self.design.slab_rows):
            slab = Slab(slice(start, min(start + self.design.slab_rows, rows.stop)))
            for place, change, _ in corrections(
                self.design, self.curve_models.get, (source, slab, surveys), None, threads
            ):
                total[slab.rows] += change @ self.coefficients[place]


def among_unknowns(features: slice, predictor: int, design: Design) -> slice:
    """Where some features of one predictor stand among a response's coefficients."""
    first = predictor * design.size
    return slice(first + features.start, first + features.stop)
