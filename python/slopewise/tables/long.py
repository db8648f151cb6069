"""Curves from a data frame that holds one reading a row."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from slopewise.base.errors import OptionError
from slopewise.tables.cells import Dialect
from slopewise.tables.layout import Layout
from slopewise.tables.names import Header
from slopewise.tables.reader import Remarks, read_curves
from slopewise.tables.table import TypedTable
from slopewise.terms.curve import Curve


@dataclass(frozen=True)
class LongCurves:
    """Curves ready for an estimator.

    Attributes
    ----------
    X : ndarray of shape (n_curves, n_values * n_points)
        The curves of each value column side by side, NaN where a reading is missing.
    y : ndarray of shape (n_curves,) or (n_curves, n_responses), or None
        The response of each curve, if one was named.
    grid : ndarray of shape (n_points,)
        The positions along a curve.
    terms : list of Curve
        A term for each value column, for an estimator's ``terms``.
    keys : data frame
        The ``by`` columns of each curve, in the kind of frame that was given.
    """

    X: np.ndarray
    y: np.ndarray | None
    grid: np.ndarray
    terms: list[Curve]
    keys: object


def curves_from_long(
    table: Any,
    by: str | Sequence[str],
    along: str,
    values: str | Sequence[str],
    *,
    response: str | Sequence[str] | None = None,
    grid: ArrayLike | None = None,
    average_repeats: bool = False,
    date_format: str | None = None,
    text: str | Sequence[str] = (),
) -> LongCurves:
    """Turn a table with one reading a row into curves. Rows may be missing or in any order.

    Parameters
    ----------
    table : pandas, polars or Arrow table
    by : str or sequence of str
        The columns that tell curves apart. Curves are ordered by them, left to right, numbers as numbers and
        dates as dates. Put time first: bands rely on curves that are close in time being neighbours.
    along : str
        The position along a curve: a number, or a time of day, which becomes hours. A timestamp that is also
        in ``by`` makes a curve of each day.
    values : str or sequence of str
        The columns that become curves.
    response : str or sequence of str, optional
        Columns that give one value for each curve. A number that varies within a curve is averaged.
    grid : array-like of shape (n_points,), optional
        Increasing positions; give the training grid when preparing curves for ``predict``. By default, the
        positions that the curves share, or evenly spaced ones if each has its own. Readings off the grid are
        interpolated to the points next to them; but sparse curves get a fine grid, and each of their readings
        goes to its nearest point.
    average_repeats : bool, default=False
        Average readings at the same position of the same curve, which otherwise are an error.
    date_format : str, optional
        How to read dates held as text, such as ``"%d/%m/%Y"``, where they are ambiguous.
    text : str or sequence of str, optional
        Columns to treat as labels though they look like numbers or dates.

    Examples
    --------
    >>> import pyarrow as pa
    >>> table = pa.table({"day": [2, 1, 1, 2, 1], "hour": [0, 2, 0, 1, 1], "ozone": [7.0, 3, 1, 8, 2]})
    >>> curves_from_long(table, by="day", along="hour", values="ozone").X
    array([[ 1.,  2.,  3.],
           [ 7.,  8., nan]])
    """
    frame = nw.from_native(table, eager_only=True)
    layout = Layout(
        curves=_names(values),
        grids=() if grid is None else (_checked(grid),) * len(_names(values)),
        responses=_names(response),
        text=_names(text),
        by=_names(by),
        along=along,
        average_repeats=average_repeats,
    )
    if not layout.by or not layout.curves:
        raise ValueError("by and values must each name at least one column")
    header = Header("the table", list(map(str, frame.columns)))

    def columns(names: Sequence[str]) -> list[str]:
        return [frame.columns[index] for index in dict.fromkeys(map(header.column, names))]

    needed = frame.select(columns([*layout.by, along, *layout.curves, *layout.responses])).to_arrow()
    source = TypedTable("the table", needed, Dialect(date_format=date_format), first_row=0)
    remarks = Remarks()
    try:
        layout = layout.settled_by(source, numeric_response=False)
        with read_curves([(source, lambda _: None)], layout, remarks) as (layout, curves):
            batches = list(curves())
    except OptionError as error:
        raise error.for_python() from None
    for reason, count in remarks.skipped.items():
        warnings.warn(f"left out {count} {reason}", stacklevel=2)

    numbers = np.concatenate([rows.numbers for rows in batches])
    responses = [
        pa.concat_arrays([rows.text[name] for rows in batches]).to_numpy(zero_copy_only=False)
        if layout.is_text(name)
        else numbers[:, layout.slot(name)]
        for name in layout.responses
    ]
    first_rows = np.concatenate([rows.lines for rows in batches])
    positions = layout.grids[0]
    return LongCurves(
        X=np.ascontiguousarray(numbers[:, : layout.n_points]),
        y=None
        if not responses
        else responses[0]
        if isinstance(response, str)
        else np.column_stack(responses),
        grid=positions,
        terms=[
            Curve(name, span, grid=positions, gaps="model" if layout.scattered else "auto")
            for name, span in zip(layout.curves, layout.spans, strict=True)
        ],
        keys=nw.maybe_reset_index(frame.select(columns(layout.by))[first_rows]).to_native(),
    )


def _names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(() if names is None else names))


def _checked(grid: ArrayLike) -> np.ndarray:
    positions = np.array(grid, dtype=float)
    if positions.ndim != 1 or len(positions) < 2 or not (np.diff(positions) > 0).all():
        raise ValueError("grid must hold two or more increasing positions")
    return positions
