"""From a system's directions and modes to the coefficients that results keep."""

from functools import cached_property

import numpy as np

from slopewise.responses.equations import Equations
from slopewise.responses.reach import Coupling
from slopewise.responses.system import Solved
from slopewise.terms.response import ResponseTerm


class Layout:
    """Coefficients have a row for each centred feature, so the first is the mean curve.

    The ``slopes`` of couplings follow, in rows of their own.
    """

    def __init__(self, equations: Equations, couplings: list[Coupling], response: ResponseTerm) -> None:
        self.couplings, self.response = couplings, response
        self.lift = equations.lift.copy()
        self.lift[0, 1:] = 0
        self.mean = equations.means[len(self.lift) :] @ response.modes.vectors
        self.slopes: dict[str, slice] = {}
        first = len(self.lift)
        for own in couplings:
            self.slopes[own.block.name] = slice(first, first := first + len(own.across))

    def rows(self, solved: Solved) -> np.ndarray:
        """Of shape (n_solutions, n_rows, n_modes)."""
        parts = np.split(solved.unknowns, np.cumsum([own.size for own in self.couplings], dtype=int), axis=1)
        slopes = (own.slopes(part) for own, part in zip(self.couplings, parts, strict=False))
        return np.concatenate([self.lift @ solved.coefficients, *slopes], axis=1)

    def coefficients(self, solution: Solved, mean: np.ndarray) -> np.ndarray:
        """With a column for each of the response's splines."""
        (rows,) = self.rows(solution)
        rows[0] += mean
        return rows @ self.response.modes.vectors.T

    @cached_property
    def modes_at_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """With the nodes' shares of the domain."""
        nodes, shares = self.response.nodes
        return self.response.values()[nodes] @ self.response.modes.vectors, shares
