"""Chooses the kernel and its regularisation, and how far to trust the polynomial over the linear fit."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from slopewise.design import WEIGHT, Design
from slopewise.polynomial.dual import Dual
from slopewise.polynomial.frame import Kernel
from slopewise.polynomial.primal import Primal
from slopewise.polynomial.settings import Settings
from slopewise.polynomial.tables import (
    clusters_of,
    features_of,
    labels_of,
    left_out,
    members_by_size,
    shares_of,
)
from slopewise.solution import Solution

Problem = Dual | Primal

STRENGTHS = 10.0 ** np.arange(1, -12.1, -0.25)  # relative to the kernel's trace
LADDERS = {"whitening": (0.0, 0.25, 0.5, 0.75), "scale": (1 / 256, 1 / 32, 0.25, 2.0)}
FEWEST = 3  # rows or groups that a fit can be judged on
FEWEST_TO_BLEND = 15
CLEAR = 2.0  # standard errors


class Choice(NamedTuple):
    kernel: Kernel
    regularization: float
    error: float = np.nan


def require_judgeable(problem: Problem, purpose: str) -> None:
    if problem.n_units < FEWEST:
        raise ValueError(
            f"{purpose} needs at least {FEWEST} distinct rows or groups, in more than one fold; "
            f"the model has {problem.n_units:.0f} sample(s) to leave out"
        )


def regularized(problem: Problem, settings: Settings, kernel: Kernel, rough: bool = False) -> Choice:
    """The kernel with its best regularisation."""
    if not settings.is_tuned:
        assert settings.regularization
        return Choice(kernel, settings.regularization)
    require_judgeable(problem, "choosing the degree or the regularization")
    trace = sum(np.float64(kernel.scale) ** order for order in range(1, kernel.degree + 1))
    strengths = [settings.regularization] if settings.regularization else (trace * STRENGTHS).tolist()
    # Errors that are only rounding count as equal, and near-ties go to the stronger regularisation.
    exact = 1e-14 * shares_of(problem.table) @ np.square(problem.table[:, -1] - problem.frame.level)
    errors = np.maximum(np.nan_to_num(problem.errors(kernel, strengths, rough), nan=np.inf), exact)
    best = int(np.argmax(errors <= errors.min() * (1 + 1e-4)))
    return Choice(kernel, strengths[best], float(errors[best]))


def best_kernel(problem: Problem, settings: Settings, lowest: int = 1) -> Kernel:
    """Walks from the usual quadratic kernel while the error falls, and then settles the degree."""
    best = problem.frame.kernel(settings.degree or 2)

    @cache
    def error(kernel: Kernel) -> float:
        return regularized(problem, settings, kernel, rough=True).error

    if settings.standardize and settings.regularization is None:
        for name, ladder in list(LADDERS.items())[: best.degree]:  # a linear kernel's scale is only λ's
            start = ladder.index(getattr(best, name))
            for steps in ladder[start - 1 :: -1], ladder[start + 1 :]:
                for value in steps:
                    other = replace(best, **{name: value})
                    if not error(other) < error(best) * (1 - 1e-3):
                        break
                    best = other
                if getattr(best, name) != ladder[start]:
                    break
    if settings.degree:
        return best
    # Each degree extrapolates worse than the one before, so it must gain more than chance would give it.
    margins = {1: 0.0, 2: 5 / problem.n_units, 3: 0.01 + 25 / problem.n_units}
    kernels = [replace(best, degree=degree) for degree in margins if degree >= lowest]
    return min(kernels, key=lambda kernel: error(kernel) * np.exp(margins[kernel.degree]))


def linear_residuals(linear: Solution, design: Design, table: np.ndarray) -> np.ndarray:
    """The linear fit's residuals on these of its rows, each left out with its repeats or its group."""
    fit, roots = linear.fits[0], np.sqrt(table[:, WEIGHT])
    centred = (features_of(table) @ design.map_to(linear.design) - linear.origin) * roots[:, None]
    residuals, pulled = (
        roots * (table[:, -1] - linear.levels[0]) - centred @ fit.estimate,
        centred @ fit.inverse,
    )
    labels = labels_of(table, linear.grouped)
    members = members_by_size(labels if labels.max() + 1 >= FEWEST else np.arange(len(table)))
    return (
        left_out(residuals, members, lambda own: np.eye(own.shape[1]) - pulled[own] @ centred[own].mT) / roots
    )


def polynomial_share(problem: Problem, linear: np.ndarray, polynomial: np.ndarray) -> float:
    """The weight of the polynomial in its blend with the linear fit, from both fits' left-out residuals.

    It is the least-squares weight, shrunk to zero unless it stands clear of its standard error.
    """
    roots = np.sqrt(shares_of(problem.table)) / max(abs(linear).max(), 1e-300)
    before, change = roots * linear, roots * (linear - polynomial)
    size = change @ change
    if not 0 < size < np.inf or before @ change <= 0:
        return 0.0
    weight = before @ change / size
    sums = np.bincount(clusters_of(problem.table, problem.grouped), (before - weight * change) * change)
    variance = sums @ sums / size**2 * len(sums) / (len(sums) - 1)
    return float(np.clip(weight - CLEAR**2 * variance / weight, 0, 1))
