"""A prior that adapts along the curve and across its derivatives, learned from one block's sums.

The slope is white noise, whose size may change along the curve, put through a filter: a smoothed derivative.
A slope made by differentiating is blind to the curves' offsets and tilts. Each derivative is tried with an
even size and with one that is learned, and the six are averaged by their tempered REML scores.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.ndimage import gaussian_filter1d

from slopewise.smoothing.equations import Response
from slopewise.smoothing.reml import Spectra
from slopewise.terms.bases import DemmlerReinsch
from slopewise.terms.penalty import Penalty, PriorPart

DERIVATIVES = (1, 2)
LENGTH_SCALES = (0.0, 0.01, 0.03, 0.1, 0.3)  # of the filters that differentiate
ROUNDS = 4
REACH = 1 / 60  # of the curve: how far neighbouring points share their variance
LEAST_VARIANCE = 1e-3  # of the mean along the curve, so that no stretch is shut out for good
TEMPER = 3  # the learned sizes were fitted to the same rows, so their scores overstate the case
# Prices, in −2 log likelihood. Without them, smooth slopes lose.
LEARNING_PRICE = 25
DERIVATIVE_PRICE = 8
# Derivatives would fit chance wiggles, unless the plain prior gains this much over no slope.
CLEAR, CLEAR_A_ROW = 30, 0.75
NEGLIGIBLE = 0.1  # of the best one's weight in the average; it is taken off every weight
FEWEST_EDF = 4  # a plainer slope has no detail to adapt to
FEWEST_ROWS = 20
MOST_ROWS = 1_000  # for each degree of freedom. With more, the fit errs by under 0.1% of the noise variance.
RANGE = 1e9  # of the prior's variances, which keeps rounding out of its inverse


def _gains(derivative: int, length_scale: float, roughness: np.ndarray) -> np.ndarray:
    """What the filter multiplies each Demmler–Reinsch function by. Roughness is a frequency to the fourth."""
    damping = 1 + (length_scale**4 * roughness) ** (1 + derivative / 2)
    return np.sqrt(roughness.clip(1) ** (derivative / 2) / damping)


def _along(values: np.ndarray, size: int) -> np.ndarray:
    """Values at evenly spaced places, at another number of them."""
    wanted, given = ((np.arange(count) + 0.5) / count for count in (size, len(values)))
    return np.interp(wanted, given, values)


def prior_root(prior: tuple[PriorPart, ...], basis: DemmlerReinsch) -> np.ndarray:
    """The lower triangular root of the prior's covariance, in the Demmler–Reinsch basis."""
    assert basis.local
    rotation, n_slopes = basis.local.rotation, basis.local.n_slopes
    root = np.zeros(rotation.shape)
    for part in prior:
        sizes = part.weight * np.tile(_along(np.array(part.sizes), len(rotation) // n_slopes), n_slopes)
        root += _gains(part.derivative, part.length_scale, basis.roughness)[:, None] * rotation * sizes
    covariance = root @ root.T
    return np.linalg.cholesky(covariance + covariance.diagonal().max() / RANGE * np.eye(len(root)))


class _Candidate(NamedTuple):
    """``variances`` are those of the noise along the curve, or its only one, over the dispersion."""

    derivative: int
    length_scale: float
    variances: np.ndarray
    score: float


class _Search:
    def __init__(self, spectra: Spectra, basis: DemmlerReinsch, response: Response) -> None:
        assert basis.local
        self.spectra, self.response, self.roughness, self.local = (
            spectra,
            response,
            basis.roughness,
            basis.local,
        )
        self.whitened = spectra.whitened(response.cross)

    def even(self, derivative: int, scales: tuple[float, ...]) -> _Candidate:
        variances = np.array([_gains(derivative, scale, self.roughness) ** 2 for scale in scales])
        row, strength, score = self.spectra.tuned(self.spectra.root, variances, self.response)
        price = DERIVATIVE_PRICE * (derivative > 0)
        return _Candidate(derivative, scales[row], np.array([1 / strength]), score + price)

    def _pooled(self, values: np.ndarray) -> np.ndarray:
        """Over neighbouring places, and over the slopes of all classes."""
        by_place = values.reshape(self.local.n_slopes, -1).sum(0)
        mode = "wrap" if self.local.periodic else "reflect"
        return np.tile(gaussian_filter1d(by_place, REACH * len(by_place), mode=mode), self.local.n_slopes)

    def _updated(self, root: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The noise's squared size, over the root of the degrees of freedom that were spent on it.

        MacKay's update takes no root. With it, stretches that hold only chance fade in fewer rounds.
        """
        marginal = (root.T * variances) @ root + np.eye(root.shape[1])
        factor = linalg.lapack.dpotrf(marginal, lower=True)[0]
        solved = linalg.lapack.dtrtrs(factor, np.column_stack([root.T, self.whitened]), lower=True)[0]
        noise = variances * (solved[:, -1] @ solved[:, :-1])
        spent = variances * np.einsum("ij,ij->j", solved[:, :-1], solved[:, :-1])
        sizes = self._pooled(noise**2) / np.sqrt(self._pooled(spent).clip(1e-300))
        return sizes / (sizes.mean() or 1) + LEAST_VARIANCE

    def learned(self, even: _Candidate, to_beat: float) -> _Candidate | None:
        """It is given up once even its latest gain, kept up in every round, would leave it short."""
        gains = _gains(even.derivative, even.length_scale, self.roughness)
        root = self.local.rotation.T @ (gains[:, None] * self.spectra.root)
        price = LEARNING_PRICE + DERIVATIVE_PRICE * (even.derivative > 0)
        variances, score = even.variances.repeat(len(root)), even.score + LEARNING_PRICE
        for rounds_left in reversed(range(ROUNDS)):
            variances = self._updated(root, variances)
            tuned = self.spectra.tuned(root, variances[None], self.response)
            gain, score = score - (tuned.score + price), tuned.score + price
            variances /= tuned.strength
            if score - rounds_left * max(gain, 0) > to_beat:
                return None
        return even._replace(variances=variances[: len(root) // self.local.n_slopes], score=score)

    def candidates(self, length_scale: float) -> list[_Candidate]:
        """The plain prior has this length scale."""
        evens = [self.even(0, (length_scale,))]
        gain = self.spectra.null_score(self.response) - evens[0].score
        if gain > max(CLEAR, CLEAR_A_ROW * self.response.n_rows):
            evens += [self.even(derivative, LENGTH_SCALES) for derivative in DERIVATIVES]
        found = list(evens)
        for even in sorted(evens, key=lambda own: round(own.score, 3)):
            to_beat = min(own.score for own in found) - 2 * TEMPER * np.log(NEGLIGIBLE)
            if learned := self.learned(even, to_beat):
                found.append(learned)
        return found


def can_matter(edf: float, n_rows: float) -> bool:
    """Whether to adapt a prior under which a slope has these degrees of freedom."""
    return edf >= FEWEST_EDF and FEWEST_ROWS <= n_rows <= MOST_ROWS * edf


def adapted(penalty: Penalty, spectra: Spectra, basis: DemmlerReinsch, response: Response) -> Penalty:
    """The plain ``penalty`` that REML chose, with a prior that adapts, unless that is the plain one again."""
    assert not isinstance(penalty.length_scale, tuple)
    candidates = _Search(spectra, basis, response).candidates(penalty.length_scale)
    scores = np.array([own.score for own in candidates])
    weights = (np.exp((scores.min() - scores) / (2 * TEMPER)) - NEGLIGIBLE).clip(0)
    if weights[1:].sum() < NEGLIGIBLE * weights[0]:
        return penalty

    def prior(factor: float) -> tuple[PriorPart, ...]:
        return tuple(
            PriorPart(
                weight, own.derivative, own.length_scale, tuple(np.sqrt(factor * own.variances).tolist())
            )
            for own, weight in zip(candidates, (weights / weights.sum()).tolist(), strict=True)
            if weight
        )

    root = prior_root(prior(1), basis).T @ spectra.root
    tuned = spectra.tuned(root, np.ones((1, len(root))), response)
    return replace(penalty, prior=prior(penalty.strength / tuned.strength))
