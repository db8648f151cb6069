"""The paper's N × N equations, on rows held in memory."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from slopewise.polynomial.expansions import Landmarks, gram
from slopewise.polynomial.frame import Frame, Kernel
from slopewise.polynomial.schemes import Scheme, Tikhonov
from slopewise.polynomial.spectral import decompose, effective_dimension, filtered
from slopewise.polynomial.tables import (
    FOLDS,
    clusters_of,
    features_of,
    labels_of,
    left_out,
    members_by_size,
    shares_of,
    spread,
)


class Dual:
    """Judges one-step Tikhonov by leaving out each row or group in closed form, other schemes by folds."""

    name = "dual"

    def __init__(self, table: np.ndarray, frame: Frame, scheme: Scheme, grouped: bool, threads: int) -> None:
        self.table, self.frame, self.scheme, self.grouped, self.threads = (
            table,
            frame,
            scheme,
            grouped,
            threads,
        )
        self.scores, self.targets = frame.scores(features_of(table)), table[:, -1] - frame.level

    @cached_property
    def _labels(self) -> np.ndarray:
        return labels_of(self.table, self.grouped)

    @property
    def n_units(self) -> int:
        """The number of independent rows that a judgement rests on."""
        return int(self._labels.max()) + 1

    def thinned(self, most: int) -> Self:
        table = self.table[spread(len(self.table), most)]
        return type(self)(table, self.frame, self.scheme, self.grouped, self.threads)

    def _gram(self, kernel: Kernel) -> np.ndarray:
        return gram(self.scores * np.sqrt(self.frame.weights(kernel)), 1, kernel.degree, self.threads)

    def _system(self, matrix: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray, ...]:
        """Turns the Gram matrix of some rows, less its constant, into K/N in place.

        Returns the rows' root weights, the right-hand side, and what takes a solution to its intercept: the
        first entry plus the others' product with the solution.
        """
        roots = np.sqrt(shares_of(self.table[rows]))
        right = roots * self.targets[rows]
        if not self.frame.standardized:
            matrix += 1
        matrix *= roots
        matrix *= roots[:, None]
        if not self.frame.standardized:
            return roots, right, np.r_[0, roots]
        # The intercept is free, so the constant is projected out of both sides.
        means = matrix @ roots
        half = means - (roots @ means) / 2 * roots
        matrix -= np.column_stack([half, roots]) @ np.vstack([roots, half])
        return roots, right - roots * (roots @ right), np.r_[roots @ right, (roots @ means) * roots - means]

    def _fit(
        self, matrix: np.ndarray, rows: np.ndarray | slice, strengths: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The intercept and the rows' coefficients, at each strength."""
        roots, right, intercept = self._system(matrix, rows)
        solutions = filtered(matrix, right, self.scheme, strengths)
        if self.frame.standardized:
            solutions -= np.outer(roots, roots @ solutions)
        return intercept[0] + intercept[1:] @ solutions, roots[:, None] * solutions

    def _by_folds(self, matrix: np.ndarray, strengths: Sequence[float], labels: np.ndarray) -> np.ndarray:
        residuals = np.empty((len(matrix), len(strengths)))
        for fold in range(min(FOLDS, labels.max() + 1)):
            held = labels % FOLDS == fold
            intercepts, coefficients = self._fit(matrix[np.ix_(~held, ~held)], ~held, strengths)
            fitted = intercepts + matrix[np.ix_(held, ~held)] @ coefficients
            residuals[held] = self.targets[held, None] - fitted
        return residuals

    def _in_closed_form(
        self, matrix: np.ndarray, strengths: Sequence[float], labels: np.ndarray
    ) -> np.ndarray:
        roots, right, _ = self._system(matrix, slice(None))
        spectrum, vectors = decompose(matrix)
        if self.frame.standardized:
            vectors -= np.outer(roots, roots @ vectors)
        # I − H is vectors · diag(remaining) · vectorsᵀ.
        remaining = np.array(strengths) / (spectrum[:, None] + strengths)
        residuals = vectors @ (remaining * (right @ vectors)[:, None])
        members = members_by_size(labels)
        diagonals = np.square(vectors) @ remaining

        def at(column: int) -> np.ndarray:
            def block(own: np.ndarray) -> np.ndarray:
                if own.shape[1] == 1:
                    return diagonals[own, column, None]
                part = vectors[own]
                return part * remaining[:, column] @ part.mT

            return left_out(residuals[:, column], members, block)

        return np.column_stack([at(column) for column in range(len(strengths))]) / roots[:, None]

    def _left_out(self, kernel: Kernel, strengths: Sequence[float], labels: np.ndarray) -> np.ndarray:
        method = self._in_closed_form if self.scheme == Tikhonov() else self._by_folds
        return method(self._gram(kernel), strengths, labels)

    def errors(self, kernel: Kernel, strengths: Sequence[float]) -> np.ndarray:
        """The mean squared error out of sample, at each regularisation strength."""
        return shares_of(self.table) @ np.square(self._left_out(kernel, strengths, self._labels))

    def residuals(self, kernel: Kernel, strength: float) -> np.ndarray:
        """For each row of ``table``, from a fit without its group, or without it and its neighbours."""
        return self._left_out(kernel, [strength], clusters_of(self.table, self.grouped))[:, 0]

    def solve(self, kernel: Kernel, strength: float) -> tuple[Landmarks, np.ndarray]:
        intercept, coefficients = self._fit(self._gram(kernel), slice(None), [strength])
        expansion, own = Landmarks.at(self.scores, self.frame, kernel), coefficients[:, 0]
        linear = own @ self.scores * self.frame.weights(kernel)
        return expansion, np.r_[intercept, linear, own[: len(expansion.centres)]]

    def effective_dimension(self, kernel: Kernel, strength: float) -> float:
        matrix = self._gram(kernel)
        self._system(matrix, slice(None))
        return effective_dimension(matrix, strength)
