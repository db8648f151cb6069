"""The files of one command, opened in turn, with progress on a terminal."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from slopewise.io.cells import Dialect
from slopewise.io.files import File, open_files
from slopewise.io.layout import Layout
from slopewise.io.provenance import Provenance
from slopewise.io.reader import Watched
from slopewise.io.table import Table
from slopewise.storage import load

Settings = Mapping[str, Any]
"""A command's arguments and options, by name."""


@dataclass(frozen=True)
class Inputs:
    """Iterating gives each table with its progress function, and may be done again."""

    files: list[File]
    dialect: Dialect
    layout: Layout
    show: Callable[[float], None]

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self.files]

    @cached_property
    def first(self) -> Table:
        """The table that decides what the options leave open."""
        return self.files[0].table(self.dialect, self.layout.expected)

    def __iter__(self) -> Iterator[Watched]:
        sizes = [path.stat().st_size + 1 for path in self.paths]
        total, done = sum(sizes), 0
        for file, size in zip(self.files, sizes, strict=True):
            table = file.table(self.dialect, self.layout.expected) if done else self.first
            yield table, partial(self._advance, done / total, size / total)
            done += size

    def _advance(self, before: float, part: float, share: float) -> None:
        self.show(before + part * share)


@contextmanager
def open_inputs(settings: Settings, source: Provenance, quiet: bool = False) -> Iterator[Inputs]:
    """The command's files. What a model was told of missing values and dates holds for its later files."""
    dialect = Dialect(**{field.name: settings[field.name] for field in fields(Dialect)})
    dialect = replace(
        dialect,
        missing=tuple(dict.fromkeys([*source.missing, *dialect.missing])),
        date_format=dialect.date_format or source.date_format,
    )
    with ExitStack() as stack:
        files = stack.enter_context(open_files(settings["files"]))
        show = stack.enter_context(_progress_bar()) if sys.stderr.isatty() and not quiet else lambda _: None
        yield Inputs(files, dialect, source.layout, show)


def load_with_source(path: Path) -> tuple[Any, Provenance]:
    """A saved model, and what it remembers of its tables."""
    model = load(path)
    source = getattr(model, "source_", None)
    if not isinstance(source, Provenance):
        raise ValueError(
            f"{path} was not made by `slopewise fit`, so it does not know which columns to read; "
            "use it from Python, with slopewise.load"
        )
    return model, source


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=1)
        yield lambda share: bar.update(
            task, completed=share, description="Reading" if share < 1 else "Working"
        )
