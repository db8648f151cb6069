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
    own = fit.polynomial
    if own is None or fit.solver == "dual":
        return fit.solver
    if not isinstance(own.expansion, Monomials):
        return f"lowrank, {len(own.expansion.centres):,} landmarks"
    kept = np.count_nonzero(own.expansion.variances(own.frame, own.kernel))
    whole = math.comb(own.frame.rank + own.kernel.degree, own.kernel.degree)
    return f"primal, {kept:,} of the {whole:,} monomials of {own.frame.rank:,} scores"


def describe(model: Any, state: State, fit: Fit, level: float, threads: int) -> Summary:
    facts: dict[str, Any] = {"rows": model.n_rows_, "degree": model.degree_, "solver": _solver(fit)}
    notes = []
    if own := fit.polynomial:
        facts |= {"scheme": str(state.settings.scheme), "regularization": own.regularization}
        if own.frame.standardized:
            facts["kernel"] = f"whitening {own.kernel.whitening:g}, scale {own.kernel.scale:.2g}"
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
