"""How each row stands to a fit: its residual, its leverage, and whether it is unlike the training rows."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from slopewise.data.frame import ModelFrame
from slopewise.data.sources import Source
from slopewise.inference import prediction
from slopewise.inference.left_out import Hat, left_out_predictors, members_by_size
from slopewise.inference.results import Results
from slopewise.inference.sampled import LARGEST_LEFT_OUT
from slopewise.learners.repeats import measurements
from slopewise.learners.reservoir import SIZE

# Together these flag about one ordinary row in a hundred.
RARE_RESPONSE = 0.01
RARE_CURVE = 0.002  # inside the basis, and again outside it


class Strangeness(NamedTuple):
    inside: np.ndarray
    outside: np.ndarray
    is_novel: np.ndarray


class Residuals(NamedTuple):
    """``tails`` are the chances of responses as far from their ``predictors``."""

    predictors: np.ndarray
    leverages: np.ndarray
    tails: np.ndarray


def strangeness(results: Results, source: Source, training: bool, threads: int) -> Strangeness:
    """Training rows are judged as if they had been left out."""
    novelty = results.novelty.get()
    inside = np.concatenate([novelty.scores(own) for _, own, _ in results.features(source, threads)])
    if training and novelty.n_rows == results.n_rows:
        inside = novelty.left_out(inside)
    outside, is_novel = np.full(len(inside), np.nan), inside > novelty.threshold(1 - RARE_CURVE)
    with suppress(ValueError):  # a model of the first format kept no curves to compare with
        usual = results.outside.get()
        outside = usual.scores(source, results.design.slab_rows, threads)
        is_novel |= outside > usual.threshold(1 - RARE_CURVE)
    return Strangeness(inside, outside, is_novel)


def _sets(frame: ModelFrame, grouped: bool) -> list[np.ndarray]:
    """Groups, or repeated scans, that are left out together."""
    if len(frame) > SIZE:
        return []
    labels = np.unique(frame.clusters, return_inverse=True)[1] if grouped else measurements(frame, False)
    return [sets for sets in members_by_size(labels) if 1 < sets.shape[1] <= LARGEST_LEFT_OUT * len(frame)]


def residuals(
    results: Results, number: int, frame: ModelFrame, rows: prediction.NewRows, training: bool, grouped: bool
) -> Residuals:
    """Of rows that have the one response with this ``number``."""
    family, response = results.family, results.responses[number]
    centred, inverse = frame.features - results.feature_centring, response.inverse.get()
    inverse, noise = inverse * response.goodness.get().curvature, response.noise.get()
    predictors = centred @ response.coefficients.reshape(family.n_predictors, -1).T
    predictors += results.levels[number * family.n_predictors] + frame.offsets[:, None]
    outputs = slice(number * family.n_predictors, (number + 1) * family.n_predictors)
    predictors, forecast = predictors + rows.effects[:, outputs], prediction.forecast(results, number, rows)
    # A row pulls its own level's intercept by its gradient times this.
    pulls = (
        frame.weights
        * rows.variances[:, outputs].mean(1)
        / (response.random.dispersion if response.random else 1)
    )
    if training and response.random:  # and that takes up what the row shares with the others of its level
        levels = np.unique(frame.clusters, return_inverse=True)[1]
        shares = pulls * family.derivatives(frame.response, predictors)[1][:, 0, 0]
        shared = sparse.csr_array((shares, (levels, np.arange(len(frame))))) @ centred
        centred = centred - (shared / np.bincount(levels, shares).clip(1)[:, None])[levels]
    left_out, leverages = left_out_predictors(family, frame, centred, predictors, inverse, pulls)
    if training and (family.has_link or response.random):
        predictors, forecast = left_out, forecast._replace(predictors=left_out[:, 0])
    elif training:
        hat = Hat(
            frame,
            results.feature_centring,
            inverse,
            is_exact=family.is_least_squares and not results.halflife,
        )
        sets, observed = _sets(frame, grouped), frame.response
        predictors = (observed - hat.each_left_out(observed - predictors[:, 0], sets))[:, None]
        variances = noise.variances(frame.features, rows.unknown[:, number]) * hat.inflation(sets)
        forecast = forecast._replace(stretches=lambda: np.sqrt(variances) / noise.optimism)
    if training and response.random and not family.has_link:
        spreads = np.sqrt(
            noise.variances(frame.features, rows.unknown[:, number]) / (1 - leverages).clip(0.01)
        )
        forecast = forecast._replace(stretches=lambda: spreads)
    return Residuals(predictors, leverages, family.tails(frame.response, predictors, forecast, noise.values))
