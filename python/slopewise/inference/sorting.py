"""Dependence in a table that is sorted by its response, where the residuals cannot show it.

Neighbours there have like errors whether or not they are related. So the rows are worth as many as their
features are, once the features' drift with the response is taken out.
"""

from dataclasses import replace

import numpy as np

from slopewise.inference.runs import FEWEST_RUNS, measured
from slopewise.learners.blocks import Blocks
from slopewise.smoothing.smoother import Smoother
from slopewise.terms.design import Design


def _trend(means: np.ndarray, is_tied: bool) -> np.ndarray:
    """Columns that span the features' expectation given the responses, whose block ``means`` these are."""
    if is_tied:
        labels = np.unique(means.round(6), axis=0, return_inverse=True)[1].ravel()
        return (labels[:, None] == np.unique(labels)).astype(float)
    ranks = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(means)), 3)
    return np.column_stack([ranks, means, means**2])


def design_effect(blocks: Blocks, design: Design, centring: np.ndarray, threads: int) -> float:
    """Of the rows that these blocks hold in order, under squared loss."""
    (clusters,), sums, size = blocks.ways, blocks.sums, design.size
    complete = size + np.flatnonzero(np.isfinite(sums.matrix.diagonal()[size:]))
    if not design.intercept or not len(complete):
        return 1.0
    totals = clusters.totals
    scale = np.sqrt(sums.matrix.diagonal()[complete] / sums.tally.weight).clip(1e-150)
    means = totals[:, complete] / totals[:, :1] / scale
    squares = (
        np.column_stack([clusters.row(own)[:, own] for own in complete.tolist()]) / totals[:, :1] / scale**2
    )
    is_pure = (squares - means**2 < 1e-9).all(1)
    is_tied = is_pure.mean() > 0.5 and 4 * len(np.unique(means[is_pure].round(6), axis=0)) <= is_pure.sum()
    kept = np.flatnonzero(is_pure | (not is_tied))
    if len(kept) < 2 * FEWEST_RUNS:
        return 1.0
    roots = np.sqrt(totals[kept, :1])
    trend, features = roots * _trend(means[kept], is_tied), totals[kept, :size] / roots
    fitted, _, rank, _ = np.linalg.lstsq(trend, features)
    scores = (features - trend @ fitted) * roots
    matrices = [clusters.matrices[place] for place in kept]
    used = replace(clusters, matrices=matrices, weights=clusters.weights[kept], n_serial=len(kept))
    variance = used.weights.sum() / sums.tally.effective_rows * (1 - rank / len(kept))
    effects = []
    for whitener, expected, count in Smoother(sums, design, centring, threads).directions.values():
        whitened = scores @ whitener
        # Whatever form the drift takes, it runs mostly along the fitted slope; also within ties, if rounding
        # or a threshold made them after the sort.
        along = np.linalg.qr(whitener.T @ sums.matrix[:size, complete])[0]
        across, whole = (
            measured(own, used, variance * expected, count).design_effect
            for own in (whitened - whitened @ along @ along.T, whitened)
        )
        effects.append(whole if is_tied and (across > 1 or count < 2) else across)
    return max(effects, default=1.0)
