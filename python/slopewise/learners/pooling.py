"""Blocks as a model file keeps them: compactly, and with sparse columns only in their total.

A level's cross-products in a block are the sum of its rows there, and so are the row itself if it is alone.
So are those of any column that is mostly one value. Such columns are pooled: the other columns are replaced
by their residuals from them, and of the pooled ones a block keeps only its scores.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import tagged
from slopewise.learners.block import Block
from slopewise.learners.clusters import Centre
from slopewise.learners.stand_ins import triangular_root
from slopewise.learners.sums import Sums, residual_contrast

# For a response's column: its fit, and for each block that fit less the one without the block.
Moves = Callable[[int], tuple[Centre, np.ndarray]]
TRIANGLE = -1  # in place of a rank: the matrix is kept as its upper triangle


def _sparse_features(blocks: list[Block], n_features: int, overlaps: bool) -> np.ndarray:
    """Which features to pool. The difference of two learners of nearly the same rows would expose any."""
    if overlaps or len(blocks) == 1:
        return np.full(n_features, len(blocks) > 1)
    supports = np.array([block.support[: 1 + n_features] for block in blocks])
    counts, off_shift = supports[:, :1], supports[:, 1:]
    minorities = np.minimum(off_shift, counts - off_shift)
    if not ((minorities > 0) & (minorities < FEWEST_SAVED_ROWS)).any():
        return np.zeros(n_features, dtype=bool)
    # The constant less the common levels is the rare one, so they all go together.
    sparse = (off_shift < counts).sum(0) > 0
    sparse[0] = True
    return sparse


def _inverse_and_null_space(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    spectrum, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    vectors /= scale[:, None]
    live = spectrum > 1e-11 * spectrum.max()
    return vectors[:, live] / spectrum[live] @ vectors[:, live].T, vectors[:, ~live]


def _masked(
    scores: np.ndarray, supports: np.ndarray, null_space: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Puts ``draws`` in place of the scores that are a single row's residual."""
    scores = scores.copy()
    for own, support, draw in zip(scores, supports, draws, strict=True):
        is_lone = (support > 0) & (support <= 1)
        if is_lone.any():
            change = np.where(is_lone, draw - own, 0)
            # The other columns follow, so that the levels still add up to the constant.
            pull = np.where(is_lone, 0, support)[:, None] * null_space
            change -= pull @ np.linalg.lstsq(null_space.T @ pull, null_space.T @ change)[0]
            own += change
    return scores


@tagged("pool")
@dataclass(frozen=True, eq=False)
class Pool:
    """The pooled ``columns`` with their total ``gram``, and the ``regression`` of the others on them.

    ``scores`` has, for each block, pooled column and response, the sum of that column times the residuals.
    """

    columns: np.ndarray
    gram: np.ndarray
    regression: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(
        cls, columns: np.ndarray, blocks: list[Block], sums: Sums, moves: Moves, random: np.random.Generator
    ) -> Self:
        rows = sums.matrix[columns]
        gram = rows[:, columns]
        inverse, null_space = _inverse_and_null_space(gram)
        shares = np.array([block.weight for block in blocks]) / sum(block.weight for block in blocks)
        supports = np.array([block.support[1 + columns % sums.n_features] for block in blocks])
        mean_squares = gram.diagonal() / supports.sum(0).clip(1)
        n_rows = sum(block.effective_rows for block in blocks)
        scores = []
        for column in range(len(sums.matrix) - sums.n_unknowns):
            centre, moved = moves(column)
            # These are the scores with which the pooled blocks move the fit as the real ones did.
            own = moved @ centre.system.matrix[columns].T
            own -= shares[:, None] * (moved @ rows[:, : sums.n_unknowns].T)
            contrast = residual_contrast(centre.coefficients, column, len(sums.matrix))
            variance = abs(contrast @ sums.matrix @ contrast) / n_rows
            draws = np.sqrt(variance * mean_squares) * random.standard_normal(own.shape)
            own = _masked(own, supports, null_space, draws)
            scores.append(own - np.outer(shares, own.sum(0)))
        return cls(columns, gram, inverse @ np.delete(rows, columns, axis=1), np.stack(scores, axis=-1))

    @property
    def _others(self) -> np.ndarray:
        return np.delete(np.arange(sum(self.regression.shape)), self.columns)

    def residual(self, matrix: np.ndarray) -> np.ndarray:
        """A block's cross-products of the other columns, less their regression on the pooled ones."""
        others = self._others
        rows = matrix[others] - self.regression.T @ matrix[self.columns]
        return rows[:, others] - rows[:, self.columns] @ self.regression

    def restored(self, residuals: list[np.ndarray], shares: np.ndarray) -> list[np.ndarray]:
        """Blocks that have these residual cross-products and the pool's scores, and add up to the total."""
        size, n_responses = sum(self.regression.shape), self.scores.shape[-1]
        lift = np.zeros((len(self.columns), size))
        lift[:, self.columns] = np.eye(len(self.columns))
        lift[:, self._others] = self.regression
        explained, others = lift.T @ self.gram @ lift, np.ix_(self._others, self._others)
        matrices = []
        for residual, share, scores in zip(residuals, shares, self.scores, strict=True):
            matrix, crosses = share * explained, lift.T @ scores
            matrix[others] += residual
            matrix[:, -n_responses:] += crosses
            matrix[-n_responses:] += crosses.T
            matrices.append(matrix)
        return matrices


