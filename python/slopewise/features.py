"""Terms tied to the columns of X: each turns its columns into features, and coefficients into a slope."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from slopewise import _core
from slopewise.bases import Basis, Splines, resolution
from slopewise.grids import Grid
from slopewise.inputs import Columns, Source, as_slice, distinct_labels
from slopewise.limits import MAX_COEFFICIENTS, MAX_MAGNITUDE
from slopewise.parts import Kept, Part, fill, row_count, row_number
from slopewise.storage import stored


def projector(grid: Grid, matrix: np.ndarray | sparse.sparray) -> _core.Projector:
    """Multiplies curves by ``matrix``, of shape (n_points, n_outputs), interpolating their gaps."""
    if isinstance(matrix, np.ndarray):
        # Zeros are kept, so that every point is read and checked.
        (points, outputs), weights = np.indices(matrix.shape).reshape(2, -1), matrix.ravel()
    else:
        entries = matrix.tocoo()
        (points, outputs), weights = entries.coords, entries.data
    rows, columns = (np.ascontiguousarray(index, dtype=np.uintp) for index in (points, outputs))
    return _core.Projector(
        grid.points, grid.length if grid.periodic else None, matrix.shape[1], rows, columns, weights
    )


class _OnGrid(NamedTuple):
    integrals: sparse.csr_array
    projector: _core.Projector
    slopes: sparse.csr_array


# Folds, parts and terms tend to share a grid, and on small data these matrices would be most of the work.
@lru_cache(maxsize=16)
def _on_grid(grid: Grid, basis: Basis) -> _OnGrid:
    values = basis.at(grid.unit(grid.points))

    def scaled(factors: np.ndarray) -> sparse.csr_array:
        data = values.data * np.repeat(factors, np.diff(values.indptr))
        return sparse.csr_array((data, values.indices, values.indptr), values.shape)

    integrals = scaled(grid.weights)
    return _OnGrid(integrals, projector(grid, integrals), scaled((grid.weights > 0) / grid.length))


@lru_cache(maxsize=16)
def _refinement(grid: Grid, fine: Basis, coarse: Basis) -> np.ndarray | None:
    """The coarse functions as combinations of the fine ones, if they are such."""
    if fine == coarse:
        return np.eye(fine.size)
    at = grid.unit(grid.points[grid.weights > 0])
    if fine.size < resolution(grid) and isinstance(fine, Splines):
        # Short of one spline a point, only nested knots will do, and then the functions agree everywhere.
        at = np.interp(np.arange(0, fine.size, 0.25), np.arange(len(fine.breaks)), fine.breaks)
    own, others = fine.at(at), coarse.at(at)
    matrix = splu((own.T @ own).tocsc()).solve((own.T @ others).toarray())
    return matrix if abs(own @ matrix - others).max() < 1e-7 else None


@stored
@dataclass(frozen=True, eq=False)
class CurveTerm:
    """A curve's features are its integrals against the basis, over the domain rescaled to [0, 1]."""

    name: str
    columns: np.ndarray
    grid: Grid
    basis: Basis
    preprocess: tuple[Any, ...] = ()

    @property
    def size(self) -> int:
        return self.basis.size

    @cached_property
    def selector(self) -> Columns:
        return as_slice(self.columns)

    @property
    def integrals(self) -> sparse.csr_array:
        """The matrix that takes a curve to its features."""
        return _on_grid(self.grid, self.basis).integrals

    @cached_property
    def projector(self) -> _core.Projector:
        return _on_grid(self.grid, self.basis).projector

    @cached_property
    def _gap_filler(self) -> _core.Projector:
        return projector(self.grid, sparse.eye_array(len(self.columns)))

    def read(self, source: Source, rows: slice, kept: Kept, threads: int) -> Part:
        """The kept rows' features, still to be projected."""
        values: np.ndarray | list[np.ndarray]
        if kept is None:
            values = source.curves(rows, self.selector)
        else:
            values = source.numbers(rows, self.selector)[kept]
        if self.preprocess:
            filled = np.empty((row_count(rows, kept), len(self.columns)))
            fill(filled, [Part(values, self._gap_filler, self.name)], rows, kept, threads)
            for step in self.preprocess:
                filled = step.apply(filled, self.grid.points)
            values = filled
        return Part(values, self.projector, self.name)

    def copies(self, source: Source) -> int:
        """How many values of each row ``read`` may copy."""
        in_place = source.is_native and isinstance(self.selector, slice) and not self.preprocess
        return 0 if in_place else len(self.columns)

    def times(self, coefficients: np.ndarray) -> Callable[[Part], Part]:
        """Turns what ``read`` gives into ``features @ coefficients``, straight from the curves."""
        composed = projector(self.grid, self.integrals @ coefficients)
        return lambda part: Part(part.values, composed, part.term)

    def readout(self, at: np.ndarray | None = None) -> sparse.csr_array:
        """The matrix that takes coefficients to the slope per unit of the grid; zero off the domain."""
        if at is None:
            return _on_grid(self.grid, self.basis).slopes
        return self.basis.at(self.grid.unit(self.grid.inside(at))) / self.grid.length

    def is_known(self, known: np.ndarray) -> bool:
        """Whether the slope is identified, given which coefficients are."""
        return bool(known.all())

    def map_to(self, other: Self) -> np.ndarray:
        """The matrix that takes this term's features to those of a basis that it holds."""
        matrix = _refinement(self.grid, self.basis, other.basis)
        if matrix is None:
            raise ValueError(
                f"term {self.name!r} has bases of {self.size} and {other.size}, which do not nest"
            )
        return matrix

    def describe(self) -> dict[str, Any]:
        """What two models must share for this term to mean the same in both."""
        return {
            "columns": self.columns.tolist(),
            "grid": self.grid.points.tolist(),
            "domain": (self.grid.start, self.grid.stop),
            "periodic": self.grid.periodic,
            "preprocess": [repr(step) for step in self.preprocess],
        }

    def common(self, other: Self) -> Self:
        return self if self.size <= other.size else other


