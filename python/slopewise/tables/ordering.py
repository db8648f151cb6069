"""What the labels of a key are, and so their order: numbers, dates or text."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from slopewise.base.errors import Advice, OptionError
from slopewise.tables.cells import NUMBER, Place
from slopewise.tables.clock import HALF
from slopewise.tables.remarks import Remarks

# A column with this share of numbers or of dates is such a column, and its other cells are mistakes.
_MOST = 0.75
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:t|uary|ruary|ch|il|e|y|ust|t?ember|ober)?"
DATE = (
    r"(?i)^(?:\d{1,4}[-/.]\d\d?[-/.]\d{2}|\d{4}[-/.]\d\d?[-/.]\d|\d{4}[-/]\d\d?$|\d\d?[-/]\d{4}$"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?[-/. ]*)?{_MONTH}(?:$|[-/., ]+\d|\d{{4}}))"
)
_EITHER_FIRST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d{2,4})")


class Labels(NamedTuple):
    """A column's distinct labels as they first appear, with how many rows have each, and where."""

    name: str
    text: pa.Array
    counts: np.ndarray
    place: Place


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """As ``strptime`` does, whatever the year is today."""
        return year if year > 99 or century_specified else year + (1900 if year > 68 else 2000)


def _each(labels: Labels, read: Callable[[str], datetime], chosen: np.ndarray | None = None) -> np.ndarray:
    """Instants, in UTC if they have an offset; NaT where they cannot be read."""
    found = np.full(len(labels.text), np.datetime64("NaT", "us"))
    for index, label in enumerate(labels.text.to_pylist()):
        if chosen is None or chosen[index]:
            with suppress(ValueError, OverflowError):
                time = read(label)
                found[index] = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return found


def _freely(label: str) -> datetime:
    """With the month first, where the numbers allow it."""
    with suppress(ValueError):
        return datetime.fromisoformat(label)
    label = re.sub(f"(?i)(?<=\\d){HALF}", r" \1m", label)
    has_offset = re.search(r"(?i)(\d|utc|gmt) ?([-+]\d\d:?\d\d|z)$", label)
    if found := re.fullmatch(rf"(?i)({_MONTH})[-/ ](\d\d)", label):  # as spreadsheets show a month
        label = f"1 {found[1]} {found[2]}"
    return parser.parse(label, _Calendar(), default=datetime(1900, 1, 1), ignoretz=not has_offset)


def _refuse_strays(labels: Labels, is_read: np.ndarray, kind: str, *advice: str | Advice) -> None:
    for stray in np.flatnonzero(~is_read)[:1]:
        raise OptionError(
            f"{labels.place(stray)}, column {labels.name!r}: {labels.text[stray].as_py()!r} is not a {kind} "
            "like the others; correct it, or give ",
            *advice,
            Advice(f"--text {labels.name}", f"text=[{labels.name!r}]"),
        )


def _share(labels: Labels, is_read: np.ndarray) -> float:
    return float(labels.counts[is_read].sum() / max(labels.counts.sum(), 1))


def values_of(
    labels: Labels, date_format: str | None, remarks: Remarks, is_measured: bool
) -> np.ndarray | None:
    """Numbers or ``datetime64``, or None for text.

    Two readings of dates are as good if they give one order, unless time ``is_measured`` by them.
    """
    as_date: list[str | Advice] = [Advice("--date-format", "date_format"), " or "]
    if date_format is not None:
        if (
            re.search(r"%[^aAwdbBmyYHIpMSfzZjUWcxXGuV%]", date_format.replace("%%", ""))
            or "%" not in date_format
        ):
            raise ValueError(f"{date_format!r} is not a date format such as '%d/%m/%Y'")
        dates = _each(labels, lambda label: datetime.strptime(label, date_format))
        if not np.isnat(dates).all():
            _refuse_strays(labels, ~np.isnat(dates), "date", *as_date)
            return dates
    pointed = pc.replace_substring(labels.text, ",", ".")
    is_number = pc.match_substring_regex(pointed, NUMBER).to_numpy(zero_copy_only=False)
    if _share(labels, is_number) >= _MOST:
        _refuse_strays(labels, is_number, "number")
        return np.asarray(pointed.cast(pa.float64()))
    is_date = pc.match_substring_regex(labels.text, DATE).to_numpy(zero_copy_only=False)
    if _share(labels, is_date) < _MOST:
        return None
    with suppress(pa.ArrowInvalid):
        return np.asarray(labels.text.cast(pa.timestamp("us")))
    dates = _each(labels, _freely, is_date)
    if _share(labels, ~np.isnat(dates)) < _MOST:
        return None
    _refuse_strays(labels, ~np.isnat(dates), "date", *as_date)
    return _with_day_and_month_settled(labels, dates, date_format, remarks, is_measured)


