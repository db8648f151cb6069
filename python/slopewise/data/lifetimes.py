"""Times to an event, as users hold them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from slopewise.data.labels import distinct_labels
from slopewise.data.validity import refuse_first, unusable
from slopewise.data.vectors import Counted, numbers_of

_SHAPE = "y must have two columns, the time and whether it ended in the event"


def _columns(y: Any) -> tuple[Any, Any]:
    if isinstance(y, np.ndarray) and len(names := y.dtype.names or ()) == 2:  # as scikit-survival's
        first, second = (y[name] for name in names)
        return (second, first) if first.dtype == bool else (first, second)
    if isinstance(y, tuple) and len(y) == 2:
        return y
    values = numbers_of(y, "y")
    if values.ndim != 2 or values.shape[1] != 2:
        raise ValueError(f"{_SHAPE}; got shape {values.shape}")
    return values[:, 0], values[:, 1]


def stratum_labels(strata: Any, n_rows: int) -> np.ndarray:
    """Each row's, as text; or ``None`` where it is missing."""
    labels = np.asarray(strata)
    if labels.shape not in ((), (n_rows,)):
        raise ValueError(f"strata has shape {labels.shape} but X has {n_rows} rows")
    texts, codes = distinct_labels(np.broadcast_to(labels, n_rows))
    return np.array(texts, dtype=object)[codes]


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """Each row's time, whether it ended in the event, and the label of its stratum if there are such."""

    times: np.ndarray
    events: np.ndarray
    strata: np.ndarray | None = None

    @classmethod
    def of(cls, y: Any, strata: Any = None) -> Self:
        if isinstance(y, cls):
            found = y
        elif y is None:
            raise ValueError("FunctionalCoxRegressor requires y to be passed, but the target y is None")
        else:
            found = cls(*(numbers_of(own, "y") for own in _columns(y)))
        if found.times.ndim != 1 or found.times.shape != found.events.shape:
            raise ValueError(f"{_SHAPE}; got shapes {found.times.shape} and {found.events.shape}")
        return found if strata is None else replace(found, strata=stratum_labels(strata, len(found.times)))

    def check(self, counted: Counted, n_rows: int) -> None:
        if len(self.times) != n_rows:
            raise ValueError(f"y has {len(self.times)} rows but X has {n_rows}")
        need = "y's columns are the time, and then 1 for an event or 0 for a censored row"
        refuse_first(~np.isin(self.events, (0, 1)) & counted, self.events, "the event", need)
        need = "it must be finite and not negative"
        refuse_first((unusable(self.times) | (self.times < 0)) & counted, self.times, "the time", need)
        if self.strata is not None:
            missing = np.equal(self.strata, np.array(None))
            refuse_first(missing & counted, np.full(n_rows, "missing"), "strata", "every row needs a label")

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(
            self.times[rows], self.events[rows], None if self.strata is None else self.strata[rows]
        )

    @property
    def numbered_strata(self) -> tuple[list[str | None], np.ndarray]:
        if self.strata is None:
            return [None], np.zeros(len(self.times), dtype=int)
        return distinct_labels(self.strata)
