"""Builds the summary of a fit whose response is a curve."""

from typing import Any

import numpy as np

from slopewise.display import facts
from slopewise.display.summary import Summary, Table
from slopewise.responses.results import CurveResults
from slopewise.terms.base import Section, Term


def _facts(results: CurveResults) -> dict[str, object]:
    predictor, grid = results.predictor, results.predictor.response.grid
    found: dict[str, object] = {"rows": results.n_rows, **facts.of_rows(results.worth.n_rows, results.filled)}
    found["response"] = (
        f"{len(grid.points):,} points from {grid.points.min():.6g} to {grid.points.max():.6g}, in "
        f"{predictor.response.size} {'periodic ' * grid.periodic}splines"
    )
    if (term := predictor.design.random) and predictor.random:
        found[f"SD of {term.name}"] = (
            f"{np.sqrt(predictor.random.variance.sum()):.4g}, among {len(term.labels):,} levels"
        )
    if results.halflife:
        found["half-life"] = f"{results.halflife:,g} rows"
    return found | {"uncertainty": results.worth.resampling}


def _stretches(results: CurveResults, title: str, asked: Section, level: float) -> tuple[Table, Table]:
    """All of them, and those that are too many to print."""
    slope, percent = results.find(asked), f"{100 * level:g}%"
    regions, rows, unlisted = results.regions(slope, level), [], []
    shown = facts.clearest(regions)
    for region in regions:
        row: dict[str, Any] = {"stretch of": title, "from": region.start, "to": region.stop}
        if not slope.is_one_curve:
            (first, row["from"]), (last, row["to"]) = region.start, region.stop
            row["stretch of"] = f"{title} from {first:.4g} to {last:.4g}" if slope.term else first
        rows.append(
            row | dict(zip(["effect", f"lower {percent}", f"upper {percent}"], region.effect, strict=True))
        )
        unlisted += rows[-1:] * (region not in shown)
    return rows, unlisted


def _has_stretches(term: Term) -> bool:
    return bool(term.curve) or (0 < len(term.labels) <= facts.MOST_LISTED and not term.is_random)


def describe(title: str, results: CurveResults, level: float) -> Summary:
    terms: Table = []
    regions: Table = []
    unlisted: Table = []
    notes, leading = list(facts.unjudged_notes(results.worth)), {}
    for term in results.predictor.design.terms:
        terms.append(
            {"term": term.name, "degrees of freedom": round(results.edf[term.name], 1), "p-value": None}
        )
        try:
            terms[-1]["p-value"] = results.test(Section(term.name)).p_value
        except ValueError as error:
            notes.append(f"No p-value: {error}.")
            continue
        for name, asked in term.sections.items() if _has_stretches(term) else ():
            name = term.labels[0] if len(term.labels) == 1 else name
            rows, hidden = _stretches(results, name, asked, level)
            regions, unlisted = regions + rows, unlisted + hidden
            if hidden:
                notes.append(
                    f"These are the clearest {len(rows) - len(hidden)} of {len(rows)} stretches of {name}."
                )
        if len(term.labels) > facts.MOST_LISTED and not term.is_random:
            notes.append(f"The stretches of {term.name} are not listed; regions(term=...) gives them.")
    if regions:
        notes.append("Stretches lie along the response. Each effect is summed over its stretch.")
    try:
        leading = facts.validation(results.validation.get())
    except ValueError as error:
        notes.append(f"No error out of sample: {error}.")
    return Summary(
        title, leading | _facts(results), terms, [], list(dict.fromkeys(notes)), regions, unlisted=unlisted
    )
