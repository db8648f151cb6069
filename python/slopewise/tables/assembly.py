"""Sorted readings become curves: values go onto the grid, and each other column gives one value a curve."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from slopewise.base.errors import Advice, OptionError
from slopewise.tables.layout import Layout
from slopewise.tables.remarks import Remarks
from slopewise.tables.table import Marks, Rows

MOST_SPARSE = 32  # readings. A curve of no more, on a grid of four times as many, is not interpolated.


@dataclass(frozen=True)
class Sorted:
    """The readings of whole curves, by curve and then position. ``starts`` is each curve's first row."""

    rows: Rows
    positions: np.ndarray
    starts: np.ndarray
    are_times_of_day: bool

    @cached_property
    def curve(self) -> np.ndarray:
        """The number of each reading's curve."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.rows)))

    def describe(self, row: int, layout: Layout) -> str:
        """Names a reading's curve for a message."""
        return "the curve " + ", ".join(f"{by}={self.rows.text[by][row].as_py()!r}" for by in layout.by)


def assemble(readings: Sorted, layout: Layout, remarks: Remarks) -> Rows:
    """One row for each curve, laid out as a wide table's would be."""
    rows, starts = readings.rows, readings.starts
    scalars = [
        _one_number(readings, column, name, layout, remarks)
        for name, column in zip(layout.scalars, rows.numbers.T[len(layout.curves) :], strict=True)
    ]
    text = {
        name: column.take(starts) if name in layout.by else _one_label(readings, name, layout)
        for name, column in rows.text.items()
    }
    numbers = np.column_stack([_on_grid(readings, layout, remarks), *scalars])
    marks = rows.marks and _marks(readings, rows.marks, remarks)
    return Rows(numbers, text, rows.lines[starts], lambda curve: rows.place(starts[curve]), marks)


def _marks(readings: Sorted, marks: Marks, remarks: Remarks) -> Marks:
    """A curve is learned once, so what is added to it later is left out."""
    edges = np.append(readings.starts, len(readings.rows))
    are_old = np.logical_or.reduceat(marks.are_old, readings.starts)
    if n_late := np.count_nonzero(are_old[readings.curve] & ~marks.are_old):
        remarks.skipped["readings with a curve that had been learned already"] += int(n_late)
    return Marks(
        are_old,
        lambda curves: marks.entries(np.concatenate([np.arange(*edges[own : own + 2]) for own in curves])),
    )


