"""The mean and covariance of curves that have a few noisy readings each, by penalised maximum likelihood.

A curve is its mean, plus a few smooth functions with correlated Gaussian scores, plus noise (James, Hastie
and Sugar, 2000). The scores' covariance is drawn towards one whose variances fall as a power of their number.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise import _core

MOST_READINGS = 16  # on average, and a third of the bins, up to which curves are sparse
N_FUNCTIONS = 16
PRIOR_CURVES = 10  # whole ones, that the power law is worth
STEPS = 60
LEAST_NOISE = 1e-4  # of the readings' variance


class Moments(NamedTuple):
    """The ``covariance`` includes the ``noise``, on its diagonal."""

    mean: np.ndarray
    covariance: np.ndarray
    noise: float


def are_sparse(curves: np.ndarray) -> bool:
    return bool((~np.isnan(curves)).sum(1).mean() <= min(MOST_READINGS, curves.shape[1] / 3))


@lru_cache(maxsize=4)
def _functions(n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal ones, from the smoothest; and the sum of each one's squared second differences."""
    differences = np.diff(np.eye(n_bins), 2, axis=0)
    roughness, functions = np.linalg.eigh(differences.T @ differences)
    functions[:, :2] = np.linalg.qr(np.vander(np.arange(n_bins), 2, increasing=True))[0]
    return functions, np.r_[0, 0, roughness[2:]]


def _power_law(variances: np.ndarray) -> np.ndarray:
    """The nearest such variances that do not rise. The level and the tilt keep their own."""
    logs = np.log(np.arange(2, len(variances)))
    if len(logs) < 2:
        return variances
    slope = min(np.polyfit(logs, np.log(variances[2:]), 1)[0], -1)
    law = np.exp(slope * logs)
    return np.r_[variances[:2], law * np.mean(variances[2:] / law)]


def fitted(curves: np.ndarray, threads: int) -> Moments:
    """By expectation and maximisation. The mean has a penalty on its curvature, chosen as it goes."""
    is_read, (n_curves, n_bins) = ~np.isnan(curves), curves.shape
    level, unit = np.nanmean(curves), np.nanstd(curves) or 1.0
    readings, (every, roughness) = np.where(is_read, curves - level, 0) / unit, _functions(n_bins)
    functions, identity = every[:, : min(N_FUNCTIONS, n_bins // 2 + 1)], np.eye(n_bins)
    scores = np.diag(n_bins / 2 / np.arange(1, functions.shape[1] + 1) ** 2)
    mean, noise, strength = np.zeros(n_bins), 0.2, (n_bins / 10) ** 3
    no_slopes, no_forms = np.zeros((1, n_bins)), np.empty((n_curves, 1))
    for _ in range(STEPS):
        covariance = functions @ scores @ functions.T + noise * identity
        solved = is_read * (readings - every @ mean)
        precision = _core.solve_subsets(covariance, is_read, solved, no_slopes, no_forms, threads)
        # Twice the log likelihood's gradient in the covariance.
        gradient = solved.T @ solved - precision
        scores = scores + scores @ functions.T @ gradient @ functions @ scores / n_curves
        prior = np.diag(_power_law(scores.diagonal().clip(1e-12)))
        scores = (n_curves * scores + PRIOR_CURVES * prior) / (n_curves + PRIOR_CURVES)
        noise = max(noise + noise**2 * np.trace(gradient) / is_read.sum(), LEAST_NOISE)

        information = every.T @ precision @ every
        inverse = np.linalg.inv(information + np.diag(strength * roughness + 1e-3))
        mean = inverse @ (solved.sum(0) @ every + information @ mean)
        # Fellner and Schall's update.
        edf = np.vdot(inverse[2:], information[2:])
        strength = float(np.clip(edf / max(roughness @ mean**2, 1e-300), 1e-3, 1e12))
    covariance = functions @ scores @ functions.T + noise * identity
    return Moments(level + unit * every @ mean, unit**2 * covariance, float(unit**2 * noise))
