"""The penalised normal equations of all modes, and how their solution moves when a cluster is left out."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopewise.responses.equations import Equations, Moments
from slopewise.responses.reach import Coupling
from slopewise.smoothing.smoother import solve

MOST_STEPS = 20
DELETED = 0.995  # of a cluster's information, so that a level which it has to itself keeps an estimate
TOLERANCE = 1e-3  # of a move's squared size


class Solved(NamedTuple):
    """Some solutions: coefficients of shape (n, n_directions, n_modes), and the couplings' unknowns."""

    coefficients: np.ndarray
    unknowns: np.ndarray


class Ridges(NamedTuple):
    """For each direction and mode, and for each of the couplings' unknowns."""

    of_modes: np.ndarray
    of_unknowns: np.ndarray


class System:
    """Each mode is a ridge regression of its own on the directions that are ``apart``.

    Those are solved out of the equations of the ``couplings``, which are then solved together.
    """

    def __init__(self, equations: Equations, couplings: list[Coupling], ridges: Ridges) -> None:
        self.equations, self.couplings, self.ridges = equations, couplings, ridges
        directions = np.arange(len(equations.gram))
        self.tied = np.concatenate([directions[:0], *(directions[own.block.span] for own in couplings)])
        self.apart = np.delete(directions, self.tied)
        self._gram = equations.gram[np.ix_(self.apart, self.apart)]
        self._between = equations.gram[np.ix_(self.apart, self.tied)]
        ridge = ridges.of_modes[self.apart].T
        scale = 1 / np.sqrt(self._gram.diagonal() + ridge)
        scales = scale[:, :, None] * scale[:, None]
        self._inverses = scales * np.linalg.inv(
            scales * (self._gram + ridge[:, :, None] * np.eye(len(self._gram)))
        )

    def with_unknowns(self, ridge: np.ndarray) -> "System":
        """Under another ridge for the couplings."""
        system = System(self.equations, self.couplings, self.ridges._replace(of_unknowns=ridge))
        system.gram_of_unknowns = self.gram_of_unknowns
        return system

    def _apart(self, scores: np.ndarray) -> np.ndarray:
        by_mode = np.ascontiguousarray(scores.transpose(2, 0, 1))
        return np.ascontiguousarray((by_mode @ self._inverses).transpose(1, 2, 0))

    @cached_property
    def _operator(self) -> np.ndarray:
        """Of all couplings."""
        if len(self.couplings) == 1:
            return self.couplings[0].operator
        whole = np.zeros((len(self.tied), len(self._inverses), len(self.ridges.of_unknowns)))
        row = column = 0
        for own in self.couplings:
            whole[row : (row := row + len(own.operator)), :, column : (column := column + own.size)] = (
                own.operator
            )
        return whole

    @cached_property
    def _products(self) -> np.ndarray:
        """The operator times each mode's Gram matrix, with the other directions solved out."""
        explained = self._between.T @ self._inverses @ self._between
        grams = self.equations.gram[np.ix_(self.tied, self.tied)] - explained
        return np.ascontiguousarray((grams @ self._operator.swapaxes(0, 1)).swapaxes(0, 1))

    def spread_of_unknowns(self, noise: np.ndarray) -> np.ndarray:
        """The covariance of their scores, if the modes have this noise."""
        size = self._operator.shape[2]
        return self._operator.reshape(-1, size).T @ (self._products * noise[:, None]).reshape(-1, size)

    @cached_property
    def gram_of_unknowns(self) -> np.ndarray:
        return self.spread_of_unknowns(np.ones(1))

    def scores_of_unknowns(self, scores: np.ndarray) -> np.ndarray:
        left = scores[:, self.tied] - self._between.T @ self._apart(scores[:, self.apart])
        return left.reshape(len(left), -1) @ self._operator.reshape(-1, self._operator.shape[2])

    @cached_property
    def _inverse_of_unknowns(self) -> np.ndarray:
        ridge = self.ridges.of_unknowns
        return solve(self.gram_of_unknowns + np.diag(ridge), np.eye(len(ridge)))

    def solve(self, scores: np.ndarray) -> Solved:
        """For right-hand sides of shape (n, n_directions, n_modes)."""
        if not self.couplings:
            return Solved(self._apart(scores), np.empty((len(scores), 0)))
        unknowns, coefficients = (
            self.scores_of_unknowns(scores) @ self._inverse_of_unknowns,
            np.empty(scores.shape),
        )
        tied = (unknowns @ self._operator.reshape(-1, unknowns.shape[1]).T).reshape(
            len(scores), len(self.tied), -1
        )
        coefficients[:, self.tied] = tied
        coefficients[:, self.apart] = self._apart(scores[:, self.apart] - self._between @ tied)
        return Solved(coefficients, unknowns)

    @cached_property
    def solution(self) -> Solved:
        return self.solve(self.equations.cross[None])

    @property
    def coefficients(self) -> np.ndarray:
        return self.solution.coefficients[0]

    @cached_property
    def edf(self) -> np.ndarray:
        """Of each direction in each mode. A coupling's are spread evenly."""
        edf = np.zeros(self.equations.cross.shape)
        edf[self.apart] = np.einsum("kij,ij->ik", self._inverses, self._gram)
        if self.couplings:
            shares = (self._inverse_of_unknowns * self.gram_of_unknowns).sum(1)
            for own, part in zip(self.couplings, self.parted(shares), strict=True):
                edf[own.block.span] = part.sum() / edf[own.block.span].size
        return edf

    def mean_inverse(self, noise: np.ndarray) -> np.ndarray:
        """Over the modes, weighed by their noise: the matrix of a row's leverage."""
        inverse = np.zeros(self.equations.gram.shape)
        inverse[np.ix_(self.apart, self.apart)] = np.tensordot(noise / noise.sum(), self._inverses, 1)
        return inverse

    def parted(self, unknowns: np.ndarray) -> list[np.ndarray]:
        """Each coupling's, along the last axis."""
        ends = np.cumsum([own.size for own in self.couplings], dtype=int)
        return np.split(unknowns, ends, axis=-1)[:-1]

    def moves(self, moments: Moments) -> Solved:
        """For each cluster, the fit less the fit without it.

        Conjugate gradients, preconditioned by the whole system, spare a factorisation for each cluster and
        mode.
        """

        def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.einsum("ijk,ijk->i", first, second)[:, None, None]

        residuals, grams = moments.scores(self.coefficients), DELETED * moments.grams
        steps = self.solve(residuals).coefficients
        sizes = first_sizes = dots(steps, residuals)
        # Moves are followed by their products with the whole system.
        images, total = residuals.copy(), np.zeros(residuals.shape)
        for _ in range(MOST_STEPS):
            without = images - grams @ steps
            lengths = np.where(
                sizes > 1e-20 * first_sizes.mean(), sizes / dots(steps, without).clip(1e-300), 0
            )
            total += lengths * images
            residuals -= lengths * without
            pulls = self.solve(residuals).coefficients
            before, sizes = sizes, dots(pulls, residuals)
            if (sizes <= TOLERANCE * first_sizes.mean()).all():
                break
            turns = sizes / before.clip(1e-300)
            steps, images = pulls + turns * steps, residuals + turns * images
        return self.solve(total + residuals)
