"""All of a model's terms side by side, and the table of rows that they make from X."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from slopewise.bases import Basis
from slopewise.features import CurveTerm, ScalarTerm, Term
from slopewise.grids import Grid
from slopewise.inputs import Chunk, Source
from slopewise.parts import Kept, Part, fill
from slopewise.storage import stored
from slopewise.terms import Curve, Scalar, column_indices

# A table's row is its weight, offset and key, then the features, then the targets.
WEIGHT, OFFSET, KEY, VALUES = range(4)
ORDINARY = 1.0, 0.0, 0.0  # a row's weight, offset and key, where none is given
_ORDINARY_PARTS = [Part(np.full((1, 1), value)) for value in ORDINARY]
SLAB_VALUES = 4_000_000


def slabs(n_rows: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def _bind(term: Curve | Scalar, source: Source, basis: Callable[[Grid], Basis]) -> Term:
    columns = column_indices(term, source)
    if isinstance(term, Curve):
        grid = Grid.of(term.grid, term.domain, len(columns), term.periodic)
        if not all(hasattr(step, "apply") for step in term.preprocess):
            raise ValueError(f"preprocess must hold slopewise's own transformers; got {term.preprocess!r}")
        return CurveTerm(term.name, columns, grid, basis(grid), tuple(term.preprocess))
    titles = [str(source.names[column]) if source.names else f"{term.name}[{column}]" for column in columns]
    levels = tuple(() if term.categorical or source.is_text(column) else None for column in columns)
    return ScalarTerm(term.name, columns, tuple(titles) if len(columns) > 1 else (term.name,), levels)


@stored
@dataclass(frozen=True, eq=False)
class Design:
    """Feature 0 is the constant, 1 with an intercept and 0 without; each term's features follow."""

    terms: tuple[Term, ...]
    intercept: bool

    @classmethod
    def of(
        cls,
        source: Source,
        terms: Sequence[Curve | Scalar] | None,
        grid: Any,
        domain: Any,
        intercept: bool,
        basis: Callable[[Grid], Basis],
    ) -> Self:
        if terms is None:
            terms = [Curve("curve", slice(None), grid, domain)]
        elif grid is not None or domain is not None:
            raise ValueError("with terms=, give each Curve its own grid and domain")
        if (
            not isinstance(terms, list | tuple)
            or not terms
            or not all(isinstance(t, Curve | Scalar) for t in terms)
        ):
            raise ValueError(f"terms must be a list of Curve and Scalar; got {terms!r}")
        names = [term.name for term in terms]
        if len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"every term needs a name of its own; got {names}")
        return cls(tuple(_bind(term, source, basis) for term in terms), intercept)

    @cached_property
    def places(self) -> tuple[slice, ...]:
        """Each term's features among all of them."""
        edges = accumulate((term.size for term in self.terms), initial=1)
        return tuple(slice(*pair) for pair in pairwise(edges))

    @cached_property
    def size(self) -> int:
        return self.places[-1].stop

    @cached_property
    def curves(self) -> tuple[CurveTerm, ...]:
        return tuple(term for term in self.terms if isinstance(term, CurveTerm))

    @cached_property
    def columns(self) -> np.ndarray:
        return np.unique(np.concatenate([term.columns for term in self.terms]))

    @cached_property
    def _n_values(self) -> int:
        return sum(len(term.columns) for term in self.terms)

    @cached_property
    def slab_rows(self) -> int:
        """Rows read at a time: a copy of them stays small, and so does the wait for Ctrl-C."""
        return max(min(8000, SLAB_VALUES // self._n_values), 1)

    def rows_at_once(self, source: Source, outputs: int) -> int:
        """Rows read at a time where no table is made of them, but only ``outputs`` values for each."""
        copied = sum(term.copies(source) for term in self.terms) + outputs
        return max(min(SLAB_VALUES // copied, 64 * SLAB_VALUES // self._n_values), 1)

    def find(self, name: str | None) -> tuple[Term, slice]:
        """A term and its features. No name is needed where there is one curve, or one term."""
        candidates = [term for term in self.terms if term.name == name]
        if name is None:
            candidates = list(self.curves or self.terms)
        if len(candidates) != 1:
            raise ValueError(f"term must be one of {[term.name for term in self.terms]}; got {name!r}")
        return candidates[0], self.places[self.terms.index(candidates[0])]

    @cached_property
    def _constant(self) -> Part:
        return Part(np.full((1, 1), float(self.intercept)))

    def parts(self, source: Source, rows: slice, kept: Kept, threads: int) -> list[Part]:
        """The kept rows' features: the constant, and then each term's."""
        return [self._constant, *(term.read(source, rows, kept, threads) for term in self.terms)]

    def table_parts(self, chunk: Chunk, rows: slice, kept: Kept, threads: int) -> list[Part]:
        """The kept rows' table: a part for each leading column, the features, and one for each target."""
        picked = rows if kept is None else kept + rows.start
        leading = zip((chunk.weights, chunk.offsets, chunk.keys), _ORDINARY_PARTS, strict=True)
        return [
            *(ordinary if given is None else Part(given[picked, None]) for given, ordinary in leading),
            *self.parts(chunk.source, rows, kept, threads),
            *(Part(target[:, None]) for target in chunk.targets[picked].T),
        ]

    def features(self, source: Source, threads: int) -> Iterator[tuple[slice, np.ndarray]]:
        """The features of X, a slab at a time."""
        for rows in slabs(source.shape[0], self.slab_rows):
            out = np.empty((rows.stop - rows.start, self.size))
            fill(out, self.parts(source, rows, None, threads), rows, None, threads)
            yield rows, out

    def with_terms(self, terms: Sequence[Term]) -> Self:
        return self if tuple(terms) == self.terms else replace(self, terms=tuple(terms))

    def widened(self, source: Source, rows: slice, kept: Kept) -> Self:
        """This design with any categorical levels that the rows add."""
        return self.with_terms(
            [t.widened(source, rows, kept) if isinstance(t, ScalarTerm) else t for t in self.terms]
        )

    def map_to(self, other: Self) -> np.ndarray:
        """The matrix that takes these features to those of a design with coarser bases or more levels."""
        pairs: Any = zip(self.terms, other.terms, strict=True)
        matrix = np.zeros((self.size, other.size))
        matrix[0, 0] = 1
        for (own, theirs), rows, columns in zip(pairs, self.places, other.places, strict=True):
            matrix[rows, columns] = own.map_to(theirs)
        return matrix

    def common(self, other: Self) -> Self:
        """The design that both map to. Refuses, naming the difference, if they describe different things."""
        names = [[term.name for term in design.terms] for design in (self, other)]
        if names[0] != names[1]:
            raise ValueError(f"cannot merge models with different terms: {names[0]} and {names[1]}")
        if self.intercept != other.intercept:
            raise ValueError("cannot merge models that differ in fit_intercept")
        pairs: Any = list(zip(self.terms, other.terms, strict=True))
        for own, theirs in pairs:
            mine, others = ({"kind": type(term)} | term.describe() for term in (own, theirs))
            for key in (key for key in mine if mine[key] != others.get(key)):
                raise ValueError(f"cannot merge: term {own.name!r} differs in its {key}")
        return self.with_terms([own.common(theirs) for own, theirs in pairs])


def mapped_rows(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A table with its features multiplied by ``matrix``."""
    stop = VALUES + len(matrix)
    return np.hstack([rows[:, :VALUES], rows[:, VALUES:stop] @ matrix, rows[:, stop:]])