def _sorted_levels(levels: set[str]) -> tuple[str, ...]:
    try:
        return tuple(sorted(sorted(levels), key=float))
    except ValueError:
        return tuple(sorted(levels))


@stored
@dataclass(frozen=True, eq=False)
class ScalarTerm:
    """Covariates. A numeric column is one feature, and has ``None`` for levels; any other has one a level."""

    name: str
    columns: np.ndarray
    titles: tuple[str, ...]
    levels: tuple[tuple[str, ...] | None, ...]

    @cached_property
    def _features(self) -> list[tuple[int, str | None]]:
        return [(i, level) for i, levels in enumerate(self.levels) for level in _or_one(levels)]

    @property
    def size(self) -> int:
        return len(self._features)

    @property
    def is_indicator(self) -> np.ndarray:
        return np.array([level is not None for _, level in self._features], dtype=bool)

    @property
    def is_reference(self) -> np.ndarray:
        firsts = [level is not None and level == _or_one(self.levels[i])[0] for i, level in self._features]
        return np.array(firsts, dtype=bool)

    @property
    def labels(self) -> list[str]:
        """A name for each row of the readout."""
        names = [self.titles[i] + ("" if level is None else f"={level}") for i, level in self._features]
        return [name for name, reference in zip(names, self.is_reference, strict=True) if not reference]

    def _with(self, more: list[set[str]]) -> Self:
        pairs = zip(self.levels, more, strict=True)
        levels = tuple(
            old if old is None or new <= set(old) else _sorted_levels(new | set(old)) for old, new in pairs
        )
        for title, own in zip(self.titles, levels, strict=True):
            if own and len(own) > MAX_COEFFICIENTS:
                raise ValueError(f"{title!r} has {len(own):,} levels; the limit is {MAX_COEFFICIENTS:,}")
        return self if levels == self.levels else replace(self, levels=levels)

    def widened(self, source: Source, rows: slice, kept: Kept) -> Self:
        """This term with any levels that the rows add."""
        found: list[set[str]] = [set() for _ in self.columns]
        for i, levels in enumerate(self.levels):
            if levels is not None:
                found[i] = {text for text in self._labels(i, source, rows, kept)[0] if text is not None}
        return self._with(found)

    def _labels(self, i: int, source: Source, rows: slice, kept: Kept) -> tuple[list[str | None], np.ndarray]:
        labels = source.labels(rows, self.columns[i])
        return distinct_labels(labels if kept is None else labels[kept])

    def read(self, source: Source, rows: slice, kept: Kept, threads: int) -> Part:
        first, out = 0, np.empty((row_count(rows, kept), self.size), order="F")
        for i, (title, levels) in enumerate(zip(self.titles, self.levels, strict=True)):
            if levels is None:
                values = source.numbers(rows, self.columns[i : i + 1])[
                    slice(None) if kept is None else kept, 0
                ]
                out[:, first] = values
                for index in np.flatnonzero(~(abs(out[:, first]) <= MAX_MAGNITUDE))[:1]:
                    value = "NaN" if np.isnan(values[index]) else values[index]
                    raise ValueError(f"{title!r} is {value} in row {row_number(rows, kept, index)}")
            else:
                texts, codes = self._labels(i, source, rows, kept)
                known: dict[str | None, int] = {level: place for place, level in enumerate(levels)}
                places = np.array([known.get(text, -1) for text in texts], dtype=int)[codes]
                for index in np.flatnonzero(places < 0)[:1]:
                    text = texts[codes[index]]
                    fault = "missing" if text is None else f"{text!r}, a level that the model has not seen,"
                    raise ValueError(f"{title!r} is {fault} in row {row_number(rows, kept, index)}")
                out[:, first : first + len(levels)] = places[:, None] == np.arange(len(levels))
            first += len(_or_one(levels))
        return Part(out)

    def copies(self, source: Source) -> int:
        return self.size

    def times(self, coefficients: np.ndarray) -> Callable[[Part], Part]:
        return lambda part: Part(part.values @ coefficients)

    def readout(self, at: np.ndarray | None = None) -> sparse.csr_array:
        """The matrix that takes coefficients to effects: a level's is its difference from the first level."""
        if at is not None:
            raise ValueError(f"term {self.name!r} is not a curve, so it has no positions")
        matrix, reference = np.eye(self.size), self.is_reference
        latest = np.maximum.accumulate(np.where(reference, np.arange(self.size), 0))
        matrix[self.is_indicator, latest[self.is_indicator]] -= 1
        return sparse.csr_array(matrix[~reference])

    def is_known(self, known: np.ndarray) -> bool:
        return bool((known | self.is_reference).all() and not self.is_reference.all())

    def map_to(self, other: Self) -> np.ndarray:
        places = {feature: place for place, feature in enumerate(other._features)}
        return np.eye(other.size)[[places[feature] for feature in self._features]]

    def describe(self) -> dict[str, Any]:
        return {"columns": self.columns.tolist(), "categorical": [own is not None for own in self.levels]}

    def common(self, other: Self) -> Self:
        return self._with([set(levels or ()) for levels in other.levels])


def _or_one(levels: tuple[str, ...] | None) -> tuple[str | None, ...]:
    return (None,) if levels is None else levels


Term = CurveTerm | ScalarTerm
