"""Everything that a stream keeps of the rows that it has let go: its learners, and a sample."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from slopewise import _core
from slopewise.design import KEY, VALUES, WEIGHT, Design
from slopewise.learners.base import Batch, Expansion, faded_count, indices
from slopewise.learners.blocks import Blocks
from slopewise.learners.iteration import optimum
from slopewise.learners.kernel import Kernel
from slopewise.learners.newton import Newton
from slopewise.parts import Part
from slopewise.recipe import Recipe
from slopewise.sample import Sample, independent_count, units
from slopewise.screening import Order, origin_of
from slopewise.smoothing import Penalties
from slopewise.storage import stored

Learner = Blocks | Newton | Kernel


@stored
@dataclass(frozen=True, eq=False)
class Lane:
    """Responses that have had a value in the same ``count`` rows, and so share one learner."""

    targets: tuple[int, ...]
    learner: Learner
    count: int = 0

    def values(self, n_features: int) -> np.ndarray:
        """Where the features and this lane's targets stand among a row's values."""
        return np.r_[np.arange(n_features), n_features + np.array(self.targets)]

    def part(self, targets: tuple[int, ...], n_features: int) -> Self:
        if targets == self.targets:
            return self
        choice = np.eye(len(self.targets))[:, [self.targets.index(target) for target in targets]]
        return replace(self, targets=targets, learner=self.learner.mapped(np.eye(n_features), choice))

    def mapped(self, matrix: np.ndarray) -> Self:
        return replace(self, learner=self.learner.mapped(matrix, np.eye(len(self.targets))))

    def split(self, labels: list[Any], n_features: int) -> list[Self]:
        """A lane for each distinct label among this lane's responses."""
        own = dict.fromkeys(labels[target] for target in self.targets)
        return [self.part(tuple(t for t in self.targets if labels[t] == label), n_features) for label in own]

    def updated(self, batch: Batch, missing: np.ndarray | None) -> Self:
        count = len(batch.rows)
        if missing is not None or len(self.targets) < len(batch.origin) - batch.n_features:
            values = self.values(batch.n_features)
            rows = batch.rows.take(np.r_[np.arange(VALUES), VALUES + values], axis=1)
            if missing is not None:
                absent = missing[:, self.targets[0]]
                rows[absent, WEIGHT] = rows[absent, VALUES + batch.n_features :] = 0
                count -= int(absent.sum())
            batch = batch._replace(rows=rows, origin=batch.origin[values])
        return type(self)(self.targets, self.learner.updated(batch), self.count + count)


