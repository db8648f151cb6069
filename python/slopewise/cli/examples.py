"""From a batch of rows to an estimator's arguments, leaving out and counting the rows that it cannot use."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopewise.base.limits import MAX_MAGNITUDE
from slopewise.data import validity
from slopewise.data.lifetimes import Lifetimes
from slopewise.learners.reservoir import Reservoir
from slopewise.tables.dates import date_key
from slopewise.tables.layout import Layout
from slopewise.tables.reader import is_missing, lack_a_response
from slopewise.tables.table import Rows

_SAMPLE_CURVES = 1000
_SAMPLE_CELLS = 2_000_000
_EVENTS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}

# A reason for leaving rows out, and which rows it applies to.
Fault = tuple[str, np.ndarray | np.bool]


def _events(rows: Rows, name: str) -> np.ndarray:
    coded = rows.text[name].dictionary_encode()
    for label in coded.dictionary.to_pylist():
        if label.casefold() not in _EVENTS:
            place = rows.place(pc.index(rows.text[name], label).as_py())
            raise ValueError(
                f"{place}, column {name!r}: {label!r} is neither 1, for an event, nor 0, for a censored row"
            )
    values = pa.array([_EVENTS[label.casefold()] for label in coded.dictionary.to_pylist()], pa.float64())
    return values.take(coded.indices).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Examples:
    """Usable rows, with their numbers and labels laid out as ``layout`` says.

    ``keys`` has each one's ids, or else its ``by`` labels, or else its line.
    """

    layout: Layout
    numbers: np.ndarray
    labels: dict[str, np.ndarray]
    keys: np.ndarray

    @classmethod
    def of(cls, rows: Rows, layout: Layout) -> Self:
        labels = {name: rows.text[name].to_numpy(zero_copy_only=False) for name in layout.labels}
        labels |= {name: rows.text[date_key(name)].to_numpy(zero_copy_only=False) for name in layout.dates}
        if layout.event:
            labels[layout.event] = _events(rows, layout.event)
        for name in set(layout.groups) - {layout.group}:
            if rows.text[name].null_count:  # a curve with no id is related to no other
                own = np.char.add("line ", rows.lines.astype(str)).astype(object)
                labels[name] = np.where(
                    rows.text[name].is_null().to_numpy(zero_copy_only=False), own, labels[name]
                )
        keys = [rows.text[name].to_numpy(zero_copy_only=False) for name in layout.ids or layout.by]
        return cls(layout, rows.numbers, labels, np.column_stack(keys or [rows.lines]))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        labels = {name: np.concatenate([part.labels[name] for part in parts]) for name in parts[0].labels}
        return cls(
            parts[0].layout,
            np.concatenate([part.numbers for part in parts]),
            labels,
            np.concatenate([part.keys for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        if chosen.dtype == bool and chosen.all():
            return self
        labels = {name: column[chosen] for name, column in self.labels.items()}
        return type(self)(self.layout, self.numbers[chosen], labels, self.keys[chosen])

    @property
    def names(self) -> np.ndarray:
        """For messages, in which no character of an id is to act on the terminal."""
        if not (self.layout.ids or self.layout.by):
            return np.char.add("line ", self.keys[:, 0].astype(str))
        texts = (", ".join(key or "" for key in row) for row in self.keys)
        return np.array([text if text.isprintable() else ascii(text) for text in texts], dtype=object)

    def column(self, name: str) -> np.ndarray:
        """A covariate, response, weight or exposure."""
        return self.labels[name] if self.layout.is_text(name) else self.numbers[:, self.layout.slot(name)]

    @property
    def X(self) -> np.ndarray | pa.Table:
        """The curves and then the covariates: an array, unless some covariates are categories."""
        layout = self.layout
        first, points = layout.n_points - layout.inputs.n_points, layout.n_points
        if not any(map(layout.is_text, layout.covariates)):
            return self.numbers[:, first : points + len(layout.covariates)]
        names = [
            f"{curve}_{position:.15g}"
            for curve, grid in zip(layout.inputs.curves, layout.inputs.grids, strict=True)
            for position in grid
        ]
        columns = [*self.numbers.T[first:points], *map(self.column, layout.covariates)]
        return pa.table(columns, names=[*names, *layout.covariates])

    @property
    def y(self) -> np.ndarray | Lifetimes:
        """Shape (n,) for one response, and (n, responses) for several or for a curve."""
        if self.layout.response_is_curve:
            return self.numbers[:, self.layout.spans[0]]
        columns = [self.column(name) for name in self.layout.responses]
        if event := self.layout.event:
            return Lifetimes(columns[0], self.labels[event], self.strata)
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    @property
    def strata(self) -> np.ndarray | None:
        return self.labels[self.layout.strata] if self.layout.strata else None

    @property
    def extras(self) -> dict[str, np.ndarray]:
        """The keyword arguments of ``fit`` that the layout has columns for."""
        layout = self.layout
        named = {"sample_weight": layout.weight, "exposure": layout.exposure}
        extras = {key: self.numbers[:, layout.slot(name)] for key, name in named.items() if name}
        if layout.groups:
            extras["groups"] = np.column_stack([self.labels[name] for name in layout.groups])
        return extras

    @property
    def exposure(self) -> dict[str, np.ndarray]:
        """The keyword arguments of ``predict``."""
        return {key: value for key, value in self.extras.items() if key == "exposure"}


class Sample:
    """Some of the curves that a command has read, for its report."""

    def __init__(self, layout: Layout) -> None:
        affordable = max(20, _SAMPLE_CELLS // max(layout.n_points, 1))
        self.reservoir = Reservoir[Examples](size=min(_SAMPLE_CURVES, affordable))

    def offer(self, examples: Examples, usable: np.ndarray) -> None:
        offer = self.reservoir.offer(int(usable.sum()), None, 0)
        self.reservoir = self.reservoir.taking(offer, examples[np.flatnonzero(usable)[offer.picks]])

    @property
    def rows(self) -> Examples:
        return self.reservoir.rows


def screen(faults: Iterator[Fault], usable: np.ndarray, skipped: Counter[str]) -> np.ndarray:
    """Which of the ``usable`` rows have no fault. Each other one is counted under its first."""
    for reason, rows in faults:
        if count := np.count_nonzero(usable & rows):
            skipped[f"curves with {reason}"] += int(count)
            usable = usable & ~rows
    return usable


def unanswered(layout: Layout) -> str:
    """The reason for leaving out a curve with no response."""
    return f"no {'readings of ' * layout.response_is_curve}{' or '.join(layout.responses)}"


def faults(
    rows: Rows, layout: Layout, lowest: float = -MAX_MAGNITUDE, levels: Mapping[str, list[str]] | None = None
) -> Iterator[Fault]:
    """Why rows cannot be used. ``lowest`` rules out low responses, and ``levels`` new categories."""
    numbers = rows.numbers

    if layout.plain_responses:
        yield unanswered(layout), lack_a_response(rows, layout)
    if not validity.are_usable(numbers):
        for name, span in zip(layout.curves, layout.spans, strict=True):
            yield f"no readings of {name}", np.isnan(numbers[:, span]).all(axis=1)
        yield f"a value that is infinite or beyond {MAX_MAGNITUDE:g}", validity.too_large(numbers).any(axis=1)
    # A curve of no known level can still be predicted.
    covariates = [name for name in layout.covariates if layout.responses or name != layout.random]
    for name in filter(
        None, (*covariates, layout.group, layout.weight, layout.exposure, layout.event, layout.strata)
    ):
        yield f"no {name}", is_missing(rows, layout, name)
    for name in filter(None, (layout.weight, layout.exposure)):
        yield f"zero or negative {name}", numbers[:, layout.slot(name)] <= 0
    lowest = 0 if layout.event else lowest
    for name in layout.responses if lowest > -MAX_MAGNITUDE else ():
        yield f"{'zero or ' * (lowest > 0)}negative {name}", numbers[:, layout.slot(name)] < lowest
    for name in filter(layout.is_factor, (*layout.covariates, *layout.responses) if levels else ()):
        known = pc.is_in(rows.text[name], pa.array((levels or {})[name], pa.string()))
        yield f"a value of {name} that the model has not seen", ~known.to_numpy(zero_copy_only=False)