def _sums(values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the mean of what is present in each run of rows; NaN where nothing is."""
    present = ~np.isnan(values)
    counts = np.add.reduceat(present, starts, dtype=float)
    with np.errstate(invalid="ignore"):
        sums = np.where(counts > 0, np.add.reduceat(np.where(present, values, 0), starts), np.nan)
        return sums, sums / counts


def _one_number(
    readings: Sorted, values: np.ndarray, name: str, layout: Layout, remarks: Remarks
) -> np.ndarray:
    sums, means = _sums(values, readings.starts)
    if layout.total and name in (*layout.responses, layout.exposure):
        remarks.note(f"{name} is the total over each curve's readings.")
        return sums
    lowest = np.fmin.reduceat(values, readings.starts)
    varies = lowest < np.fmax.reduceat(values, readings.starts)
    if varies.any():
        remarks.note(f"{name} varies within a curve, so it was averaged over each curve's readings.")
        if layout.responses == (name,) and not layout.ahead:
            remarks.note(f"To predict the whole curve of {name}, name it in --curve too.")
    return np.where(varies, means, lowest)


def _one_label(readings: Sorted, name: str, layout: Layout) -> pa.Array:
    coded = readings.rows.text[name].dictionary_encode()
    codes = coded.indices.fill_null(-1).to_numpy()
    chosen = np.maximum.reduceat(codes, readings.starts)
    differing = np.flatnonzero((codes >= 0) & (codes != chosen[readings.curve]))
    if differing.size:
        row = int(differing[0])
        first, second = (coded.dictionary[code].as_py() for code in (codes[row], chosen[readings.curve[row]]))
        raise ValueError(
            f"{readings.rows.place(row)}, column {name!r}: {readings.describe(row, layout)} has both "
            f"{first!r} and {second!r}; a label must be the same all along a curve"
        )
    return coded.dictionary.take(pa.array(chosen, mask=chosen < 0))


def _is_clock_change(curve: np.ndarray, positions: np.ndarray, fresh: np.ndarray) -> bool:
    """Whether each curve with repeats has just one hour of the night twice."""
    for own in np.unique(curve[~fresh]):
        rows = slice(*np.searchsorted(curve, [own, own + 1]))
        repeated, distinct = positions[rows][~fresh[rows]], positions[rows][fresh[rows]]
        hour = distinct[(repeated[0] <= distinct) & (distinct < repeated[0] + 1 - 1e-9)]
        if 4 <= repeated[0] % 24 < 23 or not np.array_equal(hour, repeated):
            return False
    return True


def _without_repeats(
    readings: Sorted, layout: Layout, remarks: Remarks
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The curve, position and values of each reading, with one reading for each position of a curve."""
    curve, positions = readings.curve, readings.positions
    values = readings.rows.numbers[:, : len(layout.curves)]
    fresh = (np.diff(curve, prepend=-1) != 0) | (np.diff(positions, prepend=np.nan) != 0)
    if fresh.all():
        return curve, positions, values
    row = int(np.argmin(fresh))
    is_clock_change = not layout.average_repeats and _is_clock_change(curve, positions, fresh)
    if is_clock_change and readings.are_times_of_day:
        remarks.note(
            f"An hour that comes twice, as when the clocks go back, was averaged: {readings.rows.place(row)}."
        )
    elif not layout.average_repeats:
        raise OptionError(
            f"{readings.describe(row, layout)} has two readings at {layout.along} = {positions[row]:g} "
            f"({readings.rows.place(row - 1)} and {readings.rows.place(row)}); add to ",
            Advice("--by", "by"),
            " the column that tells them apart, or give ",
            Advice("--average-repeats", "average_repeats=True"),
            ", as for an hour that comes twice when the clocks go back" * is_clock_change,
        )
    return curve[fresh], positions[fresh], _sums(values, np.flatnonzero(fresh))[1]


def _near_readings(grid: np.ndarray, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A curve with positions of its own, interpolated to the points next to a reading, and else NaN."""
    steps = np.gradient(grid)
    after = np.searchsorted(positions, grid).clip(0, len(positions) - 1)
    distances = np.minimum(abs(positions[after] - grid), abs(positions[(after - 1).clip(0)] - grid))
    is_between = (positions[0] <= grid) & (grid <= positions[-1])
    is_near = distances <= np.where(is_between, 1 + 1e-9, 0.5) * steps
    return np.where(is_near, np.interp(grid, positions, values), np.nan)


def _nearest_points(grid: np.ndarray, curve: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """For sorted readings. Two of a curve that would share a point go to neighbouring ones."""
    slots, count = np.searchsorted((grid[1:] + grid[:-1]) / 2, positions), np.arange(len(curve))
    shift = curve * 2 * len(grid) - count
    slots = np.maximum.accumulate(slots + shift) - shift
    n_later = np.searchsorted(curve, curve, side="right") - 1 - count
    return np.minimum(slots, len(grid) - 1 - n_later)


def _on_grid(readings: Sorted, layout: Layout, remarks: Remarks) -> np.ndarray:
    """(curves, value columns x grid points), NaN where a curve has a gap."""
    if not layout.curves:
        return np.empty((len(readings.starts), 0))
    grid = layout.grids[0]
    curve, positions, values = _without_repeats(readings, layout, remarks)
    slot = np.searchsorted(grid, positions).clip(max=len(grid) - 1)
    exact = grid[slot] == positions
    result = np.full((len(readings.starts), len(layout.curves), len(grid)), np.nan)
    result[curve[exact], :, slot[exact]] = values[exact]

    beyond = (positions < grid[0]) | (positions > grid[-1])
    if beyond.any():
        remarks.note(f"Some readings lie beyond the grid, {layout.along} = {grid[0]:g} to {grid[-1]:g}.")
    edges = np.searchsorted(curve, np.arange(len(result) + 1))
    counts, is_off = np.diff(edges), np.bincount(curve, ~exact, len(result)) > 0
    is_sparse = is_off & (counts <= np.maximum(min(MOST_SPARSE, len(grid) / 4), len(grid) / 8))
    reach = (grid[-1] - grid[0]) / 20
    placed = is_sparse[curve] & (positions > grid[0] - reach) & (positions < grid[-1] + reach)
    result[is_sparse] = np.nan
    result[curve[placed], :, _nearest_points(grid, curve[placed], positions[placed])] = values[placed]
    for index in np.flatnonzero(is_off & ~is_sparse):
        own = slice(edges[index], edges[index + 1])
        for column, series in enumerate(values[own].T):
            present = ~np.isnan(series)
            if present.any():
                result[index, column] = _near_readings(grid, positions[own][present], series[present])
    if not (exact | placed)[~beyond].all():
        remarks.note(
            f"Curves with positions of their own were interpolated to {len(grid)} points "
            f"from {layout.along} = {grid[0]:g} to {grid[-1]:g}."
        )
    return result.reshape(len(result), -1)
