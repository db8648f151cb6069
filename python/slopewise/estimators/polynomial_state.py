"""A polynomial model's stream, beside the linear model of the same rows."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from slopewise.base.errors import RowsNeededError
from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import tagged
from slopewise.data.chunks import Chunk
from slopewise.estimators.linear_state import CANNOT_GO_ON, LinearState
from slopewise.estimators.state import Change, Warn, unchanged
from slopewise.families.base import Family
from slopewise.inference.results import Results
from slopewise.learners import merging
from slopewise.learners.buffer import Buffer
from slopewise.learners.stream import Stream
from slopewise.polynomial import solvers
from slopewise.polynomial.fit import Fit
from slopewise.polynomial.moments import FoldMoments
from slopewise.polynomial.plan import WARM_UP, PolynomialPlan
from slopewise.polynomial.primal import Primal
from slopewise.polynomial.results import PolynomialResults
from slopewise.polynomial.rows import FOLDS, BufferedRows, ChunkRows, gathered
from slopewise.polynomial.solution import PolynomialSolution
from slopewise.terms.design import Design


@tagged("state.polynomial")
@dataclass(eq=False)
class PolynomialState:
    """``fit`` is there only after ``fitted``, which may choose better than a stream can.

    ``saved`` results answer until more rows come.
    """

    stream: Stream[FoldMoments]
    linear: LinearState
    fit: Fit | None = None
    saved: PolynomialResults | None = None

    # Set on first use, and not saved. Without annotations, these are not fields.
    _solved = None
    _results = None

    @property
    def _plan(self) -> PolynomialPlan:
        assert isinstance(self.stream.plan, PolynomialPlan)
        return self.stream.plan

    @property
    def design(self) -> Design:
        return self.stream.design

    @property
    def screened_design(self) -> Design:
        return self.design

    @property
    def family(self) -> Family:
        return self.linear.family

    @property
    def seen(self) -> int:
        return self.stream.n_rows

    @property
    def basis_is_chosen(self) -> bool:
        return self.stream.phase != "choosing" and self.linear.basis_is_chosen

    def copy(self) -> Self:
        return replace(self)

    def emptied(self) -> Self:
        """The basis is frozen now if it is not yet."""
        old, linear = self.stream.released(1), self.linear.emptied()
        stream = Stream.empty(replace(self._plan, keeps_basis=True), old.design, 1, old.n_groupings)
        if old.phase != "holding":
            moments = old.statistics or self._plan.planner(old, BufferedRows(old.buffer.frame), 1).frozen()
            stream.phase, stream.statistics = "learning", moments.emptied()
        return type(self)(stream, linear)

    def restarted(self, change: Change = unchanged) -> Self:
        stream = Stream.empty(self._plan, change(self.design), 1, self.stream.n_groupings)
        return type(self)(stream, self.linear.restarted(change))

    def extended(self, chunk: Chunk, threads: int) -> Self:
        solvers.refuse_oversize(self._plan.settings, self.design, self.seen + len(chunk))
        linear = self.linear.extended(chunk, threads)
        return type(self)(self.stream.extended(chunk.by_first_grouping(), threads), linear)

    def fitted(self, chunk: Chunk, threads: int) -> Self:
        solvers.refuse_oversize(self._plan.settings, self.design, len(chunk))
        linear, stream = self.linear.extended(chunk, threads), self.stream.copy()
        for slab in chunk.slabs(slice(None), stream.design.slab_rows):
            stream.redesign(stream.design.widened(chunk.source, slab))
        rows = ChunkRows(
            chunk.by_first_grouping(),
            stream.design,
            lambda: linear.linear_results(threads).curve_models.get(),
            threads,
        )
        problem, choices = self._plan.planner(stream, rows, threads).solve()
        stream.seen = len(rows)
        if not isinstance(problem, Primal):
            stream.buffer = Buffer.of(problem.frame)
        elif len(rows) <= WARM_UP:
            stream.buffer = Buffer.of(gathered(rows))
        else:
            stream.phase, stream.statistics = "learning", problem.moments
        state = type(self)(stream, linear)
        state.fit = state._solution(threads).settle(problem, choices)
        return state

    def merged(self, other: Self, threads: int) -> Self:
        settings, theirs = self._plan.settings, other._plan.settings
        if settings != theirs:
            raise ValueError(f"cannot merge models fitted with {settings} and {theirs}")
        solvers.refuse_oversize(settings, self.design.common(other.design), self.seen + other.seen)
        stream = merging.merged(self.stream, other.stream, threads)
        return type(self)(stream, self.linear.merged(other.linear, threads))

    def _settled(self, threads: int) -> Stream[FoldMoments]:
        stream = self.stream.released(threads)
        if not self.fit:
            replace(self._plan, keeps_basis=False).revise(stream, threads)
        return stream

    def _solution(self, threads: int) -> PolynomialSolution:
        if self._solved is None:
            linear = partial(self.linear.linear_results, threads)
            self._solved = PolynomialSolution(self._plan, self._settled(threads), linear, threads, self.fit)
        return self._solved

    def results(self, threads: int) -> PolynomialResults:
        if self._results is None:
            self._results = self.saved or self._solution(threads).results()
        return self._results

    def linearity(self, threads: int) -> tuple[float, float]:
        """The test needs no fit."""
        return (self.saved or self._solution(threads)).linearity.get()

    def linear_results(self, threads: int) -> Results:
        return self.linear.linear_results(threads)

    def log_error(self, threads: int) -> float:
        return math.log(self._solution(threads).rmse() + 1e-300)

    def left_out_residuals(self, responses: np.ndarray, threads: int) -> np.ndarray | None:
        """Of the training rows, if these are all their responses and the model still has them."""
        return (
            None if self.stream.phase == "closed" else self._solution(threads).left_out_residuals(responses)
        )

    def with_answers(self, threads: int) -> Self:
        state = replace(self, linear=self.linear.with_answers(threads))
        # Rows that are too few to tune on are saved alone.
        with suppress(ValueError):
            state.saved = self.results(threads)
        return state

    def without_rows(self, threads: int, warn: Warn) -> Self:
        if self.seen >= FEWEST_SAVED_ROWS and (exposure := self.results(threads).exposure):
            raise RowsNeededError(exposure)
        moments = self._solution(threads).moments
        if not (moments and moments.hides_rows):
            linear = self.linear.closed(threads, warn)
            if self.stream.phase != "closed":
                why = (
                    "its moments would give rows away"
                    if moments
                    else "a polynomial needs the rows of its warm-up"
                )
                warn(CANNOT_GO_ON.format(why))
            return type(self)(self.stream.closed(self.design), linear, saved=self.results(threads))
        results, linear = self.results(threads), self.linear.without_rows(threads, warn)
        has_rare_level = (
            results.mean.get()[self.design.indicators] * self.seen < FOLDS * FEWEST_SAVED_ROWS
        ).any()
        stream = self.stream.released(threads)
        stream.filling = linear.stream.filling
        stream.buffer.drop(stream.buffer.n_rows)
        stream.statistics = moments.anonymised(self._solution(threads).digest(results), bool(has_rare_level))
        return type(self)(stream, linear, saved=results)

    def recentred(self) -> Self:
        return replace(self, linear=self.linear.recentred())
