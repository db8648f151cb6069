"""The learner of a model with random intercepts: blocks of whole levels, and each level's own sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from slopewise.base.ledger import Ledger, Page
from slopewise.base.schema import tagged
from slopewise.data.frame import runs
from slopewise.families.base import Progress
from slopewise.learners.base import Batch, Expansion, Learner, Start
from slopewise.learners.blocks import Blocks
from slopewise.learners.clusters import Centre, Clusters
from slopewise.learners.descent import minimised
from slopewise.learners.forgetting import faded, forgetting_factor
from slopewise.learners.levels import LevelSums
from slopewise.learners.newton import TILE, tile_rows
from slopewise.learners.profile import Profile
from slopewise.learners.sums import Shift, Sums, working_columns, working_map


@tagged("learner.course")
@dataclass(frozen=True, eq=False)
class Course:
    """A ``Start`` that follows the rows, with their ``matrix`` once the intercepts are absorbed."""

    coefficients: np.ndarray
    scale: float
    ridge: np.ndarray
    ratio: float
    leverage: float
    matrix: np.ndarray


@tagged("learner.mixed")
@dataclass(frozen=True, eq=False)
class Mixed(Learner):
    """``levels`` has each cluster's ``Family.level_moments``.

    In one pass under a loss other than squared, each tile is solved given the earlier rows' sums, along a
    ``course``, and is expanded there.
    """

    blocks: Blocks
    levels: Ledger = Ledger()
    course: Course | None = None

    def _added(self, batch: Batch) -> Self:
        blocks = self.blocks
        keys, levels = np.unique(batch.frame.clusters, return_inverse=True)
        page = Page(keys, self._aged(batch).level_sums(blocks.family, levels, len(keys)))
        return replace(self, blocks=blocks.updated(batch), levels=self._earlier(batch).added(page))

    def _aged(self, batch: Batch) -> Batch:
        return batch._replace(frame=faded(batch.frame, self.blocks.halflife))

    def _earlier(self, batch: Batch) -> Ledger:
        return self.levels.discounted(forgetting_factor(self.blocks.halflife, len(batch.frame)))

    def _profile(self, batch: Batch) -> Profile:
        return Profile(self._aged(batch), self.blocks.family, self._earlier(batch))

    def _stepped(self, batch: Batch) -> Self:
        course, profile, family = self.course, self._profile(batch), self.blocks.family
        assert course
        left, n_rows = forgetting_factor(self.blocks.halflife, len(batch.frame)), len(batch.frame)
        count = min(self.blocks.seen + n_rows, 3 * (self.blocks.halflife or np.inf))
        # The tile's own levels are absorbed anew, with its rows.
        earlier = left * course.matrix + LevelSums(profile.keys, profile.earlier, 0).explained(course.ratio)

        def around(coefficients: np.ndarray) -> Expansion:
            return Expansion(
                np.r_[coefficients, course.scale, count], ratio=course.ratio, leverage=course.leverage
            )

        def expanded(coefficients: np.ndarray) -> Sums:
            sums, levels = profile.expanded(around(coefficients))
            remembered = coefficients @ (earlier[:-1, :-1] @ coefficients / 2 - earlier[:-1, -1])
            tally = sums.tally._replace(loss=sums.tally.loss + remembered)
            return sums._replace(matrix=sums.matrix + earlier - levels.explained(course.ratio), tally=tally)

        coefficients = minimised(expanded, course.coefficients, course.ridge)
        matrix, effects = expanded(coefficients).matrix, profile.modes[profile.levels]
        frame, responses = batch.frame, batch.frame.response - batch.centring[-1]
        residuals = partial(profile.noise, coefficients, course.leverage)
        scale = family.scale(Progress(responses, frame.weights, residuals, 0.0, course.scale))
        scale = course.scale + (scale - course.scale) * n_rows / count
        added = self._added(batch._replace(around=around(coefficients), effects=effects))
        return replace(added, course=replace(course, coefficients=coefficients, scale=scale, matrix=matrix))

    def updated(self, batch: Batch) -> Self:
        if self.blocks.family.is_least_squares:
            return self._added(batch)
        if not self.course:
            return self._added(batch._replace(effects=self._profile(batch).at(batch.around).effects))
        learner, halflife = self, self.blocks.halflife
        for rows in runs(len(batch.frame), tile_rows(halflife) if halflife else 8 * TILE):
            tile = batch.frame[rows]
            learner = learner._stepped(batch._replace(frame=tile, n_clustered=len(tile)))
        return learner

    @property
    def is_steered(self) -> bool:
        return self.course is not None

    def steered(self, start: Start) -> Self:
        matrix = self.level_sums.absorbed(self.sums, start.ratio).matrix
        leverage = self.level_sums.leverage(self.sums.tally, start.ratio)
        scale = self.course.scale if self.course else start.scale
        return replace(
            self, course=Course(start.coefficients, scale, start.ridge, start.ratio, leverage, matrix)
        )

    def merged(self, other: Self) -> Self:
        return replace(
            self, blocks=self.blocks.merged(other.blocks), levels=self.levels.added(other.levels.whole)
        )

    def _changed(self, blocks: Blocks, change: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Self:
        """``change`` gives the levels' new products, from the old ones and the curvatures."""
        count = self.blocks.family.n_predictors

        def of_moments(moments: np.ndarray) -> np.ndarray:
            curvatures = moments[..., -count:]
            return np.concatenate([change(moments[..., :-count], curvatures), curvatures], axis=2)

        return replace(self, blocks=blocks, levels=self.levels.changed(of_moments))

    def mapped(self, matrix: np.ndarray) -> Self:
        """One with a course has then to be ``steered``."""
        whole = working_map(matrix, self.blocks.family, len(self.sums.matrix) - self.sums.n_unknowns)
        return self._changed(self.blocks.mapped(matrix), lambda sums, _: np.tensordot(sums, whole, 1))

    def shifted(self, shift: Shift) -> Self:
        moved = self._changed(self.blocks.shifted(shift), lambda sums, own: sums + own @ shift.amounts)
        if not (course := self.course):
            return moved
        coefficients = course.coefficients.copy()
        coefficients[shift.constants] += shift.amounts @ np.r_[-course.coefficients, 1]
        return moved.steered(Start(coefficients, course.scale, course.ridge, course.ratio))

    def selected(self, responses: list[int]) -> Self:
        columns = working_columns(self.blocks.n_features, responses)
        return self._changed(self.blocks.selected(responses), lambda sums, _: sums[..., columns])

    def with_responses(self, matrix: np.ndarray) -> Self:
        def change(sums: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
            return np.concatenate([sums[..., : self.blocks.n_features], sums @ matrix], axis=2)

        return self._changed(self.blocks.with_responses(matrix), change)

    def discounted(self, factor: float) -> Self:
        return replace(self, blocks=self.blocks.discounted(factor), levels=self.levels.discounted(factor))

    @property
    def sums(self) -> Sums:
        return self.blocks.sums

    @property
    def ways(self) -> tuple[Clusters, ...]:
        return self.blocks.ways

    def anonymised(self, centre: Callable[[int], Centre], overlaps: bool) -> object:
        raise TypeError("a level's sums may be its only row")

    @property
    def mixed(self) -> Self:
        return self

    @cached_property
    def level_sums(self) -> LevelSums:
        return LevelSums(self.levels.whole.keys, self.levels.whole.values, self.blocks.seen)

    def absorbed(self, ratio: float) -> Blocks:
        """The blocks of generalised least squares, at this ratio of dispersion to variance."""
        levels = self.level_sums
        return self.blocks.less(levels.keys, levels.rows(ratio), levels.tally(self.sums.tally, ratio))
