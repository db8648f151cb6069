"""The polynomial estimator."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from slopewise.base import limits, threads
from slopewise.base.deferred import Deferred
from slopewise.base.schema import tagged
from slopewise.data.chunks import Chunk
from slopewise.data.sources import Source
from slopewise.data.vectors import Counted, numbers_of
from slopewise.estimators import judging
from slopewise.estimators.checking import CheckedEstimator
from slopewise.estimators.linear_state import LinearState
from slopewise.estimators.polynomial_state import PolynomialState
from slopewise.estimators.specification import Specification
from slopewise.families.base import Family, Forecast
from slopewise.families.gaussian import Gaussian
from slopewise.families.scores import Validation
from slopewise.inference.diagnostics import Residuals
from slopewise.inference.intervals import TestResult
from slopewise.inference.noise import Noise
from slopewise.inference.results import Results
from slopewise.learners.stream import Stream
from slopewise.polynomial import components
from slopewise.polynomial.plan import PolynomialPlan
from slopewise.polynomial.results import Linear, PolynomialResults
from slopewise.polynomial.schemes import Scheme, Tikhonov
from slopewise.polynomial.settings import Settings
from slopewise.terms.design import Design

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slopewise.display.summary import Summary

SLIGHT = 0.05  # a mean leverage, below which residuals differ little from left-out ones
_RIDGE = Tikhonov(iterations=1)


@tagged("estimator.polynomial")
class FunctionalPolynomialRegressor(RegressorMixin, CheckedEstimator[PolynomialState]):
    """Regression of a number on a polynomial of curves: ``u₀ + ∫ u₁ X + ∬ u₂ X X + …``.

    With the defaults it keeps to ``FunctionalRegressor``'s fit unless a polynomial clearly predicts better.
    With ``standardize=False`` and a given degree and regularisation, it is the estimator of Holzleitner and
    Pereverzyev to the letter.

    Parameters
    ----------
    degree : "auto" or int, from 1 to 6
        By default 1, 2 or 3, by the error out of sample.
    regularization : "auto" or float
        λ, on the scale of the eigenvalues of K/N.
    scheme : Tikhonov, Landweber or Cutoff
    standardize : bool
        Centre, scale and partly whiten the curves, and leave the intercept unpenalised.
    solver : "auto", "dual", "primal" or "lowrank"
        N × N equations, monomials of the curves' leading scores, or the kernel at landmark curves.
    grid, domain, terms, gaps, preprocess, missing_values, n_jobs
        As for ``FunctionalRegressor``. Covariates enter the polynomial as curves do.
    random_state : ignored
        The fit is not random. Accepted so that the estimators are interchangeable.

    Examples
    --------
    >>> import slopewise as sw
    >>> X, y = sw.datasets.simulate(200, "bumps", noise=0.1, random_state=0)
    >>> model = sw.FunctionalPolynomialRegressor().fit(X, y + X.mean(1) ** 2)
    >>> model.degree_, model.component(2).shape, model.test_linearity().p_value < 0.01
    (2, (200, 200), True)
    """

    def __init__(
        self,
        degree: int | str = "auto",
        regularization: float | str = "auto",
        scheme: Scheme = _RIDGE,
        standardize: bool = True,
        solver: str = "auto",
        grid: Any = None,
        domain: Any = None,
        *,
        terms: Any = None,
        gaps: str = "auto",
        preprocess: Any = (),
        missing_values: Any = (),
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _responses(self, y: Any, counted: Counted, n_rows: int, classes: Any) -> tuple[np.ndarray, Family]:
        values = numbers_of(y, "y")
        if values.shape not in ((n_rows,), (n_rows, 1)):
            raise ValueError(
                f"y has shape {values.shape}, but must have one number for each of {n_rows} rows"
            )
        responses, family = column_or_1d(values, warn=True)[:, None], Gaussian()
        family.check(responses, counted)
        self.responses_ = [None]
        return responses, family

    def _empty_state(
        self, source: Source, family: Family, n_responses: int, n_groupings: int
    ) -> PolynomialState:
        settings, specification = Settings.of(vars(self)), Specification(family)
        design_for = partial(Design.of, source, vars(self), True)
        (design := design_for(settings.basis)).refuse_if_not_plain("a polynomial model")
        stream = Stream.empty(PolynomialPlan(settings), design, 1, min(n_groupings, 1))
        return PolynomialState(
            stream, LinearState.empty(specification, design_for(specification.first_basis), 1, n_groupings)
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Forgets any earlier fit and learns from these rows.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            A curve may have gaps (NaN).
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            Relative weights. A row of weight zero is not counted.
        groups : labels of shape (n_rows,), optional
            Rows of one group are left out together when a fit is judged.
        """
        return self._fit(X, y, sample_weight, groups)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learns from more rows. The first 1,000 fix the scores; after them, memory is constant.

        If it fails, the model stays as it was.
        """
        return self._partial_fit(X, y, sample_weight, groups)

    def merge(self, other: "FunctionalPolynomialRegressor") -> Self:
        """Adds the rows that ``other`` has seen, and returns this model.

        Models that are both past their warm-up must share its basis: see ``sibling``.
        """
        return self._merge(other, ("degree", "regularization", "scheme", "standardize", "solver"))

    def sibling(self) -> Self:
        """A model with this one's basis and none of its rows, to fit another part of the data and merge."""
        return self._sibling()

    def _solved(self) -> tuple[PolynomialResults, Linear]:
        with self._lock:
            state, n_threads = self._fitted(), threads.count(self.n_jobs)
            return state.results(n_threads), partial(state.linear_results, n_threads)

    def _predict(self, X: Any) -> tuple[PolynomialResults, Source, np.ndarray]:
        with self._lock:
            (results, linear), source = self._solved(), self._source(X)
        return results, source, results.predict(source, linear, threads.count(self.n_jobs))

    def _cross_validated(self, number: int) -> Validation:
        return self._solved()[0].validation.get()

    def _all_predictors(self, results: Results, source: Source) -> np.ndarray:
        return self._solved()[0].predict(source, lambda: results, threads.count(self.n_jobs))[:, None]

    @property
    def _noise(self) -> Deferred[Noise]:
        return self._solved()[0].noise

    def _kept_residuals(self, responses: np.ndarray) -> np.ndarray | None:
        return self._fitted().left_out_residuals(responses, threads.count(self.n_jobs))

    def _can_leave_out(self, y: Any) -> bool:
        if not self._solved()[0].fit.polynomials or self.effective_dimension_ <= SLIGHT * self.n_rows_:
            return True
        return self._kept_residuals(np.ravel(numbers_of(y, "y"))) is not None

    def _left_out(self, responses: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        if not self._can_leave_out(responses):
            raise ValueError(
                "a polynomial on so few rows has left-out residuals only for all its training rows, in their "
                "order, and only while it keeps them: after fit, or saved with keep_rows=True (--keep-rows)"
            )
        residuals = self._kept_residuals(responses)
        return predictors if residuals is None else (responses - residuals)[:, None]

    def _judge(self, results: Results, training: bool) -> judging.Judge:
        """Leverages are the linear fit's."""
        own, linear = self._solved()[0], super()._judge(results, training)

        def judge(chunk: Chunk, number: int) -> Residuals:
            responses, predictors = chunk.responses[:, 0], self._all_predictors(results, chunk.source)
            predictors = self._left_out(responses, predictors) if training else predictors
            sizes = partial(own.noise_sizes, chunk.source, results, threads.count(self.n_jobs))
            forecast = Forecast(predictors[:, 0], sizes, sizes)
            tails = results.family.tails(responses, predictors, forecast, own.noise.get().values)
            return Residuals(predictors, linear(chunk, number).leverages, tails)

        return judge if own.fit.polynomials else linear

    def predict(self, X: Any) -> np.ndarray:
        """The fitted mean of each row's response."""
        return self._predict(X)[2]

    def predict_interval(self, X: Any, level: float = 0.95, of: str = "response") -> np.ndarray:
        """Lower and upper limits for a new response, of shape (n_rows, 2), from out-of-sample residuals.

        They hold for curves like the training curves; ``novelty`` tells which those are.
        """
        if limits.one_of("of", of, "response", "mean") == "mean":
            raise ValueError("a polynomial fit has intervals for a new response only, not for its mean")
        level = limits.fraction("level", level)
        results, source, predictions = self._predict(X)
        with threads.serial_blas:
            linear = self._linear_results()
            sizes = results.noise_sizes(source, linear, threads.count(self.n_jobs))
        errors = np.outer(sizes, results.error_limits(level)) + linear.responses[0].worth.get().allowance
        return predictions[:, None] + errors

    def component(
        self, order: int, term: str | Sequence[str] | None = None, at: Any = None, about: str = "zero"
    ) -> float | np.ndarray:
        """The symmetric coefficient function of one order, in the user's units: a number, a curve, a surface.

        Integrated against that many copies of a curve, the components of all orders sum to its prediction.

        Parameters
        ----------
        order : int
        term : str, or one for each axis
            Needed with several curves. ``("a", "b")`` is the surface between two terms; it and its transpose
            both count towards a prediction.
        at : array of shape (n_positions,), optional
            Positions along every axis that is a curve. By default the grid; needed above order 2.
        about : "zero" or "mean"
            With ``"mean"``, the components are those of a curve's difference from the mean curve.

        Returns
        -------
        float, or array with ``order`` axes
        """
        return components.component(*self._solved(), order, term, None if at is None else np.ravel(at), about)

    def test_linearity(self) -> TestResult:
        """Tests that a linear model is enough, against quadratic and cubic terms, on up to 2,048 rows."""
        with self._lock:
            state = self._fitted()
        return TestResult(*state.linearity(threads.count(self.n_jobs)))

    @property
    def solver_(self) -> str:
        """``"dual"``, ``"primal"`` or ``"lowrank"``."""
        return self._solved()[0].fit.solver

    @property
    def degree_(self) -> int:
        return self._solved()[0].fit.degree

    @property
    def polynomial_share_(self) -> float:
        """The polynomial's weight in its blend with ``FunctionalRegressor``'s fit."""
        return self._solved()[0].fit.share

    @property
    def regularization_(self) -> float:
        """λ. Where the linear fit is kept, the strength of its first curve's penalty."""
        results, linear = self._solved()
        if results.fit.polynomials:
            return results.fit.polynomials[0].regularization
        return next((own.strength for own in linear().responses[0].penalties.values()), 0.0)

    @property
    def effective_dimension_(self) -> float:
        """Σ σ / (σ + λ) over the eigenvalues of K/N, with one for a free intercept; blended as the fit is."""
        return self._solved()[0].effective_dimension.get()

    def summary(self, level: float = 0.95) -> "Summary":
        """What was fitted and how, its error out of sample, and the test of linearity."""
        from slopewise.display.polynomial_summary import describe

        results, linear = self._solved()
        summary = describe(type(self).__name__, results, linear(), limits.fraction("level", level))
        return self._completed(summary)

    def plot(self, term: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draws the slope and the quadratic surface at the mean curve, and returns the surface's Axes."""
        from slopewise.display import polynomial_plots

        return polynomial_plots.overview(self, term, ax)
