"""What the simulation studies share: seeded runs on all cores, their verdicts, and a command line."""

import argparse
import warnings

import numpy as np
import slopewise as sw
from joblib import Parallel, delayed

REGRESSORS = {"exact": sw.FunctionalRegressor, "SGD": sw.FunctionalSGDRegressor}
CLASSIFIERS = {"exact": sw.FunctionalClassifier, "SGD": sw.FunctionalSGDClassifier}


def holds(band, truth):
    return (band.lower <= truth) & (truth <= band.upper)


def inside(limits, values):
    return (limits[:, 0] <= values) & (values <= limits[:, 1])


def judged(model, truth, term=None):
    """How the bands and the test of one fit did."""
    band = model.band(term=term)
    return {
        "mean": holds(band, truth).mean(),
        "simultaneous": holds(model.band(simultaneous=True, term=term), truth).all(),
        "width": np.mean(band.upper - band.lower),
        "rejects": model.test(term).p_value < 0.05,
    }


def averaged(trial, runs, jobs=1, may_refuse=False):
    """The mean of each figure that ``trial(rng)`` returns; and the share of runs with rows worth too few."""

    def quietly(run):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            try:
                return trial(np.random.default_rng([7, run]))
            except ValueError as error:
                if not (may_refuse and "are worth" in str(error)):
                    raise

    found = [own for own in Parallel(jobs)(delayed(quietly)(run) for run in range(runs)) if own]
    refused = {"refused": 1 - len(found) / runs} if len(found) < runs else {}
    return {name: np.mean([own[name] for own in found], 0) for name in found[0]} | refused


def main(description, studies):
    """Each study takes the folder of real data, or ``None``, and yields labelled trials."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("studies", nargs="*", help=", ".join(study.__name__ for study in studies))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", default="", help="run only the cases whose label has this text")
    parser.add_argument("--data", help="the folder of real data")
    options = parser.parse_args()
    for study in studies:
        if study.__name__ in options.studies or not options.studies:
            for label, trial in study(options.data):
                if options.only in label:
                    figures = averaged(trial, options.runs, options.jobs, may_refuse=True)
                    cells = (f"{name} {np.round(value, 3)}" for name, value in figures.items())
                    print(f"{label:48}", "  ".join(cells), flush=True)
