"""What every learner supplies, and what it is given. Nothing outside a learner asks which kind it is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np

from slopewise.data.frame import FrameColumns, ModelFrame, Survey
from slopewise.families.base import Family, Tally
from slopewise.families.expansion import BlockSums, Expanded
from slopewise.learners.clusters import Centre, Clusters
from slopewise.learners.sums import Shift, Sums, indices

if TYPE_CHECKING:
    from slopewise.learners.mixed import Mixed


class Expansion(NamedTuple):
    """Where a loss is replaced by its quadratic expansion: one point for every ``rows_each`` rows.

    A point is the coefficients, the loss's scale, and the effective number of rows. Squared loss needs none.
    Random intercepts are at their modes there, for this ``ratio`` of the dispersion to their variance. Rows
    have this mean ``leverage`` through them.
    """

    points: np.ndarray = np.empty(0)
    rows_each: int = 2**31
    ratio: float = np.inf
    leverage: float = 0.0


class Start(NamedTuple):
    """A fit to the rows so far, with its loss's scale, and the penalty that keeps the next steps stable."""

    coefficients: np.ndarray
    scale: float
    ridge: np.ndarray
    ratio: float = np.inf


class Batch(NamedTuple):
    """Consecutive rows of a stream, from whose features and responses the ``centring`` shift is taken.

    The first ``n_clustered`` belong to the clusters that they name. The rest are serial: neighbours may be
    correlated. ``ahead`` more rows are known to follow. ``keys`` stand in for the frame's clusters.
    The rows may have been ``summed`` already, between the edges of a learner that was ``made_ready``.
    Random intercepts add ``effects`` to their predictors.
    """

    frame: ModelFrame
    centring: np.ndarray
    n_clustered: int
    threads: int
    ahead: int = 0
    around: Expansion = Expansion()
    keys: np.ndarray | None = None
    summed: BlockSums | None = None
    effects: np.ndarray | None = None

    @property
    def packed(self) -> tuple[np.ndarray, np.ndarray, int]:
        """As the core takes it."""
        return self.frame.packed, self.centring, self.frame.n_features

    def block_sums(self, family: Family, order: np.ndarray, edges: np.ndarray) -> BlockSums:
        """Of the rows ``order[edges[b]:edges[b + 1]]`` for each block b."""
        return family.block_moments(self._expanded, indices(order), indices(edges))

    def level_sums(self, family: Family, levels: np.ndarray, n_levels: int) -> np.ndarray:
        return family.level_moments(self._expanded, indices(levels), n_levels)

    @property
    def _expanded(self) -> Expanded:
        around = self.around
        return Expanded(
            self.frame,
            self.centring,
            around.points,
            around.rows_each,
            self.effects,
            around.leverage,
            self.threads,
        )

    def total(self, family: Family) -> Sums:
        """Of all the rows."""
        (matrix,), (tally,), _ = self.block_sums(
            family, np.arange(len(self.frame)), np.array([0, len(self.frame)])
        )
        return Sums(matrix, Tally(*tally.tolist()), family, self.frame.n_features)


class Replicas(NamedTuple):
    """Bootstrap draws, one a row, whose multipliers vary over so many clusters in effect."""

    draws: np.ndarray
    n_clusters: float


class Fused(NamedTuple):
    """What is left of rows that were summed without being written out."""

    learner: "Learner"
    surveys: list[Survey]
    picked: ModelFrame


class Learner(Protocol):
    """The unpenalised state of responses that have a value in the same rows."""

    def updated(self, batch: Batch) -> Self: ...

    def made_ready(self, batch: Batch) -> tuple[Self, np.ndarray]:
        """With room for a batch; and the rows between which it would sum them, if it takes them in order."""
        return self, np.empty(0, dtype=int)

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
        raise TypeError("this learner needs its rows in a frame")

    def discounted(self, factor: float) -> Self:
        """The learner of rows whose weights were multiplied by ``factor``. It has ``sums``."""
        raise TypeError("steps that were taken cannot be weighed anew")

    def mapped(self, matrix: np.ndarray) -> Self:
        """The learner that rows whose features were multiplied by ``matrix`` would have given."""
        ...

    def shifted(self, shift: Shift) -> Self:
        """The learner that shifted rows would have given. Only one that has ``sums`` is ever shifted."""
        raise NotImplementedError

    def with_responses(self, matrix: np.ndarray) -> Self:
        """The learner of least squares whose responses are the working rows times ``matrix``."""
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
    def ways(self) -> tuple[Clusters, ...]:
        """Its ``sums`` by cluster, for each way in which its rows may depend on each other."""
        return ()

    @property
    def running_fit(self) -> tuple[np.ndarray, np.ndarray] | None:
        """If rows are expanded wherever a running estimate stands: that point, and its ridge."""
        return None

    @property
    def is_steered(self) -> bool:
        """Whether it expands later rows around a fit of its own."""
        return False

    def steered(self, start: Start) -> Self:
        """With that fit set anew."""
        return self

    @property
    def mixed(self) -> "Mixed | None":
        """Itself, if it has random intercepts, which its ``sums`` and ``ways`` know nothing of."""
        return None

    def replicas_of(self, column: int) -> Replicas | None:
        """If it has a bootstrap: replicas of one response's total score, or of the error of ``estimate``."""
        return None

    def anonymised(self, centre: Callable[[int], Centre], overlaps: bool) -> object:
        """What a model file may hold of it: something that gives no row away, and loads as a learner.

        With ``overlaps``, the file has another learner of partly the same rows.
        """
        ...
