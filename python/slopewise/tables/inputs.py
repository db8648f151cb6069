"""The files of one reading, opened in turn."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from slopewise.base.errors import Advice, OptionError
from slopewise.tables.cells import Dialect
from slopewise.tables.files import File, expand
from slopewise.tables.joining import Join, JoinedTable
from slopewise.tables.layout import Layout
from slopewise.tables.table import Progress, Table, Watched


@dataclass(frozen=True)
class Inputs:
    """Iterating gives each table with its progress function, and may be done again."""

    files: list[File]
    dialect: Dialect
    layout: Layout
    show: Progress = lambda _: None

    @property
    def paths(self) -> list[Path]:
        return [*(file.path for file in self.files), *map(Path, filter(None, [self.dialect.join]))]

    @cached_property
    def join(self) -> Join | None:
        name, on = self.dialect.join, self.dialect.on
        if (name is None) != (on is None):
            raise OptionError(Advice("--join and --on", "join and on"), " go together")
        if name is None or on is None:
            return None
        found, *others = expand([name])
        if others:
            raise OptionError(Advice("--join", "join"), f" takes one file, and {name!r} names several")
        # The options on how text is written are for the curves' files.
        plain = Dialect(missing=self.dialect.missing, date_format=self.dialect.date_format)
        told = replace(self.dialect, transpose=False)
        expected = [on, *(own for own in self.layout.expected if isinstance(own, str))]
        try:
            return Join(File(found, Path(found)).table(plain, expected), on)
        except ValueError:
            return Join(File(found, Path(found)).table(told, expected), on)

    @cached_property
    def first(self) -> Table:
        """The table that decides what the options leave open."""
        return self._table(self.files[0])

    def _table(self, file: File) -> Table:
        layout, join = self.layout, self.join
        wants_a_curve = bool(layout.curves or join) or not (layout.covariates or layout.lags)
        expected = [*layout.expected, *filter(None, [self.dialect.on])]
        table = file.table(self.dialect, expected, wants_a_curve and not layout.by and not layout.lags)
        if join:
            return JoinedTable(table, join)
        if len(self.files) > 1 and layout.responses and not (table.header.hint or layout.grids):
            table.header.hint = "; columns of a second file come in by --join FILE --on COLUMN"
        return table

    def __iter__(self) -> Iterator[Watched]:
        sizes = [file.path.stat().st_size + 1 for file in self.files]
        total, done = sum(sizes), 0
        for file, size in zip(self.files, sizes, strict=True):
            yield (
                self._table(file) if done else self.first,
                partial(self._advance, done / total, size / total),
            )
            done += size

    def _advance(self, before: float, part: float, share: float) -> None:
        self.show(before + part * share)
