"""Long tables, sorted into curves by DuckDB, which spills to disk what does not fit in memory.

Columns go into the database under names of ours, so no name from a file is ever part of a query.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopewise.base.errors import Advice, OptionError
from slopewise.base.limits import MAX_POINTS
from slopewise.tables.assembly import MOST_SPARSE, Sorted, assemble
from slopewise.tables.cells import CLOCK, to_hours, to_labels
from slopewise.tables.keys import Key, arranged
from slopewise.tables.layout import Layout
from slopewise.tables.names import fold
from slopewise.tables.ordering import label_order
from slopewise.tables.reader import Remarks, Watched
from slopewise.tables.table import Rows, Table

_BY = Advice("--by", "by")
BATCH_READINGS = 1 << 17
FINE_POINTS = 1_024
_MEMORY = "512MB"
# An origin is a table's number and a line in it, packed into one integer.
_LINE_BITS = 40


class Readings:
    """The readings of some long tables: ``add`` each, ``settle``, then take the ``curves``."""

    def __init__(self, database: duckdb.DuckDBPyConnection, layout: Layout, remarks: Remarks) -> None:
        self.layout = layout
        self._database = database
        self._remarks = remarks
        self._places: list[str] = []
        self._date_format: str | None = None
        self._has_clock = False
        self._text = list(dict.fromkeys([*layout.by, *layout.labels, *layout.ids]))
        self._width = len(layout.curves) + len(layout.scalars)
        self._ranks = ""
        columns = [
            *(f"text{index} VARCHAR" for index in range(len(self._text))),
            *(f"number{index} DOUBLE" for index in range(self._width)),
        ]
        database.execute(
            f"CREATE TABLE readings (origin BIGINT, position DOUBLE, day VARCHAR, {', '.join(columns)})"
        )

    def add(self, watched: Watched) -> None:
        """Stores a table's readings, and counts those that belong nowhere."""
        table, progress = watched
        layout, along = self.layout, str(self.layout.along)
        start = len(self._places) << _LINE_BITS
        self._places.append(table.place)
        self._date_format = table.dialect.date_format
        clock = any(re.search(CLOCK, cell) for cell in table.sample([table.header.column(along)]))
        self._has_clock |= clock
        numbers = [*layout.curves, *layout.scalars, *([] if clock else [along])]
        text = [*self._text, *([along] if clock else [])]
        for rows in table.read([table.header.column(name) for name in numbers], text, progress):
            position = (
                to_hours(rows.text[along], table.dialect, along, rows.place) if clock else rows.numbers[:, -1]
            )
            labels = [self._labels(table, rows, name) for name in self._text]
            usable = np.ones(len(rows), dtype=bool)
            present = [
                column.is_valid().to_numpy(zero_copy_only=False) for column in labels[: len(layout.by)]
            ]
            for name, has in zip([*layout.by, along], [*present, np.isfinite(position)], strict=True):
                if lacking := np.count_nonzero(usable & ~has):
                    self._remarks.skipped[f"readings with no {name}"] += int(lacking)
                usable &= has
            day = _day(rows.text[along]) if clock else pa.nulls(len(rows), pa.string())
            columns = [start + rows.lines, position, day, *labels, *rows.numbers.T[: self._width]]
            batch = pa.table(columns, names=[str(index) for index in range(len(columns))])
            self._database.from_arrow(batch.filter(usable)).insert_into("readings")

    def settle(self) -> None:
        """Ranks the curves, and chooses the grid unless the layout has one."""
        layout, execute = self.layout, self._database.execute
        joins, keys = [], []
        for index, name in enumerate(layout.by):
            execute(
                f"CREATE OR REPLACE TABLE labels AS SELECT text{index} AS label, count(*) AS readings, "
                "min(origin) AS origin FROM readings GROUP BY label"
            )
            order, kind = label_order(
                self._database, name, layout.is_text(name), self._date_format, self._locate
            )
            keys.append(Key(name, kind, execute("SELECT count(*) FROM labels").fetchall()[0][0]))
            execute(
                f"CREATE TABLE ranks{index} AS "
                f"FROM labels SELECT label AS text{index}, dense_rank() OVER (ORDER BY {order}) rank{index}"
            )
            joins.append(f"JOIN ranks{index} USING (text{index})")
        execute(f"CREATE VIEW ranked AS FROM readings {' '.join(joins)}")
        if layout.arranges_keys and not layout.order:
            sorting, groups = arranged(keys)
            self.layout = replace(layout, order=sorting, implied_groups=(*layout.implied_groups, *groups))
        self._ranks = ", ".join(f"rank{layout.by.index(name)}" for name in self.layout.order or layout.by)
        if self._has_clock:
            self._refuse_several_days()
        if layout.curves and not layout.grids:
            self._choose_grid()

    def curves(self) -> Iterator[Rows]:
        """The curves in order, a batch at a time."""
        query = self._database.sql(f"FROM ranked ORDER BY {self._ranks}, position, origin")
        unfinished = None
        for batch in query.to_arrow_reader(BATCH_READINGS):
            table = pa.Table.from_batches([batch])
            table = table if unfinished is None else pa.concat_tables([unfinished, table])
            last = self._starts(table)[-1]
            if last > 0:
                yield self._assemble(table[:last])
            unfinished = table[last:]
        if unfinished is not None:
            yield self._assemble(unfinished)

    def _labels(self, table: Table, rows: Rows, name: str) -> pa.Array:
        text = rows.text[name]
        if name in self.layout.by and fold(name) == fold(str(self.layout.along)):
            # One timestamp gives both the day that a curve covers and the time along it.
            text = _day(text)
        return to_labels(text, table.dialect) if name in (*self.layout.by, *self.layout.labels) else text

    def _refuse_several_days(self) -> None:
        """Hours of the day would fold the days of such a curve onto one another."""
        query = (
            f"SELECT min(origin) AS first, min(day), max(day) FROM ranked GROUP BY {self._ranks} "
            "HAVING min(day) <> max(day) ORDER BY first LIMIT 1"
        )
        if found := self._database.execute(query).fetchone():
            raise OptionError(
                f"{self._locate(found[0])}, column {self.layout.along!r}: this curve has readings on both "
                f"{found[1]} and {found[2]}; add that column to ",
                _BY,
                " for a curve a day, or give positions as numbers, such as the hours since a curve began",
            )

    def _choose_grid(self) -> None:
        """The positions that the curves share or, if each has its own, as many even ones as is typical.

        Sparse curves get many more, so that each reading stays where it is.
        """
        layout = self.layout
        counts = (
            f"SELECT count(*) AS n, min(position) AS a, max(position) AS b FROM ranked GROUP BY {self._ranks}"
        )
        curves, readings, typical, first, last = self._database.execute(
            f"SELECT count(*), sum(n), ceil(avg(n))::BIGINT, min(a), max(b) FROM ({counts})"
        ).fetchall()[0]
        if not curves:
            raise ValueError("there are no readings to make curves of")
        if first == last:
            raise ValueError(f"every reading has {layout.along} = {first:g}; a curve needs several positions")
        shared = self._database.execute(
            "SELECT position, count(*) AS n FROM readings GROUP BY position HAVING n >= ? ORDER BY position",
            [curves / 10],
        ).fetchnumpy()
        grid = np.asarray(shared["position"])
        scattered = bool(shared["n"].sum() < 0.9 * readings or len(grid) > 2 * typical)
        if typical < 2 and shared["n"].sum() >= 0.9 * readings:
            raise OptionError(
                "each curve has one reading; leave out of ", _BY, f" what changes with {layout.along}"
            )
        if scattered and typical <= MOST_SPARSE and not layout.points:
            grid = self._fine_grid(first, last)
        elif layout.points or scattered:
            grid = np.linspace(first, last, layout.points or typical)
        if len(grid) > MAX_POINTS:
            raise OptionError(
                f"the curves have {len(grid):,} positions; give ",
                Advice("--points", "a grid"),
                f", up to {MAX_POINTS:,}",
            )
        self.layout = replace(layout, grids=(grid,) * len(layout.curves), scattered=scattered)

    def _fine_grid(self, first: float, last: float) -> np.ndarray:
        """That of the readings, if they lie on an even one that is not too long."""
        query = f"SELECT DISTINCT position FROM readings ORDER BY position LIMIT {FINE_POINTS + 1}"
        positions = np.asarray(self._database.execute(query).fetchnumpy()["position"])
        step = np.diff(positions).min()
        steps = (positions - first) / step
        if (last - first) / step >= FINE_POINTS or abs(steps - steps.round()).max() > 1e-6:
            return np.linspace(first, last, FINE_POINTS)
        grid = np.linspace(first, last, round((last - first) / step) + 1)
        grid[steps.round().astype(int)] = positions
        return grid

    def _starts(self, table: pa.Table) -> np.ndarray:
        ranks = np.array([table[f"rank{index}"].to_numpy() for index in range(len(self.layout.by))])
        return np.flatnonzero(np.diff(ranks, prepend=0).any(axis=0))

    def _assemble(self, table: pa.Table) -> Rows:
        origins = table["origin"].to_numpy()
        readings = Rows(
            numbers=np.reshape(
                [table[f"number{index}"].to_numpy() for index in range(self._width)], (-1, len(table))
            ).T,
            text={name: table[f"text{index}"].combine_chunks() for index, name in enumerate(self._text)},
            lines=origins % (1 << _LINE_BITS),
            place=lambda row: self._locate(origins[row]),
        )
        return assemble(
            Sorted(readings, table["position"].to_numpy(), self._starts(table)), self.layout, self._remarks
        )

    def _locate(self, origin: int) -> str:
        table, line = divmod(origin, 1 << _LINE_BITS)
        return f"{self._places[table]} {line}"


def _day(timestamps: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(timestamps, CLOCK + ".*", "")


@contextmanager
def sorted_readings(tables: Iterable[Watched], layout: Layout, remarks: Remarks) -> Iterator[Readings]:
    """Reads long tables into a database that lasts as long as the context."""
    with TemporaryDirectory(prefix="slopewise-") as folder:
        # Left alone, DuckDB would spill into the working directory, and only at 80% of the machine's memory.
        config: dict = {"temp_directory": folder, "memory_limit": _MEMORY, "threads": min(pa.cpu_count(), 4)}
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_progress_bar = false")
            readings = Readings(database, layout, remarks)
            try:
                for watched in tables:
                    readings.add(watched)
                readings.settle()
                yield readings
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                cause = str(error).splitlines()[0]
                raise OSError(f"the readings could not be sorted in {folder}: {cause}") from error
            except RuntimeError as error:
                # DuckDB reports Ctrl-C as an error of its own.
                if isinstance(error.__cause__, KeyboardInterrupt):
                    raise KeyboardInterrupt from None
                raise
