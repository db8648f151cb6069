"""A linear estimator's parameters, checked once; and what they decide for its stream."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from slopewise.base import limits
from slopewise.base.schema import tagged
from slopewise.base.threads import serial_blas
from slopewise.data.frame import ModelFrame
from slopewise.data.grids import Grid
from slopewise.estimators import revision, starting
from slopewise.estimators.revision import LinearStream
from slopewise.families.base import Family
from slopewise.inference.outside import Specimens
from slopewise.inference.solution import NO_SPECIMENS, Solution
from slopewise.learners import screening
from slopewise.learners.blocks import most_blocks
from slopewise.learners.filling import Trial
from slopewise.learners.kernel import KernelStep
from slopewise.learners.newton import TILE, tile_rows
from slopewise.learners.order import Order
from slopewise.learners.plan import LONGEST_WARM_UP, NEVER, Phase, Review
from slopewise.learners.statistics import Clustering, SufficientStatistics
from slopewise.smoothing import basis_size
from slopewise.terms import bases
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties, Penalty

WARM_UP = 500


def _penalty(value: Any) -> Penalty | None:
    if limits.is_auto(value):
        return None
    if isinstance(value, str):
        raise ValueError(f"penalty must be 'auto', a number or a Penalty; got {value!r}")
    return value if isinstance(value, Penalty) else Penalty(value)


def _history(counts: Any) -> tuple[int, ...]:
    if counts is None:
        return ()
    if np.ndim(counts) != 1:
        raise ValueError(f"history must be a sequence of row counts; got {counts!r}")
    return tuple(sorted({limits.whole_number("history", count, 0) for count in counts}))


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def _check_step(parameters: Mapping[str, Any], family: Family) -> None:
    if not isinstance(parameters["step"], KernelStep):
        raise ValueError(f"step must be None or a KernelStep; got {parameters['step']!r}")
    is_default = limits.is_auto(parameters["penalty"]) and limits.is_auto(parameters["n_basis"])
    if not is_default or parameters["halflife"] is not None:
        raise ValueError("KernelStep is the paper's algorithm: it takes no penalty, n_basis or halflife")
    if family.n_predictors > 1:
        raise ValueError("KernelStep takes two classes; use step=None for more")
    if callable(family.loss):
        raise ValueError(f"KernelStep does not take {family.name} loss; use step=None")


@tagged("specification")
@dataclass(frozen=True)
class Specification:
    """``n_replicas`` is ``None`` for the exact estimators. ``pauses`` are the row counts of the history."""

    family: Family
    penalty: Penalty | dict[str, Penalty | None] | None = None
    n_basis: int | None = None
    dependence: str = "serial"
    halflife: float | None = None
    pauses: tuple[int, ...] = ()
    n_replicas: int | None = None
    step: KernelStep | None = None
    seed: int = 0

    merges_in_order = True

    @classmethod
    def of(cls, parameters: Mapping[str, Any], family: Family) -> Self:
        penalty, n_basis = parameters["penalty"], parameters["n_basis"]
        halflife, history = parameters.get("halflife"), parameters.get("history")
        limits.one_of("fit_intercept", parameters["fit_intercept"], True, False, np.True_, np.False_)
        if parameters.get("step") is not None:
            _check_step(parameters, family)
        if isinstance(penalty, dict):
            penalty = {name: _penalty(own) for name, own in penalty.items()}
        else:
            penalty = _penalty(penalty)
        exact = cls(
            family,
            penalty,
            None
            if limits.is_auto(n_basis)
            else limits.whole_number("n_basis", n_basis, 4, limits.MAX_COEFFICIENTS),
            limits.one_of("dependence", parameters["dependence"], "serial", "independent", "both"),
            None if halflife is None else limits.number("halflife", halflife, 8),
            _history(history),
        )
        if "n_replicas" in parameters:
            n_replicas = limits.whole_number("n_replicas", parameters["n_replicas"], 0, limits.MAX_REPLICAS)
            return replace(
                exact, n_replicas=n_replicas, step=parameters["step"], seed=_seed(parameters["random_state"])
            )
        if exact.iterates and (halflife is not None or history is not None):
            raise ValueError(f"under {family.name} loss, halflife and history need the SGD estimator")
        return exact

    @property
    def is_exact(self) -> bool:
        return self.n_replicas is None

    @property
    def iterates(self) -> bool:
        """Whether the fit goes over all its rows again and again, and so must hold them."""
        return self.is_exact and not self.family.is_least_squares

    def first_basis(self, grid: Grid) -> bases.Basis:
        if self.step:
            if grid.periodic:
                raise ValueError("KernelStep's kernel is not periodic; use step=None for a periodic curve")
            return bases.SobolevFeatures()
        if self.n_basis:
            return bases.splines(grid, self.n_basis + 3 * grid.periodic)
        return bases.finest(grid)

    def fixed_penalties(self, design: Design) -> Penalties:
        if not self.penalty:
            return {}
        penalised = [term.name for term in design.terms if term.axis or term.penalty_blocks()]
        given = self.penalty if isinstance(self.penalty, dict) else dict.fromkeys(penalised, self.penalty)
        # A level's own penalty is named after its term, and the level may be yet to come.
        if unknown := [
            name for name in given if not any(f"{name}, ".startswith(f"{own}, ") for own in penalised)
        ]:
            raise ValueError(f"penalty names {unknown[0]!r}, but the curves are {penalised}")
        of_blocks = {
            block.name: given.get(block.name, given.get(term.name))
            for term in design.terms
            for block in term.penalty_blocks()
        }
        return {name: penalty for name, penalty in of_blocks.items() if penalty}

    @property
    def phase_in_basis(self) -> Phase:
        """The phase in which a stream starts if its basis is known."""
        return "learning" if self.step else "holding" if self.iterates else "warming"

    def opening(self, design: Design, n_responses: int, n_groupings: int) -> Review:
        if self.step and n_groupings + (self.dependence == "both") > 1:
            raise ValueError(
                "KernelStep clusters in one way only: give one column of groups, or use step=None"
            )
        if self.step and any("auto" in term.steps for term in design.terms):
            raise ValueError("KernelStep cannot be cross-validated, so it takes no preprocess='auto'")
        if self.step:
            design.refuse_if_not_plain("KernelStep")
        if design.random and not (design.intercept and self.dependence != "both"):
            raise ValueError(
                "a Random term needs fit_intercept=True, and cannot go with dependence='both': its levels "
                "vary about the intercept, and runs of rows would cut across them"
            )
        is_chosen = self.n_basis or self.step
        self.check_design(design if is_chosen else design.resized(bases.SIZES[0]), n_responses)
        if isinstance(self.penalty, dict):
            self.fixed_penalties(design)  # refuses a misnamed curve now, not when a result is asked for
        return Review(self.phase_in_basis if is_chosen else "choosing", design, WARM_UP)

    def has_runs(self, grouped: bool) -> bool:
        return self.dependence == "both" or (self.dependence == "serial" and not grouped)

    def tile(self, grouped: bool) -> int:
        if self.step:
            return 1
        if not self.halflife and (grouped or (self.is_exact and self.dependence == "independent")):
            return 8 * TILE  # every update touches every block, however few its rows
        return TILE if self.is_exact else tile_rows(self.halflife)

    def most_rows(self, design: Design) -> int:
        """Rows that are learned in a moment, and whose partial sums take little memory."""
        n_unknowns = design.size * self.family.n_predictors
        work_a_row = n_unknowns * self.family.n_predictors * (n_unknowns + 4 * (self.n_replicas or 0))
        return max(2_000_000_000 // work_a_row, 50)

    def check_design(self, design: Design, n_responses: int) -> None:
        size = design.size * self.family.n_predictors
        if size - self.family.n_predictors > limits.MAX_COEFFICIENTS:
            raise ValueError(
                f"the model would have {size:,} coefficients (terms x basis x contrasts); the limit is "
                f"{limits.MAX_COEFFICIENTS:,}: lower n_basis, or use fewer terms, levels or classes"
            )
        state = most_blocks(size) * (size + n_responses) ** 2 + (self.n_replicas or 0) * size * n_responses
        if n_responses > limits.MAX_RESPONSES or 8 * state > limits.MAX_STATE_BYTES:
            raise ValueError(
                f"{n_responses:,} responses would take {8 * state / 2**30:.1f} GiB of state; the limits are "
                f"{limits.MAX_RESPONSES} responses and {limits.MAX_STATE_BYTES / 2**30:g} GiB"
            )

    def check_rows(self, frame: ModelFrame) -> None:
        return None

    @serial_blas
    def chosen_design(self, stream: LinearStream, frame: ModelFrame, exact: bool) -> Design:
        """The design that these rows of the warm-up call for. The exact fit starts from a finer one."""
        if stream.phase != "choosing":
            return stream.design
        least = basis_size.smallest(stream.design, frame, self.family, bases.SIZES[1 if exact else 0])
        design = basis_size.choose(stream.design, frame, self.family, least)
        self.check_design(design, stream.n_responses)
        return design

    def review(self, stream: LinearStream) -> Review:
        frame, is_overdue = starting.warm_up_rows(stream), stream.seen >= LONGEST_WARM_UP
        again = 2 * stream.review_at
        if not (is_overdue or screening.curves_vary(frame, stream.design)):
            return Review(stream.phase, stream.design, again)
        design = self.chosen_design(stream, frame[-basis_size.ROWS :], self.is_exact)
        if self.iterates:
            return Review("holding", design, NEVER)
        is_ready = self.is_exact or self._can_step(frame, stream.seen, design, is_overdue)
        return Review("learning" if is_ready else "warming", design, again)

    def _can_step(self, frame: ModelFrame, n_rows: int, design: Design, is_overdue: bool) -> bool:
        """Whether a fit to the rows so far is good enough to take one-pass steps from."""
        n_unknowns = design.size * self.family.n_predictors
        if self.family.is_least_squares:
            return n_rows >= 4 * n_unknowns
        late = frame.responses[len(frame) // 2 :]
        if Order.of(late, self.family):
            if is_overdue:
                raise ValueError(
                    f"y is still constant or sorted after {n_rows:,} rows, and one pass under "
                    f"{self.family.name} loss cannot learn from that: shuffle the rows, or use the exact "
                    "estimator"
                )
            return False
        return is_overdue or (n_rows >= 20 * n_unknowns and self.family.is_varied(late))

    def start(
        self, stream: LinearStream, frame: ModelFrame, threads: int, ahead: int
    ) -> SufficientStatistics:
        """Rows that are learned before the warm-up is over go to the exact learner."""
        has_runs = self.has_runs(stream.grouped) and not (
            self.step or self.family.excuses_order(frame.responses)
        )
        clustering = Clustering(stream.n_groupings, has_runs)
        opening = starting.Opening(
            frame, stream.design, self.family, self.halflife, clustering, threads, ahead
        )
        if self.step:
            return opening.with_kernel_steps(self.step, self.seed, self.n_replicas or 0)
        fixed = {} if self.family.is_least_squares else self.fixed_penalties(stream.design)
        if self.n_replicas is None or stream.is_warming_up:
            return opening.exactly(fixed)
        return opening.with_newton_steps(fixed, self.seed, self.n_replicas)

    def probe_design(self, design: Design) -> Design | None:
        return None if self.n_basis or self.step or self.iterates else basis_size.finer(design)

    def revises(self, design: Design) -> bool:
        has_expansions = not (self.is_exact or self.step or self.family.is_least_squares)
        return has_expansions or self.probe_design(design) is not None

    @serial_blas
    def signature(self, stream: LinearStream) -> tuple[float, ...]:
        return revision.signature(stream)

    @serial_blas
    def revise(self, stream: LinearStream, threads: int) -> None:
        if fine := self.probe_design(stream.design):
            revision.grow(stream, fine, threads)
        revision.restart_if_stale(stream, threads)
        if stream.design.random:  # the intercepts' variance is better known by now
            self.steer(stream, threads)

    @serial_blas
    def steer(self, stream: LinearStream, threads: int) -> None:
        revision.steer(stream, self.fixed_penalties(stream.design), threads)

    def reconcile(self, first: LinearStream, second: LinearStream, threads: int) -> None:
        if not self.n_basis:
            revision.reconcile(first, second, threads)

    def settle(self, stream: LinearStream, threads: int, design: Design | None = None) -> LinearStream:
        """Learns every row of a ``released`` stream, in this design or the one that its rows call for."""
        if stream.phase == "choosing":
            rows = starting.warm_up_rows(stream)[-basis_size.ROWS :]
            stream.redesign(design or self.chosen_design(stream, rows, exact=True))
        stream.learn(stream.buffer.n_rows, threads)
        self.revise(stream, threads)
        stream.buffer.reserve(0)
        return stream

    def solve(self, stream: LinearStream, threads: int, specimens: Specimens = NO_SPECIMENS) -> Solution:
        """Of a settled stream."""
        assert stream.statistics
        fixed = self.fixed_penalties(stream.design)
        return Solution(stream.statistics, stream.design, fixed, threads, stream.filling, specimens=specimens)

    def tried(self, stream: LinearStream, threads: int) -> Trial | None:
        if self.step:
            return None
        try:
            return self.solve(self.settle(stream, threads), threads).trial
        except ValueError:
            return None  # the rows have no fit yet, and an answer would say why
