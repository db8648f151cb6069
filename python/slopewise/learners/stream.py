"""The life of every model's rows: they wait in a buffer through a warm-up, and are then learned in tiles."""

from dataclasses import dataclass, replace
from typing import Generic, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from slopewise.base.errors import RowsNeededError
from slopewise.base.schema import tagged
from slopewise.base.threads import serial_blas
from slopewise.data.chunks import Chunk
from slopewise.data.frame import FrameColumns, ModelFrame, Slab
from slopewise.learners import screening
from slopewise.learners.buffer import Buffer
from slopewise.learners.shortcut import Shortcut
from slopewise.terms.design import Design

LONGEST_WARM_UP = 32_000
WORTH_FUSING = 2_000  # rows; the frame of fewer stays in cache anyway
NEVER = 2**62

# A stream starts in any of the first four, and only moves down the list.
Phase = Literal[
    "choosing",  # rows wait, in the finest basis, for a review that chooses the basis
    "warming",  # the basis is chosen, and rows wait for a review that lets learning start
    "holding",  # all rows are kept, for a fit that goes over them again and again
    "learning",  # rows are learned, and let go, a tile at a time
    "closed",  # it was saved without rows that it needs, and takes no more
]


class Statistics(Protocol):
    """What a model keeps of the rows that it has let go."""

    def updated(self, frame: ModelFrame, threads: int, ahead: int) -> Self:
        """With more rows, whose clusters it may overwrite. ``ahead`` others are known to follow."""
        ...

    def mapped(self, matrix: np.ndarray) -> Self:
        """What rows whose features were multiplied by ``matrix`` would have left."""
        ...

    def merged(self, other: Self) -> Self: ...

    @property
    def fuses(self) -> bool:
        """Whether ``fused`` can take the next rows."""
        return False

    def fused(self, columns: FrameColumns, threads: int, ahead: int) -> tuple[Self, list[float]]:
        """``updated`` without writing a frame; and the largest magnitude of each term and each response."""
        raise NotImplementedError


class Mergeable(Protocol):
    def merged(self, other: Self) -> Self: ...


Kept = TypeVar("Kept", bound=Statistics)
Part = TypeVar("Part", bound=Mergeable)


def merged_if_both(first: Part | None, second: Part | None) -> Part | None:
    return first.merged(second) if first and second else first or second


class Review(NamedTuple):
    """How a stream goes on. If its warm-up does too, that is reviewed again at row ``next_at``."""

    phase: Phase
    design: Design
    next_at: int


class Plan(Protocol[Kept]):
    """What a kind of model decides for its stream."""

    @property
    def pauses(self) -> tuple[int, ...]:
        """Row counts, in order, that the short way in must not reach."""
        ...

    @property
    def merges_in_order(self) -> bool:
        """Whether waiting rows are to be learned before another stream's statistics are added."""
        ...

    def opening(self, design: Design, n_responses: int, n_groupings: int) -> Review:
        """How an empty stream starts. Refuses one that is past the limits."""
        ...

    def outlier_bounds(self, design: Design, n_responses: int) -> list[float]:
        """For each term and each response: 0 to learn a bound from the rows, or infinity to have none."""
        ...

    def tile(self, grouped: bool) -> int:
        """The rows that wait to be learned together."""
        ...

    def most_rows(self, design: Design) -> int:
        """The rows that may be learned at a time."""
        ...

    def check_design(self, design: Design, n_responses: int) -> None: ...

    def check_rows(self, frame: ModelFrame) -> None: ...

    def review(self, stream: "Stream[Kept]") -> Review: ...

    def start(self, stream: "Stream[Kept]", frame: ModelFrame, threads: int, ahead: int) -> Kept:
        """The statistics of the first rows."""
        ...


