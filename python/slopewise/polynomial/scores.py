"""The coordinates in which a polynomial is fitted: principal scores of the curves, and a weight for each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from slopewise.base.schema import tagged
from slopewise.data.frame import ModelFrame
from slopewise.polynomial.resources import patiently
from slopewise.terms.design import Design


@tagged("polynomial.kernel")
@dataclass(frozen=True)
class Kernel:
    """K = Σₗ cˡ up to ``degree``, where c is an inner product of two curves' scores.

    In c, a score with the share v of the curves' variance has a variance in proportion to
    v / (1 + ``whitening`` · v): the leading scores are made alike, and the faint ones, mostly noise,
    stay faint. The variances sum to ``scale``, so a small scale favours the low orders.
    """

    degree: int
    whitening: float = 100.0
    scale: float = 0.25


def refuse_overflow(squared_norm: float, degree: int) -> None:
    if not squared_norm < 1e250 ** (1 / degree):
        raise ValueError(f"powers of degree {degree} would overflow: lower it, rescale X, or standardize")


def _balance(design: Design, variances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Factors that give each curve and each numeric covariate a variance of one; zero if it is constant."""
    totals, floors = variances.copy(), (1e-13 * levels) ** 2
    for term, place in design.placed:
        totals[place], floors[place] = term.pooled(totals[place]), term.pooled(floors[place])
    totals[design.indicators] = 1
    return 1 / np.sqrt(np.where(totals > floors, totals, np.inf))


@tagged("polynomial.principal_components")
@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """Scores are ``(features − centre) @ loadings``. Each has a mean square of one in the rows that set them.

    ``variances`` are the scores' mean squares before that scaling, in falling order. ``level`` is taken off
    the response. Without ``standardized``, nothing is taken off and the intercept is penalised.
    """

    centre: np.ndarray
    loadings: np.ndarray
    variances: np.ndarray
    level: float
    standardized: bool

    @classmethod
    def of(cls, frame: ModelFrame, design: Design, standardize: bool) -> Self:
        features, shares = frame.features, frame.shares
        blocks = [sparse.csr_array((1, 1)), *(term.orthonormal(not standardize) for term in design.terms)]
        metric = sparse.block_diag(blocks, format="csr")
        centre, level = np.zeros(design.size), 0.0
        if standardize:
            # Means of differences are exact for what is constant.
            centre = features[0] + shares @ (features - features[0])
            level = float(frame.response[0] + shares @ (frame.response - frame.response[0]))
        dense = metric.toarray() if metric.nnz > design.size**2 / 50 else metric
        coordinates = (features - centre) @ dense * np.sqrt(shares)[:, None]
        factors, floor = np.ones(design.size), 0.0
        if standardize:
            levels = centre @ metric
            factors = _balance(design, np.square(coordinates).sum(0), levels)
            floor = 1e-14 * np.linalg.norm(levels * factors)
        coordinates *= factors

        def decompose() -> tuple[np.ndarray, np.ndarray]:
            tall = len(coordinates) > 2 * design.size
            return np.linalg.svd(np.linalg.qr(coordinates, mode="r") if tall else coordinates, False)[1:]

        singular, directions = patiently(coordinates.size * min(coordinates.shape) * 4, decompose)
        # Whitening would blow rounding noise up, so standardised scores stop well short of it.
        live = singular > max((1e-6 if standardize else 1e-12) * singular[0], floor, 1e-150)
        if not live.any():
            return cls(centre, np.zeros((design.size, 1)), np.ones(1), level, standardize)
        loadings = metric @ (factors[:, None] * directions[live].T / singular[live])
        return cls(centre, loadings, singular[live] ** 2, level, standardize)

    @property
    def rank(self) -> int:
        return len(self.variances)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre if self.standardized else features) @ self.loadings

    def misses(self, frame: ModelFrame, design: Design) -> bool:
        """Whether these rows vary much in ways that the scores do not hold, or hold in another order."""
        own, scores = self.of(frame, design, True), self.scores(frame.features)
        variances = self.variances * scores.var(0)
        if not 0 < variances.sum() < 100 * self.variances.sum():
            return bool(own.loadings.any())
        reordered = abs(variances / variances.sum() - self.variances / self.variances.sum()).sum() / 2
        leading, centred = own.scores(frame.features)[:, :20], scores - scores.mean(0)
        missed = (leading - centred @ np.linalg.lstsq(centred, leading)[0]).var(0)
        return bool(reordered > 0.4 or missed @ own.variances[:20] > 0.1 * own.variances.sum())

    def kernel(self, degree: int) -> Kernel:
        """The kernel that is used unless the data chooses another: the paper's, if not standardised."""
        if self.standardized:
            return Kernel(degree)
        refuse_overflow(self.variances.sum(), degree)
        return Kernel(degree, 0.0, float(self.variances.sum()))

    def weights(self, kernel: Kernel) -> np.ndarray:
        """Each score's weight in the kernel's inner product."""
        shares = self.variances / self.variances.sum()
        weights = shares / (1 + kernel.whitening * shares)
        return weights * (kernel.scale / weights.sum())

    def mapped(self, matrix: np.ndarray) -> Self:
        """These components for a design with more categorical levels, which play no part in the scores."""
        return replace(self, centre=self.centre @ matrix, loadings=matrix.T @ self.loadings)
