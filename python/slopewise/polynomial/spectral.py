"""Applies a scheme to a symmetric system. The dual and the primal differ only in their systems."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from slopewise.polynomial.resources import patiently
from slopewise.polynomial.schemes import Scheme, Tikhonov


def finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ValueError("the polynomial overflowed: lower the degree, rescale the data, or standardize")
    return values


def _cleaned(spectrum: np.ndarray) -> np.ndarray:
    return np.where(spectrum > 1e-15 * spectrum.max(initial=0), spectrum, 0)


def decompose(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues, with those that are only rounding set to zero, and eigenvectors."""
    spectrum, vectors = patiently(len(matrix) ** 3, lambda: np.linalg.eigh(finite(matrix)))
    return _cleaned(spectrum), vectors


def effective_dimension(matrix: np.ndarray, regularization: float) -> float:
    spectrum = _cleaned(patiently(len(matrix) ** 3, lambda: np.linalg.eigvalsh(matrix)))
    return float(np.sum(spectrum / (spectrum + regularization)))


def factorizes(scheme: Scheme) -> bool:
    """Whether one Cholesky factor gives the scheme's solution sooner than the spectrum does."""
    return type(scheme) is Tikhonov and scheme.iterations <= 10


def filtered(matrix: np.ndarray, right: np.ndarray, scheme: Scheme, lambdas: Sequence[float]) -> np.ndarray:
    """``g(matrix) @ right``, with a column for each λ. It may overwrite ``matrix``."""
    # A factor cannot tell rounding from signal, so it is used only where the shift drowns the rounding.
    if len(lambdas) == 1 and factorizes(scheme) and lambdas[0] > 1e-11 * np.trace(finite(matrix)):
        assert isinstance(scheme, Tikhonov)
        matrix.flat[:: len(matrix) + 1] += lambdas[0]
        factor = patiently(len(matrix) ** 3 / 6, lambda: np.linalg.cholesky(matrix)).T
        solution = np.zeros(len(right))
        for _ in range(scheme.iterations):
            solution = linalg.cho_solve((factor, False), right + lambdas[0] * solution, check_finite=False)
        return solution[:, None]
    spectrum, vectors = decompose(matrix)
    live, gains = spectrum > 0, np.zeros((len(spectrum), len(lambdas)))
    if live.any():
        gains[live] = np.transpose([scheme(spectrum[live], own) / spectrum[live] for own in lambdas])
    return vectors @ (gains * (right @ vectors)[:, None])
