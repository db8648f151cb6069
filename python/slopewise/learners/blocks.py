"""The exact learner: cross-products kept by block."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from slopewise import _core
from slopewise.base.schema import tagged
from slopewise.data.frame import FrameColumns, ModelFrame, refusal, surveys_of
from slopewise.families.base import Family, Tally
from slopewise.families.expansion import BlockSums
from slopewise.learners import coarsening, pooling
from slopewise.learners.base import Batch, Fused, Learner
from slopewise.learners.block import Block
from slopewise.learners.clusters import Centre, Clusters
from slopewise.learners.forgetting import faded, forgetting_factor, longest_run
from slopewise.learners.stand_ins import StandIns
from slopewise.learners.sums import Shift, Sums, congruence, indices, working_columns, working_map

FEWEST_AT_HOME = 0.4  # a share; to make up for less would mostly amplify noise


def most_blocks(n_unknowns: int) -> int:
    """Wide models keep fewer blocks, so that their state stays near a gigabyte."""
    return 128 if n_unknowns <= 640 else 64 if n_unknowns <= 1280 else 32


@tagged("learner.blocks")
@dataclass(frozen=True, eq=False)
class Blocks(Learner):
    """``serial`` blocks hold up to ``span`` consecutive rows. ``keyed`` ones hold a cluster each, until there
    are too many; then they are ``folded``, and a cluster's bucket is its number modulo ``n_buckets``.

    Blocks that were saved without their rows are ``coarsened``: some were joined, and ``homes`` then says
    which bucket's block another bucket's rows go to. Some were halved.
    """

    family: Family
    n_features: int
    halflife: float | None = None
    serial: tuple[Block, ...] = ()
    keyed: dict[int, Block] = field(default_factory=dict)
    span: int = 1
    folded: bool = False
    seen: int = 0
    tally: np.ndarray = field(default_factory=lambda: np.array(Tally()))
    coarsened: bool = False
    homes: dict[int, int] = field(default_factory=dict)
    n_buckets: int = 128

    @property
    def _n_unknowns(self) -> int:
        return self.n_features * self.family.n_predictors

    @property
    def _most(self) -> int:
        return most_blocks(self._n_unknowns)

    def _gathered(self, keyed: dict[int, Block], pairs: Iterable[tuple[int, Block]]) -> dict[int, Block]:
        keyed = dict(keyed)
        for key, block in pairs:
            key = self.homes.get(key, key)
            keyed[key] = keyed[key].joined(block, self.halflife) if key in keyed else block
        return keyed

    def _in_buckets(self, most: int = 128) -> Self:
        """Buckets can be joined as a model widens, but never parted again."""
        count = min(self._most, self.n_buckets, most)
        if self.folded and count == self.n_buckets:
            return self
        buckets = ((key % count, block) for key, block in self.keyed.items())
        homes = {
            bucket % count: home % count for bucket, home in self.homes.items() if count == self.n_buckets
        }
        keyed = replace(self, homes=homes)._gathered({}, buckets)
        return replace(self, keyed=keyed, folded=True, homes=homes, n_buckets=count)

    def keys_of(self, clusters: np.ndarray) -> np.ndarray:
        keys = clusters.astype(np.int64)
        return keys % self.n_buckets if self.folded else keys

    def _regrouped(self, blocks: Iterable[Block], span: int) -> list[Block]:
        joined: list[Block] = []
        for block in blocks:
            if joined and joined[-1].n_rows + block.n_rows <= span:
                block = joined.pop().joined(block, self.halflife)
            joined.append(block)
        return joined

    def _with_room(self, n_rows: int) -> Self:
        """Joins neighbouring serial blocks until ``n_rows`` more rows fit."""
        blocks, span = list(self.serial), self.span
        while 2 * span <= 1.4 * longest_run(self.halflife):
            room = max(span - blocks[-1].n_rows, 0) if blocks else 0
            more_blocks = -(-max(n_rows - room, 0) // span)
            if len(blocks) + more_blocks <= self._most:
                break
            span *= 2
            blocks = self._regrouped(blocks, span)
        return self if span == self.span else replace(self, serial=tuple(blocks), span=span)

    def _serial_edges(self, first: int, n_rows: int) -> np.ndarray:
        """Where the rows from ``first`` up to ``n_rows`` are cut, to fill the last block and new ones."""
        if first == n_rows:
            return np.array([n_rows])
        room = max(self.span - self.serial[-1].n_rows, 0) if self.serial else 0
        return np.array([first, *range(first + (room or self.span), n_rows, self.span), n_rows])

    def made_ready(self, batch: Batch) -> tuple[Self, np.ndarray]:
        if batch.n_clustered:
            return self, np.empty(0, dtype=int)
        blocks = self._with_room(len(batch.frame) + batch.ahead)
        return blocks, blocks._serial_edges(0, len(batch.frame))

    def updated(self, batch: Batch) -> Self:
        if batch.summed:
            return self._added(batch.summed, self._serial_edges(0, len(batch.frame)))
        batch = batch._replace(frame=faded(batch.frame, self.halflife))
        n_rows, n_clustered = len(batch.frame), batch.n_clustered
        blocks = self._with_room(n_rows - n_clustered + batch.ahead) if n_clustered < n_rows else self
        order, keys, edges = np.arange(n_rows), np.empty(0, int), blocks._serial_edges(n_clustered, n_rows)
        if n_clustered:
            keys = (batch.frame.clusters if batch.keys is None else batch.keys)[:n_clustered].astype(np.int64)
            if self.folded or len(np.union1d(keys, list(self.keyed))) > self._most:
                blocks = blocks._in_buckets()
            if blocks.folded:
                keys = blocks.keys_of(keys).astype(np.uint8)  # bytes sort by counting
            order[:n_clustered] = np.argsort(keys, kind="stable")
            keys, starts = np.unique(keys[order[:n_clustered]], return_index=True)
            edges = np.concatenate([starts, edges])
        return blocks._added(batch.block_sums(self.family, order, edges), edges, keys.tolist())

    @property
    def fuses(self) -> bool:
        return self.family.is_least_squares and not self.halflife

    def fused(
        self, columns: FrameColumns, centring: np.ndarray, picks: np.ndarray, threads: int, ahead: int
    ) -> Fused:
        n_rows, packed = columns.slab.n_rows, columns.packed
        blocks = self._with_room(n_rows + ahead)
        edges = blocks._serial_edges(0, n_rows)
        picked = ModelFrame.empty(len(picks), self.n_features, len(centring) - self.n_features)
        try:
            table = packed, centring, self.n_features
            sums, surveys, values = _core.fused_moments(table, indices(edges), indices(picks), threads)
        except _core.RowError as error:
            raise refusal(error, packed, columns.slab) from None
        picked.packed = values.reshape(picked.packed.shape)
        return Fused(blocks._added(sums, edges), columns.of_values(surveys_of(packed, surveys)), picked)

    def _added(self, sums: BlockSums, edges: np.ndarray, keys: Sequence[int] = ()) -> Self:
        """With the sums of the rows between these edges: one for each key, and then the serial ones."""
        n_rows = int(edges[-1])
        new = Block.each_of(sums, (edges[1:] - edges[:-1]).tolist(), self.seen + n_rows)
        keyed = self._gathered(self.keyed, zip(keys, new, strict=False)) if keys else self.keyed
        serial = list(self.serial)
        serial[-1:] = self._regrouped(serial[-1:] + new[len(keys) :], self.span)
        # Only a half-life leaves too many, and then the oldest weigh next to nothing.
        while len(serial) > self._most:
            serial[:2] = [serial[0].joined(serial[1], self.halflife)]
        tally = (
            Tally(*self.tally.tolist()).faded(forgetting_factor(self.halflife, n_rows))
            if self.halflife
            else self.tally
        )
        fixed = self.family, self.n_features, self.halflife
        counts = self.seen + n_rows, sums[1].sum(0) + tally
        return type(self)(
            *fixed,
            tuple(serial),
            keyed,
            self.span,
            self.folded,
            *counts,
            self.coarsened,
            self.homes,
            self.n_buckets,
        )

    def merged(self, other: Self) -> Self:
        first, second = self, other
        if self.folded or other.folded or len(self.keyed | other.keyed) > self._most:
            first, second = self._in_buckets(other.n_buckets), other._in_buckets(self.n_buckets)
        span = max(self.span, other.span)
        their_homes = {
            bucket: first.homes.get(home, home)
            for bucket, home in second.homes.items()
            if bucket not in first.keyed
        }
        both = replace(
            first,
            serial=tuple(self._regrouped(self.serial + other.serial, span)),
            keyed=first._gathered(first.keyed, second.keyed.items()),
            span=span,
            seen=self.seen + other.seen,
            tally=self.tally + other.tally,
            coarsened=self.coarsened or other.coarsened,
            homes=their_homes | first.homes,
        )
        return both._with_room(0)

    def _each(self, change: Callable[[Block], Block]) -> Self:
        keyed = {key: change(block) for key, block in self.keyed.items()}
        return replace(self, serial=tuple(map(change, self.serial)), keyed=keyed)

    def mapped(self, matrix: np.ndarray) -> Self:
        whole = working_map(matrix, self.family, len(self._all[0].matrix) - self._n_unknowns)
        change, feeds = congruence(whole), abs(matrix) > 1e-9
        mapped = self._each(lambda block: block.mapped(change, feeds))
        return replace(mapped, n_features=matrix.shape[1])

    def with_responses(self, matrix: np.ndarray) -> Self:
        change = congruence(np.hstack([np.eye(len(matrix), self.n_features), matrix]))

        def changed(block: Block) -> Block:
            support = np.r_[block.support[: 1 + self.n_features], np.full(matrix.shape[1], block.support[0])]
            return block.with_matrix(change(block.matrix), support)

        return self._each(changed)

    def discounted(self, factor: float) -> Self:
        tally = np.array(Tally(*self.tally.tolist()).faded(factor))
        return replace(self._each(lambda block: block.discounted(factor, block.stamp)), tally=tally)

    def shifted(self, shift: Shift) -> Self:
        return self._each(lambda block: block.with_matrix(shift.of_products(block.matrix)))

    def selected(self, responses: list[int]) -> Self:
        columns = working_columns(self._n_unknowns, responses)
        return self._each(lambda block: block.selected(columns))

    def less(self, clusters: np.ndarray, rows: np.ndarray, tally: Tally) -> Self:
        """Without the cross-products of some rows of these clusters, of shape (n, n_each, size)."""
        keys, keyed = self.keys_of(clusters), {}
        for key, block in self.keyed.items():
            own, block = rows[keys == key].reshape(-1, rows.shape[2]), block.at(self.seen, self.halflife)
            keyed[key] = block.with_matrix(block.matrix - own.T @ own)
        return replace(self, keyed=keyed, tally=np.array(tally))

    @property
    def live_keys(self) -> np.ndarray:
        """Those of the keyed blocks that are among its ``ways``' clusters, in their order."""
        return np.array([key for key in sorted(self.keyed) if self.keyed[key].weight > 0])

    @cached_property
    def _all(self) -> list[Block]:
        return [*(self.keyed[key] for key in sorted(self.keyed)), *self.serial]

    @cached_property
    def _live(self) -> list[tuple[Block, float]]:
        """The blocks that have weight, and what is left of each."""
        live = (block for block in self._all if block.weight > 0)
        if not self.halflife:
            return [(block, 1.0) for block in live]
        return [(block, forgetting_factor(self.halflife, self.seen - block.stamp)) for block in live]

    @cached_property
    def sums(self) -> Sums:
        total = np.zeros_like(self._all[0].matrix)
        for block, left in self._live:
            total += block.matrix if left == 1 else left * block.matrix
        return Sums(total, Tally(*self.tally.tolist()), self.family, self.n_features)

    @property
    def _clusters(self) -> Clusters:
        left = np.array([left for _, left in self._live])
        weights = left * np.array([block.weight for block, _ in self._live])
        at_home = 1 - left @ [block.strayed for block, _ in self._live] / weights.sum()
        # A group's later rows join only one of its halves.
        seen = max(at_home, FEWEST_AT_HOME) ** (2 if self.keyed else 1)
        n_serial = sum(block.weight > 0 for block in self.serial)
        return Clusters([block.matrix for block, _ in self._live], left, weights, n_serial, seen)

    # Blocks that a model file may hold

    def _members(self) -> list[coarsening.Member]:
        """The blocks that have weight, as they weigh now, each with its buckets."""
        buckets = {key: [key] for key in self.keyed}
        for bucket, home in self.homes.items():
            buckets[home].append(bucket)
        keyed = [(self.keyed[key], tuple(buckets[key])) for key in sorted(self.keyed)]
        return [
            coarsening.Member(block.at(self.seen, self.halflife), own)
            for block, own in [*keyed, *((block, ()) for block in self.serial)]
            if block.weight > 0
        ]

    def _of_members(self, members: list[coarsening.Member]) -> Self:
        return replace(
            self,
            serial=tuple(own.block for own in members if not own.buckets),
            keyed={own.buckets[0]: own.block for own in members if own.buckets},
            homes={bucket: own.buckets[0] for own in members for bucket in own.buckets[1:]},
        )

    @property
    def _turns(self) -> coarsening.Turns:
        usual_span = min(2 ** (self.seen // self._most).bit_length(), longest_run(self.halflife))
        return coarsening.Turns(self.seen, max(self.span, int(usual_span)))

    @cached_property
    def ways(self) -> tuple[Clusters, ...]:
        if not self.coarsened:
            return (self._clusters,)
        # The latest rows are not resampled apart, or the next file's covariance would give them away.
        members = coarsening.joined(self._members(), self._turns)
        stand_ins = StandIns(self.sums, np.random.default_rng(self.seen))
        enough = coarsening.ENOUGH_OF_CLUSTERS if self.keyed else coarsening.ENOUGH_BLOCKS
        members = coarsening.divided(members, stand_ins, 1, None, enough)
        return (self._of_members(members)._clusters,)

    def anonymised(self, centre: Callable[[int], Centre], overlaps: bool) -> "PackedBlocks":
        blocks = self._in_buckets()
        members, random = blocks._members(), coarsening.secret(self._all[-1].matrix)
        if not self.coarsened:
            members = coarsening.without_lone_rows(members)
        members = coarsening.joined(members, self._turns, self.n_features)
        members = coarsening.divided(members, StandIns(self.sums, random), coarsening.FEWEST, self.n_features)
        blocks = replace(blocks._of_members(members), coarsened=True)

        def moves(column: int) -> tuple[Centre, np.ndarray]:
            return (own := centre(column)), blocks._clusters.moves(own)

        stack = pooling.Stack.of(blocks._all, blocks.sums, overlaps, moves, random)
        return PackedBlocks(replace(blocks, serial=(), keyed={}), sorted(blocks.keyed), stack)


@tagged("learner.packed_blocks")
@dataclass(frozen=True, eq=False)
class PackedBlocks:
    """A learner without its blocks, and those in a ``stack``: one for each of ``keys``, then serial ones."""

    learner: Blocks
    keys: list[int]
    stack: pooling.Stack

    def unpacked(self) -> Blocks:
        blocks = self.stack.blocks(self.learner.seen)
        keyed = dict(zip(self.keys, blocks, strict=False))
        return replace(self.learner, keyed=keyed, serial=tuple(blocks[len(self.keys) :]))
