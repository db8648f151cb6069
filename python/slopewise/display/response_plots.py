"""Pictures of a fit whose response is a curve."""

import re
from os.path import commonprefix
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from slopewise.display import names
from slopewise.display.plots import BLUE, axes, banded, legend_above, legend_beside, open_frame, plain
from slopewise.estimators.response import FunctionalResponseRegressor
from slopewise.responses.slopes import INTERCEPT, Slope
from slopewise.terms.base import Section

MOST_PANELS = 8  # of one term's levels, which otherwise share a panel
MOST_NAMED, MOST_LINES = 12, 200
MOST_PIXELS = 400  # along each side of a heat map
SHOWN = {"the best": 0.0, "a middling": 0.5, "a poor": 0.9, "the worst": 1.0}  # by the rank of their errors


def title_of(model: FunctionalResponseRegressor) -> str:
    """What the names of the response's columns share."""
    own = names.response_names(model)
    return (own[0] if len(own) == 1 else re.sub(r"[\W\d_]+$", "", commonprefix(own))) or "the response"


def _frame(ax: Axes, model: FunctionalResponseRegressor, height: str, title: str) -> None:
    ax.set(xlabel=plain(names.position(model, title_of(model))[0]), ylabel=plain(height), title=plain(title))
    ax.margins(x=0, y=0.08)
    open_frame(ax)


def _curve(ax: Axes, model: FunctionalResponseRegressor, slope: Slope, level: float) -> None:
    results, label = model._results(), str(slope.positions[0])
    point, whole = (results.band(slope, level, own) for own in (False, True))
    if is_effect := slope.name != INTERCEPT:
        ax.axhline(0, color="0.45", linewidth=0.8, zorder=1)
    banded(ax, results.predictor.response.grid, (point, whole), level, marks=is_effect)
    height = "difference from the first level" if "=" in label else "effect of one more unit"
    _frame(
        ax,
        model,
        height if is_effect else title_of(model),
        f"{label} → {title_of(model)}" if is_effect else label,
    )
    legend_above(ax)


def _curves(ax: Axes, model: FunctionalResponseRegressor, slope: Slope) -> None:
    step = 1 + len(slope.positions) // MOST_LINES
    labels, curves = slope.positions[::step], model._results().estimate(slope)[::step]
    ax.axhline(0, color="0.45", linewidth=0.8, zorder=1)
    if len(labels) > MOST_NAMED:
        ax.plot(slope.times, curves.T, color=BLUE, alpha=0.3, linewidth=0.8)
    else:
        ax.set_prop_cycle(
            color=plt.colormaps["tab10" if len(labels) <= 10 else "tab20"](np.arange(len(labels)))
        )
        # A label that starts with an underscore would be left out of the legend.
        ax.plot(slope.times, curves.T, linewidth=1.2, label=[f" {plain(own)}" for own in labels])
        legend_beside(ax, "")
    _frame(ax, model, "effect", f"{slope.name} → {title_of(model)}")


def _thinned(positions: np.ndarray) -> np.ndarray:
    return positions[:: 1 + len(positions) // MOST_PIXELS]


def _surface(ax: Axes, model: FunctionalResponseRegressor, asked: Section, title: str, level: float) -> None:
    results = model._results()
    term = results.predictor.design.find(asked)[0]
    grids = term.positions, results.predictor.response.grid.points
    assert term.axis
    at = _thinned(grids[0][term.axis.weights > 0]), _thinned(grids[1])
    band = results.band(slope := results.find(asked, at), level, True)
    values = np.ma.masked_array(band.estimate, False if slope.ruled_out is None else slope.ruled_out)
    image = ax.pcolormesh(
        slope.times, slope.positions, values, cmap="RdBu_r", norm=CenteredNorm(), rasterized=True
    )
    ax.figure.colorbar(image, ax=ax, label="slope" if term.curve and asked.value is None else "effect")
    if band.signs.any() and min(band.signs.shape) > 1:
        ax.contour(slope.times, slope.positions, abs(band.signs), [0.5], colors="k", linewidths=1)
    outlined = "outlined" if band.signs.any() else "nowhere"
    height = names.position(model, term.name)[0] if term.curve else term.name
    _frame(ax, model, f"{height}, of {term.name}" if term.name not in height else height, "")
    ax.margins(0)
    ax.set_title(
        plain(f"{title} → {title_of(model)}\ndiffers from zero at {100 * level:g}%: {outlined}"),
        fontsize="medium",
    )


def panels(model: FunctionalResponseRegressor, asked: Section) -> dict[str, Section]:
    """What gets a panel of its own, by its title."""
    terms = [term for term in model._results().predictor.design.terms if asked.term in (None, term.name)]
    if asked.given or not terms:
        return {", ".join(str(own) for own in asked if own is not None): asked}
    found: dict[str, Section] = {}
    for term in terms:
        is_listed = 0 < len(term.labels) <= MOST_PANELS and not term.is_random
        found |= {label: Section(label) for label in term.labels} if is_listed else term.sections
    return found


def panel(ax: Axes, model: FunctionalResponseRegressor, title: str, asked: Section, level: float) -> None:
    results = model._results()
    slope, random = results.find(asked, None), results.predictor.design.random
    if slope.term:
        _surface(ax, model, asked, title, level)
    elif slope.is_one_curve and not (random and random.name == slope.name):
        _curve(ax, model, slope, level)
    else:
        _curves(ax, model, slope)


def effects(model: FunctionalResponseRegressor, asked: Section, level: float, ax: Axes | None) -> Axes:
    each = panels(model, asked)
    if ax or len(each) == 1:
        title, asked = each.popitem() if len(each) == 1 else (asked.term or "", asked)
        panel(ax := axes(ax), model, title, asked, level)
        return ax
    n_rows = -(-len(each) // 2)
    figure: Figure = plt.figure(figsize=(13, 3.7 * n_rows), layout="constrained")
    for place, (title, own) in enumerate(each.items(), 1):
        panel(figure.add_subplot(n_rows, 2, place), model, title, own, level)
    return figure.axes[0]


def predictions(
    model: FunctionalResponseRegressor,
    X: Any,
    y: Any,
    level: float,
    ax: Axes | None,
    figure: Figure | None = None,
) -> Axes:
    """A figure has curves from the best predicted to the worst. One Axes has the middle one."""
    predicted, limits = model.predict(X), model.predict_interval(X, level, simultaneous=True)
    observed, grid = model._observed(y, len(predicted)), model.response_grid_
    errors = np.ma.masked_invalid((observed - predicted) ** 2).mean(1)
    order, each, shown = np.argsort(errors)[: errors.count()], [ax], {"a middling": 0.5}
    if not ax:
        figure = figure or plt.figure(figsize=(10, 6.4), layout="constrained")
        each, shown = list(figure.subplots(2, 2, sharex=True, sharey=True).flat), SHOWN
    for own, (rank, share) in zip(each, shown.items(), strict=True):
        assert own
        row = order[round(share * (len(order) - 1))]
        own.fill_between(
            grid, *limits[row].T, color=BLUE, alpha=0.15, lw=0, label=f"{100 * level:g}% of whole curves"
        )
        own.plot(grid, predicted[row], color=BLUE, label="predicted")
        own.plot(
            grid,
            observed[row],
            ".-" if np.isnan(observed[row]).any() else "-",
            color="0.15",
            lw=1,
            ms=3,
            label="observed",
        )
        _frame(own, model, title_of(model), f"row {row}: {rank} prediction")
        if not ax:
            own.label_outer()
    first = each[0]
    assert first
    if figure:
        figure.legend(*first.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    else:
        legend_above(first)
    return first
