"""The term ∫ F(X(t), t) dt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from slopewise.base.schema import tagged
from slopewise.data.frame import ColumnBlock, Slab
from slopewise.data.sources import Source
from slopewise.terms import bases
from slopewise.terms.base import Contrast, PenaltyBlock, Section, Term
from slopewise.terms.bases import SIZES, DemmlerReinsch
from slopewise.terms.bins import Binned, Filler
from slopewise.terms.derived import Derived, Slice
from slopewise.terms.lattice import ORDER, Lattice
from slopewise.terms.penalty import Smoothness
from slopewise.terms.slope import CurveTerm

# The coarser and the finer of two nested bases: pieces along the values, and splines along the curve.
PIECES, SPLINES = (12, 24), (10, 17)
FEW_POINTS = 40  # up to which a curve has the finer one along it, since an effect of lags can be abrupt
TAIL = 0.025  # of the readings, beyond the low and the high value that are shown
# Finer than a slope's, since their ratio shares out the smoothing between the two directions.
_SCALES = 0.01, 0.018, 0.03, 0.055, 0.1, 0.18, 0.3, 0.55, 1.0, 3.0, 10.0
_SMOOTHNESS = Smoothness(_SCALES, (0.2, 0.05), (0.05, 0.2), n_directions=2, has_voids=True, price=5)


@tagged("term.surface")
@dataclass(frozen=True, eq=False)
class SurfaceTerm(Derived[CurveTerm]):
    """For each spline along the curve in turn, a feature for each spline of the ``values``.

    ``shares`` are those of the training readings under each of the latter.
    """

    values: Lattice
    shares: np.ndarray | None = None

    refusal = "a nonlinear curve"
    is_centred_on_rows = True
    has_range = True

    @classmethod
    def of(cls, curve: CurveTerm) -> Self:
        """A basis that is not the finest was asked for, and stays."""
        if curve.basis != bases.finest(curve.grid):
            return cls(curve.name, curve.columns, curve, Lattice(PIECES[0], PIECES[0]))
        inner = replace(curve, basis=bases.splines(curve.grid, SPLINES[1]))
        return cls(curve.name, curve.columns, inner, Lattice(PIECES[1], PIECES[1]))

    @cached_property
    def size(self) -> int:
        return self.inner.size * self.values.size

    def read(self, source: Source, slab: Slab, threads: int) -> ColumnBlock:
        block = self.inner.whole(source, slab, threads)
        features = self.values.integrated(np.asarray(block.values), self.inner.integrals, threads)
        return ColumnBlock(features, survey=block.survey)

    def of_curve(self, features: np.ndarray) -> np.ndarray:
        return features.reshape(len(features), self.inner.size, self.values.size) @ self.values.centres

    def binned(self, source: Source, slab: Slab, threads: int) -> Binned:
        readings, curves = self.inner.unread(source, slab, threads)
        return Binned(readings, self.values.integrated(curves, self.inner.integrals, threads))

    def filled(
        self, readings: np.ndarray, filler: Filler, coefficients: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """F of a gap's expectation is not the expectation of F, so it is averaged over draws."""
        assert self.bins
        integrals, rows = self.bins.integrals_of_bins, np.flatnonzero(np.isnan(readings).any(1))
        added, variances = (
            np.zeros((len(readings), self.size)),
            np.zeros((len(readings), coefficients.shape[1])),
        )
        total, outputs = np.zeros((len(rows), self.size)), []
        for curves in filler.draws(readings[rows], threads):
            total += (features := self.values.integrated(curves, integrals, threads))
            outputs.append(features @ coefficients)
        added[rows] = total / len(outputs) - self.values.integrated(readings[rows], integrals, threads)
        variances[rows] = np.var(outputs, axis=0)
        return added, variances

    def penalty_blocks(self) -> list[PenaltyBlock]:
        along, across = self.inner.basis.demmler_reinsch, self.values.demmler_reinsch
        assert along
        roughness = np.array(
            np.meshgrid(along.roughness ** (ORDER / 2), across.roughness, indexing="ij")
        ).reshape(2, -1)
        vectors, inverse = np.kron(along.vectors, across.vectors), np.kron(along.inverse, across.inverse)
        basis = DemmlerReinsch(vectors, inverse, roughness)
        return [PenaltyBlock(self.name, np.arange(self.size), basis, _SMOOTHNESS)]

    # What users ask for

    def centred(self, means: np.ndarray) -> Self:
        totals = means.reshape(-1, self.values.size).sum(0)
        return replace(self, shares=totals / totals.sum())

    @property
    def mean_value(self) -> float:
        assert self.shares is not None
        return float(self.shares @ self.values.centres)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        assert self.shares is not None
        centres = self.values.centres
        # Each spline's share is spread over its width, which has added step² / 3 to the variance.
        found = np.interp(levels, self.shares.cumsum() - self.shares / 2, centres) - self.mean_value
        variance = self.shares @ (centres - self.mean_value) ** 2
        narrowing = np.sqrt(max(1 - self.values.knots[1] ** 2 / 3 / variance, 0.25))
        return (self.mean_value + narrowing * found).clip(*self.values.span)

    def _lifts(self, values: np.ndarray, reference: float) -> list[Contrast]:
        asked = np.r_[values, reference]
        if not (near := self.values.near(asked)).all():
            low, high = self.values.span
            raise ValueError(
                f"{asked[~near][0]:g} is outside the readings of {self.name!r}, about {low:.4g} to {high:.4g}"
            )
        splines, identity = self.values.at(asked), sparse.eye_array(self.inner.size)
        return [sparse.kron(identity, own[None], format="csr") for own in splines[:-1] - splines[-1]]

    def section(self, asked: Section) -> Term:
        self.inner.section(asked._replace(value=None, reference=None))
        if asked.value is None:
            return self
        reference = self.mean_value if asked.reference is None else asked.reference
        return Slice.of(self.inner, self._lifts(np.ravel(asked.value).astype(float), reference))

    @property
    def sections(self) -> dict[str, Section]:
        """A low and a high value against a usual one, all rounded."""
        low, high = self.quantiles(np.array([TAIL, 1 - TAIL]))
        digits = 1 - int(np.floor(np.log10(max(high - low, 1e-300))))
        low, usual, high = np.round([low, self.mean_value, high], digits).clip(*self.values.span).tolist()
        return {
            f"{self.name} at {own:g} against {usual:g}": Section(self.name, value=own, reference=usual)
            for own in (low, high)
        }

    def contrast(self, at: np.ndarray | None = None) -> sparse.csr_array:
        raise ValueError(f"term {self.name!r} is nonlinear: give value=, and a reference= to compare it with")

    def test_contrast(self, covariance: Callable[[], np.ndarray]) -> Contrast:
        """At a few values: the effect at some places along the curve, and that of the whole curve."""
        slopes = self.inner.contrast()
        places = np.linspace(0, slopes.shape[0] - 1, 2 * self.inner.size).round().astype(int)
        along = sparse.vstack([slopes[np.unique(places)], self.inner.effect_contrast(None, None)])
        values = self.quantiles(np.array([TAIL, 0.15, 0.85, 1 - TAIL]))
        lifts = self._lifts(values, self.mean_value)
        lifts += [lifts[2] - lifts[1], lifts[2] + lifts[1]]
        return sparse.vstack([along @ lift for lift in lifts], format="csr")

    # How it grows

    def _with_values(self, values: Lattice) -> Self:
        return self if values == self.values else replace(self, values=values)

    def widened(self, source: Source, slab: Slab) -> Self:
        return self._with_values(self.values.covering(*self.inner.extremes(source, slab)))

    def emptied(self) -> Self:
        return self._with_values(self.values.emptied())

    def _at_rung(self, rung: int) -> Self:
        if self.values.finest < PIECES[1] or self.values.most == PIECES[rung]:
            return self
        grid = self.inner.grid
        basis = bases.splines(grid, SPLINES[rung or bases.resolution(grid) <= FEW_POINTS])
        return replace(
            self, inner=replace(self.inner, basis=basis), values=self.values.with_most(PIECES[rung])
        )

    def resized(self, size: int) -> Self:
        return self._at_rung(0) if size <= SIZES[1] else self

    def finest(self) -> Self:
        return self._at_rung(1)

    def map_to(self, other: Self) -> np.ndarray:
        return np.kron(self.inner.map_to(other.inner), self.values.map_to(other.values))

    def identity(self) -> dict[str, object]:
        return self.inner.identity()

    def common(self, other: Self) -> Self:
        return self._with(self.inner.common(other.inner))._with_values(self.values.common(other.values))
