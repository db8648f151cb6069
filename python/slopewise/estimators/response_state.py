"""The stream of a model whose response is a curve, with the whole rows that it keeps beside it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from slopewise.base.errors import RowsNeededError
from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import tagged
from slopewise.base.threads import serial_blas
from slopewise.data.chunks import Chunk
from slopewise.data.frame import Slab
from slopewise.data.sources import ArraySource, JoinedSource
from slopewise.estimators.linear_state import CANNOT_GO_ON
from slopewise.estimators.response_plan import CurveStream, ResponsePlan
from slopewise.estimators.state import Change, Warn, unchanged
from slopewise.families.base import Family
from slopewise.inference.disclosure import warn_of_disclosures
from slopewise.learners import merging
from slopewise.learners.held_rows import HeldRows
from slopewise.learners.reservoir import Reservoir
from slopewise.learners.stream import Stream
from slopewise.responses import gaps
from slopewise.responses.envelope import Envelope
from slopewise.responses.gaps import Unread
from slopewise.responses.results import CurveResults
from slopewise.responses.sampled import SampledCurves, lifted
from slopewise.responses.solution import CurveSolution, Sample
from slopewise.terms.bases import SIZES
from slopewise.terms.design import Design
from slopewise.terms.response import NAME, ResponseTerm, parted

MOST_ROWS, FEWEST_ROWS, MOST_VALUES = 1_024, 64, 2**23  # of the sample, and of a batch with gaps
SLIGHT_AT_FIRST, SLIGHT_LATER = 0.05, 0.2  # standard errors of the sample, which the basis may lose


@tagged("state.curves")
@dataclass(eq=False)
class ResponseState:
    """The ``sample`` has whole rows, as they were learned; ``observed`` has the same with their gaps, if any.

    From the first curve with a gap, rows are ``waiting`` until they fill a batch. The basis was last
    ``checked`` when so many rows had been sampled. ``earlier`` are the envelopes of rows that a model file
    left out, and ``saved`` results answer until more rows come.
    """

    stream: CurveStream
    sample: Reservoir[HeldRows]
    observed: Reservoir[HeldRows] | None = None
    waiting: HeldRows | None = None
    checked: int = 0
    unread: Unread = Unread()
    earlier: list[Envelope] = field(default_factory=list)
    saved: CurveResults | None = None

    # Set on first use, and not saved. Without an annotation, it is not a field.
    _solved = None

    @classmethod
    def empty(cls, plan: ResponsePlan, design: Design, n_groupings: int) -> Self:
        size = int(np.clip(MOST_VALUES // design.n_readings, FEWEST_ROWS, MOST_ROWS))
        return cls(Stream.empty(plan, design, 0, n_groupings), Reservoir(size=size))

    @property
    def plan(self) -> ResponsePlan:
        assert isinstance(self.stream.plan, ResponsePlan)
        return self.stream.plan

    @property
    def design(self) -> Design:
        return self.stream.design

    screened_design = design

    @property
    def response(self) -> ResponseTerm:
        return parted(self.design)[1]

    @property
    def family(self) -> Family:
        return self.plan.specification.family

    @property
    def seen(self) -> int:
        return self.stream.n_rows + len(self.waiting or ())

    @property
    def basis_is_chosen(self) -> bool:
        return self.stream.phase != "choosing" and (self.response.is_whole or self.checked > 0)

    def copy(self) -> Self:
        return replace(self, stream=self.stream.copy())

    def emptied(self) -> Self:
        self.stream.refuse_if_closed()
        state = self.restarted()
        if self.stream.phase != "choosing":
            state.stream.phase = "warming"
        return state

    def restarted(self, change: Change = unchanged) -> Self:
        return self.empty(self.plan, change(self.design.emptied()), self.stream.n_groupings)

    # Whole rows

    def _held(self, chunk: Chunk, places: np.ndarray) -> HeldRows:
        inputs, response = parted(self.design)
        pieces = []
        for slab in chunk.slabs(places, self.design.slab_rows):
            rows = slab.keep(np.arange(slab.rows.start, slab.rows.stop))
            pieces.append(
                replace(
                    HeldRows.of(chunk, rows, rows, inputs), responses=response.observed(chunk.source, slab)
                )
            )
        return HeldRows.joined(pieces)

    def _chunk(self, rows: HeldRows) -> Chunk:
        chunk = rows.chunk
        source = JoinedSource(
            ArraySource(rows.values, mixed=True), ArraySource(rows.responses), self.response.columns[0]
        )
        return replace(chunk, source=source, responses=np.empty((len(rows), 0)))

    def _curves(self, rows: HeldRows, design: Design, threads: int) -> SampledCurves:
        inputs, response = parted(design)
        widened = inputs.widened(ArraySource(rows.values, mixed=True), Slab(slice(0, len(rows))))
        return SampledCurves(rows, widened, response, threads)

    def _offered(self, chunk: Chunk, first: int, stop: int) -> Reservoir[HeldRows]:
        offer = self.sample.offer(stop - first, self.plan.specification.halflife, 0)
        if not len(offer.picks):
            return replace(self.sample, threshold=offer.threshold, offered=offer.offered)
        return self.sample.taking(offer, self._held(chunk, first + offer.picks))

    # Learning

    def extended(self, chunk: Chunk, threads: int) -> Self:
        if not len(chunk):
            return replace(self, stream=self.stream.extended(chunk, threads))
        if self.waiting:  # so that a fault is named by its own row
            self.stream.extended(chunk, threads)
        elif (state := self._learned(chunk, threads)) and NAME not in chunk.gappy:
            if self.observed:
                state.observed = replace(self, sample=self.observed)._offered(chunk, 0, len(chunk))
            return state
        state, size = self, self.sample.size
        for first in range(0, len(chunk), size):
            state = state._taken(self._held(chunk, np.arange(first, min(first + size, len(chunk)))), threads)
        return state

    fitted = extended

    def _learned(self, chunk: Chunk, threads: int) -> Self:
        """Any gaps are only interpolated. The first rows that fill the sample choose its knots."""
        state, n_first = self, self.sample.size - self.sample.offered
        if self.response.is_whole or not 0 < n_first < len(chunk):
            n_first = len(chunk)
        for first, stop in (0, n_first), (n_first, len(chunk)):
            if first < stop:
                sample = state._offered(chunk, first, stop)
                if sample.offered >= max(2 * state.checked, sample.size):
                    state = state._checked(sample, threads)
                state = replace(
                    state, stream=state.stream.extended(chunk, threads, first, stop), sample=sample
                )
        return state

    def _with_rows(self, rows: HeldRows, observed: HeldRows, threads: int) -> Self:
        if not len(rows):
            return self
        state, sample = self._learned(self._chunk(rows), threads), self.observed or self.sample
        if self.observed or rows is not observed:
            state.observed = sample.updated(observed, self.plan.specification.halflife)
        return state

    def _taken(self, rows: HeldRows, threads: int) -> Self:
        """With rows that may have gaps. A batch starts at its first gap, whatever the chunks."""
        state = self
        while len(rows):
            if not state.waiting:
                is_gappy = np.isnan(rows.responses).any(1)
                whole = rows[: int(is_gappy.argmax()) if is_gappy.any() else len(rows)]
                state, rows = state._with_rows(whole, whole, threads), rows[len(whole) :]
            room = state.sample.size - len(state.waiting or ())
            if len(batch := rows[:room]):
                state = replace(
                    state, waiting=HeldRows.joined([state.waiting, batch] if state.waiting else [batch])
                )
            state, rows = state._released(threads) if len(batch) == room else state, rows[room:]
        return state

    @serial_blas
    def _released(self, threads: int) -> Self:
        """With stand-ins for the rows that wait."""
        if not (rows := self.waiting):
            return self
        state = replace(self, waiting=None)
        if not self.response.is_whole and not self.checked:
            knots = state._curves(rows, self.design.resized(SIZES[0]), threads).with_enough_knots(
                SLIGHT_AT_FIRST
            )
            state = state._grown(knots, rows, threads)
        design = state.design.resized(SIZES[0]) if state.stream.phase == "choosing" else state.design
        # Sampled earlier rows take part in the fit, for any stretch that the whole batch lacks.
        curves = state._curves(HeldRows.joined([state._rows or rows[:0], rows]), design, threads)
        earlier = state.response.scores(curves.observed[: -len(rows)])

        def fitted(scores: np.ndarray) -> np.ndarray:
            return curves.fitted(np.vstack([earlier, scores]))[len(earlier) :]

        found = gaps.stand_ins(rows.responses, rows.weights, state.response, fitted)
        state.unread = self.unread.merged(Unread.of(rows.responses))
        return state._with_rows(replace(rows, responses=found), rows, threads)

    # The response's basis

    @serial_blas
    def _checked(self, sample: Reservoir[HeldRows], threads: int) -> Self:
        """With the knots that a sample calls for, which may have later rows too."""
        if self.response.is_whole or self.checked == sample.offered:
            return self
        curves = self._curves(sample.rows, self.design.resized(SIZES[0]), threads)
        finer = curves.with_enough_knots(SLIGHT_LATER if self.checked or self.earlier else SLIGHT_AT_FIRST)
        return replace(self._grown(finer, sample.rows, threads), checked=sample.offered)

    def _grown(self, finer: ResponseTerm, rows: HeldRows | None, threads: int) -> Self:
        """The rows so far are learned anew if the sample has them all. Else these tell what they had."""
        if finer.size == self.response.size:
            return self
        n_rows, sample = self.stream.n_rows, self.sample
        if not n_rows or (sample.offered == n_rows and sample.is_complete):
            design = self.design.emptied()
            stream = Stream.empty(
                self.plan, design.with_terms([*design.terms[:-1], finer]), 0, self.stream.n_groupings
            )
            stream.phase = self.stream.phase if self.stream.phase == "choosing" else "warming"
            return replace(
                self, stream=stream.extended(self._chunk(sample.rows), threads) if n_rows else stream
            )
        stream = self.plan.settled(self.stream, threads)
        if rows:
            curves = self._curves(rows, stream.design, threads)
            stream.redesign(stream.design.with_terms([*curves.design.terms, curves.response]))
            matrix, doubt = curves.calibration(finer)
        else:
            matrix = np.vstack(
                [np.zeros((parted(stream.design)[0].size, finer.size)), lifted(self.response, finer)]
            )
            doubt = np.zeros((finer.size,) * 2)
        design = stream.design.with_terms([*stream.design.terms[:-1], finer])
        self.plan.check_design(design, 0)
        assert stream.statistics
        stream.start_over(design, stream.statistics.refined(matrix, doubt))
        return replace(self, stream=stream)

    @property
    def _rows(self) -> HeldRows | None:
        return self.sample.rows if self.sample.pieces else None

    @property
    def _every_row(self) -> HeldRows | None:
        """As they came, if they are all at hand."""
        kept = self.observed or self.sample
        pieces = [own for own in (kept.rows if kept.pieces else None, self.waiting) if own]
        return HeldRows.joined(pieces) if pieces and sum(map(len, pieces)) == self.seen else None

    @serial_blas
    def merged(self, other: Self, threads: int) -> Self:
        for side in self, other:
            side.stream.refuse_if_closed()
        if self.stream.n_groupings != other.stream.n_groupings:
            raise ValueError("cannot merge models that differ in whether they had groups")
        finer = parted(self.design.common(other.design))[1]
        if rows := other._every_row:
            return self._taken(rows, threads)
        first, second = self._released(threads), other._released(threads)
        sample = first.sample.merged(second.sample)
        if sample.pieces and not finer.is_whole and not (self.checked and other.checked):
            design = first.design.common(second.design).resized(SIZES[0])
            finer = self._curves(sample.rows, design, threads).with_enough_knots(SLIGHT_AT_FIRST)
        finer = finer.common(first.response).common(second.response)
        first, second = (
            first._grown(finer, first._rows or second._rows, threads),
            second._grown(finer, second._rows or first._rows, threads),
        )
        observed = None
        if first.observed or second.observed:
            observed = (first.observed or first.sample).merged(second.observed or second.sample)
        earlier = list(map(Envelope.merged, first.earlier, second.earlier)) or first.earlier or second.earlier
        unread = first.unread.merged(second.unread)
        stream = merging.merged(first.stream, second.stream, threads)
        return type(self)(stream, sample, observed, None, max(first.checked, second.checked), unread, earlier)

    # Answers

    def _settled(self, threads: int) -> Self:
        state = self._released(threads)
        if state.sample.pieces:
            state = state._checked(state.sample, threads)
        return replace(state, stream=self.plan.settled(state.stream, threads))

    def _solution(self, threads: int) -> tuple[Self, CurveSolution]:
        if self._solved is None:
            state = self._settled(threads)
            stream, rows = state.stream, state.observed or state.sample
            assert stream.statistics
            sample = Sample(rows.rows if rows.pieces else None, state.earlier, state.unread)
            self._solved = (
                state,
                CurveSolution(stream.statistics, stream.design, stream.filling, sample, threads),
            )
        return self._solved

    def results(self, threads: int) -> CurveResults:
        if self.saved and self.saved.n_rows == self.seen:
            return self.saved
        return self._solution(threads)[1].results

    def log_error(self, threads: int) -> float:
        return float(2 * np.log(max(self.results(threads).validation.get().error, 1e-150)))

    def with_answers(self, threads: int) -> Self:
        with suppress(ValueError):  # rows that have no fit yet are saved alone
            return replace(self, saved=self.results(threads))
        return replace(self, saved=None)

    def without_rows(self, threads: int, warn: Warn) -> Self:
        if self.seen < FEWEST_SAVED_ROWS:
            raise RowsNeededError(f"a model of fewer than {FEWEST_SAVED_ROWS} rows would give them away")
        results, sample = self.results(threads), Reservoir[HeldRows](size=self.sample.size)
        closed = type(self)(self.stream.closed(self.design), sample, saved=results)
        closed.stream.seen = self.seen
        if self.stream.phase == "closed":
            return closed
        state, solution = self._solution(threads)
        warn_of_disclosures(solution.sampled, warn)
        if random := self.design.random:
            warn(CANNOT_GO_ON.format(f"the sums of a small level of {random.name!r} are its rows"))
            return closed
        assert state.stream.statistics
        statistics = state.stream.statistics.anonymised(
            solution.counts.distinct / solution.counts.effective, threads
        )
        earlier: list[Envelope] = []
        with suppress(ValueError):
            earlier = results.envelopes.get()
        stream = replace(state.stream, statistics=statistics, filling=solution.lasting_filling)
        return type(self)(stream, sample, unread=state.unread, earlier=earlier, saved=results)

    def recentred(self) -> Self:
        return self
