"""Bands, intervals and tests, written once on estimates and a factor of their covariance."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from slopewise.base.deferred import Deferred
from slopewise.base.limits import fraction, one_of
from slopewise.base.quantiles import critical_value, folded_critical_value, folded_tail
from slopewise.base.schema import tagged
from slopewise.terms.base import Contrast

N_PATHS = 2_000
ROOM = 1 / 6  # the least that the shorter side of an interval may be, of the longer
MOST_POSITIONS = 1_024  # at which the maximum over a curve is simulated


class Band(NamedTuple):
    """A slope with its confidence band. For covariates, ``grid`` holds their names. A surface has a pair."""

    grid: Any
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def signs(self) -> np.ndarray:
        """1 or -1 where the band leaves out zero, and else 0."""
        return (self.lower > 0).astype(int) - (self.upper < 0)


class Interval(NamedTuple):
    """An estimate with its confidence interval."""

    estimate: float | np.ndarray
    lower: float | np.ndarray
    upper: float | np.ndarray


class Region(NamedTuple):
    """A stretch of a curve, and the effect of raising it by one. A patch of a surface has two corners."""

    start: Any
    stop: Any
    effect: Interval


class TestResult(NamedTuple):
    statistic: float
    p_value: float


@cache
def _normals() -> np.ndarray:
    """Fixed, so that asking twice gives the same band. NumPy promises never to change this stream."""
    return np.random.RandomState(0).standard_normal((256, N_PATHS))


def _paths(factor: np.ndarray) -> np.ndarray:
    """Gaussian draws, one a column, whose covariance is ``factor @ factor.T``."""
    size = factor.shape[1]
    if size > len(_normals()):
        return factor @ np.random.RandomState(0).standard_normal((size, N_PATHS))
    return factor @ _normals()[:size]


def _triangular(factor: np.ndarray) -> np.ndarray:
    """The one triangular matrix with the same cross-products. It tells nothing else of the factor's rows."""
    used = np.flatnonzero(factor.any(0))
    triangle = np.zeros((max(min(len(factor), len(used)), 1), factor.shape[1]))
    if len(used):
        found = np.linalg.qr(factor[:, used], mode="r")
        triangle[:, used] = found * np.where(np.diag(found) < 0, -1, 1)[:, None]
    return triangle


def independent_maxima(count: int) -> np.ndarray:
    """``Estimates.maxima`` of so many independent quantities."""
    shares = (np.arange(N_PATHS) + 0.5) / N_PATHS
    return -special.ndtri(-np.expm1(np.log(shares) / count) / 2)


def steady_factor(factor: np.ndarray) -> np.ndarray:
    """Of all matrices with the same cross-products, the one that rounding moves least."""
    return steady_root(factor.T @ factor)


def steady_root(covariance: np.ndarray) -> np.ndarray:
    scale = np.sqrt(covariance.diagonal().clip(1e-300))
    spectrum, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    roots = np.sqrt(spectrum.clip(0) + 1e-8) - 1e-4
    return vectors * roots @ vectors.T * scale


