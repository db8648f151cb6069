"""A polynomial's stream: rows wait through a warm-up, and afterwards go to moments in a frozen basis."""

from dataclasses import dataclass

import numpy as np

from slopewise.base.schema import tagged
from slopewise.data.frame import ModelFrame
from slopewise.learners import screening
from slopewise.learners.plan import LONGEST_WARM_UP, NEVER, Plan, Review
from slopewise.learners.reservoir import SIZE
from slopewise.learners.stream import Stream
from slopewise.polynomial import resources, solvers
from slopewise.polynomial.moments import FoldMoments
from slopewise.polynomial.rows import BufferedRows, Rows
from slopewise.polynomial.scores import refuse_overflow
from slopewise.polynomial.settings import Settings
from slopewise.terms.design import Design

WARM_UP = solvers.SMALL
TILE = 256


def _longest_warm_up(design: Design) -> int:
    return min(LONGEST_WARM_UP, resources.most_rows(ModelFrame.width(design.size, 1)) // 2)


@tagged("polynomial.plan")
@dataclass(frozen=True)
class PolynomialPlan(Plan[FoldMoments]):
    """The warm-up ends with the row after it, so that a stream of just that length is still a whole fit.

    Sizes are left to the linear stream, which reads every row first. A stream that is to be merged
    ``keeps_basis`` until it is asked for an answer.
    """

    settings: Settings
    keeps_basis: bool = False

    pauses = ()
    merges_in_order = False

    def planner(self, stream: Stream[FoldMoments], rows: Rows, threads: int) -> solvers.Planner:
        return solvers.Planner(rows, self.settings, stream.design, stream.grouped, threads)

    def opening(self, design: Design, n_responses: int, n_groupings: int) -> Review:
        if self.settings.solver == "dual":
            return Review("holding", design, NEVER)
        return Review("choosing", design, min(WARM_UP, _longest_warm_up(design)) + 1)

    def tile(self, grouped: bool) -> int:
        return TILE

    def most_rows(self, design: Design) -> int:
        return NEVER

    def check_design(self, design: Design, n_responses: int) -> None:
        return None

    def check_rows(self, frame: ModelFrame) -> None:
        # Rows that would overflow are refused as they come, or no later fit could succeed.
        if not self.settings.standardize:
            largest = np.einsum("ij,ij->i", frame.features, frame.features).max(initial=0)
            refuse_overflow(largest * frame.n_features, self.settings.highest_degree)

    def review(self, stream: Stream[FoldMoments]) -> Review:
        frame, longest = stream.buffer.frame[:-1], _longest_warm_up(stream.design)
        if len(frame) >= longest or screening.curves_vary(frame, stream.design):
            return Review("learning", stream.design, NEVER)
        return Review("choosing", stream.design, min(2 * len(frame), longest) + 1)

    def start(self, stream: Stream[FoldMoments], frame: ModelFrame, threads: int, ahead: int) -> FoldMoments:
        moments = self.planner(stream, BufferedRows(frame[:-1]), threads).frozen()
        return moments.updated(frame[-1:], threads, ahead)

    def revise(self, stream: Stream[FoldMoments], threads: int) -> None:
        """Starts anew from the sample, if the frozen scores no longer describe it."""
        moments = stream.statistics
        if self.keeps_basis or not (moments and self.settings.standardize):
            return
        rows = moments.sample.rows
        is_of_most = not moments.earlier or 2 * moments.earlier.n_rows < stream.seen
        if is_of_most and len(rows) >= SIZE / 2 and moments.principal.misses(rows, stream.design):
            stream.statistics = self.planner(stream, BufferedRows(rows), threads).frozen()
