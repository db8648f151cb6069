"""Tables of cells that somebody wrote, in which the data must be told from what surrounds it."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopewise.tables import margins
from slopewise.tables.cells import Dialect, Place
from slopewise.tables.margins import Expected, Line, Top
from slopewise.tables.names import Header, fold
from slopewise.tables.positions import point_of
from slopewise.tables.splitting import Cells
from slopewise.tables.table import SAMPLE_ROWS, Progress, Request, Rows, StoredTable

SAMPLE = "sample"
"""The column for the names of samples that were columns or files."""


class WrittenTable(StoredTable):
    """The ``top`` of the table decides the header, and where the data begins."""

    unit = "row"

    def __init__(self, name: str, top: Top, dialect: Dialect) -> None:
        self.dialect, self.top, self._name = dialect, top, name
        hint = f"; {margins.TRANSPOSE}" if margins.has_positions_down(top) and not self.sample_name else ""
        self.header = Header(name, top.names, hint)
        self._extra = margins.extra_rows(self.header, top.body, dialect)
        self._sample = top.body[len(self._extra) :][:SAMPLE_ROWS]
        # The line at which the data begins.
        self.start = self._sample[0][0] if self._sample else top.rows[-1][0] + 1

    @property
    def place(self) -> Place:
        before = f"{self._name}, {self.unit}"
        return lambda line: f"{before} {line}"

    @property
    def rows(self) -> list[Line]:
        """All that hold something."""
        return self.top.rows

    def sample(self, columns: Sequence[int]) -> Iterable[str]:
        return (row[column] for _, row in self._sample for column in columns if column < len(row))

    def _note_extra_rows(self, request: Request) -> None:
        if count := len(self._extra):
            what = " and ".join(dict.fromkeys(self._extra))
            request.remarks.note(f"Left out {count} row{'s' * (count > 1)} of {what} under the header.")

    def _data(self, cells: Cells) -> tuple[Cells, np.ndarray]:
        """Without blank rows and repeats of the header's rows; and each row's first filled cell."""
        columns = [pc.utf8_trim(pc.utf8_trim_whitespace(own), "\ufeff") for own in cells.columns]
        firsts = pc.coalesce(*(pc.if_else(pc.equal(own, ""), None, own) for own in columns))
        is_data = firsts.is_valid().to_numpy(zero_copy_only=False)
        # Files that were joined end to end repeat their header.
        for _, names in self.top.rows[self.top.at :][: 1 + len(self._extra)]:
            are_alike = np.ones(len(is_data), dtype=bool)
            for column, name in zip(columns, names, strict=False):
                are_alike &= pc.equal(pc.utf8_trim(column, '"'), name).to_numpy(zero_copy_only=False)
                if not are_alike.any():
                    break
            is_data = is_data & ~are_alike
        if not is_data.all():
            columns = [own.filter(is_data) for own in columns]
        return Cells(columns, cells.lines[is_data]), firsts.to_numpy(zero_copy_only=False)[is_data]

    def _from_cells(self, cells: Cells, firsts: np.ndarray, request: Request, is_last: bool) -> Rows:
        end = len(firsts) - (margins.count_totals(firsts.tolist()) if is_last and len(firsts) else 0)
        for line, label in zip(cells.lines[end:], firsts[end:], strict=True):
            request.remarks.doubt(f"{self.place(line)} sums up the other rows ({label!r}), and was left out.")
        chosen = [cells.columns[column][:end] for column in request.columns]
        return self._convert(
            pa.record_batch(chosen, list(map(str, request.columns))), cells.lines[:end], request
        )


class CellTable(WrittenTable):
    """One that is held whole."""

    def _batches(self, request: Request, progress: Progress) -> Iterator[Rows]:
        self._note_extra_rows(request)
        if body := [row for row in self.top.body if row[0] >= self.start]:
            columns = [pa.array(own, pa.string()) for own in zip(*(row for _, row in body), strict=True)]
            cells = Cells(columns, np.array([line for line, _ in body]))
            yield self._from_cells(*self._data(cells), request, is_last=True)
        progress(1)


class TransposedTable(CellTable):
    """Each sample is a column. If the first row holds their names, it becomes the column ``sample``."""

    unit = "column"

    def __init__(self, table: WrittenTable, expected: Expected) -> None:
        rows = table.rows
        widths = [max(index + 1 for index, cell in enumerate(row) if cell) for _, row in rows]
        width = max(widths)
        first = next(index for index, own in enumerate(widths) if 2 * own > width)  # below any title
        grid = [(row + [""] * width)[:width] for _, row in rows[first:]]
        columns = [(number + 1, list(own)) for number, own in enumerate(zip(*grid, strict=True)) if any(own)]
        names, name = columns[0][1], table.dialect.on or SAMPLE
        known = {fold(own) for own in [*expected, name] if isinstance(own, str)}
        is_named = fold(names[0]) in known or fold(name) in map(fold, names)
        if not (is_named or point_of(names[0])):
            names[0] = name
        self.sample_name, self.separator = name if fold(name) in map(fold, names) else None, table.separator
        super().__init__(table.header.table, Top(columns, 0, (0, 0)), table.dialect)
