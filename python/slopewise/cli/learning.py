"""The course of a fit or an update: files, or the instalments of a feed, go into one model."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import click

from slopewise.cli.examples import Examples, unanswered
from slopewise.cli.inputs import Settings, load_with_source
from slopewise.cli.models import build_estimator, clustered_one_way, wants_numbers
from slopewise.cli.training import Training, check_classes
from slopewise.estimators.base import FunctionalEstimator
from slopewise.tables import series
from slopewise.tables.files import File
from slopewise.tables.inputs import Inputs
from slopewise.tables.layout import Layout
from slopewise.tables.ledger import Ledger
from slopewise.tables.provenance import Provenance
from slopewise.tables.reader import Pass, open_curves
from slopewise.tables.remarks import Remarks
from slopewise.tables.table import Rows

_REMEMBERED_FILES = 2000
_MOST_NOTES = 50
# The options that may change when a fit resumes.
_INCIDENTAL = {"files", "output", "keep_rows", "report", "level", "checkpoint", "checkpoint_every", "n_jobs"}
STREAMING = "a streaming fit: --estimator sgd or polynomial, or the exact estimator with squared loss"


class Learning:
    """Of a new model, or with ``model`` of a saved one."""

    def __init__(
        self, settings: Settings, source: Provenance, model: FunctionalEstimator | None = None
    ) -> None:
        self.settings, self.source, self.remarks = settings, source, Remarks()
        self.training = Training(model, source) if model else None
        self._is_update, self.has_begun = model is not None, False

    def ledger(self) -> Ledger:
        settings = self.settings
        may_go_on = self._is_update or bool(settings["output"] and self.streams())
        holds_back = may_go_on and not settings["complete"]
        return Ledger(self.source.learned, self.training is not None, holds_back, settings["reread"])

    def streams(self) -> bool:
        """Whether the model can take its curves in parts."""
        settings = self.settings
        if self.training:
            return hasattr(self.training.model, "partial_fit")
        is_squared = (
            settings["loss"] in (None, "squared") and settings["quantile"] is None and not settings["event"]
        )
        return bool(settings["estimator"] != "exact" or is_squared)

    def layout_of(self, inputs: Inputs) -> Layout:
        """As far as the options and the first table settle it."""
        layout, first, on = self.source.layout, inputs.first, inputs.dialect.on
        if self.training:
            return layout
        if on and not (layout.ids or layout.by or self.settings["independent"]):
            names = list(first.sample([first.header.column(on)]))
            if len(set(names)) < len(names):  # scans of one sample share its lab values
                layout = replace(layout, ids=(on,), implied_groups=(*layout.implied_groups, on))
        layout = layout.settled_by(first, wants_numbers(self.settings))
        return series.timed(layout, first) if layout.is_series else layout

    def learn_files(self, inputs: Inputs) -> None:
        ledger = self.ledger()
        self.check_fingerprints(inputs)
        self.learn(inputs, ledger)
        self.enter(inputs, ledger)
        self.check_losses(
            ledger.n_unanswered if ledger.continued else 0, bool(ledger.continued or ledger.n_incomplete)
        )

    def learn(
        self, inputs: Inputs, ledger: Ledger, watch: Callable[[Rows], Rows] = lambda rows: rows
    ) -> None:
        layout = self.layout_of(inputs)
        if (
            not self.training
            and self.settings["estimator"] == "exact"
            and layout.is_text(layout.responses[0])
        ):
            ledger.holds_back = False  # an exact classifier has no update to wait for
        with open_curves(inputs, layout, self.remarks, self.source.levels, ledger) as (layout, curves):
            if not (self.has_begun or ledger.is_in_turn):
                return
            done = 0
            if not self.training:
                self.training = self._start(inputs, layout, curves)
                self.source = self.training.source
                done = self.source.n_read
            self.has_begun = True
            source, dialect = self.source, inputs.dialect
            source.missing, source.date_format = dialect.missing, dialect.date_format
            source.transposed |= bool(dialect.transpose)
            save = _periodically(
                self.training.model, self.settings.get("checkpoint"), self.settings.get("checkpoint_every", 0)
            )
            self.training.feed(map(watch, curves()), done, save)

    def _start(self, inputs: Inputs, layout: Layout, curves: Pass) -> Training:
        settings, source, checkpoint = self.settings, self.source, self.settings["checkpoint"]
        signature = checkpoint and _signature(settings, inputs)
        if checkpoint and checkpoint.exists():
            return Training(*_resume(checkpoint, signature))
        source.layout = clustered_one_way(settings, layout, inputs.first)
        model = build_estimator(settings, source.layout)
        streams, classes = hasattr(model, "partial_fit"), None
        if checkpoint and not streams:
            raise click.UsageError(f"--checkpoint needs {STREAMING}")
        if streams and layout.is_text(layout.responses[0]):
            classes = _classes(curves(), layout.responses[0], settings["classes"])
        model.source_, source.unfinished = source, signature
        return Training(model, source, classes)

    def check_fingerprints(self, inputs: Inputs) -> None:
        """Rows that are counted twice make bands falsely narrow. Beside new files, a known one may stand
        if the ledger knows its rows.
        """
        source, settings = self.source, self.settings
        known = dict(zip(source.fingerprints, source.files, strict=True))
        prints = [file.fingerprint() for file in inputs.files]
        has_news = settings["complete"] or inputs.dialect.join or not known.keys() >= {*prints}
        ledgered = {own.name for own in source.learned} if has_news else set()
        seen = {own: name for own, name in known.items() if name not in ledgered}
        for file, fingerprint in zip(inputs.files, prints, strict=True):
            if fingerprint in seen and not settings["reread"]:
                raise ValueError(
                    f"{file.name} has the same contents as {seen[fingerprint]}, which the model has had "
                    "already; give --reread to count its rows twice"
                )
            seen[fingerprint] = Path(file.name).name

    def enter(self, inputs: Inputs, ledger: Ledger) -> None:
        """Records the files. The curves that had waited for a response have now been counted afresh."""
        source = self.source
        seen = dict(zip(source.fingerprints, source.files, strict=True))
        seen |= {file.fingerprint(): Path(file.name).name for file in inputs.files}
        source.fingerprints, source.files = (
            list(seen)[-_REMEMBERED_FILES:],
            [*seen.values()][-_REMEMBERED_FILES:],
        )
        source.learned = ledger.files()[-_REMEMBERED_FILES:]
        source.n_files += len(inputs.files) - len(ledger.continued)
        n_again = sum(own.n_unanswered for own in ledger.continued)
        source.n_read -= n_again
        source.skipped = dict(
            Counter(source.skipped) - Counter({f"curves with {unanswered(source.layout)}": n_again})
        )
        if count := ledger.n_incomplete:
            click.echo(
                f"Curves that are still incomplete, and wait for an update: {count:,}. --complete learns "
                "them as they are.",
                err=True,
            )

    def check_losses(self, n_excused: int = 0, may_be_empty: bool = False) -> None:
        assert self.training
        if not (self._is_update and may_be_empty and self.training.has_only_read(n_excused)):
            self.training.check_losses(self.remarks, n_excused, self.settings["allow_skips"])

    def take_remarks(self) -> None:
        source = self.source
        source.skipped = dict(Counter(source.skipped) + self.remarks.skipped)
        source.notes = list(dict.fromkeys([*source.notes, *self.remarks.notes]))[-_MOST_NOTES:]
        self.remarks.skipped.clear()

    def finish(self) -> tuple[FunctionalEstimator, Examples | None]:
        assert self.training
        sample = self.training.finish()
        self.take_remarks()
        self.source.unfinished = None
        return self.training.model, sample


def _classes(batches: Iterable[Rows], response: str, promised: Iterable[str]) -> list[str]:
    """A streaming classifier must know its classes at the start, and files are often sorted by class."""
    classes = set(promised)
    for rows in batches:
        classes.update(rows.text[response].unique().drop_null().to_pylist())
        check_classes(response, classes)
    return sorted(classes)


def _signature(settings: Settings, inputs: Inputs) -> str:
    options = sorted((name, value) for name, value in settings.items() if name not in _INCIDENTAL)
    contents = [file.fingerprint(whole=True) for file in inputs.files]
    contents += [File(str(path), path).fingerprint(whole=True) for path in inputs.paths[len(contents) :]]
    return hashlib.sha256(repr((options, contents)).encode()).hexdigest()


def _resume(checkpoint: Path, signature: str) -> tuple[FunctionalEstimator, Provenance]:
    (model, _), source = load_with_source(checkpoint)
    if source.unfinished != signature:
        raise ValueError(
            f"{checkpoint} is not a checkpoint of a fit with these files and options; "
            "repeat that fit's command, or choose another --checkpoint to start afresh"
        )
    click.echo(f"Resuming after {source.n_read:,} curves.", err=True)
    return model, source


def _periodically(model: FunctionalEstimator, checkpoint: Path | None, seconds: float) -> Callable[[], None]:
    due = time.monotonic() + seconds

    def save() -> None:
        nonlocal due
        if checkpoint and time.monotonic() >= due:
            model.save(checkpoint, keep_rows=True)
            due = time.monotonic() + seconds

    return save
