"""The estimator whose response is a curve."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from slopewise.base import limits, threads
from slopewise.base.schema import tagged
from slopewise.data.grids import Grid
from slopewise.data.sources import ArraySource, CodedSource, FrameSource, JoinedSource, Source, source_of
from slopewise.data.vectors import Counted, names_of, weights_of
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.response_plan import ResponsePlan
from slopewise.estimators.response_state import ResponseState
from slopewise.estimators.specification import Specification
from slopewise.families.base import Family
from slopewise.families.gaussian import Gaussian
from slopewise.families.scores import Validation
from slopewise.inference.intervals import Band, Interval, Region, TestResult
from slopewise.responses import forecasts, reach
from slopewise.responses.results import CurveResults
from slopewise.responses.slopes import INTERCEPT
from slopewise.terms.base import Section
from slopewise.terms.design import Design
from slopewise.terms.response import NAME, ResponseTerm

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slopewise.display.summary import Summary


@tagged("estimator.response")
class FunctionalResponseRegressor(RegressorMixin, FunctionalEstimator[ResponseState]):
    """The regression of a whole curve on covariates and other curves, with bands along it.

    It takes one pass in constant memory, and fits of parts of the data can be merged. Each term has its own
    smoothness along the response. In ``term=``, name a term, one covariate or level such as "sex=m", or
    "intercept". ``by``, ``versus``, ``value`` and ``reference`` are as for ``FunctionalRegressor``.

    Parameters
    ----------
    response_grid : array of shape (n_points,), optional
        The positions of Y's columns, in your units. By default they are spread over [0, 1].
    response_domain : (float, float), optional
        By default, that grid and half a step beyond each end.
    response_periodic : bool
        Whether the response wraps around at the ends of its domain.
    grid, domain, terms, gaps, preprocess, missing_values, n_basis, dependence, halflife, random_state, n_jobs
        As for ``FunctionalRegressor``. They describe X, but ``missing_values`` may be in Y too.

    Examples
    --------
    >>> import slopewise as sw
    >>> random, t = np.random.default_rng(0), np.linspace(0, 1, 50)
    >>> dose = random.normal(size=(200, 1))
    >>> Y = dose * np.exp(-(((t - 0.4) / 0.1) ** 2)) + random.normal(size=(200, 50))
    >>> model = sw.FunctionalResponseRegressor(terms=[sw.Scalar("dose", 0)], response_grid=t).fit(dose, Y)
    >>> [(round(start, 1), round(stop, 1)) for start, stop, _ in model.regions("dose")]
    [(0.3, 0.5)]
    """

    response_grid: Any
    response_domain: Any
    response_periodic: bool

    def __init__(
        self,
        grid: Any = None,
        *,
        domain: Any = None,
        terms: Any = None,
        response_grid: Any = None,
        response_domain: Any = None,
        response_periodic: bool = False,
        gaps: str = "auto",
        preprocess: Any = (),
        missing_values: Any = (),
        n_basis: Any = "auto",
        dependence: str = "serial",
        halflife: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags

    # Learning

    def _curves_of(self, Y: Any, n_rows: int) -> ArraySource | FrameSource:
        if not hasattr(Y, "shape"):
            Y = np.asarray(Y, dtype=float)
        if len(Y.shape) != 2 or Y.shape[0] != n_rows or not Y.shape[1]:
            raise ValueError(
                f"Y has shape {tuple(Y.shape)}, but needs a curve, in a row of its own, for each of X's "
                f"{n_rows} rows"
            )
        if self._state:
            if Y.shape[1] != (n_points := len(self._state.design.terms[-1].columns)):
                raise ValueError(
                    f"Y has {Y.shape[1]} points a curve, but the model's response has {n_points}"
                )
            known, names = getattr(self, "response_names_in_", []), names_of(Y)
            if known and names and known != names:
                own, expected = next(pair for pair in zip(names, known, strict=True) if pair[0] != pair[1])
                raise ValueError(f"Y has the column {own!r} where the model's response has {expected!r}")
        return source_of(Y)

    def _training_source(self, X: Any, y: Any) -> Source:
        inputs = self._plain_source(X)
        return self._coded(JoinedSource(inputs, self._curves_of(y, inputs.shape[0]), self.n_features_in_))

    def _without_coded(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[Any, np.ndarray | None]:
        return y, weights  # the response is read with X

    def _responses(self, y: Any, counted: Counted, n_rows: int, classes: Any) -> tuple[np.ndarray, Family]:
        return np.empty((n_rows, 0)), Gaussian()

    def _empty_state(
        self, source: Source, family: Family, n_responses: int, n_groupings: int
    ) -> ResponseState:
        joined = source.plain if isinstance(source, CodedSource) else source
        assert isinstance(joined, JoinedSource)
        specification = Specification.of(vars(self) | {"penalty": "auto", "fit_intercept": True}, family)
        inputs = Design.of(joined.inputs, vars(self), True, specification.first_basis)
        if taken := {NAME, INTERCEPT} & {term.name for term in inputs.terms}:
            raise ValueError(f"{taken.pop()!r} is a part of this model: give the term another name")
        periodic = limits.one_of(
            "response_periodic", self.response_periodic, True, False, np.True_, np.False_
        )
        try:
            grid = Grid.of(
                self.response_grid, self.response_domain, joined.responses.shape[1], bool(periodic)
            )
        except ValueError as error:
            raise ValueError(f"Y does not suit response_grid or response_domain: {error}") from None
        design = inputs.with_terms([*inputs.terms, ResponseTerm.of(grid, joined.offset)])
        return ResponseState.empty(ResponsePlan(specification), design, 1 if design.random else n_groupings)

    def _check_reaches(self, design: Design) -> None:
        *inputs, response = design.terms
        assert response.axis
        for term in inputs:
            reach.check(term, response.axis)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Forgets any earlier fit and learns from these rows.

        Parameters
        ----------
        X, sample_weight, groups
            As for ``FunctionalRegressor``.
        y : array or data frame of shape (n_rows, n_points)
            The response curves. Each may have gaps (NaN), but needs a reading.
        """
        return self._fit(X, y, sample_weight, groups)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learns from more rows, any number at a time. If it fails, the model stays as it was."""
        return self._partial_fit(X, y, sample_weight, groups)

    def merge(self, other: "FunctionalResponseRegressor") -> Self:
        """Adds the rows that ``other`` has seen, as if they came next, and returns this model."""
        if any(getattr(model, "halflife", None) is not None for model in (self, other)):
            raise ValueError("only models with no halflife can be merged")
        return self._merge(other, ("dependence", "response_periodic"))

    def sibling(self) -> Self:
        """A model with this one's bases and none of its rows, to fit another part of the data and merge."""
        return self._sibling()

    # Answers

    def _results(self) -> CurveResults:
        with self._lock:
            return self._fitted().results(threads.count(self.n_jobs))

    def _read(self, X: Any) -> tuple[CurveResults, Source]:
        with self._lock:
            return self._results(), self._source(X)

    @property
    def response_grid_(self) -> np.ndarray:
        return self._fitted().response.grid.points.copy()

    @property
    def n_effective_(self) -> float:
        """How many independent curves of equal weight the rows are worth."""
        return self._results().worth.n_rows

    @property
    def n_basis_(self) -> dict[str, int]:
        """The size of each curve's basis, of each Smooth's, and under "response" of the response's."""
        predictor = self._results().predictor
        return {term.name: term.size for term in (*predictor.design.terms, predictor.response) if term.axis}

    @property
    def intercept_(self) -> np.ndarray:
        return self.slope(INTERCEPT)

    def predict(self, X: Any) -> np.ndarray:
        """The mean curve of each row, of shape (n_rows, n_points)."""
        results, source = self._read(X)
        curves = results.predictor.predicted(source, threads.count(self.n_jobs)).curves
        return results.predictor.with_levels(curves, source)

    @threads.serial_blas
    def predict_interval(
        self, X: Any, level: float = 0.95, simultaneous: bool = False, of: str = "response"
    ) -> np.ndarray:
        """Limits of shape (n_rows, n_points, 2), for a new curve or, with ``of="mean"``, its mean.

        They hold at each point or, if ``simultaneous``, all along that row's curve.
        """
        (results, source), level = self._read(X), limits.fraction("level", level)
        method = (
            forecasts.mean_limits
            if limits.one_of("of", of, "response", "mean") == "mean"
            else forecasts.response_limits
        )
        return method(results, source, level, bool(simultaneous), threads.count(self.n_jobs))

    @threads.serial_blas
    def contrast(self, X1: Any, X0: Any, level: float = 0.95, simultaneous: bool = False) -> Interval:
        """The mean curve at each row of X1 less that at the same row of X0, with its band.

        Either may have just one row, which then stands for all. The fields have shape (n_rows, n_points).
        """
        (results, first), second = self._read(X1), self._read(X0)[1]
        return forecasts.contrast(
            results, (first, second), level, bool(simultaneous), threads.count(self.n_jobs)
        )

    def slope(self, term: str | None = None, at: Any = None, **section: Any) -> np.ndarray:
        """What one more unit of a term adds to the response, on its grid or ``at`` other positions.

        A number, or a curve with ``reach="now"``, has a curve of shape (n_points,). Several covariates or
        levels have one each, in rows. A curve or a ``Smooth`` has a surface, of shape (n_own, n_points), and
        then ``at`` is a pair.
        """
        results = self._results()
        slope = results.find(Section(term, **section), at)
        return slope.shaped(results.estimate(slope))

    @threads.serial_blas
    def band(
        self,
        level: float = 0.95,
        simultaneous: bool = False,
        *,
        term: str | None = None,
        at: Any = None,
        **section: Any,
    ) -> Band:
        """The slope with a confidence band, which holds at each point or, if ``simultaneous``, at all.

        Where the slope has two axes, the band's ``grid`` is the pair of them.
        """
        results = self._results()
        return results.band(results.find(Section(term, **section), at), level, bool(simultaneous))

    @threads.serial_blas
    def effect(
        self,
        start: Any = None,
        stop: Any = None,
        level: float = 0.95,
        *,
        term: str | None = None,
        within: Any = None,
        **section: Any,
    ) -> Interval:
        """The slope's integral over the response from ``start`` to ``stop``, by default its whole domain.

        For a surface, it is what raising the curve by one adds to that integral: all of the curve, or the
        range ``within=(first, last)``. For a ``Smooth``, it is the change from the first of those to the
        last.
        """
        results = self._results()
        return results.effect(results.find(Section(term, **section)), (start, stop), within, level)

    @threads.serial_blas
    def test(self, term: str | None = None, **section: Any) -> TestResult:
        """Tests that a term is zero everywhere, by its largest standardised slope or broad effect."""
        return self._results().test(Section(term, **section))

    @threads.serial_blas
    def regions(self, term: str | None = None, level: float = 0.95, **section: Any) -> list[Region]:
        """The stretches where the simultaneous band leaves out zero, as ``(start, stop, effect)``.

        Where the slope has two axes, ``start`` and ``stop`` are pairs: a label and a position, or the corners
        of the box around a patch of a surface.
        """
        results = self._results()
        return results.regions(results.find(Section(term, **section)), level)

    def _observed(self, y: Any, n_rows: int) -> np.ndarray:
        return self._coded(self._curves_of(y, n_rows)).numbers(slice(None), slice(None))

    def _errors(self, X: Any, y: Any, sample_weight: Any) -> forecasts.Errors:
        predicted = self.predict(X)
        observed = self._observed(y, len(predicted))
        return forecasts.Errors.of(observed, predicted, weights_of(sample_weight, len(predicted)))

    def validate(self, X: Any = None, y: Any = None, *, sample_weight: Any = None) -> Validation:
        """The cross-validated error over the whole curve, from what the model keeps; or that on X and y.

        Whole curves are left out, with their groups or dependent neighbours. ``r2`` is about the mean curve.
        """
        if (X is None) != (y is None):
            raise ValueError("give both X and y, for a test set, or neither")
        if X is None:
            return self._results().validation.get()
        found = self._errors(X, y, sample_weight).pooled(self._fitted().response.grid.weights)
        return replace(found, method=f"{len(y):,} given rows")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean of each point's R², as for any scikit-learn regressor. Gaps are left out."""
        return self._errors(X, y, sample_weight).mean_r_squared

    @threads.serial_blas
    def summary(self, level: float = 0.95) -> "Summary":
        """The cross-validated error, each term's test, and the stretches of the response where it matters."""
        from slopewise.display.response_summary import describe

        results, level = self._results(), limits.fraction("level", level)
        return self._completed(describe(type(self).__name__, results, level))

    def plot(
        self, term: str | None = None, level: float = 0.95, ax: "Axes | None" = None, **section: Any
    ) -> "Axes":
        """Draws a term's curves with their bands and the stretches that matter, or its surface as a heat map.

        With several terms and none named, a new figure has a panel for each.
        """
        from slopewise.display.response_plots import effects

        return effects(self, Section(term, **section), level, ax)

    def plot_predictions(self, X: Any, y: Any, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Draws a few observed curves, each beside its prediction and the band for a new curve."""
        from slopewise.display.response_plots import predictions

        return predictions(self, X, y, level, ax)
