"""What surrounds a table's data: titles, the header, rows of units or of a second axis, and totals."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.tables.cells import Dialect, is_number
from slopewise.tables.names import Header, fold
from slopewise.tables.positions import NUMBERED, are_even, point_of, positions_of, run_one_way

TITLE_ROWS = 200
MOST_EXTRA_ROWS = 6
TOTAL = r"(?:(?:grand |sub)?totals?|sums?|summe|gesamt|average|avg|mean|median|sd|std|stdev|min|max|count):?"
_AXES = ("hour", "time", "t", "channel", "pixel", "point", "position", "step")
TRANSPOSE = "its first column looks like positions, so if each sample is a column, give --transpose"

Expected = Iterable[str | float]
"""The names and the positions that a header should hold."""

Line = tuple[int, list[str]]
"""A row's line number, and its trimmed cells."""


class Top(NamedTuple):
    """The first rows that hold something, and which of them is the header."""

    rows: list[Line]
    at: int
    score: tuple[int, int]

    @property
    def names(self) -> list[str]:
        return self.rows[self.at][1]

    @property
    def body(self) -> list[Line]:
        return self.rows[self.at + 1 :]


def find_header(rows: list[Line], expected: Expected) -> Top:
    """It is the early row that holds most of the expected names."""
    wanted = {fold(name) if isinstance(name, str) else name for name in expected} - {""}
    scores, cells = [], 0
    for _, row in rows[:TITLE_ROWS]:
        scores.append(_score(row, wanted))
        if (cells := cells + len(row)) > 5_000 and len(scores) > MOST_EXTRA_ROWS:
            break
    best = max(scores)
    # With no name to go by, a row of data may run one way too, and outscore a header with a blemish.
    at = next(at for at, own in enumerate(scores) if own == best or (not best[0] and own[1] > 0.8 * best[1]))
    return Top(rows, at, best)


def _positions(cells: Iterable[str], curve: str | None = None) -> np.ndarray:
    points = [own for own in map(point_of, cells) if own and curve in (None, own.curve)]
    clocks = [own for own in points if own.is_clock]
    plain = [own for own in points if not (own.is_clock or own.is_loose)]
    loose = [own for own in points if own.is_loose]
    return positions_of(max(plain, clocks, loose, key=len)) if points else np.empty(0)


def _score(row: list[str], wanted: set[str | float]) -> tuple[int, int]:
    """How many of the wanted names a row holds; then how many positions, or failing any, words."""
    positions = _positions(row)
    curves = {fold(own.curve) for own in map(point_of, row) if own}
    if found := len({*(fold(cell[:300]) for cell in row), *curves, *positions.tolist()} & wanted):
        return found, sum(map(bool, row))
    # Positions run one way, which tells a header of bare numbers from a title.
    return 0, sum(cell[:1].isalpha() for cell in row) + run_one_way(positions) * len(positions)


def has_positions_down(top: Top) -> bool:
    """Whether the first column is like an axis, and the header is not."""
    down = _positions(row[0] for _, row in top.body)
    across = _positions(top.names[1:], NUMBERED)
    # Beside columns that are named like a curve's, a count of the rows is no axis.
    if (
        len(down)
        and down[0] in (0, 1)
        and len(_positions(top.names[1:])) > len(across)
        and top.names[0].lower() not in _AXES
    ):
        return False
    return (
        len(down) >= max(3, 0.7 * len(top.body))
        and run_one_way(down)
        and are_even(down)
        and not are_even(across)
    )


def is_transposed(top: Top) -> bool:
    """Whether the row that would pass for the header is rather one of measurements, a sample to a column."""
    across = _positions(top.names[1:], NUMBERED)
    if len(across) < max(3, 0.7 * len(top.names)) or not has_positions_down(top):
        return False
    is_under_names = any(sum(map(bool, row)) >= len(across) for _, row in top.rows[: top.at])
    return is_under_names or not run_one_way(across)


def extra_rows(header: Header, body: Sequence[Line], dialect: Dialect) -> list[str]:
    """What each row directly under the header holds, for as long as that is no data."""
    found: list[str] = []
    rows, blanks = [row for _, row in body[: MOST_EXTRA_ROWS + 10]], set(dialect.blanks)
    for index, row in enumerate(rows[: min(MOST_EXTRA_ROWS, len(rows) - 1)]):
        later = rows[index + 1 :]
        has_words = any(
            cell not in blanks and not is_number(cell) and _holds_numbers(later, column)
            for column, cell in enumerate(row)
        )
        if has_words and not any(is_number(cell) or re.match(r"\d+[-/.:]\d+[-/.:]?\d", cell) for cell in row):
            found.append("units")
        elif any(_is_axis(header.curve(name, False), row, later) for name in _sound_curves(header)):
            found.append("a second axis")
        else:
            break
    return found


def _sound_curves(header: Header) -> Iterable[str]:
    for name in header.curves:
        try:
            if len(header.curve(name, False)) > 4:
                yield name
        except ValueError:  # said later, if the curve is asked for
            continue


def _holds_numbers(rows: list[list[str]], column: int) -> bool:
    return any(column < len(row) and is_number(row[column]) for row in rows)


def _is_axis(curve: dict[float, int], row: list[str], later: list[list[str]]) -> bool:
    """Channel numbers, or wavenumbers under wavelengths: a line in place, position or its inverse."""

    def values(own: list[str]) -> np.ndarray | None:
        points = [point_of(own[column]) if column < len(own) else None for column in curve.values()]
        are_numbers = all(point and point.curve == NUMBERED and not point.is_clock for point in points)
        return positions_of([point for point in points if point]) if are_numbers else None

    def is_line(own: np.ndarray | None) -> bool:
        if own is None or not run_one_way(own):
            return False
        grid = np.array([*curve])
        axes = [np.arange(len(grid)), grid, *([1 / grid] if grid.all() else [])]
        return any(abs(np.corrcoef(own, axis)[0, 1]) > 0.9999 for axis in axes)

    if (axis := values(row)) is None or not is_line(axis):
        return False
    others = [values(own) for own in later]
    data = [own for own in others if own is not None and not is_line(own)]
    if not others or 2 * sum(map(is_line, others)) > len(others):
        return False
    beside = sorted({*range(len(row))} - {*curve.values()})
    is_unmeasured = any(
        not is_number(row[column]) and _holds_numbers(later[-1:], column) for column in beside
    )
    is_named = any(re.search(r"(?i)^$|wave|cm|\bnm\b|axis|channel|pixel|index", row[own]) for own in beside)
    is_far = bool(data) and bool(abs(axis - np.mean(data)).max() > 10 * np.ptp(data))
    return is_unmeasured or is_named or is_far


def count_totals(labels: Sequence[str]) -> int:
    """How many last rows sum up the others, by each row's first filled cell."""
    count = 0
    while count < min(MOST_EXTRA_ROWS, len(labels) - 1):
        label = labels[-1 - count]
        if not re.fullmatch(TOTAL, label, re.IGNORECASE) or labels.count(label) > 1:
            break
        count += 1
    # Max may be somebody's name.
    return count if count > 1 or labels[-1].lower() not in ("min", "max", "sd", "std") else 0
