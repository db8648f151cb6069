"""The polynomial estimator."""

import copy
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from slopewise import limits, threads
from slopewise.design import Design
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.exact import FunctionalRegressor
from slopewise.inference import TestResult, next_value_limits
from slopewise.inputs import (
    Chunk,
    Source,
    keys_of,
    numbers_of,
    refuse_first,
    refuse_unusable_responses,
    weights_of,
)
from slopewise.losses import Loss
from slopewise.polynomial import components, linearity
from slopewise.polynomial.description import describe
from slopewise.polynomial.fit import Fit
from slopewise.polynomial.schemes import Scheme, Tikhonov
from slopewise.polynomial.settings import Settings
from slopewise.polynomial.state import State
from slopewise.recipe import Recipe
from slopewise.solution import Solution
from slopewise.storage import stored
from slopewise.stream import Stream
from slopewise.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RIDGE = Tikhonov(iterations=1)


@stored
class FunctionalPolynomialRegressor(RegressorMixin, FunctionalEstimator):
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
    grid, domain, terms, n_jobs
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

    grid: Any
    domain: Any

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
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @property
    def _threads(self) -> int:
        return threads.count(self.n_jobs)

    def _chunk(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Chunk:
        """Checks the arguments, and starts the state of this estimator, a draft, if it has none."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        source, targets = self._source(X), numbers_of(y, "y")
        n_rows = source.shape[0]
        if targets.shape not in ((n_rows,), (n_rows, 1)):
            raise ValueError(
                f"y has shape {targets.shape}, but must have one number for each of {n_rows} rows"
            )
        targets, weights = column_or_1d(targets, warn=True), weights_of(sample_weight, n_rows)
        counted = True if weights is None else weights > 0
        refuse_unusable_responses(targets, counted)
        keys = None if groups is None else keys_of(groups, n_rows, counted)
        if self._state is None:
            self._start(source, keys is not None)
        return Chunk(source, targets[:, None], weights, None, keys)

    def _start(self, source: Source, grouped: bool) -> None:
        settings = Settings.of(self.get_params(deep=False))
        recipe = Recipe.of(FunctionalRegressor().get_params(), Loss.of("squared"))
        own, linear = (
            Design.of(source, self.terms, self.grid, self.domain, True, basis)
            for basis in (settings.basis, recipe.first_basis)
        )
        self._state = State.empty(settings, own, Stream.empty(recipe, linear, 1, grouped))
        self.responses_ = [None]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Forgets any earlier fit and learns from these rows.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            A curve may have gaps (NaN) in up to half of its points.
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            Relative weights. A row of weight zero is not counted.
        groups : labels of shape (n_rows,), optional
            Rows of one group are left out together when a fit is judged.
        """
        with self._change(forget=True) as draft:
            chunk = draft._chunk(X, y, sample_weight, groups)
            draft._state = draft._state.fitted(chunk, self._threads)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learns from more rows. The first 1,000 fix the scores; after them, memory is constant.

        If it fails, the model stays as it was.
        """
        with self._change() as draft:
            chunk = draft._chunk(X, y, sample_weight, groups)
            draft._state = draft._state.extended(chunk, self._threads)
        return self

    def merge(self, other: "FunctionalPolynomialRegressor") -> Self:
        """Adds the rows that ``other`` has seen, and returns this model.

        Models that are both past their warm-up must share its basis: see ``sibling``.
        """
        return self._merge(other, ("degree", "regularization", "scheme", "standardize", "solver"))

    def sibling(self) -> Self:
        """A model with this one's basis and none of its rows, to fit another part of the data and merge."""
        return self._sibling()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, atomically, for ``slopewise.load``. A stream can be resumed from it exactly."""
        with self._lock:
            solved = copy.copy(self)
            # The fit is saved too, so that loading need not tune. Rows too few to tune on are saved alone.
            with suppress(ValueError):
                solved._state = replace(self._fitted(), fit=self._solved()[1])
            FunctionalEstimator.save(solved, path)

    def _solved(self) -> tuple[State, Fit]:
        with self._lock:
            return self._fitted(), self._state.solution(self._threads)

    def _predict(self, X: Any) -> tuple[State, np.ndarray]:
        with self._lock:
            (state, fit), source = self._solved(), self._source(X)
        predictions, n_threads = np.empty(source.shape[0]), self._threads
        if state.settings.blends:
            predictions = state.linear.solution(n_threads).predictors(source, n_threads)[:, 0]
        if fit.polynomials:
            for rows, features in state.design.features(source, n_threads):
                own = fit.polynomial(features, n_threads)
                if state.settings.blends:
                    own = predictions[rows] + fit.share * fit.departures(predictions[rows], own)
                predictions[rows] = own
        refuse_first(~np.isfinite(predictions), predictions, "the prediction", "its powers overflow")
        return state, predictions

    def predict(self, X: Any) -> np.ndarray:
        """The fitted mean of each row's response."""
        return self._predict(X)[1]

    def predict_interval(self, X: Any, level: float = 0.95, of: str = "response") -> np.ndarray:
        """Lower and upper limits for a new response, of shape (n_rows, 2), from out-of-sample residuals.

        They hold for curves like the training curves; ``novelty`` tells which those are.
        """
        if limits.one_of("of", of, "response", "mean") == "mean":
            raise ValueError("a polynomial fit has intervals for a new response only, not for its mean")
        tail, (state, predictions) = (1 - limits.fraction("level", level)) / 2, self._predict(X)
        return predictions[:, None] + next_value_limits(state.residuals(self._threads), tail, 1 - tail)

    def component(
        self, order: int, term: str | Sequence[str] | None = None, at: Any = None, about: str = "zero"
    ) -> Any:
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
        return components.component(*self._solved(), order, term, at, about, self._threads)

    def test_linearity(self) -> TestResult:
        """Tests that a linear model is enough, against quadratic and cubic terms, on up to 2,048 rows."""
        state = self._fitted()
        return linearity.test(state.sampled(self._threads), state.design, state.linear.grouped, self._threads)

    def _solution(self) -> Solution:
        with self._lock:
            return self._fitted().linear.solution(self._threads)

    @property
    def solver_(self) -> str:
        """``"dual"``, ``"primal"`` or ``"lowrank"``."""
        return self._solved()[1].solver

    @property
    def degree_(self) -> int:
        return max((own.kernel.degree for own in self._solved()[1].polynomials), default=1)

    @property
    def polynomial_share_(self) -> float:
        """The polynomial's weight in its blend with ``FunctionalRegressor``'s fit."""
        return self._solved()[1].share

    @property
    def regularization_(self) -> float:
        """λ. Where the linear fit is kept, the strength of its first curve's penalty."""
        state, fit = self._solved()
        if fit.polynomials:
            return fit.polynomials[0].regularization
        return next(
            (own.strength for own in state.linear.solution(self._threads).fits[0].penalties.values()), 0.0
        )

    @property
    def effective_dimension_(self) -> float:
        """Σ σ / (σ + λ) over the eigenvalues of K/N, with one for a free intercept; blended as the fit is."""
        return self._solved()[0].effective_dimension(self._threads)

    def summary(self, level: float = 0.95) -> Summary:
        """What was fitted and how, its error out of sample, and the test of linearity."""
        with self._lock:
            return describe(self, *self._solved(), limits.fraction("level", level), self._threads)

    def plot(self, term: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draws the curve and the surface; see ``slopewise.polynomial.plots``."""
        from slopewise.polynomial import plots

        return plots.overview(self, term, ax)
