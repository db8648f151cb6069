"""The short way into a buffer, for a few plain rows that nothing else has to happen for."""

import numpy as np

from slopewise import _core
from slopewise.data.frame import Slab
from slopewise.data.sources import ArraySource
from slopewise.learners.buffer import Buffer
from slopewise.terms.design import Design

# The readings that each term may have, if the core sees them as they are.
Ranges = list[tuple[float, float]]


class Shortcut:
    """Writes rows of weight one, with one response and no gaps, until the buffer has ``limit`` rows."""

    def __init__(self, buffer: Buffer, design: Design, limit: int, n_columns: int) -> None:
        self.buffer, self.design, self.limit = buffer, design, limit
        if len(buffer.room) < limit:
            buffer.reserve(limit - buffer.n_rows)
        spare = buffer.room[buffer.n_rows : limit]
        spare.make_ordinary()
        spare.features[:, 0] = design.intercept
        self.features, self.response = buffer.room.features[:, 1:], buffer.room.response
        self.growing = [term for term in design.terms if term.has_range]
        self.projector = design.terms[0].projector_of(n_columns) if len(design.terms) == 1 else None

    def take(self, X: np.ndarray, responses: np.ndarray | list[float], ranges: Ranges) -> bool:
        """Says whether it took the rows. If not, nothing has changed."""
        start = self.buffer.n_rows
        stop = start + len(responses)
        if stop > self.limit:
            return False
        try:
            if self.projector:
                surveys = _core.fill_frame(self.features[start:stop], [(X, self.projector)], 1, True)
            else:
                source, slab = ArraySource(X, mixed=True), Slab(slice(0, len(X)))
                if any(term.widened(source, slab) is not term for term in self.growing):
                    return False
                blocks = self.design.term_blocks(source, slab, 1)
                if any(block.survey and block.survey.gappy for block in blocks):
                    return False
                surveys = _core.fill_frame(self.features[start:stop], blocks, 1, True)
        except (TypeError, ValueError):
            return False  # the long way says what is wrong, or learns the new level
        for (low, high, n_gappy, _, _), (lowest, highest) in zip(surveys, ranges, strict=False):
            if n_gappy or low < lowest or high > highest:
                return False
        self.response[start:stop] = responses
        self.buffer.n_rows = stop
        return True
