"""How much the rows are worth to each block of a response curve's fit, mode by mode."""

from typing import NamedTuple

import numpy as np

from slopewise.inference.covariance import kish_counts
from slopewise.inference.dependence import LOCAL, Counts, Way, are_enough, judged
from slopewise.inference.runs import FEWEST_RUNS, joining, measured, wandering_effect
from slopewise.learners.clusters import Clusters
from slopewise.responses.equations import Block, Equations, Moments, octaves
from slopewise.smoothing.reml import prior_weights
from slopewise.smoothing.smoother import Directions

WIDE = 16  # directions, beyond which neighbouring blocks are joined in pairs to save time
PASSED = 0.05  # the length scale along the response at which dependence is looked for


class Worth(NamedTuple):
    """The ``ways`` to resample, and those with too few clusters; and each block's design effect in each mode.

    The mean curve needs runs of ``level_length`` clusters. Clusters miss the factor ``unseen`` of a variance.
    """

    ways: list[Way]
    unjudged: list[Way]
    design_effects: dict[str, np.ndarray]
    design_effect: float
    level_length: int
    unseen: float

    @property
    def length(self) -> int:
        """That of runs which are long enough for everything."""
        return max(self.level_length, self.ways[0].length)


class Dependence:
    """Subjects and neighbouring days may share their smooth modes and not their rough ones.

    Copies of a row are allowed for already, in the number of rows that the equations are worth.
    """

    def __init__(
        self, equations: Equations, ways: tuple[Clusters, ...], counts: Counts, roughness: np.ndarray
    ) -> None:
        if len(equations.gram) > WIDE and counts.rows >= 640:
            ways = tuple(own.in_runs(1 + (own.n_serial > 96)) for own in ways)
        self.equations, self.clusters, self.counts = equations, ways, counts
        self.moments: list[Moments] = [equations.moments(clusters) for clusters in ways]
        self._passed = prior_weights(PASSED, roughness) ** -0.5
        self._passed = self._passed[self._passed > 0.1]
        self.local = [block.name for block in equations.blocks if self._is_local(block)]
        self._directions = {
            block.name: (block.span, self._whitening(block))
            for block in equations.blocks
            if block.name not in self.local
        }

    def _whitening(self, block: Block) -> Directions:
        gram, ridge = self.equations.gram[block.span, block.span], self.equations.broad_ridge[block.span]
        return Directions.of(np.eye(len(gram)), gram, 10 * ridge)

    def _is_local(self, block: Block) -> bool:
        """Whether it is a function of time, which is there to take up whatever moves slowly."""
        serial = next((own for own in self.clusters if own.n_serial >= 2 * FEWEST_RUNS), None)
        if not (serial and block.smoothness and block.smoothness.may_be_local):
            return False
        squares = np.array([matrix.diagonal()[block.features] for matrix in serial.matrices])
        squares = serial.summed(squares, serial.n_serial // (2 * FEWEST_RUNS))
        return bool(np.median(kish_counts(squares[:, squares.any(0)])) < LOCAL)

    def _way(self, place: int, scores: np.ndarray, noise: np.ndarray, rank: float) -> Way:
        clusters, passed, totals = self.clusters[place], self._passed, self.moments[place].grams[:, 0]
        smooth, expected = scores[:, :, : len(passed)] * passed, noise[: len(passed)] @ passed**2
        terms, wandering = {}, {}
        for name, (span, (whitener, size, count)) in self._directions.items():
            whitened = (whitener.T @ smooth[:, span]).reshape(len(scores), -1)
            terms[name] = measured(whitened, clusters, expected * size, count * rank)
            if clusters.n_serial == len(clusters):
                wandering[name] = wandering_effect(
                    totals[:, span], smooth[:, 0], totals[:, 0], self.equations.n_rows
                )
        return Way(clusters, terms, place, place < self.counts.n_groupings, wandering)

    def _by_mode(self, name: str, way: Way, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The design effects that one way shows."""
        effects, (span, (whitener, size, _)), clusters = (
            np.ones(len(noise)),
            self._directions[name],
            way.clusters,
        )
        if way.design_effect_of(name) > 1 and are_enough(clusters.count):
            length, shares = way.terms[name].length, clusters.summed(clusters.shares, way.terms[name].length)
            runs = clusters.summed(whitener.T @ scores[:, span], length)
            squares = np.square(runs - shares[:, None, None] * runs.sum(0)).sum((0, 1))
            squares *= way.terms[name].hidden * max(way.design_effect_of(name) / way.terms[name].ratio, 1)
            for modes in octaves(len(noise)):
                effects[modes] = squares[modes].sum() / (noise[modes].sum() * size * (1 - shares @ shares))
        return effects.clip(1)

    def shown_by(self, coefficients: np.ndarray) -> Worth:
        equations, passed = self.equations, self._passed
        products = equations.residual_products(coefficients)
        noise = equations.residual_squares(coefficients) / equations.n_rows
        smooth = products[: len(passed), : len(passed)] * passed * passed[:, None]
        rank = max(np.trace(smooth) ** 2 / (np.vdot(smooth, smooth) + 1e-300), 1)
        scores = [moments.scores(coefficients) for moments in self.moments]
        ways, unjudged = judged([self._way(place, own, noise, rank) for place, own in enumerate(scores)])
        effects = {name: np.ones(len(noise)) for name in self.local}
        for name in self._directions:
            excess = sum(self._by_mode(name, way, scores[way.place], noise) - 1 for way in ways)
            effects[name] = np.ones(len(noise)) + excess
        first = ways[0]
        levels = scores[first.place][:, 0, : len(passed)] * passed
        level_length = joining(levels, first.clusters, rank)[0]
        design_effect = 1 + sum(way.design_effect - 1 for way in ways)
        if all(way.are_groups for way in ways):
            design_effect = min(design_effect, equations.n_rows / min(way.clusters.count for way in ways))
        return Worth(ways, unjudged, effects, max(design_effect, 1), level_length, self._unseen(first))

    def _unseen(self, way: Way) -> float:
        """Of copies that lie apart, or of slow wandering."""
        copies = 1.0 if way.are_groups else self.counts.effective / self.counts.distinct
        known = max([1.0, *way.wandering.values()])
        shown = max((runs.ratio for runs in way.terms.values()), default=1.0)
        return max(known / max(shown, 1 / copies), 1.0) if known * copies > 1.1 else 1.0
