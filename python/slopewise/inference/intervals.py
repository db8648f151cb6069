"""Bands, intervals and tests, written once on estimates and a factor of their covariance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from slopewise.base.deferred import Deferred
from slopewise.base.limits import fraction, one_of
from slopewise.base.quantiles import critical_value
from slopewise.base.schema import tagged
from slopewise.terms.base import Contrast

N_PATHS = 2_000
MOST_POSITIONS = 1_024  # at which the maximum over a curve is simulated
USUAL_LEVELS = (0.8, 0.9, 0.95, 0.99)


class Band(NamedTuple):
    """A slope with its confidence band. For covariates, ``grid`` holds their names."""

    grid: np.ndarray
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Interval(NamedTuple):
    """An estimate with its confidence interval."""

    estimate: float | np.ndarray
    lower: float | np.ndarray
    upper: float | np.ndarray


class TestResult(NamedTuple):
    statistic: float
    p_value: float


@cache
def _normals() -> np.ndarray:
    """Fixed, so that asking twice gives the same band."""
    return np.random.default_rng(0).standard_normal((256, N_PATHS))


def _paths(factor: np.ndarray) -> np.ndarray:
    """Gaussian draws, one a column, whose covariance is ``factor @ factor.T``."""
    size = factor.shape[1]
    if size > len(_normals()):
        return factor @ np.random.default_rng(0).standard_normal((size, N_PATHS))
    return factor @ _normals()[:size]


def _triangular(factor: np.ndarray) -> np.ndarray:
    """The one triangular matrix with the same cross-products. It tells nothing else of the factor's rows."""
    used = np.flatnonzero(factor.any(0))
    triangle = np.zeros((max(min(len(factor), len(used)), 1), factor.shape[1]))
    if len(used):
        found = np.linalg.qr(factor[:, used], mode="r")
        triangle[:, used] = found * np.where(np.diag(found) < 0, -1, 1)[:, None]
    return triangle


@tagged("uncertainty")
@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Intervals are built around ``centre``, a less smoothed fit, whose covariance is ``factor.T @ factor``.

    ``replicas`` are bootstrap draws of its error, in no telling order, where the learner makes such.
    """

    centre: np.ndarray
    factor: np.ndarray
    dof: float
    replicas: np.ndarray | None = None


class Draws(NamedTuple):
    """Vectors whose mean outer product is the covariance of ``centre``. They can give rows away."""

    centre: np.ndarray
    deviations: np.ndarray
    dof: float
    are_replicas: bool

    def _factor(self, place: slice) -> np.ndarray:
        deviations = self.deviations[:, place]
        return (deviations - deviations.mean(0)) / np.sqrt(len(deviations))

    def to_simulate(self, place: slice) -> Uncertainty:
        """Of some coefficients. Paths that mix the draws themselves change smoothly with the data."""
        factor = self._factor(place)
        return Uncertainty(
            self.centre[place], factor if len(factor) <= len(_normals()) else _triangular(factor), self.dof
        )

    def to_keep(self) -> Uncertainty:
        replicas = self.deviations[np.argsort(self.deviations.sum(1))] if self.are_replicas else None
        return Uncertainty(self.centre, _triangular(self._factor(slice(None))), self.dof, replicas)


@tagged("simulation")
@dataclass(frozen=True, eq=False)
class Simulation:
    """What Gaussian paths gave for some quantities: ``Estimates.maxima``, and ``usual_quantiles``."""

    maxima: Deferred[np.ndarray]
    quantiles: Deferred[dict[float, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Estimates:
    """Quantities with their uncertainty. Their errors are ``contrast`` times those of some coefficients."""

    estimate: np.ndarray
    centre: np.ndarray
    contrast: Contrast
    factor: np.ndarray
    dof: float
    replicas: np.ndarray | None = None
    simulation: Simulation | None = None

    @classmethod
    def of(
        cls,
        contrast: Contrast,
        coefficients: np.ndarray,
        uncertainty: Uncertainty,
        place: slice = slice(None),
        simulation: Simulation | None = None,
    ) -> Self:
        """The quantities ``contrast @ coefficients[place]``."""
        estimate, centre = contrast @ coefficients[place], contrast @ uncertainty.centre[place]
        replicas = None if uncertainty.replicas is None else uncertainty.replicas[:, place]
        return cls(
            estimate, centre, contrast, uncertainty.factor[:, place], uncertainty.dof, replicas, simulation
        )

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
        return self._in_slabs(lambda values: np.sqrt(np.einsum("ij,ij->i", values, values)), self.factor)

    def maxima(self) -> np.ndarray:
        """Draws, in order, of the largest standardised error among the quantities."""
        if self.simulation:
            return self.simulation.maxima.get()
        live = np.flatnonzero(self.error > 0)
        live = live[np.linspace(0, len(live) - 1, min(len(live), MOST_POSITIONS)).round().astype(int)]
        paths = _paths(self.contrast[live] @ self.factor.T / self.error[live, None])
        return np.sort(np.abs(paths, out=paths).max(0, initial=0))

    def _quantiles(self, levels: tuple[float, ...]) -> np.ndarray:
        """Of each quantity's error, of shape (n_levels, 2, n_quantities)."""
        errors = _paths(self.factor.T).T if self.replicas is None else self.replicas
        tails = (1 - np.array(levels)) / 2
        shares = np.column_stack([tails, 1 - tails])
        return self._in_slabs(lambda values: np.quantile(np.sort(values), shares, axis=1), errors)

    def usual_quantiles(self) -> dict[float, np.ndarray]:
        """The paths' quantiles at the usual levels, unless they would take more room than they are worth."""
        if len(self.estimate) > MOST_POSITIONS:
            return {}
        return dict(zip(USUAL_LEVELS, self._quantiles(USUAL_LEVELS), strict=True))

    def limits(
        self, level: float, simultaneous: bool = False, method: str = "se"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper limits. They always hold the estimate."""
        level = fraction("level", level)
        one_of("method", method, "se", "quantile")
        tail = pointwise = (1 - level) / 2
        if simultaneous and len(self.estimate) > 1:
            pointwise = min(tail, special.ndtr(-np.quantile(self.maxima(), level)))
            if tail * N_PATHS < 1:  # beyond the simulation's reach, Bonferroni's bound takes over
                pointwise = min(pointwise, tail / len(self.estimate))
        critical = critical_value(pointwise, self.dof)
        if method == "se":
            below, above = -critical * self.error, critical * self.error
        else:
            # The draws give the shape at the pointwise level, and are stretched as Gaussian ones would be.
            known = self.simulation.quantiles.get() if self.simulation else {}
            ends = known[level] if level in known else self._quantiles((level,))[0]
            below, above = ends * critical / critical_value(tail, np.inf)
        return np.minimum(self.centre + below, self.estimate), np.maximum(self.centre + above, self.estimate)

    def test(self) -> TestResult:
        """Whether all the quantities are zero, by the statistic of the simultaneous band."""
        away = self.centre != 0
        with np.errstate(divide="ignore"):
            statistic = float((abs(self.centre[away]) / self.error[away]).max(initial=0))
        tail = special.stdtr(self.dof, -statistic) if self.dof < np.inf else special.ndtr(-statistic)
        simulated = (1 + np.sum(self.maxima() >= -special.ndtri(tail))) / (1 + N_PATHS)
        # The p-value lies between that of the one best point and Bonferroni's bound.
        return TestResult(statistic, float(np.clip(simulated, 2 * tail, 2 * tail * len(self.estimate))))
