"""The grid for a long table's curves, from the view ``ranked`` of its readings and the table ``curves``."""

import duckdb
import numpy as np

from slopewise.base.errors import Advice, OptionError
from slopewise.base.limits import MAX_POINTS
from slopewise.tables.assembly import MOST_SPARSE
from slopewise.tables.layout import Layout

FINE_POINTS = 1_024
_SAMPLED = 100_000  # readings


def choose_grid(database: duckdb.DuckDBPyConnection, layout: Layout, ranks: str) -> tuple[np.ndarray, bool]:
    """The positions that the curves share or, if each has its own, as many even ones as is typical; and
    whether they are so scattered. Sparse curves get many more, so that each reading stays where it is.
    """
    curves, readings, typical, first, last = database.execute(
        "SELECT count(*), sum(n), ceil(avg(n))::BIGINT, min(opens), max(closes) FROM curves"
    ).fetchall()[0]
    if not curves:
        raise ValueError("there are no readings to make curves of")
    if first == last:
        raise ValueError(f"every reading has {layout.along} = {first:g}; a curve needs several positions")
    shared = database.execute(
        "SELECT position, count(*) AS n FROM readings GROUP BY position HAVING n >= ? ORDER BY position",
        [curves / 10],
    ).fetchnumpy()
    grid = np.asarray(shared["position"])
    scattered = bool(shared["n"].sum() < 0.9 * readings or len(grid) > 2 * typical)
    if typical < 2 and shared["n"].sum() >= 0.9 * readings:
        raise OptionError(
            "each curve has one reading; leave out of ",
            Advice("--by", "by"),
            f" what changes with {layout.along}",
        )
    if layout.points:
        grid = np.linspace(first, last, layout.points)
    elif (scattered or len(grid) > 1.25 * typical) and len(steady := _steady(database, ranks, grid, typical)):
        grid, scattered = steady, True
    elif scattered:
        grid = _fine(database, first, last) if typical <= MOST_SPARSE else np.linspace(first, last, typical)
    if len(grid) > MAX_POINTS:
        raise OptionError(
            f"the curves have {len(grid):,} positions; give ",
            Advice("--points", "a grid"),
            f", up to {MAX_POINTS:,}",
        )
    return grid, scattered


def _steady(database: duckdb.DuckDBPyConnection, ranks: str, shared: np.ndarray, typical: int) -> np.ndarray:
    """That of a sensor which reads at a steady rate, but not always at the same minute. Else it is empty."""
    sample = f"(FROM ranked ORDER BY {ranks}, position LIMIT {_SAMPLED})"
    found = database.sql(
        f"SELECT position, position - lag(position) OVER (PARTITION BY {ranks} ORDER BY position) AS step "
        f"FROM {sample} QUALIFY step > 0"
    ).fetchnumpy()
    positions, steps = np.asarray(found["position"]), np.asarray(found["step"])
    if typical < 4 or not len(steps):
        return np.empty(0)
    step = float(f"{np.median(steps):.9g}")
    opens, closes, first, last = database.sql(
        "SELECT quantile_disc(opens, 0.5), median(closes), min(opens), max(closes) FROM curves"
    ).fetchall()[0]
    is_steady = np.mean(abs(steps / step - 1) < 0.1) > 0.7
    is_shared = (
        len(shared) > 1
        and np.isin(positions, shared).mean() > 0.9
        and np.median(np.diff(shared)) > 0.9 * step
    )
    if not is_steady or is_shared or closes - opens < 0.7 * (last - first):
        return np.empty(0)
    before, after = (int(own / step + 0.1) for own in (opens - first, last - opens))
    return np.asarray(opens + step * np.arange(-before, min(after, MAX_POINTS) + 1))


def _fine(database: duckdb.DuckDBPyConnection, first: float, last: float) -> np.ndarray:
    """That of the readings, if they lie on an even one that is not too long."""
    query = f"SELECT DISTINCT position FROM readings ORDER BY position LIMIT {FINE_POINTS + 1}"
    positions = np.asarray(database.execute(query).fetchnumpy()["position"])
    step = np.diff(positions).min()
    steps = (positions - first) / step
    if (last - first) / step >= FINE_POINTS or abs(steps - steps.round()).max() > 1e-6:
        return np.linspace(first, last, FINE_POINTS)
    grid = np.linspace(first, last, round((last - first) / step) + 1)
    grid[steps.round().astype(int)] = positions
    return grid
