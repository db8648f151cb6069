"""A few of a user's rows, copied as they came, to be learned later."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from slopewise.base.schema import tagged
from slopewise.data.chunks import Chunk
from slopewise.data.frame import Slab
from slopewise.data.labels import label_text
from slopewise.data.sources import ArraySource
from slopewise.terms.design import Design


@tagged("held_rows")
@dataclass(frozen=True, eq=False)
class HeldRows:
    """``numbers`` are their places in their stream. ``values`` has NaN in columns that no term reads."""

    numbers: np.ndarray
    values: np.ndarray
    responses: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    clusters: np.ndarray
    n_groupings: int

    @classmethod
    def of(cls, chunk: Chunk, rows: np.ndarray, numbers: np.ndarray, design: Design) -> Self:
        """Some rising ``rows`` of the chunk's X."""
        readings, source = [own for term in design.terms for own in term.readings], chunk.source
        labelled = np.setdiff1d(
            design.columns, np.concatenate([[], *(own.columns for own in readings)])
        ).tolist()
        values = np.full((len(rows), design.columns[-1] + 1), np.nan, dtype=object if labelled else float)
        if len(rows):
            slab = Slab.of(rows)
            for own in readings:
                values[:, own.columns] = own.of(source, slab)
            for column in labelled:
                values[:, column] = list(map(label_text, slab.keep(source.labels(slab.rows, column))))
        weights, offsets, clusters = (
            np.full(len(rows), default) if own is None else own[rows]
            for own, default in ((chunk.weights, 1.0), (chunk.offsets, 0.0), (chunk.clusters, 0.0))
        )
        return cls(numbers, values, chunk.responses[rows], weights, offsets, clusters, chunk.n_groupings)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.numbers, self.values, self.responses, self.weights, self.offsets, self.clusters

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        numbers, values, responses, weights, offsets, clusters = (own[rows] for own in self._arrays)
        return type(self)(numbers, values, responses, weights, offsets, clusters, self.n_groupings)

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        if len(tables) == 1:
            return tables[0]
        each = zip(*(table._arrays for table in tables), strict=True)
        numbers, values, responses, weights, offsets, clusters = map(np.concatenate, each)
        return cls(numbers, values, responses, weights, offsets, clusters, tables[0].n_groupings)

    @property
    def chunk(self) -> Chunk:
        clusters = self.clusters if self.n_groupings else None
        source = ArraySource(self.values, mixed=True)
        return Chunk(source, self.responses, self.weights, self.offsets, clusters, self.n_groupings)
