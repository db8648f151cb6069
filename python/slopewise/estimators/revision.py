"""Mends a linear model's statistics when later rows show that its start misled it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.families.gaussian import Gaussian
from slopewise.learners.base import Batch, Expansion, Start
from slopewise.learners.reservoir import SIZE
from slopewise.learners.screening import centring_of
from slopewise.learners.statistics import SufficientStatistics
from slopewise.learners.stream import Stream
from slopewise.learners.sums import Sums, least_squares
from slopewise.smoothing import basis_size
from slopewise.smoothing.equations import Response, Worth
from slopewise.smoothing.smoother import Smoother
from slopewise.smoothing.variance import fitted_variance
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties

LinearStream = Stream[SufficientStatistics]
FEWEST_PROBED = 1_000  # rows
STRAYED = 1.4  # the factor by which curvature may differ, beyond chance


# A basis that was too coarse


class Calibration(NamedTuple):
    """What ``n_rows`` in a fine basis say of coarse features: the fine ones to expect, through ``matrix``.

    The part of the signal that those miss has ``lost`` times the variance of the noise.
    """

    matrix: np.ndarray
    lost: float
    n_rows: float

    @classmethod
    def of(cls, sums: Sums, coarsening: np.ndarray) -> Self:
        gram, crosses, n_rows = (
            sums.gram,
            sums.matrix[: sums.n_unknowns, sums.n_unknowns :],
            sums.tally.effective_rows,
        )
        coarse, back = (
            coarsening.T @ gram @ coarsening,
            np.linalg.solve(coarsening.T @ coarsening, coarsening.T),
        )
        missed = np.eye(len(gram)) - coarsening @ back
        missed[:, abs(missed).max(0) < 1e-9] = 0
        matrix = back + least_squares(coarse, coarsening.T @ gram @ missed)

        def noise(gram: np.ndarray, crosses: np.ndarray) -> np.ndarray:
            totals = sums.matrix.diagonal()[sums.n_unknowns :]
            left = np.maximum(
                totals - (crosses * least_squares(gram, crosses)).sum(0), 1e-9 * totals + 1e-300
            )
            return left / max(n_rows - len(gram), 1)

        ratios = noise(coarse, coarsening.T @ crosses) / noise(gram, crosses)
        return cls(matrix, max(float(ratios.max()) - 1, 0), n_rows)

    @property
    def is_evident(self) -> bool:
        n_coarse, n_fine = self.matrix.shape
        chance = np.sqrt(2 * (n_fine - n_coarse)) / max(self.n_rows - n_fine, 1)
        return bool(self.n_rows > 2 * n_fine and self.lost > basis_size.EVIDENT * chance)

    def discount(self, n_coarse_rows: float) -> float:
        """Coarse rows have the lost signal for noise, and all share the error of this calibration."""
        return max(1 / (1 + self.lost * (1 + n_coarse_rows / self.n_rows)), 1e-6)


def _refine(
    stream: LinearStream, design: Design, calibration: Calibration, centring: np.ndarray, sample: ModelFrame
) -> None:
    """Moves a stream with no waiting rows to a finer design, in which the calibration had this centring."""
    statistics = stream.statistics
    assert statistics
    coarse = np.r_[centring[: design.size] @ design.map_to(stream.design), centring[design.size :]]
    discount = calibration.discount(
        max(_sums(statistics, place).tally.effective_rows for place in range(len(statistics.patterns)))
    )
    stream.start_over(
        design, statistics.recentred(coarse).refined(calibration.matrix, centring, discount, sample)
    )


def _sums(statistics: SufficientStatistics, pattern: int) -> Sums:
    sums = statistics.patterns[pattern].learner.sums
    assert sums
    return sums


def signature(stream: LinearStream) -> tuple[float, ...]:
    """The curves' sizes, the errors' size, and the rows, so that 20 times as many call for a probe."""
    assert stream.statistics
    sums = _sums(stream.statistics, 0)
    errors = abs(sums.tally.loss)
    if sums.family.is_least_squares:
        errors = abs(sums.square(0) - sums.cross(0) @ least_squares(sums.gram, sums.cross(0)))
    sizes = [sums.gram.diagonal()[place].sum() for term, place in stream.design.placed if term.curve]
    means = np.array([*sizes, errors]) / (sums.tally.weight or 1)
    return *np.log(means.clip(1e-300)).tolist(), float(np.log(stream.seen) / 20)


def _may_be_too_coarse(stream: LinearStream, fine: Design, rows: ModelFrame) -> bool:
    statistics, (coarsening, reached) = stream.statistics, basis_size.coarsening(fine, stream.design)
    assert statistics
    if not statistics.family.is_least_squares:
        coarse, numbers = rows.features @ coarsening, statistics.family.as_numbers(rows.responses)
        coarse, numbers = coarse - coarse.mean(0), numbers - numbers.mean(0)
        each = (numbers - coarse @ least_squares(coarse.T @ coarse, coarse.T @ numbers)).T
        return any(basis_size.may_lose_signal(rows.features, residuals, reached) for residuals in each)
    for place, pattern in enumerate(statistics.patterns):
        sums = _sums(statistics, place)
        slopes = coarsening @ least_squares(sums.gram, sums.matrix[: sums.n_unknowns, sums.n_unknowns :])
        for residuals in (rows.responses[:, pattern.responses] - rows.features @ slopes).T:
            is_known = ~np.isnan(residuals)
            residuals = np.where(is_known, residuals - residuals[is_known].sum() / max(is_known.sum(), 1), 0)
            if basis_size.may_lose_signal(rows.features, residuals, reached):
                return True
    return False


def grow(stream: LinearStream, fine: Design, threads: int) -> None:
    """Moves to a finer basis if the probed rows call for one."""
    statistics, rows = stream.statistics, stream.probe and stream.probe.frame
    if not (statistics and rows and len(rows) >= FEWEST_PROBED and _may_be_too_coarse(stream, fine, rows)):
        return
    design = basis_size.choose(fine, rows, statistics.family, stream.design)
    if design is stream.design:
        return
    try:
        stream.plan.check_design(design, stream.n_responses)
    except ValueError:
        return  # it would be past the limits
    rows = rows.mapped(fine.map_to(design))
    if not statistics.family.is_least_squares:
        return _start_from(stream, design, rows, threads)
    centring, whole = centring_of(rows, design, statistics.family), rows.copy()
    whole.responses[:] = np.where(np.isnan(rows.responses), centring[design.size :], rows.responses)
    sums = Batch(whole, centring, 0, threads).total(Gaussian())
    _refine(stream, design, Calibration.of(sums, design.map_to(stream.design)), centring, rows)


def reconcile(first: LinearStream, second: LinearStream, threads: int) -> None:
    """Refines the coarser of two streams, if the other's sums show that it loses some of the signal."""
    coarse, fine = sorted(
        (first, second), key=lambda own: sum(term.size for term in own.design.terms if term.curve is term)
    )
    common = first.design.common(second.design)
    pairs = list(zip(common.terms, fine.design.terms, coarse.design.terms, strict=True))
    design = common.with_terms(
        [theirs if own.curve is own and theirs.size > own.size else own for own, theirs, _ in pairs]
    )
    is_nested = all(own.size >= coarser.size for own, _, coarser in pairs if own.curve is own)
    if (
        design is common
        or not is_nested
        or fine.phase != "learning"
        or coarse.phase == "choosing"
        or not coarse.seen
    ):
        return
    for stream, own in (fine, design), (coarse, common):
        stream.redesign(own)
        stream.learn(stream.buffer.n_rows, threads)
    assert fine.statistics
    calibration = Calibration.of(_sums(fine.statistics, 0), design.map_to(common))
    if calibration.is_evident:
        _refine(coarse, design, calibration, fine.statistics.centring, fine.buffer.frame.copy())


