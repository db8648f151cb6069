"""What the linear estimators share: feeding a stream, and every question about its slopes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.base import limits, threads
from slopewise.data.sources import Source
from slopewise.estimators.checking import CheckedEstimator
from slopewise.estimators.linear_state import LinearState
from slopewise.estimators.specification import Specification
from slopewise.families.base import Family
from slopewise.inference import prediction
from slopewise.inference.intervals import Band, Interval, Region, TestResult
from slopewise.inference.results import Results
from slopewise.terms.base import Section
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slopewise.display.summary import Summary


class LinearEstimator(CheckedEstimator[LinearState]):
    """``term`` may be left out where there is one curve, and ``response`` where there is one slope.

    ``response`` is a column of a two-dimensional y, or a class to contrast with ``classes_[0]``. For a curve
    with ``by=``, ``by`` names a level, and ``versus`` another to take from it. For a nonlinear curve, the
    slope is F(``value``, t) − F(``reference``, t), and the reference is the mean reading unless it is given.
    """

    fit_intercept: bool

    def _empty_state(self, source: Source, family: Family, n_responses: int, n_groupings: int) -> LinearState:
        specification = Specification.of(vars(self) | {"fit_intercept": self.fit_intercept}, family)
        intercept = bool(self.fit_intercept)
        design = Design.of(source, vars(self), intercept, specification.first_basis)
        return LinearState.empty(specification, design, n_responses, 1 if design.random else n_groupings)

    def _append_rows(self, X: Any, responses: np.ndarray | list[float], low: float, high: float) -> bool:
        """``_append``, for responses that lie between these limits."""
        if type(X) is not np.ndarray or "feature_names_in_" in self.__dict__:
            return False
        with self._lock:
            if not isinstance(self._state, LinearState) or X.shape != (len(responses), self.n_features_in_):
                return False
            ranges = self._gate and self._gate.ranges_for(X, low, high)
            return bool(ranges and self._state.append(X, responses, ranges))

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
                method(
                    results,
                    prediction.NewRows(features, unknown, offsets[rows], *results.random_parts(source, rows)),
                    level,
                )
                for rows, features, unknown in slabs
            ]
        )

    @property
    def intercept_(self) -> float | np.ndarray:
        return self._per_response(self._linear_results().intercepts.copy())

    @property
    def n_basis_(self) -> dict[str, int]:
        """The size of each curve's basis, and of each Smooth's."""
        return {term.name: term.size for term in self._linear_results().design.terms if term.axis}

    @property
    def penalty_(self) -> Penalties | list[Penalties]:
        """Each curve's ``Penalty``, which ``penalty=`` accepts; a list of them for several responses."""
        chosen = [dict(response.penalties) for response in self._linear_results().responses]
        return chosen if len(chosen) > 1 else chosen[0]

    @property
    def variance_(self) -> float | np.ndarray:
        """The variance of the ``Random`` term's intercepts; one for each of several responses."""
        variances = [own.random.variance for own in self._linear_results().responses if own.random]
        if not variances:
            raise AttributeError("variance_ is for a model with a Random term")
        return np.array(variances) if len(variances) > 1 else variances[0]

    @property
    def history_(self) -> dict[int, np.ndarray] | dict[int, dict[str, np.ndarray]]:
        """The slope at each row count of ``history`` reached so far; with several curves, by name."""
        each = {name: self.slope_history(name) for name in self._fitted().design.plain_axes}
        if len(each) == 1:
            return each.popitem()[1]
        return {count: {name: own[count] for name, own in each.items()} for count in self._fitted().history}

    def slope_history(self, term: str | None = None, response: object = None) -> dict[int, np.ndarray]:
        """One curve's part of ``history_``."""
        state = self._fitted()
        name = state.design.find(term)[0].name
        kept = ((count, slopes[name]) for count, slopes in state.history.items() if name in slopes)
        return {count: self._per_response(slopes.copy(), response) for count, slopes in kept}

    def _section(self, asked: Section, at: Any) -> tuple[Results, np.ndarray | None]:
        """The results, and any positions as numbers."""
        results = self._linear_results()
        return results, None if at is None else results.design.find(asked)[0].places(np.ravel(at))

    def slope(
        self,
        term: str | None = None,
        at: Any = None,
        response: object = None,
        *,
        by: object = None,
        versus: object = None,
        value: Any = None,
        reference: float | None = None,
    ) -> np.ndarray:
        """β per unit of the grid, on the grid or ``at`` positions in its domain; or covariates' coefficients.

        For a ``Smooth`` it is the function less its mean, and for a ``Random`` each level's intercept. With
        several responses and none named, the result has a row for each.
        """
        results, places = self._section(asked := Section(term, by, versus, value, reference), at)
        slopes = results.slopes(asked, places)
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
        by: object = None,
        versus: object = None,
        value: Any = None,
        reference: float | None = None,
    ) -> Band:
        """The slope with a confidence band, which holds at each point or, if ``simultaneous``, at all.

        ``method="se"`` takes a multiple of the standard error; ``"quantile"`` takes quantiles of the draws.
        """
        results, at = self._section(asked := Section(term, by, versus, value, reference), at)
        return results.band(asked, self._output(response), at, level, simultaneous, method)

    @threads.serial_blas
    def effect(
        self,
        start: Any = None,
        stop: Any = None,
        level: float = 0.95,
        *,
        term: str | None = None,
        response: object = None,
        at: Any = None,
        by: object = None,
        versus: object = None,
        value: Any = None,
        reference: float | None = None,
    ) -> Interval:
        """∫ β from ``start`` to ``stop``: what raising the curve by one there adds to the prediction.

        The range defaults to the whole domain. With ``at``, it is the whole readings at those points of the
        grid that are raised, all at once. For covariates, give only ``term``. For a ``Smooth`` it is the
        change from ``start`` to ``stop``. For a nonlinear curve it is the effect of holding the range at
        ``value`` and not at ``reference``; several values give the cumulative exposure-response curve.
        """
        if at is not None and (start is not None or stop is not None):
            raise ValueError("give a range or at=, not both")
        results, at = self._section(asked := Section(term, by, versus, value, reference), at)
        own = results.design.find(asked)[0]
        contrast = own.effect_contrast(start, stop) if at is None else own.reading_contrast(at)
        return results.effect(asked, self._output(response), contrast, level)

    @threads.serial_blas
    def test(
        self,
        term: str | None = None,
        response: object = None,
        *,
        by: object = None,
        versus: object = None,
        value: Any = None,
        reference: float | None = None,
    ) -> TestResult:
        """Tests that a term is zero everywhere, by the largest standardised slope or broad effect.

        With ``by`` and ``versus``, it tests that two levels have the same slope.
        """
        return self._linear_results().test(
            Section(term, by, versus, value, reference), self._output(response)
        )

    @threads.serial_blas
    def regions(
        self,
        term: str | None = None,
        level: float = 0.95,
        *,
        response: object = None,
        by: object = None,
        versus: object = None,
        value: Any = None,
        reference: float | None = None,
    ) -> list[Region]:
        """The stretches where the simultaneous band leaves out zero, as ``(start, stop, effect)``.

        Each effect is that of ``effect(start, stop)``, whose interval takes the range as given in advance.
        """
        return self._linear_results().regions(
            Section(term, by, versus, value, reference), self._output(response), level
        )

    @threads.serial_blas
    def contrast(self, X1: Any, X0: Any, level: float = 0.95, *, response: object = None) -> Interval:
        """The linear predictor at each row of X1 less that at the same row of X0, with its interval.

        Either may have just one row, which then stands for all. The fields have shape (n_rows,).
        """
        (results, first), second = self._read(X1), self._read(X0)[1]
        if first.shape[0] != second.shape[0] and 1 not in (first.shape[0], second.shape[0]):
            raise ValueError(
                f"X1 has {first.shape[0]} rows and X0 has {second.shape[0]}; give as many, or one"
            )
        minuend, subtrahend = (
            np.concatenate([features for _, features, _ in results.features(own, threads.count(self.n_jobs))])
            for own in (first, second)
        )
        return results.contrasts(self._output(response), minuend - subtrahend, (first, second), level)

    @threads.serial_blas
    def covariance(
        self,
        term: str | None = None,
        at: Any = None,
        response: object = None,
        *,
        by: object = None,
        versus: object = None,
        value: Any = None,
        reference: float | None = None,
    ) -> np.ndarray:
        """The covariance that the intervals of ``slope(term, at)`` are built from, of shape (n, n).

        It is that of a less smoothed fit, so it leaves room for the estimate's bias.
        """
        results, at = self._section(asked := Section(term, by, versus, value, reference), at)
        return results.covariance(asked, self._output(response), at)

    @threads.serial_blas
    def summary(self, level: float = 0.95) -> "Summary":
        """The cross-validated error, each term's test, the stretches that matter, and the covariates."""
        from slopewise.display import linear_summary, names

        with self._lock:
            results, outputs, classes = (
                self._linear_results(),
                names.outputs(self),
                getattr(self, "classes_", ()),
            )
        level = limits.fraction("level", level)
        return self._completed(linear_summary.describe(type(self).__name__, results, outputs, classes, level))

    def plot(
        self,
        term: str | None = None,
        response: object = None,
        level: float = 0.95,
        ax: "Axes | None" = None,
        *,
        by: object = None,
        versus: object = None,
        value: Any = None,
        reference: float | None = None,
    ) -> "Axes":
        """Draws the slope with its bands, as ``plots.slope``. A new figure has the mean curve too.

        That of a nonlinear curve has its surface, its cumulative exposure-response curve, and its slope at
        ``value``. That of a curve with ``by=`` has each level's slope, and the difference if they are two.
        """
        from slopewise.display import term_plots

        asked = Section(term, by, versus, value, reference)
        if ax:
            return term_plots.main_panel(self, asked, response, level, ax)
        return term_plots.overview(self, asked, response, level)

    def plot_history(
        self, term: str | None = None, response: object = None, ax: "Axes | None" = None, at: Any = None
    ) -> "Axes":
        """Draws how the slope converged; see ``slopewise.plots.convergence``."""
        from slopewise.display import plots

        return plots.convergence(self, term, response, ax, at)
