"""The command line's reader, for Python."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from numpy.typing import ArrayLike

from slopewise.tables.cells import Dialect
from slopewise.tables.files import open_files
from slopewise.tables.inputs import Inputs
from slopewise.tables.long import LongCurves, Names, names_of, prepared, read_whole, requested

_Path = str | os.PathLike[str]
_OPTIONS = r"--(along|by|curve|date-format|decimal|encoding|join|on|separator|sheet|transpose)\b"


def read_curves(
    paths: _Path | Sequence[_Path],
    by: Names = None,
    along: str | None = None,
    values: Names = None,
    *,
    curve: Names = None,
    response: Names = None,
    id: Names = None,
    grid: ArrayLike | None = None,
    points: int | None = None,
    average_repeats: bool = False,
    total: bool = False,
    day_starts: float | None = None,
    text: Names = None,
    join: _Path | None = None,
    on: str | None = None,
    transpose: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    missing: str | float | Sequence[str | float] = (),
    date_format: str | None = None,
) -> LongCurves:
    """Read curves from files, as ``slopewise fit`` does. No curve is skipped: what is missing is NaN.

    Parameters
    ----------
    paths : path or sequence of paths
        Text tables, Parquet, workbooks or JCAMP-DX; or patterns such as ``"logs/*.csv"``.
    by, along, values, response, grid, average_repeats, day_starts, text, date_format
        As for ``curves_from_long``. A wide table needs no ``by`` or ``along``, and no ``values`` if it has
        only one curve. Its ``response`` may be a curve.
    curve : str or sequence of str, optional
        The command line's word for ``values``.
    id : str or sequence of str, optional
        Further columns for the result's ``keys``, as text.
    points, total, join, on, transpose, separator, decimal, encoding, sheet, missing
        As the command line's options of these names.
    """
    if bool(names_of(by)) != (along is not None):
        raise ValueError("by and along go together")
    if along is not None and not (values or curve):
        raise ValueError("a long table needs values, to name the column of readings")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}")
    codes = tuple(map(str, [missing] if isinstance(missing, str | int | float) else missing))
    joined_to = None if join is None else os.fspath(join)
    dialect = Dialect(separator, decimal, encoding, sheet, date_format, codes, transpose, joined_to, on)
    curves = [*names_of(values), *names_of(curve)]
    others = {"points": points, "total": total, "average_repeats": average_repeats, "ids": names_of(id)}
    layout = requested(
        curves or ["curve"] * (grid is not None), by, along, response, grid, text, day_starts, **others
    )
    layout = replace(layout, curves=tuple(curves))
    patterns = [os.fspath(own) for own in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not patterns:
        raise ValueError("paths names no file")
    try:
        with open_files(patterns) as files:
            inputs = Inputs(files, dialect, layout)
            names = layout.ids or names_of(on or inputs.first.sample_name)
            layout, rows = read_whole(inputs, replace(layout, ids=names))
    except ValueError as error:
        raise ValueError(re.sub(_OPTIONS, lambda own: own[1].replace("-", "_"), str(error))) from None
    keys = pa.table({name: rows.text[name] for name in (*layout.by, *layout.ids)})
    return prepared(layout, rows, keys, isinstance(response, str))
