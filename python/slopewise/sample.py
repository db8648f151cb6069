"""A bounded random sample of a stream's rows: what moments cannot tell is read from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from slopewise import _core
from slopewise.design import KEY, VALUES, mapped_rows
from slopewise.storage import stored

SIZE = 2_048


class Offer(NamedTuple):
    """The rows to keep of some that are to come, their ranks, and the sample's counts afterwards."""

    picks: np.ndarray
    ranks: np.ndarray
    ceiling: float
    offered: int


@stored
@dataclass(frozen=True, eq=False)
class Sample:
    """The rows with the lowest of their pseudo-random ranks. Pooling two samples gives one of both streams.

    Ranks come from row numbers, so the sample depends neither on the data's units nor on the chunks.
    """

    pieces: tuple[np.ndarray, ...] = ()
    ranks: tuple[np.ndarray, ...] = ()
    ceiling: float = np.inf
    offered: int = 0

    def __getstate__(self) -> dict[str, Any]:
        tidy = self._tidy
        return {"pieces": tidy.pieces, "ranks": tidy.ranks, "ceiling": tidy.ceiling, "offered": tidy.offered}

    @cached_property
    def _tidy(self) -> Self:
        if not self.pieces:
            return replace(self)
        ranks, ceiling = np.concatenate(self.ranks), self.ceiling
        if len(ranks) > SIZE:
            ceiling = min(ceiling, float(np.partition(ranks, SIZE)[SIZE]))
        kept = ranks < ceiling
        rows = np.concatenate(self.pieces).compress(kept, 0)
        return replace(self, pieces=(rows,), ranks=(ranks[kept],), ceiling=ceiling)

    @property
    def rows(self) -> np.ndarray:
        return self._tidy.pieces[0]

    @property
    def is_complete(self) -> bool:
        return len(self.rows) == self.offered

    def updated(self, rows: np.ndarray, halflife: float | None, ahead: int = 0) -> Self:
        """``ahead`` more rows are sure to come before the sample is read."""
        offer = self.offer(len(rows), halflife, ahead)
        return self.taking(offer, rows.take(offer.picks, 0))

    def offer(self, n_rows: int, halflife: float | None, ahead: int) -> Offer:
        """Decides which of the next rows to keep, without seeing them."""
        offered = self.offered + n_rows
        if not halflife:
            # Rows that are sure to be dropped are not copied. This bound is eleven standard deviations out.
            ceiling = min(1.25 * SIZE / (offered + ahead), self.ceiling)
            return Offer(*_core.ranks_below(self.offered, n_rows, ceiling), ceiling, offered)
        # A row's chance of being kept halves with its weight.
        ranks = np.log2(_core.ranks_below(self.offered, n_rows, 1)[1] + 1e-300)
        ranks -= np.arange(self.offered, offered) / halflife
        ceiling = min(1 - (offered - 1) / halflife, self.ceiling)
        (picks,) = (ranks < ceiling).nonzero()
        return Offer(picks, ranks[picks], ceiling, offered)

    def taking(self, offer: Offer, picked: np.ndarray) -> Self:
        if not len(picked):
            return type(self)(self.pieces, self.ranks, offer.ceiling, offer.offered)
        grown = type(self)((*self.pieces, picked), (*self.ranks, offer.ranks), offer.ceiling, offer.offered)
        return grown._tidy if len(grown.ranks) > 64 or sum(map(len, grown.ranks)) > 3 * SIZE else grown

    def merged(self, other: Self) -> Self:
        # Both streams numbered their rows from zero, so the other's ranks are drawn again below its ceiling.
        other = other._tidy
        ranks = _core.ranks_below(self.offered, len(other.rows), 1)[1] * min(other.ceiling, 1)
        ceiling, offered = min(self.ceiling, other.ceiling), self.offered + other.offered
        return type(self)(self.pieces + other.pieces, (*self.ranks, ranks), ceiling, offered)._tidy

    def mapped(self, matrix: np.ndarray) -> Self:
        return replace(self, pieces=tuple(mapped_rows(piece, matrix) for piece in self.pieces))


def units(rows: np.ndarray, n_features: int, grouped: bool) -> np.ndarray:
    """Numbers the rows so that repeats of one measurement share a number.

    Rows repeat one another if they have the same curves and these always give the same response; if they are
    of one group and no group has two responses; or, in a set small enough to interpolate, if they share a
    rare response and have no closer neighbour.
    The same curves with varying responses are separate trials.
    """
    features, targets = rows[:, VALUES + 1 : VALUES + n_features], rows[:, VALUES + n_features :]
    response = np.nan_to_num(targets) @ np.sqrt(np.arange(2, targets.shape[1] + 2))
    _, value, counts = np.unique(response, return_inverse=True, return_counts=True)
    tied = np.flatnonzero(counts[value] > 1)
    if not len(tied):
        return np.arange(len(rows))
    centred = features - features.mean(0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(rows))
    centred /= np.where(spread > 1e-13 * abs(features[0]), spread, np.inf)

    def sharing(keys: np.ndarray, within: float) -> tuple[np.ndarray, np.ndarray, bool]:
        """Links within each set of rows that have one key and one response; and whether all sets have."""
        order = np.argsort(keys, kind="stable")
        same = np.diff(keys[order]) <= within
        sets, differs = np.cumsum(~same), same & (np.diff(value[order]) != 0)
        same &= ~np.isin(sets, sets[differs])
        return order[:-1][same], order[1:][same], not differs.any()

    links = [sharing(centred @ np.cos(np.arange(centred.shape[1]) ** 2.0), 1e-9)[:2]]
    if grouped and (by_group := sharing(rows[:, KEY], 0))[2]:
        links.append(by_group[:2])
    rare = tied[counts[value[tied]] <= len(rows) / 10]
    if len(rare) and len(rows) <= 5 * n_features:
        distances = np.einsum("ij,ij->i", centred, centred) - 2 * centred[rare] @ centred.T
        distances[np.arange(len(rare)), rare] = np.inf
        closest_other = np.where(value[rare, None] == value, np.inf, distances).min(1, keepdims=True)
        row, other = np.nonzero(distances < closest_other)
        links.append((rare[row], other))
    starts, ends = (np.concatenate(side) for side in zip(*links, strict=True))
    if not len(starts):
        return np.arange(len(rows))
    graph = sparse.coo_array((np.ones(len(starts)), (starts, ends)), (len(rows), len(rows)))
    return connected_components(graph, directed=False)[1]


def independent_count(labels: np.ndarray, count: float) -> float:
    """How many of ``count`` rows are distinct measurements, given the ``units`` of a sample of them."""
    sizes = np.bincount(labels)
    if len(labels) >= count:
        return count * len(sizes) / len(labels)
    # Good and Turing: the units that were met only once tell what share of the rows is in units never met.
    unmet = np.mean(sizes[labels] == 1)
    return min(count, len(sizes) / (1 - unmet)) if unmet < 0.5 else count
