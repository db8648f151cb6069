"""The estimators that take one pass of stochastic steps, with online bootstrap replicas."""

from typing import Any, Self

import numpy as np

from slopewise.base.schema import tagged
from slopewise.estimators.classification import LinearClassifier
from slopewise.estimators.regression import LinearRegressor
from slopewise.learners.kernel import KernelStep


@tagged("estimator.sgd_regressor")
class FunctionalSGDRegressor(LinearRegressor):
    """Regression of a number on curves in one pass and constant memory, with online bootstrap bands.

    Parameters not listed here are as for ``FunctionalRegressor``.

    Parameters
    ----------
    step : KernelStep, optional
        The gain of Xie et al. By default the gain is the running inverse Hessian, which needs no tuning, and
        the first 500 rows or more are fitted exactly.
    n_replicas : int
        Bootstrap replicas, up to 10,000. Intervals need at least 20.
    random_state : int, optional
        Seeds the replicas' multipliers. The result then has the same bits for any ``n_jobs``.

    Examples
    --------
    >>> import itertools, slopewise as sw
    >>> model = sw.FunctionalSGDRegressor(grid=sw.datasets.GRID, domain=(0, 1), random_state=0)
    >>> for X, y in itertools.islice(sw.datasets.stream(1000, random_state=0), 10):
    ...     model = model.partial_fit(X, y)
    >>> model.test().p_value < 0.001
    True
    """

    def __init__(
        self,
        grid: Any = None,
        *,
        domain: Any = None,
        terms: Any = None,
        gaps: str = "auto",
        preprocess: Any = (),
        missing_values: Any = (),
        loss: Any = "squared",
        step: KernelStep | None = None,
        penalty: Any = "auto",
        n_basis: Any = "auto",
        n_replicas: int = 200,
        fit_intercept: bool = True,
        dependence: str = "serial",
        halflife: float | None = None,
        history: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Learns from more rows, any number at a time. If it fails, the model stays as it was."""
        return self._partial_fit(X, y, sample_weight, groups, exposure)


@tagged("estimator.sgd_classifier")
class FunctionalSGDClassifier(LinearClassifier):
    """Logistic regression of a class on curves in one pass and constant memory, with online bootstrap bands.

    Parameters are as for ``FunctionalSGDRegressor``.
    """

    def __init__(
        self,
        grid: Any = None,
        *,
        domain: Any = None,
        terms: Any = None,
        gaps: str = "auto",
        preprocess: Any = (),
        missing_values: Any = (),
        step: KernelStep | None = None,
        penalty: Any = "auto",
        n_basis: Any = "auto",
        n_replicas: int = 200,
        fit_intercept: bool = True,
        dependence: str = "serial",
        halflife: float | None = None,
        history: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, classes: Any = None
    ) -> Self:
        """Learns from more rows. The first call needs ``classes``: every label that the stream will hold."""
        if self._state is None and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        return self._partial_fit(X, y, sample_weight, groups, classes=classes)

    def _append(self, X: Any, y: Any, classes: Any) -> bool:
        labels = y.tolist() if type(y) is np.ndarray and y.shape == (1,) else y
        if self._state is None or type(labels) is not list or len(labels) != 1:
            return False
        (label,), known = labels, self.classes_.tolist()
        if type(label) is not type(known[0]) or label not in known:
            return False
        return (classes is None or list(classes) == known) and self._append_rows(
            X, [known.index(label)], 0, 0
        )
