"""Bands and tests for a curve or a surface of estimates, by the expected Euler characteristic of a t field.

See Worsley et al. (1996), and Telschow and Schwartzman (2022) for estimating its curvatures from draws.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, sparse, special

from slopewise.base.limits import fraction
from slopewise.base.quantiles import critical_value
from slopewise.data.frame import runs
from slopewise.inference.intervals import TestResult, holding
from slopewise.terms.base import Contrast

SLAB_VALUES = 1_000_000
MOST_ROWS = 72  # from which curvatures are measured
MOST_COLUMNS = 128  # of a surface, likewise


class Curvatures(NamedTuple):
    """The Lipschitz–Killing curvatures of a region of so many points, in the metric of its correlations."""

    pieces: float
    length: float
    area: float
    n_points: float

    @classmethod
    def of(cls, errors: np.ndarray, is_surface: bool) -> Self:
        """From draws of shape (n_rows, n_columns, n_draws). Unless it is a surface, each row stands alone."""
        sizes = np.sqrt(np.einsum("ijk,ijk->ij", errors, errors))
        is_live, units = sizes > 0, errors / sizes.clip(1e-300)[..., None]

        def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.einsum("ijk,ijk->ij", first, second).clip(-1, 1)

        in_rows, of_rows = is_live[:, 1:] & is_live[:, :-1], cosines(units[:, 1:], units[:, :-1])
        pieces, length = is_live.sum() - in_rows.sum(), np.arccos(of_rows[in_rows]).sum()
        if not is_surface:
            return cls(float(pieces), float(length), 0.0, float(is_live.sum()))
        in_columns, of_columns = is_live[1:] & is_live[:-1], cosines(units[1:], units[:-1])
        in_cells = in_rows[1:] & in_rows[:-1]
        top, bottom, left, right = (
            own[in_cells] for own in (of_rows[:-1], of_rows[1:], of_columns[:, :-1], of_columns[:, 1:])
        )
        diagonal = cosines(units[1:, :-1], units[:-1, 1:])[in_cells]
        area = _triangles(top, left, diagonal) + _triangles(bottom, right, diagonal)
        inner_length = np.arccos([top, bottom, left, right]).sum() / 2
        length += np.arccos(of_columns[in_columns]).sum() - inner_length
        pieces += in_cells.sum() - in_columns.sum()
        return cls(float(pieces), float(length), area, float(is_live.sum()))

    def times(self, count: float) -> Self:
        """Of so many like regions."""
        return type(self)(*(count * own for own in self))

    def tail(self, height: float, dof: float) -> float:
        """The probability that the field is anywhere further than this from zero."""
        pointwise = 2 * special.stdtr(dof, -height)
        decay = np.exp(-(dof - 1) / 2 * np.log1p(height**2 / dof))
        of_area = special.poch(dof / 2, 0.5) / np.sqrt(dof / 2) * height / np.sqrt(2 * np.pi)
        expected = self.pieces * pointwise + (self.length + self.area * of_area) * decay / np.pi
        return float(np.clip(-np.expm1(-expected), pointwise, max(self.n_points, 1) * pointwise))

    def critical_value(self, level: float, dof: float) -> float:
        least = critical_value((1 - level) / 2, dof)
        most = critical_value((1 - level) / 2 / max(self.n_points, 1), dof)
        return optimize.brentq(lambda height: self.tail(height, dof) - (1 - level), 0.99 * least, 1.01 * most)


def _triangles(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> float:
    """The area of spherical triangles, from the cosines of their sides (Van Oosterom and Strackee, 1983)."""
    volumes = np.sqrt((1 - first**2 - second**2 - third**2 + 2 * first * second * third).clip(0))
    return float(2 * np.arctan2(volumes, 1 + first + second + third).sum())


def _thinned(places: np.ndarray, most: int) -> np.ndarray:
    return places[np.linspace(0, len(places) - 1, min(len(places), most)).round().astype(int)]


@dataclass(frozen=True, eq=False)
class Field:
    """The quantities ``across @ coefficients @ along.T``, or 0 where they are ``ruled_out``.

    The coefficients have an ``estimate``, a less smoothed ``centre``, and a ``factor`` of that one's
    covariance, of shape (n_rows, n_columns, n_draws). The ``nodes`` of ``along`` are enough to follow them.
    """

    estimate: np.ndarray
    centre: np.ndarray
    factor: np.ndarray
    dof: float
    across: Contrast
    along: sparse.csr_array
    nodes: np.ndarray
    is_surface: bool = False
    ruled_out: np.ndarray | None = None

    def _masked(self, values: np.ndarray) -> np.ndarray:
        return values if self.ruled_out is None else np.where(self.ruled_out, 0, values)

    def of(self, coefficients: np.ndarray) -> np.ndarray:
        return self._masked(self.across @ coefficients @ self.along.T)

    def _errors(self, across: Contrast, along: sparse.csr_array) -> np.ndarray:
        """Of shape (n_across, n_along, n_draws)."""
        n_rows, n_columns, n_draws = self.factor.shape
        if isinstance(across, sparse.csr_array) and across.nnz > 8 * across.shape[0]:
            across = across.toarray()
        rows = (across @ self.factor.reshape(n_rows, -1)).reshape(-1, n_columns, n_draws)
        values = along @ rows.swapaxes(0, 1).reshape(n_columns, -1)
        return values.reshape(along.shape[0], -1, n_draws).swapaxes(0, 1)

    @cached_property
    def error(self) -> np.ndarray:
        """Each quantity's standard error."""
        variances = np.empty((self.across.shape[0], self.along.shape[0]))
        at_once = SLAB_VALUES // self.factor.shape[2]
        for columns in runs(variances.shape[1], at_once):
            for rows in runs(len(variances), max(at_once // max(self.along[columns].shape), 1)):
                errors = self._errors(self.across[rows], self.along[columns])
                variances[rows, columns] = np.einsum("ijk,ijk->ij", errors, errors)
        return self._masked(np.sqrt(variances))

    @cached_property
    def curvatures(self) -> Curvatures:
        n_rows, is_surface = self.across.shape[0], self.is_surface and self.across.shape[0] > 1
        rows = _thinned(np.arange(n_rows), max(MOST_ROWS, 2 * len(self.factor) * is_surface))
        columns = (
            _thinned(self.nodes, max(MOST_COLUMNS, 2 * self.along.shape[1])) if is_surface else self.nodes
        )
        errors = self._errors(self.across[rows], self.along[columns])
        if self.ruled_out is not None:
            errors[self.ruled_out[np.ix_(rows, columns)]] = 0
        found = Curvatures.of(errors, is_surface)
        n_points = found.n_points * (n_rows / len(rows)) * (self.along.shape[0] / len(columns))
        return found.times(1 if is_surface else n_rows / len(rows))._replace(n_points=n_points)

    def limits(self, level: float, simultaneous: bool, by_row: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Simultaneous ones hold everywhere, or ``by_row`` all along any one row."""
        level = fraction("level", level)
        critical = critical_value((1 - level) / 2, self.dof)
        if simultaneous:
            region = self.curvatures.times(1 / self.across.shape[0] if by_row else 1)
            critical = region.critical_value(level, self.dof)
        centre, reach = self.of(self.centre), critical * self.error
        return holding(self.of(self.estimate), centre - reach, centre + reach)

    def total(self, across: np.ndarray, along: np.ndarray) -> Self:
        """The one quantity that is the sum of all, with these weights in each direction."""
        if self.ruled_out is None:
            weights = np.outer(across @ self.across, along @ self.along)
        else:
            weights = self.across.T @ self._masked(np.outer(across, along)) @ self.along
        estimate, centre, factor = (
            np.tensordot(weights, own, 2)[None, None] for own in (self.estimate, self.centre, self.factor)
        )
        one = sparse.eye_array(1, format="csr")
        return type(self)(estimate, centre, factor, self.dof, one, one, np.arange(1))

    @property
    def height(self) -> float:
        """The most standard errors by which the centre is anywhere off zero."""
        centre = self.of(self.centre)
        with np.errstate(divide="ignore"):
            return float((abs(centre[centre != 0]) / self.error[centre != 0]).max(initial=0))


def test_of(fields: list[Field]) -> TestResult:
    """Whether all their quantities are zero. Each field has an equal share of the level."""
    heights = [field.height for field in fields]
    p_values = [
        field.curvatures.tail(height, field.dof) if height < np.inf else 0.0
        for field, height in zip(fields, heights, strict=True)
    ]
    best = int(np.argmin(p_values))
    return TestResult(heights[best], min(len(fields) * p_values[best], 1.0))
