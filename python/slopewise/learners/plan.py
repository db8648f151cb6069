"""What a kind of model decides for its stream, and what it keeps of the rows that the stream lets go."""

from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from slopewise.data.frame import FrameColumns, ModelFrame, Survey
from slopewise.learners.filling import Trial
from slopewise.learners.reservoir import Reservoir
from slopewise.terms.design import Design

if TYPE_CHECKING:
    from slopewise.learners.stream import Stream

LONGEST_WARM_UP = 32_000
NEVER = 2**62

# A stream starts in any of the first four, and only moves down the list.
Phase = Literal[
    "choosing",  # rows wait, in the finest basis, for a review that chooses the basis
    "warming",  # the basis is chosen, and rows wait for a review that lets learning start
    "holding",  # all rows are kept, for a fit that goes over them again and again
    "learning",  # rows are learned, and let go, a tile at a time
    "closed",  # it was saved without rows that it needs, and takes no more
]


class Statistics(Protocol):
    """What a model keeps of the rows that it has let go."""

    @property
    def sample(self) -> Reservoir[ModelFrame]: ...

    def updated(self, frame: ModelFrame, threads: int, ahead: int) -> Self:
        """With more rows, whose clusters it may overwrite. ``ahead`` others are known to follow."""
        ...

    def mapped(self, matrix: np.ndarray) -> Self:
        """What rows whose features were multiplied by ``matrix`` would have left."""
        ...

    def merged(self, other: Self) -> Self: ...

    @property
    def fuses(self) -> bool:
        """Whether ``fused`` can take the next rows."""
        return False

    def fused(self, columns: FrameColumns, threads: int, ahead: int) -> tuple[Self, list[Survey]]:
        """``updated`` without writing a frame; and a survey of each term."""
        raise NotImplementedError


class Mergeable(Protocol):
    def merged(self, other: Self) -> Self: ...


Kept = TypeVar("Kept", bound=Statistics)
Part = TypeVar("Part", bound=Mergeable)


def merged_if_both(first: Part | None, second: Part | None) -> Part | None:
    return first.merged(second) if first and second else first or second


class Review(NamedTuple):
    """How a stream goes on. If its warm-up does too, that is reviewed again at row ``next_at``."""

    phase: Phase
    design: Design
    next_at: int


class Plan(Protocol[Kept]):
    """What a kind of model decides for its stream."""

    @property
    def pauses(self) -> tuple[int, ...]:
        """Row counts, in order, that the short way in must not reach."""
        ...

    @property
    def merges_in_order(self) -> bool:
        """Whether waiting rows are to be learned before another stream's statistics are added."""
        ...

    def opening(self, design: Design, n_responses: int, n_groupings: int) -> Review:
        """How an empty stream starts. Refuses one that is past the limits."""
        ...

    def tile(self, grouped: bool) -> int:
        """The rows that wait to be learned together."""
        ...

    def most_rows(self, design: Design) -> int:
        """The rows that may be learned at a time."""
        ...

    def check_design(self, design: Design, n_responses: int) -> None: ...

    def check_rows(self, frame: ModelFrame) -> None: ...

    def review(self, stream: "Stream[Kept]") -> Review: ...

    def start(self, stream: "Stream[Kept]", frame: ModelFrame, threads: int, ahead: int) -> Kept:
        """The statistics of the first rows."""
        ...

    def tried(self, stream: "Stream[Kept]", threads: int) -> Trial | None:
        """The fit from which rows with gaps are weighed, if they are."""
        return None

    def probe_design(self, design: Design) -> Design | None:
        """A finer design, in which some rows are to be kept for ``revise``."""
        return None

    def revises(self, design: Design) -> bool:
        """Whether ``revise`` could ever have something to do."""
        return True

    def signature(self, stream: "Stream[Kept]") -> tuple[float, ...]:
        """Logarithms of a few figures that stay put for as long as another probe would tell nothing new."""
        return ()

    def revise(self, stream: "Stream[Kept]", threads: int) -> None:
        """Mends statistics that later rows have outgrown: at each check, and before an answer."""
        return None

    def steer(self, stream: "Stream[Kept]", threads: int) -> None:
        """Mends statistics whose penalised terms have changed their bases, before they learn more."""
        return None

    def reconcile(self, first: "Stream[Kept]", second: "Stream[Kept]", threads: int) -> None:
        """May refine one of two streams that are to be merged, which otherwise meet in the coarser basis."""
        return None
