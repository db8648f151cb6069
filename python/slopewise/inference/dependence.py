"""How much one response's rows are worth. Penalties, bands, tests and prediction intervals all ask this."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from slopewise.inference.rivals import LeftOutErrors
from slopewise.inference.runs import FEWEST_RUNS, NOTABLE, Runs, measured, wandering_effect
from slopewise.learners.clusters import Clusters
from slopewise.learners.sums import Sums, kish_count
from slopewise.smoothing.equations import Response, Worth
from slopewise.smoothing.smoother import PenalisedSystem, Smoother
from slopewise.terms.penalty import Penalties

FEWEST_CLUSTERS = 6
MOSTLY_SEEN = 0.9
ROUNDS = 6
LOCAL = 4  # of 16 long runs, in under which each eighth of a smooth term lives if it is one of time
SETTLED = 1.15  # the factor by which a design effect may still change


class Counts(NamedTuple):
    """A response's ``rows``, their ``effective`` number as they fade, and how many are ``distinct``.

    Its blocks showed the ``earlier_effect`` before a model file halved them, and the smoother took the power
    ``earlier_heeded`` of it. Filled gaps multiply variances by ``inflation``.
    """

    rows: int
    effective: float
    distinct: float
    n_groupings: int
    earlier_effect: float = 1.0
    inflation: float = 1.0
    earlier_heeded: float = 1.0
    earlier_local: tuple[str, ...] = ()


def are_enough(n_clusters: float) -> bool:
    """Clusters are seldom quite alike in weight, so their effective number may be one short."""
    return n_clusters >= FEWEST_CLUSTERS - 1


class Way(NamedTuple):
    """Clusters, with the runs that each term's scores call for, and each curve's ``wandering`` effect.

    It has this ``place`` among the learner's ways.
    """

    clusters: Clusters
    terms: dict[str, Runs]
    place: int
    are_groups: bool
    wandering: dict[str, float]

    @property
    def length(self) -> int:
        return max((runs.length for runs in self.terms.values()), default=1)

    @property
    def hidden(self) -> float:
        """The most by which runs of that length understate any term's variance."""
        return 1 + max(
            ((own.hidden - 1) * own.length / self.length for own in self.terms.values()), default=0
        )

    def design_effect_of(self, name: str) -> float:
        runs = self.terms[name]
        if not self.are_groups:
            return max(runs.design_effect, self.wandering.get(name, 1.0))
        return runs.ratio if runs.ratio > (1 if runs.is_evident else NOTABLE) else 1.0

    @property
    def design_effect(self) -> float:
        return max(map(self.design_effect_of, self.terms), default=1.0)


def judged(ways: list[Way]) -> tuple[list[Way], list[Way]]:
    """The ways to resample, the strongest first; and those that matter, but have too few clusters."""
    enough = [way for way in ways if are_enough(way.clusters.count)]
    if not enough:
        return [max(ways, key=lambda way: way.clusters.count)], []
    # Where none shows dependence, one with many clusters serves best.
    strongest, *others = sorted(
        enough, key=lambda way: (-way.design_effect, -way.length, -min(way.clusters.count, 32))
    )
    too_few = [way for way in ways if not are_enough(way.clusters.count) and way.design_effect > 1]
    return [strongest, *(way for way in others if way.design_effect > 1)], too_few


class _Trial(NamedTuple):
    """Penalties that were chosen for some design effects, and what the fit's scores then showed."""

    design_effects: dict[str, float]
    penalties: Penalties
    ways: list[Way]


def _are_alike(first: Mapping[str, float], second: Mapping[str, float], factor: float) -> bool:
    return all(1 / factor <= first[name] / second[name] <= factor for name in first)


