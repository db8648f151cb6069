"""Regions, contrasts, covariances and effects agree with each other, and the summary tells them."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from scipy import stats
from studies import averaged, holds
from support import DAILY, HOURS, assert_close, days

TERMS = [sw.Curve("day", slice(24), HOURS), sw.Scalar("age", 24)]


def steps(slope, n_rows=4000, **curve):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, len(slope)))
    terms = [sw.Curve("day", slice(None), **{"grid": HOURS} | curve)]
    return sw.FunctionalRegressor(terms=terms).fit(X, X @ slope + rng.standard_normal(n_rows))


def test_regions_are_the_stretches_that_matter_with_their_effects():
    model = steps(1.0 * np.isin(HOURS, [3, 4, 5]) - np.isin(HOURS, [6, 7, 20]))
    regions = model.regions()
    assert [own[:2] for own in regions] == [(2.5, 5.5), (5.5, 7.5), (19.5, 20.5)]
    for (start, stop, effect), truth in zip(regions, [3, -2, -1], strict=True):
        assert effect == model.effect(start, stop)
        assert holds(effect, truth)
    assert [(row["from"], row["to"]) for row in model.summary().regions] == [own[:2] for own in regions]


def test_a_zero_slope_seldom_has_a_region():
    def trial(rng):
        X, y = rng.standard_normal((1000, 24)), rng.standard_normal(1000)
        return {"found": bool(sw.FunctionalRegressor().fit(X, y).regions())}

    assert averaged(trial, 100)["found"] <= 0.08


def test_regions_wrap_around_midnight_stop_at_holes_and_follow_a_falling_grid():
    night = 1.0 * np.isin(HOURS, [22, 23, 0, 1])
    ((start, stop, effect),) = steps(night, periodic=True).regions()
    assert (start, stop) == (21.5, 1.5)
    assert holds(effect, 4)
    assert [own[:2] for own in steps(night, grid=HOURS[::-1]).regions()] == [(-0.5, 1.5), (21.5, 23.5)]
    apart = steps(1.0 * np.isin(HOURS, [10, 11, 12, 13]), grid=HOURS + 100 * (HOURS >= 12))
    assert [own[:2] for own in apart.regions()] == [(9.5, 11.5), (111.5, 113.5)]


def test_whole_readings_have_the_effect_that_predictions_show():
    (X, y), grid = days(500), np.cumsum(1 + HOURS / 10)
    model, raised = sw.FunctionalRegressor(grid).fit(X, y), np.isin(HOURS, [0, 1, 7])
    effect = model.effect(at=grid[raised])
    assert effect.estimate == pytest.approx(np.diff(model.predict([X[0], X[0] + raised])).item())
    assert_close(np.ravel(model.contrast(X[:1] + raised, X[:1])), effect)
    assert_close(model.effect(at=grid), model.effect())
    with pytest.raises(ValueError, match="no reading is at 1.5; the nearest is at 1$"):
        model.effect(at=1.5)
    with pytest.raises(ValueError, match="not both"):
        model.effect(1, 2, at=1)


def test_contrasts_cover_row_by_row_and_take_one_row_for_all():
    new = days(30, seed=99)[0]

    def trial(rng):
        found = sw.FunctionalRegressor().fit(*days(200, rng)).contrast(new, new[:1], 0.9)
        assert found.lower[0] == found.estimate[0] == found.upper[0] == 0
        return {"covered": holds(found, (new - new[0]) @ DAILY)[1:].mean()}

    assert 0.88 < averaged(trial, 40)["covered"] < 0.97
    with pytest.raises(ValueError, match="X1 has 3 rows and X0 has 2"):
        sw.FunctionalRegressor().fit(*days(50)).contrast(new[:3], new[:2])


def test_a_classes_contrast_is_in_log_odds():
    X, y = days(600)
    model = sw.FunctionalClassifier().fit(X, np.digitize(y, [-0.3, 0.3]))
    expected = (model.decision_function(X[:5]) - model.decision_function(X[5:10]))[:, 2]
    assert_close(model.contrast(X[:5], X[5:10], response=2).estimate, expected)


def test_the_covariance_is_that_of_least_squares_and_of_the_band():
    X, y = days(20_000)
    model = sw.FunctionalRegressor(HOURS, penalty=0).fit(X, y)
    covariance, band = model.covariance(), model.band()
    expected = 0.09 * np.linalg.inv(np.cov(X.T)) / len(X)
    assert np.trace(covariance) == pytest.approx(np.trace(expected), rel=0.1)
    assert_close(2 * stats.t.ppf(0.975, 78) * np.sqrt(covariance.diagonal()), band.upper - band.lower, 1e-3)
    assert_close(model.covariance(at=[3, 9]), covariance[np.ix_([3, 9], [3, 9])])


def test_a_covariates_interval_is_centred_holds_and_agrees_with_its_test():
    def trial(rng):
        X, y = days(80, rng)
        age = X[:, 5] - X[:, 17] + rng.standard_normal(80)
        model = sw.FunctionalRegressor(terms=TERMS).fit(np.c_[X, age], y)
        effect, p_value = model.effect(term="age"), model.test("age").p_value
        assert effect.lower + effect.upper == pytest.approx(2 * effect.estimate)
        assert min(abs(np.array(model.effect(term="age", level=1 - p_value)[1:]))) < 1e-8
        return {"covered": holds(effect, 0)}

    assert averaged(trial, 100)["covered"] >= 0.92


@pytest.mark.parametrize("slope", sw.datasets.SLOPES)
def test_an_estimate_keeps_off_the_edges_of_its_band(slope):
    for seed in range(5):
        _, estimate, lower, upper = (
            sw.FunctionalRegressor().fit(*sw.datasets.simulate(300, slope, 0.5, seed)).band()
        )
        assert abs((estimate - lower) / (upper - lower) - 0.5).max() < 0.36


def test_the_summary_gives_ratios_counts_and_one_line_to_a_nuisance():
    X, y = days(1200)
    table = pd.DataFrame(np.c_[X, X[:, 0] > 0, np.arange(1200) % 12])
    terms = [*TERMS, sw.Scalar("month", 25, categorical=True)]
    summary = sw.FunctionalClassifier(terms=terms).fit(table, np.where(y > 0.5, "ill", "well")).summary()
    age, text = summary.covariates[0], str(summary)
    assert [age["odds ratio"], age["ratio, upper"]] == pytest.approx(
        np.exp([age["estimate"], age["upper 95%"]])
    )
    assert summary.facts["rows by class"] == f"ill: {sum(y > 0.5)}; well: {sum(y <= 0.5):,}"
    assert list(summary.facts)[:2] == ["deviance out of sample", "AUC out of sample"]
    assert len(summary.covariates) == 12
    assert "month=" not in text


@pytest.mark.parametrize(
    ("slope", "words"),
    [("level", "raising the whole curve by one adds"), ("tilt", "higher from .* and lower from")],
)
def test_the_summary_names_a_broad_effect_that_the_band_cannot_show(slope, words):
    X, y = sw.datasets.simulate(150, "zero", 1, random_state=1)
    y += X.mean(1) / 2 if slope == "level" else (X[:, :100].mean(1) - X[:, 100:].mean(1)) / 2
    model = sw.FunctionalRegressor(sw.datasets.GRID, domain=(0, 1)).fit(X, y)
    assert not model.regions()
    (note,) = model.summary().notes
    assert re.search(words, note)


def test_the_plot_has_the_datas_names_its_mean_curve_and_a_legend_that_covers_nothing():
    X, y = days(400)
    ax = sw.FunctionalRegressor(terms=TERMS[:1]).fit(X, pd.Series(y, name="ozone")).plot()
    below = ax.figure.axes[1]
    ax.figure.draw_without_rendering()
    assert ax.get_title() == "day → ozone"
    assert ax.get_legend().get_window_extent().y0 >= ax.get_window_extent().y1 - 1
    assert_close(below.lines[0].get_ydata(), X.mean(0), 1e-6)
    assert below.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        (X.mean(0) + X.std(0)).max()
    )
    plt.close("all")
