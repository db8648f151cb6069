"""Model files: an uncompressed ``.npz`` archive with a versioned JSON header. See docs/model-format.md."""

import dataclasses
import datetime
import hashlib
import json
import math
import os
import re
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from slopewise.limits import MAX_FILE_BYTES

FORMAT = "slopewise"
VERSION = 1

_Class = TypeVar("_Class", bound=type)
_STORED: dict[str, type] = {}


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def field_values(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def stored(cls: _Class) -> _Class:
    """Lets a dataclass, or a scikit-learn-style object, be part of a model file.

    Only a dataclass's fields are saved or pickled, so it may cache what it likes beside them.
    """
    _STORED[_name(cls)] = cls
    if dataclasses.is_dataclass(cls) and "__getstate__" not in vars(cls):
        setattr(cls, "__getstate__", field_values)  # noqa: B010
    return cls


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays) for item in items]

    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if _name(type(value)) in _STORED:
        state = {key: item for key, item in value.__getstate__().items() if key != "_sklearn_version"}
        return {"object": [_name(type(value)), dict(zip(state, each(state.values()), strict=True))]}
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | range):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, slice):
        return {"slice": each((value.start, value.stop, value.step))}
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if not hasattr(value, "__array__"):
        raise ValueError(f"a model file cannot hold a {type(value).__name__}; use pickle for this model")
    array = np.asarray(value)
    if array.dtype == object:
        return {"objects": each(array)}
    name = f"a{len(arrays)}"
    arrays[name] = array
    return {"array": name}


def _rebuild(name: str, state: dict[str, Any]) -> Any:
    if name not in _STORED and re.fullmatch(r"slopewise(\.[a-z]\w*)+:\w+", name):
        import_module(name.partition(":")[0])
    cls = _STORED[name]
    if dataclasses.is_dataclass(cls):
        return cls(**state)
    instance: Any = object.__new__(cls)
    vars(instance).update(state)
    return instance


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, body),) = node.items()
    if kind == "array":
        return arrays.pop(body)
    if kind == "object":
        return _rebuild(body[0], {key: _decode(item, arrays) for key, item in body[1].items()})
    builders: dict[str, Any] = {
        "float": float,
        "tuple": tuple,
        "dict": dict,
        "slice": lambda parts: slice(*parts),
        "date": datetime.date.fromisoformat,
        "datetime": datetime.datetime.fromisoformat,
        "objects": lambda items: np.array(items, dtype=object),
    }
    return builders[kind](_decode(body, arrays))


def _digest(model: Any, archive: zipfile.ZipFile) -> str:
    """Ties the header to the arrays, so that a file with either one edited or swapped is refused."""
    members = sorted((member.filename, member.CRC) for member in archive.infolist())
    content = [model, [member for member in members if member[0] != "header.npy"]]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` only once it is whole and on the disk."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename in (draft, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, np.ndarray] = {}
    tree = _encode(model, arrays)
    with replace_atomically(path) as file:
        with zipfile.ZipFile(file, "w") as archive:

            def write(name: str, array: np.ndarray) -> None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)

            for name, array in arrays.items():
                write(name, array)
            header = {"format": FORMAT, "version": VERSION, "digest": _digest(tree, archive), "model": tree}
            text = json.dumps(header).encode()
            # Padding keeps the file's size fixed while the counters in it gain digits.
            write("header", np.frombuffer(text + b" " * (-len(text) % 4096), np.uint8))
        if file.tell() > MAX_FILE_BYTES:
            raise ValueError(f"this model takes {file.tell():,} bytes; a file may hold {MAX_FILE_BYTES:,}")


def _read(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize != archive.getinfo(member.name).file_size - member.tell():
            raise ValueError(f"array {name} is not of the size that it declares")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


class _Refused(ValueError):
    """A file that is intact, but not one that this release can open."""


def _open(file: IO[bytes], size: int) -> Any:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if "header.npy" not in archive.namelist():
            raise _Refused("is not a slopewise model")
        if any(member.compress_type for member in members) or sum(m.file_size for m in members) > size:
            raise ValueError("its members claim more bytes than it has")
        header = json.loads(_read(archive, "header").tobytes())
        if header.get("format") != FORMAT:
            raise _Refused("is not a slopewise model")
        if header["version"] > VERSION:
            raise _Refused(f"is in the newer format {header['version']}; upgrade slopewise to read it")
        if header["version"] != VERSION or header["digest"] != _digest(header["model"], archive):
            raise ValueError("its contents do not match their checksum")
        names = [name.removesuffix(".npy") for name in archive.namelist() if name != "header.npy"]
        model = _decode(header["model"], {name: _read(archive, name) for name in names})
        if not hasattr(model, "predict"):
            raise _Refused("is not a slopewise model")
        return model


def load(path: str | os.PathLike[str]) -> Any:
    """Reads a model written by ``save``. A stream resumes exactly where it stopped.

    No code from the file is run. A damaged, foreign or newer file raises ``ValueError``.
    """
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise ValueError(f"{path} has {size:,} bytes; a model file may have {MAX_FILE_BYTES:,}")
        try:
            return _open(file, size)
        except _Refused as error:
            raise ValueError(f"{path} {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy each fail on damage in ways of their own
            raise ValueError(f"{path} is damaged or is not a slopewise model ({error})") from error
