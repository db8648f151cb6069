"""Which curves of a long table may not have ended yet, from the view ``ranked`` and the table ``curves``."""

import duckdb
import numpy as np
import pyarrow as pa


class Tails:
    """A curve is open if it ends early, after some whole one, and no whole one has begun since.

    That is asked within each file, which may be one site's log, and among all. In an update, there need be
    no whole one.
    """

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        ranks: str,
        grid: np.ndarray,
        line_bits: int,
        is_update: bool,
    ) -> None:
        self._database, self._ranks = database, ranks
        whole = f"closes > {grid[-1] - 0.99 * (grid[-1] - grid[-2])}"

        def is_last(among: str, with_no_whole: bool) -> str:
            return (
                f"coalesce(last_row > max(first_row) FILTER ({whole}) OVER ({among}) "
                f"AND first_row > min(last_row) FILTER ({whole}) OVER ({among}), {with_no_whole})"
            )

        in_its_file = is_last(f"PARTITION BY last_row >> {line_bits}", False)
        database.execute(
            f"CREATE TABLE ends AS SELECT *, {whole} AS is_whole, "
            f"NOT is_whole AND ({in_its_file} OR {is_last('', is_update)}) AS is_open FROM curves"
        )

    def _holds(self, query: str) -> bool:
        return bool(self._database.sql(query).fetchall()[0][0])

    def are_ragged(self) -> bool:
        """Whether so many of the others end early too, that it tells nothing."""
        return self._holds("SELECT avg(is_whole::INT) FILTER (NOT is_open) < 0.8 FROM ends")

    def follow_each_other(self) -> bool:
        return self._holds("SELECT max(first_row) > min(last_row) FROM ends")

    def are_in_order(self) -> bool:
        """Whether curves come from their first position to their last, as a log's do."""
        own = "arg_min(position, origin) = min(position) AND arg_max(position, origin) = max(position)"
        curves = f"SELECT {own} AS is_in_order FROM ranked GROUP BY {self._ranks} HAVING count(*) > 1"
        return self._holds(f"SELECT avg(is_in_order::INT) > 0.9 FROM ({curves})")

    def readings(self, are_ragged: bool) -> pa.Table:
        """Those of the open curves that were not learned. A ragged one is open until another begins."""
        is_open = "last_row >= (SELECT max(first_row) FROM ends)" if are_ragged else "is_open"
        return self._database.sql(
            f"FROM ranked SEMI JOIN (FROM ends WHERE {is_open}) USING ({self._ranks}) "
            f"QUALIFY NOT bool_or(is_old) OVER (PARTITION BY {self._ranks})"
        ).to_arrow_table()
