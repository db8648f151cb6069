"""Learning from standard input while it is still open, and saving the model as it goes."""

import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from slopewise.cli.inputs import dialect_of
from slopewise.cli.learning import Learning
from slopewise.estimators.base import FunctionalEstimator
from slopewise.tables.delimited import DelimitedTable
from slopewise.tables.feed import Feed
from slopewise.tables.files import STANDARD_INPUT
from slopewise.tables.inputs import Inputs
from slopewise.tables.ledger import Ledger
from slopewise.tables.margins import TITLE_ROWS
from slopewise.tables.remarks import Remarks
from slopewise.tables.table import Rows

_REMEMBERED_CURVES = 100_000
_FIRST_CURVES = 20  # before which losses are not judged


def is_feed(learning: Learning) -> bool:
    settings = learning.settings
    needs_all = settings.get("checkpoint") or settings["transpose"] or settings["join"]
    return (
        settings["files"] == ("-",)
        and learning.streams()
        and not (needs_all or learning.source.layout.is_series)
    )


class _Keys:
    """Those of the latest curves of a long table, none of which may come again."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._seen: dict[int, None] = {}

    def __call__(self, rows: Rows) -> Rows:
        for row, key in enumerate(zip(*(rows.text[name].to_pylist() for name in self._names), strict=True)):
            if hash(key) in self._seen:
                raise ValueError(
                    f"{rows.place(row)} belongs to a curve that had ended and was learned; a feed must give "
                    "its curves in turn, so sort the rows or save them to a file"
                )
            self._seen[hash(key)] = None
            if len(self._seen) > _REMEMBERED_CURVES:
                del self._seen[next(iter(self._seen))]
        return rows


def _top(learning: Learning, inputs: Inputs) -> int | None:
    """The number of lines before the data, or None if what has come cannot be learned by itself."""
    table, settings = inputs.first, learning.settings
    layout = learning.layout_of(inputs)
    if not (isinstance(table, DelimitedTable) and table.has_plain_lines and table.top.body):
        return None
    if not learning.training and layout.is_text(layout.responses[0]):
        return table.start - 1 if settings["classes"] and settings["estimator"] == "sgd" else None
    return table.start - 1


def learn(learning: Learning, save: Callable[[FunctionalEstimator], None]) -> None:
    """A pipe that closes before any of it is learned is read as a file is."""
    source, keys, n_top = learning.source, _Keys(learning.source.layout.by), None
    said, tried_at = "", 0
    with TemporaryDirectory(prefix="slopewise-") as folder:
        # Unbuffered, so that a read gives what has come, and holds no lock when the program ends.
        feed = Feed(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), Path(folder))
        for has_closed in feed.instalments():
            inputs = Inputs([feed.file], dialect_of(learning.settings, source), source.layout)
            if n_top is None and has_closed:
                learning.remarks = Remarks()
                learning.learn_files(inputs)
                return
            if n_top is None:
                if (size := feed.file.path.stat().st_size) < 1.02 * tried_at:
                    continue
                tried_at, ledger = size, learning.ledger()
                try:
                    if (top := _begin(learning, inputs, ledger, keys)) is None:
                        continue
                except _NotYetError as error:
                    if said != str(error):
                        click.echo(f"Waiting for more input; so far, {(said := str(error))}", err=True)
                    continue
                n_top, source.n_files = top, source.n_files + 1
                source.files.append(STANDARD_INPUT)
                source.fingerprints.append(feed.file.fingerprint())
            else:
                ledger = Ledger([], True, not has_closed, rereads=True)
                ledger.is_live = not has_closed
                learning.learn(inputs, ledger, keys)
            if has_closed or source.n_read >= _FIRST_CURVES:
                learning.check_losses(may_be_empty=True)
            feed.keep(n_top, ledger.incomplete[:, 1])
            if learning.training and source.n_used and not has_closed:
                learning.take_remarks()
                with suppress(ValueError):  # too few curves as yet
                    save(learning.training.model)


class _NotYetError(Exception):
    """The first lines may be only a title, or too few to show a grid."""


def _begin(learning: Learning, inputs: Inputs, ledger: Ledger, keys: _Keys) -> int | None:
    """Learns the first instalment if it can, and then gives the number of lines before the data."""
    ledger.is_live = ledger.holds_back = True
    is_open = False
    try:
        if (n_top := _top(learning, inputs)) is None:
            return None
        is_open, learning.remarks = True, Remarks()
        learning.learn(inputs, ledger, keys)
    except ValueError as error:
        with inputs.files[0].path.open("rb") as file:
            top = list(islice(file, TITLE_ROWS))
        lacks_a_header = not is_open and len(top) == TITLE_ROWS and b"\0" not in b"".join(top)
        if learning.has_begun or lacks_a_header:
            raise
        raise _NotYetError(error) from error
    return n_top if learning.has_begun else None
