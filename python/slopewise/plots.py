"""Pictures of a fit. Each function draws on the Axes that it is given, or on a new one, and returns it."""

from slopewise.display.plots import convergence, predictions, slope

__all__ = ["convergence", "predictions", "slope"]
