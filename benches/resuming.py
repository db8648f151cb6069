"""Streams that go on from model files without rows, beside the same streams unbroken.

python benches/resuming.py [CASE ...] [--runs 100] [--cycles 365]
"""

import argparse
import tempfile
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import slopewise as sw
from joblib import Parallel, delayed
from scipy import signal, special
from support import DAILY, HOURS, covered, days, width

NEW = days(1000, seed=10**6)[0]
LEVELS = [sw.Curve("curve", slice(24), HOURS), sw.Scalar("site", 24, categorical=True)]


def independent(n, rng):
    return *days(n, rng), {}


def sharp(n, rng):
    return *days(n, rng, noise=0.02), {}


def uneven(n, rng):
    X = days(n, rng)[0]
    return X, X @ DAILY + rng.normal(0, 0.1 + 0.2 * abs(X[:, 12])), {}


def serial(n, rng):
    X, noise = (
        signal.lfilter([0.71], [1, -0.7], own, axis=0) for own in (days(n, rng)[0], rng.normal(0, 0.3, n))
    )
    return X, X @ DAILY + noise, {}


def subjects(n, rng, count=40):
    groups, (shared, effects) = rng.integers(count, size=n), days(count, rng)
    X, y = days(n, rng)
    return (X + shared[groups]) / 1.41, (y + effects[groups]) / 1.41, {"groups": groups}


def subjects_in_turn(n, rng):
    X, y, extra = subjects(n, rng, n // 8)
    order = np.argsort(extra["groups"], kind="stable")
    return X[order], y[order], {"groups": extra["groups"][order]}


def weighted_subjects(n, rng):
    X, y, extra = subjects(n, rng)
    return X, y, extra | {"sample_weight": rng.lognormal(0, 1, n)}


def sites(n, rng):
    """Subjects who each belong to one of three sites. The sites have no effect."""
    X, y, extra = subjects(n, rng, 90)
    return np.c_[X, extra["groups"] % 3], y, extra


def gappy(n, rng):
    X, y = days(n, rng)
    return X, np.c_[y, np.where(rng.random(n) < 0.2, np.nan, y)], {}


def counts(n, rng):
    X = days(n, rng)[0]
    return X, rng.poisson(np.exp(1 + X @ DAILY)), {}


def classes(n, rng):
    X = days(n, rng)[0]
    return X, rng.random(n) < special.expit(X @ DAILY), {}


def grouped_classes(n, rng):
    X = subjects(n, rng, 150)
    return X[0], rng.random(n) < special.expit(X[0] @ DAILY), X[2]


@dataclass
class Case:
    rows: object
    first: int
    kind: type = sw.FunctionalRegressor
    parameters: dict = field(default_factory=dict)


SGD = sw.FunctionalSGDRegressor
CASES = {
    "from-12": Case(independent, 12),
    "from-12-sharp": Case(sharp, 12),
    "from-12-uneven": Case(uneven, 12),
    "from-300": Case(independent, 300),
    "from-1500": Case(independent, 1500),
    "serial-60": Case(serial, 60),
    "serial-600": Case(serial, 600),
    "subjects-12": Case(subjects, 12),
    "few-subjects-12": Case(partial(subjects, count=12), 12),
    "many-subjects-12": Case(partial(subjects, count=100), 12),
    "subjects-in-turn-12": Case(subjects_in_turn, 12),
    "weighted-subjects-60": Case(weighted_subjects, 60),
    "subjects-600": Case(subjects, 600),
    "sites": Case(sites, 200, parameters={"grid": None, "terms": LEVELS}),
    "gappy": Case(gappy, 40),
    "half-life-16": Case(independent, 60, parameters={"halflife": 16}),
    "half-life-100": Case(independent, 600, parameters={"halflife": 100}),
    "sgd-300": Case(independent, 300, SGD),
    "sgd-500": Case(independent, 500, SGD),
    "sgd-serial": Case(serial, 500, SGD),
    "sgd-half-life": Case(independent, 500, SGD, {"halflife": 100}),
    "sgd-poisson": Case(counts, 600, SGD, {"loss": "poisson"}),
    "sgd-huber": Case(independent, 600, SGD, {"loss": "huber"}),
    "sgd-grouped-huber": Case(weighted_subjects, 700, SGD, {"loss": "huber"}),
    "sgd-quantile": Case(independent, 600, SGD, {"loss": sw.Quantile(0.8)}),
    "sgd-classes": Case(classes, 600, sw.FunctionalSGDClassifier),
    "sgd-grouped-classes": Case(grouped_classes, 600, sw.FunctionalSGDClassifier),
}


def judge(model, X, y):
    """Risk, pointwise and simultaneous coverage, width, and the coverage of prediction intervals."""
    which = {"term": "curve", "response": model.responses_[-1]}
    band, whole = model.band(**which), model.band(simultaneous=True, **which)
    inside = np.nan
    if not hasattr(model, "classes_") and isinstance(model.loss, str):
        lower, upper = model.predict_interval(X, response=which["response"]).T
        last = y.reshape(len(y), -1)[:, 0]
        inside = np.mean((lower <= last) & (last <= upper))
    site = covered(model.band(term="site"), 0) if X.shape[1] > 24 else np.nan
    risk = np.var(NEW @ (band.estimate - DAILY))
    return risk, covered(band, DAILY), covered(whole, DAILY) == 1, width(band), inside, site


def trial(case, cycles, run):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([11, run])
    X, y, extra = case.rows(case.first + cycles, rng)

    def fitted(n):
        model = case.kind(**{"grid": HOURS, "random_state": run} | case.parameters)
        return model.fit(X[:n], y[:n], **{name: own[:n] for name, own in extra.items()})

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        fitted(case.first).save(path)
        for row in range(case.first, len(X)):
            rows = slice(row, row + 1)
            model = sw.load(path)
            model.partial_fit(X[rows], y[rows], **{name: own[rows] for name, own in extra.items()}).save(path)
        resumed = sw.load(path)
    new = case.rows(1000, rng)[:2]
    return [judge(model, *new) for model in (resumed, fitted(len(X)))]


def study(case, cycles, runs, jobs=1):
    """The means of what ``judge`` gives, for the resumed stream and for the unbroken one."""
    return np.mean(Parallel(jobs)(delayed(trial)(case, cycles, run) for run in range(runs)), 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--cycles", type=int, default=365)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    print("resumed / unbroken    risk  mean coverage  simultaneous  width  new responses  sites")
    for name in options.cases or CASES:
        ours, theirs = study(CASES[name], options.cycles, options.runs, options.jobs)
        pairs = [f"{a:.3f}/{b:.3f}" if a == a else "-" for a, b in zip(ours, theirs, strict=True)]
        risk, widths = ours[0] / theirs[0], ours[3] / theirs[3]
        print(
            f"{name:20} {risk:5.2f}  {pairs[1]:13}  {pairs[2]:12}  {widths:5.2f}  {pairs[4]:13}  {pairs[5]}",
            flush=True,
        )
