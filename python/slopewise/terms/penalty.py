"""The smoothing penalty of one block of coefficients."""

from dataclasses import dataclass, field

from slopewise.base.limits import number
from slopewise.base.schema import tagged


@tagged("penalty.prior_part")
@dataclass(frozen=True)
class PriorPart:
    """White noise, smoothed and differentiated. It has one size, or many along the curve."""

    weight: float
    derivative: int
    length_scale: float
    sizes: tuple[float, ...] = field(repr=False)

    @property
    def is_plain(self) -> bool:
        return self.derivative == 0 and len(self.sizes) == 1


@tagged("penalty")
@dataclass(frozen=True)
class Penalty:
    """``λ · V · (∫β² + length_scale⁴ ∫β″²)``, added to the sum of squared errors.

    λ is ``strength``. The domain is rescaled to [0, 1], and V is the summed squared distance of the curves
    from their mean, so neither number has a unit. Under other losses, each curve counts in V with the loss's
    curvature at it.

    A penalty that a model chose may carry a ``prior`` that adapts along the curve. It takes the integrals'
    place, and ``strength`` scales it as it would them. The two numbers alone give the best plain penalty.
    """

    strength: float
    length_scale: float = 0.1
    prior: tuple[PriorPart, ...] = ()

    def __post_init__(self) -> None:
        number("penalty", self.strength, 0)
        number("the penalty's length_scale", self.length_scale, 0)
        if not (isinstance(self.prior, tuple) and all(isinstance(part, PriorPart) for part in self.prior)):
            raise ValueError(f"a penalty's prior must come from a model's penalty_; got {self.prior!r}")

    @property
    def plain_weight(self) -> float:
        """The weight that the prior leaves to the plain penalty."""
        return sum(part.weight for part in self.prior if part.is_plain) if self.prior else 1.0


Penalties = dict[str, Penalty]
