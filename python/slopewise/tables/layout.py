"""Which columns of a table play which part in a model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from slopewise.base.limits import MAX_GROUPINGS
from slopewise.base.schema import tagged
from slopewise.tables.cells import mostly_numbers
from slopewise.tables.dates import holds_dates
from slopewise.tables.names import fold, listing
from slopewise.tables.positions import NUMBERED
from slopewise.tables.table import Table


@tagged("table.layout")
@dataclass(frozen=True)
class Layout:
    """The roles of the columns. It is saved with a model, so that later files are read as the first were.

    A batch of curves holds, as numbers, each curve on its grid and then ``scalars``; and, as text,
    ``labels`` and ``ids``. An id, or a key that is not a time, is one of the ``implied_groups``. A fit that
    ``arranges_keys`` finds those among ``by``, and the ``order`` to sort by. Curves are ``scattered`` if each
    has positions of its own, and ``ragged`` if many end early. A day starts at the hour ``day_start``.
    ``units`` are those of curves' positions, where a header gave them.

    Some covariates are ``smooths``, of which some are ``dates``, and one may be ``random``. The last curves
    may be ``lags`` of a column, and responses may lie ``ahead``, along the ``time`` of each of some
    ``sites``. If the ``response_is_curve``, it is the first of the curves.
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
    response_is_curve: bool = False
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
    ragged: bool = False
    day_start: float | None = None
    utc_offsets: tuple[float, ...] = ()

    def is_text(self, name: str) -> bool:
        """Whether a column holds labels, whatever they look like."""
        return fold(name) in map(fold, self.text)

    @property
    def plain_responses(self) -> tuple[str, ...]:
        return () if self.response_is_curve else self.responses

    @property
    def inputs(self) -> "Layout":
        """Without a curve that is the response."""
        if not self.response_is_curve:
            return self
        return replace(
            self, curves=self.curves[1:], grids=self.grids[1:], responses=(), response_is_curve=False
        )

    def with_curve_as_response(self) -> "Layout":
        """It is an input too only where it is read ``ahead``."""
        if len(self.responses) > 1:
            raise ValueError(f"a curve must be the only response; got {listing(self.responses)}")
        (name,) = self.responses
        inputs = (own for own in self.curves if self.ahead or own in self.lags or fold(own) != fold(name))
        return replace(self, curves=(name, *inputs), grids=(), response_is_curve=True)

    @property
    def scalars(self) -> list[str]:
        """The columns that give one number for each curve."""
        typed = [name for name in (*self.covariates, *self.plain_responses) if not self.is_text(name)]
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
            self.inputs,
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
        kept = "curves", "grids", "responses", "response_is_curve", "event", "strata"
        return replace(self.for_prediction(ids), **{name: getattr(self, name) for name in kept})

    def settled_by(self, table: Table, numeric_response: bool) -> "Layout":
        """Fills in what the first table decides: which columns hold labels, and a wide table's grids."""
        header = table.header
        for name in self.text:
            header.column(name)
        if not (self.by or self.response_is_curve) and any(map(header.is_only_a_curve, self.responses)):
            return self.with_curve_as_response().settled_by(table, numeric_response)
        open_to_text = self.covariates if numeric_response else (*self.covariates, *self.plain_responses)
        words = [
            name
            for name in open_to_text
            if name not in self.smooths
            and not mostly_numbers(table.sample([header.column(name)]), table.dialect)
        ]
        dates = tuple(name for name in self.smooths if holds_dates(table, header.column(name)))
        layout, names = replace(self, text=(*self.text, *words, *dates), dates=dates), self.of_rows.curves
        if self.by:
            inputs = [header.column(name) for name in names[self.response_is_curve :]]
        else:
            needs_none = self.lags or ((self.smooths or self.random) and not header.surely_has_curves)
            names = names or (() if needs_none else (_only_curve(table),))
            if self.response_is_curve and len(names) == 1 and not (self.covariates or self.lags):
                names += (_only_curve(table, other_than=names[0]),)
            curves = [header.curve(name, alone=len(names) == 1) for name in names]
            layout = layout.with_lags(names, tuple(np.array(list(curve)) for curve in curves))
            units = (header.unit(next(iter(curve.values()))) for curve in curves)
            layout = replace(layout, units={name: own for name, own in zip(names, units, strict=True) if own})
            inputs = [column for curve in curves[self.response_is_curve :] for column in curve.values()]
        seen: set[int] = set()
        others = [*self.lags, *self.covariates, *(() if self.ahead else self.plain_responses), self.event]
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


def _only_curve(table: Table, other_than: str | None = None) -> str:
    curves = [name for name in table.header.curves if other_than is None or fold(name) != fold(other_than)]
    if other_than and not curves:
        raise ValueError(f"there is nothing to predict the curve {other_than!r} from; give --covariate")
    if len(curves) == 1:
        return "curve" if curves == [NUMBERED] else curves[0]
    if curves:
        raise ValueError(f"{table.header.table} has the curves {listing(curves)}; choose with --curve")
    raise ValueError(
        f"{table.header.table} has no columns named like 'signal_1', 'signal_2', or just numbers; "
        "for a table with one reading a row, give --curve, --by and --along" + table.header.hint
    )
