"""A curve as the response, beside refund's pffr: time, risk and coverage. Then long curves beside Y @ v.

python benches/responses_peers.py [the beginnings of some designs' names]     (RSCRIPT may name R's program)
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import slopewise as sw
from curve_responses import covariates, with_curve
from responses import risk
from studies import holds
from timing import compare

# The curve's reach, the rows, the samples, and the ratio of times that we aim for.
DESIGNS = [
    ("none", 200, 10, None),
    ("none", 2000, 5, 50),
    ("now", 200, 20, None),
    ("now", 2000, 10, 20),
    ("past", 200, 6, None),
    ("past", 2000, 2, 20),
    ("all", 2000, 1, 500),
]


def pffr(case, reach):
    """Seconds inside R, the slope and its standard errors."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder) / "X.txt", case.X), np.savetxt(Path(folder) / "Y.txt", case.Y)
        script = Path(__file__).with_name("responses.R")
        subprocess.run([os.environ.get("RSCRIPT", "Rscript"), script, folder, reach], check=True)
        result = np.fromfile(Path(folder) / "result")
    return result[0], *result[1:].reshape(2, 100, -1).swapaxes(1, 2).squeeze()


def beside_pffr(reach, n, n_samples, target):
    name, figures = "wave" if reach == "none" else "curve", []
    for seed in range(n_samples):
        random = np.random.default_rng(seed)
        case = covariates(n, random) if reach == "none" else with_curve(n, random, reach=reach)
        truth, band, (seconds, slope, errors) = (
            case.truths[name],
            case.fit().band(term=name),
            pffr(case, reach),
        )
        is_free = band.upper > band.lower
        ours = 1e4 * risk(name, band.estimate - truth), holds(band, truth)[is_free].mean()
        theirs = (
            1e4 * risk(name, is_free * slope - truth),
            (abs(slope - truth) <= 1.96 * errors)[is_free].mean(),
        )
        figures.append([*ours, *theirs, seconds])
    compare(
        f"{reach}, {n:,} curves: fit and band",
        lambda: case.fit().band(term=name),
        {"pffr": (min(own[-1] for own in figures), target)},
    )
    print(
        "    risk*1e4 and coverage: ours {:.1f} and {:.2f}, pffr's {:.1f} and {:.2f}".format(
            *np.mean(figures, axis=0)
        )
    )


def long_curves():
    random = np.random.default_rng(0)
    Z, Y, v = random.standard_normal((100_000, 3)), random.standard_normal((100_000, 1440)), np.ones(1440)
    Y += np.outer(Z[:, 0], np.sin(np.linspace(0, 6, 1440)))
    model = sw.FunctionalResponseRegressor(terms=[sw.Scalar(name, place) for place, name in enumerate("abc")])
    compare(
        "100,000 responses of 1,440 points: fit", lambda: model.fit(Z, Y), {"Y @ v": (lambda: Y @ v, 1 / 3)}
    )
    compare("the same, and a band", lambda: model.fit(Z, Y).band(term="a"), {"Y @ v": (lambda: Y @ v, 1 / 3)})


if __name__ == "__main__":
    wanted = tuple(sys.argv[1:]) or ""
    for design in (own for own in DESIGNS if f"{own[0]}, {own[1]},".startswith(wanted)):
        beside_pffr(*design)
    if "long".startswith(wanted):
        long_curves()
