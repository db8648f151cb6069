"""Positive responses whose spread is in proportion to their mean, with a log link."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from slopewise.base.quantiles import next_value_limits
from slopewise.base.schema import tagged
from slopewise.families.base import SPENT_ON_PENALTIES, Family, Forecast, SampledFit
from slopewise.families.scores import Validation


@tagged("family.gamma")
@dataclass(frozen=True)
class Gamma(Family):
    name = "gamma"
    loss = "gamma", 0.0
    has_link = True
    has_response_limits = True
    has_additive_noise = False
    lowest = 1e-100
    below_lowest = "gamma loss needs positive responses"
    slope_note = "The slope acts on the logarithm of the expected response."
    ratio_name = "ratio of means"

    def mean(self, predictors: np.ndarray) -> np.ndarray:
        return np.exp(predictors.clip(-700, 700))

    def intercepts(self, residuals: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return np.log([np.average(residuals, weights=weights)])

    def _ratios(self, responses: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        return self.mean((np.log(responses) - predictors[:, 0]).clip(max=300))

    def derivatives(self, responses: np.ndarray, predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratios = self._ratios(responses, predictors)[:, None]
        return ratios - 1, ratios[:, None]

    def scores(
        self, responses: np.ndarray, predictors: np.ndarray, weights: np.ndarray, levels: np.ndarray
    ) -> Validation:
        ratios = self._ratios(responses, predictors)
        deviance = float(2 * np.average(ratios - np.log(ratios) - 1, weights=weights))
        return replace(super().scores(responses, predictors, weights, levels), deviance=deviance)

    def pearson(self, responses: np.ndarray, predictors: np.ndarray, weights: np.ndarray) -> float:
        return float(np.average((self._ratios(responses, predictors) - 1) ** 2, weights=weights))

    def noise(self, sample: SampledFit) -> np.ndarray:
        """The logarithm of each response over its mean. The responses need not be gamma."""
        logs = np.log(sample.responses) - sample.predictors
        return logs.mean() + (logs - logs.mean()) / np.sqrt(max(1 - sample.spent, 0.1))

    def _stretches(self, forecast: Forecast, noise: np.ndarray) -> np.ndarray:
        return np.sqrt(1 + forecast.errors() ** 2 / max(noise.var(), 1e-300))

    def tails(
        self, responses: np.ndarray, predictors: np.ndarray, forecast: Forecast, noise: np.ndarray
    ) -> np.ndarray:
        """The wider of a gamma and a lognormal tail, so that neither law flags the other's ordinary rows."""
        departures = (np.log(responses) - predictors[:, 0] - noise.mean()) / self._stretches(forecast, noise)
        ratios = np.exp(noise - noise.mean())
        shape = 1 / max(ratios.var() / ratios.mean() ** 2, 1e-12)
        below = stats.gamma.cdf(self.mean(departures) / ratios.mean() * shape, shape)
        lognormal = stats.t.sf(abs(departures) / max(noise.std(), 1e-300), max(len(noise) - 1, 1))
        return 2 * np.maximum(np.minimum(below, 1 - below), lognormal)

    def response_limits(self, forecast: Forecast, noise: np.ndarray, worth: float, tail: float) -> np.ndarray:
        ends = next_value_limits(noise - noise.mean(), tail, 1 - tail, worth, SPENT_ON_PENALTIES)
        return self.mean(
            forecast.predictors[:, None] + noise.mean() + np.outer(self._stretches(forecast, noise), ends)
        )
