"""The sufficient statistics of a polynomial stream: the moments of an expansion, by fold."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slopewise import _core
from slopewise.base.limits import FEWEST_SAVED_ROWS
from slopewise.base.schema import field_values, tagged
from slopewise.data.frame import ModelFrame, runs
from slopewise.learners.coarsening import secret
from slopewise.learners.plan import Statistics, merged_if_both
from slopewise.learners.reservoir import Reservoir
from slopewise.learners.stand_ins import stand_in_rows
from slopewise.polynomial.digest import Digest
from slopewise.polynomial.expansions import Features
from slopewise.polynomial.rows import FOLDS, folds_by_run
from slopewise.polynomial.scores import PrincipalComponents
from slopewise.polynomial.spectral import finite


def _same(own: object, other: object) -> bool:
    pairs = zip(field_values(own).values(), field_values(other).values(), strict=True)
    return type(own) is type(other) and all(np.array_equal(np.asarray(a), np.asarray(b)) for a, b in pairs)


@tagged("polynomial.moments")
@dataclass(frozen=True, eq=False)
class FoldMoments(Statistics):
    """Each fold's cross-products of the features and, last, the response, with a sample of the rows.

    Rows go to the folds by group or by run; or by curve if they repeat, so that none is judged on its twin.
    A row's fold is its cluster modulo the number of folds.
    """

    principal: PrincipalComponents
    expansion: Features
    fold_by: str
    sums: np.ndarray
    sample: Reservoir[ModelFrame] = Reservoir()
    earlier: Digest | None = None

    @classmethod
    def empty(cls, principal: PrincipalComponents, expansion: Features, fold_by: str) -> Self:
        return cls(principal, expansion, fold_by, np.zeros((FOLDS, expansion.size + 1, expansion.size + 1)))

    def emptied(self) -> Self:
        return self.empty(self.principal, self.expansion, self.fold_by)

    def updated(self, frame: ModelFrame, threads: int, ahead: int) -> Self:
        return self.with_frames([frame], threads)

    def with_frames(self, frames: Iterable[ModelFrame], threads: int) -> Self:
        """With more rows. Unless those have groups, their folds are written over their clusters."""
        sample = self.sample
        sums = self.sums.copy() if sample.offered else np.zeros(self.sums.shape)
        step = max(20_000_000_000 // sums[0].size, 1)
        for frame in frames:
            scores, responses = self.principal.scores(frame.features), frame.response - self.principal.level
            if self.fold_by == "run":
                frame.clusters[:] = folds_by_run(sample.offered, len(frame))
            elif self.fold_by == "curve":
                frame.clusters[:] = np.round(1000 * abs(scores[:, 0])) % FOLDS
            folds = frame.clusters % FOLDS
            for fold in range(FOLDS):
                members = np.flatnonzero(folds == fold)
                for own in (members[part] for part in runs(len(members), step)):
                    rows = scores[own], responses[own], frame.weights[own]
                    _core.polynomial_moments(self.expansion.code, *rows, sums[fold], threads)
            sample = sample.updated(frame)
        finite(sums.diagonal(axis1=1, axis2=2))
        return replace(self, sums=sums, sample=sample)

    def merged(self, other: Self) -> Self:
        if not (_same(self.principal, other.principal) and _same(self.expansion, other.expansion)):
            raise ValueError(
                "cannot merge polynomial models that froze different bases: fit the first rows with one "
                "model, and each other part with a sibling() of it"
            )
        if not (self.sample.offered and other.sample.offered):
            return self if self.sample.offered else other
        earlier = merged_if_both(self.earlier, other.earlier)
        return replace(
            self, sums=self.sums + other.sums, sample=self.sample.merged(other.sample), earlier=earlier
        )

    def mapped(self, matrix: np.ndarray) -> Self:
        return replace(
            self,
            principal=self.principal.mapped(matrix),
            sample=self.sample.changed(lambda frame: frame.mapped(matrix)),
            earlier=self.earlier and self.earlier.mapped(matrix),
        )

    def first(self, size: int) -> Self:
        """The moments that only the leading features would have given."""
        expansion = self.expansion.first(size)
        kept = np.r_[: expansion.size, -1]
        return replace(self, expansion=expansion, sums=self.sums[:, kept[:, None], kept])

    @property
    def hides_rows(self) -> bool:
        """Whether the total can be saved. Among more features than rows, the rows are what its span holds."""
        return (
            not self.expansion.holds_rows and self.sample.offered >= self.expansion.size + FEWEST_SAVED_ROWS
        )

    def anonymised(self, digest: Digest, has_rare_features: bool) -> Self:
        """Without the sample. Folds too small to hide their rows are dealt anew, from stand-ins for all."""
        n_rows, sums = self.sample.offered, self.sums
        rows_each = n_rows * sums[:, 0, 0] / sums[:, 0, 0].sum()
        if has_rare_features or rows_each[rows_each > 0].min() < self.expansion.size + FEWEST_SAVED_ROWS:
            total = sums.sum(0)
            n_stand_ins = min(n_rows, 2 * FOLDS * self.expansion.size)
            rows = stand_in_rows(total, n_stand_ins, self.expansion.size, secret(sums[0]))
            sums = np.array([rows[fold::FOLDS].T @ rows[fold::FOLDS] for fold in range(FOLDS)])
            sums += (total - sums.sum(0)) / FOLDS
        return replace(self, sums=sums, sample=self.sample.emptied(), earlier=digest)
