"""The smoothing penalty of one block of coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from slopewise.base.limits import number
from slopewise.base.schema import tagged

# A surface has one along the curve, and one along its values.
LengthScale: TypeAlias = float | tuple[float, ...]
USUAL_SCALE = 0.1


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
    curvature at it. A nonlinear curve has a pair of length scales: along the curve, and along its values.

    A penalty that a model chose may carry a ``prior`` that adapts along the curve. It takes the integrals'
    place, and ``strength`` scales it as it would them. The two numbers alone give the best plain penalty.
    """

    strength: float
    length_scale: LengthScale = 0.1
    prior: tuple[PriorPart, ...] = ()

    def __post_init__(self) -> None:
        number("penalty", self.strength, 0)
        for scale in self.length_scale if isinstance(self.length_scale, tuple) else [self.length_scale]:
            number("the penalty's length_scale", scale, 0)
        if not (isinstance(self.prior, tuple) and all(isinstance(part, PriorPart) for part in self.prior)):
            raise ValueError(f"a penalty's prior must come from a model's penalty_; got {self.prior!r}")

    @property
    def plain_weight(self) -> float:
        """The weight that the prior leaves to the plain penalty."""
        return sum(part.weight for part in self.prior if part.is_plain) if self.prior else 1.0


Penalties = dict[str, Penalty]


class Smoothness(NamedTuple):
    """The length scales on offer to a penalty block, in each of its ``n_directions``.

    Those ``of_bands`` are undersmoothed: longer ones would hide curvature, and shorter ones only widen the
    band. Of those ``of_tests``, ties go to the first, since near zero the smoother test is too timid.

    A block that ``has_voids`` may have stretches with few rows or none, where its band needs the bias that
    the prior expects. One that ``may_be_local`` could be a function of time. A length scale pays ``price``,
    in −2 log likelihood, for each factor of e by which it is short of the usual one.
    """

    scales: tuple[float, ...] = (0.0, 0.01, 0.03, 0.07, 0.17, 1.0, 10.0)
    of_bands: tuple[float, ...] = (0.3, 0.1)
    of_tests: tuple[float, ...] = (0.1, 0.3)
    n_directions: int = 1
    has_voids: bool = False
    may_be_local: bool = False
    price: float = 0.0

    def prices(self, scales: Sequence[LengthScale]) -> list[float]:
        shortness = (np.log(USUAL_SCALE / np.clip(own, 1e-9, USUAL_SCALE)).sum() for own in scales)
        return [self.price * float(own) for own in shortness] if self.price else [0.0]

    def crossed(self, scales: tuple[float, ...]) -> list[LengthScale]:
        return list(scales) if self.n_directions == 1 else list(product(scales, repeat=self.n_directions))

    def near(self, scale: LengthScale) -> list[LengthScale]:
        """The nearest to this one, and those that are one place from it in one direction."""
        own = scale if isinstance(scale, tuple) else (scale,) * self.n_directions
        places = [int(abs(np.subtract(self.scales, each)).argmin()) for each in own]

        def distance(other: LengthScale) -> int:
            others = other if isinstance(other, tuple) else (other,)
            return sum(abs(self.scales.index(a) - b) for a, b in zip(others, places, strict=True))

        return [other for other in self.crossed(self.scales) if distance(other) <= 1]
