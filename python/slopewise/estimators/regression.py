"""The linear regressors' side of the scikit-learn protocol: numeric responses in, predictions out."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from slopewise.data.vectors import Counted, numbers_of
from slopewise.estimators.linear import LinearEstimator
from slopewise.families import family_of
from slopewise.families.base import Family


class LinearRegressor(RegressorMixin, LinearEstimator):
    loss: Any

    __metadata_request__fit = __metadata_request__partial_fit = __metadata_request__score = {"exposure": True}  # noqa: RUF012

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(ValueError):  # a bad loss is refused in fit
            family = family_of(self.loss)
            tags.target_tags.multi_output = family.is_least_squares
            tags.target_tags.positive_only = family.lowest >= 0
        return tags

    def _responses(self, y: Any, counted: Counted, n_rows: int, classes: Any) -> tuple[np.ndarray, Family]:
        family = self._state.family if self._state else family_of(self.loss)
        values = numbers_of(y, "y")
        if values.ndim not in (1, 2) or len(values) != n_rows or not values.size:
            raise ValueError(f"y has shape {values.shape} but X has {n_rows} rows")
        if values.ndim == 2 and not family.is_least_squares:
            if values.shape[1] > 1:
                raise ValueError(f"y has {values.shape[1]} columns; several responses need squared loss")
            values = column_or_1d(values, warn=True)
        responses = values.reshape(n_rows, -1)
        family.check(responses, counted)
        if self._state is None:
            self.responses_ = list(range(responses.shape[1])) if values.ndim == 2 else [None]
        return responses, family

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Forgets any earlier fit and learns from these rows.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            A curve may have gaps (NaN).
        y : array of shape (n_rows,), or (n_rows, n_responses) under squared loss
            With several responses, NaN leaves the row out for that response alone.
        sample_weight : array of shape (n_rows,), optional
            Relative weights. A row of weight zero is not counted.
        groups : labels of shape (n_rows,) or (n_rows, 2 or 3), optional
            Rows of one group, such as a subject or a site, may be correlated. Several columns cross.
        exposure : array of shape (n_rows,), optional
            Under Poisson loss, what each count is a count over.
        """
        return self._fit(X, y, sample_weight, groups, exposure)

    def _append(self, X: Any, y: Any, classes: Any) -> bool:
        if type(y) is list and len(y) == 1 and isinstance(y[0], float | int):
            return self._append_rows(X, y, y[0], y[0])
        if type(y) is not np.ndarray or y.ndim != 1 or not 0 < len(y) < 250 or y.dtype.kind not in "fiu":
            return False
        if len(y) == 1:
            return self._append_rows(X, y, value := y.item(), value)
        return self._append_rows(X, y, y.min().item(), y.max().item())

    def predict(self, X: Any, exposure: Any = None) -> np.ndarray:
        """The fitted mean, or quantile, of each row's response. Poisson means are for an exposure of one."""
        predictors, family = self._predictors(X, exposure)
        return family.mean(predictors[:, 0] if self.responses_ == [None] else predictors)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R², with Poisson means for each row's ``exposure``."""
        if exposure is None and getattr(self, "had_exposure_", False):
            raise ValueError(
                "the model was fitted with exposure, so score needs it too; cross-validation passes it on "
                "under sklearn.set_config(enable_metadata_routing=True)"
            )
        return float(r2_score(y, self.predict(X, exposure), sample_weight=sample_weight))

    def predict_interval(
        self, X: Any, level: float = 0.95, of: str = "response", exposure: Any = None, response: object = None
    ) -> np.ndarray:
        """Lower and upper limits, of shape (n_rows, 2), for a new response or, with ``of="mean"``, its mean.

        With a two-dimensional y and no ``response`` named, the shape is (n_rows, n_responses, 2).
        """
        limits = self._prediction_limits(X, level, of, exposure)
        return limits if response is None and self.responses_ != [None] else limits[:, self._output(response)]
