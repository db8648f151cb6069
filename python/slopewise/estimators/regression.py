"""The linear regressors' side of the scikit-learn protocol: numeric responses in, predictions out."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from slopewise.estimators.linear import LinearEstimator
from slopewise.inputs import numbers_of, refuse_first, refuse_unusable_responses
from slopewise.limits import MAX_MAGNITUDE
from slopewise.losses import Loss


class LinearRegressor(RegressorMixin, LinearEstimator):
    loss: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss == "squared"
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _targets(
        self, y: Any, counted: np.ndarray | bool, n_rows: int, classes: Any
    ) -> tuple[np.ndarray, Loss]:
        loss, values = self._state.recipe.loss if self._state else Loss.of(self.loss), numbers_of(y, "y")
        if values.ndim not in (1, 2) or len(values) != n_rows or not values.size:
            raise ValueError(f"y has shape {values.shape} but X has {n_rows} rows")
        if values.ndim == 2 and not loss.is_squared:
            if values.shape[1] > 1:
                raise ValueError(f"y has {values.shape[1]} columns; several responses need squared loss")
            values = column_or_1d(values, warn=True)
        targets = values.reshape(n_rows, -1)
        lowest = 0 if loss.name == "poisson" else -MAX_MAGNITUDE
        if not (targets.min() >= lowest and targets.max() <= MAX_MAGNITUDE):
            rows = np.reshape(counted, (-1, 1))
            refuse_unusable_responses(targets, rows & ~(np.isnan(targets) & (targets.shape[1] > 1)))
            refuse_first((targets < lowest) & rows, targets, "y", "a count cannot be negative")
        if self._state is None:
            self.responses_ = list(range(targets.shape[1])) if values.ndim == 2 else [None]
        return targets, loss

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Forgets any earlier fit and learns from these rows.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            A curve may have gaps (NaN) in up to half of its points.
        y : array of shape (n_rows,), or (n_rows, n_responses) under squared loss
            With several responses, NaN leaves the row out for that response alone.
        sample_weight : array of shape (n_rows,), optional
            Relative weights. A row of weight zero is not counted.
        groups : labels of shape (n_rows,), optional
            Rows of one group, such as a subject or a site, may be correlated.
        exposure : array of shape (n_rows,), optional
            Under Poisson loss, what each count is a count over.
        """
        self._fit(X, y, sample_weight, groups, exposure)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any) -> Self:
        if sample_weight is None and groups is None and exposure is None and self._append_numbers(X, y):
            return self
        with self._change() as draft:
            draft._feed(X, y, sample_weight, groups, exposure)
        return self

    def _append_numbers(self, X: Any, y: Any) -> bool:
        if type(y) is list and len(y) == 1 and isinstance(y[0], float | int):
            low = high = y[0]
        elif type(y) is np.ndarray and y.ndim == 1 and 0 < len(y) < 250 and y.dtype.kind in "fiu":
            low, high = (y.item(),) * 2 if len(y) == 1 else (y.min().item(), y.max().item())
        else:
            return False
        if low < 0 and (self._state is None or self._state.recipe.loss.name == "poisson"):
            return False
        return self._append(X, y, -low if -low > high else high)

    def predict(self, X: Any, exposure: Any = None) -> np.ndarray:
        """The fitted mean, or quantile, of each row's response. Poisson means are for an exposure of one."""
        predictors, loss = self._predictors(X, exposure)
        return loss.mean(predictors[:, 0] if self.responses_ == [None] else predictors)

    def predict_interval(
        self, X: Any, level: float = 0.95, of: str = "response", exposure: Any = None, response: Any = None
    ) -> np.ndarray:
        """Lower and upper limits, of shape (n_rows, 2), for a new response or, with ``of="mean"``, its mean.

        With a two-dimensional y and no ``response`` named, the shape is (n_rows, n_responses, 2).
        """
        limits = self._prediction_limits(X, level, of, exposure)
        return limits if response is None and self.responses_ != [None] else limits[:, self._output(response)]
