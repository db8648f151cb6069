"""The checked arguments of ``fit`` or ``partial_fit``, and the slabs in which they are read."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from slopewise.data.frame import Slab, Survey
from slopewise.data.sources import Source
from slopewise.data.vectors import grouping


@dataclass(frozen=True, eq=False)
class Chunk:
    """``responses`` has a column a response. Rows of weight zero are never read, and have no place.

    Whoever projects a term's curves as they are notes the range of their readings in ``ranges``, by its name,
    and among the ``gappy`` if any has a gap.
    """

    source: Source
    responses: np.ndarray
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None
    clusters: np.ndarray | None = None
    n_groupings: int = 0
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    gappy: set[str] = field(default_factory=set)

    @cached_property
    def _counted(self) -> np.ndarray | None:
        """The rows of X that have weight, if not all do."""
        return None if self.weights is None or self.weights.all() else np.flatnonzero(self.weights)

    def __len__(self) -> int:
        return len(self.responses if self._counted is None else self._counted)

    @property
    def is_complete(self) -> bool:
        """Whether every row of X counts, and has every response."""
        has_gaps = self.responses.shape[1] > 1 and np.isnan(self.responses).any()
        return self._counted is None and not has_gaps

    @property
    def numbers(self) -> np.ndarray:
        """The rows of X that have weight."""
        return np.arange(len(self.responses)) if self._counted is None else self._counted

    @cached_property
    def has_weights(self) -> bool:
        """Whether any row that counts has a weight other than one."""
        return self.weights is not None and bool(((self.weights != 0) & (self.weights != 1)).any())

    def without(self, rows: np.ndarray) -> Self:
        """With no weight for these rows of X."""
        weights = np.ones(len(self.responses)) if self.weights is None else self.weights.copy()
        weights[rows] = 0
        return replace(self, weights=weights, ranges={}, gappy=set())

    def note(self, name: str, survey: Survey) -> None:
        low, high = self.ranges.get(name, (survey.low, survey.high))
        self.ranges[name] = min(low, survey.low), max(high, survey.high)
        if survey.gappy:
            self.gappy.add(name)

    def by_first_grouping(self) -> Self:
        if self.clusters is None or self.n_groupings == 1:
            return self
        return replace(
            self, clusters=grouping(self.clusters, 0, self.n_groupings).astype(float), n_groupings=1
        )

    def by_levels(self, name: str, levels: np.ndarray) -> Self:
        """With a random term's levels for its groups. Any that it had must part the rows in the same way."""
        if self.clusters is not None:
            own, given = levels[self.numbers], self.clusters[self.numbers]
            if len({len(np.unique(each)) for each in (own, given, own + 1j * given)}) > 1:
                raise ValueError(
                    f"the levels of {name!r} are this model's groups, since each is fitted whole: leave out "
                    "groups= (--group), and adjust for a coarser grouping as a categorical covariate"
                )
        return replace(self, clusters=levels, n_groupings=1, ranges={})

    def slab(self, first: int, most: int, reach: int) -> Slab:
        """Up to ``most`` rows from place ``first`` on, that lie within ``reach`` rows of X."""
        if self._counted is None:
            return Slab(slice(first, first + min(most, reach)))
        numbers = self._counted[first : first + most]
        return Slab.of(numbers[numbers < numbers[0] + reach])

    def slabs(self, places: np.ndarray | slice, reach: int) -> Iterator[Slab]:
        """The rows at some rising places, or consecutive ones, in slabs of up to ``reach`` rows of X."""
        if self._counted is None and isinstance(places, slice):
            rows = range(len(self))[places]
            return (Slab(slice(start, min(start + reach, rows.stop))) for start in rows[::reach])
        numbers = self.numbers[places]
        cuts = np.searchsorted(numbers, np.arange(reach, len(self.responses), reach))
        return (Slab.of(own) for own in np.split(numbers, cuts) if len(own))
