"""The functions on [0, 1] from which a slope is built, and how rough each combination of them is."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.interpolate import BSpline

from slopewise.base.schema import tagged
from slopewise.data.grids import Grid

# The sizes that n_basis="auto" chooses among. Each has twice the pieces of the last, so their knots nest.
SIZES = (32, 61, 119, 235, 467)
MOST_POINTS_AS_SPLINES = 512


class Local(NamedTuple):
    """Orthonormal functions that each live at one place, in order along a curve, for each of some slopes.

    They are the columns of ``rotation``, in a Demmler–Reinsch basis.
    """

    rotation: np.ndarray
    periodic: bool
    n_slopes: int = 1


class DemmlerReinsch(NamedTuple):
    """A basis in which ∫β² is a plain sum of squares and ∫β″² is one weighted by ``roughness``.

    A surface has a row of roughness for each direction. With ``local`` functions, its prior can adapt along
    the curve.
    """

    vectors: np.ndarray
    inverse: np.ndarray
    roughness: np.ndarray
    local: Local | None = None


@tagged("basis.splines")
@dataclass(frozen=True)
class Splines:
    """Cubic B-splines between ``breaks``. Periodic ones span a turn that starts at the first break."""

    breaks: tuple[float, ...]
    periodic: bool

    @property
    def size(self) -> int:
        return len(self.breaks) + (-1 if self.periodic else 2)

    def _knots(self) -> tuple[np.ndarray, sparse.csr_array]:
        """The full knot vector, and the matrix that joins the splines which wrap around."""
        breaks, index = np.array(self.breaks), np.arange(len(self.breaks) + 2)
        ends = (breaks[-4:-1] - 1, breaks[1:4] + 1) if self.periodic else ([0] * 3, [1] * 3)
        fold = sparse.csr_array((np.ones(len(index)), index % self.size, np.arange(len(index) + 1)))
        return np.r_[ends[0], breaks, ends[1]], fold

    def at(self, unit: np.ndarray) -> sparse.csr_array:
        knots, fold = self._knots()
        if not self.periodic:
            return BSpline.design_matrix(unit, knots, 3)
        return BSpline.design_matrix(unit, knots, 3, extrapolate="periodic") @ fold

    @property
    def demmler_reinsch(self) -> DemmlerReinsch:
        return _diagonalised(self)


@lru_cache(maxsize=16)
def _diagonalised(splines: Splines) -> DemmlerReinsch:
    knots, fold = splines._knots()
    basis = diagonalised(BSpline(knots, fold.toarray(), 3), np.array(splines.breaks), splines.periodic)
    # Löwdin's functions: the orthonormal ones that are nearest to the splines.
    return basis._replace(local=Local(linalg.polar(basis.inverse)[0], splines.periodic))


def diagonalised(functions: BSpline, breaks: np.ndarray, periodic: bool) -> DemmlerReinsch:
    """Of some cubic splines, between these ``breaks``."""
    size = functions.c.shape[1]

    def root(derivative: int, n_nodes: int) -> np.ndarray:
        nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
        half = np.diff(breaks)[:, None] / 2
        values = functions((breaks[:-1, None] + half * (1 + nodes)).ravel(), derivative)
        return np.sqrt(half * weights).reshape(-1, 1) * values

    values = root(0, 4)
    mass = linalg.cholesky(values.T @ values)
    # Singular values of the square root keep the smooth functions accurate where knots are very uneven.
    curvature = linalg.solve_triangular(mass, root(2, 2).T, trans="T")
    rotation, singular, _ = linalg.svd(curvature, full_matrices=curvature.shape[1] < size)
    roughness = np.zeros(size)
    curved = size - (1 if periodic else 2)
    roughness[:curved] = singular[:curved] ** 2
    return DemmlerReinsch(linalg.solve_triangular(mass, rotation), rotation.T @ mass, roughness)


@tagged("basis.cells")
@dataclass(frozen=True)
class Cells:
    """One indicator for each point's part of the domain: the basis of a curve too short for splines."""

    breaks: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.breaks) - 1

    def at(self, unit: np.ndarray) -> sparse.csr_array:
        cell = np.searchsorted(self.breaks[1:-1], unit, side="right")
        return sparse.csr_array((np.ones(len(unit)), cell, np.arange(len(unit) + 1)), (len(unit), self.size))

    @property
    def demmler_reinsch(self) -> DemmlerReinsch:
        root = np.sqrt(np.diff(self.breaks))
        return DemmlerReinsch(np.diag(1 / root), np.diag(root), np.zeros(self.size))


