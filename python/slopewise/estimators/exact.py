"""The exact penalised estimators."""

from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from slopewise.base.schema import tagged
from slopewise.estimators.classification import LinearClassifier
from slopewise.estimators.regression import LinearRegressor
from slopewise.families import family_of


def _is_least_squares(model: object) -> bool:
    try:
        return family_of(getattr(model, "loss", "squared")).is_least_squares
    except ValueError:
        return False


def _is_one_pass(model: "FunctionalRegressor") -> bool:
    if not _is_least_squares(model):
        raise AttributeError(
            "only squared loss is exact in one pass; use FunctionalSGDRegressor for a stream"
        )
    return True


@tagged("estimator.regressor")
class FunctionalRegressor(LinearRegressor):
    """The exact penalised regression of a number on curves, with jackknife bands.

    Under squared loss it takes one pass in constant memory, and fits of parts of the data can be merged.
    Other losses iterate in ``fit``, over projected curves held in memory.

    Parameters
    ----------
    grid : array of shape (n_points,), optional
        The columns' positions, in your units. By default they are spread over [0, 1].
    domain : (float, float), optional
        The range integrated over. By default, the grid and half a step beyond each end.
    terms : list of Curve and Scalar, optional
        Several inputs, in place of ``grid``, ``domain`` and ``gaps``.
    gaps : "auto", "model", "interpolate", "zero" or "rescale"
        What NaN in a curve stands for; see ``Curve``.
    preprocess : "auto", "snv", "msc", or transformers
        For every curve that has none of its own; see ``Curve``. "auto" is decided on up to 1,000 rows.
    missing_values : sequence of float
        Codes, such as -9999, that stand for NaN. A row is left out if its response, a covariate or a whole
        curve is such.
    loss : "squared", "poisson", "huber" or Quantile
    penalty : "auto", float, Penalty, or a dict of these by term
        By default, chosen by marginal likelihood when a result is asked for.
    n_basis : "auto" or int
        Splines for each curve, never more than it has points. By default, as many as the rows call for.
    fit_intercept : bool
    dependence : "serial", "independent" or "both"
        Whether neighbouring rows may be correlated. ``groups`` take their place, unless it is "both".
    halflife : float, optional
        The number of rows over which a row's weight halves.
    history : sequence of int, optional
        Row counts at which to keep the slope, in ``history_``.
    random_state : ignored
        The exact fit is not random. Accepted so that the estimators are interchangeable.
    n_jobs : int, optional
        Threads. By default, all cores, or a worker process's share of them.

    Examples
    --------
    >>> import slopewise as sw
    >>> X, y = sw.datasets.simulate(2000, "sine", random_state=0)
    >>> model = sw.FunctionalRegressor(grid=sw.datasets.GRID, domain=(0, 1)).fit(X, y)
    >>> model.effect(0, 0.25).lower > 0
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
        penalty: Any = "auto",
        n_basis: Any = "auto",
        fit_intercept: bool = True,
        dependence: str = "serial",
        halflife: float | None = None,
        history: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @available_if(_is_one_pass)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learns from more rows, any number at a time. If it fails, the model stays as it was."""
        return self._partial_fit(X, y, sample_weight, groups)

    def merge(self, other: "FunctionalRegressor") -> Self:
        """Adds the rows that ``other`` has seen, as if they came next, and returns this model."""
        for model in self, other:
            if not _is_least_squares(model) or getattr(model, "halflife", None) is not None:
                raise ValueError("only models with squared loss and no halflife can be merged")
        return self._merge(other, ("penalty", "dependence", "fit_intercept"))

    def sibling(self) -> Self:
        """A model with this one's basis and none of its rows, to fit another part of the data and merge."""
        return self._sibling()


@tagged("estimator.classifier")
class FunctionalClassifier(LinearClassifier):
    """The exact penalised logistic regression of a class on curves, with jackknife bands on the log-odds.

    It iterates in ``fit``, over projected curves held in memory.
    Parameters are as for ``FunctionalRegressor``.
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
        penalty: Any = "auto",
        n_basis: Any = "auto",
        fit_intercept: bool = True,
        dependence: str = "serial",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())
