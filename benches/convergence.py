"""Streams that start badly, and losses whose optimum is hard to reach."""

from functools import partial

import numpy as np
import slopewise as sw
from scipy import ndimage, special, stats
from slopewise.datasets import GRID, risk, simulate, true_slope
from studies import CLASSIFIERS, REGRESSORS, holds, inside, judged, main


def tail_trial(kind, level, noise, n_rows, slope, rng):
    X, signal = simulate(n_rows + 2000, slope, 0, rng)
    y = signal + noise.rvs(len(X), random_state=rng)
    model = kind(GRID, domain=(0, 1), loss=sw.Quantile(level), random_state=0).fit(X[:n_rows], y[:n_rows])
    limits = model.predict_interval(X[n_rows:], of="mean")
    return {
        "below": np.mean(y[n_rows:] < model.predict(X[n_rows:])),
        "quantile covered": inside(limits, signal[n_rows:] + noise.ppf(level)).mean(),
        "risk*1e4": 1e4 * risk(model.slope(), slope),
        **judged(model, true_slope(slope)),
    }


def tails(data):
    noises = {"exponential": stats.expon(), "lognormal": stats.lognorm(1), "Gaussian": stats.norm(0, 0.5)}
    for label, noise in noises.items():
        for level in 0.05, 0.5, 0.95:
            for name, n_rows in ("exact", 300), ("exact", 3000), ("SGD", 3000):
                for slope in "zero", "bumps":
                    trial = partial(tail_trial, REGRESSORS[name], level, noise, n_rows, slope)
                    yield f"{name}, {n_rows} rows, {level} of {label}, {slope}", trial


def separation_trial(kind, n_rows, strength, rng):
    X, signal = simulate(n_rows, "exponential", 0, rng)
    model = kind(GRID, domain=(0, 1), random_state=0).fit(
        X, rng.random(n_rows) < special.expit(strength * signal)
    )
    effect, truth = model.effect(), strength * (1 - np.exp(-1))
    return {
        "effect covered": holds(effect, truth),
        "estimate / truth": effect.estimate / truth,
        "its width / truth": (effect.upper - effect.lower) / truth,
        **judged(model, strength * true_slope("exponential")),
    }


def separation(data):
    for name, n_rows, strength in [
        *(
            ("exact", n, size)
            for n, size in [(40, 5), (40, 20), (100, 5), (100, 20), (100, 50), (300, 20), (300, 100)]
        ),
        ("SGD", 3000, 20),
        ("SGD", 3000, 100),
    ]:
        yield (
            f"{name}, {n_rows} rows, log-odds x {strength}",
            partial(separation_trial, CLASSIFIERS[name], n_rows, strength),
        )


def fine_rows(n_rows, n_idle, noise, rng):
    """Rough curves of 700 points whose slope is two narrow peaks, with their signal and their responses."""
    grid = (np.arange(700) + 0.5) / 700
    slope = 30 * (np.exp(-(((grid - 0.4) / 0.003) ** 2)) - np.exp(-(((grid - 0.41) / 0.003) ** 2)))
    X = 3 * ndimage.gaussian_filter1d(rng.standard_normal((n_rows, 700)), 1.5, axis=1)
    X[:n_idle] *= 0.01
    signal = X @ slope / 700
    return X, signal, signal + noise * rng.standard_normal(n_rows), slope


def basis_trial(kind, n_idle, noise, rng):
    X, signal, y, slope = fine_rows(20_000, n_idle, noise, rng)
    model, fine = (
        kind(domain=(0, 1), random_state=0).fit(X, y),
        kind(domain=(0, 1), n_basis=235, random_state=0).fit(X, y),
    )
    explained = model.score(X, signal) / fine.score(X, signal)
    return {
        "explained / 235 splines'": explained,
        "splines": model.n_basis_["curve"],
        "mean": holds(model.band(), slope).mean(),
    }


def basis(data):
    for name, kind in (REGRESSORS | {"SGD, Huber": partial(sw.FunctionalSGDRegressor, loss="huber")}).items():
        for n_idle, noise in (600, 0.05), (6000, 0.05), (0, 0.6):
            yield f"{name}, {n_idle} idle rows, noise {noise}", partial(basis_trial, kind, n_idle, noise)


def spoiled(start, n_rows, rng):
    X, y = simulate(n_rows, "bumps", 0.5, rng)
    if start == "quiet":
        X[:1500] *= 0.01
        y[:1500] *= 0.01
    elif start == "shifted":
        y[:1500] += 10
    return X, y


def start_trial(loss, start, n_rows, rng):
    X, y = spoiled(start, n_rows, rng)
    sgd, exact = (
        REGRESSORS[name](GRID, domain=(0, 1), loss=loss, random_state=0).fit(X, y)
        for name in ("SGD", "exact")
    )
    error, least = (abs(model.slope() - true_slope("bumps")).max() for model in (sgd, exact))
    exceeded = np.mean(y[-n_rows // 5 :] > sgd.predict(X[-n_rows // 5 :]))
    return {
        "slope error": error,
        "exact fit's": least,
        "exceeded": exceeded,
        **judged(sgd, true_slope("bumps")),
        "worth": sgd.n_effective_,
    }


def polynomial_trial(rng):
    X, errors = simulate(12_000, "zero", 0.3, rng)
    X[:1200] = X[:1200, :1] * np.cos(np.pi * GRID)
    y, kind = X.mean(1) ** 2 + errors, sw.FunctionalPolynomialRegressor
    models = {
        "R² of a stream": kind().partial_fit(X[:10_000], y[:10_000]),
        "of fit": kind().fit(X[:10_000], y[:10_000]),
    }
    return {name: model.score(X[10_000:], y[10_000:]) for name, model in models.items()}


def starts(data):
    for loss in sw.Quantile(0.9), "huber":
        for start in "usual", "quiet", "shifted":
            yield f"{loss}, {start} start", partial(start_trial, loss, start, 100_000)
    yield "polynomial, a start of one shape", polynomial_trial


if __name__ == "__main__":
    main(__doc__, [tails, separation, basis, starts])
