"""What the text of a cell means: a number, a label, a time of day, or nothing."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopewise.base.errors import Advice, OptionError
from slopewise.tables.names import listing

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")

Place = Callable[[int], str]
"""Names the place of a batch's row for a message, such as ``a.csv, line 7``."""

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_DECIMAL_POINT = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
CLOCK = r"(?i)(?:^|[ T])(?P<h>[01]?\d|2[0-4]):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"


@dataclass(frozen=True)
class Dialect:
    """What the user has said about how files are written. None leaves it to the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()

    @property
    def blanks(self) -> list[str]:
        """Every spelling of a missing value."""
        return [*MISSING, *self.missing]


def mostly_numbers(cells: Iterable[str], dialect: Dialect) -> bool:
    """Whether a column was meant to hold numbers, so that a word in it is a mistake and not a category."""
    filled = [cell for cell in cells if cell not in dialect.blanks]
    return 2 * sum(bool(re.match(r"[-+<>]?[.,]?\d", cell)) for cell in filled) >= len(filled)


def decimal_mark(table: str, cells: Iterable[str], separator: str | None) -> str:
    """The decimal mark that a sample of numbers uses; an error if it could as well group thousands."""
    distinct = set(cells)
    commas = [cell for cell in distinct if _DECIMAL_COMMA.fullmatch(cell)]
    points = [cell for cell in distinct if _DECIMAL_POINT.fullmatch(cell)]
    # Spreadsheets separate by semicolons where the comma is the decimal mark.
    usual, usual_cells, other, other_cells = (
        (",", commas, ".", points) if separator == ";" else (".", points, ",", commas)
    )
    if len(usual_cells) >= len(other_cells):
        return usual
    if all(map(_THOUSANDS.fullmatch, other_cells)):
        raise ValueError(
            f"{table}: in {listing(sorted(other_cells)[:2])}, {other!r} could mark decimals or thousands; "
            f"give --decimal {other} for decimals, or save the file without thousands separators"
        )
    return other


def to_text(column: pa.Array) -> pa.Array:
    """Any column as trimmed text."""
    return pc.utf8_trim_whitespace(column.cast(pa.string()))


def to_numbers(column: pa.Array, decimal: str, dialect: Dialect, name: str, place: Place) -> pa.Array:
    """A column as float64, null where it is missing. The first cell that is no number is an error."""
    kind = column.type
    if any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)):
        return column.cast(pa.float64(), safe=False)
    written = _without_blanks(to_text(column), dialect)
    text = written
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    row = pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py()
    if row < 0:
        return text.cast(pa.float64())
    cell = written[row].as_py()
    mark, pattern = (".", _DECIMAL_POINT) if decimal == "," else (",", _DECIMAL_COMMA)
    advice: list[str | Advice] = [
        "correct it",
        Advice(", or use --missing if it marks a missing value, or --text for a column of labels", ""),
    ]
    if pattern.fullmatch(cell):
        advice = [
            f"the decimal mark was taken to be {decimal!r}; correct it",
            Advice(f", or give --decimal {mark}", ""),
        ]
    raise OptionError(f"{place(row)}, column {name!r}: {cell[:60]!r} is not a number; ", *advice)


def to_labels(column: pa.Array, dialect: Dialect) -> pa.Array:
    """Text in which equal labels are spelled alike (12.0 as 12, accents composed), null where missing."""
    coded = _without_blanks(column, dialect).dictionary_encode()
    spelled = [
        re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", label))
        for label in coded.dictionary.to_pylist()
    ]
    return pa.array(spelled, pa.string()).take(coded.indices)


def to_hours(column: pa.Array, dialect: Dialect, name: str, place: Place) -> np.ndarray:
    """The hour of the day in text such as ``13:30`` or ``2024-05-01 1:30 PM``; NaN where it is missing."""
    text = _without_blanks(column, dialect)
    clock = pc.extract_regex(text, CLOCK)
    row = pc.index(pc.and_(text.is_valid(), clock.is_null()), True).as_py()
    if row >= 0:
        raise ValueError(f"{place(row)}, column {name!r}: {text[row].as_py()!r} is not a time of day")
    *parts, half = clock.flatten()
    hour, minute, second = (
        pc.utf8_lpad(part, 1, "0").cast(pa.float64()).to_numpy(zero_copy_only=False) for part in parts
    )
    half = pc.utf8_lower(half).to_numpy(zero_copy_only=False)
    hour = np.select([half == "am", half == "pm"], [hour % 12, hour % 12 + 12], hour)
    return hour + minute / 60 + second / 3600


def _without_blanks(text: pa.Array, dialect: Dialect) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(dialect.blanks)), pa.scalar(None, pa.string()), text)
