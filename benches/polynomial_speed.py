"""The polynomial estimator beside scikit-learn's kernel methods: time, peak memory and accuracy.

python benches/polynomial_speed.py [gram] [exact] [large] [rough]

Each contender runs in a process of its own. Memory is the peak resident size beyond the data, on Linux.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import slopewise as sw
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.pipeline import make_pipeline
from slopewise.base import threads
from slopewise.polynomial.expansions import gram as our_gram
from timing import peak_megabytes, seconds

GRID = sw.datasets.GRID
ROOTS = np.sqrt(np.convolve(np.diff(GRID), [0.5, 0.5]))  # X · ROOTS has ∫XX′ as its dot product
STRENGTH = 1e-4
N_TEST = 5_000


def data(count, rough=False):
    """The standard simulation with a quadratic response, and new curves with their true means."""
    rng = np.random.default_rng(0)
    X, mean = sw.datasets.simulate(count + N_TEST, "bumps", noise=0, random_state=rng)
    if rough:
        X += rng.standard_normal(X.shape) * 3
    mean = (
        mean + (X @ (ROOTS**2 * np.exp(-GRID))) ** 2 + 4 * mean * (X @ (ROOTS**2 * np.sin(4 * np.pi * GRID)))
    )
    return X[:count], mean[:count] + 0.5 * rng.standard_normal(count), X[count:], mean[count:]


def ours(X, y, new, **parameters):
    return sw.FunctionalPolynomialRegressor(grid=GRID, domain=(0, 1), **parameters).fit(X, y).predict(new)


def kernel_ridge(X, y, new):
    # 1 + c + c² is (c + ½)² + ¾, which KernelRidge has no option for.
    def kernel(left):
        matrix = polynomial_kernel(left * ROOTS, X * ROOTS, 2, gamma=1, coef0=0.5)
        matrix += 0.75
        return matrix

    return KernelRidge(len(X) * STRENGTH, kernel="precomputed").fit(kernel(X), y).predict(kernel(new))


def nystroem(X, y, new):
    features = Nystroem("poly", degree=2, gamma=1, coef0=0.5, n_components=1000, random_state=0)
    return make_pipeline(features, Ridge(len(X) * STRENGTH)).fit(X * ROOTS, y).predict(new * ROOTS)


def gram_of_ours(X, y, new, step):
    return our_gram(X[:, ::step], 0, 2, threads.count(-1))[0].copy()


def gram_of_theirs(X, y, new, step):
    return polynomial_kernel(X[:, ::step].copy(), degree=2, gamma=1, coef0=0.5)[0] + 0.75


def measure(method, count, rough):
    X, y, new, truth = data(count, rough)
    method(X[:1000], y[:1000], new[:5])
    peak, result = peak_megabytes(lambda: method(X, y, new)), method(X, y, new)
    return seconds(lambda: method(X, y, new)), peak, result, truth, y.std()


def contest(title, count, methods, rough=False, same=False):
    """The first method is the peer. The others should give its answer if ``same``, else the true means."""
    print(f"{title}, {count:,} curves")
    peer = None
    for name, method in methods.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            time, megabytes, result, truth, spread = pool.submit(measure, method, count, rough).result()
        peer = peer or (time, result)
        accuracy = (
            f"differs by {abs(result - peer[1]).max() / spread:.1e} sd"
            if same
            else f"RMSE of the mean {np.sqrt(np.mean((result - truth) ** 2)):.4f}"
        )
        print(f"  {name:34}{time:8.4f} s{peer[0] / time:6.2f}x{megabytes:7.0f} MB  {accuracy}")


# A spawned process would otherwise take itself for one worker among many, and use one core.
GIVEN = partial(ours, degree=2, regularization=STRENGTH, standardize=False, n_jobs=-1)
TUNED = {
    "ours, λ given": GIVEN,
    "ours, degree 2, tuned": partial(ours, degree=2, n_jobs=-1),
    "ours, all defaults": partial(ours, n_jobs=-1),
}


def gram():
    for count, step in (2_000, 1), (8_000, 1), (2_000, 8), (8_000, 8):
        methods = {
            "polynomial_kernel": partial(gram_of_theirs, step=step),
            "ours": partial(gram_of_ours, step=step),
        }
        contest(f"Gram matrix of {len(GRID) // step} points", count, methods, same=True)


def exact():
    methods = {"KernelRidge": kernel_ridge, "ours": GIVEN, "ours, dual": partial(GIVEN, solver="dual")}
    contest("Fit with λ given, and predict 5,000", 8_000, methods, same=True)


def large():
    contest("Fit, and predict 5,000", 100_000, {"Nystroem(1000) and Ridge": nystroem} | TUNED)


def rough():
    contest(
        "The same with white noise on the curves",
        30_000,
        {"Nystroem(1000) and Ridge": nystroem} | TUNED,
        True,
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gram, exact, large, rough)}
    for name in sys.argv[1:] or parts:
        parts[name]()
