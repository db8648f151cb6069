"""``solver="auto"``: the cheapest form of the equations that leaves the predictions as they would be."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.design import VALUES, Design
from slopewise.polynomial import resources, tuning
from slopewise.polynomial.dual import Dual
from slopewise.polynomial.expansions import Expansion, Landmarks, Monomials
from slopewise.polynomial.frame import Frame, Kernel
from slopewise.polynomial.primal import FoldMoments, Primal
from slopewise.polynomial.settings import Settings
from slopewise.polynomial.spectral import factorizes
from slopewise.polynomial.tables import Rows, features_of, folds_by_run, gathered, labels_of
from slopewise.polynomial.tuning import Choice, Problem

SMALL = 1_000  # rows on which many kernels can be compared by their spectra
MEDIUM = 3_000  # rows on which one spectrum is affordable
LARGE = 8_192  # rows on which one Cholesky factor is
SIZES = (512, 1_024, 2_048)  # of an expansion
CHEAP = 2e10  # multiplications that are not worth saving by approximation
ROUGH = 0.1  # the share of the quadratic kernel that smooth curves' leading monomials may miss
WORTHWHILE = 0.01  # the fall in mean squared error for which an expansion is doubled


def most_dual_rows(settings: Settings, design: Design) -> int:
    squares = 3 if factorizes(settings.scheme) and not settings.is_tuned else 6
    return resources.most_rows(VALUES + design.size + 1, squares)


def refuse_oversize(settings: Settings, design: Design, count: int) -> None:
    most = most_dual_rows(settings, design)
    if settings.solver == "dual" and count > most:
        raise ValueError(
            f"solver='dual' cannot solve for {count:,} rows in {resources.memory() / 2**30:.1f} GiB; "
            f"{most:,} rows would fit, and solver='auto', 'primal' or 'lowrank' takes any number"
        )


@dataclass(frozen=True, eq=False)
class Planner:
    """Sets up the equations for some rows."""

    rows: Rows
    settings: Settings
    design: Design
    grouped: bool
    threads: int

    @cached_property
    def _sample(self) -> np.ndarray:
        return gathered(self.rows, min(SIZES[-1], resources.most_rows(self.design.size)))

    @cached_property
    def _frame(self) -> Frame:
        return Frame.of(self._sample, self.design, self.settings.standardize)

    @property
    def _kernel(self) -> Kernel:
        return self._frame.kernel(self.settings.highest_degree)

    def _monomials(self, size: int) -> Monomials:
        return Monomials.leading(self._frame, self._kernel, size)

    def _is_rough(self, size: int) -> bool:
        plain = Kernel(min(self.settings.highest_degree, 2), 0.0, 1.0)
        return Monomials.leading(self._frame, plain, size).missing(self._frame, plain) > ROUGH

    def _dual(self, table: np.ndarray, frame: Frame) -> Dual:
        return Dual(table, frame, self.settings.scheme, self.grouped, self.threads)

    def dual(self) -> Dual:
        if len(self.rows) <= min(SIZES[-1], resources.most_rows(self.design.size)):
            return self._dual(self._sample, self._frame)
        table = gathered(self.rows)
        return self._dual(table, Frame.of(table, self.design, self.settings.standardize))

    @cached_property
    def _landmark_kernel(self) -> Kernel:
        """Landmarks' features depend on the kernel, so it is chosen beforehand, on some of the rows."""
        trial = self._dual(self._sample, self._frame).thinned(SMALL)
        if trial.n_units < tuning.FEWEST:
            return self._frame.kernel(self.settings.degree or 2)
        return tuning.ranked(trial, self.settings, lowest=2)[0].kernel

    def _landmarks(self, size: int) -> Landmarks:
        table = self._sample[np.random.default_rng(0).permutation(len(self._sample))[:size]]
        return Landmarks.at(self._frame.scores(features_of(table)), self._frame, self._landmark_kernel)

    def _folds(self) -> np.ndarray | None:
        """Where rows repeat, those with one rare response share a fold, so that none is judged on its twin."""
        if self.grouped or labels_of(self._sample, False).max() + 1 > 0.99 * len(self._sample):
            return None
        _, firsts, codes, counts = np.unique(self.rows.targets, True, True, True)
        folds = folds_by_run(0, len(codes))
        return np.where(counts[codes] <= len(codes) / 20, folds[firsts[codes]], folds)

    def _moments(self, expansion: Expansion) -> FoldMoments:
        empty = FoldMoments.empty(self._frame, expansion)
        return empty.updated(self.rows.tables(), self.grouped, self.threads, self._folds())

    def primal(self, moments: FoldMoments) -> Primal:
        return Primal(moments, self.settings.scheme, self.grouped, self.threads)

    def frozen(self) -> FoldMoments:
        """The moments with which a stream goes on. It cannot read its rows again, so their size is final."""
        if self.settings.solver == "lowrank":
            return self._moments(self._landmarks(SIZES[1]))
        if self.settings.is_tuned:
            return self._moments(self._monomials(SIZES[self._is_rough(SIZES[0])]))
        return self._moments(self._enough_monomials(may_drop=False) or self._monomials(SIZES[-1]))

    def _enough_monomials(self, may_drop: bool) -> Monomials | None:
        """All the monomials, or enough that the given regularisation would have silenced the others."""
        assert self.settings.regularization
        whole = math.comb(self._frame.rank + self._kernel.degree, self._kernel.degree)
        if whole <= SIZES[-1] and (not may_drop or len(self.rows) * whole**2 / 2 <= CHEAP):
            return self._monomials(whole)
        for monomials in map(self._monomials, SIZES):
            # The monomials left out would add less than one to the effective dimension.
            missing = monomials.missing(self._frame, self._kernel)
            if monomials.size == whole or missing <= self.settings.regularization:
                return monomials
        return None

    def _fits_dual(self, most: int) -> bool:
        return len(self.rows) <= min(most, most_dual_rows(self.settings, self.design))

    def _given(self) -> Problem:
        solver, count = self.settings.solver, len(self.rows)
        if solver == "lowrank":
            return self.primal(self._moments(self._landmarks(SIZES[-1])))
        whole = math.comb(self._frame.rank + self._kernel.degree, self._kernel.degree)
        monomials = self._enough_monomials(may_drop=solver == "auto")
        if solver == "auto":
            # The dual is exact, and it is the cheaper where there are fewer rows than monomials.
            if whole > min(count, SIZES[-1]) and self._fits_dual(MEDIUM):
                return self.dual()
            if not monomials and self._fits_dual(LARGE if factorizes(self.settings.scheme) else MEDIUM):
                return self.dual()
            if not monomials and self._is_rough(SIZES[-1]):
                return self.primal(self._moments(self._landmarks(SIZES[-1])))
        return self.primal(self._moments(monomials or self._monomials(SIZES[-1])))

    def _grown(self, lowrank: bool) -> tuple[Problem, list[Choice]]:
        """Doubles the expansion for as long as the later half of its features lowers the error."""
        kernel = None
        for size in SIZES[lowrank:]:
            expansion = self._landmarks(size) if lowrank else self._monomials(size)
            problem = self.primal(self._moments(expansion))
            choices = choose(problem, self.settings, kernel)
            if not choices or size == SIZES[-1] or expansion.size < size:
                break
            kernel, half = choices[0].kernel, self.primal(problem.moments.first(expansion.size - size // 2))
            errors = [tuning.regularized(own, self.settings, kernel, True).error for own in (problem, half)]
            if errors[0] >= (1 - WORTHWHILE) * errors[1]:
                break
            if self.settings.solver == "auto" and self._fits_dual(MEDIUM):
                dual = self.dual()
                return dual, choose(dual, self.settings, kernel)
        return problem, choices

    def solve(self) -> tuple[Problem, list[Choice]]:
        """The equations, and the kernels and regularisation chosen for them."""
        solver = self.settings.solver
        refuse_oversize(self.settings, self.design, len(self.rows))
        problem: Problem
        if solver == "dual":
            problem = self.dual()
        elif not self.settings.is_tuned:
            problem = self._given()
        elif solver != "auto":
            return self._grown(solver == "lowrank")
        elif self._fits_dual(SMALL) or (self._fits_dual(MEDIUM) and self._is_rough(SIZES[0])):
            problem = self.dual()
        else:
            return self._grown(self._is_rough(SIZES[-1]))
        return problem, choose(problem, self.settings)


def choose(problem: Problem, settings: Settings, kernel: Kernel | None = None) -> list[Choice]:
    """Kernels with their regularisation, best first; none if the rows are too few to doubt the linear fit."""
    if settings.blends and problem.n_units < tuning.FEWEST_TO_BLEND:
        return []
    if isinstance(problem, Primal) and isinstance(problem.expansion, Landmarks):
        kernel = problem.expansion.kernel
    elif kernel is None and isinstance(problem, Dual):
        if len(problem.table) <= SMALL or not settings.is_tuned:
            return tuning.ranked(problem, settings)
        kernel = tuning.ranked(problem.thinned(SMALL), settings)[0].kernel
    return [tuning.regularized(problem, settings, kernel or tuning.ranked(problem, settings)[0].kernel)]
