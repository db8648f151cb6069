"""Pictures of a fit. Each function draws on the Axes that it is given, or on a new one, and returns it."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from slopewise.data.grids import Grid
from slopewise.display import names
from slopewise.estimators.linear import LinearEstimator
from slopewise.inference.intervals import Band
from slopewise.terms.base import Section

BLUE, ORANGE = "#1f5fa8", "#d9730d"
MOST_NAMED = 40  # levels


def axes(ax: Axes | None) -> Axes:
    return ax or plt.subplots(figsize=(7, 4.2), layout="constrained")[1]


def plain(text: object) -> str:
    """Users' names are text, not matplotlib's mathematics."""
    return str(text).replace("$", r"\$")


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def legend_above(ax: Axes) -> None:
    """In one line over the plot, where it covers nothing. A title moves up for it."""
    ax.legend(
        frameon=False,
        fontsize="small",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=5,
        borderaxespad=0,
        columnspacing=1.2,
    )
    ax.set_title(ax.get_title(), pad=22)


def legend_beside(ax: Axes, title: str) -> None:
    ax.legend(frameon=False, fontsize="small", title=title, loc="upper left", bbox_to_anchor=(1, 1))


def label(ax: Axes, model: LinearEstimator, asked: Section, response: object) -> None:
    term = model._fitted().design.find(asked.term)[0]
    name = term.name
    (along, unit), target = names.position(model, name), names.target(model, response)
    ax.axhline(0, color="0.45", linewidth=0.8, zorder=1)
    height = f"{'slope' if asked.value is None else 'effect'}, per {unit}"
    if not term.curve:
        along, height = name, "effect, from its mean"
    if asked.by is not None:
        name += f", {asked.by}" + ("" if asked.versus is None else f" less {asked.versus}")
    if asked.value is not None:
        name += f" at {asked.value:g} against " + (
            "its mean" if asked.reference is None else f"{asked.reference:g}"
        )
    title = "" if (name, target) == ("curve", "the response") else f"{name} → {target}"
    ax.set(xlabel=plain(along), ylabel=plain(height), title=plain(title))
    ax.margins(x=0)
    open_frame(ax)


def holes_of(model: LinearEstimator, term: str | None) -> np.ndarray:
    """The middle of each."""
    axis = model._fitted().design.find(term)[0].axis
    return np.reshape(axis.holes if axis else (), (-1, 2)).mean(1)


def broken(band: Band, holes: np.ndarray) -> Band:
    """With no value in each hole, so that no line crosses it."""
    grid = np.r_[band.grid, holes] if len(holes) else band.grid
    order = np.argsort(grid)
    return Band(grid[order], *(np.r_[own, holes * np.nan][order] for own in band[1:]))


def banded(ax: Axes, axis: Grid, bands: tuple[Band, Band], level: float, marks: bool = True) -> None:
    """An estimate in its pointwise and simultaneous bands. It ``marks`` where the second leaves out zero."""
    point, whole = (broken(band, np.reshape(axis.holes, (-1, 2)).mean(1)) for band in bands)
    for band, alpha, name in ((whole, 0.15, "simultaneous"), (point, 0.3, "pointwise")):
        title = f"{100 * level:g}% {name}"
        ax.fill_between(band.grid, band.lower, band.upper, color=BLUE, alpha=alpha, lw=0, label=title)
    ax.plot(point.grid, point.estimate, color=BLUE, label="estimate")
    if marks and (stretches := axis.stretches(bands[1].signs, join_ends=False)):
        starts, stops = np.clip(stretches, point.grid[0], point.grid[-1]).T
        heights, in_axes = np.full(len(starts), 0.015), ax.get_xaxis_transform()
        ax.hlines(heights, starts, stops, ORANGE, label="differs from zero", linewidth=4, transform=in_axes)


def slope(
    model: LinearEstimator,
    term: str | None = None,
    response: object = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **section: Any,
) -> Axes:
    """The slope with its pointwise and simultaneous bands; stretches that differ from zero are marked.

    ``section`` may hold ``by``, ``versus``, ``value`` and ``reference``, as for ``band``.
    """
    point, whole = (
        model.band(level, simultaneous=own, term=term, response=response, **section) for own in (False, True)
    )
    ax, percent = axes(ax), f"{100 * level:g}%"
    if point.grid.dtype.kind == "U" and len(point.grid) > MOST_NAMED:
        order, ranks = np.argsort(point.estimate), np.arange(1, len(point.grid) + 1)
        ax.fill_between(
            ranks, point.lower[order], point.upper[order], step="mid", color=BLUE, alpha=0.3, lw=0
        )
        ax.plot(ranks, point.estimate[order], color=BLUE)
        ax.axhline(0, color="0.45", linewidth=0.8)
        ax.set(
            xlabel=plain(f"{term or 'levels'}, in the order of their effects"),
            ylabel=f"effect, with its {percent} interval",
        )
        ax.margins(x=0)
        open_frame(ax)
        return ax
    if point.grid.dtype.kind == "U":
        errors = [point.estimate - point.lower, point.upper - point.estimate]
        ax.errorbar(point.estimate, [plain(name) for name in point.grid], xerr=errors, fmt="o", color=BLUE)
        ax.axvline(0, color="0.45", linewidth=0.8)
        ax.set_ylim(len(point.grid) - 0.5, -0.5)
        ax.set(xlabel=f"effect, with its {percent} interval")
        return ax
    own = model._fitted().design.find(term)[0]
    assert own.axis
    banded(ax, own.axis, (point, whole), level, marks=bool(own.curve))
    label(ax, model, Section(term, **section), response)
    ax.margins(y=0.08)
    legend_above(ax)
    return ax


def curves(model: LinearEstimator, term: str | None = None, ax: Axes | None = None) -> Axes:
    """The mean training curve as the model sees it, and one standard deviation on each side."""
    results = model._linear_results()
    own = results.design.find(term)[0]
    if not (own.curve and own.axis):
        raise ValueError(f"term {own.name!r} is not a curve")
    ax, (mean, spread) = axes(ax), np.where(own.axis.weights > 0, results.profiles.get()[own.name], np.nan)
    band = broken(Band(own.axis.points, mean, mean - spread, mean + spread), holes_of(model, term))
    ax.fill_between(band.grid, band.lower, band.upper, color="0.5", alpha=0.3, lw=0)
    ax.plot(band.grid, band.estimate, color="0.2", linewidth=1)
    name = f"{own.name}, preprocessed" if own.steps else own.name
    ax.set(xlabel=plain(names.position(model, own.name)[0]), ylabel=plain(f"{name}\n(mean ± SD)"))
    ax.margins(x=0)
    open_frame(ax)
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
        label(ax, model, Section(term), response)
        ax.set(xlabel="rows seen")
        legend_beside(ax, "position")
        return ax
    colours = plt.colormaps["viridis_r"](np.linspace(0.12, 1, len(history)))
    for i, ((count, values), colour) in enumerate(zip(history.items(), colours, strict=True)):
        named = i % (1 + len(history) // 9) == 0 or i == len(history) - 1
        ax.plot(grid, values, color=colour, label=f"{count:,}" if named else None)
    label(ax, model, Section(term), response)
    legend_beside(ax, "rows seen")
    return ax
