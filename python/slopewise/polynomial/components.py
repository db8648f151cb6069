"""A fit's coefficient functions, in the user's units."""

from collections.abc import Sequence

import numpy as np

from slopewise.base import limits
from slopewise.polynomial import resources
from slopewise.polynomial.results import Linear, PolynomialResults
from slopewise.polynomial.settings import MAX_DEGREE
from slopewise.terms.base import Term


def _point(results: PolynomialResults, about: str) -> np.ndarray:
    """The features of the mean row, or of zero curves and covariates at their first levels."""
    if limits.one_of("about", about, "zero", "mean") == "mean":
        return results.mean.get()
    point = results.design.references.astype(float)
    point[0] = 1
    return point


def _linear_part(results: PolynomialResults, linear: Linear, point: np.ndarray) -> float:
    fit = linear()
    features = point @ results.design.map_to(fit.design)
    return float(fit.intercepts[0] + features[1:] @ fit.coefficients[1:, 0])


def component(
    results: PolynomialResults,
    linear: Linear,
    order: int,
    term: str | Sequence[str] | None,
    at: np.ndarray | None,
    about: str,
) -> float | np.ndarray:
    order, design, fit = limits.whole_number("order", order, 0, MAX_DEGREE), results.design, results.fit
    wanted = [term] * order if term is None or isinstance(term, str) else list(term)
    if len(wanted) != order:
        raise ValueError(f"term must be one name, or {order} of them, one for each axis; got {term!r}")
    terms = [design.find(name)[0] for name in wanted]
    point = _point(results, about)

    def positions(own: Term) -> np.ndarray | None:
        if own.axis and order > 2 and at is None:
            raise ValueError(f"a component of order {order} needs positions: pass at=")
        return at if own.axis else None

    # The positions of all the terms asked for are laid end to end, and each axis then takes its own.
    contrasts = {own.name: own.contrast(positions(own)) for own in terms}
    spans, count = {}, 0
    for name, contrast in contrasts.items():
        spans[name] = slice(count, count + contrast.shape[0])
        count += contrast.shape[0]
    most = int((resources.memory() / 64) ** (1 / max(order, 1)))
    if count > most:
        raise ValueError(f"order {order} at {count:,} positions is too large; at= may hold up to {most:,}")

    result = np.zeros([contrasts[own.name].shape[0] for own in terms])
    loadings, scores = fit.principal.loadings, fit.principal.scores(point)
    moves = [contrast @ loadings[design.find(name)[1]] for name, contrast in contrasts.items()]
    axes = np.vstack([loadings[:0], *moves]).T
    for polynomial in fit.polynomials:
        if order <= polynomial.kernel.degree and result.size:
            whole = polynomial.expansion.taylor(polynomial.coefficients, scores, axes, order)
            whole = whole + (fit.principal.level if order == 0 else 0)
            result += fit.share * polynomial.weight * whole[tuple(spans[own.name] for own in terms)]
    if fit.share < 1 and order == 0:
        result += (1 - fit.share) * _linear_part(results, linear, point)
    if fit.share < 1 and order == 1:
        result += (1 - fit.share) * linear().slopes(terms[0].name, positions(terms[0]))[0]
    return result if order else float(result)
