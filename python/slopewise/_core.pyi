from collections.abc import Callable, Sequence
from typing import Self, final

import numpy as np

__all__ = [
    "Projector",
    "RowError",
    "add_cluster_weights",
    "block_moments",
    "concordant",
    "fill_frame",
    "fused_moments",
    "kernel_advance",
    "leave_out",
    "level_moments",
    "minimise",
    "newton_advance",
    "number_runs",
    "polynomial_gram",
    "polynomial_moments",
    "polynomial_values",
    "ranks_below",
    "replica_signs",
    "ridge_forms",
    "ridge_sums",
    "risk_sets",
    "scramble",
    "solve_subsets",
    "spline_features",
]

_Table = tuple[np.ndarray, np.ndarray, int]
_Features = tuple[np.ndarray, np.ndarray | int]
_Blocks = Sequence[tuple[np.ndarray | list[np.ndarray], Projector | None, *tuple[object, ...]]]
_Sums = tuple[list[np.ndarray], np.ndarray, np.ndarray]
_Surveys = list[tuple[float, float, int, int, int]]
_Loss = tuple[str, float] | Callable[[np.ndarray, np.ndarray], np.ndarray]

class RowError(ValueError): ...

@final
class Projector:
    def __new__(
        cls,
        grid: np.ndarray,
        period: float | None,
        n_outputs: int,
        points: np.ndarray,
        outputs: np.ndarray,
        weights: np.ndarray,
    ) -> Self: ...

def fill_frame(table: np.ndarray, blocks: _Blocks, threads: int, with_ranges: bool) -> _Surveys: ...
def block_moments(
    table: _Table,
    loss: _Loss,
    around: tuple[np.ndarray, int, float],
    order: np.ndarray,
    edges: np.ndarray,
    threads: int,
) -> _Sums: ...
def level_moments(
    table: _Table, loss: _Loss, around: tuple[np.ndarray, int, float], levels: np.ndarray, n_levels: int
) -> np.ndarray: ...
def risk_sets(
    features: np.ndarray, outcomes: np.ndarray, weights: np.ndarray, predictors: np.ndarray
) -> tuple[float, list[np.ndarray]]: ...
def concordant(outcomes: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> tuple[float, float]: ...
def spline_features(
    curves: np.ndarray,
    knots: tuple[float, float, int],
    integrals: tuple[np.ndarray, np.ndarray, np.ndarray, int],
    threads: int,
) -> np.ndarray: ...
def fused_moments(
    table: tuple[_Blocks, np.ndarray, int], edges: np.ndarray, picks: np.ndarray, threads: int
) -> tuple[_Sums, _Surveys, np.ndarray]: ...
def leave_out(
    system: np.ndarray,
    columns: np.ndarray,
    blocks: list[tuple[np.ndarray, float]],
    contrast: np.ndarray,
    moves: np.ndarray,
    threads: int,
) -> None: ...
def solve_subsets(
    matrix: np.ndarray,
    chosen: np.ndarray,
    values: np.ndarray,
    vectors: np.ndarray,
    forms: np.ndarray,
    threads: int,
) -> np.ndarray: ...
def minimise(
    table: _Table,
    loss: _Loss,
    point: np.ndarray,
    penalty: np.ndarray,
    limits: tuple[int, float],
    threads: int,
) -> bool: ...
def newton_advance(
    state: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    table: _Table,
    loss: _Loss,
    ridge: np.ndarray,
    pace: tuple[int, float, np.ndarray, float],
    seed: int,
    threads: int,
) -> tuple[np.ndarray, _Sums]: ...
def kernel_advance(
    last: np.ndarray, lagged: np.ndarray, seen: int, table: _Table, loss: _Loss, seed: int, threads: int
) -> None: ...
def polynomial_gram(scores: np.ndarray, lowest: int, degree: int, out: np.ndarray, threads: int) -> None: ...
def polynomial_moments(
    features: _Features,
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    threads: int,
) -> None: ...
def polynomial_values(
    features: _Features, scores: np.ndarray, coefficients: np.ndarray, out: np.ndarray, threads: int
) -> None: ...
def ridge_forms(root: np.ndarray, weights: np.ndarray, threads: int) -> list[np.ndarray]: ...
def ridge_sums(forms: list[np.ndarray], z: np.ndarray, lambdas: np.ndarray) -> np.ndarray: ...
def number_runs(rows: np.ndarray, first: int, longest: float) -> None: ...
def add_cluster_weights(buckets: np.ndarray, table: _Table, retention: float) -> None: ...
def ranks_below(first: int, count: int, ceiling: float) -> tuple[np.ndarray, np.ndarray]: ...
def replica_signs(seed: int, run: int, count: int) -> np.ndarray: ...
def scramble(numbers: np.ndarray) -> np.ndarray: ...
