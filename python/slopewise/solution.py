"""What a stream has learned, smoothed: the coefficients of every response, and predictions from them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from slopewise.design import VALUES, Design, slabs
from slopewise.features import CurveTerm, ScalarTerm
from slopewise.fits import Fit, KernelFit, SmoothedFit
from slopewise.inference import Draws, TestResult
from slopewise.inputs import Source
from slopewise.learned import Lane, Learned
from slopewise.learners.base import faded_count
from slopewise.learners.kernel import Kernel
from slopewise.learners.newton import Newton
from slopewise.novelty import Novelty
from slopewise.parts import Part, fill
from slopewise.recipe import Recipe
from slopewise.sample import independent_count, units
from slopewise.smoothing import unexplained_shares
from slopewise.threads import serial_blas


class Solution:
    """An output is one linear predictor: a response, or a class's contrast with the first class."""

    @serial_blas
    def __init__(self, learned: Learned, design: Design, recipe: Recipe, grouped: bool, threads: int) -> None:
        self.learned, self.design, self.recipe, self.grouped = learned, design, recipe, grouped
        self.loss = recipe.loss
        fits = {
            t: fit
            for lane in learned.lanes
            for t, fit in zip(lane.targets, self._fits(lane, threads), strict=True)
        }
        self.fits = [fits[target] for target in sorted(fits)]
        # One column an output. The first row is the value at the origin, less the target's own origin.
        self.coefficients = np.vstack([fit.estimate.reshape(-1, design.size) for fit in self.fits]).T
        if not np.isfinite(self.coefficients).all():
            raise ValueError("the fit overflowed: rescale X, y or the weights")
        self.origin = learned.origin[: design.size]
        self.levels = np.repeat(learned.origin[design.size :], self.loss.outputs)
        self.intercepts = self.coefficients[0] + self.levels - self.origin @ self.coefficients
        self.noises: dict[int, np.ndarray] = {}
        self._collinear: dict[tuple[str, int], bool] = {}

    def _fits(self, lane: Lane, threads: int) -> list[Fit]:
        if not lane.count:
            raise ValueError(f"response {lane.targets[0]} has no values yet")
        if isinstance(lane.learner, Kernel):
            return [KernelFit(lane.learner, lane.count, self.grouped)]
        learner = lane.learner.blocks or lane.learner if isinstance(lane.learner, Newton) else lane.learner
        smoother = learner.moments.smoother(self.design, self.learned.origin, threads)
        count = faded_count(lane.count, self.recipe.halflife)
        labels = self.sampled(lane.targets[0])[1]
        counts = lane.count, count, independent_count(labels, count) if len(labels) else count
        fixed, converged = self.recipe.fixed_penalties(self.design), self.learned.penalties
        return [
            SmoothedFit(learner, smoother, column, counts, fixed, converged, self.grouped, threads)
            for column in range(len(lane.targets))
        ]

    @cached_property
    def _units(self) -> np.ndarray:
        return units(self.learned.sample.rows, self.design.size, self.grouped)

    def sampled(self, target: int) -> tuple[np.ndarray, np.ndarray]:
        """The sampled rows that have this response, and numbers that repeated rows share."""
        rows = self.learned.sample.rows
        present = ~np.isnan(rows[:, VALUES + self.design.size + target])
        if present.all():
            return rows, self._units
        return rows[present], np.unique(self._units[present], return_inverse=True)[1]

    def fit(self, output: int) -> Fit:
        return self.fits[output // self.loss.outputs]

    def place(self, output: int, features: slice) -> slice:
        """Where some features of an output stand among its fit's coefficients."""
        first = output % self.loss.outputs * self.design.size
        return slice(first + features.start, first + features.stop)

    def slopes(self, name: str | None, at: np.ndarray | None = None) -> np.ndarray:
        """A term's slope for each output, one a row."""
        term, place = self.design.find(name)
        return (term.readout(at) @ self.coefficients[place]).T

    def draws(self, name: str | None, output: int, readout: Any, testing: bool = False) -> Draws:
        """Draws of ``readout @ coefficients`` for one term."""
        (term, features), fit = self.design.find(name), self.fit(output)
        place, draws = self.place(output, features), fit.test_draws if testing else fit.draws
        self._refuse_missing_class()
        if not term.is_known(fit.known[place]) or self._is_collinear(term.name, output):
            raise ValueError(
                f"term {term.name!r} is constant or collinear with others, so it has no interval"
            )
        return draws.of(place, readout)

    def test(self, name: str | None, output: int) -> TestResult:
        term, place = self.design.find(name)
        readout = term.readout()
        if isinstance(term, CurveTerm):
            # Neighbouring points can be too alike to tell apart while the effect of the curve's level, or of
            # one of its main shapes, is beyond doubt.
            features = self.learned.sample.rows[:, VALUES:][:, place]
            shapes = np.linalg.eigh((centred := features - features.mean(0)).T @ centred)[1][:, -5:]
            readout = sparse.vstack([readout, term.grid.weights[None] @ readout, shapes.T], format="csr")
        return self.draws(name, output, readout, testing=True).test()

    def _refuse_missing_class(self) -> None:
        sample = self.learned.sample
        if self.loss.name == "logistic" and sample.is_complete:
            rarest = np.bincount(sample.rows[:, -1].astype(int), minlength=self.loss.outputs + 1).min()
            if rarest < 2:
                raise ValueError(f"intervals need at least 2 rows of every class; one class has {rarest}")

    def _is_collinear(self, name: str, output: int) -> bool:
        if (name, output) not in self._collinear:
            self._collinear[name, output] = self._is_reproduced(name, output)
        return self._collinear[name, output]

    def _is_reproduced(self, name: str, output: int) -> bool:
        """Whether other terms reproduce this one, so that only the penalties would share out their effect."""
        fit, size = self.fit(output), self.design.size
        if len(self.design.terms) == 1 or not isinstance(fit, SmoothedFit) or fit.effective_count < 2 * size:
            return False
        term, place = self.design.find(name)
        references = [
            own.start + np.flatnonzero(other.is_reference)
            for other, own in zip(self.design.terms, self.design.places, strict=True)
            if isinstance(other, ScalarTerm)
        ]
        columns = np.setdiff1d(np.arange(size), np.concatenate([[], *references]))
        own = (columns >= place.start) & (columns < place.stop)
        shares = unexplained_shares(fit.smoother.gram[np.ix_(columns, columns)], own)
        return bool((shares.min() if isinstance(term, ScalarTerm) else shares.max()) < 1e-9)

    @cached_property
    def _products(self) -> list[Callable[[Part], Part]]:
        pairs = zip(self.design.terms, self.design.places, strict=True)
        return [term.times(self.coefficients[place]) for term, place in pairs]

    def predictors(self, source: Source, threads: int) -> np.ndarray:
        """The linear predictors, of shape (n_rows, n_outputs)."""
        terms, total = self.design.terms, np.empty((source.shape[0], len(self.intercepts)))
        most = self.design.slab_rows
        if len(total) > most:
            most = self.design.rows_at_once(source, len(terms) * total.shape[1])
        for rows in slabs(len(total), most):
            pairs = zip(terms, self._products, strict=True)
            parts = [times(term.read(source, rows, None, threads)) for term, times in pairs]
            if len(parts) == 1:
                fill(total[rows], parts, rows, None, threads)
            else:
                each = np.empty((rows.stop - rows.start, len(parts), total.shape[1]))
                fill(each.reshape(len(each), -1), parts, rows, None, threads)
                np.einsum("itk->ik", each, out=total[rows])
        total += self.intercepts
        return total

    @cached_property
    def novelty(self) -> Novelty:
        features = self.learned.sample.rows[:, VALUES : VALUES + self.design.size]
        distinct = np.unique(self._units, return_index=True)[1]
        return Novelty(features[distinct], self.design.places)
