"""Lifetimes under proportional hazards: Cox's partial likelihood, with Efron's rule for ties.

A response is an outcome: a whole number that holds the row's stratum, the rank of its time, and whether it
ended in the event. The likelihood needs no more.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from slopewise import _core
from slopewise.base.schema import tagged
from slopewise.families.base import Family, Forecast, Tally
from slopewise.families.expansion import BlockSums, Expanded
from slopewise.families.scores import Validation

STRATUM = 2**32
MOST_STRATA = 2**20
FEWEST_EVENTS = 5  # for intervals
SORTED = 0.8  # the share by which one direction of steps outnumbers the other, in times that are sorted


def outcomes_of(times: np.ndarray, events: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Strata are numbered from 0."""
    return strata * float(STRATUM) + 2 * np.unique(times, return_inverse=True)[1] + events


class RiskSets:
    """Each row's part in the likelihood, in the order in which the rows were given."""

    def __init__(
        self,
        outcomes: np.ndarray,
        predictors: np.ndarray,
        weights: np.ndarray,
        features: np.ndarray | None = None,
    ) -> None:
        order = np.argsort(outcomes, kind="stable")
        self.features = np.zeros((len(order), 1)) if features is None else features
        self.weights, self.events, self._back = weights, outcomes % 2, np.empty_like(order)
        self._back[order] = np.arange(len(order))
        self.loss, (expected, exposed, means, self._shares) = _core.risk_sets(
            self.features[order], outcomes[order].astype(np.uint64), weights[order], predictors[order]
        )
        self._ties = np.unique(outcomes[order], return_index=True, return_counts=True)[1:]
        self._exposed, self._means = (own.reshape(self.features.shape) for own in (exposed, means))
        self.expected = expected[self._back]

    @property
    def martingales(self) -> np.ndarray:
        return self.events - self.expected

    @property
    def information(self) -> np.ndarray:
        exposed = self.features * np.sqrt(self.weights * self.expected)[:, None]
        means = self._means[self._shares > 0] * np.sqrt(self._shares[self._shares > 0])[:, None]
        return exposed.T @ exposed - means.T @ means

    @cached_property
    def departures(self) -> np.ndarray:
        """Each row's features, less the mean of those that were at risk with it."""
        return self.features - self._exposed[self._back] / self.expected.clip(1e-300)[:, None]

    @property
    def scores(self) -> np.ndarray:
        """Each row's weighted score residual."""
        firsts, counts = self._ties  # tied events share their means
        means = (np.add.reduceat(self._means, firsts) / counts[:, None]).repeat(counts, 0)
        at_event = self.events[:, None] * (self.features - means[self._back])
        return self.weights[:, None] * (at_event - self.expected[:, None] * self.departures)


def _risk_sets(rows: Expanded) -> tuple[RiskSets, np.ndarray, np.ndarray]:
    """With the coefficients, and the effects."""
    frame, coefficients = rows.frame, rows.points[:-2]
    features = frame.features - rows.centring[:-1]
    features[:, 0] = 0
    effects = np.zeros(len(frame)) if rows.effects is None else rows.effects[:, 0]
    return (
        RiskSets(frame.response, features @ coefficients + effects, frame.weights, features),
        coefficients,
        effects,
    )


def _summing(sets: np.ndarray, n_sets: int) -> sparse.csc_array:
    return sparse.csc_array(
        (np.ones(len(sets)), sets.astype(int), np.arange(len(sets) + 1)), (n_sets, len(sets))
    )


