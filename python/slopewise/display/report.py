"""One self-contained HTML page about a fitted model, for readers who have never used slopewise."""

import os
from collections.abc import Iterator
from html import escape
from importlib import resources
from itertools import product
from string import Template
from typing import Any

from slopewise.base.atomic import replace_atomically
from slopewise.base.limits import fraction
from slopewise.display import (
    names,
    page,
    plots,
    report_errors,
    response_plots,
    response_report,
    survival_plots,
    term_plots,
)
from slopewise.display.names import Provenance
from slopewise.display.report_errors import Shown
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.checking import CheckedEstimator
from slopewise.estimators.cox import FunctionalCoxRegressor
from slopewise.estimators.linear import LinearEstimator
from slopewise.estimators.polynomial import FunctionalPolynomialRegressor
from slopewise.estimators.response import FunctionalResponseRegressor
from slopewise.estimators.specification import Specification
from slopewise.terms.base import Section
from slopewise.terms.response import ResponseTerm


def write_report(
    model: FunctionalEstimator,
    path: str | os.PathLike[str],
    level: float = 0.95,
    X: Any = None,
    y: Any = None,
    training: bool = False,
    **extras: Any,
) -> None:
    """Write a fitted model's report: its summary, its slopes and their bands, and its errors.

    The page holds its pictures, and has no scripts or links. ``level`` is the confidence level. It shows
    single rows only if it is given X and y; those, ``training`` and ``extras`` are as for ``diagnostics``.
    """
    if (X is None) != (y is None):
        raise ValueError("give both X and y, or neither")
    text = render_report(model, level, None if X is None else Shown(X, y, training, extras))
    with replace_atomically(path) as file:
        file.write(text.encode())


def render_report(model: FunctionalEstimator, level: float = 0.95, shown: Shown | None = None) -> str:
    """The page that ``write_report`` writes."""
    level, source = fraction("level", level), names.source_of(model)
    summary = model.summary(level)
    convergence: list[str] = []
    if isinstance(model, FunctionalResponseRegressor):
        pictures, guide = (
            list(response_report.effects(model, level)),
            list(response_report.guide(model, level)),
        )
        guide += _dependence_guide(model._fitted().plan.specification, source)
        errors = list(response_report.errors(model, shown, level)) if shown else []
        responses = response_plots.title_of(model)
    else:
        assert isinstance(model, CheckedEstimator)
        if isinstance(model, LinearEstimator):
            pictures, guide = list(_slopes(model, level)), list(_guide(model, source, level))
            convergence = list(_convergence(model))
        else:
            assert isinstance(model, FunctionalPolynomialRegressor)
            pictures, guide = list(_surface(model)), list(_POLYNOMIAL_GUIDE)
        errors = [
            *(report_errors.of_rows(model, shown) if shown else ()),
            *report_errors.distributions(model),
        ]
        responses = ", ".join(names.response_names(model)) or "A response"
    sections = {
        "Summary": [summary._repr_html_()],
        "Which part of the curve matters": pictures,
        "Survival": list(_survival(model)) if isinstance(model, FunctionalCoxRegressor) else [],
        "How to read this": [page.bullets([_ERROR_GUIDE, *guide])],
        "Errors": errors,
        "Convergence": convergence,
        "The data": [page.bullets(source.account())] if source else [],
    }
    bodies = {heading: "\n".join(parts) for heading, parts in sections.items()}
    inputs = model.curves_ or [
        term.name for term in model._fitted().design.terms if not isinstance(term, ResponseTerm)
    ]
    template = resources.files("slopewise.display").joinpath("report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        title=escape(f"{responses} from {', '.join(inputs)}"),
        sections="\n".join(
            f"<section>\n<h2>{heading}</h2>\n{body}\n</section>" for heading, body in bodies.items() if body
        ),
    )


def _first_of(model: LinearEstimator, terms: list[str]) -> tuple[list[tuple[object, str]], list[str]]:
    """The responses and terms that get a picture, and a word on any others."""
    slopes = list(product(model.responses_, terms))
    note = page.paragraph(f"These are the first {page.MOST_FIGURES} of {len(slopes)} slopes.")
    return slopes[: page.MOST_FIGURES], [note] * (len(slopes) > page.MOST_FIGURES)


