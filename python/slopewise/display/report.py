"""One self-contained HTML page about a fitted model, for readers who have never used slopewise."""

import base64
import io
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from html import escape
from importlib import resources
from itertools import product
from string import Template
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slopewise.base.atomic import replace_atomically
from slopewise.base.limits import fraction
from slopewise.display import plots
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.linear import LinearEstimator
from slopewise.estimators.polynomial import FunctionalPolynomialRegressor

_MOST_FIGURES = 24


class Columns(Protocol):
    """The roles of a table's columns."""

    @property
    def responses(self) -> tuple[str, ...]: ...
    @property
    def by(self) -> tuple[str, ...]: ...
    @property
    def along(self) -> str | None: ...
    @property
    def order(self) -> tuple[str, ...]: ...
    @property
    def groups(self) -> list[str]: ...


class Provenance(Protocol):
    """What a model that the command line made knows of its tables."""

    observed: np.ndarray | None
    predicted: np.ndarray | None

    @property
    def layout(self) -> Columns: ...

    def account(self) -> list[str]: ...


def write_report(model: FunctionalEstimator, path: str | os.PathLike[str], level: float = 0.95) -> None:
    """Write a fitted model's report: its slopes and their bands, its summary, and the data that it used.

    The page holds its pictures, and has no scripts or links. ``level`` is the confidence level.
    """
    page = render_report(model, level)
    with replace_atomically(path) as file:
        file.write(page.encode())


def render_report(model: FunctionalEstimator, level: float = 0.95) -> str:
    """The page that ``write_report`` writes."""
    level = fraction("level", level)
    source: Provenance | None = getattr(model, "source_", None)
    summary = model.summary(level)
    if isinstance(model, LinearEstimator):
        pictures, guide = _slopes(model, source, level), list(_guide(model, source, level))
        convergence = list(_convergence(model, source))
    else:
        assert isinstance(model, FunctionalPolynomialRegressor)
        pictures, guide, convergence = list(_surface(model)), list(_POLYNOMIAL_GUIDE), []
    sections = {
        "Which part of the curve matters": pictures,
        "How to read this": [_list(guide)],
        "Summary": [summary._repr_html_()],
        "Predicted against observed": list(_agreement(model, source)),
        "Convergence": convergence,
        "The data": [_list(source.account())] if source else [],
    }
    bodies = {heading: "\n".join(parts) for heading, parts in sections.items()}
    responses = ", ".join(source.layout.responses) if source else "A response"
    template = resources.files("slopewise.display").joinpath("report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        title=escape(f"{responses} from {', '.join(model.curves_)}"),
        sections="\n".join(
            f"<section>\n<h2>{heading}</h2>\n{body}\n</section>" for heading, body in bodies.items() if body
        ),
    )


def _list(sentences: Iterable[str]) -> str:
    return "<ul>\n" + "".join(f"<li>{escape(sentence)}</li>\n" for sentence in sentences) + "</ul>"


def _figure(draw: Callable[..., Axes], caption: str, size: tuple[float, float], **labels: str) -> str:
    figure = Figure(figsize=size, layout="constrained")
    draw(ax=figure.subplots()).set(**{name: plots.plain(text) for name, text in labels.items()})
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160)
    data = base64.b64encode(image.getvalue()).decode()
    return (
        f'<figure><img alt="{escape(caption)}" width="{size[0] * 100:.0f}" '
        f'src="data:image/png;base64,{data}"><figcaption>{escape(caption)}</figcaption></figure>'
    )


def _slope_figures(
    model: LinearEstimator, source: Provenance | None, draw: Callable[..., Axes], caption: str
) -> Iterator[str]:
    """A picture for each curve and response. ``caption`` has a place for the slope's name."""
    along = source and source.layout.along
    axes = {"xlabel": along, "ylabel": f"slope, per unit of {along}"} if along else {}
    slopes = list(product(model.responses_, model.curves_))
    for response, term in slopes[:_MOST_FIGURES]:
        target = _target(model, source, response)
        own = partial(draw, model, term=term, response=response)
        name = f"slope of {target} along {term}"
        yield _figure(own, caption.format(name), (8, 3.8), title=f"{term} → {target}", **axes)
    if len(slopes) > _MOST_FIGURES:
        yield f"<p>These are the first {_MOST_FIGURES} of {len(slopes)} slopes.</p>"


def _target(model: LinearEstimator, source: Provenance | None, response: object) -> str:
    if hasattr(model, "classes_"):
        label = model.classes_[1] if response is None else response
        return f"the log-odds of {label} against {model.classes_[0]}"
    if source:
        return source.layout.responses[model.responses_.index(response)]
    return "the response" if response is None else f"response {response}"


