"""The variance of random intercepts, by restricted maximum likelihood from each level's sums."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from slopewise.learners.levels import LevelSums
from slopewise.learners.sums import Sums
from slopewise.smoothing.equations import Response, Worth
from slopewise.smoothing.smoother import Smoother
from slopewise.terms.penalty import Penalties

# Of the dispersion to the variance, in units of a mean level's weight. The last stands for no variance.
RATIOS = 10.0 ** np.arange(-8, 5)
ROUNDS = 3  # of choosing the penalties and the variance in turn


class Variance(NamedTuple):
    """The ``ratio`` of the dispersion to it, and its ``gain`` over none, in twice the log likelihood."""

    ratio: float
    gain: float


def best_variance(
    sums: Sums, levels: LevelSums, smoother: Smoother, penalties: Penalties, response: Response
) -> Variance:
    """For ``sums`` of one response that still hold the intercepts. The penalties are held as they are."""
    used = np.append(smoother.columns, sums.n_unknowns)
    whole = sums.matrix.copy()
    whole[:-1, :-1] += smoother.penalty(penalties)
    weights, explained = levels.by_weight
    count = max(response.n_rows - len(smoother.free), 1)

    def score(log_ratio: float) -> float:
        ratio = np.exp(log_ratio)
        taken = np.tensordot(weights / (weights + ratio), explained, 1)
        system = (whole - taken)[np.ix_(used, used)]
        gram = system[:-1, :-1] + np.diag(1e-13 * whole.diagonal()[used[:-1]])
        root, failure = linalg.lapack.dpotrf(gram, lower=True)
        if failure:
            return np.inf
        fitted = np.square(linalg.solve_triangular(root, system[:-1, -1], lower=True)).sum()
        determinants = np.log1p(levels.weights / ratio).sum() + 2 * np.log(root.diagonal()).sum()
        if response.known_dispersion:
            return float(determinants - (fitted + taken[-1, -1]) / response.known_dispersion)
        return float(
            determinants + count * np.log(max(system[-1, -1] - fitted, 1e-14 * whole[-1, -1], 1e-300))
        )

    logs = np.log(RATIOS * levels.weights.mean())
    scores = np.array([score(own) for own in logs])
    if scores[-1] <= scores.min() + 1e-3 or not levels.has_repeats:
        return Variance(float(np.exp(logs[-1])), 0.0)
    place = int(scores.argmin())
    bounds = logs[max(place - 1, 0)], logs[place + 1]
    found = optimize.minimize_scalar(
        lambda own: min(score(own), scores[-1]), bounds=bounds, options={"xatol": 1e-4}
    )
    return Variance(float(np.exp(found.x)), float(scores[-1] - found.fun))


def fitted_variance(
    sums: Sums, levels: LevelSums, smoother_of: Callable[[Sums], Smoother], fixed: Penalties
) -> Variance:
    """With the penalties that are not ``fixed`` chosen too."""
    variance = Variance(float(levels.weights.mean()), 0.0)
    last = None
    for _ in range(ROUNDS):
        absorbed = levels.absorbed(sums, variance.ratio)
        smoother, worth = smoother_of(absorbed), Worth(sums.tally.effective_rows)
        response = Response.of(absorbed, 0, worth)
        last = smoother.choose(response, fixed, last)
        response = Response.of(absorbed, 0, worth, smoother.total_edf(last))
        variance = best_variance(sums, levels, smoother, last, response)
    return variance
