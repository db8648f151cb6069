"""What terms share that are built on another term of the same curves."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from scipy import sparse

from slopewise.data.frame import Slab
from slopewise.data.grids import Grid
from slopewise.data.sources import Source
from slopewise.terms.base import Contrast, Readings, Term
from slopewise.terms.bins import Bins
from slopewise.terms.steps import Steps

Inner = TypeVar("Inner", bound=Term)


@dataclass(frozen=True, eq=False)
class Derived(Term, Generic[Inner]):
    """It reads, preprocesses and screens its curves as the ``inner`` term does."""

    name: str
    columns: np.ndarray
    inner: Inner

    def _with(self, inner: Inner) -> Self:
        return self if inner is self.inner else replace(self, inner=inner)

    @property
    def curve(self) -> Term | None:
        return self.inner.curve

    @property
    def readings(self) -> list[Readings]:
        return self.inner.readings

    def copies(self, source: Source) -> int:
        return self.size + len(self.columns)

    @property
    def bins(self) -> Bins | None:
        return self.inner.bins

    def check_gaps(self, binned: np.ndarray, n_rows: int) -> None:
        self.inner.check_gaps(binned[:, : self.inner.n_binned], n_rows)

    @property
    def steps(self) -> Steps:
        return self.inner.steps

    def options(self, source: Source, slab: Slab) -> list[Self]:
        return [self._with(own) for own in self.inner.options(source, slab)]

    def prepared_like(self, other: Self) -> Self:
        return self._with(self.inner.prepared_like(other.inner))

    @property
    def axis(self) -> Grid | None:
        return self.inner.axis

    @property
    def positions(self) -> np.ndarray:
        return self.inner.positions

    def effect_contrast(self, start: Any, stop: Any) -> Contrast:
        return self.contrast()

    def reading_contrast(self, at: np.ndarray) -> Contrast:
        return self.contrast()

    def is_known(self, known: np.ndarray) -> bool:
        return bool(known.any())

    def is_reproduced(self, reproduced: np.ndarray) -> bool:
        return bool(reproduced.all())


@dataclass(frozen=True, eq=False)
class Slice(Derived[Term]):
    """Answers as ``inner`` would, for coefficients that each of ``lifts`` makes of a larger term's."""

    lifts: list[Contrast] = field(default_factory=list)

    @classmethod
    def of(cls, inner: Term, lifts: list[Contrast]) -> Self:
        return cls(inner.name, inner.columns, inner, lifts)

    @property
    def size(self) -> int:
        return int(self.lifts[0].shape[1])

    def _lifted(self, contrast: Contrast) -> sparse.csr_array:
        return sparse.vstack([sparse.csr_array(contrast @ lift) for lift in self.lifts], format="csr")

    def contrast(self, at: np.ndarray | None = None) -> sparse.csr_array:
        matrix = self._lifted(self.inner.contrast(at))
        if matrix.shape[0] != len(self.positions if at is None else at):
            raise ValueError("value= must be one number here; only effect takes several")
        return matrix

    def effect_contrast(self, start: Any, stop: Any) -> Contrast:
        return self._lifted(self.inner.effect_contrast(start, stop))

    def reading_contrast(self, at: np.ndarray) -> Contrast:
        return self._lifted(self.inner.reading_contrast(at))
