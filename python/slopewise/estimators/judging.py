"""What every estimator says of rows that it is shown: their diagnostics, and its error on them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.utils import Bunch

from slopewise.data.chunks import Chunk
from slopewise.data.frame import ModelFrame
from slopewise.families.base import Family
from slopewise.families.scores import Validation
from slopewise.inference import diagnostics
from slopewise.inference.diagnostics import Residuals
from slopewise.inference.prediction import NewRows
from slopewise.inference.results import Results

# For one response of a chunk, by its number. A row that lacks the response has NaN.
Judge = Callable[[Chunk, int], Residuals]


def linear_residuals(results: Results, training: bool, threads: int, chunk: Chunk, number: int) -> Residuals:
    n_rows = len(chunk.responses)
    found = Residuals(np.full((n_rows, results.family.n_predictors), np.nan), *np.full((2, n_rows), np.nan))
    for rows, features, unknown in results.features(chunk.source, threads):
        frame = ModelFrame.of(features, chunk.responses[rows, number, None])
        frame.weights[:] = results.usual_weight.get() if chunk.weights is None else chunk.weights[rows]
        for given, column in (chunk.offsets, frame.offsets), (chunk.clusters, frame.clusters):
            column[:] = 0 if given is None else given[rows]
        if training and unknown.any():  # as they were learned; the variance includes what gaps add on average
            variance, added = results.responses[number].goodness.get().error_variance, unknown[:, number]
            frame.weights[:] /= 1 + added / max(variance - added.mean(), variance / 4, 1e-300)
        if random := results.design.random:
            frame.clusters[:] = random.clusters(chunk.source, False, rows)
        if (counts := ~np.isnan(frame.response) & (frame.weights > 0)).any():
            whole_rows = features, unknown, frame.offsets, *results.random_parts(chunk.source, rows)
            new = NewRows(*(part[counts] for part in whole_rows))
            own = diagnostics.residuals(results, number, frame[counts], new, training, chunk.n_groupings > 0)
            for whole, part in zip(found, own, strict=True):
                whole[rows][counts] = part
    return found


def table(
    results: Results, chunk: Chunk, judge: Judge, numbers: list[int], training: bool, threads: int
) -> Bunch:
    """With a column for each of these responses, if there are several."""
    inside, outside, is_novel = diagnostics.strangeness(results, chunk.source, training, threads)
    columns: dict[str, list[np.ndarray]] = {"residual": [], "leverage": [], "outlier": []}
    for number in numbers:
        found, observed = judge(chunk, number), chunk.responses[:, number]
        residuals, counts = np.full(len(observed), np.nan), ~np.isnan(found.leverages)
        residuals[counts] = results.family.residuals(observed[counts], found.predictors[counts])
        columns["residual"].append(residuals)
        columns["leverage"].append(found.leverages)
        columns["outlier"].append(is_novel | (found.tails < diagnostics.RARE_RESPONSE))
    residual, leverage, outlier = (
        np.column_stack(own) if len(own) > 1 else own[0] for own in columns.values()
    )
    return Bunch(
        residual=residual,
        leverage=leverage,
        novelty=inside,
        novelty_outside=outside,
        novel=is_novel,
        outlier=outlier,
    )


def scores(family: Family, observed: np.ndarray, predictors: np.ndarray, weights: np.ndarray) -> Validation:
    """Of one response, which some rows may lack."""
    if not (counts := ~np.isnan(observed) & (weights > 0)).any():
        raise ValueError("no row has a response to compare with")
    found = family.scores(
        observed[counts], predictors[counts], weights[counts], np.zeros_like(predictors[counts])
    )
    return replace(found, method=f"{counts.sum():,} given rows")
