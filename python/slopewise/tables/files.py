"""From what the user typed (paths, patterns, ``-``) to tables that can be read more than once."""

import glob
import hashlib
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from slopewise.tables import margins, samples
from slopewise.tables.cells import Dialect
from slopewise.tables.delimited import DelimitedTable, Text
from slopewise.tables.margins import Expected
from slopewise.tables.table import Table
from slopewise.tables.typed import TypedTable
from slopewise.tables.written import TransposedTable, WrittenTable

STANDARD_INPUT = "standard input"
_PARQUET = b"PAR1"
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JCAMP = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*##\s*(TITLE|JCAMP)")
_END_BYTES = 1 << 20


@dataclass(frozen=True)
class File:
    """An input: what to call it in messages, and where its bytes are.

    A part of a Parquet folder has the values of its ``partition``, and one of a feed its own ``line_of``.
    """

    name: str
    path: Path
    partition: dict[str, str] = field(default_factory=dict)
    line_of: Callable[[int], int] = int

    def table(self, dialect: Dialect, expected: Expected, may_be_a_sample: bool = False) -> Table:
        """Opens the file by what it holds, whatever its extension. ``expected`` helps to find a header."""
        with self.path.open("rb") as file:
            signature = file.read(64)
        if signature.startswith(_PARQUET):
            if dialect.transpose:
                raise ValueError(f"{self.name} is a Parquet file, and --transpose is for text and workbooks")
            return TypedTable(self.name, self.path, dialect, self.partition)
        may_be_a_sample &= not dialect.transpose
        table: WrittenTable
        if signature.startswith(_SPREADSHEETS):
            from slopewise.tables.excel import Sheet

            table = Sheet(self.name, self.path, dialect, expected)
            if may_be_a_sample and (sample := samples.from_pairs(self.name, table.rows, dialect)):
                return sample
        else:
            text = Text(self.name, self.path, dialect.encoding, self.line_of)
            if _JCAMP.match(signature):
                return samples.from_jcamp(text, dialect)
            if may_be_a_sample and (sample := samples.from_two_columns(text, dialect)):
                return sample
            table = DelimitedTable(text, dialect, expected)
        # Of a model's later files, those are transposed that look it.
        if dialect.transpose or (dialect.transpose is None and margins.has_positions_down(table.top)):
            return TransposedTable(table, expected)
        if margins.is_transposed(table.top):
            raise ValueError(f"{self.name} looks transposed: {margins.TRANSPOSE}")
        return table

    def fingerprint(self, whole: bool = False) -> str:
        """A digest of the contents; unless ``whole``, of just the size and the first and last megabyte."""
        with self.path.open("rb") as file:
            if whole:
                return hashlib.file_digest(file, "sha256").hexdigest()
            size = self.path.stat().st_size
            start = file.read(_END_BYTES)
            file.seek(max(0, size - _END_BYTES))
            return hashlib.sha256(b"%d:%b%b" % (size, start, file.read())).hexdigest()[:32]


def _in_counting_order(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _parts(folder: str) -> list[str]:
    """Those of a Parquet folder, beside which there may be only its own records."""
    inner = (own.relative_to(folder) for own in Path(folder).rglob("*") if own.is_file())
    parts = [Path(folder, own) for own in inner if not re.search(r"(^|/)(\.|_[^=]*$)", own.as_posix())]
    for part in parts[:1]:
        with part.open("rb") as file:
            if file.read(4) == _PARQUET:
                return _in_counting_order(list(map(str, parts)))
    raise ValueError(f"{folder} is a folder; name its files, as in {str(Path(folder) / '*.csv')!r}")


def expand(patterns: Sequence[str]) -> list[str]:
    """Paths in the order given. A pattern's matches are sorted with numbers as numbers: 2.csv, 10.csv."""
    names = []
    for pattern in patterns:
        matches = (
            [pattern] if pattern == "-" or Path(pattern).exists() else glob.glob(pattern, recursive=True)
        )
        if not matches:
            raise ValueError(f"there is no file {pattern!r}")
        for name in _in_counting_order(matches):
            names += _parts(name) if Path(name).is_dir() else [name]
    return names


def _partition(path: Path) -> dict[str, str]:
    pairs = (unquote(part).split("=", 1) for part in path.parent.parts if "=" in part)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


@contextmanager
def open_files(patterns: Sequence[str]) -> Iterator[list[File]]:
    """The files that the patterns name. Standard input and other pipes are first copied to disk."""
    with TemporaryDirectory(prefix="slopewise-") as folder:
        files = []
        for index, name in enumerate(expand(patterns)):
            path = Path(name)
            if name == "-" or not path.is_file():
                pipe = nullcontext(sys.stdin.buffer) if name == "-" else path.open("rb")
                path = Path(folder) / str(index)
                with pipe as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            files.append(File(STANDARD_INPUT if name == "-" else name, path, _partition(Path(name))))
        yield files
