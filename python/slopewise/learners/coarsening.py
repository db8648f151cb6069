"""Regroups a learner's blocks so that none gives a row away. docs/model-format.md has the reasons."""

import hashlib
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from slopewise.base.limits import FEWEST_SAVED_ROWS as FEWEST
from slopewise.learners.block import Block
from slopewise.learners.stand_ins import StandIns
from slopewise.learners.sums import kish_count

ENOUGH_BLOCKS = 16  # for a jackknife. Fewer are divided.
ENOUGH_OF_CLUSTERS = 7  # blocks for one fit, since halving them hides dependence
LARGEST_DIVIDED = 20_000  # rows, which all have to be made up


class Member(NamedTuple):
    """A block, and the buckets of clusters whose rows it takes. A serial block has none."""

    block: Block
    buckets: tuple[int, ...]

    def joined(self, other: Self) -> Self:
        return type(self)(self.block.joined(other.block), self.buckets + other.buckets)


class Turns(NamedTuple):
    """Rows that are too few for a block go to the older blocks in turn, a ``run`` of them to each."""

    seen: int
    run: int

    def first(self, members: list[Member]) -> int:
        run = max(self.run, FEWEST)
        if members[-1].block.n_rows < 2 * run:
            return len(members) - 1  # their neighbour still has room
        return self.seen // run % len(members)


def secret(values: np.ndarray) -> np.random.Generator:
    """Random numbers that only someone who has these very values can repeat."""
    digest = hashlib.blake2b(values.tobytes(), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))


def _has_rows(block: Block, fewest: float) -> bool:
    return block.support[0] >= fewest and block.effective_rows >= 0.95 * fewest


def _has_no_rare_response(block: Block, fewest: float, n_features: int | None) -> bool:
    """Whether each class, or each common value of a response, has no rows or ``fewest``."""
    if n_features is None:
        return True
    minorities = block.minorities[n_features:].tolist()
    return not any(0 < count < fewest for count in minorities)


def _is_safe(block: Block, fewest: float, n_features: int | None) -> bool:
    return _has_rows(block, fewest) and _has_no_rare_response(block, fewest, n_features)


def without_lone_rows(members: list[Member]) -> list[Member]:
    """Joins the blocks of a single row, with some others.

    The file's covariance is a sum over these blocks. Less the terms of those that are saved as they are, it
    would leave a lone row's own.
    """
    sizes = np.array([member.block.support[0] for member in members])
    n_lone = np.count_nonzero(sizes == 1)
    if not n_lone:
        return members
    count = max(n_lone, np.clip(len(members) // 4, 3, FEWEST))
    latest_first = -np.arange(len(members))
    chosen = set(np.lexsort((latest_first, sizes))[:count].tolist())
    kept = [member for place, member in enumerate(members) if place not in chosen]
    return [*kept, reduce(Member.joined, (members[place] for place in sorted(chosen)))]


def joined(members: list[Member], turns: Turns, n_features: int | None = None) -> list[Member]:
    """Joins blocks until each has enough rows; and, given ``n_features``, enough of each kind of response."""
    done: list[Member] = []
    waiting: Member | None = None
    for member in members:
        if _is_safe(member.block, FEWEST, n_features):
            done.append(member)
            continue
        waiting = waiting.joined(member) if waiting else member
        if _is_safe(waiting.block, FEWEST, n_features):
            done.append(waiting)
            waiting = None
    while waiting and done:
        first = turns.first(done)
        for place in [*range(first, len(done)), *range(first)]:
            if _is_safe((both := done[place].joined(waiting)).block, FEWEST, n_features):
                return [*done[:place], both, *done[place + 1 :]]
        if _has_rows(waiting.block, FEWEST):
            break  # these are all the rows of their kind, so the total tells as much
        heaviest = max(range(len(done)), key=lambda place: done[place].block.weight)
        waiting = done.pop(heaviest).joined(waiting)
    return [*done, waiting] if waiting else done


def _can_be_divided(member: Member, fewest: int, n_features: int | None) -> bool:
    block, n_buckets = member.block, len(member.buckets)
    # Clusters that were joined for being small may be parted again. A large one must stay whole.
    has_small_clusters = n_buckets >= 2 and block.effective_rows <= 1.5 * FEWEST * n_buckets
    is_divisible = has_small_clusters or not member.buckets
    return (
        is_divisible and block.effective_rows <= LARGEST_DIVIDED and _is_safe(block, 2 * fewest, n_features)
    )


def _halves(member: Member, stand_ins: StandIns) -> list[Member]:
    block, buckets = member
    n_rows = round(block.effective_rows)
    rows = stand_ins.of(block)
    some = rows[: len(rows) // 2]
    share = len(some) / len(rows)
    first = some.T @ some + share * (block.matrix - rows.T @ rows)
    counted = n_rows // 2 / n_rows
    cut = len(buckets) // 2
    return [
        Member(block.half(first, counted), buckets[:cut]),
        Member(block.half(block.matrix - first, 1 - counted), buckets[cut:]),
    ]


def divided(
    members: list[Member],
    stand_ins: StandIns,
    fewest: int,
    n_features: int | None,
    enough: int = ENOUGH_BLOCKS,
) -> list[Member]:
    """Where blocks are too few to resample, halves the heaviest by stand-ins, down to ``fewest`` rows."""
    members = list(members)
    for _ in range(2 * ENOUGH_BLOCKS):
        weights = np.array([member.block.weight for member in members])
        if kish_count(weights) >= enough:
            break
        # Halving a light block would add next to nothing.
        heavy = [place for place in np.argsort(-weights).tolist() if weights[place] > weights.sum() / 32]
        place = next((own for own in heavy if _can_be_divided(members[own], fewest, n_features)), None)
        if place is None:
            break
        members[place : place + 1] = _halves(members[place], stand_ins)
    return members
