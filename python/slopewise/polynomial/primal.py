"""The same equations on the moments of an expansion, whose size does not grow with the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from slopewise import _core
from slopewise.design import KEY, WEIGHT, slabs
from slopewise.polynomial.expansions import Expansion, Landmarks, values
from slopewise.polynomial.frame import Frame, Kernel
from slopewise.polynomial.resources import patiently
from slopewise.polynomial.schemes import Scheme
from slopewise.polynomial.spectral import effective_dimension, filtered, finite
from slopewise.polynomial.tables import FOLD, FOLDS, features_of, folds_by_run, labels_of
from slopewise.sample import Sample, independent_count
from slopewise.storage import field_values, stored

AMPLE = 40_000  # rows from which one fold is enough to compare fits


def _same(own: Any, other: Any) -> bool:
    pairs = zip(field_values(own).values(), field_values(other).values(), strict=True)
    return type(own) is type(other) and all(np.array_equal(*pair) for pair in pairs)


@stored
@dataclass(frozen=True, eq=False)
class FoldMoments:
    """Each fold's cross-products of the features and, last, the response, with a sample of the rows.

    Rows go to the folds by group or by run; or by curve if they repeat, so that none is judged on its twin.
    """

    frame: Frame
    expansion: Expansion
    fold_by: str
    sums: np.ndarray
    sample: Sample = field(default_factory=Sample)

    @classmethod
    def empty(cls, frame: Frame, expansion: Expansion, fold_by: str) -> Self:
        return cls(frame, expansion, fold_by, np.zeros((FOLDS, expansion.size + 1, expansion.size + 1)))

    def _folds(self, table: np.ndarray, scores: np.ndarray, first: int) -> np.ndarray:
        if self.fold_by == "run":
            return folds_by_run(first, len(table))
        return (table[:, KEY] if self.fold_by == "group" else np.round(1000 * abs(scores[:, 0]))) % FOLDS

    def updated(self, tables: Iterable[np.ndarray], threads: int) -> Self:
        """With more rows, whose tables it writes their folds to."""
        sums, sample = self.sums.copy() if self.sample.offered else np.zeros(self.sums.shape), self.sample
        step = max(20_000_000_000 // sums[0].size, 1)
        for table in tables:
            scores, targets = self.frame.scores(features_of(table)), table[:, -1] - self.frame.level
            table[:, FOLD] = self._folds(table, scores, sample.offered)
            for fold in range(FOLDS):
                members = np.flatnonzero(table[:, FOLD] == fold)
                for own in (members[part] for part in slabs(len(members), step)):
                    rows = scores[own], targets[own], table[own, WEIGHT]
                    _core.polynomial_moments(self.expansion.code, *rows, sums[fold], threads)
            sample = sample.updated(table, None)
        finite(sums.diagonal(axis1=1, axis2=2))
        return replace(self, sums=sums, sample=sample)

    def merged(self, other: Self) -> Self:
        if not (_same(self.frame, other.frame) and _same(self.expansion, other.expansion)):
            raise ValueError(
                "cannot merge polynomial models that froze different bases: fit the first rows with one "
                "model, and each other part with a sibling() of it"
            )
        if not (self.sample.offered and other.sample.offered):
            return self if self.sample.offered else other
        return replace(self, sums=self.sums + other.sums, sample=self.sample.merged(other.sample))

    def mapped(self, matrix: np.ndarray) -> Self:
        return replace(self, frame=self.frame.mapped(matrix), sample=self.sample.mapped(matrix))

    def first(self, size: int) -> Self:
        """The moments that only the leading features would have given."""
        expansion = self.expansion.first(size)
        kept = np.r_[: expansion.size, -1]
        return replace(self, expansion=expansion, sums=self.sums[:, kept[:, None], kept])


class Primal:
    """Judges a fit by cross-validation over the folds' moments, with one decomposition for each fold."""

    def __init__(self, moments: FoldMoments, scheme: Scheme, grouped: bool, threads: int) -> None:
        self.moments, self.scheme, self.grouped, self.threads = moments, scheme, grouped, threads
        self.frame, self.expansion, self.table = moments.frame, moments.expansion, moments.sample.rows
        self.name = "lowrank" if isinstance(self.expansion, Landmarks) else "primal"
        self._folds = np.flatnonzero(moments.sums[:, 0, 0] > 0).tolist()
        self._lifted: tuple[Kernel, Any] | None = None
        self._errors: dict[tuple[Kernel, tuple[float, ...]], np.ndarray] = {}

    @cached_property
    def n_units(self) -> float:
        """The number of independent rows that a judgement rests on."""
        if len(self._folds) < 2:  # nothing can be left out
            return 1
        return independent_count(labels_of(self.table, self.grouped), self.moments.sample.offered)

    def _system(self, kernel: Kernel, without: int | None) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        """The lift, the lifted features' second moments and right-hand side, and the means taken off."""
        if self._lifted is None or self._lifted[0] != kernel:
            self._lifted = kernel, self.expansion.lift(self.frame, kernel, self.threads)
        first, *others = (self.moments.sums[fold] for fold in self._folds if fold != without)
        lift, total = self._lifted[1], first.copy()
        for other in others:
            total += other
        total /= total[0, 0]
        means = total[0] * self.frame.standardized
        if self.frame.standardized:
            total -= np.outer(means, means)
        work = len(total) ** 3 * isinstance(lift, np.ndarray)
        matrix = patiently(work, lambda: lift.T @ (lift.T @ total[:-1, :-1]).T)
        return lift, matrix, lift.T @ total[:-1, -1], means

    def _fit(self, kernel: Kernel, strengths: Sequence[float], without: int | None = None) -> np.ndarray:
        """The features' coefficients, a column for each strength."""
        lift, matrix, right, means = self._system(kernel, without)
        coefficients = lift @ filtered(matrix, right, self.scheme, strengths)
        coefficients[0] += means[-1] - means[:-1] @ coefficients
        return coefficients

    def errors(self, kernel: Kernel, strengths: Sequence[float]) -> np.ndarray:
        """The mean squared error out of sample at each strength, on no more folds than it takes to tell."""
        key, folds = (kernel, tuple(strengths)), self._folds[: int(np.ceil(AMPLE / self.n_units))]
        if key not in self._errors:
            errors = np.zeros(len(strengths))
            for fold in folds:
                contrasts = np.vstack([-self._fit(kernel, strengths, fold), np.ones(len(strengths))])
                errors += abs(np.einsum("ij,ij->j", contrasts, self.moments.sums[fold] @ contrasts))
            self._errors[key] = errors / self.moments.sums[folds, 0, 0].sum()
        return self._errors[key]

    def residuals(self, kernel: Kernel, strength: float) -> np.ndarray:
        """Out of sample, for each row of ``table``."""
        residuals, scores = self.table[:, -1] - self.frame.level, self.frame.scores(features_of(self.table))
        for fold in self._folds:
            own, coefficients = self.table[:, FOLD] == fold, self._fit(kernel, [strength], fold)[:, 0]
            residuals[own] -= values(self.expansion, coefficients, scores[own], self.threads)
        return residuals

    def solve(self, kernel: Kernel, strength: float) -> tuple[Expansion, np.ndarray]:
        return self.expansion, self._fit(kernel, [strength])[:, 0]

    def effective_dimension(self, kernel: Kernel, strength: float) -> float:
        return effective_dimension(self._system(kernel, None)[1], strength)