def _compact(matrix: np.ndarray, n_rows: float, upper: np.ndarray) -> tuple[int, np.ndarray]:
    """A triangular factor with its rank where that is smaller and exact, and otherwise a triangle."""
    if 2 * n_rows < len(matrix):
        root = triangular_root(matrix, matrix.diagonal())[0]
        sizes = np.sqrt(abs(matrix.diagonal()))
        if (
            2 * len(root) < len(matrix)
            and (abs(root.T @ root - matrix) <= 1e-13 * np.outer(sizes, sizes)).all()
        ):
            return len(root), root.ravel()
    return TRIANGLE, matrix.take(upper)


@tagged("stack")
@dataclass(frozen=True, eq=False)
class Stack:
    """Blocks side by side. ``numbers`` holds their matrices, each of ``size`` columns, one after another.

    ``tallies`` has a row for each with its weight, curvature, squared curvature, rows and strayed weight.
    """

    size: int
    ranks: list[int]
    numbers: np.ndarray
    supports: np.ndarray
    tallies: np.ndarray
    pool: Pool | None

    @classmethod
    def of(
        cls, blocks: list[Block], sums: Sums, overlaps: bool, moves: Moves, random: np.random.Generator
    ) -> Self:
        sparse = np.tile(_sparse_features(blocks, sums.n_features, overlaps), sums.family.n_predictors)
        pool = Pool.of(np.flatnonzero(sparse), blocks, sums, moves, random) if sparse.any() else None
        size = len(sums.matrix) - int(sparse.sum())
        upper = np.ravel_multi_index(np.triu_indices(size), (size, size))
        compact = [
            _compact(pool.residual(block.matrix) if pool else block.matrix, block.support[0], upper)
            for block in blocks
        ]
        return cls(
            size,
            [rank for rank, _ in compact],
            np.concatenate([numbers for _, numbers in compact]),
            np.array([block.support for block in blocks]),
            np.array(
                [
                    [own.weight, own.curvature, own.squared_curvature, own.n_rows, own.strayed]
                    for own in blocks
                ]
            ),
            pool,
        )

    def _matrices(self) -> list[np.ndarray]:
        rows, columns = np.triu_indices(self.size)
        places = np.empty((self.size, self.size), dtype=int)
        places[rows, columns] = places[columns, rows] = np.arange(len(rows))
        lengths = [len(rows) if rank == TRIANGLE else rank * self.size for rank in self.ranks]
        matrices = []
        for rank, numbers in zip(self.ranks, np.split(self.numbers, np.cumsum(lengths)[:-1]), strict=True):
            if rank == TRIANGLE:
                matrices.append(numbers.take(places))
            else:
                root = numbers.reshape(rank, self.size)
                matrices.append(root.T @ root)
        return matrices

    def blocks(self, stamp: int) -> list[Block]:
        matrices, weights = self._matrices(), self.tallies[:, 0]
        if self.pool:
            matrices = self.pool.restored(matrices, weights / weights.sum())
        return [
            Block(matrix, support, weight, curvature, squared_curvature, int(n_rows), stamp, strayed)
            for matrix, support, (weight, curvature, squared_curvature, n_rows, strayed) in zip(
                matrices, self.supports, self.tallies.tolist(), strict=True
            )
        ]