def _slopes(model: LinearEstimator, source: Provenance | None, level: float) -> list[str]:
    try:
        return list(_slope_figures(model, source, partial(plots.slope, level=level), "The {}."))
    except ValueError as error:
        return [f"<p>There are no bands: {escape(str(error))}.</p>"]


def _surface(model: FunctionalPolynomialRegressor) -> Iterator[str]:
    size = (8, 3.8) if model.degree_ == 1 else (6.4, 7)
    for term in list(model.curves_)[:_MOST_FIGURES]:
        yield _figure(
            partial(model.plot, term), f"How the prediction depends on {term}, near the mean curve.", size
        )


def _convergence(model: LinearEstimator, source: Provenance | None) -> Iterator[str]:
    if len(model.history_) > 1:
        caption = "The {} as more curves were read. A slope that still moves needs more data."
        yield from _slope_figures(model, source, _history, caption)


def _history(model: LinearEstimator, term: str, response: object, ax: Axes) -> Axes:
    plots.convergence(model, term, response, ax)
    ax.plot(model.curves_[term], model.slope(term, response=response), "k", label=f"all {model.n_rows_:,}")
    ax.legend(frameon=False, fontsize="small", title="curves read")
    return ax


def _agreement(model: FunctionalEstimator, source: Provenance | None) -> Iterator[str]:
    if source is None or source.observed is None or source.predicted is None:
        return
    caveat = "curves of the latest fit or update. The model has seen them, so new curves may fare worse."
    if hasattr(model, "classes_"):
        yield _confusion(model.classes_, source.observed.ravel(), source.predicted.ravel())
        yield f"<p>Counts for {len(source.observed):,} {caveat}</p>"
        return
    columns = zip(source.layout.responses, source.observed.T, source.predicted.T, strict=True)
    for name, observed, predicted in list(columns)[:_MOST_FIGURES]:
        if (known := ~np.isnan(observed)).any():
            draw = partial(plots.predictions, observed[known], predicted[known])
            yield _figure(draw, f"{name} for {known.sum():,} {caveat}", (4.8, 4.4))


def _confusion(classes: np.ndarray, observed: np.ndarray, predicted: np.ndarray) -> str:
    counts = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(counts, (observed, predicted), 1)
    names = [escape(str(label)) for label in classes]
    head = "".join(f"<th>predicted {name}</th>" for name in names)
    rows = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{count}</td>' for count in row)}</tr>"
        for name, row in zip(names, counts, strict=True)
    )
    return f"<table><tr><th>observed</th>{head}</tr>{rows}</table>"


def _guide(model: LinearEstimator, source: Provenance | None, level: float) -> Iterator[str]:
    percent = f"{100 * level:g}%"
    yield (
        "Where the slope is above zero, higher readings there go with a higher prediction, the rest of the "
        "curve being equal; where it is below zero, with a lower one."
    )
    specification = model._fitted().specification
    if note := specification.family.slope_note:
        yield note
    yield (
        f"The pointwise band holds the true slope with {percent} confidence at one position chosen "
        f"in advance. The wider, simultaneous band holds all of it at once with {percent} confidence: use "
        "that one to search the curve. The marked stretches are where it leaves out zero."
    )
    yield (
        "Where a band includes zero, the data cannot tell which way the slope goes. That does not show that "
        "this part of the curve has no effect."
    )
    yield (
        "The bands describe association, not cause. They assume that the model has the right form, and that "
        "new curves are like these."
    )
    layout = source.layout if source else None
    for name in layout.groups if layout else ():
        yield f"Curves with the same {name} may be related."
    if specification.dependence == "independent":
        yield "Curves are otherwise taken as independent. If they are related, the bands are too narrow."
    elif layout and (specification.dependence == "both" or not layout.groups):
        keys = ", ".join(layout.order or layout.by)
        yield (
            f"Neighbouring curves, {f'ordered by {keys}' if keys else 'in the order of the files'}, may be "
            "related. If other curves are related, the bands are too narrow."
        )
    if specification.step:
        yield "This fit took kernel steps, whose bands can be far too narrow where the slope is rough."


_POLYNOMIAL_GUIDE = (
    "The slope is what a small rise at each position adds to the prediction for the mean curve.",
    "A quadratic surface shows how two positions act together: where it is above zero, readings that depart "
    "from the mean in the same direction at both go with a higher prediction.",
    "A polynomial fit has no confidence bands. It is smoothed, and describes association, not cause.",
)
