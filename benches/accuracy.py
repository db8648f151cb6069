"""Cross-validated error with defaults on real data, beside tuned peers.

python benches/accuracy.py FOLDER [regression] [classification] [counts]
"""

import sys
import warnings

import numpy as np
import slopewise as sw
from real_data import beijing, bikeshare, filled, wide
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegressionCV, PoissonRegressor, RidgeCV
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

SHUFFLED = KFold(5, shuffle=True, random_state=0)


def ridge():
    return RidgeCV(np.logspace(-8, 4, 49))


def pls():
    grid = {"n_components": range(1, 21)}
    return GridSearchCV(PLSRegression(scale=False), grid, cv=SHUFFLED, scoring="neg_mean_squared_error")


def folds(n_rows, groups=None, seed=0):
    kind = KFold if groups is None else GroupKFold
    return list(kind(5, shuffle=True, random_state=seed).split(np.arange(n_rows), groups=groups))


def rmse(model, X, y, splits, **fit):
    return np.mean(
        [
            np.sqrt(np.mean((cross_val_predict(model, X, y, cv=own, params=fit).ravel() - y) ** 2))
            for own in splits
        ]
    )


def narrow_lines(n_rows, rng):
    """Spectra of 150 lines, each about two points wide, of which ten carry the response."""
    shapes = np.exp(-0.5 * ((np.arange(1000) - rng.uniform(0, 1000, (150, 1))) / 2) ** 2)
    amounts = rng.gamma(2, 1, (n_rows, 150))
    y = amounts[:, :10] @ rng.normal(0, 1, 10) + rng.normal(0, 0.1, n_rows)
    return amounts @ shapes + rng.normal(0, 0.01, (n_rows, 1000)), y


def regression(folder):
    sets = [("tecator", "absorbance", name) for name in ("fat", "protein", "water")]
    for name, curve, response in [*sets, ("gasoline", "nir", "octane"), ("dti", "cca", "pasat")]:
        table, X, grid = wide(folder, name, curve)
        kept = table[response].notna() & ~table.duplicated()
        X, y = X[kept], table[response][kept].to_numpy()
        groups = table["subject"][kept].to_numpy() if name == "dti" else None
        splits = [folds(len(y), groups, seed) for seed in range(3)]
        ours, *peers = (
            rmse(model, filled(X), y, splits) for model in (sw.FunctionalRegressor(grid), ridge(), pls())
        )
        line = f"{name} {response}: RMSE {ours:.3f}, ridge {peers[0]:.3f}, PLS {peers[1]:.3f}"
        line += f", ratio {ours / min(peers):.3f}"
        if groups is not None:
            line += f"; with groups {rmse(sw.FunctionalRegressor(grid), X, y, splits, groups=groups):.3f}"
        print(line, flush=True)
        if name == "gasoline":
            repeated = [[(np.r_[train, train[::5]], test) for train, test in own] for own in splits]
            print(f"  a fifth of the rows repeated: {rmse(sw.FunctionalRegressor(grid), X, y, repeated):.3f}")
    X, y = narrow_lines(2500, np.random.default_rng(0))
    errors = [
        np.std(model.fit(X[:500], y[:500]).predict(X[500:]) - y[500:])
        for model in (sw.FunctionalRegressor(), ridge())
    ]
    print(f"narrow lines: RMSE {errors[0]:.3f}, ridge {errors[1]:.3f}, ratio {errors[0] / errors[1]:.3f}")


def classification(folder):
    sets = [
        ("growth", "height", "sex", None),
        ("dti", "cca", "case", "subject"),
        ("phoneme", "logp", "phoneme", "speaker"),
    ]
    for name, curve, response, by in sets:
        table, X, grid = wide(folder, name, curve)
        y, groups = table[response].to_numpy(), None
        if by:
            groups = table[by].map(lambda label: str(label).rsplit(".", 1)[0]).to_numpy()
        peer = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss", max_iter=300))
        models = {
            "exact": sw.FunctionalClassifier(grid),
            "SGD": sw.FunctionalSGDClassifier(grid, random_state=0),
        }
        for label, model in {**models, "LogisticRegressionCV": peer}.items():
            chances = cross_val_predict(model, filled(X), y, cv=folds(len(y), groups), method="predict_proba")
            right = np.mean(np.unique(y)[chances.argmax(1)] == y)
            print(f"{name}, {label}: accuracy {right:.3f}, log loss {log_loss(y, chances):.3f}", flush=True)


def counts(folder):
    X, y = bikeshare(folder)
    terms = [sw.Curve(name, slice(24 * i, 24 * i + 24)) for i, name in enumerate(("temp", "hum", "wind"))]
    search = GridSearchCV(
        PoissonRegressor(solver="newton-cholesky"), {"alpha": np.logspace(-1, 5, 13)}, cv=SHUFFLED
    )
    plain = np.hstack([filled(part) for part in np.split(X, 3, axis=1)])
    ours = cross_val_predict(sw.FunctionalRegressor(terms=terms, loss="poisson"), X, y, cv=SHUFFLED)
    peer = cross_val_predict(make_pipeline(StandardScaler(), search), plain, y, cv=SHUFFLED)
    print(
        f"bikeshare: deviance {mean_poisson_deviance(y, ours):.1f}, PoissonRegressor "
        f"{mean_poisson_deviance(y, peer):.1f}"
    )
    for curve in "NO2", "CO", "O3", "WSPM":
        X, y, day = beijing(folder, curve)
        models = (
            kind(loss=sw.Quantile(0.9), random_state=0)
            for kind in (sw.FunctionalRegressor, sw.FunctionalSGDRegressor)
        )
        shares = [np.mean(y > cross_val_predict(model, X, y, cv=folds(len(y), day))) for model in models]
        print(
            f"Beijing PM2.5 on {curve}: 0.9 quantile exceeded on {shares[0]:.3f} (exact), "
            f"{shares[1]:.3f} (SGD)",
            flush=True,
        )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    for study in regression, classification, counts:
        if study.__name__ in sys.argv or len(sys.argv) == 2:
            study(sys.argv[1])