def holding(estimate: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Limits that hold the estimate, and leave it some room on each side."""
    below, above = estimate - lower, upper - estimate
    return estimate - np.maximum(below, ROOM * above), estimate + np.maximum(above, ROOM * below)


@tagged("uncertainty")
@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Intervals are built around ``centre``, a less smoothed fit, whose covariance is ``factor.T @ factor``.

    A few runs give each variance, with its ``dof``, but not the correlations. Those come from ``shape``, a
    like factor under independence, but for a constant. ``replicas`` are bootstrap draws of the error, if any.
    """

    centre: np.ndarray
    factor: np.ndarray
    dof: np.ndarray
    shape: Deferred[np.ndarray]
    replicas: np.ndarray | None = None

    def anonymised(self) -> Self:
        """The rows of a resampled factor, and the order of the replicas, can give training rows away."""
        replicas = None if self.replicas is None else self.replicas[np.argsort(self.replicas.sum(1))]
        return replace(self, factor=_triangular(self.factor), replicas=replicas)


@dataclass(frozen=True, eq=False)
class Estimates:
    """Quantities with their uncertainty. Their errors are ``contrast`` times those of some coefficients.

    Intervals are built around the ``centre``. One that ``is_centred`` is built around the estimate instead,
    and widened for a bias as large as the distance between the two.
    """

    estimate: np.ndarray
    centre: np.ndarray
    contrast: Contrast
    uncertainty: Uncertainty
    place: slice = field(default_factory=lambda: slice(None))
    known_maxima: Callable[[], np.ndarray] | None = None
    unseen_variances: np.ndarray | float = 0.0
    is_centred: bool = False

    @classmethod
    def of(
        cls,
        contrast: Contrast,
        coefficients: np.ndarray,
        uncertainty: Uncertainty,
        place: slice,
        known_maxima: Callable[[], np.ndarray] | None = None,
    ) -> Self:
        """The quantities ``contrast @ coefficients[place]``."""
        estimate, centre = contrast @ coefficients[place], contrast @ uncertainty.centre[place]
        return cls(estimate, centre, contrast, uncertainty, place, known_maxima)

    @property
    def factor(self) -> np.ndarray:
        return self.uncertainty.factor[:, self.place]

    @cached_property
    def dof(self) -> float:
        """The least among the coefficients that the quantities rest on."""
        dofs = self.uncertainty.dof[self.place]
        if dofs.min() == dofs.max():
            return float(dofs[0])
        return float(dofs.min(initial=dofs.max(), where=abs(self.contrast).sum(0) > 0))

    def _in_slabs(self, function: Callable[[np.ndarray], np.ndarray], errors: np.ndarray) -> np.ndarray:
        """A function of the quantities' errors, one quantity a row, given the coefficients' errors."""
        size = max(1_000_000 // len(errors), 1)
        if len(self.estimate) <= size:
            return function(self.contrast @ errors.T)
        slabs = (self.contrast[start : start + size] for start in range(0, len(self.estimate), size))
        return np.concatenate([function(slab @ errors.T) for slab in slabs], axis=-1)

    @cached_property
    def error(self) -> np.ndarray:
        """Each quantity's standard error."""
        variances = self._in_slabs(lambda values: np.einsum("ij,ij->i", values, values), self.factor)
        return np.sqrt(variances + self.unseen_variances)

    @property
    def _departures(self) -> np.ndarray:
        """Of the estimates from the centre, in standard errors."""
        return abs(self.estimate - self.centre) / self.error.clip(1e-300)

    def maxima(self) -> np.ndarray:
        """Draws, in order, of the largest standardised error among the quantities."""
        if self.known_maxima:
            return self.known_maxima()
        live = np.flatnonzero(self.error > 0)
        live = live[np.linspace(0, len(live) - 1, min(len(live), MOST_POSITIONS)).round().astype(int)]
        root = self.contrast[live] @ self.uncertainty.shape.get()[:, self.place].T
        paths = _paths(root / np.linalg.norm(root, axis=1, keepdims=True).clip(1e-300))
        return np.sort(np.abs(paths, out=paths).max(0, initial=0))

    def _quantiles(self, replicas: np.ndarray, tail: float) -> np.ndarray:
        """Of each quantity's error, of shape (2, n_quantities)."""
        shares = [tail, 1 - tail]
        return self._in_slabs(lambda values: np.quantile(np.sort(values), shares, axis=1), replicas)

    def limits(
        self, level: float, simultaneous: bool = False, method: str = "se"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper limits. They always hold the estimate, and leave it some room on each side."""
        level = fraction("level", level)
        one_of("method", method, "se", "quantile")
        tail = pointwise = (1 - level) / 2
        if simultaneous and len(self.estimate) > 1:
            pointwise = min(tail, special.ndtr(-np.quantile(self.maxima(), level)))
            if tail * N_PATHS < 1:  # beyond the simulation's reach, Bonferroni's bound takes over
                pointwise = min(pointwise, tail / len(self.estimate))
        critical = critical_value(pointwise, self.dof)
        if self.is_centred:
            reach = self.error * folded_critical_value(pointwise, self.dof, self._departures)
            return self.estimate - reach, self.estimate + reach
        if method == "se" or self.uncertainty.replicas is None:
            below, above = -critical * self.error, critical * self.error
        else:
            # The draws give the shape at the pointwise level, and are stretched as Gaussian ones would be.
            ends = self._quantiles(self.uncertainty.replicas[:, self.place], tail)
            below, above = ends * critical / critical_value(tail, np.inf)
        return holding(self.estimate, self.centre + below, self.centre + above)

    def test(self) -> TestResult:
        """Whether all the quantities are zero, by the statistic of the simultaneous band."""
        away = self.centre != 0
        with np.errstate(divide="ignore"):
            statistic = float((abs(self.centre[away]) / self.error[away]).max(initial=0))
        tail = special.stdtr(self.dof, -statistic) if self.dof < np.inf else special.ndtr(-statistic)
        simulated = (1 + np.sum(self.maxima() >= -special.ndtri(tail))) / (1 + N_PATHS)
        # The p-value lies between that of the one best point and Bonferroni's bound.
        return TestResult(statistic, float(np.clip(simulated, 2 * tail, 2 * tail * len(self.estimate))))

    def joint_test(self, most_dof: float) -> TestResult:
        """Wald's test that all the quantities are zero, with the correction of Rao and Scott.

        The statistic is the root of F. Its denominator has up to ``most_dof`` degrees of freedom.
        """
        if (
            self.is_centred and len(self.estimate) == 1 and self.error[0] > 0
        ):  # it is to agree with the interval
            statistic, bias = abs(self.estimate[0]) / self.error[0], self._departures[0]
            return TestResult(float(statistic), float(folded_tail(statistic, self.dof, bias)))
        root = self.contrast @ self.uncertainty.shape.get()[:, self.place].T
        shape = root @ root.T
        scale = np.sqrt(shape.diagonal().clip(1e-300))
        spectrum, vectors = np.linalg.eigh(shape / scale / scale[:, None])
        live = spectrum > 1e-12 * spectrum[-1]
        whitener = vectors[:, live] / np.sqrt(spectrum[live]) / scale[:, None]
        errors = whitener.T @ (self.contrast @ self.factor.T)
        if not (total := np.vdot(errors, errors)) > 0:
            return TestResult(np.inf, 0.0) if self.centre.any() else TestResult(0.0, 1.0)
        # Satterthwaite's count of the directions, less what estimating their variances makes of it.
        squares = (np.square(errors @ errors.T).sum() / total**2 - 1 / self.dof) / (1 + 1 / self.dof)
        count = float(np.clip(1 / max(squares, 1e-300), 1, live.sum()))
        ratio = np.square(self.centre @ whitener).sum() / total
        dof = max(min(count * self.dof, most_dof), self.dof)
        p_value = special.fdtrc(count, dof, ratio) if dof < np.inf else special.chdtrc(count, count * ratio)
        return TestResult(float(np.sqrt(ratio)), float(p_value))
