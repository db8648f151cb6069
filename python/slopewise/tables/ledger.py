"""Which rows of which files a model has learned, so that a log that has grown gives only its new ones."""

import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import PurePath

import numpy as np

from slopewise.base.schema import tagged
from slopewise.tables.remarks import Remarks
from slopewise.tables.table import Marks, Rows, Table

_OPENING = 16  # rows by which a file is known again
_MOST_UNANSWERED = 2000
_ODD = np.uint64(0x9E3779B97F4A7C15)


@tagged("table.learned")
@dataclass(frozen=True)
class Learned:
    """A file up to its ``last_line``, but for the ``waiting`` lines, which may yet change.

    ``opening`` has a digest of each first row's readings, and ``digest`` one of all that was learned.
    ``n_unanswered`` of the curves that wait were counted as skipped, for want of a response.
    """

    name: str
    opening: tuple[int, ...] = ()
    last_line: int = -1
    digest: int = 0
    waiting: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    n_unanswered: int = 0
    ends_its_line: bool = True


def _mixed(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> np.uint64(31))) * _ODD
    return bits ^ (bits >> np.uint64(29))


def _digests(rows: Rows, columns: slice | list[int], text: Sequence[str]) -> np.ndarray:
    bits = rows.numbers[:, columns].view(np.uint64)
    factors = _mixed(np.arange(1, bits.shape[1] + 1, dtype=np.uint64) * _ODD) | np.uint64(1)
    # Round numbers differ in their high bits alone, most of which a product would lose.
    digests = np.einsum("nk,k->n", bits.byteswap(), factors)
    for name in sorted(text):
        coded = rows.text[name].fill_null("").dictionary_encode()
        labels = np.array([zlib.crc32(own.encode()) for own in coded.dictionary.to_pylist()], np.uint64)
        digests = _mixed(digests) + labels[coded.indices.to_numpy()]
    return _mixed(digests)


def _combined(digests: np.ndarray) -> int:
    return int(np.bitwise_xor.reduce(digests))


class Ledger:
    """Of one command. Files are numbered as they come, and each may be gone through more than once.

    If it ``holds_back``, what is still being written is left for an update. If it ``rereads``, nothing is
    taken to have been learned.
    """

    is_live = False
    """Whether more rows are sure to follow, as they are in a feed."""
    is_in_turn = True
    """Whether a feed's first curves have come one after another, so that they can be learned so."""
    is_for_testing = False
    """Whether learned rows are only to be pointed out."""

    def __init__(self, known: Sequence[Learned], is_update: bool, holds_back: bool, rereads: bool) -> None:
        self.is_update, self.holds_back, self._rereads = is_update, holds_back, rereads
        self._known = list(known)
        self._by_row = {digest: own for own in known for digest in own.opening}
        self.restart()

    def restart(self) -> None:
        self._read: list[Learned] = []
        self._first_rows: dict[int, Learned] = {}
        self.continued: list[Learned] = []
        self.incomplete = np.empty((0, 3), dtype=int)
        self.n_incomplete = 0
        self.forget_unanswered()

    def forget_unanswered(self) -> None:
        self._unanswered: deque[np.ndarray] = deque(maxlen=_MOST_UNANSWERED)

    @property
    def n_unanswered(self) -> int:
        return len(self._unanswered)

    def _beginning_as(self, opening: list[int], files: dict[int, Learned]) -> Learned | None:
        candidates = (files[digest] for digest in opening if digest in files and not self._rereads)
        seen = set(opening)
        return next((own for own in candidates if 2 * len(seen & {*own.opening}) > len({*own.opening})), None)

    def marked(
        self,
        table: Table,
        batches: Iterator[Rows],
        readings: list[int],
        keys: Sequence[str],
        remarks: Remarks,
    ) -> Iterator[Rows]:
        """A table's rows with their marks. It is known by the columns of ``readings``, and its ``keys``."""
        name, number, first, opening = table.header.table, len(self._read), [], []
        for rows in batches:
            first.append(rows)
            opening += _digests(rows.taking(np.arange(len(rows)) < 4 * _OPENING), readings, keys).tolist()
            if len(opening) >= 4 * _OPENING:
                break
        if not self.is_for_testing and (twin := self._beginning_as(opening, self._first_rows)):
            raise ValueError(
                f"{name} starts as {twin.name} does; give one of them, or --reread to count rows twice"
            )
        found = self._beginning_as(opening, self._by_row)
        if found and self.is_for_testing:
            remarks.doubt(
                f"{name} starts as {found.name} does, which the model has learned; so it is no fair test."
            )
            found = None
        before = found or Learned(name)
        self.continued += [found] if found else []
        digest, old_digest, last_line = 0, 0, -1
        for rows in chain(first, batches):
            is_open = (rows.lines == table.open_line) & (rows.lines > before.last_line)
            if found and found.ends_its_line and self.holds_back and is_open.any():
                remarks.note(f"{rows.place(len(rows) - 1)} has no line end yet, and waits for an update.")
                if not (rows := rows.taking(~is_open)):
                    continue
            digests = _mixed(
                _digests(rows, slice(None), list(rows.text)) + rows.lines.astype(np.uint64) * _ODD
            )
            are_old = (rows.lines <= before.last_line) & ~np.isin(rows.lines, before.waiting)
            digest, old_digest = digest ^ _combined(digests), old_digest ^ _combined(digests[are_old])
            last_line = int(rows.lines[-1])
            entries = np.column_stack([np.full(len(rows), number), rows.lines, digests.view(np.int64)])
            yield replace(rows, marks=Marks(are_old, entries.__getitem__))
        if old_digest != before.digest:
            raise ValueError(
                f"{name} starts as {before.name} did when the model learned it, but differs within that "
                "part; fit the model again, or give --reread to count all its rows as new"
            )
        ends_its_line = last_line != table.open_line
        read = Learned(
            PurePath(name).name, tuple(opening[:_OPENING]), last_line, digest, ends_its_line=ends_its_line
        )
        self._read.append(read)
        self._first_rows |= dict.fromkeys(read.opening, read)

    def fresh(self, curves: Rows, are_unanswered: np.ndarray) -> Rows:
        """Those that the model has not had. One that has no response yet may get it later."""
        assert curves.marks
        are_new = ~curves.marks.are_old
        for row in np.flatnonzero(are_new & are_unanswered)[-_MOST_UNANSWERED:]:
            self._unanswered.append(curves.marks.entries(np.array([row])))
        return curves.taking(are_new)

    def files(self) -> list[Learned]:
        """What the model knows once it has learned this command's curves."""
        entries = np.vstack([self.incomplete, *self._unanswered])
        counts = np.bincount([own[0, 0] for own in self._unanswered], minlength=len(self._read))
        files = [own for own in self._known if not any(own is other for other in self.continued)]
        for number, own in enumerate(self._read):
            _, lines, digests = entries[entries[:, 0] == number].T
            digest = own.digest ^ _combined(digests.astype(np.int64).view(np.uint64))
            files.append(
                replace(own, digest=digest, waiting=np.sort(lines), n_unanswered=int(counts[number]))
            )
        return files
