"""Rows that are steps in time: lags of their columns become curves, and responses are fetched from ahead.

The rows may come in any order, so all are held in memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from slopewise.data.frame import runs
from slopewise.data.lags import earlier_rows
from slopewise.tables.cells import Dialect
from slopewise.tables.dates import holds_dates, times_of
from slopewise.tables.keys import Key
from slopewise.tables.labels import to_labels
from slopewise.tables.layout import Layout
from slopewise.tables.names import listing
from slopewise.tables.remarks import Remarks
from slopewise.tables.table import Rows, Table, joined

_BATCH_CELLS = 1 << 20
_CALENDAR = [0, 2, 4]  # a year, a month and a day, as parts of a time


def timed(layout: Layout, table: Table) -> Layout:
    """With the columns that tell the time and the sites, unless the options have named them."""
    header = table.header
    if layout.by:
        keys = [
            Key(name, "date" if holds_dates(table, header.column(name)) else "text", 0) for name in layout.by
        ]
        times = sorted(
            (key for key in keys if key.part_of_time is not None), key=lambda key: key.part_of_time or 0
        )
        time = tuple(key.name for key in times) or layout.by[-1:]
        if len(times) > 1 and [key.part_of_time for key in times] != _CALENDAR[: len(times)]:
            raise ValueError(
                f"the time is told by {listing(time)}; give one column of dates, or a year, a month and a day"
            )
        return replace(layout, time=time, sites=tuple(name for name in layout.by if name not in time))
    dated = (
        layout.time
        or layout.dates
        or [name for place, name in enumerate(header.names[:100]) if holds_dates(table, place)]
    )
    if len(dated) > 1:
        raise ValueError(
            f"{header.table} has dates in {listing(dated)}; name the one that lags follow in --along"
        )
    sites = layout.sites or tuple(filter(None, [layout.random or layout.group]))
    return replace(layout, time=tuple(dated), sites=sites)


def _time(rows: Rows, layout: Layout, dialect: Dialect, remarks: Remarks) -> np.ndarray | None:
    parts = [times_of(rows.text[name], name, dialect, rows.place, remarks) for name in layout.time]
    if len(parts) < 2:
        return parts[0] if parts else None
    year, month, day = [*parts, np.ones(len(rows))][:3]
    if month.dtype.kind == "M":  # its name
        month = month.astype("datetime64[M]").astype(int) % 12 + 1
    months = (12 * (year - 1970) + month - 1).astype(int).astype("datetime64[M]")
    return months.astype("datetime64[D]") + (day - 1).astype(int)


def _shifted(rows: Rows, layout: Layout, base: Layout, chosen: np.ndarray, others: np.ndarray) -> Rows:
    """The ``chosen`` rows. Each one's ``others`` are the row ahead and the earlier ones, or -1."""

    def numbers(name: str, places: np.ndarray) -> np.ndarray:
        return np.where(places >= 0, rows.numbers[places, base.slot(name)], np.nan)

    later = (*layout.responses, layout.weight, layout.exposure) if layout.responses else ()
    lagged = [numbers(name, others[:, 1 : most + 2]) for name, most in layout.lags.items()]
    scalars = [numbers(name, others[:, 0] if name in later else chosen) for name in layout.scalars]
    ahead = pa.array(others[:, 0], mask=others[:, 0] < 0)
    text = {name: column.take(ahead if name in later else chosen) for name, column in rows.text.items()}
    values = np.column_stack([rows.numbers[chosen, : base.n_points], *lagged, *scalars])
    if layout.response_is_curve:
        values[:, layout.spans[0]] = np.where(
            others[:, :1] >= 0, rows.numbers[others[:, 0], base.spans[0]], np.nan
        )
    marks = rows.marks and rows.marks.taking(chosen)
    return Rows(values, text, rows.lines[chosen], lambda row: rows.place(int(chosen[row])), marks)


def curves_of(batches: Iterable[Rows], layout: Layout, dialect: Dialect, remarks: Remarks) -> Iterator[Rows]:
    """From batches laid out as ``layout.of_rows``. Rows that are to be learned come in the order of time."""
    if not (held := list(batches)):
        return
    rows = joined(held)
    time, sites = (
        _time(rows, layout, dialect, remarks),
        [to_labels(rows.text[name], dialect) for name in layout.sites],
    )
    is_placed = np.ones(len(rows), dtype=bool) if time is None else ~np.isnan(time)
    for column in sites:
        is_placed &= column.is_valid().to_numpy(zero_copy_only=False)
    placed, lags = (
        np.flatnonzero(is_placed),
        np.r_[-layout.ahead, : max(layout.lags.values(), default=-1) + 1],
    )
    others = np.full((len(rows), len(lags)), -1)
    if len(placed):
        by = np.column_stack([own.to_numpy(zero_copy_only=False)[placed] for own in sites]) if sites else None
        found = earlier_rows(
            len(placed),
            lags,
            None if time is None else time[placed],
            by,
            lambda row: rows.place(int(placed[row])),
        )
        others[placed] = np.where(found >= 0, placed[found], -1)
    within = f", within each {' and '.join(layout.sites)}" if sites else ""
    remarks.note(f"Steps in time follow {', '.join(layout.time) or 'the order of the rows'}{within}.")
    order = np.argsort(time, kind="stable") if time is not None and layout.responses else np.arange(len(rows))
    for own in runs(len(rows), max(_BATCH_CELLS // (layout.n_points + 1), 64)):
        yield _shifted(rows, layout, layout.of_rows, order[own], others[order[own]])
