"""The mean and covariance of a term's curves, bin by bin, and what they say of the unread bins."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from slopewise import _core
from slopewise.base.schema import tagged
from slopewise.learners import sparse_curves
from slopewise.terms.bins import Completion

NUGGET = 0.02  # the least share of a bin's variance that smoothing leaves to noise
STEPS_FROM_COMPLETE = 2
N_DRAWS = 16  # each of which is also taken with its sign turned


class Conditioned(NamedTuple):
    """A ``Completion``, with the sum of the curves' conditional covariances."""

    curves: np.ndarray
    variances: np.ndarray
    covariance: np.ndarray


@tagged("curve_model")
@dataclass(frozen=True, eq=False)
class CurveModel:
    """Of ``n_rows`` curves. The bins of ``n_binned`` were read; the others are known from their features.

    If they were sparse, each reading has a ``noise`` variance too, which is no part of its curve.
    """

    mean: np.ndarray
    covariance: np.ndarray
    n_rows: int
    n_binned: int = 0
    noise: float = 0.0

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
        noise = share * self.noise + (1 - share) * other.noise
        return type(self)(other.mean + share * gap, covariance, n_rows, self.n_binned + other.n_binned, noise)

    def steadied(self) -> Self:
        """Drawn towards a smoothed covariance, by as much as the rows are few for the bins."""
        if self.noise:
            return self
        share = 1 / (1 + (self.n_rows / len(self.mean)) ** 2)
        return replace(self, covariance=(1 - share) * self.covariance + share * _smoothed(self.covariance))

    @cached_property
    def _definite(self) -> np.ndarray:
        floor = 1e-8 * self.covariance.diagonal().mean() + (1e-12 * abs(self.mean).max()) ** 2
        return self.covariance + (floor or 1.0) * np.eye(len(self.mean))

    @cached_property
    def _precision(self) -> np.ndarray:
        inverse = np.linalg.inv(self._definite)
        return (inverse + inverse.T) / 2

    def completed(self, curves: np.ndarray, slopes: np.ndarray, threads: int) -> Completion:
        if not self.noise:
            return Completion(*self.conditioned(curves, slopes, threads)[:2])
        # This takes a whole curve's departures to those that are expected of it without its noise.
        denoising = np.eye(len(self.mean)) - self.noise * self._precision
        filled, variances, _ = self.conditioned(curves, denoising @ slopes, threads)
        left = self.noise * np.einsum("ij,ij->j", slopes, denoising @ slopes)
        return Completion(self.mean + (filled - self.mean) @ denoising, variances + left)

    def draws(self, curves: np.ndarray, threads: int) -> Iterator[np.ndarray]:
        """The same for every call. Their covariance is exact in the leading principal components."""
        spectrum, vectors = np.linalg.eigh(self.covariance)
        vectors *= np.sign(vectors[abs(vectors).argmax(0), np.arange(len(vectors))])
        signs = linalg.hadamard(N_DRAWS)[:, np.arange(len(spectrum)) % N_DRAWS]
        nothing = np.zeros((len(self.mean), 1))
        expected = self.completed(curves, nothing, threads).curves
        wholes = self.mean + signs * np.sqrt((spectrum - self.noise).clip(0)) @ vectors.T
        noises = np.sqrt(self.noise) * np.random.default_rng(0).choice([-1, 1], wholes.shape)
        for whole, noise in zip(wholes, noises, strict=True):
            unforeseen = whole - self.completed(0 * curves + whole + noise, nothing, threads).curves
            yield expected + unforeseen
            yield expected - unforeseen

    def conditioned(self, curves: np.ndarray, slopes: np.ndarray, threads: int) -> Conditioned:
        """Each curve is solved in its unread bins or in its read ones, whichever are fewer."""
        unread, covariance = np.isnan(curves), self._definite
        centred, n_unread = np.where(unread, 0, curves - self.mean), unread.sum(1)
        variances, total = np.zeros((len(curves), slopes.shape[1])), np.zeros_like(covariance)

        def solved(
            matrix: np.ndarray, chosen: np.ndarray, values: np.ndarray, vectors: np.ndarray
        ) -> Conditioned:
            forms = np.empty((len(values), slopes.shape[1]))
            inverses = _core.solve_subsets(matrix, chosen, values, vectors.T.copy(), forms, threads)
            return Conditioned(values, forms, inverses)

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
        return Conditioned(centred + self.mean, variances.clip(0), total)


def _smoothed(covariance: np.ndarray) -> np.ndarray:
    """Averaged over neighbouring bins, with the variance that this takes away left as noise."""
    kernel = np.exp(-(np.subtract.outer(*[np.arange(len(covariance))] * 2) ** 2))
    kernel /= kernel.sum(1, keepdims=True)
    smooth, variances = kernel @ covariance @ kernel.T, covariance.diagonal()
    return smooth + np.diag(np.maximum(variances - smooth.diagonal(), NUGGET * (kernel @ variances)))


def _interpolated(curves: np.ndarray) -> np.ndarray:
    """Their departures from the mean curve go straight from one reading to the next."""
    is_read, places = ~np.isnan(curves), np.arange(curves.shape[1])
    counts = is_read.sum(0)
    # A bin with few readings leans on its neighbours.
    kernel = (
        1
        / (1 + (np.subtract.outer(places, places) / np.clip(10 / counts.mean(), 0.1, len(places))) ** 2) ** 3
    )
    mean = kernel @ np.nansum(curves, 0) / (kernel @ counts)
    is_read |= ~is_read.any(1, keepdims=True)  # a curve may have all its readings outside the domain
    centred = np.nan_to_num(curves - mean)
    before = np.maximum.accumulate(np.where(is_read, places, -1), axis=1)
    after = np.minimum.accumulate(np.where(is_read, places, len(places))[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after == len(places), before, after)
    first, second = (np.take_along_axis(centred, own, axis=1) for own in (before, after))
    return mean + first + (second - first) * (places - before) / (after - before).clip(1)


def learned(earlier: CurveModel | None, curves: np.ndarray, threads: int) -> CurveModel:
    """The model of earlier curves and these, by expectation and maximisation. It is not ``steadied``."""

    def with_earlier(model: CurveModel) -> CurveModel:
        return earlier.merged(model) if earlier else model

    if np.isnan(curves).all():
        if not earlier:
            raise ValueError("no curve has a reading within its domain")
        return earlier
    size = curves.shape[1]
    complete = curves[~np.isnan(curves).any(1)]
    start = with_earlier(CurveModel.of(complete, 0)) if len(complete) else earlier
    is_known = bool(start and start.n_rows >= 2 * size)
    if sparse_curves.are_sparse(curves) and (not is_known or (earlier and earlier.noise)):
        mean, covariance, noise = sparse_curves.fitted(curves, threads)
        return with_earlier(CurveModel(mean, covariance, len(curves), len(curves), noise))
    if start and is_known:
        current, n_steps = start.steadied(), STEPS_FROM_COMPLETE
    else:
        rough = with_earlier(CurveModel.of(_interpolated(curves), 0))
        current = replace(rough, covariance=_smoothed(rough.covariance))
        n_steps = round(
            min(5 / np.mean(~np.isnan(curves)), 30)
        )  # each goes about as far as the share that is read
    for _ in range(n_steps):
        filled, _, unseen = current.conditioned(curves, np.zeros((size, 1)), threads)
        model = with_earlier(CurveModel.of(filled, len(curves), unseen))
        current = model.steadied()
    return model
