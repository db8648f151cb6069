"""Curves from a series of tables, wide or long, in batches."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import numpy as np

from slopewise.tables import series
from slopewise.tables.dates import with_dates
from slopewise.tables.labels import Spellings, as_known, to_labels
from slopewise.tables.layout import Layout
from slopewise.tables.ledger import Ledger
from slopewise.tables.names import listing
from slopewise.tables.regridding import Reading, reading_of
from slopewise.tables.remarks import Remarks
from slopewise.tables.table import Rows, Table, Watched

Pass = Callable[[], Iterator[Rows]]


@contextmanager
def open_curves(
    tables: Iterable[Watched],
    layout: Layout,
    remarks: Remarks,
    levels: Mapping[str, list[str]] | None = None,
    ledger: Ledger | None = None,
) -> Iterator[tuple[Layout, Pass]]:
    """The layout with its grids, and a function that starts a pass over the curves.

    Wide tables keep their order, and ``tables`` is iterated once for each pass. Long tables are read at once,
    and come out ordered by the ``by`` columns. ``levels`` are the labels that a model knows, and a ``ledger``
    leaves out what it has learned.
    """
    first = next(iter(tables))[0]
    dialect, known = first.dialect, levels or {}
    with _open_rows(tables, layout.of_rows, remarks, ledger) as (found, batches):
        if layout.is_series:
            decided = "order", "implied_groups", "scattered", "ragged", "day_start", "utc_offsets"
            settled = replace(layout, **{name: getattr(found, name) for name in decided})
            found = settled.with_lags(found.curves, found.grids)

        def curves() -> Iterator[Rows]:
            watched = {name: Spellings(name, remarks, known.get(name, ())) for name in layout.labels}
            for rows in (
                series.curves_of(batches(), found, dialect, remarks) if layout.is_series else batches()
            ):
                if ledger and not (rows := ledger.fresh(rows, lack_a_response(rows, found))):
                    continue
                labels = {name: as_known(rows.text[name], known.get(name, ())) for name in watched}
                for name, own in labels.items():
                    watched[name].see(own)
                yield with_dates(replace(rows, text=rows.text | labels), layout.dates, dialect, remarks)
            first.account(remarks)

        yield found, curves


def is_missing(rows: Rows, layout: Layout, name: str) -> np.ndarray:
    if name in layout.labels:
        return np.asarray(rows.text[name].is_null())
    return np.isnan(rows.numbers[:, layout.slot(name)])


def lack_a_response(rows: Rows, layout: Layout) -> np.ndarray:
    if layout.response_is_curve:
        return np.asarray(np.isnan(rows.numbers[:, layout.spans[0]]).all(axis=1))
    return np.asarray(np.all([is_missing(rows, layout, name) for name in layout.responses], axis=0))


@contextmanager
def _open_rows(
    tables: Iterable[Watched], layout: Layout, remarks: Remarks, ledger: Ledger | None
) -> Iterator[tuple[Layout, Pass]]:
    if not layout.by:
        with ExitStack() as stack:
            # Closing a pass that was abandoned stops its parsing threads.
            yield layout, lambda: stack.enter_context(closing(_wide(tables, layout, remarks, ledger)))
        return
    from slopewise.tables.readings import sorted_readings

    with sorted_readings(tables, layout, remarks, ledger) as readings:
        yield readings.layout, readings.curves


def _wide(
    tables: Iterable[Watched], layout: Layout, remarks: Remarks, ledger: Ledger | None
) -> Generator[Rows, None, None]:
    if ledger:
        ledger.restart()
    for table, progress in tables:
        readings = [_reading(table, layout, index, remarks) for index in range(len(layout.curves))]
        points = [column for own in readings for column in own.columns]
        columns = [*points, *map(table.header.column, layout.scalars)]
        batches = table.read(columns, [*layout.labels, *layout.ids], progress, remarks)
        if ledger:
            batches = ledger.marked(table, batches, list(range(len(points) or len(columns))), (), remarks)
        ends = np.cumsum([len(own.columns) for own in readings])
        for rows in batches:
            numbers = rows.numbers
            if any(own.weights is not None for own in readings):
                *curves, scalars = np.split(numbers, ends, axis=1)
                numbers = np.hstack([*map(Reading.on_grid, readings, curves), scalars])
            labels = {
                name: to_labels(rows.text[name], table.dialect, layout.is_factor(name))
                for name in layout.labels
            }
            yield replace(rows, numbers=numbers, text=rows.text | labels)


def _reading(table: Table, layout: Layout, index: int, remarks: Remarks) -> Reading:
    header, name, alone = table.header, layout.curves[index], len(layout.curves) == 1
    curve = header.curve(name, alone)
    reading = reading_of(header, name, curve, layout.grids[index], remarks)
    others = sorted({*curve.values()} - {*reading.columns})
    unused = [*(header.names[column] for column in others), *header.strays(name, curve.values())]
    if unused := [column for column in unused if column not in layout.expected]:
        remarks.doubt(f"These columns are not on the grid of {name!r} and were not used: {listing(unused)}.")
    return reading
