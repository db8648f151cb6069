"""The term ∫ X(t) β(t) dt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from slopewise import _core
from slopewise.base.errors import AmbiguousGapsError
from slopewise.base.schema import tagged
from slopewise.data import gaps
from slopewise.data.frame import ColumnBlock, Slab, fill
from slopewise.data.grids import Grid
from slopewise.data.sources import Columns, Source, as_slice
from slopewise.data.validity import extremes
from slopewise.terms import steps
from slopewise.terms.base import Contrast, PenaltyBlock, Readings, Term
from slopewise.terms.bases import Basis, Splines, finest, resolution, rung
from slopewise.terms.bins import Binned, Bins, Filler
from slopewise.terms.steps import Steps

N_SHAPES = 5  # principal components whose effects a test looks at


def _projector(grid: Grid, matrix: np.ndarray | sparse.sparray) -> _core.Projector:
    """Multiplies curves by ``matrix``, of shape (n_points, n_outputs), interpolating their gaps."""
    if isinstance(matrix, np.ndarray):
        # Zeros are kept, so that every point is read and checked.
        (points, outputs), weights = np.indices(matrix.shape).reshape(2, -1), matrix.ravel()
    else:
        entries = matrix.tocoo()
        (points, outputs), weights = entries.coords, entries.data
    rows, columns = (np.ascontiguousarray(index, dtype=np.uintp) for index in (points, outputs))
    return _core.Projector(
        grid.points, grid.length if grid.periodic else None, matrix.shape[1], rows, columns, weights
    )


class _OnGrid(NamedTuple):
    integrals: sparse.csr_array
    projector: _core.Projector
    slopes: sparse.csr_array
    bins: Bins


# Folds, parts and terms tend to share a grid, and on small data these matrices would be most of the work.
@lru_cache(maxsize=16)
def _on_grid(grid: Grid, basis: Basis) -> _OnGrid:
    values = basis.at(grid.unit(grid.points))

    def scaled(factors: np.ndarray) -> sparse.csr_array:
        data = values.data * np.repeat(factors, np.diff(values.indptr))
        return sparse.csr_array((data, values.indices, values.indptr), values.shape)

    integrals = scaled(grid.weights)
    slopes = scaled((grid.weights > 0) / grid.length)
    first, last = np.flatnonzero(grid.weights)[[0, -1]].tolist()
    return _OnGrid(integrals, _projector(grid, integrals), slopes, Bins(values, integrals, first, last + 1))


@lru_cache(maxsize=16)
def _refinement(grid: Grid, fine: Basis, coarse: Basis) -> np.ndarray | None:
    """The coarse functions as combinations of the fine ones, if they are such."""
    if fine == coarse:
        return np.eye(fine.size)
    at = grid.unit(grid.points[grid.weights > 0])
    if fine.size < resolution(grid) and isinstance(fine, Splines):
        # Short of one spline a point, only nested knots will do, and then the functions agree everywhere.
        at = np.interp(np.arange(0, fine.size, 0.25), np.arange(len(fine.breaks)), fine.breaks)
    own, others = fine.at(at), coarse.at(at)
    matrix = splu((own.T @ own).tocsc()).solve((own.T @ others).toarray())
    return matrix if abs(own @ matrix - others).max() < 1e-7 else None


@tagged("term.curve")
@dataclass(frozen=True, eq=False)
class CurveTerm(Term):
    """A curve's features are its integrals against the basis, over the domain rescaled to [0, 1].

    It ``crops`` its curves to the domain before preprocessing them, unless it was saved in the first format.
    """

    name: str
    columns: np.ndarray
    grid: Grid
    basis: Basis
    preprocess: Steps = ()
    gaps: str = "auto"
    crops: bool = True
    reach: str = "all"

    @cached_property
    def size(self) -> int:
        return self.basis.size

    @property
    def axis(self) -> Grid:
        return self.grid

    @cached_property
    def _selector(self) -> Columns:
        return as_slice(self.columns)

    @property
    def integrals(self) -> sparse.csr_array:
        """The matrix that takes a curve to its features."""
        return _on_grid(self.grid, self.basis).integrals

    @cached_property
    def _projection(self) -> _core.Projector:
        return _on_grid(self.grid, self.basis).projector

    @cached_property
    def _gap_filler(self) -> _core.Projector:
        return _projector(self.grid, sparse.eye_array(len(self.columns)))

    def _interpolated(self, values: np.ndarray, slab: Slab, threads: int) -> np.ndarray:
        filled = np.empty(values.shape)
        fill(filled, [ColumnBlock(values, self._gap_filler, self.name)], slab, threads)
        return filled

    def _prepared(self, values: np.ndarray, slab: Slab, threads: int) -> np.ndarray:
        """The curves without gaps, and preprocessed."""
        curves = self._interpolated(
            np.where(np.isnan(values), 0, values) if self.gaps == "zero" else values, slab, threads
        )
        if self.gaps == "rescale":
            curves = gaps.stretched(curves, ~np.isnan(values), self.grid.points)
        kept = self._in_domain if self.crops else slice(None)
        for step in self.preprocess:
            if not isinstance(step, str):
                curves[:, kept] = step.apply(curves[:, kept], self.grid.points[kept])
        return curves

    @cached_property
    def _in_domain(self) -> Columns:
        return as_slice(np.flatnonzero(self.grid.weights))

    @property
    def steps(self) -> Steps:
        return self.preprocess

    def options(self, source: Source, slab: Slab) -> list[Self]:
        curves = replace(self, preprocess=())._prepared(source.numbers(slab.rows, self._selector), slab, 1)
        found = steps.options(self.preprocess, curves[:, self._in_domain], self.grid.points[self._in_domain])
        return [replace(self, preprocess=own) for own in found]

    def prepared_like(self, other: Self) -> Self:
        return replace(self, preprocess=other.preprocess)

    @property
    def curve(self) -> Self:
        return self

    def curves(self, features: np.ndarray) -> np.ndarray:
        bins = _on_grid(self.grid, self.basis).bins
        return bins.coefficients(features) @ bins.values.T

    def remainders(self, readings: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        curves = self._prepared(readings, Slab(slice(0, len(readings))), threads)
        remainders = curves - self.curves(curves @ self.integrals)
        return curves[:, self._in_domain], remainders[:, self._in_domain]

    def read(self, source: Source, slab: Slab, threads: int) -> ColumnBlock:
        if self.is_projected_raw and slab.kept is None:
            return ColumnBlock(source.curves(slab.rows, self._selector), self._projection, self.name)
        if self.is_projected_raw:
            return ColumnBlock(
                slab.keep(source.numbers(slab.rows, self._selector)), self._projection, self.name
            )
        return self.whole(source, slab, threads)

    def whole(self, source: Source, slab: Slab, threads: int) -> ColumnBlock:
        """``read``, with the curves interpolated and preprocessed already."""
        values = slab.keep(source.numbers(slab.rows, self._selector))
        survey = gaps.survey(values) if self.bins else None
        return ColumnBlock(self._prepared(values, slab, threads), self._projection, self.name, survey)

    def extremes(self, source: Source, slab: Slab) -> tuple[float, float]:
        """The lowest and the highest reading in the domain, once the curves are prepared."""
        values = slab.keep(source.numbers(slab.rows, self._selector))
        return extremes(
            (values if self.is_projected_raw else self._prepared(values, slab, 1))[:, self._in_domain]
        )

    @property
    def readings(self) -> list[Readings]:
        return [Readings(self.name, self.columns)]

    @cached_property
    def is_projected_raw(self) -> bool:
        return not self.preprocess and self.gaps not in ("zero", "rescale")

    @cached_property
    def bins(self) -> Bins | None:
        return _on_grid(self.grid, self.basis).bins if self.gaps in ("auto", "model") else None

    def unread(self, source: Source, slab: Slab, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """Each bin's reading or NaN; and the curves as they are interpolated in unread bins, or else NaN."""
        assert self.bins
        values = slab.keep(source.numbers(slab.rows, self._selector))
        curves = self._prepared(values, slab, threads)
        readings = self.bins.means(curves, ~np.isnan(values))
        return readings, np.where(self.bins.points_of(np.isnan(readings)), curves, np.nan)

    def binned(self, source: Source, slab: Slab, threads: int) -> Binned:
        readings, curves = self.unread(source, slab, threads)
        return Binned(readings, np.nan_to_num(curves, copy=False) @ self.integrals)

    def filled(
        self, readings: np.ndarray, filler: Filler, coefficients: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.bins
        curves, variances = filler.completed(readings, self.bins.to_features @ coefficients, threads)
        return (curves - np.nan_to_num(readings)) @ self.bins.to_features, variances

    def check_gaps(self, binned: np.ndarray, n_rows: int) -> None:
        if self.gaps == "auto" and gaps.end_unevenly(~np.isnan(binned), n_rows):
            raise AmbiguousGapsError(self.name)

    def projector_of(self, n_columns: int) -> _core.Projector | None:
        is_all_of_x = np.array_equal(self.columns, np.arange(n_columns))
        return self._projection if is_all_of_x and self.is_projected_raw else None

    def copies(self, source: Source) -> int:
        in_place = source.is_native and isinstance(self._selector, slice) and self.is_projected_raw
        return 0 if in_place else len(self.columns)

    def times(self, coefficients: np.ndarray) -> Callable[[ColumnBlock], ColumnBlock]:
        composed = _projector(self.grid, self.integrals @ coefficients)
        return lambda block: block._replace(by=composed)

    def penalty_blocks(self) -> list[PenaltyBlock]:
        basis = self.basis.demmler_reinsch
        return [PenaltyBlock(self.name, np.arange(self.size), basis)] if basis else []

    def contrast(self, at: np.ndarray | None = None) -> sparse.csr_array:
        """The slope per unit of the grid; zero off the domain, and in its holes."""
        if at is None:
            return _on_grid(self.grid, self.basis).slopes
        at = self.grid.inside(at)
        scale = sparse.diags_array(~self.grid.in_holes(at) / self.grid.length, format="csr")
        return scale @ self.basis.at(self.grid.unit(at))

    @property
    def positions(self) -> np.ndarray:
        return self.grid.points.copy()

    def effect_contrast(self, start: float | None, stop: float | None) -> Contrast:
        start = self.grid.start if start is None else start
        stop = self.grid.stop if stop is None else stop
        return self.grid.overlap(start, stop)[None] @ self.contrast()

    def reading_contrast(self, at: np.ndarray) -> Contrast:
        return self.integrals[self.grid.places(at)].sum(0)[None]

    def test_contrast(self, covariance: Callable[[], np.ndarray]) -> Contrast:
        # Neighbouring points can be too alike to tell apart while the effect of the curve's level, or of
        # one of its main shapes, is beyond doubt.
        slopes = self.contrast()
        level = self.grid.weights[None] @ slopes
        shapes = np.linalg.eigh(covariance())[1][:, -N_SHAPES:].T
        return sparse.vstack([slopes, level, shapes], format="csr")

    def is_reproduced(self, reproduced: np.ndarray) -> bool:
        return bool(reproduced.all())

    def orthonormal(self, in_user_units: bool) -> sparse.sparray:
        root = np.sqrt(self.grid.length if in_user_units else 1)
        if isinstance(self.basis, Splines):
            return sparse.csr_array(root * self.basis.demmler_reinsch.vectors)
        shares = self.integrals.sum(0)
        return sparse.diags_array(root / np.sqrt(np.where(shares > 0, shares, np.inf)))

    def pooled(self, variances: np.ndarray) -> np.ndarray:
        return np.full(self.size, variances.sum())

    def resized(self, size: int) -> Self:
        basis = rung(self.grid, size)
        return replace(self, basis=basis) if basis.size < self.size else self

    def finest(self) -> Self:
        basis = finest(self.grid)
        return replace(self, basis=basis) if basis.size > self.size else self

    def map_to(self, other: Self) -> np.ndarray:
        matrix = _refinement(self.grid, self.basis, other.basis)
        if matrix is None:
            raise ValueError(
                f"term {self.name!r} has bases of {self.size} and {other.size}, which do not nest"
            )
        return matrix

    def identity(self) -> dict[str, object]:
        return {
            "columns": self.columns.tolist(),
            "grid": self.grid.points.tolist(),
            "domain": (self.grid.start, self.grid.stop),
            "periodic": self.grid.periodic,
            "holes": self.grid.holes,
            "gaps": self.gaps,
            "reach": self.reach,
            "preprocess": list(map(steps.identity, self.preprocess)),
            "cropping": self.crops or not self.preprocess or bool(self.grid.weights.all()),
        }

    def common(self, other: Self) -> Self:
        return self if self.size <= other.size else other
