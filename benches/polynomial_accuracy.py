"""The polynomial estimator's defaults: error on real data, its test's size, its intervals' coverage.

python benches/polynomial_accuracy.py FOLDER [real] [small] [test] [intervals]
"""

import sys

import numpy as np
import slopewise as sw
from real_data import beijing, bikeshare, wide

HOURS = np.arange(24)


def real_sets(folder):
    """Each set's name, curves, response, and the estimators' arguments."""
    tables = [("tecator", "absorbance", name) for name in ("fat", "water", "protein")]
    tables += [("gasoline", "nir", "octane"), ("dti", "cca", "pasat"), ("dti", "rcst", "pasat")]
    for name, curve, response in tables:
        table, X, grid = wide(folder, name, curve)
        kept = (table[response].notna() & ~table.duplicated()).to_numpy() & (np.isnan(X).mean(1) <= 0.5)
        yield f"{name} {curve} → {response}", X[kept], table[response].to_numpy()[kept], {"grid": grid}
    terms = [sw.Curve(name, 24 * i + HOURS, HOURS) for i, name in enumerate(["temp", "hum", "wind"])]
    yield "bikeshare weather → rides", *bikeshare(folder), {"terms": terms}
    for curve in "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "WSPM":
        yield f"beijing {curve} → PM2.5", *beijing(folder, curve)[:2], {"grid": HOURS}


def compare(X, y, options, tests):
    """The linear and the polynomial RMSE over the test sets, the intervals' coverage, and the last model."""
    linear, polynomial, covered = [], [], []
    for test in tests:
        rows = ~test
        linear.append(sw.FunctionalRegressor(**options).fit(X[rows], y[rows]).predict(X[test]) - y[test])
        model = sw.FunctionalPolynomialRegressor(**options).fit(X[rows], y[rows])
        polynomial.append(model.predict(X[test]) - y[test])
        lower, upper = model.predict_interval(X[test]).T
        covered.append((lower <= y[test]) & (y[test] <= upper))
    errors = (np.sqrt(np.mean(np.concatenate(own) ** 2)) for own in (linear, polynomial))
    return *errors, np.concatenate(covered).mean(), model


def real(folder):
    print("Five folds, by row number mod 5; the last column is the ratio on five folds of consecutive rows")
    print(f"{'':30}{'rows':>6}{'linear':>10}{'ours':>10}{'ratio':>7}{'covers':>8}  degree  solver  shifted")
    for name, X, y, options in real_sets(folder):
        numbers = np.arange(len(y))
        linear, ours, covers, model = compare(X, y, options, [numbers % 5 == k for k in range(5)])
        shifted = compare(X, y, options, [5 * numbers // len(y) == k for k in range(5)])
        print(
            f"{name:30}{len(y):6}{linear:10.4g}{ours:10.4g}{ours / linear:7.2f}{covers:8.3f}"
            f"{model.degree_:8}{model.solver_:>8}{shifted[1] / shifted[0]:9.2f}"
        )


def small(folder):
    print("Trained on a few random rows, 20 times: the median and the worst ratio to the linear RMSE")
    rng = np.random.default_rng(0)
    for name, X, y, options in real_sets(folder):
        line = f"{name:30}"
        for count in (count for count in (30, 100, 300) if count < 0.8 * len(y)):
            tests = (rng.permutation(len(y)) >= count for _ in range(20))
            ratios = [ours / linear for linear, ours, *_ in (compare(X, y, options, [own]) for own in tests)]
            line += f"  {count} rows: {np.median(ratios):.2f}, {max(ratios):.2f}"
        print(line)


def linear_data(kind, count, rng):
    """The standard simulation; or with skewed curves, or noise that is unequal, serial or grouped."""
    X, y = sw.datasets.simulate(count, "bumps", noise=0, random_state=rng, grid=np.linspace(0, 1, 50))
    noise, groups = rng.standard_normal(count), None
    if kind == "skewed":
        X = np.exp(X / 2)
        y = X[:, 10:20].mean(1)
    elif kind == "unequal":
        noise *= abs(X.mean(1))
    elif kind == "serial":
        for i in range(1, count):
            X[i], y[i], noise[i] = (0.6 * own[i - 1] + 0.8 * own[i] for own in (X, y, noise))
    elif kind == "groups":
        groups = np.arange(count) // 4
        X, y, noise = (0.8 * own[4 * groups] + 0.6 * own for own in (X, y, noise))
    return X, y + 0.5 * noise, groups


def test(folder):
    print("The share of 400 linear data sets in which test_linearity rejects at 5%")
    rng = np.random.default_rng(0)
    for kind in "plain", "skewed", "unequal", "serial", "groups":
        line = f"{kind:10}"
        for count in 60, 200, 500:
            sets = (linear_data(kind, count, rng) for _ in range(400))
            models = (sw.FunctionalPolynomialRegressor().partial_fit(X, y, groups=g) for X, y, g in sets)
            line += (
                f"  {count} rows: {np.mean([model.test_linearity().p_value <= 0.05 for model in models]):.3f}"
            )
        print(line)


def intervals(folder):
    print("The coverage of 95% prediction intervals on new curves")
    rng = np.random.default_rng(0)
    for name, curvature in ("linear", 0), ("quadratic", 1):
        line = f"{name:10}"
        for count, runs in (50, 100), (200, 50), (5000, 5):
            covered = []
            for _ in range(runs):
                X, y = sw.datasets.simulate(count + 2000, "bumps", random_state=rng)
                y += curvature * X[:, :100].mean(1) ** 2
                covered.append(compare(X, y, {}, [np.arange(len(y)) >= count])[2])
            line += f"  {count} rows: {np.mean(covered):.3f}"
        print(line)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    parts = {part.__name__: part for part in (real, small, test, intervals)}
    for name in sys.argv[2:] or parts:
        parts[name](sys.argv[1])
