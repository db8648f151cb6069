"""A curve's preprocessing as users ask for it, and the options among which ``"auto"`` chooses."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from slopewise.base.limits import SCATTER, one_of
from slopewise.data.preprocessing import (
    CurveTransformer,
    MultiplicativeScatterCorrection,
    StandardNormalVariate,
)

# A name, "auto" or "msc", stands for a step that the first rows are to settle.
Steps = tuple[CurveTransformer | str, ...]
LEAST_GAIN = 0.1  # on the mean curve, by which a scatter correction may divide


def _checked(step: Any) -> Iterator[CurveTransformer | str]:
    if isinstance(step, MultiplicativeScatterCorrection) and step.reference is None:
        yield MultiplicativeScatterCorrection(step.mean_) if hasattr(step, "mean_") else "msc"
    elif hasattr(step, "apply"):
        yield step
    elif not isinstance(step, str):
        raise ValueError(f"preprocess must hold slopewise's own transformers; got {step!r}")
    elif one_of("preprocess", step, *SCATTER) != "none":
        yield StandardNormalVariate() if step == "snv" else step


def steps_of(preprocess: Any) -> Steps:
    given = preprocess if isinstance(preprocess, list | tuple) else [] if preprocess is None else [preprocess]
    steps = tuple(own for step in given for own in _checked(step))
    if any(isinstance(step, str) for step in steps[1:]):
        raise ValueError("in preprocess, 'auto' or a scatter correction with no reference must come first")
    return steps


def options(steps: Steps, curves: np.ndarray, grid: np.ndarray) -> Iterator[Steps]:
    """What unsettled steps may become, for these training curves. The simplest comes first."""
    name, rest = steps[0], steps[1:]
    correction = MultiplicativeScatterCorrection(curves.mean(0))
    if name == "msc":
        yield correction, *rest
        return
    yield rest
    if len(grid) > 2:
        yield StandardNormalVariate(), *rest
        yield StandardNormalVariate(power=0.5), *rest
        # Curves that are unlike their mean are not spectra, and later ones would be blown up.
        are_alike = curves.mean(0).var() > curves.var(1).mean() / 2
        if are_alike and correction.gains(curves, grid).min() > LEAST_GAIN:
            yield correction, *rest


def identity(step: CurveTransformer | str) -> object:
    if isinstance(step, str):
        return step
    return type(step), {name: np.asarray(value).tolist() for name, value in step.get_params().items()}
