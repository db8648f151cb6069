"""A curve that is the response. It rides along as a design's last term, so it is read as other curves are."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from slopewise.base.schema import tagged
from slopewise.data.frame import Slab
from slopewise.data.grids import Grid
from slopewise.data.sources import Source
from slopewise.terms.base import PenaltyBlock
from slopewise.terms.bases import SIZES, Basis, Splines, resolution, splines
from slopewise.terms.design import Design
from slopewise.terms.slope import CurveTerm

NAME = "response"
MOST_KEPT_WHOLE = 128  # points, up to which the basis loses nothing
NODES_A_SPLINE = 12  # points that are enough to follow any curve in the basis


class Modes(NamedTuple):
    """Splines that are orthonormal on the grid, from the constant up: the columns of ``vectors``.

    A curve's features times ``vectors`` are its scores on them.
    """

    vectors: np.ndarray
    roughness: np.ndarray


@lru_cache(maxsize=8)
def _every_break(grid: Grid) -> np.ndarray:
    return np.array(splines(grid, resolution(grid)).breaks)


def _splines_at(grid: Grid, knots: np.ndarray) -> Splines:
    return Splines(tuple(_every_break(grid)[knots].tolist()), grid.periodic)


@lru_cache(maxsize=8)
def _modes(term: CurveTerm, is_whole: bool) -> Modes:
    basis = term.basis
    if isinstance(basis, Splines) and not is_whole:
        # Roughness is measured from knot to knot, so a curve may turn quickly where knots were added.
        basis = Splines(tuple(np.linspace(0, 1, len(basis.breaks)).tolist()), basis.periodic)
    smooth = basis.demmler_reinsch
    assert smooth
    mass = (term.basis.at(term.grid.unit(term.grid.points)).T @ term.integrals).toarray()
    root = linalg.cholesky(mass)
    curvature = linalg.solve_triangular(
        root, (np.sqrt(smooth.roughness)[:, None] * smooth.inverse).T, trans="T"
    )
    rotation, singular, _ = linalg.svd(curvature)
    rotation, roughness = rotation[:, ::-1], singular[::-1] ** 2
    # Of the functions that have no roughness, the constant is to come first.
    n_flat = np.count_nonzero(smooth.roughness == 0)
    flat = rotation[:, :n_flat]
    rotation[:, :n_flat] = flat @ linalg.qr((flat.T @ root.sum(1))[:, None])[0]
    vectors = linalg.solve_triangular(root, rotation)
    # A sign that rounding cannot turn, since simulated errors are drawn mode by mode.
    return Modes(vectors * np.where(np.exp(np.linspace(0, 3, len(mass))) @ vectors < 0, -1, 1), roughness)


@lru_cache(maxsize=8)
def _plain(grid: Grid, basis: Basis) -> CurveTerm:
    return CurveTerm(NAME, np.arange(len(grid.points)), grid, basis)


@tagged("term.response")
@dataclass(frozen=True, eq=False)
class ResponseTerm(CurveTerm):
    """Its knots are some of those that would give every point a spline, so any two such bases have a join."""

    @classmethod
    def of(cls, grid: Grid, first_column: int) -> Self:
        basis: Basis
        if (n_points := resolution(grid)) <= MOST_KEPT_WHOLE:
            basis = splines(grid, n_points)
        else:
            knots = np.linspace(0, len(_every_break(grid)) - 1, SIZES[1] - 2).round().astype(int)
            basis = _splines_at(grid, knots)
        return cls(NAME, first_column + np.arange(len(grid.points)), grid, basis, gaps="interpolate")

    @property
    def is_whole(self) -> bool:
        return self.size >= resolution(self.grid)

    @property
    def n_added(self) -> int:
        """Splines, for sharp features."""
        return max(self.size - SIZES[1], 0) if resolution(self.grid) > MOST_KEPT_WHOLE else 0

    @property
    def every_break(self) -> np.ndarray:
        return _every_break(self.grid)

    @cached_property
    def knots(self) -> np.ndarray:
        """Their places among ``every_break``."""
        assert isinstance(self.basis, Splines)
        return np.searchsorted(self.every_break, self.basis.breaks)

    def with_knots(self, more: np.ndarray) -> Self:
        knots = np.union1d(self.knots, more)
        return self if len(knots) == len(self.knots) else replace(self, basis=_splines_at(self.grid, knots))

    @property
    def modes(self) -> Modes:
        return _modes(_plain(self.grid, self.basis), self.is_whole)

    def values(self, at: np.ndarray | None = None) -> sparse.csr_array:
        """Takes the splines' coefficients to a curve: on the grid, or ``at`` other positions."""
        return self.contrast(at) * self.grid.length

    @cached_property
    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of enough points to integrate the splines' products by, and the share of each."""
        weights = self.grid.weights
        if self.is_whole or len(weights) <= 2 * NODES_A_SPLINE * self.size:
            return np.flatnonzero(weights), weights[weights > 0]
        breaks = self.every_break[self.knots]
        in_pieces = np.interp(self.grid.unit(self.grid.points), breaks, np.arange(len(breaks)))
        starts = np.flatnonzero(np.diff((NODES_A_SPLINE * in_pieces).astype(int), prepend=-1))
        middles = (starts + np.r_[starts[1:], len(weights)] - 1) // 2
        return middles, np.add.reduceat(weights, starts)

    def scores(self, curves: np.ndarray) -> np.ndarray:
        """On the modes, with any gaps interpolated."""
        return self.interpolated(curves) @ self.integrals @ self.modes.vectors

    def of_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.modes.vectors.T @ self.values().T

    def observed(self, source: Source, slab: Slab) -> np.ndarray:
        return np.asarray(self.readings[0].of(source, slab), dtype=float)

    def interpolated(self, curves: np.ndarray) -> np.ndarray:
        if not np.isnan(curves).any():
            return curves
        return self._interpolated(curves, Slab(slice(0, len(curves))), 1)

    # It is no input

    @property
    def curve(self) -> None:  # type: ignore[override]
        return None

    @property
    def covariates(self) -> dict[str, np.ndarray]:
        return {}

    def penalty_blocks(self) -> list[PenaltyBlock]:
        return []

    def resized(self, size: int) -> Self:
        return self

    def finest(self) -> Self:
        return self

    def common(self, other: Self) -> Self:
        return self if self.is_whole else self.with_knots(other.knots)


def parted(design: Design) -> tuple[Design, ResponseTerm]:
    """The design of the inputs alone, and the response."""
    *inputs, response = design.terms
    assert isinstance(response, ResponseTerm)
    return design.with_terms(inputs), response