@tagged("stream")
@dataclass(eq=False)
class Stream(Generic[Kept]):
    """Only ``append`` changes a stream that has been handed out, so a failure loses nothing.

    ``bounds`` are the largest usual magnitudes of each term, and then of each response. A stream in its
    warm-up has ``statistics`` only if its first rows were left out of a model file.
    """

    plan: Plan[Kept]
    design: Design
    n_groupings: int
    phase: Phase
    review_at: int
    bounds: list[float]
    buffer: Buffer
    statistics: Kept | None = None
    seen: int = 0

    def __post_init__(self) -> None:
        self._shortcut: Shortcut | None = None

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _shortcut=None)

    @classmethod
    def empty(cls, plan: Plan[Kept], design: Design, n_responses: int, n_groupings: int) -> Self:
        phase, design, review_at = plan.opening(design, n_responses, n_groupings)
        buffer = Buffer.of(ModelFrame.empty(0, design.size, n_responses))
        bounds = plan.outlier_bounds(design, n_responses)
        return cls(plan, design, n_groupings, phase, review_at, bounds, buffer)

    @property
    def n_responses(self) -> int:
        return self.buffer.room.n_responses

    @property
    def grouped(self) -> bool:
        return self.n_groupings > 0

    @property
    def is_warming_up(self) -> bool:
        return self.phase in ("choosing", "warming")

    def _with(self, buffer: Buffer) -> Self:
        fixed = self.plan, self.design, self.n_groupings, self.phase, self.review_at
        return type(self)(*fixed, list(self.bounds), buffer, self.statistics, self.seen)

    def copy(self) -> Self:
        """A stream that shares only what never changes."""
        return self._with(Buffer.of(self.buffer.frame.copy()))

    def closed(self, design: Design) -> Self:
        """A stream that keeps nothing of this one's rows but their number."""
        buffer = Buffer.of(ModelFrame.empty(0, design.size, self.n_responses))
        unbounded = [np.inf] * len(self.bounds)
        return replace(self, design=design, phase="closed", bounds=unbounded, buffer=buffer, statistics=None)

    def refuse_if_closed(self) -> None:
        if self.phase == "closed":
            raise RowsNeededError(
                "this model cannot learn more, since it was saved without rows that it needs"
            )

    @property
    def _until_review(self) -> int:
        return max(self.review_at - self.seen, 1) if self.is_warming_up else NEVER

    def append(self, X: np.ndarray, responses: np.ndarray | list[float], largest: float) -> bool:
        """Takes a few plain rows, with responses up to ``largest`` in size, if the short way is open."""
        if self._shortcut is None:
            self._shortcut = Shortcut(self.buffer, self.design, self.bounds, self._quiet_rows(), X.shape[1])
        if taken := self._shortcut.take(X, responses, largest):
            self.seen += len(responses)
        return taken

    def _quiet_rows(self) -> int:
        """The rows that the buffer can have before something is due."""
        if self.grouped or self.n_responses > 1 or self.phase in ("holding", "closed"):
            return 0
        due = [pause - self.seen for pause in self.plan.pauses if pause > self.seen]
        due.append(self._until_review if self.is_warming_up else self.plan.tile(False) - self.buffer.n_rows)
        return self.buffer.n_rows + min(due) - 1

    def extended(self, chunk: Chunk, threads: int, first: int = 0, stop: int | None = None) -> Self:
        """This stream with the chunk's rows, or with those from place ``first`` up to ``stop``."""
        self.refuse_if_closed()
        if chunk.n_groupings != self.n_groupings:
            raise ValueError("give groups with every chunk of a stream, in as many columns, or with none")
        if chunk.responses.shape[1] != self.n_responses:
            raise ValueError(
                f"y has {chunk.responses.shape[1]} responses but the model has {self.n_responses}"
            )
        stop = len(chunk) if stop is None else stop
        may_fuse = stop - first >= WORTH_FUSING and chunk.is_complete
        # A buffer with no spare room moves its rows before it changes any, so they need no copy yet.
        new, tile = self._with(Buffer.of(self.buffer.frame)), self.plan.tile(self.grouped)
        while first < stop:
            left = stop - first
            fuses = may_fuse and new.phase == "learning" and new.statistics and new.statistics.fuses
            if not fuses:
                first += new._read(chunk, first, left, left, threads)
            elif short := -new.buffer.n_rows % tile:
                first += new._read(chunk, first, min(short, left), left, threads)
            else:
                n_fused = new._fuse(chunk, first, left, threads)
                first += n_fused
                may_fuse = n_fused > 0
        if len(new.buffer.room) > new.buffer.n_rows + 2 * tile:
            new.buffer.reserve(0)
        return new

    def _fuse(self, chunk: Chunk, first: int, left: int, threads: int) -> int:
        """Learns whole tiles without buffering them. Returns their rows, or 0 if they have to be buffered."""
        most = min(left, self.design.rows_at_once(chunk.source, 1), self.plan.most_rows(self.design))
        n_rows = most - most % self.plan.tile(self.grouped)
        if not n_rows:
            return 0
        slab = Slab(slice(first, first + n_rows))
        self.redesign(self.design.widened(chunk.source, slab))
        assert self.statistics
        columns = self.design.frame_columns(chunk, slab, threads)
        statistics, peaks = self.statistics.fused(columns, threads, left - n_rows)
        if any(peak > bound for peak, bound in zip(peaks, self.bounds, strict=True)):
            return 0
        self.statistics = statistics
        self.seen += n_rows
        return n_rows

    def _read(self, chunk: Chunk, first: int, most: int, left: int, threads: int) -> int:
        """Buffers up to ``most`` of the rows that are ``left``, learns what is due, and counts them."""
        most = min(most, self.plan.most_rows(self.design), self._until_review)
        slab = chunk.slab(first, most, self.design.slab_rows)
        self.redesign(self.design.widened(chunk.source, slab))
        ahead = left - slab.n_rows
        spare = ahead if self.phase == "holding" else self.plan.tile(self.grouped)
        columns = self.design.frame_columns(chunk, slab, threads)
        frame = self.buffer.claim(slab.n_rows, spare)
        peaks = columns.write(frame, threads)
        self.seen += len(frame)
        for place, peak in enumerate(peaks):
            if peak > self.bounds[place]:
                self._screen(place, slab)
        self.plan.check_rows(frame)
        self._learn_what_is_due(threads, ahead)
        return len(frame)

    def _screen(self, place: int, slab: Slab) -> None:
        frame, response = self.buffer.frame, place - len(self.design.terms)
        if response < 0:
            term, features = self.design.placed[place]
            name, values = repr(term.name), frame.features[:, features]
        else:
            name, values = "y", frame.responses[:, response, None]
        self.bounds[place] = screening.raised_bound(self.bounds[place], values, name, slab, self.seen)

    def _learn_what_is_due(self, threads: int, ahead: int) -> None:
        n_rows = self.buffer.n_rows
        if self.phase == "learning":
            self.learn(n_rows - n_rows % self.plan.tile(self.grouped), threads, ahead)
        elif self.is_warming_up and self.seen >= self.review_at:
            self.phase, design, self.review_at = self.plan.review(self)
            self.redesign(design)
            if self.phase == "learning":
                self.learn(n_rows, threads, ahead)

    def learn(self, n_rows: int, threads: int, ahead: int = 0) -> None:
        """Learns the oldest rows of the buffer. Like ``redesign``, it is for a copy not yet handed out."""
        if not n_rows:
            return
        frame = self.buffer.room[:n_rows]
        ahead += self.buffer.n_rows - n_rows
        if self.statistics:
            self.statistics = self.statistics.updated(frame, threads, ahead)
        else:
            self.statistics = self.plan.start(self, frame, threads, ahead)
        self.buffer.drop(n_rows)

    def redesign(self, design: Design) -> None:
        """Moves everything to a widened or resized design."""
        if design is self.design:
            return
        if self.phase != "choosing":
            self.plan.check_design(design, self.n_responses)
        before, self.design = self.design, design
        if not (self.buffer.n_rows or self.statistics):
            self.buffer = Buffer.of(ModelFrame.empty(0, design.size, self.n_responses))
            return
        with serial_blas:
            matrix = before.map_to(design)
            if np.array_equal(matrix, np.eye(len(matrix))):
                return
            # A coarser spline gathers more of a curve.
            for term, features in enumerate(before.places):
                self.bounds[term] *= max(abs(matrix[features]).sum(0).max(initial=0), 1)
            self.buffer = Buffer.of(self.buffer.frame.mapped(matrix))
            self.statistics = self.statistics and self.statistics.mapped(matrix)

    @serial_blas
    def merged(self, other: Self, threads: int) -> Self:
        """The stream of this one's rows followed by the other's."""
        for side in self, other:
            side.refuse_if_closed()
        if (self.n_responses, self.n_groupings) != (other.n_responses, other.n_groupings):
            raise ValueError(
                "cannot merge models that differ in their responses, or in whether they had groups"
            )
        design = self.design.common(other.design)
        first, second = self.copy(), other.copy()
        if first.phase == "choosing" or second.phase == "learning":
            first.phase = second.phase
        first.redesign(design)
        second.redesign(design)
        first.bounds = np.maximum(first.bounds, second.bounds).tolist()
        if second.statistics:
            if self.plan.merges_in_order:
                first.learn(first.buffer.n_rows, threads)
            first.statistics = merged_if_both(first.statistics, second.statistics)
            first.seen += second.seen - second.buffer.n_rows
            first._learn_what_is_due(threads, 0)
        waiting = second.buffer.frame
        while len(waiting):
            if first.design is not design:
                waiting, design = waiting.mapped(design.map_to(first.design)), first.design
            n_rows = min(len(waiting), first._until_review)
            first.buffer.claim(n_rows, 0)[:] = waiting[:n_rows]
            first.seen += n_rows
            waiting = waiting[n_rows:]
            first._learn_what_is_due(threads, 0)
        return first
