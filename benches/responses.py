"""A curve as the response: risk, coverage, tests and prediction bands in simulation.

python benches/responses.py [runs] [the beginnings of some designs' names]
"""

import sys
import tempfile
from dataclasses import replace

import numpy as np
import slopewise as sw
from curve_responses import (
    GRID,
    Case,
    covariates,
    noise,
    onset,
    peak,
    skewed,
    spike,
    subjects,
    two_classes,
    uneven,
    wave,
    white,
    with_curve,
    with_gaps,
)
from joblib import Parallel, delayed
from reference import trapezoid_weights
from slopewise import datasets

N_NEW = 200
SHARP = {"onset": onset, "spike": spike}


def random_slopes(n, random):
    case = covariates(n, random, N_NEW)
    return replace(
        case, Y=case.Y + 2 * case.X[:, 1:2] * random.standard_normal((len(case.Y), 1)) * peak(GRID)
    )


def with_smooth(n, random, of_time):
    """The covariates share the Smooth's waves."""
    case = covariates(n, random, correlation=0.5 * of_time)
    z = np.linspace(0, 1, n) if of_time else random.random(n)
    shape = np.sin(2 * np.pi * (3 if of_time else 1) * z)
    Y = case.Y + np.outer(shape, 1 + GRID) + np.outer(shape, sum(case.truths.values()))
    case = replace(
        case, terms=[*case.terms, sw.Smooth("z", 3)], X=np.column_stack([case.X + shape[:, None], z]), Y=Y
    )
    at = np.linspace(z.min(), z.max(), len(case.fit().slope("z")))
    return replace(
        case,
        truths=case.truths
        | {"z": np.outer(np.sin(2 * np.pi * (3 if of_time else 1) * at) - shape.mean(), 1 + GRID)},
    )


def shuffled(case, random):
    order = random.permutation(len(case.X))
    return replace(case, X=case.X[order], Y=case.Y[order])


def rare_levels(random):
    labels = np.repeat(np.arange(6), [100, 60, 20, 5, 2, 1])
    curves = np.array([level * wave(GRID) for level in range(6)])
    case = two_classes(random)
    return replace(
        case, X=labels[:, None], Y=curves[labels] + noise(len(labels), random), truths={"class": curves[1:]}
    )


class Resumed(Case):
    """It is saved without its rows, and loaded, after each tenth of them."""

    def fit(self):
        model, rows = self.model(), np.arange(len(self.X) - self.n_new)
        with tempfile.TemporaryDirectory() as folder:
            for some in np.array_split(rows, 10):
                model.partial_fit(*(None if own is None else own[some] for own in self.training)).save(
                    f"{folder}/m"
                )
                model = sw.load(f"{folder}/m")
        return model


