"""X, as the user holds it: checked and then read a slab at a time, never copied whole."""

import difflib
from collections import Counter
from collections.abc import Hashable, Sequence
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from slopewise.data.labels import label_text

Columns = slice | np.ndarray
WORTH_COLUMNS = 2_500  # rows, below which a copy is quicker than asking for each column
_NATIVE = (np.dtype(np.float64), np.dtype(np.float32))


def as_slice(columns: np.ndarray) -> Columns:
    """Evenly spaced columns as a slice, which selects them without a copy."""
    step = int(columns[1] - columns[0]) if len(columns) > 1 else 1
    if step > 0 and (np.diff(columns) == step).all():
        return slice(int(columns[0]), int(columns[-1]) + 1, step)
    return columns


def _is_native(values: np.ndarray) -> bool:
    return values.dtype in _NATIVE and values.flags.aligned and not isinstance(values, np.ma.MaskedArray)


def as_floats(values: np.ndarray) -> np.ndarray:
    return values if _is_native(values) else np.ma.filled(values.astype(float), np.nan)


class ArraySource:
    """X as an array or nested lists. With ``mixed``, some of its columns may be text."""

    names: list[str] | None = None

    def __init__(self, X: Any, mixed: bool = False) -> None:
        if isinstance(X, np.matrix):
            X = np.asarray(X)
        if not (isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "fiub"):
            dtype: Any = "numeric" if not mixed else object if isinstance(X, list) else None
            X = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
        self.values, self.shape = X, X.shape

    @property
    def is_native(self) -> bool:
        """Whether the core can read the values where they lie."""
        return _is_native(self.values)

    def numbers(self, rows: slice, columns: Columns) -> np.ndarray:
        return as_floats(self.values[rows, columns])

    curves = numbers

    def labels(self, rows: slice, column: int) -> np.ndarray:
        return self.values[rows, column]

    def is_text(self, column: int) -> bool:
        try:
            self.numbers(slice(None), slice(column, column + 1))
        except (TypeError, ValueError):
            return True
        return False


class FrameSource:
    """X as a pandas, polars or Arrow table."""

    is_native = False

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        if 0 in frame.shape:
            raise ValueError(f"X is empty: its shape is {frame.shape}")
        self.frame, self.shape, self.names = frame, frame.shape, frame.columns
        # Where each of the model's columns is in this frame.
        self.places = np.arange(len(self.names))
        self._selections: dict[bytes, Any] = {}

    def match(self, names: Sequence[Hashable], used: np.ndarray) -> None:
        """Finds the ``used`` ones of a model's column ``names`` here, in whatever order they stand."""
        self.places = np.zeros(len(names), dtype=int)
        self.places[used] = positions([names[column] for column in used], self.names)

    def _block(self, rows: slice, columns: Columns) -> Any:
        """Part of a polars or Arrow table, as one of the same kind."""
        places = self.places[columns]
        if (key := places.tobytes()) not in self._selections:
            whole = np.array_equal(places, np.arange(self.shape[1]))
            self._selections[key] = self.frame if whole else self.frame[:, as_slice(places)]
        start, stop, _ = rows.indices(self.shape[0])
        return self._selections[key].to_native().slice(start, stop - start)

    def _columns(self, rows: slice, columns: Columns) -> list[np.ndarray]:
        block = self._block(rows, columns)
        is_arrow = self.frame.implementation.is_pyarrow()
        return [column.to_numpy() for column in (block.columns if is_arrow else block.get_columns())]

    def curves(self, rows: slice, columns: Columns) -> np.ndarray | list[np.ndarray]:
        """``numbers``; or, where that would be a sizeable copy, its columns as they lie."""
        kind = self.frame.implementation
        if (kind.is_polars() or kind.is_pyarrow()) and len(range(self.shape[0])[rows]) >= WORTH_COLUMNS:
            values = self._columns(rows, columns)
            if len({(own.dtype, own.flags.aligned) for own in values}) == 1 and _is_native(values[0]):
                return values
        return self.numbers(rows, columns)

    def numbers(self, rows: slice, columns: Columns) -> np.ndarray:
        if self.frame.implementation.is_pandas():
            # narwhals would convert column by column; pandas itself hands over a view where it can.
            block = self.frame.to_native().iloc[rows, as_slice(self.places[columns])]
            values = block.to_numpy()
            if values.dtype == object:
                values = block.to_numpy(dtype=object, na_value=np.nan)
        elif self.frame.implementation.is_pyarrow():  # column by column, with no need to transpose
            values = np.array(self._columns(rows, columns)).T
        else:
            values = self._block(rows, columns).to_numpy()
        if values.dtype.kind not in "fiub":
            for column in np.arange(len(self.places))[columns]:
                if not self._holds_numbers(rows, column):
                    raise ValueError(f"column {self.names[self.places[column]]!r} must hold numbers")
        return as_floats(values)

    def _holds_numbers(self, rows: slice, column: int) -> bool:
        labels = self.labels(rows, column)
        if labels.dtype != object:
            return labels.dtype.kind in "fiub"
        return all(label is None or isinstance(label, Number) for label in labels)

    def labels(self, rows: slice, column: int) -> np.ndarray:
        return _series_labels(self.frame[rows, int(self.places[column])])

    def is_text(self, column: int) -> bool:
        series = self.frame[:, int(self.places[column])]
        if series.dtype not in (nw.Object, nw.Unknown):
            return not (series.dtype.is_numeric() or series.dtype == nw.Boolean)
        values = np.asarray(series.to_native())  # objects, and pandas' sparse or big-endian numbers
        if values.dtype != object:
            return values.dtype.kind not in "fiub"
        return not all(isinstance(own, Number) or label_text(own) is None for own in values)


