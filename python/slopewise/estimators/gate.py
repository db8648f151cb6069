"""Every row passes here on its way to a model. Wild ones are refused, or wait for others to follow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from slopewise.base.errors import WildRowsError
from slopewise.base.limits import MAX_MAGNITUDE
from slopewise.base.schema import tagged
from slopewise.data.chunks import Chunk
from slopewise.estimators.scales import Scales, scales_of
from slopewise.estimators.state import State
from slopewise.families.base import Family
from slopewise.learners.held_rows import HeldRows
from slopewise.learners.outliers import PATIENCE, Usual, judged
from slopewise.learners.shortcut import Ranges
from slopewise.terms.design import Design

FIRST_LOOK = 128  # rows, from which what is usual is first told
OPENING = 16  # rows, which are enough to judge each other

Learned = TypeVar("Learned", bound=State)


class Passage(NamedTuple, Generic[Learned]):
    """What is left after a chunk, and what the user should be warned of."""

    gate: "Gate"
    state: Learned
    warnings: list[str]


class _Findings(NamedTuple):
    """For each row: its suspect value or NaN, that value's scale, and whether the next rows may clear it."""

    values: np.ndarray
    scales: np.ndarray
    may_clear: np.ndarray
    usual: Usual


def _is_within(own: tuple[float, float], limits: tuple[float, float]) -> bool:
    return not (own[0] < limits[0] or own[1] > limits[1])


