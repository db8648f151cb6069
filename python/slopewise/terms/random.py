"""An intercept for each level of a label, drawn from one normal distribution."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from slopewise.base.ledger import Ledger, Page
from slopewise.base.schema import tagged
from slopewise.data.frame import ColumnBlock, Slab
from slopewise.data.labels import label_text
from slopewise.data.sources import Source
from slopewise.data.vectors import Counted, numbered
from slopewise.terms.base import BasisRule, Readings, Term
from slopewise.terms.columns import one_column
from slopewise.terms.scalar import sorted_levels


@tagged("input.random")
@dataclass(frozen=True, eq=False)
class Random:
    """A random intercept for each level of a label, such as a subject. Its variance is chosen by REML.

    The levels are the model's ``groups``, and do not count against the limit on coefficients. A level that
    the model has not seen is predicted as 0. To know a level again, **a saved model holds every label**, with
    its effect: use codes, not names.

    Parameters
    ----------
    name : str
        What methods call it, in ``term=``.
    column : int or str
    """

    name: str
    column: Any

    def bind(self, source: Source, basis: BasisRule) -> Term:
        return RandomTerm(self.name, one_column(self.name, self.column, source))


@tagged("term.random")
@dataclass(frozen=True, eq=False)
class RandomTerm(Term):
    """It has no features: a row's cluster is its level's number. ``known`` has the label of each."""

    name: str
    columns: np.ndarray
    known: Ledger = Ledger()

    size = 0
    refusal = "a Random"
    is_random = True

    @property
    def readings(self) -> list[Readings]:
        return []

    def read(self, source: Source, slab: Slab, threads: int) -> ColumnBlock:
        return ColumnBlock(np.empty((slab.n_rows, 0)))

    def clusters(self, source: Source, counted: Counted, rows: slice = slice(None)) -> np.ndarray:
        return numbered(source.labels(rows, self.columns[0]), counted, repr(self.name))

    @cached_property
    def _numbers(self) -> dict[str, float]:
        page = self.known.whole
        numbers = dict(zip(page.values.tolist(), page.keys.tolist(), strict=True))
        return {label: numbers[label] for label in sorted_levels(set(numbers))}

    @property
    def labels(self) -> list[str]:
        return list(self._numbers)

    @property
    def numbers(self) -> np.ndarray:
        return np.array(list(self._numbers.values()))

    def contrast(self, at: np.ndarray | None = None) -> sparse.csr_array:
        if at is not None:
            raise ValueError(f"term {self.name!r} is not a curve, so it has no positions")
        return sparse.csr_array((len(self._numbers), 0))

    def is_known(self, known: np.ndarray) -> bool:
        return True

    def _with(self, keys: np.ndarray, labels: np.ndarray) -> Self:
        if (is_known := self.known.has(keys)).all():
            return self
        texts = np.array(list(map(label_text, labels[~is_known])), dtype=object)
        return replace(self, known=self.known.added(Page(keys[~is_known], texts)))

    def widened(self, source: Source, slab: Slab) -> Self:
        labels = slab.keep(source.labels(slab.rows, self.columns[0]))
        keys, firsts = np.unique(numbered(labels, False, self.name), return_index=True)
        return self._with(keys, labels[firsts])

    def emptied(self) -> Self:
        return replace(self, known=Ledger())

    def common(self, other: Self) -> Self:
        return self._with(other.known.whole.keys, other.known.whole.values)
