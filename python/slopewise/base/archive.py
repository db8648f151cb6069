"""The container of a model file: an uncompressed ``.npz`` archive with a versioned JSON header."""

import hashlib
import json
import math
import os
import zipfile
from typing import IO, NamedTuple

import numpy as np

from slopewise.base.atomic import replace_atomically
from slopewise.base.limits import MAX_FILE_BYTES
from slopewise.base.schema import Json

FORMAT = "slopewise"
VERSION = 2


class Contents(NamedTuple):
    version: int
    tree: Json
    arrays: dict[str, np.ndarray]


class UnreadableError(ValueError):
    """A file that is intact, but not one that this release can open. The message follows the file's name."""


def _digest(tree: Json, archive: zipfile.ZipFile) -> str:
    """Ties the header to the arrays, so that a file with either one edited or swapped is refused."""
    members = sorted((member.filename, member.CRC) for member in archive.infolist())
    content = [tree, [member for member in members if member[0] != "header.npy"]]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _write_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def write(path: str | os.PathLike[str], contents: Contents, private: bool = False) -> None:
    version, tree, arrays = contents
    with replace_atomically(path, private) as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                _write_array(archive, name, array)
            header = {"format": FORMAT, "version": version, "digest": _digest(tree, archive), "model": tree}
            text = json.dumps(header).encode()
            # Padding keeps the file's size fixed while the counters in it gain digits.
            padded = text + b" " * (-len(text) % 4096)
            _write_array(archive, "header", np.frombuffer(padded, np.uint8))
        if file.tell() > MAX_FILE_BYTES:
            raise ValueError(f"this model takes {file.tell():,} bytes; a file may hold {MAX_FILE_BYTES:,}")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize != archive.getinfo(member.name).file_size - member.tell():
            raise ValueError(f"array {name} is not of the size that it declares")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def read(file: IO[bytes]) -> Contents:
    """Checks sizes, the version and the digest before it reads any array but the header."""
    size = os.fstat(file.fileno()).st_size
    if size > MAX_FILE_BYTES:
        raise UnreadableError(f"has {size:,} bytes; a model file may have {MAX_FILE_BYTES:,}")
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if "header.npy" not in archive.namelist():
            raise UnreadableError("is not a slopewise model")
        if any(member.compress_type for member in members) or sum(m.file_size for m in members) > size:
            raise ValueError("its members claim more bytes than it has")
        header = json.loads(_read_array(archive, "header").tobytes())
        if header.get("format") != FORMAT:
            raise UnreadableError("is not a slopewise model")
        if header["version"] > VERSION:
            raise UnreadableError(f"is in the newer format {header['version']}; upgrade slopewise to read it")
        if header["version"] < 1 or header["digest"] != _digest(header["model"], archive):
            raise ValueError("its contents do not match their checksum")
        names = [name.removesuffix(".npy") for name in archive.namelist() if name != "header.npy"]
        return Contents(
            header["version"], header["model"], {name: _read_array(archive, name) for name in names}
        )
