"""The sums of one block of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from typing import Self

import numpy as np

from slopewise.base.schema import tagged
from slopewise.families.base import Tally
from slopewise.families.expansion import BlockSums
from slopewise.learners.forgetting import forgetting_factor


@tagged("block")
@dataclass(eq=False)
class Block:
    """Rows' sums, as they stood when the stream had ``stamp`` rows. A block is never changed.

    ``support`` counts the rows that have weight, and then those of them that are off the centring shift in
    each feature and in each response; or, for classes, that are of each class. Of the weight, ``strayed``
    came from other blocks' rows, when a model file halved them.
    """

    matrix: np.ndarray
    support: np.ndarray
    weight: float
    curvature: float
    squared_curvature: float
    n_rows: int
    stamp: int
    strayed: float = 0.0

    @classmethod
    def each_of(cls, sums: BlockSums, n_rows: list[int], stamp: int) -> list[Self]:
        matrices, tallies, supports = sums
        tally = dict(zip(Tally._fields, tallies.T.tolist(), strict=True))
        counts = tally["weight"], tally["curvature"], tally["squared_curvature"], n_rows
        return list(map(cls, matrices, supports, *counts, repeat(stamp)))

    @property
    def effective_rows(self) -> float:
        """Kish's count of the working rows. It is near one if a single row outweighs the others."""
        return self.curvature**2 / self.squared_curvature if self.squared_curvature else 0.0

    @property
    def minorities(self) -> np.ndarray:
        """For each feature and then each response, the fewer of the rows that are off the shift and on it."""
        return np.minimum(self.support[1:], self.support[0] - self.support[1:])

    def at(self, stamp: int, halflife: float | None) -> Self:
        """This block as it stands at a later row."""
        return self.discounted(forgetting_factor(halflife, stamp - self.stamp), stamp)

    def discounted(self, left: float, stamp: int) -> Self:
        return type(self)(
            self.matrix if left == 1 else left * self.matrix,
            self.support,
            left * self.weight,
            left * self.curvature,
            left**2 * self.squared_curvature,
            self.n_rows,
            stamp,
            left * self.strayed,
        )

    def joined(self, other: Self, halflife: float | None = None) -> Self:
        stamp = self.stamp if self.stamp > other.stamp else other.stamp
        a, b = (self.at(stamp, halflife), other.at(stamp, halflife)) if halflife else (self, other)
        return type(self)(
            a.matrix + b.matrix,
            a.support + b.support,
            a.weight + b.weight,
            a.curvature + b.curvature,
            a.squared_curvature + b.squared_curvature,
            a.n_rows + b.n_rows,
            stamp,
            a.strayed + b.strayed,
        )

    def half(self, matrix: np.ndarray, share: float) -> Self:
        """A block of this share of the rows, about a half, which has these cross-products."""
        counts = share * self.weight, share * self.curvature, share * self.squared_curvature
        strayed = share * (self.weight + self.strayed) / 2  # half of the rows at home land in the other half
        return type(self)(
            matrix, share * self.support, *counts, round(share * self.n_rows), self.stamp, strayed
        )

    def with_matrix(self, matrix: np.ndarray, support: np.ndarray | None = None) -> Self:
        counts = self.weight, self.curvature, self.squared_curvature, self.n_rows, self.stamp, self.strayed
        return type(self)(matrix, self.support if support is None else support, *counts)

    def mapped(self, change: Callable[[np.ndarray], np.ndarray], feeds: np.ndarray) -> Self:
        """With its matrix changed to other features. ``feeds`` says which features make up each new one."""
        count, features, responses = (
            self.support[:1],
            self.support[1 : 1 + len(feeds)],
            self.support[1 + len(feeds) :],
        )
        support = np.concatenate(
            [
                count,
                np.maximum.reduce(np.broadcast_to(features[:, None], feeds.shape), initial=0, where=feeds),
                responses,
            ]
        )
        return self.with_matrix(change(self.matrix), support)

    def selected(self, columns: np.ndarray) -> Self:
        """With only these features and responses."""
        return self.with_matrix(self.matrix[np.ix_(columns, columns)], self.support[np.r_[0, 1 + columns]])
