"""The term f(z), for a number or a date."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from slopewise.base import limits
from slopewise.base.schema import tagged
from slopewise.data import dates
from slopewise.data.frame import ColumnBlock, Slab
from slopewise.data.grids import Grid
from slopewise.data.sources import Source
from slopewise.data.validity import extremes, unusable
from slopewise.terms.base import BasisRule, Contrast, PenaltyBlock, Readings, Term
from slopewise.terms.bases import SIZES
from slopewise.terms.columns import one_column
from slopewise.terms.lattice import Lattice
from slopewise.terms.penalty import Smoothness

MOST_PIECES = SIZES[3] - 3
N_POSITIONS = 200  # at which f is given, unless it has over a quarter as many splines
N_TRENDS = 3  # of the smoothest functions, whose effects a test looks at
STRAY, FEWEST_JUDGED = 2, 32  # times the span of the other dates, among at least so many rows
_SMOOTHNESS = Smoothness(
    (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0),
    (0.2, 0.05),
    (0.05, 0.2),
    has_voids=True,
    may_be_local=True,
    price=3,
)


@tagged("input.smooth")
@dataclass(frozen=True, eq=False)
class Smooth:
    """A penalised function of one covariate, such as age or the date. Its smoothness is chosen by REML.

    ``slope`` and ``band`` give the function, less its mean over the training rows. It stays level beyond
    them.

    Parameters
    ----------
    name : str
        What methods call it, in ``term=``.
    column : int or str
        Of numbers, or of dates or times, which may be text like 2024-05-31.
    n_basis : "auto" or int
        The most splines that it may have. By default up to 235, as the rows call for. Without a ``domain`` or
        a ``period``, knots are added as the range grows, and every other one is dropped at this limit.
    period : float or timedelta, optional
        After which the function repeats. For dates it is in days, such as 365.25.
    domain : (first, last), optional
        Fixes the range of the knots. Training rows must lie within it. With a period, only its start counts.
    """

    name: str
    column: Any
    n_basis: Any = "auto"
    period: Any = None
    domain: Any = None

    def _ends(self) -> tuple[float, float]:
        ends = dates.days_of(self.domain, f"the domain of {self.name!r}")
        if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] >= ends[1]:
            raise ValueError(f"domain must be two rising numbers or dates; got {self.domain!r}")
        return float(ends[0]), float(ends[1])

    def bind(self, source: Source, basis: BasisRule) -> Term:
        columns, is_auto = one_column(self.name, self.column, source), limits.is_auto(self.n_basis)
        most = MOST_PIECES
        if not is_auto:
            most = limits.whole_number("a Smooth's n_basis", self.n_basis, 5, limits.MAX_COEFFICIENTS)
            most -= 3 * (self.period is None)
        if self.period is not None:
            period = limits.number("period", dates.length_of(self.period, "period"), 0, inclusive=False)
            start = 0.0 if self.domain is None else self._ends()[0]
            lattice = Lattice(most, most, "periodic", start, start + period)
        elif self.domain is not None:
            lattice = Lattice(most, most, "fixed", *self._ends())
        else:
            lattice = Lattice(most, most)
        return SmoothTerm(self.name, columns, lattice, source.is_text(columns[0]), is_auto)


@tagged("term.smooth")
@dataclass(frozen=True, eq=False)
class SmoothTerm(Term):
    """Its features are splines of the covariate, and have these ``means`` in the training rows."""

    name: str
    columns: np.ndarray
    lattice: Lattice
    is_dated: bool
    is_auto: bool
    means: np.ndarray | None = None

    refusal = "a Smooth"
    is_centred_on_rows = True
    has_range = True

    @cached_property
    def size(self) -> int:
        return self.lattice.size

    @cached_property
    def readings(self) -> list[Readings]:
        return [Readings(self.name, self.columns, self.is_dated)]

    def _values(self, source: Source, slab: Slab) -> np.ndarray:
        return self.readings[0].of(source, slab)[:, 0].astype(float, copy=False)

    def read(self, source: Source, slab: Slab, threads: int) -> ColumnBlock:
        values = self._values(source, slab)
        if (bad := unusable(values)).any():
            value = "missing" if np.isnan(own := values[bad.argmax()]) else own
            raise ValueError(f"{self.name!r} is {value} in row {slab.row_number(int(bad.argmax()))}")
        return ColumnBlock(self.lattice.at(values))

    def penalty_blocks(self) -> list[PenaltyBlock]:
        return [PenaltyBlock(self.name, np.arange(self.size), self.lattice.demmler_reinsch, _SMOOTHNESS)]

    # What users ask for

    def centred(self, means: np.ndarray) -> Self:
        return replace(self, means=means)

    @cached_property
    def axis(self) -> Grid:
        points = np.linspace(*self.lattice.span, max(N_POSITIONS, 4 * self.size) + 1)
        return Grid(points, *self.lattice.span, periodic=False)

    def places(self, at: Any) -> np.ndarray:
        return dates.days_of(at, "at") if self.is_dated else super().places(at)

    def shown(self, places: np.ndarray) -> np.ndarray:
        """Within a period of dates, positions are days since its start."""
        return dates.dates_of(places) if self.is_dated and self.lattice.kind != "periodic" else places

    @property
    def positions(self) -> np.ndarray:
        return self.shown(self.axis.points.copy())

    def contrast(self, at: np.ndarray | None = None) -> sparse.csr_array:
        at = self.axis.points if at is None else at
        if not (near := self.lattice.near(at)).all():
            stray, low, high = self.shown(np.r_[at[~near][0], self.lattice.span])
            raise ValueError(f"{stray} is outside the range of {self.name!r}, about {low} to {high}")
        return sparse.csr_array(self.lattice.at(at) - self.means)

    def effect_contrast(self, start: Any, stop: Any) -> Contrast:
        if start is None or stop is None:
            raise ValueError(
                f"the effect of {self.name!r} is its change from one value to another: give both"
            )
        return np.array([[-1.0, 1.0]]) @ self.contrast(self.places([start, stop]))

    def test_contrast(self, covariance: Callable[[], np.ndarray]) -> Contrast:
        # A trend can be beyond doubt while no one point is. These are f's covariances with the smoothest.
        basis = self.lattice.demmler_reinsch
        trends = basis.vectors[:, np.argsort(basis.roughness, kind="stable")[:N_TRENDS]]
        return sparse.vstack([self.contrast(), trends.T @ covariance()], format="csr")

    def is_reproduced(self, reproduced: np.ndarray) -> bool:
        return bool(reproduced.all())

    # How it grows

    def _with(self, lattice: Lattice) -> Self:
        return self if lattice == self.lattice else replace(self, lattice=lattice, means=None)

    def _refuse_stray(self, days: np.ndarray, slab: Slab) -> None:
        """A placeholder such as 1900-01-01 would spread the knots too thinly to follow a season."""
        if len(known := np.sort(days[~np.isnan(days)])) < FEWEST_JUDGED:
            return
        n_strays = max(len(known) // 100, 1)
        low, high = min(known[n_strays], self.lattice.low), max(known[-1 - n_strays], self.lattice.high)
        if high > low and (is_stray := np.maximum(low - days, days - high) > STRAY * (high - low)).any():
            date, first, last = dates.dates_of(np.r_[days[is_stray][0], low, high]).astype("datetime64[D]")
            raise ValueError(
                f"{self.name!r} is {date} in row {slab.row_number(int(is_stray.argmax()))}, far outside "
                f"the other rows' {first} to {last}: fix or drop it, or give the Smooth a domain"
            )

    def widened(self, source: Source, slab: Slab) -> Self:
        low, high = extremes(values := self._values(source, slab))
        if (
            self.is_dated
            and self.lattice.kind == "open"
            and (low < self.lattice.low or high > self.lattice.high)
        ):
            self._refuse_stray(values, slab)
        if self.lattice.kind == "fixed" and (low < self.lattice.low or high > self.lattice.high):
            stray = self.shown(np.array([low if low < self.lattice.low else high]))[0]
            raise ValueError(f"{self.name!r} has a training row at {stray}, outside its domain")
        return self._with(self.lattice.covering(low, high))

    def emptied(self) -> Self:
        return self._with(self.lattice.emptied())

    def moves_on(self, features: np.ndarray) -> bool:
        """Dates do, in any order; and so do numbers that change little from one row to the next."""
        if self.lattice.kind == "periodic":
            return False
        values = features @ np.arange(self.size)
        return self.is_dated or abs(np.diff(values)).sum() <= 0.2 * abs(values - values.mean()).sum() + 1e-6

    def resized(self, size: int) -> Self:
        return self._with(self.lattice.with_most(min(size - 3, self.lattice.most))) if self.is_auto else self

    def finest(self) -> Self:
        return self._with(self.lattice.with_most(self.lattice.finest))

    def map_to(self, other: Self) -> np.ndarray:
        return self.lattice.map_to(other.lattice)

    def identity(self) -> dict[str, object]:
        lattice = self.lattice
        return {
            "columns": self.columns.tolist(),
            "n_basis": lattice.finest,
            "period or domain": lattice.kind != "open" and (lattice.kind, lattice.low, lattice.high),
            "kind of values": self.is_dated,
        }

    def common(self, other: Self) -> Self:
        return self._with(self.lattice.common(other.lattice))
