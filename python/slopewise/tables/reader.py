"""Curves from a series of tables, wide or long, in batches."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace

from slopewise.tables.cells import to_labels
from slopewise.tables.dates import with_dates
from slopewise.tables.layout import Layout
from slopewise.tables.names import listing
from slopewise.tables.table import Rows, Table

# A table, and what to tell how much of it has been read.
Watched = tuple[Table, Callable[[float], None]]


@dataclass
class Remarks:
    """What the user should know about a reading: counts of what was left out, by reason, and notes."""

    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Adds a note, once."""
        if text not in self.notes:
            self.notes.append(text)


@contextmanager
def read_curves(
    tables: Iterable[Watched], layout: Layout, remarks: Remarks
) -> Iterator[tuple[Layout, Callable[[], Iterator[Rows]]]]:
    """The layout with its grids, and a function that starts a pass over the curves.

    Wide tables keep their order, and ``tables`` is iterated once for each pass. Long tables are read at once,
    and come out ordered by the ``by`` columns.
    """
    from slopewise.tables import series

    dialect = next(iter(tables))[0].dialect
    with _read_rows(tables, layout.of_rows, remarks) as (found, batches):
        if layout.is_series:
            settled = replace(
                layout, order=found.order, implied_groups=found.implied_groups, scattered=found.scattered
            )
            found = settled.with_lags(found.curves, found.grids)

        def curves() -> Iterator[Rows]:
            each = series.curves_of(batches(), found, dialect, remarks) if layout.is_series else batches()
            return (with_dates(rows, layout.dates, dialect) for rows in each)

        yield found, curves


@contextmanager
def _read_rows(
    tables: Iterable[Watched], layout: Layout, remarks: Remarks
) -> Iterator[tuple[Layout, Callable[[], Iterator[Rows]]]]:
    if not layout.by:
        with ExitStack() as stack:
            # Closing a pass that was abandoned stops its parsing threads.
            yield layout, lambda: stack.enter_context(closing(_wide(tables, layout, remarks)))
        return
    from slopewise.tables.readings import sorted_readings

    with sorted_readings(tables, layout, remarks) as readings:
        yield readings.layout, readings.curves


def _wide(tables: Iterable[Watched], layout: Layout, remarks: Remarks) -> Generator[Rows, None, None]:
    for table, progress in tables:
        columns = [*_curve_columns(table, layout, remarks), *map(table.header.column, layout.scalars)]
        for rows in table.read(columns, [*layout.labels, *layout.ids], progress):
            labels = {name: to_labels(rows.text[name], table.dialect) for name in layout.labels}
            yield replace(rows, text=rows.text | labels)


def _curve_columns(table: Table, layout: Layout, remarks: Remarks) -> Iterator[int]:
    header = table.header
    for name, grid in zip(layout.curves, layout.grids, strict=True):
        columns = header.curve(name, alone=len(layout.curves) == 1)
        if absent := [position for position in grid.tolist() if position not in columns]:
            raise ValueError(
                f"{header.table} lacks {len(absent)} of the {len(grid)} positions of {name!r}: "
                f"{listing(absent, most=5)}"
            )
        yield from (columns.pop(position) for position in grid.tolist())
        unused = [*(header.names[column] for column in columns.values()), *header.strays(name)]
        if unused := [column for column in unused if column not in layout.expected]:
            remarks.note(
                f"These columns are not on the grid of {name!r} and were not used: {listing(unused)}."
            )
