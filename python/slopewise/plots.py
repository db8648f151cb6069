"""Pictures of a fit. Each function draws on the Axes that it is given, or on a new one, and returns it."""

from slopewise.display.plots import convergence, curves, slope
from slopewise.display.residual_plots import predictions, residuals

__all__ = ["convergence", "curves", "predictions", "residuals", "slope"]
