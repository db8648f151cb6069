"""What a model of a response curve decides for its stream."""

from dataclasses import dataclass

import numpy as np

from slopewise.base import limits
from slopewise.base.schema import tagged
from slopewise.base.threads import serial_blas
from slopewise.data.frame import ModelFrame
from slopewise.estimators.specification import WARM_UP, Specification
from slopewise.estimators.starting import Opening
from slopewise.learners import screening
from slopewise.learners.blocks import most_blocks
from slopewise.learners.plan import LONGEST_WARM_UP, Plan, Review
from slopewise.learners.statistics import Clustering
from slopewise.learners.stream import Stream
from slopewise.responses.statistics import CurveStatistics
from slopewise.smoothing import basis_size
from slopewise.terms.base import Term
from slopewise.terms.bases import SIZES
from slopewise.terms.design import Design
from slopewise.terms.response import parted

CurveStream = Stream[CurveStatistics]

N_JUDGES = 3  # principal components of the response, on which the inputs' bases are chosen
LOST = {"now": 5e-3, "past": 1e-2}  # the share of a curve's variance that its basis may leave out


def _keeping_its_shape(finest: Term, features: np.ndarray) -> Term:
    """A slope that stops at the present has an edge, and feels every turn of the curve."""
    if finest.reach == "all":
        return finest if finest.size <= SIZES[1] else finest.resized(SIZES[0])
    centred = features - features.mean(0)

    def variance(term: Term) -> float:
        return float(np.square(centred @ finest.map_to(term) @ term.orthonormal(False)).sum())

    enough, sizes = (1 - LOST[finest.reach]) * variance(finest), SIZES[:3]
    return next(
        (own for own in map(finest.resized, sizes) if variance(own) >= enough), finest.resized(sizes[-1])
    )


@tagged("plan.curves")
@dataclass(frozen=True)
class ResponsePlan(Plan[CurveStatistics]):
    """The inputs' bases are chosen once, from the warm-up. The response's is not the stream's concern."""

    specification: Specification

    pauses = ()
    merges_in_order = True

    def opening(self, design: Design, n_responses: int, n_groupings: int) -> Review:
        inputs = parted(design)[0]
        phase = self.specification.opening(inputs, 1, n_groupings).phase
        self.check_design(design if phase != "choosing" else design.resized(SIZES[0]), 0)
        return Review(phase, design, WARM_UP)

    def tile(self, grouped: bool) -> int:
        return self.specification.tile(grouped)

    def most_rows(self, design: Design) -> int:
        return self.specification.most_rows(design)

    def check_design(self, design: Design, n_responses: int) -> None:
        inputs, response = parted(design)
        self.specification.check_design(inputs, 1)
        size = 8 * (most_blocks(inputs.size) * design.size**2 + 3 * response.size * inputs.size**2)
        if size > limits.MAX_STATE_BYTES:
            raise ValueError(
                f"{inputs.size:,} coefficients for each of the response's {response.size} splines would "
                f"take {size / 2**30:.1f} GiB; the limit is {limits.MAX_STATE_BYTES / 2**30:g} GiB: lower "
                "n_basis, or use fewer terms or levels"
            )

    def check_rows(self, frame: ModelFrame) -> None:
        return None

    def revises(self, design: Design) -> bool:
        return False

    @serial_blas
    def chosen_design(self, stream: CurveStream) -> Design:
        (inputs, response), family = parted(stream.design), self.specification.family
        if stream.phase != "choosing" or inputs.resized(SIZES[0]) is inputs:
            return stream.design
        rows = stream.buffer.frame[-basis_size.ROWS :]
        features, scores = (
            rows.features[:, : inputs.size],
            rows.features[:, inputs.size :] @ response.modes.vectors,
        )
        scores -= scores.mean(0)
        frame = ModelFrame.of(features, scores @ np.linalg.eigh(scores.T @ scores)[1][:, -N_JUDGES:])
        least = basis_size.smallest(inputs, frame, family, SIZES[0])
        terms = [
            _keeping_its_shape(finest, features[:, place]) if finest.curve is finest else own
            for (finest, place), own in zip(inputs.placed, least.terms, strict=True)
        ]
        chosen = basis_size.choose(inputs, frame, family, least.with_terms(terms))
        terms = [own if own.reach == "all" else kept for own, kept in zip(chosen.terms, terms, strict=True)]
        design = stream.design.with_terms([*terms, response])
        self.check_design(design, 0)
        return design

    def review(self, stream: CurveStream) -> Review:
        if stream.seen < LONGEST_WARM_UP and not screening.curves_vary(stream.buffer.frame, stream.design):
            return Review(stream.phase, stream.design, 2 * stream.review_at)
        return Review("learning", self.chosen_design(stream), stream.review_at)

    def start(self, stream: CurveStream, frame: ModelFrame, threads: int, ahead: int) -> CurveStatistics:
        inputs, own = parted(stream.design)[0], self.specification
        clustering = Clustering(stream.n_groupings, own.has_runs(stream.grouped))
        rows = ModelFrame(frame.packed, inputs.size)
        return CurveStatistics(
            Opening(rows, inputs, own.family, own.halflife, clustering, threads, ahead).exactly({})
        )

    def settled(self, stream: CurveStream, threads: int) -> CurveStream:
        """A copy in which every row has been learned."""
        stream = stream.released(threads)
        stream.redesign(self.chosen_design(stream))
        stream.phase = "learning"
        stream.learn(stream.buffer.n_rows, threads)
        stream.buffer.reserve(0)
        return stream
