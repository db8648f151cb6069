"""How unlike the training rows a row is: a Mahalanobis distance, calibrated by leave-one-out."""

from collections.abc import Sequence

import numpy as np

from slopewise.inference import next_value_limits
from slopewise.limits import fraction


class Novelty:
    """Built from the features of some training rows. Each of ``places`` is a term, and counts alike."""

    def __init__(self, features: np.ndarray, places: Sequence[slice]) -> None:
        count = len(features)
        if count < 3:
            raise ValueError(f"novelty needs at least 3 distinct rows; the model has {count}")
        self.mean = features.mean(0)
        centred, scale = features - self.mean, np.ones(features.shape[1])
        for place in places:
            scale[place] = max(
                np.linalg.norm(centred[:, place]), 1e-9 * np.linalg.norm(self.mean[place]), 1e-100
            )
        spectrum, vectors = np.linalg.eigh((centred / scale).T @ (centred / scale))
        # Directions that the rows are too few to measure are all given one small variance.
        floor = 1e-8 + (spectrum[::-1][count // 4].clip(0) if count // 4 < len(spectrum) else 0)
        self.whitener = vectors / np.sqrt(spectrum.clip(0) + floor) / scale[:, None] * np.sqrt(count)
        leverage = 1 / count + self.scores(features) ** 2 / count
        self.left_out = np.sqrt(
            count * (leverage / (1 - leverage).clip(1e-12) - 1 / (count - 1)).clip(1e-300)
        )

    def scores(self, features: np.ndarray) -> np.ndarray:
        return np.linalg.norm((features - self.mean) @ self.whitener, axis=1)

    def threshold(self, level: float) -> float:
        return float(np.exp(next_value_limits(np.log(self.left_out), 0.5, fraction("level", level))[1]))
