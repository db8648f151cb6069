"""The losses, as far as Python needs to know them. Their gradients and curvatures are in the Rust core."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from slopewise.limits import fraction
from slopewise.storage import stored


@stored
@dataclass(frozen=True)
class Quantile:
    """The loss that fits a conditional quantile: ``Quantile(0.9)`` is exceeded one time in ten."""

    level: float

    def __post_init__(self) -> None:
        fraction("the quantile's level τ", self.level)


@stored
@dataclass(frozen=True)
class Loss:
    """``parameter`` is a quantile's level, or the number of classes less one."""

    name: str
    parameter: float = 0.0

    @classmethod
    def of(cls, loss: Any) -> Self:
        if isinstance(loss, Quantile):
            return cls("quantile", float(loss.level))
        if not isinstance(loss, str) or loss not in ("squared", "poisson", "huber"):
            raise ValueError(
                f"loss must be 'squared', 'poisson', 'huber' or sw.Quantile(level); got {loss!r}"
            )
        return cls(loss)

    def __str__(self) -> str:
        return f"{self.parameter:g}-quantile" if self.name == "quantile" else self.name

    @property
    def code(self) -> tuple[str, float]:
        return self.name, self.parameter

    @property
    def is_squared(self) -> bool:
        return self.name == "squared"

    @property
    def has_link(self) -> bool:
        """Whether the predictor is on another scale than y, so that y cannot be shifted."""
        return self.name in ("logistic", "poisson")

    @property
    def outputs(self) -> int:
        """Linear predictors for each response."""
        return int(self.parameter) if self.name == "logistic" else 1

    def mean(self, predictors: np.ndarray) -> np.ndarray:
        """From predictors, of shape (..., outputs), to expected responses or the chance of each class."""
        if self.name == "logistic":
            return special.softmax(np.insert(predictors, 0, 0.0, axis=-1), axis=-1)
        return np.exp(np.minimum(predictors, 700)) if self.name == "poisson" else predictors
