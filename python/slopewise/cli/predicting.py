"""The ``predict`` command."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import IO

import click
import numpy as np

from slopewise.base.atomic import replace_atomically
from slopewise.cli.examples import Examples, faults, screen
from slopewise.cli.inputs import Settings, load_with_source, open_inputs
from slopewise.cli.outputs import check_outputs
from slopewise.estimators.checking import CheckedEstimator
from slopewise.estimators.cox import FunctionalCoxRegressor
from slopewise.estimators.response import FunctionalResponseRegressor
from slopewise.tables.reader import open_curves
from slopewise.tables.remarks import Remarks, omissions

_FORMULA = re.compile(r"[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")


def predict(settings: Settings) -> None:
    """Writes one line for every curve of the files."""
    (model, _), source = load_with_source(settings["model"])
    output = settings["output"]
    if settings["times"] and not source.layout.event:
        raise click.UsageError("--at is for a model that was fitted with --event")
    predictor: _Predictor | _CurvePredictor
    if isinstance(model, FunctionalResponseRegressor):
        predictor = _CurvePredictor(model, settings)
    elif settings["simultaneous"]:
        raise click.UsageError("--simultaneous is for a model whose response is a curve")
    else:
        assert isinstance(model, CheckedEstimator)
        predictor = _Predictor(
            model, source.layout.responses, settings["level"], settings["mean"], settings["times"]
        )
    layout = source.layout.for_prediction(settings["ids"])
    source.layout = layout = replace(layout, strata=source.layout.strata if settings["times"] else None)
    remarks = Remarks()
    # A progress bar would tear lines that go to the same terminal.
    with open_inputs(settings, source, quiet=not output and sys.stdout.isatty()) as inputs:
        check_outputs([output], [settings["model"], *inputs.paths], tables=True)
        if layout.along and not layout.curves and not inputs.first.header.has(layout.along):
            layout = replace(layout, by=(), along=None)  # covariates alone need only a row for each curve
        if inputs.first.sample_name and not layout.ids:
            layout = replace(layout, ids=(inputs.first.sample_name,))
        carried = list(dict.fromkeys([*layout.by, *layout.time, *layout.sites, *layout.ids]))
        with (
            open_curves(inputs, layout, remarks, source.levels) as (_, curves),
            replace_atomically(output) if output else nullcontext(sys.stdout.buffer) as file,
        ):
            # The header waits for the first rows, so that an unreadable file leaves no output.
            pending = [[*map(_as_text, [*carried, *predictor.names])]]
            for rows in curves():
                problems = faults(rows, layout, levels=source.levels)
                usable = screen(problems, np.ones(len(rows), dtype=bool), remarks.skipped)
                cells = np.full((len(rows), len(predictor.names)), None)
                if usable.any():
                    for index, column in enumerate(
                        predictor.columns(Examples.of(rows, layout)[usable], remarks)
                    ):
                        cells[usable, index] = column
                ids = [map(_as_text, rows.text[name].to_pylist()) for name in carried]
                _write(file, [*pending, *zip(*ids, *cells.T, strict=True)])
                pending = []
            if pending:
                raise ValueError("there are no curves to predict: no rows follow the header")
    for sentence in [*omissions(remarks.skipped), *remarks.notes]:
        click.echo(sentence, err=True)
    if predictor.n_novel:
        click.echo(
            f"Novel curves: {predictor.n_novel:,} of {predictor.n_judged:,}. They are unlike the training "
            "data, so neither prediction nor interval can be trusted.",
            err=True,
        )


class _Predictor:
    """The columns of the output: their names, and their values for a batch."""

    def __init__(
        self,
        model: CheckedEstimator,
        responses: Sequence[str],
        level: float,
        mean: bool,
        times: Sequence[float],
    ) -> None:
        self._model = model
        self._level, self._times = level, times
        self._classes = list(getattr(model, "classes_", ()))
        has_no_spread = self._classes or not model._fitted().family.has_response_limits
        self._of = "mean" if mean or has_no_spread else "response"
        if self._classes:
            shown = self._classes[1:] if len(self._classes) == 2 else self._classes
            triples = [f"{part}_{label}" for label in shown for part in ("probability", "lower", "upper")]
            self.names = ["prediction", *triples]
        else:
            suffixes = [""] if len(responses) == 1 else [f"_{name}" for name in responses]
            self.names = [part + suffix for suffix in suffixes for part in ("prediction", "lower", "upper")]
        self.names += [*(f"survival_{time:g}" for time in times), "novel"]
        self.n_novel = self.n_judged = 0

    def _novel(self, examples: Examples, remarks: Remarks) -> list[int] | list[None]:
        try:
            flags = self._model._are_novel(examples.X)
        except ValueError as error:
            remarks.note(f"Novelty is not known: {error}.")
            return [None] * len(examples)
        self.n_novel += int(flags.sum())
        self.n_judged += len(flags)
        return flags.astype(int).tolist()

    def columns(self, examples: Examples, remarks: Remarks) -> list[Sequence[object] | np.ndarray]:
        model, X, n = self._model, examples.X, len(examples)
        predictions = model.predict(X, **examples.exposure)
        if self._classes:
            columns = [[_as_text(label) for label in predictions]]
            estimates = model.predict_proba(X)[:, int(len(self._classes) == 2) :]
        else:
            columns, estimates = [], predictions.reshape(n, -1)
        try:
            bounds = model.predict_interval(X, self._level, of=self._of, **examples.exposure).reshape(
                n, -1, 2
            )
        except ValueError as error:
            remarks.note(f"There are no intervals: {error}.")
            bounds = np.full((*estimates.shape, 2), None)
        chances = np.empty((n, 0))
        if self._times and isinstance(model, FunctionalCoxRegressor):
            chances = model.predict_survival(X, self._times, examples.strata)
        return [
            *columns,
            *np.dstack([estimates, bounds]).reshape(n, -1).T,
            *chances.T,
            self._novel(examples, remarks),
        ]


class _CurvePredictor:
    """As ``_Predictor``, for a curve as the response."""

    n_novel = n_judged = 0

    def __init__(self, model: FunctionalResponseRegressor, settings: Settings) -> None:
        self._model = model
        self._asked = settings["level"], settings["simultaneous"], "mean" if settings["mean"] else "response"
        parts = "prediction", "lower", "upper"
        self.names = [f"{part}_{position:.15g}" for part in parts for position in model.response_grid_]

    def columns(self, examples: Examples, remarks: Remarks) -> list[np.ndarray]:
        curves = self._model.predict(examples.X)
        try:
            bounds = self._model.predict_interval(examples.X, *self._asked)
        except ValueError as error:
            remarks.note(f"There are no intervals: {error}.")
            bounds = np.full((*curves.shape, 2), None)
        return [*curves.T, *bounds[..., 0].T, *bounds[..., 1].T]


def _as_text(cell: str | None) -> str | None:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if cell and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell) else cell


def _write(file: IO[bytes], rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    file.write(text.getvalue().encode())
    file.flush()
