"""The covariance of a penalised fit: resampled where the clusters can show it, and else the model's."""

from functools import cached_property

import numpy as np

from slopewise.base.deferred import Deferred
from slopewise.inference.dependence import Dependence, Way
from slopewise.inference.intervals import Uncertainty, steady_factor
from slopewise.inference.level import Level
from slopewise.inference.runs import joining
from slopewise.learners.base import Replicas
from slopewise.learners.clusters import Clusters
from slopewise.learners.stand_ins import triangular_root
from slopewise.smoothing.smoother import PenalisedSystem
from slopewise.terms.penalty import Penalties

FEWEST_SHOWING = 16  # clusters, in effect, that a covariate must live in for them to show its variance
TELLING = 6  # rows for each degree of freedom, at which residuals show about half of what they should


def _root(gram: np.ndarray) -> np.ndarray:
    return triangular_root(gram, gram.diagonal())[0]


def kish_counts(weights: np.ndarray) -> np.ndarray:
    """Of each column."""
    shares = weights / weights.sum(0).clip(1e-300)
    return 1 / np.square(shares).sum(0).clip(1e-300)


class Covariance:
    """Of the fit at the ``weak`` penalties. A learner's ``replicas`` serve if its rows are independent."""

    def __init__(self, dependence: Dependence, weak: Penalties, replicas: Replicas | None) -> None:
        self.dependence, self.smoother, self.replicas = dependence, dependence.smoother, replicas
        self.system = PenalisedSystem(self.smoother, weak)
        self.centre = self.system.centre(dependence.response.cross, dependence.column)
        self.edf = self.smoother.total_edf(weak)
        self.dispersion = dependence.dispersion(self.centre.coefficients, self.edf)

    @cached_property
    def _runs(self) -> list[Clusters]:
        return [way.clusters.in_runs(way.length) for way in self.dependence.ways]

    @cached_property
    def _level(self) -> tuple[Level, Way] | None:
        """That of the way in which the mean residual varies most."""
        if not len(self.smoother.constants):
            return None
        levels = [(Level.of(way.clusters, self.centre, self.dispersion), way) for way in self.dependence.ways]
        return max(levels, key=lambda pair: pair[0].design_effect)

    @property
    def _level_wanders(self) -> bool:
        """Whether the mean residual calls for longer runs than the slopes do."""
        return any(
            joining(way.clusters.residual_sums(self.centre), way.clusters, 1)[0] > way.length
            for way in self.dependence.ways
        )

    @cached_property
    def local(self) -> np.ndarray:
        """The columns that live in a few runs, such as splines in time and rare levels.

        Their fit absorbs those runs' errors, so no resampling of runs can see how it varies.
        """
        free, constants = self.smoother.free, self.smoother.constants
        is_local = np.zeros(len(free), dtype=bool)
        if len(free) > len(constants):
            influence, own = self.smoother.free_inverse, np.ix_(free, free)
            for runs in self._runs:
                shares = [
                    np.einsum("ij,ij->j", influence, matrix[own] @ influence) for matrix in runs.matrices
                ]
                counts = kish_counts(np.array(shares) * runs.left[:, None])
                is_local |= counts < min(FEWEST_SHOWING, runs.count / 3)
        of_time = [self.smoother.blocks[name].columns for name in self.dependence.local]
        if is_local.any() or of_time or self._level_wanders:
            return np.unique(np.concatenate([free[is_local], constants, *of_time]))
        return np.empty(0, dtype=int)

    @cached_property
    def uses_replicas(self) -> bool:
        """Replicas have runs of a fixed length, and miss what a few tiles of rows have to themselves."""
        if self.replicas is None:
            return False
        (way,) = self.dependence.ways
        if way.clusters.count < FEWEST_SHOWING:
            return True
        has_heavy_rows = self.dependence.n_rows < self.dependence.counts.effective / 2
        if has_heavy_rows or way.length > 1 or way.design_effect > 1:
            return False
        used = self.smoother.columns
        diagonals = np.array([matrix.diagonal()[used] for matrix in way.clusters.matrices])
        return bool(kish_counts(diagonals * way.clusters.left[:, None]).min() >= way.clusters.count / 2)

    @cached_property
    def _spared(self) -> np.ndarray:
        """The part of the covariates' Gram matrix that is counted twice when a run is deleted.

        The jackknife overstates a variance by about a run's leverage. That is welcome caution for a smoothed
        slope, but for many covariates it would cost much power, so their leverage is about halved.
        """
        gram, constants = self.smoother.gram, self.smoother.constants
        n_covariates = len(self.smoother.free) - len(constants)
        explained = gram[:, self.smoother.free] @ self.smoother.free_inverse @ gram[self.smoother.free]
        explained -= gram[:, constants] @ np.linalg.solve(gram[np.ix_(constants, constants)], gram[constants])
        return n_covariates / (n_covariates + 4) * explained

    def _moves(self, runs: Clusters) -> np.ndarray:
        if len(self.smoother.free) == len(self.smoother.constants):
            return runs.moves(self.centre)
        moves = runs.moves(self.centre, self._spared)
        return moves + self.system.solve(self._spared @ moves.T).T

    def _resampled(self) -> tuple[np.ndarray, float]:
        """A factor of the covariance, and its degrees of freedom."""
        if self.replicas and self.uses_replicas:
            draws = self.system.solve(self.replicas.draws.T).T
            dof = 1 / (1 / (self.replicas.n_clusters - 1) + 1 / len(draws))
            return (draws - draws.mean(0)) / np.sqrt(len(draws)), dof
        factors: list[np.ndarray] = []
        for way, runs in zip(self.dependence.ways, self._runs, strict=True):
            moves = self._moves(runs)
            # Each way's variance holds that of independent rows, which is to count once.
            excess = 1 - 1 / way.design_effect if factors else 1
            factors.append((moves - moves.mean(0)) * np.sqrt(excess * way.hidden * (1 - 1 / len(runs))))
        return np.vstack(factors), min(runs.count for runs in self._runs) - 1

    @cached_property
    def _model(self) -> np.ndarray:
        """A factor of the covariance that independent rows of unit dispersion would give."""
        return self.system.solve(_root(self.smoother.gram).T).T

    def _pooled(self, factor: np.ndarray) -> np.ndarray:
        """The model's covariance, at the size of this one."""
        sizes = [np.vdot(own @ self.system.matrix, own) for own in (factor, self._model)]
        return self._model * np.sqrt(sizes[0] / sizes[1])

    @cached_property
    def _scarcity(self) -> float:
        """Near 1 if few rows tell for each degree of freedom, and near 0 if many do."""
        telling = self.smoother.curved_share * self.dependence.n_rows / self.dependence.copies
        return 1 / (1 + (telling / (TELLING * max(self.edf, 1e-9))) ** 4)

    @cached_property
    def _shortfall(self) -> np.ndarray:
        """How far the expansion may fall short of the optimum, as classes come to separate.

        Curvature dies away as all log-odds grow together, so far larger ones fit almost as well.
        """
        dependence = self.dependence
        if not dependence.sums.family.can_separate:
            return np.zeros(len(self.smoother.gram))
        estimate = self.smoother.solve(dependence.response.cross, dependence.penalties)
        return self._scarcity * (1 - self.smoother.curved_share) ** 8 * estimate / 2

    def _raised_to_model(self, factor: np.ndarray) -> np.ndarray:
        """Near separation or at a far quantile, the few rows that tell are fitted too well to vary.

        The fewer they are for each degree of freedom, the more of any shortfall from the model's is added.
        """
        share = self._scarcity
        if not self.dependence.response.known_dispersion or share < 0.01:
            return factor
        model = self._model * np.sqrt(self.dispersion * self.dependence.design_effect)
        whitened = np.linalg.lstsq(model.T, factor.T, rcond=1e-8)[0]
        shown, directions = np.linalg.eigh(whitened @ whitened.T)
        return np.vstack([factor, np.sqrt(share * (1 - shown).clip(0))[:, None] * directions.T @ model])

    def _with_local(self, factor: np.ndarray) -> np.ndarray:
        """What the local columns' own scores add comes from the model, and not from ``factor``."""
        local, gram = self.local, self.system.matrix
        own = gram[np.ix_(local, local)]
        score_roots = [_root(own) * np.sqrt(self.dependence.unseen)]
        if self._level and self._level[0].design_effect > 1:
            level, way = self._level
            score_roots.append(
                level.score_root(local, own, 0 if way.are_groups else self.dependence.counts.rows)
            )
        added = np.zeros((sum(map(len, score_roots)), len(gram)))
        added[:, local] = np.sqrt(self.dispersion) * np.linalg.solve(own, np.vstack(score_roots).T).T
        factor = factor.copy()
        factor[:, local] -= np.linalg.solve(own, gram[local] @ factor.T).T
        return np.vstack([factor, added])

    @property
    def _discount(self) -> float:
        """The design effect that the smoother went by."""
        return max(self.dependence.response.design_effects.values(), default=1.0)

    @cached_property
    def _most_dofs(self) -> np.ndarray:
        """The slope of a rare level is seen in only some of the clusters."""
        most, blocks = np.full(len(self.smoother.gram), np.inf), self.smoother.blocks.values()
        if len(blocks) > 1:
            diagonals = np.array([matrix.diagonal() for matrix in self._runs[0].matrices])
            for block in blocks:
                if (count := diagonals[:, block.columns].any(1).sum()) < len(diagonals):
                    most[block.columns] = max(count - 1, 1)
        return most

    def most_dof(self, place: slice) -> float:
        """That the variance of some coefficients can have, pooled over them."""
        is_local = ((place.start <= self.local) & (self.local < place.stop)).any()
        of_level = self._level[0].dof if is_local and self._level else np.inf
        return min(self.dependence.n_rows - self.edf, of_level)

    def uncertainty(self, at_zero: bool = False) -> Uncertainty:
        """A test is ``at_zero`` slope, where classes do not separate."""
        dependence, (factor, dof) = self.dependence, self._resampled()
        counts, size = dependence.counts, len(self.smoother.gram)
        if (unseen := dependence.unseen) > 1:
            fitted_away = (1 - 1 / unseen) * self.edf / counts.distinct
            factor *= np.sqrt(unseen) / max(1 - fitted_away, 0.1)
            dof = min(dof, counts.distinct - 1)
        replicas = (
            factor * np.sqrt(len(factor) * counts.inflation)
            if self.uses_replicas and not len(self.local)
            else None
        )
        if counts.distinct <= size:
            # So few rows cannot tell a covariance's shape, and their own could be solved for them.
            factor, replicas = self._pooled(factor), None
        if not (at_zero and dependence.sums.family.has_link):
            factor = self._raised_to_model(factor)
            if self._shortfall.any():
                factor = np.vstack([factor, self._shortfall])
        has_voids = any(block.smoothness.has_voids for block in self.smoother.blocks.values())
        if not at_zero and (has_voids or any(own.prior for own in self.system.penalties.values())):
            bias = self.smoother.bias_factor(self.system.penalties, dependence.local)
            factor, replicas = np.vstack([factor, bias * np.sqrt(self.dispersion * self._discount)]), None
        dofs = np.minimum(self._most_dofs, dof)
        if len(self.local):
            factor = self._with_local(factor)
            dofs[self.local] = min(dof, self._level[0].dof if self._level else dof)
        factor *= np.sqrt(counts.inflation)
        shape = Deferred(lambda: steady_factor(self._model))
        return Uncertainty(self.centre.coefficients + self._shortfall, factor, dofs, shape, replicas)
