"""The same equations on the moments of an expansion, whose size does not grow with the rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from slopewise.learners.repeats import independent_count
from slopewise.learners.reservoir import SIZE
from slopewise.polynomial.expansions import Features
from slopewise.polynomial.moments import FoldMoments
from slopewise.polynomial.resources import patiently
from slopewise.polynomial.rows import FOLDS, labels_of
from slopewise.polynomial.schemes import Scheme
from slopewise.polynomial.scores import Kernel
from slopewise.polynomial.spectral import effective_dimension, filtered

AMPLE = 40_000  # rows from which one fold is enough to compare fits

Lift: TypeAlias = np.ndarray | sparse.csc_array


class Primal:
    """Judges a fit by cross-validation over the folds' moments, with one decomposition for each fold."""

    def __init__(self, moments: FoldMoments, scheme: Scheme, grouped: bool, threads: int) -> None:
        self.moments, self.scheme, self.grouped, self.threads = moments, scheme, grouped, threads
        self.principal, self.expansion, self.frame = moments.principal, moments.expansion, moments.sample.rows
        self.name = self.expansion.solver
        self.earlier, self.n_distinct = moments.earlier, moments.sample.offered
        self._folds = np.flatnonzero(moments.sums[:, 0, 0] > 0).tolist()
        self._lifted: tuple[Kernel, Lift] | None = None
        self._errors: dict[tuple[Kernel, tuple[float, ...]], np.ndarray] = {}

    @cached_property
    def n_clusters(self) -> float:
        """The number of independent rows that a judgement rests on."""
        if len(self._folds) < 2:  # nothing can be left out
            return 1
        n_earlier, distinct = (self.earlier.n_rows, self.earlier.distinct_share) if self.earlier else (0, 1)
        later = independent_count(
            labels_of(self.frame, self.grouped), self.moments.sample.offered - n_earlier
        )
        return distinct * n_earlier + later

    @property
    def n_sampled(self) -> int:
        return min(self.moments.sample.offered, SIZE) if self.earlier else len(self.frame)

    @property
    def mean_square(self) -> float:
        """Of the responses, less their level."""
        return float(self.moments.sums[:, -1, -1].sum() / self.moments.sums[:, 0, 0].sum())

    def _system(self, kernel: Kernel, without: int | None) -> tuple[Lift, np.ndarray, np.ndarray, np.ndarray]:
        """The lift, the lifted features' second moments and right-hand side, and the means taken off."""
        if self._lifted is None or self._lifted[0] != kernel:
            self._lifted = kernel, self.expansion.lift(self.principal, kernel, self.threads)
        first, *others = (self.moments.sums[fold] for fold in self._folds if fold != without)
        lift, total = self._lifted[1], first.copy()
        for other in others:
            total += other
        total /= total[0, 0]
        means = total[0] * self.principal.standardized
        if self.principal.standardized:
            total -= np.outer(means, means)
        work = len(total) ** 3 * isinstance(lift, np.ndarray)
        matrix = patiently(work, lambda: lift.T @ (lift.T @ total[:-1, :-1]).T)
        return lift, matrix, lift.T @ total[:-1, -1], means

    def _fit(self, kernel: Kernel, lambdas: Sequence[float], without: int | None = None) -> np.ndarray:
        """The features' coefficients, a column for each λ."""
        lift, matrix, right, means = self._system(kernel, without)
        coefficients = lift @ filtered(matrix, right, self.scheme, lambdas)
        coefficients[0] += means[-1] - means[:-1] @ coefficients
        return coefficients

    def errors(self, kernel: Kernel, lambdas: Sequence[float]) -> np.ndarray:
        """The mean squared error out of sample at each λ, on no more folds than it takes to tell."""
        key, folds = (kernel, tuple(lambdas)), self._folds[: int(np.ceil(AMPLE / self.n_clusters))]
        if key not in self._errors:
            errors = np.zeros(len(lambdas))
            for fold in folds:
                contrasts = np.vstack([-self._fit(kernel, lambdas, fold), np.ones(len(lambdas))])
                errors += abs(np.einsum("ij,ij->j", contrasts, self.moments.sums[fold] @ contrasts))
            self._errors[key] = errors / self.moments.sums[folds, 0, 0].sum()
        return self._errors[key]

    def residuals(self, kernel: Kernel, regularization: float) -> np.ndarray:
        """Out of sample, for each row of ``frame``."""
        residuals, scores = (
            self.frame.response - self.principal.level,
            self.principal.scores(self.frame.features),
        )
        for fold in self._folds:
            if (own := self.frame.clusters % FOLDS == fold).any():
                coefficients = self._fit(kernel, [regularization], fold)[:, 0]
                residuals[own] -= self.expansion.values(coefficients, scores[own], self.threads)
        return residuals

    def solve(self, kernel: Kernel, regularization: float) -> tuple[Features, np.ndarray]:
        return self.expansion, self._fit(kernel, [regularization])[:, 0]

    def effective_dimension(self, kernel: Kernel, regularization: float) -> float:
        return effective_dimension(self._system(kernel, None)[1], regularization)
