"""The default's caution: the linear fit, moved towards the polynomial only as far as the data supports."""

from dataclasses import replace

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.inference.left_out import Hat, members_by_size
from slopewise.inference.results import Results
from slopewise.polynomial.digest import Range, hull
from slopewise.polynomial.fit import Fit, Polynomial
from slopewise.polynomial.rows import clusters_of
from slopewise.polynomial.settings import Settings
from slopewise.polynomial.tuning import FEWEST, Choice, Problem, regularized
from slopewise.terms.design import Design

DOUBTFUL, CLEAR = 2.0, 3.0  # standard errors between which the polynomial is phased in
HEDGE = 30  # rows at which a polynomial that is barely better gets half of its share
MOST_POLYNOMIALS = 6
SLACK = 0.5  # of the range of departures among the training rows, allowed beyond each end of it
NO_EVIDENCE = np.zeros((2, 6))  # against the linear fit, and against a polynomial of degree 1


def _linear_residuals(
    linear: Results, design: Design, frame: ModelFrame, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The linear fit's residuals on some of its rows: as fitted, and with each cluster left out."""
    frame, (fit,) = frame.mapped(design.map_to(linear.design)), linear.responses
    residuals = (
        frame.response - linear.levels[0] - (frame.features - linear.feature_centring) @ fit.coefficients
    )
    has_clusters = clusters.max(initial=0) + 1 >= FEWEST
    members = members_by_size(clusters if has_clusters else np.arange(len(frame)))
    return residuals, Hat(frame, linear.feature_centring, fit.inverse.get()).left_out(residuals, members)


def _evidence(
    problem: Problem, residuals: np.ndarray, departures: np.ndarray, clusters: np.ndarray
) -> np.ndarray:
    """The sums for a regression of residuals on departures, with a cluster-robust error. They add up."""
    roots = np.sqrt(problem.frame.shares * len(residuals) / (problem.mean_square or 1))
    before, change = roots * residuals, roots * departures
    gains, sizes = np.bincount(clusters, before * change), np.bincount(clusters, change**2)
    return np.array([gains.sum(), sizes.sum(), gains @ gains, gains @ sizes, sizes @ sizes, len(gains)])


def _share(evidence: np.ndarray, n_clusters: float) -> float:
    """The least-squares weight of the departures in the residuals, if it stands clear of its error."""
    gain, size, squared_gains, products, squared_sizes, count = evidence
    if not (gain > 0 and count > 1):
        return 0.0
    weight = gain / size
    squared_scores = max(squared_gains - 2 * weight * products + weight**2 * squared_sizes, 0)
    error = np.sqrt(squared_scores * count / (count - 1))
    # On few rows, choosing among many kernels has flattered the winner.
    standard_errors = gain / max(error, 1e-9 * gain) - 50 / n_clusters
    return float(min(weight, 1) * np.interp(standard_errors, [DOUBTFUL, CLEAR], [0, 1]))


def _contenders(choices: list[Choice], count: float) -> list[tuple[Choice, float]]:
    """The best few choices with weights, so that a narrow win on few rows does not decide alone."""
    highest = choices[0].kernel.degree
    best = [choice for choice in choices if 1 < choice.kernel.degree <= highest][:MOST_POLYNOMIALS]
    errors = np.array([choice.error for choice in best]).clip(1e-300)
    weights = (errors[0] / errors) ** (count / 8)
    kept = np.flatnonzero(weights > 0.1)
    return [(best[i], float(weights[i] / weights[kept].sum())) for i in kept]


def _ranges(fitted: np.ndarray, linear: np.ndarray) -> tuple[Range | None, Range]:
    """The span of the polynomial's fitted values, and the reach of their departures from the linear ones."""
    moves = np.r_[0, fitted - linear]
    slack = SLACK * np.ptp(moves)
    span = (fitted.min(), fitted.max()) if len(fitted) else None
    return span, (moves.min() - slack, moves.max() + slack)


def blend(
    problem: Problem, settings: Settings, choices: list[Choice], linear: Results, design: Design
) -> Fit:
    frame, responses, earlier = problem.frame, problem.frame.response, problem.earlier
    clusters = clusters_of(frame, problem.grouped)
    seen, unseen = _linear_residuals(linear, design, frame, clusters)
    evidence = earlier.evidence_within(linear.n_rows) if earlier else NO_EVIDENCE.copy()
    plain = Fit(problem.name, problem.principal, (), 0.0, residuals=unseen, evidence=evidence)
    if earlier:
        plain = replace(plain, span=earlier.span, reach=earlier.reach)
    if not choices or choices[0].kernel.degree == 1:
        return plain
    contenders = _contenders(choices, problem.n_clusters)
    fit = replace(plain, polynomials=tuple(Polynomial.of(problem, *pair) for pair in contenders))
    span, reach = _ranges(fit.polynomial(frame.features, problem.threads), responses - seen)
    fit = replace(fit, span=hull(fit.span, span), reach=hull(fit.reach, reach))
    if not fit.span:
        return plain
    errors = sum(own.weight * problem.residuals(own.kernel, own.regularization) for own in fit.polynomials)
    departures = fit.departures(responses - unseen, responses - errors)
    evidence[0] += _evidence(problem, unseen, departures, clusters)
    share = _share(evidence[0], problem.n_clusters)
    if not share:
        return plain
    # The gain must come from the higher orders, and not from a penalty that happens to suit the slope better.
    straight = next((choice for choice in choices if choice.kernel.degree == 1), None)
    straight = straight or regularized(problem, settings, replace(choices[0].kernel, degree=1))
    rival = problem.residuals(straight.kernel, straight.regularization)
    evidence[1] += _evidence(problem, rival, rival - (unseen - departures), clusters)
    if not _share(evidence[1], problem.n_clusters):
        return plain
    # Few rows show little of where a polynomial goes wrong, so some of a fair linear fit is kept.
    remaining = float(np.linalg.norm(unseen - departures) / (np.linalg.norm(unseen) or 1))
    share /= 1 + (HEDGE / problem.n_sampled) ** 2 * remaining
    return replace(fit, share=share, residuals=unseen - share * departures)
