"""A fit's coefficient functions, in the user's units."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from slopewise import limits
from slopewise.design import slabs
from slopewise.features import CurveTerm, ScalarTerm
from slopewise.polynomial import resources
from slopewise.polynomial.fit import Fit, Polynomial
from slopewise.polynomial.settings import MAX_DEGREE
from slopewise.polynomial.state import State
from slopewise.polynomial.tables import features_of, shares_of


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _symmetric(tensor: np.ndarray) -> np.ndarray:
    """The mean over all orders of the axes, built up one axis at a time."""
    for axis in range(1, tensor.ndim):
        tensor = np.asarray(sum(tensor.swapaxes(other, axis) for other in range(axis + 1))) / (axis + 1)
    return tensor


def _taylor(polynomial: Polynomial, origin: np.ndarray, axes: np.ndarray, order: int) -> np.ndarray:
    """The polynomial's term of one order about the scores ``origin``.

    ``axes`` has a column for each position: how the scores move with the input there.
    """
    count, split = axes.shape[1], order // 2
    total = np.zeros((count**split, count ** (order - split)))
    step = max(min(4_000_000 // total.shape[1], 4_000_000_000 // total.size), 1)
    for weights, factors in polynomial.expansion.products(polynomial.coefficients, origin, axes, order):
        for rows in slabs(len(weights), step):
            own, start = [factor[rows] for factor in factors], weights[rows, None]
            total += reduce(_outer, own[:split], start).T @ reduce(_outer, own[split:], start**0)
    return _symmetric(total.reshape((count,) * order))


def _origin(state: State, about: str, threads: int) -> np.ndarray:
    """The features of the mean row, or of zero curves and covariates at their first levels."""
    if limits.one_of("about", about, "zero", "mean") == "mean":
        table = state.sampled(threads)
        return shares_of(table) @ features_of(table)
    origin = np.eye(1, state.design.size)[0]
    for term, place in zip(state.design.terms, state.design.places, strict=True):
        if isinstance(term, ScalarTerm):
            origin[place] = term.is_reference
    return origin


def component(
    state: State, fit: Fit, order: int, term: str | Sequence[str] | None, at: Any, about: str, threads: int
) -> Any:
    order, design = limits.whole_number("order", order, 0, MAX_DEGREE), state.design
    wanted = [term] * order if term is None or isinstance(term, str) else list(term)
    if len(wanted) != order:
        raise ValueError(f"term must be one name, or {order} of them, one for each axis; got {term!r}")
    names = [design.find(name)[0].name for name in wanted]
    at, origin = None if at is None else np.ravel(at), _origin(state, about, threads)

    # The positions of all the terms asked for are laid end to end, and each axis then takes its own.
    readouts, spans, count = {}, {}, 0
    for own, _ in map(design.find, dict.fromkeys(names)):
        if isinstance(own, CurveTerm) and order > 2 and at is None:
            raise ValueError(f"a component of order {order} needs positions: pass at=")
        readouts[own.name] = own.readout(at if isinstance(own, CurveTerm) else None)
        spans[own.name] = slice(count, count := count + readouts[own.name].shape[0])
    most = int((resources.memory() / 64) ** (1 / max(order, 1)))
    if count > most:
        raise ValueError(f"order {order} at {count:,} positions is too large; at= may hold up to {most:,}")

    result = np.zeros([readouts[name].shape[0] for name in names])
    moves = [readout @ fit.frame.loadings[design.find(name)[1]] for name, readout in readouts.items()]
    axes, scores = np.vstack([fit.frame.loadings[:0], *moves]).T, fit.frame.scores(origin)
    for polynomial in (own for own in fit.polynomials if order <= own.kernel.degree and result.size):
        whole = _taylor(polynomial, scores, axes, order) + (fit.frame.level if order == 0 else 0)
        result += fit.share * polynomial.weight * whole[tuple(spans[name] for name in names)]
    if fit.share < 1 and order < 2:
        linear = state.linear.solution(threads)
        if order == 0:
            part = (
                linear.intercepts[0]
                + (origin @ design.map_to(linear.design))[1:] @ linear.coefficients[1:, 0]
            )
        else:
            part = linear.slopes(names[0], at if isinstance(design.find(names[0])[0], CurveTerm) else None)[0]
        result += (1 - fit.share) * part
    return result if order else float(result)
