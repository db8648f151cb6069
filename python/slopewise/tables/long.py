"""Curves from a data frame that holds one reading a row."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from slopewise.base.errors import OptionError
from slopewise.base.limits import UNNAMED
from slopewise.tables.cells import Dialect
from slopewise.tables.frames import Frame
from slopewise.tables.layout import Layout
from slopewise.tables.names import Header
from slopewise.tables.reader import open_curves
from slopewise.tables.remarks import Remarks, check_losses
from slopewise.tables.table import Rows, Watched, joined
from slopewise.tables.typed import TypedTable
from slopewise.terms.curve import Curve

Names = str | Sequence[str] | None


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
        The ``by`` columns of each curve, in the kind of frame that was given. From files, an Arrow table.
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
    day_starts: float | None = None,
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
    day_starts : float, optional
        The hour at which a day starts; earlier times end the day before, and count on from 24. By default
        midnight, unless the readings show a night, or days that end at 0:00.

    Examples
    --------
    >>> import pyarrow as pa
    >>> table = pa.table({"day": [2, 1, 1, 2, 1], "hour": [0, 2, 0, 1, 1], "ozone": [7.0, 3, 1, 8, 2]})
    >>> curves_from_long(table, by="day", along="hour", values="ozone").X
    array([[ 1.,  2.,  3.],
           [ 7.,  8., nan]])
    """
    frame = Frame(table)
    layout = requested(values, by, along, response, grid, text, day_starts, average_repeats=average_repeats)
    if not layout.by or not layout.curves:
        raise ValueError("by and values must each name at least one column")
    header = Header("the table", list(map(str, frame.names)))
    names = [*layout.by, str(along), *layout.curves, *layout.responses]
    columns = {header.names[own]: frame.column(own) for own in map(header.column, names)}
    source = TypedTable("the table", pa.table(columns), Dialect(date_format=date_format))
    layout, rows = read_whole([(source, lambda _: None)], layout)
    keys = frame.taking(list(dict.fromkeys(map(header.column, layout.by))), rows.lines)
    return prepared(layout, rows, keys, isinstance(response, str | int))


def requested(
    values: Names,
    by: Names,
    along: str | None,
    response: Names,
    grid: ArrayLike | None,
    text: Names,
    day_starts: float | None,
    **others: Any,
) -> Layout:
    if day_starts is not None and not 0 <= day_starts < 24:
        raise ValueError(f"day_starts must be an hour from 0 up to 24; got {day_starts!r}")
    return Layout(
        curves=names_of(values),
        grids=() if grid is None else (_checked(grid),) * len(names_of(values)),
        responses=names_of(response),
        text=names_of(text),
        by=names_of(by),
        along=next(iter(names_of(along)), None),
        day_start=day_starts,
        **others,
    )


def read_whole(tables: Iterable[Watched], layout: Layout) -> tuple[Layout, Rows]:
    """With errors and warnings in Python's terms."""
    remarks = Remarks()
    try:
        settled = layout.settled_by(next(iter(tables))[0], numeric_response=False)
        if layout.grids:
            settled = replace(settled, grids=layout.grids[:1] * len(settled.curves))
        with open_curves(tables, settled, remarks) as (layout, curves):
            batches = list(curves())
        if not batches:
            check_losses(0, 0, remarks, allowed=False)
    except OptionError as error:
        raise error.for_python() from None
    for sentence in [
        *(f"left out {count} {reason}" for reason, count in remarks.skipped.items()),
        *remarks.doubts,
    ]:
        warnings.warn(sentence, stacklevel=3)
    return layout, joined(batches)


def prepared(layout: Layout, rows: Rows, keys: object, has_one_response: bool) -> LongCurves:
    inputs, y = layout.inputs, None
    if layout.response_is_curve:
        y = np.ascontiguousarray(rows.numbers[:, layout.spans[0]])
    elif layout.responses:
        responses = [
            np.asarray(rows.text[name]) if layout.is_text(name) else rows.numbers[:, layout.slot(name)]
            for name in layout.responses
        ]
        y = responses[0] if has_one_response else np.column_stack(responses)
    return LongCurves(
        X=np.ascontiguousarray(rows.numbers[:, layout.n_points - inputs.n_points : layout.n_points]),
        y=y,
        grid=(inputs.grids or layout.grids)[0],
        terms=[
            Curve(name, span, grid=grid, gaps="model" if layout.scattered else "auto")
            for name, span, grid in zip(inputs.curves, inputs.spans, inputs.grids, strict=True)
        ],
        keys=keys,
    )


def names_of(names: Names) -> tuple[str, ...]:
    each = () if names is None else [names] if isinstance(names, str | int) else names
    return tuple(dict.fromkeys(str(name) or UNNAMED for name in each))


def _checked(grid: ArrayLike) -> np.ndarray:
    positions = np.array(grid, dtype=float)
    if positions.ndim != 1 or len(positions) < 2 or not (np.diff(positions) > 0).all():
        raise ValueError("grid must hold two or more increasing positions")
    return positions
