"""The parts from which the core writes a table of rows, and its complaints about them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise import _core

# Which rows of a slab of X count, if not all do.
Kept = np.ndarray | None


def row_count(rows: slice, kept: Kept) -> int:
    return int(rows.stop - rows.start if kept is None else len(kept))


def row_number(rows: slice, kept: Kept, index: int) -> int:
    """The row of X that became row ``index`` of a slab."""
    return int(rows.start + (index if kept is None else kept[index]))


class Part(NamedTuple):
    """Neighbouring columns of a table: a term's curves ``by`` a projector, or else values to copy.

    Curves may be a list of their columns. Of values to copy, one row may stand for all.
    """

    values: np.ndarray | list[np.ndarray]
    by: _core.Projector | None = None
    term: str = ""


def refusal(error: _core.RowError, parts: Sequence[Part], rows: slice, kept: Kept) -> ValueError:
    """The core's complaint about a row of these parts, in the user's terms."""
    part, index, problem = error.args
    term = "" if parts[part].term == "curve" else f" of {parts[part].term!r}"
    return ValueError(f"curve {row_number(rows, kept, index)}{term} {problem}")


def fill(table: np.ndarray, parts: Sequence[Part], rows: slice, kept: Kept, threads: int) -> list[float]:
    """Writes the parts, which hold the kept rows, side by side. Returns each one's largest magnitude."""
    try:
        return _core.fill_table(table, parts, threads)
    except _core.RowError as error:
        raise refusal(error, parts, rows, kept) from None
