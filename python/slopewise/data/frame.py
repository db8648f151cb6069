"""The model frame: projected rows by name. Only this file knows how the core wants them packed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from slopewise import _core
from slopewise.base.schema import tagged

_WEIGHT, _OFFSET, _CLUSTER, _VALUES = range(4)
_ORDINARY = 1.0, 0.0, 0.0  # a row's weight, offset and cluster, where none is given


def runs(n_rows: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


class Slab(NamedTuple):
    """Consecutive ``rows`` of X, and the places among them of those that are ``kept``, if not all are."""

    rows: slice
    kept: np.ndarray | None = None

    @classmethod
    def of(cls, numbers: np.ndarray) -> Self:
        """The slab that keeps these rows, whose numbers rise."""
        rows = slice(int(numbers[0]), int(numbers[-1]) + 1)
        return cls(rows, None if len(numbers) == rows.stop - rows.start else numbers - rows.start)

    @property
    def n_rows(self) -> int:
        return int(self.rows.stop - self.rows.start if self.kept is None else len(self.kept))

    def row_number(self, index: int) -> int:
        """The row of X that became row ``index`` of the slab."""
        return int(self.rows.start + (index if self.kept is None else self.kept[index]))

    def keep(self, values: np.ndarray) -> np.ndarray:
        """Of a value for each of ``rows``, those of the kept ones."""
        return values if self.kept is None else values[self.kept]


class Survey(NamedTuple):
    """The range of some curves' readings; how many curves are ``gappy``, and how many points ``missing``."""

    low: float
    high: float
    gappy: int
    missing: int
    longest_gap: int


Surveyed = list[tuple[float, float, int, int, int]]


class ColumnBlock(NamedTuple):
    """Neighbouring columns of a model frame: a term's curves ``by`` a projector, or else values to copy.

    Curves may be a list of their columns. Of values to copy, one row may stand for all. Curves whose gaps
    have been filled already come with their ``survey``.
    """

    values: np.ndarray | list[np.ndarray]
    by: _core.Projector | None = None
    term: str = ""
    survey: Survey | None = None


_ORDINARY_BLOCKS = [ColumnBlock(np.full((1, 1), value)) for value in _ORDINARY]


class FrameColumns(NamedTuple):
    """A slab's model frame that is still to be written. ``values`` are its features, then its responses."""

    slab: Slab
    weights: np.ndarray | None
    offsets: np.ndarray | None
    clusters: np.ndarray | None
    values: list[ColumnBlock]

    @property
    def packed(self) -> list[ColumnBlock]:
        given = zip((self.weights, self.offsets, self.clusters), _ORDINARY_BLOCKS, strict=True)
        leading = [ordinary if own is None else ColumnBlock(own[:, None]) for own, ordinary in given]
        return leading + self.values

    @staticmethod
    def of_values(surveys: list[Survey]) -> list[Survey]:
        """Of a survey of each ``packed`` block, those of the terms, and then others."""
        return surveys[_VALUES + 1 :]

    def write(self, frame: "ModelFrame", threads: int) -> list[Survey]:
        """Fills the frame, and returns a survey of each term."""
        return self.of_values(fill(frame.packed, self.packed, self.slab, threads, with_ranges=True))


def surveys_of(blocks: Sequence[ColumnBlock], found: Surveyed) -> list[Survey]:
    return [block.survey or Survey(*own) for block, own in zip(blocks, found, strict=True)]


def refusal(error: _core.RowError, blocks: Sequence[ColumnBlock], slab: Slab) -> ValueError:
    """The core's complaint about a row of these blocks, in the user's terms."""
    block, index, problem = error.args
    term = "" if blocks[block].term == "curve" else f" of {blocks[block].term!r}"
    return ValueError(f"curve {slab.row_number(index)}{term} {problem}")


