"""Builds the summary of a linear fit."""

from slopewise.display.summary import Summary, Table
from slopewise.inference.intervals import Estimates
from slopewise.inference.results import Results
from slopewise.terms.base import Term


def _facts(results: Results, n_outputs: int) -> dict[str, object]:
    facts: dict[str, object] = {"rows": results.n_rows, "loss": results.family.name}
    if results.halflife:
        facts["half-life"] = f"{results.halflife:,g} rows"
    for number, response in enumerate(results.responses):
        if (r_squared := response.goodness.get().r_squared) is not None:
            facts[f"R², response {number}" if len(results.responses) > 1 else "R²"] = float(r_squared)
    if n_outputs == 1:
        facts["intercept"] = float(results.intercepts[0])
    return facts | {"uncertainty": results.resampling}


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
    notes: dict[str, None] = {}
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
