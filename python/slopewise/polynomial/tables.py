"""Training rows as tables, and which of them must be left out together when a fit is judged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.design import KEY, OFFSET, VALUES, WEIGHT, Design, slabs
from slopewise.inputs import Chunk
from slopewise.parts import fill, row_count
from slopewise.sample import units

FOLDS = 5
FOLD = OFFSET  # squared loss has no offsets, so their column holds each row's fold
RUNS = 20  # of consecutive rows, which may be correlated, to be left out in turn


def features_of(table: np.ndarray) -> np.ndarray:
    return table[:, VALUES:-1]


def shares_of(table: np.ndarray) -> np.ndarray:
    """The rows' weights, summing to one."""
    return table[:, WEIGHT] / table[:, WEIGHT].sum()


def spread(count: int, most: int) -> np.ndarray:
    """The places of at most ``most`` of ``count`` rows, in order. Random, to avoid any period in the rows."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


@dataclass(frozen=True, eq=False)
class ChunkRows:
    """The rows of a chunk that have weight, read as often as needed and never all at once."""

    chunk: Chunk
    design: Design
    threads: int

    @cached_property
    def _counted(self) -> np.ndarray:
        weights = self.chunk.weights
        return np.arange(len(self.chunk.targets)) if weights is None else np.flatnonzero(weights)

    def __len__(self) -> int:
        return len(self._counted)

    def slabs(self, numbers: np.ndarray | None = None) -> Iterator[tuple[slice, np.ndarray | None]]:
        """Runs of X's rows, each with those of its rows that are wanted if not all are."""
        numbers = self._counted if numbers is None else numbers
        for rows in slabs(len(self.chunk.targets), self.design.slab_rows):
            kept = numbers[slice(*np.searchsorted(numbers, [rows.start, rows.stop]))] - rows.start
            if len(kept):
                yield rows, None if len(kept) == rows.stop - rows.start else kept

    def tables(self, places: np.ndarray | slice = slice(None)) -> Iterator[np.ndarray]:
        for rows, kept in self.slabs(self._counted[places]):
            table = np.empty((row_count(rows, kept), VALUES + self.design.size + 1))
            fill(
                table, self.design.table_parts(self.chunk, rows, kept, self.threads), rows, kept, self.threads
            )
            yield table


@dataclass(frozen=True, eq=False)
class HeldRows:
    """A table in memory, read as a chunk is."""

    table: np.ndarray

    def __len__(self) -> int:
        return len(self.table)

    def tables(self, places: np.ndarray | slice = slice(None)) -> Iterator[np.ndarray]:
        table = self.table[places]
        return (table[rows].copy() for rows in slabs(len(table), 4096))


Rows = ChunkRows | HeldRows


def gathered(rows: Rows, most: int | None = None) -> np.ndarray:
    """The rows in one table, or a spread of them if there are more than ``most``."""
    return np.concatenate(list(rows.tables(spread(len(rows), most) if most else slice(None))))


def folds_by_run(first: int, count: int) -> np.ndarray:
    """Deals runs of consecutive rows to the folds in turn. The runs lengthen as the stream does."""
    numbers = first + np.arange(count)
    doublings = np.maximum(np.frexp(numbers)[1] - 6, 0)
    return ((numbers >> doublings) + 32 * doublings) % FOLDS


def labels_of(table: np.ndarray, grouped: bool) -> np.ndarray:
    """Numbers the rows by group, or else so that repeats of a measurement agree, in order of appearance."""
    labels = table[:, KEY] if grouped else units(table, table.shape[1] - VALUES - 1, False)
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]


def clusters_of(table: np.ndarray, grouped: bool, runs: int = RUNS) -> np.ndarray:
    """Numbers the sets of rows that can be taken as independent: groups, or else runs of neighbours."""
    labels = labels_of(table, grouped)
    count = labels.max() + 1
    if grouped or count <= runs:
        return labels
    # A run ends where neighbours differ most, which tends to keep a subject's visits together.
    features = features_of(table)[np.unique(labels, return_index=True)[1]]
    features = features - features[0]
    spreads = features.std(0)
    steps = np.square(np.diff(features, axis=0) / np.where(spreads > 0, spreads, 1)).sum(1)
    ends, reach = np.arange(1, runs) * count // runs, count // (3 * runs)
    near = ends[:, None] + np.arange(-reach, reach + 1)
    ends = near[np.arange(runs - 1), np.round(steps[near - 1], 4).argmax(1)]
    return np.searchsorted(ends, labels, side="right")


def members_by_size(labels: np.ndarray) -> list[np.ndarray]:
    """For each size of set that occurs, the rows of the sets of that size, one set a row."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    return [order[sizes[labels[order]] == size].reshape(-1, size) for size in np.unique(sizes[sizes > 0])]


def left_out(
    residuals: np.ndarray, members: list[np.ndarray], block: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """A linear smoother's residuals on each set of rows when fitted without it: ``(I − H)_gg⁻¹ r_g``.

    ``block`` gives those diagonal blocks of I − H for one entry of ``members``.
    """
    result = np.empty_like(residuals)
    for own in members:
        blocks = block(own)
        # Rows that the others say nothing about get a large residual, not a singular matrix.
        slack = 1e-13 * abs(blocks).max((1, 2), keepdims=True) + 1e-100
        result[own] = np.linalg.solve(blocks + slack * np.eye(own.shape[1]), residuals[own, None])[..., 0]
    return result
