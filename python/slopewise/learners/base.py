"""What every learner supplies, and what it is given. Nothing outside a learner asks which kind it is."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from slopewise import _core
from slopewise.data.frame import FrameColumns, ModelFrame
from slopewise.families.base import Family
from slopewise.learners.sums import Shift, Sums

LARGEST_LEFT_OUT = 1 / 3  # of the data. A fit without a larger group says little of this one's errors.
# For some blocks of rows: their cross-products, and a row for each with its tally, and with its support.
BlockSums = tuple[list[np.ndarray], np.ndarray, np.ndarray]


class Expansion(NamedTuple):
    """Where a loss is replaced by its quadratic expansion: one point for every ``rows_each`` rows.

    A point is the coefficients, the loss's scale, and the effective number of rows. Squared loss needs none.
    """

    points: np.ndarray = np.empty(0)
    rows_each: int = 2**31


class Batch(NamedTuple):
    """Consecutive rows of a stream, from whose features and responses the ``centring`` shift is taken.

    The first ``n_clustered`` belong to the clusters that they name. The rest are serial: neighbours may be
    correlated. ``ahead`` more rows are known to follow.
    """

    frame: ModelFrame
    centring: np.ndarray
    n_clustered: int
    threads: int
    ahead: int = 0
    around: Expansion = Expansion()

    @property
    def packed(self) -> tuple[np.ndarray, np.ndarray, int]:
        """As the core takes it."""
        return self.frame.packed, self.centring, self.frame.n_features

    def block_sums(self, family: Family, order: np.ndarray, edges: np.ndarray) -> BlockSums:
        """Of the rows ``order[edges[b]:edges[b + 1]]`` for each block b."""
        return _core.block_moments(
            self.packed, family.loss, self.around, indices(order), indices(edges), self.threads
        )


def indices(values: np.ndarray) -> np.ndarray:
    """Row or column numbers as the core takes them."""
    return values.astype(np.intp, copy=False).view(np.uintp)


class System(Protocol):
    """Penalised normal equations."""

    @property
    def columns(self) -> np.ndarray:
        """The unknowns that the data say something about. The others stay at zero."""
        ...

    @property
    def matrix(self) -> np.ndarray: ...

    def solve(self, cross: np.ndarray) -> np.ndarray: ...


class Centre(NamedTuple):
    """The fit around which one response, in this ``column`` of the learner's, is resampled."""

    system: System
    coefficients: np.ndarray
    column: int
    threads: int


class Fused(NamedTuple):
    """What is left of rows that were summed without being written out."""

    learner: "Learner"
    peaks: list[float]
    picked: ModelFrame


class Learner(Protocol):
    """The unpenalised state of responses that have a value in the same rows."""

    def updated(self, batch: Batch) -> Self: ...

    def merged(self, other: Self) -> Self:
        """With the rows of another learner, whose features and centring shift are the same."""
        raise ValueError("steps depend on the rows before them, so such fits cannot be merged")

    @property
    def fuses(self) -> bool:
        """Whether learning serial rows is nothing but adding up their cross-products."""
        return False

    def fused(
        self, columns: FrameColumns, centring: np.ndarray, picks: np.ndarray, threads: int, ahead: int
    ) -> Fused:
        """``updated`` without a frame, where it ``fuses``. Only the rows at ``picks`` are written out."""
        raise NotImplementedError

    def mapped(self, matrix: np.ndarray) -> Self:
        """The learner that rows whose features were multiplied by ``matrix`` would have given."""
        ...

    def shifted(self, shift: Shift) -> Self:
        """The learner that shifted rows would have given. Only one that has ``sums`` is ever shifted."""
        raise NotImplementedError

    def selected(self, responses: list[int]) -> Self:
        """The learner of only these of its responses."""
        ...

    @property
    def sums(self) -> Sums | None:
        """The cross-products of all rows, or ``None`` if its ``estimate`` is not to be smoothed."""
        ...

    @property
    def estimate(self) -> np.ndarray:
        """The coefficients of a learner that has no ``sums``."""
        raise TypeError("this learner's estimate comes from smoothing its sums")

    @property
    def resampled(self) -> "Learner":
        """The learner that the members below are to be asked of."""
        return self

    @property
    def n_clusters(self) -> float:
        """The effective number of blocks, runs or groups."""
        ...

    @property
    def n_replicas(self) -> int | None:
        """``None`` unless the draws are bootstrap replicas."""
        ...

    def resampling(self, grouped: bool) -> str:
        """A few words on where the draws come from."""
        ...

    def scores(self, coefficients: np.ndarray, column: int) -> np.ndarray:
        """Vectors whose mean outer product estimates the covariance of the total score."""
        raise NotImplementedError

    def draws(self, centre: Centre | None) -> np.ndarray:
        """Vectors whose mean outer product estimates the covariance of ``centre``, or of ``estimate``."""
        ...

    @property
    def seen_dependence(self) -> float:
        """The share of the covariance between a cluster's rows that ``scores`` and ``draws`` still see."""
        return 1.0

    def moves_without(self, centre: Centre, clusters: np.ndarray) -> np.ndarray:
        """For each of these clusters, the fit less the fit without it; or zero if that is not known."""
        return np.zeros((len(clusters), len(centre.coefficients)))

    def anonymised(self, centre: Callable[[int], Centre], overlaps: bool) -> object:
        """What a model file may hold of it: something that gives no row away, and loads as a learner.

        With ``overlaps``, the file has another learner of partly the same rows.
        """
        ...
