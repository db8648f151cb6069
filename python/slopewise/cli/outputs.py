"""Writing results without harming what is already on disk."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
from filelock import FileLock, Timeout

if TYPE_CHECKING:
    from slopewise.cli.examples import Examples
    from slopewise.estimators.base import FunctionalEstimator

_TABLES = {".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx", ".xls", ".ods"}


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path], tables: bool = False) -> None:
    """Refuses, before any work is done, a path that cannot be written or whose contents would be missed."""
    sources = list(inputs)
    seen = set()
    for path in filter(None, outputs):
        target = path.resolve()
        if target in seen:
            raise ValueError(f"two outputs would be written to {path}")
        seen.add(target)
        if path.exists() and any(map(path.samefile, sources)):
            raise ValueError(f"{path} is an input, and would be overwritten; choose another output")
        # `--output *.csv` would otherwise destroy the first of the files.
        if path.exists() and not tables and path.suffix.lower() in _TABLES:
            raise ValueError(f"{path} is a table, and would be overwritten; choose another output")
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not an ordinary file; choose another output")
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(target.parent, os.W_OK):
            raise ValueError(f"cannot write {path}: its folder is read-only")


@contextmanager
def exclusive(model: Path) -> Iterator[None]:
    """Holds a model file against other commands that would change it. The lock dies with its process."""
    target = model.resolve()
    lock = FileLock(
        target.with_name(f".{target.name}.lock"), mode=0o666
    )  # it holds nothing, and others may share the folder
    try:
        lock.acquire(timeout=0)
    except Timeout:
        click.echo(f"Waiting for another command to finish with {model}.", err=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def save_report(
    model: "FunctionalEstimator",
    path: Path,
    level: float,
    sample: "Examples | None" = None,
    training: bool = False,
) -> None:
    """Writes the report, with the single rows of any ``sample``, and says so."""
    from slopewise.display.report import write_report

    if sample:
        write_report(model, path, level, sample.X, sample.y, training, **sample.extras)
    else:
        write_report(model, path, level)
    click.echo(f"Wrote the report to {path}.")
