"""What a stream checks of its rows as a whole: wild values, order, and a typical start."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from slopewise.design import VALUES, Design
from slopewise.features import CurveTerm, ScalarTerm
from slopewise.losses import Loss
from slopewise.storage import stored

WILD = 1e6  # spreads from the usual level: the square of such a value drowns the other rows in rounding
FEWEST = 8  # rows from which "usual" can be told


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // 64]


def _median(values: np.ndarray) -> np.ndarray:
    """A middle value of each column, leaving out NaN; 0 where there is none."""
    middle = np.maximum((~np.isnan(values)).sum(0) - 1, 0) // 2
    return np.nan_to_num(np.sort(values, axis=0)[middle, np.arange(values.shape[1])])


def largest_usual(values: np.ndarray) -> float:
    """The magnitude beyond which a value would be wild among these rows. Infinite if they cannot tell."""
    level = _median(_thinned(values))
    distances = np.sort(np.fmax.reduce(abs(values[:: 1 + len(values) // 128] - level), axis=1))
    distances, size = distances[distances > 0], abs(level).max()
    if len(distances) >= FEWEST:
        return float(size + WILD * max(distances[3 * len(distances) // 4], 1e-3 * size))
    return np.inf


def origin_of(rows: np.ndarray, design: Design, loss: Loss) -> np.ndarray:
    """A typical row, taken off all rows before they are multiplied, so that offsets cost no accuracy."""
    origin = np.zeros(rows.shape[1] - VALUES)
    if design.intercept:
        origin[1 : design.size] = _median(_thinned(rows)[:, VALUES + 1 : VALUES + design.size])
        if not loss.has_link:
            origin[design.size :] = _median(rows[:, VALUES + design.size :])
    for term, place in zip(design.terms, design.places, strict=True):
        if isinstance(term, ScalarTerm):
            origin[place][term.is_indicator] = 0
    return origin


def curves_vary(rows: np.ndarray, design: Design) -> bool:
    """Whether every curve keeps changing in the later half of the rows, as a live sensor's would."""
    late = rows[len(rows) // 2 :, VALUES:]
    pairs = zip(design.terms, design.places, strict=True)
    places = [place for term, place in pairs if isinstance(term, CurveTerm)]
    return all((late[1:, place] != late[:-1, place]).any(1).mean() > 0.1 for place in places)


@stored
@dataclass(frozen=True, eq=False)
class Order:
    """Which responses have only risen, or only fallen, so far.

    In a table sorted by its response, neighbours have like errors because of the sorting, not because they
    depend on each other, and blocks of them would make bands far too wide.
    """

    rising: np.ndarray
    falling: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, targets: np.ndarray, loss: Loss) -> Self | None:
        """The order to follow these targets with, or ``None`` if they are not sorted."""
        steps = np.diff(targets, axis=0)
        rising, falling = (steps < 0).sum(0) == 0, (steps > 0).sum(0) == 0
        if targets.shape[1] > 1:  # among several responses, a constant one says nothing
            rising, falling = rising & ~falling, falling & ~rising
        by_class = loss.name == "logistic" and np.count_nonzero(steps) < len(np.unique(targets))
        return cls(rising, falling, targets[-1]) if by_class or (rising | falling).any() else None

    def follow(self, targets: np.ndarray) -> tuple[int, Self | None]:
        """How many more rows keep the order, and the order after them if all do."""
        steps = np.diff(targets, axis=0, prepend=self.last[None])
        rising = self.rising & ~np.logical_or.accumulate(steps < 0)
        falling = self.falling & ~np.logical_or.accumulate(steps > 0)
        kept = int((rising | falling).any(1).sum())
        return kept, type(self)(rising[-1], falling[-1], targets[-1].copy()) if kept == len(targets) else None


def is_mixed(targets: np.ndarray, loss: Loss) -> bool:
    """Whether a loss's expansion around a fit to these rows can be trusted for the rows to come."""
    late = targets[len(targets) // 2 :]
    if Order.of(late, loss):
        return False
    return (
        loss.name != "logistic" or np.bincount(late[:, 0].astype(int), minlength=loss.outputs + 1).min() >= 20
    )
