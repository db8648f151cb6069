"""Objects as plain data under stable tags, so that code can move. docs/model-format.md lists the tags."""

import dataclasses
import datetime
import math
from collections.abc import Callable, Iterable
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


def field_values(instance: object) -> dict[str, object]:
    assert dataclasses.is_dataclass(instance)
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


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


def encode(value: object, arrays: dict[str, np.ndarray]) -> Json:
    """The value as JSON. Its arrays go to ``arrays``, and are referred to by their names there."""

    def each(items: Iterable[object]) -> list[Json]:
        return [encode(item, arrays) for item in items]

    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if tag := _TAGS.get(type(value)):
        value = Record(tag, _fields_of(value))
    if isinstance(value, Record):
        return {"object": [value.tag, dict(zip(value.fields, each(value.fields.values()), strict=True))]}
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


def decode(node: Json, arrays: dict[str, np.ndarray], make: Callable[[Record], object]) -> object:
    """The inverse of ``encode``. ``make`` is given each object's record, once its fields are decoded."""

    def each(items: Iterable[Json]) -> list[object]:
        return [decode(item, arrays, make) for item in items]

    match node:
        case list():
            return each(node)
        case {"object": [str(tag), dict(fields)]}:
            return make(Record(tag, dict(zip(fields, each(fields.values()), strict=True))))
        case {"array": str(name)}:
            return arrays.pop(name)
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
        case {"date": str(text)}:
            return datetime.date.fromisoformat(text)
        case {"datetime": str(text)}:
            return datetime.datetime.fromisoformat(text)
        case dict():
            raise ValueError(f"{list(node)} is not a kind of value")
    return node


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
