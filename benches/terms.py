"""Smooths, nonlinear curves, slopes by level and random intercepts, under each family, and beside mgcv.

With `RSCRIPT` set to R's `Rscript`, the study `beside_mgcv` fits the same samples with mgcv.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import slopewise as sw
from scipy import signal, special
from studies import holds, main

N_POINTS, FRESH = 40, 1000
GRID = (np.arange(N_POINTS) + 0.5) / N_POINTS
CURVE = partial(sw.Curve, "x", slice(N_POINTS), grid=GRID)
WAVE = 3 * np.sin(2 * np.pi * GRID)
FAMILIES = ("squared", "poisson", "logistic", "gamma", "cox", "huber", "quantile")


def curves(n_rows, rng):
    waves = np.arange(12)
    return rng.standard_normal((n_rows, 12)) * (1 + waves) ** -0.8 @ np.cos(np.pi * np.outer(waves, GRID))


class Sample(NamedTuple):
    """Training rows come first. `bands` pairs arguments of `band` with the truth; `null` is of `test`."""

    X: np.ndarray
    predictors: np.ndarray
    terms: list
    bands: list
    null: dict


def smooth(n_rows, size, rng):
    X, z = curves(n_rows + FRESH, rng), rng.uniform(20, 80, n_rows + FRESH)
    X += (z[:, None] - 50) / 40

    def effect(z):
        return size * (0.6 * np.sin((z - 20) / 8) + ((z - 50) / 40) ** 2)

    at = np.linspace(21, 79, 59)
    bands = [({"term": "z", "at": at}, effect(at) - effect(z[:n_rows]).mean()), ({"term": "x"}, WAVE)]
    terms = [CURVE(), sw.Smooth("z", N_POINTS)]
    return Sample(np.column_stack([X, z]), X @ WAVE / N_POINTS + effect(z), terms, bands, {"term": "z"})


def seasons(n_rows, size, rng):
    """Curves and responses share seasons and a trend. The null is that of the slope."""
    days = np.r_[np.arange(n_rows), rng.integers(0, n_rows, FRESH)].astype(float)
    X = curves(len(days), rng) + (np.sin(days / 58.1) + days / n_rows)[:, None]
    effect = 0.6 * np.sin(days / 58.1 + rng.uniform(0, 6.3)) + 0.5 * days / n_rows
    at = slice(0, n_rows, n_rows // 100)
    bands = [
        ({"term": "z", "at": days[at]}, effect[at] - effect[:n_rows].mean()),
        ({"term": "x"}, size * WAVE),
    ]
    terms = [CURVE(), sw.Smooth("z", N_POINTS)]
    return Sample(
        np.column_stack([X, days]), size * X @ WAVE / N_POINTS + effect, terms, bands, {"term": "x"}
    )


def nonlinear(n_rows, size, rng):
    def surface(values):
        return size * (WAVE * np.tanh(values) / 1.5 + 0.8 * values**2 * np.exp(-2 * GRID))

    X = curves(n_rows + FRESH, rng)
    bands = [({"value": own, "reference": 0}, surface(own)) for own in (-1.5, 0.7, 2)]
    return Sample(X, surface(X).mean(1), [CURVE(nonlinear=True)], bands, {})


def by_level(n_rows, size, rng):
    X, levels = curves(n_rows + FRESH, rng), (rng.random(n_rows + FRESH) < 0.4).astype(int)
    X += 0.5 * levels[:, None]
    slopes = np.array([WAVE, WAVE + size * 3 * np.exp(-(((GRID - 0.6) / 0.15) ** 2))])
    difference = {"term": "x", "by": 1, "versus": 0}
    bands = [(difference, slopes[1] - slopes[0]), ({"term": "x", "by": 1}, slopes[1])]
    predictors = (X * slopes[levels]).mean(1) - 0.4 * levels
    return Sample(np.column_stack([X, levels]), predictors, [CURVE(by=N_POINTS)], bands, difference)


def subjects(n_rows, size, rng):
    """Five visits each on average, in any order. The null is that of the slope."""
    ids = rng.integers(0, n_rows // 5, n_rows + FRESH)
    X = 0.7 * (curves(len(ids), rng) + curves(n_rows // 5, rng)[ids])
    predictors = size * X @ WAVE / N_POINTS + rng.normal(0, 0.7, n_rows // 5)[ids]
    terms = [CURVE(), sw.Random("z", N_POINTS)]
    return Sample(np.column_stack([X, ids]), predictors, terms, [({"term": "x"}, size * WAVE)], {"term": "x"})


def plain(n_rows, size, rng):
    X = curves(n_rows + FRESH, rng)
    return Sample(X, size * X @ WAVE / N_POINTS, [CURVE()], [({}, size * WAVE)], {})


def sparse(n_rows, size, rng):
    """Three to eight noisy readings a curve."""
    whole = plain(n_rows, size, rng)
    is_read = rng.random(whole.X.shape).argsort(1) < rng.integers(3, 9, (len(whole.X), 1))
    return whole._replace(X=np.where(is_read, whole.X + rng.normal(0, 0.4, whole.X.shape), np.nan))


SAMPLES = plain, smooth, seasons, nonlinear, by_level, subjects, sparse


def responses(family, predictors, rng):
    if family == "cox":
        times, ends = rng.exponential(np.exp(-predictors)), rng.exponential(2, len(predictors))
        return np.column_stack([np.minimum(times, ends), times < ends])
    draw = {
        "poisson": lambda: rng.poisson(np.exp(1 + predictors)),
        "logistic": lambda: rng.binomial(1, special.expit(predictors)),
        "gamma": lambda: np.exp(predictors) * rng.gamma(2, 1 / 2, len(predictors)),
        "huber": lambda: predictors + 0.5 * rng.standard_t(3, len(predictors)),
    }
    return draw.get(family, lambda: rng.normal(predictors, 0.7))()


def estimator(family, terms, is_exact):
    if family == "cox":
        return sw.FunctionalCoxRegressor(terms=terms)
    if family == "logistic":
        return (sw.FunctionalClassifier if is_exact else sw.FunctionalSGDClassifier)(terms=terms)
    loss = sw.Quantile(0.75) if family == "quantile" else family
    return (sw.FunctionalRegressor if is_exact else sw.FunctionalSGDRegressor)(terms=terms, loss=loss)


def fitted(make, family, n_rows, size, is_exact, rng):
    sample = make(n_rows, size, rng)
    y = responses(family, sample.predictors[:n_rows], rng)
    return sample, y, estimator(family, sample.terms, is_exact).fit(sample.X[:n_rows], y)


def risk(predicted, sample):
    """Of the linear predictor on fresh rows, but for a constant."""
    return np.var(predicted - sample.predictors[-FRESH:])


def own_risk(model, sample):
    return risk(model._predictors(sample.X[-FRESH:])[0][:, 0], sample)


def trial(make, family, n_rows, is_exact, rng):
    sample, _, model = fitted(make, family, n_rows, 1, is_exact, rng)
    null, _, of_null = fitted(make, family, n_rows, 0, is_exact, rng)
    return {
        "risk*1e3": 1e3 * own_risk(model, sample),
        "mean": [holds(model.band(**asked), truth).mean() for asked, truth in sample.bands],
        "simultaneous": [
            holds(model.band(simultaneous=True, **asked), truth).all() for asked, truth in sample.bands
        ],
        "width": [np.subtract(*model.band(**asked)[:1:-1]).mean() for asked, _ in sample.bands],
        "false positives": of_null.test(**null.null).p_value < 0.05,
    }


def coverage(data):
    for make in SAMPLES:
        for family in FAMILIES:
            for n_rows, name in (300, "exact"), (5000, "exact"), (5000, "SGD"):
                if name == "exact" or family != "cox":
                    yield (
                        f"{make.__name__}, {family}, {name}, {n_rows} rows",
                        partial(trial, make, family, n_rows, name == "exact"),
                    )


def wandering_trial(correlation, n_rows, rng):
    """Curves, errors and a covariate all follow their neighbours. Neither curves nor covariate matter."""
    innovations = np.column_stack([curves(n_rows, rng), rng.standard_normal((n_rows, 2))])
    series = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], innovations, axis=0)
    days = np.arange(n_rows)
    series[:, :N_POINTS] += np.sin(days / 58.1)[:, None]
    y = series[:, -1] + np.sin(days / 58.1 + rng.uniform(0, 6.3))
    terms = [CURVE(), sw.Smooth("z", N_POINTS), sw.Smooth("day", N_POINTS + 1)]
    model = sw.FunctionalRegressor(terms=terms).fit(np.column_stack([series[:, :-1], days]), y)
    return {f"{name} rejected": model.test(name).p_value < 0.05 for name in "xz"} | {
        f"{name} covered": holds(model.band(term=name), 0).mean() for name in "xz"
    }


def wandering(data):
    for correlation in 0, 0.5, 0.8:
        for n_rows in 365, 1095:
            yield f"{n_rows} days at {correlation}", partial(wandering_trial, correlation, n_rows)


def mgcv_trial(make, family, n_rows, rng):
    sample, y, model = fitted(make, family, n_rows, 1, True, rng)
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/X.txt", sample.X)
        np.savetxt(f"{folder}/y.txt", y)
        script = Path(__file__).with_suffix(".R")
        subprocess.run([os.environ["RSCRIPT"], script, folder, make.__name__, family], check=True)
        return {
            "risk*1e3": 1e3 * own_risk(model, sample),
            "mgcv's": 1e3 * risk(np.loadtxt(f"{folder}/out.txt"), sample),
        }


def beside_mgcv(data):
    for make in SAMPLES[:-1] if "RSCRIPT" in os.environ else ():
        for family in FAMILIES[:5]:
            for n_rows in 300, 5000:
                yield f"{make.__name__}, {family}, {n_rows} rows", partial(mgcv_trial, make, family, n_rows)


if __name__ == "__main__":
    main(__doc__, [coverage, wandering, beside_mgcv])
