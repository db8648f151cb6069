"""The simulation of Xie et al., section 5: curves on [0, 1] made of 50 cosines with uniform scores.

>>> X, y = simulate(100, "sine", random_state=0)
>>> X.shape, y.shape
((100, 200), (100,))
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from slopewise.base.limits import one_of, whole_number

GRID = np.linspace(0, 1, 200)
SLOPES = ("exponential", "series", "sine", "bumps", "zero")
_ORDERS = np.arange(1, 51)
_SIGNS = (-1.0) ** (_ORDERS + 1)


def _cosines(grid: np.ndarray) -> np.ndarray:
    return np.cos(np.pi * np.outer(_ORDERS - 1, grid)) * np.where(_ORDERS > 1, np.sqrt(2), 1)[:, None]


def _trapezoid(grid: np.ndarray) -> np.ndarray:
    return np.convolve(np.diff(grid), [0.5, 0.5])


def true_slope(name: str, grid: np.ndarray = GRID) -> np.ndarray:
    """One of ``SLOPES`` on the grid. The first two are the paper's cases (a) and (b)."""
    match one_of("slope", name, *SLOPES):
        case "exponential":
            return np.exp(-grid)
        case "series":
            return (4 * _SIGNS / _ORDERS**2) @ _cosines(grid)
        case "sine":
            return np.sin(4 * np.pi * grid)
        case "bumps":
            return 2 * np.exp(-(((grid - 0.3) / 0.07) ** 2)) - np.exp(-(((grid - 0.7) / 0.12) ** 2))
    return np.zeros(len(grid))


def simulate(
    n: int, slope: str = "bumps", noise: float = 0.5, random_state: Any = None, grid: np.ndarray = GRID
) -> tuple[np.ndarray, np.ndarray]:
    """``n`` curves of shape (n, len(grid)), and their responses. Fit them with ``domain=(0, 1)``."""
    return next(stream(n, slope, noise, random_state, grid))


def stream(
    chunk_size: int = 1000,
    slope: str = "bumps",
    noise: float = 0.5,
    random_state: Any = None,
    grid: np.ndarray = GRID,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Endless chunks of ``simulate``."""
    rng, size = np.random.default_rng(random_state), whole_number("the number of curves", chunk_size, 1)
    shapes = (_SIGNS / _ORDERS)[:, None] * _cosines(grid)
    effects = shapes @ (_trapezoid(grid) * true_slope(slope, grid))
    while True:
        scores = rng.uniform(-np.sqrt(3), np.sqrt(3), (size, len(_ORDERS)))
        yield scores @ shapes, scores @ effects + noise * rng.standard_normal(size)


def risk(estimate: np.ndarray, slope: str, grid: np.ndarray = GRID) -> float:
    """The mean squared error of the noiseless prediction that ``estimate`` makes for a new curve."""
    return float(
        np.sum((_cosines(grid) @ (_trapezoid(grid) * (estimate - true_slope(slope, grid))) / _ORDERS) ** 2)
    )
