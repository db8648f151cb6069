"""The files of one command, with progress on a terminal."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from slopewise.estimators import files as model_files
from slopewise.tables.cells import Dialect
from slopewise.tables.files import open_files
from slopewise.tables.inputs import Inputs
from slopewise.tables.provenance import Provenance

Settings = Mapping[str, Any]
"""A command's arguments and options, by name."""


def dialect_of(settings: Settings, source: Provenance) -> Dialect:
    """What a model was told of missing values, dates and samples in columns holds for its later files."""
    dialect = Dialect(**{field.name: settings[field.name] for field in fields(Dialect)})
    return replace(
        dialect,
        missing=tuple(dict.fromkeys([*source.missing, *dialect.missing])),
        date_format=dialect.date_format or source.date_format,
        transpose=dialect.transpose or (None if source.transposed else False),
    )


@contextmanager
def open_inputs(settings: Settings, source: Provenance, quiet: bool = False) -> Iterator[Inputs]:
    dialect = dialect_of(settings, source)
    with open_files(settings["files"]) as files, _progress_bar(quiet) as show:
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
def _progress_bar(quiet: bool) -> Iterator[Callable[[float], None]]:
    if quiet or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=1)
        yield lambda share: bar.update(
            task, completed=share, description="Reading" if share < 1 else "Working"
        )
