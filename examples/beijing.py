"""Section 6 of Xie et al. on the Beijing multi-site air-quality files, with the paper's gain and with ours.

python examples/beijing.py FOLDER [--output out]

FOLDER holds the twelve station files from the UCI Machine Learning Repository (Zhang et al. 2017).
"""

import argparse
from pathlib import Path

import duckdb
import matplotlib.pyplot as plt
import numpy as np
import slopewise as sw
from scipy import stats
from scipy.interpolate import make_smoothing_spline

HOURS, N_DAYS = np.arange(24.0), 10_000
STAGES = [0, 2500, 5000, 7500, 10_000]
# The paper states no step size for this section; this is the one of its simulated intervals.
GAINS = {
    "paper's gain": {"step": sw.KernelStep(1 / 3, horizon=N_DAYS), "fit_intercept": False},
    "default gain": {},
}
# What the paper reports of each slope: its trend over the day, and its sign.
FINDINGS = {
    "SO2": ("rising", "positive"),
    "NO2": (None, "positive"),
    "CO": ("falling", "positive"),
    "O3": ("rising", "negative, then positive"),
    "TEMP": ("rising", None),
    "PRES": ("falling", "not clearly nonzero"),
    "DEWP": ("rising", None),
    "WSPM": ("rising", "negative"),
}


def prepare(table, name, smooth):
    """As in the paper: complete days in date order, standardised and smoothed; the first 10,000 of them."""
    X, y = table[name].reshape(-1, 24), table["PM2.5"].reshape(-1, 24).mean(1)
    complete = ~np.isnan(X).any(1) & ~np.isnan(y)
    # The default gain smooths the slope instead; given smoothed curves, it would only undo the smoothing.
    smoother = np.array([make_smoothing_spline(HOURS, unit, lam=float(smooth))(HOURS) for unit in np.eye(24)])
    return (stats.zscore(X[complete], axis=None) @ smoother)[:N_DAYS], stats.zscore(y[complete])[:N_DAYS]


def read(folder):
    files = [str(path) for path in sorted(Path(folder).glob("*.csv"))]
    if not files:
        raise SystemExit(f"{folder} holds no CSV files")
    columns = ", ".join(f'coalesce("{name}"::DOUBLE, \'NaN\') AS "{name}"' for name in [*FINDINGS, "PM2.5"])
    query = f"SELECT {columns} FROM read_csv(?, nullstr='NA', sample_size=-1)"
    query += " ORDER BY year, month, day, station, hour"
    return duckdb.execute(query, [files]).fetchnumpy()


def describe(model):
    """The slope's trend and sign, in the paper's terms."""
    rank = stats.spearmanr(HOURS, model.slope()).statistic
    trend = "rising" if rank > 0.9 else "falling" if rank < -0.9 else "not monotone"
    # The sign is that of the effects of the day's two halves, where their intervals settle it.
    halves = model.effect(0, 11.5), model.effect(11.5, 23)
    signs = dict.fromkeys(
        "positive" if own.lower > 0 else "negative" for own in halves if own.lower * own.upper > 0
    )
    return trend, ", then ".join(signs) or "not clearly nonzero"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--output", type=Path, default=Path("out"))
    options = parser.parse_args()
    table = read(options.folder)
    figures = {
        name: plt.subplots(4, 4, figsize=(17, 12), layout="constrained") for name in ("slopes", "convergence")
    }
    agreements = {gain: [] for gain in GAINS}
    for index, (name, findings) in enumerate(FINDINGS.items()):
        for side, (gain, parameters) in enumerate(GAINS.items()):
            X, y = prepare(table, name, smooth=bool(parameters))
            model = sw.FunctionalSGDRegressor(
                HOURS, domain=(0, 23), history=STAGES, random_state=0, **parameters
            )
            for start in range(0, len(y), 1000):
                model.partial_fit(X[start : start + 1000], y[start : start + 1000])
            for draw, (_, axes) in zip((model.plot, model.plot_history), figures.values(), strict=True):
                ax = draw(ax=axes.flat[2 * index + side])
                ax.set(title=f"{name}, {gain}", xlabel="hour", ylabel="slope, per hour")
                if index or side == 0:
                    ax.get_legend().remove()
            for reported, found in zip(findings, describe(model), strict=True):
                if reported:
                    agreements[gain].append(reported == found)
                    verdict = "agrees" if reported == found else f"differs: {found}"
                    print(f"{name:5} {gain:13} paper: {reported:24} {verdict}")
    for gain, own in agreements.items():
        print(f"The {gain} agrees with {sum(own)} of the paper's {len(own)} findings.")
    options.output.mkdir(parents=True, exist_ok=True)
    for name, (figure, _) in figures.items():
        figure.savefig(options.output / f"beijing-{name}.png", dpi=90)
        print("wrote", options.output / f"beijing-{name}.png")


if __name__ == "__main__":
    main()
