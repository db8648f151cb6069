"""Notices a table that is sorted by its response."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from slopewise.base.schema import tagged
from slopewise.families.base import Family


@tagged("order")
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
    def of(cls, responses: np.ndarray, family: Family) -> Self | None:
        """The order to follow these responses with, or ``None`` if they are not sorted."""
        steps = np.diff(responses, axis=0)
        rising, falling = (steps < 0).sum(0) == 0, (steps > 0).sum(0) == 0
        if responses.shape[1] > 1:  # among several responses, a constant one says nothing
            rising, falling = rising & ~falling, falling & ~rising
        if (rising | falling).any() or family.is_sorted_by_class(responses):
            return cls(rising, falling, responses[-1].copy())
        return None

    def follow(self, responses: np.ndarray) -> tuple[int, Self | None]:
        """How many more rows keep the order, and the order after them if all do."""
        steps = np.diff(responses, axis=0, prepend=self.last[None])
        rising = self.rising & ~np.logical_or.accumulate(steps < 0)
        falling = self.falling & ~np.logical_or.accumulate(steps > 0)
        kept = int((rising | falling).any(1).sum())
        if kept < len(responses):
            return kept, None
        return kept, type(self)(rising[-1], falling[-1], responses[-1].copy())
