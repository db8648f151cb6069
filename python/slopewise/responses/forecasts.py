"""Bands around predicted curves and their differences, and the errors on given curves."""

from typing import NamedTuple, Self

import numpy as np

from slopewise.base.quantiles import critical_value
from slopewise.data.sources import Source
from slopewise.families.scores import Validation
from slopewise.inference.intervals import Interval
from slopewise.responses.predictor import Predictor
from slopewise.responses.results import CurveResults


def response_limits(
    results: CurveResults, source: Source, level: float, simultaneous: bool, threads: int
) -> np.ndarray:
    predictor, envelopes = results.predictor, results.envelopes.get()
    features, curves, unknown = predictor.predicted(source, threads)
    are_known, places = predictor.levels(source)
    stretches, curves = predictor.stretches(features), predictor.with_levels(curves, source)
    if predictor.random:
        stretches[are_known] += predictor.random.leverages[places]
    limits = np.empty((*curves.shape, 2))
    for envelope, rows in zip(envelopes, (~are_known, are_known), strict=False):
        sizes = np.sqrt(stretches[rows] + unknown[rows] / envelope.variances.mean())
        reach = np.outer(np.sqrt(envelope.variances), envelope.multiples(level, simultaneous))
        limits[rows] = curves[rows, :, None] + sizes[:, None, None] * reach
    return limits


def _level_variances(predictor: Predictor, source: Source) -> np.ndarray:
    """Of the error of each row's random curve, at each point."""
    assert predictor.random
    random, (are_known, places) = predictor.random, predictor.levels(source)
    variances = np.tile(random.variance, (len(are_known), 1))
    variances[are_known] = random.errors[places]
    return variances @ np.square(predictor.response.values() @ random.modes).T


def _widened(found: Interval, variances: np.ndarray, level: float, count: int) -> Interval:
    """For further errors, at so many points in effect."""
    added = critical_value((1 - level) / 2 / count, np.inf) ** 2 * variances
    below, above = (np.sqrt(np.square(own - found.estimate) + added) for own in found[1:])
    return Interval(found.estimate, found.estimate - below, found.estimate + above)


def mean_limits(
    results: CurveResults, source: Source, level: float, simultaneous: bool, threads: int
) -> np.ndarray:
    predictor = results.predictor
    features, curves, _ = predictor.predicted(source, threads)
    found = results.around(features, predictor.with_levels(curves, source), level, simultaneous)
    if predictor.random:
        found = _widened(
            found, _level_variances(predictor, source), level, predictor.response.size**simultaneous
        )
    return np.stack(found[1:], axis=-1)


def contrast(
    results: CurveResults, sources: tuple[Source, Source], level: float, simultaneous: bool, threads: int
) -> Interval:
    predictor, counts = results.predictor, [source.shape[0] for source in sources]
    if counts[0] != counts[1] and 1 not in counts:
        raise ValueError("X1 has {} rows and X0 has {}; give as many, or one".format(*counts))
    first, second = (predictor.predicted(source, threads) for source in sources)
    differences = first.features - second.features
    for term, place in predictor.design.placed:
        if differences[:, place].any():
            results.check_identified(term.name)
    curves = predictor.with_levels(first.curves, sources[0]) - predictor.with_levels(
        second.curves, sources[1]
    )
    found = results.around(differences, curves, level, simultaneous)
    if random := predictor.design.random:
        differ = random.clusters(sources[0], False) != random.clusters(sources[1], False)
        variances = differ[:, None] * (
            _level_variances(predictor, sources[0]) + _level_variances(predictor, sources[1])
        )
        found = _widened(found, variances, level, predictor.response.size**simultaneous)
    return found


class Errors(NamedTuple):
    """At each point: its readings' ``weight``, mean error and squared error, variance and mean."""

    weight: np.ndarray
    bias: np.ndarray
    squares: np.ndarray
    variances: np.ndarray
    means: np.ndarray

    @classmethod
    def of(cls, observed: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Self:
        weights = ~np.isnan(observed) * (1.0 if weights is None else weights[:, None])
        if not weights.any():
            raise ValueError("no row has a response to compare with")
        observed, totals = np.where(weights > 0, observed, 0), weights.sum(0)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.einsum("ij,ij->j", weights, values) / totals.clip(1e-300)

        errors = predicted - observed
        return cls(
            totals, mean(errors), mean(errors**2), mean((observed - mean(observed)) ** 2), mean(observed)
        )

    def merged(self, other: Self) -> Self:
        weight = self.weight + other.weight
        share = self.weight / weight.clip(1e-300)
        bias, squares, within, means = share * np.array(self[1:]) + (1 - share) * np.array(other[1:])
        return type(self)(
            weight, bias, squares, within + share * (1 - share) * (self.means - other.means) ** 2, means
        )

    def pooled(self, shares: np.ndarray) -> Validation:
        """Over points that have these shares of the domain."""
        bias, squares, variance = np.average(self[1:4], axis=1, weights=shares * (self.weight > 0)).tolist()
        return Validation.of_errors(squares, bias, variance)

    @property
    def mean_r_squared(self) -> float:
        shares = np.divide(
            self.squares, self.variances, out=(self.squares > 0).astype(float), where=self.variances > 0
        )
        return float(1 - shares[self.weight > 0].mean())
