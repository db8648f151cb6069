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
        return f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _cells(table: Table) -> list[list[str]]:
    return [list(table[0]), *([_cell(*item) for item in row.items()] for row in table)]


@dataclass(frozen=True, repr=False)
class Summary:
    """``facts`` describe the fit; ``terms`` and ``covariates`` are lists of rows, ready for a data frame."""

    title: str
    facts: dict[str, object]
    terms: Table = field(default_factory=list)
    covariates: Table = field(default_factory=list)
    notes: Sequence[str] = ()

    def with_facts(self, facts: dict[str, object]) -> Self:
        return replace(self, facts=self.facts | facts)

    @property
    def _tables(self) -> list[list[list[str]]]:
        return [_cells(table) for table in (self.terms, self.covariates) if table]

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        lines = [
            self.title,
            *(f"  {name:{width}}  {_cell(name, value)}" for name, value in self.facts.items()),
        ]
        for cells in self._tables:
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines.append("")
            for name, *values in cells:
                lines.append("  ".join(["", name.ljust(widths[0]), *map(str.rjust, values, widths[1:])]))
        return "\n".join([*lines, *(f"\n  {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], first: str, rest: str) -> str:
            tags = [first] + [rest] * (len(cells) - 1)
            inner = "".join(f"<{tag}>{escape(cell)}</{tag}>" for tag, cell in zip(tags, cells, strict=True))
            return f"<tr>{inner}</tr>"

        tables = ["".join(row([name, _cell(name, value)], "th", "td") for name, value in self.facts.items())]
        tables += [
            row(head, "th", "th") + "".join(row(own, "td", "td") for own in body)
            for head, *body in self._tables
        ]
        parts = [
            f"<p><strong>{escape(self.title)}</strong></p>",
            *(f"<table>{table}</table>" for table in tables),
        ]
        return f"<div>{''.join(parts)}{''.join(f'<p>{escape(note)}</p>' for note in self.notes)}</div>"