def _with_day_and_month_settled(
    labels: Labels, month_first: np.ndarray, date_format: str | None, remarks: Remarks, is_measured: bool
) -> np.ndarray:
    found = [_EITHER_FIRST.match(label) for label in labels.text.to_pylist()]
    first, second = np.array([(int(own[1]), int(own[3])) if own else (0, 0) for own in found]).T
    is_open = (first != second) & (np.maximum(first, second) <= 12)
    swapped = _each(labels, lambda label: _freely(_EITHER_FIRST.sub(r"\3/\1/\4", label, count=1)), is_open)
    day_first = np.where(is_open, swapped, month_first)
    if (
        date_format and "%d" in date_format and "%m" in date_format
    ):  # of the day alone, where labels have times
        return day_first if date_format.index("%d") < date_format.index("%m") else month_first
    n_day_first, n_month_first = np.sum(first > 12), np.sum(second > 12)
    if n_day_first or n_month_first:
        is_day_first = n_day_first > n_month_first
        is_alike = (second if is_day_first else first) <= 12
        _refuse_strays(labels, is_alike, "date", Advice("--date-format", "date_format"), " or ")
        dates, others = (day_first, month_first) if is_day_first else (month_first, day_first)
        if not _is_scrambled(dates, others):
            return dates
        remarks.doubt(
            f"In {labels.name}, dates such as {labels.text[int(is_open.argmax())].as_py()!r} have their day "
            "and month swapped, as a spreadsheet leaves them. They were read so as to keep their order."
        )
        return others
    differ = (
        is_open if is_measured else day_first.argsort(kind="stable") != month_first.argsort(kind="stable")
    )
    if differ.any():
        doubt = int(is_open.argmax())
        written = found[doubt]
        assert written
        mark, year = written[2], "%Y" if len(written[4]) == 4 else "%y"
        formats = [mark.join((*order, year)) for order in (("%d", "%m"), ("%m", "%d"))]
        options = [Advice(f"--date-format {own}", f"date_format={own!r}") for own in formats]
        raise OptionError(
            f"{labels.place(doubt)}, column {labels.name!r}: {labels.text[doubt].as_py()!r} could have its "
            "day or its month first; give ",
            options[0],
            " or ",
            options[1],
        )
    return day_first


def _is_scrambled(dates: np.ndarray, others: np.ndarray) -> bool:
    """Whether the ``others`` are in order, or are a run of days, as the ``dates`` are not."""

    def turns(own: np.ndarray) -> int:
        steps = np.diff(own.astype("datetime64[D]")).astype(int)
        return int(min(np.sum(steps < 0), np.sum(steps > 0)))

    def spread(own: np.ndarray) -> float:
        days = np.unique(own.astype("datetime64[D]")).astype(int)
        return float((np.ptp(days) + 1) / len(days))

    return len(dates) > 5 and (turns(others) == 0 < turns(dates) or spread(others) < 1.5 < spread(dates) / 2)


def ranks_of(labels: pa.Array, values: np.ndarray | None) -> np.ndarray:
    """From 1. A value may order two labels, but never makes them one."""
    # Runs of digits are padded, so that "day 2" comes before "day 10".
    padded = pc.replace_substring_regex(labels, r"(\d+)", "0" * 23 + r"\1")
    keys = {"text": pc.replace_substring_regex(padded, r"0*(\d{24})", r"\1"), "label": labels}
    table = pa.table(keys if values is None else {"value": values} | keys)
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names]).to_numpy()
    return np.argsort(order) + 1
