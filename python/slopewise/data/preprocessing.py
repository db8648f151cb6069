"""Corrections that spectroscopists apply to each curve before a fit."""

import math
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from slopewise.base.limits import number
from slopewise.base.schema import tagged

# Instruments round the positions that they report: steps this close to their mean count as even.
_EVEN = 0.02


class CurveTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A step that treats each curve by itself. Its ``title`` is for summaries."""

    grid: ArrayLike | None

    @property
    def title(self) -> str:
        return type(self).__name__

    def apply(self, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """Transform curves of shape (n_curves, n_points) that have no gaps."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Check the curves, of shape (n_curves, n_points), against the grid and the parameters."""
        values = validate_data(self, X, dtype=np.float64, ensure_min_features=2)
        self.apply(values[:1], self._positions())
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The transformed curves, of shape (n_curves, n_points)."""
        check_is_fitted(self)
        return self.apply(validate_data(self, X, dtype=np.float64, reset=False), self._positions())

    def _positions(self) -> np.ndarray:
        points = self.n_features_in_
        grid = np.linspace(0, 1, points) if self.grid is None else np.asarray(self.grid, dtype=float)
        if grid.shape != (points,):
            raise ValueError(f"the grid has shape {grid.shape}, but the curves have {points} points")
        steps = np.diff(grid)
        if not (np.isfinite(grid).all() and ((steps > 0).all() or (steps < 0).all())):
            raise ValueError("the grid must be finite, and strictly increasing or decreasing")
        return grid


def _shares(grid: np.ndarray, step: str) -> np.ndarray:
    """Of the grid, that is nearest to each point."""
    if len(grid) < 2:
        raise ValueError(f"{step} needs curves of at least 2 points")
    weights = np.abs(np.gradient(grid))
    return weights / weights.sum()


def _centred(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    # Taking off the first point leaves a flat curve exactly zero, with no rounding error to scale up.
    centred = values - values[:, :1]
    return centred - (centred @ shares)[:, None]


@tagged("preprocess.standard_normal_variate")
class StandardNormalVariate(CurveTransformer):
    """Centre each curve and scale it to unit standard deviation, which removes offset and scatter.

    Each point weighs the stretch of the grid that is nearest to it, so a densely sampled region counts for no
    more than its length. On an even grid this is the usual ``(x - x.mean()) / x.std(ddof=1)``. A flat curve
    becomes zero.

    Parameters
    ----------
    grid : array-like of shape (n_points,), optional
        The positions of the columns; evenly spaced by default. In a ``Curve``, that term's grid is used.
    power : float, default=1
        Of the standard deviation that divides the curve. A half suits spectra whose spread comes partly
        from scatter and partly from the substance.

    Examples
    --------
    >>> StandardNormalVariate().fit_transform([[1, 2, 3], [10, 30, 50]]).round(6) + 0
    array([[-1.,  0.,  1.],
           [-1.,  0.,  1.]])
    """

    def __init__(self, grid: ArrayLike | None = None, power: float = 1.0) -> None:
        self.grid = grid
        self.power = power

    @property
    def title(self) -> str:
        return "standard normal variate" + (f", at power {self.power:g}" if self.power != 1 else "")

    def apply(self, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """Transform curves of shape (n_curves, n_points) that have no gaps."""
        weights = _shares(grid, "the standard normal variate")
        centred = _centred(values, weights)
        spread = np.sqrt(centred**2 @ weights / (1 - weights @ weights))
        return centred / np.where(spread == 0, 1, spread)[:, None] ** number("power", self.power, 0)


@tagged("preprocess.multiplicative_scatter_correction")
class MultiplicativeScatterCorrection(CurveTransformer):
    """Regress each curve on a reference, and undo the offset and the gain that this finds.

    Parameters
    ----------
    reference : array-like of shape (n_points,), optional
        By default the mean of the training curves. In a ``Curve``, it is of the points in the domain.
    grid : array-like of shape (n_points,), optional
        As for ``StandardNormalVariate``.

    Examples
    --------
    >>> MultiplicativeScatterCorrection([1, 2, 4]).fit_transform([[12, 14, 18]]).round(6)
    array([[1., 2., 4.]])
    """

    title = "multiplicative scatter correction"

    def __init__(self, reference: ArrayLike | None = None, grid: ArrayLike | None = None) -> None:
        self.reference = reference
        self.grid = grid

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Take the mean of the curves, of shape (n_curves, n_points), if no reference was given."""
        self.mean_ = validate_data(self, X, dtype=np.float64, ensure_min_features=2).mean(0)
        return super().fit(X)

    @property
    def _reference(self) -> np.ndarray:
        return self.mean_ if self.reference is None else np.asarray(self.reference, dtype=float)

    def gains(self, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """Each curve's slope on the reference."""
        if self._reference.shape != grid.shape:
            raise ValueError(
                f"the reference has {self._reference.size} points, but the curves have {len(grid)}"
            )
        shares = _shares(grid, self.title)
        (reference,) = _centred(self._reference[None], shares)
        return _centred(values, shares) @ (shares * reference) / (shares @ reference**2 or 1)

    def apply(self, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """Transform curves of shape (n_curves, n_points) that have no gaps."""
        gains, shares = self.gains(values, grid), _shares(grid, self.title)
        return _centred(values, shares) / np.where(gains == 0, 1, gains)[:, None] + shares @ self._reference


@tagged("preprocess.savitzky_golay")
class SavitzkyGolay(CurveTransformer):
    """Smooth or differentiate each curve by fitting a polynomial in a moving window.

    Derivatives are per unit of the grid. An even grid goes through SciPy's filter; on an uneven one, each
    window's polynomial is fitted at the true positions.

    Parameters
    ----------
    window : int, default=11
        The number of points in a window; odd.
    degree : int, default=2
        The degree of the polynomial; less than ``window``.
    derivative : int, default=0
        The order of the derivative; at most ``degree``. 0 only smooths.
    grid : array-like of shape (n_points,), optional
        The positions of the columns; spread over [0, 1] by default. In a ``Curve``, that term's grid is used.

    Examples
    --------
    >>> SavitzkyGolay(window=3, derivative=1, grid=[1, 2, 4, 8]).fit_transform([[1, 4, 16, 64]])
    array([[ 2.,  4.,  8., 16.]])
    """

    def __init__(
        self, window: int = 11, degree: int = 2, derivative: int = 0, grid: ArrayLike | None = None
    ) -> None:
        self.window = window
        self.degree = degree
        self.derivative = derivative
        self.grid = grid

    @property
    def title(self) -> str:
        what = f"derivative {self.derivative}" if self.derivative else "smoothing"
        return f"Savitzky-Golay {what} over {self.window} points"

    def apply(self, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """Transform curves of shape (n_curves, n_points) that have no gaps."""
        self._check(len(grid))
        step = (grid[-1] - grid[0]) / (len(grid) - 1)
        if np.abs(np.diff(grid) / step - 1).max() > _EVEN or not len(values):
            return self._apply_unevenly(values, grid)
        from scipy.signal import savgol_filter

        # With a large step as its delta, SciPy loses the tiny weights to rounding.
        in_steps = savgol_filter(values, self.window, self.degree, deriv=self.derivative, axis=1)
        return np.asarray(in_steps / step**self.derivative)

    def _apply_unevenly(self, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
        points = np.arange(len(grid))
        starts = (points - self.window // 2).clip(0, len(grid) - self.window)
        windows = starts[:, None] + np.arange(self.window)
        offsets = grid[windows] - grid[:, None]
        reach = np.abs(offsets).max(axis=1, keepdims=True)
        fits = np.linalg.pinv(np.polynomial.polynomial.polyvander(offsets / reach, self.degree))
        taps = fits[:, self.derivative] * math.factorial(self.derivative) / reach**self.derivative
        result = np.zeros(values.shape)
        for columns, tap in zip(windows.T, taps.T, strict=True):
            result += values[:, columns] * tap
        return result

    def _check(self, points: int) -> None:
        settings = f"window={self.window!r}, degree={self.degree!r}, derivative={self.derivative!r}"
        if not all(isinstance(value, Integral) for value in (self.window, self.degree, self.derivative)):
            raise ValueError(f"Savitzky-Golay needs whole numbers; got {settings}")
        if self.window < 3 or self.window % 2 == 0 or not 0 <= self.derivative <= self.degree < self.window:
            raise ValueError(
                "Savitzky-Golay needs an odd window of 3 or more, and 0 <= derivative <= degree < window; "
                f"got {settings}"
            )
        if self.window > points:
            raise ValueError(f"the window has {self.window} points, but the curves have only {points}")
