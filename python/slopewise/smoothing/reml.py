"""Scores one block's penalties by restricted maximum likelihood, from one reduction for each length scale."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from slopewise import _core
from slopewise.smoothing.equations import Response
from slopewise.terms.penalty import LengthScale

LAMBDAS = 10.0 ** np.linspace(-14, 4, 181)
# Scores are on the scale of −2 log likelihood.
PLAUSIBLE = 3.841  # the 95% point of χ²₁
CAUTION = 1.4  # generalised cross-validation's price for a degree of freedom, raised against overfitting
UNDERSMOOTH = 0.1


def prior_weights(length_scale: LengthScale, roughness: np.ndarray) -> np.ndarray:
    """Each Demmler–Reinsch function's penalty at λ = 1. The cap keeps rounding out of its matrix."""
    each = np.reshape(length_scale, (-1, 1)) ** 4 * roughness
    return 1 + np.minimum(each.sum(0), 1e10)


def _lowest(scores: np.ndarray) -> tuple[int, int]:
    """Near-ties go to the first, so that they fall the same way however the data was summed."""
    return divmod(int(np.argmax(scores <= scores.min() + 1e-3)), scores.shape[1])


class Tuned(NamedTuple):
    """The ``row`` of some priors that has the best score, at its best λ."""

    row: int
    strength: float
    score: float


class Spectra:
    """A Gram matrix of trace one or less, in a Demmler–Reinsch basis. Its rank sets its cost."""

    def __init__(self, gram: np.ndarray, roughness: np.ndarray, threads: int) -> None:
        factor, pivots, self.rank, _ = linalg.lapack.dpstrf(gram, tol=1e-15, lower=True)
        self._pivots, self.root = pivots[: self.rank] - 1, np.empty((len(gram), self.rank))
        self.root[pivots - 1] = np.tril(factor[:, : self.rank])
        self.roughness, self.threads = roughness, threads
        self._known: dict[LengthScale, np.ndarray] = {}

    def _forms(self, scales: Sequence[LengthScale]) -> list[np.ndarray]:
        """The tridiagonal forms of rust/core/src/smoothing/ridges.rs, which serve every response."""
        if not self.rank:
            return [np.empty(0)] * len(scales)
        if new := [scale for scale in dict.fromkeys(scales) if scale not in self._known]:
            weights = np.array([prior_weights(scale, self.roughness) for scale in new])
            self._known.update(zip(new, _core.ridge_forms(self.root, weights, self.threads), strict=True))
        return [self._known[scale] for scale in scales]

    def _eigenvalue(self, form: np.ndarray, place: int) -> float:
        """The largest is in place 1."""
        diagonal = form[:: self.rank + 1][: self.rank]
        below = form[1 :: self.rank + 1][: self.rank - 1]
        spectrum = linalg.lapack.dsterf(diagonal, below)[0] if len(below) else diagonal
        return float(spectrum[-place])

    def whitened(self, cross: np.ndarray) -> np.ndarray:
        """The response of ``rank`` rows whose features are the columns of ``root``."""
        return linalg.lapack.dtrtrs(self.root[self._pivots], cross[self._pivots], lower=True)[0]

    def _scores(self, forms: list[np.ndarray], response: Response) -> tuple[np.ndarray, np.ndarray]:
        """The REML score and the effective degrees of freedom, with a row a form and a column a λ."""
        cross, total, count, dispersion, _ = response
        if not self.rank:
            return -np.tile(LAMBDAS, (len(forms), 1)), np.zeros((len(forms), len(LAMBDAS)))
        whitened = self.whitened(cross)
        sums = _core.ridge_sums(forms, whitened, LAMBDAS)
        scores, shrinkage, penalised, residual = sums.swapaxes(0, 1)
        edf = self.rank - shrinkage
        if self.rank >= count:
            # The fit can interpolate, and once it does the score is flat but for rounding.
            least = np.array([[1e-3 * self._eigenvalue(form, int(count))] for form in forms])
            scores[:, :-1][LAMBDAS[:-1] < least] = np.inf
        if dispersion is None:
            unexplained = total - whitened @ whitened
            scores += count * np.log(np.maximum(unexplained + penalised, 1e-13 * total))
            spare = (1 - CAUTION * edf / count).clip(1e-100)
            errors = count * np.log(np.maximum((unexplained + residual) / total, 1e-13) / spare**2)
        else:
            scores += penalised / dispersion
            errors = residual / dispersion + 2 * CAUTION * edf
            scores[:, :-1][edf[:, :-1] > count / 2] = np.inf  # the loss's expansion does not reach so far
        # Where the prior suits the slope badly, as in unmixing spectra, REML smooths too much. Fits
        # whose cross-validated squared error is a tenth worse than a less smoothed one's are ruled out.
        errors[np.isinf(scores)] = np.inf
        best = _lowest(errors)
        scores[(errors > errors[best] + max(6, count / 10)) & (edf < edf[best])] = np.inf
        return scores, edf

    def best(
        self, scales: Sequence[LengthScale], response: Response, prices: Sequence[float] = (0.0,)
    ) -> tuple[float, LengthScale]:
        """λ and the length scale with the best score, once each has paid its price."""
        row, column = _lowest(self._scores(self._forms(scales), response)[0] + np.array(prices)[:, None])
        return float(LAMBDAS[column]), scales[row]

    def tuned(self, root: np.ndarray, variances: np.ndarray, response: Response) -> Tuned:
        """For ``root`` in other coordinates, among priors that each give those a row of ``variances``."""
        traces = variances @ np.einsum("ij,ij->i", root, root)
        forms = _core.ridge_forms(root, traces[:, None] / variances, self.threads)
        scores = self._scores(forms, response)[0]
        row, column = _lowest(scores)
        return Tuned(row, float(LAMBDAS[column] * traces[row]), float(scores[row, column]))

    def null_score(self, response: Response) -> float:
        """With no slope at all."""
        if response.known_dispersion:
            return float(np.square(self.whitened(response.cross)).sum() / response.known_dispersion)
        return float(response.n_rows * np.log(response.total))

    def undersmoothed(
        self, scales: Sequence[LengthScale], response: Response, wary: bool, share: float
    ) -> tuple[float, LengthScale]:
        """A share of the least λ that REML finds plausible, and its length scale."""
        scores, edf = self._scores(self._forms(scales), response)
        row = _lowest(scores)[0]
        weakest = share * LAMBDAS[scores[row] <= scores[row].min() + PLAUSIBLE].min()
        if not wary:
            return float(weakest), scales[row]
        # A few rows can miss even a large slope with a few waves in it. Their band must leave room for one.
        fewest = min(9 / (1 + response.n_rows / 2000), response.n_rows / 4, 0.8 * edf[row, 0])
        return float(min(weakest, LAMBDAS[edf[row] >= fewest].max())), scales[row]
