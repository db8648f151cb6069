"""A fitted polynomial model, which together with its linear fit serves every answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.base.quantiles import next_value_limits
from slopewise.base.schema import tagged
from slopewise.data.sources import Source
from slopewise.data.validity import refuse_first
from slopewise.families.base import SPENT_ON_PENALTIES
from slopewise.families.scores import Validation
from slopewise.inference.noise import Noise
from slopewise.inference.results import Results
from slopewise.learners.filling import filled_features
from slopewise.polynomial.fit import Fit
from slopewise.polynomial.settings import Settings
from slopewise.terms.design import Design

# The linear fit to the same rows, which is not solved unless it is needed.
Linear = Callable[[], Results]


@tagged("results.polynomial")
@dataclass(frozen=True, eq=False)
class PolynomialResults:
    """``fit`` stands for ``n_averaged`` polynomials. ``exposure`` says why it gives rows away, if it does.

    ``noise`` and ``validation`` are out of sample. ``mean`` is that of the features.
    """

    design: Design
    settings: Settings
    n_rows: int
    fit: Fit
    n_averaged: int
    method: str
    exposure: str | None
    noise: Deferred[Noise]
    validation: Deferred[Validation]
    effective_dimension: Deferred[float]
    linearity: Deferred[tuple[float, float]]
    mean: Deferred[np.ndarray]

    def predict(self, source: Source, linear: Linear, threads: int) -> np.ndarray:
        fit, blends = self.fit, self.settings.blends
        predictions = linear().predictors(source, threads)[:, 0] if blends else np.empty(source.shape[0])
        if fit.polynomials:
            for rows, features, _ in filled_features(
                self.design, lambda: linear().curve_models.get(), source, threads
            ):
                with np.errstate(over="ignore", invalid="ignore"):
                    own = fit.polynomial(features, threads)
                if blends:
                    own = predictions[rows] + fit.share * fit.departures(predictions[rows], own)
                predictions[rows] = own
        refuse_first(~np.isfinite(predictions), predictions, "the prediction", "its powers overflow")
        return predictions

    def error_limits(self, level: float) -> np.ndarray:
        """What a new response's error lies between, where the noise is of its usual size."""
        noise, tail = self.noise.get(), (1 - level) / 2
        return np.array(next_value_limits(noise.values, tail, 1 - tail, noise.worth, SPENT_ON_PENALTIES))

    def noise_sizes(self, source: Source, linear: Results, threads: int) -> np.ndarray:
        """What gaps add to a row's error is judged by the linear fit."""
        slopes = self.design.map_to(linear.design) @ linear.coefficients
        slabs = filled_features(self.design, linear.curve_models.get, source, threads, slopes)
        return np.sqrt(
            np.concatenate(
                [self.noise.get().variances(features, unknown[:, 0]) for _, features, unknown in slabs]
            )
        )
