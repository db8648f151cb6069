"""Labels: which spellings are one label, and which are so alike that the user must be told."""

from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopewise.tables.cells import Dialect, without_blanks
from slopewise.tables.remarks import Remarks

_MOST_REMEMBERED = 20_000
_MOST_SHOWN = 3


def plainly_spelled(labels: pa.Array) -> pa.Array:
    """A whole number without the decimals, and a date without the midnight, that some programs add."""
    labels = pc.replace_substring_regex(labels, r"^(-?\d+)[.,](0{1,2}|0{4,})$", r"\1")
    labels = pc.replace_substring_regex(labels, r"(:\d\d:\d\d)\.0+($|[-+Z])", r"\1\2")
    return pc.replace_substring_regex(labels, r"^(\d{4}-\d\d-\d\d)[ T]00:00:00$", r"\1")


def to_labels(column: pa.Array, dialect: Dialect, is_factor: bool = False) -> pa.Array:
    """Text with accents composed, null where missing. 12.0 is 12, unless both are there to name things."""
    coded = without_blanks(column, dialect).dictionary_encode()
    labels = coded.dictionary
    if not pc.all(pc.string_is_ascii(labels), min_count=0).as_py():
        labels = pa.array([normalize("NFC", label) for label in labels.to_pylist()], pa.string())
    plain = plainly_spelled(labels)
    if is_factor or len(plain.unique()) == len(labels.unique()):
        labels = plain
    return labels.take(coded.indices)


def likeness(labels: pa.Array) -> pa.Array:
    """What is left of labels without letter case, spacing, invisible characters and a final stop."""
    lowered = pc.utf8_lower(plainly_spelled(labels))
    return pc.replace_substring_regex(lowered, r"[\pZ\pC_]+|\.+$", "")


def as_known(labels: pa.Array, levels: Sequence[str]) -> pa.Array:
    """With a model's own spelling of each number or date."""
    known = pa.array(levels, pa.string())
    plain = plainly_spelled(known)
    return labels if plain.equals(known) else pc.coalesce(known.take(pc.index_in(labels, plain)), labels)


class Spellings:
    """Watches a column for near twins. They stay apart, since Aa and AA may be different things."""

    def __init__(self, name: str, remarks: Remarks, known: Sequence[str] = ()) -> None:
        self._name, self._remarks = name, remarks
        self._seen = pa.array(known, pa.string())
        self._alike = likeness(self._seen)
        self._n_shown = 0

    def see(self, labels: pa.Array) -> None:
        new = labels.unique().drop_null()
        new = new.filter(pc.invert(pc.is_in(new, self._seen)))
        if not len(new) or self._n_shown >= _MOST_SHOWN:
            return
        seen, alike = pa.concat_arrays([self._seen, new]), pa.concat_arrays([self._alike, likeness(new)])
        firsts = pc.index_in(alike, alike).to_numpy()
        later = np.flatnonzero(firsts != np.arange(len(seen)))
        for twin in later[later >= len(self._seen)][:_MOST_SHOWN]:
            first, second = sorted(seen.take([firsts[twin], twin]).to_pylist())
            self._n_shown += 1
            self._remarks.doubt(
                f"{self._name} has both {first!r} and {second!r}, which were taken to be different labels."
            )
        self._seen, self._alike = seen[:_MOST_REMEMBERED], alike[:_MOST_REMEMBERED]
