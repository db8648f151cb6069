"""Builds the summary of a polynomial fit."""

from slopewise.display.facts import dependence_notes, validation, worth
from slopewise.display.summary import Summary, Table
from slopewise.inference.results import Results
from slopewise.polynomial.results import PolynomialResults


def describe(title: str, results: PolynomialResults, linear: Results, level: float) -> Summary:
    fit, notes = results.fit, list(dependence_notes(linear))
    facts: dict[str, object] = {
        "rows": results.n_rows,
        **worth(linear),
        "degree": fit.degree,
        "solver": results.method,
    }
    if fit.polynomials:
        best = fit.polynomials[0]
        facts |= {"scheme": str(results.settings.scheme), "regularization": best.regularization}
        if fit.principal.standardized:
            facts["kernel"] = f"whitening {best.kernel.whitening:,g}, scale {best.kernel.scale:.2g}"
        if results.n_averaged > 1:
            notes.append(f"This kernel is the best of {results.n_averaged}, whose fits are averaged.")
    else:
        notes.append("No polynomial clearly predicts better, so this is the linear fit.")
    if results.settings.blends:
        facts["share of the polynomial"] = fit.share
    facts["effective dimension"] = round(results.effective_dimension.get(), 1)
    try:
        lower, upper = results.error_limits(level)
        facts = validation(results.validation.get()) | facts
        where = ", where the noise is of its usual size" if results.noise.get().scale else ""
        facts[f"{100 * level:g}% of errors"] = f"{lower:.4g} to {upper:.4g}{where}"
        facts["p-value of linearity"] = results.linearity.get()[1]
    except ValueError as error:
        notes.append(f"Not everything is known: {error}.")
    terms: Table = [{"term": term.name, "columns": len(term.columns)} for term in results.design.terms]
    return Summary(title, facts, terms, notes=notes)
