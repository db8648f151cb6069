"""Narrow peaks; whether ``validate`` tells the error on fresh data; and which rows ``diagnostics`` flags."""

from dataclasses import replace
from functools import partial

import numpy as np
import slopewise as sw
from dependence import autoregressive, sharing
from scipy import special
from scipy.ndimage import gaussian_filter1d
from slopewise.datasets import GRID, simulate, true_slope
from studies import CLASSIFIERS, REGRESSORS, inside, judged, main

FRESH = 1000
PEAKS = sum(
    height * np.exp(-0.5 * ((GRID - at) / 0.01) ** 2) for height, at in [(8, 0.2), (-8, 0.5), (6, 0.8)]
)
BANDS = np.exp(-0.5 * ((GRID - np.random.default_rng(1).random((12, 1))) / 0.03) ** 2)


def smooth(n_rows, rng):
    """Curves, their signal, and the size of the noise."""
    return *simulate(n_rows, "bumps", 0, rng), 0.2


def nothing(n_rows, rng):
    return rng.standard_normal((n_rows, len(GRID))), np.zeros(n_rows), 1.0


def peaks(n_rows, rng):
    X = 2.7 * gaussian_filter1d(rng.standard_normal((n_rows, len(GRID))), 2, axis=1)
    return X, X @ PEAKS / len(GRID), 0.1


def mixtures(n_rows, rng):
    """Spectra of a dozen substances on a sloping baseline. The signal is the amount of one."""
    amounts, baselines = rng.gamma(4, 0.25, (n_rows, len(BANDS))), rng.standard_normal((n_rows, 2))
    X = amounts @ BANDS + baselines @ [GRID**0, GRID] + rng.normal(0, 0.02, (n_rows, len(GRID)))
    return X, amounts[:, 0], 0.05


def curved(n_rows, rng):
    X, signal, noise = smooth(n_rows, rng)
    return X, signal + X.mean(1) ** 2 / 2, noise


CURVES = smooth, nothing, peaks, mixtures


def peaks_trial(kind, n_rows, rng):
    X, signal, noise = peaks(n_rows + FRESH, rng)
    y, make = signal + rng.normal(0, noise, len(X)), partial(kind, GRID, domain=(0, 1), random_state=0)
    model = make().fit(X[:n_rows], y[:n_rows])
    plain = make(penalty=replace(model.penalty_["curve"], prior=())).fit(X[:n_rows], y[:n_rows])
    risks = [1e4 * np.var(X[n_rows:] @ (own.slope() - PEAKS) / len(GRID)) for own in (model, plain)]
    is_false = any(
        abs(PEAKS[(start < GRID) & (stop > GRID)]).max() < 0.01 for start, stop, _ in model.regions()
    )
    return {
        "risk*1e4": risks[0],
        "plain risk*1e4": risks[1],
        **judged(model, PEAKS),
        "false regions": is_false,
    }


def narrow(data):
    for name, n_rows in ("exact", 60), ("exact", 150), ("exact", 500), ("exact", 3000), ("SGD", 3000):
        yield f"{name}, {n_rows} rows", partial(peaks_trial, REGRESSORS[name], n_rows)


def compared(model, X, y):
    errors = model.predict(X) - y
    return {
        "validated": model.validate().rmse,
        "fresh": np.sqrt(np.mean(errors**2)),
        "covered": inside(model.predict_interval(X), y).mean(),
    }


def samples_trial(kind, curves, n_samples, n_scans, arrangement, rng):
    X, signal, noise = curves(n_samples + FRESH, rng)
    y, samples = signal + rng.normal(0, noise, len(X)), np.arange(n_samples).repeat(n_scans)
    samples = samples if arrangement == "adjacent" else rng.permutation(samples)
    rows = np.r_[samples, n_samples : len(X)]
    X, y, n = X[rows] + rng.normal(0, 0.01, X[rows].shape), y[rows], len(samples)
    model = kind().fit(X[:n], y[:n], groups=samples if arrangement == "grouped" else None)
    return compared(model, X[n:], y[n:])


