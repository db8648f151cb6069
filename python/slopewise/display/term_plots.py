"""Whole figures of one term, and the panels that a nonlinear curve or one with levels needs."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slopewise.display import names, plots
from slopewise.display.plots import BLUE, axes, legend_above, legend_beside, open_frame, plain
from slopewise.estimators.linear import LinearEstimator
from slopewise.terms.base import Section, Term

EXTREME = 0.01  # of the readings, which lie beyond each end of the values that are drawn
N_VALUES = 81
MOST_LEVELS = 10  # that are drawn together


def _term(model: LinearEstimator, term: str | None) -> Term:
    return model._linear_results().design.find(term)[0]


def _values(term: Term, reference: float | None) -> tuple[np.ndarray, float]:
    low, high = term.quantiles(np.array([EXTREME, 1 - EXTREME]))
    values = np.linspace(low, high, N_VALUES)
    reference = next(iter(term.sections.values())).reference if reference is None else reference
    assert reference is not None
    return np.union1d(values, reference), reference


def exposure_response(
    model: LinearEstimator,
    term: str | None = None,
    response: object = None,
    level: float = 0.95,
    ax: Axes | None = None,
    reference: float | None = None,
    **section: Any,
) -> Axes:
    """The effect of holding a whole nonlinear curve at each value, with a pointwise band.

    Under a link it is drawn as a ratio.
    """
    own = _term(model, term)
    values, reference = _values(own, reference)
    effect = np.array(
        model.effect(
            None, None, level, term=term, response=response, value=values, reference=reference, **section
        )
    )
    ax, ratio = axes(ax), model._fitted().family.ratio_name
    estimate, lower, upper = np.exp(effect.clip(-30, 30)) if ratio else effect
    ax.fill_between(values, lower, upper, color=BLUE, alpha=0.3, lw=0, label=f"{100 * level:g}% pointwise")
    ax.plot(values, estimate, color=BLUE, label="estimate")
    ax.axhline(float(bool(ratio)), color="0.45", linewidth=0.8, zorder=1)
    if ratio and upper.max() > 20 * lower.min():
        ax.set_yscale("log")
    title = f"all of {own.name}, against {reference:g}"
    ax.set(xlabel=plain(own.name), ylabel=f"cumulative {ratio or 'effect'}", title=plain(title))
    ax.margins(x=0)
    open_frame(ax)
    legend_above(ax)
    return ax


def surface(
    model: LinearEstimator,
    term: str | None = None,
    response: object = None,
    ax: Axes | None = None,
    reference: float | None = None,
    **section: Any,
) -> Axes:
    """F(value, t) − F(reference, t) of a nonlinear curve, as a heat map."""
    own, output = _term(model, term), model._output(response)
    values, reference = _values(own, reference)
    asked = (Section(term, value=value, reference=reference, **section) for value in values)
    heights = np.array([model._linear_results().slopes(each)[output] for each in asked])
    ax, top, (along, unit) = (
        axes(ax),
        float(np.quantile(abs(heights), 0.99)) or 1,
        names.position(model, own.name),
    )
    mesh = ax.pcolormesh(
        own.positions, values, heights, cmap="RdBu_r", vmin=-top, vmax=top, shading="gouraud"
    )
    ax.axhline(reference, color="0.45", linewidth=0.8)
    ax.figure.colorbar(
        mesh,
        cax=ax.inset_axes((1.02, 0, 0.025, 1)),
        extend="both",
        label=plain(f"effect against {reference:g}, per {unit}"),
    )
    ax.set(
        xlabel=plain(along),
        ylabel=plain(own.name),
        title=plain(f"{own.name} → {names.target(model, response)}"),
    )
    return ax


def levels(
    model: LinearEstimator,
    term: str | None = None,
    response: object = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **section: Any,
) -> Axes:
    """The slope of each level of a curve with ``by=``, with its pointwise band."""
    labels = list(dict.fromkeys(own.by for own in _term(model, term).sections.values()))
    bands = [
        model.band(level, term=term, response=response, by=own, **section) for own in labels[:MOST_LEVELS]
    ]
    ax = axes(ax)
    for label, whole in zip(labels, bands, strict=False):
        band = plots.broken(whole, plots.holes_of(model, term))
        (line,) = ax.plot(band.grid, band.estimate)
        line.set_label(plain(f" {label}"))
        ax.fill_between(
            band.grid, band.lower, band.upper, color=line.get_color(), alpha=0.4 / len(bands), lw=0
        )
    plots.label(ax, model, Section(term, **section), response)
    legend_beside(ax, "level" if len(labels) == len(bands) else f"the first {len(bands)}")
    return ax


def _of_surface(
    model: LinearEstimator, shown: Section, response: object, level: float, figure: Figure
) -> Axes:
    panels, of_level = figure.subplot_mosaic("aa;bc"), {"by": shown.by, "versus": shown.versus}
    surface(model, shown.term, response, panels["a"], shown.reference, **of_level)
    exposure_response(model, shown.term, response, level, panels["b"], shown.reference, **of_level)
    plots.slope(
        model,
        shown.term,
        response,
        level,
        panels["c"],
        value=shown.value,
        reference=shown.reference,
        **of_level,
    )
    panels["c"].set_title(panels["c"].get_title().partition(" → ")[0], pad=34)
    panels["c"].legend(
        frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0
    )
    panels["b"].set_title(panels["b"].get_title(), pad=34)
    return panels["a"]


def shown_of(term: Term, asked: Section) -> Section:
    """What was ``asked`` for; and for a nonlinear curve, a high value and a first level where none was."""
    usual = [own for own in term.sections.values() if own.value is not None and own.versus is None][1:2]
    if not usual:
        return asked
    return usual[0]._replace(**_keywords(asked))


def height_of(term: Term, asked: Section) -> float:
    """Of a figure, in inches."""
    if shown_of(term, asked).value is not None:
        return 7.5
    return 3.8 if not term.curve else 7.0 if len(term.sections) == 3 and not asked.given else 5.3


def _keywords(asked: Section) -> dict[str, Any]:
    return {name: getattr(asked, name) for name in asked.given}


def main_panel(model: LinearEstimator, asked: Section, response: object, level: float, ax: Axes) -> Axes:
    """The slope that was asked for; or else the surface, or the slopes of all levels."""
    first = next(iter(_term(model, asked.term).sections.values()))
    if first.value is not None and asked.value is None:
        return surface(
            model,
            asked.term,
            response,
            ax,
            **_keywords(asked._replace(by=first.by if asked.by is None else asked.by)),
        )
    draw = levels if first.by is not None and asked.by is None else plots.slope
    return draw(model, asked.term, response, level, ax, **_keywords(asked))


def overview(
    model: LinearEstimator, asked: Section, response: object, level: float, figure: Figure | None = None
) -> Axes:
    """A term's main panel, whose Axes it returns, with those that help to read it."""
    term, name = _term(model, asked.term), asked.term
    shown = shown_of(term, asked)
    # So that a refusal leaves no empty figure behind.
    model.band(
        level,
        term=name,
        response=response,
        **_keywords(shown if shown.given else next(iter(term.sections.values()))),
    )
    figure = figure or plt.figure(figsize=(8, height_of(term, asked)), layout="constrained")
    if not term.curve:
        return plots.slope(model, name, response, level, figure.subplots())
    if shown.value is not None:
        return _of_surface(model, shown, response, level, figure)
    differences = [own for own in term.sections.values() if own.versus is not None and not shown.given]
    ratios = (5, 5, 2) if len(differences) == 1 else (5, 2)
    *above, below = figure.subplots(len(ratios), sharex=True, height_ratios=ratios)
    plots.curves(model, name, below)
    main_panel(model, asked, response, level, above[0]).set_xlabel("")
    if len(differences) == 1:
        main_panel(model, differences[0], response, level, above[1]).set_xlabel("")
    figure.align_ylabels()
    return above[0]
