"""Curves that act only through their past or their present value. Their slopes tie the modes together.

The scores that such a term gives the modes are still linear in its features, so the same sums serve.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from slopewise.data.grids import Grid
from slopewise.responses.equations import Block, Equations
from slopewise.terms.base import Term
from slopewise.terms.response import ResponseTerm

MOST_PRODUCTS = 560  # of a function along the curve with one along the response, in a surface over the past


def _slack(grid: Grid) -> float:
    return 1e-9 * grid.length


def check(term: Term, response: Grid) -> None:
    """Refuses a reach that the two grids make senseless."""
    if term.reach == "all" or not (own := term.axis):
        return
    spans = [own.points.min(), own.points.max()], [response.points.min(), response.points.max()]
    if term.reach == "past":
        need, is_met = "overlap", spans[0][0] <= spans[1][1] and spans[1][0] <= spans[0][1]
    else:
        need = "the curve is read all along the response"
        is_met = own.start - _slack(own) <= spans[1][0] and spans[1][1] <= own.stop + _slack(own)
    if not is_met:
        raise ValueError(
            f"reach={term.reach!r} needs grids {'that' if need == 'overlap' else 'on which'} {need}, but "
            "{!r} runs from {:g} to {:g}, and the response from {:g} to {:g}: ".format(
                term.name, *spans[0], *spans[1]
            )
            + "give grid= and response_grid= in the same units"
        )


def are_later(grid: Grid, own: np.ndarray, of_response: np.ndarray) -> np.ndarray:
    """For each position of a curve and each of the response, whether the first is yet to come."""
    return own[:, None] > of_response + _slack(grid)


def interpolation(grid: Grid, at: np.ndarray) -> sparse.csr_array:
    """Takes a curve to its values at some positions, along straight lines."""
    order = np.argsort(grid.points)
    places = np.interp(at, grid.points[order], np.arange(len(order)))
    before = places.astype(int)
    columns = order[np.column_stack([before, np.minimum(before + 1, len(order) - 1)])]
    weights = np.column_stack([1 - (places - before), places - before])
    return sparse.csr_array(
        (weights.ravel(), columns.ravel(), 2 * np.arange(len(at) + 1)), (len(at), len(order))
    )


class Coupling(NamedTuple):
    """A block's slope has its own unknowns, each with a ``roughness`` in each direction.

    ``operator``, of shape (n_directions, n_modes, n_unknowns), takes them to the block's coefficients.
    Unknown j is the slope ``across[:, j]`` in the term's features, times the mode ``along[j]``.
    """

    block: Block
    operator: np.ndarray
    roughness: np.ndarray
    across: np.ndarray
    along: np.ndarray

    @classmethod
    def of(cls, block: Block, equations: Equations, response: ResponseTerm) -> Self:
        term, (nodes, shares), (vectors, roughness) = block.term, response.nodes, response.modes
        grid, lift = term.axis, equations.lift[block.features, block.span]
        assert grid
        shapes = term.curves(np.linalg.inv(lift))  # the curve that is one unit along each direction
        times, modes = response.grid.points[nodes], response.values()[nodes] @ vectors
        if term.reach == "now":
            effects = (shapes @ interpolation(grid, times).T)[:, :, None] * modes
            along = np.arange(len(vectors))
            return cls(block, modes.T * shares @ effects, roughness, np.ones((1, len(along))), along)
        pairs = np.argsort(np.add.outer(block.roughness, roughness), axis=None, kind="stable")[:MOST_PRODUCTS]
        across, along = np.divmod(pairs, len(roughness))
        used, across = np.unique(across, return_inverse=True)
        slopes = lift[:, used] / np.linalg.norm(lift[:, used], axis=0).mean()
        pasts = _integrals_so_far(
            shapes, (grid.length * grid.weights)[:, None] * (term.contrast() @ slopes), grid, times
        )
        operator = np.array([modes.T * shares @ (own[:, across] * modes[:, along]) for own in pasts])
        both = np.array([block.roughness[used[across]], roughness[along]])
        return cls(block, operator, both, slopes[:, across], along)

    @property
    def size(self) -> int:
        return len(self.along)

    def slopes(self, unknowns: np.ndarray) -> np.ndarray:
        """From some sets of unknowns, one a row: their slopes, of shape (n_sets, n_features, n_modes)."""
        found = np.zeros((len(unknowns), len(self.across), self.operator.shape[1]))
        for mode in np.unique(self.along):
            found[:, :, mode] = unknowns[:, self.along == mode] @ self.across[:, self.along == mode].T
        return found


def _integrals_so_far(curves: np.ndarray, slopes: np.ndarray, grid: Grid, times: np.ndarray) -> np.ndarray:
    """Of each curve times each weighted slope, up to each time: of shape (n_curves, n_times, n_slopes)."""
    points, order = np.argsort(grid.points), np.argsort(times)
    ends = np.searchsorted(grid.points[points], times[order] + _slack(grid), side="right")
    steps = np.array([curves[:, own] @ slopes[own] for own in np.split(points, ends)[:-1]])
    return np.cumsum(steps, axis=0)[np.argsort(order)].swapaxes(0, 1)
