"""Gamma loss is the generalised linear model's, and its intervals do not rest on the gamma law."""

import numpy as np
import pytest
import slopewise as sw
import statsmodels.api as sm
from studies import inside
from support import DAILY, HOURS, assert_close, covered, days, feed


@pytest.mark.parametrize("shape", [0.3, 20])
def test_without_a_penalty_it_is_statsmodels(shape):
    (X, signal), rng = days(600, noise=0), np.random.default_rng(1)
    y, weights = 1e-6 * np.exp(signal) * rng.gamma(shape, 1 / shape, 600), rng.uniform(0.5, 2, 600)
    model = sw.FunctionalRegressor(HOURS, loss="gamma", penalty=0).fit(X, y, weights)
    family = sm.families.Gamma(sm.families.links.Log())
    peer = sm.GLM(y, sm.add_constant(X), family, var_weights=weights).fit(method="newton", tol=1e-12)
    assert_close(model.slope(), peer.params[1:], 1e-6)
    assert_close(model.predict(X), peer.fittedvalues, 1e-6)


@pytest.mark.parametrize("law", ["gamma", "lognormal"])
def test_one_pass_has_bands_and_intervals_that_hold(law):
    (X, signal), rng = days(9000, noise=0), np.random.default_rng(1)
    y = np.exp(signal) * (rng.gamma(0.8, 1 / 0.8, 9000) if law == "gamma" else rng.lognormal(-0.5, 1, 9000))
    model = feed(sw.FunctionalSGDRegressor(HOURS, loss="gamma"), X[:5000], y[:5000], 400)
    assert covered(model.band(), DAILY) > 0.75
    assert 0.935 < inside(model.predict_interval(X[5000:]), y[5000:]).mean() < 0.965
    assert model.diagnostics(X[5000:], y[5000:]).outlier.mean() < 0.02


def test_a_zero_is_refused():
    X, y = days(50)
    with pytest.raises(ValueError, match=r"y is 0\.0 in row 3; gamma loss needs positive"):
        sw.FunctionalRegressor(loss="gamma").fit(X, np.exp(y) * (np.arange(50) != 3))
