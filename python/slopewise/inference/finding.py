"""What a test has found in a curve, for when the band cannot show it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from slopewise.base.quantiles import critical_value
from slopewise.base.schema import tagged
from slopewise.inference.intervals import Estimates, Interval
from slopewise.terms.base import Term

CLEAR = 2.5  # standard errors, from which a broad effect is named before any single point
VARYING = 1e-3  # of the curves' variance, which their level must have to be spoken of


@tagged("finding")
@dataclass(frozen=True)
class Finding:
    """The effect of the curve's level, of one of its main shapes, or of the slope at one ``position``.

    A shape is the principal component with this ``number``, one standard deviation of it. It is ``higher``
    in one stretch, and may be ``lower`` in another.
    """

    estimate: float
    error: float
    dof: float
    position: float | None = None
    number: int | None = None
    higher: tuple[float, float] | None = None
    lower: tuple[float, float] | None = None

    @classmethod
    def of(cls, term: Term, tested: Estimates, covariance: np.ndarray) -> Self:
        """From the quantities of a ``test_contrast``: the points, the level, and the shapes' features."""
        grid, scores = term.axis, abs(tested.centre) / tested.error.clip(1e-300)
        assert grid
        level = len(grid.points)
        spectrum, vectors = np.linalg.eigh(covariance)
        scores[level] *= covariance.sum() > VARYING * len(covariance) * spectrum.sum()
        # The level is the easier to say, and is often the first shape too.
        broad = level if scores[level] > 0.9 * scores[level:].max() else level + int(scores[level:].argmax())
        best = broad if scores[broad] > min(CLEAR, scores[:level].max()) else int(scores[:level].argmax())
        centre, error = float(tested.centre[best]), float(tested.error[best])
        if best < level:
            return cls(centre, error, tested.dof, position=float(grid.points[best]))
        if best == level:
            return cls(centre * grid.length, error * grid.length, tested.dof)
        number = len(scores) - best
        (shape,) = term.curves(vectors[None, :, -number]) * (grid.weights > 0)
        sign, size = np.sign(shape[abs(shape).argmax()]), float(np.sqrt(abs(spectrum[-number])))

        def around_peak(values: np.ndarray) -> tuple[float, float] | None:
            stretches = grid.stretches((values > abs(shape).max() / 3).astype(int))
            return max(stretches, key=lambda own: grid.overlap(*own) @ values, default=None)

        higher, lower = around_peak(sign * shape), around_peak(-sign * shape)
        return cls(float(sign) * size * centre, size * error, tested.dof, None, number, higher, lower)

    def interval(self, level: float) -> Interval:
        reach = critical_value((1 - level) / 2, self.dof) * self.error
        return Interval(self.estimate, self.estimate - reach, self.estimate + reach)
