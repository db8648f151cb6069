"""Text tables, parsed in blocks of lines on several threads.

Arrow reads a block's numbers at once. If it cannot, it reads the cells as text, and we then either cope or
name the line at fault.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from slopewise.tables import margins
from slopewise.tables.cells import Dialect, Place
from slopewise.tables.margins import Expected, Line, Top
from slopewise.tables.splitting import Cells, count_lines, cut, parse, split, split_rows
from slopewise.tables.table import SAMPLE_ROWS, Progress, Request, Rows
from slopewise.tables.written import WrittenTable

BLOCK_BYTES = 4 << 20
_SEPARATORS = (",", ";", "\t", "|")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the likeliest first
_GZIP = b"\x1f\x8b"
_TOP_BYTES = 1 << 18
_TOTAL = re.compile(rf"(?im)^[\s\",;|]*{margins.TOTAL}".encode())


class Block(NamedTuple):
    """Whole rows, in UTF-8."""

    lines: range
    data: bytes


class Text:
    """A text file, gzipped or not. ``line_of`` gives the number by which the user knows a line."""

    def __init__(
        self, name: str, path: Path, encoding: str | None, line_of: Callable[[int], int] = int
    ) -> None:
        self.name, self.line_of, self.path = name, line_of, path
        with self._open("utf-8") as (stream, _):
            start = stream.read(BLOCK_BYTES)
        if not start.strip():
            raise ValueError(f"{name} is empty")
        if encoding is None:
            end = start.rfind(b"\n") + 1 if len(start) == BLOCK_BYTES else 0
            # No text is too messy for the threshold, as a table of numbers would otherwise be.
            lines = start[: end + (start[end : end + 1] == b"\0") or None]
            found = charset_normalizer.from_bytes(lines, cp_isolation=_ENCODINGS, threshold=100)
            if not found:
                raise ValueError(
                    f"{name} is not CSV, Parquet or a workbook; if it is text, give its --encoding"
                )
            encoding = min((own.encoding for own in found), key=_ENCODINGS.index)
        self.encoding = encoding

    @contextmanager
    def _open(self, encoding: str) -> Iterator[tuple[BinaryIO, Callable[[], float]]]:
        """The text as UTF-8, and a function for the share of it that has been read."""
        with pa.OSFile(str(self.path)) as file:
            gzipped = file.read(2) == _GZIP
            file.seek(0)
            size = max(file.size(), 1)
            stream = pa.CompressedInputStream(file, "gzip") if gzipped else file
            try:
                yield pa.transcoding_input_stream(stream, encoding, "utf-8"), lambda: file.tell() / size
            except UnicodeError as error:
                raise ValueError(f"{self.name} is not {encoding} text; give its --encoding") from error
            except OSError as error:
                raise ValueError(f"{self.name} cannot be read to its end: {error}") from error

    def blocks(self, start: int = 1, size: int = 1, progress: Progress = lambda _: None) -> Iterator[Block]:
        """From a line on, at ``size`` times the usual length."""
        line = 1
        with self._open(self.encoding) as (stream, share):
            for block in filter(None, cut(stream, size * BLOCK_BYTES)):
                if line == 1:
                    block = block.removeprefix(b"\xef\xbb\xbf")
                if line < start:
                    lines = block.splitlines(keepends=True)
                    dropped = min(len(lines), start - line)
                    line, block = line + dropped, b"".join(lines[dropped:])
                if block:
                    span = range(line, line + count_lines(block))
                    yield Block(span, block)
                    line = span.stop
                progress(share())

    @cached_property
    def top(self) -> bytes:
        """Enough lines to show the header and what the columns hold."""
        lines: list[bytes] = []
        for block in self.blocks():
            lines += block.data.splitlines(keepends=True)
            if len(lines) > 20:
                break
        enough = int(np.searchsorted(np.cumsum([*map(len, lines[:SAMPLE_ROWS])]), _TOP_BYTES))
        return b"".join(lines[: max(enough, 12)]).decode(errors="replace").encode()

    def checked(self, block: Block) -> bytes:
        try:
            block.data.decode()
        except UnicodeDecodeError as error:
            line = self.line_of(block.lines.start + count_lines(block.data[: error.start + 1]) - 1)
            raise ValueError(
                f"{self.name}, line {line} is not UTF-8 text; give the file's --encoding"
            ) from error
        return block.data

    def whole(self) -> bytes:
        return b"".join(map(self.checked, self.blocks()))


class DelimitedTable(WrittenTable):
    """A CSV or TSV file. Its separator is the one that gives the best header."""

    def __init__(self, text: Text, dialect: Dialect, expected: Expected) -> None:
        self._text, data = text, text.top
        marks = (
            [dialect.separator] if dialect.separator else [own for own in _SEPARATORS if own.encode() in data]
        )
        rows = {mark: own for mark in marks or [","] if (own := split_rows(data, mark))}
        if not rows:
            raise ValueError(f"{text.name} is empty")
        tops = {mark: margins.find_header(own, expected) for mark, own in rows.items()}
        self._mark = self.separator = max(
            tops, key=lambda mark: (tops[mark].score, len(tops[mark].names) > 1)
        )
        top = tops[self._mark]
        if not top.score[0] and b"\0" in data:
            raise ValueError(
                f"{text.name} is not CSV, Parquet or a workbook; if it is text, give its --encoding"
            )
        if len(top.names) == 1:
            raise ValueError(
                f"{text.name} has one column, {top.names[0][:60]!r}; if it is a table, give its --separator"
            )
        super().__init__(text.name, self._with_row_names(top), dialect)
        self._named = max(index + 1 for index, name in enumerate(self.header.names) if name)
        self._width = max(self._named, len(self._sample[0][1]) if self._sample else 0)

    def _with_row_names(self, top: Top) -> Top:
        """R's ``write.table`` gives them no cell in the header. Between commas, it could be a decimal."""
        body = [row for _, row in top.body]
        are_longer = all(len(row) == len(top.names) + 1 for row in body) and any(row[-1] for row in body)
        if are_longer and self._mark != "," and len({row[0] for row in body}) == len(body):
            top.names.insert(0, "")
        return top

    @property
    def place(self) -> Place:
        name, line_of = self._name, self._text.line_of
        return lambda line: f"{name}, line {line_of(line)}"

    @property
    def has_plain_lines(self) -> bool:
        """Whether the file may be cut after any newline byte."""
        with self._text.path.open("rb") as file:
            return self._text.encoding.replace("_", "-")[:6] != "utf-16" and file.read(2) != _GZIP

    @property
    def rows(self) -> list[Line]:
        return split_rows(self._text.whole(), self._mark)

    def _batches(self, request: Request, progress: Progress) -> Iterator[Rows]:
        self._note_extra_rows(request)
        types = self._types(request)

        def read(block: Block, is_last: bool) -> Rows:
            if not (is_last and _TOTAL.search(block.data)) and (batch := self._as_numbers(block, types)):
                return self._convert(batch, np.arange(block.lines.start, block.lines.stop), request)
            return self._from_cells(*self._as_text(block, request), request, is_last)

        workers = min(pa.cpu_count(), 4)
        pending: deque[Future[Rows]] = deque()
        # Very wide tables need larger blocks, or the cost of each column outweighs the parsing.
        blocks = self._text.blocks(self.start, min(1 + self._width // 2000, 3), progress)
        with ThreadPoolExecutor(workers) as pool:
            for block, following in pairwise(chain(blocks, [None])):
                assert block
                if following is None and not block.data.endswith((b"\n", b"\r")):
                    self.open_line = block.lines[-1]
                pending.append(pool.submit(read, block, following is None))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _types(self, request: Request) -> pa.csv.ConvertOptions:
        types = {column: pa.float64() for column in request.numbers}
        types |= {column: pa.string() for column in request.text.values()}
        # Cells beyond the header, which a trailing separator makes, must be empty.
        types |= {column: pa.null() for column in range(len(self.header.names), self._width)}
        return pa.csv.ConvertOptions(
            column_types={str(column): kind for column, kind in types.items()},
            include_columns=[str(column) for column in types],
            null_values=self.dialect.blanks,
            decimal_point=request.decimal.mark,
        )

    def _as_numbers(self, block: Block, types: pa.csv.ConvertOptions) -> pa.RecordBatch | None:
        """None unless each line is a well-formed row with a value in it."""
        data = block.data
        if b'"' in data and (b' "' in data or data.count(b'"') % 2):
            return None
        with suppress(pa.ArrowInvalid):
            batch = parse(data, self._mark, self._width, types).combine_chunks().to_batches()[0]
            if len(batch) == len(block.lines) and not _has_blank_row(batch):
                return batch
        return None

    def _as_text(self, block: Block, request: Request) -> tuple[Cells, np.ndarray]:
        """The rows of data at the header's width, and each one's first filled cell."""
        width, kept, faults = len(self.header.names), [], {}
        for columns, lines in split(self._text.checked(block), self._mark, self._width):
            cells, firsts = self._data(Cells(columns, lines + block.lines.start))
            n_cells, is_kept = len(columns), np.ones(len(firsts), dtype=bool)
            is_wrong = np.full(len(firsts), n_cells < self._named)
            for column in cells.columns[width:]:
                is_wrong |= pc.not_equal(column, "").to_numpy(zero_copy_only=False)
            if n_cells < self._named and self.open_line in cells.lines:
                request.remarks.doubt(f"{self.place(block.lines[-1])} is cut short, and was left out.")
                is_kept[-1] = is_wrong[-1] = False
            for row in np.flatnonzero(is_wrong)[:1]:
                faults[cells.lines[row]] = (
                    f"has {n_cells} cell{'s' * (n_cells > 1)} where the header has {self._named}, "
                    f"and begins {firsts[row][:40]!r}; correct or remove it"
                )
            if b'"' in block.data:
                faults |= dict.fromkeys(self._open_quotes(cells), "has a quote out of place")
            padded = [*cells.columns, *[pa.repeat("", len(firsts))] * (width - n_cells)][:width]
            arrays = [*padded, pa.array(firsts, pa.string()), cells.lines]
            kept.append(pa.table(arrays, list(map(str, range(width + 2)))).filter(is_kept))
        if faults:
            raise ValueError(f"{self.place(min(faults))} {faults[min(faults)]}")
        table = kept[0] if len(kept) == 1 else pa.concat_tables(kept).sort_by(str(width + 1))
        *columns, labels, numbers = (own.combine_chunks() for own in table.columns)
        return Cells(columns, numbers.to_numpy()), labels.to_numpy(zero_copy_only=False)

    def _open_quotes(self, cells: Cells) -> list[int]:
        """Lines with a cell that has swallowed what look like further rows."""
        mark = f"\\x{ord(self._mark):02x}"
        swallowed = rf"[\r\n]([^\r\n{mark}]*{mark}){{{min(self._named - 1, 30)}}}[^ ]"
        found = (pc.index(pc.match_substring_regex(own, swallowed), True).as_py() for own in cells.columns)
        return [cells.lines[row] for row in found if row >= 0]


def _has_blank_row(batch: pa.RecordBatch) -> bool:
    blank = np.ones(len(batch), dtype=bool)
    for index in range(batch.num_columns):
        cells = batch.column(index)
        empty = pc.equal(pc.utf8_trim_whitespace(cells), "") if cells.type == pa.string() else cells.is_null()
        blank &= empty.to_numpy(zero_copy_only=False)
        if not blank.any():
            return False
    return True
