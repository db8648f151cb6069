"""Everything that a linear model keeps of the rows that it has let go: its learners, and a sample."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slopewise import _core
from slopewise.base.schema import tagged
from slopewise.data.frame import FrameColumns, ModelFrame, Survey
from slopewise.families.base import Family
from slopewise.families.gaussian import Gaussian
from slopewise.learners.base import Batch, Expansion, Learner, Start
from slopewise.learners.blocks import Blocks
from slopewise.learners.clusters import Centre
from slopewise.learners.crossed import Crossed
from slopewise.learners.digest import Digest
from slopewise.learners.forgetting import faded, forgetting_factor
from slopewise.learners.order import Order
from slopewise.learners.plan import Statistics, merged_if_both
from slopewise.learners.reservoir import Reservoir
from slopewise.learners.sums import Shift, working_columns
from slopewise.terms.penalty import Penalties


@tagged("clustering")
@dataclass(frozen=True)
class Clustering:
    """Rows may depend on each other within the groups of so many columns, and in runs of neighbours."""

    n_groupings: int
    has_runs: bool

    @property
    def n_ways(self) -> int:
        return self.n_groupings + self.has_runs

    @property
    def only_runs(self) -> bool:
        return self.has_runs and not self.n_groupings

    def learner(self, blocks: Blocks) -> Learner:
        """The exact learner, made of these empty blocks."""
        return Crossed((blocks,) * self.n_ways, self.n_groupings) if self.n_ways > 1 else blocks


@tagged("pattern")
@dataclass(frozen=True, eq=False)
class Pattern:
    """Responses of one missingness pattern. They have a value in the same ``n_rows``, and share a learner."""

    responses: tuple[int, ...]
    learner: Learner
    n_rows: int = 0

    def with_learner(self, learner: Learner, more_rows: int = 0) -> Self:
        return type(self)(self.responses, learner, self.n_rows + more_rows)

    def only(self, responses: tuple[int, ...]) -> Self:
        if responses == self.responses:
            return self
        learner = self.learner.selected([self.responses.index(response) for response in responses])
        return type(self)(responses, learner, self.n_rows)

    def split(self, labels: Sequence[Hashable]) -> list[Self]:
        """A pattern for each distinct label among these responses."""
        distinct = dict.fromkeys(labels[response] for response in self.responses)
        return [self.only(tuple(own for own in self.responses if labels[own] == label)) for label in distinct]

    def updated(self, batch: Batch, missing: np.ndarray | None) -> Self:
        n_rows = len(batch.frame)
        if missing is not None or len(self.responses) < batch.frame.n_responses:
            frame = batch.frame.with_responses(self.responses)
            if missing is not None:
                absent = missing[:, self.responses[0]]
                frame.weights[absent] = 0
                frame.responses[absent] = 0
                n_rows -= int(absent.sum())
            columns = working_columns(frame.n_features, list(self.responses))
            batch = batch._replace(frame=frame, centring=batch.centring[columns])
        return self.with_learner(self.learner.updated(batch), n_rows)


@tagged("statistics")
@dataclass(frozen=True, eq=False)
class SufficientStatistics(Statistics):
    """``centring`` is taken off the features and the responses before they are summed.

    ``earlier`` stands for the sample of rows that a model file left out. ``penalties`` are those that an
    iterated fit converged with. Rows that are sorted by their response are dealt to blocks at random, and
    are summed in their own order too, in ``sorted_rows``. The first ``unsampled`` rows are not sampled.
    ``events`` are what the family counts, unless the first rows went uncounted. If a term needs the
    features' means, ``totals`` has their weighted sums, and then the sum of the weights.
    """

    family: Family
    halflife: float | None
    clustering: Clustering
    centring: np.ndarray
    n_features: int
    patterns: tuple[Pattern, ...]
    sample: Reservoir[ModelFrame] = Reservoir()
    order: Order | None = None
    earlier: Digest | None = None
    penalties: Penalties | None = None
    sorted_rows: Blocks | None = None
    unsampled: int = 0
    events: np.ndarray | None = None
    totals: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return self.unsampled + self.sample.offered

    @property
    def is_sampled_whole(self) -> bool:
        return self.sample.is_complete and not self.unsampled

    def started(self, frame: ModelFrame, around: Expansion, threads: int, ahead: int) -> Self:
        """These empty statistics with their first rows, all of which keep to any ``order``."""
        return self._fed(Batch(frame, self.centring, len(frame) if self.order else 0, threads, ahead, around))

    def updated(self, frame: ModelFrame, threads: int, ahead: int) -> Self:
        statistics, n_sorted = self._following(frame) if self.halflife else self, 0
        if self.order:
            n_sorted, order = self.order.follow(frame.responses)
            statistics = replace(statistics, order=order)
        return statistics._fed(Batch(frame, statistics.centring, n_sorted, threads, ahead))

    def _fed(self, batch: Batch) -> Self:
        """The batch's ``n_clustered`` is the number of its rows that are sorted by their response."""
        frame, sorted_rows, clustering = batch.frame, self.sorted_rows, self.clustering
        n_sorted = batch.n_clustered if clustering.has_runs else 0
        if n_sorted:
            sorted_rows = sorted_rows or Blocks(Gaussian(), self.n_features, self.halflife)
            sorted_rows = sorted_rows.updated(Batch(frame[:n_sorted], batch.centring, 0, batch.threads))
        if not clustering.only_runs:
            batch = batch._replace(n_clustered=len(frame))
        # Rows that are in no order, or are sorted, are clusters of one.
        if clustering.n_groupings and clustering.has_runs:
            batch = batch._replace(keys=_core.scramble(np.arange(n_sorted, dtype=float) + self.n_rows))
        elif batch.n_clustered and not clustering.n_groupings:
            numbers = np.arange(batch.n_clustered, dtype=float) + self.n_rows
            frame.clusters[: batch.n_clustered] = _core.scramble(numbers)
        # Under other losses, the sample is read at each check.
        sample = self.sample.updated(frame, self.halflife, batch.ahead * self.family.is_least_squares)
        patterns, missing = self.patterns, None
        if frame.n_responses > 1 and (gaps := np.isnan(frame.responses)).any():
            missing, labels = gaps, [column.tobytes() for column in gaps.T]
            patterns = tuple(part for pattern in patterns for part in pattern.split(labels))
        fed = self._with(tuple(pattern.updated(batch, missing) for pattern in patterns), sample, sorted_rows)
        if self.totals is not None:
            weights, left = faded(frame, self.halflife).weights, forgetting_factor(self.halflife, len(frame))
            fed = replace(fed, totals=left * self.totals + np.append(weights @ frame.features, weights.sum()))
        events = self.family.events(frame.responses)
        if events is None or (self.events is None and self.n_rows):
            return fed
        return replace(fed, events=events if self.events is None else self.events + events)

    def _with(
        self, patterns: tuple[Pattern, ...], sample: Reservoir[ModelFrame], sorted_rows: Blocks | None
    ) -> Self:
        fixed = self.family, self.halflife, self.clustering, self.centring, self.n_features
        return type(self)(
            *fixed,
            patterns,
            sample,
            self.order,
            self.earlier,
            self.penalties,
            sorted_rows,
            self.unsampled,
            self.events,
            self.totals,
        )

    @property
    def fuses(self) -> bool:
        is_serial = self.clustering.only_runs and not self.order and self.totals is None
        return is_serial and len(self.patterns) == 1 and self.patterns[0].learner.fuses

    def fused(self, columns: FrameColumns, threads: int, ahead: int) -> tuple[Self, list[Survey]]:
        (pattern,), n_rows = self.patterns, columns.slab.n_rows
        offer = self.sample.offer(n_rows, None, ahead)
        learner, surveys, picked = pattern.learner.fused(columns, self.centring, offer.picks, threads, ahead)
        patterns = (pattern.with_learner(learner, n_rows),)
        return self._with(patterns, self.sample.taking(offer, picked), self.sorted_rows), surveys

    def steered(self, start: Start) -> Self:
        return replace(
            self, patterns=tuple(own.with_learner(own.learner.steered(start)) for own in self.patterns)
        )

    def recentred(self, centring: np.ndarray) -> Self:
        """What these rows would have left under another centring shift."""
        change = self.centring - centring
        if not change.any():
            return self
        patterns = []
        for pattern in self.patterns:
            own = change[working_columns(self.n_features, list(pattern.responses))]
            patterns.append(
                pattern.with_learner(pattern.learner.shifted(Shift.of(own, self.n_features, self.family)))
            )
        sorted_rows = self.sorted_rows and self.sorted_rows.shifted(
            Shift.of(change, self.n_features, Gaussian())
        )
        return replace(self, centring=centring, patterns=tuple(patterns), sorted_rows=sorted_rows)

    def _following(self, frame: ModelFrame) -> Self:
        """Moves the centring shift after features that have left it far behind, as the old rows will fade."""
        late, centring = frame.features[-8:], self.centring.copy()
        has_intercept, spread = late[-1, 0], np.ptp(late, axis=0)
        have_left = (spread > 0) & (abs(late[-1] - centring[: self.n_features]) >= 1e3 * spread)
        if len(late) < 4 or not has_intercept or not have_left.any():
            return self
        centring[: self.n_features][have_left] = late.mean(0)[have_left]
        return self.recentred(centring)

    def mapped(self, matrix: np.ndarray) -> Self:
        return replace(
            self,
            centring=np.r_[self.centring[: self.n_features] @ matrix, self.centring[self.n_features :]],
            n_features=matrix.shape[1],
            patterns=tuple(own.with_learner(own.learner.mapped(matrix)) for own in self.patterns),
            sample=self.sample.changed(lambda frame: frame.mapped(matrix)),
            earlier=self.earlier and self.earlier.mapped(matrix),
            sorted_rows=self.sorted_rows and self.sorted_rows.mapped(matrix),
            totals=None if self.totals is None else np.append(self.totals[:-1] @ matrix, self.totals[-1]),
        )

    def refined(
        self, calibration: np.ndarray, centring: np.ndarray, discount: float, sample: ModelFrame
    ) -> Self:
        """In a finer basis, whose centred features are expected to be the old ones times ``calibration``.

        The rows count for less, and are known by this ``sample`` from now on.
        """
        if (totals := self.totals) is not None:
            centred = totals[:-1] - totals[-1] * self.centring[: self.n_features]
            totals = np.append(
                centred @ calibration + totals[-1] * centring[: calibration.shape[1]], totals[-1]
            )
        learners = (own.learner.mapped(calibration).discounted(discount) for own in self.patterns)
        return replace(
            self,
            centring=centring,
            n_features=calibration.shape[1],
            patterns=tuple(map(Pattern.with_learner, self.patterns, learners)),
            sample=Reservoir[ModelFrame]().updated(sample, self.halflife),
            unsampled=self.n_rows - len(sample),
            earlier=None,
            totals=totals,
            sorted_rows=self.sorted_rows and self.sorted_rows.mapped(calibration),
        )

    def merged(self, other: Self) -> Self:
        centring = self.centring if self.n_rows >= other.n_rows else other.centring
        first, second = self.recentred(centring), other.recentred(centring)
        homes = {response: pattern for pattern in second.patterns for response in pattern.responses}
        patterns = []
        for own in first.patterns:
            for pattern in own.split([homes[response] for response in sorted(homes)]):
                theirs = homes[pattern.responses[0]].only(pattern.responses)
                patterns.append(pattern.with_learner(pattern.learner.merged(theirs.learner), theirs.n_rows))
        return replace(
            first,
            patterns=tuple(patterns),
            sample=self.sample.merged(other.sample),
            order=other.order,
            unsampled=self.unsampled + other.unsampled,
            earlier=merged_if_both(self.earlier, other.earlier),
            sorted_rows=merged_if_both(first.sorted_rows, second.sorted_rows),
            totals=None if self.totals is None else self.totals + other.totals,
        )

    def anonymised(self, digest: Digest, centre: Callable[[int], Centre]) -> Self:
        """These statistics for a model file: they hold no row, and can only be saved.

        ``centre`` gives the fit of a response.
        """

        def of_pattern(pattern: Pattern) -> Pattern:
            overlaps = len(self.patterns) > 1
            packed = pattern.learner.anonymised(lambda column: centre(pattern.responses[column]), overlaps)
            return pattern.with_learner(packed)  # type: ignore[arg-type]

        # Rows that go on in order are beyond the typical response, as they are beyond the last.
        order = self.order and replace(self.order, last=self.centring[self.n_features :])
        patterns = tuple(map(of_pattern, self.patterns))
        return replace(
            self,
            patterns=patterns,
            sample=self.sample.emptied(),
            order=order,
            earlier=digest,
            sorted_rows=None,
        )