class Dependence:
    """Weights count through Kish's formula, repeats through the sample, and the rest through the clusters.

    An overfitted slope absorbs dependence, and a missing one mimics it. So design effects are measured both
    from no slope and from the fit to independent rows, and each is refined by refitting. A
    family's own dispersion is that at the coefficients which its loss was ``expanded_at``.

    Blocks that are functions of time are ``local``. They are there to take up whatever moves slowly, so they
    are never smoothed more on account of it.
    """

    def __init__(
        self,
        ways: tuple[Clusters, ...],
        sums: Sums,
        smoother: Smoother,
        column: int,
        counts: Counts,
        fixed: Penalties,
        expanded_at: np.ndarray | None = None,
    ) -> None:
        self.sums, self.smoother, self.column, self.counts, self.fixed = sums, smoother, column, counts, fixed
        self.n_rows = min(sums.tally.effective_rows, counts.effective)
        self.copies = max(counts.effective / counts.distinct, 1.0)
        self._as_independent = Response.of(sums, column, Worth(self.n_rows))
        self._all_ways = ways
        self._smooths = [name for name, block in smoother.blocks.items() if block.smoothness.may_be_local]
        self.local = list(filter(self._is_local, self._smooths))
        self._directions = {name: own for name, own in smoother.directions.items() if name not in self.local}
        self._none = dict.fromkeys(self._directions, self.copies)
        self._naive_penalties = smoother.choose(self._response(self._none), fixed)
        self._naive_fit = smoother.solve(self._as_independent.cross, self._naive_penalties)
        self._expanded_at = self._naive_fit if expanded_at is None else expanded_at
        self.design_effects, penalties, ways_shown = self._settled()
        self.ways, self.unjudged = judged(ways_shown)
        groupings = [way for way in ways_shown if way.are_groups and are_enough(way.clusters.count)]
        self.finest_groups = max(groupings, key=lambda way: way.clusters.count, default=None)
        self.heeded, self.penalties = self._eased(penalties)
        self.response = self._heeding(self.heeded)

    # Measuring

    def _is_local(self, name: str) -> bool:
        if name in self.counts.earlier_local:  # a model file keeps its splines only in their total
            return True
        if not (serial := self.serial) or min(serial.n_serial, self.counts.rows / 3) < 2 * FEWEST_RUNS:
            return False
        splines = self.smoother.blocks[name].columns.reshape(self.sums.family.n_predictors, -1)[0]
        squares = np.array([matrix.diagonal()[splines] for matrix in serial.matrices])
        squares = serial.summed(squares, serial.n_serial // (2 * FEWEST_RUNS))
        eighths = np.array([own.sum(1) for own in np.array_split(squares, 8, axis=1) if own.any()])
        return bool(np.average([kish_count(own) for own in eighths], weights=eighths.sum(1)) < LOCAL)

    def dispersion(self, coefficients: np.ndarray, edf: float) -> float:
        """Of a working row's error, were the rows independent."""
        response = Response.of(self.sums, self.column, Worth(self.n_rows), min(edf, self.n_rows / 2))
        spare = max(self.n_rows - edf, min(self.n_rows / 2, 1))
        return response.dispersion(self.smoother.gram, coefficients, spare)

    def _shown_by(self, coefficients: np.ndarray, absorbed: float = 0.0) -> list[Way]:
        """A fit has ``absorbed`` this share of its scores' variance, beyond that of the residuals'."""
        response, gram = self._as_independent, self.smoother.gram
        dispersion = response.dispersion(gram, coefficients, self.n_rows)
        if response.known_dispersion:  # what these coefficients miss adds to it
            change = coefficients - self._expanded_at
            added = change @ (gram @ (coefficients + self._expanded_at) - 2 * response.cross) / self.n_rows
            dispersion = max(dispersion + added, dispersion / 4)
        is_exact = dispersion * self.n_rows <= 1e-12 * self._as_independent.total
        ways = []
        for place, clusters in enumerate(self._all_ways):
            scores = clusters.times(clusters.contrast(coefficients, self.column))[:, : len(coefficients)]
            terms = {
                name: measured(
                    scores @ whitener, clusters, 0 if is_exact else dispersion * (1 - absorbed) * size, count
                )
                for name, (whitener, size, count) in self._directions.items()
            }
            wandering = {} if is_exact else self._wandering(clusters, scores)
            ways.append(Way(clusters, terms, place, place < self.counts.n_groupings, wandering))
        return ways

    def _wandering(self, clusters: Clusters, scores: np.ndarray) -> dict[str, float]:
        if clusters.n_serial < len(clusters) or not len(self.smoother.constants):
            return {}
        totals = clusters.totals
        return {
            name: wandering_effect(totals[:, block.columns], scores[:, :1], totals[:, 0], self.n_rows)
            for name, block in self.smoother.blocks.items()
            if name not in self.local
        }

    def _remembered(self, way: Way) -> float:
        """The part of an earlier design effect that stands in for what halved blocks no longer show."""
        return float(self.counts.earlier_effect ** (1 - way.clusters.seen**2))

    def _design_effect(self, name: str, ways: list[Way]) -> float:
        if not are_enough(ways[0].clusters.count):
            return self.copies
        effect, runs = 1 + sum(way.design_effect_of(name) - 1 for way in ways), ways[0].terms[name]
        effect = max(effect, self._remembered(ways[0]))
        if all(way.are_groups for way in ways):
            effect = min(effect, self.n_rows / min(way.clusters.count for way in ways))
        kish_share = self.n_rows / self.counts.effective
        if effect <= 1 and runs.is_evident and max(runs.ratio, kish_share) < 1 / 2:
            # The heavy rows are the precise ones, so Kish's count is too low.
            return self.copies * max(runs.ratio, kish_share)
        # Copies that are neighbours look like a series that dies out slowly, and so like more than they are.
        are_few_copied = self.copies > NOTABLE and self.counts.distinct < 3 * FEWEST_RUNS
        if not ways[0].are_groups and (are_few_copied or self.counts.effective < 1.5 * FEWEST_RUNS):
            return self.copies
        return effect if effect > self.copies * min(self.copies, 2) else self.copies

    def _design_effects(self, ways: list[Way]) -> dict[str, float]:
        resampled = judged(ways)[0]
        return {name: self._design_effect(name, resampled) for name in self._directions}

    # Settling

    def _response(self, design_effects: Mapping[str, float]) -> Response:
        return self._as_independent._replace(
            design_effects=dict.fromkeys(self.local, self.copies) | dict(design_effects)
        )

    def _tried(self, design_effects: dict[str, float]) -> _Trial:
        response = self._response(design_effects)
        penalties = self.smoother.choose(response, self.fixed)
        edf = self.smoother.edf(penalties)
        absorbed = (
            sum(own * max(response.design_effects[name] - self.copies, 0) for name, own in edf.items())
            / self.n_rows
        )
        shown = self._shown_by(self.smoother.solve(response.cross, penalties), min(absorbed, 0.5))
        return _Trial(design_effects, penalties, shown)

    def _refined(self, trial: _Trial) -> _Trial:
        for _ in range(ROUNDS):
            shown = self._design_effects(trial.ways)
            if _are_alike(shown, trial.design_effects, SETTLED):
                break
            trial = self._tried(shown)
        return trial

    def _left_out(self, way: Way, penalties: Penalties) -> LeftOutErrors:
        centre = PenalisedSystem(self.smoother, penalties).centre(self._as_independent.cross, self.column)
        return LeftOutErrors.of(way.clusters, way.length, centre)

    def _predicts_better(self, bold: _Trial, wary: _Trial) -> bool:
        """Whether the less smoothed fit is far better on runs that it has not seen."""
        way = judged(wary.ways)[0][0]
        bold_errors, wary_errors = (self._left_out(way, own.penalties).total for own in (bold, wary))
        # Among series that wander, the more flexible a fit, the better it predicts left-out runs by chance.
        wanders = max(way.wandering.values(), default=1) > 1
        factor = np.clip(wanders * (self.smoother.total_edf(bold.penalties) / 5) ** 2, 2, 12)
        return bool(factor * bold_errors < wary_errors)

    def _settled(self) -> _Trial:
        bold = self._refined(_Trial(self._none, self._naive_penalties, self._shown_by(self._naive_fit)))
        # Smooths are adjusted for, as covariates are.
        smooths = {name: self._naive_penalties[name] for name in self._smooths}
        without_slopes = self.smoother.without_slopes(self._as_independent.cross, smooths)
        at_zero = self._design_effects(self._shown_by(without_slopes))
        if all(at_zero[name] <= max(SETTLED * bold.design_effects[name], self.copies) for name in at_zero):
            return bold
        wary = self._refined(self._tried(at_zero))
        if _are_alike(wary.design_effects, bold.design_effects, NOTABLE):
            return wary
        return bold if self._predicts_better(bold, wary) else wary

    def _heeding(self, heeded: float) -> Response:
        """With the design effects, beyond that of copies, raised to this power."""
        effects = self.design_effects.items()
        return self._response({name: own**heeded * self.copies ** (1 - heeded) for name, own in effects})

    def _eased(self, penalties: Penalties) -> tuple[float, Penalties]:
        """How far the smoother is to heed the design effects, and its choice then.

        Dependence may spare the directions in which a fit is in doubt, as when batches shift whole spectra.
        So it is heeded less, if the fit then clearly predicts better.
        """
        way, best = self.ways[0], (1.0, penalties)
        if way.clusters.seen < MOSTLY_SEEN:  # halved blocks share rows, and would flatter a flexible fit
            heeded = self.counts.earlier_heeded
            return (heeded, self.smoother.choose(self._heeding(heeded), self.fixed)) if heeded < 1 else best
        if penalties == self._naive_penalties or len(way.clusters.run_starts(way.length)) < FEWEST_CLUSTERS:
            return best
        errors, null_total = self._left_out(way, penalties), self.smoother.null_total(self._as_independent)
        least = errors.total
        for rival in (
            (0.5, self.smoother.choose(self._heeding(0.5), self.fixed)),
            (0.0, self._naive_penalties),
        ):
            own = self._left_out(way, rival[1])
            if own.total < least and own.beat(errors, null_total):
                best, least = rival, own.total
        return best

    # Answers

    @property
    def worth(self) -> Worth:
        return Worth(self.n_rows, self.response.design_effects)

    @property
    def design_effect(self) -> float:
        """The largest among the penalised terms, or else among all."""
        names = self.smoother.blocks.keys() - self.local or self.design_effects
        return max((self.design_effects[name] for name in names), default=self.copies)

    @property
    def n_effective(self) -> float:
        return self.n_rows / self.design_effect

    @property
    def lasting_effect(self) -> float:
        """The design effect for a model file to remember."""
        clusters, terms, *_ = self.ways[0]
        if clusters.seen < 1:
            return self.counts.earlier_effect
        return max((runs.ratio for runs in terms.values() if runs.ratio > np.sqrt(NOTABLE)), default=1.0)

    @property
    def serial(self) -> Clusters | None:
        """The blocks of consecutive rows, if there are such."""
        return next((clusters for clusters in self._all_ways if clusters.n_serial), None)

    @property
    def unseen(self) -> float:
        """The factor of the variance that clusters miss, of copies apart, halved blocks or slow wandering."""
        only_groups = len(self._all_ways) == self.counts.n_groupings
        known = max(1.0 if only_groups else self.copies, self._remembered(self.ways[0]))
        known = max([known, *self.ways[0].wandering.values()])
        shown = max((runs.ratio for runs in self.ways[0].terms.values()), default=1.0)
        return max(known / max(shown, 1 / known), 1.0) if known > 1.1 else 1.0
