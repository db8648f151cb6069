"""The normal equations of a response's modes, in coordinates where every prior is diagonal."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from slopewise.learners.clusters import Clusters
from slopewise.learners.sums import Sums
from slopewise.smoothing.reml import prior_weights
from slopewise.terms.base import Term
from slopewise.terms.design import Design
from slopewise.terms.penalty import USUAL_SCALE, Smoothness

SLIGHT = 1e-10  # the least ridge, on a Gram matrix of trace one
BROAD = 1e-4  # a ridge that lets through every direction of a curve that a modest sample could show


class Block(NamedTuple):
    """A covariate or a penalty block of a ``term``: its ``features``, and its ``span`` among the directions.

    A covariate has no ``smoothness``, and its directions no ``roughness``.
    """

    name: str
    term: Term
    features: np.ndarray
    span: slice
    roughness: np.ndarray
    smoothness: Smoothness | None

    @property
    def is_coupled(self) -> bool:
        """Whether its modes cannot be fitted one by one."""
        return self.term.reach != "all"


class Moments(NamedTuple):
    """Each cluster's cross-products of the directions, and of those with the modes."""

    grams: np.ndarray
    crosses: np.ndarray

    def scores(self, coefficients: np.ndarray) -> np.ndarray:
        """Each cluster's products of the directions with the residuals."""
        fitted = self.grams.reshape(-1, len(coefficients)) @ coefficients
        return self.crosses - fitted.reshape(self.crosses.shape)

    def in_runs(self, starts: np.ndarray) -> Self:
        if len(starts) == len(self.grams):
            return self
        return type(self)(np.add.reduceat(self.grams, starts), np.add.reduceat(self.crosses, starts))


def _candidates(design: Design) -> list[tuple[Block, np.ndarray]]:
    """Each block, with its directions as columns. The levels of a category are exchangeable."""
    found = []
    for term, place in design.placed:
        for title, columns in term.covariates.items():
            vectors = linalg.helmert(len(columns)).T if term.indicators[columns].any() else np.eye(1)
            found.append(
                (
                    Block(title, term, place.start + columns, slice(0), np.zeros(vectors.shape[1]), None),
                    vectors,
                )
            )
        for name, columns, basis, smoothness in term.penalty_blocks():
            found.append(
                (
                    Block(name, term, place.start + columns, slice(0), basis.roughness, smoothness),
                    basis.vectors,
                )
            )
    return found


@dataclass(frozen=True, eq=False)
class Equations:
    """Direction 0 is the constant. The others, and the modes, are centred on the rows' ``means``.

    ``lift`` takes the features of a working row to its directions, and ``to_modes`` the whole row to its
    modes. ``squares`` are the modes' cross-products, and the sums are worth ``n_rows`` of equal weight.
    """

    blocks: list[Block]
    lift: np.ndarray
    to_modes: np.ndarray
    means: np.ndarray
    gram: np.ndarray
    cross: np.ndarray
    squares: np.ndarray
    n_rows: float

    @classmethod
    def of(cls, sums: Sums, design: Design, centring: np.ndarray, modes: np.ndarray, n_rows: float) -> Self:
        size, weight = design.size, sums.matrix[0, 0]
        means = np.r_[0, sums.matrix[0, 1:] / weight]
        centred = sums.gram - weight * np.outer(means[:size], means[:size])
        # The sum of squares below which each feature is only rounding noise.
        floor = 1e-13 * sums.gram.diagonal() + (1e-13 * centring[:size]) ** 2 * weight
        blocks, columns, first = [], [np.eye(size, 1) / np.sqrt(weight)], 1
        for block, vectors in _candidates(design):
            own = centred[np.ix_(block.features, block.features)]
            if vectors.size and np.trace(own) > floor[block.features].sum():
                columns.append(np.zeros((size, vectors.shape[1])))
                columns[-1][block.features] = vectors / np.sqrt(np.vdot(own @ vectors, vectors))
                blocks.append(block._replace(span=slice(first, first := first + vectors.shape[1])))
        lift, to_modes = np.hstack(columns), np.vstack([np.zeros((size, len(modes))), modes])
        lift[0] -= means[:size] @ lift
        to_modes[0] -= means @ to_modes
        with_modes = sums.matrix @ to_modes
        gram, cross = lift.T @ sums.gram @ lift, lift.T @ with_modes[:size]
        return cls(blocks, lift, to_modes, means + centring, gram, cross, to_modes.T @ with_modes, n_rows)

    def moments(self, clusters: Clusters) -> Moments:
        size = len(self.lift)
        rows = self.lift.T @ np.array([matrix[:size] for matrix in clusters.matrices])
        rows = (rows * clusters.left[:, None, None]).reshape(-1, len(self.to_modes))
        shape = len(clusters), len(self.gram), -1
        return Moments((rows[:, :size] @ self.lift).reshape(shape), (rows @ self.to_modes).reshape(shape))

    def residual_contrast(self, coefficients: np.ndarray) -> np.ndarray:
        """Takes a working row to its residual in each mode."""
        contrast = self.to_modes.copy()
        contrast[: len(self.lift)] -= self.lift @ coefficients
        return contrast

    def residual_products(self, coefficients: np.ndarray) -> np.ndarray:
        explained = coefficients.T @ (self.cross - self.gram @ coefficients / 2)
        return self.squares - explained - explained.T

    def residual_squares(self, coefficients: np.ndarray) -> np.ndarray:
        """Of each mode. They stay above rounding."""
        totals = self.squares.diagonal()
        left = totals + (coefficients * (self.gram @ coefficients - 2 * self.cross)).sum(0)
        return left.clip(1e-14 * totals.max() + 1e-200)

    @cached_property
    def broad_ridge(self) -> np.ndarray:
        """One that hardly biases a fit, and yet leaves half of the rows to judge it by."""
        ridge = np.zeros(len(self.gram))
        for block in self.blocks:
            weights = prior_weights(USUAL_SCALE, block.roughness)
            total = (self.gram.diagonal()[block.span] / weights).sum()
            ridge[block.span] = total * weights * (BROAD if block.smoothness else SLIGHT)
        while len(ridge) > self.n_rows / 2 + 1 and self.edf(ridge) > self.n_rows / 2 + 1:
            ridge[1:] = np.maximum(3 * ridge[1:], ridge[1:].min() * 3) + BROAD * self.gram.diagonal()[1:]
        return ridge

    def edf(self, ridge: np.ndarray) -> float:
        return float(np.trace(np.linalg.solve(self.gram + np.diag(ridge), self.gram)))

    @cached_property
    def broad_inverse(self) -> np.ndarray:
        return np.linalg.inv(self.gram + np.diag(self.broad_ridge))

    @cached_property
    def broad_fit(self) -> np.ndarray:
        """The coefficients of every mode under that one ridge, whatever a term's reach."""
        return self.broad_inverse @ self.cross

    @property
    def broad_edf(self) -> float:
        return float(np.vdot(self.broad_inverse, self.gram))


def octaves(n_modes: int) -> list[slice]:
    """Runs of modes that are alike in roughness."""
    edges = [0, *(2**power for power in range(1, 12) if 1.25 * 2**power < n_modes), n_modes]
    return list(map(slice, edges, edges[1:]))
