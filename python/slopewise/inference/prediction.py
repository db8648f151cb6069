"""Intervals around predictions: for the mean, from the covariance; for a new response, from residuals."""

from typing import NamedTuple

import numpy as np

from slopewise.families.base import Forecast
from slopewise.inference.fits import refuse_if_worthless
from slopewise.inference.intervals import Estimates
from slopewise.inference.results import Results


class NewRows(NamedTuple):
    """``unknown`` is the variance that each row's gaps add to each output.

    Its level adds ``effects``, which have these ``variances``.
    """

    features: np.ndarray
    unknown: np.ndarray
    offsets: np.ndarray
    effects: np.ndarray
    variances: np.ndarray


def _mean_estimates(results: Results, number: int, rows: NewRows) -> list[Estimates]:
    """What the family builds one response's intervals on: its predictor, or each class's log-odds."""
    response, n_predictors = results.responses[number], results.family.n_predictors
    uncertainty, level = response.uncertainty.get(), results.levels[number * n_predictors]
    centred, outputs = (
        rows.features - results.feature_centring,
        slice(number * n_predictors, (number + 1) * n_predictors),
    )
    at_estimate, at_centre = (
        centred @ own.reshape(n_predictors, -1).T + level + rows.effects[:, outputs]
        for own in (response.coefficients, uncertainty.centre)
    )
    estimates, centres, gradients = results.family.scales(at_estimate, at_centre)
    found = []
    for own in range(estimates.shape[1]):
        contrast = (gradients[:, own, :, None] * centred[:, None]).reshape(len(centred), -1)
        unseen = (gradients[:, own] ** 2 * rows.variances[:, outputs]).sum(1)
        found.append(
            Estimates(estimates[:, own], centres[:, own], contrast, uncertainty, unseen_variances=unseen)
        )
    return found


def mean_limits(results: Results, rows: NewRows, level: float) -> np.ndarray:
    """Of shape (n_rows, n_responses or n_classes, 2)."""
    limits = [
        np.column_stack(estimates.limits(level))
        for number in range(len(results.responses))
        for estimates in _mean_estimates(results, number, rows)
    ]
    return results.family.mean_from_scale(np.stack(limits, axis=1) + rows.offsets[:, None, None])


def forecast(results: Results, number: int, rows: NewRows) -> Forecast:
    """Of one response, by its first predictor."""
    response, centred = results.responses[number], rows.features - results.feature_centring
    noise, unknown = response.noise.get(), rows.unknown[:, number]

    def stretches() -> np.ndarray:
        forms = np.einsum("ij,ij->i", centred @ response.inverse.get(), centred).clip(0)
        forms *= response.goodness.get().curvature
        leverages = noise.design_effect * results.usual_weight.get() * forms
        return np.sqrt(noise.variances(rows.features, unknown + rows.variances[:, number]) + leverages)

    def errors() -> np.ndarray:
        return np.sqrt(_mean_estimates(results, number, rows)[0].error ** 2 + unknown)

    predictors = centred @ response.coefficients[: results.design.size] + results.levels[number]
    return Forecast(predictors + rows.offsets + rows.effects[:, number], stretches, errors)


def _limits_of(results: Results, number: int, rows: NewRows, tail: float) -> np.ndarray:
    worth, noise = results.responses[number].worth.get(), results.responses[number].noise.get()
    refuse_if_worthless(worth.n_rows, results.n_rows)
    limits = results.family.response_limits(forecast(results, number, rows), noise.values, noise.worth, tail)
    return limits + worth.allowance


def response_limits(results: Results, rows: NewRows, level: float) -> np.ndarray:
    """Of shape (n_rows, n_responses, 2)."""
    numbers, tail = range(len(results.responses)), (1 - level) / 2
    return np.stack([_limits_of(results, number, rows, tail) for number in numbers], axis=1)
