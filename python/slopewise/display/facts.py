"""What every kind of model's summary says: its error, its rows' worth, and its preprocessing."""

from collections.abc import Iterator

import numpy as np

from slopewise.families.scores import Validation
from slopewise.inference.intervals import Region
from slopewise.inference.results import Results, RowsWorth
from slopewise.terms.design import Design

MOST_LISTED = 6  # coefficients. A term with more, such as months or splines in time, is only adjusted for.
N_WORST = 10  # samples that a validation names
MOST_REGIONS = 8  # that are printed for each slope
_TITLES = {"rmse": "RMSE", "r2": "R²", "rpd": "RPD", "auc": "AUC", "pinball": "pinball loss"}


def figures(found: Validation) -> dict[str, object]:
    """The one that is nearest to the model's loss comes first."""
    ordered = sorted(found.figures.items(), key=lambda pair: pair[1] is not found.error)
    return {_TITLES.get(name, name): float(value) for name, value in ordered}


def validation(found: Validation, is_whole: bool = True) -> dict[str, object]:
    """Unless it ``is_whole``, the figures stand in a table of their own."""
    held_out = figures(found) if is_whole else {}
    dispersion = held_out.pop("dispersion", None)
    facts = {f"{name} out of sample": value for name, value in held_out.items()}
    facts["cross-validation"] = found.method
    return facts | ({} if dispersion is None else {"training dispersion": dispersion})


def preprocessing(design: Design, chosen: list[str]) -> dict[str, object]:
    """That of some curves was ``chosen``."""
    facts: dict[str, object] = {}
    for term in design.curves:
        if term.steps or term.name in chosen:
            titles = ", then ".join(getattr(step, "title", "") for step in term.steps) or "none"
            whose = f" of {term.name}" if len(design.curves) > 1 else ""
            facts[f"preprocessing{whose}"] = titles + " (chosen by cross-validation)" * (term.name in chosen)
    return facts


def clearest(regions: list[Region]) -> list[Region]:
    def clarity(region: Region) -> float:
        estimate, lower, upper = map(float, region.effect)
        return abs(estimate) / max(upper - lower, 1e-300)

    return sorted(regions, key=clarity)[-MOST_REGIONS:]


def of_rows(n_effective: float, filled: tuple[int, int]) -> dict[str, object]:
    digits = 0 if n_effective >= 10 else 1
    facts: dict[str, object] = {"worth": f"{n_effective:,.{digits}f} independent rows"}
    if filled[0]:
        facts["filled"] = "{1:,} missing readings, in {0:,} curves".format(*filled)
    return facts


def worth(results: Results) -> dict[str, object]:
    """How many independent rows the rows are worth, and what of them was filled or given up."""
    facts = of_rows(min(response.worth.get().n_rows for response in results.responses), results.filled)
    if results.n_given_up:
        facts["given up"] = f"{results.n_given_up:,} early rows, from which the steps had gone astray"
    return facts


def dependence_notes(results: Results) -> Iterator[str]:
    for number, response in enumerate(results.responses):
        found = response.worth.get()
        whose = f"The residuals of response {number}" if len(results.responses) > 1 else "The residuals"
        if found.period:
            does, remedy = "drift with time", "a Smooth of time, or set a halflife"
            if np.isfinite(found.period):
                does = f"cycle with time, about every {found.period:,.0f} rows"
                remedy = "the season as a covariate: a Smooth of the date, say"
            yield f"{whose} {does}. If the curves do too, the slope is biased: add {remedy}."
        yield from unjudged_notes(found, whose)


def unjudged_notes(found: RowsWorth, whose: str = "The residuals") -> Iterator[str]:
    for count in found.unjudged:
        yield (
            f"{whose} are alike within each of {count} groups, which are too few to resample, so the "
            "intervals hold only for these groups: add them as a covariate."
        )
