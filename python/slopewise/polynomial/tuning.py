"""Chooses the kernel and its regularisation by their error out of sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.polynomial.dual import Dual
from slopewise.polynomial.primal import Primal
from slopewise.polynomial.scores import Kernel
from slopewise.polynomial.settings import Settings

Problem = Dual | Primal

LAMBDAS = 10.0 ** np.arange(1, -12.1, -0.25)  # relative to the kernel's trace
WHITENINGS = (0.0, 1e1, 1e2, 1e3, 1e4, 1e5)
SCALES = (1 / 2048, 1 / 256, 1 / 32, 0.25, 2.0)
FEW = 400  # rows on which kernels are cheap to try, and hard to tell apart
FEWEST = 3  # rows or groups that a fit can be judged on
FEWEST_TO_BLEND = 8


class Choice(NamedTuple):
    kernel: Kernel
    regularization: float
    error: float = np.nan


def require_judgeable(problem: Problem, purpose: str) -> None:
    if problem.n_clusters < FEWEST:
        raise ValueError(
            f"{purpose} needs at least {FEWEST} distinct rows or groups; "
            f"in effect, the model has {problem.n_clusters:.0f} sample(s)"
        )


def regularized(problem: Problem, settings: Settings, kernel: Kernel) -> Choice:
    """The kernel with its best regularisation."""
    if not settings.is_tuned:
        assert settings.regularization
        return Choice(kernel, settings.regularization)
    require_judgeable(problem, "choosing the degree or the regularization")
    trace = sum(np.float64(kernel.scale) ** order for order in range(1, kernel.degree + 1))
    lambdas = [settings.regularization] if settings.regularization else (trace * LAMBDAS).tolist()
    # Errors that are only rounding count as equal, and near-ties go to the stronger regularisation.
    exact = 1e-14 * problem.mean_square
    errors = np.maximum(np.nan_to_num(problem.errors(kernel, lambdas), nan=np.inf), exact)
    best = int(np.argmax(errors <= errors.min() * (1 + 1e-4)))
    return Choice(kernel, lambdas[best], float(errors[best]))


def _neighbours(kernel: Kernel, moves: Sequence[tuple[int, int]]) -> Iterator[Kernel]:
    row, column = WHITENINGS.index(kernel.whitening), SCALES.index(kernel.scale)
    for down, across in moves:
        # In degree 1, a change of scale is only one of λ.
        exists = 0 <= row + down < len(WHITENINGS) and 0 <= column + across < len(SCALES)
        if exists and (kernel.degree > 1 or not across):
            yield Kernel(kernel.degree, WHITENINGS[row + down], SCALES[column + across])


def ranked(problem: Problem, settings: Settings, lowest: int = 1) -> list[Choice]:
    """The kernels tried in a walk downhill from the usual one, best first. Their errors hold a handicap.

    Each degree extrapolates worse than the one before, so it must gain more than chance would give it.
    """
    if not settings.is_tuned:
        return [regularized(problem, settings, problem.principal.kernel(settings.highest_degree))]
    tried: dict[Kernel, Choice] = {}
    margins = {2: 5 / problem.n_clusters, 3: 0.01 + 10 / problem.n_clusters}
    moves = [(0, -1), (0, 1), (1, 0), (-1, 0)]
    if problem.n_sampled <= FEW:
        moves += [(1, 1), (1, -1), (-1, 1), (-1, -1)]

    def error(kernel: Kernel) -> float:
        if kernel not in tried:
            choice = regularized(problem, settings, kernel)
            tried[kernel] = choice._replace(error=choice.error * np.exp(margins.get(kernel.degree, 0)))
        return tried[kernel].error

    def walk(kernel: Kernel) -> Kernel:
        target = error(kernel) * (1 - 2e-3)
        if not settings.standardize or settings.regularization:
            return kernel
        better = next((other for other in _neighbours(kernel, moves) if error(other) < target), None)
        return walk(better) if better else kernel

    best = walk(problem.principal.kernel(settings.degree or 2))
    if settings.degree is None:
        cubic = replace(best, degree=3)
        if error(cubic) < error(best) or problem.n_sampled <= FEW:
            walk(cubic)
        if lowest == 1:
            walk(replace(best, degree=1))
    # Rounding must not decide between kernels that are as good as each other.
    least = max(min(choice.error for choice in tried.values()), 1e-300)
    return sorted(tried.values(), key=lambda choice: np.round(choice.error / least, 4))
