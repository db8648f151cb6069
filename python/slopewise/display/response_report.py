"""The parts of a report that are particular to a curve as the response."""

from collections.abc import Iterator

from slopewise.display import page, response_plots
from slopewise.display.report_errors import Shown
from slopewise.estimators.response import FunctionalResponseRegressor
from slopewise.terms.base import Section


def effects(model: FunctionalResponseRegressor, level: float) -> Iterator[str]:
    panels, refusals = list(response_plots.panels(model, Section(None)).items()), []
    for title, asked in panels[: page.MOST_FIGURES]:
        figure = page.blank(8, 4.2)
        try:
            response_plots.panel(figure.subplots(), model, title, asked, level)
        except ValueError as error:
            refusals.append(page.paragraph(f"There are no bands: {error}."))
            continue
        yield page.picture(figure, f"The effect of {title} along {response_plots.title_of(model)}.")
    yield from dict.fromkeys(refusals)
    if len(panels) > page.MOST_FIGURES:
        yield page.paragraph(f"These are the first {page.MOST_FIGURES} of {len(panels)} effects.")


def guide(model: FunctionalResponseRegressor, level: float) -> Iterator[str]:
    design, percent = model._results().predictor.design, f"{100 * level:g}%"
    yield (
        "A curve shows what one more unit of a covariate adds at each position of the response, the other "
        "terms being equal. A level's curve is its difference from the first level."
    )
    yield (
        f"The pointwise band holds the true effect with {percent} confidence at one position chosen in "
        "advance. The wider, simultaneous band holds all of it at once: use that one to search the curve. "
        "The marked stretches are where it leaves out zero."
    )
    if any(term.axis and term.reach != "now" for term in design.terms):
        yield (
            "A heat map shows what an input, at the height of each row, adds to the response at each "
            "position. Red raises it and blue lowers it. Only the outlined patches are beyond chance."
        )
    yield "Where a band includes zero, the data cannot tell which way the effect goes."
    yield "The bands describe association, not cause."
    if design.random:
        yield (
            f"Each level of {design.random.name} has a curve of its own, drawn towards zero if it has few "
            "rows. The error out of sample is for new levels; known ones are predicted better."
        )


def errors(model: FunctionalResponseRegressor, shown: Shown, level: float) -> Iterator[str]:
    figure = page.blank(8, 5.6)
    try:
        response_plots.predictions(model, shown.X, shown.y, level, None, figure)
    except ValueError as error:
        yield page.paragraph(f"There are no prediction bands: {error}.")
        return
    caveat = "training curves, which the model has seen" if shown.training else "given curves"
    yield page.picture(figure, f"Observed and predicted, for four of {len(shown.y):,} {caveat}.")
