"""What sampled residual curves say of a new curve's error: at each point, and at its worst."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from slopewise.base.quantiles import next_value_limits
from slopewise.base.schema import tagged
from slopewise.learners.digest import Mixture, thinned

MOST_VALUES = 2_048
BORROWED = 3  # readings that a point takes from its neighbours, if it has none of its own


@tagged("envelope")
@dataclass(frozen=True, eq=False)
class Envelope:
    """The errors' ``variances``; and, once standardised, their quantiles and some curves' maxima.

    Those curves are ``worth`` so many independent ones, had the share ``read`` of their points, and stand for
    ``n_rows``.
    """

    variances: np.ndarray
    quantiles: np.ndarray
    maxima: np.ndarray
    worth: float
    read: float
    n_rows: int

    @classmethod
    def of(cls, residuals: np.ndarray, worth: float, n_rows: int, earlier: Self | None) -> Self:
        """From left-out residuals, with NaN for gaps, of the rows that came after any ``earlier`` ones."""
        if earlier and len(residuals) < 3:
            return earlier
        if len(residuals) < 3:
            raise ValueError(f"prediction intervals need at least 3 rows; the model has {len(residuals)}")
        is_read, squares = ~np.isnan(residuals), np.nan_to_num(residuals) ** 2
        counts, totals = is_read.sum(0), squares.sum(0)
        places, has_readings = np.arange(len(counts)), counts > 0
        means = np.interp(places, places[has_readings], totals[has_readings] / counts[has_readings])
        borrowed = BORROWED * (1 - counts / len(residuals))
        totals, counts = totals + borrowed * ndimage.uniform_filter1d(means, 7), counts + borrowed
        mixture = Mixture(earlier.n_rows / n_rows if earlier else 0.0, n_rows)
        kept = mixture.share * earlier.variances if earlier else 0.0
        floor = 1e-16 * means.max() + 1e-300
        variances = kept + (1 - mixture.share) * totals / counts + floor
        # Each curve is measured against the others, as a new one will be.
        standardised = residuals / np.sqrt(
            kept + (1 - mixture.share) * (totals - squares).clip(0) / (counts - 1) + floor
        )
        maxima, values = np.fmax.reduce(abs(standardised), axis=1), standardised[is_read]
        shares = (np.arange(min(len(values), MOST_VALUES)) + 0.5) / min(len(values), MOST_VALUES)
        quantiles, read = (
            np.quantile(np.sort(thinned(values, 100 * MOST_VALUES, 0)), shares),
            float(is_read.mean()),
        )
        if earlier:
            quantiles = mixture.of_values(earlier.quantiles, quantiles)
            maxima = mixture._replace(capacity=min(n_rows, MOST_VALUES // 2)).of_values(
                earlier.maxima, maxima
            )
            worth, read = worth + earlier.worth, mixture.share * earlier.read + (1 - mixture.share) * read
        return cls(variances, np.sort(quantiles), np.sort(maxima), worth, read, n_rows)

    def merged(self, other: Self) -> Self:
        n_rows = self.n_rows + other.n_rows
        mixture = Mixture(self.n_rows / n_rows, n_rows)
        return type(self)(
            mixture.share * self.variances + (1 - mixture.share) * other.variances,
            mixture.of_values(self.quantiles, other.quantiles),
            mixture.of_values(self.maxima, other.maxima),
            self.worth + other.worth,
            mixture.share * self.read + (1 - mixture.share) * other.read,
            n_rows,
        )

    def multiples(self, level: float, simultaneous: bool) -> tuple[float, float]:
        """Of the standard deviation, below and above. A curve with gaps had fewer chances to stray."""
        if not simultaneous:
            return next_value_limits(self.quantiles, (1 - level) / 2, (1 + level) / 2)
        logs = np.log(self.maxima.clip(1e-9))
        reach = float(np.exp(next_value_limits(logs, 0.5, level**self.read, self.worth)[1]))
        below, above = self.multiples(level, False)
        return min(-reach, below), max(reach, above)
