"""How users say which columns of X are curves and which are covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.inputs import Source, positions
from slopewise.storage import stored


@stored
@dataclass(frozen=True, eq=False)
class Curve:
    """A functional input: columns of X that are readings of one curve.

    Parameters
    ----------
    name : str
        What methods call it, in ``term=``.
    columns : slice, or sequence of int or str
        By index, by name, or by a slice of either. A slice of names includes its end.
    grid : array of shape (n_points,), optional
        The columns' positions, in your units. By default they are spread over [0, 1].
    domain : (float, float), optional
        The range integrated over. By default, the grid and half a step beyond each end.
    periodic : bool
        Whether the slope wraps around at the ends of the domain, as over a day or a year.
    preprocess : sequence of StandardNormalVariate or SavitzkyGolay
        Applied in order to every curve, in fitting and in predicting, and saved with the model.
    """

    name: str
    columns: Any
    grid: Any = None
    domain: Any = None
    periodic: bool = False
    preprocess: Sequence[Any] = ()


@stored
@dataclass(frozen=True, eq=False)
class Scalar:
    """Ordinary covariates, one a column. They are not penalised.

    Parameters
    ----------
    name : str
        What methods call them, in ``term=``.
    columns : int, str, slice, or sequence of int or str
    categorical : bool
        Treat numbers as labels. Text and categorical columns always are. Each level is compared with the
        first in sorted order, and new levels may appear at any point of a stream.
    """

    name: str
    columns: Any
    categorical: bool = False


def column_indices(term: Curve | Scalar, source: Source) -> np.ndarray:
    """The places in X of a term's columns."""
    columns, everything = term.columns, np.arange(source.shape[1])

    def named(wanted: Sequence[Any]) -> list[int]:
        if source.names is None:
            raise ValueError(f"term {term.name!r} names its columns, so X must be a data frame")
        return positions(wanted, source.names)

    if isinstance(columns, slice):
        start, stop = columns.start, columns.stop
        start = named([start])[0] if isinstance(start, str) else start
        stop = named([stop])[0] + 1 if isinstance(stop, str) else stop
        if stop is not None and stop > len(everything):
            raise ValueError(
                f"term {term.name!r} reaches column {stop - 1}, but X has {len(everything)} columns"
            )
        indices = everything[start : stop : columns.step]
    else:
        wanted = np.atleast_1d(np.asarray(list(columns) if np.ndim(columns) else columns))
        if wanted.dtype.kind == "b" and wanted.shape == everything.shape:
            indices = everything[wanted]
        elif wanted.dtype.kind in "iu" or not wanted.size:
            for column in wanted[(wanted >= len(everything)) | (wanted < -len(everything))]:
                raise ValueError(f"term {term.name!r} asks for column {column}, but X has {len(everything)}")
            indices = everything[wanted.astype(int)]
        else:
            indices = np.array(named(wanted.tolist()))
    if indices.ndim != 1 or not len(indices):
        raise ValueError(f"term {term.name!r} selects no columns")
    return indices
