"""How well some rows were predicted."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from slopewise.base.schema import tagged


@tagged("validation")
@dataclass(frozen=True, repr=False)
class Validation:
    """A model's error on rows that it has not seen. A figure that does not apply is ``None``.

    Attributes
    ----------
    rmse, bias : float
        The root mean square, and the mean, of prediction less response.
    r2, rpd : float
        The share of the response's variance that is predicted, and its standard deviation over ``rmse``.
    deviance : float
        The mean for a row, under a link. It is twice the log loss for classes, and twice the negative partial
        log likelihood for lifetimes.
    dispersion : float
        Pearson's: 1 for Poisson counts, and the squared coefficient of variation under gamma loss.
    auc, accuracy : float
        For classes. With more than two, ``auc`` is the mean of each against the rest.
    pinball : float
        A quantile's mean loss.
    concordance : float
        Harrell's, of lifetimes: the share of pairs in which the row of the higher hazard ended first.
    method : str
        Which rows were left out.
    """

    rmse: float | None = None
    r2: float | None = None
    bias: float | None = None
    rpd: float | None = None
    deviance: float | None = None
    dispersion: float | None = None
    auc: float | None = None
    accuracy: float | None = None
    pinball: float | None = None
    concordance: float | None = None
    method: str = ""

    @classmethod
    def of_errors(cls, mean_square: float, bias: float | None, variance: float) -> Self:
        """``variance`` is the response's."""
        rmse = float(np.sqrt(max(mean_square, 0)))
        if not variance > 0:
            return cls(rmse, bias=bias)
        return cls(
            rmse, float(1 - rmse**2 / variance), bias, float(np.sqrt(variance) / rmse) if rmse else np.inf
        )

    @classmethod
    def side_by_side(cls, each: list[Self]) -> Self:
        """With an array for each figure, which has a value for each response."""
        names = dict.fromkeys(name for own in each for name in own.figures)
        arrays: dict[str, Any] = {
            name: np.array([own.figures.get(name, np.nan) for own in each]) for name in names
        }
        return cls(**arrays, method=each[0].method)

    @property
    def figures(self) -> dict[str, float]:
        """Those that apply, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "method"}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def error(self) -> float:
        """The figure that the model's own loss is nearest to."""
        return next(own for own in (self.pinball, self.deviance, self.rmse) if own is not None)

    def pooled(self, later: Self, share: float) -> Self:
        """Of a mixture in which these rows have this share."""
        figures = later.figures | self.figures
        for name in self.figures.keys() & later.figures.keys():
            figures[name] = share * self.figures[name] + (1 - share) * later.figures[name]
        return type(self)(**figures, method=self.method if share > 0.5 else later.method)

    def __repr__(self) -> str:
        with np.printoptions(precision=4):
            cells = [f"{name}={own if np.ndim(own) else f'{own:.4g}'}" for name, own in self.figures.items()]
        return f"Validation({', '.join(cells)}, method={self.method!r})"