def fill(
    out: np.ndarray, blocks: Sequence[ColumnBlock], slab: Slab, threads: int, with_ranges: bool = False
) -> list[Survey]:
    """Writes a slab's column blocks side by side, and surveys the curves among them."""
    try:
        return surveys_of(blocks, _core.fill_frame(out, blocks, threads, with_ranges))
    except _core.RowError as error:
        raise refusal(error, blocks, slab) from None


@tagged("frame")
@dataclass(eq=False)
class ModelFrame:
    """Each row's weight, offset, cluster, features and responses. Feature 0 is the constant.

    The columns are views of one ``packed`` array, which the core writes and reads without a copy.
    """

    packed: np.ndarray
    n_features: int

    @staticmethod
    def width(n_features: int, n_responses: int) -> int:
        """The numbers that a row takes."""
        return _VALUES + n_features + n_responses

    @classmethod
    def empty(cls, n_rows: int, n_features: int, n_responses: int) -> Self:
        return cls(np.empty((n_rows, cls.width(n_features, n_responses))), n_features)

    @classmethod
    def of(cls, features: np.ndarray, responses: np.ndarray) -> Self:
        """Rows of weight one."""
        frame = cls.empty(len(features), features.shape[1], responses.shape[1])
        frame.make_ordinary()
        frame.features[:] = features
        frame.responses[:] = responses
        return frame

    @classmethod
    def joined(cls, frames: Sequence[Self]) -> Self:
        return cls(np.concatenate([frame.packed for frame in frames]), frames[0].n_features)

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        """A view of consecutive rows, or a copy of others."""
        if isinstance(rows, slice):
            return type(self)(self.packed[rows], self.n_features)
        select = self.packed.compress if rows.dtype == bool else self.packed.take
        return type(self)(select(rows, 0), self.n_features)

    def __setitem__(self, rows: slice, other: Self) -> None:
        self.packed[rows] = other.packed

    def copy(self) -> Self:
        return type(self)(self.packed.copy(), self.n_features)

    @property
    def weights(self) -> np.ndarray:
        return self.packed[:, _WEIGHT]

    @property
    def offsets(self) -> np.ndarray:
        return self.packed[:, _OFFSET]

    @property
    def clusters(self) -> np.ndarray:
        """Whole numbers that the rows of one group, or of one run, share."""
        return self.packed[:, _CLUSTER]

    @property
    def values(self) -> np.ndarray:
        """The features and the responses, side by side."""
        return self.packed[:, _VALUES:]

    @property
    def features(self) -> np.ndarray:
        return self.packed[:, _VALUES : _VALUES + self.n_features]

    @property
    def responses(self) -> np.ndarray:
        return self.packed[:, _VALUES + self.n_features :]

    @property
    def response(self) -> np.ndarray:
        """The response, where there is only one."""
        return self.packed[:, -1]

    @property
    def n_responses(self) -> int:
        return self.packed.shape[1] - _VALUES - self.n_features

    @property
    def shares(self) -> np.ndarray:
        """The weights, summing to one."""
        return self.weights / self.weights.sum()

    def make_ordinary(self) -> None:
        """Gives every row a weight of one, and no offset or cluster."""
        self.packed[:, :_VALUES] = _ORDINARY

    def mapped(self, matrix: np.ndarray) -> Self:
        """These rows with their features multiplied by ``matrix``."""
        return self.with_features(self.features @ matrix)

    def with_features(self, features: np.ndarray) -> Self:
        return type(self)(np.hstack([self.packed[:, :_VALUES], features, self.responses]), features.shape[1])

    def beside(self, columns: np.ndarray) -> Self:
        """A copy with more columns after its responses."""
        return type(self)(np.hstack([self.packed, columns]), self.n_features)

    def with_responses(self, responses: Sequence[int]) -> Self:
        """A copy that has only these responses."""
        first = _VALUES + self.n_features
        return type(self)(
            self.packed.take(np.r_[:first, first + np.array(responses, dtype=int)], axis=1), self.n_features
        )
