"""The error of the paper's estimator against N, for each scheme, on a smooth and on a rough target.

python benches/polynomial_rates.py [RUNS]

Curves are eight cosines with Gaussian scores of variance k⁻², the degree is 2, and the noise is 0.1 of the
signal. The target's coefficient on the kernel's eigenfunction of eigenvalue σ is ±σ^r: r = ½ is rough, and
r = 2 is smoother than one step of Tikhonov can use. The error is the exact excess risk, at the λ that is best
on average. Writes out/polynomial_rates.png.
"""

import sys
from itertools import combinations_with_replacement
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import slopewise as sw

RANK, NOISE = 8, 0.1
COUNTS = (50, 100, 200, 400, 800, 1600, 3200)
STRENGTHS = 10.0 ** np.arange(-6, 0.1, 1 / 3)
SCHEMES = (sw.Tikhonov(1), sw.Tikhonov(2), sw.Tikhonov(4), sw.Landweber(), sw.Cutoff())
TARGETS = {"rough": 0.5, "smooth": 2.0}
GRID = (np.arange(16) + 0.5) / 16
SHAPES = np.cos(np.pi * np.outer(range(RANK), GRID)) * np.where(np.arange(RANK), np.sqrt(2), 1)[:, None]
SPREADS = 1 / np.arange(1, RANK + 1)
FIRST, SECOND = np.transpose(list(combinations_with_replacement(range(RANK), 2)))
ORDERS = np.where(FIRST == SECOND, 1, np.sqrt(2))


def features(scores):
    """Those whose dot product is the kernel 1 + c + c²."""
    return np.column_stack([np.ones(len(scores)), scores, ORDERS * scores[:, FIRST] * scores[:, SECOND]])


def second_moments():
    """Of the features, from the moments of Gaussian scores."""
    products = SPREADS[FIRST] * SPREADS[SECOND]
    means = np.r_[1, np.zeros(RANK), np.where(FIRST == SECOND, products, 0)]
    return np.outer(means, means) + np.diag(np.r_[0, SPREADS**2, 2 * products**2])


def coefficients(model):
    """A fit's components as coefficients of the features."""
    reader = SHAPES / len(GRID)
    surface = reader @ model.component(2) @ reader.T
    return np.r_[model.component(0), reader @ model.component(1), ORDERS * surface[FIRST, SECOND]]


def risks(smoothness, count, runs):
    """For each scheme, the mean excess risk at its best λ, as a share of the signal's mean square."""
    rng, moments = np.random.default_rng(count), second_moments()
    spectrum, vectors = np.linalg.eigh(moments)
    total = np.zeros((len(SCHEMES), len(STRENGTHS)))
    for _ in range(runs):
        target = vectors @ (spectrum**smoothness * rng.choice([-1, 1], len(spectrum)))
        target /= np.sqrt(target @ moments @ target)
        scores = SPREADS * rng.standard_normal((count, RANK))
        X, y = scores @ SHAPES, features(scores) @ target + NOISE * rng.standard_normal(count)
        for i, j in np.ndindex(total.shape):
            model = sw.FunctionalPolynomialRegressor(2, STRENGTHS[j], SCHEMES[i], False, grid=GRID).fit(X, y)
            miss = coefficients(model) - target
            total[i, j] += miss @ moments @ miss / runs
    return total.min(1)


def main(runs=10):
    _, panels = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
    for ax, (name, smoothness) in zip(panels, TARGETS.items(), strict=True):
        table = np.transpose([risks(smoothness, count, runs) for count in COUNTS])
        print(f"{name} target: excess risk × 10⁵, the power of N, and the mean gain over one Tikhonov step")
        print(f"{'N':24}" + "".join(f"{count:8}" for count in COUNTS) + "   power    gain")
        for scheme, errors in zip(SCHEMES, table, strict=True):
            power = np.polyfit(np.log(COUNTS), np.log(errors), 1)[0]
            gain = np.exp(np.mean(np.log(table[0] / errors)))
            print(f"{scheme!s:24}" + "".join(f"{1e5 * e:8.1f}" for e in errors) + f"{power:8.2f}{gain:8.2f}")
            ax.loglog(COUNTS, errors, "o-", markersize=3, label=str(scheme))
        ax.set(title=f"{name} target, r = {smoothness:g}", xlabel="curves, N")
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("excess risk")
    panels[0].legend(frameon=False)
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/polynomial_rates.png", dpi=120)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