@tagged("basis.sobolev")
@dataclass(frozen=True)
class SobolevFeatures:
    """Features whose inner product is the reproducing kernel of H²[0, 1].

    With the scaled Bernoulli polynomials kⱼ, K(s, t) = 1 + k₁(s)k₁(t) + k₂(s)k₂(t) − k₄(|s − t|), and
    −k₄(|s − t|) = Σⱼ 2 cos(2πj(s − t)) / (2πj)⁴. The first harmonic left out has an eigenvalue of 1e-9.
    """

    harmonics: int = 26

    @property
    def size(self) -> int:
        return 3 + 2 * self.harmonics

    def at(self, unit: np.ndarray) -> sparse.csr_array:
        frequencies, centred = 2 * np.pi * np.arange(1, self.harmonics + 1), unit - 0.5
        waves = [np.sqrt(2) * wave(np.outer(unit, frequencies)) / frequencies**2 for wave in (np.cos, np.sin)]
        return sparse.csr_array(np.column_stack([unit**0, centred, (centred**2 - 1 / 12) / 2, *waves]))

    @property
    def demmler_reinsch(self) -> None:
        """The paper's algorithm takes no penalty."""


Basis = Splines | Cells | SobolevFeatures


@lru_cache(maxsize=32)
def resolution(grid: Grid) -> int:
    """The number of distinct points that carry weight: the largest basis that the grid can tell apart."""
    return len(_distinct(grid))


def _distinct(grid: Grid) -> np.ndarray:
    unit = np.sort(grid.unit(grid.points[grid.weights > 0]))
    if grid.periodic and len(unit) > 1:  # a grid may hold both ends of its period
        return unit[np.diff(unit, append=unit[0] + 1) > 1e-9]
    return unit


def cells(grid: Grid) -> Cells:
    """The basis that keeps every point of the grid that carries weight."""
    edges = np.unique(grid.narrowed((grid.edges - grid.edges[0]) / grid.length))
    edges[-1] = 1.0
    return Cells(tuple(edges.tolist()))


@lru_cache(maxsize=32)
def splines(grid: Grid, size: int) -> Splines | Cells:
    """The basis of ``size`` cubic B-splines, or of as many as the grid has points if that is fewer.

    Knots are spaced evenly in the count of points, so they follow an uneven grid, and doubling the number of
    pieces gives a basis that holds the old one. A periodic basis has the same knots, and three fewer splines.
    """
    points = _distinct(grid)
    if len(points) < 4:
        return cells(grid)
    if size >= len(points):
        breaks = np.r_[points, points[0] + 1] if grid.periodic else np.r_[0, points[2:-2], 1]
    else:
        edges, pieces = cells(grid).breaks, max(size - 3, 4 if grid.periodic else 1)
        breaks = np.interp(np.arange(pieces + 1) / pieces, np.linspace(0, 1, len(edges)), edges)
    return Splines(tuple(breaks.tolist()), grid.periodic)


def rung(grid: Grid, size: int) -> Basis:
    """The basis for one of ``SIZES``.

    One of nearly a spline a point costs as much as the full one, and is worse conditioned.
    """
    points = resolution(grid)
    is_nearly_full = points <= MOST_POINTS_AS_SPLINES and size > 0.75 * points
    return splines(grid, points if is_nearly_full else size)


def finest(grid: Grid) -> Basis:
    """The basis in which rows wait until a size is chosen. It holds every other one on offer."""
    return rung(grid, SIZES[-1])
