"""Each block's prior along its own axis and along the response, by marginal likelihood."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from slopewise.learners.stand_ins import triangular_root
from slopewise.responses.equations import SLIGHT, octaves
from slopewise.smoothing.reml import PLAUSIBLE, UNDERSMOOTH, prior_weights
from slopewise.terms.penalty import LengthScale

ALONG = (0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0)  # length scales along the response
ALONG_BANDS = (0.1, 0.03, 0.01)
STEP = 0.1  # in log₁₀, of the tables below
GAINS = np.arange(-4, 14, STEP)  # the prior's variance over the noise's, where the rows tell most
SHARES = np.arange(-20, 2 * STEP, STEP)  # of that, elsewhere
OUTSTANDING = 1e-5  # the probability of a score that is no noise
LARGEST = 1e12  # ridge


@cache
def _tables() -> tuple[np.ndarray, np.ndarray]:
    """For each share and each gain: the logarithm of a score's variance, and its inverse."""
    ratios = 10 ** np.add.outer(SHARES, GAINS)
    return np.log1p(ratios), 1 / (1 + ratios)


def _first(are_chosen: np.ndarray) -> tuple[int, ...]:
    return tuple(np.argwhere(are_chosen)[0].tolist())


class Evidence(NamedTuple):
    """What the rows say of a block's coefficients in some ``modes``, with the other blocks integrated out."""

    modes: slice
    gram: np.ndarray
    cross: np.ndarray

    def whitened(self, spread: np.ndarray) -> Self:
        """The same at unit noise, if ``cross`` has this covariance and not one like ``gram``."""
        root, pivots = triangular_root(spread, 1e4 * np.maximum(spread.diagonal(), 1e-6 * spread.max()))
        told = linalg.solve_triangular(root[:, pivots], np.hstack([self.gram, self.cross])[pivots], trans="T")
        rows, responses = np.split(told, [len(self.gram)], axis=1)
        return self._replace(gram=rows.T @ rows, cross=rows.T @ responses)


class Prior(NamedTuple):
    """The ``variances`` of a block's coefficients, for each direction and mode; and their length scales."""

    variances: np.ndarray
    across: LengthScale
    along: float
    score: float = 0.0

    def ridge(self, noise: np.ndarray, size: float = 1.0) -> np.ndarray:
        """For a Gram matrix of about this trace."""
        ratios = self.variances / noise.clip(1e-300)
        return 1 / ratios.clip(1 / LARGEST / size, 1 / SLIGHT / size)


