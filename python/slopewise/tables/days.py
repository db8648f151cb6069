"""When a day starts, for readings whose positions are times of day. Earlier ones end the day before."""

import duckdb
import numpy as np

_FIRST_READINGS = 100_000  # whose order in the file is looked at
_SHORTEST_PAUSE = 3  # hours


def start_of_grid(grid: np.ndarray) -> float:
    return float(grid[-1] - 24 + grid[0]) / 2 if 0 <= grid[-1] - 24 < grid[0] else 0.0


def _pause(positions: np.ndarray) -> float | None:
    """The middle of a stretch with no readings, if it is far longer than any other, that at midnight too."""
    gaps = np.diff(positions, append=positions[0] + 24)
    longest, second = np.argsort(-gaps)[:2]
    is_clear = longest < len(gaps) - 1 and gaps[longest] > max(3 * gaps[second], _SHORTEST_PAUSE)
    return float(positions[longest] + gaps[longest] / 2) if is_clear else None


def _steps(keys: list[str], columns: str) -> str:
    """SQL for the first readings, with ``columns`` over the window ``earlier`` of each key's rows."""
    parts = f"PARTITION BY {', '.join(keys)}" if keys else ""
    return (
        f"(SELECT *, {columns} FROM (FROM readings ORDER BY origin LIMIT {_FIRST_READINGS}) "
        f"WINDOW earlier AS ({parts} ORDER BY origin))"
    )


def _positions(database: duckdb.DuckDBPyConnection) -> np.ndarray | None:
    """None if they cannot be those of a day that passes midnight."""
    found = np.asarray(
        database.sql("SELECT DISTINCT position FROM readings ORDER BY 1").fetchnumpy()["position"]
    )
    return found if len(found) > 2 and found[-1] - found[0] < 24 and found[-1] <= 24 else None


def start_of_curves(database: duckdb.DuckDBPyConnection, keys: list[str], are_dates: bool) -> float:
    """For curves that their ``keys`` tell apart, by the order of their rows and by their pause."""
    if (positions := _positions(database)) is None:
        return 0.0
    steps = _steps(keys, "position < lag(position) OVER earlier AS falls")
    curves = database.sql(
        "SELECT count(*) FILTER (falls) AS n_falls, arg_min(position, origin) AS opens, "
        "arg_max(position, origin) AS closes, count(DISTINCT nullif(day, '')) AS n_days "
        f"FROM {steps} GROUP BY {', '.join(keys)} HAVING count(*) > 2"
    ).fetchnumpy()
    n_falls, opens, closes, n_days = (np.asarray(own) for own in curves.values())
    wraps = (n_falls == 1) & (closes < opens)
    is_one_date = (n_days == 1).all() if n_days.any() else are_dates and not n_falls.any()
    if (pause := _pause(positions)) is not None and not is_one_date:
        return pause
    if 2 * wraps.sum() <= len(wraps):
        return 0.0
    latest, earliest = closes[wraps].max(), opens[wraps].min()
    return float((latest + earliest) / 2 if latest < earliest else np.median(opens[wraps]))


def start_of_stamps(database: duckdb.DuckDBPyConnection, others: list[str], response: str | None) -> float:
    """For a curve a day, by where the ``response`` changes, or else where the log begins and ends."""
    if (positions := _positions(database)) is None:
        return 0.0
    changes = np.empty(0)
    if response:
        steps = _steps(others, f"{response} <> lag({response}) OVER earlier AS changes")
        changes = np.asarray(
            database.sql(f"SELECT position FROM {steps} WHERE changes").fetchnumpy()["position"]
        )

    def changes_at(position: float) -> bool:
        return bool(np.sum(changes == position) > 0.8 * len(changes))

    if (pause := _pause(positions)) is not None:
        return 0.0 if changes_at(positions[0]) else pause
    ends = database.sql(
        "SELECT arg_min(position, origin), arg_max(position, origin) FROM readings"
    ).fetchall()[0]
    # Loggers stamp an interval at its end.
    ends_at_midnight = changes_at(positions[1]) or (ends == (positions[1], 0) and not changes_at(0))
    return float(positions[1] / 2) if positions[0] == 0 and ends_at_midnight else 0.0
