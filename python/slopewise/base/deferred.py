"""Answers that are worked out when they are first asked for, and saved as they came out."""

from collections.abc import Callable
from typing import Generic, TypeVar, cast

from slopewise.base.schema import tagged

Value = TypeVar("Value")


@tagged("deferred")
class Deferred(Generic[Value]):
    """A value, or the ``refusal`` that says why there is none. Saving works it out, and keeps only that."""

    value: Value | None = None
    refusal: str | None = None
    _compute: Callable[[], Value] | None = None

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute = compute

    def _settle(self) -> None:
        if compute := self._compute:
            try:
                self.value = compute()
            except ValueError as error:
                self.refusal = str(error)
            self._compute = None

    def get(self) -> Value:
        self._settle()
        if self.refusal is not None:
            raise ValueError(self.refusal)
        return cast(Value, self.value)

    def __getstate__(self) -> dict[str, object]:
        self._settle()
        return {"value": self.value, "refusal": self.refusal}
