"""``preprocess="auto"``: the first rows are kept as they came, and cross-validation on them decides."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Self, TypeVar

import numpy as np

from slopewise.base.schema import tagged
from slopewise.base.threads import serial_blas
from slopewise.data.chunks import Chunk
from slopewise.data.frame import Slab
from slopewise.estimators.state import State
from slopewise.families.base import Family
from slopewise.learners.held_rows import HeldRows
from slopewise.learners.reservoir import spread
from slopewise.terms.base import Term
from slopewise.terms.design import Design

MOST_ROWS, MOST_VALUES = 1_000, 4_000_000
FEWEST_ROWS = 50  # that are waited for, however long the curves
PRICE = 1.5  # of correcting at all: in log error, summed over the rows

Learned = TypeVar("Learned", bound=State)


def _swapped(design: Design, terms: dict[str, Term]) -> Design:
    """With the preprocessing of these terms."""
    return design.with_terms(
        [own.prepared_like(terms[own.name]) if own.name in terms else own for own in design.terms]
    )


@tagged("state.deciding")
@dataclass(eq=False)
class Deciding(Generic[Learned]):
    """Stands in for a state until enough ``rows`` have come. ``plain`` has them with no correction.

    ``decided`` is the state that answers for the rows so far, once it has been asked for.
    """

    empty: Learned
    plain: Learned
    rows: HeldRows | None = None
    decided: Learned | None = None

    basis_is_chosen = False

    @property
    def design(self) -> Design:
        return self.plain.design

    @property
    def screened_design(self) -> Design | None:
        return self.plain.screened_design

    @property
    def family(self) -> Family:
        return self.plain.family

    @property
    def seen(self) -> int:
        return self.plain.seen

    @property
    def _enough(self) -> int:
        return max(min(MOST_ROWS, MOST_VALUES // self.design.n_readings), FEWEST_ROWS)

    def copy(self) -> Self:
        return replace(self)

    def restarted(self) -> Self:
        return type(self)(self.empty, self.empty)

    def _held(self, chunk: Chunk, places: np.ndarray) -> HeldRows:
        return HeldRows.of(chunk, chunk.numbers[places], self.seen + places, self.design)

    def _rivals(self, rows: HeldRows, chosen: dict[str, Term], term: Term) -> Iterator[dict[str, Term]]:
        for option in term.options(rows.chunk.source, Slab(slice(0, len(rows)))):
            yield chosen | {term.name: option}

    @serial_blas
    def _winner(self, rows: HeldRows, learn: Callable[[Learned, Chunk], Learned], threads: int) -> Learned:
        """The state of these rows under the best preprocessing. Several curves are decided in turn."""
        undecided = [term for term in self.design.terms if term.is_undecided]
        chosen: dict[str, Term] = {}
        for term in undecided:
            trials: list[tuple[float, int, dict[str, Term], Learned]] = []
            for terms in self._rivals(rows, chosen, term):
                state = learn(self.empty.restarted(partial(_swapped, terms=terms)), rows.chunk)
                error = np.inf
                with suppress(ValueError):  # too few rows to judge leave the first option
                    error = state.log_error(threads) + bool(trials) * PRICE / len(rows)
                trials.append((round(error, 6), len(trials), terms, state))
            *_, chosen, winner = min(trials)
        return winner

    def _like(self, winner: Learned) -> Learned:
        """An empty state with its preprocessing."""
        terms = {term.name: term for term in winner.design.terms}
        return self.empty.restarted(partial(_swapped, terms=terms))

    def extended(self, chunk: Chunk, threads: int) -> Self | Learned:
        n_held = min(len(chunk), self._enough - self.seen)
        opening = chunk.without(chunk.numbers[n_held:])
        plain, rows = self.plain.extended(opening, threads), self._held(chunk, np.arange(n_held))
        later = type(self)(self.empty, plain, HeldRows.joined([self.rows, rows]) if self.rows else rows)
        if later.seen < self._enough:
            return later
        return later.answering(threads).extended(chunk.without(chunk.numbers[:n_held]), threads)

    def fitted(self, chunk: Chunk, threads: int) -> Learned:
        """Rows from all over the table decide."""
        places = spread(len(chunk), self._enough)
        for slab in chunk.slabs(places, self.design.slab_rows):  # so that a fault is named by its own row
            self.design.widened(chunk.source, slab).frame(chunk, slab, threads)
        winner = self._winner(self._held(chunk, places), lambda own, rows: own.fitted(rows, threads), threads)
        return winner if len(places) == len(chunk) else self._like(winner).fitted(chunk, threads)

    def answering(self, threads: int) -> Learned:
        if not self.decided:
            assert self.rows
            self.decided = self._winner(self.rows, lambda own, rows: own.extended(rows, threads), threads)
        return self.decided

    def with_answers(self, threads: int) -> Self:
        return replace(self, decided=self.answering(threads).with_answers(threads))

    def joined_to(self, other: Learned, threads: int) -> Learned:
        """These rows under the preprocessing that another model has settled on."""
        state = self._like(other)
        return state.extended(self.rows.chunk, threads) if self.rows else state


def merged(
    first: Learned | Deciding[Learned], second: Learned | Deciding[Learned], threads: int
) -> Learned | Deciding[Learned]:
    """A side that has yet to decide takes the other's decision."""
    if isinstance(first, Deciding):
        if not isinstance(second, Deciding):
            return first.joined_to(second, threads).merged(second, threads)
        first.design.common(second.design)  # refuses models of different things
        return first.extended(second.rows.chunk, threads) if second.rows else first
    return first.merged(second.joined_to(first, threads) if isinstance(second, Deciding) else second, threads)
