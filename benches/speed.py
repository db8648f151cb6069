"""Times what users call, beside the fastest peers, in one run.

python benches/speed.py [SECTION ...]
"""

import itertools
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import slopewise as sw
from accuracy import pls, ridge
from peers import HAS_MGCV, mgcv
from reference import sobolev_kernel, trapezoid_weights
from scipy import special
from sklearn.linear_model import LogisticRegressionCV, Ridge, SGDClassifier, SGDRegressor
from timing import compare, resident, seconds


@cache
def data(n_rows, n_points=200):
    return sw.datasets.simulate(n_rows, random_state=0, grid=np.linspace(0, 1, n_points))


def streamed(make, X, y, size, **extra):
    chunks = [(X[start : start + size], y[start : start + size]) for start in range(0, len(X), size)]

    def run():
        model = make()
        for chunk in chunks:
            model.partial_fit(*chunk, **extra)

    return run


def sgd_peers(X, y, size, target=None):
    """The targets are set against the peer's default, which shuffles each chunk. It is faster without."""
    return {
        f"SGDRegressor.partial_fit{note}": (
            streamed(partial(SGDRegressor, eta0=1e-4, shuffle=shuffle), X, y, size),
            aim,
        )
        for shuffle, note, aim in ((True, "", target), (False, ", shuffle=False", None))
    }


def sgd():
    for n_rows, n_points, target in (
        (100_000, 200, 2),
        (100_000, 24, 1),
        (50_000, 1440, 1),
        (10_000, 10_000, None),
        (77_000, 333, None),
    ):
        X, y = data(n_rows, n_points)
        peers = sgd_peers(X, y, 1000, target)
        compare(
            f"SGD, chunks of 1,000, {n_points} points, a curve",
            streamed(sw.FunctionalSGDRegressor, X, y, 1000),
            peers,
            n_rows,
        )
        data.cache_clear()
    for size, n_rows in (32, 32_000), (10_000, 100_000):
        X, y = data(n_rows)
        peers = sgd_peers(X, y, size, None)
        compare(
            f"SGD, chunks of {size}, a curve", streamed(sw.FunctionalSGDRegressor, X, y, size), peers, n_rows
        )


def one_row():
    from river.linear_model import LinearRegression

    X, y = data(5000)
    rows, river = [dict(enumerate(row)) for row in (X / 10).tolist()], LinearRegression()
    peers = {
        **sgd_peers(X, y, 1, 10),
        "river learn_one": (
            lambda: [river.learn_one(*pair) for pair in zip(rows, y.tolist(), strict=True)],
            1,
        ),
    }
    for kind in sw.FunctionalSGDRegressor, sw.FunctionalRegressor:
        compare(f"{kind.__name__}.partial_fit, one row", streamed(kind, X, y, 1), peers, len(X))
        peers = {}
    ours, peer = (model.fit(X, y) for model in (sw.FunctionalRegressor(), Ridge()))
    compare(
        "predict, one row", lambda: ours.predict(X[:1]), {"Ridge.predict": (lambda: peer.predict(X[:1]), 1)}
    )


def kernel():
    X, y = data(100_000)

    def numpy_steps(n_rows=2000):
        rng, weighted = np.random.default_rng(0), X[:n_rows] * trapezoid_weights(sw.datasets.GRID)
        slopes, averages = np.zeros((2, 201, 200))
        for i, (x, gain) in enumerate(
            zip(weighted, weighted @ sobolev_kernel(sw.datasets.GRID), strict=True), 1
        ):
            multipliers = np.r_[1, rng.uniform(1 - 3**0.5, 1 + 3**0.5, 200)]
            slopes += np.outer(i**-0.4 * multipliers * (y[i] - slopes @ x), gain)
            averages += (slopes - averages) / i

    def ours(n_jobs):
        return streamed(lambda: sw.FunctionalSGDRegressor(step=sw.KernelStep(0.4), n_jobs=n_jobs), X, y, 1000)

    peers = {"the same steps in NumPy": (50 * seconds(numpy_steps), 50), "one thread": (ours(1), 1.7)}
    compare("KernelStep, chunks of 1,000, a curve", ours(None), peers, len(X))


def fit_and_band(X, y, **parameters):
    return lambda: sw.FunctionalRegressor(**parameters).fit(X, y).band()


