"""Finding columns and curves in a header, however their names are spaced or capitalised."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

NUMBERED = ""
"""The name of a curve whose headers are bare positions."""

_POSITION = re.compile(
    r"(?:(?P<curve>.*?\S)[_ ])??(?P<position>[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)(?: ?(?P<unit>nm|cm-1))?",
    re.IGNORECASE,
)


def fold(name: str) -> str:
    """The form in which names are compared: no case, and one space for any run of spaces or underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def split_position(name: str) -> tuple[str, float] | None:
    """The curve and the position that a column's name holds, if it holds any.

    >>> split_position("nir_902"), split_position("852,5"), split_position("fat")
    (('nir', 902.0), ('', 852.5), None)
    """
    match = _POSITION.fullmatch(name.strip())
    if match is None:
        return None
    return match["curve"] or NUMBERED, float(match["position"].replace(",", "."))


def unit_of(name: str) -> str | None:
    """That of the position in a column's name."""
    match = _POSITION.fullmatch(name.strip())
    return match["unit"].lower() if match and match["unit"] else None


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, quoted so that odd characters show."""
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def suggestion(name: str, choices: Iterable[str]) -> str:
    """The end of a message about a name that was not found."""
    known = {fold(choice): choice for choice in choices if choice}
    if close := get_close_matches(fold(name), known, cutoff=0.5):
        return f"the closest names are {listing(known[match] for match in close)}"
    return f"it has {listing(known.values()) or 'none'}"


class Header:
    """The column names of one table."""

    def __init__(self, table: str, names: Sequence[str]) -> None:
        self.table = table
        self.names = [name.strip() for name in names]
        self._columns = defaultdict(list)
        self._points = defaultdict(list)
        spellings: dict[str, str] = {}
        for index, name in enumerate(self.names):
            self._columns[fold(name)].append(index)
            if point := split_position(name):
                self._points[fold(point[0])].append((point[1], index))
                spellings.setdefault(fold(point[0]), point[0])
        self.curves = [name for key, name in spellings.items() if len(self._points[key]) > 1]

    def column(self, name: str) -> int:
        """The index of a column. An exact match wins over one that differs in case or spacing."""
        alike = self._columns.get(fold(name), [])
        found = [index for index in alike if self.names[index] == name] or alike
        if not found:
            points = {index for curve in self.curves for _, index in self._points[fold(curve)]}
            others = [column for index, column in enumerate(self.names) if index not in points]
            raise ValueError(f"{self.table} has no column {name!r}; {suggestion(name, others or self.names)}")
        if len(found) > 1:
            places = listing(index + 1 for index in found)
            raise ValueError(f"{self.table} has several columns named {name!r} ({places}); rename them")
        return found[0]

    def has(self, name: str) -> bool:
        return fold(name) in self._columns

    def is_only_a_curve(self, name: str) -> bool:
        """Whether a curve has this name, and no column has."""
        return fold(name) in map(fold, self.curves) and not self.has(name)

    def curve(self, name: str, alone: bool) -> dict[float, int]:
        """A curve's column at each position, in order. A model's only curve may have bare positions."""
        key = fold(name)
        if key not in map(fold, self.curves):
            if not (alone and self.curves == [NUMBERED]):
                raise ValueError(f"{self.table} has no curve {name!r}; {self._about_curves(name)}")
            key = NUMBERED
        points: dict[float, int] = {}
        for position, index in sorted(self._points[key], key=lambda point: point[0]):
            if points.setdefault(position, index) != index:
                twins = listing([self.names[points[position]], self.names[index]])
                raise ValueError(f"{self.table} has two columns at position {position:g}: {twins}")
        return points

    def strays(self, curve: str) -> list[str]:
        """Columns that begin like a curve's but hold no position, as a mistyped header would."""
        start = f"{fold(curve)} "
        return [name for name in self.names if fold(name).startswith(start) and not split_position(name)]

    def _about_curves(self, name: str) -> str:
        if self.curves and fold(name) not in self._columns:
            return suggestion(name, self.curves)
        return (
            f"a wide table needs columns named like {name + '_1'!r}, or just numbers, "
            "and a table with one reading a row needs --by and --along"
        )