@stored
@dataclass(frozen=True, eq=False)
class Learned:
    """``penalties`` are those that an iterated exact fit converged with."""

    origin: np.ndarray
    n_features: int
    lanes: tuple[Lane, ...]
    sample: Sample
    order: Order | None
    penalties: Penalties | None = None

    @classmethod
    def start(
        cls,
        rows: np.ndarray,
        recipe: Recipe,
        design: Design,
        grouped: bool,
        exact: bool,
        threads: int,
        ahead: int,
    ) -> Self:
        """Learns the first rows, with the exact learner or else with the recipe's SGD."""
        loss, size, targets = recipe.loss, design.size, rows[:, VALUES + design.size :]
        n_targets, n_replicas = targets.shape[1], recipe.n_replicas or 0
        if recipe.step:
            kernel = Kernel.empty(recipe.step, loss, recipe.seed, size, n_replicas)
            lanes = tuple(Lane((target,), kernel) for target in range(n_targets))
            empty = cls(np.zeros(size + n_targets), size, lanes, Sample(), None)
            return empty.updated(rows, recipe, grouped, threads, ahead)

        origin, found = origin_of(rows, design, loss), None
        if not loss.is_squared:
            drawn = Sample().updated(rows, None).rows
            count = independent_count(units(drawn, size, grouped), faded_count(len(rows), recipe.halflife))
            batch = Batch(rows, origin, size, len(rows) * grouped, threads).faded(recipe.halflife)
            found = optimum(batch, design, loss, recipe.fixed_penalties(design), count)
        blocks = Blocks(loss, recipe.halflife)
        learner: Learner = blocks
        # Where blocks are needed in any case, steps would add nothing to them under squared loss.
        keep_blocks = grouped or (recipe.halflife or np.inf) < 2 * size * loss.outputs
        if not (exact or (keep_blocks and loss.is_squared)):
            learner = Newton.empty(
                blocks, keep_blocks, recipe.seed, (n_targets, size * loss.outputs, n_replicas), found
            )
        order, lane = Order.of(targets, loss), Lane(tuple(range(n_targets)), learner)
        empty = cls(origin, size, (lane,), Sample(), order, found.penalties if found and exact else None)
        around = Expansion(found.point) if found else Expansion()
        return empty._fed(
            Batch(rows, origin, size, len(rows) if order else 0, threads, ahead, around), recipe, grouped
        )

    def updated(self, rows: np.ndarray, recipe: Recipe, grouped: bool, threads: int, ahead: int) -> Self:
        learned, n_sorted = self._recentred(rows) if recipe.halflife else self, 0
        if self.order:
            n_sorted, order = self.order.follow(rows[:, VALUES + self.n_features :])
            learned = replace(learned, order=order)
        return learned._fed(
            Batch(rows, learned.origin, self.n_features, n_sorted, threads, ahead), recipe, grouped
        )

    def poured(self, parts: list[Part], n_rows: int, threads: int, ahead: int) -> tuple[Self, list[float]]:
        """``updated`` for one lane of plain serial blocks, from parts that are never written out as a table.

        Each part's largest magnitude comes with the result, since the rows have not been screened.
        """
        (lane,), offer = self.lanes, self.sample.offer(n_rows, None, ahead)
        assert isinstance(lane.learner, Blocks)
        blocks = lane.learner.with_room(n_rows + ahead, self.n_features)
        table, edges = (parts, self.origin, self.n_features), blocks.serial_edges(0, n_rows)
        sums, peaks, picked = _core.poured_moments(table, indices(edges), indices(offer.picks), threads)
        lane = Lane(lane.targets, blocks.added(sums, edges, self.n_features), lane.count + n_rows)
        sample = self.sample.taking(offer, picked.reshape(-1, VALUES + len(self.origin)))
        return replace(self, lanes=(lane,), sample=sample), peaks

    def _recentred(self, rows: np.ndarray) -> Self:
        """Moves the origin after features that have left it far behind, as the old rows will fade."""
        late = rows[-8:, VALUES : VALUES + self.n_features]
        shift, spread = late[-1] - self.origin[: self.n_features], np.ptp(late, axis=0)
        shift[(spread == 0) | (abs(shift) < 1e3 * spread)] = 0
        if len(late) < 4 or not shift.any() or not late[-1, 0]:
            return self
        matrix = np.eye(self.n_features)
        matrix[0] -= shift
        origin = self.origin + np.pad(shift, (0, len(self.origin) - self.n_features))
        return replace(self, origin=origin, lanes=tuple(lane.mapped(matrix) for lane in self.lanes))

    def _fed(self, batch: Batch, recipe: Recipe, grouped: bool) -> Self:
        """The batch's ``n_keyed`` is the number of its rows that are sorted by their response."""
        rows = batch.rows
        n_keyed = len(rows) if grouped or recipe.step or not recipe.serial else batch.n_keyed
        if n_keyed and not grouped:  # independent rows are groups of one
            rows[:n_keyed, KEY] = _core.scramble(np.arange(n_keyed, dtype=float) + self.sample.offered)
        sample = self.sample.updated(rows, recipe.halflife, 0 if recipe.history else batch.ahead)
        lanes, missing = self.lanes, None
        if (
            len(self.origin) > self.n_features + 1
            and (gaps := np.isnan(rows[:, VALUES + self.n_features :])).any()
        ):
            missing, patterns = gaps, [column.tobytes() for column in gaps.T]
            lanes = tuple(part for lane in lanes for part in lane.split(patterns, self.n_features))
        batch = batch._replace(n_keyed=n_keyed)
        lanes = tuple(lane.updated(batch, missing) for lane in lanes)
        return type(self)(self.origin, self.n_features, lanes, sample, self.order, self.penalties)

    def mapped(self, matrix: np.ndarray) -> Self:
        """What rows whose features were multiplied by ``matrix`` would have left."""
        origin = np.r_[self.origin[: self.n_features] @ matrix, self.origin[self.n_features :]]
        lanes = tuple(lane.mapped(matrix) for lane in self.lanes)
        sample = self.sample.mapped(matrix)
        return replace(self, origin=origin, n_features=matrix.shape[1], lanes=lanes, sample=sample)

    def merged(self, other: Self) -> Self:
        """Joins two exact learners of the same features."""
        homes = {target: lane for lane in other.lanes for target in lane.targets}
        lanes = []
        for own in self.lanes:
            for lane in own.split([homes[target] for target in sorted(homes)], self.n_features):
                theirs = homes[lane.targets[0]].part(lane.targets, self.n_features)
                assert isinstance(lane.learner, Blocks)
                assert isinstance(theirs.learner, Blocks)
                moved = theirs.learner.shifted((other.origin - self.origin)[lane.values(self.n_features)])
                lanes.append(Lane(lane.targets, lane.learner.merged(moved), lane.count + theirs.count))
        return replace(self, lanes=tuple(lanes), sample=self.sample.merged(other.sample), order=other.order)
