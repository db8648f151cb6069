"""Coverage, risk and width where rows depend on each other or weigh unequally."""

from functools import partial

import numpy as np
import real_data
import slopewise as sw
from scipy import signal, special, stats
from scipy.interpolate import BSpline
from slopewise.datasets import GRID, risk, simulate, true_slope
from studies import CLASSIFIERS, REGRESSORS, holds, inside, judged, main

LATER = 500  # rows, on which prediction intervals are tried
TRAPEZOID = np.convolve(np.diff(GRID), [0.5, 0.5])


def autoregressive(values, correlation):
    """Independent values made an AR(1) series of the same variance."""
    gain = np.sqrt(1 - correlation**2)
    return signal.lfilter([gain], [1, -correlation], values, axis=0, zi=(1 - gain) * values[:1])[0]


def in_time(n_rows, correlation, rng):
    """Curves and errors of the standard simulation, each an AR(1) series; and then later ones."""
    return [autoregressive(own, correlation) for own in simulate(n_rows + LATER, "zero", 0.5, rng)], n_rows


def sharing(labels, rng):
    """Curves and errors of which the rows of one label share four fifths of the variance."""
    shared, own = (simulate(count, "zero", 0.5, rng) for count in (labels.max() + 1, len(labels)))
    return [(a[labels] + 0.5 * b) / np.sqrt(1.25) for a, b in zip(shared, own, strict=True)]


def by_subject(n_subjects, n_each, rng):
    """Adjacent rows of one subject, with no labels; and then a row each of other subjects."""
    return sharing(np.r_[np.arange(n_subjects).repeat(n_each), n_subjects + np.arange(LATER)], rng), (
        n_subjects * n_each
    )


ROWS = {
    **{
        f"{n} rows at {rho}": partial(in_time, n, rho)
        for n, rho in [(365, 0), (5000, 0), (120, 0.7), (365, 0.7), (365, 0.9), (1000, 0.9), (5000, 0.99)]
    },
    "20 subjects x 6": partial(by_subject, 20, 6),
    "30 subjects x 30": partial(by_subject, 30, 30),
}


def signal_of(X, slope):
    return X @ (TRAPEZOID * true_slope(slope))


def verdict(model, slope):
    figures = judged(model, true_slope(slope))
    return {"risk*1e4": 1e4 * risk(model.slope(), slope), **figures, "worth": model.n_effective_}


def serial_trial(kind, rows, slope, rng, **parameters):
    (X, errors), n = rows(rng)
    y = signal_of(X, slope) + errors
    model = kind(GRID, domain=(0, 1), random_state=0, **parameters).fit(X[:n], y[:n])
    return verdict(model, slope) | {"new rows": inside(model.predict_interval(X[n:]), y[n:]).mean()}


def serial(data):
    for name, kind in REGRESSORS.items():
        for label, rows in ROWS.items():
            for slope in "zero", "exponential", "sine":
                yield f"{name}, {label}, {slope}", partial(serial_trial, kind, rows, slope)


LOSSES = {
    "huber": lambda predictor, errors: predictor + errors,
    sw.Quantile(0.8): lambda predictor, errors: predictor + errors,
    "poisson": lambda predictor, errors: stats.poisson.ppf(special.ndtr(2 * errors), np.exp(1 + predictor)),
    "logistic": lambda predictor, errors: special.ndtr(2 * errors) < special.expit(predictor),
}


def loss_trial(name, loss, rows, slope, rng):
    (X, errors), n = rows(rng)
    kind = CLASSIFIERS[name] if loss == "logistic" else partial(REGRESSORS[name], loss=loss)
    y = LOSSES[loss](signal_of(X[:n], slope), errors[:n])
    return verdict(kind(GRID, domain=(0, 1), random_state=0).fit(X[:n], y), slope)


def losses(data):
    for loss in LOSSES:
        for name, label in (
            ("exact", "365 rows at 0.9"),
            ("exact", "30 subjects x 30"),
            ("SGD", "5000 rows at 0.99"),
        ):
            for slope in "zero", "exponential":
                yield f"{name}, {loss}, {label}, {slope}", partial(loss_trial, name, loss, ROWS[label], slope)


