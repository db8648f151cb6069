"""From the first rows of a linear model's stream to its learners."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.families.base import Family
from slopewise.inference.solution import Solution
from slopewise.learners.base import Batch, Expansion, Learner, Start
from slopewise.learners.blocks import Blocks
from slopewise.learners.forgetting import faded
from slopewise.learners.kernel import Kernel, KernelStep
from slopewise.learners.mixed import Mixed
from slopewise.learners.newton import REACH_IN_TIME, Newton
from slopewise.learners.order import Order
from slopewise.learners.screening import centring_of
from slopewise.learners.stand_ins import stand_in_rows
from slopewise.learners.statistics import Clustering, Pattern, SufficientStatistics
from slopewise.learners.stream import Stream
from slopewise.learners.sums import Sums
from slopewise.smoothing import basis_size
from slopewise.smoothing.equations import Worth
from slopewise.smoothing.iteration import Optimum, optimum
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties


def warm_up_rows(stream: Stream[SufficientStatistics]) -> ModelFrame:
    """The rows that a warm-up is judged on. Those that a model file left out have stand-ins."""
    frame, statistics = stream.buffer.frame, stream.statistics
    if not statistics or len(frame) >= basis_size.ROWS:
        return frame
    stand_ins = []
    for pattern in statistics.patterns:
        sums = pattern.learner.sums
        assert sums
        n_rows, n_features = min(pattern.n_rows, basis_size.ROWS), statistics.n_features
        rows = stand_in_rows(sums.matrix, n_rows, n_features, np.random.default_rng(0))
        # They are working rows, of some weight and less the centring shift.
        rows *= np.sqrt(len(rows) / (sums.tally.weight or 1))
        responses = np.full((len(rows), frame.n_responses), np.nan)
        responses[:, pattern.responses] = rows[:, n_features:]
        stand_ins.append(ModelFrame.of(rows[:, :n_features], responses))
    earlier = max(stand_ins, key=len)
    earlier.values[:] += statistics.centring
    return ModelFrame.joined([earlier, frame])


@dataclass(frozen=True)
class Opening:
    """The first rows, and what every learner of them needs."""

    frame: ModelFrame
    design: Design
    family: Family
    halflife: float | None
    clustering: Clustering
    threads: int
    ahead: int

    def _optimum(self, centring: np.ndarray, fixed: Penalties, adapts: bool) -> Optimum | None:
        """The fit to expand the loss around. Squared loss is its own expansion."""
        if self.family.is_least_squares:
            return None
        batch = Batch(faded(self.frame, self.halflife), centring, 0, self.threads)

        def appraise(rows: ModelFrame, family: Family, around: Expansion) -> tuple[Worth, Sums]:
            opening = replace(self, frame=rows, family=family, halflife=None, ahead=0)
            statistics = opening._started(opening._blocks, centring, around, self._order)
            sums = statistics.patterns[0].learner.sums
            assert sums
            point = None if family.is_least_squares else around.points[:-2]
            solution = Solution(statistics, self.design, fixed, self.threads, expanded_at=point)
            return solution.fits[0].worth_to_smoother, sums

        return optimum(batch, self.design, self.family, fixed, appraise, adapts)

    @property
    def _blocks(self) -> Learner:
        blocks = Blocks(self.family, self.design.size, self.halflife)
        return Mixed(blocks) if self.design.random else self.clustering.learner(blocks)

    @cached_property
    def _order(self) -> Order | None:
        return Order.of(self.frame.responses, self.family)

    def _started(
        self,
        learner: Learner,
        centring: np.ndarray,
        around: Expansion,
        order: Order | None,
        penalties: Penalties | None = None,
    ) -> SufficientStatistics:
        patterns = (Pattern(tuple(range(self.frame.n_responses)), learner),)
        empty = SufficientStatistics(
            self.family,
            self.halflife,
            self.clustering,
            centring,
            self.design.size,
            patterns,
            order=order,
            penalties=penalties,
            totals=np.zeros(self.design.size + 1) if self.design.is_centred_on_rows else None,
        )
        return empty.started(self.frame, around, self.threads, self.ahead)

    def exactly(self, fixed: Penalties) -> SufficientStatistics:
        centring = centring_of(self.frame, self.design, self.family)
        found = self._optimum(centring, fixed, adapts=True)
        if not found:
            return self._started(self._blocks, centring, Expansion(), self._order)
        return self._started(self._blocks, centring, found.around, self._order, found.penalties)

    def with_newton_steps(self, fixed: Penalties, seed: int, n_replicas: int) -> SufficientStatistics:
        n_unknowns = self.design.size * self.family.n_predictors
        # The running estimate would fit away what replicas have to see.
        needs_blocks = self.clustering.n_groupings or (self.halflife or np.inf) < 2 * n_unknowns
        if needs_blocks and self.family.is_least_squares:
            return self.exactly(fixed)  # steps would add nothing to the blocks
        centring = centring_of(self.frame, self.design, self.family)
        found = self._optimum(centring, fixed, adapts=False)
        if found and self.design.random:
            return self._started(self._blocks, centring, found.around, self._order).steered(found.start)
        from_zero = Start(
            np.zeros(self.frame.n_responses * n_unknowns), 0.0, np.zeros((n_unknowns, n_unknowns))
        )
        start, around = (found.start, found.around) if found else (from_zero, Expansion())
        wanted = None if needs_blocks else n_replicas
        newton = Newton.empty(self.family, self.halflife, seed, start, wanted, self._blocks)
        if self.design.may_be_local:
            newton = replace(newton, reach=REACH_IN_TIME)
        return self._started(newton, centring, around, self._order)

    def with_kernel_steps(self, step: KernelStep, seed: int, n_replicas: int) -> SufficientStatistics:
        kernel = Kernel.empty(step, self.family, seed, self.design.size, n_replicas)
        patterns = tuple(Pattern((response,), kernel) for response in range(self.frame.n_responses))
        centring = np.zeros(self.design.size + self.frame.n_responses)
        empty = SufficientStatistics(self.family, None, self.clustering, centring, self.design.size, patterns)
        return empty.updated(self.frame, self.threads, self.ahead)
