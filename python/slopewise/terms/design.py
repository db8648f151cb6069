"""All of a model's terms side by side, and the model frame that they make from X."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from slopewise.base.limits import is_auto
from slopewise.base.schema import tagged
from slopewise.data.chunks import Chunk
from slopewise.data.frame import ColumnBlock, FrameColumns, ModelFrame, Slab, Survey, fill, runs
from slopewise.data.grids import Grid
from slopewise.data.sources import Source
from slopewise.terms.base import Asked, BasisRule, Input, PenaltyBlock, Section, Term
from slopewise.terms.curve import Curve
from slopewise.terms.steps import steps_of

SLAB_VALUES = 4_000_000


def _prepared(term: Input, preprocess: Any) -> Input:
    """An estimator's preprocessing is for the curves that have none of their own."""
    if not (isinstance(term, Curve) and not steps_of(term.preprocess)):
        return term
    return replace(term, preprocess=preprocess)


@tagged("design")
@dataclass(frozen=True, eq=False)
class Design:
    """Feature 0 is the constant, 1 with an intercept and 0 without; each term's features follow."""

    terms: tuple[Term, ...]
    intercept: bool

    @classmethod
    def of(cls, source: Source, parameters: Mapping[str, Any], intercept: bool, basis: BasisRule) -> Self:
        """The design for an estimator's ``terms``, or for its ``grid``, ``domain`` and ``gaps``."""
        terms, grid, domain, gaps = (parameters[name] for name in ("terms", "grid", "domain", "gaps"))
        if terms is None:
            terms = [Curve("curve", slice(None), grid, domain, gaps=gaps)]
        elif grid is not None or domain is not None or not is_auto(gaps):
            raise ValueError("with terms=, give each Curve its own grid, domain and gaps")
        if not (isinstance(terms, list | tuple) and terms and all(hasattr(own, "bind") for own in terms)):
            raise ValueError(f"terms must be a list of Curve, Scalar, Smooth and Random; got {terms!r}")
        if steps_of(preprocess := parameters["preprocess"]):
            terms = [_prepared(term, preprocess) for term in terms]
        names = [term.name for term in terms]
        if len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"every term needs a name of its own; got {names}")
        bound = [term.bind(source, basis) for term in terms]
        for implied in filter(None, [term.implied(source) for term in bound]):
            own = implied.bind(source, basis)
            if not any(np.isin(own.columns, term.columns).all() for term in bound if not term.curve):
                if own.name in [term.name for term in bound]:
                    raise ValueError(
                        f"the term for the levels of {own.name!r} needs that name: rename the other"
                    )
                bound.append(own)
        if sum(term.is_random for term in bound) > 1:
            raise ValueError(
                "a model takes one Random term, since its levels are the groups that bands rest on: give the "
                "one with fewer levels as a categorical Scalar"
            )
        return cls(tuple(bound), intercept)

    def refuse_if_not_plain(self, whose: str) -> None:
        """For an estimator that fits only slopes and covariates, and is called so."""
        for term in self.terms:
            if term.refusal:
                raise ValueError(
                    f"{whose} cannot choose the penalty that {term.refusal} needs, so it does not take "
                    f"the term {term.name!r}: use FunctionalRegressor, or SGD with its default steps"
                )

    @cached_property
    def places(self) -> tuple[slice, ...]:
        """Each term's features among all of them."""
        edges = accumulate((term.size for term in self.terms), initial=1)
        return tuple(slice(*pair) for pair in pairwise(edges))

    @cached_property
    def placed(self) -> list[tuple[Term, slice]]:
        return list(zip(self.terms, self.places, strict=True))

    @cached_property
    def size(self) -> int:
        return self.places[-1].stop

    @cached_property
    def axes(self) -> dict[str, Grid]:
        """The grid of each curve."""
        return {term.name: term.axis for term in self.curves if term.axis}

    @cached_property
    def curves(self) -> tuple[Term, ...]:
        return tuple(term.curve for term in self.terms if term.curve)

    @cached_property
    def plain_axes(self) -> dict[str, Grid]:
        """Those of the curves that have one slope each."""
        return {term.name: self.axes[term.name] for term in self.terms if term.curve is term}

    @cached_property
    def random(self) -> Term | None:
        return next((term for term in self.terms if term.is_random), None)

    @property
    def is_centred_on_rows(self) -> bool:
        return any(term.is_centred_on_rows for term in self.terms)

    @cached_property
    def may_be_local(self) -> bool:
        return any(block.smoothness.may_be_local for block in self.penalty_blocks)

    @cached_property
    def columns(self) -> np.ndarray:
        return np.unique(np.concatenate([term.columns for term in self.terms]))

    @cached_property
    def indicators(self) -> np.ndarray:
        return np.concatenate([[False], *(term.indicators for term in self.terms)])

    @cached_property
    def references(self) -> np.ndarray:
        return np.concatenate([[False], *(term.references for term in self.terms)])

    @cached_property
    def penalty_blocks(self) -> list[PenaltyBlock]:
        """Every term's, with their columns counted among all the features."""
        return [
            block._replace(columns=place.start + block.columns)
            for term, place in self.placed
            for block in term.penalty_blocks()
        ]

    def find(self, asked: Asked) -> tuple[Term, slice]:
        """A term, or a section of one, and its features. No name is needed for one curve, or one term."""
        if isinstance(asked, Section):
            term, place = self.find(asked.term)
            return term.section(asked), place
        names = [term.name for term in self.terms]
        candidates = list(self.axes or names) if asked is None else [own for own in names if own == asked]
        if len(candidates) != 1:
            raise ValueError(f"term must be one of {names}; got {asked!r}")
        return self.placed[names.index(candidates[0])]

    @cached_property
    def n_readings(self) -> int:
        return sum(len(term.columns) for term in self.terms)

    @cached_property
    def slab_rows(self) -> int:
        """Rows read at a time: a copy of them stays small, and so does the wait for Ctrl-C."""
        return max(min(8000, SLAB_VALUES // self.n_readings), 1)

    def rows_at_once(self, source: Source, outputs: int) -> int:
        """Rows read at a time where no frame is made of them, but only ``outputs`` values for each."""
        copied = sum(term.copies(source) for term in self.terms) + outputs
        return max(min(SLAB_VALUES // copied, 64 * SLAB_VALUES // self.n_readings), 1)

    @cached_property
    def _constant(self) -> ColumnBlock:
        return ColumnBlock(np.full((1, 1), float(self.intercept)))

    def term_blocks(self, source: Source, slab: Slab, threads: int) -> list[ColumnBlock]:
        return [term.read(source, slab, threads) for term in self.terms]

    def frame_columns(self, chunk: Chunk, slab: Slab, threads: int) -> FrameColumns:
        def kept(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else slab.keep(values[slab.rows])

        features = [self._constant, *self.term_blocks(chunk.source, slab, threads)]
        responses = [ColumnBlock(column[:, None]) for column in slab.keep(chunk.responses[slab.rows]).T]
        return FrameColumns(
            slab, kept(chunk.weights), kept(chunk.offsets), kept(chunk.clusters), features + responses
        )

    def frame(self, chunk: Chunk, slab: Slab, threads: int) -> tuple[ModelFrame, list[Survey]]:
        """A slab's rows with their gaps interpolated, and a survey of each term."""
        frame = ModelFrame.empty(slab.n_rows, self.size, chunk.responses.shape[1])
        return frame, self.frame_columns(chunk, slab, threads).write(frame, threads)

    def features(self, source: Source, threads: int) -> Iterator[tuple[Slab, np.ndarray, list[Survey]]]:
        """The features of X with its gaps interpolated, a slab at a time, and a survey of each term."""
        for slab in map(Slab, runs(source.shape[0], self.slab_rows)):
            out = np.empty((slab.n_rows, self.size))
            yield (
                slab,
                out,
                fill(out, [self._constant, *self.term_blocks(source, slab, threads)], slab, threads)[1:],
            )

    def with_long_gaps(self, surveys: Sequence[Survey]) -> list[tuple[Term, slice]]:
        """The terms that may have a whole bin unread, with their features."""
        return [
            (term, place)
            for (term, place), survey in zip(self.placed, surveys, strict=False)
            if survey.longest_gap and term.bins and survey.longest_gap >= term.bins.shortest
        ]

    def with_terms(self, terms: Sequence[Term]) -> Self:
        return self if tuple(terms) == self.terms else replace(self, terms=tuple(terms))

    def widened(self, source: Source, slab: Slab) -> Self:
        """This design with any features that the slab's rows call for."""
        return self.with_terms([term.widened(source, slab) for term in self.terms])

    def emptied(self) -> Self:
        return self.with_terms([term.emptied() for term in self.terms])

    def centred(self, means: np.ndarray) -> Self:
        return self.with_terms([term.centred(means[place]) for term, place in self.placed])

    def resized(self, size: int) -> Self:
        return self.with_terms([term.resized(size) for term in self.terms])

    def map_to(self, other: Self) -> np.ndarray:
        """The matrix that takes these features to those of a widened or resized design."""
        matrix = np.zeros((self.size, other.size))
        matrix[0, 0] = 1
        for (own, rows), (theirs, columns) in zip(self.placed, other.placed, strict=True):
            matrix[rows, columns] = np.eye(own.size) if own is theirs else own.map_to(theirs)
        return matrix

    def common(self, other: Self) -> Self:
        """The design that both map to. Refuses, naming the difference, if they describe different things."""
        names = [[term.name for term in design.terms] for design in (self, other)]
        if names[0] != names[1]:
            raise ValueError(f"cannot merge models with different terms: {names[0]} and {names[1]}")
        if self.intercept != other.intercept:
            raise ValueError("cannot merge models that differ in fit_intercept")
        terms = []
        for own, theirs in zip(self.terms, other.terms, strict=True):
            mine, others = ({"kind": type(term)} | term.identity() for term in (own, theirs))
            if differences := [key for key in mine if mine[key] != others.get(key)]:
                raise ValueError(f"cannot merge: term {own.name!r} differs in its {differences[0]}")
            terms.append(own.common(theirs))
        return self.with_terms(terms)
