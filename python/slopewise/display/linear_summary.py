"""Builds the summary of a linear fit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from slopewise.display import facts
from slopewise.display.summary import Summary, Table
from slopewise.inference.finding import Finding
from slopewise.inference.intervals import Interval, Region
from slopewise.inference.results import Results
from slopewise.terms.base import Term

MOST_LISTED = 6  # coefficients. A term with more, such as months or splines in time, is only adjusted for.
MOST_REGIONS = 8  # that are printed for each slope


def _events(results: Results, classes: Sequence[object]) -> dict[str, object]:
    if results.events is None:
        return {}
    if not len(classes):
        return {"events": f"{results.events[0]:,.0f} in all"}
    counts = zip(results.events, classes, strict=True)
    return {"rows by class": "; ".join(f"{label}: {count:,.0f}" for count, label in counts)}


def _facts(results: Results, n_outputs: int, classes: Sequence[object]) -> dict[str, object]:
    found: dict[str, object] = {"rows": results.n_rows, **facts.worth(results), "loss": results.family.name}
    found |= _events(results, classes)
    if results.halflife:
        found["half-life"] = f"{results.halflife:,g} rows"
    if len(results.responses) == 1:
        found |= _training(results, 0)
    if n_outputs == 1:
        found["intercept"] = float(results.intercepts[0])
    return found | {"uncertainty": results.responses[0].worth.get().resampling}


def _training(results: Results, number: int) -> dict[str, object]:
    r_squared = results.responses[number].goodness.get().r_squared
    return {} if r_squared is None else {"training R²": float(r_squared)}


def _size(results: Results, term: Term, output: int) -> dict[str, object]:
    edf = results.response_of(output).goodness.get().edf
    penalised = [edf[block.name] for block in term.penalty_blocks() if block.name in edf]
    dof = (
        round(sum(penalised) / results.family.n_predictors, 1)
        if penalised
        else float(len(term.labels)) or None
    )
    return {"basis": term.size if term.axis else None, "degrees of freedom": dof}


def _found(finding: Finding, level: float) -> str:
    size = "{:.3g} ({:.3g} to {:.3g})".format(*finding.interval(level))
    if finding.position is not None:
        return f"The evidence is strongest at {finding.position:.5g}, where the slope is about {size}."
    if finding.number is None:
        return f"The effect is broad: raising the whole curve by one adds {size}."
    ways = {"higher": finding.higher, "lower": finding.lower}
    shape = " and ".join(f"{way} from {own[0]:.4g} to {own[1]:.4g}" for way, own in ways.items() if own)
    return (
        f"The effect is broad: a curve that is {shape}, by one standard deviation of principal component "
        f"{finding.number}, adds {size}."
    )


def _clearest(regions: list[Region]) -> list[Region]:
    def clarity(region: Region) -> float:
        estimate, lower, upper = map(float, region.effect)
        return abs(estimate) / max(upper - lower, 1e-300)

    return sorted(regions, key=clarity)[-MOST_REGIONS:]


class _Tables:
    def __init__(self, results: Results, level: float) -> None:
        self.results, self.level = results, level
        self.terms: Table = []
        self.covariates: Table = []
        self.regions: Table = []
        self.unlisted: Table = []
        self.notes = list(facts.dependence_notes(results))

    def _cells(self, name: str, estimate: float, limits: Sequence[float] | None) -> dict[str, object]:
        percent = f"{100 * self.level:g}%"
        values = [float(estimate), *(map(float, limits) if limits else (None, None))]
        cells: dict[str, object] = dict(
            zip([name, f"lower {percent}", f"upper {percent}"], values, strict=True)
        )
        if ratio := self.results.family.ratio_name:
            ratios = [None if own is None else float(np.exp(min(own, 700))) for own in values]
            cells |= dict(zip([ratio, "ratio, lower", "ratio, upper"], ratios, strict=True))
        return cells

    def _add_covariates(self, term: Term, output: int, which: dict[str, str]) -> None:
        limits: Iterator[Sequence[float] | None] = iter([None] * len(term.labels))
        with suppress(ValueError):
            limits = zip(*self.results.estimates(term.name, output).limits(self.level), strict=True)
        each = zip(term.labels, self.results.slopes(term.name)[output], limits, strict=True)
        rows: Table = [
            {"covariate": name, **which, **self._cells("estimate", value, ends)} for name, value, ends in each
        ]
        self.covariates += rows
        if len(rows) > MOST_LISTED:
            self.unlisted += rows
            self.notes.append(f"The coefficients of {term.name} are not listed; effect(term=...) gives them.")

    def _add_regions(self, term: Term, output: int, which: dict[str, str], p_value: float) -> None:
        regions = self.results.regions(term.name, output, self.level)
        shown, whose = _clearest(regions), " → ".join([term.name, *which.values()])
        for region in regions:
            effect: Interval = region.effect
            cells = self._cells("effect", float(effect.estimate), [float(own) for own in effect[1:]])
            self.regions.append(
                {"stretch of": term.name, **which, "from": region.start, "to": region.stop, **cells}
            )
            if region not in shown:
                self.unlisted.append(self.regions[-1])
        if len(regions) > len(shown):
            self.notes.append(f"These are the clearest {len(shown)} of {len(regions)} stretches of {whose}.")
        if not regions and p_value < 1 - self.level:
            finding = _found(self.results.finding(term.name, output), self.level)
            self.notes.append(f"No stretch of {whose} stands out on its own. {finding}")

    def add(self, term: Term, output: int, which: dict[str, str]) -> None:
        p_value = None
        try:
            self.results.estimates(term.name, output)
            p_value = self.results.test(term.name, output).p_value
        except ValueError as error:
            self.notes.append(f"No p-value: {error}.")
        self.terms.append(
            {"term": term.name, **which, **_size(self.results, term, output), "p-value": p_value}
        )
        if term.labels:
            self._add_covariates(term, output, which)
        if term.axis and p_value is not None:
            self._add_regions(term, output, which, p_value)


def describe(
    title: str, results: Results, responses: list[str], classes: Sequence[object], level: float
) -> Summary:
    """``responses`` name the outputs."""
    tables, leading = _Tables(results, level), {}
    errors: Table = []
    for output, response in enumerate(responses):
        for term in results.design.terms:
            tables.add(term, output, {"response": response} if len(responses) > 1 else {})
    for number, own in enumerate(results.responses):
        try:
            validation = own.validation.get()
        except ValueError as error:
            tables.notes.append(f"No error out of sample: {error}.")
            continue
        leading = facts.validation(validation, is_whole=len(results.responses) == 1)
        if len(results.responses) > 1:
            figures = facts.figures(validation) | _training(results, number)
            errors.append({"out of sample": responses[number], **figures})
    return Summary(
        title,
        leading | _facts(results, len(responses), classes),
        tables.terms,
        tables.covariates,
        list(dict.fromkeys(tables.notes)),
        tables.regions,
        errors,
        tables.unlisted,
    )
