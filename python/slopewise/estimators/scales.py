"""The scales on which rows are screened: each curve, each numeric covariate, and each response."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from slopewise.data.chunks import Chunk
from slopewise.data.frame import Slab
from slopewise.data.sources import Columns, Source, as_slice
from slopewise.terms.base import Readings
from slopewise.terms.design import Design


@dataclass(frozen=True, eq=False)
class Scales:
    """The terms' ``readings`` come first, and then so many of the responses."""

    design: Design
    n_responses: int

    @cached_property
    def _readings(self) -> list[tuple[str, Readings, bool]]:
        terms = self.design.terms
        return [(own.title, own, term.is_projected_raw) for term in terms for own in term.readings]

    def __len__(self) -> int:
        return len(self._readings) + self.n_responses

    def title(self, scale: int) -> str:
        return repr(self._readings[scale][0]) if scale < len(self._readings) else "y"

    @cached_property
    def unsurveyed(self) -> list[tuple[int, Columns]]:
        """The scales in X whose range the core does not tell."""
        return [
            (scale, as_slice(own.columns))
            for scale, (_, own, is_raw) in enumerate(self._readings)
            if not is_raw
        ]

    @cached_property
    def of_terms(self) -> list[int | None]:
        """For each term, the scale whose range the core tells."""
        titles = [title if is_raw else None for title, _, is_raw in self._readings]
        return [titles.index(term.name) if term.is_projected_raw else None for term in self.design.terms]

    def _values(self, chunk: Chunk, slab: Slab, scale: int) -> np.ndarray:
        if (response := scale - len(self._readings)) >= 0:
            return slab.keep(chunk.responses[slab.rows, response, None])
        return self._readings[scale][1].of(chunk.source, slab)

    def extremes(self, chunk: Chunk, scales: list[int], places: slice = slice(None)) -> np.ndarray:
        """The lowest and the highest finite readings, of shape (2, n_rows, n_scales)."""
        pieces = [np.empty((2, 0, len(scales)))]
        for slab in chunk.slabs(places, self.design.slab_rows):
            pieces.append(piece := np.empty((2, slab.n_rows, len(scales))))
            for place, scale in enumerate(scales):
                values = self._values(chunk, slab, scale)
                piece[:, :, place] = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        found = np.concatenate(pieces, axis=1)
        found[:, ~np.isfinite(found).all(0)] = np.nan
        return found

    def _range(self, chunk: Chunk, scale: int) -> tuple[float, float]:
        low = high = np.nan
        for slab in chunk.slabs(slice(None), 8 * self.design.slab_rows):
            values = self._values(chunk, slab, scale)
            low, high = np.fmin.reduce(values, None, initial=low), np.fmax.reduce(values, None, initial=high)
        return low, high

    def ranges(self, chunk: Chunk) -> list[tuple[float, float]]:
        """Of all the chunk's rows, on each scale. What learning has noted is not read again."""
        noted = [chunk.ranges.get(title) if is_raw else None for title, _, is_raw in self._readings]
        return [
            own or self._range(chunk, scale) for scale, own in enumerate(noted + [None] * self.n_responses)
        ]

    def only_codes(self, chunk: Chunk, plain: Source) -> np.ndarray:
        """Which rows of X have a curve or covariate that only declared codes have left without a reading."""
        found = np.zeros(len(chunk.responses), dtype=bool)
        for slab in chunk.slabs(slice(None), self.design.slab_rows):
            for _, own, _ in self._readings:
                is_empty = np.isnan(own.of(chunk.source, Slab(slab.rows))).all(1)
                if is_empty.any():
                    found[slab.rows] |= is_empty & ~np.isnan(own.of(plain, Slab(slab.rows))).all(1)
        return found


scales_of = lru_cache(maxsize=16)(Scales)
