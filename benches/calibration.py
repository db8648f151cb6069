"""Risk, coverage and width of 95% intervals, by simulation.

python benches/calibration.py [STUDY ...] [--runs 200] [--data FOLDER]
"""

import argparse

import numpy as np
import real_data
import slopewise as sw
from joblib import Parallel, delayed
from scipy import special, stats
from slopewise.datasets import GRID, SLOPES, risk, simulate, true_slope

REGRESSORS = {"exact": sw.FunctionalRegressor, "SGD": sw.FunctionalSGDRegressor}
CLASSIFIERS = {"exact": sw.FunctionalClassifier, "SGD": sw.FunctionalSGDClassifier}


def judge(model, truth, error=np.nan):
    point, whole = model.band(), model.band(simultaneous=True)
    covered = (point.lower <= truth) & (truth <= point.upper)
    inside = np.all((whole.lower <= truth) & (truth <= whole.upper))
    return error, covered, inside, np.mean(point.upper - point.lower), model.test().p_value < 0.05


def report(label, trial, options):
    rows = Parallel(options.jobs)(
        delayed(trial)(np.random.default_rng([7, run])) for run in range(options.runs)
    )
    error, covered, whole, width, rejected = (np.mean(column, 0) for column in zip(*rows, strict=True))
    print(
        f"{label:42} risk*1e5 {error * 1e5:8.1f}  mean {covered.mean():.3f}  worst {covered.min():.2f}  "
        f"simultaneous {whole:.2f}  width {width:.3f}  rejects {rejected:.2f}",
        flush=True,
    )


def simulated(kind, slope, n, respond, **parameters):
    """A trial on the standard curves. ``respond(signal, X, rng)`` gives y, and perhaps groups."""

    def trial(rng):
        X, signal = simulate(n, slope, 0, rng)
        y, groups = (respond(signal, X, rng) + (None,))[:2]
        model = kind(GRID, domain=(0, 1), random_state=int(rng.integers(2**31)), **parameters).fit(
            X, y, groups=groups
        )
        return judge(model, true_slope(slope), risk(model.slope(), slope))

    return trial


def gaussian(signal, X, rng):
    return (signal + rng.normal(0, 0.5, len(signal)),)


def standard(options):
    for name, kind in REGRESSORS.items():
        for slope in SLOPES:
            report(f"{name}, {slope}", simulated(kind, slope, 10_000, gaussian), options)


def early(options):
    for n in 60, 215, 500, 600, 1500:
        for slope in SLOPES:
            report(f"SGD, n = {n}, {slope}", simulated(REGRESSORS["SGD"], slope, n, gaussian), options)


def uneven(signal, X, rng):
    return (signal + rng.normal(0, 0.1 + 0.4 * abs(X[:, 60])),)


def subjects(options):
    def trial(kind, n_subjects, visits, rng):
        groups = rng.permutation(np.repeat(np.arange(n_subjects), visits))
        (X, signal), (own, extra) = (simulate(n, "sine", 0, rng) for n in (n_subjects, len(groups)))
        y = (
            signal[groups]
            + 0.4 * extra
            + rng.normal(0, 0.45, n_subjects)[groups]
            + rng.normal(0, 0.2, len(groups))
        )
        model = kind(GRID, domain=(0, 1), random_state=0).fit(X[groups] + 0.4 * own, y, groups=groups)
        return judge(model, true_slope("sine"), risk(model.slope(), "sine"))

    for name, kind in REGRESSORS.items():
        report(f"{name}, noise that follows the curve", simulated(kind, "sine", 10_000, uneven), options)
        for shape in (60, 5), (1000, 5), (20, 100):
            label = f"{name}, {shape[0]} subjects x {shape[1]} visits"
            report(label, lambda rng, kind=kind, shape=shape: trial(kind, *shape, rng), options)


