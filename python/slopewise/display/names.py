"""What a model's curves, positions and responses are called in its data."""

from typing import Protocol

import numpy as np

from slopewise.estimators.base import FunctionalEstimator


class Columns(Protocol):
    """The roles of a table's columns."""

    @property
    def responses(self) -> tuple[str, ...]: ...
    @property
    def by(self) -> tuple[str, ...]: ...
    @property
    def along(self) -> str | None: ...
    @property
    def order(self) -> tuple[str, ...]: ...
    @property
    def groups(self) -> list[str]: ...
    @property
    def lags(self) -> dict[str, int]: ...
    @property
    def units(self) -> dict[str, str]: ...


class Provenance(Protocol):
    """What a model that the command line made knows of its tables."""

    @property
    def layout(self) -> Columns: ...

    def account(self) -> list[str]: ...


def source_of(model: FunctionalEstimator) -> Provenance | None:
    return getattr(model, "source_", None)


def response_names(model: FunctionalEstimator) -> list[str]:
    """Of the columns of y. None, if they had no names."""
    source = source_of(model)
    return list(source.layout.responses if source else getattr(model, "response_names_in_", ()))


def outputs(model: FunctionalEstimator) -> list[str]:
    """A short name for each of ``responses_``."""
    names = response_names(model)
    return names if len(names) == len(model.responses_) else list(map(str, model.responses_))


def target(model: FunctionalEstimator, response: object) -> str:
    """What a slope acts on."""
    if hasattr(model, "classes_"):
        label = model.classes_[1] if response is None else response
        return f"the log-odds of {label} against {model.classes_[0]}"
    if model._fitted().family.is_relative:
        return "the log hazard"
    name = "the response" if response is None else f"response {response}"
    if names := response_names(model):
        name = names[0 if response is None else model.responses_.index(response)]
    return f"the logarithm of {name}" if model._fitted().family.has_link else name


def position(model: FunctionalEstimator, term: str) -> tuple[str, str]:
    """A label for a curve's axis, and what to call one unit of it."""
    source = source_of(model)
    if source and term in source.layout.lags:
        return "lag", "lag"
    if source and source.layout.along:
        return source.layout.along, f"unit of {source.layout.along}"
    label = "position along the curve" if term == "curve" else f"position along {term}"
    unit = source and source.layout.units.get(term)
    return (f"{label} ({unit})", unit) if unit else (label, "unit of position")


def round_values(low: float, high: float, most: int = 10) -> np.ndarray:
    """The multiples in this range of 1, 2 or 5 times a power of ten."""
    power = 10 ** np.floor(np.log10(max(high - low, 1e-300) / most))
    step = next(own * power for own in (1, 2, 5, 10) if (high - low) / (own * power) <= most)
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
