"""The default's caution: the linear fit, moved towards the polynomial only as far as the data supports."""

from dataclasses import replace

import numpy as np

from slopewise.design import WEIGHT, Design
from slopewise.polynomial.fit import Fit, Polynomial
from slopewise.polynomial.settings import Settings
from slopewise.polynomial.tables import (
    clusters_of,
    features_of,
    left_out,
    members_by_size,
    shares_of,
)
from slopewise.polynomial.tuning import FEWEST, Choice, Problem, regularized
from slopewise.solution import Solution

DOUBTFUL, CLEAR = 2.0, 3.0  # standard errors between which the polynomial is phased in
HEDGE = 30  # rows at which a polynomial that is barely better gets half of its share
MOST_POLYNOMIALS = 6
SLACK = 0.5  # of the range of departures among the training rows, allowed beyond each end of it


def _linear_residuals(
    linear: Solution, design: Design, table: np.ndarray, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The linear fit's residuals on some of its rows: as fitted, and with each cluster left out."""
    fit, roots = linear.fits[0], np.sqrt(table[:, WEIGHT])
    centred = (features_of(table) @ design.map_to(linear.design) - linear.origin) * roots[:, None]
    residuals = roots * (table[:, -1] - linear.levels[0]) - centred @ fit.estimate
    pulled = centred @ fit.inverse
    members = members_by_size(clusters if clusters.max() + 1 >= FEWEST else np.arange(len(table)))
    unseen = left_out(residuals, members, lambda own: np.eye(own.shape[1]) - pulled[own] @ centred[own].mT)
    return residuals / roots, unseen / roots


def _share(problem: Problem, residuals: np.ndarray, departures: np.ndarray, clusters: np.ndarray) -> float:
    """The least-squares weight of the departures in the linear residuals, if it stands clear of its error."""
    roots = np.sqrt(shares_of(problem.table)) / max(abs(residuals).max(), 1e-300)
    before, change = roots * residuals, roots * departures
    gain, size = before @ change, change @ change
    if not gain > 0:
        return 0.0
    sums = np.bincount(clusters, (before - gain / size * change) * change)
    error = np.sqrt(sums @ sums * len(sums) / (len(sums) - 1))
    # On few rows, choosing among many kernels has flattered the winner.
    evidence = gain / max(error, 1e-9 * gain) - 50 / problem.n_units
    return float(min(gain / size, 1) * np.interp(evidence, [DOUBTFUL, CLEAR], [0, 1]))


def _contenders(choices: list[Choice], count: float) -> list[tuple[Choice, float]]:
    """The best few choices with weights, so that a narrow win on few rows does not decide alone."""
    highest = choices[0].kernel.degree
    best = [choice for choice in choices if 1 < choice.kernel.degree <= highest][:MOST_POLYNOMIALS]
    errors = np.array([choice.error for choice in best]).clip(1e-300)
    weights = (errors[0] / errors) ** (count / 8)
    kept = np.flatnonzero(weights > 0.1)
    return [(best[i], float(weights[i] / weights[kept].sum())) for i in kept]


def blend(
    problem: Problem, settings: Settings, choices: list[Choice], linear: Solution, design: Design
) -> Fit:
    table, targets = problem.table, problem.table[:, -1]
    clusters = clusters_of(table, problem.grouped)
    seen, unseen = _linear_residuals(linear, design, table, clusters)
    plain = Fit(problem.name, problem.frame, (), 0.0, residuals=unseen)
    if not choices or choices[0].kernel.degree == 1:
        return plain
    contenders = _contenders(choices, problem.n_units)
    fit = replace(plain, polynomials=tuple(Polynomial.of(problem, *pair) for pair in contenders))
    fitted = fit.polynomial(features_of(table), problem.threads)
    moves = np.r_[0, fitted - (targets - seen)]
    slack = SLACK * np.ptp(moves)
    fit = replace(fit, span=(fitted.min(), fitted.max()), reach=(moves.min() - slack, moves.max() + slack))
    errors = sum(own.weight * problem.residuals(own.kernel, own.regularization) for own in fit.polynomials)
    departures = fit.departures(targets - unseen, targets - errors)
    share = _share(problem, unseen, departures, clusters)
    if not share:
        return plain
    # The gain must come from the higher orders, and not from a penalty that happens to suit the slope better.
    straight = next((choice for choice in choices if choice.kernel.degree == 1), None)
    straight = straight or regularized(problem, settings, replace(choices[0].kernel, degree=1))
    rival = problem.residuals(straight.kernel, straight.regularization)
    if not _share(problem, rival, rival - (unseen - departures), clusters):
        return plain
    # Few rows show little of where a polynomial goes wrong, so some of a fair linear fit is kept.
    share /= 1 + (HEDGE / len(table)) ** 2 * float(
        np.linalg.norm(unseen - departures) / np.linalg.norm(unseen)
    )
    return replace(fit, share=share, residuals=unseen - share * departures)
