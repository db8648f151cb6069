"""Files that hold one sample each: two columns, of positions and values, or JCAMP-DX."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pyarrow as pa

from slopewise.base.limits import MAX_POINTS
from slopewise.tables.cells import Dialect, is_number
from slopewise.tables.delimited import Text
from slopewise.tables.margins import TITLE_ROWS, Line, Top
from slopewise.tables.names import Header
from slopewise.tables.positions import run_one_way
from slopewise.tables.remarks import Remarks
from slopewise.tables.splitting import split_rows
from slopewise.tables.table import Progress, Rows, Table, joined
from slopewise.tables.written import SAMPLE, CellTable

_FEWEST_POINTS = 3


class SampleTable(Table):
    """One row: the file's name without its ending, and its curve."""

    def __init__(self, name: str, positions: np.ndarray, values: np.ndarray, dialect: Dialect) -> None:
        if len(positions) > MAX_POINTS:
            raise ValueError(f"{name} has {len(positions):,} points; the limit is {MAX_POINTS:,}")
        self.dialect, self.sample_name = dialect, dialect.on or SAMPLE
        hint = "; it holds one sample, whose other values may come from --join FILE --on COLUMN"
        self.header = Header(name, [self.sample_name, *(f"{own:.12g}" for own in positions)], hint)
        self._stem, self._values = Path(name.removesuffix(".gz")).stem, np.r_[np.nan, values]

    def sample(self, columns: Sequence[int]) -> Iterable[str]:
        return [str(self._values[column]) if column else self._stem for column in columns]

    def read(
        self, numbers: Sequence[int], text: Sequence[str], progress: Progress, remarks: Remarks
    ) -> Iterator[Rows]:
        labels = {name: pa.array(self.sample([self.header.column(name)])) for name in text}
        yield self._rows(self._values[None, numbers], labels, np.ones(1, dtype=int))
        progress(1)


def from_jcamp(text: Text, dialect: Dialect) -> SampleTable:
    import jcamp

    complaints = io.StringIO()
    try:
        with redirect_stdout(complaints):  # the library prints the checks that fail
            found = jcamp.read(io.StringIO(text.whole().decode(), newline=None))
    except Exception as error:  # it raises this very class
        raise ValueError(f"{text.name} cannot be read as JCAMP-DX: {error}") from error
    spectra = [own for own in found.get("children", [found]) if len(own.get("y", ()))]
    if len(spectra) != 1:
        raise ValueError(f"{text.name} holds {len(spectra)} spectra that can be read; a file must hold one")
    positions, values = spectra[0]["x"], spectra[0]["y"]
    if (
        not len(positions) == len(values) == spectra[0].get("npoints", len(values))
        or "Y-Check" in complaints.getvalue()
    ):
        raise ValueError(f"{text.name} is damaged: its values are not those that it announces")
    return SampleTable(text.name, positions, values, dialect)


def _pairs(rows: list[Line]) -> list[Line]:
    """The last run of rows that begin with a number, if each has two cells, and little stands around it."""
    numbered = [index for index, (_, row) in enumerate(rows) if is_number(row[0]) and len(row) > 1]
    if len(numbered) < _FEWEST_POINTS:
        return []
    breaks = np.flatnonzero(np.diff(numbered) > 1) + 1
    run = max(np.split(np.array(numbered), breaks), key=len)
    pairs = rows[run[0] : run[-1] + 1]
    if run[0] > TITLE_ROWS or len(pairs) < _FEWEST_POINTS or any(any(row[2:]) for _, row in pairs):
        return []
    if len(numbered) > len(run) and numbered[-1] > run[-1]:
        return []
    return [(line, row[:2]) for line, row in pairs]


def from_two_columns(text: Text, dialect: Dialect) -> SampleTable | None:
    """None if the file is anything else."""
    top = text.top
    if max(map(len, top.splitlines()[-5:])) > 200:
        return None
    for mark in [dialect.separator] if dialect.separator else [";", "\t", ",", " "]:

        def rows(data: bytes, mark: str = mark) -> list[Line]:
            return split_rows(re.sub(rb"(?m)^ +| +(?= )", b"", data) if mark == " " else data, mark)

        if mark.encode() in top and _pairs(rows(top)):
            return from_pairs(text.name, rows(text.whole()), dialect, mark)
    return None


def from_pairs(
    name: str, rows: list[Line], dialect: Dialect, separator: str | None = None
) -> SampleTable | None:
    if not (pairs := _pairs(rows)):
        return None
    table = CellTable(name, Top([(0, ["position", "value"]), *pairs], 0, (0, 0)), dialect)
    table.separator, table.unit = separator, "line" if separator else "row"
    positions, values = joined(list(table.read([0, 1], [], lambda _: None, Remarks()))).numbers.T
    return SampleTable(name, positions, values, dialect) if run_one_way(positions) else None
