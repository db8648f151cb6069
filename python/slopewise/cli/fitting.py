"""The ``fit`` and ``update`` commands."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

import click
import numpy as np

from slopewise.cli.examples import Examples
from slopewise.cli.inputs import Inputs, Settings, load_with_source, open_inputs
from slopewise.cli.models import build_estimator, clustered_one_way, requested_layout, wants_numbers
from slopewise.cli.outputs import check_outputs, exclusive, save_report
from slopewise.cli.training import Training, check_classes
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.checking import CheckedEstimator
from slopewise.tables import series
from slopewise.tables.names import listing
from slopewise.tables.provenance import Provenance
from slopewise.tables.reader import Remarks, read_curves
from slopewise.tables.table import Rows

_REMEMBERED_FILES = 2000
_SELDOM = 0.02
# The options that may change when a fit resumes.
_INCIDENTAL = {"files", "output", "keep_rows", "report", "level", "checkpoint", "checkpoint_every", "n_jobs"}
_STREAMING = "a streaming fit: --estimator sgd or polynomial, or the exact estimator with squared loss"


def fit(settings: Settings) -> None:
    """Fits a new model, or finishes the one in a checkpoint."""
    output, checkpoint = settings["output"], settings["checkpoint"]
    if settings["keep_rows"] and not output:
        raise click.UsageError("--keep-rows needs --output")
    source = Provenance(requested_layout(settings))
    remarks = Remarks()
    with open_inputs(settings, source) as inputs:
        check_outputs([output, settings["report"], checkpoint], inputs.paths)
        _record_files(source, inputs, settings["reread"])
        signature = checkpoint and _signature(settings, inputs)
        resumed = _resume(checkpoint, signature) if checkpoint and checkpoint.exists() else None
        layout = source.layout.settled_by(inputs.first, wants_numbers(settings))
        layout = series.timed(layout, inputs.first) if layout.is_series else layout
        with read_curves(inputs, layout, remarks) as (layout, curves):
            source.layout = clustered_one_way(settings, layout, inputs.first)
            model, source = resumed or (build_estimator(settings, source.layout), source)
            streams = hasattr(model, "partial_fit")
            if checkpoint and not streams:
                raise click.UsageError(f"--checkpoint needs {_STREAMING}")
            classes = None
            if streams and not resumed and layout.is_text(layout.responses[0]):
                classes = _classes(curves(), layout.responses[0], settings["classes"])
            model.source_, source.unfinished = source, signature
            save = _periodically(model, checkpoint, settings["checkpoint_every"])
            sample = Training(model, source, classes).run(
                curves(), remarks, done=source.n_read, after_batch=save
            )
    source.unfinished = None
    if output:
        with exclusive(output) if output.exists() else nullcontext():
            model.save(output, keep_rows=settings["keep_rows"])
    _conclude(model, sample, output, settings)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)


def update(settings: Settings) -> None:
    """Adds curves to a saved model. It is read and written under one lock, so no other update is lost."""
    path = settings["model"]
    check_outputs([path], [], tables=True)
    with exclusive(path):
        (model, had_rows), source = load_with_source(path)
        if not hasattr(model, "partial_fit"):
            raise ValueError(
                f"{path} cannot take more curves; fit it again with all the files, or use {_STREAMING}"
            )
        if source.unfinished:
            raise ValueError(
                f"{path} is the checkpoint of an unfinished fit; run that fit again to finish it"
            )
        remarks = Remarks()
        before = source.n_used
        with open_inputs(settings, source) as inputs:
            check_outputs([settings["report"]], [path, *inputs.paths])
            _record_files(source, inputs, settings["reread"])
            with read_curves(inputs, source.layout, remarks) as (_, curves):
                sample = Training(model, source).run(curves(), remarks, done=0, after_batch=lambda: None)
        model.save(path, keep_rows=had_rows if settings["keep_rows"] is None else settings["keep_rows"])
    click.echo(f"Curves added: {source.n_used - before:,}.\n")
    _conclude(model, sample, path, settings)


def _suspects(model: FunctionalEstimator, sample: Examples) -> Iterator[str]:
    """A sentence on each response that some curves have further off than chance would have any."""
    if sample.layout.event or not isinstance(model, CheckedEstimator):
        return
    extras = (sample.extras.get(name) for name in ("sample_weight", "groups", "exposure"))
    with suppress(ValueError):  # too few rows to judge
        results, chunk = model._shown(sample.X, sample.y, *extras)
        for number, name in enumerate(sample.layout.responses):
            tails = model._judge(results, True)(chunk, number).tails
            if len(rows := np.flatnonzero(tails < _SELDOM / len(sample))):
                worst = sample[rows[np.argsort(tails[rows], kind="stable")]].names.tolist()
                yield f"Check {name} in {listing(worst, most=5)}: the other curves predict otherwise."


def _conclude(model: FunctionalEstimator, sample: Examples, saved: Path | None, settings: Settings) -> None:
    try:
        click.echo(f"{model.summary(settings['level'])}\n")
        click.echo("\n".join([*model.source_.account(), *_suspects(model, sample)]))
        if saved:
            click.echo(f"Saved the model to {saved}.")
    finally:  # the output may have been piped into `head`
        if settings["report"]:
            save_report(model, settings["report"], settings["level"], sample, training=True)


def _record_files(source: Provenance, inputs: Inputs, reread: bool) -> None:
    """Rows that are counted twice make bands falsely narrow, so a file is accepted once."""
    seen = dict(zip(source.fingerprints, source.files, strict=True))
    for file in inputs.files:
        fingerprint = file.fingerprint()
        if fingerprint in seen and not reread:
            raise ValueError(
                f"{file.name} has the same contents as {seen[fingerprint]}, which the model has had already; "
                "give --reread to count its rows twice"
            )
        seen[fingerprint] = Path(file.name).name
    source.fingerprints = list(seen)[-_REMEMBERED_FILES:]
    source.files = list(seen.values())[-_REMEMBERED_FILES:]
    source.n_files += len(inputs.files)
    source.missing, source.date_format = inputs.dialect.missing, inputs.dialect.date_format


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
