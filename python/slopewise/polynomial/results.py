"""A fitted polynomial model, which together with its linear fit serves every answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.base.quantiles import next_value_limits
from slopewise.base.schema import tagged
from slopewise.data.sources import Source
from slopewise.data.validity import refuse_first
from slopewise.inference.results import Results
from slopewise.polynomial.fit import Fit
from slopewise.polynomial.settings import Settings
from slopewise.terms.design import Design

# The linear fit to the same rows, which is not solved unless it is needed.
Linear = Callable[[], Results]


@tagged("results.polynomial")
@dataclass(frozen=True, eq=False)
class PolynomialResults:
    """``fit`` stands for ``n_averaged`` polynomials. ``exposure`` says why it gives rows away, if it does.

    ``residuals`` are out of sample, and in order. ``mean`` is that of the features.
    """

    design: Design
    settings: Settings
    n_rows: int
    fit: Fit
    n_averaged: int
    method: str
    exposure: str | None
    residuals: Deferred[np.ndarray]
    effective_dimension: Deferred[float]
    linearity: Deferred[tuple[float, float]]
    mean: Deferred[np.ndarray]

    def predict(self, source: Source, linear: Linear, threads: int) -> np.ndarray:
        fit, blends = self.fit, self.settings.blends
        predictions = linear().predictors(source, threads)[:, 0] if blends else np.empty(source.shape[0])
        if fit.polynomials:
            for rows, features in self.design.features(source, threads):
                with np.errstate(over="ignore", invalid="ignore"):
                    own = fit.polynomial(features, threads)
                if blends:
                    own = predictions[rows] + fit.share * fit.departures(predictions[rows], own)
                predictions[rows] = own
        refuse_first(~np.isfinite(predictions), predictions, "the prediction", "its powers overflow")
        return predictions

    def error_limits(self, level: float) -> tuple[float, float]:
        """What a new response's error lies between."""
        tail = (1 - level) / 2
        return next_value_limits(self.residuals.get(), tail, 1 - tail)
