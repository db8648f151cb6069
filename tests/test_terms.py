import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import slopewise as sw
import statsmodels.formula.api as smf
from support import DAILY, HOURS, assert_close, covered, days, feed

both = pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])
DEPTHS = np.array([0, 1, 2, 4, 8, 16, 20.0])
TERMS = [
    sw.Curve("ozone", slice("o0", "o23"), HOURS, periodic=True),
    sw.Curve("soil", [f"s{i}" for i in range(7)], DEPTHS),
    sw.Scalar("age", "age"),
    sw.Scalar("site", "site"),
]


@pytest.fixture(scope="module")
def survey():
    rng, (X, y) = np.random.default_rng(1), days(3000)
    table = pd.DataFrame(np.c_[X, rng.standard_normal((3000, 7))])
    table.columns = [f"o{i}" for i in range(24)] + [f"s{i}" for i in range(7)]
    table["age"], table["site"] = rng.normal(40, 10, 3000), rng.choice(["north", "east", "west"], 3000)
    return table, y + 0.02 * table["age"].to_numpy() + 0.5 * (table["site"] == "west").to_numpy()


@both
def test_each_term_gets_its_own_slope_and_penalty(kind, survey):
    model = kind(terms=TERMS, random_state=0).fit(*survey)
    assert covered(model.band(simultaneous=True, term="ozone"), DAILY) == 1
    assert model.test("ozone").p_value < 1e-6 < 0.05 < model.test("soil").p_value
    spent = {row["term"]: row["degrees of freedom"] for row in model.summary().terms}
    assert spent["soil"] < 1.5 < 3 < spent["ozone"]
    assert model.band(term="site").grid.tolist() == ["site=north", "site=west"]
    assert covered(model.band(simultaneous=True, term="site"), [0, 0.5]) == 1
    assert covered(model.effect(term="age"), 0.02) == 1
    with pytest.raises(ValueError, match="term must be one of.*ozone"):
        model.slope()


def test_covariates_agree_with_statsmodels(survey):
    table, y = survey
    model = sw.FunctionalRegressor(terms=[sw.Scalar("all", ["age", "site"])]).fit(table, y)
    peer = smf.ols("y ~ age + site", table.assign(y=y)).fit(cov_type="HC3")
    names = ["age", "site[T.north]", "site[T.west]"]
    assert_close(model.slope(), peer.params[names])
    assert_close(model.predict(table), peer.fittedvalues)
    np.testing.assert_allclose(model.band().upper - model.slope(), 1.98 * peer.bse[names], rtol=0.25)


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda t: t.astype({"site": "category"})]
)
def test_frames_and_arrays_agree(convert, survey):
    table, y = survey
    by_index = [sw.Curve("ozone", range(24), HOURS, periodic=True), sw.Curve("soil", slice(24, 31), DEPTHS)]
    by_index += [sw.Scalar("age", -2), sw.Scalar("site", 32)]
    expected = sw.FunctionalRegressor(terms=by_index).fit(table.to_numpy(), y).predict(table.to_numpy())
    model = sw.FunctionalRegressor(terms=TERMS).fit(convert(table), y)
    assert_close(model.predict(convert(table)), expected)
    assert_close(model.predict(convert(table.assign(extra="unused").iloc[:, ::-1])), expected)


@both
def test_levels_may_arrive_late(kind, survey):
    table, y = survey
    order = np.argsort(table["site"].map({"west": 0, "north": 1, "east": 2}).to_numpy(), kind="stable")
    model = feed(kind(terms=TERMS, random_state=0), table.iloc[order], y[order], 400)
    assert_close(model.predict(table), sw.FunctionalRegressor(terms=TERMS).fit(table, y).predict(table), 1e-8)
    assert covered(model.band(simultaneous=True, term="site"), [0, 0.5]) == 1
    with pytest.raises(ValueError, match="'site' is 'south', a level that the model has not seen, in row 0"):
        model.predict(table.assign(site="south"))


def test_parts_with_different_levels_merge(survey):
    table, y = survey
    first, *others = (
        sw.FunctionalRegressor(terms=TERMS).fit(own, y[own.index]) for _, own in table.groupby("site")
    )
    merged = first.merge(others[1]).merge(others[0])
    assert_close(
        merged.predict(table), sw.FunctionalRegressor(terms=TERMS).fit(table, y).predict(table), 1e-8
    )


@both
def test_collinear_terms_predict_well_and_claim_no_interval(kind):
    X, y = days(2000)
    age = np.random.default_rng(1).standard_normal(2000)
    table = np.c_[X, X, age, 2 * age + 1]
    terms = [
        sw.Curve("a", slice(24)),
        sw.Curve("b", slice(24, 48)),
        sw.Scalar("age", 48),
        sw.Scalar("twin", 49),
    ]
    model = kind(terms=terms).fit(table, y + age)
    assert np.std(model.predict(table) - X @ DAILY - age) < 0.04
    for name in "twin", "age", "a", "b":
        with pytest.raises(ValueError, match="collinear"):
            model.band(term=name)
    assert "collinear" in str(model.summary())


