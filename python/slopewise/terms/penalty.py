"""The smoothing penalty of one block of coefficients."""

from dataclasses import dataclass

from slopewise.base.limits import number
from slopewise.base.schema import tagged


@tagged("penalty")
@dataclass(frozen=True)
class Penalty:
    """``λ · V · (∫β² + length_scale⁴ ∫β″²)``, added to the sum of squared errors.

    λ is ``strength``. The domain is rescaled to [0, 1], and V is the summed squared distance of the curves
    from their mean, so neither number has a unit. Under other losses, each curve counts in V with the loss's
    curvature at it.
    """

    strength: float
    length_scale: float = 0.1

    def __post_init__(self) -> None:
        number("penalty", self.strength, 0)
        number("the penalty's length_scale", self.length_scale, 0)


Penalties = dict[str, Penalty]
