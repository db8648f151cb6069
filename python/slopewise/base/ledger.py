"""Values by key, to which a stream can add in time that does not grow with the keys that it has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from slopewise.base.schema import tagged


@tagged("ledger.page")
@dataclass(frozen=True, eq=False)
class Page:
    """Distinct ``keys`` in order, with a value each. Those are still to be multiplied by a ``factor``."""

    keys: np.ndarray
    values: np.ndarray
    factor: float = 1.0

    def scaled(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.values[rows] if self.factor == 1 else self.factor * self.values[rows]

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of some keys it has, and where those stand."""
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        has = self.keys[places] == keys
        return has, places[has]

    def joined(self, other: Self) -> Self:
        has, places = self.find(other.keys)
        before = np.searchsorted(self.keys, other.keys[~has])
        values = np.insert(self.scaled(), before, other.scaled(~has), axis=0)
        values[places + np.searchsorted(before, places, side="right")] += other.scaled(has)
        return type(self)(np.insert(self.keys, before, other.keys[~has]), values)


@tagged("ledger")
@dataclass(frozen=True, eq=False)
class Ledger:
    """The values of one key add up. Each page is over twice as long as the next, so there are few."""

    pages: tuple[Page, ...] = ()

    def added(self, page: Page) -> Self:
        if not len(page.keys):
            return self
        pages = list(self.pages)
        while pages and len(pages[-1].keys) <= 2 * len(page.keys):
            page = pages.pop().joined(page)
        return type(self)((*pages, page))

    @cached_property
    def whole(self) -> Page:
        if not self.pages:
            return Page(np.empty(0), np.empty(0))
        page = reduce(Page.joined, reversed(self.pages))
        return Page(page.keys, page.scaled())

    def has(self, keys: np.ndarray) -> np.ndarray:
        return reduce(np.logical_or, (page.find(keys)[0] for page in self.pages), np.zeros(len(keys), bool))

    def at(self, keys: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A value of this shape for each key. It is zero for one that is new."""
        values = np.zeros((len(keys), *shape))
        for page in self.pages:
            has, places = page.find(keys)
            values[has] += page.scaled(places)
        return values

    def discounted(self, factor: float) -> Self:
        return type(self)(tuple(Page(own.keys, own.values, factor * own.factor) for own in self.pages))

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        """By a linear function of the values."""
        return type(self)(tuple(Page(own.keys, change(own.values), own.factor) for own in self.pages))
