"""A fitted model of a response curve. It holds no row, and alone serves predictions, bands and tests."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage, sparse

from slopewise.base.deferred import Deferred
from slopewise.base.limits import fraction
from slopewise.base.quantiles import critical_value
from slopewise.base.schema import tagged
from slopewise.families.scores import Validation
from slopewise.inference.fields import Field, test_of
from slopewise.inference.intervals import Band, Interval, Region, TestResult
from slopewise.inference.results import RowsWorth
from slopewise.responses import slopes
from slopewise.responses.covariance import CurveUncertainty
from slopewise.responses.envelope import Envelope
from slopewise.responses.predictor import Predictor
from slopewise.responses.slopes import INTERCEPT, Slope
from slopewise.terms.base import Contrast, Section, Term


@tagged("results.curves")
@dataclass(frozen=True, eq=False)
class CurveResults:
    """``edf`` are by term, and the features have this ``covariance``. ``unidentified`` terms get no band.

    The ``envelopes`` are those of any new curve, and then of one whose random level is known. So many curves
    had so many readings ``filled``.
    """

    predictor: Predictor
    n_rows: int
    halflife: float | None
    edf: dict[str, float]
    covariance: np.ndarray
    worth: RowsWorth
    unidentified: Deferred[list[str]]
    uncertainty: Deferred[CurveUncertainty]
    envelopes: Deferred[list[Envelope]]
    validation: Deferred[Validation]
    filled: tuple[int, int]

    # Slopes

    @cached_property
    def _owners(self) -> dict[str, tuple[str, int]]:
        """The term of each covariate or level, and its place among that term's labels."""
        terms = (term for term in self.predictor.design.terms if not term.is_random)
        return {label: (term.name, place) for term in terms for place, label in enumerate(term.labels)}

    def find(self, asked: Section, at: Any = None) -> Slope:
        predictor, design = self.predictor, self.predictor.design
        if asked.term == INTERCEPT:
            return slopes.curves(
                INTERCEPT, slice(design.size), predictor.baseline[None], [INTERCEPT], predictor.response, at
            )
        if asked.term in self._owners and asked.term not in [term.name for term in design.terms]:
            name, row = self._owners[asked.term]
            whole = self.find(asked._replace(term=name), at)
            return whole._replace(across=whole.across[[row]], positions=whole.positions[[row]])
        term, place = design.find(asked)
        rows = predictor.slopes.get(term.name, place)
        if term.reach == "now":
            return slopes.curves(term.name, rows, np.eye(1), [term.name], predictor.response, at)
        if term.axis:
            return slopes.surface(term, rows, predictor.response, at)
        return slopes.curves(term.name, rows, term.contrast(), term.labels, predictor.response, at)

    def _random(self, slope: Slope) -> Term | None:
        random = self.predictor.design.random
        return random if random and random.name == slope.name else None

    def estimate(self, slope: Slope) -> np.ndarray:
        if (term := self._random(slope)) and (curves := self.predictor.random):
            return curves.coefficients[curves.find(term.numbers)[1]] @ slope.along.T
        return slope.of(self.predictor.coefficients)

    # Intervals

    def check_identified(self, name: str) -> None:
        self.uncertainty.get()
        if name in self.unidentified.get():
            raise ValueError(f"term {name!r} is constant or collinear with others, so it has no interval")

    def _field(self, slope: Slope) -> Field:
        self.check_identified(slope.name)
        if self._random(slope):
            raise ValueError(f"term {slope.name!r} is random: it has a slope, a band and a test, but no more")
        uncertainty, rows, response = self.uncertainty.get(), slope.rows, self.predictor.response
        dofs = uncertainty.dof[rows]
        is_on_grid = np.array_equal(slope.times, response.grid.points)
        return Field(
            self.predictor.coefficients[rows],
            uncertainty.centre[rows],
            uncertainty.factor[rows],
            float(dofs.min(initial=dofs.max(), where=abs(slope.across).sum(0) > 0)),
            slope.across,
            slope.along,
            response.nodes[0] if is_on_grid else np.argsort(slope.times),
            slope.term is not None,
            slope.ruled_out,
        )

    def _random_band(self, slope: Slope, term: Term, level: float, simultaneous: bool) -> Band:
        curves, estimate = self.predictor.random, self.estimate(slope)
        assert curves
        variances = curves.errors[curves.find(term.numbers)[1]] @ np.square(slope.along @ curves.modes).T
        count = len(estimate) * min(len(slope.times), len(curves.modes)) if simultaneous else 1
        dof = max(len(estimate) - 1, 3) if not simultaneous else max(self.n_rows - len(estimate), 3)
        reach = critical_value((1 - fraction("level", level)) / 2 / count, dof) * np.sqrt(variances)
        return Band(slope.grid, *map(slope.shaped, (estimate, estimate - reach, estimate + reach)))

    def band(self, slope: Slope, level: float, simultaneous: bool) -> Band:
        if term := self._random(slope):
            return self._random_band(slope, term, level, simultaneous)
        limits = self._field(slope).limits(level, simultaneous)
        return Band(slope.grid, *map(slope.shaped, (self.estimate(slope), *limits)))

    def _rows_field(self, across: Contrast, rows: slice, name: str = INTERCEPT) -> Field:
        """Of a curve for each row of a contrast of the features."""
        labels = [""] * across.shape[0]
        return self._field(slopes.curves(name, rows, across, labels, self.predictor.response, None))

    def around(self, features: np.ndarray, curves: np.ndarray, level: float, simultaneous: bool) -> Interval:
        """For ``curves`` that were predicted from these centred features."""
        field = self._rows_field(features, slice(features.shape[1]))
        lower, upper = field.limits(level, simultaneous, by_row=True)
        missed = curves - field.of(field.estimate)
        return Interval(curves, lower + missed, upper + missed)

    def _total(self, field: Field, across: np.ndarray, along: np.ndarray, level: float) -> Interval:
        total = field.total(across, along)
        return Interval(*(own.item() for own in (total.estimate, *total.limits(level, False))))

    def effect(self, slope: Slope, times: tuple[Any, Any], within: Any, level: float) -> Interval:
        """Summed over a range of ``times``; and for a surface, over a range ``within`` its own axis."""
        field, grid, term = self._field(slope), self.predictor.response.grid, slope.term
        along = grid.overlap(
            *(end if own is None else own for own, end in zip(times, (grid.start, grid.stop), strict=True))
        )
        if within is not None and not (term and np.shape(within) == (2,)):
            raise ValueError(
                "within= takes two positions along the axis of a curve or a Smooth whose slope is a surface"
            )
        if not term:
            each = [self._total(field, row, along, level) for row in np.eye(len(slope.positions))]
            return each[0] if len(each) == 1 else Interval(*np.array(each).T)
        if not (term.curve and term.axis):
            change = term.effect_contrast(*(within if within is not None else (None, None)))
            return self._total(replace(field, across=change), np.ones(1), along, level)
        axis = term.axis
        return self._total(
            field, axis.overlap(*((axis.start, axis.stop) if within is None else within)), along, level
        )

    def regions(self, slope: Slope, level: float) -> list[Region]:
        field, grid = self._field(slope), self.predictor.response.grid
        signs = Band(None, field.of(field.estimate), *field.limits(level, True)).signs
        if slope.term:
            return [own for sign in (1, -1) for own in self._patches(slope, signs == sign, level)]
        found = []
        for label, row, own in zip(slope.positions.tolist(), np.eye(len(signs)), signs, strict=True):
            for ends in grid.stretches(own):
                start, stop = ends if slope.is_one_curve else ((label, end) for end in ends)
                found.append(Region(start, stop, self._total(field, row, grid.overlap(*ends), level)))
        return found

    def _patches(self, slope: Slope, is_marked: np.ndarray, level: float) -> list[Region]:
        """Each connected patch of a surface, by the box that holds it."""
        term, grid, found = slope.term, self.predictor.response.grid, []
        if not (term and term.curve and term.axis):
            raise ValueError(f"term {slope.name!r} is not a curve, so it has no regions")
        for box in ndimage.find_objects(ndimage.label(is_marked, np.ones((3, 3)))[0]):
            ranges = []
            for axis, points in zip((term.axis, grid), box, strict=True):
                stretches = axis.stretches(
                    np.isin(np.arange(len(axis.points)), np.r_[points]), join_ends=False
                )
                ranges.append((stretches[0][0], stretches[-1][1]))
            start, stop = zip(*ranges, strict=True)
            found.append(Region(start, stop, self.effect(slope, ranges[1], ranges[0], level)))
        return found

    def test(self, asked: Section) -> TestResult:
        design = self.predictor.design
        if design.random and self.predictor.random and asked.term == design.random.name:
            return TestResult(*self.predictor.random.test)
        is_term = asked.term is None or asked.term in [term.name for term in design.terms]
        term, place = design.find(asked.term) if is_term else (None, slice(0))
        if not term or not term.axis or term.reach == "now" or asked.given:
            return test_of([self._field(self.find(asked))])
        # Single points of a surface can be in doubt while the effect of a main shape is not.
        contrast = sparse.csr_array(term.test_contrast(lambda: self.covariance[place, place]))
        if len(term.sections) > 1:
            return test_of([replace(self._rows_field(contrast, place, term.name), is_surface=True)])
        whole = self.find(asked)
        return test_of(
            [self._field(whole), self._rows_field(contrast[len(whole.positions) :], place, term.name)]
        )
