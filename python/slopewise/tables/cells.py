"""What the text of a cell means: a number, a label, or nothing."""

import codecs
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from slopewise.base.errors import Advice, OptionError
from slopewise.tables.names import listing

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")

Place = Callable[[int], str]
"""Names the place of a batch's row for a message, such as ``a.csv, line 7``."""

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_MINUS = "[\u2212\u2013]"
_SPACED = "^[-+]?[1-9]\\d{0,2}([ '\u2019\u00a0\u2009\u202f]\\d{3})+([.,]\\d+)?$"
_OTHER = {".": ",", ",": "."}


def _decimal(mark: str) -> str:
    return rf"(?i)^[-+]?\d*[{mark}]\d+(e[-+]?\d+)?$"


def _grouped(decimal: str, least: int = 1, fraction: str = "?") -> str:
    """Numbers with at ``least`` so many groups of thousands, set off by the other mark."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{_OTHER[decimal]}]\d{{3}}){{{least},}}([{decimal}]\d+){fraction}$"


def _surely_grouped(decimal: str) -> str:
    return f"{_grouped(decimal, least=2)}|{_grouped(decimal, fraction='')}"


@dataclass(frozen=True)
class Dialect:
    """What the user has said about how files are written. None leaves it to the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    transpose: bool | None = False
    join: str | None = None
    on: str | None = None
    allow_skips: bool = False

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n'):
            raise ValueError(f"the separator {mark!r} is not one mark, such as ';' or a tab")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding, such as utf-8 or cp1251") from None

    @property
    def blanks(self) -> list[str]:
        """Every spelling of a missing value."""
        return [*MISSING, *self.missing]


class Decimal(NamedTuple):
    """A table's decimal mark, and whether any of its first cells bore that out."""

    mark: str
    is_seen: bool


def begins_as_number(cell: str) -> bool:
    return bool(re.match(rf"([-+<>]|{_MINUS})?[.,]?\d", cell))


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.sub(_MINUS, "-", cell)))


def mostly_numbers(cells: Iterable[str], dialect: Dialect) -> bool:
    """Whether a column was meant to hold numbers, so that a word in it is a mistake and not a category."""
    filled = [cell for cell in cells if cell not in dialect.blanks]
    return 2 * sum(map(begins_as_number, filled)) >= len(filled)


def decimal_mark(table: str, cells: Iterable[str], separator: str | None) -> Decimal:
    """The decimal mark that a sample of numbers uses; an error if it could as well group thousands."""
    distinct = _plainly(pa.array(sorted(set(cells)), pa.string()))

    def matching(pattern: str) -> list[str]:
        return list(distinct.filter(pc.match_substring_regex(distinct, pattern)).to_pylist())

    # Spreadsheets separate by semicolons where the comma is the decimal mark.
    usual = "," if separator == ";" else "."
    other = _OTHER[usual]
    either = {mark: matching(_grouped(_OTHER[mark], fraction="{0}")) for mark in _OTHER}
    n_sure = {
        mark: len({*matching(_decimal(mark))} - {*either[mark]}) + len(matching(_surely_grouped(mark)))
        for mark in _OTHER
    }
    if any(n_sure.values()):
        return Decimal(max((usual, other), key=n_sure.__getitem__), True)
    if len(either[other]) > len(either[usual]):
        raise ValueError(
            f"{table}: in {listing(either[other][:2])}, {other!r} could mark decimals or thousands; "
            f"give --decimal {other} for decimals, or --decimal {usual} for thousands"
        )
    return Decimal(usual, False)


def to_text(column: pa.Array) -> pa.Array:
    """Any column as trimmed text, which does not depend on the unit or width in which it is stored."""
    if pa.types.is_dictionary(column.type):
        return to_text(column.dictionary).take(column.indices)
    if isinstance(column.type, pa.BaseExtensionType):
        return pa.array([None if own is None else str(own) for own in column.to_pylist()], pa.string())
    if pa.types.is_duration(column.type):
        column = _hours(column)
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):
        wide = column.cast(pa.float64())
        is_whole = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), 2.0**63))
        return pc.if_else(is_whole, wide.cast(pa.int64(), safe=False).cast(pa.string()), text)
    if pa.types.is_temporal(column.type):
        return pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0+)($|[-+Z])", r"\1\2")
    return pc.utf8_trim_whitespace(text)


def _hours(durations: pa.Array) -> pa.Array:
    ticks = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[durations.type.unit]
    return pc.divide(durations.cast(pa.int64()).cast(pa.float64(), safe=False), 3600.0 * ticks)


def _plainly(text: pa.Array) -> pa.Array:
    """With the plain minus sign, and without the spaces or apostrophes that can only group thousands."""
    text = pc.replace_substring_regex(text, _MINUS, "-")
    joined = pc.replace_substring_regex(text, r"[^-+\d.,]", "")
    return pc.if_else(pc.match_substring_regex(text, _SPACED), joined, text)


def _ungrouped(text: pa.Array, decimal: Decimal, is_given: bool) -> pa.Array:
    """Without the marks between thousands, if the column leaves no doubt that this is what they are."""

    def holds(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())

    mark = decimal.mark
    if is_given or holds(_surely_grouped(mark)) or (decimal.is_seen and not holds(_decimal(mark))):
        joined = pc.replace_substring(text, _OTHER[mark], "")
        return pc.if_else(pc.match_substring_regex(text, _grouped(mark)), joined, text)
    return text


def to_numbers(column: pa.Array, decimal: Decimal, dialect: Dialect, name: str, place: Place) -> pa.Array:
    """A column as float64, null where it is missing. The first cell that is no number is an error."""
    kind = column.type
    if any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)):
        return column.cast(pa.float64(), safe=False)
    if pa.types.is_duration(kind):
        return _hours(column)
    written = without_blanks(to_text(column), dialect)
    if decimal.mark == ".":
        with suppress(pa.ArrowInvalid):
            return written.cast(pa.float64())
    text = _ungrouped(_plainly(written), decimal, dialect.decimal is not None)
    if decimal.mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    row = pc.index(pc.match_substring_regex(text, NUMBER), False).as_py()
    if row < 0:
        return text.cast(pa.float64())
    cell, other = written[row].as_py(), _OTHER[decimal.mark]
    advice: list[str | Advice] = [
        "correct it",
        Advice(", or use --missing if it marks a missing value, or --text for a column of labels", ""),
    ]
    if re.match(_decimal(other), cell):
        grouping = f", or --decimal {decimal.mark} for thousands" * bool(
            re.match(_grouped(decimal.mark), cell)
        )
        advice = [
            f"the decimal mark was taken to be {decimal.mark!r}; correct it",
            Advice(f", or give --decimal {other}{grouping}", ""),
        ]
    raise OptionError(f"{place(row)}, column {name!r}: {cell[:60]!r} is not a number; ", *advice)


def without_blanks(text: pa.Array, dialect: Dialect) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(dialect.blanks)), pa.scalar(None, pa.string()), text)
