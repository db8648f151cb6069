"""Fits the partitions of Dask collections on their workers, and merges the fits in a tree."""

import copy
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from slopewise.data.sources import labels_of
from slopewise.estimators.exact import FunctionalRegressor
from slopewise.estimators.polynomial import FunctionalPolynomialRegressor
from slopewise.estimators.response import FunctionalResponseRegressor

try:
    import dask
    import dask.array as da
    from dask.delayed import Delayed
except ImportError as error:
    raise ImportError("slopewise.distributed needs Dask: install slopewise with its [dask] extra") from error

FAN_IN = 4

Model = TypeVar("Model", FunctionalRegressor, FunctionalPolynomialRegressor, FunctionalResponseRegressor)


def _partitions(X: Any, others: list[Any]) -> list[list[Any]]:
    """For X and each of its companions, a delayed object for each run of rows."""
    if not dask.is_dask_collection(X):
        raise ValueError(f"X must be a Dask array or data frame; got {type(X).__name__}")
    lengths = X.chunks[0] if isinstance(X, da.Array) and not np.isnan(X.shape[0]) else None

    def split(values: Any) -> list[Delayed | None]:
        nonlocal lengths
        if not dask.is_dask_collection(values):
            values = da.from_array(labels_of(values), chunks=-1, asarray=False)
        if not isinstance(values, da.Array):
            # The optimiser joins the files of a narrow selection, which would part y's rows from X's.
            return list(values.to_delayed(optimize_graph=False))
        if np.isnan(values.shape[0]) and any("shuffle" in str(name).lower() for name in values.dask):
            raise ValueError(
                "an array from a shuffled Dask frame has its rows in an order of its own; give the frame's "
                "columns, without .values, or persist the frame first"
            )
        if values is not X and np.isnan(values.shape[0]) and values.numblocks[0] != len(split(X)):
            values = values.copy().compute_chunk_sizes()
        layout: dict[int, int | tuple[int, ...]] = dict.fromkeys(range(1, values.ndim), -1)
        if values is not X and not np.isnan(values.shape[0]):
            lengths = lengths or dask.compute(*map(dask.delayed(len), split(X)))
            if sum(lengths) != values.shape[0]:
                raise ValueError(
                    f"X has {sum(lengths)} rows, but an array given with it has {values.shape[0]}"
                )
            layout[0] = lengths
        return list(values.rechunk(layout).to_delayed().ravel())

    parts: list[list[Any]] = [split(X)]
    for values in others:
        parts.append([values] * len(parts[0]) if values is None or np.isscalar(values) else split(values))
    if len({len(own) for own in parts}) > 1:
        raise ValueError(f"X and what is given with it have {[len(own) for own in parts]} partitions")
    return parts


def _fit_part(start: Model, X: Any, y: Any, sample_weight: Any, groups: Any) -> Model:
    # A task may be run again after a worker is lost, so it never changes what it was given.
    model = copy.deepcopy(start)
    return model.partial_fit(X, y, sample_weight=sample_weight, groups=groups) if len(X) else model


def _merge_parts(*models: Model) -> Model:
    merged = copy.deepcopy(models[0])
    for model in models[1:]:
        merged.merge(model)
    return merged


def fit(estimator: Model, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Model:
    """Fits ``estimator`` to Dask arrays or frames on the current scheduler, and returns it.

    The leading partitions are fitted in turn until the basis is chosen. The others are then fitted side by
    side in that basis, so the result is that of a single stream. The estimator must have ``merge``.
    """
    if not (hasattr(estimator, "merge") and hasattr(estimator, "partial_fit")):
        raise ValueError(f"{estimator!r} cannot be fitted in parts: that needs partial_fit and merge")
    head = clone(estimator).merge(clone(estimator))
    parts: list[tuple[Delayed | None, ...]] = list(
        zip(*_partitions(X, [y, sample_weight, groups]), strict=True)
    )
    while parts and (head._state is None or not head._state.basis_is_chosen):
        head = dask.delayed(_fit_part)(head, *parts.pop(0)).compute()
    if parts:
        start: Delayed = dask.delayed(head.sibling(), traverse=False)
        level = [
            dask.delayed(head, traverse=False),
            *(dask.delayed(_fit_part)(start, *part) for part in parts),
        ]
        while len(level) > 1:
            level = [dask.delayed(_merge_parts)(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        head = level[0].compute()
    head._fitted()
    with estimator._change(forget=True) as draft:
        draft.__dict__.update(vars(head))
    return estimator
