"""Newton's method for a loss that the core cannot minimise row by row."""

from collections.abc import Callable

import numpy as np

from slopewise.learners.sums import Sums, least_squares

STEPS = 50
SHRINKS = 12  # of a step that gains nothing, each to a quarter
NEGLIGIBLE = 1e-2  # a gain, in twice the log likelihood. The step that would bring it is taken untried.


def minimised(
    expanded: Callable[[np.ndarray], Sums], coefficients: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """``expanded`` gives the sums at some coefficients, with the loss there in their tally."""

    def objective(at: np.ndarray, sums: Sums) -> float:
        return float(sums.tally.loss + at @ penalty @ at / 2)

    sums = expanded(coefficients)
    for _ in range(STEPS):
        score = sums.cross(0) - (sums.gram + penalty) @ coefficients
        step = least_squares(sums.gram + penalty, score)
        if step @ score < NEGLIGIBLE * (
            sums.family.dispersion(sums.tally, sums.tally.effective_rows, 0) or 1
        ):
            return coefficients + step
        for length in 0.25 ** np.arange(SHRINKS):
            trial = coefficients + length * step
            if objective(trial, own := expanded(trial)) < objective(coefficients, sums):
                coefficients, sums = trial, own
                break
        else:
            break  # the minimum is reached as nearly as rounding allows
    return coefficients
