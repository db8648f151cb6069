"""``solver="auto"``: the cheapest form of the equations that leaves the predictions as they would be."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.polynomial import resources, tuning
from slopewise.polynomial.dual import Dual
from slopewise.polynomial.expansions import Features, Landmarks, Monomials
from slopewise.polynomial.moments import FoldMoments
from slopewise.polynomial.primal import Primal
from slopewise.polynomial.rows import Rows, gathered, labels_of
from slopewise.polynomial.scores import Kernel, PrincipalComponents
from slopewise.polynomial.settings import Settings
from slopewise.polynomial.spectral import factorizes
from slopewise.polynomial.tuning import Choice, Problem
from slopewise.terms.design import Design

SMALL = 1_000  # rows on which many kernels can be compared by their spectra
MEDIUM = 3_000  # rows on which one spectrum is affordable
LARGE = 8_192  # rows on which one Cholesky factor is
SIZES = (512, 1_024, 2_048)  # of an expansion
CHEAP = 2e10  # multiplications that are not worth saving by approximation
ROUGH = 0.1  # the share of the quadratic kernel that smooth curves' leading monomials may miss
WORTHWHILE = 0.005  # the fall in mean squared error for which an expansion is doubled


def most_dual_rows(settings: Settings, design: Design) -> int:
    squares = 3 if factorizes(settings.scheme) and not settings.is_tuned else 6
    return resources.most_rows(ModelFrame.width(design.size, 1), squares)


def refuse_oversize(settings: Settings, design: Design, count: int) -> None:
    most = most_dual_rows(settings, design)
    if settings.solver == "dual" and count > most:
        raise ValueError(
            f"solver='dual' cannot solve for {count:,} rows in {resources.memory() >> 20:,} MiB; "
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
    def _sample(self) -> ModelFrame:
        return gathered(self.rows, min(SIZES[-1], resources.most_rows(self.design.size)))

    @cached_property
    def _principal(self) -> PrincipalComponents:
        return PrincipalComponents.of(self._sample, self.design, self.settings.standardize)

    @property
    def _kernel(self) -> Kernel:
        return self._principal.kernel(self.settings.highest_degree)

    def _monomials(self, size: int) -> Monomials:
        return Monomials.leading(self._principal, self._kernel, size)

    @cached_property
    def _smooth_size(self) -> int | None:
        """The fewest monomials that hold most of the quadratic kernel; none if the curves are rough."""
        plain = Kernel(min(self.settings.highest_degree, 2), 0.0, 1.0)
        missing = (
            Monomials.leading(self._principal, plain, size).missing(self._principal, plain) for size in SIZES
        )
        return next((size for size, share in zip(SIZES, missing, strict=True) if share <= ROUGH), None)

    def _dual(self, frame: ModelFrame, principal: PrincipalComponents) -> Dual:
        return Dual(frame, principal, self.settings.scheme, self.grouped, self.threads)

    def dual(self) -> Dual:
        if len(self.rows) <= min(SIZES[-1], resources.most_rows(self.design.size)):
            return self._dual(self._sample, self._principal)
        frame = gathered(self.rows)
        return self._dual(frame, PrincipalComponents.of(frame, self.design, self.settings.standardize))

    @cached_property
    def _landmark_kernel(self) -> Kernel:
        """Landmarks' features depend on the kernel, so it is chosen beforehand, on some of the rows."""
        trial = self._dual(self._sample, self._principal).thinned(SMALL)
        if trial.n_clusters < tuning.FEWEST:
            return self._principal.kernel(self.settings.degree or 2)
        return tuning.ranked(trial, self.settings, lowest=2)[0].kernel

    def _landmarks(self, size: int) -> Landmarks:
        frame = self._sample[np.random.default_rng(0).permutation(len(self._sample))[:size]]
        return Landmarks.at(self._principal.scores(frame.features), self._principal, self._landmark_kernel)

    def _moments(self, expansion: Features) -> FoldMoments:
        repeats = labels_of(self._sample, self.grouped).max() + 1 < 0.9 * len(self._sample)
        fold_by = "group" if self.grouped else "curve" if repeats else "run"
        return FoldMoments.empty(self._principal, expansion, fold_by).with_frames(
            self.rows.frames(), self.threads
        )

    def primal(self, moments: FoldMoments) -> Primal:
        return Primal(moments, self.settings.scheme, self.grouped, self.threads)

    def frozen(self) -> FoldMoments:
        """The moments with which a stream goes on. It cannot read its rows again, so their size is final."""
        if self.settings.solver == "lowrank":
            return self._moments(self._landmarks(SIZES[1]))
        if self.settings.is_tuned:
            return self._moments(self._monomials(min(self._smooth_size or SIZES[1], SIZES[1])))
        return self._moments(self._sufficient() or self._monomials(SIZES[-1]))

    @property
    def _n_monomials(self) -> int:
        return math.comb(self._principal.rank + self._kernel.degree, self._kernel.degree)

    def _sufficient(self) -> Monomials | None:
        """All the monomials, or so many that the others would add under one to the effective dimension."""
        assert self.settings.regularization
        if self._n_monomials <= SIZES[-1]:
            return self._monomials(self._n_monomials)
        candidates = map(self._monomials, SIZES)
        limit = self.settings.regularization
        return next((own for own in candidates if own.missing(self._principal, self._kernel) <= limit), None)

    def _fits_dual(self, most: int) -> bool:
        return len(self.rows) <= min(most, most_dual_rows(self.settings, self.design))

    def _exact(self) -> Problem | None:
        """For a given degree and regularisation, equations that need no trial, if any are affordable."""
        count = len(self.rows)
        if self._n_monomials > min(count, SIZES[-1]) and self._fits_dual(MEDIUM):
            return self.dual()
        monomials = self._sufficient()
        if monomials and (count * monomials.size**2 / 2 <= CHEAP or monomials.size <= SIZES[0]):
            return self.primal(self._moments(monomials))
        return self.dual() if self._fits_dual(LARGE if factorizes(self.settings.scheme) else MEDIUM) else None

    def _trial(self, lowrank: bool, size: int, kernel: Kernel | None = None) -> tuple[Primal, list[Choice]]:
        problem = self.primal(self._moments(self._landmarks(size) if lowrank else self._monomials(size)))
        return problem, choose(problem, self.settings, kernel)

    def _grown(self, families: list[bool]) -> tuple[Problem, list[Choice]]:
        """Doubles the better family of features for as long as their later half lowers the error."""
        firsts = {False: self._smooth_size or SIZES[0], True: SIZES[1]}
        trials = [self._trial(lowrank, firsts[lowrank]) for lowrank in families]
        if not trials[0][1] or trials[0][0].n_clusters < tuning.FEWEST:
            return trials[0]
        problem, choices = min(trials, key=lambda trial: _error(trial[0], trial[1][0]))
        lowrank = problem.name == "lowrank"
        del trials
        for size, larger in pairwise(SIZES[SIZES.index(firsts[lowrank]) :]):
            if problem.expansion.size < size:
                break
            half = self.primal(problem.moments.first(problem.expansion.size - size // 2))
            if _error(problem, choices[0]) >= (1 - WORTHWHILE) * _error(half, choices[0]):
                break
            if self.settings.solver == "auto" and self._fits_dual(MEDIUM):
                dual = self.dual()
                return dual, choose(dual, self.settings, choices[0].kernel)
            problem, choices = self._trial(lowrank, larger, choices[0].kernel)
        return problem, choices

    def solve(self) -> tuple[Problem, list[Choice]]:
        """The equations, and the kernels and regularisation chosen for them."""
        solver, tuned = self.settings.solver, self.settings.is_tuned
        refuse_oversize(self.settings, self.design, len(self.rows))
        problem: Problem | None = None
        if solver == "dual":
            problem = self.dual()
        elif solver == "primal" and not tuned:
            problem = self.primal(self.frozen())
        elif solver != "auto":
            return self._grown([solver == "lowrank"])
        elif not tuned:
            problem = self._exact()
        elif self._fits_dual(SMALL) or (self._fits_dual(MEDIUM) and not self._smooth_size):
            problem = self.dual()
        if problem is None:
            return self._grown([False] if self._smooth_size else [False, True])
        return problem, choose(problem, self.settings)


def _error(problem: Problem, choice: Choice) -> float:
    return float(problem.errors(choice.kernel, [choice.regularization])[0])


def choose(problem: Problem, settings: Settings, kernel: Kernel | None = None) -> list[Choice]:
    """Kernels with their regularisation, best first; none if the rows are too few to doubt the linear fit."""
    if settings.blends and min(problem.n_clusters, problem.n_sampled / 2) < tuning.FEWEST_TO_BLEND:
        return []
    if isinstance(problem, Primal) and problem.expansion.kernel:
        kernel = problem.expansion.kernel
    elif kernel is None and isinstance(problem, Dual):
        if problem.n_sampled <= SMALL or not settings.is_tuned:
            return tuning.ranked(problem, settings)
        kernel = tuning.ranked(problem.thinned(SMALL), settings)[0].kernel
    return [tuning.regularized(problem, settings, kernel or tuning.ranked(problem, settings)[0].kernel)]
