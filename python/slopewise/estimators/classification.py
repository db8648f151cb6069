"""The classifiers' side of the scikit-learn protocol: labels in, probabilities out."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from slopewise.data.labels import distinct_labels, label_text
from slopewise.data.sources import labels_of
from slopewise.data.validity import refuse_first
from slopewise.data.vectors import Counted
from slopewise.estimators.linear import LinearEstimator
from slopewise.families.base import Family
from slopewise.families.logistic import Logistic


class LinearClassifier(ClassifierMixin, LinearEstimator):
    classes_: np.ndarray

    def _note_classes(self, labels: np.ndarray) -> None:
        if labels.dtype.kind == "f":
            check_classification_targets(labels)
        try:
            self.classes_ = np.unique(labels)
        except TypeError:
            raise ValueError("the class labels are of kinds that cannot be sorted together") from None
        if len(self.classes_) < 2:
            raise ValueError(
                f"a classifier needs at least 2 classes, but got 1 class or none: {self.classes_.tolist()}"
            )
        self.responses_ = self.classes_[1:].tolist() if len(self.classes_) > 2 else [None]

    def _output(self, response: object) -> int:
        return 0 if len(self.classes_) == 2 and response == self.classes_[1] else super()._output(response)

    def _known_codes(self, labels: np.ndarray, classes: Any) -> np.ndarray | None:
        """The quick way to number labels that are all held just as the known classes are."""
        if self._state is None or type(labels) is not np.ndarray:
            return None
        if labels.dtype != self.classes_.dtype or labels.dtype == object:
            return None
        if classes is not None and list(classes) != self.classes_.tolist():
            return None
        codes = self.classes_.searchsorted(labels).clip(max=len(self.classes_) - 1)
        return codes if (self.classes_[codes] == labels).all() else None

    def _responses(self, y: Any, counted: Counted, n_rows: int, classes: Any) -> tuple[np.ndarray, Family]:
        labels = labels_of(y)
        labels = labels if labels.ndim == 1 else column_or_1d(labels, warn=True)
        if len(labels) != n_rows:
            raise ValueError(f"y has shape {labels.shape} but X has {n_rows} rows")
        if (known_codes := self._known_codes(labels, classes)) is not None:
            return known_codes[:, None].astype(float), Logistic(len(self.classes_))
        texts, codes = distinct_labels(labels)
        missing = np.array([text is None for text in texts])[codes]
        if labels.dtype.kind == "f":
            missing |= np.isinf(labels)
        refuse_first(missing & counted, labels, "y", "every row needs a class")
        if self._state is None:
            if not np.any(counted) and classes is None:
                raise ValueError("every sample_weight is zero, so there are no rows to fit")
            self._note_classes(
                np.asarray(labels)[~missing & counted] if classes is None else labels_of(classes)
            )
        known = {label_text(label): code for code, label in enumerate(self.classes_)}
        if classes is not None and {label_text(label) for label in np.asarray(classes)} != known.keys():
            raise ValueError(
                f"classes is {list(classes)}, but the stream began with {self.classes_.tolist()}"
            )
        responses = np.array([known.get(text, -1) for text in texts], dtype=float)[codes]
        refuse_first((responses < 0) & counted, labels, "y", f"the classes are {self.classes_.tolist()}")
        return responses[:, None], Logistic(len(known))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Forgets any earlier fit and learns from these rows. Arguments are as for the regressors."""
        return self._fit(X, y, sample_weight, groups)

    def decision_function(self, X: Any) -> np.ndarray:
        """Log-odds against ``classes_[0]``: of shape (n_rows,) for two classes, else (n_rows, n_classes)."""
        predictors = self._predictors(X)[0]
        return predictors[:, 0] if predictors.shape[1] == 1 else np.insert(predictors, 0, 0.0, axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, of shape (n_rows, n_classes)."""
        predictors, family = self._predictors(X)
        return family.mean(predictors)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = np.insert(self._predictors(X)[0], 0, 0.0, axis=1).argmax(1)
        return self.classes_[likeliest]

    def predict_interval(self, X: Any, level: float = 0.95, of: str = "mean") -> np.ndarray:
        """Limits for the probability of ``classes_[1]``, of shape (n_rows, 2).

        With more than two classes, they are for each class, of shape (n_rows, n_classes, 2).
        """
        limits = self._prediction_limits(X, level, of)
        return limits[:, 1] if limits.shape[1] == 2 else limits
