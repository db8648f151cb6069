"""What the linear estimators share: feeding a stream, and every question about its slopes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.base import limits, threads
from slopewise.data.sources import Source
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.linear_state import LinearState
from slopewise.estimators.specification import Specification
from slopewise.families.base import Family
from slopewise.families.scores import Validation
from slopewise.inference import prediction
from slopewise.inference.intervals import Band, Interval, TestResult
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slopewise.display.summary import Summary


class LinearEstimator(FunctionalEstimator[LinearState]):
    """``term`` may be left out where there is one curve, and ``response`` where there is one slope.

    ``response`` is a column of a two-dimensional y, or a class to contrast with ``classes_[0]``.
    """

    fit_intercept: bool

    def _empty_state(self, source: Source, family: Family, n_responses: int, n_groupings: int) -> LinearState:
        specification = Specification.of(vars(self), family)
        intercept = bool(self.fit_intercept)
        design = Design.of(source, vars(self), intercept, specification.first_basis)
        return LinearState.empty(specification, design, n_responses, n_groupings)

    def _append_rows(self, X: Any, responses: np.ndarray | list[float], low: float, high: float) -> bool:
        """``_append``, for responses that lie between these limits."""
        if type(X) is not np.ndarray or "feature_names_in_" in self.__dict__:
            return False
        with self._lock:
            if self._state is None or X.shape != (len(responses), self.n_features_in_):
                return False
            ranges = self._gate and self._gate.ranges_for(X, low, high)
            return bool(ranges and self._state.stream.append(X, responses, ranges))

    def _output(self, response: object) -> int:
        if response is None and len(self.responses_) == 1:
            return 0
        if response not in self.responses_:
            raise ValueError(f"response must be one of {self.responses_}; got {response!r}")
        return self.responses_.index(response)

    def _per_response(self, values: np.ndarray, response: object = None) -> np.ndarray:
        """One response's row of ``values``; with several and none named, all of them."""
        return values if response is None and len(values) > 1 else values[self._output(response)]

    def _predictors(self, X: Any, exposure: Any = None) -> tuple[np.ndarray, Family]:
        results, source = self._read(X)
        offsets = self._offsets(exposure, source.shape[0], results.family)
        predictors = results.predictors(source, threads.count(self.n_jobs))
        return predictors if offsets is None else predictors + offsets[:, None], results.family

    @threads.serial_blas
    def _prediction_limits(self, X: Any, level: float, of: str, exposure: Any = None) -> np.ndarray:
        (results, source), level = self._read(X), limits.fraction("level", level)
        family, n_rows = results.family, source.shape[0]
        if limits.one_of("of", of, "response", "mean") == "response" and not family.has_response_limits:
            raise ValueError(f"under {family.name} loss, only of='mean' has an interval")
        offsets = self._offsets(exposure, n_rows, family)
        offsets = np.zeros(n_rows) if offsets is None else offsets
        method = prediction.mean_limits if of == "mean" else prediction.response_limits
        slabs = results.features(source, threads.count(self.n_jobs))
        return np.concatenate(
            [
                method(results, prediction.NewRows(features, unknown, offsets[rows]), level)
                for rows, features, unknown in slabs
            ]
        )

    @property
    def intercept_(self) -> float | np.ndarray:
        return self._per_response(self._linear_results().intercepts.copy())

    @property
    def n_basis_(self) -> dict[str, int]:
        """The size of each curve's basis."""
        return {term.name: term.size for term in self._linear_results().design.terms if term.axis}

    @property
    def penalty_(self) -> Penalties | list[Penalties]:
        """Each curve's ``Penalty``, which ``penalty=`` accepts; a list of them for several responses."""
        chosen = [dict(response.penalties) for response in self._linear_results().responses]
        return chosen if len(chosen) > 1 else chosen[0]

    @property
    def history_(self) -> dict[int, np.ndarray] | dict[int, dict[str, np.ndarray]]:
        """The slope at each row count of ``history`` reached so far; with several curves, by name."""
        each = {name: self.slope_history(name) for name in self.curves_}
        if len(each) == 1:
            return each.popitem()[1]
        return {count: {name: own[count] for name, own in each.items()} for count in self._fitted().history}

    def slope_history(self, term: str | None = None, response: object = None) -> dict[int, np.ndarray]:
        """One curve's part of ``history_``."""
        state = self._fitted()
        name = state.design.find(term)[0].name
        kept = ((count, slopes[name]) for count, slopes in state.history.items() if name in slopes)
        return {count: self._per_response(slopes.copy(), response) for count, slopes in kept}

    def slope(self, term: str | None = None, at: Any = None, response: object = None) -> np.ndarray:
        """β per unit of the grid, on the grid or ``at`` positions in its domain; or covariates' coefficients.

        With several responses and none named, the result has a row for each.
        """
        slopes = self._linear_results().slopes(term, None if at is None else np.ravel(at))
        return self._per_response(slopes if at is None else slopes.reshape(-1, *np.shape(at)), response)

    @threads.serial_blas
    def band(
        self,
        level: float = 0.95,
        simultaneous: bool = False,
        method: str = "se",
        *,
        term: str | None = None,
        response: object = None,
        at: Any = None,
    ) -> Band:
        """The slope with a confidence band, which holds at each point or, if ``simultaneous``, at all.

        ``method="se"`` takes a multiple of the standard error; ``"quantile"`` takes quantiles of the draws.
        """
        results, at = self._linear_results(), None if at is None else np.ravel(at).astype(float)
        return results.band(term, self._output(response), at, level, simultaneous, method)

    @threads.serial_blas
    def effect(
        self,
        start: float | None = None,
        stop: float | None = None,
        level: float = 0.95,
        *,
        term: str | None = None,
        response: object = None,
    ) -> Interval:
        """∫ β from ``start`` to ``stop``: what raising the curve by one there adds to the prediction.

        The range defaults to the whole domain. For covariates, give only ``term``.
        """
        return self._linear_results().effect(term, self._output(response), start, stop, level)

    @threads.serial_blas
    def test(self, term: str | None = None, response: object = None) -> TestResult:
        """Tests that a term is zero everywhere, by the largest standardised slope or broad effect."""
        return self._linear_results().test(term, self._output(response))

    def validate(self, response: object = None) -> Validation:
        """The cross-validated error, from what the model keeps: no data is needed.

        Groups, repeated scans and dependent neighbours are left out together, and on few rows the penalty is
        chosen anew for each fold. With several responses and none named, each figure is an array.
        """
        results = self._linear_results()
        if response is not None or len(results.responses) == 1:
            return results.response_of(0 if response is None else self._output(response)).validation.get()
        return Validation.side_by_side([own.validation.get() for own in results.responses])

    @threads.serial_blas
    def summary(self, level: float = 0.95) -> "Summary":
        """Rows seen, R², each term's degrees of freedom and p-value, and the covariates' intervals."""
        from slopewise.display.linear_summary import describe

        with self._lock:
            results, responses = self._linear_results(), self.responses_
        summary = describe(type(self).__name__, results, responses, limits.fraction("level", level))
        return summary.with_facts(self._screening_facts())

    def plot(
        self, term: str | None = None, response: object = None, level: float = 0.95, ax: "Axes | None" = None
    ) -> "Axes":
        """Draws the slope with its bands; see ``slopewise.plots.slope``."""
        from slopewise.display import plots

        return plots.slope(self, term, response, level, ax)

    def plot_history(
        self, term: str | None = None, response: object = None, ax: "Axes | None" = None, at: Any = None
    ) -> "Axes":
        """Draws how the slope converged; see ``slopewise.plots.convergence``."""
        from slopewise.display import plots

        return plots.convergence(self, term, response, ax, at)
