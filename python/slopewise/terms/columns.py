"""Finds a term's columns in X."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from slopewise.data.sources import Source, positions


def column_indices(name: str, columns: Any, source: Source) -> np.ndarray:
    """The places in X of a term's columns."""
    everything = np.arange(source.shape[1])

    def named(wanted: Sequence[Hashable]) -> list[int]:
        if source.names is None:
            raise ValueError(f"term {name!r} names its columns, so X must be a data frame")
        return positions(wanted, source.names)

    if isinstance(columns, slice):
        start, stop = columns.start, columns.stop
        start = named([start])[0] if isinstance(start, str) else start
        stop = named([stop])[0] + 1 if isinstance(stop, str) else stop
        if stop is not None and stop > len(everything):
            raise ValueError(f"term {name!r} reaches column {stop - 1}, but X has {len(everything)} columns")
        indices = everything[start : stop : columns.step]
    else:
        wanted = np.atleast_1d(np.asarray(list(columns) if np.ndim(columns) else columns))
        if wanted.dtype.kind == "b" and wanted.shape == everything.shape:
            indices = everything[wanted]
        elif wanted.dtype.kind in "iu" or not wanted.size:
            outside = wanted[(wanted >= len(everything)) | (wanted < -len(everything))]
            if len(outside):
                raise ValueError(f"term {name!r} asks for column {outside[0]}, but X has {len(everything)}")
            indices = everything[wanted.astype(int)]
        else:
            indices = np.array(named(wanted.tolist()))
    if indices.ndim != 1 or not len(indices):
        raise ValueError(f"term {name!r} selects no columns")
    return indices


def one_column(name: str, column: Any, source: Source) -> np.ndarray:
    indices = column_indices(name, column, source)
    if len(indices) > 1:
        raise ValueError(f"term {name!r} takes one column there, not {len(indices)}")
    return indices
