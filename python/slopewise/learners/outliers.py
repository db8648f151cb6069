"""Tells wild values, such as a logger's -9999, from the heavy tails and changes of level that are real.

A row is judged by its lowest and its highest reading on each scale: a curve, a covariate or a response.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from slopewise.base.schema import tagged

PATIENCE = 32  # rows that a suspect one waits for
FOLLOWED = 16  # far rows in a run, which make a change of level
FEWEST = 8  # rows off the usual level, from which their spread can be told
FAR = 50.0  # times the reach of all other rows, if their tails are light
ABSURD = 1e6  # times that reach: the square of such a value drowns the other rows in rounding
COUNTS_SPIKE = 100  # times further than other values may

_NINES = [10.0**digits - less for digits in range(3, 10) for less in (1, 0.1, 0.01)]
_SIGNLESS = np.array([*_NINES, 999.25, 7777, 8888, 9998, 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1])
_DOUBLES = np.r_[_SIGNLESS, -_SIGNLESS, -99, -99.9, -99.99, -888, -998]
CODES = np.union1d(_DOUBLES, _DOUBLES.astype(np.float32))


def are_codes(values: np.ndarray) -> np.ndarray:
    """Whether values are such as loggers write for a missing one."""
    return CODES[np.searchsorted(CODES[:-1], values)] == values


@tagged("usual")
@dataclass(frozen=True, eq=False)
class Usual:
    """On each scale: the range of the accepted rows, their ``level``, and their usual distance from it.

    ``spread`` is zero, and the range may be empty, where too little is known.
    """

    low: np.ndarray
    high: np.ndarray
    level: np.ndarray
    spread: np.ndarray

    @classmethod
    def unknown(cls, n_scales: int) -> Self:
        return cls(np.full(n_scales, np.inf), np.full(n_scales, -np.inf), *np.zeros((2, n_scales)))

    @classmethod
    def of(cls, lows: np.ndarray, highs: np.ndarray) -> Self:
        """From some rows' extremes, with a column for each scale. The range is that of the middle rows."""
        is_known = ~np.isnan(lows) & ~are_codes(lows) & ~are_codes(highs)
        count, scales = is_known.sum(0), np.arange(lows.shape[1])

        def ranked(values: np.ndarray, place: np.ndarray) -> np.ndarray:
            return np.sort(np.where(is_known, values, np.inf), axis=0)[place.clip(0), scales]

        level = np.where(count > 0, ranked(lows / 2 + highs / 2, (count - 1) // 2), 0)
        distances = np.maximum(highs - level, level - lows)
        n_off = (is_known & (distances > 0)).sum(0)
        spread = np.where(n_off >= FEWEST, ranked(distances, count - 1 - n_off // 4), 0)
        is_central = is_known & (distances <= spread)
        return cls(
            np.where(is_central, lows, np.inf).min(0),
            np.where(is_central, highs, -np.inf).max(0),
            level,
            spread,
        )

    def widened(self, low: np.ndarray, high: np.ndarray) -> Self:
        return type(self)(np.fmin(self.low, low), np.fmax(self.high, high), self.level, self.spread)

    def merged(self, other: Self) -> Self:
        is_known = self.spread > 0
        level, spread = (
            np.where(is_known, self.level, other.level),
            np.where(is_known, self.spread, other.spread),
        )
        return type(self)(self.low, self.high, level, spread).widened(other.low, other.high)

    def rounded(self) -> Self:
        """To whole units of about the spread, so that no figure is a row's own."""
        size = np.where(self.spread > 0, self.spread, np.maximum(self.reach, abs(self.level)))
        unit = 2 ** np.floor(np.log2(np.where(size > 0, size, 1)))
        low, high = np.floor(self.low / unit) * unit, np.ceil(self.high / unit) * unit
        return type(self)(low, high, np.round(self.level / unit) * unit, unit * (self.spread > 0))

    @property
    def reach(self) -> np.ndarray:
        return np.maximum(self.high - self.level, self.level - self.low).clip(0)

    @property
    def quiet(self) -> tuple[np.ndarray, np.ndarray]:
        """The limits on each scale within which no row can be wild, nor need be noted."""
        margin = self.reach * (self.spread > 0)
        low = np.maximum(self.low - margin, np.minimum(3 * self.low, CODES[CODES < 0].max() + 1))
        return low, np.minimum(self.high + margin, np.maximum(3 * self.high, CODES[CODES > 0].min() - 1))

    def doubts(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The scales on which rows with this range have to be judged one by one."""
        is_far = np.maximum(high - self.level, self.level - low) > FAR * self.reach * (self.spread > 0)
        has_code = ((low < self.low) & are_codes(low)) | ((high > self.high) & are_codes(high))
        return np.flatnonzero(((low < self.low) | (high > self.high)) & (is_far | has_code))


class Verdict(NamedTuple):
    """On one scale: each row's value that is suspect, or NaN; and whether the next rows may ``clear`` it."""

    values: np.ndarray
    clear: np.ndarray


def _codes(lows: np.ndarray, highs: np.ndarray, low: float, high: float, is_final: bool) -> np.ndarray:
    """Each row's code, if it has one that is over three times as large as any other value of its sign."""
    both = np.column_stack([lows, highs])
    is_code = are_codes(both)
    others = both[~is_code & ~np.isnan(both)]
    low, high = others.min(initial=low), others.max(initial=high)
    if low > high and (is_final or len(lows) >= PATIENCE):
        return np.full(len(lows), np.nan)  # it is all that there is
    is_wild = is_code & ((both < 3 * min(low, 0)) | (both > 3 * max(high, 0)))
    return np.where(is_wild[:, 0], lows, np.where(is_wild[:, 1], highs, np.nan))


def _ordinary_reach(distances: np.ndarray, reach: float, spread: float, are_counts: bool) -> float:
    """The distance beyond which a wide gap parts some rows from all the others."""
    off = np.sort(distances[distances > 0])
    if spread:
        ordered = np.r_[reach, off[off > reach]]
    elif len(off) > FEWEST:
        ordered = off[max(FEWEST - 1, len(off) // 2) :]
        spread = ordered[0]
    else:
        return ABSURD * reach or np.inf
    # The heavier the tail so far, and the fewer the rows, the wider a gap that chance may leave.
    widest = np.maximum(FAR, 2 * np.minimum(ordered / spread, 1e3) ** 3) * (COUNTS_SPIKE if are_counts else 1)
    widest *= 1 if reach else max(PATIENCE / len(off), 1) ** 2
    gaps = np.flatnonzero(ordered[1:] > (np.minimum(widest, ABSURD) * ordered)[:-1])
    return float(ordered[gaps[0]]) if len(gaps) else np.inf


def judged(
    lows: np.ndarray,
    highs: np.ndarray,
    numbers: np.ndarray,
    usual: tuple[float, ...],
    streak: int,
    is_final: bool,
) -> Verdict:
    """Of rows with these ``numbers`` in their stream, after a ``streak`` of far ones that had to be dropped.

    ``usual`` has the fields of ``Usual`` on this scale.
    """
    low, high, level, spread = usual
    codes = _codes(lows, highs, low, high, is_final)
    is_plain = np.isnan(codes) & ~np.isnan(lows)
    reach = max(high - level, level - low, 0)
    if not is_plain.any():
        return Verdict(codes, is_plain)
    if low > high:
        level = float(np.median((lows / 2 + highs / 2)[is_plain]))
    values = np.where(highs - level >= level - lows, highs, lows)
    distances = np.where(is_plain, abs(values - level), 0)
    are_counts = bool(min(low, lows[is_plain].min()) >= 0 and not np.any(values[is_plain] % 1))
    ordinary = _ordinary_reach(distances, reach, spread, are_counts)
    far = np.flatnonzero(distances > ordinary)
    if not len(far):
        return Verdict(codes, np.zeros(len(lows), dtype=bool))
    runs = np.split(far, np.flatnonzero(np.diff(numbers[far]) > 1) + 1)
    is_ongoing = runs[-1][-1] == len(lows) - 1
    longest = max(len(run) + streak * (run[0] == 0) for run in runs)
    # A level that the rows start or end on may have lasted for longer than they show.
    outer = [runs[0]] * int(numbers[runs[0][0]] == 0) + [runs[-1]] * int(is_final and is_ongoing)
    has_moved = longest >= FOLLOWED or any(len(np.unique(values[run])) >= 3 for run in outer)
    has_tail = min(len(runs), len(np.unique(values[far]))) >= 3 and distances[far].min() < ABSURD * ordinary
    clear = np.zeros(len(lows), dtype=bool)
    if has_moved or has_tail:
        # Rows that are further out again are judged against these.
        nearest = far[distances[far] <= FAR * np.median(distances[far])]
        wider = (
            min(low, lows[nearest].min()),
            max(high, highs[nearest].max()),
            level,
            np.median(distances[far]),
        )
        return judged(lows, highs, numbers, wider, 0, is_final)
    codes[far], clear[runs[-1]] = values[far], is_ongoing
    return Verdict(codes, clear)
