"""A model's summary: a few facts and some tables, shown as text or as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Self

Table = list[dict[str, object]]


def _cell(column: str, value: object) -> str:
    if value is None:
        return "-"
    if column == "p-value" and isinstance(value, float) and value < 1e-4:
        return "<0.0001"
    if isinstance(value, float):
        return f"{value:.6g}" if column in ("from", "to") else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _cells(table: Table) -> list[list[str]]:
    columns = list(dict.fromkeys(name for row in table for name in row))
    return [columns, *([_cell(name, row.get(name)) for name in columns] for row in table)]


def _aligned(cells: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (["", name.ljust(widths[0]), *map(str.rjust, values, widths[1:])] for name, *values in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)


@dataclass(frozen=True, repr=False)
class Summary:
    """``facts`` describe the fit. The tables are lists of rows, ready for a data frame.

    ``regions`` are the stretches that differ from zero. ``errors`` has a row for each of several responses.
    Rows that are ``unlisted`` are left out of print, so that nuisance terms take one line each.
    ``exposures`` are the effects of holding a nonlinear curve at some values.
    """

    title: str
    facts: dict[str, object]
    terms: Table = field(default_factory=list)
    covariates: Table = field(default_factory=list)
    notes: Sequence[str] = ()
    regions: Table = field(default_factory=list)
    errors: Table = field(default_factory=list)
    unlisted: Table = field(default_factory=list)
    exposures: Table = field(default_factory=list)

    def with_facts(self, facts: dict[str, object]) -> Self:
        return replace(self, facts=self.facts | facts)

    @property
    def _tables(self) -> list[list[list[str]]]:
        unlisted = set(map(id, self.unlisted))
        tables = (
            [row for row in own if id(row) not in unlisted]
            for own in (self.terms, self.exposures, self.regions, self.covariates)
        )
        return [_cells(table) for table in tables if table]

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        facts = "\n".join(f"  {name:{width}}  {_cell(name, value)}" for name, value in self.facts.items())
        leading = [_aligned(_cells(self.errors))] if self.errors else []
        parts = [*leading, facts, *map(_aligned, self._tables), *(f"  {note}" for note in self.notes)]
        return f"{self.title}\n" + "\n\n".join(parts)

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], first: str, rest: str) -> str:
            tags = [first] + [rest] * (len(cells) - 1)
            inner = "".join(f"<{tag}>{escape(cell)}</{tag}>" for tag, cell in zip(tags, cells, strict=True))
            return f"<tr>{inner}</tr>"

        def headed(cells: list[list[str]]) -> str:
            return row(cells[0], "th", "th") + "".join(row(own, "td", "td") for own in cells[1:])

        tables = [headed(_cells(self.errors))] if self.errors else []
        tables.append(
            "".join(row([name, _cell(name, value)], "th", "td") for name, value in self.facts.items())
        )
        tables += map(headed, self._tables)
        parts = [
            f"<p><strong>{escape(self.title)}</strong></p>",
            *(f"<table>{table}</table>" for table in tables),
        ]
        return f"<div>{''.join(parts)}{''.join(f'<p>{escape(note)}</p>' for note in self.notes)}</div>"
