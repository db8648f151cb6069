"""Bands, intervals and tests, written once on an estimate and draws of its error."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from slopewise.limits import fraction, one_of

N_PATHS = 2_000
MOST_POSITIONS = 1_024  # at which the maximum over a curve is simulated


class Band(NamedTuple):
    """A slope with its confidence band. For covariates, ``grid`` holds their names."""

    grid: np.ndarray
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Interval(NamedTuple):
    """An estimate with its confidence interval."""

    estimate: Any
    lower: Any
    upper: Any


class TestResult(NamedTuple):
    statistic: float
    p_value: float


@cache
def _normals() -> np.ndarray:
    """Fixed, so that asking twice gives the same band."""
    return np.random.default_rng(0).standard_normal((256, N_PATHS))


def _critical(tail: float, dof: float) -> float:
    """The value that Student's t exceeds with probability ``tail``."""
    return float(-special.stdtrit(dof, tail) if dof < np.inf else -special.ndtri(tail))


@dataclass(frozen=True, eq=False)
class Draws:
    """Quantities with their uncertainty.

    Intervals are built around ``centre``, a less smoothed fit than ``estimate``. The quantities' errors are
    ``deviations @ readout.T``: either bootstrap ``replicas``, or else only vectors with the right covariance.
    """

    estimate: np.ndarray
    centre: np.ndarray
    deviations: np.ndarray
    dof: float
    replicas: bool
    readout: Any = None

    def of(self, place: slice, readout: Any, constant: Any = 0.0) -> Self:
        """The quantities ``readout @ coefficients[place] + constant``."""
        estimate, centre = (readout @ values[place] + constant for values in (self.estimate, self.centre))
        return replace(
            self, estimate=estimate, centre=centre, deviations=self.deviations[:, place], readout=readout
        )

    @cached_property
    def _factor(self) -> np.ndarray:
        """A root of the coefficients' covariance, with no more rows than it needs."""
        centred = (self.deviations - self.deviations.mean(0)) / np.sqrt(len(self.deviations))
        if len(centred) <= len(_normals()):
            return centred
        factor: Any = np.linalg.qr(centred, mode="r")
        return factor * np.where(np.diag(factor) < 0, -1, 1)[:, None]

    def _in_slabs(self, function: Any, deviations: np.ndarray) -> np.ndarray:
        size = max(1_000_000 // len(deviations), 1)
        if len(self.estimate) <= size:
            return function(self.readout @ deviations.T)
        parts = (self.readout[start : start + size] for start in range(0, len(self.estimate), size))
        return np.concatenate([function(part @ deviations.T) for part in parts], axis=-1)

    @cached_property
    def error(self) -> np.ndarray:
        return self._in_slabs(lambda values: np.sqrt(np.einsum("ij,ij->i", values, values)), self._factor)

    def _paths(self, factor: np.ndarray) -> np.ndarray:
        """Gaussian draws, one a column, whose covariance is ``factor @ factor.T``."""
        size = factor.shape[1]
        wide = size > len(_normals())
        return factor @ (
            np.random.default_rng(0).standard_normal((size, N_PATHS)) if wide else _normals()[:size]
        )

    @cached_property
    def _maxima(self) -> np.ndarray:
        """Draws of the largest standardised error among the quantities."""
        live = np.flatnonzero(self.error > 0)
        live = live[np.linspace(0, len(live) - 1, min(len(live), MOST_POSITIONS)).round().astype(int)]
        paths = self._paths(self.readout[live] @ self._factor.T / self.error[live, None])
        return np.abs(paths, out=paths).max(0, initial=0)

    def limits(
        self, level: float, simultaneous: bool = False, method: str = "se"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper limits. They always hold the estimate."""
        tail = (1 - fraction("level", level)) / 2
        one_of("method", method, "se", "quantile")
        pointwise = tail
        if simultaneous and len(self.estimate) > 1:
            pointwise = min(tail, special.ndtr(-np.quantile(self._maxima, level)))
            if tail * N_PATHS < 1:  # beyond the simulation's reach, Bonferroni's bound takes over
                pointwise = min(pointwise, tail / len(self.estimate))
        above = _critical(pointwise, self.dof) * self.error
        below = -above
        if method == "quantile":
            # The draws give the shape at the pointwise level, and are stretched as Gaussian ones would be.
            draws = self.deviations if self.replicas else self._paths(self._factor.T).T
            ends = self._in_slabs(lambda values: np.quantile(values, [tail, 1 - tail], axis=1), draws)
            below, above = ends * _critical(pointwise, self.dof) / _critical(tail, np.inf)
        return np.minimum(self.centre + below, self.estimate), np.maximum(self.centre + above, self.estimate)

    def test(self) -> TestResult:
        """Whether all the quantities are zero, by the statistic of the simultaneous band."""
        away = self.centre != 0
        with np.errstate(divide="ignore"):
            statistic = float((abs(self.centre[away]) / self.error[away]).max(initial=0))
        tail = special.stdtr(self.dof, -statistic) if self.dof < np.inf else special.ndtr(-statistic)
        simulated = (1 + np.sum(self._maxima >= -special.ndtri(tail))) / (1 + N_PATHS)
        # The p-value lies between that of the one best point and Bonferroni's bound.
        return TestResult(statistic, float(np.clip(simulated, 2 * tail, 2 * tail * len(self.estimate))))


def next_value_limits(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Limits that one more of these exchangeable values falls below with chances ``low`` and ``high``.

    They are order statistics. Further out than there are values for, Student's t takes over.
    """
    count = len(values)
    if count < 3:
        raise ValueError(f"this needs at least 3 rows; the model has {count}")
    lower, upper = np.quantile(values, [low, high], method="weibull")
    spread = values.std(ddof=1) * np.sqrt(1 + 1 / count)
    if low * (count + 1) < 1:
        lower = min(lower, values.mean() - _critical(low, count - 1) * spread)
    if (1 - high) * (count + 1) < 1:
        upper = max(upper, values.mean() + _critical(1 - high, count - 1) * spread)
    return float(lower), float(upper)
