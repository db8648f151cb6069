"""From what the user typed (paths, patterns, ``-``) to tables that can be read more than once."""

import glob
import hashlib
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from slopewise.tables.cells import Dialect
from slopewise.tables.delimited import DelimitedTable, Expected
from slopewise.tables.table import Table, TypedTable

_PARQUET = b"PAR1"
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_END_BYTES = 1 << 20


@dataclass(frozen=True)
class File:
    """An input: what to call it in messages, and where its bytes are."""

    name: str
    path: Path

    def table(self, dialect: Dialect, expected: Expected) -> Table:
        """Opens the file by what it holds, whatever its extension. ``expected`` helps to find a header."""
        with self.path.open("rb") as file:
            signature = file.read(4)
        if signature == _PARQUET:
            try:
                return TypedTable(self.name, self.path, dialect)
            except pa.ArrowInvalid as error:
                raise ValueError(f"{self.name} cannot be read as Parquet: {error}") from error
        if signature in _SPREADSHEETS:
            from slopewise.tables.excel import sheet_as_csv

            text = sheet_as_csv(self.name, self.path, dialect.sheet)
            table = DelimitedTable(
                self.name, text, replace(dialect, separator=",", encoding="utf-8"), expected
            )
            table.unit = "row"
            return table
        return DelimitedTable(self.name, self.path, dialect, expected)

    def fingerprint(self, whole: bool = False) -> str:
        """A digest of the contents; unless ``whole``, of just the size and the first and last megabyte."""
        with self.path.open("rb") as file:
            if whole:
                return hashlib.file_digest(file, "sha256").hexdigest()
            size = self.path.stat().st_size
            start = file.read(_END_BYTES)
            file.seek(max(0, size - _END_BYTES))
            return hashlib.sha256(b"%d:%b%b" % (size, start, file.read())).hexdigest()[:32]


def expand(patterns: Sequence[str]) -> list[str]:
    """Paths in the order given. A pattern's matches are sorted with numbers as numbers: 2.csv, 10.csv."""
    names = []
    for pattern in patterns:
        matches = (
            [pattern] if pattern == "-" or Path(pattern).exists() else glob.glob(pattern, recursive=True)
        )
        if not matches:
            raise ValueError(f"there is no file {pattern!r}")
        names += sorted(matches, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    for name in names:
        if Path(name).is_dir():
            raise ValueError(f"{name} is a folder; name its files, as in {str(Path(name) / '*.csv')!r}")
    return names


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
            files.append(File("standard input" if name == "-" else name, path))
        yield files
