"""What a stream reads from its first rows as a whole: a typical row, and whether its sensors are live."""

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.families.base import Family
from slopewise.terms.design import Design


def _thinned(values: np.ndarray, most: int = 64) -> np.ndarray:
    return values[:: 1 + len(values) // most]


def _typical(values: np.ndarray) -> np.ndarray:
    """For each column, a value that a quarter of the rows share; or else one that belongs to no row."""
    if np.isnan(values).any():
        return np.concatenate([_typical(column[~np.isnan(column), None]) for column in values.T])
    if not (count := len(values)):
        return np.zeros(values.shape[1])
    ordered = np.sort(values, axis=0)
    median = ordered[(count - 1) // 2]
    midmean = median + (ordered[count // 4 : count - count // 4] - median).mean(0)
    return np.where(4 * (ordered == median).sum(0) > count, median, midmean)


def centring_of(frame: ModelFrame, design: Design, family: Family) -> np.ndarray:
    """A typical row, taken off all rows before they are multiplied, so that offsets cost no accuracy."""
    features, responses = np.zeros(design.size), np.zeros(frame.n_responses)
    if design.intercept:
        features[1:] = _typical(_thinned(frame.features)[:, 1:])
        features[design.indicators] = 0
        if family.is_relative:  # predictions are then for the mean row
            features[1:] += frame.shares @ (frame.features - features)[:, 1:]
        if not family.has_link:
            responses = _typical(_thinned(frame.responses, 1024))
    return np.concatenate([features, responses])


def curves_vary(frame: ModelFrame, design: Design) -> bool:
    """Whether every curve keeps changing in the later half of the rows, as a live sensor's would."""
    late = frame.features[len(frame) // 2 :]
    places = [place for term, place in design.placed if term.curve]
    return all((late[1:, place] != late[:-1, place]).any(1).mean() > 0.1 for place in places)
