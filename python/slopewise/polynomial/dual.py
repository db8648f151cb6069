"""The paper's N × N equations, on rows held in memory."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.inference.left_out import left_out, members_by_size
from slopewise.learners.reservoir import spread
from slopewise.polynomial.expansions import Landmarks, gram
from slopewise.polynomial.rows import FOLDS, clusters_of, labels_of
from slopewise.polynomial.schemes import Scheme, Tikhonov
from slopewise.polynomial.scores import Kernel, PrincipalComponents
from slopewise.polynomial.spectral import decompose, effective_dimension, filtered


class Dual:
    """Judges one-step Tikhonov by leaving out each row or group in closed form, other schemes by folds."""

    name = "dual"
    earlier = None

    def __init__(
        self, frame: ModelFrame, principal: PrincipalComponents, scheme: Scheme, grouped: bool, threads: int
    ) -> None:
        self.frame, self.principal, self.scheme = frame, principal, scheme
        self.grouped, self.threads = grouped, threads
        self.scores, self.responses = principal.scores(frame.features), frame.response - principal.level

    @cached_property
    def _labels(self) -> np.ndarray:
        return labels_of(self.frame, self.grouped)

    @property
    def n_clusters(self) -> int:
        """The number of independent rows that a judgement rests on."""
        return int(self._labels.max()) + 1

    @property
    def n_sampled(self) -> int:
        return len(self.frame)

    @cached_property
    def n_distinct(self) -> int:
        return int(labels_of(self.frame, False).max()) + 1

    @property
    def mean_square(self) -> float:
        """Of the responses, less their level."""
        return float(self.frame.shares @ np.square(self.responses))

    def thinned(self, most: int) -> Self:
        frame = self.frame[spread(len(self.frame), most)]
        return type(self)(frame, self.principal, self.scheme, self.grouped, self.threads)

    def _gram(self, kernel: Kernel) -> np.ndarray:
        return gram(self.scores * np.sqrt(self.principal.weights(kernel)), 1, kernel.degree, self.threads)

    def _system(self, matrix: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray, ...]:
        """Turns the Gram matrix of some rows, less its constant, into K/N in place.

        Returns the rows' root weights, the right-hand side, and what takes a solution to its intercept: the
        first entry plus the others' product with the solution.
        """
        roots = np.sqrt(self.frame[rows].shares)
        right = roots * self.responses[rows]
        if not self.principal.standardized:
            matrix += 1
        matrix *= roots
        matrix *= roots[:, None]
        if not self.principal.standardized:
            return roots, right, np.r_[0, roots]
        # The intercept is free, so the constant is projected out of both sides.
        means = matrix @ roots
        half = means - (roots @ means) / 2 * roots
        matrix -= np.column_stack([half, roots]) @ np.vstack([roots, half])
        return roots, right - roots * (roots @ right), np.r_[roots @ right, (roots @ means) * roots - means]

    def _fit(
        self, matrix: np.ndarray, rows: np.ndarray | slice, lambdas: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The intercept and the rows' coefficients, at each λ."""
        roots, right, intercept = self._system(matrix, rows)
        solutions = filtered(matrix, right, self.scheme, lambdas)
        if self.principal.standardized:
            solutions -= np.outer(roots, roots @ solutions)
        return intercept[0] + intercept[1:] @ solutions, roots[:, None] * solutions

    def _by_folds(self, matrix: np.ndarray, lambdas: Sequence[float], labels: np.ndarray) -> np.ndarray:
        residuals = np.empty((len(matrix), len(lambdas)))
        for fold in range(min(FOLDS, labels.max() + 1)):
            held = labels % FOLDS == fold
            intercepts, coefficients = self._fit(matrix[np.ix_(~held, ~held)], ~held, lambdas)
            fitted = intercepts + matrix[np.ix_(held, ~held)] @ coefficients
            residuals[held] = self.responses[held, None] - fitted
        return residuals

    def _in_closed_form(self, matrix: np.ndarray, lambdas: Sequence[float], labels: np.ndarray) -> np.ndarray:
        roots, right, _ = self._system(matrix, slice(None))
        spectrum, vectors = decompose(matrix)
        if self.principal.standardized:
            vectors -= np.outer(roots, roots @ vectors)
        # I − H is vectors · diag(remaining) · vectorsᵀ.
        remaining = np.array(lambdas) / (spectrum[:, None] + lambdas)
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

        return np.column_stack([at(column) for column in range(len(lambdas))]) / roots[:, None]

    def _left_out(self, kernel: Kernel, lambdas: Sequence[float], labels: np.ndarray) -> np.ndarray:
        method = self._in_closed_form if self.scheme == Tikhonov() else self._by_folds
        return method(self._gram(kernel), lambdas, labels)

    def errors(self, kernel: Kernel, lambdas: Sequence[float]) -> np.ndarray:
        """The mean squared error out of sample, at each λ."""
        return self.frame.shares @ np.square(self._left_out(kernel, lambdas, self._labels))

    def residuals(self, kernel: Kernel, regularization: float) -> np.ndarray:
        """For each row of ``frame``, from a fit without its group, or without it and its neighbours."""
        return self._left_out(kernel, [regularization], clusters_of(self.frame, self.grouped))[:, 0]

    def solve(self, kernel: Kernel, regularization: float) -> tuple[Landmarks, np.ndarray]:
        intercept, coefficients = self._fit(self._gram(kernel), slice(None), [regularization])
        expansion, own = Landmarks.at(self.scores, self.principal, kernel), coefficients[:, 0]
        linear = own @ self.scores * self.principal.weights(kernel)
        return expansion, np.r_[intercept, linear, own[: len(expansion.centres)]]

    def effective_dimension(self, kernel: Kernel, regularization: float) -> float:
        matrix = self._gram(kernel)
        self._system(matrix, slice(None))
        return effective_dimension(matrix, regularization)
