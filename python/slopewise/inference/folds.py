"""Parts rows, or the sums of their clusters, into folds that tell little of one another."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from slopewise.data.frame import ModelFrame
from slopewise.data.vectors import grouping
from slopewise.inference.dependence import Dependence, Way
from slopewise.inference.runs import neighbour_correlation
from slopewise.learners.clusters import Clusters

FEWEST_FOLDS, MOST_FOLDS = 5, 20
REFITTED_ROWS = 3_000  # in all folds together. Few rows get more folds, since each row then teaches much.
FEWEST_UNITS = 3
IN_A_RUN, IN_A_MARGIN = 6, 2.5  # memories


@dataclass(frozen=True, eq=False)
class Folds:
    """The fold of each row or cluster, and what the folds are made of.

    A ``margin`` of rows on each side of a fold is not learned from either (Racine, 2000).
    """

    numbers: np.ndarray
    of: str
    margin: int = 0

    def __len__(self) -> int:
        return int(self.numbers.max()) + 1

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each fold, which are in it, and which are kept from its fit."""
        for fold in range(len(self)):
            is_out = self.numbers == fold
            yield is_out, maximum_filter1d(is_out, 2 * self.margin + 1)

    def __str__(self) -> str:
        return f"{len(self)} folds of {self.of}"


def refuse_too_few(n_units: int, kind: str) -> None:
    if n_units < FEWEST_UNITS:
        raise ValueError(f"cross-validation needs at least {FEWEST_UNITS} {kind}; the model has {n_units}")


def _count(dependence: Dependence, n_units: int, kind: str) -> int:
    refuse_too_few(n_units, kind)
    return min(n_units, int(np.clip(REFITTED_ROWS // dependence.counts.rows, FEWEST_FOLDS, MOST_FOLDS)))


def _way(dependence: Dependence) -> Way:
    """Groups are left out whole even where they show no dependence, unless neighbours do."""
    way = dependence.ways[0]
    if way.are_groups or way.design_effect > 1:
        return way
    return dependence.finest_groups or way


def _memory(features: np.ndarray, dependence: Dependence) -> float:
    """ρ / (1 − ρ), the rows after which whitened curves forget each other; or 0 if ρ could be chance."""
    correlation, smoother = 0.0, dependence.smoother
    for name in smoother.blocks.keys() - dependence.local:
        whitener, _, rank = smoother.directions[name]
        scores = (features - features.mean(0)) @ whitener[: features.shape[1]]
        correlation = max(correlation, neighbour_correlation(scores, np.ones(len(scores)), rank))
    return correlation / (1 - correlation)


def _runs(features: np.ndarray, dependence: Dependence, is_sorted: bool) -> tuple[float, float]:
    """How many runs samples may be cut into, which is infinite if their order does not matter; and a memory.

    A fit to few rows can absorb all sign of their dependence, so it is enough that their curves are alike.
    """
    if is_sorted:  # then the curves are alike because the responses are
        return len(features) / dependence.copies / 4 if dependence.copies > 1 else np.inf, 0.0
    way = dependence.ways[0]
    most = (
        len(way.clusters.run_starts(way.length)) if dependence.design_effect > dependence.copies else np.inf
    )
    memory = _memory(features, dependence) if way.clusters.n_serial else 0.0
    return min(most, len(features) / (IN_A_RUN * memory)) if memory else most, memory


def of_rows(frame: ModelFrame, repeats: np.ndarray, dependence: Dependence, is_sorted: bool) -> Folds:
    """Repeats of a measurement share a number in ``repeats``. The rows may be sorted by their response."""
    way = _way(dependence)
    kind, labels = "distinct samples", repeats
    if way.are_groups:
        kind, labels = "groups", grouping(frame.clusters, way.place, dependence.counts.n_groupings)
    _, first_rows, units = np.unique(labels, return_index=True, return_inverse=True)
    n_units, most_runs, memory = len(first_rows), np.inf, 0.0
    kind = "rows" if n_units == len(frame) else kind
    n_folds = _count(dependence, n_units, kind)
    if not way.are_groups:
        most_runs, memory = _runs(frame.features[np.sort(first_rows)], dependence, is_sorted)
    if most_runs == np.inf:
        # Dealt out in the order of their responses, so that every fold is like the whole.
        ranks = np.lexsort([first_rows, frame.response[first_rows]]).argsort()
        return Folds((ranks % n_folds)[units], kind)
    n_folds = min(n_folds, max(int(most_runs), FEWEST_FOLDS))
    n_runs = min(n_folds * (2 if is_sorted else 1), n_units)
    if dependence.local:  # a function of time can be guessed across only a short run
        n_runs = max(n_runs, int(min(most_runs, n_units / 4)) // n_folds * n_folds)
    runs = first_rows.argsort().argsort() * n_runs // n_units
    margin = int(min(IN_A_MARGIN * memory, n_units / n_runs / 2) * len(frame) / n_units)
    return Folds((runs % n_folds)[units], "consecutive rows", margin)


def of_clusters(dependence: Dependence) -> tuple[Folds, Clusters]:
    way = _way(dependence)
    runs = way.clusters.in_runs(way.length)
    kind = "groups" if way.are_groups else "consecutive rows" if runs.n_serial else "rows"
    n_folds, places = _count(dependence, len(runs), kind), np.arange(len(runs))
    # Under a half-life, a stretch of the latest runs would hold most of the weight.
    are_alike = runs.count > 0.75 * len(runs) and not dependence.local
    return Folds(places * n_folds // len(runs) if are_alike else places % n_folds, kind), runs
