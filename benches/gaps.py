"""Curves with gaps, holes in a grid, and wild values."""

from functools import partial

import numpy as np
import slopewise as sw
from scipy import signal, special
from studies import CLASSIFIERS, REGRESSORS, holds, inside, judged, main

GRID = (np.arange(48) + 0.5) / 48
SLOPE = np.sin(2 * np.pi * GRID) + 0.5


def rough(n_rows, rng):
    return signal.lfilter([0.436], [1, -0.9], rng.standard_normal((n_rows, 98)))[:, 50:]


def smooth(n_rows, rng):
    orders = np.arange(20)[:, None]
    return (rng.standard_normal((n_rows, 20)) @ (np.cos(np.pi * orders * GRID) / (orders + 1))).round(3)


def stretch(share, start, stop):
    """The same points are missing from this share of the curves."""
    points = (start <= np.arange(48)) & (np.arange(48) < stop)
    return lambda n_rows, rng: (rng.random((n_rows, 1)) < share) & points


def anywhere(n_rows, rng):
    starts = rng.integers(-10, 38, (n_rows, 1))
    return (starts <= np.arange(48)) & (np.arange(48) < starts + 20)


def scattered(n_read):
    return lambda n_rows, rng: rng.random((n_rows, 48)).argsort(1) >= n_read


def late(n_rows, rng):
    """A sensor that fails for the last tenth of the stream."""
    return stretch(1, 4, 24)(n_rows, rng) & (np.arange(n_rows)[:, None] >= 0.9 * n_rows)


GAPS = {
    "the first 20 points of 30%": stretch(0.3, 0, 20),
    "20 inner points of 10%": stretch(0.1, 4, 24),
    "20 inner points of 30%": stretch(0.3, 4, 24),
    "20 points anywhere, of all": anywhere,
    "half of all points": scattered(24),
    "all but 6 points": scattered(6),
    "20 points of the last rows": late,
}


def gaps_trial(kind, curves, gaps, n_rows, rng, n_parts=1):
    X = curves(n_rows + 1000, rng)
    y = X @ SLOPE / 48 + rng.normal(0, 0.1, len(X))
    X[np.vstack([gaps(n_rows, rng), gaps(1000, rng)])] = np.nan
    model, *others = (
        kind(GRID, random_state=0).fit(X[rows], y[rows]) for rows in np.split(np.arange(n_rows), n_parts)
    )
    for other in others:
        model.merge(other)
    held, is_gappy = inside(model.predict_interval(X[n_rows:]), y[n_rows:]), np.isnan(X[n_rows:]).any(1)
    return {
        "risk*1e5": 1e5 * np.var(curves(1000, rng) @ (model.slope() - SLOPE) / 48),
        **judged(model, SLOPE),
        "effect": holds(model.effect(4 / 48, 24 / 48), SLOPE[4:24].sum() / 48),
        "largest slope": abs(model.slope()).max(),
        "new rows": held.mean(),
        "gappy ones": held[is_gappy].mean(),
    }


def gaps(data):
    for name, kind in REGRESSORS.items():
        for curves in rough, smooth:
            for label, missing in GAPS.items():
                for n_rows in (300, 5000) if name == "exact" else (5000,):
                    yield (
                        f"{name}, {n_rows} {curves.__name__}, {label}",
                        partial(gaps_trial, kind, curves, missing, n_rows),
                    )
    trial = partial(
        gaps_trial, sw.FunctionalRegressor, rough, GAPS["20 inner points of 30%"], 5000, n_parts=4
    )
    yield "merged from 4 parts, 5000 rough, 20 inner points of 30%", trial


def loss_trial(name, loss, rng):
    X = rough(5000, rng)
    predictor = X @ SLOPE / 48
    X[GAPS["20 inner points of 30%"](len(X), rng)] = np.nan
    y = predictor + rng.normal(0, 0.1, len(X))
    if loss == "logistic":
        return judged(
            CLASSIFIERS[name](GRID, random_state=0).fit(X, rng.random(len(X)) < special.expit(3 * predictor)),
            3 * SLOPE,
        )
    y = rng.poisson(np.exp(2 + predictor)) if loss == "poisson" else y
    return judged(REGRESSORS[name](GRID, loss=loss, random_state=0).fit(X, y), SLOPE)


def losses(data):
    for name in REGRESSORS:
        for loss in "huber", sw.Quantile(0.8), "poisson", "logistic":
            yield f"{name}, {loss}, 20 inner points of 30%", partial(loss_trial, name, loss)


def lognormal_curves(n_rows, rng):
    return rng.lognormal(0, 2, (n_rows, 1)) * rng.uniform(0.5, 1.5, (n_rows, 24)), rng.standard_normal(n_rows)


def lognormal_cells(n_rows, rng):
    return rng.lognormal(0, 2, (n_rows, 24)), rng.lognormal(0, 2, n_rows)


def spiky_counts(n_rows, rng):
    counts = rng.poisson(0.5, (n_rows, 25)) + (rng.random((n_rows, 25)) < 5e-4) * rng.integers(
        50, 3000, (n_rows, 25)
    )
    return counts[:, :24].astype(float), counts[:, 24].astype(float)


def cauchy(n_rows, rng):
    return rng.standard_cauchy((n_rows, 24)), rng.standard_cauchy(n_rows)


def change_of_level(n_rows, rng):
    values = rng.standard_normal((n_rows, 25))
    values[rng.integers(3, n_rows - 20) :] += rng.choice([-9999, 5000, 1e7])
    return values[:, :24], values[:, 24]


REAL = lognormal_curves, lognormal_cells, spiky_counts, cauchy, change_of_level


def tails_trial(rows, n_rows, size, rng):
    (X, y), model = rows(n_rows, rng), sw.FunctionalRegressor()
    try:
        for start in range(0, n_rows, size or n_rows):
            model.partial_fit(X[start : start + size], y[start : start + size]) if size else model.fit(X, y)
    except ValueError:
        return {"refused": 1, "dropped a row": 0}
    return {"refused": 0, "dropped a row": model.n_dropped_ > 0}


def real_tails(data):
    for rows in REAL:
        for n_rows, size in (30, 0), (5000, 0), (1000, 1), (5000, 100):
            how = f"{size} at a time" if size else "in one table"
            yield f"{rows.__name__}, {n_rows} rows {how}", partial(tails_trial, rows, n_rows, size)


if __name__ == "__main__":
    main(__doc__, [gaps, losses, real_tails])
