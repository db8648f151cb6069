"""Pictures of a fit. Each function draws on the Axes that it is given, or on a new one, and returns it."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from slopewise.estimators.linear import LinearEstimator
from slopewise.inference.intervals import Band

BLUE, ORANGE = "#1f5fa8", "#d9730d"


def axes(ax: Axes | None) -> Axes:
    return ax or plt.subplots(figsize=(7, 4.2), layout="constrained")[1]


def plain(text: object) -> str:
    """Users' names are text, not matplotlib's mathematics."""
    return str(text).replace("$", r"\$")


def _label(ax: Axes, model: LinearEstimator, term: str | None, response: object) -> None:
    name = term or next(iter(model.curves_), "")
    title = ("" if name == "curve" else name) + ("" if response is None else f" → {response}")
    ax.axhline(0, color="0.45", linewidth=0.8, zorder=1)
    ax.set(
        xlabel="position along the curve",
        ylabel="slope, per unit of position",
        title=plain(title.strip(" →")),
    )
    ax.margins(x=0)
    ax.spines[["top", "right"]].set_visible(False)


def _holes(model: LinearEstimator, term: str | None) -> np.ndarray:
    """The middle of each."""
    axis = model._fitted().design.find(term)[0].axis
    return np.reshape(axis.holes if axis else (), (-1, 2)).mean(1)


def _broken(band: Band, holes: np.ndarray) -> Band:
    """With no value in each hole, so that no line crosses it."""
    order = np.argsort(np.r_[band.grid, holes])
    return Band(np.r_[band.grid, holes][order], *(np.r_[own, holes * np.nan][order] for own in band[1:]))


def slope(
    model: LinearEstimator,
    term: str | None = None,
    response: object = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The slope with its pointwise and simultaneous bands; stretches that differ from zero are marked."""
    point, whole = (
        model.band(level, simultaneous=own, term=term, response=response) for own in (False, True)
    )
    ax, percent = axes(ax), f"{100 * level:g}%"
    if point.grid.dtype.kind == "U":
        errors = [point.estimate - point.lower, point.upper - point.estimate]
        ax.errorbar(point.estimate, [plain(name) for name in point.grid], xerr=errors, fmt="o", color=BLUE)
        ax.axvline(0, color="0.45", linewidth=0.8)
        ax.set_ylim(len(point.grid) - 0.5, -0.5)
        ax.set(xlabel=f"effect, with its {percent} interval")
        return ax
    holes = _holes(model, term)
    point, whole = _broken(point, holes), _broken(whole, holes)
    for band, alpha, name in ((whole, 0.15, "simultaneous"), (point, 0.3, "pointwise")):
        ax.fill_between(
            band.grid, band.lower, band.upper, color=BLUE, alpha=alpha, lw=0, label=f"{percent} {name}"
        )
    ax.plot(point.grid, point.estimate, color=BLUE, label="estimate")
    differs = (whole.lower > 0) | (whole.upper < 0)
    if differs.any():
        middles = (point.grid[1:] + point.grid[:-1]) / 2
        middles = np.where(np.isnan(point.estimate[1:]), point.grid[:-1], middles)
        edges = np.r_[
            point.grid[0], np.where(np.isnan(point.estimate[:-1]), point.grid[1:], middles), point.grid[-1]
        ]
        starts, stops = edges[np.flatnonzero(np.diff(differs, prepend=False, append=False))].reshape(-1, 2).T
        heights, in_axes = np.full(len(starts), 0.015), ax.get_xaxis_transform()
        ax.hlines(heights, starts, stops, ORANGE, label="differs from zero", linewidth=4, transform=in_axes)
    _label(ax, model, term, response)
    ax.margins(y=0.08)
    ax.legend(frameon=False, fontsize="small")
    return ax


def convergence(
    model: LinearEstimator,
    term: str | None = None,
    response: object = None,
    ax: Axes | None = None,
    at: ArrayLike | None = None,
) -> Axes:
    """The slope at each row count of ``history=``, light to dark; or its paths ``at`` some positions."""
    history = model.slope_history(term, response)
    if not history:
        raise ValueError("the model has no history: pass row counts, such as history=[1000, 10_000]")
    ax, grid = axes(ax), model.curves_[term or next(iter(model.curves_))]
    if at is not None:
        for point in abs(grid - np.reshape(at, (-1, 1))).argmin(1):
            ax.plot(
                list(history),
                [values[point] for values in history.values()],
                ".-",
                label=f"{grid[point]:.4g}",
            )
        _label(ax, model, term, response)
        ax.set(xlabel="rows seen")
        ax.legend(frameon=False, fontsize="small", title="position")
        return ax
    colours = plt.colormaps["viridis_r"](np.linspace(0.12, 1, len(history)))
    for i, ((count, values), colour) in enumerate(zip(history.items(), colours, strict=True)):
        named = i % (1 + len(history) // 9) == 0 or i == len(history) - 1
        ax.plot(grid, values, color=colour, label=f"{count:,}" if named else None)
    _label(ax, model, term, response)
    ax.legend(frameon=False, fontsize="small", title="rows seen")
    return ax


def predictions(observed: ArrayLike, predicted: ArrayLike, ax: Axes | None = None) -> Axes:
    """Predicted against observed responses, with the line on which they would agree."""
    ax, observed = axes(ax), np.asarray(observed)
    ax.scatter(observed, predicted, s=14, color=BLUE, alpha=0.7 if len(observed) < 500 else 0.3, linewidths=0)
    middle = float(np.nanmedian(observed))
    ax.axline((middle, middle), slope=1, color="0.45", linewidth=0.8)
    ax.set(xlabel="observed", ylabel="predicted")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
