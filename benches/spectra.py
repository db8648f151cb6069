"""Error on real calibrations, over that of PLS tuned by inner cross-validation.

python benches/spectra.py FOLDER
"""

import sys
import warnings
from functools import partial

import numpy as np
import slopewise as sw
from ikpls.numpy import PLS
from joblib import Parallel, delayed
from real_data import wide
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

CORN = "moisture", "oil", "protein", "starch"
SETS = [
    *(("corn", "mp5", response) for response in CORN),
    ("gasoline", "nir", "octane"),
    *(("tecator", "absorbance", response) for response in ("fat", "water", "protein")),
]
MOST_COMPONENTS = 20
STEPS = [
    FunctionTransformer,
    sw.StandardNormalVariate,
    sw.MultiplicativeScatterCorrection,
    partial(sw.SavitzkyGolay, derivative=1),
    partial(sw.SavitzkyGolay, derivative=2),
    lambda: make_pipeline(sw.StandardNormalVariate(), sw.SavitzkyGolay(derivative=1)),
]


def by_components(X, y, new):
    return PLS(scale_X=False, scale_Y=False).fit(X, y, MOST_COMPONENTS).predict(new)[..., 0]


def pls(steps, X, y, new):
    found = []
    for make in steps:
        step = make().fit(X)
        own, folds = step.transform(X), KFold(5, shuffle=True, random_state=0).split(X)
        errors = sum(np.square(by_components(own[a], y[a], own[b]) - y[b]).sum(1) for a, b in folds)
        found.append((errors.min(), by_components(own, y, step.transform(new))[errors.argmin()]))
    return min(found, key=lambda pair: pair[0])[1]


def ours(kind, preprocess, X, y, new):
    return kind(preprocess=preprocess, n_jobs=1).fit(X, y).predict(new)


METHODS = {
    "PLS": partial(pls, STEPS[:1]),
    "PLS with a search": partial(pls, STEPS),
    "defaults": partial(ours, sw.FunctionalRegressor, ()),
    "auto": partial(ours, sw.FunctionalRegressor, "auto"),
    "polynomial, auto": partial(ours, sw.FunctionalPolynomialRegressor, "auto"),
}


def squared_errors(method, X, y, splits):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return [np.square(METHODS[method](X[a], y[a], X[b]) - y[b]) for a, b in splits]


def loaded(folder, name, curve, response):
    table, X, _ = wide(folder, name, curve)
    kept = np.sort(np.unique(X, axis=0, return_index=True)[1])
    return X[kept], table[response].to_numpy()[kept]


def pooled(folder, names):
    """Each method's RMSE over ten random five-fold splits."""
    X, y = loaded(folder, *names)
    splits = [own for seed in range(10) for own in KFold(5, shuffle=True, random_state=seed).split(X)]
    return [np.sqrt(np.concatenate(squared_errors(method, X, y, splits)).mean()) for method in METHODS]


def median_ratio(folder, response, n_rows):
    X, y = loaded(folder, "corn", "m5", response)
    splits = [np.split(np.random.default_rng(seed).permutation(len(y)), [n_rows]) for seed in range(20)]
    own, peer = (
        np.median(np.mean(squared_errors(name, X, y, splits), 1) ** 0.5) for name in ("defaults", "PLS")
    )
    return own / peer


if __name__ == "__main__":
    errors = np.array(Parallel(-1)(delayed(pooled)(sys.argv[1], names) for names in SETS))
    ratios = errors[:, 2:] / errors[:, [0, 1, 1]]
    print("RMSE of", ", ".join(METHODS), "; and ours over PLS's, which has its search where ours is auto")
    for names, own, over in zip(SETS, errors, ratios, strict=True):
        print(f"{' '.join(names):28}", own.round(3), over.round(2))
    print("geometric means", np.exp(np.log(ratios).mean(0)).round(3))
    for n_rows in 50, 60:
        print(
            f"corn m5, {n_rows} rows", {own: f"{median_ratio(sys.argv[1], own, n_rows):.2f}" for own in CORN}
        )
