"""What sampled residuals say of a new response's error, and of how its size follows the features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slopewise.base.schema import tagged
from slopewise.learners.noise_scale import NoiseScale, bent
from slopewise.smoothing.equations import Response
from slopewise.smoothing.reml import Spectra

FEWEST = 40  # residuals, from which their size is modelled
N_COMPONENTS = 2  # principal ones, along which the size may bend, as it may along the prediction
N_LINEAR = 40  # principal components, in which its logarithm is linear; but one for five rows at most
EVIDENT = 8.0  # the gain on left-out rows, in twice the log likelihood
ECHO = 0.3  # a correlation
STEPS = 6


@tagged("noise")
@dataclass(frozen=True, eq=False)
class Noise:
    """The family's summary of sampled residuals, in units of their ``scale`` if that is not even.

    They are ``worth`` so many independent ones. Leverages are to be multiplied by ``design_effect``.
    Later rows have a level of their own, whose variance is ``drift`` times that of the values. These
    were multiplied by ``optimism``, for penalties that were chosen on the same rows.
    """

    values: np.ndarray
    scale: NoiseScale | None = None
    worth: float = np.inf
    design_effect: float = 1.0
    drift: float = 0.0
    optimism: float = 1.0

    def variances(self, features: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        """Of new rows' errors, to which their gaps add the variance ``unknown``, over that of the values."""
        own = self.scale.at(features) ** 2 if self.scale else 1.0
        # Squares of the values would follow a few outliers, which limits do not.
        usual = (
            np.ptp(np.quantile(self.values, [0.025, 0.975])) / 3.92
            if unknown.any() and len(self.values)
            else 1
        )
        return own + self.drift + unknown / max(usual**2, 1e-300)


def _principal_loadings(centred: np.ndarray, places: Sequence[slice]) -> np.ndarray:
    """Each of ``places`` is a term, and counts alike. The scores' variances add up to about one."""
    covariance, scale = centred.T @ centred / len(centred), np.full(centred.shape[1], np.inf)
    for place in places:
        scale[place] = np.sqrt(len(places) * covariance.diagonal()[place].sum()) or np.inf
    spectrum, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    leading = np.flatnonzero(spectrum > 1e-9)[::-1][: min(N_LINEAR, len(centred) // 5)]
    return vectors[:, leading] / scale[:, None]


def _log_sizes(columns: np.ndarray, sizes: np.ndarray, worth: float) -> tuple[np.ndarray, np.ndarray] | None:
    """A gamma regression on centred columns, with a ridge: its coefficients, intercept first, and its
    left-out values. ``None`` unless it is clearly better than a constant.
    """
    gram, count = columns.T @ columns, len(sizes)
    total, fitted = np.trace(gram), np.zeros(count)
    spectra = Spectra(gram / total, np.zeros(len(gram)), 1)
    for _ in range(STEPS):
        working = fitted + (sizes * np.exp(-fitted)).clip(max=6) - 1
        centred = working - working.mean()
        response = Response(centred @ columns / np.sqrt(total), centred @ centred, worth, None)
        inverse = np.linalg.inv(gram + spectra.best([0.0], response)[0] * total * np.eye(len(gram)))
        coefficients = inverse @ (centred @ columns)
        fitted = working.mean() + columns @ coefficients
        leverages = np.einsum("ij,ij->i", columns @ inverse, columns) + 1 / count
        left_out = working - (working - fitted) / (1 - leverages).clip(0.05)
        # Among dependent rows, leaving one out leaves its like in.
        # So the gain must not rest on one sample, or an outlier's scans would excuse each other.
        gains = np.sort(centred**2 - (working - left_out) ** 2)[: count - round(count / worth)]
        gain = worth * gains.sum() / (centred @ centred)
        if gain - 2 * leverages.sum() * (1 - worth / count) < EVIDENT:
            return None
    return np.r_[working.mean(), coefficients], left_out


def scaled(
    features: np.ndarray, places: Sequence[slice], slopes: np.ndarray, residuals: np.ndarray, worth: float
) -> tuple[NoiseScale | None, np.ndarray]:
    """How the size of left-out residuals follows the features, if it clearly does; and them over it.

    Predictions are ``features @ slopes``, but for a constant, and the rows are ``worth`` so many.
    """
    usual = np.minimum(abs(residuals), np.quantile(abs(residuals), 0.9)).mean() if len(residuals) else 0
    if worth < FEWEST or not usual > 0:
        return None, residuals
    mean = features.mean(0)
    centred = features - mean
    principal = _principal_loadings(centred, places)
    # A prediction that echoes its own row's residual would seem to tell that residual's size.
    predictions, errors = centred @ slopes, residuals - residuals.mean()
    echoes = abs(predictions @ errors) > ECHO * np.linalg.norm(predictions) * np.linalg.norm(errors)
    curved = np.column_stack([slopes * (not echoes), principal[:, :N_COMPONENTS]])
    spreads = (centred @ curved).std(0)
    if not (curved := curved[:, spreads > 0] / spreads[spreads > 0]).size:
        return None, residuals
    linear, bends = np.column_stack([principal, curved[:, 0] / 2]), bent(centred @ curved) / 2
    found = _log_sizes(
        np.column_stack([centred @ linear, bends - bends.mean(0)]), abs(residuals) / usual, worth
    )
    if not found:
        return None, residuals
    coefficients, left_out = found
    intercept, of_linear, of_bends = np.split(coefficients, [1, 1 + linear.shape[1]])
    loadings = np.column_stack([linear @ of_linear, curved])
    offsets = -mean @ loadings
    offsets[0] += intercept[0] - bends.mean(0) @ of_bends
    low, high = np.quantile(left_out, [0.005, 0.995])
    limits = float(low - 0.2), float(high + 0.5)
    return NoiseScale(loadings, offsets, of_bends / 2, limits), residuals / np.exp(left_out.clip(*limits))
