"""The short way into a buffer, for a few plain rows that nothing else has to happen for."""

from operator import gt

import numpy as np

from slopewise import _core
from slopewise.base.limits import MAX_MAGNITUDE
from slopewise.data.frame import Slab
from slopewise.data.sources import ArraySource
from slopewise.learners.buffer import Buffer
from slopewise.terms.design import Design


class Shortcut:
    """Writes rows of weight one, with one response, until the buffer has ``limit`` rows."""

    def __init__(
        self, buffer: Buffer, design: Design, bounds: list[float], limit: int, n_columns: int
    ) -> None:
        self.buffer, self.design, self.bounds, self.limit = buffer, design, bounds, limit
        self.largest = min(bounds[-1], MAX_MAGNITUDE)
        if len(buffer.room) < limit:
            buffer.reserve(limit - buffer.n_rows)
        spare = buffer.room[buffer.n_rows : limit]
        spare.make_ordinary()
        spare.features[:, 0] = design.intercept
        self.features, self.response = buffer.room.features[:, 1:], buffer.room.response
        self.projector = design.terms[0].projector_of(n_columns) if len(design.terms) == 1 else None

    def take(self, X: np.ndarray, responses: np.ndarray | list[float], largest: float) -> bool:
        """Says whether it took the rows. If not, nothing has changed."""
        start = self.buffer.n_rows
        stop = start + len(responses)
        if stop > self.limit or not largest <= self.largest:
            return False
        try:
            if self.projector:
                peaks = _core.fill_frame(self.features[start:stop], [(X, self.projector)], 1)
            else:
                blocks = self.design.term_blocks(ArraySource(X, mixed=True), Slab(slice(0, len(X))), 1)
                peaks = _core.fill_frame(self.features[start:stop], blocks, 1)
        except (TypeError, ValueError):
            return False  # the long way says what is wrong, or learns the new level
        if any(map(gt, peaks, self.bounds)):
            return False
        self.response[start:stop] = responses
        self.buffer.n_rows = stop
        return True
