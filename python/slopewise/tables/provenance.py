"""What a model remembers of the files that it was fitted to."""

from dataclasses import dataclass, field, replace
from typing import Self

from slopewise.base.schema import tagged
from slopewise.tables.layout import Layout
from slopewise.tables.ledger import Learned
from slopewise.tables.remarks import omissions


@tagged("table.provenance")
@dataclass
class Provenance:
    """Kept in a model's ``source_`` by the command line."""

    layout: Layout
    missing: tuple[str, ...] = ()
    date_format: str | None = None
    files: list[str] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)
    n_files: int = 0
    n_read: int = 0
    n_used: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    levels: dict[str, list[str]] = field(default_factory=dict)
    """The labels seen in each column of classes or categories."""
    unfinished: str | None = None
    """In a checkpoint, a digest of the inputs and options of the fit that may resume from it."""
    learned: list[Learned] = field(default_factory=list)
    transposed: bool = False

    def read_as(self, layout: Layout) -> Self:
        return replace(self, layout=layout)

    def account(self) -> list[str]:
        """Sentences on what was read, and on what was left out and why."""
        files = self.files[0] if self.n_files == 1 else f"{self.n_files:,} files"
        return [
            f"Used {self.n_used:,} of {self.n_read:,} curves from {files}.",
            *omissions(self.skipped),
            *self.notes,
        ]
