"""The families of responses, a file for each."""

from slopewise.families.base import Family
from slopewise.families.gamma import Gamma
from slopewise.families.gaussian import Gaussian
from slopewise.families.huber import Huber
from slopewise.families.poisson import Poisson

_NAMED: dict[str, Family] = {"squared": Gaussian(), "poisson": Poisson(), "gamma": Gamma(), "huber": Huber()}


def family_of(loss: object) -> Family:
    """The family that a regressor's ``loss`` names or is."""
    if isinstance(loss, str) and loss in _NAMED:
        return _NAMED[loss]
    if isinstance(loss, Family):
        return loss
    raise ValueError(f"loss must be {', '.join(map(repr, _NAMED))} or sw.Quantile(level); got {loss!r}")
