"""Curves of a few noisy readings each are predicted about as well as if their law were known."""

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from sklearn.model_selection import KFold, cross_val_predict
from sparse_curves import sample
from studies import inside
from support import feed


@pytest.mark.parametrize(("n_rows", "fewest", "most"), [(500, 3, 8), (500, 1, 2), (500, 1, 1), (4500, 3, 8)])
def test_predictions_are_near_the_best_and_intervals_cover(n_rows, fewest, most):
    grid, X, y, _, best = sample("rough", n_rows, np.random.default_rng(0), fewest, most)
    model = feed(sw.FunctionalRegressor(grid), X[:n_rows], y[:n_rows], 1700)
    new, observed = X[n_rows:], y[n_rows:]
    assert model.n_rows_ == n_rows
    assert np.mean((model.predict(new) - observed) ** 2) < 1.07 * np.mean((best - observed) ** 2)
    assert inside(model.predict_interval(new), observed).mean() > 0.93


def visits(n_subjects, rng):
    ids = np.repeat(np.arange(n_subjects), rng.integers(1, 9, n_subjects))
    level, trend = rng.standard_normal((2, n_subjects))
    times = rng.uniform(0, 10, len(ids))
    values = level[ids] + trend[ids] * times / 10 + rng.normal(0, 0.3, len(ids))
    return pd.DataFrame(
        {
            "id": ids,
            "time": times,
            "value": values,
            "y": (level + trend + rng.normal(0, 0.2, n_subjects))[ids],
        }
    )


@pytest.mark.parametrize("digits", [1, 12])
def test_a_long_table_keeps_every_reading_where_it_was(digits):
    table = visits(400, np.random.default_rng(0)).round({"time": digits}).drop_duplicates(["id", "time"])
    found = sw.curves_from_long(table, "id", "time", "value", response="y")
    rows, points = np.nonzero(~np.isnan(found.X))
    table = table.sort_values(["id", "time"])
    assert np.array_equal(rows, table.id)
    assert np.array_equal(found.X[rows, points], table.value)
    assert abs(found.grid[points] - table.time).max() < (1e-12 if digits == 1 else 0.03)
    model = sw.FunctionalRegressor(terms=found.terms).fit(found.X, found.y)
    new = sw.curves_from_long(
        visits(400, np.random.default_rng(1)), "id", "time", "value", response="y", grid=found.grid
    )
    assert model.score(new.X, new.y) > 0.8


def test_readings_outside_the_domain_fill_no_gap():
    grid, X, y, *_ = sample("rough", 400, np.random.default_rng(0), 8, 12)
    has_early = ~np.isnan(X[:, :25]).all(1)
    X, y, changed = X[has_early], y[has_early], X[has_early] + 3 * (grid > 0.5) * y[has_early, None]
    first, second = (sw.FunctionalRegressor(grid, domain=(0, 0.5)).fit(own, y) for own in (X, changed))
    assert np.allclose(first.predict(X), second.predict(changed), atol=1e-6)


def test_early_bilirubin_ranks_lifetimes_better_than_its_first_reading(real_data):
    visits = pd.read_csv(real_data / "pbc_visits.csv").query("followed > 730 and day <= 730")
    found = sw.curves_from_long(visits, "id", "day", "bilirubin", response=["followed", "died"])
    model = sw.FunctionalCoxRegressor(terms=found.terms)
    risks = cross_val_predict(model, found.X, found.y, cv=KFold(5, shuffle=True, random_state=0))
    scorer = sw.FunctionalCoxRegressor(terms=[sw.Scalar("z", 0)])
    ours, first = (scorer.fit(own, found.y).score(own, found.y) for own in (risks[:, None], found.X[:, :1]))
    assert ours > first
