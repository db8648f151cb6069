"""The arguments that have one value a row: responses, weights, exposures and groups."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from slopewise import _core
from slopewise.base.limits import MAX_GROUPINGS, whole_number
from slopewise.data.labels import distinct_labels, label_number
from slopewise.data.sources import as_floats, labels_of
from slopewise.data.validity import refuse_first, unusable

# Which rows have weight, and so are checked: each row, or all at once.
Counted = np.ndarray | bool
_BITS = 52  # of a whole number that a float holds


def _one_a_row(name: str, values: np.ndarray, n_rows: int) -> np.ndarray:
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape} but X has {n_rows} rows")
    return values


def numbers_of(values: Any, name: str) -> np.ndarray:
    """A response or another number a row, as floats with NaN for what is missing."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return np.asarray(as_floats(values), dtype=float)
    options = {"ensure_2d": False, "ensure_all_finite": False, "ensure_min_samples": 0}
    return as_floats(check_array(values, dtype=float, input_name=name, **options))


def codes_of(missing_values: Any) -> tuple[float, ...]:
    codes = np.ravel([] if missing_values is None else missing_values)
    if codes.dtype.kind not in "fiu":
        raise ValueError(f"missing_values must be numbers, such as (-9999,); got {missing_values!r}")
    return tuple(codes[~np.isnan(codes)].astype(float).tolist())


def weights_of(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = _one_a_row("sample_weight", numbers_of(given, "sample_weight"), n_rows)
    refuse_first(
        unusable(weights) | (weights < 0), weights, "sample_weight", "weights must be finite and not negative"
    )
    return weights


def offsets_of(exposure: Any, n_rows: int, counted: Counted = True) -> np.ndarray:
    given = np.full(n_rows, exposure) if np.isscalar(exposure) else exposure
    values = np.where(counted, _one_a_row("exposure", numbers_of(given, "exposure"), n_rows), 1)
    refuse_first(~((values > 0) & np.isfinite(values)), values, "exposure", "it must be positive and finite")
    return np.log(values)


def numbered(labels: np.ndarray, counted: Counted, name: str = "groups") -> np.ndarray:
    """A pseudo-random whole number for each row's label, the same in every chunk and every process."""
    if type(labels) is np.ndarray and labels.dtype.kind in "iuf":
        numbers = labels.astype(float) + 0.0  # −0 is 0
        if abs(numbers).max() < 1e15 and (labels.dtype.kind != "f" or (numbers == numbers.round()).all()):
            return _core.scramble(numbers)
    texts, codes = distinct_labels(labels)
    missing = np.array([text is None for text in texts])[codes]
    refuse_first(missing & counted, np.full(len(labels), "missing"), name, "every row needs a label")
    return _core.scramble(np.array([label_number(str(text)) for text in texts], dtype=float))[codes]


def clusters_of(groups: Any, n_rows: int, counted: Counted = True) -> tuple[np.ndarray, int]:
    """One whole number a row, from which ``grouping`` reads each column of groups; and how many those are."""
    labels = labels_of(groups)
    if labels.ndim != 2 or len(labels) != n_rows:
        return numbered(_one_a_row("groups", labels, n_rows), counted), 1
    count = whole_number("the number of columns of groups", labels.shape[1], 1, MAX_GROUPINGS)
    base = 2.0 ** (_BITS // count)
    digits = np.array([numbered(column, counted) % base for column in labels.T])
    return base ** np.arange(count) @ digits, count


def names_of(y: Any) -> list[str]:
    """Of a series, or of a frame's columns, if they are text."""
    names = getattr(y, "column_names", None) or getattr(y, "columns", [getattr(y, "name", None)])
    return list(names) if all(name and isinstance(name, str) for name in names) else []


def grouping(clusters: np.ndarray, column: int, count: int) -> np.ndarray:
    """Each row's number in one of ``count`` columns of groups."""
    bits = _BITS // count
    return clusters.astype(np.int64) >> column * bits & (1 << bits) - 1
