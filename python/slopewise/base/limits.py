"""The stated limits, and the checks that hold parameters to them."""

import math
from numbers import Integral, Real
from typing import Any, TypeVar

MAX_POINTS = 100_000
MAX_REPLICAS = 10_000
MAX_COEFFICIENTS = 2_048
MAX_RESPONSES = 256
MAX_GROUPINGS = 3
MAX_STATE_BYTES = 2**31
MAX_FILE_BYTES = 2**32
MAX_MAGNITUDE = 1e100
FEWEST_SAVED_ROWS = 10  # that a model file ever sums apart from the others
MAX_COVARIANCE = 10_000  # points
SCATTER = ("auto", "none", "snv", "msc")
REACHES = ("all", "past", "now")
GAPS = ("auto", "model", "interpolate", "zero", "rescale")

_Option = TypeVar("_Option")


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        allowed = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be a whole number {allowed}; got {value!r}")
    return int(value)


def number(name: str, value: Any, low: float, *, inclusive: bool = True) -> float:
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not finite or value < low or (value == low and not inclusive):
        raise ValueError(
            f"{name} must be a number {'of at least' if inclusive else 'above'} {low:g}; got {value!r}"
        )
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.95; got {value!r}")
    return float(value)


def one_of(name: str, value: Any, *options: _Option) -> _Option:
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}; got {value!r}")
    return value


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


UNNAMED = "Unnamed: 0"  # what pandas, and we, call a first column that has no name
