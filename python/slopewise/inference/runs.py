"""What the scores of one way's clusters show: a design effect, and how long runs must be to hold it."""

from typing import NamedTuple

import numpy as np

from slopewise.learners.clusters import Clusters
from slopewise.learners.sums import kish_count

FEWEST_RUNS = 8
TOLERATED = 0.05  # the share of the variance that correlation between neighbouring runs may hide
STRONGEST = 0.97  # correlation that is believed
NOTABLE = 1.5  # a design effect. Unequal noise alone can give less, and penalties hardly feel it.


class Runs(NamedTuple):
    """Runs of ``length`` clusters understate the variance by the factor ``hidden``.

    The ``ratio`` is of that variance to independent rows', and ``is_evident`` if chance would not give it.
    """

    length: int = 1
    hidden: float = 1.0
    ratio: float = 1.0
    is_evident: bool = False

    @property
    def design_effect(self) -> float:
        """Exactly 1 unless dependence is detected, so that the fit is then the same however it was summed."""
        is_notable = self.ratio > (NOTABLE if self.length == 1 else np.sqrt(NOTABLE))
        return self.ratio if self.is_evident and is_notable else 1.0


def hidden_by(correlation: float, length: float) -> float:
    """The factor by which runs of this length understate the variance of an AR(1) series' sum."""
    return 1 / (1 - 2 * correlation * (1 - correlation**length) / (length * (1 - correlation**2)))


def neighbour_correlation(scores: np.ndarray, weights: np.ndarray, rank: float) -> float:
    """Of centred, whitened scores; or 0 if it is within two standard errors of that."""
    total, count = np.vdot(scores, scores), kish_count(weights)
    if len(scores) < FEWEST_RUNS or not total > 0:
        return 0.0
    correlation = np.vdot(scores[1:], scores[:-1]) / total + 1 / count
    return min(float(correlation), STRONGEST) if correlation > 2 / np.sqrt(count * rank) else 0.0


def joining(scores: np.ndarray, clusters: Clusters, rank: float) -> tuple[int, float]:
    """How many serial clusters to join in a run, and the factor by which such runs understate a variance.

    Dependence may die out more slowly than neighbours suggest, so the runs are looked at in their turn.
    """
    n_apart, length, hidden = len(clusters) - clusters.n_serial, 1, 1.0

    def joined(values: np.ndarray, length: int) -> np.ndarray:
        return clusters.summed(values, length)[n_apart:]

    def are_enough(length: int) -> bool:
        weights = joined(clusters.weights, length)
        return len(weights) >= FEWEST_RUNS and kish_count(weights) >= FEWEST_RUNS - 1

    while clusters.n_serial:
        correlation = neighbour_correlation(joined(scores, length), joined(clusters.weights, length), rank)
        if not correlation:
            break
        unit = length
        while hidden_by(correlation, length / unit) > 1 + TOLERATED and are_enough(length + 1):
            length += 1
        hidden = max(hidden_by(correlation, length / unit), 1 + (hidden - 1) * unit / length)
        if length < 2 * unit:
            break
    return length, hidden


def measured(scores: np.ndarray, clusters: Clusters, expected: float, rank: float) -> Runs:
    """From whitened scores, whose squares would add up to ``expected`` if the rows were independent."""
    if not expected > 0 or clusters.count < 2:
        return Runs()
    scores = scores - np.outer(clusters.shares, scores.sum(0))
    length, hidden = joining(scores, clusters, rank)
    runs, shares = clusters.summed(scores, length), clusters.summed(clusters.shares, length)
    squares = np.einsum("ij,ij->i", runs, runs) / (expected * (1 - shares @ shares))
    shown = hidden * squares.sum()
    ratio = shown + max(shown - 1, 0) * (1 / clusters.seen - 1)
    error = np.linalg.norm(squares - shares * squares.sum())
    if clusters.count < 4 * FEWEST_RUNS:  # too few to tell their own spread
        error = min(error, np.sqrt(2 / (clusters.count * rank)))
    is_evident = hidden > 1 or abs(shown - 1) > 3 * error
    return Runs(length, hidden * ratio / shown if shown else 1.0, float(ratio), bool(is_evident))


def _turns(totals: np.ndarray, weights: np.ndarray, n_rows: float) -> float:
    """n (1 - ρ) for an AR(1) series, from von Neumann's ratio of the means of its stretches."""
    means = totals / weights[:, None]
    means -= weights @ means / weights.sum()
    steps, total = np.square(np.diff(means, axis=0)).sum(), np.square(means).sum()
    smoothing = (2 + (len(means) / n_rows) ** 2) / 3  # of steps, by taking means
    return len(means) * steps / (2 * total * smoothing) if total > 0 else np.inf


def wandering_effect(
    features: np.ndarray, residuals: np.ndarray, weights: np.ndarray, n_rows: float
) -> float:
    """The design effect where features and residuals both wander too slowly for any runs to show it; or 1.

    Each has a row of totals for each stretch. Such series turn a few times by their centring alone.
    """
    if len(weights) < 2 * FEWEST_RUNS or kish_count(weights) < len(weights) / 2 or not weights.all():
        return 1.0
    turns = (_turns(features, weights, n_rows) + _turns(residuals, weights, n_rows)) / 2
    return n_rows / max(turns - 3, 1) if turns < min(2.5 * FEWEST_RUNS, len(weights) / 3) else 1.0
