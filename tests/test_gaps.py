"""What was never measured: gaps, curves that end early, holes in a grid, and directions that never vary."""

from functools import partial

import gaps as study
import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from slopewise.learners.curve_model import CurveModel
from studies import averaged
from support import DAILY, HOURS, assert_close, days, feed
from test_cli import run

KINDS = [
    sw.FunctionalRegressor,
    sw.FunctionalSGDRegressor,
    partial(sw.FunctionalPolynomialRegressor, 2, 1e-3),
]
every = pytest.mark.parametrize("kind", KINDS, ids=["exact", "sgd", "polynomial"])


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_a_completion_is_the_gaussian_conditional(share):
    rng = np.random.default_rng(0)
    model, slopes = CurveModel.of(days(500)[0] + 3, 500), rng.standard_normal((24, 2))
    curves = np.where((rng.random((300, 24)) < share) & (HOURS > 0), np.nan, days(300, 1)[0]).repeat(2, 0)
    found, total = model.conditioned(curves, slopes, 2), np.zeros((24, 24))
    for curve, filled, variances in zip(curves, found.curves, found.variances, strict=True):
        read = ~np.isnan(curve)
        gain = np.linalg.solve(model.covariance[np.ix_(read, read)], model.covariance[read]).T
        conditional = model.covariance - gain @ model.covariance[read]
        total += conditional
        assert_close(filled, model.mean + gain @ (curve - model.mean)[read], 1e-5)
        np.testing.assert_allclose(variances, np.diag(slopes.T @ conditional @ slopes), atol=1e-5)
    assert_close(found.covariance, total, 1e-5)


@pytest.mark.parametrize("curves", [study.rough, study.smooth])
@pytest.mark.parametrize("gaps", ["the first 20 points of 30%", "20 inner points of 30%", "all but 6 points"])
def test_bands_and_intervals_hold_across_long_gaps(curves, gaps):
    figures = averaged(partial(study.gaps_trial, sw.FunctionalRegressor, curves, study.GAPS[gaps], 1500), 12)
    assert figures["mean"] >= 0.9
    assert figures["effect"] >= 0.8
    assert figures["largest slope"] < 1.7
    assert 0.93 < figures["gappy ones"] < 0.98


@pytest.mark.parametrize("loss", ["huber", "poisson", "logistic"])
def test_other_losses_fill_gaps_too(loss):
    assert averaged(partial(study.loss_trial, "SGD", loss), 6)["mean"] >= 0.9


