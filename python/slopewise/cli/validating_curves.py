"""What ``validate`` prints where the response is a curve."""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce

import numpy as np

from slopewise.cli.examples import Examples
from slopewise.display import facts
from slopewise.display.summary import Summary, Table
from slopewise.estimators.response import FunctionalResponseRegressor
from slopewise.responses.forecasts import Errors


def _covered(model: FunctionalResponseRegressor, examples: Examples, level: float) -> np.ndarray:
    """How many curves' worth of readings the pointwise limits hold; and how many curves are held whole."""
    observed, counts = np.asarray(examples.y), np.full(2, np.nan)
    with suppress(ValueError):  # too few rows
        limits = (np.moveaxis(model.predict_interval(examples.X, level, own), 2, 0) for own in (False, True))
        at_points, in_whole = ((observed < lower) | (observed > upper) for lower, upper in limits)
        counts[:] = (1 - at_points.mean(1, where=~np.isnan(observed))).sum(), (~in_whole.any(1)).sum()
    return counts


def summary(
    model: FunctionalResponseRegressor,
    batches: Iterable[Examples],
    training: bool,
    level: float,
    heading: str,
) -> Summary:
    parts: list[Errors] = []
    covered, sizes, names = np.zeros(2), [], []
    for examples in batches:
        observed, predicted = np.asarray(examples.y), model.predict(examples.X)
        parts = [
            reduce(Errors.merged, parts, Errors.of(observed, predicted, examples.extras.get("sample_weight")))
        ]
        covered += np.nan if training else _covered(model, examples, level)
        sizes.append(np.sqrt(np.nanmean((observed - predicted) ** 2, axis=1)))
        names.append(examples.names)
    errors, labels, name = np.concatenate(sizes), np.concatenate(names), examples.layout.responses[0]
    scores = model.validate() if training else parts[0].pooled(model._fitted().response.grid.weights)
    found: dict[str, object] = {"curves": len(errors), **facts.figures(scores)}
    if not np.isnan(covered).any():
        found[f"readings within {100 * level:g}% intervals"] = f"{covered[0] / len(errors):.1%}"
        found["whole curves within simultaneous bands"] = f"{covered[1] / len(errors):.1%}"
    column = "training RMSE" if training else "RMSE"
    worst: Table = [
        {heading: labels[row], column: errors[row]}
        for row in np.argsort(-errors, kind="stable")[: facts.N_WORST]
    ]
    return Summary(
        f"{name}, {'cross-validated on its training curves' if training else 'on a test set'}", found, worst
    )
