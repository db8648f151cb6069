"""Columns by which time is measured, for a smooth or for lags."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from slopewise.tables.cells import Dialect, Place
from slopewise.tables.table import Rows, Table

_MONTH, _MARK = r"[^\W\d]{3,9}", r"[-/., ]+"
_DATE = re.compile(
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d|\d{{4}}-\d\d$|{_MONTH}{_MARK}\d+{_MARK}\d|\d+{_MARK}{_MONTH}{_MARK}\d"
)


def holds_dates(table: Table, column: int) -> bool:
    cells = [cell for cell in table.sample([column]) if cell not in table.dialect.blanks]
    return 2 * sum(bool(_DATE.match(cell)) for cell in cells) > len(cells)


def times_of(labels: pa.Array, name: str, dialect: Dialect, place: Place) -> np.ndarray:
    """Numbers or ``datetime64``, with NaN or NaT where a label is null."""
    import duckdb

    from slopewise.tables.ordering import label_order

    coded = labels.dictionary_encode()
    codes = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
    _, firsts, counts = (
        own[: len(coded.dictionary)] for own in np.unique(codes, return_index=True, return_counts=True)
    )
    if not len(firsts):
        return np.full(len(codes), np.nan)
    with duckdb.connect() as database:
        database.register(
            "labels", pa.table({"label": coded.dictionary, "readings": counts, "origin": firsts})
        )
        key, kind = label_order(database, name, False, dialect.date_format, place, is_measured=True)
        if kind == "text":
            raise ValueError(
                f"{place(int(firsts[0]))}, column {name!r}: {coded.dictionary[0].as_py()!r} is neither "
                "a number nor a date; if it is a date, give --date-format"
            )
        found = database.sql(f"SELECT {key} FROM labels ORDER BY origin").to_arrow_table().column(0)
    return found.take(coded.indices).to_numpy()


def date_key(name: str) -> str:
    """Under which a batch's text has a column's dates as such. No header has this name."""
    return f"{name}\0"


def with_dates(rows: Rows, names: tuple[str, ...], dialect: Dialect) -> Rows:
    found = {date_key(name): pa.array(times_of(rows.text[name], name, dialect, rows.place)) for name in names}
    return replace(rows, text=rows.text | found) if found else rows