def few(data):
    for curves in CURVES:
        trial = partial(samples_trial, sw.FunctionalRegressor, curves)
        for n_samples in 40, 80, 300:
            yield f"{curves.__name__}, {n_samples} rows", partial(trial, n_samples, 1, "adjacent")
        for arrangement in "adjacent", "shuffled", "grouped":
            yield f"{curves.__name__}, 20 x 3 scans, {arrangement}", partial(trial, 20, 3, arrangement)


def others(data):
    kinds = {
        "Huber": partial(sw.FunctionalRegressor, loss="huber"),
        "polynomial": sw.FunctionalPolynomialRegressor,
        "preprocess": partial(sw.FunctionalRegressor, preprocess="auto"),
    }
    for name, kind in kinds.items():
        for curves in *CURVES, curved:
            yield (
                f"{name}, {curves.__name__}, 40 rows",
                partial(samples_trial, kind, curves, 40, 1, "adjacent"),
            )


def dependent_trial(kind, related, n_rows, rng):
    (X, errors), fresh = related(n_rows, rng), simulate(FRESH, "exponential", 0.5, rng)
    y = X @ true_slope("exponential") / len(GRID) + errors
    return compared(kind(random_state=0).fit(X, y), *fresh)


def dependent(data):
    def series(correlation, n_rows, rng):
        return [autoregressive(own, correlation) for own in simulate(n_rows, "zero", 0.5, rng)]

    def subjects(n_each, n_rows, rng):
        return sharing(np.arange(n_rows) // n_each, rng)

    cases = [(series, *own) for own in [(0.5, 40), (0.8, 40), (0.7, 120), (0.9, 365), (0.99, 5000)]]
    for related, parameter, n_rows in [*cases, (subjects, 4, 40), (subjects, 30, 900), (subjects, 200, 6000)]:
        for name in ["exact", "SGD"][: 1 + (n_rows > 1000)]:
            trial = partial(dependent_trial, REGRESSORS[name], partial(related, parameter), n_rows)
            yield f"{name}, {n_rows} rows, {related.__name__} of {parameter}", trial


def classes_trial(kind, curves, n_rows, rng):
    X, signal, noise = curves(n_rows + FRESH, rng)
    y = rng.random(len(X)) < special.expit((signal - signal.mean()) / noise / 1.5)
    model = kind(random_state=0).fit(X[:n_rows], y[:n_rows])
    found, fresh = model.validate(), model.validate(X[n_rows:], y[n_rows:])
    return {name: [found.figures[name], fresh.figures[name]] for name in ("deviance", "auc")}


def classes(data):
    for curves in CURVES:
        for name, n_rows in ("exact", 60), ("exact", 300), ("SGD", 5000):
            yield (
                f"{name}, {curves.__name__}, {n_rows} rows",
                partial(classes_trial, CLASSIFIERS[name], curves, n_rows),
            )


def outlier_trial(curves, is_spoiled, rng):
    X, signal, noise = curves(40 + FRESH, rng)
    y = signal + rng.normal(0, noise, len(X))
    y[0] += is_spoiled * 8 * noise * rng.choice([-1, 1])
    model = sw.FunctionalRegressor().fit(X[:40], y[:40])
    flags = model.diagnostics(X[:40], y[:40], training=True).outlier
    return {
        "first": flags[0],
        "others": flags[1:].mean(),
        "fresh": model.diagnostics(X[40:], y[40:]).outlier.mean(),
    }


def outliers(data):
    for curves in CURVES:
        yield f"{curves.__name__}, clean", partial(outlier_trial, curves, False)
        yield f"{curves.__name__}, the first is wrong", partial(outlier_trial, curves, True)


if __name__ == "__main__":
    main(__doc__, [narrow, few, others, dependent, classes, outliers])
