"""What every family supplies. Nothing outside a family asks which one it is."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy import special, stats

from slopewise.base.limits import MAX_MAGNITUDE
from slopewise.base.quantiles import next_value_limits, resistant_moments
from slopewise.data.validity import are_usable, refuse_first, unusable
from slopewise.data.vectors import Counted
from slopewise.families import expansion
from slopewise.families.expansion import BlockSums, Expanded, Loss
from slopewise.families.scores import Validation

SPENT_ON_PENALTIES = 6  # degrees of freedom: rows that were left out have still helped to choose the fit


class Tally(NamedTuple):
    """Weighted sums over rows, which the core returns beside their cross-products."""

    weight: float = 0.0
    loss: float = 0.0
    squared_gradient: float = 0.0
    curvature: float = 0.0
    beyond_scale: float = 0.0
    squared_curvature: float = 0.0
    squared_weight: float = 0.0

    def faded(self, factor: float) -> "Tally":
        """The tally of the same rows with their weights multiplied by ``factor``."""
        scaled = Tally(*(factor * value for value in self))
        return scaled._replace(
            squared_curvature=factor * scaled.squared_curvature, squared_weight=factor * scaled.squared_weight
        )

    @property
    def curved_share(self) -> float:
        """The share of the rows that the loss's curvature rests on: 1 under squared loss."""
        if not self.squared_curvature:
            return 1.0
        return min(self.curvature / self.squared_curvature * self.curvature / self.effective_rows, 1.0)

    @property
    def effective_rows(self) -> float:
        """Kish's count of the rows, by their weights."""
        return self.weight / self.squared_weight * self.weight if self.squared_weight else 0.0


class Progress(NamedTuple):
    """Where an iterated fit stands. It has used the share ``spent`` of its rows' degrees of freedom."""

    responses: np.ndarray
    weights: np.ndarray
    residuals: Callable[[], np.ndarray]
    spent: float
    last_scale: float


class SampledFit(NamedTuple):
    """A fit on some of its rows. Predictors include offsets. ``left_out`` gives standardised residuals."""

    responses: np.ndarray
    predictors: np.ndarray
    spent: float
    left_out: Callable[[], np.ndarray]


class Forecast(NamedTuple):
    """A fit on new rows: predictors with their offsets, and on demand their standard errors.

    ``stretches`` are the factors by which their errors are larger than a standardised residual.
    """

    predictors: np.ndarray
    stretches: Callable[[], np.ndarray]
    errors: Callable[[], np.ndarray]


class Scales(NamedTuple):
    """Quantities on which intervals for the mean are built, at the estimate and at the interval's centre.

    ``gradients`` has, for each row and quantity, its derivative by each predictor.
    """

    estimates: np.ndarray
    centres: np.ndarray
    gradients: np.ndarray


