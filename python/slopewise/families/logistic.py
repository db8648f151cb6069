"""Two or more classes, with a predictor for the log-odds of each against the first."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from sklearn.metrics import roc_auc_score

from slopewise.base.schema import tagged
from slopewise.families.base import Family, Forecast, Scales, Tally
from slopewise.families.expansion import Loss
from slopewise.families.scores import Validation

FEWEST_TO_STREAM = 20  # rows of each class, before one-pass steps start


@tagged("family.logistic")
@dataclass(frozen=True)
class Logistic(Family):
    """A response is the number of its class, from 0."""

    n_classes: int

    name = "logistic"
    has_link = True
    can_separate = True
    resists_outliers = True
    has_additive_noise = False
    ratio_name = "odds ratio"

    @property
    def loss(self) -> Loss:
        return "logistic", float(self.n_predictors)

    @property
    def n_predictors(self) -> int:
        return self.n_classes - 1

    def _counts(self, responses: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(responses.ravel().astype(int), weights, self.n_classes)

    def is_sorted_by_class(self, responses: np.ndarray) -> bool:
        changes = np.count_nonzero(np.diff(responses, axis=0))
        return bool(changes < len(np.unique(responses)))

    def is_varied(self, responses: np.ndarray) -> bool:
        return bool(self._counts(responses).min() >= FEWEST_TO_STREAM)

    def check_for_intervals(self, responses: np.ndarray) -> None:
        if (rarest := self._counts(responses).min()) < 2:
            raise ValueError(f"intervals need at least 2 rows of every class; one class has {rarest}")

    def mean(self, predictors: np.ndarray) -> np.ndarray:
        """The probability of each class."""
        return special.softmax(np.insert(predictors, 0, 0.0, axis=-1), axis=-1)

    def scales(self, estimates: np.ndarray, centres: np.ndarray) -> Scales:
        """Each class's log-odds against all the others, expanded to first order at the centre."""
        is_other = 1 - np.eye(self.n_classes)
        fitted, around = (self.mean(predictors).clip(1e-300) for predictors in (estimates, centres))
        others = around[:, None] * is_other
        gradients = np.eye(self.n_classes) - others / others.sum(2, keepdims=True)
        estimates, centres = (np.log(own / (own @ is_other)) for own in (fitted, around))
        return Scales(estimates, centres, gradients[..., 1:])

    def mean_from_scale(self, values: np.ndarray) -> np.ndarray:
        return special.expit(values)

    def as_numbers(self, responses: np.ndarray) -> np.ndarray:
        return (responses == np.arange(1, self.n_classes)).astype(float)

    def intercepts(self, residuals: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        shares = self._counts(residuals, weights)
        shares += 1e-6 * shares.sum()
        return np.log(shares[1:] / shares[0])

    def dispersion(self, tally: Tally, n_rows: float, edf: float) -> float:
        """One, in units of the rows' weights."""
        return tally.weight / n_rows

    def derivatives(self, responses: np.ndarray, predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = self.mean(predictors)[:, 1:]
        curvatures = means[:, None] * (np.eye(self.n_predictors) - means[..., None])
        return self.as_numbers(responses[:, None]) - means, curvatures

    def _of_own_class(self, responses: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        return self.mean(predictors)[np.arange(len(responses)), responses.astype(int)]

    def residuals(self, responses: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        """One less the probability of the row's own class; negative for the first of just two classes."""
        signs = 2 * responses - 1 if self.n_classes == 2 else 1
        return signs * (1 - self._of_own_class(responses, predictors))

    def scores(
        self, responses: np.ndarray, predictors: np.ndarray, weights: np.ndarray, levels: np.ndarray
    ) -> Validation:
        shares, present = weights / weights.sum(), np.unique(responses).astype(int)
        deviance = -2 * shares @ np.log(self._of_own_class(responses, predictors).clip(1e-15))
        accuracy = shares @ (self.mean(predictors).argmax(1) == responses)
        if len(present) < 2:
            return Validation(deviance=float(deviance), accuracy=float(accuracy))
        # A fold with more of a class leaves less of it to learn from, which alone would rank its rows last.
        ranked = special.log_softmax(np.insert(predictors - levels + levels.mean(0), 0, 0.0, axis=1), axis=1)
        areas = [roc_auc_score(responses == own, ranked[:, own], sample_weight=weights) for own in present]
        return Validation(deviance=float(deviance), auc=float(np.mean(areas)), accuracy=float(accuracy))

    def events(self, responses: np.ndarray) -> np.ndarray:
        return self._counts(responses)

    def tails(
        self, responses: np.ndarray, predictors: np.ndarray, forecast: Forecast, noise: np.ndarray
    ) -> np.ndarray:
        return self._of_own_class(responses, predictors)
