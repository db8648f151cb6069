"""Times of day and durations in text, as hours."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SPACE = "[ \u00a0\u2009\u202f]*"
HALF = rf"{_SPACE}(?P<half>[ap])\.?{_SPACE}m\.?"
_MINUTES = r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?)"
_ZONE = rf"{_SPACE}(?P<offset>z|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?|[a-z]{{3,4}})"
_CLOCK = (
    r"(?i)^(?:(?P<days>\d+) days?,? |(?P<day>.*?\S)(?:T|,? +| at |_))??"
    rf"(?P<hour>\d{{1,4}}){_MINUTES}(?:{HALF})?(?:{_ZONE})?(?P<later>,? .*)?$"
)
_SIGN = re.compile(rf"(?i)\d:[0-5]\d|\d{HALF}$")


class Times(NamedTuple):
    """``hours`` are NaN where a cell is missing. ``days`` and ``offsets`` from UTC are as written."""

    hours: np.ndarray
    days: pa.Array
    offsets: list[str]
    unread: int
    """The first row that holds something else, or -1."""


def tells_time(cell: str) -> bool:
    return bool(_SIGN.search(cell))


def read_times(text: pa.Array) -> Times:
    """Of text such as ``13:30``, ``1 p.m.``, ``2024-05-01 1:30 PM +02:00`` or ``1 days 02:00:00``."""
    coded = text.dictionary_encode()
    # Spreadsheets and R leave out the time at midnight.
    cells = pc.replace_substring_regex(coded.dictionary, r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})$", r"\1 0:00")
    cells = pc.replace_substring_regex(cells, rf"(?i)(^|\s)(\d\d?)({HALF})$", r"\1\2:00\3")
    clock = pc.extract_regex(cells, _CLOCK)
    parts = dict(zip(clock.type.names, clock.flatten(), strict=True))
    days, hour, minute, second = (
        pc.utf8_lpad(pc.replace_substring(parts[name], ",", "."), 1, "0")
        .cast(pa.float64())
        .to_numpy(zero_copy_only=False)
        for name in ("days", "hour", "minute", "second")
    )
    half = pc.utf8_lower(parts["half"]).to_numpy(zero_copy_only=False)
    hour = np.select([half == "a", half == "p"], [hour % 12, hour % 12 + 12], hour)
    hours = pa.array(24 * days + hour + minute / 60 + second / 3600).take(coded.indices)
    return Times(
        hours.to_numpy(zero_copy_only=False),
        pc.utf8_trim(pc.binary_join_element_wise(parts["day"], parts["later"], ""), ", ").take(coded.indices),
        [own for own in parts["offset"].unique().to_pylist() if own],
        pc.index(clock.is_null().take(coded.indices), True).as_py(),
    )


def offset_hours(offset: str) -> float | None:
    """None for a zone that is only named."""
    if offset.lower() in ("z", "utc", "gmt"):
        return 0.0
    found = re.search(r"([-+])(\d\d?):?(\d\d)?$", offset)
    return float(f"{found[1]}1") * (int(found[2]) + int(found[3] or 0) / 60) if found else None


def clock_time(hours: float) -> str:
    minutes = round(hours * 60)
    return f"{minutes // 60}:{minutes % 60:02}"


def unwrapped(hours: np.ndarray) -> np.ndarray:
    """Times that pass midnight once, in this order or its reverse, go on beyond 24."""
    for direction in (1, -1):
        ordered = hours[::direction]
        passed = np.cumsum(np.diff(ordered, prepend=-1) < 0)
        if passed[-1] == 0 or (passed[-1] == 1 and ordered[-1] <= ordered[0] and len(hours) > 2):
            return (ordered + 24 * passed)[::direction]
    return hours
