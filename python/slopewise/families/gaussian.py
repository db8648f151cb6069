"""Squared loss."""

from dataclasses import dataclass

import numpy as np

from slopewise.base.schema import tagged
from slopewise.families.base import Family, Tally


@tagged("family.gaussian")
@dataclass(frozen=True)
class Gaussian(Family):
    name = "squared"
    loss = "squared", 0.0
    is_least_squares = True
    has_response_limits = True

    def as_numbers(self, responses: np.ndarray) -> np.ndarray:
        return responses

    def dispersion(self, tally: Tally, n_rows: float, edf: float) -> None:
        return None
