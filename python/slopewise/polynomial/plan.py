"""A polynomial's stream: rows wait through a warm-up, and afterwards go to moments in a frozen basis."""

from dataclasses import dataclass

import numpy as np

from slopewise.base.schema import tagged
from slopewise.data.frame import ModelFrame
from slopewise.learners import screening
from slopewise.learners.stream import LONGEST_WARM_UP, NEVER, Review, Stream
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
class PolynomialPlan:
    """The warm-up ends with the row after it, so that a stream of just that length is still a whole fit.

    Sizes and wild values are left to the linear stream, which reads every row first.
    """

    settings: Settings

    pauses = ()
    merges_in_order = False

    def planner(self, stream: Stream[FoldMoments], rows: Rows, threads: int) -> solvers.Planner:
        return solvers.Planner(rows, self.settings, stream.design, stream.grouped, threads)

    def opening(self, design: Design, n_responses: int, n_groupings: int) -> Review:
        if self.settings.solver == "dual":
            return Review("holding", design, NEVER)
        return Review("choosing", design, min(WARM_UP, _longest_warm_up(design)) + 1)

    def outlier_bounds(self, design: Design, n_responses: int) -> list[float]:
        return [np.inf] * (len(design.terms) + n_responses)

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