def white_errors_trial(correlation, noise, rng):
    X, errors = simulate(365, "zero", noise, rng)
    X = autoregressive(X, correlation)
    return verdict(
        sw.FunctionalRegressor(GRID, domain=(0, 1)).fit(X, signal_of(X, "bumps") + errors), "bumps"
    )


def white_errors(data):
    """Only the curves follow one another, so the rows are worth their number."""
    for correlation in 0.9, 0.99:
        for noise in 0.01, 0.1, 0.5:
            yield f"curves at {correlation}, noise {noise}", partial(white_errors_trial, correlation, noise)


def wandering_trial(kind, n_rows, correlation, rng):
    X, y = (autoregressive(own, correlation) for own in simulate(n_rows, "zero", 0.5, rng))
    model = kind(GRID, domain=(0, 1), random_state=0).fit(X, y)
    is_refused = model.n_effective_ < 5.5
    return {"no interval": is_refused, "rejects": not is_refused and model.test().p_value < 0.05}


def wandering(data):
    """Curves and errors that are nearly random walks, and have nothing to do with each other."""
    for n_rows, correlation in (20, 0.95), (60, 0.99), (365, 0.97), (365, 0.99), (365, 0.999), (3000, 0.9999):
        worth = n_rows * (1 - correlation**2) / (1 + correlation**2)
        trial = partial(wandering_trial, sw.FunctionalRegressor, n_rows, correlation)
        yield f"{n_rows} rows at {correlation}, worth {worth:.2g}", trial


def cases_trial(kind, n_subjects, n_each, rng):
    subjects = np.arange(n_subjects).repeat(n_each)
    model = kind(GRID, domain=(0, 1), random_state=0).fit(
        sharing(subjects, rng)[0], subjects >= n_subjects // 2
    )
    return verdict(model, "zero")


def sorted_trial(kind, n_rows, noise, rng):
    X, y = simulate(n_rows, "exponential", noise, rng)
    as_given, in_order = (
        judged(kind(GRID, domain=(0, 1), random_state=0).fit(X[rows], y[rows]), true_slope("exponential"))
        for rows in (slice(None), np.argsort(y))
    )
    return in_order | {"width unsorted": as_given["width"]}


def sorted_rows(data):
    for name, kind in CLASSIFIERS.items():
        for shape in (400, 5), (40, 3), (40, 50):
            yield f"{name}, controls then cases, {shape[0]} x {shape[1]}", partial(cases_trial, kind, *shape)
    for name, kind in REGRESSORS.items():
        for n_rows, noise in (100, 0.5), (2000, 0.5), (20_000, 0.1):
            yield (
                f"{name}, {n_rows} rows sorted by y, noise {noise}",
                partial(sorted_trial, kind, n_rows, noise),
            )


def crossed_trial(kind, shape, shares, rng, serial=False):
    """A row for each station and day. The days, stations and rows have these shares of the variance."""
    days, stations = np.indices(shape).reshape(2, -1)
    of_day, of_station, own = (simulate(count, "zero", 0.5, rng) for count in (*shape, len(days)))
    X, y = (
        np.sqrt(shares) @ np.array([autoregressive(a, 0.8 * serial)[days], b[stations], c]).reshape(3, -1)
        for a, b, c in zip(of_day, of_station, own, strict=True)
    )
    model = kind(GRID, domain=(0, 1), random_state=0, dependence="both" if serial else "serial")
    return verdict(
        model.fit(X.reshape(len(y), -1), y, groups=stations if serial else np.c_[stations, days]), "zero"
    )


def crossed(data):
    for shape in (365, 12), (30, 30):
        for shares in (0, 0, 1), (0.6, 0, 0.4), (0, 0.6, 0.4), (0.4, 0.4, 0.2):
            label = f"{shape[0]} days x {shape[1]} stations, shares {shares}"
            trial = partial(crossed_trial, sw.FunctionalRegressor, shape, shares)
            yield label, trial
            yield f"{label}, in time", partial(trial, serial=True)


def weights_trial(kind, are_precisions, rng):
    (X, errors), weights = simulate(500, "zero", 1, rng), rng.lognormal(0, 1.5, 500)
    y = signal_of(X, "exponential") + errors / (np.sqrt(weights) if are_precisions else 1)
    model = kind(GRID, domain=(0, 1), random_state=0).fit(X, y, sample_weight=weights)
    return verdict(model, "exponential") | {"slope error": np.std(model.slope() - true_slope("exponential"))}


