"""Cross-products of working rows, and how they change with the rows' coordinates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from slopewise.families.base import Family, Tally


class Sums(NamedTuple):
    """The matrix has each predictor's features in turn, and the responses last."""

    matrix: np.ndarray
    tally: Tally
    family: Family
    n_features: int

    @property
    def n_unknowns(self) -> int:
        return self.n_features * self.family.n_predictors

    @property
    def gram(self) -> np.ndarray:
        return self.matrix[: self.n_unknowns, : self.n_unknowns]

    def cross(self, column: int) -> np.ndarray:
        """One response's products with the features."""
        return self.matrix[: self.n_unknowns, self.n_unknowns + column]

    def square(self, column: int) -> float:
        return float(self.matrix[self.n_unknowns + column, self.n_unknowns + column])


def indices(values: np.ndarray) -> np.ndarray:
    """Row or column numbers as the core takes them."""
    return values.astype(np.intp, copy=False).view(np.uintp)


def residual_contrast(coefficients: np.ndarray, column: int, size: int) -> np.ndarray:
    """Takes a working row of this ``size`` to its residual for one response."""
    return np.concatenate([-coefficients, np.arange(size - len(coefficients)) == column])


def kish_count(weights: np.ndarray) -> float:
    """Kish's effective number of things with these weights."""
    return float(weights.sum() ** 2 / (weights @ weights))


def least_squares(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A solution that leaves out what rounding alone determines."""
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    system = gram / scale / scale[:, None] + 1e-11 * np.eye(len(gram))
    return (np.linalg.solve(system, (right.T / scale).T).T / scale).T


def congruence(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Takes rows' cross-products to those of the rows times this matrix, which may be mostly zeros."""
    if len(matrix) < 100 or np.count_nonzero(matrix) > matrix.size / 20:
        return lambda products: matrix.T @ products @ matrix
    transposed = sparse.csr_array(matrix.T)
    return lambda products: transposed @ (transposed @ products).T


def working_map(features: np.ndarray, family: Family, n_responses: int = 0) -> np.ndarray:
    """The map of working rows, from a map of their features."""
    return linalg.block_diag(*[features] * family.n_predictors, np.eye(n_responses))


def working_columns(n_unknowns: int, responses: list[int]) -> np.ndarray:
    """Where the features and some responses stand in a working row."""
    return np.concatenate([np.arange(n_unknowns), n_unknowns + np.array(responses)])


class Shift(NamedTuple):
    """Adds ``amounts`` to working rows, in proportion to each predictor's constant."""

    constants: slice
    amounts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, n_features: int, family: Family) -> "Shift":
        """From what is added to each feature and each response."""
        count = family.n_predictors
        features = np.kron(np.eye(count), values[:n_features])
        responses = np.tile(values[n_features:], (count, 1))
        return cls(slice(0, count * n_features, n_features), np.hstack([features, responses]))

    def of_products(self, matrix: np.ndarray) -> np.ndarray:
        """The cross-products of shifted rows. The matrix may lack the responses."""
        amounts, sums = self.amounts[:, : len(matrix)], matrix[self.constants]
        half = sums + sums[:, self.constants] @ amounts / 2
        shifted = np.concatenate([amounts, half]).T @ np.concatenate([half, amounts])
        shifted += matrix
        return shifted

    def of_scores(self, scores: np.ndarray) -> np.ndarray:
        """From sums of features times residuals, of shape (..., n_unknowns, n_draws)."""
        return scores + self.amounts[:, : scores.shape[-2]].T @ scores[..., self.constants, :]
