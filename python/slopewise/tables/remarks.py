"""What the user should know about a reading."""

from collections import Counter
from dataclasses import dataclass, field

from slopewise.base.errors import Advice, OptionError


@dataclass
class Remarks:
    """Counts of what was left out, by reason, and notes. ``doubts`` are the notes that Python warns of."""

    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Adds a note, once."""
        if text not in self.notes:
            self.notes.append(text)

    def doubt(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.doubts.append(text)


def omissions(skipped: dict[str, int]) -> list[str]:
    """A sentence for each reason, the commonest first. Reasons read like ``curves with no fat``."""
    return [
        f"Skipped {count:,} {reason if count > 1 else reason.replace('s with', ' with', 1)}."
        for reason, count in sorted(skipped.items(), key=lambda item: -item[1])
    ]


def check_losses(n_used: int, n_read: int, remarks: Remarks, allowed: bool, of: str = "curves") -> None:
    """So large a loss is more often a misreading than a choice."""
    why = " ".join(
        [*(omissions(remarks.skipped) or ["There are no rows below the header."]), *remarks.doubts]
    )
    if not n_used:
        raise ValueError(f"no curve can be used. {why}")
    if 2 * n_used < n_read and not allowed:
        raise OptionError(
            f"only {n_used:,} of {n_read:,} {of} can be used. {why} If that is as it should be, give ",
            Advice("--allow-skips", "a table without those rows"),
        )
