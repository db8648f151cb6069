"""The estimator of lifetimes."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import Tags

from slopewise.base import threads
from slopewise.base.schema import tagged
from slopewise.data.chunks import Chunk
from slopewise.data.frame import runs
from slopewise.data.lifetimes import Lifetimes
from slopewise.data.validity import refuse_first
from slopewise.data.vectors import Counted, codes_of, names_of, numbers_of
from slopewise.estimators.linear import LinearEstimator
from slopewise.families.base import Family
from slopewise.families.cox import MOST_STRATA, Cox, outcomes_of
from slopewise.inference.baseline import Baseline
from slopewise.learners.held_rows import HeldRows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@tagged("estimator.cox")
class FunctionalCoxRegressor(LinearEstimator):
    """Cox's proportional hazards model of right-censored lifetimes, with jackknife bands on the log hazard.

    Ties are broken by Efron's rule. It iterates in ``fit``, over projected curves held in memory, and keeps
    its baseline hazard on a fixed grid of times. Parameters are as for ``FunctionalRegressor``.

    Examples
    --------
    >>> import slopewise as sw
    >>> X, risk = sw.datasets.simulate(1000, "sine", noise=0, random_state=0)
    >>> times = np.random.default_rng(0).exponential(np.exp(-5 * risk))
    >>> y = np.column_stack([times.clip(max=2), times < 2])
    >>> model = sw.FunctionalCoxRegressor(grid=sw.datasets.GRID, domain=(0, 1)).fit(X, y)
    >>> model.effect(0, 0.25).lower > 0, model.predict_survival(X[:3], [0.5, 1]).shape
    (True, (3, 2))
    """

    fit_intercept = True  # the baseline takes its place
    baseline_: Baseline

    def __init__(
        self,
        grid: Any = None,
        *,
        domain: Any = None,
        terms: Any = None,
        gaps: str = "auto",
        preprocess: Any = (),
        missing_values: Any = (),
        penalty: Any = "auto",
        n_basis: Any = "auto",
        dependence: str = "serial",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _without_coded(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[Any, np.ndarray | None]:
        lifetimes, codes = Lifetimes.of(y), codes_of(self.missing_values)
        if not codes or len(lifetimes.times) != n_rows:
            return lifetimes, weights
        is_coded = np.isin(lifetimes.times, codes) | np.isin(lifetimes.events, codes)
        return lifetimes, ~is_coded * (1.0 if weights is None else weights)

    def _responses(self, y: Any, counted: Counted, n_rows: int, classes: Any) -> tuple[np.ndarray, Family]:
        (lifetimes := Lifetimes.of(y)).check(counted, n_rows)
        labels, strata = lifetimes.numbered_strata
        if len(labels) > MOST_STRATA:
            raise ValueError(f"there are {len(labels):,} strata; the limit is {MOST_STRATA:,}")
        if self._state is None:
            if not np.any((lifetimes.events == 1) & counted):
                raise ValueError("every lifetime is censored, and a Cox model learns only from events")
            self.responses_ = [None]
        return np.where(counted, outcomes_of(lifetimes.times, lifetimes.events, strata), 0)[:, None], Cox()

    def _shown_responses(self, y: Any, n_rows: int) -> np.ndarray:
        return self._responses(y, True, n_rows, None)[0]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None) -> Self:
        """Forgets any earlier fit and learns from these rows.

        Parameters
        ----------
        X, sample_weight, groups
            As for the regressors.
        y : array or data frame of shape (n_rows, 2), or scikit-survival's structured array
            Each row's time; and 1 if it ended in the event, or 0 if it was censored.
        strata : labels of shape (n_rows,), optional
            Each has a baseline hazard of its own.
        """
        lifetimes = Lifetimes.of(y, strata)
        with self._change(forget=True) as draft:
            draft._fit(X, lifetimes, sample_weight, groups)
            if names := names_of(y):
                draft.response_names_in_ = names[:1]
            draft._add_baseline(draft._opened(X, lifetimes, sample_weight, groups, None, None)[2], lifetimes)
        return self

    def _add_baseline(self, chunk: Chunk, lifetimes: Lifetimes) -> None:
        results, rows = self._linear_results(), chunk.numbers
        n_threads, each = threads.count(self.n_jobs), results.design.slab_rows
        if chunk.is_complete:
            predictors = results.predictors(chunk.source, n_threads)
        else:  # rows of no weight may be unreadable
            held = (HeldRows.of(chunk, rows[own], rows[own], results.design) for own in runs(len(rows), each))
            predictors = np.concatenate([results.predictors(own.chunk.source, n_threads) for own in held])
        weights = np.ones(len(rows)) if chunk.weights is None else chunk.weights[rows]
        self.baseline_ = Baseline.of(lifetimes[rows], predictors[:, 0], weights)

    def predict(self, X: Any) -> np.ndarray:
        """The logarithm of each row's hazard, over that of the mean training row. Higher is shorter-lived."""
        return self._predictors(X)[0][:, 0]

    def predict_interval(self, X: Any, level: float = 0.95, of: str = "mean") -> np.ndarray:
        """Lower and upper limits of ``predict``, of shape (n_rows, 2)."""
        return self._prediction_limits(X, level, of)[:, 0]

    def predict_survival(self, X: Any, times: Any, strata: Any = None) -> np.ndarray:
        """Each row's chance of outliving each time, of shape (n_rows, n_times).

        A time is rounded up by under 0.8%, to the baseline's grid. Past the last event the curve stays level.
        """
        predictors, times = self.predict(X), numbers_of(np.ravel(times), "times")
        refuse_first(~(times >= 0), times, "times", "a time cannot be negative or missing")
        return self.baseline_.survival(predictors, times, strata)

    def score(self, X: Any, y: Any, sample_weight: Any = None, strata: Any = None) -> float:
        """Harrell's concordance. Only rows of one stratum are compared."""
        concordance = self.validate(X, Lifetimes.of(y, strata), sample_weight=sample_weight).concordance
        assert concordance is not None
        return concordance

    def plot_survival(self, X: Any, strata: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Draws the survival curve of each row of X."""
        from slopewise.display.survival_plots import of_rows

        return of_rows(self, X, strata, ax)