# Expansions that no longer hold


def steer(stream: LinearStream, fixed: Penalties, threads: int) -> None:
    """Gives a learner that follows a fit of its own the one that its sums call for."""
    statistics = stream.statistics
    if not (statistics and (learner := statistics.patterns[0].learner).is_steered):
        return
    smoother_of = partial(Smoother, design=stream.design, centring=statistics.centring, threads=threads)
    sums, ratio = _sums(statistics, 0), np.inf
    if mixed := learner.mixed:
        ratio = fitted_variance(sums, mixed.level_sums, smoother_of, fixed).ratio
        sums = mixed.level_sums.absorbed(sums, ratio)
    smoother, response = smoother_of(sums), Response.of(sums, 0, Worth(sums.tally.effective_rows))
    penalties = smoother.choose(response, fixed)
    ridge = smoother.penalty(smoother.undersmooth(response, penalties, fixed))
    stream.statistics = statistics.steered(
        Start(smoother.solve(response.cross, penalties), 0.0, ridge, ratio)
    )


def _start_from(stream: LinearStream, design: Design, rows: ModelFrame, threads: int) -> None:
    """Drops the sums, and goes on from these of their rows."""
    assert stream.statistics
    unsampled = stream.statistics.n_rows - len(rows)
    stream.start_over(design, stream.statistics)
    stream.statistics = replace(stream.plan.start(stream, rows.copy(), threads, 0), unsampled=unsampled)


def _is_stale(statistics: SufficientStatistics, threads: int) -> bool:
    """Whether, at the running estimate, the sample's curvature or score is far from what the sums say."""
    running, rows = statistics.patterns[0].learner.running_fit, statistics.sample.rows
    if not running or statistics.halflife or len(rows) < SIZE / 2:
        return False
    if statistics.earlier and 2 * statistics.earlier.n_rows > statistics.n_rows:
        return False  # the sample is of a minority of the rows
    (point, ridge), family = running, statistics.family
    batch, coefficients = Batch(rows, statistics.centring, 0, threads), point[:-2]
    sums = batch._replace(around=Expansion(point)).total(family)
    tally = sums.tally
    whole = _sums(statistics, 0).tally
    ratio = (tally.curvature / tally.weight) / (whole.curvature / whole.weight)
    if abs(np.log(ratio)) > np.log(STRAYED) + 4 / np.sqrt(whole.curved_share * tally.effective_rows):
        return True
    score = sums.cross(0) - sums.gram @ coefficients
    ridge = tally.weight / whole.weight * ridge
    score -= ridge @ coefficients
    # Without the ridge, a spline that the sample has missed would seem to be infinitely far off.
    variances = [(sums.gram + ridge) * (family.dispersion(tally, tally.effective_rows, 0) or 1)]
    if tally.squared_gradient:  # few sampled rows may be where the loss is curved
        variances.append(batch.total(Gaussian()).gram * tally.squared_gradient / tally.effective_rows)
    is_off_level = min(score[0] ** 2 / own[0, 0] for own in variances) > 30 if sums.gram[0, 0] else False
    return bool(
        is_off_level or min(score @ least_squares(own, score) for own in variances) > 3 * len(score) + 50
    )


def restart_if_stale(stream: LinearStream, threads: int) -> None:
    """Starts anew from the sample, if the optimum has moved far from where the rows were expanded.

    Their sums would otherwise pin the estimate to the wrong place for good.
    """
    if stream.statistics and _is_stale(stream.statistics, threads):
        _start_from(stream, stream.design, stream.statistics.sample.rows, threads)
