"""The files of one command, opened in turn, with progress on a terminal."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from slopewise.estimators import files as model_files
from slopewise.tables.cells import Dialect
from slopewise.tables.files import File, open_files
from slopewise.tables.layout import Layout
from slopewise.tables.provenance import Provenance
from slopewise.tables.reader import Watched
from slopewise.tables.table import Table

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


def load_with_source(path: Path) -> tuple[model_files.ModelFile, Provenance]:
    """A saved model, and what it remembers of its tables."""
    saved = model_files.read(path)
    source = getattr(saved.estimator, "source_", None)
    if not isinstance(source, Provenance):
        raise ValueError(
            f"{path} was not made by `slopewise fit`, so it does not know which columns to read; "
            "use it from Python, with slopewise.load"
        )
    return saved, source


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=1)
        yield lambda share: bar.update(
            task, completed=share, description="Reading" if share < 1 else "Working"
        )
