"""A curve with a slope, or a surface, for each level of a label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from slopewise.base.limits import MAX_COEFFICIENTS
from slopewise.base.schema import tagged
from slopewise.data.frame import ColumnBlock, Slab, fill
from slopewise.data.labels import label_number, label_text
from slopewise.data.sources import Source
from slopewise.terms.base import Contrast, Input, PenaltyBlock, Section, Term
from slopewise.terms.bases import SIZES
from slopewise.terms.bins import Binned, Filler
from slopewise.terms.columns import one_column
from slopewise.terms.derived import Derived, Slice
from slopewise.terms.scalar import Scalar, ScalarTerm


def _spread(indicators: np.ndarray, features: np.ndarray) -> np.ndarray:
    return (indicators[:, :, None] * features[:, None]).reshape(len(features), -1)


@tagged("term.by")
@dataclass(frozen=True, eq=False)
class ByTerm(Derived[Term]):
    """For each level of the ``factor`` in turn, the inner term's features in that level's rows."""

    factor: ScalarTerm

    refusal = "a curve with by="

    @classmethod
    def of(cls, inner: Term, by: Any, source: Source) -> Self:
        column = one_column(inner.name, by, source)
        if column[0] in inner.columns:
            raise ValueError(f"by= of term {inner.name!r} is one of the curve's own columns")
        title = str(source.names[column[0]]) if source.names else f"{inner.name} level"
        return cls(
            inner.name, np.r_[inner.columns, column], inner, ScalarTerm(title, column, (title,), ((),))
        )

    @property
    def levels(self) -> tuple[str, ...]:
        return self.factor.levels[0] or ()

    @cached_property
    def size(self) -> int:
        return len(self.levels) * self.inner.size

    def implied(self, source: Source) -> Input:
        """Without intercepts of their own, the levels' slopes would have to stand in for them."""
        return Scalar(self.factor.name, int(self.factor.columns[0]), categorical=True)

    def _indicators(self, source: Source, slab: Slab) -> np.ndarray:
        return np.asarray(self.factor.read(source, slab, 1).values)

    def read(self, source: Source, slab: Slab, threads: int) -> ColumnBlock:
        features = np.empty((slab.n_rows, self.inner.size))
        (survey,) = fill(features, [self.inner.read(source, slab, threads)], slab, threads)
        return ColumnBlock(_spread(self._indicators(source, slab), features), survey=survey)

    def of_curve(self, features: np.ndarray) -> np.ndarray:
        return self.inner.of_curve(features.reshape(len(features), len(self.levels), self.inner.size).sum(1))

    @cached_property
    def _numbers(self) -> np.ndarray:
        """Unlike their places, the levels keep these as others join."""
        return np.array([label_number(level) for level in self.levels], dtype=float)

    @property
    def n_binned(self) -> int:
        return self.inner.n_binned + 1

    def binned(self, source: Source, slab: Slab, threads: int) -> Binned:
        readings, interpolated = self.inner.binned(source, slab, threads)
        indicators = self._indicators(source, slab)
        return Binned(
            np.column_stack([readings, indicators @ self._numbers]), _spread(indicators, interpolated)
        )

    def filled(
        self, readings: np.ndarray, filler: Filler, coefficients: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        added = np.zeros((len(readings), len(self.levels), self.inner.size))
        variances = np.zeros((len(readings), coefficients.shape[1]))
        for place, own in enumerate(np.split(coefficients, len(self.levels))):
            if (rows := readings[:, -1] == self._numbers[place]).any():
                added[rows, place], variances[rows] = self.inner.filled(
                    readings[rows, :-1], filler, own, threads
                )
        return added.reshape(len(readings), -1), variances

    def _title(self, title: str, level: str) -> str:
        return f"{title}, {self.factor.name}={level}"

    def penalty_blocks(self) -> list[PenaltyBlock]:
        # A level may have few rows.
        blocks = [
            own._replace(smoothness=own.smoothness._replace(has_voids=True))
            for own in self.inner.penalty_blocks()
        ]
        return [
            block._replace(
                name=self._title(block.name, level), columns=place * self.inner.size + block.columns
            )
            for place, level in enumerate(self.levels)
            for block in blocks
        ]

    # What users ask for

    @property
    def is_centred_on_rows(self) -> bool:
        return self.inner.is_centred_on_rows

    def centred(self, means: np.ndarray) -> Self:
        return self._with(self.inner.centred(means.reshape(len(self.levels), -1).sum(0)))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return self.inner.quantiles(levels)

    def _pick(self, label: object) -> np.ndarray:
        if (text := label_text(label)) not in self.levels:
            raise ValueError(f"term {self.name!r} needs by=, one of {list(self.levels)}; got {label!r}")
        return (np.array([self.levels]) == text).astype(float)

    def section(self, asked: Section) -> Term:
        if not asked.given:
            return self
        weights = self._pick(asked.by) - (0 if asked.versus is None else self._pick(asked.versus))
        inner = self.inner.section(asked._replace(by=None, versus=None))
        return Slice.of(inner, [sparse.kron(weights, sparse.eye_array(self.inner.size), format="csr")])

    @property
    def sections(self) -> dict[str, Section]:
        """Each level's, and then each one's difference from the first."""
        pairs = [(level, None) for level in self.levels] + [(own, self.levels[0]) for own in self.levels[1:]]
        return {
            self._title(title, by) + (f" less {versus}" if versus is not None else ""): own._replace(
                by=by, versus=versus
            )
            for by, versus in pairs
            for title, own in self.inner.sections.items()
        }

    def contrast(self, at: np.ndarray | None = None) -> sparse.csr_array:
        raise ValueError(f"term {self.name!r} has a slope for each of {list(self.levels)}: name one in by=")

    def test_contrast(self, covariance: Callable[[], np.ndarray]) -> Contrast:
        count, size = len(self.levels), self.inner.size
        own = self.inner.test_contrast(lambda: covariance().reshape(count, size, count, size).sum((0, 2)))
        return sparse.kron(sparse.eye_array(count), own, format="csr")

    # How it grows

    def _with_factor(self, factor: ScalarTerm) -> Self:
        if factor is self.factor:
            return self
        term = replace(self, factor=factor)
        if term.size > 2 * MAX_COEFFICIENTS and self.inner.finest() is self.inner:
            # Rows wait in the finest basis, which so many levels could never be given.
            term = term.resized(
                max(own for own in (0, *SIZES) if len(term.levels) * own <= MAX_COEFFICIENTS) or SIZES[0]
            )
        if len(term.levels) * term.inner.resized(SIZES[0]).size > MAX_COEFFICIENTS:
            raise ValueError(
                f"{factor.name!r} has at least {len(term.levels):,} levels, and a slope for each would "
                f"pass the limit of {MAX_COEFFICIENTS:,} coefficients: join some, or lower n_basis"
            )
        return term

    def widened(self, source: Source, slab: Slab) -> Self:
        return self._with(self.inner.widened(source, slab))._with_factor(self.factor.widened(source, slab))

    @property
    def has_range(self) -> bool:
        return self.inner.has_range

    def emptied(self) -> Self:
        return self._with(self.inner.emptied())

    def resized(self, size: int) -> Self:
        return self._with(self.inner.resized(size))

    def finest(self) -> Self:
        return self._with(self.inner.finest())

    def map_to(self, other: Self) -> np.ndarray:
        return np.kron(self.factor.map_to(other.factor), self.inner.map_to(other.inner))

    def identity(self) -> dict[str, object]:
        return self.inner.identity() | {"by": self.factor.columns.tolist(), "nonlinearity": type(self.inner)}

    def common(self, other: Self) -> Self:
        return self._with(self.inner.common(other.inner))._with_factor(self.factor.common(other.factor))
