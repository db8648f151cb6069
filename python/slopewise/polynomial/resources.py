"""Keeps large requests within memory, and long library calls open to Ctrl-C."""

import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from slopewise.base.limits import MAX_STATE_BYTES

MAX_WORKING_BYTES = 4 * MAX_STATE_BYTES
BRIEF = 5e8  # multiplications that are over before anyone would interrupt them

_Result = TypeVar("_Result")


@cache
def memory() -> int:
    """The bytes that a fit may work in: the stated limit, or less if the machine or process has less."""
    ceilings = [MAX_WORKING_BYTES]
    with suppress(AttributeError, ImportError, OSError, ValueError):
        import resource

        ceilings.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4)
        ceilings.append(resource.getrlimit(resource.RLIMIT_AS)[0] // 2)
        ceilings.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) * 3 // 4)
    return min(ceiling for ceiling in ceilings if ceiling > 0)


def most_rows(width: int, squares: int = 0) -> int:
    """How many rows of ``width`` numbers can be held and decomposed, beside so many N × N matrices."""
    numbers, copies = memory() // 8, 4 * width
    if not squares:
        return numbers // copies
    return (math.isqrt(copies**2 + 4 * squares * numbers) - copies) // (2 * squares)


def patiently(work: float, call: Callable[[], _Result]) -> _Result:
    """Makes a long call that releases the GIL on another thread, so that this one can take signals.

    After Ctrl-C the call runs to its end unobserved, so it must write only to arrays that are then dropped.
    """
    if work < BRIEF:
        return call()
    outcome: Future[_Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.05)
    return outcome.result()
