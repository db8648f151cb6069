"""The covariance of a response curve's fit, as draws of its error.

Large clusters are left out in turn, whole curves and all. The moves of small ones would give their rows away,
and a covariate that lives in a few clusters cannot be judged by them. There the draws come from a model of
the errors between and within clusters, and the jackknife only sets their size at each position.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import tagged
from slopewise.inference.covariance import kish_counts
from slopewise.inference.dependence import Way, are_enough
from slopewise.inference.intervals import steady_root
from slopewise.responses.dependence import Dependence
from slopewise.responses.equations import Moments
from slopewise.responses.layout import Layout
from slopewise.responses.smoother import Smoother
from slopewise.smoothing.reml import UNDERSMOOTH

N_DRAWS = 160
TRUSTED = 7  # degrees of freedom. A jackknife that has fewer is made up to these from the model.


@tagged("uncertainty.curves")
@dataclass(frozen=True, eq=False)
class CurveUncertainty:
    """The ``centre`` of intervals, and the ``factor``, ``dof`` of a ``Field``: a ``dof`` for each row."""

    centre: np.ndarray
    factor: np.ndarray
    dof: np.ndarray


def _root(covariance: np.ndarray) -> np.ndarray:
    """It may be a difference, and so singular but for rounding."""
    return steady_root(covariance + 1e-11 * abs(covariance).max() * np.eye(len(covariance)))


class Stratum(NamedTuple):
    """Scores whose covariance is the Kronecker product of these: across directions, and along the modes."""

    across: np.ndarray
    along: np.ndarray

    def draws(self, random: np.random.Generator) -> np.ndarray:
        normals = random.standard_normal((N_DRAWS, len(self.across), len(self.along))) / np.sqrt(N_DRAWS)
        along = normals.reshape(-1, len(self.along)) @ _root(self.along)
        return _root(self.across).T @ along.reshape(normals.shape)


class _Unit(NamedTuple):
    """Some ``rows`` of the coefficients, whose variance rests on ``n_clusters`` in effect."""

    rows: np.ndarray
    n_clusters: float


def _principal(moves: np.ndarray) -> np.ndarray:
    """Draws with the same covariance, that tell nothing else of any cluster."""
    rows = moves.reshape(len(moves), -1)
    return (np.linalg.eigh(rows @ rows.T)[1].T @ rows).reshape(moves.shape)


def _spread_over(moves: np.ndarray) -> float:
    """Kish's count of the clusters, by the size of their moves. It is low if a few are far noisier."""
    squares = np.einsum("bik,bik->bk", moves, moves)
    return float(kish_counts((squares / squares.sum(0).clip(1e-300)).sum(1)))


def _joined_starts(sizes: np.ndarray) -> np.ndarray:
    """The first of each run of clusters that has enough rows to hide them."""
    starts, filled = [0], 0.0
    for place, size in enumerate(sizes.tolist(), 1):
        filled += size
        if filled >= FEWEST_SAVED_ROWS - 0.01:
            starts.append(place)
            filled = 0.0
    return np.array(starts[:-1] or [0])


