"""Text tables: finding the header, then parsing blocks of lines on several threads.

Arrow parses each block, by a shortcut if it is plain. A block that it refuses, or that has blank or
multi-line rows, is parsed again row by row, which either copes or names the line at fault.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
from bs4 import UnicodeDammit

from slopewise.tables.cells import Dialect
from slopewise.tables.names import Header, fold, split_position
from slopewise.tables.plain import parse_plain
from slopewise.tables.table import SAMPLE_ROWS, Request, Rows, Table

BLOCK_BYTES = 4 << 20
_SEPARATORS = (",", ";", "\t", "|")
_TITLE_ROWS = 200
_LONGEST_NAME = 300
_SAMPLE_CELLS = 50_000
_TOTAL = re.compile(rb"[\s\",;|]*((?:grand )?totals?|sum|average|mean):?[ \"]*[,;\t|]", re.IGNORECASE)

# A block's line numbers, and its bytes in UTF-8.
Block = tuple[range, bytes]
# The names and the positions that a header should hold.
Expected = Iterable[str | float]


class DelimitedTable(Table):
    """A CSV or TSV file. The header is the early row that holds most of the ``expected`` names."""

    unit = "line"
    separator: str

    def __init__(self, name: str, source: Path | bytes, dialect: Dialect, expected: Expected) -> None:
        self.dialect = dialect
        self._name = name
        self._source = source
        self._block_bytes = BLOCK_BYTES
        with self._open("utf-8") as (stream, _):
            start = stream.read(BLOCK_BYTES)
        if not start:
            raise ValueError(f"{name} is empty")
        while start[-1:] >= b"\x80":  # Ends the sample between characters.
            start = start[:-2]
        self._encoding = (
            dialect.encoding or UnicodeDammit(start, user_encodings=["utf-8", "cp1252"]).original_encoding
        ) or "utf-8"

        lines: list[str] = []
        for _, block in self._blocks(skip=0):
            lines += [line.decode(errors="replace") for line in block.splitlines(keepends=True)]
            if len(lines) > 10:
                break
        self.separator, self._skip, names = _find_header(name, lines, dialect.separator, expected)
        self.header = Header(name, names)
        self._named = max(index + 1 for index, column in enumerate(self.header.names) if column)
        body = (row for _, row in _records(lines[self._skip :], self.separator))
        self._sample = list(islice(body, min(SAMPLE_ROWS, 2 + _SAMPLE_CELLS // len(names))))
        self._width = max(self._named, len(self._sample[0]) if self._sample else 0)
        # Very wide tables need larger blocks, or the cost of each column outweighs the parsing.
        self._block_bytes = BLOCK_BYTES * min(1 + self._width // 2000, 3)

    def sample(self, columns: Sequence[int]) -> Iterable[str]:
        return (row[column].strip() for row in self._sample for column in columns if column < len(row))

    def _batches(self, request: Request, progress: Callable[[float], None]) -> Iterator[Rows]:
        options = self._arrow_options(request)

        # A file that is not plain in one block is seldom plain in the next.
        plain = self._width <= len(self.header.names)

        def parse(block: Block) -> Rows:
            nonlocal plain
            span, data = block
            if plain and (cells := parse_plain(data, self.separator, (len(span), self._width), request)):
                return self._rows(*cells, np.arange(span.start, span.stop))
            plain = False
            batch, lines = self._parse_regular(block, options) or self._parse_by_row(block, request)
            return self._convert(batch, lines, request)

        workers = min(pa.cpu_count(), 4)
        pending: deque[Future[Rows]] = deque()
        last = (range(0), b"")
        with ThreadPoolExecutor(workers) as pool:
            for block in self._blocks(self._skip, progress):
                pending.append(pool.submit(parse, block))
                last = block
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        self._refuse_totals(last)

    @contextmanager
    def _open(self, encoding: str) -> Iterator[tuple[BinaryIO, Callable[[], float]]]:
        """The table as UTF-8, and a function for the share of it that has been read."""
        source = self._source
        with pa.OSFile(str(source)) if isinstance(source, Path) else pa.BufferReader(source) as file:
            gzipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            size = max(file.size(), 1)
            stream = pa.CompressedInputStream(file, "gzip") if gzipped else file
            try:
                yield pa.transcoding_input_stream(stream, encoding, "utf-8"), lambda: file.tell() / size
            except UnicodeError as error:
                raise ValueError(f"{self._name} is not {encoding} text; give its --encoding") from error
            except OSError as error:
                raise ValueError(f"{self._name} cannot be read to its end: {error}") from error

    def _blocks(self, skip: int, progress: Callable[[float], None] = lambda _: None) -> Iterator[Block]:
        """Whole rows from the line after ``skip`` on."""
        line = 1
        with self._open(self._encoding) as (stream, share):
            for block in filter(None, _cut(stream, self._block_bytes)):
                if line == 1:
                    block = block.removeprefix(b"\xef\xbb\xbf")
                if line <= skip:
                    lines = block.splitlines(keepends=True)
                    dropped = min(len(lines), skip + 1 - line)
                    line, block = line + dropped, b"".join(lines[dropped:])
                if block:
                    span = range(line, line + _count_lines(block))
                    yield span, block
                    line = span.stop
                progress(share())

    def _arrow_options(self, request: Request) -> tuple[pa.csv.ParseOptions, pa.csv.ConvertOptions]:
        types = {column: pa.float64() for column in request.numbers}
        types |= {column: pa.string() for column in request.text.values()}
        # Cells beyond the header, which a trailing separator makes, must be empty.
        types |= {column: pa.null() for column in range(len(self.header.names), self._width)}
        return (
            pa.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
            pa.csv.ConvertOptions(
                column_types={str(column): kind for column, kind in types.items()},
                include_columns=[str(column) for column in types],
                null_values=self.dialect.blanks,
                decimal_point=request.decimal,
            ),
        )

    def _parse_regular(
        self, block: Block, options: tuple[pa.csv.ParseOptions, pa.csv.ConvertOptions]
    ) -> tuple[pa.RecordBatch, np.ndarray] | None:
        """The block parsed by Arrow, or None unless each line is a well-formed row with a value in it."""
        span, data = block
        if b'"' in data and (b' "' in data or data.count(b'"') % 2):
            return None
        names = [str(column) for column in range(self._width)]
        layout = pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
        try:
            table = pa.csv.read_csv(pa.py_buffer(data), layout, *options)
        except pa.ArrowInvalid:
            return None
        batch = table.combine_chunks().to_batches()[0]
        if len(batch) != len(span) or _has_blank_row(batch):
            return None
        return batch, np.arange(span.start, span.stop)

    def _parse_by_row(self, block: Block, request: Request) -> tuple[pa.RecordBatch, np.ndarray]:
        first, data = block[0].start, block[1]
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            line = first + _count_lines(data[: error.start + 1]) - 1
            raise ValueError(f"{self.place} {line} is not UTF-8 text; give the file's --encoding") from error
        if '" ' in text:
            text = re.sub(rf'" +(?=[{re.escape(self.separator)}\r\n]|$)', '"', text)
        rows, lines = [], []
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        line = first
        try:
            for row in reader:
                if any(map(str.strip, row)) and not self._is_header(row):
                    if len(row) < self._named or any(map(str.strip, row[len(self.header.names) :])):
                        raise ValueError(
                            f"{self.place} {line} has {len(row)} cell{'s' * (len(row) > 1)} "
                            f"where the header has {self._named}, and begins {row[0][:40]!r}; "
                            "correct or remove it"
                        )
                    rows.append(row)
                    lines.append(line)
                line = first + reader.line_num
        except csv.Error as error:
            raise ValueError(f"{self.place} {line} has a quote out of place ({error})") from error
        columns = [pa.array([row[column] for row in rows], pa.string()) for column in request.columns]
        return pa.record_batch(columns, names=list(map(str, request.columns))), np.array(lines, dtype=int)

    def _is_header(self, row: list[str]) -> bool:
        """Files that were joined end to end repeat their header."""
        names = self.header.names
        return len(row) == len(names) and all(
            cell.strip('\ufeff" ') == name for cell, name in zip(row, names, strict=True)
        )

    def _refuse_totals(self, last: Block) -> None:
        span, data = last
        lines = data.rstrip(b' \t\r\n,;|"').splitlines()
        if lines and (total := _TOTAL.match(lines[-1])) and data.count(total[1]) == 1:
            raise ValueError(
                f"{self.place} {span.start + len(lines) - 1} is a summary of the other rows "
                f"({total[1].decode()!r}), not a curve; remove it"
            )


def _cut(stream: BinaryIO, size: int) -> Iterator[bytes]:
    """Blocks of about ``size`` bytes that end where a row ends. Some may be empty."""
    held = rest = b""
    while more := stream.read(size):
        # A final carriage return may be half of a line end.
        end = (more.rfind(b"\n") + 1) or (more.rfind(b"\r", 0, -1) + 1)
        block = b"".join((rest, memoryview(more)[:end])) if end else b""
        # An odd number of quotes means a line break within a cell, or a stray quote that may never close.
        if not end or (b'"' in block and block.count(b'"') % 2 and len(block) < 8 * size):
            rest += more
        else:
            yield held
            held, rest = block, more[end:]
    yield held + rest


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    ends = np.count_nonzero(codes == ord("\n"))
    if b"\r" in data:
        ends += np.count_nonzero(codes[np.flatnonzero(codes[:-1] == ord("\r")) + 1] != ord("\n"))
    return int(ends) + (not data.endswith(b"\n"))


def _has_blank_row(batch: pa.RecordBatch) -> bool:
    blank = np.ones(len(batch), dtype=bool)
    for index in range(batch.num_columns):
        cells = batch.column(index)
        if cells.type == pa.string():
            empty = pa.compute.equal(pa.compute.utf8_trim_whitespace(cells), "")
        else:
            empty = cells.is_null()
        blank &= empty.to_numpy(zero_copy_only=False)
        if not blank.any():
            return False
    return True


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each with its last line's number, as far as they can be parsed."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
    except csv.Error:
        return


def _find_header(
    table: str, lines: list[str], separator: str | None, expected: Expected
) -> tuple[str, int, list[str]]:
    """The separator, the number of lines up to the header's end, and the header's cells."""
    wanted = {fold(name) if isinstance(name, str) else name for name in expected} - {""}
    best: tuple[tuple[int, int], str, int, list[str]] | None = None
    for candidate in [separator] if separator else _SEPARATORS:
        cells = 0
        for line, row in islice(_records(lines, candidate), _TITLE_ROWS):
            score = _header_score(row, wanted)
            if best is None or score > best[0]:
                best = (score, candidate, line, row)
            if (cells := cells + len(row)) > _SAMPLE_CELLS // 10:
                break
    if best is None:
        raise ValueError(f"{table} is empty")
    if not best[0][0] and "\0" in "".join(lines[:_TITLE_ROWS]):
        raise ValueError(f"{table} is not CSV, Parquet or a workbook; if it is text, give its --encoding")
    if len(best[3]) == 1:
        raise ValueError(
            f"{table} has one column, {best[3][0][:60]!r}; if it is a table, give its --separator"
        )
    return best[1:]


def _header_score(row: list[str], wanted: set[str | float]) -> tuple[int, int]:
    """How many of the wanted names a row holds; then how many positions, or failing any, words."""
    short = [cell for cell in row if len(cell) <= _LONGEST_NAME]
    points = [point for cell in short if (point := split_position(cell))]
    names = {*map(fold, short), *(fold(curve) for curve, _ in points), *(position for _, position in points)}
    # Positions run one way, which tells a header of bare numbers from a title.
    steps = np.diff([position for _, position in points])
    ordered = len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())
    if found := len(names & wanted):
        return found, sum(map(bool, row))
    return 0, sum(cell.strip()[:1].isalpha() for cell in row) + ordered * len(points)
