"""Rows with long gaps wait, with those that follow, until a batch of them can be filled and weighed.

A gap is filled with its expectation. What is left unknown of it adds β′Vβ to the row's error variance σ², so
the row is weighed by σ² / (σ² + β′Vβ).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import tagged
from slopewise.data.frame import ModelFrame, Slab, Survey
from slopewise.data.sources import Source
from slopewise.learners.curve_model import CurveModel, learned
from slopewise.terms.base import Term
from slopewise.terms.design import Design

BATCH = 4_000
SLIGHT = 0.002  # a share of the weight, whose loss changes a trial too little to try again
CurveModels = Callable[[], dict[str, CurveModel]]


class Trial(NamedTuple):
    """A fit in some design, with a column of coefficients for each output, and each one's error variance."""

    design: Design
    coefficients: np.ndarray
    variances: np.ndarray


@tagged("filling.weighing")
@dataclass(frozen=True, eq=False)
class Weighing:
    """A term as a trial had it, with its coefficients over each output's σ."""

    term: Term
    coefficients: np.ndarray


def _binned_terms(design: Design) -> Iterator[tuple[Term, slice, slice]]:
    """Each term that has bins, with its features, and its readings' place from the end of a waiting row."""
    terms = [(term, place) for term, place in design.placed if term.bins]
    start = -sum(term.n_binned for term, _ in terms)
    for term, place in terms:
        yield term, place, slice(start, start + term.n_binned or None)
        start += term.n_binned


def with_bins(frame: ModelFrame, design: Design, source: Source, slab: Slab, threads: int) -> ModelFrame:
    """The rows as they wait: their bins' readings come last, and unread bins add nothing to features."""
    all_bins = []
    for term, place, _ in _binned_terms(design):
        readings, interpolated = term.binned(source, slab, threads)
        frame.features[:, place] -= interpolated
        all_bins.append(readings)
    return frame.beside(np.hstack(all_bins))


def first_gappy(rows: ModelFrame, n_responses: int) -> int:
    """Among rows ``with_bins``; or their number, if none is."""
    is_gappy = np.isnan(rows.responses[:, n_responses:]).any(1)
    return int(is_gappy.argmax()) if is_gappy.any() else len(rows)


