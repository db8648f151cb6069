"""What an estimator has learned, whatever its kind."""

from collections.abc import Callable
from typing import Protocol, Self

from slopewise.data.chunks import Chunk
from slopewise.families.base import Family
from slopewise.inference.results import Results
from slopewise.terms.design import Design

# Takes what the user should know of a file that is being saved.
Warn = Callable[[str], None]
Change = Callable[[Design], Design]


def unchanged(design: Design) -> Design:
    return design


class State(Protocol):
    """Every method returns a new state, so that a failure loses nothing."""

    @property
    def design(self) -> Design:
        """Says how to read X."""
        ...

    @property
    def screened_design(self) -> Design | None:
        """The design, unless rows are to be taken as they come."""
        ...

    @property
    def family(self) -> Family: ...

    @property
    def seen(self) -> int: ...

    @property
    def basis_is_chosen(self) -> bool:
        """Whether an ``emptied`` state would learn in the basis that this one ends up with."""
        ...

    def copy(self) -> Self: ...

    def emptied(self) -> Self:
        """A state with no rows that goes on in this one's basis."""
        ...

    def restarted(self, change: Change = unchanged) -> Self:
        """A state with no rows, from one that is still early in its warm-up. Its design may ``change``."""
        ...

    def extended(self, chunk: Chunk, threads: int) -> Self: ...

    def fitted(self, chunk: Chunk, threads: int) -> Self:
        """This empty state with a whole data set, which it may read more than once."""
        ...

    def merged(self, other: Self, threads: int) -> Self:
        """The state of this one's rows followed by the other's."""
        ...

    def log_error(self, threads: int) -> float:
        """The logarithm of the cross-validated error, by which preprocessing is chosen."""
        ...

    def with_answers(self, threads: int) -> Self:
        """For a model file that keeps rows: this state, and its results if there are any."""
        ...

    def without_rows(self, threads: int, warn: Warn) -> Self:
        """For any other model file. It can only be saved."""
        ...

    def recentred(self) -> Self:
        """With a centring shift that is no row's own value."""
        ...


class NumberState(State, Protocol):
    """That of a model whose responses are numbers or classes."""

    def linear_results(self, threads: int) -> Results:
        """The linear fit to the rows so far."""
        ...
