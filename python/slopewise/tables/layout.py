"""Which columns of a table play which part in a model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from slopewise.base.limits import MAX_GROUPINGS
from slopewise.base.schema import tagged
from slopewise.tables.cells import mostly_numbers
from slopewise.tables.names import NUMBERED, fold, listing, unit_of
from slopewise.tables.table import Table


@tagged("table.layout")
@dataclass(frozen=True)
class Layout:
    """The roles of the columns. It is saved with a model, so that later files are read as the first were.

    A batch of curves holds, as numbers, each curve on its grid and then ``scalars``; and, as text,
    ``labels`` and ``ids``. An id, or a key that is not a time, is one of the ``implied_groups``. A fit that
    ``arranges_keys`` finds those among ``by``, and the ``order`` to sort by. Curves are ``scattered`` if each
    has positions of its own. ``units`` are those of curves' positions, where a header gave them.
    """

    curves: tuple[str, ...] = ()
    grids: tuple[np.ndarray, ...] = ()
    responses: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    group: str | None = None
    weight: str | None = None
    exposure: str | None = None
    ids: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    lags: dict[str, int] = field(default_factory=dict)
    implied_groups: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    # Long tables only.
    by: tuple[str, ...] = ()
    arranges_keys: bool = False
    order: tuple[str, ...] = ()
    along: str | None = None
    points: int | None = None
    scattered: bool = False
    average_repeats: bool = False
    total: bool = False

    def is_text(self, name: str) -> bool:
        """Whether a column holds labels, whatever they look like."""
        return fold(name) in map(fold, self.text)

    @property
    def scalars(self) -> list[str]:
        """The columns that give one number for each curve."""
        typed = [name for name in (*self.covariates, *self.responses) if not self.is_text(name)]
        return _named([*typed, self.weight, self.exposure])

    @property
    def labels(self) -> list[str]:
        """The columns that give one label for each curve."""
        return _named([*filter(self.is_text, (*self.covariates, *self.responses)), *self.groups])

    @property
    def groups(self) -> list[str]:
        """The columns within whose labels curves may be correlated."""
        return _named([self.group, *self.implied_groups])[:MAX_GROUPINGS]

    @property
    def spans(self) -> list[slice]:
        """Where each curve lies among a batch's numbers."""
        ends = np.cumsum([len(grid) for grid in self.grids]).tolist()
        return [slice(end - len(grid), end) for end, grid in zip(ends, self.grids, strict=True)]

    @property
    def expected(self) -> list[str | float]:
        """What a header should hold."""
        names = _named([*self.curves, *self.scalars, *self.labels, *self.ids, *self.by, self.along])
        return [*names, *(position for grid in self.grids if not self.by for position in grid.tolist())]

    def slot(self, scalar: str) -> int:
        """Where one of ``scalars`` lies among a batch's numbers."""
        return self.spans[-1].stop + self.scalars.index(scalar)

    def for_prediction(self, ids: Iterable[str]) -> "Layout":
        """The same curves and covariates, without the columns that only a fit needs."""
        return replace(
            self,
            responses=(),
            group=None,
            weight=None,
            ids=tuple(ids),
            implied_groups=(),
            arranges_keys=False,
            order=(),
        )

    def for_testing(self, ids: Iterable[str]) -> "Layout":
        """As for prediction, with the responses."""
        return replace(self.for_prediction(ids), responses=self.responses)

    def settled_by(self, table: Table, numeric_response: bool) -> "Layout":
        """Fills in what the first table decides: which columns hold labels, and a wide table's grids."""
        header = table.header
        for name in self.text:
            header.column(name)
        open_to_text = self.covariates if numeric_response else (*self.covariates, *self.responses)
        words = [
            name
            for name in open_to_text
            if not mostly_numbers(table.sample([header.column(name)]), table.dialect)
        ]
        layout = replace(self, text=(*self.text, *words))
        if self.by:
            inputs = [header.column(name) for name in self.curves]
        else:
            names = self.curves or (_only_curve(table),)
            curves = [header.curve(name, alone=len(names) == 1) for name in names]
            layout = replace(layout, curves=names, grids=tuple(np.array(list(curve)) for curve in curves))
            units = (unit_of(header.names[next(iter(curve.values()))]) for curve in curves)
            layout = replace(layout, units={name: own for name, own in zip(names, units, strict=True) if own})
            inputs = [column for curve in curves for column in curve.values()]
        seen: set[int] = set()
        for column in [*inputs, *map(header.column, (*self.covariates, *self.responses))]:
            if column in seen:
                raise ValueError(
                    f"column {header.names[column]!r} is given twice as a curve, covariate or response"
                )
            seen.add(column)
        return layout


def _named(names: Iterable[str | None]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name is not None]


def _only_curve(table: Table) -> str:
    curves = table.header.curves
    if len(curves) == 1:
        return "curve" if curves == [NUMBERED] else curves[0]
    if curves:
        raise ValueError(f"{table.header.table} has the curves {listing(curves)}; choose with --curve")
    raise ValueError(
        f"{table.header.table} has no columns named like 'signal_1', 'signal_2', or just numbers; "
        "for a table with one reading a row, give --curve, --by and --along"
    )
