"""Model files: an estimator, its results and what it needs to go on learning. See docs/model-format.md."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from slopewise.base import archive, schema
from slopewise.estimators import version_1

if TYPE_CHECKING:
    from slopewise.estimators.base import FunctionalEstimator

# What has to be imported for the package's own tags to be known. The second is slow, and seldom needed.
_MODULES = ("slopewise.estimators.catalogue", "slopewise.tables.provenance")


class ModelFile(NamedTuple):
    estimator: "FunctionalEstimator"
    has_rows: bool


def write(file: ModelFile, path: str | os.PathLike[str]) -> None:
    arrays = schema.Arrays()
    tree = schema.encode(schema.Record("file", file._asdict()), arrays)
    archive.write(path, archive.Contents(archive.VERSION, tree, arrays.members), private=file.has_rows)


def _build(record: schema.Record) -> object:
    if record.tag == "file":
        return ModelFile(**record.fields)  # type: ignore[arg-type]
    for module in _MODULES:
        if record.tag not in schema.CLASSES:
            import_module(module)
    if record.tag not in schema.CLASSES:
        raise archive.UnreadableError(
            f"is a model with the unknown part {record.tag!r}; import the module that defines it"
        )
    return schema.instantiate(record)


def _decoded(contents: archive.Contents) -> ModelFile:
    version, tree, arrays = contents.version, contents.tree, schema.Arrays(contents.arrays)
    if version == 1:
        records = schema.decode(tree, arrays, lambda record: record)
        tree = schema.encode(version_1.migrated(records), migrated := schema.Arrays())
        arrays = schema.Arrays(migrated.members)
    file = schema.decode(tree, arrays, _build)
    if not (isinstance(file, ModelFile) and hasattr(file.estimator, "predict")):
        raise archive.UnreadableError("is not a slopewise model")
    if version == 1:
        file.estimator._state = file.estimator._fitted().recentred()  # its shift was a median row
    return file


def read(path: str | os.PathLike[str]) -> ModelFile:
    with open(path, "rb") as file:
        try:
            return _decoded(archive.read(file))
        except archive.UnreadableError as error:
            raise ValueError(f"{path} {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy each fail on damage in ways of their own
            raise ValueError(f"{path} is damaged or is not a slopewise model ({error})") from error


def load(path: str | os.PathLike[str]) -> "FunctionalEstimator":
    """Reads a model written by ``save``. It gives the answers that it gave, and a stream can go on learning.

    No code from the file is run. A damaged, foreign or newer file raises ``ValueError``.
    """
    return read(path).estimator
