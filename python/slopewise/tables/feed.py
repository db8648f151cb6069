"""A pipe that stays open, cut into instalments: each is a file of the header and the rows that are due."""

import queue
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from slopewise.tables.files import STANDARD_INPUT, File

SECONDS = 1.0  # between instalments
_FAST = 1 << 20  # bytes in that time, from which a pipe is rather a file than a feed
_CHUNK = 1 << 16


class Feed:
    def __init__(self, pipe: BinaryIO, folder: Path) -> None:
        self._path = folder / "feed"
        self._path.touch()
        self._chunks: queue.Queue[bytes | OSError] = queue.Queue(64)
        # The numbers, in the whole feed, of the lines that were carried over, and of the one after them.
        self._carried, self._next = np.empty(0, dtype=int), 1
        threading.Thread(target=self._listen, args=(pipe,), daemon=True).start()

    def _listen(self, pipe: BinaryIO) -> None:
        try:
            while chunk := pipe.read(_CHUNK):
                self._chunks.put(chunk)
            self._chunks.put(b"")
        except OSError as error:
            self._chunks.put(error)

    @property
    def file(self) -> File:
        return File(STANDARD_INPUT, self._path, line_of=self._line_of)

    def _line_of(self, line: int) -> int:
        n_carried = len(self._carried)
        return int(self._carried[line - 1]) if line <= n_carried else self._next + int(line) - 1 - n_carried

    def instalments(self) -> Iterator[bool]:
        """Adds whole lines to the ``file``, and says each time whether the pipe has closed."""
        rest, has_news = b"", False
        while True:
            due, size = time.monotonic() + SECONDS, 0
            with self._path.open("ab") as file:
                while (left := due - time.monotonic()) > 0:
                    try:
                        chunk = self._chunks.get(timeout=left)
                    except queue.Empty:
                        break
                    if isinstance(chunk, OSError):
                        raise chunk
                    if not chunk:
                        file.write(rest)
                        file.close()
                        yield True
                        return
                    size, end = size + len(chunk), chunk.rfind(b"\n") + 1
                    if end:
                        file.write(rest + chunk[:end])
                    rest, has_news = chunk[end:] if end else rest + chunk, has_news or bool(end)
            if has_news and size < _FAST:
                has_news = False
                yield False

    def keep(self, n_top: int, waiting: np.ndarray) -> None:
        """Forgets all lines but the first ``n_top`` and those that are ``waiting``."""
        wanted, kept, n_lines = {*range(1, n_top + 1), *waiting.tolist()}, {}, 0
        with self._path.open("rb") as file:
            for n_lines, line in enumerate(file, 1):
                if n_lines in wanted:
                    kept[self._line_of(n_lines)] = line
        self._carried, self._next = np.array([*kept]), self._line_of(n_lines + 1)
        self._path.write_bytes(b"".join(kept.values()))
