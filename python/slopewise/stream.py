"""The life of a stream: rows are held through a warm-up, and afterwards handed to a learner in tiles."""

from dataclasses import dataclass, field, replace
from operator import gt
from typing import Any, Self

import numpy as np

from slopewise import _core, basis_size, screening
from slopewise.design import ORDINARY, VALUES, Design, mapped_rows
from slopewise.features import CurveTerm
from slopewise.inputs import ArraySource, Chunk
from slopewise.learned import Learned
from slopewise.learners.newton import TILE, tile_rows
from slopewise.limits import MAX_MAGNITUDE
from slopewise.parts import Kept, fill, refusal, row_count, row_number
from slopewise.recipe import Recipe
from slopewise.solution import Solution
from slopewise.storage import field_values, stored
from slopewise.threads import serial_blas

WARM_UP = 500
LONGEST_WARM_UP = 32_000
SCREENED = VALUES + 1  # the first part of a table that has a ceiling: the one after the constant
WORTH_POURING = 2_000  # rows; the table of fewer stays in cache anyway


@stored
@dataclass(eq=False)
class Stream:
    """Only ``append`` changes a stream. Every other method returns a new one, so a failure loses nothing.

    The first ``n_held`` rows of ``held`` are not learned yet. The warm-up is reviewed when they reach
    ``checkpoint``. ``ceilings`` are the largest usual magnitudes of each term, and then of each response.
    """

    recipe: Recipe
    design: Design
    n_targets: int
    grouped: bool
    held: np.ndarray
    ceilings: list[float]
    basis_is_chosen: bool
    n_held: int = 0
    seen: int = 0
    checkpoint: int = WARM_UP
    learned: Learned | None = None
    history: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)

    # Set on first use, and not saved. Without annotations, these are not fields.
    _solved = None
    _quick = None

    @classmethod
    def empty(cls, recipe: Recipe, design: Design, n_targets: int, grouped: bool) -> Self:
        chosen = bool(recipe.n_basis or recipe.step)
        spare = 0 if chosen else sum(max(term.size - basis_size.SIZES[0], 0) for term in design.curves)
        recipe.refuse_oversize(design.size - spare, n_targets)
        recipe.fixed_penalties(design)  # refuses a misnamed curve now, not when a result is asked for
        held, ceilings = (
            np.empty((0, VALUES + design.size + n_targets)),
            [0.0] * (len(design.terms) + n_targets),
        )
        stream = cls(recipe, design, n_targets, grouped, held, ceilings, chosen)
        if 0 in recipe.history:
            shapes = {
                term.name: (n_targets * recipe.loss.outputs, len(term.columns)) for term in design.curves
            }
            stream.history[0] = {name: np.zeros(shape) for name, shape in shapes.items()}
        return stream

    def __getstate__(self) -> dict[str, Any]:
        # Once the warm-up is over, the size of a saved model does not depend on where in a tile it stopped.
        held = np.zeros((self._tile if self.learned else self.n_held, self.held.shape[1]))
        held[: self.n_held] = self.held[: self.n_held]
        return field_values(self) | {"held": held}

    def copy(self) -> Self:
        """A stream that shares only what never changes."""
        return replace(self, held=self.held[: self.n_held].copy(), ceilings=list(self.ceilings))

    def emptied(self) -> Self:
        """A stream with no rows that goes on in this one's basis."""
        fresh = self.empty(replace(self.recipe, history=()), self.design, self.n_targets, self.grouped)
        return replace(fresh, basis_is_chosen=self.basis_is_chosen, ceilings=list(self.ceilings))

    @property
    def _tile(self) -> int:
        recipe = self.recipe
        if recipe.step:
            return 1
        if not recipe.halflife and (self.grouped or (recipe.is_exact and not recipe.serial)):
            return 8 * TILE  # every update touches every block, however few its rows
        return TILE if recipe.is_exact else tile_rows(recipe.halflife)

    def _until_event(self) -> int:
        """Rows up to the next review of the warm-up or the next entry of the history."""
        events = [count - self.seen for count in self.recipe.history if count > self.seen][:1]
        if not (self.learned or self.recipe.step or (self.recipe.iterates and self.basis_is_chosen)):
            events.append(self.checkpoint - self.n_held)
        return min(events, default=2**62)

    def _reserve(self, n_rows: int) -> None:
        held = np.empty((n_rows, self.held.shape[1]))
        held[: self.n_held] = self.held[: self.n_held]
        self.held = held

    def _prepare_append(self, n_columns: int) -> tuple[Any, ...]:
        if self.grouped or self.recipe.step or self.n_targets > 1:
            return 0, None, None, None
        room = min(self.n_held + self._until_event(), self._tile if self.learned else self.checkpoint) - 1
        self._reserve(max(room, self.n_held))
        self.held[self.n_held :, : VALUES + 1] = *ORDINARY, self.design.intercept
        term, *others = self.design.terms
        projector = None
        if isinstance(term, CurveTerm) and not (others or term.preprocess):
            projector = term.projector if np.array_equal(term.columns, np.arange(n_columns)) else None
        return room, projector, self.held[:, VALUES + 1 : -1], self.held[:, -1]

    def append(self, X: np.ndarray, targets: Any, size: float) -> bool:
        """The short way in, for a few plain rows with targets up to ``size``. Says if it was taken."""
        if self._quick is None:
            self._quick = self._prepare_append(X.shape[1])
        room, projector, features, column = self._quick
        start, stop = self.n_held, self.n_held + len(targets)
        if stop > room or not size <= self.ceilings[-1]:
            return False
        try:
            parts: Any = [(X, projector)]
            if projector is None:
                parts = self.design.parts(ArraySource(X, mixed=True), slice(0, len(X)), None, 1)[1:]
            if any(map(gt, _core.fill_table(features[start:stop], parts, 1), self.ceilings)):
                return False
        except (TypeError, ValueError):
            return False  # the long way says what is wrong, or learns the new level
        column[start:stop] = targets
        self.n_held, self.seen = stop, self.seen + stop - start
        return True

    def extended(self, chunk: Chunk, threads: int) -> Self:
        """This stream with more rows."""
        if (chunk.keys is not None) != self.grouped:
            raise ValueError("give groups with every chunk of a stream, or with none")
        if chunk.targets.shape[1] != self.n_targets:
            raise ValueError(f"y has {chunk.targets.shape[1]} responses but the model has {self.n_targets}")
        counted = None if chunk.weights is None or chunk.weights.all() else np.flatnonzero(chunk.weights)
        total, done = len(chunk.targets if counted is None else counted), 0
        pouring = self.recipe.only_sums and total >= WORTH_POURING and counted is None and not self.grouped
        pouring = pouring and (self.n_targets == 1 or not np.isnan(chunk.targets).any())
        new = self.copy()
        while done < total:
            if pouring and new._is_steady():
                poured = new._pour(chunk, done, threads)
                pouring, done = poured > 0, done + poured
                continue
            most = min(new.design.slab_rows, new._brief_rows(), (pouring and -new.n_held % TILE) or total)
            rows, kept = slice(done, done + min(total - done, most, new._until_event())), None
            if counted is not None:
                numbers = counted[rows][counted[rows] < counted[done] + new.design.slab_rows]
                rows, kept = slice(int(numbers[0]), int(numbers[-1]) + 1), numbers - numbers[0]
            taken = row_count(rows, kept)
            new._widen(chunk, rows, kept)
            if len(new.held) < new.n_held + taken:
                holds_all = self.recipe.iterates and new.basis_is_chosen
                new._reserve(new.n_held + min(total - done, total if holds_all else taken + self._tile))
            new._read(chunk, rows, kept, threads)
            done += taken
            new._absorb(threads, total - done)
        if not self.recipe.iterates:
            new._reserve(new.n_held)
        return new

    def _brief_rows(self) -> int:
        """Rows that are learned in a moment, and whose partial sums take little memory."""
        outputs, size = self.recipe.loss.outputs, self.design.size * self.recipe.loss.outputs
        return max(2_000_000_000 // (size * outputs * (size + 4 * (self.recipe.n_replicas or 0))), 50)

    def _widen(self, chunk: Chunk, rows: slice, kept: Kept) -> None:
        if (design := self.design.widened(chunk.source, rows, kept)) is not self.design:
            self._redesign(design)

    def _is_steady(self) -> bool:
        """Whether no row is waiting, and the next ones all go to the serial blocks of one learner."""
        return bool(self.learned and len(self.learned.lanes) == 1 and not (self.learned.order or self.n_held))

    def _pour(self, chunk: Chunk, first: int, threads: int) -> int:
        """Learns whole tiles without holding them. Returns their rows, or 0 if they have to be held."""
        left = len(chunk.targets) - first
        n_rows = min(left, self.design.rows_at_once(chunk.source, 1), self._brief_rows()) // TILE * TILE
        if not n_rows:
            return 0
        self._widen(chunk, rows := slice(first, first + n_rows), None)
        assert self.learned
        parts = self.design.table_parts(chunk, rows, None, threads)
        try:
            learned, peaks = self.learned.poured(parts, n_rows, threads, left - n_rows)
        except _core.RowError as error:
            raise refusal(error, parts, rows, None) from None
        if any(peak > ceiling for peak, ceiling in zip(peaks[SCREENED:], self.ceilings, strict=True)):
            return 0
        self.learned, self.seen = learned, self.seen + n_rows
        return n_rows

    def _read(self, chunk: Chunk, rows: slice, kept: Kept, threads: int) -> None:
        n_rows, parts = row_count(rows, kept), self.design.table_parts(chunk, rows, kept, threads)
        peaks = fill(self.held[self.n_held : self.n_held + n_rows], parts, rows, kept, threads)[SCREENED:]
        self.n_held, self.seen = self.n_held + n_rows, self.seen + n_rows
        for part, peak in enumerate(peaks):
            if peak > self.ceilings[part]:
                self._screen(part, peak, rows, kept, n_rows)

    def _screen(self, part: int, peak: float, rows: slice, kept: Kept, n_rows: int) -> None:
        """Refuses a wild value among the latest rows, unless most rows have moved with it."""
        design, target = self.design, part - len(self.design.terms)
        if self.recipe.step or (target >= 0 and self.recipe.loss.name not in ("squared", "poisson")):
            self.ceilings[part] = MAX_MAGNITUDE
            return
        place = design.places[part] if target < 0 else slice(design.size + target, design.size + target + 1)
        values = self.held[: self.n_held, VALUES:][:, place]
        ceilings = [
            screening.largest_usual(own) for own in (values, values[-n_rows:])[: 1 + (n_rows < len(values))]
        ]
        self.ceilings[part] = max([self.ceilings[part], *(own for own in ceilings if own < np.inf)])
        if peak <= self.ceilings[part] and n_rows == len(values):
            return
        wild = np.flatnonzero((abs(values) > self.ceilings[part]).any(1)) - (len(values) - n_rows)
        if self.ceilings[part] and len(wild):
            name = repr(design.terms[part].name) if target < 0 else "y"
            fault = "is over a million times further from its usual level than other rows are"
            if wild[-1] < 0:
                raise ValueError(
                    f"{name} in row {self.seen - n_rows + wild[0]} of the stream, in an earlier chunk, "
                    f"{fault}: start anew without it"
                )
            raise ValueError(
                f"{name} in row {row_number(rows, kept, wild[wild >= 0][0])} {fault}: fix or drop it"
            )

    @serial_blas
    def _redesign(self, design: Design) -> None:
        if design is self.design:
            return
        if self.basis_is_chosen:
            self.recipe.refuse_oversize(design.size, self.n_targets)
        matrix = self.design.map_to(design)
        if np.array_equal(matrix, np.eye(len(matrix))):
            self.design = design
            return
        # A coarser spline gathers more of a curve.
        for part, place in enumerate(self.design.places):
            self.ceilings[part] *= max(abs(matrix[place]).sum(0).max(initial=0), 1)
        self.held, self.design = mapped_rows(self.held[: self.n_held], matrix), design
        self.learned = self.learned.mapped(matrix) if self.learned else None

    @serial_blas
    def _choose_basis(self, exact: bool) -> None:
        if not self.basis_is_chosen:
            smallest = basis_size.SIZES[1 if exact else 0]
            design = basis_size.choose(self.design, self.held[: self.n_held], self.recipe.loss, smallest)
            self.basis_is_chosen = True
            self.recipe.refuse_oversize(design.size, self.n_targets)
            self._redesign(design)

    def _is_warm(self) -> bool:
        """At a checkpoint: chooses the basis if it can, and says whether the learner may start."""
        recipe, overdue = self.recipe, self.n_held >= LONGEST_WARM_UP
        self.checkpoint *= 2
        if not (overdue or screening.curves_vary(self.held[: self.n_held], self.design)):
            return False
        self._choose_basis(recipe.is_exact)
        if recipe.is_exact:
            return recipe.loss.is_squared
        size, targets = self.design.size * recipe.loss.outputs, self.held[: self.n_held, -1:]
        if recipe.loss.is_squared:
            return self.n_held >= 4 * size
        if overdue and screening.Order.of(targets[self.n_held // 2 :], recipe.loss):
            raise ValueError(
                f"y is still constant or sorted after {self.n_held:,} rows, and one pass under {recipe.loss} "
                "loss cannot learn from that: shuffle the rows, or use the exact estimator"
            )
        return overdue or (self.n_held >= 20 * size and screening.is_mixed(targets, recipe.loss))

    def _learn(self, n_rows: int, exact: bool, threads: int, ahead: int = 0) -> None:
        rows, left = self.held[:n_rows], self.n_held - n_rows
        if self.learned:
            self.learned = self.learned.updated(rows, self.recipe, self.grouped, threads, ahead + left)
        else:
            self.learned = Learned.start(rows, self.recipe, self.design, self.grouped, exact, threads, ahead)
        self.held[:left] = self.held[n_rows : self.n_held]
        self.n_held = left

    def _absorb(self, threads: int, ahead: int) -> None:
        """Learns what is due of the held rows."""
        if self.learned or self.recipe.step:
            if self.n_held >= self._tile:
                self._learn(self.n_held - self.n_held % self._tile, self.recipe.is_exact, threads, ahead)
        elif (
            self.n_held >= self.checkpoint
            and not (self.recipe.iterates and self.basis_is_chosen)
            and self._is_warm()
        ):
            self._learn(self.n_held, self.recipe.is_exact, threads, ahead)
        if self.seen in self.recipe.history:
            solution = self.solution(threads)
            slopes = {term.name: solution.slopes(term.name) for term in self.design.curves}
            self.history = self.history | {self.seen: slopes}

    def settled(self, threads: int) -> Self:
        """This stream with every held row learned: by the exact fit, if the warm-up is not over."""
        new = self.copy()
        if new.n_held:
            new._choose_basis(exact=True)
            new._learn(new.n_held, True, threads)
            new._reserve(0)
        return new

    def solution(self, threads: int) -> Solution:
        """The smoothed fit, kept until more rows come."""
        if self._solved is None or self._solved[0] != self.seen:
            settled = self.settled(threads)
            assert settled.learned
            self._solved = (
                self.seen,
                Solution(settled.learned, settled.design, self.recipe, self.grouped, threads),
            )
        return self._solved[1]

    @serial_blas
    def merged(self, other: Self, threads: int) -> Self:
        """The exact stream of this one's rows followed by the other's."""
        if (self.n_targets, self.grouped) != (other.n_targets, other.grouped):
            raise ValueError(
                "cannot merge models that differ in their responses, or in whether they had groups"
            )
        design = self.design.common(other.design)
        first, second = self.copy(), other.copy()
        first.basis_is_chosen = self.basis_is_chosen or other.basis_is_chosen
        for side in first, second:
            side._redesign(design)
        first.ceilings = np.maximum(first.ceilings, second.ceilings).tolist()
        if second.learned:
            first = first.settled(threads)
            first.learned = first.learned.merged(second.learned) if first.learned else second.learned
            first.seen += second.seen - second.n_held
        waiting = second.held[: second.n_held]
        while len(waiting):
            taken, design = min(len(waiting), first._until_event()), first.design
            first.held = np.vstack([first.held[: first.n_held], waiting[:taken]])
            first.n_held, first.seen, waiting = first.n_held + taken, first.seen + taken, waiting[taken:]
            first._absorb(threads, 0)
            if first.design is not design:
                waiting = mapped_rows(waiting, design.map_to(first.design))
        return first
