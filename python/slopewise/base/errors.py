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
