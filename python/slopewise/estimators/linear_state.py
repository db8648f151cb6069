"""A linear model's stream, with its history and its results."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import numpy as np

from slopewise.base.errors import RowsNeededError
from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import tagged
from slopewise.data.chunks import Chunk
from slopewise.data.frame import ModelFrame, Slab
from slopewise.data.sources import ArraySource
from slopewise.estimators.revision import LinearStream
from slopewise.estimators.specification import Specification
from slopewise.estimators.state import Change, Warn, unchanged
from slopewise.families.base import Family
from slopewise.inference.disclosure import warn_of_disclosures
from slopewise.inference.outside import Specimens
from slopewise.inference.results import Results
from slopewise.inference.sampled import Sampled
from slopewise.inference.solution import NO_SPECIMENS, Solution
from slopewise.learners import merging
from slopewise.learners.buffer import Buffer
from slopewise.learners.reservoir import spread
from slopewise.learners.screening import centring_of
from slopewise.learners.shortcut import Ranges
from slopewise.learners.stream import PROBED, Stream
from slopewise.smoothing import basis_size
from slopewise.terms.design import Design

CANNOT_GO_ON = (
    "the saved model gives all its answers but cannot learn more, since {}: "
    "save it with keep_rows=True (--keep-rows) if it is to go on"
)


@tagged("state.linear")
@dataclass(eq=False)
class LinearState:
    """``history`` has each curve's slopes by row count. ``saved`` results answer until more rows come."""

    stream: LinearStream
    history: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)
    saved: Results | None = None
    specimens: Specimens = NO_SPECIMENS

    # Set on first use, and not saved. Without an annotation, it is not a field.
    _solved = None

    @classmethod
    def empty(cls, specification: Specification, design: Design, n_responses: int, n_groupings: int) -> Self:
        state = cls(Stream.empty(specification, design, n_responses, n_groupings))
        if 0 in specification.pauses:
            n_outputs = n_responses * specification.family.n_predictors
            state.history[0] = {
                name: np.zeros((n_outputs, len(grid.points))) for name, grid in design.plain_axes.items()
            }
        return state

    @property
    def specification(self) -> Specification:
        assert isinstance(self.stream.plan, Specification)
        return self.stream.plan

    @property
    def design(self) -> Design:
        return self.stream.design

    @property
    def screened_design(self) -> Design | None:
        return None if self.specification.step else self.design

    @property
    def family(self) -> Family:
        return self.specification.family

    @property
    def seen(self) -> int:
        return self.stream.n_rows

    @property
    def basis_is_chosen(self) -> bool:
        return self.stream.phase != "choosing"

    def copy(self) -> Self:
        return replace(self, stream=self.stream.copy())

    def emptied(self) -> Self:
        old = self.stream
        old.refuse_if_closed()
        stream = Stream.empty(
            replace(self.specification, pauses=()), old.design.emptied(), old.n_responses, old.n_groupings
        )
        if self.basis_is_chosen:
            stream.phase = self.specification.phase_in_basis
        return type(self)(stream)

    def restarted(self, change: Change = unchanged) -> Self:
        return self.empty(
            self.specification,
            change(self.design.emptied()),
            self.stream.n_responses,
            self.stream.n_groupings,
        )

    def _noted(self, threads: int) -> Self:
        """With an entry of the history, if one is due."""
        if self.seen in self.stream.plan.pauses and self.design.plain_axes:
            results = self.specification.solve(self._settled(threads), threads).results
            self.history = self.history | {
                self.seen: {name: results.slopes(name) for name in self.design.plain_axes}
            }
        return self

    def extended(self, chunk: Chunk, threads: int) -> Self:
        if not len(chunk):
            return replace(self, stream=self.stream.extended(chunk, threads))
        seen, state, first = self.seen, self, 0
        stops = [count - seen for count in self.stream.plan.pauses if seen < count < seen + len(chunk)]
        for stop in [*stops, len(chunk)]:
            state = type(self)(state.stream.extended(chunk, threads, first, stop), state.history)._noted(
                threads
            )
            first = stop
        state.specimens = self.specimens
        for places in Specimens.wanted(self.design, seen, state.seen):
            for slab in chunk.slabs(places, self.design.slab_rows):
                state.specimens = state.specimens.with_rows(self.design, chunk.source, slab)
        return state

    def append(self, X: np.ndarray, responses: np.ndarray | list[float], ranges: Ranges) -> bool:
        """``Stream.append``. It alone changes a state."""
        stream = self.stream
        if taken := stream.append(X, responses, ranges):
            for rows in Specimens.wanted(stream.design, stream.seen - len(X), stream.seen):
                self.specimens = self.specimens.with_rows(stream.design, ArraySource(X), Slab(rows))
        return taken

    def fitted(self, chunk: Chunk, threads: int) -> Self:
        if not self.specification.iterates:
            return self.extended(chunk, threads)
        state = self._in_basis_for(chunk, threads).extended(chunk, threads)
        state.stream = state._settled(threads)
        state.stream.phase = "learning"
        return state

    def _in_basis_for(self, chunk: Chunk, threads: int) -> Self:
        """A fit that holds its rows chooses its basis from all over the table."""
        stream = self.stream.copy()
        if stream.phase != "choosing" or len(chunk) <= basis_size.ROWS:
            return self
        slabs = list(chunk.slabs(spread(len(chunk), PROBED), stream.design.slab_rows))
        for slab in slabs:
            stream.redesign(stream.design.widened(chunk.source, slab))
        rows = ModelFrame.joined([stream.design.frame(chunk, slab, threads)[0] for slab in slabs])
        stream.redesign(self.specification.chosen_design(stream, rows, exact=True))
        stream.phase = "holding"
        return replace(self, stream=stream)

    def merged(self, other: Self, threads: int) -> Self:
        stream, specimens = (
            merging.merged(self.stream, other.stream, threads),
            self.specimens.merged(other.specimens),
        )
        return type(self)(stream, self.history, specimens=specimens)._noted(threads)

    def _settled(self, threads: int, design: Design | None = None) -> LinearStream:
        """The stream with every row learned, in this design or the one that the rows so far call for."""
        return self.specification.settle(self.stream.released(threads), threads, design)

    def _solution(self, threads: int) -> Solution:
        if self._solved is None or self._solved.statistics.n_rows != self.seen:
            self._solved = self.specification.solve(self._settled(threads), threads, self.specimens)
        return self._solved

    def linear_results(self, threads: int) -> Results:
        if self.saved and self.saved.n_rows == self.seen:
            return self.saved
        return self._solution(threads).results

    def log_error(self, threads: int) -> float:
        solution = self._solution(threads)
        errors = [solution.cross_validation(number).quick_error() for number in range(len(solution.fits))]
        return float(np.log(np.clip(errors, 1e-300, None)).mean())

    def with_answers(self, threads: int) -> Self:
        # Rows that have no fit yet are saved alone.
        with suppress(ValueError):
            return replace(self, saved=self.linear_results(threads))
        return replace(self, saved=None)

    def closed(self, threads: int, warn: Warn) -> Self:
        """Only the answers."""
        if self.seen < FEWEST_SAVED_ROWS:
            raise RowsNeededError(f"a model of fewer than {FEWEST_SAVED_ROWS} rows would give them away")
        results = self.linear_results(threads)
        if self.stream.phase != "closed":
            warn_of_disclosures(self._solution(threads).sampled, warn)
        specimens = NO_SPECIMENS
        with suppress(ValueError):
            specimens = Specimens(earlier=results.outside.get())
        return type(self)(self.stream.closed(results.design), self.history, results, specimens)

    def without_rows(self, threads: int, warn: Warn) -> Self:
        closed, specification = self.closed(threads, warn), self.specification
        if specification.iterates or self.stream.phase == "closed":
            return closed
        if random := self.design.random:
            warn(CANNOT_GO_ON.format(f"the sums of a small level of {random.name!r} are its rows"))
            return closed
        stream = self.stream.released(threads)
        if stream.is_warming_up and not specification.family.is_least_squares:
            warn(
                CANNOT_GO_ON.format(
                    f"SGD under {specification.family.name} loss needs the rows of its warm-up"
                )
            )
            return closed
        solution = self._solution(threads)
        if stream.phase == "choosing":
            # The sums stay in a finer basis than the answers, so that later rows can still choose theirs.
            stream = specification.settle(stream, threads, basis_size.within_budget(stream.design))
        else:
            stream.design, stream.statistics = solution.design, solution.statistics
            stream.buffer = Buffer.of(ModelFrame.empty(0, stream.design.size, stream.n_responses))
        assert stream.statistics
        kept = cache(
            lambda: (
                solution if stream.statistics is solution.statistics else specification.solve(stream, threads)
            )
        )
        digest = solution.digest(Sampled(stream.statistics, stream.design, threads))
        statistics = stream.statistics.anonymised(digest, lambda response: kept().fits[response].centre)
        return replace(
            closed,
            stream=replace(stream, statistics=statistics, filling=solution.lasting_filling, probe=None),
        )

    def recentred(self) -> Self:
        statistics = self.stream.statistics
        if not statistics or not statistics.centring.any():
            return self
        centring = centring_of(statistics.sample.rows, self.design, statistics.family)
        return replace(self, stream=replace(self.stream, statistics=statistics.recentred(centring)))
