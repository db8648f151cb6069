"""Finds the rows of a sample that repeat one measurement."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from slopewise.data.frame import ModelFrame


def measurements(rows: ModelFrame, grouped: bool) -> np.ndarray:
    """Numbers the rows so that repeats of one measurement share a number.

    Rows repeat one another if they have the same curves and these always give the same response; if they are
    of one group and no group has two responses; or, in a set small enough to interpolate, if they share a
    rare response and have no closer neighbour.
    The same curves with varying responses are separate trials.
    """
    features, responses = rows.features[:, 1:], rows.responses
    response = np.nan_to_num(responses) @ np.sqrt(np.arange(2, responses.shape[1] + 2))
    _, value, counts = np.unique(response, return_inverse=True, return_counts=True)
    tied = np.flatnonzero(counts[value] > 1)
    if not len(tied):
        return np.arange(len(rows))
    centred = features - features.mean(0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(rows))
    centred /= np.where(spread > 1e-13 * abs(features[0]), spread, np.inf)

    def sharing(keys: np.ndarray, within: float) -> tuple[tuple[np.ndarray, np.ndarray], bool]:
        """Links within each set of rows that have one key and one response; and whether all sets have."""
        order = np.argsort(keys, kind="stable")
        same = np.diff(keys[order]) <= within
        sets, differs = np.cumsum(~same), same & (np.diff(value[order]) != 0)
        same &= ~np.isin(sets, sets[differs])
        return (order[:-1][same], order[1:][same]), not differs.any()

    fingerprints = centred @ np.cos(np.arange(centred.shape[1]) ** 2.0)
    links = [sharing(fingerprints, 1e-9)[0]]
    if grouped:
        within_groups, all_agree = sharing(rows.clusters, 0)
        if all_agree:
            links.append(within_groups)
    rare = tied[counts[value[tied]] <= len(rows) / 10]
    if len(rare) and len(rows) <= 5 * rows.n_features:
        distances = np.einsum("ij,ij->i", centred, centred) - 2 * centred[rare] @ centred.T
        distances[np.arange(len(rare)), rare] = np.inf
        closest_other = np.where(value[rare, None] == value, np.inf, distances).min(1, keepdims=True)
        row, other = np.nonzero(distances < closest_other)
        links.append((rare[row], other))
    starts, ends = (np.concatenate(side) for side in zip(*links, strict=True))
    if not len(starts):
        return np.arange(len(rows))
    graph = sparse.coo_array((np.ones(len(starts)), (starts, ends)), (len(rows), len(rows)))
    return connected_components(graph, directed=False)[1]


def independent_count(labels: np.ndarray, count: float) -> float:
    """How many of ``count`` rows are distinct, given the ``measurements`` of a sample of them."""
    if not len(labels):
        return count
    sizes = np.bincount(labels)
    if len(labels) >= count:
        return count * len(sizes) / len(labels)
    # Good and Turing: those met only once tell what share of the rows is in ones never met.
    unmet = np.mean(sizes[labels] == 1)
    return min(count, len(sizes) / (1 - unmet)) if unmet < 0.5 else count
