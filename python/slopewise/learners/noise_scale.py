"""How the size of the noise follows a row's features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slopewise.base.schema import tagged

BENDS = np.array([-1.0, 0.0, 1.0, 2.0, -2.0])  # in standard deviations


def bent(indices: np.ndarray) -> np.ndarray:
    """Smooth functions of some standardised indices, that span any gentle curve in each."""
    return np.sqrt(0.5 + (indices[:, :, None] - BENDS) ** 2).reshape(
        len(indices), indices.shape[1] * len(BENDS)
    )


@tagged("noise_scale")
@dataclass(frozen=True, eq=False)
class NoiseScale:
    """The logarithm of the size is the first of ``features @ loadings + offsets``, plus ``bent`` others.

    It is held within ``limits``, which the sampled rows reached.
    """

    loadings: np.ndarray
    offsets: np.ndarray
    bends: np.ndarray
    limits: tuple[float, float]

    def at(self, features: np.ndarray) -> np.ndarray:
        indices = features @ self.loadings + self.offsets
        return np.exp((indices[:, 0] + bent(indices[:, 1:]) @ self.bends).clip(*self.limits))

    def mapped(self, matrix: np.ndarray) -> Self:
        """As nearly as features that were multiplied by ``matrix`` can tell it."""
        return replace(self, loadings=np.linalg.lstsq(matrix, self.loadings)[0])

    def refined(self, matrix: np.ndarray) -> Self:
        """For finer features, which ``matrix`` takes to these."""
        return replace(self, loadings=matrix @ self.loadings)