@tagged("family.cox")
@dataclass(frozen=True)
class Cox(Family):
    name = "Cox"
    loss = "cox", 0.0
    has_link = True
    is_relative = True
    resists_outliers = True
    has_additive_noise = False
    slope_note = "The slope acts on the logarithm of the hazard: where it is above zero, lives are shorter."
    ratio_name = "hazard ratio"

    def excuses_order(self, responses: np.ndarray) -> bool:
        """Tables of lifetimes are often sorted by time, or list those who had the event apart."""
        steps, events = np.sign(np.diff(responses[:, 0] // 2)), responses[:, 0] % 2
        are_apart = np.count_nonzero(np.diff(events)) < len(events) * events.var() / 2
        return bool(are_apart or abs(steps.sum()) >= SORTED * abs(steps).sum())

    def check_for_intervals(self, responses: np.ndarray) -> None:
        if (count := self.events(responses)[0]) < FEWEST_EVENTS:
            raise ValueError(f"intervals need at least {FEWEST_EVENTS} events; the model has {count:g}")

    def block_moments(self, rows: Expanded, order: np.ndarray, edges: np.ndarray) -> BlockSums:
        """A block has its rows' scores and their departures' cross-products.

        The rest of the information comes from how the risk sets change, and is shared out.
        """
        (sets, coefficients, effects), n_blocks = _risk_sets(rows), len(edges) - 1
        blocks = np.empty(len(order), dtype=int)
        blocks[order] = np.repeat(np.arange(n_blocks), np.diff(edges).astype(int))
        summing, weights, curvatures = _summing(blocks, n_blocks), sets.weights, sets.weights * sets.expected
        of_rows = {
            "weight": weights,
            "loss": weights * sets.loss / weights.sum(),
            "squared_gradient": weights * sets.martingales**2,
            "curvature": curvatures,
            "squared_curvature": curvatures**2,
            "squared_weight": weights**2,
        }
        tallies = summing @ np.column_stack([of_rows.get(name, 0 * weights) for name in Tally._fields])
        if n_blocks == 1:
            grams, scores = sets.information[None], (weights * sets.martingales @ sets.features)[None]
        else:
            working = (sets.departures * np.sqrt(curvatures)[:, None])[order]
            grams = np.array([working[a:b].T @ working[a:b] for a, b in pairwise(edges.tolist())])
            shares = summing @ curvatures / max(curvatures.sum(), 1e-300)
            grams += shares[:, None, None] * (sets.information - grams.sum(0))
            scores = summing @ sets.scores
        if rows.effects is not None:
            scores += summing @ ((curvatures * effects)[:, None] * sets.departures)
        crosses = grams @ coefficients + scores
        # The working responses' squares are taken at their expectation, since single ones can be huge.
        squares = (crosses + scores) @ coefficients + summing @ (weights + curvatures * effects**2)
        matrices = np.block([[grams, crosses[:, :, None]], [crosses[:, None], squares[:, None, None]]])
        supports = np.outer(np.diff(edges), np.ones(len(coefficients) + 2))
        return list(matrices), tallies, supports

    def level_moments(self, rows: Expanded, levels: np.ndarray, n_levels: int) -> np.ndarray:
        """Levels are taken to inform each other's intercepts too little to matter."""
        sets, coefficients, effects = _risk_sets(rows)
        departures = sets.expected[:, None] * sets.departures
        responses = departures @ coefficients + sets.expected * effects + sets.martingales
        each = sets.weights[:, None] * np.column_stack([departures, responses, sets.expected])
        return (_summing(levels, n_levels) @ each)[:, None]

    def as_numbers(self, responses: np.ndarray) -> np.ndarray:
        return self.residuals(responses[:, 0], np.zeros_like(responses))[:, None]

    def dispersion(self, tally: Tally, n_rows: float, edf: float) -> float:
        """One, in units of the rows' weights."""
        return tally.weight / n_rows

    def derivatives(self, responses: np.ndarray, predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sets = RiskSets(responses, predictors[:, 0], np.ones(len(responses)))
        return sets.martingales[:, None], sets.expected[:, None, None]

    def residuals(self, responses: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        """The event less its expectation among these rows."""
        return self.derivatives(responses, predictors)[0][:, 0]

    def scores(
        self, responses: np.ndarray, predictors: np.ndarray, weights: np.ndarray, levels: np.ndarray
    ) -> Validation:
        order, ranks = np.argsort(responses), np.unique(predictors[:, 0], return_inverse=True)[1]
        in_order = responses[order].astype(np.uint64), ranks[order].astype(np.uintp), weights[order]
        agreeing, comparable = _core.concordant(*in_order)
        if not comparable:
            raise ValueError("no event is followed by a longer lifetime, so there is no concordance")
        loss = RiskSets(responses, predictors[:, 0], weights / weights.mean()).loss
        return Validation(deviance=2 * loss / len(responses), concordance=agreeing / comparable)

    def events(self, responses: np.ndarray) -> np.ndarray:
        return (responses % 2).sum(0)

    def tails(
        self, responses: np.ndarray, predictors: np.ndarray, forecast: Forecast, noise: np.ndarray
    ) -> np.ndarray:
        """A row can be censored at any time, so only an event can be too early."""
        expected = self.derivatives(responses, predictors)[1][:, 0, 0]
        return (2 * np.minimum(np.exp(-expected), np.where(responses % 2, -np.expm1(-expected), 1))).clip(
            max=1
        )
