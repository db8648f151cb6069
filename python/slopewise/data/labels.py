"""Labels of levels, classes and groups, spelled one way however they are held."""

import hashlib
import re

import numpy as np

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d)?(\.\d+)?")


def label_text(label: object) -> str | None:
    """One spelling for a label however it is held, so that 1 and 1.0 agree; ``None`` if it is missing."""
    # NaN and NaT differ from themselves, and pandas' NA is not even sure.
    if label is None or str(label == label) != "True":
        return None
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    text = str(label)
    if time := _TIME.fullmatch(text):  # in whatever unit it is held
        clock = f"{time[2]}{time[3] or ':00'}{(time[4] or '').rstrip('0').rstrip('.')}"
        return time[1] if clock == "00:00:00" else f"{time[1]} {clock}"
    return text


def distinct_labels(labels: np.ndarray) -> tuple[list[str | None], np.ndarray]:
    """The spelling of each distinct label, and for each row the index of its own."""
    if labels.dtype == object or isinstance(labels, np.ma.MaskedArray):
        values = labels.tolist()
        index = {label: code for code, label in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(index.__getitem__, values), int, len(values))
        return [label_text(label) for label in index], codes
    distinct, codes = np.unique(labels, return_inverse=True)
    return [label_text(label) for label in distinct], codes


def label_number(text: str) -> int:
    """A whole number is itself, as it is in an array of integers; other text is hashed."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text):
        return int(text)
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest())
