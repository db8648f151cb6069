"""The columns of a data frame of any library, by their places."""

from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa


class Frame:
    """Names need be neither text nor distinct, as pandas and Arrow allow."""

    def __init__(self, table: Any) -> None:
        self._is_pandas = nw.dependencies.is_pandas_dataframe(table)
        if not (self._is_pandas or isinstance(table, pa.Table)):
            try:
                table = nw.from_native(table).lazy().collect().to_native()
            except TypeError:
                raise ValueError(
                    f"table must be a pandas, polars or Arrow table; got a {type(table).__name__}"
                ) from None
        self._table = table
        self.names = list(table.column_names if isinstance(table, pa.Table) else table.columns)

    def _selected(self, places: list[int]) -> Any:
        if isinstance(self._table, pa.Table):
            return self._table.select(places)
        return self._table.iloc[:, places] if self._is_pandas else self._table[:, places]

    def column(self, place: int) -> pa.ChunkedArray:
        selected = self._selected([place])
        if not self._is_pandas:
            found = nw.from_native(selected, eager_only=True).to_arrow().column(0)
            return found.cast(pa.large_string()) if found.type == pa.string_view() else found
        series = selected.iloc[:, 0]
        try:
            return pa.chunked_array([pa.array(series)])
        except (pa.ArrowException, TypeError, OverflowError):  # such as labels of mixed types
            return pa.chunked_array([pa.array(series.to_numpy().astype(str), mask=np.asarray(series.isna()))])

    def taking(self, places: list[int], rows: np.ndarray) -> object:
        if isinstance(self._table, pa.Table):
            return pa.table([self.column(own) for own in places], [self.names[own] for own in places]).take(
                rows
            )
        return nw.maybe_reset_index(nw.from_native(self._selected(places), eager_only=True)[rows]).to_native()
