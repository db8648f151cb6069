"""What a fit says of its random intercepts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from slopewise.base.ledger import Page
from slopewise.base.schema import tagged
from slopewise.learners.blocks import Blocks
from slopewise.learners.levels import LevelSums
from slopewise.smoothing.variance import Variance


@tagged("results.random")
@dataclass(frozen=True, eq=False)
class RandomEffects:
    """For the levels with these ``keys``: their intercepts, and their variances given the coefficients.

    Those have a column for each predictor. A new level has the ``variance`` of all. ``gain`` is that of
    ``Variance``.
    """

    keys: np.ndarray
    effects: np.ndarray
    variances: np.ndarray
    variance: float
    dispersion: float
    gain: float
    edf: float

    @cached_property
    def _page(self) -> Page:
        return Page(self.keys, self.effects)

    def spread(self, values: np.ndarray, keys: np.ndarray, default: float) -> np.ndarray:
        """From a row of values for each level, one for each of these keys."""
        found, (has, places) = np.full((len(keys), values.shape[1]), default), self._page.find(keys)
        found[has] = values[places]
        return found

    def at(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.spread(self.effects, keys, 0.0), self.spread(self.variances, keys, self.variance)

    @property
    def test(self) -> tuple[float, float]:
        """Of no variance. The gain is then zero half of the time, and else χ² (Self and Liang, 1987)."""
        return float(np.sqrt(self.gain)), float(special.chdtrc(1, self.gain) / 2) if self.gain else 1.0


class Absorption(NamedTuple):
    """One response's ``blocks``, from which the intercepts of these ``levels`` have been integrated out."""

    blocks: Blocks
    levels: LevelSums
    variance: Variance

    def effects(self, coefficients: np.ndarray, dispersion: float) -> RandomEffects:
        levels, (ratio, gain) = self.levels, self.variance
        effects, variances = (
            levels.pulls(ratio) @ np.r_[-coefficients, 1],
            dispersion * levels.variances(ratio),
        )
        return RandomEffects(
            levels.keys, effects, variances, dispersion / ratio, dispersion or 1.0, gain, levels.edf(ratio)
        )

    def borrowed_variances(self, factor: np.ndarray) -> np.ndarray:
        """What the intercepts' variances gain from errors of the coefficients that have this factor."""
        pulls = self.levels.pulls(self.variance.ratio)[..., :-1]
        return np.einsum("ijk,ijk->ij", np.tensordot(pulls, factor.T @ factor, 1), pulls)

    def leverages(self, keys: np.ndarray, centred: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """Of training rows of these levels, for a unit of weight."""
        ratio, places = self.variance.ratio, np.searchsorted(self.levels.keys, keys)
        totals = self.levels.weights[places, 0] + ratio
        departures = centred - self.levels.sums[places, 0, :-1] / totals[:, None]
        return 1 / totals + np.einsum("ij,ij->i", departures @ inverse, departures)
