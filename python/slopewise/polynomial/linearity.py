"""Is a linear model enough? A score test against quadratic and cubic terms, by the wild cluster bootstrap."""

import numpy as np

from slopewise.data.frame import ModelFrame
from slopewise.inference.intervals import TestResult
from slopewise.inference.left_out import members_by_size
from slopewise.polynomial.expansions import gram
from slopewise.polynomial.rows import clusters_of, labels_of
from slopewise.polynomial.scores import Kernel, PrincipalComponents
from slopewise.terms.design import Design

ALTERNATIVES = (Kernel(2, 0.0), Kernel(2, 1e3), Kernel(3, 0.0))  # each stands for its highest order alone
DRAWS = 999
RUNS = 32
FEWEST = 12  # rows or groups


def _n_scores(responses: np.ndarray, scores: np.ndarray, count: int) -> int:
    """Twice what Schwarz's criterion asks for.

    With too few, what is left of the slope looks like curvature; too many spread each error over other rows.
    """
    total, most = responses @ responses, min(count // 3, scores.shape[1])
    left = (total - np.cumsum(np.r_[0, np.square(responses @ scores[:, :most])])).clip(1e-14 * total + 1e-300)
    needed = int(np.argmin(count * np.log(left) + np.log(count) * np.arange(most + 1)))
    return min(max(2 * needed, count // 12), most)


def test(frame: ModelFrame, design: Design, grouped: bool, threads: int) -> TestResult:
    """The statistic is the largest over a few kernels K of Σ eᵢ eⱼ Kᵢⱼ, in its null standard deviations.

    The e are residuals from least squares on the leading scores, and near neighbours do not count.
    Flipping each cluster's residuals together allows for unequal noise and for correlated neighbours.
    """
    distinct = int(labels_of(frame, False).max()) + 1
    clusters = clusters_of(frame, grouped, min(max(distinct // 6, FEWEST), RUNS))
    if clusters.max() + 1 < FEWEST:
        units = "groups" if grouped else "distinct rows"
        raise ValueError(
            f"test_linearity needs at least {FEWEST} {units}; the model has {clusters.max() + 1}"
        )
    principal, roots = PrincipalComponents.of(frame, design, True), np.sqrt(frame.shares)
    scores, responses = principal.scores(frame.features), roots * (frame.response - principal.level)
    linear = np.column_stack([roots, roots[:, None] * scores])
    linear = linear[:, : 1 + _n_scores(responses, linear[:, 1:], distinct)]

    def residual(values: np.ndarray) -> np.ndarray:
        return values - linear @ (linear.T @ values)  # its columns are orthonormal

    errors = residual(residual(responses))
    if errors @ errors <= 1e-12 * (responses @ responses) + (1e-14 * principal.level) ** 2:
        return TestResult(0.0, 1.0)

    # Bell and McCaffrey's correction gives each cluster's residuals the covariance of its errors.
    corrections = []
    for own in members_by_size(clusters):
        spectrum, vectors = np.linalg.eigh(np.eye(own.shape[1]) - linear[own] @ linear[own].mT)
        gains = np.where(spectrum > 1e-8, spectrum, np.inf) ** -0.5
        corrections.append((own, vectors * gains[:, None] @ vectors.mT))
    corrected = np.empty(len(frame))
    for own, correction in corrections:
        corrected[own] = (correction @ errors[own, None])[..., 0]
    signs = 2.0 * np.random.default_rng(0).integers(2, size=(clusters.max() + 1, DRAWS)) - 1
    draws = np.column_stack([errors, residual(corrected[:, None] * signs[clusters])]) / abs(errors).max()
    draws /= np.linalg.norm(draws, axis=0).clip(1e-300)

    # Runs that meet are correlated across their border.
    meet = (abs(clusters[:, None] - clusters) == 1) & (not grouped)

    def standardised(kernel: Kernel) -> np.ndarray:
        """The observed statistic, and then its draws."""
        form = gram(scores * np.sqrt(principal.weights(kernel)), kernel.degree, kernel.degree, threads)
        form *= roots * roots[:, None]
        size, form = np.trace(form), residual(residual(form).T)
        for own, correction in corrections:
            block = own[:, :, None], own[:, None]
            form[block] -= correction @ form[block] @ correction
        form[meet] = 0
        statistics = np.einsum("ij,ij->j", draws, form @ draws)
        spread = statistics.std()
        # Some curves, such as those with two values, allow no term beyond the linear ones.
        return (statistics - statistics.mean()) / (spread if spread > 1e-12 * size else np.inf)

    largest = np.max([standardised(kernel) for kernel in ALTERNATIVES], axis=0)
    return TestResult(float(largest[0]), float(np.mean(largest >= largest[0] - 1e-9)))
