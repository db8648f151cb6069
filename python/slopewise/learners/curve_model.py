"""The mean and covariance of a term's curves, bin by bin, and what they say of the unread bins."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from slopewise import _core
from slopewise.base.schema import tagged

PAIRS = 100  # of readings, that smoothing gathers for each entry of the prior's covariance
NUGGET = 0.02  # the least share of a bin's variance that the prior leaves to noise
STEPS, STEPS_FROM_COMPLETE = 10, 2


class Completion(NamedTuple):
    """Curves with each unread bin's expectation, and the variance left in their products with some slopes.

    ``covariance`` is the sum of their conditional covariances.
    """

    curves: np.ndarray
    variances: np.ndarray
    covariance: np.ndarray


@tagged("curve_model")
@dataclass(frozen=True, eq=False)
class CurveModel:
    """Of ``n_rows`` curves. The bins of ``n_binned`` were read; the others are known from their features."""

    mean: np.ndarray
    covariance: np.ndarray
    n_rows: int
    n_binned: int = 0

    @classmethod
    def of(cls, curves: np.ndarray, n_binned: int, unseen: np.ndarray | float = 0.0) -> Self:
        centred = curves - (mean := curves.mean(0))
        return cls(mean, (centred.T @ centred + unseen) / len(curves), len(curves), n_binned)

    @classmethod
    def of_features(cls, features: np.ndarray, to_bins: np.ndarray) -> Self:
        """Detail that is finer than the basis is taken to be as strong as the finest that it holds."""
        model = cls.of(features @ to_bins, 0)
        if len(to_bins) >= len(model.mean):
            return model
        spectrum, vectors = np.linalg.eigh(model.covariance)
        floored = np.maximum(spectrum, spectrum[-int(0.8 * len(to_bins)) - 1])
        return cls(model.mean, vectors * floored @ vectors.T, model.n_rows)

    def merged(self, other: Self) -> Self:
        n_rows, gap = self.n_rows + other.n_rows, self.mean - other.mean
        share = self.n_rows / n_rows
        within = share * self.covariance + (1 - share) * other.covariance
        covariance = within + share * (1 - share) * np.outer(gap, gap)
        return type(self)(other.mean + share * gap, covariance, n_rows, self.n_binned + other.n_binned)

    def steadied(self, prior: np.ndarray | None = None) -> Self:
        """Drawn towards a smoothed covariance, by as much as the rows are few for the bins."""
        size = len(self.mean)
        if prior is None:
            prior = _smoothed(self.covariance, np.full((size, size), float(self.n_rows)))
        share = 1 / (1 + (self.n_rows / size) ** 2)
        covariance = (1 - share) * self.covariance + share * prior
        return type(self)(self.mean, covariance, self.n_rows, self.n_binned)

    @cached_property
    def _definite(self) -> np.ndarray:
        floor = 1e-8 * self.covariance.diagonal().mean() + (1e-12 * abs(self.mean).max()) ** 2
        return self.covariance + (floor or 1.0) * np.eye(len(self.mean))

    @cached_property
    def _precision(self) -> np.ndarray:
        inverse = np.linalg.inv(self._definite)
        return (inverse + inverse.T) / 2

    def completed(self, curves: np.ndarray, slopes: np.ndarray, threads: int) -> Completion:
        """Each curve is solved in its unread bins or in its read ones, whichever are fewer."""
        unread, covariance = np.isnan(curves), self._definite
        centred, n_unread = np.where(unread, 0, curves - self.mean), unread.sum(1)
        variances, total = np.zeros((len(curves), slopes.shape[1])), np.zeros_like(covariance)

        def solved(
            matrix: np.ndarray, chosen: np.ndarray, values: np.ndarray, vectors: np.ndarray
        ) -> Completion:
            forms = np.empty((len(values), slopes.shape[1]))
            inverses = _core.solve_subsets(matrix, chosen, values, vectors.T.copy(), forms, threads)
            return Completion(values, forms, inverses)

        is_sparse = 2 * n_unread > len(self.mean)
        if len(rows := np.flatnonzero((n_unread > 0) & ~is_sparse)):
            found = solved(self._precision, unread[rows], centred[rows] @ self._precision, slopes)
            centred[rows] -= found.curves
            variances[rows] = found.variances
            total += found.covariance
        if len(rows := np.flatnonzero(is_sparse)):
            found = solved(covariance, ~unread[rows], centred[rows], covariance @ slopes)
            centred[rows] = np.where(unread[rows], found.curves @ covariance, centred[rows])
            variances[rows] = np.einsum("ij,ij->j", slopes, covariance @ slopes) - found.variances
            total += len(rows) * covariance - covariance @ found.covariance @ covariance
        return Completion(centred + self.mean, variances.clip(0), total)


def _kernel(size: int, width: float) -> np.ndarray:
    """Its tails are heavy, so that even a bin that is never read has neighbours."""
    return 1 / (1 + (np.subtract.outer(np.arange(size), np.arange(size)) / width) ** 2) ** 3


def _smoothed(covariance: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """From a covariance whose entries rest on so many pairs: a smooth one, plus noise on the diagonal."""
    size, apart = len(counts), counts - np.diag(counts.diagonal())
    kernel = _kernel(size, np.clip(np.sqrt(PAIRS / max(apart.mean(), 1e-9)), 0.7, max(size / 4, 0.7)))
    variances = kernel @ (counts * covariance).diagonal() / (kernel @ counts.diagonal())
    smooth = kernel @ (apart * covariance) @ kernel / (kernel @ apart @ kernel).clip(1e-300)
    spectrum, vectors = np.linalg.eigh(smooth)
    smooth = vectors * spectrum.clip(0) @ vectors.T
    return smooth + np.diag(np.maximum(variances - smooth.diagonal(), NUGGET * variances))


def _pairwise(curves: np.ndarray, earlier: CurveModel | None) -> CurveModel:
    """A smooth model from whichever bins were read together."""
    is_read, size = (~np.isnan(curves)).astype(float), curves.shape[1]
    counts, sums = is_read.T @ is_read, np.nansum(curves, 0)
    if earlier:
        counts, sums = counts + earlier.n_rows, sums + earlier.n_rows * earlier.mean
    kernel = _kernel(size, np.clip(10 / counts.diagonal().mean(), 0.1, max(size / 4, 0.1)))
    mean = kernel @ sums / (kernel @ counts.diagonal())
    centred = np.nan_to_num(curves - mean)
    products = centred.T @ centred
    if earlier:
        products += earlier.n_rows * (earlier.covariance + np.outer(earlier.mean - mean, earlier.mean - mean))
    return CurveModel(mean, _smoothed(products / counts.clip(1), counts), len(curves))


def learned(earlier: CurveModel | None, curves: np.ndarray, threads: int) -> CurveModel:
    """The model of earlier curves and these, by expectation and maximisation. It is not ``steadied``."""

    def with_earlier(model: CurveModel) -> CurveModel:
        return earlier.merged(model) if earlier else model

    size, smooth = curves.shape[1], _pairwise(curves, earlier)
    complete = curves[~np.isnan(curves).any(1)]
    start = with_earlier(CurveModel.of(complete, 0)) if len(complete) else earlier
    has_start = start is not None and start.n_rows >= 2 * size
    current = start.steadied(smooth.covariance) if start and has_start else smooth
    for _ in range(STEPS_FROM_COMPLETE if has_start else STEPS):
        filled, _, unseen = current.completed(curves, np.zeros((size, 1)), threads)
        model = with_earlier(CurveModel.of(filled, len(curves), unseen))
        current = model.steadied(smooth.covariance)
    return model