def exact():
    X, y = data(100_000)
    peers = {
        **sgd_peers(X, y, len(X), 4),
        "one thread": (fit_and_band(X, y, n_jobs=1), 1),
    }
    compare(
        "exact fit and band, 100,000 x 200",
        fit_and_band(X, y),
        peers | ({"mgcv bam": (mgcv(X, y, "bam")[0], 5)} if HAS_MGCV else {}),
    )
    small = data(10_000)
    compare(
        "exact fit and band, 10,000 x 200",
        fit_and_band(*small),
        {"mgcv gam": (mgcv(*small, "gam")[0], 50)} if HAS_MGCV else {},
    )
    for shape, target in ((215, 100), 10), ((100, 24), None), ((60, 401), None), ((500, 1000), None):
        X, y = data(*shape)
        X = X + 0.01 * np.random.default_rng(0).standard_normal(X.shape)
        peers = {
            "cross-validated PLSRegression": (lambda X=X, y=y: pls().fit(X, y), target),
            "RidgeCV": (lambda X=X, y=y: ridge().fit(X, y), None),
        }
        compare(f"exact fit and band, {shape[0]} x {shape[1]}", fit_and_band(X, y), peers)
    for shape, target in ((100_000, 1440), 0.5), ((20_000, 10_000), None), ((130_000, 777), None):
        X, y = data(*shape)
        peers = {"X @ v": (lambda X=X: X @ X[0], target), **sgd_peers(X, y, len(X))}
        compare(f"exact fit and band, {shape[0]:,} x {shape[1]:,}", fit_and_band(X, y), peers)
        data.cache_clear()


def many():
    """Fits and bands, and predictions, on up to ten million curves in memory."""
    for copies, n_points in (10, 200), (100, 24):
        X, y = (np.concatenate([own] * copies) for own in data(100_000, n_points))
        y += 0.1 * np.random.default_rng(1).standard_normal(len(y))
        size, peers = f"{len(X):,} x {n_points}", sgd_peers(X, y, len(X))
        for kind in sw.FunctionalRegressor, sw.FunctionalSGDRegressor:
            compare(f"{kind.__name__} and band, {size}", lambda k=kind, X=X, y=y: k().fit(X, y).band(), peers)
        model = sw.FunctionalRegressor().fit(X, y)
        compare(
            f"predict, {size}", lambda m=model, X=X: m.predict(X), {"X @ v": (lambda X=X: X @ X[0], None)}
        )


def terms():
    X, y = (
        np.hstack(
            [sw.datasets.simulate(100_000, random_state=i, grid=np.linspace(0, 1, 24))[0] for i in range(8)]
        ),
        data(100_000, 24)[1],
    )
    eight = [sw.Curve(str(i), slice(24 * i, 24 * i + 24)) for i in range(8)]

    def fit(n_jobs=None):
        return lambda: sw.FunctionalRegressor(terms=eight, n_jobs=n_jobs).fit(X, y)

    peers = {
        **sgd_peers(X, y, len(X), None),
    }
    compare("exact fit, 8 terms of 24 points", fit(), peers | {"one thread": (fit(1), 1.7)})
    compare("the same, with smoothing and a band", lambda: fit()().band(term="0"), {})
    ours = streamed(lambda: sw.FunctionalSGDRegressor(terms=eight), X, y, 1000)
    compare(
        "SGD, 8 terms, a curve",
        ours,
        sgd_peers(X, y, 1000, None),
        len(X),
    )
    ours = streamed(lambda: sw.FunctionalSGDRegressor(terms=eight), X[:5000], y[:5000], 1)
    compare("SGD, 8 terms, one row a call", ours, sgd_peers(X[:5000], y[:5000], 1), 5000)


def layouts():
    X, y = data(100_000)
    model, plain = sw.FunctionalRegressor().fit(X, y), fit_and_band(X, y)
    compare("predict, 100,000 x 200", lambda: model.predict(X), {"X @ v": (lambda: X @ X[0], 1 / 1.5)})
    short, quick = data(100_000, 24)[0], sw.FunctionalRegressor().fit(*data(100_000, 24))
    compare(
        "predict, 100,000 x 24", lambda: quick.predict(short), {"X @ v": (lambda: short @ short[0], None)}
    )
    held = {
        "float32": X.astype(np.float32),
        "Fortran order": np.asfortranarray(X),
        "pandas": pd.DataFrame(X),
        "polars": pl.DataFrame(X),
        "Arrow": pl.DataFrame(X).to_arrow(),
    }
    for name, own in held.items():
        compare(f"exact fit and band, {name}", fit_and_band(own, y), {"C-ordered float64": (plain, 1 / 1.5)})
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.02, np.nan, X)
    compare("exact fit and band, 2% gaps", fit_and_band(gappy, y), {"no gaps": (plain, None)})
    groups = np.arange(len(y)) % 5000
    compare(
        "the same, 5,000 groups and no gaps",
        lambda: sw.FunctionalRegressor().fit(X, y, groups=groups).band(),
        {"no groups": (plain, None)},
    )


