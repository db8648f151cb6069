"""Reproduces Table 1 and Figures 2 to 5 of Xie et al., with our default gain beside the paper's.

python benches/paper.py [--runs 200] [--output out]

The error is E(∫ η (β̂ − β))², with η the kernel-smoothed curve. Published values are from the paper's Table 1.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import slopewise as sw
from joblib import Parallel, delayed
from reference import sobolev_kernel, trapezoid_weights
from slopewise.datasets import GRID, risk, simulate, true_slope

SIZES, DECAYS = (10_000, 20_000, 40_000), (0.2, 0.4, 0.6, 0.8, 1.0, 1.5, 2.0)
CASES = {"a": "exponential", "b": "series"}
RULES = ("constant", "decaying")
# For each case and decay: constant steps at the three sizes, then decaying ones.
PUBLISHED = {
    "a": [
        (3.85, 1.99, 0.81, 2.75, 1.59, 0.66),
        (3.07, 1.68, 0.68, 2.61, 1.47, 0.62),
        (2.84, 1.55, 0.63, 7.92, 1.76, 0.72),
        (2.79, 1.49, 0.61, 33.5, 12.2, 5.20),
        (3.05, 1.47, 0.62, 57.5, 39.9, 29.8),
        (10.1, 1.51, 0.66, 4220, 1921, 1920),
        (60.1, 10.3, 5.40, 21598, 13644, 21427),
    ],
    "b": [
        (6.91, 2.57, 1.12, 7.62, 3.15, 1.25),
        (7.79, 2.68, 1.14, 14.5, 5.69, 3.69),
        (10.2, 3.46, 1.51, 186, 9.76, 5.78),
        (15.6, 4.52, 2.51, 991, 288, 75.3),
        (29.1, 5.49, 3.77, 1676, 1092, 701),
        (278, 8.15, 5.88, 79794, 16596, 9806),
        (2091, 313, 173, 433746, 326508, 433566),
    ],
}
SMOOTHER = sobolev_kernel(GRID) * trapezoid_weights(GRID)


def model(step, **parameters):
    return sw.FunctionalSGDRegressor(GRID, domain=(0, 1), step=step, fit_intercept=step is None, **parameters)


def estimates(run, slope):
    """Slopes by (rule, decay) and size. The default gain is under (None, None)."""
    X, y = simulate(SIZES[-1], slope, random_state=[1, run])
    found = {(None, None): list(model(None, n_replicas=0, history=SIZES).fit(X, y).history_.values())}
    for decay in DECAYS:
        constant = (model(sw.KernelStep(decay, horizon=n), n_replicas=0).fit(X[:n], y[:n]) for n in SIZES)
        found["constant", decay] = [own.slope() for own in constant]
        found["decaying", decay] = list(
            model(sw.KernelStep(decay), n_replicas=0, history=SIZES).fit(X, y).history_.values()
        )
    return found


def table_1(runs):
    figure, axes = plt.subplots(2, 3, figsize=(14, 7), layout="constrained")
    for (case, slope), row in zip(CASES.items(), axes, strict=True):
        results, truth = (
            Parallel(-1)(delayed(estimates)(run, slope) for run in range(runs)),
            true_slope(slope),
        )
        slopes = {key: np.array([own[key] for own in results]) for key in results[0]}
        errors = {
            key: 1e5 * np.mean([[risk(SMOOTHER @ (s - truth), "zero") for s in run] for run in own], 0)
            for key, own in slopes.items()
        }
        print(
            f"\nCase ({case}), error x 1e5, ours (published); constant, then decaying steps, at n = {SIZES}"
        )
        for decay, published in zip(DECAYS, PUBLISHED[case], strict=True):
            ours = np.concatenate([errors[rule, decay] for rule in RULES])
            print(f"{decay:<8}", *(f"{f'{a:.3g} ({b:g})':>18}" for a, b in zip(ours, published, strict=True)))
        print("default ", *(f"{error:18.3g}" for error in errors[None, None]), flush=True)
        for ax, key in zip(row, [("constant", 0.2), ("decaying", 0.2), (None, None)], strict=True):
            ax.plot(GRID, truth, "k", label="true slope")
            for n, mean in zip(SIZES, slopes[key].mean(0), strict=True):
                ax.plot(GRID, mean, "--", label=f"n = {n:,}")
            ax.set_title(f"case ({case}), " + (f"{key[0]} steps, decay 0.2" if key[0] else "default gain"))
    axes[0, 0].legend()
    return figure


def bands(run, n, paper):
    fit = model(sw.KernelStep(1 / 3, horizon=n) if paper else None, random_state=run)
    fit.fit(*simulate(n, "exponential", random_state=[2, run]))
    return [fit.band(method=method)[1:] for method in ("quantile", "se")]


def figures_3_to_5(runs):
    figures, truth = (
        [plt.subplots(2, 2, figsize=(11, 7), layout="constrained") for _ in range(3)],
        np.exp(-GRID),
    )
    for (row, paper), n in ((pair, n) for pair in enumerate((True, False)) for n in SIZES[:2]):
        results = np.array(Parallel(-1)(delayed(bands)(run, n, paper) for run in range(runs)))
        for column, method in enumerate(("quantile", "standard error")):
            estimate, lower, upper = results[:, column].swapaxes(0, 1)
            coverage, title = (
                ((lower <= truth) & (truth <= upper)).mean(0),
                f"{'paper' if paper else 'default'} gain, {method}",
            )
            print(f"{title}, n = {n:,}: coverage {coverage.mean():.2f}, length {np.mean(upper - lower):.3f}")
            shares, example, lengths = (axes[row, column] for _, axes in figures)
            shares.plot(GRID, coverage, label=f"n = {n:,}")
            shares.axhline(0.95, color="k", linestyle=":")
            shares.set(title=title, ylabel="coverage", ylim=(0, 1.02))
            example.fill_between(GRID, lower[0], upper[0], alpha=0.25)
            example.plot(GRID, estimate[0], label=f"n = {n:,}")
            example.plot(GRID, truth, "k:")
            example.set(title=title, ylabel="one run's slope; the truth is dotted")
            lengths.plot(GRID, (upper - lower).mean(0), label=f"n = {n:,}")
            lengths.set(title=title, ylabel="mean length of the interval")
    for _, axes in figures:
        axes[0, 0].legend()
    return [figure for figure, _ in figures]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--output", type=Path, default=Path("out"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate([table_1(options.runs), *figures_3_to_5(options.runs)], 2):
        picture.savefig(options.output / f"figure-{number}.png", dpi=90)