class Covariance:
    """The rows' responses may have the covariance ``doubt`` in common, from a basis that grew."""

    def __init__(
        self, smoother: Smoother, dependence: Dependence, layout: Layout, doubt: np.ndarray | None
    ) -> None:
        self.smoother, self.dependence, self.layout, self.doubt = smoother, dependence, layout, doubt
        self.equations, self.system, self.worth = smoother.equations, smoother.weak, smoother.worth
        self._random = np.random.default_rng(0)

    def _runs(self, way: Way, length: int) -> Moments:
        return self.dependence.moments[way.place].in_runs(way.clusters.run_starts(length))

    def _joined(self, way: Way) -> np.ndarray | None:
        """Where runs are to be joined so that none is small; ``None`` if too few would be left."""
        sizes = way.clusters.summed(way.clusters.shares, way.length) * self.dependence.counts.effective
        starts = _joined_starts(sizes)
        return starts if len(starts) >= min(0.8 * len(sizes), 64) else None

    @cached_property
    def _are_large(self) -> bool:
        return all(self._joined(way) is not None for way in self.worth.ways)

    @cached_property
    def _jackknife(self) -> np.ndarray:
        factors: list[np.ndarray] = []
        for way in self.worth.ways:
            runs = self._runs(way, way.length)
            if self._are_large and (starts := self._joined(way)) is not None:
                runs = runs.in_runs(starts)
            moves = self.layout.rows(self.system.moves(runs))
            # Each way's variance holds that of independent rows, which is to count once.
            excess = 1 - 1 / way.design_effect if factors else 1
            factors.append((moves - moves.mean(0)) * np.sqrt(excess * way.hidden * (1 - 1 / len(moves))))
        return np.concatenate(factors)

    def _units(self) -> Iterator[_Unit]:
        """A category's levels count one by one, and a curve's features together."""
        first, influence = self.worth.ways[0], self.layout.lift @ self.equations.broad_inverse
        each = [
            np.einsum("bij,ij->bi", influence @ self._runs(way, way.length).grams, influence)
            for way in self.worth.ways
        ]

        def count(features: np.ndarray) -> float:
            return min(float(kish_counts(own[:, features].sum(1).clip(0))) for own in each)

        constant = np.arange(1)
        yield _Unit(constant, count(constant) if self.worth.level_length <= first.length else 1)
        for block in self.equations.blocks:
            if not block.smoothness:
                yield from (_Unit(own, count(own)) for own in block.features[:, None])
                continue
            yield _Unit(block.features, 1 if block.name in self.dependence.local else count(block.features))
            if block.is_coupled:
                yield _Unit(np.r_[self.layout.slopes[block.name]], count(block.features))

    @cached_property
    def _strata(self) -> tuple[list[Stratum], float]:
        """Between runs and within them, as in a split plot; and the degrees of freedom between."""
        equations, coefficients = self.equations, self.system.coefficients
        # Where the jackknife serves the slopes, the model is only for what moves as slowly as the level.
        runs = self._runs(
            self.worth.ways[0], self.worth.level_length if self._are_large else self.worth.length
        )
        roots = np.sqrt(runs.grams[:, 0, :1].clip(1e-300))
        totals, residuals = runs.grams[:, 0] / roots, runs.scores(coefficients)[:, 0] / roots
        gram, products = totals.T @ totals, residuals.T @ residuals
        whole, noise = equations.residual_products(coefficients), self.smoother.noise
        spare = max(equations.n_rows - np.average(self.system.edf.sum(0), weights=noise), 1)
        between = min(len(totals) - np.vdot(self.system.mean_inverse(noise), gram), spare)

        def stratum(gram: np.ndarray, products: np.ndarray, dof: float) -> Stratum:
            lacking = np.clip(2 - dof, 0, 2)  # made up from both strata
            return Stratum(gram, (products + lacking * whole / spare) / max(dof, 2))

        if self.worth.design_effect == self.worth.length == 1 and not self.worth.ways[0].are_groups:
            return [stratum(equations.gram, whole, spare)], max(between, 3)
        strata = [stratum(gram, products * self.worth.ways[0].hidden, between)]
        if np.trace(within := equations.gram - gram) > 1e-9:
            strata.append(stratum(within, whole - products, spare - between))
        return strata, max(between, 3)

    def _simulated(self, scores: np.ndarray) -> np.ndarray:
        return self.layout.rows(self.system.solve(scores))

    def _unseen(self) -> Iterator[np.ndarray]:
        """Errors that no cluster shows: the bias that a prior expects where rows are few, and the doubt."""
        scores, blocks = np.zeros((N_DRAWS, *self.equations.cross.shape)), self.equations.blocks
        for block in (own for own in blocks if own.smoothness and own.smoothness.has_voids):
            share = 1 if block.name in self.dependence.local else UNDERSMOOTH
            variances = share * self.system.ridges.of_modes[block.span] * self.smoother.noise_of(block)
            scores[:, block.span] = self._random.normal(
                0, np.sqrt(variances / N_DRAWS), (N_DRAWS, *variances.shape)
            )
        if self.doubt is not None:
            scores += Stratum(self.equations.gram, self.doubt).draws(self._random)
        if scores.any():
            yield self._simulated(scores)

    def _resized(self, model: np.ndarray, jackknife: np.ndarray, trust: float) -> np.ndarray:
        """The model's draws, with a variance at each position that is this far towards the jackknife's."""
        modes, shares = self.layout.modes_at_nodes
        own, shown = (
            np.einsum("ij,ij->i", modes @ np.tensordot(each, each, ((0, 1), (0, 1))), modes)
            for each in (model, jackknife)
        )
        ratios = (
            1 - trust + trust * np.divide(shown, own, out=np.ones(len(own)), where=own > 1e-12 * own.max())
        )
        return np.tensordot(model, modes.T * (shares * np.sqrt(ratios.clip(0))) @ modes, 1)

    def uncertainty(self) -> CurveUncertainty:
        jackknife, units = self._jackknife.copy(), list(self._units())
        dofs, factors = np.full(jackknife.shape[1], self.equations.n_rows), [jackknife]
        for rows, count in units:
            dofs[rows] = min(count, len(jackknife)) - 1
        if modelled := [unit for unit in units if not (self._are_large and are_enough(unit.n_clusters))]:
            strata, most_dof = self._strata
            model = self._simulated(np.sum([stratum.draws(self._random) for stratum in strata], axis=0))
            factors.append(np.zeros(model.shape))
            for rows, count in modelled:
                trust = np.clip((count - 1) / TRUSTED, 0, 1)
                factors[-1][:, rows] = self._resized(model[:, rows], jackknife[:, rows], trust)
                # A small class that is the noisier one leaves few curves to judge by, as in Welch's test.
                shown = np.clip(_spread_over(jackknife[:, rows]), count / 2, count) - 1
                jackknife[:, rows], dofs[rows] = 0, min(shown + (1 - trust) * most_dof, most_dof)
        if jackknife.any():
            factors[0] = _principal(jackknife)
        factor = np.concatenate([own for own in (*factors, *self._unseen()) if own.any()] or [jackknife[:1]])
        factor *= np.sqrt(self.worth.unseen * self.dependence.counts.inflation)
        in_splines = self.layout.response.modes.vectors @ factor.transpose(1, 2, 0)
        centre = self.layout.coefficients(self.system.solution, self.layout.mean)
        return CurveUncertainty(centre, in_splines, dofs.clip(3, max(self.dependence.counts.distinct - 1, 3)))
