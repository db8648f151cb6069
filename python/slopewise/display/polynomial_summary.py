"""Builds the summary of a polynomial fit."""

import numpy as np

from slopewise.display.summary import Summary, Table
from slopewise.polynomial.results import PolynomialResults


def describe(title: str, results: PolynomialResults, level: float) -> Summary:
    fit, notes = results.fit, []
    facts: dict[str, object] = {"rows": results.n_rows, "degree": fit.degree, "solver": results.method}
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
        facts["RMSE out of sample"] = float(np.sqrt(np.mean(results.residuals.get() ** 2)))
        facts[f"{100 * level:g}% of errors"] = f"{lower:.4g} to {upper:.4g}"
        facts["p-value of linearity"] = results.linearity.get()[1]
    except ValueError as error:
        notes.append(f"Not everything is known: {error}.")
    terms: Table = [{"term": term.name, "columns": len(term.columns)} for term in results.design.terms]
    return Summary(title, facts, terms, notes=notes)
