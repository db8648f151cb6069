"""Pictures of a model's errors. Each function draws on the Axes that it is given, or on a new one."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import stats

from slopewise.display.plots import BLUE, ORANGE, axes, legend_above, open_frame


def _points(ax: Axes, x: np.ndarray, y: np.ndarray, outlier: ArrayLike | None) -> None:
    is_flagged = np.zeros(len(x), dtype=bool) if outlier is None else np.asarray(outlier, dtype=bool)
    alpha = 0.7 if len(x) < 500 else 0.3
    ax.scatter(x[~is_flagged], y[~is_flagged], s=14, color=BLUE, alpha=alpha, linewidths=0)
    if is_flagged.any():
        ax.scatter(x[is_flagged], y[is_flagged], s=26, color=ORANGE, marker="x", label="flagged")
        legend_above(ax)
    open_frame(ax)


def predictions(
    observed: ArrayLike, predicted: ArrayLike, ax: Axes | None = None, outlier: ArrayLike | None = None
) -> Axes:
    """Predicted against observed responses, with the line on which they would agree."""
    ax, observed = axes(ax), np.asarray(observed)
    _points(ax, observed, np.asarray(predicted), outlier)
    middle = float(np.nanmedian(observed))
    ax.axline((middle, middle), slope=1, color="0.45", linewidth=0.8)
    ax.set(xlabel="observed", ylabel="predicted")
    return ax


def residuals(
    against: ArrayLike, residual: ArrayLike, ax: Axes | None = None, outlier: ArrayLike | None = None
) -> Axes:
    """Residuals ``against`` anything of their rows: predictions, leverages, or times."""
    ax = axes(ax)
    _points(ax, np.asarray(against), np.asarray(residual), outlier)
    ax.axhline(0, color="0.45", linewidth=0.8)
    ax.set(ylabel="residual")
    return ax


def distribution(values: np.ndarray, ax: Axes | None = None) -> Axes:
    """A histogram of residuals, under the normal curve of their mean and spread."""
    ax = axes(ax)
    _, edges, _ = ax.hist(
        values, int(np.clip(np.sqrt(len(values)), 6, 40)), density=True, color=BLUE, alpha=0.5
    )
    places = np.linspace(edges[0], edges[-1], 200)
    ax.plot(places, stats.norm.pdf(places, values.mean(), values.std() or 1), color="0.2", label="normal")
    ax.set(xlabel="left-out residual, scaled to the noise", ylabel="density")
    legend_above(ax)
    open_frame(ax)
    return ax
