"""The life of every model's rows: they wait in a buffer through a warm-up, and are then learned in tiles."""

from dataclasses import dataclass, field
from typing import Generic, Self

import numpy as np

from slopewise.base.errors import RowsNeededError
from slopewise.base.schema import tagged
from slopewise.base.threads import serial_blas
from slopewise.data.chunks import Chunk
from slopewise.data.frame import ModelFrame, Slab, Survey
from slopewise.learners.buffer import Buffer
from slopewise.learners.filling import BATCH, Filling, Trial, first_gappy, with_bins
from slopewise.learners.plan import NEVER, Kept, Phase, Plan
from slopewise.learners.shortcut import Ranges, Shortcut
from slopewise.terms.design import Design

WORTH_FUSING = 1_000  # rows; the frame of fewer stays in cache anyway
FIRST_CHECK = 2_500  # rows. The next is at twice as many, and so on.
PROBED = 2_000  # rows
CHANGED = 0.15  # in any figure of a signature, which calls for another probe


@tagged("stream")
@dataclass(eq=False)
class Stream(Generic[Kept]):
    """Only ``append`` changes a stream that has been handed out, so a failure loses nothing.

    ``seen`` rows have reached the buffer. Later ones may be ``unfilled``, from the first that has a long gap.
    While ``probe`` is there, rows go to it too, in a finer design. ``probed`` is the plan's signature of
    the statistics when the last probe ended. A stream in its warm-up has
    ``statistics`` only if its first rows were left out of a model file. They are ``adrift`` from a change of
    design until the plan has steered them.
    """

    plan: Plan[Kept]
    design: Design
    n_groupings: int
    phase: Phase
    review_at: int
    buffer: Buffer
    statistics: Kept | None = None
    seen: int = 0
    filling: Filling = field(default_factory=Filling)
    unfilled: Buffer | None = None
    probe: Buffer | None = None
    probed: tuple[float, ...] = ()
    is_adrift: bool = False

    def __post_init__(self) -> None:
        self._shortcuts: list[Shortcut] = []

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _shortcuts=[])

    @classmethod
    def empty(cls, plan: Plan[Kept], design: Design, n_responses: int, n_groupings: int) -> Self:
        phase, design, review_at = plan.opening(design, n_responses, n_groupings)
        buffer = Buffer.of(ModelFrame.empty(0, design.size, n_responses))
        return cls(plan, design, n_groupings, phase, review_at, buffer)

    @property
    def n_rows(self) -> int:
        return self.seen + (self.unfilled.n_rows if self.unfilled else 0)

    @property
    def n_responses(self) -> int:
        return self.buffer.room.n_responses

    @property
    def grouped(self) -> bool:
        return self.n_groupings > 0

    @property
    def is_warming_up(self) -> bool:
        return self.phase in ("choosing", "warming")

    @property
    def typical_rows(self) -> ModelFrame:
        """A sample of the rows that have been learned, and those in the buffer."""
        sampled = [self.statistics.sample.rows] if self.statistics and self.statistics.sample.pieces else []
        return ModelFrame.joined([*sampled, self.buffer.frame])

    def _with(self, buffer: Buffer) -> Self:
        fixed = self.plan, self.design, self.n_groupings, self.phase, self.review_at
        unfilled, probe = (own and own.shared() for own in (self.unfilled, self.probe))
        return type(self)(
            *fixed,
            buffer,
            self.statistics,
            self.seen,
            self.filling,
            unfilled,
            probe,
            self.probed,
            self.is_adrift,
        )

    def copy(self) -> Self:
        """A stream that shares only what never changes."""
        return self._with(Buffer.of(self.buffer.frame.copy()))

    def released(self, threads: int) -> Self:
        """A copy to answer from, in which every row has reached the buffer."""
        stream = self.copy()
        stream._release(threads)
        return stream

    def closed(self, design: Design) -> Self:
        """A stream that keeps nothing of this one's rows but their number."""
        buffer = Buffer.of(ModelFrame.empty(0, design.size, self.n_responses))
        return type(self)(self.plan, design, self.n_groupings, "closed", NEVER, buffer, seen=self.n_rows)

    def refuse_if_closed(self) -> None:
        if self.phase == "closed":
            raise RowsNeededError(
                "this model cannot learn more, since it was saved without rows that it needs"
            )

    @property
    def _until_review(self) -> int:
        return max(self.review_at - self.seen, 1) if self.is_warming_up else NEVER

    @property
    def _has_gaps(self) -> bool:
        return bool(self.unfilled or self.filling.weighed_at)

    @property
    def _until_check(self) -> int:
        if self.probe:
            return PROBED - self.probe.n_rows
        if not self.plan.revises(self.design):
            return NEVER
        return (FIRST_CHECK << (self.n_rows // FIRST_CHECK).bit_length()) - self.n_rows

    # The short way in

    def append(self, X: np.ndarray, responses: np.ndarray | list[float], ranges: Ranges) -> bool:
        """Takes a few plain rows whose readings are within these ranges, if the short way is open."""
        main, *probes = self._shortcuts or self._open_shortcuts(X.shape[1])
        if taken := main.take(X, responses, ranges):
            self.seen += len(responses)
            for probe in probes:
                probe.take(X, responses, ranges)
        return taken

    def _open_shortcuts(self, n_columns: int) -> list[Shortcut]:
        due = [pause - self.seen for pause in self.plan.pauses if pause > self.seen]
        due.append(self._until_review if self.is_warming_up else self.plan.tile(False) - self.buffer.n_rows)
        due.append(self._until_check)
        is_shut = self.grouped or self.unfilled or self.n_responses > 1 or self.phase in ("holding", "closed")
        n_more = 0 if is_shut else min(due) - 1
        self._shortcuts = [Shortcut(self.buffer, self.design, self.buffer.n_rows + n_more, n_columns)]
        if self.probe and n_more and (fine := self.plan.probe_design(self.design)):
            self._shortcuts.append(Shortcut(self.probe, fine, self.probe.n_rows + n_more, n_columns))
        return self._shortcuts

    # The long way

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
        new = None if self._has_gaps else self._through(chunk, first, stop, threads, looks_far=True)
        new = new or self._through(chunk, first, stop, threads, looks_far=False)
        assert new
        if new.unfilled:
            new.filling.check(new.unfilled.frame, new.design, new.n_rows)
        if len(new.buffer.room) > new.buffer.n_rows + 2 * self.plan.tile(self.grouped):
            new.buffer.reserve(0)
        return new

    def _through(self, chunk: Chunk, first: int, stop: int, threads: int, looks_far: bool) -> Self | None:
        """One that ``looks_far`` sizes its blocks and its sample for the rows ahead.

        Gaps are filled and weighed from those, and must not depend on the chunks, so it gives up at a gap.
        """
        new = self._with(self.buffer.shared())
        while first < stop:
            is_probing, until_check = new.probe is not None, new._until_check
            end = min(first + until_check, stop)
            reached = new._advance(chunk, first, end, stop if looks_far else 0, threads)
            if looks_far and new._has_gaps:
                return None
            if is_probing:
                new._add_to_probe(chunk, slice(first, reached), threads)
            elif not new.probed:
                new._open_probe()
            if reached - first == until_check and new.phase == "learning":
                new._check(threads, stop - reached if looks_far else 0)
            first = reached
        return new

    def _advance(self, chunk: Chunk, first: int, end: int, stop: int, threads: int) -> int:
        """Takes the rows up to place ``end``, or until the phase changes. Returns the place reached.

        Rows are known to go on up to place ``stop``.
        """
        phase, tile = self.phase, self.plan.tile(self.grouped)
        may_fuse = end - first >= WORTH_FUSING and chunk.is_complete and phase == "learning"
        while first < end and self.phase == phase and not (stop and self.unfilled):
            most, left = end - first, max(stop - first, 0)
            if not (may_fuse and not self.unfilled and self.statistics and self.statistics.fuses):
                first += self._read(chunk, first, most, left, threads)
            elif short := -self.buffer.n_rows % tile:
                first += self._read(chunk, first, min(short, most), left, threads)
            else:
                n_fused = self._fuse(chunk, first, most, left, threads)
                first += n_fused
                may_fuse = n_fused > 0
        return first

    def _note(self, chunk: Chunk, surveys: list[Survey]) -> None:
        for term, survey in zip(self.design.terms, surveys, strict=False):
            if term.is_projected_raw:
                chunk.note(term.name, survey)
        self.filling = self.filling.counting(self.design, surveys, chunk.has_weights)

    def _fuse(self, chunk: Chunk, first: int, most: int, left: int, threads: int) -> int:
        """Learns whole tiles without buffering them. Returns their rows, or 0 if they have to be buffered."""
        most = min(most, self.design.rows_at_once(chunk.source, 1), self.plan.most_rows(self.design))
        n_rows = most - most % self.plan.tile(self.grouped)
        if not n_rows:
            return 0
        slab = Slab(slice(first, first + n_rows))
        self.redesign(self.design.widened(chunk.source, slab))
        assert self.statistics
        columns = self.design.frame_columns(chunk, slab, threads)
        statistics, surveys = self.statistics.fused(columns, threads, max(left - n_rows, 0))
        if self.design.with_long_gaps(surveys):
            return 0
        self._note(chunk, surveys)
        self.statistics = statistics
        self.seen += n_rows
        return n_rows

    def _read(self, chunk: Chunk, first: int, most: int, left: int, threads: int) -> int:
        """Buffers up to ``most`` of the rows that are ``left``, learns what is due, and counts them."""
        room = BATCH - self.unfilled.n_rows if self.unfilled else self._until_review
        slab = chunk.slab(first, min(most, self.plan.most_rows(self.design), room), self.design.slab_rows)
        self.redesign(self.design.widened(chunk.source, slab))
        ahead = max(left - slab.n_rows, 0)
        spare = (
            (ahead or self.seen * (most > slab.n_rows))
            if self.phase == "holding"
            else self.plan.tile(self.grouped)
        )
        columns = self.design.frame_columns(chunk, slab, threads)
        frame = self.buffer.claim(slab.n_rows, spare)
        surveys = columns.write(frame, threads)
        self.plan.check_rows(frame)
        if self.unfilled or self.design.with_long_gaps(surveys):
            with serial_blas:
                rows = with_bins(frame.copy(), self.design, chunk.source, slab, threads)
            n_whole = 0 if self.unfilled else first_gappy(rows, self.n_responses)
            if n_whole < len(rows):
                self.buffer.n_rows -= len(rows)
                if (
                    n_whole or len(rows) > BATCH
                ):  # so that a batch starts at its first gap, whatever the chunks
                    return self._read(chunk, first, n_whole or BATCH, left, threads)
                self._note(chunk, surveys)
                self._hold_for_filling(rows, threads)
                return len(rows)
        self._note(chunk, surveys)
        self.seen += len(frame)
        self.learn_what_is_due(threads, ahead)
        return len(frame)

    def take(self, frame: ModelFrame, threads: int) -> None:
        """Buffers rows of the present design, and learns what is due."""
        design = self.design
        while len(frame):
            if self.design is not design:
                frame, design = frame.mapped(design.map_to(self.design)), self.design
            n_rows = min(len(frame), self._until_review)
            self.buffer.add(frame[:n_rows])
            self.seen += n_rows
            frame = frame[n_rows:]
            self.learn_what_is_due(threads, 0)

    def learn_what_is_due(self, threads: int, ahead: int) -> None:
        n_rows = self.buffer.n_rows
        if self.phase == "learning":
            if n_due := n_rows - n_rows % self.plan.tile(self.grouped):
                self.learn(n_due, threads, ahead)
        elif self.is_warming_up and self.seen >= self.review_at:
            self.phase, design, self.review_at = self.plan.review(self)
            self.redesign(design)
            if self.phase == "learning":
                self.learn(n_rows, threads, ahead)

    def learn(self, n_rows: int, threads: int, ahead: int = 0) -> None:
        """Learns the oldest rows of the buffer. Like ``redesign``, it is for a copy not yet handed out."""
        if self.is_adrift:
            self.plan.steer(self, threads)
            self.is_adrift = False
        if not n_rows:
            return
        frame = self.buffer.room[:n_rows]
        ahead += self.buffer.n_rows - n_rows
        if self.statistics:
            self.statistics = self.statistics.updated(frame, threads, ahead)
        else:
            self.statistics = self.plan.start(self, frame, threads, ahead)
        self.buffer.drop(n_rows)

    # Gaps

    def _hold_for_filling(self, rows: ModelFrame, threads: int) -> None:
        if self.unfilled:
            self.unfilled.add(rows)
        else:
            self.unfilled = Buffer.of(rows)
        if self.unfilled.n_rows >= BATCH:
            self._release(threads)

    @serial_blas
    def _release(self, threads: int) -> None:
        if not self.unfilled:
            return
        rows = self.unfilled.frame
        self.filling.check(rows, self.design, self.n_rows)
        self.unfilled = None

        def tried(frame: ModelFrame) -> Trial | None:
            trial = self.copy()
            trial.probe = None
            trial.take(frame, threads)
            return self.plan.tried(trial, threads)

        self.filling, frame = self.filling.released(
            rows, self.design, (self.seen, self.typical_rows), tried, threads
        )
        self.take(frame, threads)

    # Checks

    def _open_probe(self) -> None:
        fine = self.plan.probe_design(self.design) if self.phase == "learning" else None
        self.probe = Buffer.of(ModelFrame.empty(0, fine.size, self.n_responses)) if fine else None

    def _add_to_probe(self, chunk: Chunk, places: slice, threads: int) -> None:
        if self.probe and (fine := self.plan.probe_design(self.design)):
            for slab in chunk.slabs(places, fine.slab_rows):
                fine.frame_columns(chunk, slab, threads).write(self.probe.claim(slab.n_rows, 0), threads)

    def _check(self, threads: int, ahead: int) -> None:
        if self.probe:  # the basis may change, which no waiting row could follow
            self._release(threads)
            self.learn(self.buffer.n_rows, threads, ahead)
        self.learn(0, threads)
        design, has_probed = self.design, self.probe is not None
        self.plan.revise(self, threads)
        self.probe = None
        if self.plan.probe_design(self.design):
            now = self.plan.signature(self)
            self.probed = now if has_probed else self.probed
            if self.design is not design or not np.allclose(now, self.probed or now, rtol=0, atol=CHANGED):
                self._open_probe()

    def start_over(self, design: Design, statistics: Kept) -> None:
        """Goes on from other statistics, in their design. No row may be waiting, unless that is the same."""
        if design is not self.design:
            self.buffer = Buffer.of(ModelFrame.empty(0, design.size, self.n_responses))
        self.design, self.statistics = design, statistics

    # Changes of design

    def redesign(self, design: Design) -> None:
        """Moves everything to a widened or resized design."""
        if design is self.design:
            return
        if self.phase != "choosing":
            self.plan.check_design(design, self.n_responses)
        before, fine, self.design = self.design, self.probe and self.plan.probe_design(self.design), design
        if not (self.buffer.n_rows or self.statistics or self.unfilled):
            self.probe = None
            self.buffer = Buffer.of(ModelFrame.empty(0, design.size, self.n_responses))
            return
        with serial_blas:
            if self.probe and fine and (finer := self.plan.probe_design(design)):
                self.probe = Buffer.of(self.probe.frame.mapped(fine.map_to(finer)))
            else:
                self.probe = None
            matrix = before.map_to(design)
            if np.array_equal(matrix, np.eye(len(matrix))):
                return
            self.buffer = Buffer.of(self.buffer.frame.mapped(matrix))
            self.unfilled = self.unfilled and Buffer.of(self.unfilled.frame.mapped(matrix))
            self.statistics = self.statistics and self.statistics.mapped(matrix)
            pairs = zip(before.terms, design.terms, strict=True)
            has_moved = design.random or any(old is not new and new.axis for old, new in pairs)
            self.is_adrift |= bool(self.statistics and has_moved)
