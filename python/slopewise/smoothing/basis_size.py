"""``n_basis="auto"``: how many splines each term needs, decided from some rows in a finer basis."""

from functools import lru_cache

import numpy as np
from scipy import linalg

from slopewise.data.frame import ModelFrame
from slopewise.families.base import Family
from slopewise.terms.bases import SIZES
from slopewise.terms.design import Design

BUDGET = 1_024  # coefficients past which no basis grows
EVIDENT = 5.0  # standard deviations
SUGGESTIVE = 3.0
BATCHES = 50
ROWS = 500
RESOLVING = 100  # splines, which a prior needs if it is to single out a narrow band of a spectrum


def _loses_signal(fine: np.ndarray, coarsening: np.ndarray, responses: np.ndarray, in_doubt: bool) -> bool:
    """Whether what the coarse features miss of the fine ones explains what they miss of a response.

    With too few rows to tell, it may be so only ``in_doubt``.
    """
    coarse = fine @ coarsening
    if not in_doubt and len(fine) < 2 * coarse.shape[1]:
        return False
    if len(fine) <= coarsening.shape[1] + 1:
        # Any features fit so few rows. All that can be asked is whether the curves' shapes survive.
        kept = np.vdot(coarse.T, np.linalg.solve(coarsening.T @ coarsening, coarse.T))
        tolerated = 1e-10 if coarsening.shape[1] < RESOLVING else 0.02
        return bool(kept < (1 - tolerated) * np.vdot(fine, fine))
    gram = coarse.T @ coarse
    root, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=1e-13 * gram.diagonal().max())
    orthonormal = coarse[:, pivots[:rank] - 1]
    if rank:
        orthonormal = orthonormal @ np.triu(linalg.lapack.dtrtri(root[:rank, :rank])[0])
    lost = orthonormal @ (orthonormal.T @ fine)
    lost -= fine
    sizes = np.einsum("ij,ij->i", lost, lost)
    if sizes.sum() <= 1e-10 * np.vdot(fine, fine):
        return False
    if in_doubt and len(fine) < 3 * coarse.shape[1]:
        return True  # too few rows to tell, and so few that a large basis costs little
    unexplained = (1 - np.einsum("ij,ij->i", orthonormal, orthonormal)).clip(0.05)
    for response, residuals in zip(
        responses.T, (responses - orthonormal @ (orthonormal.T @ responses)).T, strict=True
    ):
        # A score test for one variance component, Σᵢ≠ⱼ rᵢ rⱼ ⟨eᵢ, eⱼ⟩, that allows for unequal noise.
        own = sizes * residuals**2
        excess = np.square(residuals @ lost).sum() - (own / unexplained).sum()
        least_variance = 2 * (own.sum() ** 2 / lost.shape[1] - own @ own)
        if (
            excess <= EVIDENT * np.sqrt(max(least_variance, 0))
            or residuals @ residuals <= 1e-12 * response @ response
        ):
            continue
        scores = lost * residuals[:, None]
        if excess**2 > EVIDENT**2 * 2 * (np.square(scores.T @ scores).sum() - own @ own):
            return True
    return False


def _standardised(responses: np.ndarray) -> np.ndarray:
    present = ~np.isnan(responses)
    means = np.nansum(responses, 0) / present.sum(0).clip(1)
    centred = np.where(present, responses - means, 0)
    return centred / abs(centred).max(0).clip(1e-300)


def within_budget(design: Design) -> Design:
    """The finest design that a later choice may still start from, if its sums have to be kept meanwhile."""
    candidates = (design.resized(size) for size in reversed(SIZES))
    return next((own for own in candidates if own.size <= BUDGET), design.resized(SIZES[0]))


@lru_cache(maxsize=16)
def finer(design: Design) -> Design | None:
    """The design that this one may grow to, if it can grow."""
    limit = within_budget(design.with_terms([term.finest() for term in design.terms]))
    larger = design.with_terms(
        [max(pair, key=lambda term: term.size) for pair in zip(design.terms, limit.terms, strict=True)]
    )
    return None if larger is design else larger


@lru_cache(maxsize=4)
def coarsening(fine: Design, coarse: Design) -> tuple[np.ndarray, np.ndarray]:
    """The map of features, and an orthonormal basis of the fine coefficients that it reaches."""
    matrix = fine.map_to(coarse)
    return matrix, matrix @ linalg.lapack.dtrtri(linalg.cholesky(matrix.T @ matrix))[0]


def may_lose_signal(fine: np.ndarray, residuals: np.ndarray, reached: np.ndarray) -> bool:
    """A quick look: whether batches of rows agree on what the coarse features miss of some residuals."""
    size = len(fine) // BATCHES
    residuals = (residuals - residuals.mean())[: size * BATCHES].reshape(BATCHES, 1, size)
    scores = (residuals @ fine[: size * BATCHES].reshape(BATCHES, size, -1))[:, 0]
    scores -= np.outer(residuals.sum((1, 2)), fine[::8].mean(0))
    scores -= scores @ reached @ reached.T
    products = np.triu(scores @ scores.T, 1)
    return bool(products.sum() > SUGGESTIVE * np.linalg.norm(products))


def smallest(design: Design, frame: ModelFrame, family: Family, size: int) -> Design:
    """From rows in the finest design, the one that a choice starts from.

    A function of time cannot be judged by its first stretch, so it keeps all the splines that it could use.
    """
    n_sized = sum(min(term.size, max(size, term.resized(size).size)) for term in design.terms if term.axis)
    least = design.resized(SIZES[0] if n_sized > BUDGET / family.n_predictors else size)
    usable = (
        SIZES[-1] if len(frame) >= ROWS else max(own for own in SIZES if own <= max(len(frame) / 2, size))
    )
    pairs = zip(design.placed, least.terms, strict=True)
    return least.with_terms(
        [
            term.resized(usable) if term.moves_on(frame.features[:, place]) else own
            for (term, place), own in pairs
        ]
    )


def choose(design: Design, frame: ModelFrame, family: Family, least: Design) -> Design:
    """From rows in a fine design, the one to go on with: ``least``, or a larger one."""
    responses, budget = _standardised(family.as_numbers(frame.responses)), BUDGET / family.n_predictors
    terms = list(least.terms)
    for index, (finest, place) in enumerate(design.placed):
        if terms[index].size == finest.size:
            continue
        fine = frame.features[:, place] - frame.features[:, place].mean(0)
        fine /= max(fine.max(), 1e-300)
        for larger in map(finest.resized, SIZES):
            if larger.size <= (current := terms[index]).size:
                continue
            total = sum(term.size for term in terms) - current.size + larger.size
            # A slope with narrow features needs room to spare, or its band misses what the basis rounds off.
            is_slope = finest.curve is finest
            has_little_room = is_slope and SIZES[0] < current.size < RESOLVING
            tested = [current, finest.resized(SIZES[0])] if has_little_room else [current]
            if total > budget or not any(
                _loses_signal(fine, finest.map_to(own), responses, is_slope) for own in tested
            ):
                break
            terms[index] = larger
    return least.with_terms(terms)
