"""What sums cannot tell, read from a stream's sample of rows and from the digest of any earlier one."""

from functools import cached_property

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.families.base import SampledFit
from slopewise.inference.fits import Fit
from slopewise.inference.left_out import Hat, members_by_size
from slopewise.inference.novelty import Metric, Novelty
from slopewise.learners.base import LARGEST_LEFT_OUT
from slopewise.learners.digest import Digest, Mixture, Spread
from slopewise.learners.forgetting import effective_rows, share_of_first
from slopewise.learners.repeats import independent_count, measurements
from slopewise.learners.reservoir import SIZE
from slopewise.learners.statistics import SufficientStatistics
from slopewise.terms.design import Design

FADED = 0.5  # of its weight, that the average sampled row has left under a half-life


class Sampled:
    def __init__(self, statistics: SufficientStatistics, design: Design) -> None:
        self.statistics, self.design, self.family = statistics, design, statistics.family
        self.earlier, self.halflife = statistics.earlier, statistics.halflife
        self.grouped = statistics.clustering == "groups"
        n_rows = statistics.n_rows
        share = share_of_first(self.earlier.n_rows, n_rows, self.halflife) if self.earlier else 0.0
        self.mixture = Mixture(share, n_rows, effective_rows(n_rows, self.halflife))

    @property
    def frame(self) -> ModelFrame:
        return self.statistics.sample.rows

    @cached_property
    def _measurements(self) -> np.ndarray:
        return measurements(self.frame, self.grouped)

    def _having(self, response: int) -> tuple[ModelFrame, np.ndarray]:
        """The rows that have this response, and numbers that repeats of a measurement share."""
        present = ~np.isnan(self.frame.responses[:, response])
        if present.all():
            return self.frame, self._measurements
        return self.frame[present], np.unique(self._measurements[present], return_inverse=True)[1]

    def n_distinct(self, response: int, n_rows: float) -> float:
        """How many of so many rows with this response are distinct measurements."""
        n_earlier = self.mixture.share * n_rows
        later = independent_count(self._having(response)[1], n_rows - n_earlier)
        return later + (n_earlier * self.earlier.distinct_share if self.earlier else 0)

    def check_for_intervals(self) -> None:
        if self.statistics.sample.is_complete:
            self.family.check_for_intervals(self.frame.responses)

    def usual_weight(self) -> float:
        if not self.earlier:
            return float(self.frame.weights.mean())
        pattern = self.statistics.patterns[0]
        if not (sums := pattern.learner.sums):
            return 1.0
        return (
            sums.tally.weight
            / effective_rows(pattern.n_rows, self.halflife)
            / (FADED if self.halflife else 1)
        )

    # The noise

    def _left_out_together(self, frame: ModelFrame, repeats: np.ndarray) -> list[np.ndarray]:
        """Sets of rows to leave out together. That is exact only under least squares, with all rows here."""
        if not (self.statistics.sample.is_complete and self.family.is_least_squares and not self.halflife):
            return []
        labels = np.unique(frame.clusters, return_inverse=True)[1] if self.grouped else repeats
        return [
            sets for sets in members_by_size(labels) if 1 < sets.shape[1] <= LARGEST_LEFT_OUT * len(frame)
        ]

    def noise(self, response: int, fit: Fit) -> np.ndarray:
        if not self.family.has_response_limits:
            return np.empty(0)
        frame, repeats = self._having(response)
        centring, level = (
            self.statistics.centring[: self.design.size],
            self.statistics.centring[self.design.size + response],
        )
        observed = frame.responses[:, response]
        fitted = (frame.features - centring) @ fit.estimate

        def left_out() -> np.ndarray:
            hat = Hat(frame, centring, fit.inverse, FADED if self.halflife else 1)
            residuals = observed - level - fitted
            standardised = hat.standardised(residuals, self._left_out_together(frame, repeats))
            if self.earlier and self.grouped and self.statistics.n_rows <= SIZE:
                # The sample would be complete, had its first rows been saved. Their blocks stand in for them.
                moves = np.einsum("ij,ij->i", frame.features - centring, fit.moves_without(frame.clusters))
                return np.where(moves == 0, standardised, (residuals + moves) / np.sqrt(1 + hat.leverages))
            return standardised

        spent = sum(fit.goodness.edf.values()) / fit.counts.rows
        noise = self.family.noise(SampledFit(observed, fitted + level + frame.offsets, spent, left_out))
        if self.earlier:
            noise = self.mixture.of_values(self.earlier.noises[response] * fit.noise_scale, noise)
        return self.family.noise_summary(noise)

    # The features

    def _spread_in_sums(self) -> Spread | None:
        """That of all rows, where the learner's sums tell it."""
        sums = max(self.statistics.patterns, key=lambda pattern: pattern.n_rows).learner.sums
        if not (sums and self.family.is_least_squares and self.design.intercept):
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

    @cached_property
    def distinct_features(self) -> np.ndarray:
        return self.frame.features[np.unique(self._measurements, return_index=True)[1]]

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

    def digest(self, noises: tuple[np.ndarray, ...], kept: "Sampled") -> Digest:
        """With these ``noises``, for the same rows in the design in which they are ``kept``."""
        try:
            distances = self.novelty.distances / self._metric.usual
        except ValueError:
            distances = np.empty(0)
        distinct_share = self.n_distinct(0, self.mixture.capacity) / self.mixture.capacity
        spread = None if kept._spread_in_sums() else kept.spread
        return Digest(self.statistics.n_rows, distinct_share, noises, distances, spread)
