"""Pictures of a fit. Each function draws on the Axes that it is given, or on a new one, and returns it."""

from slopewise.display.plots import convergence, curves, slope
from slopewise.display.residual_plots import predictions, residuals
from slopewise.display.term_plots import exposure_response, levels, surface

__all__ = [
    "exposure_response",
    "levels",
    "surface",
    "convergence",
    "curves",
    "predictions",
    "residuals",
    "slope",
]
