"""Made-up rows that have given cross-products.

Given their sums, rows that are independent and Gaussian are a uniformly random rotation of any square root
of those sums. So a fresh rotation can stand in for them, and tells nothing that the sums did not.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from slopewise.learners.block import Block
from slopewise.learners.sums import Sums

ROUNDING = 1e-14  # the share of a column's sum of squares below which what is left of it counts as nothing


def triangular_root(matrix: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A pivoted Cholesky factor with as many rows as the rank, and the columns in which it is triangular.

    Each column's rounding error is judged against its entry of ``sizes``.
    """
    scale = np.sqrt(np.where(sizes > 0, sizes, 1))
    factor, pivots, rank, _ = linalg.lapack.dpstrf(matrix / scale / scale[:, None], tol=ROUNDING)
    root = np.zeros((rank, len(matrix)))
    root[:, pivots - 1] = np.triu(factor[:rank])
    return root * scale, pivots[:rank] - 1


def _root(matrix: np.ndarray, sizes: np.ndarray, n_unknowns: int) -> np.ndarray:
    """A square root that is exact in the features, even if the responses' sums fit no rows."""
    own, responses = slice(n_unknowns), slice(n_unknowns, None)
    features, pivots = triangular_root(matrix[own, own], sizes[own])
    explained = np.zeros((len(pivots), len(matrix) - n_unknowns))
    if len(pivots):
        explained = linalg.solve_triangular(features[:, pivots], matrix[pivots, responses], trans="T")
    squares, most = np.square(explained).sum(0), matrix.diagonal()[responses].clip(0)
    explained *= np.sqrt(np.minimum(most, squares) / squares.clip(1e-300))
    # What is left may be indefinite, and a pivot near zero would then blow its root up.
    spectrum, vectors = np.linalg.eigh(matrix[responses, responses] - explained.T @ explained)
    left = triangular_root(vectors * spectrum.clip(0) @ vectors.T, sizes[responses])[0]
    return np.block([[features, explained], [np.zeros((len(left), n_unknowns)), left]])


def stand_in_rows(
    matrix: np.ndarray, n_rows: int, n_unknowns: int, random: np.random.Generator
) -> np.ndarray:
    """So many working rows, or more if the matrix's rank calls for them. The constant stays constant."""
    has_constant = matrix[0, 0] > 0
    level = matrix[0] / np.sqrt(matrix[0, 0]) if has_constant else np.zeros(len(matrix))
    root = _root(matrix - np.outer(level, level), matrix.diagonal(), n_unknowns)
    n_rows = max(n_rows, len(root) + has_constant)
    directions = random.standard_normal((n_rows, len(root)))
    if has_constant:
        directions -= directions.mean(0)
    return level / np.sqrt(n_rows) + orthonormalised(directions) @ root


class StandIns(NamedTuple):
    """Makes up the rows of some blocks that add up to ``total``."""

    total: Sums
    random: np.random.Generator

    def of(self, block: Block) -> np.ndarray:
        total, n_unknowns = self.total, self.total.n_unknowns
        rows = stand_in_rows(block.matrix, round(block.effective_rows), n_unknowns, self.random)
        like_blocks = total.tally.weight / block.weight
        dispersion = total.family.dispersion(total.tally, like_blocks * block.support[0], 0)
        if dispersion is not None:
            # A row with next to no curvature has a vast working response, which a rotation would pass on to
            # rows that count. So these responses are drawn from the model.
            fitted = rows[:, :n_unknowns] @ np.linalg.lstsq(total.gram, total.cross(0))[0]
            rows[:, n_unknowns] = self.random.normal(fitted, np.sqrt(dispersion))
        return rows


def orthonormalised(columns: np.ndarray) -> np.ndarray:
    """Gram and Schmidt's result: each column keeps its direction, less what the earlier ones hold."""
    basis, triangle = np.linalg.qr(columns)
    return basis * np.where(triangle.diagonal() < 0, -1, 1)
