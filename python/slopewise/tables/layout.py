"""Which columns of a table play which part in a model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from slopewise.base.limits import MAX_GROUPINGS
from slopewise.base.schema import tagged
from slopewise.tables.cells import mostly_numbers
from slopewise.tables.dates import holds_dates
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

    Some covariates are ``smooths``, of which some are ``dates``, and one may be ``random``. The last curves
    may be ``lags`` of a column, and responses may lie ``ahead``, along the ``time`` of each of some
    ``sites``.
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
    implied_groups: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    smooths: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    random: str | None = None
    event: str | None = None
    strata: str | None = None
    # Series only.
    lags: dict[str, int] = field(default_factory=dict)
    ahead: int = 0
    time: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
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
        return _named(
            [
                *filter(self.is_text, (*self.covariates, *self.responses)),
                *self.groups,
                self.event,
                self.strata,
            ]
        )

    def is_factor(self, name: str) -> bool:
        """Whether a column has levels, all of which the model must have seen."""
        return self.is_text(name) and name not in (*self.dates, self.random)

    @property
    def is_series(self) -> bool:
        return bool(self.lags or self.ahead)

    @property
    def n_points(self) -> int:
        return sum(map(len, self.grids))

    @property
    def of_rows(self) -> "Layout":
        """What a series' table holds itself: its lagged columns as plain numbers, and its times as text."""
        n_curves = len(self.curves) - len(self.lags)
        return replace(
            self,
            curves=self.curves[:n_curves],
            grids=self.grids[:n_curves],
            covariates=(*self.covariates, *self.lags),
            ids=(*self.ids, *(name for name in (*self.time, *self.sites) if name not in self.by)),
            lags={},
            ahead=0,
        )

    def with_lags(self, curves: tuple[str, ...], grids: tuple[np.ndarray, ...]) -> "Layout":
        """With these curves, and then the lagged ones."""
        lagged = (np.arange(most + 1.0) for most in self.lags.values())
        return replace(
            self, curves=(*curves, *self.lags), grids=(*grids, *lagged) if grids or not curves else ()
        )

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
        if self.is_series:
            return self.of_rows.expected
        names = _named([*self.curves, *self.scalars, *self.labels, *self.ids, *self.by, self.along])
        return [*names, *(position for grid in self.grids if not self.by for position in grid.tolist())]

    def slot(self, scalar: str) -> int:
        """Where one of ``scalars`` lies among a batch's numbers."""
        return self.n_points + self.scalars.index(scalar)

    def for_prediction(self, ids: Iterable[str]) -> "Layout":
        """The same curves and covariates, without the columns that only a fit needs."""
        return replace(
            self,
            responses=(),
            group=None,
            event=None,
            strata=None,
            weight=None,
            ids=tuple(ids),
            implied_groups=(),
            arranges_keys=False,
            order=(),
        )

    def for_testing(self, ids: Iterable[str]) -> "Layout":
        """As for prediction, with the responses."""
        return replace(
            self.for_prediction(ids), responses=self.responses, event=self.event, strata=self.strata
        )

    def settled_by(self, table: Table, numeric_response: bool) -> "Layout":
        """Fills in what the first table decides: which columns hold labels, and a wide table's grids."""
        header = table.header
        for name in self.text:
            header.column(name)
        open_to_text = self.covariates if numeric_response else (*self.covariates, *self.responses)
        words = [
            name
            for name in open_to_text
            if name not in self.smooths
            and not mostly_numbers(table.sample([header.column(name)]), table.dialect)
        ]
        dates = tuple(name for name in self.smooths if holds_dates(table, header.column(name)))
        layout, names = replace(self, text=(*self.text, *words, *dates), dates=dates), self.of_rows.curves
        if self.by:
            inputs = [header.column(name) for name in names]
        else:
            needs_none = self.lags or ((self.smooths or self.random) and not header.curves)
            names = names or (() if needs_none else (_only_curve(table),))
            curves = [header.curve(name, alone=len(names) == 1) for name in names]
            layout = layout.with_lags(names, tuple(np.array(list(curve)) for curve in curves))
            units = (unit_of(header.names[next(iter(curve.values()))]) for curve in curves)
            layout = replace(layout, units={name: own for name, own in zip(names, units, strict=True) if own})
            inputs = [column for curve in curves for column in curve.values()]
        seen: set[int] = set()
        others = [*self.lags, *self.covariates, *(() if self.ahead else self.responses), self.event]
        for column in [*inputs, *map(header.column, filter(None, others))]:
            if column in seen:
                raise ValueError(
                    f"column {header.names[column]!r} is given twice as a curve, covariate or response; "
                    "a column can predict its own future with --ahead"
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
