"""Streams that start badly, and optima that are hard to reach. benches/convergence.py has the studies."""

from functools import partial

import convergence as study
import numpy as np
import pytest
import slopewise as sw
from scipy import stats
from slopewise.smoothing import iteration
from studies import averaged, holds, inside
from support import assert_close, days, feed


@pytest.fixture(scope="module")
def idle_start():
    return study.fine_rows(8000, 600, 0.05, np.random.default_rng(0))


@pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_the_basis_grows_after_an_idle_start(kind, loss, idle_start):
    X, signal, y, slope = idle_start
    model = kind(domain=(0, 1), loss=loss, random_state=0).fit(X[:7000], y[:7000])
    assert model.score(X[7000:], signal[7000:]) > 0.97
    assert holds(model.band(), slope).mean() > 0.88
    assert 0.93 < inside(model.predict_interval(X[7000:]), y[7000:]).mean() < 0.995


def test_it_grows_after_a_long_one_and_for_a_signal_too_weak_for_the_warm_up():
    for n_idle, noise in (6000, 0.05), (0, 0.6):
        X, signal, y, _ = study.fine_rows(16_000, n_idle, noise, np.random.default_rng(0))
        assert sw.FunctionalRegressor().fit(X, y).score(X, signal) > 0.85


def test_it_grows_alike_in_any_chunks_and_intervals_hold_all_the_way(idle_start, tmp_path):
    X, _, y, _ = idle_start
    model = sw.FunctionalRegressor()
    for rows in np.split(np.arange(5000), [1, 999, 1000, 1001, 1002, 2999, 3000, 3001, 3300]):
        model.partial_fit(X[rows], y[rows])
        if model.n_rows_ > 2000:
            limits = model.predict_interval(X[7000:])
            assert inside(limits, y[7000:]).mean() > 0.93
            assert np.ptp(limits, axis=1).mean() < 1.5
    assert_close(model.slope(), sw.FunctionalRegressor().fit(X[:5000], y[:5000]).slope(), 1e-6)
    model.save(tmp_path / "model")
    resumed = sw.load(tmp_path / "model").partial_fit(X[5000:5100], y[5000:5100])
    assert np.mean(resumed.novelty(X[7000:]) > resumed.novelty_threshold()) < 0.05


def test_a_merge_keeps_the_finer_basis_if_its_part_shows_the_need(idle_start):
    X, signal, y, _ = idle_start
    parts = [sw.FunctionalRegressor().fit(X[rows], y[rows]) for rows in (slice(900), slice(900, 7000))]
    assert parts[0].n_basis_["curve"] == 61
    for first, second in parts, parts[::-1]:
        merged = sw.FunctionalRegressor().merge(first).merge(second)
        assert merged.n_rows_ == 7000
        assert merged.score(X[7000:], signal[7000:]) > 0.98


def test_rough_curves_alone_are_no_reason_to_grow():
    X, _, y, _ = study.fine_rows(12_000, 0, 0.3, np.random.default_rng(0))
    assert sw.FunctionalRegressor().fit(X, X.mean(1) + y[::-1]).n_basis_ == {"curve": 61}


def test_a_polynomial_stream_recovers_from_a_start_of_one_shape():
    stream, whole = averaged(study.polynomial_trial, 1).values()
    assert stream > whole - 0.01


@pytest.mark.parametrize("start", ["usual", "quiet", "shifted"])
def test_quantile_steps_recover_from_a_bad_start(start):
    figures = averaged(partial(study.start_trial, sw.Quantile(0.9), start, 50_000), 3)
    assert figures["slope error"] < 2 * figures["exact fit's"]
    assert figures["exceeded"] == pytest.approx(0.1, abs=0.015)
    assert figures["worth"] > (49_999 if start == "usual" else 35_000)


def test_steps_that_have_gone_astray_are_never_given_as_an_answer():
    X, y = days(9000)
    y[:1000] += 10
    model = feed(sw.FunctionalSGDRegressor(loss=sw.Quantile(0.5), random_state=0), X[:1000], y[:1000], 1000)
    for rows in np.split(np.arange(1000, 9000), 8):
        model.partial_fit(X[rows], y[rows])
        if model.n_rows_ > 3000:
            assert abs(model.intercept_) < 0.25
    assert "early rows" in model.summary().facts["given up"]


def test_a_fit_that_runs_out_of_rounds_says_so(monkeypatch):
    monkeypatch.setattr(iteration, "ROUNDS", 1)
    X, y = days(500)
    with pytest.raises(ValueError, match="did not converge"):
        sw.FunctionalClassifier().fit(X, y > 0)


@pytest.mark.parametrize(("n_rows", "strength"), [(40, 20), (100, 20), (100, 50), (300, 100)])
def test_effects_hold_near_separation_and_the_test_still_sees_them(n_rows, strength):
    figures = averaged(partial(study.separation_trial, sw.FunctionalClassifier, n_rows, strength), 40)
    assert figures["effect covered"] >= 0.85
    assert figures["rejects"] >= 0.7


@pytest.mark.parametrize(("level", "noise"), [(0.05, stats.expon()), (0.95, stats.lognorm(1))])
def test_a_far_quantile_of_a_skewed_response_has_its_share_beyond_it(level, noise):
    figures = averaged(partial(study.tail_trial, sw.FunctionalRegressor, level, noise, 300, "zero"), 30)
    assert figures["below"] == pytest.approx(level, abs=0.015)
    assert figures["quantile covered"] >= 0.9


def test_huber_loss_does_not_interpolate_fewer_rows_than_coefficients():
    X, y = sw.datasets.simulate(2040, random_state=0)
    huber, squared = (sw.FunctionalRegressor(loss=loss).fit(X[:40], y[:40]) for loss in ("huber", "squared"))
    assert np.std(huber.predict(X[40:]) - y[40:]) < 1.1 * np.std(squared.predict(X[40:]) - y[40:])
