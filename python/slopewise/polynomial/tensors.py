"""A polynomial as its coefficient tensors, which unlike landmarks are not made of training rows."""

import math
from dataclasses import dataclass

import numpy as np

from slopewise.base.schema import tagged
from slopewise.data.frame import runs

LARGEST = 4_500_000  # entries of one tensor


@tagged("polynomial.tensors")
@dataclass(frozen=True)
class Tensors:
    """The coefficients are a symmetric tensor of each order up to ``degree``, one after another."""

    rank: int
    degree: int

    def _tensors(self, coefficients: np.ndarray) -> list[np.ndarray]:
        return np.split(coefficients, np.cumsum([self.rank**order for order in range(self.degree)]))

    def values(self, coefficients: np.ndarray, scores: np.ndarray, threads: int) -> np.ndarray:
        """By Horner's rule."""
        constant, *middle, highest = self._tensors(coefficients)
        out = np.empty(len(scores))
        for rows in runs(len(scores), max(1_000_000 * self.rank // len(highest), 1)):
            own = scores[rows]
            partial = own @ highest.reshape(self.rank, -1)
            for tensor in reversed(middle):
                partial += tensor
                partial = (own[:, None] @ partial.reshape(len(own), self.rank, -1))[:, 0]
            out[rows] = partial[:, 0] + constant
        return out

    def taylor(self, coefficients: np.ndarray, about: np.ndarray, axes: np.ndarray, order: int) -> np.ndarray:
        total = np.zeros(self.rank**order)
        for degree, tensor in list(enumerate(self._tensors(coefficients)))[order:]:
            for _ in range(degree - order):
                tensor = about @ tensor.reshape(self.rank, -1)
            total += math.comb(degree, order) * tensor
        total = total.reshape((self.rank,) * order)
        for _ in range(order):
            total = np.tensordot(total, axes, (0, 0))
        return total
