"""Prediction intervals follow the noise, and novelty is not blinded. benches/intervals.py has the studies."""

from functools import partial

import intervals as study
import numpy as np
import pytest
import slopewise as sw
from studies import averaged, inside
from support import DAILY, days


@pytest.mark.parametrize("kind", study.KINDS.values(), ids=study.KINDS)
@pytest.mark.parametrize("noise", ["even", "growing with the level", "growing with the mean"])
def test_they_hold_in_every_decile_of_the_noise_and_are_no_wider(kind, noise):
    figures = averaged(partial(study.uneven_trial, kind, 3000, study.SIZES[noise]), 2)
    assert 0.9 <= figures["by decile of noise"].min() <= figures["by decile of noise"].max() <= 0.99
    assert figures["width over the ideal"] < (1.05 if noise == "even" else 1.12)


def test_they_go_on_following_it_after_a_file(tmp_path):
    X = days(8000)[0]
    sizes = np.exp(0.7 * X.mean(1))
    y = X @ DAILY + sizes * np.random.default_rng(1).standard_normal(8000)
    sw.FunctionalRegressor().fit(X[:3000], y[:3000]).save(tmp_path / "model")
    model = sw.load(tmp_path / "model").partial_fit(X[3000:3010], y[3000:3010])
    held = inside(model.predict_interval(X[4000:]), y[4000:])[np.argsort(sizes[4000:])]
    assert abs(held.reshape(4, -1).mean(1) - 0.95).max() < 0.025


@pytest.mark.parametrize("n_samples", [10, 20])
@pytest.mark.parametrize(("n_scans", "grouped"), [(1, False), (2, False), (2, True)])
def test_they_hold_with_few_samples(n_samples, n_scans, grouped):
    figures = averaged(partial(study.few_trial, sw.FunctionalRegressor, n_samples, n_scans, grouped), 60)
    assert figures["covered"] >= 0.91


def test_uneven_weights_under_a_short_half_life_do_not_blow_them_up():
    (X, y), weights = days(1500), np.random.default_rng(0).lognormal(0, 1.5, 500)
    model = sw.FunctionalRegressor(halflife=30).fit(X[:500], y[:500], weights)
    assert np.ptp(model.predict_interval(X[500:]), axis=1).mean() < 2 * 3.92 * 0.3


@pytest.mark.parametrize("kind", study.KINDS.values(), ids=study.KINDS)
@pytest.mark.parametrize("rise", [-1, 1])
def test_they_hold_for_later_rows_whether_or_not_a_trend_goes_on(kind, rise):
    X, y = days(3000)
    model = kind().fit(X[:2000], y[:2000] + rise * np.arange(2000) / 2000)
    for level in np.arange(2000, 3000) / 2000, 0.5:
        assert inside(model.predict_interval(X[2000:]), y[2000:] + rise * level).mean() > 0.95
    assert np.ptp(model.predict_interval(X[2000:]), axis=1).mean() < 3.5


@pytest.mark.parametrize("tried_on", ["other weeks", "later years"])
def test_they_hold_on_adelaides_hot_days(tried_on, real_data):
    trial = dict(study.adelaide(real_data))[f"exact, Adelaide, {tried_on}"]
    assert averaged(trial, 3)["days above 33 °C"] > 0.9


@pytest.mark.parametrize("as_dummies", [False, True])
def test_rare_levels_do_not_switch_novelty_off(as_dummies):
    (X, y), shares = days(1000), 1 / np.arange(1, 101)
    site = np.random.default_rng(0).choice(100, 1000, p=shares / shares.sum())
    site = site[:, None] == np.unique(site) if as_dummies else site
    terms = [sw.Curve("x", slice(24)), sw.Scalar("site", slice(24, None), categorical=not as_dummies)]
    model = sw.FunctionalRegressor(terms=terms).fit(np.c_[X, site], y)
    new = days(1000, 1)[0]
    assert np.mean(model.novelty(np.c_[new + 8, site]) > model.novelty_threshold()) > 0.95
    assert np.mean(model.novelty(np.c_[new, site]) > model.novelty_threshold()) < 0.04
