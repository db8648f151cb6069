"""Intervals around predictions: for the mean, from the draws; for a new response, from left-out residuals."""

import numpy as np
from scipy import stats

from slopewise.design import KEY, OFFSET, VALUES, WEIGHT
from slopewise.inference import Draws, next_value_limits
from slopewise.solution import Solution


def _draws(solution: Solution, output: int, features: np.ndarray) -> Draws:
    place = solution.place(output, slice(0, solution.design.size))
    return solution.fit(output).draws.of(place, features - solution.origin, solution.levels[output])


def _chance_limits(solution: Solution, features: np.ndarray, level: float) -> np.ndarray:
    """Each class's log-odds against all the others is expanded to first order in the contrasts."""
    draws, centred, n_outputs = solution.fits[0].draws, features - solution.origin, solution.loss.outputs
    predictors = [centred @ values.reshape(n_outputs, -1).T for values in (draws.estimate, draws.centre)]
    chances, around = (solution.loss.mean(values).clip(1e-300) for values in predictors)
    limits = np.empty((len(features), n_outputs + 1, 2))
    for own in range(n_outputs + 1):
        others = around * (np.arange(n_outputs + 1) != own)
        gradient = np.eye(n_outputs + 1)[own] - others / others.sum(1, keepdims=True)
        readout = (gradient[:, 1:, None] * centred[:, None]).reshape(len(features), -1)
        estimate, centre = [np.log(p[:, own] / np.delete(p, own, axis=1).sum(1)) for p in (chances, around)]
        local = Draws(estimate, centre, draws.deviations, draws.dof, draws.replicas, readout)
        limits[:, own] = solution.loss.mean(np.column_stack(local.limits(level))[..., None])[..., 1]
    return limits


def mean_limits(solution: Solution, features: np.ndarray, offsets: np.ndarray, level: float) -> np.ndarray:
    """Of shape (n_rows, n_responses or n_classes, 2)."""
    if solution.loss.name == "logistic":
        return _chance_limits(solution, features, level)
    limits = [np.column_stack(_draws(solution, i, features).limits(level)) for i in range(len(solution.fits))]
    return solution.loss.mean(np.stack(limits, axis=1) + offsets[:, None, None])


def _left_out_residuals(solution: Solution, target: int) -> np.ndarray:
    """The sampled rows' residuals from fits without them, their repeats or their group, standardised."""
    (rows, labels), fit, size = solution.sampled(target), solution.fits[target], solution.design.size
    centred = rows[:, VALUES : VALUES + size] - solution.origin
    residuals = rows[:, VALUES + size + target] - solution.levels[target] - centred @ fit.estimate
    # The average sampled row has faded by about half.
    roots = np.sqrt(rows[:, WEIGHT] * (0.5 if solution.recipe.halflife else 1))
    centred *= roots[:, None]
    pulled = centred @ fit.inverse
    standardised = residuals / np.sqrt((1 - np.einsum("ij,ij->i", pulled, centred)).clip(1e-9))
    if solution.learned.sample.is_complete and solution.loss.is_squared and not solution.recipe.halflife:
        labels = np.unique(rows[:, KEY], return_inverse=True)[1] if solution.grouped else labels
        sizes = np.bincount(labels)
        for label in np.flatnonzero((sizes > 1) & (sizes <= len(rows) / 3)):
            own = np.flatnonzero(labels == label)
            inverse = np.linalg.inv((1 + 1e-9) * np.eye(len(own)) - pulled[own] @ centred[own].T)
            standardised[own] = (
                inverse @ (roots[own] * residuals[own]) / roots[own] / np.sqrt(abs(np.diag(inverse)))
            )
    return standardised


def _count_limits(solution: Solution, features: np.ndarray, offsets: np.ndarray, tail: float) -> np.ndarray:
    """Negative binomial quantiles, whose excess variance is the sampled counts' plus the fit's own."""
    rows, size = solution.sampled(0)[0], solution.design.size
    own = _draws(solution, 0, rows[:, VALUES : VALUES + size])
    means, counts = solution.loss.mean(own.estimate + rows[:, OFFSET]), rows[:, -1]
    spare = max(1 - sum(solution.fits[0].degrees_of_freedom.values()) / solution.fits[0].count, 0.5)
    excess = max(
        np.sum(((counts - means) ** 2 / spare - counts) / (1 + means)) / np.sum(means**2 / (1 + means)), 0
    )
    new = _draws(solution, 0, features)
    means, shape = solution.loss.mean(new.estimate + offsets), 1 / (excess + new.error**2 + 1e-10)
    return stats.nbinom.ppf([tail, 1 - tail], shape[:, None], (shape / (shape + means)).clip(1e-15)[:, None])[
        :, None
    ]


def response_limits(
    solution: Solution, features: np.ndarray, offsets: np.ndarray, level: float
) -> np.ndarray:
    """Of shape (n_rows, n_responses, 2)."""
    tail = (1 - level) / 2
    if solution.loss.name == "poisson":
        return _count_limits(solution, features, offsets, tail)
    centred, limits = features - solution.origin, np.empty((len(features), len(solution.fits), 2))
    weight = solution.learned.sample.rows[:, WEIGHT].mean()
    for target, fit in enumerate(solution.fits):
        if target not in solution.noises:
            solution.noises[target] = _left_out_residuals(solution, target)
        ends = next_value_limits(solution.noises[target], tail, 1 - tail)
        stretch = np.sqrt(1 + weight * np.einsum("ij,ij->i", centred @ fit.inverse, centred).clip(0))
        limits[:, target] = (centred @ fit.estimate + solution.levels[target])[:, None] + np.outer(
            stretch, ends
        )
    return limits