@tagged("gate")
@dataclass(frozen=True, eq=False)
class Gate:
    """``codes`` are declared to be missing values. With no ``design``, nothing is screened.

    Some rows are ``waiting``, and ``n_dropped`` never reached the model, the last ``streak`` of them for want
    of later rows. The ``opening`` rows are kept until they are enough to judge each other.
    """

    design: Design | None
    n_responses: int
    lowest: float
    codes: tuple[float, ...]
    usual: Usual
    n_dropped: int = 0
    streak: int = 0
    opening: HeldRows | None = None
    waiting: HeldRows | None = None

    @classmethod
    def of(cls, design: Design | None, family: Family, n_responses: int, codes: tuple[float, ...]) -> Self:
        n_screened = 0 if family.resists_outliers else n_responses
        n_scales = len(Scales(design, n_screened)) if design else 0
        return cls(design, n_screened, family.lowest, codes, Usual.unknown(n_scales))

    @cached_property
    def _scales(self) -> Scales:
        assert self.design
        return scales_of(self.design, self.n_responses)

    @cached_property
    def _limits(self) -> Ranges:
        return list(zip(*(own.tolist() for own in self.usual.quiet), strict=True))

    # The short way in

    @cached_property
    def _quiet(self) -> tuple[Ranges, float, float] | None:
        """The ranges of the terms' readings, and of the response, within which nothing need be judged."""
        if self.codes or self.opening or self.waiting or self.streak:
            return None
        if not self.design:
            return [(-np.inf, np.inf)], self.lowest, MAX_MAGNITUDE
        ranges = self._limits
        of_terms = [(-np.inf, np.inf) if scale is None else ranges[scale] for scale in self._scales.of_terms]
        low, high = ranges[-1] if self.n_responses else (-np.inf, np.inf)
        return of_terms, max(low, self.lowest), min(high, MAX_MAGNITUDE)

    def ranges_for(self, X: np.ndarray, low: float, high: float) -> Ranges | None:
        """What the core has to check of a few rows with responses in this range, if all else is ordinary."""
        if not (quiet := self._quiet) or not quiet[1] <= low <= high <= quiet[2]:
            return None
        for scale, columns in self._scales.unsurveyed if self.design else ():
            values = X[:, columns]
            if (
                X.dtype.kind not in "fiub"
                or not self._limits[scale][0] <= values.min() <= values.max() <= self._limits[scale][1]
            ):
                return None
        return quiet[0]

    def are_ordinary(self, chunk: Chunk) -> np.ndarray:
        """Which rows are about within the range of those that were accepted."""
        if not self.design:
            return np.ones(len(chunk), dtype=bool)
        lows, highs = self._scales.extremes(chunk, list(range(len(self._scales))))
        low, high = self.usual.quiet
        return ~((lows < low) | (highs > high)).any(1)

    # The long way

    def _judge(
        self, chunks: list[Chunk], ranges: list[Ranges], numbers: np.ndarray, is_final: bool
    ) -> _Findings:
        scales, usual = self._scales, self.usual
        if self.opening or not (usual.low <= usual.high).any():
            usual = Usual.unknown(len(scales))
            if len(chunks[-1]) >= PATIENCE:
                usual = Usual.of(*scales.extremes(chunks[-1], list(range(len(scales))), slice(FIRST_LOOK)))
        low, high = np.fmin.reduce(np.array(ranges)[..., 0]), np.fmax.reduce(np.array(ranges)[..., 1])
        values, scale_of = np.full(len(numbers), np.nan), np.zeros(len(numbers), dtype=int)
        may_clear, doubtful = np.ones(len(numbers), dtype=bool), usual.doubts(low, high).tolist()
        level, spread = usual.level.copy(), usual.spread.copy()
        for scale in doubtful:
            lows, highs = np.concatenate([scales.extremes(chunk, [scale]) for chunk in chunks], axis=1)[
                ..., 0
            ]
            known = tuple(own[scale] for own in (usual.low, usual.high, usual.level, usual.spread))
            verdict = judged(lows, highs, numbers, known, self.streak, is_final)
            is_suspect = ~np.isnan(verdict.values)
            values[is_suspect], scale_of[is_suspect] = verdict.values[is_suspect], scale
            may_clear &= verdict.clear | ~is_suspect
            lows, highs = lows[~is_suspect], highs[~is_suspect]
            low[scale], high[scale] = (
                np.fmin.reduce(lows, initial=np.nan),
                np.fmax.reduce(highs, initial=np.nan),
            )
            if len(lows) and (
                (own := Usual.of(lows[:, None], highs[:, None])).spread[0]
                or usual.low[scale] > usual.high[scale]
            ):
                level[scale], spread[scale] = own.level[0], own.spread[0]
        return _Findings(
            values, scale_of, may_clear, Usual(usual.low, usual.high, level, spread).widened(low, high)
        )

    def _fault(self, findings: _Findings, place: int, row: str) -> str:
        scale, usual = findings.scales[place], findings.usual
        others = f"{usual.low[scale]:.4g} to {usual.high[scale]:.4g}"
        beside = f", far outside the other rows' {others}" if usual.low[scale] <= usual.high[scale] else ""
        return f"{self._scales.title(scale)} is {findings.values[place]:.8g} in {row}{beside}"

    def _refusal(self, findings: _Findings, places: np.ndarray, rows: np.ndarray) -> WildRowsError:
        more = f", and {len(rows) - 1:,} more rows are as wild" if len(rows) > 1 else ""
        return WildRowsError(
            f"{self._fault(findings, places[0], f'row {rows[0]}')}{more}: fix or drop it, or declare a "
            "code for missing values in missing_values= (--missing)",
            rows.tolist(),
            [self._scales.title(scale) for scale in findings.scales[places]],
        )

    def _check_readable(self, chunk: Chunk, places: np.ndarray) -> None:
        """A row that has another fault is refused now, and not when it has waited."""
        assert self.design
        for slab in chunk.slabs(places, self.design.slab_rows) if len(places) else ():
            self.design.widened(chunk.source, slab).frame(chunk, slab, 1)

    def passed(
        self, state: Learned, chunk: Chunk, learn: Callable[[Learned, Chunk], Learned], is_final: bool
    ) -> Passage[Learned]:
        """Has the state ``learn`` the rows that are not suspect. None follow a chunk that ``is_final``."""
        if not (self.design and len(chunk)):
            return Passage(self, learn(state, chunk), [])
        held, tried, failure = self.opening or self.waiting, None, None
        if not self.waiting:  # learning tells the range of the readings, and they are seldom suspect
            try:
                tried = learn(state, chunk)
            except ValueError as error:  # a wild value may be the cause
                failure = error
                chunk.ranges.clear()
        ranges = self._scales.ranges(chunk)
        if tried and not (held or self.streak) and all(map(_is_within, ranges, self._limits)):
            return Passage(self, tried, [])
        n_held, n_waiting = len(held or ()), len(self.waiting or ())
        arrived = state.seen + n_waiting + self.n_dropped
        numbers = np.concatenate([held.numbers if held else [], arrived + np.arange(len(chunk))]).astype(int)
        chunks = [held.chunk, chunk] if held else [chunk]
        findings = self._judge(chunks, [*map(self._scales.ranges, chunks[:-1]), ranges], numbers, is_final)
        is_suspect = ~np.isnan(findings.values)
        own = np.flatnonzero(is_suspect[n_held:])
        self._check_readable(chunk, own)
        if len(own) and (is_final or len(chunk) >= PATIENCE):
            refused = own if is_final else own[~findings.may_clear[n_held + own]]
            if len(refused):
                raise self._refusal(findings, n_held + refused, chunk.numbers[refused])
        was_waiting = (
            np.isin(numbers[:n_held], self.waiting.numbers) if self.waiting else np.zeros(n_held, dtype=bool)
        )
        if held and (was_waiting != is_suspect[:n_held]).any():
            if self.opening:
                state = state.restarted()
            if not is_suspect[:n_held].all():
                state = learn(state, held[~is_suspect[:n_held]].chunk)
            tried = failure = None
        if len(own):
            state = learn(state, chunk.without(chunk.numbers[own]))
        elif failure:
            raise failure
        else:
            state = tried or learn(state, chunk)
        return self._after(state, chunk, numbers, findings)

    def _after(
        self, state: Learned, chunk: Chunk, numbers: np.ndarray, findings: _Findings
    ) -> Passage[Learned]:
        held, is_suspect = self.opening or self.waiting, ~np.isnan(findings.values)
        is_opening = bool(self.opening or not (held or numbers[0])) and len(numbers) < OPENING
        if not (is_opening or is_suspect.any()):
            return Passage(
                replace(self, usual=findings.usual, streak=0, opening=None, waiting=None), state, []
            )
        assert self.design
        is_kept, n_held = is_suspect | is_opening, len(held or ())
        rows = HeldRows.of(
            chunk, chunk.numbers[is_kept[n_held:]], numbers[n_held:][is_kept[n_held:]], self.design
        )
        rows = HeldRows.joined([held[is_kept[:n_held]], rows]) if held else rows
        has_expired = is_suspect & (numbers <= numbers[-1] - PATIENCE)
        warnings = [
            f"dropped a wild row: {self._fault(findings, place, f'row {numbers[place]} of the stream')}"
            for place in np.flatnonzero(has_expired).tolist()
        ]
        waiting = rows[(is_suspect & ~has_expired)[is_kept]]
        gate = replace(
            self,
            usual=findings.usual,
            n_dropped=self.n_dropped + len(warnings),
            streak=self.streak * bool(is_suspect.all()),
            opening=rows if is_opening else None,
            waiting=waiting if len(waiting) else None,
        )
        return Passage(gate, state, warnings)

    def concluded(self, n_learned: int) -> tuple[Self, list[str]]:
        """With no row kept, and a warning of each that had to be dropped undecided."""
        numbers = self.waiting.numbers.tolist() if self.waiting else []
        arrived = n_learned + len(numbers) + self.n_dropped
        n_latest = sum(number == arrived - len(numbers) + place for place, number in enumerate(numbers))
        gate = replace(
            self,
            n_dropped=self.n_dropped + len(numbers),
            streak=self.streak + n_latest,
            opening=None,
            waiting=None,
        )
        return gate, [
            f"dropped row {number} of the stream, which has a wild value that no rows followed"
            for number in numbers
        ]

    def anonymised(self) -> Self:
        return replace(self, usual=self.usual.rounded())

    def merged(self, other: Self) -> Self:
        """Both have been ``concluded``."""
        return replace(
            self, usual=self.usual.merged(other.usual), n_dropped=self.n_dropped + other.n_dropped, streak=0
        )

    def emptied(self) -> Self:
        return replace(self, n_dropped=0, streak=0, opening=None, waiting=None)