class JoinedSource:
    """X, and then from column ``offset`` on the curves of a response."""

    def __init__(
        self, inputs: ArraySource | FrameSource, responses: ArraySource | FrameSource, offset: int
    ) -> None:
        self.inputs, self.responses, self.offset = inputs, responses, offset
        self.shape, self.names = (inputs.shape[0], offset + responses.shape[1]), inputs.names
        self.is_native = inputs.is_native and responses.is_native
        self.labels, self.is_text = inputs.labels, inputs.is_text

    def _side(self, columns: Columns) -> tuple[ArraySource | FrameSource, Columns]:
        """A response is always read whole."""
        first = columns.start if isinstance(columns, slice) else columns[0]
        return (self.responses, slice(None)) if first == self.offset else (self.inputs, columns)

    def numbers(self, rows: slice, columns: Columns) -> np.ndarray:
        side, own = self._side(columns)
        return side.numbers(rows, own)

    def curves(self, rows: slice, columns: Columns) -> np.ndarray | list[np.ndarray]:
        side, own = self._side(columns)
        return side.curves(rows, own)


def without_codes(values: np.ndarray, codes: tuple[float, ...]) -> np.ndarray:
    """With NaN in place of these codes for a missing value, as the values' own precision holds them."""
    return np.where(np.isin(values, np.array(codes).astype(values.dtype)), np.nan, values)


class CodedSource:
    """X in which some ``codes`` stand for missing numbers."""

    is_native = False

    def __init__(self, source: ArraySource | FrameSource | JoinedSource, codes: tuple[float, ...]) -> None:
        self.plain, self.codes, self.shape, self.names = source, codes, source.shape, source.names
        self.labels, self.is_text = source.labels, source.is_text

    def numbers(self, rows: slice, columns: Columns) -> np.ndarray:
        return without_codes(self.plain.numbers(rows, columns), self.codes)

    curves = numbers


Source = ArraySource | FrameSource | JoinedSource | CodedSource


def _plainly_named(frame: Any) -> Any:
    """Names that are partly text become text, and those that repeat gain their places."""
    is_arrow = nw.dependencies.is_pyarrow_table(frame)
    if not (is_arrow or nw.dependencies.is_pandas_dataframe(frame)):
        return frame
    names = frame.column_names if is_arrow else frame.columns.tolist()
    if len(set(names)) == len(names) and len({isinstance(name, str) for name in names}) < 2:
        return frame
    counts = Counter(map(str, names))
    plain = [
        f"{name} (column {place})" if counts[str(name)] > 1 else str(name) for place, name in enumerate(names)
    ]
    return frame.rename_columns(plain) if is_arrow else frame.set_axis(plain, axis=1)


def source_of(X: Any, mixed: bool = False) -> ArraySource | FrameSource:
    if isinstance(X, np.ndarray):
        return ArraySource(X, mixed)
    if nw.dependencies.is_polars_lazyframe(X):
        X = X.collect()
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(_plainly_named(X), eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return FrameSource(frame)
    return ArraySource(X, mixed)


def positions(wanted: Sequence[Hashable], names: Sequence[Hashable]) -> list[int]:
    index = {name: place for place, name in enumerate(names)}
    for name in wanted:
        if name not in index:
            close = difflib.get_close_matches(str(name), [str(other) for other in names])
            raise ValueError(f"X has no column {name!r}" + (f"; the closest are {close}" if close else ""))
    return [index[name] for name in wanted]


def _series_labels(series: nw.Series[Any]) -> np.ndarray:
    if series.implementation.is_pyarrow() and series.dtype == nw.Categorical:
        return labels_of(series.to_native())
    if not series.null_count():
        return series.to_numpy()
    return np.where(series.is_null().to_numpy(), np.array(None), series.to_numpy().astype(object))


def labels_of(values: Any) -> np.ndarray:
    """Arrow would give the nulls of a dictionary its last label, and NumPy's new strings cannot be saved."""
    if nw.dependencies.is_pyarrow_table(values):
        return np.column_stack([labels_of(column).astype(object) for column in values.columns])
    if plain := getattr(getattr(values, "type", None), "value_type", None):
        values = values.cast(plain) if hasattr(values.type, "index_type") else values
    labels = np.asanyarray(values)
    return labels.astype(object) if labels.dtype.kind == "T" else labels