def _slopes(model: LinearEstimator, level: float) -> Iterator[str]:
    design = model._linear_results().design
    slopes, notes = _first_of(model, [term.name for term in design.terms if term.axis or term.is_random])
    refusals = []
    for response, name in slopes:
        term, target = design.find(name)[0], names.target(model, response)
        figure = page.blank(8, term_plots.height_of(term, Section(name)))
        try:
            term_plots.overview(model, Section(name), response, level, figure)
        except ValueError as error:
            refusals.append(page.paragraph(f"There are no bands: {error}."))
            continue
        caption = f"The effect of {name} on {target}."
        if term.curve and next(iter(term.sections.values())).value is None:
            caption = f"The slope of {target} along {name}, over the curves that it was learned from."
        yield page.picture(figure, caption)
    yield from [*dict.fromkeys(refusals), *notes]


def _survival(model: FunctionalCoxRegressor) -> Iterator[str]:
    figure = page.blank(7, 3.8)
    survival_plots.of_mean_row(model, figure.subplots())
    yield page.picture(
        figure, "The chance that a row with the mean curves and covariates outlives each time."
    )


def _surface(model: FunctionalPolynomialRegressor) -> Iterator[str]:
    for term in list(model.curves_)[: page.MOST_FIGURES]:
        figure = page.blank(8, 3.8) if model.degree_ == 1 else page.blank(6.4, 7)
        model.plot(term, figure.subplots())
        yield page.picture(figure, f"How the prediction depends on {term}, near the mean curve.")


def _convergence(model: LinearEstimator) -> Iterator[str]:
    slopes, notes = _first_of(
        model, list(model._fitted().design.plain_axes) if len(model._fitted().history) > 1 else []
    )
    for response, term in slopes:
        figure = page.blank(8, 3.8)
        ax = plots.convergence(model, term, response, figure.subplots())
        ax.plot(
            model.curves_[term], model.slope(term, response=response), "k", label=f"all {model.n_rows_:,}"
        )
        plots.legend_beside(ax, "curves read")
        caption = f"The slope of {names.target(model, response)} along {term} as more curves were read."
        yield page.picture(figure, f"{caption} A slope that still moves needs more data.")
    yield from notes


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
        "that one to search the curve. The marked stretches are where it leaves out zero. A "
        "stretch's effect is what raising the curve by one there adds."
    )
    yield (
        "Where a band includes zero, the data cannot tell which way the slope goes. That does not show that "
        "this part of the curve has no effect."
    )
    yield (
        "The bands describe association, not cause. They assume that the model has the right form, and that "
        "new curves are like these."
    )
    design = model._linear_results().design
    if any(own.value is not None for term in design.terms for own in term.sections.values()):
        yield (
            "A nonlinear curve's effect is that of a reading at one value, against one at a usual value. The "
            "cumulative effect is that of holding the whole curve there."
        )
    if design.random:
        yield (
            f"Each level of {design.random.name} has an intercept of its own, drawn towards zero if it has "
            "few rows. The error out of sample is for new levels; known ones are predicted better."
        )
    yield from _dependence_guide(specification, source)
    if specification.step:
        yield "This fit took kernel steps, whose bands can be far too narrow where the slope is rough."


def _dependence_guide(specification: Specification, source: Provenance | None) -> Iterator[str]:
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


_ERROR_GUIDE = (
    "Figures out of sample come from fits that had not seen the rows, and tell what to expect of new ones. "
    "Training figures flatter the model."
)
_POLYNOMIAL_GUIDE = (
    "The slope is what a small rise at each position adds to the prediction for the mean curve.",
    "A quadratic surface shows how two positions act together: where it is above zero, readings that depart "
    "from the mean in the same direction at both go with a higher prediction.",
    "A polynomial fit has no confidence bands. It is smoothed, and describes association, not cause.",
)
