"""What a half-life does to weights and counts. Without one, nothing is forgotten."""

import numpy as np

from slopewise.data.frame import ModelFrame


def forgetting_factor(halflife: float | None, n_rows: int = 1) -> float:
    """What is left of a row's weight after so many more rows."""
    return 0.5 ** (n_rows / halflife) if halflife else 1.0


def faded(frame: ModelFrame, halflife: float | None) -> ModelFrame:
    """The rows with the weights that they have once the last of them has arrived."""
    if not halflife:
        return frame
    frame = frame.copy()
    frame.weights[:] *= forgetting_factor(halflife) ** np.arange(len(frame) - 1, -1, -1.0)
    return frame


def longest_run(halflife: float | None) -> float:
    """The rows at which blocks and runs stop growing, or all the live weight would sit in one."""
    return halflife / 8 if halflife else np.inf


def effective_rows(n_rows: int, halflife: float | None) -> float:
    """Kish's effective number among so many rows that fade."""
    if not halflife:
        return n_rows
    rate = np.log(2) / halflife / 2
    return float(np.tanh(rate * n_rows) / np.tanh(rate))


def share_of_first(n_first: int, n_rows: int, halflife: float | None) -> float:
    """The share of all the weight that is in the first of some rows."""
    if not halflife:
        return n_first / n_rows
    oldest = forgetting_factor(halflife, n_rows)
    return (forgetting_factor(halflife, n_rows - n_first) - oldest) / (1 - oldest)
