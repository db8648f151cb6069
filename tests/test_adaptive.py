"""The default prior finds narrow features, costs smooth slopes nothing, and keeps bands honest."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import slopewise as sw
import validation as study
from dependence import autoregressive
from real_data import wide
from scipy import special
from slopewise.datasets import GRID, risk, simulate
from studies import averaged, judged
from support import DAILY, assert_close, days, feed


def peaks(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X, signal, noise = study.peaks(n_rows, rng)
    return X, signal + rng.normal(0, noise, n_rows)


def make(kind=sw.FunctionalRegressor, **parameters):
    return kind(GRID, domain=(0, 1), random_state=0, **parameters)


def plain(model):
    return {name: replace(own, prior=()) for name, own in model.penalty_.items()}


@pytest.mark.parametrize("n_rows", [60, 500])
def test_narrow_peaks_have_half_the_risk_and_bands_that_hold(n_rows):
    figures = averaged(partial(study.peaks_trial, sw.FunctionalRegressor, n_rows), 16)
    assert figures["risk*1e4"] < 0.5 * figures["plain risk*1e4"]
    assert figures["mean"] >= 0.93
    assert figures["simultaneous"] >= 0.85
    assert figures["false regions"] <= 0.1


@pytest.mark.parametrize(
    ("kind", "loss"),
    [
        (sw.FunctionalSGDRegressor, "squared"),
        (sw.FunctionalRegressor, "huber"),
        (sw.FunctionalRegressor, sw.Quantile(0.8)),
        (sw.FunctionalRegressor, "poisson"),
        (sw.FunctionalClassifier, None),
    ],
)
def test_every_family_adapts(kind, loss):
    rng = np.random.default_rng(0)
    X, signal, noise = study.peaks(2000, rng)
    responses = {
        None: rng.random(2000) < special.expit(5 * signal),
        "poisson": rng.poisson(np.exp(2 + signal)),
    }
    y, truth = responses.get(loss, signal + rng.normal(0, noise, 2000)), study.PEAKS * (1 if loss else 5)
    settings = {"loss": loss} if loss else {}
    model = make(kind, **settings).fit(X, y)
    rival = make(kind, penalty=plain(model), **settings).fit(X, y)
    errors = [np.var(X @ (own.slope() - truth)) for own in (model, rival)]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize("level", [0.05, 0.95])
def test_a_far_quantile_of_few_rows_with_little_noise_does_not_run_away(level):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((590, 60)).cumsum(1)
        y = X[:, 20] - X[:, 21] + rng.normal(0, 0.05, 590)
        model = sw.FunctionalRegressor(loss=sw.Quantile(level)).fit(X[:90], y[:90])
        assert abs(np.mean(model.predict(X[90:]) - y[90:])) < 2.2 * y.std()


@pytest.mark.parametrize("slope", sw.datasets.SLOPES)
def test_smooth_slopes_lose_nothing(slope):
    def trial(rng):
        X, y = simulate(1000, slope, 0.5, rng)
        model = make().fit(X, y)
        return {"risks": [risk(own.slope(), slope) for own in (model, make(penalty=plain(model)).fit(X, y))]}

    adapted, even = averaged(trial, 12)["risks"]
    assert adapted <= 1.1 * even


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_the_chosen_penalty_reproduces_the_fit(loss, tmp_path):
    X, y = peaks(120)
    model = make(loss=loss).fit(X, y)
    assert model.penalty_["curve"].plain_weight == 0
    model.save(tmp_path / "model")
    assert sw.load(tmp_path / "model").penalty_ == model.penalty_
    again = make(loss=loss, penalty=model.penalty_).fit(X, y)
    assert_close(again.slope(), model.slope(), 1e-9 if loss == "squared" else 0.02)


def test_it_is_a_ridge_regression_whose_strength_scales_the_prior():
    X, y = peaks(80)
    penalty = make().fit(X, y).penalty_["curve"]
    models = [make(penalty=replace(penalty, strength=penalty.strength * own)) for own in (1, 1, 1, 1e9)]
    first, second, both, flat = (
        own.fit(X, z).slope() for own, z in zip(models, (y, y[::-1], y + y[::-1], y), strict=True)
    )
    assert_close(first + second, both, 1e-7)
    assert abs(flat).max() < 1e-3 * abs(first).max()


def test_a_prior_serves_in_another_basis():
    X, y = peaks(3000)
    penalty = make().fit(X[:100], y[:100]).penalty_
    slopes = [make(penalty=penalty, n_basis=size).fit(X[100:200], y[100:200]).slope() for size in (90, 200)]
    assert np.var(X @ (slopes[0] - slopes[1])) < 0.01 * np.var(X @ study.PEAKS)


def test_chunks_and_merges_give_the_same_prior():
    X, y = peaks(300)
    whole = make().fit(X, y).slope()
    assert_close(feed(make(), X, y, 7).slope(), whole, 1e-6)
    assert_close(make().fit(X[:130], y[:130]).merge(make().fit(X[130:], y[130:])).slope(), whole, 1e-6)


def test_a_peak_across_the_ends_of_a_periodic_curve_is_found_as_any_other():
    X, y = peaks(150)
    terms = [sw.Curve("day", slice(None), np.arange(200), periodic=True)]
    slopes = [sw.FunctionalRegressor(terms=terms).fit(np.roll(X, -turn, 1), y).slope() for turn in (0, 40)]
    assert_close(np.roll(slopes[1], 40), slopes[0], 0.05)


def test_two_curves_each_get_their_own():
    (X, y), (other, more) = peaks(250), days(250, noise=0)
    terms = [sw.Curve("sharp", slice(200), GRID, (0, 1)), sw.Curve("broad", slice(200, None), np.arange(24))]
    model = sw.FunctionalRegressor(terms=terms).fit(np.c_[X, other], y + more)
    assert model.penalty_["sharp"].plain_weight == 0 < model.penalty_["broad"].plain_weight
    assert judged(model, study.PEAKS, "sharp")["simultaneous"]
    assert judged(model, DAILY, "broad")["simultaneous"]


def test_a_long_stream_keeps_to_the_plain_penalty():
    assert sw.FunctionalRegressor().fit(*days(30_000)).penalty_["curve"].prior == ()


def test_batches_that_shift_whole_spectra_do_not_flatten_the_fit():
    def trial(rng):
        X, signal, noise = study.mixtures(660, rng)
        order = np.r_[np.argsort(signal[:160] + autoregressive(rng.normal(0, 0.3, 160), 0.0)), 160:660]
        X, y = X[order], signal[order] + autoregressive(rng.normal(0, noise, 660), 0.6)
        models = (make(dependence=own).fit(X[:160], y[:160]) for own in ("serial", "independent"))
        return {"errors": [np.std(own.predict(X[160:]) - y[160:]) for own in models]}

    serial, independent = averaged(trial, 10)["errors"]
    assert serial < 1.1 * independent


def test_corn_oil_is_found_in_the_bands_of_its_hydrocarbons(real_data):
    table, X, grid = wide(real_data, "corn", "m5")
    model = sw.FunctionalRegressor(grid).fit(X[:60], table.oil[:60])
    assert model.validate(X[60:], table.oil[60:]).rmse < 0.03
    assert model.regions()
    assert all(1690 < start < 1780 or 2250 < start < 2360 for start, _, _ in model.regions())
