"""A Cox model's baseline hazard, on a fixed grid of times."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slopewise.base.schema import tagged
from slopewise.data.lifetimes import Lifetimes, stratum_labels
from slopewise.families.cox import RiskSets, outcomes_of

A_DOUBLING = 128  # times of the grid, evenly spaced, from one power of two to the next
_LEAST = -1000  # the power of two below which times are alike
_A_STRATUM = 2**20  # places


def _places(times: np.ndarray) -> np.ndarray:
    """The next of the grid's times. Whole numbers up to 256 are among them."""
    fractions, powers = np.frexp(times.clip(2.0**_LEAST, 1e300))
    return (powers - _LEAST) * A_DOUBLING + np.ceil((2 * fractions - 1) * A_DOUBLING).astype(int)


def _times(places: np.ndarray) -> np.ndarray:
    return np.ldexp(1 + places % A_DOUBLING / A_DOUBLING, places // A_DOUBLING + _LEAST - 1)


@tagged("baseline")
@dataclass(frozen=True, eq=False)
class Baseline:
    """The mean row's cumulative ``hazards``, at the ``places`` of each stratum's grid where they rise."""

    strata: list[str | None]
    places: np.ndarray
    hazards: np.ndarray

    @classmethod
    def of(cls, lifetimes: Lifetimes, predictors: np.ndarray, weights: np.ndarray) -> Self:
        labels, strata = lifetimes.numbered_strata
        places = np.unique((strata * _A_STRATUM + _places(lifetimes.times))[lifetimes.events == 1])
        # The hazard is what is expected of a mean row, of no weight, that is censored at each of these.
        nothing = np.zeros(len(places))
        times = np.r_[lifetimes.times, _times(places % _A_STRATUM)]
        outcomes = outcomes_of(times, np.r_[lifetimes.events, nothing], np.r_[strata, places // _A_STRATUM])
        sets = RiskSets(outcomes, np.r_[predictors, nothing], np.r_[weights, nothing])
        return cls(labels, places, sets.expected[len(weights) :])

    @property
    def times(self) -> np.ndarray:
        """Zero, and those at which any curve falls."""
        return np.r_[0, _times(np.unique(self.places % _A_STRATUM))]

    def _numbers(self, strata: Any, n_rows: int) -> np.ndarray:
        if (strata is None) != (self.strata == [None]):
            raise ValueError("give strata= if the model was fitted with them, and only then")
        if strata is None:
            return np.zeros(1, dtype=int)
        known, labels = (
            {label: number for number, label in enumerate(self.strata)},
            stratum_labels(strata, n_rows),
        )
        if unknown := set(labels) - known.keys():
            raise ValueError(f"the model has no baseline for the stratum {min(unknown, key=str)!r}")
        return np.array([known[label] for label in labels])

    def survival(self, predictors: np.ndarray, times: np.ndarray, strata: Any) -> np.ndarray:
        firsts = self._numbers(strata, len(predictors))[:, None] * _A_STRATUM
        latest = np.searchsorted(self.places, firsts + _places(times), side="right") - 1
        hazards = np.where((latest >= 0) & (self.places[latest] >= firsts), self.hazards[latest], 0)
        return np.exp(-hazards * np.exp(predictors.clip(max=600))[:, None])
