"""A table of any format, read in batches of numbers and text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from slopewise.tables.cells import Decimal, Dialect, Place, decimal_mark, to_numbers, to_text
from slopewise.tables.names import Header
from slopewise.tables.remarks import Remarks

SAMPLE_ROWS = 1000
_SUMMED_COLUMNS = 8

Progress = Callable[[float], None]
"""Is told what share of a table has been read."""


class Marks(NamedTuple):
    """Which rows a model has learned, and the ``entries`` of some rows: a table, a line and a digest for
    each of the lines that they came from.
    """

    are_old: np.ndarray
    entries: Callable[[np.ndarray], np.ndarray]

    def taking(self, rows: np.ndarray) -> "Marks":
        return Marks(self.are_old[rows], lambda own: self.entries(rows[own]))


@dataclass(frozen=True)
class Rows:
    """Consecutive rows: ``numbers`` is (n, k) with NaN for missing, and ``text`` holds columns by name."""

    numbers: np.ndarray
    text: dict[str, pa.Array]
    lines: np.ndarray
    place: Place
    marks: Marks | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def taking(self, chosen: np.ndarray) -> "Rows":
        """Those rows of a mask."""
        if chosen.all():
            return self
        kept = np.flatnonzero(chosen)
        text = {name: column.take(kept) for name, column in self.text.items()}
        marks = self.marks and self.marks.taking(kept)
        return Rows(self.numbers[kept], text, self.lines[kept], lambda row: self.place(int(kept[row])), marks)


def joined(batches: Sequence[Rows]) -> Rows:
    starts = np.cumsum([0, *map(len, batches)])
    places = [own.place for own in batches]

    marks = [own.marks for own in batches if own.marks]

    def batch_of(row: int) -> int:
        return int(np.searchsorted(starts, row, side="right")) - 1

    def place(row: int) -> str:
        return places[batch_of(row)](row - starts[batch_of(row)])

    def entries(rows: np.ndarray) -> np.ndarray:
        return np.vstack(
            [marks[batch_of(row)].entries(np.array([row - starts[batch_of(row)]])) for row in rows]
        )

    text = {name: pa.concat_arrays([own.text[name] for own in batches]) for name in batches[0].text}
    return Rows(
        np.concatenate([own.numbers for own in batches]),
        text,
        np.concatenate([own.lines for own in batches]),
        place,
        Marks(np.concatenate([own.are_old for own in marks]), entries) if marks else None,
    )


@dataclass(frozen=True)
class Request:
    """The columns to read, by index, and how to read their numbers."""

    numbers: Sequence[int]
    text: dict[str, int]
    decimal: Decimal
    remarks: Remarks

    @property
    def columns(self) -> list[int]:
        return list(dict.fromkeys([*self.numbers, *self.text.values()]))


class Table(ABC):
    """One file or frame. Batches come in the table's own order."""

    header: Header
    dialect: Dialect
    separator: str | None = None
    sample_name: str | None = None
    """The column of names that a table has gained, if its samples were files or columns."""

    open_line: int | None = None
    """The last line, once it has been read, if it has no line end."""

    @abstractmethod
    def sample(self, columns: Sequence[int]) -> Iterable[str]:
        """The cells of the first rows in some columns, as trimmed text."""

    @abstractmethod
    def read(
        self, numbers: Sequence[int], text: Sequence[str], progress: Progress, remarks: Remarks
    ) -> Iterator[Rows]:
        """Batches of the given columns, none of them empty."""

    def account(self, remarks: Remarks) -> None:
        """Says what can be said only once all the tables of a reading have been read."""
        return None

    @property
    def place(self) -> Place:
        """Names a line for a message. It does not keep the table alive."""
        name = self.header.table
        return lambda line: f"{name}, row {line}"

    def _rows(self, numbers: np.ndarray, text: dict[str, pa.Array], lines: np.ndarray) -> Rows:
        for code in self.dialect.missing:
            # A code such as -999.9 is also missing where it is stored as a number, of either precision.
            with suppress(ValueError), np.errstate(over="ignore"):
                value = float(code.replace(",", ".").replace("\u2212", "-"))
                is_code = numbers == value
                if float(np.float32(value)) != value:
                    is_code |= numbers.astype(np.float32) == np.float32(value)
                numbers = np.where(is_code, np.nan, numbers)
        place = self.place
        return Rows(
            numbers, {name: to_text(own) for name, own in text.items()}, lines, lambda row: place(lines[row])
        )


Watched = tuple[Table, Progress]


class StoredTable(Table):
    """A table whose cells are read as they stand."""

    @abstractmethod
    def _batches(self, request: Request, progress: Progress) -> Iterator[Rows]: ...

    def read(
        self, numbers: Sequence[int], text: Sequence[str], progress: Progress, remarks: Remarks
    ) -> Iterator[Rows]:
        given = self.dialect.decimal
        decimal = (
            Decimal(given, True)
            if given
            else decimal_mark(self.header.table, self.sample(numbers), self.separator)
        )
        request = Request(numbers, {name: self.header.column(name) for name in text}, decimal, remarks)
        return _without_sums(filter(len, self._batches(request, progress)), remarks)

    def _convert(self, batch: pa.RecordBatch, lines: np.ndarray, request: Request) -> Rows:
        """Rows from a batch that holds ``request.columns`` in any types."""
        slots = {column: slot for slot, column in enumerate(request.columns)}
        chosen = batch.select([slots[column] for column in request.numbers])
        if request.numbers and set(chosen.schema.types) != {pa.float64()}:
            names, place = self.header.names, self.place
            converted = [
                to_numbers(cells, request.decimal, self.dialect, names[column], lambda row: place(lines[row]))
                for cells, column in zip(chosen.columns, request.numbers, strict=True)
            ]
            chosen = pa.record_batch(converted, names=chosen.schema.names)
        numbers = np.empty((len(batch), 0))
        if request.numbers:
            numbers = chosen.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        text = {name: batch.column(slots[column]) for name, column in request.text.items()}
        return self._rows(numbers, text, lines)


def _without_sums(batches: Iterator[Rows], remarks: Remarks) -> Iterator[Rows]:
    """A last row that is the sum of the others is one of totals, though no label says so."""
    held, sums, n_rows = None, np.zeros(1), 0
    for rows in batches:
        if held:
            yield held
        held, n_rows = rows, n_rows + len(rows)
        with np.errstate(all="ignore"):
            sums = sums + np.nansum(rows.numbers[:, :_SUMMED_COLUMNS], axis=0)
    if held:
        last = held.numbers[-1, :_SUMMED_COLUMNS]
        # In columns that were centred every row is minus the sum of the others, but never plus.
        if n_rows > 5 and len(np.unique(last[last != 0])) > 2 and np.allclose(sums / 2, last, 1e-6, 0):
            remarks.doubt(f"{held.place(len(held) - 1)} is the sum of the other rows, and was left out.")
            held = held.taking(np.arange(len(held)) < len(held) - 1)
    if held:
        yield held
