"""Builds the summary of a linear fit."""

from typing import Any

from slopewise.features import ScalarTerm
from slopewise.learners.blocks import Blocks
from slopewise.solution import Solution
from slopewise.summary import Summary, Table


def _uncertainty(solution: Solution) -> str:
    learner, recipe = solution.fits[0].learner, solution.recipe
    if isinstance(learner, Blocks):
        units = (
            "blocks of groups"
            if solution.grouped
            else "runs of consecutive rows"
            if learner.serial
            else "random blocks"
        )
        return f"jackknife over {len(learner.serial) + len(learner.keyed)} {units}"
    return f"{recipe.n_replicas} bootstrap replicas" + (f", {recipe.step}" if recipe.step else "")


def describe(title: str, solution: Solution, responses: list[Any], level: float) -> Summary:
    facts: dict[str, Any] = {"rows": solution.learned.sample.offered, "loss": str(solution.loss)}
    if solution.recipe.halflife:
        facts["half-life"] = f"{solution.recipe.halflife:,g} rows"
    several = len(solution.fits) > 1
    for target, fit in enumerate(solution.fits):
        if fit.r_squared is not None:
            facts[f"R², response {target}" if several else "R²"] = float(fit.r_squared)
    if len(responses) == 1:
        facts["intercept"] = float(solution.intercepts[0])
    facts["uncertainty"] = _uncertainty(solution)

    terms: Table = []
    covariates: Table = []
    notes: dict[str, None] = {}
    for output, response in enumerate(responses):
        which = {"response": str(response)} if len(responses) > 1 else {}
        spent = solution.fit(output).degrees_of_freedom
        for term in solution.design.terms:
            try:
                draws = solution.draws(term.name, output, term.readout())
            except ValueError as error:
                draws, notes[f"No p-value: {error}."] = None, None
            dof: float | None
            if isinstance(term, ScalarTerm):
                basis, dof = None, float(len(term.labels))
                limits = (
                    zip(*draws.limits(level), strict=True) if draws else [(None, None)] * len(term.labels)
                )
                for name, value, ends in zip(
                    term.labels, solution.slopes(term.name)[output], limits, strict=True
                ):
                    interval = {f"lower {level:.0%}": ends[0], f"upper {level:.0%}": ends[1]}
                    covariates.append({"covariate": name, **which, "estimate": value, **interval})
            else:
                basis, dof = (
                    term.size,
                    spent[term.name] / solution.loss.outputs if term.name in spent else None,
                )
            p_value = solution.test(term.name, output).p_value if draws else None
            dof = None if dof is None else round(dof, 1)
            terms.append(
                {"term": term.name, **which, "basis": basis, "degrees of freedom": dof, "p-value": p_value}
            )
    return Summary(title, facts, terms, covariates, list(notes))
