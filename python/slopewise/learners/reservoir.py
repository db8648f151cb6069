"""A bounded random sample of a stream's rows: what sums cannot tell is read from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from slopewise import _core
from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import field_values, tagged

SIZE = 2_048


def spread(count: int, most: int, seed: int = 0) -> np.ndarray:
    """The places of at most ``most`` of ``count`` rows, in order. Random, to avoid any period in the rows."""
    return np.sort(np.random.default_rng(seed).choice(count, min(count, most), replace=False))


class Table(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> Self: ...

    @classmethod
    def joined(cls, tables: Sequence[Self], /) -> Self: ...


Rows = TypeVar("Rows", bound=Table)


class Offer(NamedTuple):
    """The rows to keep of some that are to come, their ranks, and the reservoir's counts afterwards."""

    picks: np.ndarray
    ranks: np.ndarray
    threshold: float
    offered: int


@tagged("reservoir")
@dataclass(frozen=True, eq=False)
class Reservoir(Generic[Rows]):
    """The ``size`` rows with the lowest pseudo-random ranks. Pooling two gives a sample of both streams.

    Ranks come from row numbers, so the sample depends neither on the data's units nor on the chunks.
    """

    pieces: tuple[Rows, ...] = ()
    ranks: tuple[np.ndarray, ...] = ()
    threshold: float = np.inf
    offered: int = 0
    size: int = SIZE

    def __getstate__(self) -> dict[str, object]:
        return field_values(self._tidy)

    @cached_property
    def _tidy(self) -> Self:
        if not self.pieces:
            return replace(self)
        ranks, threshold = np.concatenate(self.ranks), self.threshold
        # A sample that lacked only a row or two would differ from the sums by just those.
        if len(ranks) > self.size and self.offered >= self.size + FEWEST_SAVED_ROWS:
            threshold = min(threshold, float(np.partition(ranks, self.size)[self.size]))
        kept = np.flatnonzero(ranks < threshold)
        rows = self.pieces[0].joined(self.pieces)
        rows = rows if len(kept) == len(rows) else rows[kept]
        return replace(self, pieces=(rows,), ranks=(ranks[kept],), threshold=threshold)

    @property
    def rows(self) -> Rows:
        """The sample, in the order of the stream, once any rows have been offered."""
        return self._tidy.pieces[0]

    @property
    def is_complete(self) -> bool:
        return len(self.rows) == self.offered

    def updated(self, rows: Rows, halflife: float | None = None, ahead: int = 0) -> Self:
        """``ahead`` more rows are sure to come before the sample is read."""
        offer = self.offer(len(rows), halflife, ahead)
        return self.taking(offer, rows[offer.picks])

    def offer(self, n_rows: int, halflife: float | None, ahead: int) -> Offer:
        """Decides which of the next rows to keep, without seeing them."""
        offered = self.offered + n_rows
        if not n_rows:
            return Offer(np.empty(0, dtype=int), np.empty(0), self.threshold, offered)
        if not halflife:
            # Rows that are sure to be dropped are not copied. This bound is eleven standard deviations out.
            threshold = min((self.size + 11.3 * self.size**0.5) / (offered + ahead), self.threshold)
            return Offer(*_core.ranks_below(self.offered, n_rows, threshold), threshold, offered)
        # A row's probability of being kept halves with its weight.
        ranks = np.log2(_core.ranks_below(self.offered, n_rows, 1)[1] + 1e-300)
        ranks -= np.arange(self.offered, offered) / halflife
        threshold = min(1 - (offered - 1) / halflife, self.threshold)
        (picks,) = (ranks < threshold).nonzero()
        return Offer(picks, ranks[picks], threshold, offered)

    def taking(self, offer: Offer, picked: Rows) -> Self:
        pieces, ranks = self.pieces, self.ranks
        if len(picked) or not pieces:
            pieces, ranks = (*pieces, picked), (*ranks, offer.ranks)
        grown = type(self)(pieces, ranks, offer.threshold, offer.offered, self.size)
        is_untidy = len(ranks) > 64 or sum(map(len, ranks)) > 3 * self.size
        return grown._tidy if is_untidy else grown

    def merged(self, other: Self) -> Self:
        # Both streams numbered their rows from zero, so the other's ranks are redrawn below its threshold.
        if not (self.offered and other.offered):
            return self if self.offered else other
        other = other._tidy
        ranks = _core.ranks_below(self.offered, len(other.rows), 1)[1] * min(other.threshold, 1)
        threshold, offered = min(self.threshold, other.threshold), self.offered + other.offered
        return type(self)(
            self.pieces + other.pieces, (*self.ranks, ranks), threshold, offered, self.size
        )._tidy

    def changed(self, change: Callable[[Rows], Rows]) -> Self:
        return replace(self, pieces=tuple(map(change, self.pieces)))

    def emptied(self) -> Self:
        """A reservoir that has lost its rows, and goes on sampling later ones at the same rate."""
        none = np.empty(0, dtype=int)
        return replace(self._tidy, pieces=(self.rows[none],), ranks=(np.empty(0),))
