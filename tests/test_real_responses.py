"""A curve as the response, on public data. references/responses.py made the peers' figures."""

import numpy as np
import pandas as pd
import slopewise as sw
from sklearn.linear_model import RidgeCV

SPM1D = [(0.7, 29.3), (30.9, 64.2), (67.6, 89.2), (94.0, 99.3)]
LMER = [0.02, 0.02, 0.01, 0.01, 0.01, 0.01, 0.05, 0.45, 0.54, 0.16, -0.16, -0.29, -0.3, -0.27, -0.23, -0.19]
LMER += [-0.16, -0.11, -0.08, -0.05, -0.03, -0.04]


def fitted(table, curve, *terms):
    Y = table.filter(like=f"{curve}_")
    grid = [float(name.rpartition("_")[2]) for name in Y]
    return sw.FunctionalResponseRegressor(terms=list(terms), response_grid=grid).fit(table, Y)


def test_speed_matters_where_spm1d_finds_that_it_does(real_data):
    steps, speed = pd.read_csv(real_data / "gait.csv"), sw.Scalar("speed", "speed")
    regions = fitted(steps.query("subject == 's0'"), "force", speed).regions()
    np.testing.assert_allclose([own[:2] for own in regions], SPM1D, atol=1)
    signs = (
        fitted(steps, "force", speed, sw.Random("subject", "subject")).band(0.95, True, term="speed").signs
    )
    assert (signs[5:25] == 1).all()
    assert (signs[42:58] == -1).all()


def test_the_effect_of_lick_rate_is_that_of_pointwise_mixed_models(real_data):
    terms = sw.Scalar("rate", "lick_rate"), sw.Random("mouse", "mouse")
    band = fitted(pd.read_csv(real_data / "photometry.csv"), "signal", *terms).band(term="rate")
    np.testing.assert_allclose(band.estimate[::2], LMER, atol=0.1)
    assert (band.signs[14:17] == 1).all()
    assert (band.signs[22:33] == -1).all()


def test_demand_is_forecast_better_than_by_a_ridge_for_each_half_hour(real_data):
    days = pd.read_csv(real_data / "adelaide.csv")
    temperature, demand = (days.filter(like=name).to_numpy() for name in ("temp_", "demand_"))
    X, Y = np.column_stack([temperature[1:], demand[:-1], pd.factorize(days.weekday)[0][1:]]), demand[1:]
    terms = [sw.Curve("temp", slice(48)), sw.Curve("before", slice(48, 96)), sw.Scalar("day", 96, True)]
    ours = sw.FunctionalResponseRegressor(terms=terms).fit(X[:-730], Y[:-730]).predict(X[-730:])
    dummies = np.column_stack([X[:, :96], np.eye(7)[X[:, 96].astype(int)]])
    ridge = RidgeCV(np.logspace(-3, 6, 28), alpha_per_target=True).fit(dummies[:-730], Y[:-730])
    assert np.mean((ours - Y[-730:]) ** 2) < np.mean((ridge.predict(dummies[-730:]) - Y[-730:]) ** 2)
