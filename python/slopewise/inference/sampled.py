"""What sums cannot tell, read from a stream's sample of rows and from the digest of any earlier one."""

from functools import cached_property, partial

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.families.base import SampledFit
from slopewise.inference import sorting
from slopewise.inference.fits import Fit
from slopewise.inference.left_out import Hat, members_by_size
from slopewise.inference.noise import Noise, scaled
from slopewise.inference.novelty import Metric, Novelty
from slopewise.learners.digest import Digest, Mixture, Spread
from slopewise.learners.forgetting import effective_rows, share_of_first
from slopewise.learners.repeats import independent_count, measurements
from slopewise.learners.reservoir import SIZE
from slopewise.learners.statistics import SufficientStatistics
from slopewise.terms.design import Design

LARGEST_LEFT_OUT = 1 / 3  # of the data. A fit without a larger group says little of this one's errors.
FEW = 2  # rows, which their sum and their cross-products determine
N_SHAPES = 50  # principal components, from which the curves' spread is drawn
FADED = 0.5  # of its weight, that the average sampled row has left under a half-life


class Sampled:
    def __init__(
        self, statistics: SufficientStatistics, design: Design, threads: int, weighs_gaps: bool = False
    ) -> None:
        """With ``weighs_gaps``, rows' weights tell only how much their gaps add to their errors."""
        self.threads, self.weighs_gaps = threads, weighs_gaps
        self.statistics, self.design, self.family = statistics, design, statistics.family
        self.earlier, self.halflife = statistics.earlier, statistics.halflife
        self.grouped = statistics.clustering.n_groupings > 0
        n_rows = statistics.n_rows
        share = share_of_first(self.earlier.n_rows, n_rows, self.halflife) if self.earlier else 0.0
        self.mixture = Mixture(share, n_rows, effective_rows(n_rows, self.halflife))

    @property
    def frame(self) -> ModelFrame:
        return self.statistics.sample.rows

    @cached_property
    def _measurements(self) -> np.ndarray:
        return measurements(self.frame, self.grouped)

    def having(self, response: int) -> tuple[ModelFrame, np.ndarray]:
        """The rows that have this response, and numbers that repeats of a measurement share."""
        present = ~np.isnan(self.frame.responses[:, response])
        if present.all():
            return self.frame, self._measurements
        return self.frame[present], np.unique(self._measurements[present], return_inverse=True)[1]

    @cached_property
    def _sorted_effect(self) -> float:
        """The design effect of the rows that are sorted by their response, as a share of all."""
        if not (blocks := self.statistics.sorted_rows):
            return 1.0
        effect = sorting.design_effect(blocks, self.design, self.statistics.centring, self.threads)
        n_later = self.statistics.n_rows - (self.earlier.n_rows if self.earlier else 0)
        return 1 + (effect - 1) * blocks.seen / n_later

    def n_distinct(self, response: int, n_rows: float) -> float:
        """How many of so many rows with this response are distinct measurements."""
        n_earlier = self.mixture.share * n_rows
        later = independent_count(self.having(response)[1], n_rows - n_earlier)
        later = min(later, (n_rows - n_earlier) / self._sorted_effect)
        return later + (n_earlier * self.earlier.distinct_share if self.earlier else 0)

    def check_for_intervals(self) -> None:
        if self.statistics.is_sampled_whole:
            self.family.check_for_intervals(self.frame.responses)

    @property
    def weight_left(self) -> float:
        return FADED if self.halflife else 1.0

    def usual_weight(self) -> float:
        if self.weighs_gaps:
            return 1.0
        if not self.earlier:
            return float(self.frame.weights.mean())
        pattern = self.statistics.patterns[0]
        if not (sums := pattern.learner.sums):
            return 1.0
        return sums.tally.weight / effective_rows(pattern.n_rows, self.halflife) / self.weight_left

    # The noise

    @property
    def has_all_rows(self) -> bool:
        """Whether every row is here, with the weight that it has in the fit."""
        return self.statistics.is_sampled_whole and not self.halflife

    def left_out_together(self, frame: ModelFrame, repeats: np.ndarray) -> list[np.ndarray]:
        """Sets of rows to leave out together."""
        if not self.has_all_rows or self.statistics.clustering.n_ways > 1:
            return []
        labels = np.unique(frame.clusters, return_inverse=True)[1] if self.grouped else repeats
        return [
            sets for sets in members_by_size(labels) if 1 < sets.shape[1] <= LARGEST_LEFT_OUT * len(frame)
        ]

    def hat(self, frame: ModelFrame, fit: Fit) -> Hat:
        centring, inverse = self.statistics.centring[: self.design.size], fit.inverse * fit.goodness.curvature
        if self.has_all_rows and not self.family.is_least_squares:
            # Rows where the loss is flat are not in its Gram matrix. Least squares stands in for it.
            centred = frame.features - centring
            inverse = fit.inverse_for(centred.T * frame.weights @ centred)
        are_in_gram = self.family.is_least_squares and not self.halflife and not self.statistics.unsampled
        is_exact = self.has_all_rows or are_in_gram
        return Hat(frame, centring, inverse, self.weight_left, is_exact)

    def _left_out(
        self, frame: ModelFrame, repeats: np.ndarray, fit: Fit, residuals: np.ndarray
    ) -> np.ndarray:
        hat, sets = self.hat(frame, fit), self.left_out_together(frame, repeats)
        precisions = frame.weights if self.weighs_gaps else 1
        return hat.standardised(residuals, sets) * np.sqrt(precisions / (1 - self._absorbed(fit, bool(sets))))

    def _within_levels(self, frame: ModelFrame, fit: Fit, residuals: np.ndarray) -> np.ndarray:
        """Residuals from their own levels' intercepts, scaled to the variance of the noise."""
        assert fit.absorption
        centred = frame.features - self.statistics.centring[: self.design.size]
        weights = frame.weights * fit.goodness.curvature * self.weight_left
        leverages = weights * fit.absorption.leverages(frame.clusters, centred, fit.inverse)
        precisions = frame.weights if self.weighs_gaps else 1
        return residuals * np.sqrt(precisions / (1 - leverages).clip(0.01))

    def _unseen_effect(self, fit: Fit, sets_are_left_out: bool) -> float:
        """The part of the design effect that leaving rows out does not show."""
        if not sets_are_left_out:
            return max(fit.design_effect, 1)
        return 1.0 if self.grouped else max(fit.design_effect * fit.counts.distinct / fit.counts.effective, 1)

    def _absorbed(self, fit: Fit, sets_are_left_out: bool) -> float:
        """The share of a row's error that the fit has learned from related rows."""
        excess = self._unseen_effect(fit, sets_are_left_out) - 1
        return min(excess * fit.goodness.total_edf / fit.counts.effective, 0.5)

    def noise(self, response: int, fit: Fit, optimism: float) -> Noise:
        """Left-out residuals understate new errors by the factor ``optimism``."""
        if not (self.family.has_response_limits or self.family.has_additive_noise):
            return Noise(np.empty(0))
        (frame, repeats), size = self.having(response), self.design.size
        centring, level = self.statistics.centring[:size], self.statistics.centring[size + response]
        observed, fitted = frame.responses[:, response], (frame.features - centring) @ fit.estimate
        left_out = partial(self._left_out, frame, repeats, fit, optimism * (observed - level - fitted))
        spent = sum(fit.goodness.edf.values()) / fit.counts.rows
        if fit.random:
            fitted, spent = (
                fitted + fit.random.at(frame.clusters)[0][:, 0],
                spent + fit.random.edf / fit.counts.rows,
            )
            left_out = partial(self._within_levels, frame, fit, observed - level - fitted)
        values = self.family.noise(SampledFit(observed, fitted + level + frame.offsets, spent, left_out))
        worth, scale = fit.counts.effective / fit.design_effect, None
        if self.earlier and self.mixture.share > 0.5:
            scale = self.earlier.noise_scales[response]
            values = values / scale.at(frame.features) if scale else values
        elif self.family.has_additive_noise:
            scale, values = scaled(
                frame.features, self.design.places, fit.estimate, values, min(worth, len(frame))
            )
        if self.earlier:
            values = self.mixture.of_values(self.earlier.noises[response] * fit.noise_scale, values)
        effect = self._unseen_effect(fit, bool(self.left_out_together(frame, repeats)))
        return Noise(self.family.noise_summary(values), scale, worth, effect, fit.worth.wandering, optimism)

    # The features

    def _spread_in_sums(self) -> Spread | None:
        """That of all rows, where the learner's sums tell it."""
        sums = max(self.statistics.patterns, key=lambda pattern: pattern.n_rows).learner.sums
        if not (sums and self.family.is_least_squares and self.design.intercept) or self.statistics.unsampled:
            return None
        moments = sums.gram / sums.tally.weight
        mean = moments[0]
        return Spread(mean + self.statistics.centring[: self.design.size], moments - np.outer(mean, mean))

    @cached_property
    def spread(self) -> Spread:
        if not self.earlier:
            return Spread.of(self.frame.features)
        if spread := self._spread_in_sums():
            return spread
        assert self.earlier.spread
        if not len(self.frame):
            return self.earlier.spread
        return self.earlier.spread.pooled(Spread.of(self.frame.features), self.mixture.share)

    def covariance(self, place: slice) -> np.ndarray:
        """Of one term's features."""
        return self.spread.covariance[place, place]

    def profiles(self) -> dict[str, np.ndarray]:
        found = {}
        for term, place in self.design.placed:
            if curve := term.curve:
                covariance = term.of_curve(term.of_curve(self.covariance(place)).T)
                spectrum, vectors = np.linalg.eigh(covariance)
                shapes = curve.curves((vectors * np.sqrt(spectrum.clip(0))).T[-N_SHAPES:])
                mean = curve.curves(term.of_curve(self.spread.mean[None, place]))[0]
                found[term.name] = np.array([mean, np.linalg.norm(shapes, axis=0)])
        return found

    @cached_property
    def distinct_features(self) -> np.ndarray:
        """Very few repeats stay in, or the sums less these rows' would give them away."""
        firsts = np.unique(self._measurements, return_index=True)[1]
        return self.frame.features[firsts] if len(self.frame) - len(firsts) > FEW else self.frame.features

    @cached_property
    def _metric(self) -> Metric:
        if not self.earlier:
            features = self.distinct_features
            return Metric.of(Spread.of(features), len(features), self.design.places)
        n_rows = min(round(self.n_distinct(0, self.mixture.capacity)), SIZE)
        return Metric.of(self.spread, n_rows, self.design.places)

    @cached_property
    def novelty(self) -> Novelty:
        metric = self._metric
        squares = metric.squares(self.distinct_features)
        if not self.earlier:
            return metric.novelty(metric.left_out(squares))
        # The spread is weighted, so a light row can lie further out than any row of it could.
        later = metric.left_out(squares.clip(max=metric.n_rows - 2))
        return metric.novelty(self.mixture.of_values(self.earlier.distances * metric.usual, later))

    def digest(self, noises: list[Noise], design_effect: float, kept: "Sampled") -> Digest:
        """With these ``noises``, for the same rows in the design in which they are ``kept``."""
        try:
            distances = self.novelty.distances / self._metric.usual
        except ValueError:
            distances = np.empty(0)
        distinct_share = self.n_distinct(0, self.mixture.capacity) / self.mixture.capacity
        spread = None if kept._spread_in_sums() else kept.spread
        coarsening = kept.design.map_to(self.design)
        scales = tuple(noise.scale and noise.scale.refined(coarsening) for noise in noises)
        values = tuple(noise.values for noise in noises)
        return Digest(
            self.statistics.n_rows, distinct_share, design_effect, values, scales, distances, spread
        )
