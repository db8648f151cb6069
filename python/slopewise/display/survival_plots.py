"""Survival curves. Each function draws on the Axes that it is given, or on a new one."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from slopewise.display import names
from slopewise.display.plots import axes, legend_beside, open_frame, plain
from slopewise.estimators.cox import FunctionalCoxRegressor

MOST_NAMED = 10  # curves


def _steps(
    model: FunctionalCoxRegressor, curves: np.ndarray, labels: list[str], title: str, ax: Axes | None
) -> Axes:
    ax, times = axes(ax), model.baseline_.times
    for label, curve in zip(labels, curves, strict=True):
        ax.step(times, curve, where="post", label=plain(f" {label}"))
    ax.set(
        xlabel=plain([*names.response_names(model), "time"][0]), ylabel="chance of survival", ylim=(0, 1.02)
    )
    ax.margins(x=0)
    open_frame(ax)
    if len(labels) <= MOST_NAMED:
        legend_beside(ax, title)
    return ax


def of_rows(model: FunctionalCoxRegressor, X: Any, strata: Any = None, ax: Axes | None = None) -> Axes:
    curves = model.predict_survival(X, model.baseline_.times, strata)
    return _steps(model, curves, list(map(str, range(len(curves)))), "row", ax)


def of_mean_row(model: FunctionalCoxRegressor, ax: Axes | None = None) -> Axes:
    """In each of the first strata; or, with none, at half and twice its hazard too."""
    baseline, strata = model.baseline_, model.baseline_.strata[:MOST_NAMED]
    if strata == [None]:
        curves = baseline.survival(np.log([0.5, 1, 2]), baseline.times, None)
        return _steps(model, curves, ["0.5", "1", "2"], "hazard ratio", ax)
    curves = baseline.survival(np.zeros(len(strata)), baseline.times, strata)
    return _steps(model, curves, list(map(str, strata)), "stratum", ax)