class Menu:
    """The scores of a block's priors. ``noise`` is each mode's, and each has this ``roughness`` along.

    With its Gram matrix diagonalised, a block's scores are independent normals. So they are only counted, by
    how much each tells, and all variances of the prior are scored by one product with a table.
    """

    def __init__(
        self, evidence: list[Evidence], noise: np.ndarray, across: np.ndarray, along: np.ndarray
    ) -> None:
        self.evidence, self.noise, self.across, self.along = evidence, noise, across, along
        self._spectra: dict[LengthScale, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def by_octave(self) -> list["Menu"]:
        menus = []
        for place, modes in enumerate(octaves(len(self.noise))):
            own = self.evidence[place] if len(self.evidence) > 1 else self.evidence[0]
            evidence = Evidence(
                slice(None), own.gram, own.cross if len(self.evidence) > 1 else own.cross[:, modes]
            )
            menus.append(Menu([evidence], self.noise[modes], self.across, self.along[modes]))
            for scale, (information, squares) in self._spectra.items():
                menus[-1]._spectra[scale] = information[:, modes], squares[:, modes]
        return menus

    @property
    def at_unit_noise(self) -> "Menu":
        return Menu(self.evidence, np.ones(len(self.noise)), self.across, self.along)

    def _spectrum(self, scale: LengthScale) -> tuple[np.ndarray, np.ndarray]:
        """For each eigenvector and mode: log₁₀ of its information, and its squared standardised score."""
        if scale not in self._spectra:
            root = prior_weights(scale, self.across) ** -0.5
            information, squares = np.empty((2, len(root), len(self.noise)))
            for modes, gram, cross in self.evidence:
                spectrum, vectors = np.linalg.eigh(gram * root * root[:, None])
                is_told = spectrum > 1e-13 * spectrum[-1] + 1e-200
                information[:, modes] = np.where(is_told, spectrum, 1e-200)[:, None]
                squares[:, modes] = is_told[:, None] * (vectors.T * root @ cross) ** 2 / information[:, modes]
            self._spectra[scale] = np.log10(information) - np.log10(self.noise), squares / self.noise
        return self._spectra[scale]

    def _scored(
        self, scale: LengthScale, alongs: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each length scale along and each gain: −2 log likelihood, the edf, and the prior's variance."""
        information, squares = self._spectrum(scale)
        shapes = np.log10([prior_weights(own, self.along) for own in alongs])
        told = (information - shapes[:, None]).reshape(len(alongs), -1)
        most = told.max(1, keepdims=True)
        places = ((told - most - SHARES[0]) / STEP).clip(0)
        below = places.astype(int)
        above, size = places - below, len(SHARES) * len(alongs)
        below += len(SHARES) * np.arange(len(alongs))[:, None]

        def counted(weights: np.ndarray | float) -> np.ndarray:
            totals = np.bincount(below.ravel(), (weights * (1 - above)).ravel(), size)
            totals += np.bincount(below.ravel() + 1, (weights * above).ravel(), size)
            return totals.reshape(len(alongs), -1)

        (logs, inverses), counts = _tables(), counted(1.0)
        scores = counts @ logs + counted(squares.ravel()) @ inverses - squares.sum()
        return scores, told.shape[1] - counts @ inverses, 10 ** (GAINS - most)

    def _prior(self, variance: float, across: LengthScale, along: float) -> Prior:
        weights = np.outer(prior_weights(across, self.across), prior_weights(along, self.along))
        return Prior(variance / weights, across, along)

    def best(self, scales: Sequence[LengthScale], prices: Sequence[float], alongs: Sequence[float]) -> Prior:
        scores, _, variances = np.swapaxes([self._scored(scale, alongs) for scale in scales], 0, 1)
        scores += np.reshape(prices, (-1, 1, 1))
        # Near-ties go to the first, so that they fall the same way however the data was summed.
        place = _first(scores <= scores.min() + 1e-3)
        return self._prior(variances[place], scales[place[0]], alongs[place[1]])._replace(score=scores[place])

    def undersmoothed(self, scales: Sequence[LengthScale], alongs: Sequence[float]) -> Prior:
        """Ten times as wide as the widest that is plausible. The first scales are preferred."""
        scores, _, variances = np.swapaxes([self._scored(scale, alongs) for scale in scales], 0, 1)
        least = scores.min(2)
        place = _first(least <= least.min() + PLAUSIBLE / 2)
        widest = variances[place][scores[place] <= least[place] + PLAUSIBLE].max() / UNDERSMOOTH
        return self._prior(widest, scales[place[0]], alongs[place[1]])

    def with_spikes(self, prior: Prior) -> Prior:
        """Wide enough, too, for any one mode that stands far out from the noise."""
        information, squares = self._spectrum(0.0)
        totals, count = squares.sum(0), len(squares)
        shown = (totals > special.chdtri(count, OUTSTANDING)) * totals / (10**information).sum(0).clip(1e-300)
        return prior._replace(variances=np.maximum(prior.variances, shown))

    def with_added(self, prior: Prior, n_added: int, factor: float) -> Prior:
        """The last modes live where knots were added for a sharp effect. They get its variance, or more."""
        if not n_added:
            return prior
        information, squares = (own[:, -n_added:] for own in self._spectrum(0.0))
        variances = prior.variances.copy()
        shown = (squares.sum() - squares.size) / (10**information).sum().clip(1e-300)
        variances[:, -n_added:] = np.maximum(variances[:, -n_added:], factor * shown)
        return prior._replace(variances=variances)

    def with_edf(self, across: LengthScale, along: float, fewest: float) -> Prior:
        """The narrowest under which the fit has so many effective degrees of freedom."""
        _, (edf,), (variances,) = self._scored(across, [along])
        return self._prior(variances[np.argmax(edf >= min(fewest, 0.9 * edf[-1]))], across, along)
