"""Tables whose columns have types already: Arrow data in memory, and Parquet files and folders."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from slopewise.tables.cells import Dialect, to_text
from slopewise.tables.names import Header
from slopewise.tables.table import SAMPLE_ROWS, Progress, Request, Rows, StoredTable

_BATCH_CELLS = 1 << 20


class TypedTable(StoredTable):
    """A Parquet file has the further columns that its ``partition`` of a folder stands for."""

    def __init__(
        self, name: str, source: pa.Table | Path, dialect: Dialect, partition: dict[str, str] | None = None
    ) -> None:
        self.dialect, self._name, self._source = dialect, name, source
        if isinstance(source, Path):
            with self._parquet() as file:
                schema, self._length = file.schema_arrow, file.metadata.num_rows
        else:
            schema, self._length = source.schema, source.num_rows
        self._partition = {key: own for key, own in (partition or {}).items() if key not in schema.names}
        self._names = [*schema.names, *self._partition]
        self._types = [*schema.types, *(pa.string() for _ in self._partition)]
        self.header = Header(name, ["" if own == "__index_level_0__" else own for own in self._names])

    def sample(self, columns: Sequence[int]) -> Iterable[str]:
        for cells in next(self._scan(columns[:100], SAMPLE_ROWS), pa.table({})).columns:
            yield from to_text(cells).drop_null().to_pylist()

    def _batches(self, request: Request, progress: Progress) -> Iterator[Rows]:
        done, first = 0, int(isinstance(self._source, Path))
        for batch in self._scan(request.columns, max(64, _BATCH_CELLS // len(request.columns))):
            yield self._convert(batch, first + done + np.arange(len(batch)), request)
            done += len(batch)
            progress(done / max(self._length, 1))

    @contextmanager
    def _parquet(self) -> Iterator["pa.parquet.ParquetFile"]:
        from pyarrow.parquet import ParquetFile

        try:
            with ParquetFile(
                self._source, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            ) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self._name} cannot be read as Parquet: {error}") from error

    def _scan(self, columns: Sequence[int], size: int) -> Iterator[pa.RecordBatch]:
        names = [self._names[column] for column in columns]
        for name, column in zip(names, columns, strict=True):
            if pa.types.is_nested(kind := self._types[column]):
                raise ValueError(f"{self._name}: column {name!r} holds {kind}, not one value a row")
        if not isinstance(self._source, Path):
            yield from self._source.select(columns).to_batches(size)
            return
        stored = [name for name in names if name not in self._partition]
        with self._parquet() as file:
            for batch in file.iter_batches(size, columns=stored or self._names[:1]):
                for key, value in self._partition.items():
                    batch = batch.append_column(key, pa.repeat(value, len(batch)))
                yield batch.select(names)
