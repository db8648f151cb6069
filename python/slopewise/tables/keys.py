"""Which of a long table's keys tell the time, and so in which ways its curves may depend on each other."""

import re
from typing import NamedTuple

MANY = 50  # values, from which a key of numbers may well count time

# Names of parts of a time, from the longest.
_PARTS = (
    r"years?|yr|yyyy",
    r"quarters?",
    r"months?|mon|mm",
    r"weeks?|wk",
    r"dates?|datetime|timestamp|days?|dd|doy|dayofyear|nights?",
    r"hours?|hr|time",
    r"minutes?",
)
_DATE = 4


class Key(NamedTuple):
    """A column of ``by``. Its labels are of one ``kind``: "number", "date" or "text"."""

    name: str
    kind: str
    n_labels: int

    @property
    def part_of_time(self) -> int | None:
        """The lower, the longer."""
        words = re.findall(r"[^\W\d_]+", self.name.casefold())
        named = (place for place, part in enumerate(_PARTS) for word in words if re.fullmatch(part, word))
        return next(named, _DATE if self.kind == "date" else None)


def arranged(keys: list[Key]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The keys in the order to sort by, time first; and those that group the curves, by their size."""
    times = sorted(
        (key for key in keys if key.part_of_time is not None), key=lambda key: key.part_of_time or 0
    )
    others = [key for key in keys if key.part_of_time is None]
    longest = max(key.n_labels for key in keys)
    others.sort(key=lambda key: (key.kind != "number", not MANY <= key.n_labels == longest))
    groups = sorted((key for key in others if key.n_labels > 1), key=lambda key: (-key.n_labels, key.name))
    return tuple(key.name for key in (*times, *others)), tuple(key.name for key in groups if len(keys) > 1)
