"""The exact learner: cross-products kept by block, with the delete-one-block jackknife for draws."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from slopewise import _core
from slopewise.design import KEY
from slopewise.learners.base import (
    TOTAL_WEIGHT,
    Batch,
    Moments,
    Sums,
    block_moments,
    effective_count,
    indices,
    longest_run,
    retention,
    value_map,
)
from slopewise.losses import Loss
from slopewise.smoothing import Penalties, Smoother
from slopewise.storage import stored


def most_blocks(size: int) -> int:
    """Wide models keep fewer blocks, so that their state stays near a gigabyte."""
    return 128 if size <= 640 else 64 if size <= 1280 else 32


@stored
@dataclass(frozen=True, eq=False)
class Block:
    """Rows' cross-products and total weight, as they stood when the stream had ``stamp`` rows."""

    matrix: np.ndarray
    weight: float
    n_rows: int
    stamp: int


@stored
@dataclass(frozen=True, eq=False)
class Blocks:
    """``serial`` blocks hold up to ``span`` consecutive rows. ``keyed`` ones hold a group each, until there
    are too many groups; then they are ``folded``, and a group's block is its key modulo their number."""

    loss: Loss
    halflife: float | None = None
    serial: tuple[Block, ...] = ()
    keyed: dict[int, Block] = field(default_factory=dict)
    span: int = 1
    folded: bool = False
    seen: int = 0
    tally: np.ndarray = field(default_factory=lambda: np.zeros(5))

    def _fade(self, block: Block, now: int) -> float:
        return retention(self.halflife) ** (now - block.stamp)

    def _join(self, a: Block, b: Block) -> Block:
        old, new = (a, b) if a.stamp <= b.stamp else (b, a)
        fade = self._fade(old, new.stamp)
        matrix = new.matrix + (old.matrix if fade == 1 else fade * old.matrix)
        return Block(matrix, new.weight + fade * old.weight, a.n_rows + b.n_rows, new.stamp)

    def _gather(
        self, keyed: dict[int, Block], pairs: Iterable[tuple[int, Block]], modulus: int | None = None
    ) -> dict[int, Block]:
        keyed = dict(keyed)
        for key, block in pairs:
            key = key % modulus if modulus else key
            keyed[key] = self._join(keyed[key], block) if key in keyed else block
        return keyed

    def _regroup(self, blocks: Iterable[Block], span: int) -> list[Block]:
        joined: list[Block] = []
        for block in blocks:
            if joined and joined[-1].n_rows + block.n_rows <= span:
                block = self._join(joined.pop(), block)
            joined.append(block)
        return joined

    def with_room(self, n_rows: int, size: int) -> Self:
        """Joins neighbouring serial blocks, of ``size`` unknowns, until ``n_rows`` more rows fit."""
        blocks, span, most = list(self.serial), self.span, most_blocks(size)
        while 2 * span <= 1.4 * longest_run(self.halflife):
            room = span - blocks[-1].n_rows if blocks else 0
            if len(blocks) + -(-max(n_rows - room, 0) // span) <= most:
                break
            span *= 2
            blocks = self._regroup(blocks, span)
        return self if span == self.span else replace(self, serial=tuple(blocks), span=span)

    def serial_edges(self, first: int, n_rows: int) -> np.ndarray:
        """Where the rows from ``first`` up to ``n_rows`` are cut, to fill the last block and new ones."""
        room = max(self.span - self.serial[-1].n_rows, 0) if self.serial else 0
        starts = [first, *range(first + (room or self.span), n_rows, self.span)] if first < n_rows else []
        return np.array([*starts, n_rows])

    def updated(self, batch: Batch) -> Self:
        batch = batch.faded(self.halflife)
        n_rows, n_keyed, size = len(batch.rows), batch.n_keyed, batch.n_features * self.loss.outputs
        blocks = self.with_room(n_rows - n_keyed + batch.ahead, size) if n_keyed < n_rows else self
        order, keys, edges = np.arange(n_rows), np.empty(0, int), blocks.serial_edges(n_keyed, n_rows)
        if n_keyed:
            keys, most = batch.rows[:n_keyed, KEY].astype(np.int64), most_blocks(size)
            if not self.folded and len(np.union1d(keys, list(self.keyed))) > most:
                blocks = replace(blocks, keyed=self._gather({}, self.keyed.items(), most), folded=True)
            keys = (keys % most).astype(np.uint8) if blocks.folded else keys  # bytes sort by counting
            order[:n_keyed] = np.argsort(keys, kind="stable")
            keys, starts = np.unique(keys[order[:n_keyed]], return_index=True)
            edges = np.concatenate([starts, edges])
        return blocks.added(block_moments(batch, self.loss, order, edges), edges, size, keys.tolist())

    def added(self, sums: Sums, edges: np.ndarray, size: int, keys: Sequence[int] = ()) -> Self:
        """With the sums of the rows between these edges: one for each key, and then the serial ones."""
        (matrices, tallies), n_rows = sums, int(edges[-1])
        parts = zip(matrices, tallies[:, TOTAL_WEIGHT].tolist(), np.diff(edges).tolist(), strict=True)
        new = [Block(*part, self.seen + n_rows) for part in parts]
        keyed = self._gather(self.keyed, zip(keys, new, strict=False))
        serial = list(self.serial)
        serial[-1:] = self._regroup(serial[-1:] + new[len(keys) :], self.span)
        # Only a half-life leaves too many, and then the oldest weigh next to nothing.
        while len(serial) > most_blocks(size):
            serial[:2] = [self._join(*serial[:2])]
        tally = tallies.sum(0) + self.tally * retention(self.halflife) ** n_rows
        return replace(self, serial=tuple(serial), keyed=keyed, seen=self.seen + n_rows, tally=tally)

    def merged(self, other: Self) -> Self:
        size, span = len(self._all[0].matrix), max(self.span, other.span)
        both = replace(self, serial=tuple(self._regroup(self.serial + other.serial, span)), span=span)
        folded = self.folded or other.folded or len(self.keyed | other.keyed) > most_blocks(size)
        keyed = self._gather(
            {}, [*self.keyed.items(), *other.keyed.items()], most_blocks(size) if folded else None
        )
        seen, tally = self.seen + other.seen, self.tally + other.tally
        return replace(both.with_room(0, size), keyed=keyed, folded=folded, seen=seen, tally=tally)

    def _moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Self:
        keyed = {key: replace(block, matrix=move(block.matrix)) for key, block in self.keyed.items()}
        return replace(
            self, serial=tuple(replace(b, matrix=move(b.matrix)) for b in self.serial), keyed=keyed
        )

    def mapped(self, features: np.ndarray, targets: np.ndarray) -> Self:
        """The learner that rows multiplied by these matrices would have given."""
        whole = value_map(features, targets, self.loss)
        return self._moved(lambda matrix: whole.T @ matrix @ whole)

    def shifted(self, shift: np.ndarray) -> Self:
        """The learner that rows with ``shift`` added would have given. Feature 0 is the constant."""

        def move(matrix: np.ndarray) -> np.ndarray:
            half = np.outer(matrix[0] + matrix[0, 0] / 2 * shift, shift)
            return matrix + (half + half.T)

        return self._moved(move)

    @cached_property
    def _all(self) -> list[Block]:
        return [*(self.keyed[key] for key in sorted(self.keyed)), *self.serial]

    @cached_property
    def _live(self) -> list[tuple[Block, float]]:
        return [(block, self._fade(block, self.seen)) for block in self._all if block.weight > 0]

    @cached_property
    def moments(self) -> Moments:
        total = np.zeros_like(self._all[0].matrix)
        for block, fade in self._live:
            total += block.matrix if fade == 1 else fade * block.matrix
        return Moments(total, self.tally, self.loss)

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.array([block.weight * fade for block, fade in self._live])

    @property
    def n_units(self) -> float:
        """The effective number of blocks."""
        return effective_count(self._weights)

    def scores(self, coefficients: np.ndarray, column: int) -> np.ndarray:
        """Vectors whose mean outer product estimates the covariance of the total score."""
        contrast, size = self.moments.contrast(coefficients, column), len(coefficients)
        scores = np.array([fade * (block.matrix[:size] @ contrast) for block, fade in self._live])
        centred = scores - np.outer(self._weights / self._weights.sum(), scores.sum(0))
        return centred * np.sqrt(len(scores))

    def draws(
        self, smoother: Smoother, weak: Penalties, centre: np.ndarray, column: int, threads: int
    ) -> np.ndarray:
        """Vectors whose mean outer product estimates the covariance of ``centre``."""
        used = smoother.columns
        system = np.ascontiguousarray((smoother.gram + smoother.penalty(weak))[np.ix_(used, used)])
        blocks = [(block.matrix, fade) for block, fade in self._live]
        moves, contrast = np.empty((len(blocks), len(used))), self.moments.contrast(centre, column)
        _core.leave_out(system, indices(used), blocks, contrast, moves, threads)
        draws = np.zeros((len(moves), len(centre)))
        draws[:, used] = (moves.mean(0) - moves) * np.sqrt(len(moves) - 1)
        return draws
