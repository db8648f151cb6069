"""The exact learner of rows that may depend on each other in several ways: a set of blocks for each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slopewise.base.schema import tagged
from slopewise.data.vectors import grouping
from slopewise.learners.base import Batch, Learner
from slopewise.learners.blocks import Blocks
from slopewise.learners.clusters import Centre, Clusters
from slopewise.learners.sums import Shift, Sums


@tagged("learner.crossed")
@dataclass(frozen=True, eq=False)
class Crossed(Learner):
    """``blocks`` has all the rows by each of ``n_groupings``, and then perhaps in their order."""

    blocks: tuple[Blocks, ...]
    n_groupings: int

    def _with(self, blocks: Iterable[Blocks]) -> Self:
        return replace(self, blocks=tuple(blocks))

    def _view(self, batch: Batch, way: int) -> Batch:
        if way == self.n_groupings:
            return batch._replace(n_clustered=0 if batch.keys is None else len(batch.keys))
        return batch._replace(keys=grouping(batch.frame.clusters, way, self.n_groupings))

    def updated(self, batch: Batch) -> Self:
        return self._with(own.updated(self._view(batch, way)) for way, own in enumerate(self.blocks))

    def merged(self, other: Self) -> Self:
        return self._with(map(Blocks.merged, self.blocks, other.blocks))

    def mapped(self, matrix: np.ndarray) -> Self:
        return self._with(own.mapped(matrix) for own in self.blocks)

    def with_responses(self, matrix: np.ndarray) -> Self:
        return self._with(own.with_responses(matrix) for own in self.blocks)

    def discounted(self, factor: float) -> Self:
        return self._with(own.discounted(factor) for own in self.blocks)

    def shifted(self, shift: Shift) -> Self:
        return self._with(own.shifted(shift) for own in self.blocks)

    def selected(self, responses: list[int]) -> Self:
        return self._with(own.selected(responses) for own in self.blocks)

    @property
    def sums(self) -> Sums:
        return self.blocks[0].sums

    @property
    def ways(self) -> tuple[Clusters, ...]:
        return tuple(own.ways[0] for own in self.blocks)

    def anonymised(self, centre: Callable[[int], Centre], overlaps: bool) -> object:
        return self._with(own.anonymised(centre, True) for own in self.blocks)  # type: ignore[misc]