@runtime_checkable
class Family(Protocol):
    """A loss with its link. A new one subclasses this, and defines ``name`` and ``loss``.

    The other members suit a smooth loss on the scale of y, whose dispersion is estimated.
    """

    is_least_squares: bool = False  # its sums are exact in one pass, and it takes several responses
    has_link: bool = False  # the predictor is on another scale than y, so y cannot be centred
    takes_exposure: bool = False
    resists_outliers: bool = False  # a wild y does no harm, and is not refused
    has_response_limits: bool = False  # ``response_limits`` holds for it
    can_separate: bool = False  # the loss may fall for ever as the coefficients grow
    has_additive_noise: bool = True  # ``noise`` gives residuals, whose size may follow the features
    is_relative: bool = False  # only differences of predictors count, so the loss is no sum over rows
    lowest: float = -MAX_MAGNITUDE
    below_lowest: str = "the loss does not allow it"
    slope_note: str = ""  # for readers of a report
    ratio_name: str = ""  # what the exponential of a coefficient is called, if anything

    @property
    def name(self) -> str: ...

    @property
    def loss(self) -> Loss: ...

    @property
    def n_predictors(self) -> int:
        """Linear predictors for each response."""
        return 1

    # Checks on y

    def check(self, responses: np.ndarray, counted: Counted) -> None:
        """Refuses the first counted row that cannot be used. Among several responses, NaN is a gap."""
        if are_usable(responses, self.lowest):
            return
        rows = np.reshape(counted, (-1, 1))
        gaps = np.isnan(responses) & (responses.shape[1] > 1)
        need = "a response must be a finite number below 1e100"
        refuse_first(unusable(responses) & ~gaps & rows, responses, "y", need)
        refuse_first((responses < self.lowest) & rows, responses, "y", self.below_lowest)

    def is_sorted_by_class(self, responses: np.ndarray) -> bool:
        return False

    def excuses_order(self, responses: np.ndarray) -> bool:
        """Whether neighbouring rows are to be taken as unrelated, since they are about sorted by these."""
        return False

    def is_varied(self, responses: np.ndarray) -> bool:
        """Whether an expansion around a fit to these responses can be trusted for others."""
        return True

    def check_for_intervals(self, responses: np.ndarray) -> None:
        """Refuses, given all the responses, if no interval would be honest."""
        return None

    def fewest_rows(self, usual: int) -> int:
        """The rows that intervals need, where least squares would need the ``usual`` number."""
        return usual

    # The link

    def mean(self, predictors: np.ndarray) -> np.ndarray:
        """From predictors, of shape (..., n_predictors), to expected responses."""
        return predictors

    def scales(self, estimates: np.ndarray, centres: np.ndarray) -> Scales:
        """From predictors, of shape (n_rows, n_predictors), to what intervals for the mean are built on."""
        return Scales(estimates, centres, np.ones((1, 1, 1)))

    def mean_from_scale(self, values: np.ndarray) -> np.ndarray:
        return self.mean(values)

    # Fitting

    def block_moments(self, rows: Expanded, order: np.ndarray, edges: np.ndarray) -> BlockSums:
        """Of the working rows ``order[edges[b]:edges[b + 1]]``, for each block b."""
        return expansion.block_moments(rows, self.loss, order, edges)

    def level_moments(self, rows: Expanded, levels: np.ndarray, n_levels: int) -> np.ndarray:
        """For each level and predictor, its intercept's products with the working rows and the intercepts."""
        return expansion.level_moments(rows, self.loss, levels, n_levels)

    def as_numbers(self, responses: np.ndarray) -> np.ndarray:
        """Columns whose least-squares fits tell how fine a basis these responses need."""
        return stats.rankdata(responses, axis=0)

    def pilot(self, responses: np.ndarray) -> np.ndarray | None:
        """What to fit by least squares for a start, unless the intercept alone will do."""
        return None

    def intercepts(self, residuals: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The intercepts to start from, given what the pilot fit leaves of the responses."""
        return np.zeros(self.n_predictors)

    def scale(self, progress: Progress) -> float:
        """The scale at which the core is to expand the loss."""
        return 1.0

    def telling_share(self, tally: Tally) -> float:
        """The share of the rows on which the loss's expansion can be trusted."""
        return tally.curved_share

    def dispersion(self, tally: Tally, n_rows: float, edf: float) -> float | None:
        """The variance of a working row's error, or ``None`` if the sum of squared residuals is to tell.

        The tally is worth ``n_rows`` independent rows, and the fit has ``edf`` degrees of freedom.
        """
        ratio = tally.squared_gradient / tally.curvature
        return max(ratio * tally.weight / max(n_rows - edf, 1), 1e-290)

    # Judging a fit. Predictors have a column each, and include offsets.

    def derivatives(self, responses: np.ndarray, predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's negative gradient and matrix of curvature. With no link, least squares stands in."""
        if self.has_link and callable(self.loss):
            found = self.loss(responses, predictors[:, 0])
            return found[:, 1:2], found[:, 2:, None]
        return responses[:, None] - predictors, np.ones((len(responses), 1, 1))

    def residuals(self, responses: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        """On the scale of y."""
        return responses - self.mean(predictors[:, 0])

    def scores(
        self, responses: np.ndarray, predictors: np.ndarray, weights: np.ndarray, levels: np.ndarray
    ) -> Validation:
        """``levels`` are the predictors that a fit with no slopes would have given each row."""
        errors, shares = -self.residuals(responses, predictors), weights / weights.sum()
        variance = shares @ (responses - shares @ responses) ** 2
        found = Validation.of_errors(
            shares @ errors.clip(-1e150, 1e150) ** 2, float(shares @ errors), variance
        )
        if not callable(self.loss):
            return found
        return replace(found, deviance=float(2 * shares @ self.loss(responses, predictors[:, 0])[:, 0]))

    def pearson(self, responses: np.ndarray, predictors: np.ndarray, weights: np.ndarray) -> float | None:
        """The mean squared residual over the variance that the family implies, if it implies one."""
        return None

    def events(self, responses: np.ndarray) -> np.ndarray | None:
        """What is worth counting among some responses."""
        return None

    def tails(
        self, responses: np.ndarray, predictors: np.ndarray, forecast: Forecast, noise: np.ndarray
    ) -> np.ndarray:
        """The chance of a response as far out as each, on either side."""
        if len(noise) < 3:
            raise ValueError(f"this needs at least 3 rows; the model has {len(noise)}")
        middle, spread, dof = resistant_moments(noise)
        scores = ((responses - predictors[:, 0]) / forecast.stretches() - middle) / max(spread, 1e-300)
        return 2 * special.stdtr(dof, -abs(scores))

    # Limits for a new response

    def noise(self, sample: SampledFit) -> np.ndarray:
        """What each sampled row tells of the noise."""
        return sample.left_out()

    def noise_summary(self, noise: np.ndarray) -> np.ndarray:
        """An array of the same shape that tells as much, but not which row told what."""
        return np.sort(noise)

    def response_limits(self, forecast: Forecast, noise: np.ndarray, worth: float, tail: float) -> np.ndarray:
        """Of shape (n_rows, 2). Each is passed with probability ``tail``; the noise is ``worth`` so many."""
        ends = next_value_limits(noise, tail, 1 - tail, worth, SPENT_ON_PENALTIES)
        return forecast.predictors[:, None] + np.outer(forecast.stretches(), ends)
