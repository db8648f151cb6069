"""The mean residual from cluster to cluster: how much it varies, and whether it drifts or cycles."""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from slopewise.inference.runs import FEWEST_RUNS, joining
from slopewise.learners.clusters import Centre, Clusters

FEWEST_FOR_DRIFT = 24  # blocks
FALSE_ALARM = 1e-3


class Level(NamedTuple):
    """Over ``runs``, the sums of residuals vary ``design_effect`` times as much as independent ones would.

    That figure has ``dof`` degrees of freedom. ``totals`` are each run's sums of the working rows.
    """

    design_effect: float
    dof: float
    totals: np.ndarray

    @classmethod
    def of(cls, clusters: Clusters, centre: Centre, dispersion: float) -> Self:
        residuals = clusters.residual_sums(centre)
        length, hidden = joining(residuals, clusters, 1)
        totals, residuals = clusters.summed(clusters.totals, length), clusters.summed(residuals, length)
        features = totals[:, : len(centre.coefficients)]
        # What the fit leaves of each run's sum; next to nothing, if a covariate has it to itself.
        left = (features[:, 0] - np.einsum("ij,ji->i", features, centre.system.solve(features.T))).clip(0)
        dof = float((left / features[:, 0].clip(1e-300)).sum())
        if dof < 1 or not dispersion > 0:
            return cls(1.0, np.inf, features)
        ratio = hidden * (residuals @ residuals) / (dispersion * left.sum())
        if ratio < 1 + 2 * np.sqrt(2 / dof):
            return cls(1.0, np.inf, features)
        return cls(float(ratio), dof, features)

    def score_root(self, columns: np.ndarray, gram: np.ndarray, n_serial_rows: float) -> np.ndarray:
        """A root of what the runs' levels add to the covariance of the scores of columns with this Gram.

        ``n_serial_rows`` is zero for groups.
        """
        root = linalg.cholesky(gram)
        totals = self.totals[:, columns] / np.sqrt(self.totals[:, :1].clip(1e-300))
        whitened = linalg.solve_triangular(root, totals.T, trans="T")
        # How much of each direction is the same all through a run.
        coherence, directions = np.linalg.eigh(whitened @ whitened.T)
        if n_serial_rows:  # errors drift within a run too, so what is smoother than chance feels all of it
            coherence = np.maximum(coherence, 8 * (coherence - len(totals) / n_serial_rows))
        return np.sqrt((self.design_effect - 1) * coherence.clip(0, 1))[:, None] * directions.T @ root


def long_runs(clusters: Clusters) -> Clusters:
    return clusters.in_runs(max(len(clusters) // FEWEST_RUNS, 1))


def wandering_share(runs: Clusters, centre: Centre) -> float:
    """The share of the residuals' variance that lies between a few long runs."""
    contrast = runs.contrast(centre.coefficients, centre.column)
    between = np.sum(runs.residual_sums(centre) ** 2 / runs.totals[:, 0])
    return float(between / (runs.times(contrast) @ contrast).sum())


def heading_of(runs: Clusters, centre: Centre) -> float:
    """Where a straight trend in the residuals leads, half the stream's length on; 0 if it may be chance."""
    means = runs.residual_sums(centre) / runs.totals[:, 0]
    times = np.cumsum(runs.shares) - (runs.shares + 1) / 2
    slope = runs.shares @ (times * means) / (runs.shares @ times**2)
    left = means - runs.shares @ means - slope * times
    variance = (runs.shares @ left**2) / (runs.shares @ times**2) / max(runs.count - 2, 1)
    return float(slope - 4 * variance / slope) if slope**2 > 4 * variance else 0.0


def period_of(clusters: Clusters, centre: Centre) -> float | None:
    """The residuals' period as a share of the stream: infinite if they drift, and ``None`` if neither."""
    totals = clusters.totals[len(clusters) - clusters.n_serial :]
    if len(totals) < FEWEST_FOR_DRIFT or not (totals[:, 0] > 0).all():
        return None
    residuals = totals @ clusters.contrast(centre.coefficients, centre.column) / np.sqrt(totals[:, 0])
    residuals -= residuals.mean()
    if not (total := residuals @ residuals) > 1e-12 * clusters.row(-1)[:, -1].sum() / len(totals):
        return None
    count, finer = len(residuals), 8
    shares = 2 * abs(np.fft.rfft(residuals, finer * count)) ** 2 / (count * total)
    # Fisher's test of the largest wave, and one of the correlation of neighbours.
    has_wave = 2 * count * max(1 - shares.max(), 0) ** (count / 2 - 1) < FALSE_ALARM
    neighbours = residuals[1:] * residuals[:-1]
    wanders = neighbours.sum() > -special.ndtri(FALSE_ALARM) * np.linalg.norm(neighbours)
    n_turns = shares.argmax() / finer
    if has_wave and n_turns >= 1.75 and (not wanders or shares.max() > 0.35):
        return float(1 / n_turns)
    return np.inf if has_wave or wanders else None
