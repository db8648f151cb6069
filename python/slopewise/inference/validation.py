"""Cross-validation from what a model keeps. Where a chosen penalty could flatter it, each fold chooses."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from slopewise.base.threads import serial_blas
from slopewise.data.frame import ModelFrame
from slopewise.families.base import Tally
from slopewise.families.scores import Validation
from slopewise.inference import folds
from slopewise.inference.dependence import are_enough
from slopewise.inference.fits import SmoothedFit
from slopewise.inference.folds import Folds
from slopewise.inference.left_out import left_out_predictors
from slopewise.inference.sampled import Sampled
from slopewise.learners.base import Batch
from slopewise.learners.clusters import Clusters
from slopewise.learners.sums import Sums, working_columns
from slopewise.smoothing.equations import Response
from slopewise.smoothing.iteration import Refits
from slopewise.smoothing.smoother import PenalisedSystem, Smoother

AMPLE = 30  # independent rows for each choice, among which it flatters the error by under 2%
N_CHOICES = 3  # that a plain penalty amounts to. An adapted prior has up to one a degree of freedom.
FLEXIBLE = 0.1  # degrees of freedom a row. A stiffer plain fit flatters its residuals too little to matter.
FEWEST_SAMPLED = 10


class CrossValidation:
    """Of one response. While the sample has every row, folds are made of rows; and then of blocks' sums."""

    def __init__(self, fit: SmoothedFit, sampled: Sampled, response: int) -> None:
        self.fit, self.sampled, self.response, self.family = fit, sampled, response, sampled.family
        self.dependence, self.design = fit.dependence, sampled.design
        self.centring = sampled.statistics.centring[working_columns(self.design.size, [response])]
        is_open = bool(fit.smoother.blocks.keys() - fit.fixed.keys())
        self.adapts = any(
            own.plain_weight < 1 / 2 for name, own in fit.penalties.items() if name not in fit.fixed
        )
        ample = AMPLE * max(N_CHOICES, fit.goodness.total_edf * self.adapts)
        self.chooses_anew = is_open and self.dependence.n_effective < ample

    @cached_property
    def _frame(self) -> ModelFrame:
        return self.sampled.having(self.response)[0].with_responses([self.response])

    @cached_property
    def _row_folds(self) -> Folds:
        repeats, statistics = self.sampled.having(self.response)[1], self.sampled.statistics
        return folds.of_rows(self._frame, repeats, self.dependence, statistics.sorted_rows is not None)

    def _batch(self, rows: np.ndarray | slice) -> Batch:
        return Batch(self._frame[rows], self.centring, 0, self.sampled.threads)

    # Least squares, from sums

    @cached_property
    def _cluster_folds(self) -> tuple[Folds, Clusters]:
        return folds.of_clusters(self.dependence)

    def _fold_sums(self) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """Each fold's cross-products; and those that its fit is kept from, with their share."""
        if self.sampled.has_all_rows:
            for masks in self._row_folds:
                own, kept_from = (self._batch(mask).total(self.family) for mask in masks)
                yield own.matrix, kept_from.matrix, kept_from.tally.weight / self.fit.sums.tally.weight
            return
        found, runs = self._cluster_folds
        for is_out, _ in found:
            matrix = self._own(
                reduce(np.add, (runs.left[run] * runs.matrices[run] for run in np.flatnonzero(is_out)))
            )
            yield matrix, matrix, runs.shares[is_out].sum()

    def _own(self, matrix: np.ndarray) -> np.ndarray:
        """Without the other responses."""
        columns = working_columns(self.design.size, [self.fit.column])
        return matrix[np.ix_(columns, columns)]

    @cached_property
    def _squared_errors(self) -> tuple[float, float, float]:
        """With the fit's penalties, and with each fold's own; and the sum of the latter's residuals."""
        fit, totals = self.fit, np.zeros(3)
        whole, worth = self._own(fit.sums.matrix), fit.worth_to_smoother
        for matrix, kept_from, share in self._fold_sums():
            tally = Tally(*np.multiply(fit.sums.tally, 1 - share))
            sums = Sums(whole - kept_from, tally, self.family, self.design.size)
            smoother = Smoother(sums, self.design, self.centring, self.sampled.threads)
            response = Response.of(sums, 0, worth._replace(n_rows=worth.n_rows * (1 - share)))
            given = own = np.r_[-smoother.solve(response.cross, smoother.completed(fit.penalties)), 1]
            if self.chooses_anew:
                penalties = smoother.choose(response, fit.fixed)
                penalties = smoother.adapt(response, penalties, fit.fixed) if self.adapts else penalties
                own = np.r_[-smoother.solve(response.cross, penalties), 1]
            totals += given @ matrix @ given, own @ matrix @ own, matrix[0] @ own
        return float(totals[0]), float(totals[1]), float(totals[2])

    def _of_sums(self) -> Validation:
        (_, error, residual_sum), fit = self._squared_errors, self.fit
        weight = fit.sums.tally.weight
        if not self.sampled.has_all_rows:  # what blocks do not keep apart flatters their error
            training = fit.response.residual(fit.smoother.gram, fit.estimate)
            error += max(error - training, 0) * (self.dependence.unseen - 1) / 2
        variance = fit.response.total / weight - (fit.response.cross[0] / weight) ** 2
        bias = -residual_sum / weight if self.design.intercept else None
        found = Validation.of_errors(error / weight, bias, variance)
        return replace(
            found, method=str(self._row_folds if self.sampled.has_all_rows else self._cluster_folds[0])
        )

    # Other losses, from rows

    def _predictors(self, rows: np.ndarray | slice, coefficients: np.ndarray) -> np.ndarray:
        frame = self._frame[rows]
        centred = frame.features - self.centring[:-1]
        levels = self.centring[-1] + frame.offsets[:, None]
        return centred @ coefficients.reshape(-1, self.design.size).T + levels

    @cached_property
    def _refitted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Left-out predictors with the fit's penalties, and with each fold's own; and each fold's level."""
        found, fit, frame = self._row_folds, self.fit, self._frame
        whole = self._batch(slice(None)), self.design, self.family, fit.worth_to_smoother
        refits = Refits(*whole, fit.estimate, fit.goodness.total_edf)
        given, own, levels = np.zeros((3, len(frame), self.family.n_predictors))
        for is_out, is_kept_from in found:
            given[is_out] = own[is_out] = self._predictors(is_out, refits.under(~is_kept_from, fit.penalties))
            if self.chooses_anew:
                own[is_out] = self._predictors(is_out, refits.anew(~is_kept_from, fit.fixed, self.adapts))
            rest = frame[~is_kept_from]
            levels[is_out] = self.family.intercepts(rest.response, rest.weights, rest.offsets)
        return given, own, levels

    def _of_sample(self) -> Validation:
        frame, fit, earlier = self._frame, self.fit, self.sampled.earlier
        if earlier and earlier.validation and len(frame) < FEWEST_SAMPLED:
            return earlier.validation
        fitted = self._predictors(slice(None), fit.estimate)
        if self.sampled.has_all_rows:
            (_, predictors, levels), method = self._refitted, str(self._row_folds)
        else:
            # A row is left out with those that it stands for. The level is kept, so that it ranks no row.
            centred = frame.features - frame.shares @ frame.features
            inverse = (
                fit.inverse * fit.goodness.curvature * max(fit.design_effect, 1) * self.sampled.weight_left
            )
            predictors = left_out_predictors(self.family, frame, centred, fitted, inverse)[0]
            levels, method = np.zeros_like(fitted), f"{len(frame):,} sampled rows, each left out in turn"
        found = self.family.scores(frame.response, predictors, frame.weights, levels)
        spent = min(fit.goodness.total_edf / self.dependence.n_rows, 0.9)
        dispersion = self.family.pearson(frame.response, fitted, frame.weights)
        found = replace(found, dispersion=dispersion and dispersion / (1 - spent), method=method)
        return (
            earlier.validation.pooled(found, self.sampled.mixture.share)
            if earlier and earlier.validation
            else found
        )

    # Random intercepts

    def _of_new_levels(self) -> Validation:
        """Each sampled row is predicted by the fit without its level's block, as a new level's would be."""
        fit, frame = self.fit, self._frame
        assert fit.absorption
        assert self.design.random
        blocks = fit.absorption.blocks
        folds.refuse_too_few(len(keys := blocks.live_keys), "groups")
        moves = blocks.ways[0].moves(
            PenalisedSystem(fit.smoother, fit.penalties).centre(fit.response.cross, 0)
        )
        places, predictors = (
            np.searchsorted(keys, blocks.keys_of(frame.clusters)),
            self._predictors(slice(None), fit.estimate),
        )
        for place in np.unique(places):
            predictors[places == place] = self._predictors(places == place, fit.estimate - moves[place])
        found = self.family.scores(frame.response, predictors, frame.weights, np.zeros_like(predictors))
        return replace(
            found, method=f"{len(keys)} folds of whole levels of {self.design.random.name}, each as if new"
        )

    # Answers

    @cached_property
    @serial_blas
    def validation(self) -> Validation:
        if self.fit.absorption:
            return self._of_new_levels()
        return self._of_sums() if self.family.is_least_squares else self._of_sample()

    @serial_blas
    def quick_error(self) -> float:
        """Of samples that are left out in turn under the fit's own penalties.

        That flatters all fits alike, and tells them apart more steadily than folds do.
        """
        if self.fit.absorption:
            return self.validation.error
        frame, fitted = self._frame, self._predictors(slice(None), self.fit.estimate)
        if self.family.has_link:
            centred = frame.features - self.centring[:-1]
            predictors = left_out_predictors(self.family, frame, centred, fitted, self.fit.inverse)[0]
        else:
            sets = self.sampled.left_out_together(*self.sampled.having(self.response))
            residuals = self.sampled.hat(frame, self.fit).each_left_out(frame.response - fitted[:, 0], sets)
            predictors = (frame.response - residuals)[:, None]
        return self.family.scores(frame.response, predictors, frame.weights, np.zeros_like(fitted)).error

    @cached_property
    @serial_blas
    def optimism(self) -> float:
        """The factor by which residuals that are left out under chosen penalties understate new errors."""
        is_flexible = sum(self.fit.goodness.edf.values()) > FLEXIBLE * self.dependence.n_rows
        if self.fit.absorption or not (self.chooses_anew and (is_flexible or self.adapts)):
            return 1.0
        if not are_enough(self.dependence.ways[0].clusters.count):
            return 1.0  # folds would be left with too little
        try:
            if self.family.is_least_squares:
                given, own = np.sqrt(np.clip(self._squared_errors[:2], 1e-300, None))
            elif self.sampled.has_all_rows and not self.family.has_link:
                errors = (abs(each[:, 0] - self._frame.response) for each in self._refitted[:2])
                given, own = (np.minimum(each, np.quantile(each, 0.8)).mean() + 1e-300 for each in errors)
            else:
                return 1.0
        except ValueError:  # too few groups to tell
            return 1.0
        return float(max(own / given, 1))
