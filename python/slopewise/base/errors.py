"""Errors that carry their facts, so that each interface can word them in its own terms."""

from typing import NamedTuple


class Advice(NamedTuple):
    """Part of a message that names an option, as the command line and as Python would put it."""

    command_line: str
    python: str


class OptionError(ValueError):
    """A fault in a table that an option can settle. Its own message is the command line's."""

    def __init__(self, *pieces: str | Advice) -> None:
        super().__init__("".join(own if isinstance(own, str) else own.command_line for own in pieces))
        self.pieces = pieces

    def for_python(self) -> ValueError:
        return ValueError("".join(own if isinstance(own, str) else own.python for own in self.pieces))


class RowsNeededError(ValueError):
    """What was asked cannot be done without the training rows."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}; keep_rows=True (--keep-rows) saves a model together with its rows")
        self.cause = cause

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.cause,)


class AmbiguousGapsError(ValueError):
    """The curves of this ``term`` simply end at different points."""

    def __init__(self, term: str) -> None:
        super().__init__(
            f"the curves of {term!r} end at different points, so say what comes after a curve's end: "
            'gaps="zero" (--gaps zero) if there is nothing; gaps="model" if it went on unmeasured; or '
            'gaps="rescale" to take each curve over its own length'
        )
        self.term = term

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.term,)


class WildRowsError(ValueError):
    """Some ``rows`` of X have a wild value. ``titles`` says of what, for each."""

    def __init__(self, message: str, rows: list[int], titles: list[str]) -> None:
        super().__init__(message)
        self.rows, self.titles = rows, titles

    def __reduce__(self) -> tuple[type, tuple[str, list[int], list[str]]]:
        return type(self), (str(self), self.rows, self.titles)
