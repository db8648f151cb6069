"""Builds the summary of a polynomial fit."""

import math
from typing import Any

import numpy as np

from slopewise.inference import next_value_limits
from slopewise.polynomial.expansions import Monomials
from slopewise.polynomial.fit import Fit
from slopewise.polynomial.state import State
from slopewise.summary import Summary


def _solver(fit: Fit) -> str:
    if not fit.polynomials or fit.solver == "dual":
        return fit.solver
    own = fit.polynomials[0]
    if not isinstance(own.expansion, Monomials):
        return f"lowrank, {len(own.expansion.centres):,} landmarks"
    kept = np.count_nonzero(own.expansion.variances(fit.frame, own.kernel))
    whole = math.comb(fit.frame.rank + own.kernel.degree, own.kernel.degree)
    return f"primal, {kept:,} of the {whole:,} monomials of {fit.frame.rank:,} scores"


def describe(model: Any, state: State, fit: Fit, level: float, threads: int) -> Summary:
    facts: dict[str, Any] = {"rows": model.n_rows_, "degree": model.degree_, "solver": _solver(fit)}
    notes = []
    if fit.polynomials:
        own = fit.polynomials[0]
        facts |= {"scheme": str(state.settings.scheme), "regularization": own.regularization}
        if fit.frame.standardized:
            facts["kernel"] = f"whitening {own.kernel.whitening:,g}, scale {own.kernel.scale:.2g}"
        if len(fit.polynomials) > 1:
            notes.append(f"This kernel is the best of {len(fit.polynomials)}, whose fits are averaged.")
    else:
        notes.append("No polynomial clearly predicts better, so this is the linear fit.")
    if state.settings.blends:
        facts["share of the polynomial"] = fit.share
    facts["effective dimension"] = round(model.effective_dimension_, 1)
    try:
        residuals, tail = state.residuals(threads), (1 - level) / 2
        lower, upper = next_value_limits(residuals, tail, 1 - tail)
        facts["RMSE out of sample"] = float(np.sqrt(np.mean(residuals**2)))
        facts[f"{100 * level:g}% of errors"] = f"{lower:.4g} to {upper:.4g}"
        facts["p-value of linearity"] = model.test_linearity().p_value
    except ValueError as error:
        notes.append(f"Not everything is known: {error}.")
    terms = [{"term": term.name, "columns": len(term.columns)} for term in state.design.terms]
    return Summary(type(model).__name__, facts, terms, notes=notes)
