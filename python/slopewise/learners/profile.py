"""The loss of some rows as a function of the coefficients alone, with random intercepts at their modes."""

import numpy as np

from slopewise.base.ledger import Ledger
from slopewise.families.base import Family
from slopewise.learners.base import Batch, Expansion
from slopewise.learners.levels import LevelSums, prior_root
from slopewise.learners.sums import Sums

STEPS = 40
REACH = 2.0  # of a first step, on the scale of a link or in units of the loss's scale
SETTLED = 1e-4  # of that reach


class Profile:
    """A row's level is its cluster. ``earlier`` has the sums of these levels' rows that were let go."""

    def __init__(self, batch: Batch, family: Family, earlier: Ledger) -> None:
        self.batch, self.family, count = batch, family, family.n_predictors
        self.keys, self.levels = np.unique(batch.frame.clusters, return_inverse=True)
        self.earlier = earlier.at(self.keys, (count, count * batch.frame.n_features + 1 + count))
        self.modes = np.zeros((len(self.keys), count))
        self.precision = np.linalg.inv(prior_root(count) @ prior_root(count).T)

    def _derivatives(self, predictors: np.ndarray, around: Expansion) -> tuple[np.ndarray, np.ndarray]:
        """Each level's negative gradient and curvature, from rows whose features are their predictors."""
        count, batch = self.family.n_predictors, self.batch
        frame = batch.frame.with_features(np.column_stack([np.ones(len(predictors)), predictors]))
        point, centring = np.eye(count, count + 1, 1).ravel(), np.r_[np.zeros(count + 1), batch.centring[-1]]
        narrow = Batch(frame, centring, 0, 1, around=around._replace(points=np.r_[point, around.points[-2:]]))
        sums = narrow.level_sums(self.family, self.levels, len(self.keys))
        return sums[..., :-count] @ np.r_[-point, 1], sums[..., -count:]

    def _prior(self, around: Expansion) -> tuple[np.ndarray, np.ndarray]:
        """What the distribution and the earlier rows say of each level: the same two, at zero."""
        count = self.family.n_predictors
        pulls = self.earlier[..., :-count] @ np.r_[-around.points[:-2], 1]
        return pulls, self.earlier[..., -count:] + around.ratio * self.precision

    def _fixed(self, coefficients: np.ndarray) -> np.ndarray:
        """The rows' predictors, but for their intercepts."""
        return self.batch.frame.features @ coefficients - self.batch.centring[:-1] @ coefficients

    def _climb(self, around: Expansion) -> None:
        """Newton's steps for each level, within a reach that halves whenever one turns back."""
        pulls, stiffness = self._prior(around)
        fixed = self._fixed(around.points[:-2].reshape(self.family.n_predictors, -1).T)
        unit = REACH * (1 if self.family.has_link else around.points[-2])
        reach, last = np.full(len(self.keys), unit), np.zeros_like(self.modes)
        for _ in range(STEPS):
            gradients, curvatures = self._derivatives(fixed + self.modes[self.levels], around)
            scores = (gradients + pulls)[..., None] - stiffness @ self.modes[..., None]
            system = curvatures + stiffness
            steps = (scores / system if len(self.precision) == 1 else np.linalg.solve(system, scores))[..., 0]
            lengths, has_turned = abs(steps).max(1).clip(1e-300), (steps * last).sum(1) < 0
            reach = np.where(has_turned, abs(last).max(1) / 2, 1.5 * reach)
            last = steps * np.minimum(reach / lengths, 1)[:, None]
            self.modes = self.modes + last
            if self.family.is_relative:
                self.modes -= self.modes.mean(0)
            if abs(last).max() < SETTLED * unit:
                break

    def noise(self, coefficients: np.ndarray, leverage: float) -> np.ndarray:
        """Stands for the residuals that a single predictor would leave, had no row chosen its own intercept.

        Those of small levels are too small, and are crowded on the side that a quantile's loss favours.
        """
        frame, centring = self.batch.frame, self.batch.centring
        fitted = self._fixed(coefficients) + self.modes[self.levels, 0]
        residuals = frame.response - centring[-1] - fitted
        is_mirrored = np.random.default_rng(0).random(len(frame)) < leverage
        residuals[is_mirrored] = 2 * np.median(residuals) - residuals[is_mirrored]
        return residuals / np.sqrt(1 - leverage)

    def at(self, around: Expansion) -> Batch:
        """The rows, to be expanded there."""
        if around.ratio < np.inf:
            self._climb(around)
        return self.batch._replace(around=around, effects=self.modes[self.levels])

    def expanded(self, around: Expansion) -> tuple[Sums, LevelSums]:
        """The rows' sums, whose loss counts the intercepts' own; and their levels', with the earlier rows."""
        batch = self.at(around)
        sums, moments = batch.total(self.family), batch.level_sums(self.family, self.levels, len(self.keys))
        if around.ratio < np.inf:
            pulls, stiffness = self._prior(around)
            cost = np.vdot(self.modes, (stiffness @ self.modes[..., None])[..., 0] / 2 - pulls)
            sums = sums._replace(tally=sums.tally._replace(loss=sums.tally.loss + cost))
        return sums, LevelSums(self.keys, moments + self.earlier, len(batch.frame))
