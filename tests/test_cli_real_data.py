"""The documented commands work on published files as they are."""

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from numpy.testing import assert_allclose
from test_cli import predictions, run

BEIJING = "--response PM2.5 --curve O3 --curve WSPM --by year,month,day,station --along hour"


@pytest.fixture(autouse=True)
def _data(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(real_data)


def test_tecator_gives_the_librarys_answers():
    run("fit data/tecator.csv --response fat --curve absorbance --output fat.slopewise")
    table = pd.read_csv("data/tecator.csv")
    X = table.filter(like="absorbance")
    grid = [float(name.removeprefix("absorbance_")) for name in X]
    model = sw.FunctionalRegressor(grid=grid).fit(X, table.fat)
    expected = np.column_stack([model.predict(X), model.predict_interval(X)])
    assert_allclose(predictions("fat.slopewise data/tecator.csv").iloc[:, :3], expected, atol=1e-5)


def test_bikeshare_days_come_in_calendar_order():
    run("fit data/bikeshare_hourly.csv --response cnt --total --curve temp --by dteday --along hr --output m")
    days = pd.to_datetime(predictions("m data/bikeshare_hourly.csv").dteday, format="%m/%d/%y")
    assert list(days) == list(pd.date_range("2011-01-01", "2012-12-31"))


def test_beijing_bands_cover_a_planted_slope_in_any_order_of_the_files(real_data):
    files = sorted((real_data / "beijing").glob("*.csv"))
    hourly = pd.concat(map(pd.read_csv, files), ignore_index=True)
    keys = ["year", "month", "day", "station"]
    days = sw.curves_from_long(hourly, keys, "hour", ["O3", "WSPM"], response="PM2.5")
    usable = ~np.isnan(days.y) & (np.isnan(days.X).reshape(-1, 2, 24).sum(axis=2) < 24).all(axis=1)
    X, y = days.X[usable], days.y[usable]
    stations = days.keys["station"].to_numpy()[usable]
    model = sw.FunctionalRegressor(terms=days.terms, dependence="both").fit(X, y, groups=stations)

    shuffled = " ".join(f"data/beijing/{file.name}" for file in np.random.default_rng(0).permutation(files))
    assert f"Used {len(y):,} of 17,532 curves" in run(f"fit {shuffled} {BEIJING} --output m").stdout
    for term in ("O3", "WSPM"):
        assert_allclose(sw.load("m").band(term=term).upper, model.band(term=term).upper, rtol=1e-6)

    # The command equals the library, so the library can stand in for it over many replications. Shifting the
    # residuals by whole days keeps their correlation in time and between stations.
    residuals = np.full(len(usable), np.nan)
    residuals[usable] = y - model.predict(X)
    filled = pd.DataFrame(X.reshape(-1, 24)).interpolate(axis=1, limit_direction="both").to_numpy()
    slopes = {"O3": 0.05 * np.sin(np.pi * days.grid / 12), "WSPM": -2 * np.exp(-((days.grid - 14) ** 2) / 18)}
    signal = filled.reshape(-1, 48) @ np.concatenate(list(slopes.values()))
    covered = []
    for shift in range(37, 1461, 73):
        planted = signal + np.roll(residuals, 12 * shift)[usable]
        known = ~np.isnan(planted)
        model.fit(X[known], planted[known], groups=stations[known])
        for term, slope in slopes.items():
            band = model.band(term=term, simultaneous=False)
            covered.append((band.lower <= slope) & (slope <= band.upper))
    assert np.mean(covered) >= 0.9