def corrections(
    design: Design,
    models: CurveModels,
    read: tuple[Source, Slab, Sequence[Survey]],
    coefficients: np.ndarray | None,
    threads: int,
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each term with long gaps: its features, what filling adds to interpolated ones, and β′Vβ."""
    source, slab, surveys = read
    for term, place in design.with_long_gaps(surveys):
        readings, interpolated = term.binned(source, slab, threads)
        own = np.zeros((term.size, 1)) if coefficients is None else coefficients[place]
        added, variances = term.filled(readings, models()[term.name], own, threads)
        yield place, added - interpolated, variances


def filled_features(
    design: Design, models: CurveModels, source: Source, threads: int, coefficients: np.ndarray | None = None
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """The features of X a slab at a time, and each row's β′Vβ for each column of ``coefficients``."""
    for slab, features, surveys in design.features(source, threads):
        unknown = np.zeros((slab.n_rows, 1 if coefficients is None else coefficients.shape[1]))
        for place, change, variances in corrections(
            design, models, (source, slab, surveys), coefficients, threads
        ):
            features[:, place] += change
            unknown += variances
        yield slab.rows, features, unknown


@tagged("filling")
@dataclass(frozen=True, eq=False)
class Filling:
    """What a stream has learned for its gaps: a model of each term's curves, and its ``slopes``.

    Those are from row ``weighed_at``. So many curves have had so many readings filled, and ``has_weights``
    says whether rows came with weights of their own. Of the ``weight`` of the rows that waited, the part
    ``doubted_weight`` is in proportion to what their gaps add to their errors.
    """

    models: dict[str, CurveModel] = field(default_factory=dict)
    slopes: dict[str, Weighing] = field(default_factory=dict)
    weighed_at: int = 0
    n_curves: int = 0
    n_readings: int = 0
    has_weights: bool = False
    weight: float = 0.0
    doubted_weight: float = 0.0

    def counting(self, design: Design, surveys: Sequence[Survey], has_weights: bool) -> Self:
        own = [survey for survey in surveys[: len(design.terms)] if survey.gappy]
        if not own and has_weights <= self.has_weights:
            return self
        n_curves, n_readings = sum(survey.gappy for survey in own), sum(survey.missing for survey in own)
        return self.merged(type(self)(n_curves=n_curves, n_readings=n_readings, has_weights=has_weights))

    def merged(self, other: Self) -> Self:
        both = {
            name: own.merged(other.models[name]) for name, own in self.models.items() if name in other.models
        }
        later = self if self.weighed_at >= other.weighed_at else other
        return type(self)(
            self.models | other.models | both,
            later.slopes,
            later.weighed_at,
            self.n_curves + other.n_curves,
            self.n_readings + other.n_readings,
            self.has_weights or other.has_weights,
            self.weight + other.weight,
            self.doubted_weight + other.doubted_weight,
        )

    def inflation(self, weight: float) -> float:
        """Of the variance of a fit to rows of this weight.

        The error of the curves' model is common to all filled rows, so no resampling sees it. It is of the
        order of what the gaps themselves add, since about as many readings went into it.
        """
        return 1 + 1.5 * self.doubted_weight / max(weight, self.weight)

    def _model(self, term: Term, features: np.ndarray, fewest_binned: int = 1) -> CurveModel | None:
        """The one that is known, unless these features of earlier rows tell more."""
        known = self.models.get(term.name)
        assert term.bins
        if known and 0 < known.n_binned < fewest_binned and len(features) >= fewest_binned:
            known = None  # less the model from the features, it would be those few rows
        if len(features) and (not known or (not known.n_binned and known.n_rows < len(features))):
            return CurveModel.of_features(term.of_curve(features), term.bins.from_features)
        return known

    def lasting(self, design: Design, sample: ModelFrame) -> Self:
        """With a model of every term's curves, that gives no row away."""
        found = {
            term.name: self._model(term, sample.features[:, place], FEWEST_SAVED_ROWS)
            for term, place, _ in _binned_terms(design)
        }
        return replace(self, models={name: model for name, model in found.items() if model})

    def check(self, rows: ModelFrame, design: Design, n_rows: int) -> None:
        """Refuses a stream's first rows ``with_bins``, if it is unclear what their gaps mean."""
        for term, _, own in _binned_terms(design):
            if term.name not in self.models or self.models[term.name].n_binned < BATCH / 10:
                term.check_gaps(rows.packed[:, own], n_rows if len(rows) < 100 else len(rows))

    def _weights(
        self, models: dict[str, CurveModel], curves: dict[str, np.ndarray], threads: int
    ) -> np.ndarray | float:
        shares = [
            own.term.filled(curves[name], models[name], own.coefficients, threads)[1].mean(1)
            for name, own in self.slopes.items()
            if name in models
        ]
        return 1 / (1 + sum(shares))

    def released(
        self,
        rows: ModelFrame,
        design: Design,
        earlier: tuple[int, ModelFrame],
        tried: Callable[[ModelFrame], Trial | None],
        threads: int,
    ) -> tuple[Self, ModelFrame]:
        """Fills and weighs rows ``with_bins``, after so many ``earlier`` ones, of which a sample is given.

        ``tried`` gives the fit to the earlier rows and some more, unless rows are not to be weighed.
        """
        terms = list(_binned_terms(design))
        frame = rows.with_responses(range(rows.n_responses + terms[0][2].start))
        known, models, curves = dict(self.models), {}, {}
        for term, place, own in terms:
            if np.isnan(readings := rows.packed[:, own]).any():
                name, before = term.name, self._model(term, earlier[1].features[:, place])
                known[name] = learned(before, readings[:, : len(term.bins or ())], threads)
                models[name], curves[name] = known[name].steadied(), readings
                frame.features[:, place] += term.filled(
                    readings, models[name], np.zeros((term.size, 1)), threads
                )[0]
        n_rows, given = earlier[0] + len(rows), frame.weights.copy()
        filling = replace(self, models=known)
        frame.weights[:] = given * filling._weights(models, curves, threads)
        # Weights need the slope, which is fitted anew each time that the rows have doubled.
        for _ in range(2 if not self.weighed_at else int(n_rows >= 2 * self.weighed_at)):
            if not (trial := tried(frame)):
                break
            # The variance is a weighted mean, of which σ² is the share that the weights have on average.
            noise = np.sqrt(trial.variances * frame.weights.sum() / given.sum()).clip(1e-300)
            slopes = {
                term.name: Weighing(term, trial.coefficients[place] / noise)
                for term, place, _ in _binned_terms(trial.design)
            }
            filling = replace(filling, slopes=slopes, weighed_at=n_rows)
            frame.weights[:] = given * filling._weights(models, curves, threads)
            if frame.weights.sum() > (1 - SLIGHT) * given.sum():
                break
        weight, doubted = frame.weights.sum(), frame.weights @ (1 - frame.weights / given)
        return filling.merged(type(self)(weight=float(weight), doubted_weight=float(doubted))), frame