def weights(data):
    for name, kind in REGRESSORS.items():
        yield f"{name}, lognormal weights", partial(weights_trial, kind, False)
        yield f"{name}, lognormal precisions", partial(weights_trial, kind, True)


def splines_in_time(n_rows, count):
    knots = np.r_[0, 0, 0, np.linspace(0, 1, count - 1), 1, 1, 1]
    return BSpline.design_matrix(np.linspace(0, 1, n_rows), knots, 3).toarray()[:, 1:]


def splines_trial(kind, count, correlation, rng):
    """Twenty-two lags of a seasonal series, and splines in time that have no effect."""
    days = np.arange(3021)
    series = 2 * np.sin(days / 58.1) + autoregressive(rng.standard_normal(len(days)), 0.7)
    lags = np.lib.stride_tricks.sliding_window_view(series, 22)
    y = lags.mean(1) + autoregressive(rng.standard_normal(len(lags)), correlation)
    terms = [sw.Curve("lags", slice(22), grid=np.arange(22)), sw.Scalar("time", slice(22, None))]
    model = kind(terms=terms, random_state=0).fit(np.c_[lags, splines_in_time(len(lags), count)], y)
    effect, splines = model.effect(term="lags"), model.band(term="time")
    return {
        "effect covered": holds(effect, 1),
        "its variance*1e3": 1e3 * (effect.estimate - 1) ** 2,
        "as reported": 1e3 * ((effect.upper - effect.lower) / 3.92) ** 2,
        "splines covered": holds(splines, 0).mean(),
        "their variance": np.mean(splines.estimate**2),
        "as reported too": np.mean(((splines.upper - splines.lower) / 3.92) ** 2),
        "rejects": model.test("time").p_value < 0.05,
    }


def block_trial(kind, n_rows, count, size, rng):
    X, y = simulate(n_rows, "exponential", 0.5, rng)
    covariates = rng.standard_normal((n_rows, count))
    y += covariates.sum(1) * size * 0.5 / np.sqrt(n_rows)
    terms = [sw.Curve("curve", slice(200)), sw.Scalar("block", slice(200, None))]
    model = kind(terms=terms, random_state=0).fit(np.c_[X, covariates], y)
    critical = stats.f.isf(0.05, count, n_rows - count)
    power = stats.ncf.sf(critical, count, n_rows - count, max(count * size**2 * (1 - count / n_rows), 1e-9))
    return {"rejects": model.test("block").p_value < 0.05, "as Wald's test would": power}


def covariates(data):
    for name, kind in REGRESSORS.items():
        for count, correlation in (10, 0), (30, 0), (60, 0), (10, 0.6), (60, 0.6):
            label = f"{name}, {count} splines in time, errors at {correlation}"
            yield label, partial(splines_trial, kind, count, correlation)
        for n_rows, count, size in (300, 10, 0), (300, 10, 1.1), (3000, 50, 0), (3000, 50, 0.7):
            label = f"{name}, {count} covariates of size {size}, {n_rows} rows"
            yield label, partial(block_trial, kind, n_rows, count, size)


def beijing_trial(kind, X, residuals, rng):
    truth = 0.05 * np.sin(np.arange(24) * np.pi / 12)
    y = X @ truth + np.roll(residuals, rng.integers(500, len(X) - 500))
    model = kind(np.arange(24), random_state=0).fit(X, y)
    return {"squared error*1e4": 1e4 * np.mean((model.slope() - truth) ** 2), **judged(model, truth)}


def beijing(data):
    """Real curves, a planted slope, and the real residuals turned round in time by a random lag."""
    for curve in ("SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "WSPM") if data else ():
        X, y, _ = real_data.beijing(data, curve)
        X, y = stats.zscore(X, axis=None), stats.zscore(y)
        residuals = y - np.c_[X, y**0] @ np.linalg.lstsq(np.c_[X, y**0], y)[0]
        for name, kind in REGRESSORS.items():
            yield f"{name}, Beijing's {curve}", partial(beijing_trial, kind, X, residuals)


if __name__ == "__main__":
    main(
        __doc__, [serial, losses, white_errors, wandering, sorted_rows, crossed, weights, covariates, beijing]
    )
