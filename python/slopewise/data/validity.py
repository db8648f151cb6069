"""Which values a row may hold. The estimators refuse other rows, and the command line skips them."""

import numpy as np

from slopewise.base.limits import MAX_MAGNITUDE


def are_usable(values: np.ndarray, lowest: float = -MAX_MAGNITUDE) -> bool:
    """A quick look: whether no value is missing, too large, or below ``lowest``."""
    return not values.size or bool(values.min() >= lowest and values.max() <= MAX_MAGNITUDE)


def too_large(values: np.ndarray) -> np.ndarray:
    """Values that are infinite, or whose squares would overflow when summed."""
    return abs(values) > MAX_MAGNITUDE


def unusable(values: np.ndarray) -> np.ndarray:
    return np.isnan(values) | too_large(values)


def refuse_first(bad: np.ndarray, values: np.ndarray, name: str, need: str) -> None:
    """Raises for the first row that has a bad value."""
    if bad.any():
        place = tuple(np.argwhere(bad)[0])
        value = str(values[place]).replace("nan", "NaN").replace("inf", "infinity")
        raise ValueError(f"{name} is {value} in row {place[0]}; {need}")


def extremes(values: np.ndarray) -> tuple[float, float]:
    """The lowest and the highest of the usable values. With none, they are ∞ and −∞."""
    usable = abs(values) <= MAX_MAGNITUDE
    return float(values.min(initial=np.inf, where=usable)), float(values.max(initial=-np.inf, where=usable))
