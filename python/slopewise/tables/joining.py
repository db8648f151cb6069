"""Further columns from a second table, such as lab values, matched by a sample's id."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopewise.tables.cells import Place
from slopewise.tables.labels import likeness, to_labels
from slopewise.tables.names import Header, fold, listing
from slopewise.tables.remarks import Remarks
from slopewise.tables.table import Progress, Rows, Table, joined

_SHOWN = 5


class Join:
    """The second table, which is held in memory, and an account of the ids that found no match."""

    def __init__(self, table: Table, on: str) -> None:
        self.table, self.on = table, on
        table.header.column(on)
        self._held: dict[tuple[tuple[int, ...], tuple[str, ...]], Rows] = {}
        self._absent: dict[str, None] = {}
        self._used: set[int] = set()

    def rows(self, numbers: Sequence[int], text: Sequence[str], remarks: Remarks) -> Rows:
        key = tuple(numbers), tuple(text)
        if key not in self._held:
            batches = list(self.table.read(numbers, [*text, self.on], lambda _: None, remarks))
            if not batches:
                raise ValueError(f"{self.table.header.table} has no rows below the header")
            self._held[key] = rows = joined(batches)
            self._refuse_conflicts(rows)
        return self._held[key]

    @cached_property
    def _ids(self) -> pa.Array:
        return to_labels(next(iter(self._held.values())).text[self.on], self.table.dialect)

    @cached_property
    def _stems(self) -> pa.Array:
        return pa.array([own and PurePath(own).stem for own in self._ids.to_pylist()], pa.string())

    def _refuse_conflicts(self, rows: Rows) -> None:
        firsts = pc.index_in(self._ids, self._ids).to_numpy()
        same = (
            (rows.numbers == rows.numbers[firsts]) | np.isnan(rows.numbers) & np.isnan(rows.numbers[firsts])
        ).all(1)
        for column in rows.text.values():
            labels = column.to_numpy(zero_copy_only=False)
            same &= labels == labels[firsts]
        for row in np.flatnonzero(~same & self._ids.is_valid().to_numpy(zero_copy_only=False))[:1]:
            raise ValueError(
                f"{rows.place(firsts[row])} and {rows.place(row)} give different values for "
                f"{self.on} {self._ids[row].as_py()!r}; keep one row for each"
            )

    def find(self, ids: pa.Array, are_files: bool) -> pa.Array:
        """The row of each id, or null. The ids of files may be written with their endings."""
        found = pc.index_in(ids, self._ids, skip_nulls=True)
        if are_files:
            found = pc.coalesce(found, pc.index_in(ids, self._stems, skip_nulls=True))
        self._used.update(found.unique().drop_null().to_pylist())
        self._absent |= dict.fromkeys(ids.filter(found.is_null()).unique().drop_null().to_pylist())
        return found

    def account(self, remarks: Remarks) -> None:
        """Once every table has been read."""
        if not self._held:
            return
        name, used = (
            self.table.header.table,
            set(self._ids.take(pa.array(self._used, pa.int64())).to_pylist()),
        )
        unused = [own for own in self._ids.unique().drop_null().to_pylist() if own not in used]
        for ids, what in (
            (self._absent, f"that are not in {name}"),
            (unused, f"in {name} that have no curve"),
        ):
            if ids:
                remarks.doubt(f"Values of {self.on} {what}: {len(ids):,} ({listing(ids, _SHOWN)}).")
        twins = dict(zip(_loosely(unused), unused, strict=True))
        for key, own in zip(_loosely(self._absent), self._absent, strict=True):
            if key in twins:
                remarks.doubt(f"{own!r} and {twins[key]!r} were taken to be different samples.")
                break


def _loosely(ids: Iterable[str]) -> list[str]:
    alike = likeness(pa.array(list(ids), pa.string()))
    return list(pc.replace_substring_regex(alike, r"(^|\D)0+(\d)", r"\1\2").to_pylist())


class JoinedTable(Table):
    """A table's own columns, and then those of the ``join``. A row with no match has them missing."""

    def __init__(self, table: Table, join: Join) -> None:
        self._table, self._join, self.dialect = table, join, table.dialect
        self.sample_name, self._width = table.sample_name, len(table.header.names)
        table.header.column(join.on)
        other = join.table.header
        names = ["" if fold(name) == fold(join.on) else name for name in other.names]
        self.header = Header(f"{table.header.table} with {other.table}", [*table.header.names, *names])

    @property
    def place(self) -> Place:
        return self._table.place

    def sample(self, columns: Sequence[int]) -> Iterable[str]:
        own, others = self._parted(columns)
        return [
            *(self._table.sample(own) if own else ()),
            *(self._join.table.sample(others) if others else ()),
        ]

    def account(self, remarks: Remarks) -> None:
        self._join.account(remarks)

    def _parted(self, columns: Sequence[int]) -> tuple[list[int], list[int]]:
        width = self._width
        return [own for own in columns if own < width], [own - width for own in columns if own >= width]

    def read(
        self, numbers: Sequence[int], text: Sequence[str], progress: Progress, remarks: Remarks
    ) -> Iterator[Rows]:
        on, (own_numbers, other_numbers) = self._join.on, self._parted(numbers)
        own_text = [name for name in text if self.header.column(name) < self._width]
        other_text = [name for name in text if name not in own_text]
        others = self._join.rows(other_numbers, other_text, remarks)
        padded = np.vstack([others.numbers, np.full((1, len(other_numbers)), np.nan)])
        is_own = np.array(numbers, dtype=int) < self._width
        for rows in self._table.read(own_numbers, [*own_text, on], progress, remarks):
            found = self._join.find(to_labels(rows.text[on], self.dialect), self.sample_name is not None)
            values = np.empty((len(rows), len(numbers)))
            values[:, is_own], values[:, ~is_own] = rows.numbers, padded[found.fill_null(-1).to_numpy()]
            labels = {
                name: rows.text[name] if name in own_text else others.text[name].take(found) for name in text
            }
            self.open_line = self._table.open_line
            yield Rows(values, labels, rows.lines, rows.place)