DESIGNS = {
    **{f"covariates, {n}": lambda random, n=n: covariates(n, random, N_NEW) for n in (200, 2000)},
    **{
        f"{reach}{', no effect' * (not size)}, {n}": lambda random, n=n, reach=reach, size=size: with_curve(
            n, random, N_NEW, reach, size
        )
        for reach in ("all", "now", "past")
        for size in (1, 0)
        for n in (200, 2000)
    },
    "all, 30": lambda random: with_curve(30, random, N_NEW),
    "12 curves": lambda random: two_classes(random, N_NEW),
    "12 curves, no effect": lambda random: two_classes(random, N_NEW, effect=np.zeros_like),
    "12 curves, 4 of them noisy": lambda random: two_classes(random, N_NEW, (8, 4), (1, 2)),
    "rare levels": rare_levels,
    "8 subjects, groups": lambda random: subjects(random, N_NEW),
    "8 subjects, Random": lambda random: subjects(random, N_NEW, as_term=True),
    "15 subjects of 3, groups": lambda random: subjects(random, N_NEW, 15, 3),
    "300 subjects of 4, Random": lambda random: subjects(random, N_NEW, 300, 4, as_term=True),
    "days, 365 at .7": lambda random: covariates(365, random, N_NEW, correlation=0.7),
    "days, 120 at .7": lambda random: covariates(120, random, N_NEW, correlation=0.7),
    "days, 2000 at .95": lambda random: covariates(2000, random, N_NEW, correlation=0.95),
    "days, surface, 730 at .7": lambda random: with_curve(730, random, N_NEW, correlation=0.7),
    "uneven noise, 200": lambda random: covariates(200, random, N_NEW, uneven),
    "white noise, 200": lambda random: covariates(200, random, N_NEW, white),
    "white noise, 20": lambda random: covariates(20, random, N_NEW, white),
    "skewed noise, 200": lambda random: covariates(200, random, N_NEW, skewed),
    "random slopes, 200": lambda random: random_slopes(200, random),
    "gaps, 200": lambda random: with_gaps(covariates(200, random, N_NEW), random),
    "gaps, 3000": lambda random: with_gaps(covariates(3000, random, N_NEW), random),
    "gaps, a tenth read, 500": lambda random: with_gaps(covariates(500, random, N_NEW), random, 0, 0, 0.9),
    "sharp, 100 points": lambda random: covariates(200, random, N_NEW, effects={"onset": onset}),
    "sharp, 1440 points, 200": lambda random: covariates(200, random, N_NEW, effects=SHARP, n_points=1440),
    "sharp, 1440 points, 3000": lambda random: covariates(3000, random, N_NEW, effects=SHARP, n_points=1440),
    "resumed, 200": lambda random: Resumed(**vars(covariates(200, random, N_NEW))),
    "resumed, days, 365 at .7": lambda random: Resumed(
        **vars(covariates(365, random, N_NEW, correlation=0.7))
    ),
    "resumed, classes, 400": lambda random: Resumed(
        **vars(shuffled(two_classes(random, 0, (300, 100)), random))
    ),
    "smooth, 500": lambda random: with_smooth(500, random, False),
    "smooth of time, 1000": lambda random: with_smooth(1000, random, True),
}


def risk(name, error):
    """For a curve's surface, the mean squared error that it makes for a new curve."""
    if name != "curve" or error.ndim == 1:
        return np.mean(error**2)
    curves = datasets.simulate(2000, random_state=0)[0]
    return np.mean((curves * trapezoid_weights(datasets.GRID) @ error) ** 2)


def run(design, seed):
    case, found = DESIGNS[design](np.random.default_rng(seed)), {}
    model = case.fit()
    for name, truth in case.truths.items():
        band, whole = (model.band(term=name, simultaneous=own) for own in (False, True))
        is_free = band.upper > band.lower
        covered, all_covered = ((own.lower <= truth) & (truth <= own.upper) for own in (band, whole))
        widths = (band.upper - band.lower)[is_free]
        found[name] = (
            1e4 * risk(name, band.estimate - truth),
            covered[is_free].mean(),
            all_covered.all(),
            widths.mean(),
            model.test(name).p_value < 0.05,
        )
    if case.n_new:
        X, Y = case.X[-case.n_new :], case.Y[-case.n_new :]
        limits = [model.predict_interval(X, simultaneous=own) for own in (False, True)]
        each, whole = ((own[..., 0] <= Y) & (own[..., 1] >= Y) for own in limits)
        found["new curves"] = (
            100 * model.validate().rmse / model.validate(X, Y).rmse,
            each.mean(),
            whole.all(1).mean(),
            np.nan,
            np.nan,
        )
    return found


if __name__ == "__main__":
    n_runs, wanted = int(sys.argv[1]) if sys.argv[1:] else 200, tuple(sys.argv[2:]) or ""
    print("For new curves, the first figure is validate() as a percentage of their error.")
    print(f"{'':42}risk*1e4  mean  whole  width  rejected")
    with Parallel(-1) as parallel:
        for design in (own for own in DESIGNS if own.startswith(wanted)):
            runs = parallel(delayed(run)(design, seed) for seed in range(n_runs))
            for name in runs[0]:
                figures = np.mean([own[name] for own in runs], axis=0)
                print(
                    f"{design:30} {name:10}"
                    + "{:9.1f}  {:.3f} {:.3f} {:6.2f}  {:.3f}".format(*figures).replace("nan", ""),
                    flush=True,
                )
