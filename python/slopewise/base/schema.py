"""Objects as plain data under stable tags, so that code can move. docs/model-format.md lists the tags."""

import dataclasses
import datetime
import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple, Protocol, TypeAlias, TypeVar, cast

import numpy as np

Json: TypeAlias = "None | bool | int | float | str | list[Json] | dict[str, Json]"
_Class = TypeVar("_Class", bound=type)

CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


class Record(NamedTuple):
    """An object as a file holds it."""

    tag: str
    fields: dict[str, object]


class Packed(Protocol):
    """The form in which a file keeps something else. Loading unpacks it."""

    def unpacked(self) -> object: ...


@cache
def _field_names(cls: type) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def field_values(instance: object) -> dict[str, object]:
    return {name: getattr(instance, name) for name in _field_names(cast(type, type(instance)))}


def tagged(tag: str) -> Callable[[_Class], _Class]:
    """Lets a dataclass, or a scikit-learn-style object, be part of a model file under this tag.

    Only a dataclass's fields are saved or pickled, so it may cache what it likes beside them.
    """

    def register(cls: _Class) -> _Class:
        CLASSES[tag], _TAGS[cls] = cls, tag
        if dataclasses.is_dataclass(cls) and "__getstate__" not in vars(cls):
            setattr(cls, "__getstate__", field_values)  # noqa: B010
        return cls

    return register


def _fields_of(instance: object) -> dict[str, object]:
    state = cast(dict[str, object], instance.__getstate__())
    return {name: value for name, value in state.items() if name != "_sklearn_version"}


class Arrays:
    """A file's arrays by name. Small ones of floats share one, since each member of an archive takes time."""

    SHARED = "numbers"
    SMALL = 20_000

    def __init__(self, members: dict[str, np.ndarray] | None = None) -> None:
        self._members = members or {}
        self._small: list[np.ndarray] = []
        self._n_numbers = 0

    def put(self, array: np.ndarray) -> Json:
        if array.dtype == np.float64 and array.size < self.SMALL and not np.isfortran(array):
            start = self._n_numbers
            self._small.append(array.ravel())
            self._n_numbers += array.size
            return {"numbers": [start, *array.shape]}
        name = f"a{len(self._members)}"
        self._members[name] = array
        return {"array": name}

    @property
    def members(self) -> dict[str, np.ndarray]:
        return self._members | {self.SHARED: np.concatenate([[], *self._small])}

    def named(self, name: str) -> np.ndarray:
        return self._members.pop(name)

    def shared(self, start: int, *shape: int) -> np.ndarray:
        return self._members[self.SHARED][start : start + math.prod(shape)].reshape(shape)


def encode(value: object, arrays: Arrays) -> Json:
    """The value as JSON. Its arrays go to ``arrays``, and are referred to by their places there."""
    if value is None or type(value) in (bool, int, str):
        return cast(Json, value)
    if tag := _TAGS.get(type(value)):
        value = Record(tag, _fields_of(value))
    if isinstance(value, Record):
        return {"object": [value.tag, {name: encode(own, arrays) for name, own in value.fields.items()}]}

    def each(items: Iterable[object]) -> list[Json]:
        return [encode(item, arrays) for item in items]

    if isinstance(value, np.ndarray):
        return {"objects": each(value)} if value.dtype == object else arrays.put(np.asarray(value))
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, int | str):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | range):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, slice):
        return {"slice": each((value.start, value.stop, value.step))}
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return {"seconds": float(np.timedelta64(value, "us") / np.timedelta64(1, "s"))}
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if not hasattr(value, "__array__"):
        raise ValueError(f"a model file cannot hold a {type(value).__name__}; use pickle for this model")
    return encode(np.asarray(value), arrays)


def decode(node: Json, arrays: Arrays, make: Callable[[Record], object]) -> object:
    """The inverse of ``encode``. ``make`` is given each object's record, once its fields are decoded."""
    if not isinstance(node, list | dict):
        return node

    def each(items: Iterable[Json]) -> list[object]:
        return [decode(item, arrays, make) for item in items]

    match node:
        case list():
            return each(node)
        case {"object": [str(tag), dict(fields)]}:
            return make(Record(tag, dict(zip(fields, each(fields.values()), strict=True))))
        case {"array": str(name)}:
            return arrays.named(name)
        case {"numbers": list(place)}:
            return arrays.shared(*cast(list[int], place))
        case {"tuple": list(items)}:
            return tuple(each(items))
        case {"dict": list(pairs)}:
            return dict(cast(list[tuple[object, object]], each(pairs)))
        case {"slice": list(ends)}:
            return slice(*each(ends))
        case {"objects": list(items)}:
            return np.array(each(items), dtype=object)
        case {"float": str(text)}:
            return float(text)
        case {"seconds": float(seconds)}:
            return datetime.timedelta(seconds=seconds)
        case {"date": str(text)}:
            return datetime.date.fromisoformat(text)
        case {"datetime": str(text)}:
            return datetime.datetime.fromisoformat(text)
    raise ValueError(f"{list(node)} is not a kind of value")


def instantiate(record: Record) -> object:
    """The object of a record whose tag is among ``CLASSES``. Nothing else can be built."""
    cls = CLASSES[record.tag]
    instance: object
    if dataclasses.is_dataclass(cls):
        instance = cls(**record.fields)
    else:
        instance = object.__new__(cls)
        instance.__dict__.update(record.fields)
    return cast(Packed, instance).unpacked() if hasattr(cls, "unpacked") else instance
