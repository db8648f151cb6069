"""Regularisation schemes. Each is a filter: the share that it keeps of every eigenvalue's part of the fit."""

from dataclasses import dataclass

import numpy as np

from slopewise.base.limits import whole_number
from slopewise.base.schema import tagged


class Scheme:
    """A new scheme subclasses this and defines ``__call__``."""

    def __call__(self, spectrum: np.ndarray, regularization: float) -> np.ndarray:
        """σ·g(σ), between 0 and 1, for each of the positive eigenvalues σ of K/N."""
        raise NotImplementedError


def _after(steps: float, taken: np.ndarray) -> np.ndarray:
    """1 − (1 − taken)^steps, accurate where ``taken`` is tiny."""
    with np.errstate(divide="ignore"):
        return -np.expm1(steps * np.log1p(-taken))


@tagged("scheme.tikhonov")
@dataclass(frozen=True)
class Tikhonov(Scheme):
    """Ridge regression, repeated on its own residuals: ``(K + NλI) bⱼ = y + Nλ bⱼ₋₁`` from ``b₀ = 0``.

    More ``iterations`` lower the bias on smooth targets.
    """

    iterations: int = 1

    def __post_init__(self) -> None:
        whole_number("iterations", self.iterations, 1, 1_000_000)

    def __call__(self, spectrum: np.ndarray, regularization: float) -> np.ndarray:
        return _after(self.iterations, spectrum / (spectrum + regularization))


@tagged("scheme.landweber")
@dataclass(frozen=True)
class Landweber(Scheme):
    """Gradient descent from zero, stopped after ⌈σ_max/λ⌉ steps of size 1/σ_max."""

    def __call__(self, spectrum: np.ndarray, regularization: float) -> np.ndarray:
        largest = spectrum.max()
        return _after(np.ceil(largest / regularization), spectrum / largest)


@tagged("scheme.cutoff")
@dataclass(frozen=True)
class Cutoff(Scheme):
    """Least squares on the eigenvectors whose eigenvalues are at least λ."""

    def __call__(self, spectrum: np.ndarray, regularization: float) -> np.ndarray:
        return (spectrum >= regularization).astype(float)
