"""Text into cells, by Arrow's CSV reader."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_LINE_END = r"\r\n|\r|\n"


class Cells(NamedTuple):
    """Rows of one width, as text, and the line at which each begins."""

    columns: list[pa.Array]
    lines: np.ndarray


def parse(
    data: bytes, separator: str, width: int, types: pa.csv.ConvertOptions, on_other_width: object = None
) -> pa.Table:
    """Columns are named by their numbers."""
    names = list(map(str, range(width)))
    rows = pa.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=on_other_width,
    )
    blocks = pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    return pa.csv.read_csv(pa.py_buffer(data), blocks, rows, types)


def _as_text(data: bytes, separator: str, width: int, on_other_width: object = None) -> list[pa.Array]:
    types = pa.csv.ConvertOptions(column_types=dict.fromkeys(map(str, range(width)), pa.string()))
    return [own.combine_chunks() for own in parse(data, separator, width, types, on_other_width).columns]


def split(data: bytes, separator: str, width: int = 1) -> list[Cells]:
    """UTF-8 text by the widths of its rows, of which ``width`` is thought to be the commonest."""
    if b' "' in data:
        edge = re.escape(separator).encode() + rb"\r\n"
        data = re.sub(rb'(?<![^%b]) *("(?:[^"]|"")*") *(?![^%b])' % (edge, edge), rb"\1", data)
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def keep(row: pa.csv.InvalidRow) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    usual = _as_text(data, separator, width, keep)
    odd = [number for own in others.values() for number in own]
    groups = [Cells(usual, np.delete(np.arange(len(usual[0]) + len(odd)), odd))]
    for own_width, own in others.items():
        groups.append(
            Cells(_as_text("\n".join(own.values()).encode() + b"\n", separator, own_width), np.array([*own]))
        )
    heights = np.ones(len(usual[0]) + len(odd), dtype=int)
    if len(heights) != count_lines(data):
        for columns, numbers in groups:
            heights[numbers] += sum(pc.count_substring_regex(own, _LINE_END).to_numpy() for own in columns)
    starts = np.cumsum(heights) - heights
    return [Cells(columns, starts[numbers]) for columns, numbers in groups if len(numbers)]


def split_rows(data: bytes, separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold something, trimmed, each with its line, counted from 1."""
    rows = []
    for columns, lines in split(data, separator):
        cells = pc.utf8_trim_whitespace(pa.concat_arrays(columns)).to_pylist()
        rows += [(int(line) + 1, cells[row :: len(lines)]) for row, line in enumerate(lines)]
    return sorted(row for row in rows if any(row[1]))


def cut(stream: BinaryIO, size: int) -> Iterator[bytes]:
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


def count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    ends = np.count_nonzero(codes == ord("\n"))
    if b"\r" in data:
        ends += np.count_nonzero(codes[np.flatnonzero(codes[:-1] == ord("\r")) + 1] != ord("\n"))
    return int(ends) + (not data.endswith(b"\n"))
