"""A wide table's columns, brought onto the grid that a model was fitted on."""

from typing import NamedTuple

import numpy as np

from slopewise.tables.names import Header, listing
from slopewise.tables.remarks import Remarks

_ORDER = 4  # points in each interpolating polynomial
_COARSEST = 1.6  # steps of the grid, between two columns that a point is interpolated from


class Reading(NamedTuple):
    """The ``columns`` to read. Unless they are the grid's, each point is a weighted sum of ``neighbours``."""

    columns: list[int]
    neighbours: np.ndarray | None = None
    weights: np.ndarray | None = None

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        if self.neighbours is None or self.weights is None:
            return values
        return np.einsum("npk,pk->np", values[:, self.neighbours], self.weights)


def reading_of(
    header: Header, name: str, curve: dict[float, int], grid: np.ndarray, remarks: Remarks
) -> Reading:
    """``curve`` has the table's column at each of its own positions."""
    positions, columns = np.array([*curve]), np.array([*curve.values()])
    nearest = np.searchsorted((positions[1:] + positions[:-1]) / 2, grid)
    errors, steps = abs(positions[nearest] - grid), np.gradient(grid)
    if not errors.any():
        return Reading(columns[nearest].tolist())
    if (np.diff(nearest) > 0).all() and _are_rounded(positions[nearest], grid):
        remarks.note(f"The positions of {name!r} were taken to be the model's, rounded differently.")
        return Reading(columns[nearest].tolist())
    after = np.searchsorted(positions, grid).clip(1, len(positions) - 1)
    is_near = (errors <= steps) & (np.diff(positions)[after - 1] <= _COARSEST * steps)
    is_matched = errors <= 0.05 * steps
    # Where the other columns are the grid's own, one that is absent was lost, and is not to be made up.
    is_lacking = (
        ~is_matched if is_matched.mean() > 0.5 and len(positions) < len(grid) else ~(is_near | is_matched)
    )
    if is_lacking.any():
        raise ValueError(
            f"{header.table} lacks {is_lacking.sum()} of the {len(grid)} positions of {name!r}: "
            f"{listing(grid[is_lacking].tolist(), most=5)}; it has {len(positions)}, from {positions[0]:g} "
            f"to {positions[-1]:g}{header.hint}"
        )
    remarks.doubt(f"The positions of {name!r} are not the model's, so its curves were interpolated.")
    return Reading(columns.tolist(), *_lagrange(positions, grid.clip(positions[0], positions[-1]), after))


def _are_rounded(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one is the other with fewer decimals, or in single precision."""
    errors = abs(first - second)
    return bool((errors <= 1e-6 * abs(second)).all()) or any(
        (own.round(digits) == own).all()
        and (other.round(digits) != other).any()
        and errors.max() <= 0.5001 * 10.0**-digits
        and np.ptp(first - second) > 0.1 * errors.max()
        for digits in range(7)
        for own, other in ((first, second), (second, first))
    )


def _lagrange(positions: np.ndarray, grid: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cubics, since straight lines would flatten the peaks that a calibration rests on."""
    order = min(_ORDER, len(positions))
    neighbours = (after - order // 2).clip(0, len(positions) - order)[:, None] + np.arange(order)
    nodes, weights = positions[neighbours], np.ones(neighbours.shape)
    for own, other in np.argwhere(~np.eye(order, dtype=bool)):
        weights[:, own] *= (grid - nodes[:, other]) / (nodes[:, own] - nodes[:, other])
    return neighbours, weights
