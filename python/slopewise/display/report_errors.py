"""The part of a report that shows a model's errors."""

from collections.abc import Iterator
from contextlib import suppress
from html import escape
from typing import Any, NamedTuple

import numpy as np

from slopewise.display import names, page, residual_plots
from slopewise.display.plots import plain
from slopewise.estimators.checking import CheckedEstimator
from slopewise.estimators.linear import LinearEstimator
from slopewise.families.base import Family

FEWEST_IN_HISTOGRAM = 20


class Shown(NamedTuple):
    """Rows that a report was given. ``extras`` are further arguments of ``diagnostics``."""

    X: Any
    y: Any
    training: bool
    extras: dict[str, Any]


def _titles(model: CheckedEstimator) -> list[str]:
    return names.response_names(model) or [names.target(model, own) for own in model.responses_]


def distributions(model: CheckedEstimator) -> Iterator[str]:
    """What the model itself knows of its residuals, with no word on any one row."""
    results = model._linear_results()
    if not results.family.has_additive_noise:
        return
    noises = (
        [own.noise for own in results.responses] if isinstance(model, LinearEstimator) else [model._noise]
    )
    for title, noise in list(zip(_titles(model), noises, strict=True))[: page.MOST_FIGURES]:
        with suppress(ValueError):
            if len(values := noise.get().values) >= FEWEST_IN_HISTOGRAM:
                figure = page.blank(5.5, 3)
                residual_plots.distribution(values, figure.subplots())
                yield page.picture(figure, f"How the errors in {title} are spread.")


def _confusion(classes: np.ndarray, observed: np.ndarray, predicted: np.ndarray) -> str:
    counts = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(counts, (observed, predicted), 1)
    labels = [escape(str(label)) for label in classes]
    head = "".join(f"<th>predicted {label}</th>" for label in labels)
    rows = "".join(
        f"<tr><th>{label}</th>{''.join(f'<td>{count}</td>' for count in row)}</tr>"
        for label, row in zip(labels, counts, strict=True)
    )
    return f"<table><tr><th>observed</th>{head}</tr>{rows}</table>"


def _panels(
    title: str, family: Family, observed: np.ndarray, found: dict[str, np.ndarray], caption: str
) -> str:
    figure, residual, outlier = page.blank(8, 6.2), found["residual"], found["outlier"]
    agreement, by_prediction, by_order, by_novelty = figure.subplots(2, 2).flat
    predicted, scaled = observed - residual, "residual"
    if family.takes_exposure:  # a count's spread grows with its mean
        residual, scaled = residual / np.sqrt(predicted.clip(1e-9)), "Pearson residual"
    residual_plots.predictions(observed, predicted, agreement, outlier)
    agreement.set(xlabel=plain(f"observed {title}"), ylabel=plain(f"predicted {title}"))
    against = {
        by_prediction: (f"predicted {title}", predicted),
        by_order: ("row", np.arange(1, len(residual) + 1)),
        by_novelty: ("novelty", found["novelty"]),
    }
    for ax, (label, values) in against.items():
        residual_plots.residuals(values, residual, ax, outlier).set(xlabel=plain(label), ylabel=scaled)
        if legend := ax.get_legend():
            legend.remove()
    return page.picture(figure, caption)


def of_rows(model: CheckedEstimator, shown: Shown) -> Iterator[str]:
    training, caveat = shown.training, "given curves."
    if training:
        training = model._can_leave_out(shown.y)
        caveat = "training curves. The model has seen them, so new curves may fare worse."
        caveat = "training curves, each predicted by the fit without it." if training else caveat
    weights, groups, exposure = (shown.extras.get(name) for name in ("sample_weight", "groups", "exposure"))
    results, chunk = model._shown(shown.X, shown.y, weights, groups, exposure)
    try:
        found = model.diagnostics(shown.X, shown.y, training, **shown.extras)
    except ValueError as error:
        yield page.paragraph(f"There are no diagnostics: {error}.")
        return
    if hasattr(model, "classes_"):
        likeliest = results.family.mean(model._judge(results, training)(chunk, 0).predictors).argmax(1)
        yield _confusion(model.classes_, chunk.responses[:, 0].astype(int), likeliest)
        yield page.paragraph(
            f"Counts for {len(likeliest):,} {caveat} Of these, {found.outlier.sum():,} are flagged."
        )
        return
    if results.family.is_relative:
        figure = page.blank(6, 3.6)
        ax = residual_plots.residuals(
            model.predict(shown.X), found.residual, figure.subplots(), found.outlier
        )
        ax.set(xlabel="log hazard ratio", ylabel="martingale residual")
        yield page.picture(figure, f"Events less their expected numbers, for {len(chunk):,} {caveat}")
        return
    for number, title in enumerate(_titles(model)[: page.MOST_FIGURES]):
        own = {name: values if values.ndim == 1 else values[:, number] for name, values in found.items()}
        if (known := ~np.isnan(own["residual"])).any():
            own = {name: values[known] for name, values in own.items()}
            caption = f"Errors in {title} for {known.sum():,} {caveat} About 1% of sound rows are flagged."
            yield _panels(title, results.family, chunk.responses[known, number], own, caption)
