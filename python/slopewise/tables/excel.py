"""Spreadsheets, which are read as the text tables that they would be saved as."""

import csv
import io
import re
from pathlib import Path

import fastexcel
import pyarrow as pa

from slopewise.tables.names import fold, listing, suggestion


def sheet_as_csv(name: str, path: Path, sheet: str | None) -> bytes:
    """One sheet as CSV in UTF-8, a line for each of its rows, with numbers at full precision."""
    try:
        book = fastexcel.read_excel(path.read_bytes())
        chosen = _choose(name, book, sheet)
        texts, numbers = (
            pa.record_batch(book.load_sheet(chosen, header_row=None, skip_rows=0, dtypes=kind).to_arrow())
            for kind in ("string", "float")
        )
    except fastexcel.FastExcelError as error:
        raise ValueError(f"{name} cannot be read as a spreadsheet: {str(error).splitlines()[0]}") from error
    columns = [
        map(_cell, text.to_pylist(), number.to_pylist())
        for text, number in zip(texts.columns, numbers.columns, strict=True)
    ]
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(zip(*columns, strict=True))
    return output.getvalue().encode()


def _choose(name: str, book: fastexcel.ExcelReader, sheet: str | None) -> str:
    if sheet is not None:
        for candidate in book.sheet_names:
            if fold(candidate) == fold(sheet):
                return candidate
        raise ValueError(f"{name} has no sheet {sheet!r}; {suggestion(sheet, book.sheet_names)}")
    filled = book.sheet_names
    if len(filled) > 1:
        filled = [each for each in filled if book.load_sheet(each, n_rows=1).width] or filled[:1]
    if len(filled) > 1:
        raise ValueError(f"{name} has the sheets {listing(filled)}; choose one with --sheet")
    return filled[0]


def _cell(text: str | None, number: float | None) -> str:
    """The reader rounds a number's text to nine decimals, and its numbers lose what text such as 007 has."""
    if text is None:
        return ""
    if number is not None and re.fullmatch(r"-?[\d.]+", text) and float(text) != number:
        return repr(number)
    return " ".join(text.splitlines())
