"""What the linear estimators share: feeding a stream, and every question about its slopes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise import limits, prediction, threads
from slopewise.design import Design
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.description import describe
from slopewise.features import CurveTerm, ScalarTerm
from slopewise.inference import Band, Interval, TestResult
from slopewise.inputs import Chunk, keys_of, numbers_of, offsets_of, weights_of
from slopewise.losses import Loss
from slopewise.recipe import Recipe
from slopewise.solution import Solution
from slopewise.stream import Stream
from slopewise.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class LinearEstimator(FunctionalEstimator):
    """``term`` may be left out where there is one curve, and ``response`` where there is one slope.

    ``response`` is a column of a two-dimensional y, or a class to contrast with ``classes_[0]``.
    """

    grid: Any
    domain: Any
    fit_intercept: bool
    responses_: list[Any]

    def _targets(
        self, y: Any, counted: np.ndarray | bool, n_rows: int, classes: Any
    ) -> tuple[np.ndarray, Loss]:
        """The checked responses, a column each, and their loss. The first call notes ``responses_``."""
        raise NotImplementedError

    def _offsets(self, exposure: Any, n_rows: int, loss: Loss, counted: np.ndarray | bool = True) -> Any:
        if exposure is not None and loss.name != "poisson":
            raise ValueError(f"exposure is for loss='poisson', not {loss}")
        return None if exposure is None else offsets_of(exposure, n_rows, counted)

    def _feed(
        self, X: Any, y: Any, weights: Any, groups: Any, exposure: Any = None, classes: Any = None
    ) -> None:
        """Adds rows to this estimator, which is a draft."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        source, n_threads = self._source(X), threads.count(self.n_jobs)
        n_rows = source.shape[0]
        weights = weights_of(weights, n_rows)
        counted = True if weights is None else weights > 0
        targets, loss = self._targets(y, counted, n_rows, classes)
        keys = None if groups is None else keys_of(groups, n_rows, counted)
        chunk = Chunk(source, targets, weights, self._offsets(exposure, n_rows, loss, counted), keys)
        if self._state is None:
            recipe = Recipe.of(self.get_params(deep=False), loss)
            design = Design.of(
                source, self.terms, self.grid, self.domain, bool(self.fit_intercept), recipe.first_basis
            )
            self._state = Stream.empty(recipe, design, targets.shape[1], keys is not None)
        self._state = self._state.extended(chunk, n_threads)

    def _fit(self, X: Any, y: Any, weights: Any, groups: Any, exposure: Any = None) -> None:
        with self._change(forget=True) as draft:
            draft._feed(X, y, weights, groups, exposure)
            stream = draft._state
            if not stream.seen:
                raise ValueError("every sample_weight is zero, so there are no rows to fit")
            if stream.n_targets > 1:
                targets = numbers_of(y, "y")
                for column in np.flatnonzero(np.isnan(targets[0])):
                    if np.isnan(targets[:, column]).all():
                        raise ValueError(f"column {column} of y has no values")
            if stream.recipe.iterates:
                draft._state = stream.settled(threads.count(self.n_jobs))

    def _append(self, X: Any, targets: Any, size: float) -> bool:
        """Takes the short way into the stream, if there is one for these rows."""
        if type(X) is not np.ndarray or "feature_names_in_" in self.__dict__:
            return False
        with self._lock:
            fits = self._state is not None and X.shape == (len(targets), self.n_features_in_)
            return fits and self._state.append(X, targets, size)

    def _solution(self) -> Solution:
        with self._lock:
            return self._fitted().solution(threads.count(self.n_jobs))

    def _output(self, response: Any) -> int:
        if response is None and len(self.responses_) == 1:
            return 0
        if response not in self.responses_:
            raise ValueError(f"response must be one of {self.responses_}; got {response!r}")
        return self.responses_.index(response)

    def _per_response(self, values: np.ndarray, response: Any = None) -> Any:
        """One response's row of ``values``; with several and none named, all of them."""
        return values if response is None and len(values) > 1 else values[self._output(response)]

    def _predictors(self, X: Any, exposure: Any = None) -> tuple[np.ndarray, Loss]:
        solution, source = self._read(X)
        offsets = self._offsets(exposure, source.shape[0], solution.loss)
        predictors = solution.predictors(source, threads.count(self.n_jobs))
        return predictors if offsets is None else predictors + offsets[:, None], solution.loss

    @threads.serial_blas
    def _prediction_limits(self, X: Any, level: float, of: str, exposure: Any = None) -> np.ndarray:
        (solution, source), level = self._read(X), limits.fraction("level", level)
        if limits.one_of("of", of, "response", "mean") == "response" and solution.loss.name in (
            "logistic",
            "quantile",
        ):
            raise ValueError(f"under {solution.loss} loss, only of='mean' has an interval")
        offsets = self._offsets(exposure, source.shape[0], solution.loss)
        offsets = np.zeros(source.shape[0]) if offsets is None else offsets
        method = prediction.mean_limits if of == "mean" else prediction.response_limits
        slabs = solution.design.features(source, threads.count(self.n_jobs))
        return np.concatenate([method(solution, features, offsets[rows], level) for rows, features in slabs])

    @property
    def intercept_(self) -> Any:
        return self._per_response(self._solution().intercepts.copy())

    @property
    def n_basis_(self) -> dict[str, int]:
        """The size of each curve's basis."""
        return {term.name: term.size for term in self._solution().design.curves}

    @property
    def penalty_(self) -> Any:
        """Each curve's ``Penalty``, which ``penalty=`` accepts; a list of them for several responses."""
        chosen = [dict(fit.penalties) for fit in self._solution().fits]
        return chosen if len(chosen) > 1 else chosen[0]

    @property
    def history_(self) -> dict[int, Any]:
        """The slope at each row count of ``history`` reached so far; with several curves, by name."""
        each = {name: self.slope_history(name) for name in self.curves_}
        if len(each) == 1:
            return each.popitem()[1]
        return {count: {name: own[count] for name, own in each.items()} for count in self._state.history}

    def slope_history(self, term: str | None = None, response: Any = None) -> dict[int, np.ndarray]:
        """One curve's part of ``history_``."""
        stream = self._fitted()
        name = stream.design.find(term)[0].name
        kept = ((count, slopes[name]) for count, slopes in stream.history.items() if name in slopes)
        return {count: self._per_response(slopes.copy(), response) for count, slopes in kept}

    def slope(self, term: str | None = None, at: Any = None, response: Any = None) -> np.ndarray:
        """β per unit of the grid, on the grid or ``at`` positions in its domain; or covariates' coefficients.

        With several responses and none named, the result has a row for each.
        """
        slopes = self._solution().slopes(term, None if at is None else np.ravel(at))
        return self._per_response(slopes if at is None else slopes.reshape(-1, *np.shape(at)), response)

    @threads.serial_blas
    def band(
        self,
        level: float = 0.95,
        simultaneous: bool = False,
        method: str = "se",
        *,
        term: str | None = None,
        response: Any = None,
        at: Any = None,
    ) -> Band:
        """The slope with a confidence band, which holds at each point or, if ``simultaneous``, at all.

        ``method="se"`` takes a multiple of the standard error; ``"quantile"`` takes quantiles of the draws.
        """
        solution, at = self._solution(), None if at is None else np.ravel(at).astype(float)
        own = solution.design.find(term)[0]
        draws = solution.draws(term, self._output(response), own.readout(at))
        places = np.array(own.labels) if isinstance(own, ScalarTerm) else own.grid.points.copy()
        return Band(places if at is None else at, draws.estimate, *draws.limits(level, simultaneous, method))

    @threads.serial_blas
    def effect(
        self,
        start: float | None = None,
        stop: float | None = None,
        level: float = 0.95,
        *,
        term: str | None = None,
        response: Any = None,
    ) -> Interval:
        """∫ β from ``start`` to ``stop``: what raising the curve by one there adds to the prediction.

        The range defaults to the whole domain. For covariates, give only ``term``.
        """
        solution = self._solution()
        own = solution.design.find(term)[0]
        readout: Any = own.readout()
        if isinstance(own, CurveTerm):
            ends = own.grid.start if start is None else start, own.grid.stop if stop is None else stop
            readout = own.grid.overlap(*ends)[None] @ readout
        elif start is not None or stop is not None:
            raise ValueError(f"term {own.name!r} is not a curve, so its effect takes no range")
        draws = solution.draws(term, self._output(response), readout)
        return Interval(
            *(part.item() if len(part) == 1 else part for part in (draws.estimate, *draws.limits(level)))
        )

    @threads.serial_blas
    def test(self, term: str | None = None, response: Any = None) -> TestResult:
        """Tests that a term is zero everywhere, by the largest standardised slope or broad effect."""
        return self._solution().test(term, self._output(response))

    @threads.serial_blas
    def summary(self, level: float = 0.95) -> Summary:
        """Rows seen, R², each term's degrees of freedom and p-value, and the covariates' intervals."""
        with self._lock:
            return describe(
                type(self).__name__, self._solution(), self.responses_, limits.fraction("level", level)
            )

    def plot(
        self, term: str | None = None, response: Any = None, level: float = 0.95, ax: "Axes | None" = None
    ) -> "Axes":
        """Draws the slope with its bands; see ``slopewise.plots.slope``."""
        from slopewise import plots

        return plots.slope(self, term, response, level, ax)

    def plot_history(
        self, term: str | None = None, response: Any = None, ax: "Axes | None" = None, at: Any = None
    ) -> "Axes":
        """Draws how the slope converged; see ``slopewise.plots.convergence``."""
        from slopewise import plots

        return plots.convergence(self, term, response, ax, at)
