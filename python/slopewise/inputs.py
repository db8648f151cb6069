"""The user's arrays and frames, checked and then read a slab at a time, never copied whole."""

import difflib
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from slopewise import _core
from slopewise.limits import MAX_MAGNITUDE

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


def _floats(values: np.ndarray) -> np.ndarray:
    return values if _is_native(values) else np.ma.filled(values.astype(float), np.nan)


class ArraySource:
    """X as an array or nested lists. With ``mixed``, some of its columns may be text."""

    names: list[Any] | None = None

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
        return _floats(self.values[rows, columns])

    curves = numbers

    def labels(self, rows: slice, column: int) -> np.ndarray:
        return self.values[rows, column]

    def is_text(self, column: int) -> bool:
        try:
            self.numbers(slice(None), slice(column, column + 1))
        except ValueError:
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

    def match(self, names: Sequence[Any], used: np.ndarray) -> None:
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
                if self.is_text(column) and not self._holds_numbers(rows, column):
                    raise ValueError(f"column {self.names[self.places[column]]!r} must hold numbers")
        return _floats(values)

    def _holds_numbers(self, rows: slice, column: int) -> bool:
        labels = self.labels(rows, column)
        return labels.dtype == object and all(label is None or isinstance(label, Number) for label in labels)

    def labels(self, rows: slice, column: int) -> np.ndarray:
        return _series_labels(self.frame[rows, int(self.places[column])])

    def is_text(self, column: int) -> bool:
        dtype = self.frame[:, int(self.places[column])].dtype
        return not (dtype.is_numeric() or dtype == nw.Boolean)


Source = ArraySource | FrameSource


def source_of(X: Any, mixed: bool = False) -> Source:
    if not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return FrameSource(frame)
    return ArraySource(X, mixed)


def positions(wanted: Sequence[Any], names: Sequence[Any]) -> list[int]:
    index = {name: place for place, name in enumerate(names)}
    for name in wanted:
        if name not in index:
            close = difflib.get_close_matches(str(name), [str(other) for other in names])
            raise ValueError(f"X has no column {name!r}" + (f"; the closest are {close}" if close else ""))
    return [index[name] for name in wanted]


def _series_labels(series: nw.Series[Any]) -> np.ndarray:
    if not series.null_count():
        return series.to_numpy()
    return np.where(series.is_null().to_numpy(), np.array(None), series.to_numpy().astype(object))


def label_text(label: Any) -> str | None:
    """One spelling for a label however it is held, so that 1 and 1.0 agree; ``None`` if it is missing."""
    # NaN and NaT differ from themselves, and pandas' NA is not even sure.
    if label is None or str(label == label) != "True":
        return None
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def distinct_labels(labels: np.ndarray) -> tuple[list[str | None], np.ndarray]:
    """The spelling of each distinct label, and for each row the index of its own."""
    if labels.dtype == object or isinstance(labels, np.ma.MaskedArray):
        values = labels.tolist()
        index = {label: code for code, label in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(index.__getitem__, values), int, len(values))
        return [label_text(label) for label in index], codes
    distinct, codes = np.unique(labels, return_inverse=True)
    return [label_text(label) for label in distinct], codes


def _one_a_row(name: str, values: np.ndarray, n_rows: int) -> np.ndarray:
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape} but X has {n_rows} rows")
    return values


def numbers_of(values: Any, name: str) -> np.ndarray:
    """A response or another number a row, as floats with NaN for what is missing."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return np.asarray(_floats(values), dtype=float)
    options = {"ensure_2d": False, "ensure_all_finite": False, "ensure_min_samples": 0}
    return _floats(check_array(values, dtype=float, input_name=name, **options))


def refuse_first(bad: np.ndarray, values: np.ndarray, name: str, need: str) -> None:
    """Raises for the first row that has a bad value."""
    if bad.any():
        place = tuple(np.argwhere(bad)[0])
        value = str(values[place]).replace("nan", "NaN").replace("inf", "infinity")
        raise ValueError(f"{name} is {value} in row {place[0]}; {need}")


def refuse_unusable_responses(targets: np.ndarray, counted: np.ndarray | bool) -> None:
    unusable = ~(abs(targets) <= MAX_MAGNITUDE) & counted
    refuse_first(unusable, targets, "y", "a response must be a finite number below 1e100")


def weights_of(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = _one_a_row("sample_weight", numbers_of(given, "sample_weight"), n_rows)
    usable = (weights >= 0) & (weights <= MAX_MAGNITUDE)
    refuse_first(~usable, weights, "sample_weight", "weights must be finite and not negative")
    return weights


def offsets_of(exposure: Any, n_rows: int, counted: np.ndarray | bool = True) -> np.ndarray:
    given = np.full(n_rows, exposure) if np.isscalar(exposure) else exposure
    values = np.where(counted, _one_a_row("exposure", numbers_of(given, "exposure"), n_rows), 1)
    refuse_first(~((values > 0) & np.isfinite(values)), values, "exposure", "it must be positive and finite")
    return np.log(values)


def _as_number(text: str) -> int:
    """A whole number is itself, as it is in an array of integers; other text is hashed."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text):
        return int(text)
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest())


def keys_of(groups: Any, n_rows: int, counted: np.ndarray | bool = True) -> np.ndarray:
    """A pseudo-random whole number for each row's group, the same in every chunk and every process."""
    labels = _one_a_row("groups", np.asanyarray(groups), n_rows)
    if type(labels) is np.ndarray and labels.dtype.kind in "iu" and abs(labels.astype(float)).max() < 1e15:
        return _core.scramble(labels.astype(float))
    texts, codes = distinct_labels(labels)
    missing = np.array([text is None for text in texts])[codes]
    refuse_first(missing & counted, np.full(n_rows, "missing"), "groups", "every row needs a label")
    return _core.scramble(np.array([_as_number(str(text)) for text in texts], dtype=float))[codes]


@dataclass(frozen=True)
class Chunk:
    """The checked arguments of ``fit`` or ``partial_fit``. ``targets`` has a column a response."""

    source: Source
    targets: np.ndarray
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None
    keys: np.ndarray | None = None
