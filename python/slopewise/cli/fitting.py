"""The ``fit`` and ``update`` commands."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

import click
import numpy as np

from slopewise.cli import feeds
from slopewise.cli.examples import Examples
from slopewise.cli.inputs import Settings, load_with_source, open_inputs
from slopewise.cli.learning import STREAMING, Learning
from slopewise.cli.models import requested_layout
from slopewise.cli.outputs import check_outputs, exclusive, save_report
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.checking import CheckedEstimator
from slopewise.tables.names import listing
from slopewise.tables.provenance import Provenance

_SELDOM = 0.02


def fit(settings: Settings) -> None:
    """Fits a new model, or finishes the one in a checkpoint."""
    output, checkpoint = settings["output"], settings["checkpoint"]
    if settings["keep_rows"] and not output:
        raise click.UsageError("--keep-rows needs --output")

    def save(model: FunctionalEstimator) -> None:
        if output:
            with exclusive(output) if output.exists() else nullcontext():
                model.save(output, keep_rows=settings["keep_rows"])

    learning = Learning(settings, Provenance(requested_layout(settings)))
    model, sample = _learn(learning, [output, settings["report"], checkpoint], [], save)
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
                f"{path} cannot take more curves; fit it again with all the files, or use {STREAMING}"
            )
        if source.unfinished:
            raise ValueError(
                f"{path} is the checkpoint of an unfinished fit; run that fit again to finish it"
            )
        before, keeps_rows = (
            source.n_used,
            had_rows if settings["keep_rows"] is None else settings["keep_rows"],
        )
        learning = Learning(settings, source, model)
        _, sample = _learn(
            learning, [settings["report"]], [path], lambda own: own.save(path, keep_rows=keeps_rows)
        )
    click.echo(f"Curves added: {source.n_used - before:,}.\n")
    _conclude(model, sample, path, settings)


def _learn(
    learning: Learning,
    outputs: list[Path | None],
    kept: list[Path],
    save: Callable[[FunctionalEstimator], None],
) -> tuple[FunctionalEstimator, Examples | None]:
    """No output may take the place of an input, or of what is to be ``kept``."""
    if feeds.is_feed(learning):
        check_outputs(outputs, kept)
        feeds.learn(learning, save)
    else:
        with open_inputs(learning.settings, learning.source) as inputs:
            check_outputs(outputs, [*kept, *inputs.paths])
            learning.learn_files(inputs)
    model, sample = learning.finish()
    save(model)
    return model, sample


def _suspects(model: FunctionalEstimator, sample: Examples | None) -> Iterator[str]:
    """A sentence on each response that some curves have further off than chance would have any."""
    if not sample or sample.layout.event or not isinstance(model, CheckedEstimator):
        return
    extras = (sample.extras.get(name) for name in ("sample_weight", "groups", "exposure"))
    with suppress(ValueError):  # too few rows to judge
        results, chunk = model._shown(sample.X, sample.y, *extras)
        for number, name in enumerate(sample.layout.responses):
            tails = model._judge(results, True)(chunk, number).tails
            if len(rows := np.flatnonzero(tails < _SELDOM / len(sample))):
                worst = sample[rows[np.argsort(tails[rows], kind="stable")]].names.tolist()
                yield f"Check {name} in {listing(worst, most=5)}: the other curves predict otherwise."


def _conclude(
    model: FunctionalEstimator, sample: Examples | None, saved: Path | None, settings: Settings
) -> None:
    try:
        click.echo(f"{model.summary(settings['level'])}\n")
        click.echo("\n".join([*model.source_.account(), *_suspects(model, sample)]))
        if saved:
            click.echo(f"Saved the model to {saved}.")
    finally:  # the output may have been piped into `head`
        if settings["report"]:
            save_report(model, settings["report"], settings["level"], sample, training=True)
