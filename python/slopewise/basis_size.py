"""``n_basis="auto"``: how many splines each curve needs, decided from the first rows of a stream."""

from dataclasses import replace

import numpy as np
from scipy import linalg, stats

from slopewise import bases
from slopewise.design import VALUES, Design
from slopewise.features import CurveTerm
from slopewise.grids import Grid
from slopewise.losses import Loss

# Each size has twice the pieces of the one before, so their knots nest.
SIZES = (32, 61, 119, 235, 467)
LARGEST = 512
BUDGET = 1_024  # coefficients past which no basis grows
EVIDENT = 5.0  # standard deviations
ROWS = 500


def _rung(grid: Grid, size: int) -> bases.Basis:
    """A basis of nearly one spline a point costs as much as the full one, and is worse conditioned."""
    points = bases.resolution(grid)
    return bases.splines(grid, points if points <= LARGEST and size > 0.75 * points else size)


def finest(grid: Grid) -> bases.Basis:
    """The basis in which rows are held until the choice is made. It holds every other one on offer."""
    return _rung(grid, SIZES[-1])


def _loses_signal(fine: np.ndarray, coarsening: np.ndarray, responses: np.ndarray) -> bool:
    """Whether what the coarse features miss of the fine ones explains what they miss of a response."""
    coarse = fine @ coarsening
    if len(fine) <= coarsening.shape[1] + 1:
        # Any features fit so few rows. All that can be asked is whether the curves' shapes survive.
        kept = np.vdot(coarse.T, np.linalg.solve(coarsening.T @ coarsening, coarse.T))
        return bool(kept < 0.98 * np.vdot(fine, fine))
    gram = coarse.T @ coarse
    root, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=1e-13 * gram.diagonal().max())
    frame = coarse[:, pivots[:rank] - 1]
    if rank:
        frame = frame @ np.triu(linalg.lapack.dtrtri(root[:rank, :rank])[0])
    lost = frame @ (frame.T @ fine)
    lost -= fine
    sizes = np.einsum("ij,ij->i", lost, lost)
    if sizes.sum() <= 1e-10 * np.vdot(fine, fine):
        return False
    if len(fine) < 3 * coarse.shape[1]:
        return True  # too few rows to tell, and so few that a large basis costs little
    unexplained = (1 - np.einsum("ij,ij->i", frame, frame)).clip(0.05)
    for response, residuals in zip(responses.T, (responses - frame @ (frame.T @ responses)).T, strict=True):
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


def _responses(targets: np.ndarray, loss: Loss) -> np.ndarray:
    if loss.name == "logistic":
        targets = (targets == np.arange(1, loss.outputs + 1)).astype(float)
    elif not loss.is_squared:
        targets = stats.rankdata(targets, axis=0)
    present = ~np.isnan(targets)
    centred = np.where(present, targets - np.nansum(targets, 0) / present.sum(0).clip(1), 0)
    return centred / abs(centred).max(0).clip(1e-300)


def choose(design: Design, rows: np.ndarray, loss: Loss, smallest: int) -> Design:
    """From rows held in the finest bases, the design to go on with."""
    values = rows[-ROWS:, VALUES:]
    responses = _responses(values[:, design.size :], loss)
    if design.size * loss.outputs > BUDGET and len(design.curves) * smallest * loss.outputs > BUDGET:
        smallest = SIZES[0]
    terms = [
        replace(t, basis=_rung(t.grid, smallest)) if isinstance(t, CurveTerm) else t for t in design.terms
    ]
    for i, (term, place) in enumerate(zip(design.terms, design.places, strict=True)):
        if not isinstance(term, CurveTerm):
            continue
        fine = values[:, place] - values[:, place].mean(0)
        fine /= max(fine.max(), 1e-300)
        for size in SIZES[SIZES.index(smallest) + 1 :]:
            current, larger = terms[i], replace(term, basis=_rung(term.grid, size))
            assert isinstance(current, CurveTerm)
            total = sum(other.size for other in terms) - current.size + larger.size
            if current.size == term.size or total * loss.outputs > BUDGET:
                break
            if not _loses_signal(fine, term.map_to(current), responses):
                break
            terms[i] = larger
    return design.with_terms(
        [old if old.size == new.size else new for old, new in zip(design.terms, terms, strict=True)]
    )