@every
@pytest.mark.parametrize("n_points", [48, 480])
def test_a_model_that_saw_no_gap_fills_one_and_widens_its_interval(kind, n_points, tmp_path):
    rng = np.random.default_rng(0)
    X = study.rough(5000, rng).repeat(n_points // 48, 1) + 0.3 * rng.standard_normal((5000, n_points))
    y = X @ study.SLOPE.repeat(n_points // 48) / n_points + rng.normal(0, 0.05, 5000)
    kind().fit(X[:3000], y[:3000]).save(tmp_path / "model", keep_rows=kind is KINDS[2])
    model, new = sw.load(tmp_path / "model"), X[3000:].copy()
    new[:, : n_points * 5 // 12] = np.nan
    best = np.linalg.lstsq(np.c_[X[:3000, n_points * 5 // 12 :], np.ones(3000)], y[:3000])
    assert np.std(model.predict(new) - y[3000:]) < 1.1 * np.sqrt(best[1][0] / (3000 - best[2]))
    assert 0.92 < study.inside(model.predict_interval(new), y[3000:]).mean() < 0.98


@every
def test_gaps_are_filled_alike_in_any_chunks_and_are_counted(kind):
    X, y = (study.signal.lfilter([0.44], [1, -0.9], own, axis=0) for own in days(9000))
    X[3100::7, 5:15] = np.nan
    whole, model = kind(random_state=0).partial_fit(X, y), kind(random_state=0)
    for rows in np.split(np.arange(9000), [1, 40, 3099, 3101, 3102, 5000, 7099, 7101]):
        model.partial_fit(X[rows], y[rows]).predict(X[:1])
    assert_close(model.predict_interval(X[3100:3200]), whole.predict_interval(X[3100:3200]), 1e-7)
    assert model.summary().facts["filled"] == "8,430 missing readings, in 843 curves"


def test_scattered_gaps_in_a_fine_grid_are_only_interpolated():
    X, y = sw.datasets.simulate(5000, random_state=0)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    assert_close(*(sw.FunctionalRegressor(gaps=own).fit(X, y).slope() for own in ("auto", "interpolate")))


def stays(n_rows):
    """Curves that end at different points, with their lengths."""
    X, lengths = days(n_rows)[0] + 2, np.random.default_rng(1).integers(4, 25, n_rows)
    return np.where(lengths[:, None] > HOURS, X, np.nan), lengths


@every
@pytest.mark.parametrize("n_rows", [20, 3000])
def test_curves_that_simply_end_are_ambiguous(kind, n_rows):
    with pytest.raises(
        ValueError, match='end at different points.*gaps="zero".*gaps="model".*gaps="rescale"'
    ):
        kind().fit(stays(n_rows)[0], days(n_rows)[1])


@every
def test_each_reading_of_their_ends_works(kind):
    (X, lengths), y = stays(1500), days(1500)[1]
    stretched = np.array(
        [np.interp(HOURS / 23 * (n - 1), HOURS[:n], row[:n]) for row, n in zip(X, lengths, strict=True)]
    )
    for gaps, plain in ("zero", np.nan_to_num(X)), ("rescale", stretched):
        model, expected = kind(gaps=gaps, random_state=0).fit(X, y), kind(random_state=0).fit(plain, y)
        assert_close(model.predict_interval(X), expected.predict_interval(plain), 1e-7)
    model = kind(grid=HOURS, gaps="model").fit(X, y)
    new = days(500, 5)[0]
    errors = [
        np.std(own.predict(new + 2) - new @ DAILY)
        for own in (model, kind(grid=HOURS, gaps="interpolate").fit(X, y))
    ]
    assert errors[0] < min(errors[1], 0.25 * np.std(new @ DAILY))


def test_the_command_line_asks_what_ends_mean_but_not_of_scattered_readings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = stays(400)[0], days(400)[1]
    row, hour = np.nonzero(~np.isnan(X))
    table = pd.DataFrame({"id": row, "hour": hour, "x": X[row, hour], "y": y[row]})
    table.to_csv("even.csv", index=False)
    table.assign(hour=hour + np.random.default_rng(0).uniform(0, 0.9, len(row))).to_csv(
        "own.csv", index=False
    )
    command = "--response y --curve x --by id --along hour"
    assert "--gaps zero" in run(f"fit even.csv {command}", status=1).stderr
    assert "Used 400 of 400" in run(f"fit even.csv {command} --gaps rescale").stdout
    assert "missing readings" in run(f"fit own.csv {command}").stdout


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("n_points", [20, 300])
def test_a_hole_in_the_grid_has_no_weight_slope_or_effect(n_points, direction):
    step = 600 / n_points
    grid = np.r_[np.arange(1000, 1300, step), np.arange(1600, 1900, step)][::direction]
    rng, slope = np.random.default_rng(0), np.where(grid < 1400, 0.01, -0.02)
    X = rng.standard_normal((3000, n_points)).cumsum(1) / np.sqrt(n_points) + rng.standard_normal(
        (3000, n_points)
    )
    model = sw.FunctionalRegressor(grid).fit(X, X @ slope * step + rng.normal(0, 0.01, 3000))
    np.testing.assert_allclose(model.slope(), slope, atol=0.002)
    assert model.slope(at=1450) == 0
    assert model.effect(1320, 1560) == (0, 0, 0)
    assert model.effect().estimate == pytest.approx(300 * (0.01 - 0.02), rel=0.01)
    assert np.isnan(model.plot().lines[0].get_ydata()).sum() == 1


@pytest.mark.parametrize(
    "grid", [np.geomspace(1, 1e4, 30), np.r_[:50, 50:500:10], np.sort(np.random.default_rng(0).random(500))]
)
def test_a_grid_that_is_only_uneven_has_no_hole(grid):
    X = np.random.default_rng(0).standard_normal((600, len(grid)))
    model = sw.FunctionalRegressor(grid).fit(X, X[:, 0])
    assert model.slope(at=(grid[1:] + grid[:-1]) / 2).all()


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("wobble", [0, 1e-4, 1e-2, 0.1])
def test_an_effect_that_the_curves_cannot_tell_is_refused_or_held(kind, wobble):
    X = sw.datasets.simulate(1000, random_state=0)[0]
    X += (wobble - 1) * X.mean(1, keepdims=True) + 1
    slope = sw.datasets.true_slope("exponential")
    model = kind(sw.datasets.GRID, domain=(0, 1)).fit(
        X, X @ slope / 200 + np.random.default_rng(1).normal(0, 0.3, 1000)
    )
    for start, truth in (0, 0.632), (0.5, 0.239):
        if wobble < 0.005:
            with pytest.raises(ValueError, match="cannot tell the effect"):
                model.effect(start, 1)
        else:
            assert study.holds(model.effect(start, 1), truth)


def test_the_effect_of_a_stretch_that_is_never_read_is_held():
    X, y = days(2000)
    y += 0.05 * X[:, 8:16].sum(1)
    X[:, 6:18] = np.nan
    truth = np.trapezoid(DAILY[8:16] + 0.05)
    assert study.holds(sw.FunctionalRegressor(HOURS).fit(X, y).effect(8, 15), truth)


def test_that_of_a_constant_stretch_is_refused():
    X, y = days(2000)
    X[:, 6:18] = 0
    model = feed(sw.FunctionalRegressor(HOURS), X, y, 500)
    with pytest.raises(ValueError, match="cannot tell the effect"):
        model.effect(8, 15)
    assert np.isfinite(model.effect(19, 23)).all()
