"""Dates and times, however they are held, as days since 1970."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from slopewise.data.labels import distinct_labels

_EPOCH, _DAY = np.datetime64("1970-01-01", "us"), np.timedelta64(1, "D")


def _parsed(text: str | None, name: str) -> datetime | None:
    try:
        moment = None if text is None else datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(
            f"{name} holds {text!r}, which is neither a number nor a date like 2024-05-31"
        ) from None
    return moment.astimezone(UTC).replace(tzinfo=None) if moment and moment.tzinfo else moment


def moments_of(values: np.ndarray, name: str) -> np.ndarray:
    """As ``datetime64``. Times with a zone become UTC."""
    if values.dtype.kind == "M":
        return values.astype("datetime64[us]")
    texts, codes = distinct_labels(values.ravel())
    return np.array([_parsed(text, name) for text in texts], "datetime64[us]")[codes].reshape(values.shape)


def are_dates(values: np.ndarray) -> bool:
    """Whether they are anything but numbers."""
    if values.dtype.kind == "O":
        return not all(own is None or isinstance(own, int | float | np.number) for own in values.flat)
    return values.dtype.kind not in "fiub"


def days_of(given: Any, name: str) -> np.ndarray:
    """Numbers are taken to be days already. What is missing is NaN."""
    values = np.asarray(given)
    return (moments_of(values, name) - _EPOCH) / _DAY if are_dates(values) else values.astype(float)


def dates_of(days: np.ndarray) -> np.ndarray:
    return (_EPOCH + np.round(days * 86_400).astype("timedelta64[s]")).astype("datetime64[s]")


def length_of(given: Any, name: str) -> Any:
    """A duration in days, and anything else as it is."""
    if isinstance(given, np.timedelta64) or hasattr(given, "total_seconds"):
        try:
            return float(np.timedelta64(given, "us") / _DAY)
        except TypeError:
            raise ValueError(f"{name} must be in days, such as 365.25; months and years vary") from None
    return given