def test_a_level_seen_once_or_in_one_class_gets_a_wide_interval():
    X, y = days(2000)
    terms = [sw.Curve("x", slice(24)), sw.Scalar("rare", 24, categorical=True)]
    once = sw.FunctionalRegressor(terms=terms).fit(np.c_[X, np.arange(2000) == 900], y).effect(term="rare")
    assert once.upper - once.estimate == pytest.approx(1.96 * 0.3, rel=0.15)
    rare = (y > 0) & (np.arange(2000) % 100 == 0)
    separated = sw.FunctionalClassifier(terms=terms).fit(np.c_[X, rare], y > 0).effect(term="rare")
    assert separated.lower < 2


def test_a_periodic_slope_wraps_and_has_no_favoured_hour():
    X, y = days(400)
    terms = [sw.Curve("day", slice(24), HOURS, periodic=True)]
    model, turned = (sw.FunctionalRegressor(terms=terms).fit(np.roll(X, lag, 1), y) for lag in (0, 7))
    assert_close(np.roll(model.slope(), 7), turned.slope(), 1e-7)
    assert_close(model.slope(at=[-1, 24, 47.5]), model.slope(at=[23, 0, -0.5]))
    assert model.effect(22, 2).estimate == pytest.approx(
        model.effect(22, 24).estimate + model.effect(0, 2).estimate
    )


@pytest.mark.parametrize("periodic", [False, True])
def test_gaps_are_interpolated_along_the_grid(periodic):
    rng, (X, y), grid = np.random.default_rng(0), days(700), HOURS**1.5
    holed = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    period = 120 if periodic else None
    whole = np.array([np.interp(grid, grid[row == row], row[row == row], period=period) for row in holed])
    model = sw.FunctionalRegressor(
        terms=[sw.Curve("x", slice(24), grid, (0, 120), periodic, gaps="interpolate")]
    )
    assert_close(model.fit(holed, y).predict(holed), model.fit(whole, y).predict(whole))


@pytest.mark.parametrize("grid", [[3.0], [0, 1], [0, 1, 5], [0, 1, 2, 4], np.geomspace(1e-6, 1, 30)])
def test_prediction_is_the_integral_of_curve_times_slope(grid):
    rng, grid = np.random.default_rng(0), np.array(grid, float)
    X = rng.standard_normal((200, len(grid)))
    model = sw.FunctionalRegressor(grid, domain=(0, 6)).fit(X, X[:, -1] + 0.1 * rng.standard_normal(200))
    cells = np.diff(np.r_[0, (grid[1:] + grid[:-1]) / 2, 6])
    assert_close(model.predict(X), model.intercept_ + X @ (cells * model.slope()))
    assert np.std(model.predict(X) - X[:, -1]) < 0.05
    assert model.effect().estimate == pytest.approx(np.diff(model.predict([X[0], X[0] + 1]))[0])


def test_a_narrow_domain_leaves_out_the_points_beyond_it():
    X, y = days(300)
    inner = sw.FunctionalRegressor(HOURS[6:18]).fit(X[:, 6:18], y)
    model = sw.FunctionalRegressor(HOURS, domain=(5.5, 17.5)).fit(X, y)
    assert_close(model.slope(), np.pad(inner.slope(), 6))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"grid": HOURS[:5]}, "5 positions but the curves have 33"),
        ({"terms": [sw.Curve("x", slice(3), [0, 2, 1])]}, "strictly"),
        ({"terms": [sw.Curve("x", slice(3), domain=(5, 6))]}, "misses the grid"),
        ({"terms": [sw.Scalar("x", "agee")]}, "no column 'agee'; the closest are .'age'"),
        ({"terms": [sw.Scalar("x", 40)]}, "column 40, but X has 33"),
        ({"terms": [sw.Curve("x", slice(0))]}, "no columns"),
        ({"terms": [sw.Curve("x", slice(30, 33))]}, "'site'"),
        ({"terms": [sw.Scalar("x", 1), sw.Scalar("x", 2)]}, "name of its own"),
        ({"terms": TERMS, "grid": HOURS}, "its own grid"),
        ({"terms": TERMS, "penalty": {"age": 1}}, "penalty names 'age'"),
    ],
)
def test_a_bad_term_is_named(parameters, message, survey):
    with pytest.raises(ValueError, match=message):
        sw.FunctionalRegressor(**parameters).fit(*survey)


@pytest.mark.parametrize("column", ["age", "site"])
@pytest.mark.parametrize("convert", [pd.DataFrame.convert_dtypes, pl.from_pandas])
def test_a_missing_covariate_is_named(column, convert, survey):
    table = survey[0].copy()
    table.loc[1717, column] = None
    with pytest.raises(ValueError, match=f"'{column}' is (NaN|missing) in row 1717"):
        sw.FunctionalRegressor(terms=TERMS).fit(convert(table), survey[1])
