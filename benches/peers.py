"""Us and the peers on eight simulated sets: time, peak memory, risk and coverage. Then deviance beside mgcv.

python benches/peers.py
"""

import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import slopewise as sw
from accuracy import pls, ridge
from reference import trapezoid_weights
from scipy import special
from sklearn.linear_model import SGDRegressor
from sklearn.metrics import log_loss, mean_poisson_deviance
from slopewise.datasets import GRID, risk, simulate, true_slope
from timing import peak_megabytes, seconds, shown

WEIGHTS = trapezoid_weights(GRID)
HAS_MGCV = (
    shutil.which("Rscript")
    and not subprocess.run(["Rscript", "-e", "library(mgcv)"], capture_output=True).returncode
)


def mgcv(X, y, method, family="gaussian"):
    """Seconds inside R, the intercept, the slope, and its standard errors."""
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(Path(folder) / "X"), y.astype(float).tofile(Path(folder) / "y")
        subprocess.run(
            ["Rscript", Path(__file__).with_name("mgcv.R"), folder, str(len(y)), method, family], check=True
        )
        result = np.fromfile(Path(folder) / "result")
    return result[0], result[1], *result[2:].reshape(2, -1)


def contestants():
    """Each takes X and y, and gives the slope and, if it has one, its band.

    Peers that do not tune themselves have the best of a few settings, judged against the true slope.
    """
    import fdars.regression
    import skfda
    from river import optim
    from river.linear_model import LinearRegression as River
    from skfda.misc.operators import LinearDifferentialOperator
    from skfda.misc.regularization import L2Regularization
    from skfda.representation.basis import BSplineBasis

    def river(X, y):
        model = River(optim.SGD(1e-5), intercept_lr=1e-4)
        for row, target in zip(X.tolist(), y.tolist(), strict=True):
            model.learn_one(dict(enumerate(row)), target)
        return (np.array(list(model.weights.values())) / WEIGHTS,)

    def scikit_fda(X, y):
        basis, penalty = (
            BSplineBasis(n_basis=30),
            L2Regularization(LinearDifferentialOperator(2), regularization_parameter=1e-4),
        )
        model = skfda.ml.regression.LinearRegression(coef_basis=[basis], regularization=penalty)
        return (model.fit(skfda.FDataGrid(X, GRID).to_basis(basis), y).coef_[0](GRID).ravel(),)

    return {
        "FunctionalRegressor, with its band": lambda X, y: (
            sw.FunctionalRegressor(domain=(0, 1)).fit(X, y).band()[1:]
        ),
        "FunctionalSGDRegressor, with its band": lambda X, y: (
            sw.FunctionalSGDRegressor(domain=(0, 1), random_state=0).fit(X, y).band()[1:]
        ),
        "SGDRegressor, one averaged pass": lambda X, y: (
            SGDRegressor(eta0=1e-3, average=True, random_state=0).partial_fit(X, y).coef_ / WEIGHTS,
        ),
        "RidgeCV": lambda X, y: (ridge().fit(X, y).coef_ / WEIGHTS,),
        "PLSRegression, cross-validated": lambda X, y: (
            pls().fit(X, y).best_estimator_.coef_.ravel() / WEIGHTS,
        ),
        "river LinearRegression": lambda X, y: river(X, y),
        "scikit-fda LinearRegression": scikit_fda,
        "fdars fregre_lm, 12 components": lambda X, y: (fdars.regression.fregre_lm(X, y, 12)["beta_t"],),
    }


def line(name, time, memory, fits):
    truth, error = true_slope("bumps"), 1e5 * np.mean([risk(fit[0], "bumps") for fit in fits])
    shares = [np.mean((fit[1] <= truth) & (truth <= fit[2])) for fit in fits if len(fit) == 3]
    coverage = f"{np.mean(shares):.2f}" if shares else "no band"
    print(f"{name:40} {shown(time)} {memory:>8} {error:12.1f}  {coverage}", flush=True)


def deviances():
    for family in "binomial", "poisson":
        for slope in "exponential", "bumps":
            rng, (X, signal) = np.random.default_rng(1), simulate(55_000, slope, 0, 0)
            binary = family == "binomial"
            mean, deviance = (special.expit, log_loss) if binary else (np.exp, mean_poisson_deviance)
            y = rng.binomial(1, mean(signal)) if binary else rng.poisson(mean(signal))
            model = (
                sw.FunctionalClassifier(domain=(0, 1))
                if binary
                else sw.FunctionalRegressor(domain=(0, 1), loss=family)
            )
            model.fit(X[:5000], y[:5000])
            fits = (model.intercept_, model.slope()), mgcv(X[:5000], y[:5000], "gam", family)[1:3]
            ours, theirs = (
                deviance(y[5000:], mean(level + X[5000:] @ (WEIGHTS * own))) for level, own in fits
            )
            print(f"{family}, {slope}: held-out deviance is {ours / theirs:.4f} of mgcv's", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets = [simulate(10_000, "bumps", random_state=seed) for seed in range(8)]
    X, y = sets[0]
    print(
        f"{'10,000 curves of 200 points':40} {'time':>11} {'peak MB':>8} {'risk x 1e5':>12}  share of "
        "the slope covered"
    )
    for name, fit in contestants().items():
        memory = peak_megabytes(lambda fit=fit: fit(X, y))
        line(name, seconds(lambda fit=fit: fit(X, y)), f"{memory:.0f}", [fit(*own) for own in sets])
    if HAS_MGCV:
        for method in "gam", "bam":
            results = [mgcv(*own, method) for own in sets]
            fits = [(slope, slope - 1.96 * error, slope + 1.96 * error) for _, _, slope, error in results]
            line(f"mgcv {method}", min(own[0] for own in results), "-", fits)
        deviances()
