"""Pictures of a polynomial fit. Each function draws on the Axes that it is given, or on a new one."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from slopewise.display import names
from slopewise.display.plots import BLUE, axes, open_frame, plain
from slopewise.estimators.polynomial import FunctionalPolynomialRegressor

MOST_POSITIONS = 400  # along each side of a surface


def _curve_term(model: FunctionalPolynomialRegressor, term: str | None) -> tuple[str, np.ndarray, str]:
    """The curve's name, its grid within the domain, and the start of a title."""
    name = term or next(iter(model.curves_), "")
    if name not in model.curves_:
        raise ValueError(f"term must be one of the curves {list(model.curves_)}; got {term!r}")
    grid = model._fitted().design.axes[name]
    points = np.sort(grid.points[grid.weights > 0])
    points = points if grid.periodic else points.clip(grid.start, grid.stop)
    return name, points, "" if name == "curve" else f"{plain(name)}: "


def curve(model: FunctionalPolynomialRegressor, term: str | None = None, ax: Axes | None = None) -> Axes:
    """The slope at the mean curve: what a small rise at each position adds to the prediction there."""
    name, points, title = _curve_term(model, term)
    ax = axes(ax)
    ax.axhline(0, color="0.45", linewidth=0.8)
    ax.plot(points, model.component(1, name, points, about="mean"), color=BLUE)
    ax.set(
        xlabel=plain(names.position(model, name)[0]), ylabel="slope", title=f"{title}slope at the mean curve"
    )
    ax.margins(x=0)
    open_frame(ax)
    return ax


def surface(model: FunctionalPolynomialRegressor, term: str | None = None, ax: Axes | None = None) -> Axes:
    """The quadratic coefficient function at the mean curve: which pairs of positions act together."""
    name, points, title = _curve_term(model, term)
    ax, points = axes(ax), points[:: 1 + len(points) // MOST_POSITIONS]
    values = np.asarray(model.component(2, name, points, about="mean"))
    reach = abs(values).max() or 1
    mesh = ax.pcolormesh(points, points, values, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="quadratic coefficient")
    along = plain(names.position(model, name)[0])
    ax.set(xlabel=along, ylabel=along, title=f"{title}quadratic surface")
    return ax


def overview(model: FunctionalPolynomialRegressor, term: str | None = None, ax: Axes | None = None) -> Axes:
    """Splits a subplot into the curve above and the surface, which it returns; if linear, only the curve."""
    if model.degree_ == 1:
        return curve(model, term, ax)
    if ax is None:
        ax = plt.subplots(figsize=(6.4, 7), layout="constrained")[1]
    if place := ax.get_subplotspec():
        rows = place.subgridspec(2, 1, height_ratios=(2, 5))
        ax.set_subplotspec(rows[1])
        above = curve(model, term, ax.figure.add_subplot(rows[0], sharex=ax))
        above.set_xlabel("")
        above.tick_params(labelbottom=False)
    return surface(model, term, ax)
