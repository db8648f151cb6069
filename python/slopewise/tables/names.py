"""Finding columns and curves in a header, however their names are spaced or capitalised."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from slopewise.base.limits import UNNAMED
from slopewise.tables.positions import NUMBERED, Point, point_after, point_of, positions_of, run_one_way


@lru_cache(1 << 15)
def fold(name: str) -> str:
    """The form in which names are compared: no case, and one space for any run of spaces or underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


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
    """The column names of one table. A ``hint`` ends every message about a name that is not there."""

    def __init__(self, table: str, names: Sequence[str], hint: str = "") -> None:
        self.table, self.hint = table, hint
        self.names = [name.strip() or UNNAMED * (not index) for index, name in enumerate(names)]
        self._columns = defaultdict(list)
        kinds: dict[tuple[bool, bool, str], dict[int, Point]] = defaultdict(dict)
        for index, name in enumerate(self.names):
            self._columns[fold(name)].append(index)
            if point := point_of(name):
                kinds[point.is_loose, point.is_clock, fold(point.curve)][index] = point
        # Plain names come first, so that a column such as CO2 takes nothing from a curve CO.
        self._points: dict[str, dict[int, Point]] = {}
        by_kind: dict[tuple[bool, bool], list[str]] = defaultdict(list)
        for (is_loose, is_clock, key), points in sorted(kinds.items(), key=lambda kind: kind[0][:2]):
            if len(points) > 1 and self._points.setdefault(key, points) is points:
                own = list(points.values())
                if not is_loose or (len(own) > 2 and run_one_way(positions_of(own))):
                    by_kind[is_loose, is_clock].append(own[0].curve)
        self.curves = next(iter(by_kind.values()), [])

    def column(self, name: str) -> int:
        """The index of a column. An exact match wins over one that differs in case or spacing."""
        alike = self._columns.get(fold(name or UNNAMED), [])
        found = [index for index in alike if self.names[index] == name] or alike
        if not found:
            points = {index for curve in self.curves for index in self._points[fold(curve)]}
            others = [column for index, column in enumerate(self.names) if index not in points]
            raise ValueError(
                f"{self.table} has no column {name!r}; {suggestion(name, others or self.names)}{self.hint}"
            )
        if len(found) > 1:
            places = listing(index + 1 for index in found)
            raise ValueError(f"{self.table} has several columns named {name!r} ({places}); rename them")
        return found[0]

    def has(self, name: str) -> bool:
        return fold(name) in self._columns

    def is_only_a_curve(self, name: str) -> bool:
        """Whether a curve has this name, and no column has."""
        return fold(name) in self._points and not self.has(name)

    @property
    def surely_has_curves(self) -> bool:
        """A few columns such as x1, x2 and x3 may well be covariates."""
        found = (self._points[fold(curve)] for curve in self.curves)
        return any(len(own) > 9 or not next(iter(own.values())).is_loose for own in found)

    def curve(self, name: str, alone: bool) -> dict[float, int]:
        """A curve's column at each position, in order. A model's only curve may have bare positions."""
        found = self._points.get(fold(name))
        if found is None and name[-1:].isdigit():
            found = {
                index: own for index, column in enumerate(self.names) if (own := point_after(name, column))
            }
        if not found and alone and self.curves in ([NUMBERED], ["X"]):  # R puts an X before a number
            found = self._points[fold(self.curves[0])]
        if not found or len(found) < 2:
            raise ValueError(f"{self.table} has no curve {name!r}; {self._about_curves(name)}{self.hint}")
        points: dict[float, int] = {}
        for position, index in sorted(zip(positions_of(list(found.values())).tolist(), found, strict=True)):
            if points.setdefault(position, index) != index:
                twins = listing([self.names[points[position]], self.names[index]])
                raise ValueError(f"{self.table} has two columns at position {position:g}: {twins}{self.hint}")
        return points

    def unit(self, column: int) -> str | None:
        """That of the position in a column's name."""
        point = point_of(self.names[column])
        return point.unit if point else None

    def strays(self, curve: str, used: Iterable[int]) -> list[str]:
        """Columns that begin like a curve's but are none of its own, as a mistyped header would be."""
        start, own = f"{fold(curve)} ", set(used)
        if self.curves == [NUMBERED]:  # with no name to go by, those among or beside its columns
            near = range(max(min(own) - 1, 1), min(max(own) + 2, len(self.names)))
            names = (self.names[index] for index in near if index not in own)
            return [name for name in names if re.search(r"(?i)\d{3}|^(#.*|nan|n/?a|inf\w*)$", name)]
        return [
            name
            for index, name in enumerate(self.names)
            if index not in own
            and fold(name).startswith(start)
            and not ((point := point_of(name)) and fold(point.curve) in self._points.keys() - {fold(curve)})
        ]

    def _about_curves(self, name: str) -> str:
        if self.curves and fold(name) not in self._columns:
            return suggestion(name, self.curves)
        return (
            f"a wide table needs columns named like {name + '_1'!r}, or just numbers, "
            "and a table with one reading a row needs --by and --along"
        )
