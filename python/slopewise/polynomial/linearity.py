"""Is a linear model enough? A score test against quadratic and cubic terms, by the wild cluster bootstrap."""

import numpy as np

from slopewise.design import Design
from slopewise.inference import TestResult
from slopewise.polynomial.expansions import gram
from slopewise.polynomial.frame import Frame, Kernel
from slopewise.polynomial.tables import clusters_of, features_of, labels_of, members_by_size, shares_of

DRAWS = 999
RUNS = 64
FEWEST = 12  # rows or groups


def test(table: np.ndarray, design: Design, grouped: bool, threads: int) -> TestResult:
    """The statistic is Σ eᵢ eⱼ Kᵢⱼ over pairs of rows in different clusters, in null standard deviations.

    The e are residuals from least squares on the leading scores, and K holds the kernel's higher orders.
    Flipping each cluster's residuals together allows for unequal noise and for correlated neighbours.
    """
    clusters, distinct = clusters_of(table, grouped, RUNS), labels_of(table, False).max() + 1
    if clusters.max() + 1 < FEWEST:
        units = "groups" if grouped else "distinct rows"
        raise ValueError(
            f"test_linearity needs at least {FEWEST} {units}; the model has {clusters.max() + 1}"
        )
    frame, roots = Frame.of(table, design, True), np.sqrt(shares_of(table))
    scores, targets = frame.scores(features_of(table)), roots * (table[:, -1] - frame.level)
    linear = np.column_stack([roots, roots[:, None] * scores[:, : distinct // 3]])

    def residual(values: np.ndarray) -> np.ndarray:
        return values - linear @ (linear.T @ values)  # its columns are orthonormal

    errors = residual(residual(targets))
    if errors @ errors <= 1e-12 * (targets @ targets) + (1e-14 * frame.level) ** 2:
        return TestResult(0.0, 1.0)
    higher = gram(scores * np.sqrt(frame.weights(Kernel(3))), 2, 3, threads) * roots * roots[:, None]
    higher = residual(residual(higher).T)

    # Bell and McCaffrey's correction gives each cluster's residuals the covariance of its errors.
    corrections = []
    for own in members_by_size(clusters):
        spectrum, vectors = np.linalg.eigh(np.eye(own.shape[1]) - linear[own] @ linear[own].mT)
        gains = np.where(spectrum > 1e-8, spectrum, np.inf) ** -0.5
        corrections.append((own, vectors * gains[:, None] @ vectors.mT))
    corrected, form = np.empty(len(table)), higher.copy()
    for own, correction in corrections:
        corrected[own] = (correction @ errors[own, None])[..., 0]
        block = own[:, :, None], own[:, None]
        form[block] -= correction @ higher[block] @ correction

    signs = np.random.default_rng(0).choice([-1.0, 1.0], (clusters.max() + 1, DRAWS))
    draws = np.column_stack([errors, residual(corrected[:, None] * signs[clusters])]) / abs(errors).max()
    statistics = np.einsum("ij,ij->j", draws, form @ draws) / np.einsum("ij,ij->j", draws, draws)
    observed, null = statistics[0], statistics[1:]
    if not null.std() > 1e-12 * abs(higher).max() + 1e-25:
        return TestResult(0.0, 1.0)  # the curves allow no term beyond the linear ones
    p_value = (1 + np.sum(null >= observed)) / (1 + DRAWS)
    return TestResult(float((observed - null.mean()) / null.std()), float(p_value))
