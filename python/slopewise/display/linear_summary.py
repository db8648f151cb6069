"""Builds the summary of a linear fit."""

from collections.abc import Iterator

import numpy as np

from slopewise.display.summary import Summary, Table
from slopewise.inference.intervals import Estimates
from slopewise.inference.results import Results
from slopewise.terms.base import Term


def worth(results: Results) -> dict[str, object]:
    """How many independent rows the rows are worth, and what of them was filled or given up."""
    n_rows = min(response.worth.get().n_rows for response in results.responses)
    facts: dict[str, object] = {"worth": f"{n_rows:,.{0 if n_rows >= 10 else 1}f} independent rows"}
    if results.filled[0]:
        facts["filled"] = "{1:,} missing readings, in {0:,} curves".format(*results.filled)
    if results.n_given_up:
        facts["given up"] = f"{results.n_given_up:,} early rows, from which the steps had gone astray"
    return facts


def dependence_notes(results: Results) -> Iterator[str]:
    for number, response in enumerate(results.responses):
        found = response.worth.get()
        whose = f"The residuals of response {number}" if len(results.responses) > 1 else "The residuals"
        if found.period:
            does, remedy = "drift with time", "a trend or splines in time as covariates, or set a halflife"
            if np.isfinite(found.period):
                does = f"cycle with time, about every {found.period:,.0f} rows"
                remedy = "the season as a covariate: the month, say, or splines in time"
            yield f"{whose} {does}. If the curves do too, the slope is biased: add {remedy}."
        for count in found.unjudged:
            yield (
                f"{whose} are alike within each of {count} groups, which are too few to resample, so the "
                "intervals hold only for these groups: add them as a covariate."
            )


def _facts(results: Results, n_outputs: int) -> dict[str, object]:
    facts: dict[str, object] = {"rows": results.n_rows, **worth(results), "loss": results.family.name}
    if results.halflife:
        facts["half-life"] = f"{results.halflife:,g} rows"
    for number, response in enumerate(results.responses):
        if (r_squared := response.goodness.get().r_squared) is not None:
            facts[f"R², response {number}" if len(results.responses) > 1 else "R²"] = float(r_squared)
    if n_outputs == 1:
        facts["intercept"] = float(results.intercepts[0])
    return facts | {"uncertainty": results.responses[0].worth.get().resampling}


def _size(results: Results, term: Term, output: int) -> dict[str, object]:
    edf = results.response_of(output).goodness.get().edf
    penalised = [edf[block.name] for block in term.penalty_blocks() if block.name in edf]
    dof = (
        round(sum(penalised) / results.family.n_predictors, 1)
        if penalised
        else float(len(term.labels)) or None
    )
    return {"basis": term.size if term.axis else None, "degrees of freedom": dof}


def _intervals(term: Term, estimates: Estimates | None, level: float) -> list[dict[str, object]]:
    """A pair of cells for each of the term's labels."""
    names = f"lower {level:.0%}", f"upper {level:.0%}"
    if not (estimates and term.labels):
        return [dict.fromkeys(names) for _ in term.labels]
    return [dict(zip(names, ends, strict=True)) for ends in zip(*estimates.limits(level), strict=True)]


def describe(title: str, results: Results, responses: list[object], level: float) -> Summary:
    terms: Table = []
    covariates: Table = []
    notes = dict.fromkeys(dependence_notes(results))
    for output, response in enumerate(responses):
        which = {"response": str(response)} if len(responses) > 1 else {}
        for term in results.design.terms:
            try:
                estimates, p_value = (
                    results.estimates(term.name, output),
                    results.test(term.name, output).p_value,
                )
            except ValueError as error:
                estimates, p_value = None, None
                notes[f"No p-value: {error}."] = None
            terms.append({"term": term.name, **which, **_size(results, term, output), "p-value": p_value})
            slopes = results.slopes(term.name)[output]
            for name, value, interval in zip(
                term.labels, slopes, _intervals(term, estimates, level), strict=False
            ):
                covariates.append({"covariate": name, **which, "estimate": value, **interval})
    return Summary(title, _facts(results, len(responses)), terms, covariates, list(notes))
