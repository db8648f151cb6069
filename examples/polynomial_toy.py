"""A toy problem in the manner of Holzleitner and Pereverzyev's section 4: the components' error against N.

X(t) = Σ ξₖ cos kt for k = 0..5 on [0, 2π], with ξₖ uniform on [-1, 1], and there is no noise. A quadratic in
six numbers has 28 coefficients, so 28 curves determine it. Writes out/polynomial_toy.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import slopewise as sw

GRID = np.linspace(0, 2 * np.pi, 101)
WEIGHTS = np.convolve(np.diff(GRID), [0.5, 0.5])
U0, U1 = 2.0, 1 + 4 * np.cos(GRID) + np.cos(5 * GRID)
U2 = np.cos(3 * GRID)[:, None] + np.outer(np.cos(2 * GRID), np.cos(2 * GRID))


def error(count, degree, regularization, surface=U2, solver="auto"):
    """The largest error of any component. Only the symmetric part of the surface can be identified."""
    X = np.random.default_rng(0).uniform(-1, 1, (count, 6)) @ np.cos(np.outer(range(6), GRID))
    y = U0 + (X * WEIGHTS) @ U1 + np.einsum("is,st,it->i", X * WEIGHTS, surface, X * WEIGHTS)
    model = sw.FunctionalPolynomialRegressor(
        degree,
        regularization,
        sw.Tikhonov(iterations=4),
        standardize=False,
        solver=solver,
        grid=GRID,
        domain=(0, 2 * np.pi),
    ).fit(X, y)
    truths = U0, U1, (surface + surface.T) / 2
    return max(np.max(abs(model.component(order) - truth)) for order, truth in enumerate(truths))


def main():
    counts = range(2, 41)
    _, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    for ax, title, surface in zip(
        panels, ("quadratic response", "linear response"), (U2, 0 * U2), strict=True
    ):
        for degree, regularization in (2, 1e-1), (2, 1e-3), (2, 1e-9), (1, 1e-9):
            errors = [error(count, degree, regularization, surface) for count in counts]
            label = f"degree {degree}, λ = {regularization:g}"
            ax.semilogy(counts, errors, "-" if degree == 2 else "--", label=label)
            print(f"{title}, {label}: error {errors[-1]:.1e} at N = {counts[-1]}")
        ax.set(title=title, xlabel="curves, N")
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("largest error of a component")
    panels[0].legend(frameon=False)
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/polynomial_toy.png", dpi=120)


if __name__ == "__main__":
    main()
