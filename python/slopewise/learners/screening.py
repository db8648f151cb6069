"""What a stream checks of its rows as a whole: wild values, a typical row, and live sensors."""

import numpy as np

from slopewise.data.frame import ModelFrame, Slab
from slopewise.families.base import Family
from slopewise.terms.design import Design

WILD = 1e6  # spreads from the usual level: the square of such a value drowns the other rows in rounding
FEWEST = 8  # rows from which "usual" can be told


def _thinned(values: np.ndarray, most: int = 64) -> np.ndarray:
    return values[:: 1 + len(values) // most]


def _median(values: np.ndarray) -> np.ndarray:
    """A middle value of each column, leaving out NaN; 0 where there is none."""
    ordered = np.sort(values, axis=0)
    middle = np.maximum((~np.isnan(ordered)).sum(0) - 1, 0) // 2
    return np.nan_to_num(ordered[middle, np.arange(ordered.shape[1])])


def _largest_usual(values: np.ndarray) -> float:
    """The magnitude beyond which a value would be wild among these rows. 0 if they cannot tell."""
    level = _median(_thinned(values))
    distances = np.sort(np.fmax.reduce(abs(_thinned(values, 128) - level), axis=1))
    distances, size = distances[distances > 0], abs(level).max()
    if len(distances) < FEWEST:
        return 0.0
    return float(size + WILD * max(distances[3 * len(distances) // 4], 1e-3 * size))


def raised_bound(bound: float, values: np.ndarray, name: str, slab: Slab, seen: int) -> float:
    """The outlier bound of some columns, whose last rows are the slab's, and went past ``bound``.

    It rises if most rows have moved. Otherwise the wild row is refused. The stream has had ``seen`` rows.
    """
    n_earlier = len(values) - slab.n_rows
    bound = max(bound, _largest_usual(values))
    if n_earlier:
        bound = max(bound, _largest_usual(values[n_earlier:]))
    if not bound or not (is_wild := abs(values) > bound).any():
        return bound
    wild = np.flatnonzero(is_wild.any(1))
    fault = "is over a million times further from its usual level than other rows are"
    if wild[-1] < n_earlier:
        row = seen - len(values) + wild[0]
        raise ValueError(
            f"{name} in row {row} of the stream, in an earlier chunk, {fault}: start anew without it"
        )
    row = slab.row_number(wild[wild >= n_earlier][0] - n_earlier)
    raise ValueError(f"{name} in row {row} {fault}: fix or drop it")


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
        if not family.has_link:
            responses = _typical(_thinned(frame.responses, 1024))
    return np.concatenate([features, responses])


def curves_vary(frame: ModelFrame, design: Design) -> bool:
    """Whether every curve keeps changing in the later half of the rows, as a live sensor's would."""
    late = frame.features[len(frame) // 2 :]
    places = [place for term, place in design.placed if term.axis]
    return all((late[1:, place] != late[:-1, place]).any(1).mean() > 0.1 for place in places)