def losses():
    X, y = data(100_000)
    labels = np.random.default_rng(1).random(len(y)) < special.expit(2 * y)
    ours, peer = sw.FunctionalSGDClassifier, lambda: SGDClassifier(loss="log_loss", shuffle=False)
    ours, peer = (streamed(make, X, labels, 1000, classes=[False, True]) for make in (ours, peer))
    compare("logistic SGD, chunks of 1,000, a curve", ours, {"SGDClassifier.partial_fit": (peer, 1)}, len(X))
    peers = {"LogisticRegressionCV": (lambda: LogisticRegressionCV().fit(X, labels), 5)}
    compare("exact logistic fit and band", lambda: sw.FunctionalClassifier().fit(X, labels).band(), peers)
    Y = y[:, None] + np.random.default_rng(1).standard_normal((len(y), 10))
    for kind in sw.FunctionalRegressor, sw.FunctionalSGDRegressor:
        ten, one = (lambda own=own, kind=kind: kind().fit(X, own).slope() for own in (Y, y))
        compare(f"{kind.__name__}, ten responses' slopes", ten, {"one response": (one, 0.5)})


def upkeep():
    X, y = data(100_000)
    halves = [sw.FunctionalRegressor().fit(X[i::2], y[i::2]) for i in range(2)]
    compare("merge", lambda: sw.FunctionalRegressor().merge(halves[0]).merge(halves[1]), {})
    with tempfile.TemporaryDirectory() as folder:
        for model in halves[0], sw.FunctionalSGDRegressor().fit(X, y):
            name, path = type(model).__name__, Path(folder) / "model"
            compare(
                f"{name}: one more row, and a new band",
                lambda m=model: m.partial_fit(X[:1], y[:1]).band(),
                {},
            )
            compare(f"{name}: simultaneous band", lambda m=model: m.band(simultaneous=True), {})
            compare(f"{name}: predict_interval, 100,000 rows", lambda m=model: m.predict_interval(X), {})
            compare(f"{name}: save again", lambda m=model, path=path: m.save(path), {})
            compare(
                f"{name}: a row, then save",
                lambda m=model, path=path: m.partial_fit(*sw.datasets.simulate(1)).save(path),
                {},
            )
            compare(f"{name}: load {path.stat().st_size / 1e6:.1f} MB", lambda path=path: sw.load(path), {})
    ours, peer = (
        lambda code=code: subprocess.run([sys.executable, "-c", code], check=True)
        for code in ("from slopewise import FunctionalRegressor", "from sklearn.linear_model import Ridge")
    )
    compare("start Python and import", ours, {"sklearn.linear_model": (peer, None)})


def scaling():
    """Ten times the usual rows, points, terms and replicas."""
    X, y = data(20_000)
    compare("SGD fit and band, 20,000 x 200", lambda: sw.FunctionalSGDRegressor().fit(X, y).band(), {})
    for name, own, parameters in [
        ("rows", data(200_000), {}),
        ("points", data(20_000, 2000), {}),
        (
            "terms",
            (np.hstack([np.roll(X, i, 0) for i in range(10)]), y),
            {"terms": [sw.Curve(str(i) if i else "curve", slice(200 * i, 200 * i + 200)) for i in range(10)]},
        ),
        ("replicas", (X, y), {"n_replicas": 2000}),
    ]:
        compare(
            f"    ten times the {name}",
            lambda own=own, p=parameters: sw.FunctionalSGDRegressor(**p).fit(*own).band(term="curve"),
            {},
        )


def endurance():
    """A hundred million rows: SGD beside the exact fit, with memory and file size along the way."""
    grid = np.linspace(0, 1, 24)
    models = [
        kind(domain=(0, 1), random_state=0) for kind in (sw.FunctionalSGDRegressor, sw.FunctionalRegressor)
    ]
    for X, y in itertools.islice(sw.datasets.stream(50_000, random_state=0, grid=grid), 2000):
        if [model.partial_fit(X + 1000, y).n_rows_ for model in models][0] in (10**5, 10**6, 10**7, 10**8):
            ours, exact = (model.band() for model in models)
            with tempfile.TemporaryDirectory() as folder:
                models[0].save(Path(folder) / "model")
                size = (Path(folder) / "model").stat().st_size
            gap, widths = (
                abs(ours.estimate - exact.estimate).max(),
                np.mean((ours.upper - ours.lower) / (exact.upper - exact.lower)),
            )
            print(
                f"{models[0].n_rows_:>11,} rows: slopes differ by {gap:.1e}, widths by a factor "
                f"{widths:.2f}; process {resident():.0f} MB, file {size:,} bytes",
                flush=True,
            )


SECTIONS = {
    own.__name__: own
    for own in (endurance, sgd, one_row, kernel, exact, many, terms, layouts, losses, upkeep, scaling)
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