def losses(options):
    def overdispersed(signal, X, rng):
        return (rng.poisson(np.exp(1 + signal) * rng.gamma(2, 0.5, len(signal))),)

    def wild(signal, X, rng):
        y = gaussian(signal, X, rng)[0]
        return (np.where(rng.random(len(y)) < 0.05, rng.normal(20, 100, len(y)), y),)

    cases = {
        "logistic": (lambda signal, X, rng: (rng.random(len(signal)) < special.expit(signal),), None),
        "Poisson": (lambda signal, X, rng: (rng.poisson(np.exp(1 + signal)),), "poisson"),
        "overdispersed Poisson": (overdispersed, "poisson"),
        "Huber": (gaussian, "huber"),
        "Huber, 5% wild": (wild, "huber"),
        "0.9 quantile": (gaussian, sw.Quantile(0.9)),
    }
    for label, (respond, loss) in cases.items():
        for slope in "exponential", "bumps":
            for name, kind in (REGRESSORS if loss else CLASSIFIERS).items():
                trial = simulated(kind, slope, 10_000, respond, **({"loss": loss} if loss else {}))
                report(f"{name}, {label}, {slope}", trial, options)


def fading(options):
    for name, kind in REGRESSORS.items():
        for halflife, n in (100, 2_000), (500, 5_000), (500, 50_000):
            trial = simulated(kind, "sine", n, gaussian, halflife=halflife)
            report(f"{name}, half-life {halflife}, n = {n}", trial, options)


def beijing(options):
    """Real curves, a planted slope, and the real residuals turned round in time by a random lag."""
    hours = np.arange(24)
    for curve in "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "WSPM":
        X, y, day = real_data.beijing(options.data, curve)
        X, y = stats.zscore(X, axis=None), stats.zscore(y)
        residuals, truth = (
            y - sw.FunctionalRegressor().fit(X, y).predict(X),
            0.05 * np.sin(hours * np.pi / 12),
        )

        def trial(rng, kind, dependence, X=X, day=day, residuals=residuals, truth=truth):
            planted = X @ truth + np.roll(residuals, rng.integers(500, len(X) - 500))
            seed = int(rng.integers(2**31))
            if dependence == "month as a covariate":
                terms = [sw.Curve("curve", slice(24), hours), sw.Scalar("month", 24, categorical=True)]
                return judge(
                    kind(terms=terms, random_state=seed).fit(np.c_[X, day % 365.25 // 30.44], planted), truth
                )
            model = kind(hours, dependence=dependence, random_state=seed)
            return judge(model.fit(X, planted), truth)

        for name, kind in REGRESSORS.items():
            for dependence in ["serial", "independent"] + ["month as a covariate"] * (curve == "WSPM"):
                case = kind, dependence
                report(f"{name}, {curve}, {dependence}", lambda rng, case=case: trial(rng, *case), options)


def intervals(options):
    """How often each tail of a 95% prediction interval is missed."""
    noises = {"Gaussian": stats.norm(0, 0.5), "skewed": stats.expon(0, 0.5)}
    for name, kind in REGRESSORS.items():
        for (label, noise), n in ((item, n) for item in noises.items() for n in (100, 10_000)):
            missed = []
            for rng in (np.random.default_rng([7, run]) for run in range(options.runs)):
                X, y = simulate(n + 2000, "bumps", 0, rng)
                y += noise.rvs(len(y), random_state=rng)
                lower, upper = kind(random_state=0).fit(X[:n], y[:n]).predict_interval(X[n:]).T
                missed.append([np.mean(y[n:] < lower), np.mean(y[n:] > upper)])
            below, above = np.mean(missed, 0)
            print(f"{name}, {label}, n = {n}: below {below:.3f}, above {above:.3f}", flush=True)


STUDIES = {study.__name__: study for study in (standard, early, subjects, losses, fading, intervals, beijing)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=", ".join(STUDIES))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--data", help="the folder of real data, for the beijing study")
    arguments = parser.parse_args()
    for study in arguments.studies or [name for name in STUDIES if arguments.data or name != "beijing"]:
        STUDIES[study](arguments)
