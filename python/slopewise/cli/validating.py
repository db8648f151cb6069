"""The commands that set a model against files of known responses: ``validate`` and ``report``."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import click
import numpy as np

from slopewise.cli import validating_curves
from slopewise.cli.examples import Examples, Sample, faults, screen
from slopewise.cli.inputs import Settings, load_with_source, open_inputs
from slopewise.cli.outputs import check_outputs, save_report
from slopewise.display import facts
from slopewise.display.summary import Summary, Table
from slopewise.estimators import judging
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.checking import CheckedEstimator
from slopewise.estimators.files import load
from slopewise.estimators.response import FunctionalResponseRegressor
from slopewise.tables.ledger import Ledger
from slopewise.tables.provenance import Provenance
from slopewise.tables.reader import open_curves
from slopewise.tables.remarks import Remarks, check_losses, omissions


@contextmanager
def _known_curves(
    settings: Settings, model: FunctionalEstimator, source: Provenance
) -> Iterator[tuple[Iterator[Examples], bool]]:
    """The files' usable curves, and whether the model was fitted to these very files."""
    layout, remarks = source.layout.for_testing(settings.get("ids", ())), Remarks()
    lowest = model._fitted().family.lowest
    with open_inputs(settings, source.read_as(layout)) as inputs:
        check_outputs([settings.get("output")], [settings["model"], *inputs.paths])
        are_known = [file.fingerprint() in source.fingerprints for file in inputs.files]
        if any(are_known) and not all(are_known):
            name = inputs.files[are_known.index(True)].name
            raise ValueError(f"the model was fitted to {name} but not to the other files; give them apart")
        ledger = None
        if source.learned and not all(are_known):
            ledger = Ledger(source.learned, is_update=True, holds_back=False, rereads=False)
            ledger.is_for_testing = True
        with open_curves(inputs, layout, remarks, source.levels, ledger) as (_, curves):

            def batches() -> Iterator[Examples]:
                n_used = n_read = 0
                for rows in curves():
                    n_read += len(rows)
                    problems = faults(rows, layout, lowest, source.levels)
                    if (usable := screen(problems, np.ones(len(rows), dtype=bool), remarks.skipped)).any():
                        n_used += int(usable.sum())
                        yield Examples.of(rows, layout)[usable]
                check_losses(n_used, n_read, remarks, settings["allow_skips"] or all(are_known))

            yield batches(), all(are_known)
    for sentence in [*omissions(remarks.skipped), *remarks.notes]:
        click.echo(sentence, err=True)


class _Judged(NamedTuple):
    """A row for each curve. ``covered`` is NaN where there is no interval."""

    responses: np.ndarray
    predictors: np.ndarray
    weights: np.ndarray
    covered: np.ndarray
    residuals: np.ndarray
    are_outliers: np.ndarray
    are_novel: np.ndarray
    names: np.ndarray


def _judged(model: CheckedEstimator, examples: Examples, training: bool, level: float) -> _Judged:
    X, y, n, extras = examples.X, examples.y, len(examples), examples.extras
    results, chunk = model._shown(
        X, y, extras.get("sample_weight"), extras.get("groups"), extras.get("exposure")
    )
    judge, found = model._judge(results, training), model.diagnostics(X, y, training, **extras)
    predictors = np.stack(
        [judge(chunk, number).predictors for number in range(len(results.responses))], axis=1
    )
    covered = np.full(chunk.responses.shape, np.nan)
    if results.family.has_response_limits and not training:
        with suppress(ValueError):
            lower, upper = np.moveaxis(
                model.predict_interval(X, level, **examples.exposure).reshape(n, -1, 2), 2, 0
            )
            covered = ((lower <= chunk.responses) & (chunk.responses <= upper)).astype(float)
    weights = np.ones(n) if chunk.weights is None else chunk.weights
    residuals, are_outliers = (own.reshape(n, -1) for own in (found.residual, found.outlier))
    return _Judged(
        chunk.responses, predictors, weights, covered, residuals, are_outliers, found.novel, examples.names
    )


def _worst(model: CheckedEstimator, judged: _Judged, number: int, heading: str) -> Table:
    residuals, observed, rows = judged.residuals[:, number], judged.responses[:, number], []
    for row in np.argsort(-np.nan_to_num(abs(residuals), nan=-1), kind="stable")[: facts.N_WORST]:
        if np.isnan(residuals[row]):
            break
        cells = {
            "observed": observed[row],
            "predicted": observed[row] - residuals[row],
            "residual": residuals[row],
        }
        if hasattr(model, "classes_"):
            cells = {
                "class": str(model.classes_[int(observed[row])]),
                "its probability": 1 - abs(residuals[row]),
            }
        flag = "novel" if judged.are_novel[row] else "outlier" if judged.are_outliers[row, number] else ""
        rows.append({heading: judged.names[row], **cells, "flag": flag})
    return rows


def validate(settings: Settings) -> None:
    """Prints each response's error on the files, and the curves that it is worst for."""
    (model, _), source = load_with_source(settings["model"])
    heading = ", ".join(settings["ids"] or source.layout.by) or "curve"
    if isinstance(model, FunctionalResponseRegressor):
        with _known_curves(settings, model, source) as (batches, training):
            summary = validating_curves.summary(model, batches, training, settings["level"], heading)
        click.echo(summary)
        return
    assert isinstance(model, CheckedEstimator)
    with _known_curves(settings, model, source) as (batches, training):
        if source.layout.event:  # lifetimes are judged against each other
            batches = iter([Examples.joined(list(batches))])
        parts = [_judged(model, examples, training, settings["level"]) for examples in batches]
    judged, summaries = _Judged(*map(np.concatenate, zip(*parts, strict=True))), []
    for number, name in enumerate(source.layout.responses):
        if not (known := ~np.isnan(judged.responses[:, number])).any():
            continue
        family, covered = model._fitted().family, judged.covered[known, number].mean()
        scores = judging.scores(
            family, judged.responses[:, number], judged.predictors[:, number], judged.weights
        )
        found: dict[str, object] = {"curves": int(known.sum()), **facts.figures(scores)}
        if not np.isnan(covered):
            found[f"coverage of {100 * settings['level']:g}% intervals"] = f"{covered:.1%}"
        found["novel curves"] = int(judged.are_novel[known].sum())
        found["flagged in all"] = int(judged.are_outliers[known, number].sum())
        title = (
            f"{name}, on its training curves, each left out in turn" if training else f"{name}, on a test set"
        )
        summaries.append(
            Summary(title, found, [] if source.layout.event else _worst(model, judged, number, heading))
        )
    click.echo("\n\n".join(map(str, summaries)))


def report(settings: Settings) -> None:
    """Writes a saved model's report, with single rows if files are given."""
    path = settings["model"]
    settings = {**settings, "output": settings["output"] or path.with_suffix(".html")}
    if not settings["files"]:
        check_outputs([settings["output"]], inputs=[path])
        save_report(load(path), settings["output"], settings["level"])
        return
    (model, _), source = load_with_source(path)
    sample = Sample(source.layout)
    with _known_curves(settings, model, source) as (batches, training):
        for examples in batches:
            sample.offer(examples, np.ones(len(examples), dtype=bool))
    save_report(model, settings["output"], settings["level"], sample.rows, training)
