"""Long tables, sorted into curves by DuckDB, which spills to disk what does not fit in memory.

Columns go into the database under names of ours, so no name from a file is ever part of a query.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa

from slopewise.base.errors import Advice, OptionError
from slopewise.tables import days
from slopewise.tables.assembly import Sorted, assemble
from slopewise.tables.cells import Dialect, Place, without_blanks
from slopewise.tables.clock import clock_time, offset_hours, read_times, tells_time
from slopewise.tables.grids import choose_grid
from slopewise.tables.keys import Key, arranged
from slopewise.tables.labels import Spellings, to_labels
from slopewise.tables.layout import Layout
from slopewise.tables.ledger import Ledger
from slopewise.tables.names import fold
from slopewise.tables.ordering import Labels, ranks_of, values_of
from slopewise.tables.remarks import Remarks, check_losses
from slopewise.tables.table import Marks, Rows, Table, Watched
from slopewise.tables.tails import Tails

BATCH_READINGS = 1 << 17
_MEMORY = "512MB"
# An origin is a table's number and a line in it, packed into one integer.
_LINE_BITS = 40


class Readings:
    """The readings of some long tables: ``add`` each, ``settle``, then take the ``curves``."""

    def __init__(
        self, database: duckdb.DuckDBPyConnection, layout: Layout, remarks: Remarks, ledger: Ledger | None
    ) -> None:
        self.layout = layout
        self._database, self._remarks, self._ledger = database, remarks, ledger
        self._places: list[Place] = []
        self._dialect = Dialect()
        self._has_clock, self._n_read = False, 0
        self._offsets: set[float] = set()
        self._text = list(dict.fromkeys([*layout.by, *layout.labels, *layout.ids]))
        self._keys = [f"text{index}" for index in range(len(layout.by))]
        # One timestamp may give both the day that a curve covers and the time along it.
        self._stamp = next((own for own in layout.by if fold(own) == fold(str(layout.along))), None)
        self._width = len(layout.curves) + len(layout.scalars)
        self._ranks, self._chosen = "", "ranked"
        columns = [
            *(f"text{index} VARCHAR" for index in range(len(self._text))),
            *(f"number{index} DOUBLE" for index in range(self._width)),
            *(["is_old BOOLEAN", "digest BIGINT"] if ledger else []),
        ]
        database.execute(
            f"CREATE TABLE readings (origin BIGINT, position DOUBLE, day VARCHAR, {', '.join(columns)})"
        )

    def add(self, watched: Watched) -> None:
        """Stores a table's readings, and counts those that belong nowhere."""
        table, progress = watched
        layout, along, self._dialect = self.layout, str(self.layout.along), table.dialect
        start = len(self._places) << _LINE_BITS
        self._places.append(table.place)
        is_clock = any(map(tells_time, table.sample([table.header.column(along)])))
        self._has_clock |= is_clock
        numbers = [
            table.header.column(own) for own in (*layout.curves, *layout.scalars, *[along] * (not is_clock))
        ]
        batches = table.read(numbers, [*self._text, *[along] * is_clock], progress, self._remarks)
        if self._ledger:
            readings = [*range(len(layout.curves)), *range(self._width, len(numbers))]
            batches = self._ledger.marked(
                table, batches, readings, [*layout.by, *[along] * is_clock], self._remarks
            )
        for rows in batches:
            self._n_read += len(rows)
            position, day = self._times(table, rows) if is_clock else (rows.numbers[:, -1], None)
            labels = [self._labels(rows, name, day) for name in self._text]
            usable = np.ones(len(rows), dtype=bool)
            is_new = ~rows.marks.are_old if rows.marks else True
            present = [np.asarray(column.is_valid()) for column in labels[: len(layout.by)]]
            for name, has in zip([*layout.by, along], [*present, np.isfinite(position)], strict=True):
                if lacking := np.count_nonzero(usable & ~has & is_new):
                    self._remarks.skipped[f"readings with no {name}"] += int(lacking)
                usable &= has
            days = pa.nulls(len(rows), pa.string()) if day is None or self._stamp else day
            columns = [start + rows.lines, position, days, *labels, *rows.numbers.T[: self._width]]
            if rows.marks:
                columns += [rows.marks.are_old, rows.marks.entries(np.arange(len(rows)))[:, 2]]
            batch = pa.table(columns, names=[str(index) for index in range(len(columns))])
            self._database.from_arrow(batch if usable.all() else batch.filter(usable)).insert_into("readings")

    def _times(self, table: Table, rows: Rows) -> tuple[np.ndarray, pa.Array]:
        along = str(self.layout.along)
        times = read_times(without_blanks(rows.text[along], table.dialect))
        if times.unread >= 0:
            cell = rows.text[along][times.unread].as_py()
            raise ValueError(f"{rows.place(times.unread)}, column {along!r}: {cell!r} is not a time of day")
        self._offsets.update(own for own in map(offset_hours, times.offsets) if own is not None)
        return times.hours, times.days

    def _labels(self, rows: Rows, name: str, day: pa.Array | None) -> pa.Array:
        text = day if name == self._stamp and day is not None else rows.text[name]
        if name not in (*self.layout.by, *self.layout.labels):
            return text
        return to_labels(text, self._dialect, self.layout.is_factor(name) and name not in self.layout.by)

    def settle(self) -> None:
        """Ranks the curves, and chooses the grid unless the layout has one."""
        execute = self._database.execute
        if n_stored := execute("SELECT count(*) FROM readings").fetchall()[0][0]:
            check_losses(n_stored, self._n_read, self._remarks, self._dialect.allow_skips, "readings")
        if self._has_clock and self._stamp:
            self._start_days(are_dates=True)
        keys = [self._rank(index) for index in range(len(self._keys))]
        joins = (f"JOIN ranks{index} USING ({key})" for index, key in enumerate(self._keys))
        execute(f"CREATE VIEW ranked AS FROM readings {' '.join(joins)}")
        if self._has_clock and not self._stamp:
            self._start_days(are_dates=any(key.kind == "date" for key in keys))
        layout = self.layout
        if layout.arranges_keys and not layout.order:
            sorting, groups = arranged(keys)
            layout = replace(layout, order=sorting, implied_groups=(*layout.implied_groups, *groups))
        self._ranks = ", ".join(f"rank{layout.by.index(name)}" for name in layout.order or layout.by)
        execute(
            f"CREATE TABLE curves AS SELECT {self._ranks}, count(*) AS n, min(position) AS opens, "
            "max(position) AS closes, min(origin) AS first_row, max(origin) AS last_row FROM ranked GROUP "
            "BY ALL"
        )
        is_new = bool(layout.curves and not layout.grids)
        if is_new:
            grid, scattered = choose_grid(self._database, layout, self._ranks)
            layout = replace(layout, grids=(grid,) * len(layout.curves), scattered=scattered)
        self.layout = layout
        if layout.curves and not is_new:
            self._refuse_other_units()
        if layout.curves and self._ledger:
            self._hold_back(self._ledger, is_new)

    def _distinct(self, index: int) -> Labels:
        found = self._database.sql(
            f"SELECT text{index}, count(*), min(origin) AS origin FROM readings GROUP BY 1 ORDER BY origin"
        ).to_arrow_table()
        text, counts, origins = (own.combine_chunks() for own in found.columns)
        return Labels(
            self._text[index], text, np.asarray(counts), lambda own: self._locate(origins[own].as_py())
        )

    def _rank(self, index: int) -> Key:
        labels = self._distinct(index)
        Spellings(labels.name, self._remarks).see(labels.text)
        is_text = self.layout.is_text(labels.name)
        values = None if is_text else values_of(labels, self._dialect.date_format, self._remarks, False)
        ranks = pa.table({f"text{index}": labels.text, f"rank{index}": ranks_of(labels.text, values)})
        self._database.from_arrow(ranks).create(f"ranks{index}")
        kind = "text" if values is None else "date" if values.dtype.kind == "M" else "number"
        return Key(labels.name, kind, len(labels.text))

    def _start_days(self, are_dates: bool) -> None:
        """Moves the readings that come after a curve's midnight to the hours beyond 24."""
        layout, database, start = self.layout, self._database, self.layout.day_start
        stamp = layout.by.index(self._stamp) if self._stamp else None
        if start is None and layout.grids:
            start = days.start_of_grid(layout.grids[0])
        elif start is None and stamp is None:
            start = days.start_of_curves(database, self._keys, are_dates)
        elif start is None:
            names = [own for own in layout.plain_responses if not layout.is_text(own)]
            columns = [
                *(f"number{len(layout.curves) + layout.scalars.index(own)}" for own in names),
                *(f"text{self._text.index(own)}" for own in layout.plain_responses if own not in names),
            ]
            others = [key for index, key in enumerate(self._keys) if index != stamp]
            start = days.start_of_stamps(database, others, next(iter(columns), None))
        if start and stamp is not None:
            self._move_to_the_day_before(stamp, start)
        if (
            start
            and database.execute(
                "UPDATE readings SET position = position + 24 WHERE position < ?", [start]
            ).fetchall()[0][0]
        ):
            self._remarks.note(
                f"Times of day before {clock_time(start)} end the day before, so they count on from 24."
            )
        offsets = sorted(self._offsets.union(layout.utc_offsets))
        if offsets and offsets[-1] - offsets[0] > 1:
            self._remarks.doubt(
                f"{layout.along} has the offsets {offsets[0]:+g} and {offsets[-1]:+g} hours from UTC, here "
                "or in the model's files. Each time was taken by its own clock."
            )
        self.layout = replace(layout, day_start=start, utc_offsets=tuple(offsets))
        if stamp is None:
            self._refuse_several_days()

    def _move_to_the_day_before(self, index: int, start: float) -> None:
        labels = self._distinct(index)
        dates = values_of(labels, self._dialect.date_format, self._remarks, is_measured=True)
        if dates is None or dates.dtype.kind != "M":
            raise ValueError(f"{labels.place(0)}, column {labels.name!r}: the times need their dates")
        spelled = dict(zip(dates.tolist(), labels.text.to_pylist(), strict=True))
        form = self._dialect.date_format or "%Y-%m-%d"
        before = [spelled.get(own, own.strftime(form)) for own in (dates - np.timedelta64(1, "D")).tolist()]
        self._database.register("eves", pa.table({"label": labels.text, "eve": before}))
        self._database.execute(
            f"UPDATE readings SET text{index} = eve FROM eves WHERE text{index} = label AND position < ?",
            [start],
        )

    def _refuse_several_days(self) -> None:
        """Hours of the day would fold the days of such a curve onto one another."""
        query = (
            "SELECT min(origin) AS first, min(day), max(day) FROM readings GROUP BY "
            f"{', '.join(self._keys)}, position >= 24 HAVING min(day) <> max(day) ORDER BY first LIMIT 1"
        )
        if found := self._database.execute(query).fetchone():
            raise OptionError(
                f"{self._locate(found[0])}, column {self.layout.along!r}: this curve has readings on both "
                f"{found[1]} and {found[2]}; add that column to ",
                Advice("--by", "by"),
                " for a curve a day, say by ",
                Advice("--day-starts", "day_starts"),
                " when a day starts, or give positions as numbers, such as the hours since a curve began",
            )

    def _refuse_other_units(self) -> None:
        grid = self.layout.grids[0]
        n, opens, closes = self._database.sql(
            "SELECT max(n), min(opens), max(closes) FROM curves"
        ).fetchall()[0]
        if n and n > 2 and closes > opens:
            is_squeezed = closes - opens < np.diff(grid).min() and not self.layout.scattered
            if is_squeezed or closes - opens > 20 * np.ptp(grid):
                raise ValueError(
                    f"{self.layout.along} runs from {opens:g} to {closes:g}, but the grid from {grid[0]:g} "
                    f"to {grid[-1]:g}; give the positions in the grid's unit"
                )

    def _hold_back(self, ledger: Ledger, is_new: bool) -> None:
        """Leaves out the curves that a log may still be writing."""
        tails = Tails(self._database, self._ranks, self.layout.grids[0], _LINE_BITS, ledger.is_update)
        if is_new:
            self.layout = replace(self.layout, ragged=tails.are_ragged())
        if ledger.is_live:
            ledger.is_in_turn = tails.are_in_order() and (ledger.is_update or tails.follow_each_other())
        if not ledger.holds_back or (self.layout.ragged and not ledger.is_live):
            return
        if len(waiting := tails.readings(self.layout.ragged)):
            ledger.incomplete = _entries(waiting)
            ledger.n_incomplete = len(waiting.group_by(self._ranks.split(", ")).aggregate([]))
            self._database.register("waiting", waiting.select(["origin"]))
            self._chosen = "ranked ANTI JOIN waiting USING (origin)"

    def curves(self) -> Iterator[Rows]:
        """The curves in order, a batch at a time."""
        if self._ledger:
            self._ledger.forget_unanswered()
        query = self._database.sql(f"FROM {self._chosen} ORDER BY {self._ranks}, position, origin")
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
            marks=Marks(table["is_old"].to_numpy(), _entries(table).__getitem__) if self._ledger else None,
        )
        found = Sorted(readings, table["position"].to_numpy(), self._starts(table), self._has_clock)
        return assemble(found, self.layout, self._remarks)

    def _locate(self, origin: int) -> str:
        table, line = divmod(int(origin), 1 << _LINE_BITS)
        return self._places[table](line)


def _entries(readings: pa.Table) -> np.ndarray:
    return np.column_stack([*np.divmod(readings["origin"].to_numpy(), 1 << _LINE_BITS), readings["digest"]])


@contextmanager
def sorted_readings(
    tables: Iterable[Watched], layout: Layout, remarks: Remarks, ledger: Ledger | None
) -> Iterator[Readings]:
    """Reads long tables into a database that lasts as long as the context."""
    with TemporaryDirectory(prefix="slopewise-") as folder:
        # Left alone, DuckDB would spill into the working directory, and only at 80% of the machine's memory.
        config: dict = {"temp_directory": folder, "memory_limit": _MEMORY, "threads": min(pa.cpu_count(), 4)}
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_progress_bar = false")
            readings = Readings(database, layout, remarks, ledger)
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
