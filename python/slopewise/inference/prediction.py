"""Intervals around predictions: for the mean, from the covariance; for a new response, from residuals."""

import numpy as np

from slopewise.families.base import Forecast
from slopewise.inference.intervals import Estimates
from slopewise.inference.results import Results


def _mean_estimates(results: Results, number: int, centred: np.ndarray) -> list[Estimates]:
    """What the family builds one response's intervals on: its predictor, or each class's log-odds."""
    response, n_predictors = results.responses[number], results.family.n_predictors
    uncertainty, level = response.uncertainty.get(), results.levels[number * n_predictors]
    at_estimate, at_centre = (
        centred @ own.reshape(n_predictors, -1).T + level
        for own in (response.coefficients, uncertainty.centre)
    )
    estimates, centres, gradients = results.family.scales(at_estimate, at_centre)
    found = []
    for own in range(estimates.shape[1]):
        contrast = (gradients[:, own, :, None] * centred[:, None]).reshape(len(centred), -1)
        found.append(
            Estimates(estimates[:, own], centres[:, own], contrast, uncertainty.factor, uncertainty.dof)
        )
    return found


def mean_limits(results: Results, features: np.ndarray, offsets: np.ndarray, level: float) -> np.ndarray:
    """Of shape (n_rows, n_responses or n_classes, 2)."""
    centred = features - results.feature_centring
    limits = [
        np.column_stack(estimates.limits(level))
        for number in range(len(results.responses))
        for estimates in _mean_estimates(results, number, centred)
    ]
    return results.family.mean_from_scale(np.stack(limits, axis=1) + offsets[:, None, None])


def _forecast(results: Results, number: int, centred: np.ndarray, offsets: np.ndarray) -> Forecast:
    response = results.responses[number]

    def leverages() -> np.ndarray:
        forms = np.einsum("ij,ij->i", centred @ response.inverse.get(), centred)
        return results.usual_weight.get() * forms.clip(0)

    predictors = centred @ response.coefficients + results.levels[number] + offsets
    return Forecast(predictors, leverages, lambda: _mean_estimates(results, number, centred)[0].error)


def response_limits(results: Results, features: np.ndarray, offsets: np.ndarray, level: float) -> np.ndarray:
    """Of shape (n_rows, n_responses, 2)."""
    centred, tail = features - results.feature_centring, (1 - level) / 2
    limits = [
        results.family.response_limits(
            _forecast(results, number, centred, offsets), response.noise.get(), tail
        )
        for number, response in enumerate(results.responses)
    ]
    return np.stack(limits, axis=1)
