"""Predicts a response curve from X."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.base.schema import tagged
from slopewise.data.frame import Slab
from slopewise.data.sources import Source
from slopewise.learners.curve_model import CurveModel
from slopewise.learners.filling import filled_features
from slopewise.responses.reach import interpolation
from slopewise.responses.subjects import RandomCurves
from slopewise.terms.base import Term
from slopewise.terms.design import Design
from slopewise.terms.response import ResponseTerm

N_PROBES = 32  # positions at which what gaps leave unknown is measured


class Predicted(NamedTuple):
    """Some rows' centred ``features``, and their ``curves`` but for any random level's.

    Their gaps add the variance ``unknown`` to the mean point of those.
    """

    features: np.ndarray
    curves: np.ndarray
    unknown: np.ndarray


@tagged("predictor.curves")
@dataclass(frozen=True, eq=False)
class Predictor:
    """``coefficients`` have a row for each feature less its mean, and a column for each response spline.

    Terms whose reach is not "all" have their ``slopes`` in later rows. ``leverages`` give ``stretches``.
    """

    design: Design
    response: ResponseTerm
    means: np.ndarray
    coefficients: np.ndarray
    slopes: dict[str, slice]
    leverages: np.ndarray
    random: RandomCurves | None
    curve_models: Deferred[dict[str, CurveModel]]

    @cached_property
    def baseline(self) -> np.ndarray:
        """The intercept's centred features: numbers and curves at zero, categories at their first level."""
        features = np.r_[1, self.design.references[1:]] - self.means
        for term, place in self.design.placed:
            if term.is_centred_on_rows:
                features[place] = 0
        return features

    @cached_property
    def _concurrent(self) -> list[tuple[Term, slice]]:
        return [
            (term, place)
            for term, place in self.design.placed
            if term.reach == "now" and term.name in self.slopes
        ]

    @cached_property
    def _curves(self) -> np.ndarray:
        """What each centred feature adds to the curve."""
        curves = np.ascontiguousarray(self.coefficients[: self.design.size] @ self.response.values().T)
        for term, place in self._concurrent:
            curves[place] = self._times_slope(term, term.curves(np.eye(term.size)))
        return curves

    def _times_slope(self, term: Term, curves: np.ndarray) -> np.ndarray:
        assert term.axis
        slope = self.coefficients[self.slopes[term.name]] @ self.response.values().T
        return curves @ interpolation(term.axis, self.response.grid.points).T * slope

    def _slabs(self, source: Source, threads: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        probes = self._curves[:, :: 1 + len(self.response.columns) // N_PROBES]
        return filled_features(self.design, self.curve_models.get, source, threads, probes)

    def predicted(self, source: Source, threads: int) -> Predicted:
        n_rows = source.shape[0]
        found = Predicted(
            np.empty((n_rows, self.design.size)), np.empty((n_rows, self._curves.shape[1])), np.empty(n_rows)
        )
        for rows, features, unknown in self._slabs(source, threads):
            found.features[rows], found.unknown[rows] = features - self.means, unknown.mean(1)
            np.matmul(found.features[rows], self._curves, out=found.curves[rows])
            for term, _ in self._concurrent:  # its basis may have left some of the curve out
                if term.size < len(term.columns) and term.axis and term.axis.weights.all():
                    left_out = term.remainders(term.readings[0].of(source, Slab(rows)), threads)[1]
                    found.curves[rows] += self._times_slope(term, left_out)
        return found

    def levels(self, source: Source) -> tuple[np.ndarray, np.ndarray]:
        """Which rows have a random level that is known, and the places of those levels."""
        if self.random and self.design.random:
            return self.random.find(self.design.random.clusters(source, False))
        return np.zeros(source.shape[0], dtype=bool), np.empty(0, dtype=int)

    def with_levels(self, curves: np.ndarray, source: Source) -> np.ndarray:
        """Adds their curves."""
        if self.random:
            are_known, places = self.levels(source)
            curves[are_known] += self.random.coefficients[places] @ self.response.values().T
        return curves

    def stretches(self, features: np.ndarray) -> np.ndarray:
        """The variance of each row's error, over that of a mean training row."""
        return np.einsum("ij,ij->i", features @ self.leverages, features).clip(0)
