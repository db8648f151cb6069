"""The curve and the position that a column's name holds."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from slopewise.tables.clock import HALF, read_times, unwrapped

NUMBERED = ""
"""The name of a curve whose headers are bare positions."""

_GROUPED = r"\d{1,3}(?:,\d{3}\.|\.\d{3},)\d+"
_NUMBER = rf"(?:{_GROUPED}|\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
_TIME = rf"\d\d?(?::[0-5]\d){{1,2}}(?:{HALF})?|\d\d?{HALF.replace('?P<half>', '')}"
_UNITS = r"nm|[uµμ]m|cm[-^.]{1,2}1|cm⁻¹|1/cm|[km]?hz|ms|s|sec|min|h|%|ppm"
_PLAIN = re.compile(rf"(?i)(?:(?P<curve>.*?\S)[_ ])??(?P<position>[-+]?{_NUMBER})(?: ?(?P<unit>nm|cm-1))?")
_CLOCK = re.compile(rf"(?i)(?P<curve>.*?[^\d\s:_])??[_ ]*(?P<position>{_TIME})(?: ?[-\u2013] ?\d\d?:\d\d)?")
_END = rf"[-_.:@ (\[]*(?P<position>{_NUMBER}(?:\.00)?)[_. (\[]*(?P<unit>{_UNITS})?[.)\]]*"
_LOOSE = re.compile(rf"(?i)(?P<curve>\D*?[^\W\d_]|.*?\d(?=[_ ]))??{_END}")
_AFTER_NAME = re.compile(f"(?i){_END}")


class Point(NamedTuple):
    """A name is ``loose`` if it may as well be no position, as PM10 is none."""

    curve: str
    written: str
    unit: str | None = None
    is_clock: bool = False
    is_loose: bool = False


@lru_cache(1 << 15)
def point_of(name: str) -> Point | None:
    """
    >>> point_of("nir_902")[:2], point_of("X852.5")[:2], point_of("kWh 1:30 PM")[:2], point_of("fat")
    (('nir', '902'), ('X', '852.5'), ('kWh', '1:30 PM'), None)
    """
    name = name.strip().replace("\u2212", "-")
    if len(name) > 300 or name.startswith("Unnamed:"):
        return None
    if found := _PLAIN.fullmatch(name):
        return Point(found["curve"] or NUMBERED, found["position"], found["unit"] and found["unit"].lower())
    if found := _CLOCK.fullmatch(name):
        return Point(found["curve"] or NUMBERED, found["position"], is_clock=True)
    if found := _LOOSE.fullmatch(name):
        return Point(found["curve"] or NUMBERED, found["position"], found["unit"], is_loose=True)
    return None


def point_after(curve: str, name: str) -> Point | None:
    """For a curve whose own name ends in a digit, as in NO2.15."""
    found = name.casefold().startswith(curve.casefold()) and _AFTER_NAME.fullmatch(name[len(curve) :])
    return Point(curve, found["position"], found["unit"], is_loose=True) if found else None


def _numbers(written: list[str]) -> np.ndarray:
    """A mark groups thousands if some position has both marks, or if only that puts them in order."""

    def read(grouping: str) -> np.ndarray:
        parts = (own.replace(grouping, "").replace(",", ".").split(".") for own in written)
        return np.array([float(".".join(own[:2])) for own in parts])

    text = " ".join(written)
    if "," in text and (both := re.search(r"([.,])\d{3}[.,]\d", text)):
        return read(both[1])
    numbers = read(" ")
    may_group = "," in text and not re.search(r",(?!\d{3}\b)", text) and not run_one_way(numbers)
    return read(",") if may_group and run_one_way(read(",")) else numbers


def positions_of(points: Sequence[Point]) -> np.ndarray:
    """Of one curve's columns, in the table's order. Times of day become hours."""
    written = [point.written for point in points]
    if all(point.is_clock for point in points):
        return unwrapped(read_times(pa.array(written, pa.string())).hours)
    numbers = _numbers(written)
    if not all(point.is_loose for point in points):
        return numbers
    # R writes 00:30 as X00.30, and meters as T0030.
    clocks = [re.fullmatch(r"([01]\d|2[0-4]|\d(?=\.))\.?([0-5]\d)(\.00)?", own) for own in written]
    if all(clocks) and len(points) > 3:
        hours = unwrapped(np.array([int(own[1]) + int(own[2]) / 60 for own in clocks if own]))
        if np.ptp(np.diff(hours)) < 1e-9 < np.ptp(np.diff(numbers)):
            return hours
    return numbers


def run_one_way(positions: np.ndarray) -> bool:
    steps = np.diff(positions)
    return len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())


def are_even(positions: np.ndarray) -> bool:
    """Roughly, as an instrument's are and measurements are not."""
    steps = np.diff(np.sort(positions))
    return len(steps) > 1 and bool(np.mean(abs(np.diff(steps)) < 0.3 * steps[1:]) > 0.8)
