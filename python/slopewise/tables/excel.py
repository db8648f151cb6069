"""Workbooks."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from slopewise.tables.cells import Dialect
from slopewise.tables.margins import Expected, find_header
from slopewise.tables.names import fold, listing, suggestion
from slopewise.tables.table import Progress, Request, Rows
from slopewise.tables.written import CellTable


class Sheet(CellTable):
    def __init__(self, name: str, path: Path, dialect: Dialect, expected: Expected) -> None:
        try:
            with (
                path.open("rb") as file,
                CalamineWorkbook.from_filelike(file) as book,
            ):
                cells = book.get_sheet_by_name(
                    _choose(name, book, dialect.sheet), load_merged_cells=False
                ).to_python(skip_empty_area=False)
        except CalamineError as error:
            raise ValueError(f"{name} cannot be read as a spreadsheet: {error}") from error
        rows = [(number + 1, list(map(_text, row))) for number, row in enumerate(cells)]
        if not (rows := [row for row in rows if any(row[1])]):
            raise ValueError(f"{name} is empty")
        super().__init__(name, find_header(rows, expected), dialect)

    def _batches(self, request: Request, progress: Progress) -> Iterator[Rows]:
        """The library gives an error, and a formula with no stored value, as an empty cell."""
        for rows in super()._batches(request, progress):
            if len(empty := np.argwhere(np.isnan(rows.numbers))):
                row, slot = empty[0]
                request.remarks.doubt(
                    f"Cells with no number (empty, an error, or a formula that was never calculated): "
                    f"{len(empty):,}, the first in {rows.place(row)}, "
                    f"column {self.header.names[request.numbers[slot]]!r}."
                )
            yield rows


def _choose(name: str, book: CalamineWorkbook, sheet: str | None) -> str:
    if sheet is not None:
        for candidate in book.sheet_names:
            if fold(candidate) == fold(sheet):
                return candidate
        raise ValueError(f"{name} has no sheet {sheet!r}; {suggestion(sheet, book.sheet_names)}")
    sheets = [own for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
    filled = [
        own
        for own in sheets
        if len(sheets) == 1 or book.get_sheet_by_name(own.name, load_merged_cells=False).height
    ]
    shown = [own.name for own in filled if own.visible == SheetVisibleEnum.Visible] or [
        own.name for own in filled
    ]
    if len(shown) > 1:
        raise ValueError(f"{name} has the sheets {listing(shown)}; choose one with --sheet")
    if not shown:
        raise ValueError(f"{name} is empty")
    return shown[0]


def _text(cell: object) -> str:
    """Numbers keep their full precision."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    if isinstance(cell, date) and (cell.year, cell.month, cell.day) == (1900, 1, 1):  # a time from 24:00 on
        cell = datetime.fromisoformat(cell.isoformat()) - datetime(1899, 12, 31)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return " ".join(str(cell).splitlines()).strip()
