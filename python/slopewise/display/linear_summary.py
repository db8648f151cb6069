"""Builds the summary of a linear fit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from slopewise.display import facts
from slopewise.display.names import round_values
from slopewise.display.summary import Summary, Table
from slopewise.inference.finding import Finding
from slopewise.inference.intervals import Interval
from slopewise.inference.results import Results
from slopewise.terms.base import Section, Term


def _events(results: Results, classes: Sequence[object]) -> dict[str, object]:
    if results.events is None:
        return {}
    if not len(classes):
        return {"events": f"{results.events[0]:,.0f} in all"}
    counts = zip(results.events, classes, strict=True)
    return {"rows by class": "; ".join(f"{label}: {count:,.0f}" for count, label in counts)}


def _random(results: Results) -> dict[str, object]:
    if not (term := results.design.random):
        return {}
    sizes = "; ".join(f"{np.sqrt(own.random.variance):.4g}" for own in results.responses if own.random)
    return {f"SD of {term.name}": f"{sizes}, among {len(term.labels):,} levels"}


def _facts(results: Results, n_outputs: int, classes: Sequence[object]) -> dict[str, object]:
    found: dict[str, object] = {"rows": results.n_rows, **facts.worth(results), "loss": results.family.name}
    found |= _events(results, classes) | _random(results)
    if results.halflife:
        found["half-life"] = f"{results.halflife:,g} rows"
    if len(results.responses) == 1:
        found |= _training(results, 0)
    if n_outputs == 1 and not results.family.is_relative:
        found["intercept"] = float(results.intercepts[0])
    return found | {"uncertainty": results.responses[0].worth.get().resampling}


def _training(results: Results, number: int) -> dict[str, object]:
    r_squared = results.responses[number].goodness.get().r_squared
    return {} if r_squared is None else {"training R²": float(r_squared)}


def _size(results: Results, term: Term, output: int) -> dict[str, object]:
    edf, random = results.response_of(output).goodness.get().edf, results.response_of(output).random
    if term.is_random and random:
        return {"basis": None, "degrees of freedom": round(random.edf / results.family.n_predictors, 1)}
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


class _Tables:
    def __init__(self, results: Results, level: float) -> None:
        self.results, self.level = results, level
        self.terms: Table = []
        self.covariates: Table = []
        self.regions: Table = []
        self.unlisted: Table = []
        self.exposures: Table = []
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
        if len(rows) > facts.MOST_LISTED:
            self.unlisted += rows
            self.notes.append(f"The coefficients of {term.name} are not listed; effect(term=...) gives them.")

    def _add_exposures(self, term: Term, asked: Section, output: int, which: dict[str, str]) -> None:
        values = round_values(*term.quantiles(np.array([0.005, 0.995])))
        asked = asked._replace(value=values[values != asked.reference])
        contrast = term.section(asked).effect_contrast(None, None)
        effects = self.results.effect(asked, output, contrast, self.level, strict=False)
        title = term.name if asked.by is None else f"{term.name}, {asked.by}"
        for value, estimate, *limits in np.column_stack([asked.value, *effects]).tolist():
            compared = {"held at": value, "against": asked.reference}
            self.exposures.append(
                {"all of": title, **which, **compared, **self._cells("effect", estimate, limits)}
            )

    def _add_regions(self, title: str, asked: Section, output: int, which: dict[str, str]) -> bool:
        """Says whether there are any."""
        regions = self.results.regions(asked, output, self.level)
        shown, whose = facts.clearest(regions), " → ".join([title, *which.values()])
        for region in regions:
            effect: Interval = region.effect
            cells = self._cells("effect", float(effect.estimate), [float(own) for own in effect[1:]])
            self.regions.append(
                {"stretch of": title, **which, "from": region.start, "to": region.stop, **cells}
            )
            if region not in shown:
                self.unlisted.append(self.regions[-1])
        if len(regions) > len(shown):
            self.notes.append(f"These are the clearest {len(shown)} of {len(regions)} stretches of {whose}.")
        return bool(regions)

    def _add_curve(self, term: Term, output: int, which: dict[str, str], p_value: float) -> None:
        sections = term.sections
        has_regions = [self._add_regions(title, asked, output, which) for title, asked in sections.items()]
        for title, asked in sections.items():
            if asked.versus is not None:
                own = self.results.test(asked, output).p_value
                self.terms.append(
                    {"term": title, **which, "basis": None, "degrees of freedom": None, "p-value": own}
                )
        for asked in {
            own.by: own for own in sections.values() if own.value is not None and own.versus is None
        }.values():
            self._add_exposures(term, asked, output, which)
        if term.curve is term and not any(has_regions) and p_value < 1 - self.level:
            finding = _found(self.results.finding(term.name, output), self.level)
            whose = " → ".join([term.name, *which.values()])
            self.notes.append(f"No stretch of {whose} stands out on its own. {finding}")

    def add(self, term: Term, output: int, which: dict[str, str]) -> None:
        p_value = None
        try:
            self.results.check_identified(term.name, output)
            p_value = self.results.test(term.name, output).p_value
        except ValueError as error:
            self.notes.append(f"No p-value: {error}.")
        self.terms.append(
            {"term": term.name, **which, **_size(self.results, term, output), "p-value": p_value}
        )
        if term.labels and not term.is_random:
            self._add_covariates(term, output, which)
        if term.curve and p_value is not None:
            self._add_curve(term, output, which, p_value)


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
        tables.exposures,
    )
