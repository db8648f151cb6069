"""A curve as users describe it, and the term that it becomes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.base.limits import GAPS, REACHES, one_of
from slopewise.base.schema import tagged
from slopewise.data.grids import Grid
from slopewise.data.sources import Source
from slopewise.terms.base import BasisRule, Term
from slopewise.terms.by import ByTerm
from slopewise.terms.columns import column_indices
from slopewise.terms.slope import CurveTerm
from slopewise.terms.steps import steps_of
from slopewise.terms.surface import SurfaceTerm


@tagged("input.curve")
@dataclass(frozen=True, eq=False)
class Curve:
    """A functional input: columns of X that are readings of one curve.

    Parameters
    ----------
    name : str
        What methods call it, in ``term=``.
    columns : slice, or sequence of int or str
        By index, by name, or by a slice of either. A slice of names includes its end.
    grid : array of shape (n_points,), optional
        The columns' positions, in your units. By default they are spread over [0, 1].
    domain : (float, float), optional
        The range integrated over. By default, the grid and half a step beyond each end.
    periodic : bool
        Whether the slope wraps around at the ends of the domain, as over a day or a year.
    preprocess : "auto", "snv", "msc", a transformer, or a sequence of these
        Applied in order to every curve, once it is cropped to the domain, and saved with the model. With
        "auto", cross-validation chooses among none, the standard normal variate at full or half power, and
        multiplicative scatter correction. The transformers are those two and ``SavitzkyGolay``.
    gaps : "auto", "model", "interpolate", "zero" or "rescale"
        What NaN stands for. "model" fills it with what the curve's other readings and the other curves
        suggest, and allows for the doubt. "auto" does too, but refuses curves that simply end at different
        points. "interpolate" draws straight lines, and stays level beyond the first and the last reading.
        "rescale" stretches each curve, from its first reading to its last, over the whole grid.
    nonlinear : bool
        Fit ∫ F(X(t), t) dt, a surface over value and position. On lags, that is a distributed lag nonlinear
        model. Its methods then take ``value=`` and ``reference=``.
    by : int or str, optional
        A column of labels. Each level gets a slope and an intercept of its own, and methods then take ``by=``
        and ``versus=``.
    reach : "all", "past" or "now"
        Where the response is a curve too: what acts on it at each position. That is the whole of this curve,
        its readings up to that position, or only its value there.
    """

    name: str
    columns: Any
    grid: Any = None
    domain: Any = None
    periodic: bool = False
    preprocess: Any = ()
    gaps: str = "auto"
    nonlinear: bool = False
    by: Any = None
    reach: str = "all"

    def bind(self, source: Source, basis: BasisRule) -> Term:
        columns = column_indices(self.name, self.columns, source)
        grid = Grid.of(self.grid, self.domain, len(columns), self.periodic)
        gaps, reach = one_of("gaps", self.gaps, *GAPS), one_of("reach", self.reach, *REACHES)
        curve = CurveTerm(self.name, columns, grid, basis(grid), steps_of(self.preprocess), gaps, reach=reach)
        is_nonlinear = one_of("nonlinear", self.nonlinear, True, False, np.True_, np.False_)
        if reach != "all" and (is_nonlinear or self.by is not None):
            raise ValueError(
                f"term {self.name!r} has reach={reach!r}, which goes with neither by= nor nonlinear="
            )
        term = SurfaceTerm.of(curve) if is_nonlinear else curve
        return term if self.by is None else ByTerm.of(term, self.by, source)
