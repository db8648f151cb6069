"""Counts, with a log link. They may be overdispersed."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from slopewise.base.schema import tagged
from slopewise.families.base import Family, Forecast, Progress, SampledFit, Tally
from slopewise.families.scores import Validation


@tagged("family.poisson")
@dataclass(frozen=True)
class Poisson(Family):
    name = "poisson"
    loss = "poisson", 0.0
    has_link = True
    takes_exposure = True
    has_response_limits = True
    has_additive_noise = False
    lowest = 0.0
    below_lowest = "a count cannot be negative"
    slope_note = "The slope acts on the logarithm of the expected count."
    ratio_name = "rate ratio"

    def mean(self, predictors: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(predictors, 700))

    def intercepts(self, residuals: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        rate = weights @ residuals / (weights @ np.exp(offsets))
        return np.log([rate or 1e-9])

    def scale(self, progress: Progress) -> float:
        """The largest count."""
        return float(progress.responses.max())

    def telling_share(self, tally: Tally) -> float:
        """One huge count has most of the curvature, but every count above zero tells."""
        return max(tally.curved_share, tally.beyond_scale / tally.weight)

    def derivatives(self, responses: np.ndarray, predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = self.mean(predictors)
        return responses[:, None] - means, means[:, None]

    def scores(
        self, responses: np.ndarray, predictors: np.ndarray, weights: np.ndarray, levels: np.ndarray
    ) -> Validation:
        halves = special.kl_div(responses, self.mean(predictors[:, 0]).clip(1e-300))
        deviance = float(2 * np.average(halves, weights=weights))
        return replace(super().scores(responses, predictors, weights, levels), deviance=deviance)

    def pearson(self, responses: np.ndarray, predictors: np.ndarray, weights: np.ndarray) -> float:
        means = self.mean(predictors[:, 0]).clip(1e-300)
        return float(np.average((responses - means) ** 2 / means, weights=weights))

    def events(self, responses: np.ndarray) -> np.ndarray:
        return responses.sum(0)

    def noise(self, sample: SampledFit) -> np.ndarray:
        """The two sides of the moment equation for α, in a variance of μ + α μ²."""
        means, counts = self.mean(sample.predictors), sample.responses
        squared_errors = (counts - means) ** 2 / max(1 - sample.spent, 0.5)
        return np.column_stack([squared_errors - counts, means**2]) / (1 + means[:, None])

    def noise_summary(self, noise: np.ndarray) -> np.ndarray:
        return np.tile(noise.mean(0), (len(noise), 1))

    def _counts(self, forecast: Forecast, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Negative binomials' parameters. Their excess variance is the sampled counts' plus the fit's."""
        excess = max(noise[0, 0] / noise[0, 1], 0)
        shape = 1 / (excess + forecast.errors() ** 2 + 1e-10)
        return shape, (shape / (shape + self.mean(forecast.predictors))).clip(1e-15)

    def tails(
        self, responses: np.ndarray, predictors: np.ndarray, forecast: Forecast, noise: np.ndarray
    ) -> np.ndarray:
        counts = stats.nbinom(*self._counts(forecast, noise))
        return 2 * np.minimum(counts.cdf(responses), counts.sf(np.ceil(responses) - 1)).clip(max=0.5)

    def response_limits(self, forecast: Forecast, noise: np.ndarray, worth: float, tail: float) -> np.ndarray:
        return stats.nbinom.ppf([[tail], [1 - tail]], *self._counts(forecast, noise)).T
