"""A table of any format, read in batches of numbers and text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from slopewise.tables.cells import Dialect, Place, decimal_mark, to_numbers, to_text
from slopewise.tables.names import Header

SAMPLE_ROWS = 1000
_BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class Rows:
    """Consecutive rows: ``numbers`` is (n, k) with NaN for missing, and ``text`` holds columns by name."""

    numbers: np.ndarray
    text: dict[str, pa.Array]
    lines: np.ndarray
    place: Place

    def __len__(self) -> int:
        return len(self.lines)


@dataclass(frozen=True)
class Request:
    """The columns to read, by index, and how to read their numbers."""

    numbers: Sequence[int]
    text: dict[str, int]
    decimal: str

    @property
    def columns(self) -> list[int]:
        return list(dict.fromkeys([*self.numbers, *self.text.values()]))


class Table(ABC):
    """One file or frame. Batches come in the table's own order."""

    header: Header
    dialect: Dialect
    separator: str | None = None
    unit = "row"

    @abstractmethod
    def sample(self, columns: Sequence[int]) -> Iterable[str]:
        """The cells of the first rows in some columns, as trimmed text."""

    @abstractmethod
    def _batches(self, request: Request, progress: Callable[[float], None]) -> Iterator[Rows]: ...

    def read(
        self, numbers: Sequence[int], text: Sequence[str], progress: Callable[[float], None]
    ) -> Iterator[Rows]:
        """Batches of the given columns. ``progress`` is told what share of the table has been read."""
        decimal = self.dialect.decimal or decimal_mark(
            self.header.table, self.sample(numbers), self.separator
        )
        request = Request(numbers, {name: self.header.column(name) for name in text}, decimal)
        return (rows for rows in self._batches(request, progress) if len(rows))

    @property
    def place(self) -> str:
        """What stands before a line's number in a message."""
        return f"{self.header.table}, {self.unit}"

    def _convert(self, batch: pa.RecordBatch, lines: np.ndarray, request: Request) -> Rows:
        """Rows from a batch that holds ``request.columns`` in any types."""
        place = self._places(lines)
        slots = {column: slot for slot, column in enumerate(request.columns)}
        chosen = batch.select([slots[column] for column in request.numbers])
        if request.numbers and set(chosen.schema.types) != {pa.float64()}:
            converted = [
                to_numbers(cells, request.decimal, self.dialect, self.header.names[column], place)
                for cells, column in zip(chosen.columns, request.numbers, strict=True)
            ]
            chosen = pa.record_batch(converted, names=chosen.schema.names)
        numbers = np.empty((len(batch), 0))
        if request.numbers:
            numbers = chosen.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        text = {name: batch.column(slots[column]) for name, column in request.text.items()}
        return self._rows(numbers, text, lines)

    def _places(self, lines: np.ndarray) -> Place:
        return lambda row: f"{self.place} {lines[row]}"

    def _rows(self, numbers: np.ndarray, text: dict[str, pa.Array], lines: np.ndarray) -> Rows:
        for code in self.dialect.missing:
            # A code such as -999 is also missing where it is stored as a number, or written -999.0.
            with suppress(ValueError):
                numbers = np.where(numbers == float(code.replace(",", ".")), np.nan, numbers)
        return Rows(
            numbers, {name: to_text(cells) for name, cells in text.items()}, lines, self._places(lines)
        )


class TypedTable(Table):
    """A table whose columns have types already: Arrow data in memory, or a Parquet file."""

    def __init__(self, name: str, source: pa.Table | Path, dialect: Dialect, first_row: int = 1) -> None:
        self.dialect = dialect
        self._first_row = first_row
        self._source = source
        if isinstance(source, Path):
            from pyarrow.parquet import ParquetFile

            self._open = lambda: ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
            with self._open() as file:
                schema, self._length = file.schema_arrow, file.metadata.num_rows
        else:
            schema, self._length = source.schema, source.num_rows
        self._names, self._types = schema.names, schema.types
        self.header = Header(name, self._names)

    def sample(self, columns: Sequence[int]) -> Iterable[str]:
        for cells in next(self._scan(columns[:100], SAMPLE_ROWS), pa.table({})).columns:
            yield from to_text(cells).drop_null().to_pylist()

    def _batches(self, request: Request, progress: Callable[[float], None]) -> Iterator[Rows]:
        done = 0
        for batch in self._scan(request.columns, max(64, _BATCH_CELLS // len(request.columns))):
            yield self._convert(batch, self._first_row + done + np.arange(len(batch)), request)
            done += len(batch)
            progress(done / max(self._length, 1))

    def _scan(self, columns: Sequence[int], size: int) -> Iterator[pa.RecordBatch]:
        for column in columns:
            if pa.types.is_nested(kind := self._types[column]):
                name = self._names[column]
                raise ValueError(f"{self.header.table}: column {name!r} holds {kind}, not one value a row")
        if isinstance(self._source, Path):
            names = [self._names[column] for column in columns]
            with self._open() as file:
                yield from (batch.select(names) for batch in file.iter_batches(size, columns=names))
        else:
            yield from self._source.select(columns).to_batches(size)
