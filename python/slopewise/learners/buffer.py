"""The rows of a stream that wait to be learned."""

from dataclasses import dataclass
from typing import Self

from slopewise.base.schema import tagged
from slopewise.data.frame import ModelFrame


@tagged("buffer")
@dataclass(eq=False)
class Buffer:
    """The first ``n_rows`` of ``room``. Only those are saved or pickled."""

    room: ModelFrame
    n_rows: int

    @classmethod
    def of(cls, frame: ModelFrame) -> Self:
        return cls(frame, len(frame))

    def __getstate__(self) -> dict[str, object]:
        return {"room": self.frame, "n_rows": self.n_rows}

    @property
    def frame(self) -> ModelFrame:
        return self.room[: self.n_rows]

    def shared(self) -> Self:
        """A buffer with no spare room. It moves its rows before it changes any, so they need no copy yet."""
        return self.of(self.frame)

    def add(self, frame: ModelFrame) -> None:
        self.claim(len(frame), 0)[:] = frame

    def reserve(self, n_more: int) -> None:
        """Leaves room for just so many more rows."""
        room = ModelFrame.empty(self.n_rows + n_more, self.room.n_features, self.room.n_responses)
        if self.n_rows:
            room[: self.n_rows] = self.frame
        self.room = room

    def claim(self, n_rows: int, spare: int) -> ModelFrame:
        """More rows, for the caller to fill. If there is no room, it makes some for ``spare`` others too."""
        if len(self.room) < self.n_rows + n_rows:
            self.reserve(n_rows + spare)
        self.n_rows += n_rows
        return self.room[self.n_rows - n_rows : self.n_rows]

    def drop(self, n_rows: int) -> None:
        """Forgets the oldest rows."""
        left = self.n_rows - n_rows
        if left:
            self.room[:left] = self.room[n_rows : self.n_rows]
        self.n_rows = left
