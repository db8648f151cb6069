"""Where a term's slope lies among the coefficients of a response curve's fit, and how it is read off."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from slopewise.responses import reach
from slopewise.terms.base import Contrast, Term
from slopewise.terms.response import ResponseTerm

INTERCEPT = "intercept"
MOST_VALUES = 50_000_000


class Slope(NamedTuple):
    """It is ``across @ coefficients[rows] @ along.T``, at these ``positions`` and ``times`` of the response.

    Positions are those of a surface, which has a ``term``; or the labels of some curves.
    """

    name: str
    rows: slice
    across: Contrast
    along: sparse.csr_array
    positions: np.ndarray
    times: np.ndarray
    term: Term | None = None
    ruled_out: np.ndarray | None = None

    @property
    def is_one_curve(self) -> bool:
        return self.term is None and len(self.positions) == 1

    @property
    def grid(self) -> Any:
        return self.times if self.is_one_curve else (self.positions, self.times)

    def shaped(self, values: np.ndarray) -> np.ndarray:
        return values[0] if self.is_one_curve else values

    def of(self, coefficients: np.ndarray) -> np.ndarray:
        values = self.across @ coefficients[self.rows] @ self.along.T
        return values if self.ruled_out is None else np.where(self.ruled_out, 0, values)


def _along(response: ResponseTerm, at: Any, n_across: int) -> tuple[sparse.csr_array, np.ndarray]:
    times = response.grid.points.copy() if at is None else np.ravel(at).astype(float)
    if n_across * len(times) > MOST_VALUES:
        raise ValueError(
            f"this slope has {n_across:,} x {len(times):,} values; the limit is {MOST_VALUES:,}: ask for "
            "some with at="
        )
    return response.values(None if at is None else times), times


def curves(
    name: str, rows: slice, across: Contrast, labels: list[str], response: ResponseTerm, at: Any
) -> Slope:
    along, times = _along(response, at, len(labels))
    return Slope(name, rows, across, along, np.array(labels), times)


def surface(term: Term, rows: slice, response: ResponseTerm, at: Any) -> Slope:
    if at is not None and not (isinstance(at, tuple | list) and len(at) == 2):
        raise ValueError(
            f"the slope of {term.name!r} is a surface, so at= takes a pair: positions along it, and along "
            "the response. Either may be None"
        )
    own, of_response = (None, None) if at is None else at
    places = None if own is None else term.places(np.ravel(own))
    across, positions = term.contrast(places), term.positions if places is None else term.shown(places)
    along, times = _along(response, of_response, len(positions))
    ruled_out = reach.are_later(term.axis, positions, times) if term.axis and term.reach == "past" else None
    return Slope(term.name, rows, across, along, positions, times, term, ruled_out)
