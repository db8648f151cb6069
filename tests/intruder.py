"""What someone who has only a model file can try, to get its training rows back."""

import dataclasses
import itertools
import json
import re

import numpy as np
import slopewise as sw
from slopewise.data.sources import source_of


def numbers_in(path):
    """Every number that the file holds, in its arrays or in its header."""
    with np.load(path) as archive:
        arrays = [archive[name] for name in archive if name != "header"]
        tree = json.dumps(json.loads(archive["header"].tobytes())["model"])
    written = np.array(re.findall(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", tree), dtype=float)
    return np.concatenate([written, *(own.ravel() for own in arrays if own.dtype.kind in "fiu")])


def n_found(values, numbers):
    """How many of the values are among the numbers, to rounding."""
    values, numbers = np.ravel(values), np.sort(numbers)
    return np.count_nonzero(
        numbers.searchsorted(values + 1e-14 * abs(values), "right")
        > numbers.searchsorted(values - 1e-14 * abs(values))
    )


def hashes(ids):
    """What a group's whole-number label becomes inside a model: SplitMix64, less its last twelve bits."""
    x = ids.astype("u8") + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return ((x ^ x >> 31) >> 12).astype(float)


def arrays_of(value, name=""):
    """Every array that a loaded model holds, with the name of its field."""
    if isinstance(value, np.ndarray):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_of(item, name)
    elif dataclasses.is_dataclass(value) or type(value).__module__.startswith("slopewise"):
        for field, item in value.__getstate__().items():
            yield from arrays_of(item, field)


def guesses(arrays, size):
    """Vectors that might be a row's ``size`` features, from the rows and the columns of these arrays."""
    matrices = [own for own in arrays if own.ndim == 2 and own.dtype == float and own.size]
    tables = [own for matrix in matrices for own in (matrix, matrix.T) if size <= own.shape[1] <= size + 6]
    squares = [own[:size, :size] for own in matrices if size <= len(own) == own.shape[1] <= size + 6]
    for table in tables:  # rows as they lie; in a block's sums, the row of a level or a class
        yield from (table[:, start : start + size] for start in range(table.shape[1] - size + 1))
    for square in squares:  # a block that one row outweighs
        yield np.linalg.svd(square)[2][:1]
    half = len(squares) // 2
    for first, second in [*itertools.pairwise(squares), *zip(squares, squares[half:], strict=False)]:
        yield np.linalg.svd(first - second)[2][:1]  # two sums that differ by one row
    inverses = [np.linalg.pinv(own) for own in matrices if own.shape == (size, size)]
    for table, inverse in itertools.product(tables, inverses):  # draws times the penalised Gram matrix
        if table.shape[1] == size:
            yield table @ inverse


def n_rebuilt(path, X):
    """How many rows of X some guess points at, to within a thousandth."""
    state = sw.load(path)._state
    linear = getattr(state, "linear", state)
    named = list(arrays_of(state))
    found = np.zeros(len(X), dtype=bool)
    for design in {state.design, linear.design, linear.saved.design}:
        features = np.concatenate([own for _, own, _ in design.features(source_of(X, mixed=True), 1)])
        curve = design.places[0]
        shifts = [own for name, own in named if name == "centring" and 0 < len(own) - design.size < 4]
        vectors = np.concatenate(
            [np.empty((0, design.size)), *guesses([own for _, own in named], design.size)]
        )
        spread = features[:, curve].std(0).clip(1e-12)
        vectors = unit(vectors[:, curve] / spread).astype(np.float32)
        for shift in [np.zeros(design.size), *shifts[:1]]:
            rows = unit((features[:3000, curve] - shift[curve]) / spread).astype(np.float32)
            found[:3000] |= abs(rows @ vectors.T).max(1, initial=0) > 0.999
    return found.sum()


def unit(vectors):
    vectors = vectors / abs(vectors).max(1, keepdims=True).clip(1e-300)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)
