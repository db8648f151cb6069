"""One of each kind of estimator, with data for it: the cases of the conformance suite."""

from dataclasses import dataclass

import numpy as np
import slopewise as sw
from sklearn.base import clone, is_classifier
from support import HOURS, days


@dataclass
class Case:
    name: str
    template: object
    unit_free: bool = True

    def make(self, **parameters):
        return clone(self.template).set_params(**{"grid": HOURS, "random_state": 0} | parameters)

    @property
    def loss(self):
        return "logistic" if is_classifier(self.template) else getattr(self.template, "loss", "squared")

    def data(self, n_rows=1300, seed=0):
        X, y = days(n_rows, seed)
        X = np.round(8 * X) / 8  # exact in float32
        if self.loss == "logistic":
            return X, np.where(y + np.random.default_rng(seed).logistic(0, 0.3, n_rows) > 0, "high", "low")
        return X, np.floor(np.exp(y + 1)) if self.loss == "poisson" else y


CASES = [
    Case("exact", sw.FunctionalRegressor()),
    Case("exact-fading", sw.FunctionalRegressor(halflife=300)),
    Case("exact-huber", sw.FunctionalRegressor(loss="huber")),
    Case("exact-poisson", sw.FunctionalRegressor(loss="poisson")),
    Case("exact-classifier", sw.FunctionalClassifier()),
    Case("sgd", sw.FunctionalSGDRegressor(history=[600])),
    Case("sgd-fading", sw.FunctionalSGDRegressor(halflife=300, dependence="independent")),
    Case("sgd-quantile", sw.FunctionalSGDRegressor(loss=sw.Quantile(0.75))),
    Case("sgd-poisson", sw.FunctionalSGDRegressor(loss="poisson")),
    Case("sgd-classifier", sw.FunctionalSGDClassifier()),
    Case("sgd-kernel", sw.FunctionalSGDRegressor(step=sw.KernelStep(0.4)), unit_free=False),
    Case("polynomial", sw.FunctionalPolynomialRegressor(degree=2, regularization=1e-3)),
]
STREAMING = [case for case in CASES if hasattr(case.template, "partial_fit")]


def answers(model, X):
    """Predictions and their intervals, which between them use all that a model has learned."""
    predictions = model.predict_proba(X[:20])[:, 1] if is_classifier(model) else model.predict(X[:20])
    options = {"of": "mean"} if hasattr(model, "band") else {}
    limits = model.predict_interval(X[:20], **options)
    return np.column_stack([predictions, limits.reshape(len(limits), -1)])
