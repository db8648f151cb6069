"""What a polynomial model has learned: rows through a warm-up, and afterwards moments in a frozen basis."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from slopewise import screening
from slopewise.design import VALUES, Design, mapped_rows
from slopewise.fits import SmoothedFit
from slopewise.inputs import Chunk
from slopewise.polynomial import resources, solvers, tuning
from slopewise.polynomial.blending import blend
from slopewise.polynomial.fit import Fit, Polynomial
from slopewise.polynomial.frame import refuse_overflow
from slopewise.polynomial.primal import FoldMoments, Primal
from slopewise.polynomial.settings import Settings
from slopewise.polynomial.tables import ChunkRows, HeldRows, Rows, features_of, gathered
from slopewise.polynomial.tuning import Choice, Problem
from slopewise.sample import SIZE
from slopewise.storage import stored
from slopewise.stream import LONGEST_WARM_UP, Stream

WARM_UP = solvers.SMALL
TILE = 256  # rows that wait to be added to the moments together


@stored
@dataclass(eq=False)
class State:
    """A state never changes once it is handed out, so a failure loses nothing.

    ``linear`` is the linear estimator's stream of the same rows. ``held`` rows are not in ``moments`` yet,
    and the warm-up is reviewed when there are more of them than ``checkpoint``. A stream has no ``fit``
    until it is saved: it is solved when a result is asked for.
    """

    settings: Settings
    design: Design
    linear: Stream
    held: np.ndarray
    checkpoint: int = WARM_UP
    moments: FoldMoments | None = None
    fit: Fit | None = None

    # Set on first use, and not saved. Without annotations, these are not fields.
    _solved = None
    _problem = cast(Problem | None, None)
    _residuals = None
    _dimension = None

    @classmethod
    def empty(cls, settings: Settings, design: Design, linear: Stream) -> Self:
        return cls(settings, design, linear, np.empty((0, VALUES + design.size + 1)))

    @property
    def seen(self) -> int:
        return self.linear.seen

    @property
    def basis_is_chosen(self) -> bool:
        return self.moments is not None

    def copy(self) -> Self:
        return replace(self)

    def _planner(self, rows: Rows, threads: int) -> solvers.Planner:
        return solvers.Planner(rows, self.settings, self.design, self.linear.grouped, threads)

    def emptied(self) -> Self:
        """A state with no rows that goes on in this one's basis, frozen now if it is not yet."""
        moments = self.moments
        if moments is None and self.settings.solver != "dual":
            moments = self._planner(HeldRows(self.held), 1).frozen()
        moments = moments and FoldMoments.empty(moments.frame, moments.expansion, moments.fold_by)
        return replace(self.empty(self.settings, self.design, self.linear.emptied()), moments=moments)

    def _redesigned(self, design: Design) -> Self:
        if design is self.design:
            return self
        if not (len(self.held) or self.moments):
            return self.empty(self.settings, design, self.linear)
        matrix = self.design.map_to(design)
        moments = self.moments and self.moments.mapped(matrix)
        return replace(self, design=design, held=mapped_rows(self.held, matrix), moments=moments)

    def _opened(self, chunk: Chunk, threads: int) -> tuple[Self, ChunkRows]:
        """This state with the chunk's levels, and the chunk in its linear stream; and the chunk's rows."""
        rows, design = ChunkRows(chunk, self.design, threads), self.design
        solvers.refuse_oversize(self.settings, design, self.seen + len(rows))
        linear = self.linear.extended(chunk, threads)
        for slab, kept in rows.slabs():
            design = design.widened(chunk.source, slab, kept)
        return replace(self._redesigned(design), linear=linear, fit=None), replace(rows, design=design)

    def _holding(self, rows: Rows, places: slice) -> Self:
        """With some more rows held."""
        held = np.concatenate([self.held, *rows.tables(places)])
        # Rows that would overflow are refused as they come, or no later fit could succeed.
        if not self.settings.standardize:
            latest = features_of(held[len(self.held) :])
            refuse_overflow(
                np.square(latest).sum(1).max(initial=0) * self.design.size, self.settings.highest_degree
            )
        return replace(self, held=held)

    def _flushed(self, threads: int, rows: Rows | None = None, start: int = 0) -> FoldMoments:
        """The moments with the held rows in them, and any others from ``start`` on."""
        assert self.moments
        sources = [HeldRows(self.held).tables(), *([rows.tables(slice(start, None))] if rows else [])]
        tables = (table for source in sources for table in source)
        return self.moments.updated(tables, threads)

    def _fed(self, rows: Rows, threads: int) -> Self:
        new, done = self, 0
        if self.settings.solver == "dual":
            return self._holding(rows, slice(None))
        longest = min(LONGEST_WARM_UP, resources.most_rows(self.held.shape[1]) // 2)
        while new.moments is None:
            room = max(min(new.checkpoint, longest) - len(new.held), 0)
            if len(rows) - done <= room:
                return new._holding(rows, slice(done, done + room))
            new, done = new._holding(rows, slice(done, done + room)), done + room
            if len(new.held) >= longest or screening.curves_vary(new.held, new.design):
                moments = new._planner(HeldRows(new.held), threads).frozen()
                new = replace(new, held=new.held[:0].copy(), moments=moments)
            else:
                new = replace(new, checkpoint=2 * len(new.held))
        if len(new.held) + len(rows) - done < TILE:
            return new._holding(rows, slice(done, None))
        return replace(new, held=new.held[:0].copy(), moments=new._flushed(threads, rows, done))

    def extended(self, chunk: Chunk, threads: int) -> Self:
        """This state with more rows of a stream."""
        new, rows = self._opened(chunk, threads)
        return new._fed(rows, threads)

    def fitted(self, chunk: Chunk, threads: int) -> Self:
        """This empty state, solved for a whole data set, which may be read more than once."""
        new, rows = self._opened(chunk, threads)
        if not len(rows):
            raise ValueError("every sample_weight is zero, so there are no rows to fit")
        problem, choices = new._planner(rows, threads).solve()
        if isinstance(problem, Primal) and len(rows) > WARM_UP:
            new = replace(new, moments=problem.moments)
        else:
            new = replace(new, held=gathered(rows) if isinstance(problem, Primal) else problem.table)
        new.fit = new._settled(problem, choices, threads)
        return new

    def merged(self, other: Self, threads: int) -> Self:
        """The state of this one's rows followed by the other's."""
        if self.settings != other.settings:
            raise ValueError(f"cannot merge models fitted with {self.settings} and {other.settings}")
        design = self.design.common(other.design)
        solvers.refuse_oversize(self.settings, design, self.seen + other.seen)
        first, second = self._redesigned(design), other._redesigned(design)
        moments = first.moments or second.moments
        if first.moments and second.moments:
            moments = first.moments.merged(second.moments)
        linear = self.linear.merged(other.linear, threads)
        return replace(first, linear=linear, moments=moments, fit=None)._fed(HeldRows(second.held), threads)

    def problem(self, threads: int) -> Problem:
        if self._problem is None:
            planner = self._planner(HeldRows(self.held), threads)
            if self.moments:
                self._problem = planner.primal(self._flushed(threads) if len(self.held) else self.moments)
            else:
                is_dual = self.fit and self.fit.solver == "dual"
                self._problem = planner.dual() if is_dual else planner.solve()[0]
        return self._problem

    def _settled(self, problem: Problem, choices: list[Choice], threads: int) -> Fit:
        self._problem = problem
        if self.settings.blends:
            return blend(problem, self.settings, choices, self.linear.solution(threads), self.design)
        return Fit(problem.name, problem.frame, (Polynomial.of(problem, choices[0]),))

    def solution(self, threads: int) -> Fit:
        if fit := self.fit or self._solved:
            return fit
        if self.moments:
            problem = self.problem(threads)
            choices = solvers.choose(problem, self.settings)
        else:
            problem, choices = self._planner(HeldRows(self.held), threads).solve()
        self._solved = self._settled(problem, choices, threads)
        return self._solved

    def residuals(self, threads: int) -> np.ndarray:
        """Out of sample, for all the rows or a sample of them."""
        fit = self.solution(threads)
        if fit.residuals is not None:
            return fit.residuals
        if self._residuals is None:
            problem, (own,) = self.problem(threads), fit.polynomials
            tuning.require_judgeable(problem, "an interval")
            self._residuals = problem.residuals(own.kernel, own.regularization)
        return self._residuals

    def effective_dimension(self, threads: int) -> float:
        if self._dimension is None:
            fit, total = self.solution(threads), 0.0
            for own in fit.polynomials:
                spectral = self.problem(threads).effective_dimension(own.kernel, own.regularization)
                total += fit.share * own.weight * (spectral + fit.frame.standardized)
            if fit.share < 1:
                linear = self.linear.solution(threads).fits[0]
                assert isinstance(linear, SmoothedFit)
                total += (1 - fit.share) * linear.smoother.spent(linear.penalties)
            self._dimension = total
        return self._dimension

    def sampled(self, threads: int) -> np.ndarray:
        """A table of all the rows, or of a sample of them, in their order."""
        return self.problem(threads).table if self.moments else gathered(HeldRows(self.held), SIZE)
