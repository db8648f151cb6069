"""Critical values, and limits for one more of some exchangeable values."""

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_root

GROSS = 3.0  # standard deviations


def critical_value(tail: float, dof: float) -> float:
    """The value that Student's t exceeds with probability ``tail``."""
    return float(-special.stdtrit(dof, tail) if dof < np.inf else -special.ndtri(tail))


def folded_tail(value: np.ndarray, dof: float, bias: np.ndarray) -> np.ndarray:
    """The probability that Student's t plus a bias is further from zero than ``value``."""
    return special.stdtr(dof, bias - value) + special.stdtr(dof, -bias - value)


def folded_critical_value(tail: float, dof: float, biases: np.ndarray) -> np.ndarray:
    """The values with a ``folded_tail`` of twice ``tail`` (Armstrong and Kolesár, 2018)."""
    bracket = biases + critical_value(min(2 * tail, 0.5), dof) - 1, biases + critical_value(tail, dof) + 1
    return find_root(lambda value, bias: folded_tail(value, dof, bias) - 2 * tail, bracket, args=(biases,)).x


def next_value_limits(
    values: np.ndarray, low: float, high: float, worth: float = np.inf, spent: float = 0.0
) -> tuple[float, float]:
    """Limits that one more of these values falls below with probabilities ``low`` and ``high``.

    They are order statistics. Further out than there are values for, Student's t takes over. The values may
    be ``worth`` fewer independent ones, and a fit may have ``spent`` some of those.
    """
    if len(values) < 3:
        raise ValueError(f"this needs at least 3 rows; the model has {len(values)}")
    count = max(min(worth, len(values)), 3)
    places = (np.array([low, high]) * (count + 1) - 0.5) / count
    # Hazen's quantiles. For the interval of one row, np.quantile would take longer than all the rest.
    lower, upper = np.interp(places * len(values) - 0.5, np.arange(len(values)), np.sort(values))
    if min(low, 1 - high) * (count + 1) >= 1:
        return float(lower), float(upper)
    spread, dof = values.std() * np.sqrt((count + 1) / (count - 1)), max(count - 1 - spent, 2)
    if low * (count + 1) < 1:
        lower = min(lower, values.mean() - critical_value(low, dof) * spread)
    if (1 - high) * (count + 1) < 1:
        upper = max(upper, values.mean() + critical_value(1 - high, dof) * spread)
    return float(lower), float(upper)


def resistant_moments(values: np.ndarray) -> tuple[float, float, int]:
    """The mean and standard deviation of all but the gross values, and their degrees of freedom."""
    distances = abs(values - np.median(values))
    kept = values[distances <= GROSS * np.quantile(distances, 0.8) / special.ndtri(0.9)]
    return float(kept.mean()), float(kept.std(ddof=1)), len(kept) - 1


def weighted_quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    if weights.min() == weights.max():
        return float(np.quantile(values, level))
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
