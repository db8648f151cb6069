"""Columns by which time is measured, for a smooth or for lags."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from slopewise.tables.cells import Dialect, Place
from slopewise.tables.labels import to_labels
from slopewise.tables.ordering import DATE, Labels, values_of
from slopewise.tables.remarks import Remarks
from slopewise.tables.table import Rows, Table


def holds_dates(table: Table, column: int) -> bool:
    cells = [cell for cell in table.sample([column]) if cell not in table.dialect.blanks]
    return 2 * sum(bool(re.match(DATE, cell) and not cell.isalpha()) for cell in cells) > len(cells)


def times_of(cells: pa.Array, name: str, dialect: Dialect, place: Place, remarks: Remarks) -> np.ndarray:
    """Numbers or ``datetime64``, with NaN or NaT where a cell is missing."""
    coded = to_labels(cells, dialect).dictionary_encode()
    n_labels = len(coded.dictionary)
    if not n_labels:
        return np.full(len(cells), np.nan)
    _, firsts, counts = np.unique(coded.indices.fill_null(n_labels), return_index=True, return_counts=True)
    labels = Labels(name, coded.dictionary, counts[:n_labels], lambda label: place(int(firsts[label])))
    values = values_of(labels, dialect.date_format, remarks, is_measured=True)
    if values is None:
        raise ValueError(
            f"{labels.place(0)}, column {name!r}: {coded.dictionary[0].as_py()!r} is neither "
            "a number nor a date; if it is a date, give --date-format"
        )
    return np.asarray(pa.array(values).take(coded.indices))


def date_key(name: str) -> str:
    """Under which a batch's text has a column's dates as such. No header has this name."""
    return f"{name}\0"


def with_dates(rows: Rows, names: tuple[str, ...], dialect: Dialect, remarks: Remarks) -> Rows:
    found = {
        date_key(name): pa.array(times_of(rows.text[name], name, dialect, rows.place, remarks))
        for name in names
    }
    return replace(rows, text=rows.text | found) if found else rows
