"""The term z γ, for numbers and for categories."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from slopewise.base.limits import MAX_COEFFICIENTS
from slopewise.base.schema import tagged
from slopewise.data.frame import ColumnBlock, Slab
from slopewise.data.labels import distinct_labels
from slopewise.data.sources import Source
from slopewise.data.validity import unusable
from slopewise.terms.base import BasisRule, Readings, Term
from slopewise.terms.columns import column_indices

Levels = tuple[str, ...]


@tagged("input.scalar")
@dataclass(frozen=True, eq=False)
class Scalar:
    """Ordinary covariates, one a column. They are not penalised.

    Parameters
    ----------
    name : str
        What methods call them, in ``term=``.
    columns : int, str, slice, or sequence of int or str
    categorical : bool
        Treat numbers as labels. Text and categorical columns always are. Each level is compared with the
        first in sorted order, and new levels may appear at any point of a stream.
    """

    name: str
    columns: Any
    categorical: bool = False

    def bind(self, source: Source, basis: BasisRule) -> Term:
        columns = column_indices(self.name, self.columns, source)
        if len(columns) == 1:
            titles = [self.name]
        elif source.names:
            titles = [str(source.names[column]) for column in columns]
        else:
            titles = [f"{self.name}[{column}]" for column in columns]
        levels = tuple(() if self.categorical or source.is_text(column) else None for column in columns)
        return ScalarTerm(self.name, columns, tuple(titles), levels)


def sorted_levels(levels: set[str]) -> Levels:
    try:
        return tuple(sorted(sorted(levels), key=float))
    except ValueError:
        return tuple(sorted(levels))


class _Feature(NamedTuple):
    covariate: int
    level: str | None = None
    is_reference: bool = False


@tagged("term.scalar")
@dataclass(frozen=True, eq=False)
class ScalarTerm(Term):
    """Covariates. A numeric column is one feature, and has ``None`` for levels; any other has one a level."""

    name: str
    columns: np.ndarray
    titles: tuple[str, ...]
    levels: tuple[Levels | None, ...]

    @cached_property
    def _features(self) -> list[_Feature]:
        features = []
        for covariate, levels in enumerate(self.levels):
            if levels is None:
                features.append(_Feature(covariate))
            else:
                features += [_Feature(covariate, level, level == levels[0]) for level in levels]
        return features

    @property
    def size(self) -> int:
        return len(self._features)

    @property
    def indicators(self) -> np.ndarray:
        return np.array([feature.level is not None for feature in self._features], dtype=bool)

    @property
    def references(self) -> np.ndarray:
        return np.array([feature.is_reference for feature in self._features], dtype=bool)

    @property
    def covariates(self) -> dict[str, np.ndarray]:
        owners = np.array([feature.covariate for feature in self._features])
        return {title: np.flatnonzero(owners == place) for place, title in enumerate(self.titles)}

    @property
    def labels(self) -> list[str]:
        return [
            self.titles[covariate] + ("" if level is None else f"={level}")
            for covariate, level, is_reference in self._features
            if not is_reference
        ]

    @property
    def readings(self) -> list[Readings]:
        numeric = (place for place, levels in enumerate(self.levels) if levels is None)
        return [Readings(self.titles[place], self.columns[place : place + 1]) for place in numeric]

    def _labels(self, covariate: int, source: Source, slab: Slab) -> tuple[list[str | None], np.ndarray]:
        return distinct_labels(slab.keep(source.labels(slab.rows, self.columns[covariate])))

    def _numbers(self, covariate: int, source: Source, slab: Slab) -> np.ndarray:
        values = slab.keep(source.numbers(slab.rows, self.columns[covariate : covariate + 1]))
        values = values.astype(float, copy=False)
        if (bad := unusable(values)).any():
            index = int(bad.argmax())
            value = "NaN" if np.isnan(values[index, 0]) else values[index, 0]
            raise ValueError(f"{self.titles[covariate]!r} is {value} in row {slab.row_number(index)}")
        return values

    def _indicators(self, covariate: int, levels: Levels, source: Source, slab: Slab) -> np.ndarray:
        texts, codes = self._labels(covariate, source, slab)
        known: dict[str | None, int] = {level: place for place, level in enumerate(levels)}
        places = np.array([known.get(text, -1) for text in texts], dtype=int)[codes]
        if places.min() < 0:
            index = int(places.argmin())
            text = texts[codes[index]]
            fault = "missing" if text is None else f"{text!r}, a level that the model has not seen,"
            raise ValueError(f"{self.titles[covariate]!r} is {fault} in row {slab.row_number(index)}")
        return places[:, None] == np.arange(len(levels))

    def read(self, source: Source, slab: Slab, threads: int) -> ColumnBlock:
        out = np.empty((slab.n_rows, self.size), order="F")
        first = 0
        for covariate, levels in enumerate(self.levels):
            if levels is None:
                values = self._numbers(covariate, source, slab)
            else:
                values = self._indicators(covariate, levels, source, slab)
            out[:, first : first + values.shape[1]] = values
            first += values.shape[1]
        return ColumnBlock(out)

    def contrast(self, at: np.ndarray | None = None) -> sparse.csr_array:
        """A level's effect is its difference from the first level."""
        if at is not None:
            raise ValueError(f"term {self.name!r} is not a curve, so it has no positions")
        matrix, references, indicators = np.eye(self.size), self.references, self.indicators
        latest_reference = np.maximum.accumulate(np.where(references, np.arange(self.size), 0))
        matrix[indicators, latest_reference[indicators]] -= 1
        return sparse.csr_array(matrix[~references])

    def _with_levels(self, found: list[set[str]]) -> Self:
        widened = []
        for title, levels, more in zip(self.titles, self.levels, found, strict=True):
            if levels is not None and not more <= set(levels):
                levels = sorted_levels(more | set(levels))
                if len(levels) > MAX_COEFFICIENTS:
                    raise ValueError(
                        f"{title!r} has {len(levels):,} levels; the limit is {MAX_COEFFICIENTS:,}"
                    )
            widened.append(levels)
        return self if tuple(widened) == self.levels else replace(self, levels=tuple(widened))

    def widened(self, source: Source, slab: Slab) -> Self:
        found: list[set[str]] = []
        for covariate, levels in enumerate(self.levels):
            texts = [] if levels is None else self._labels(covariate, source, slab)[0]
            found.append({text for text in texts if text is not None})
        return self._with_levels(found)

    def map_to(self, other: Self) -> np.ndarray:
        places = {(own.covariate, own.level): place for place, own in enumerate(other._features)}
        return np.eye(other.size)[[places[own.covariate, own.level] for own in self._features]]

    def identity(self) -> dict[str, object]:
        return {"columns": self.columns.tolist(), "categorical": [own is not None for own in self.levels]}

    def common(self, other: Self) -> Self:
        return self._with_levels([set(levels or ()) for levels in other.levels])
