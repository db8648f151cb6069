"""Slow, literal versions of the algorithms, written without the package."""

import numpy as np
from scipy import integrate, special
from scipy.interpolate import BSpline


def trapezoid_weights(grid):
    return integrate.trapezoid(np.eye(len(grid)), grid)


def sobolev_kernel(grid):
    """The reproducing kernel of H²[0, 1], from Bernoulli polynomials."""

    def k(order, x):
        numbers = special.bernoulli(order)
        terms = (special.comb(order, j) * numbers[j] * x ** (order - j) for j in range(order + 1))
        return sum(terms) / special.factorial(order)

    s, t = grid[:, None], grid[None]
    return 1 + k(1, s) * k(1, t) + k(2, s) * k(2, t) - k(4, abs(s - t))


def algorithm_1(
    X, y, grid, steps, n_replicas=0, intercept=False, groups=None, descent=lambda y, fit: y - fit
):
    """Xie et al., one row and one step at a time. Returns the averaged slope, then its replicas."""
    weights, kernel = trapezoid_weights(grid), sobolev_kernel(grid)
    slope, average, level = *np.zeros((2, 1 + n_replicas, len(grid))), np.zeros(1 + n_replicas)
    for n, (x, target, step) in enumerate(zip(X, y, steps, strict=True), 1):
        rng = np.random.default_rng([1, n if groups is None else groups[n - 1]])
        multipliers = np.r_[1, rng.uniform(1 - 3**0.5, 1 + 3**0.5, n_replicas)]
        lengths = step * multipliers * descent(target, level + slope @ (weights * x))
        slope = slope + np.outer(lengths, kernel @ (weights * x))
        level = level + lengths * intercept
        average = (n - 1) / n * average + slope / n
    return average


def spline_problem(X, grid, size, length_scale=0.1):
    """For an even grid on [0, 1]: the basis on it, the curves' scores, and the penalty's matrices."""
    edges = np.r_[0, (grid[1:] + grid[:-1]) / 2, 1]
    breaks = np.interp(np.linspace(0, len(grid), size - 2), np.arange(len(grid) + 1), edges)
    splines = BSpline(np.r_[0, 0, 0, breaks, 1, 1, 1], np.eye(size), 3)
    mass, roughness = (
        integrate.quad_vec(lambda t, d=d: np.outer(splines(t, d), splines(t, d)), 0, 1, points=breaks[1:-1])[
            0
        ]
        for d in (0, 2)
    )
    basis = splines(grid)
    return basis, X @ (trapezoid_weights(grid)[:, None] * basis), mass, mass + length_scale**4 * roughness


def penalty_matrix(scores, weights, mass, shape, strength):
    centred = scores - np.average(scores, 0, weights)
    return strength * np.trace(np.linalg.solve(mass, (centred.T * weights) @ centred)) * shape


def penalised_fit(scores, y, weights, penalty):
    centred = scores - np.average(scores, 0, weights)
    return np.linalg.solve((centred.T * weights) @ centred + penalty, (centred.T * weights) @ y)
