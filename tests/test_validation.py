"""A model knows its error on new data, and which rows not to trust."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
import validation as study
from estimators import CASES
from real_data import wide
from sklearn import metrics
from studies import averaged
from support import assert_close, days, feed

FIXED = {"penalty": 1e-3, "n_basis": 12}
every = pytest.mark.parametrize(
    "case", [own for own in CASES if "kernel" not in own.name], ids=lambda own: own.name
)


def left_out(make, X, y, labels, **extras):
    predictions = np.empty(len(y))
    for label in np.unique(labels):
        out = labels == label
        model = make().fit(X[~out], y[~out], **{name: own[~out] for name, own in extras.items()})
        predictions[out] = model.predict(X[out])
    return predictions


@pytest.mark.parametrize("n_rows", [100, 5000])
def test_five_groups_give_the_error_of_five_refits(n_rows):
    (X, y), groups, weights = days(n_rows), np.arange(n_rows) % 5, np.linspace(1, 3, n_rows)
    make = partial(sw.FunctionalRegressor, **FIXED)
    errors = left_out(make, X, y, groups, sample_weight=weights) - y
    found = make().fit(X, y, weights, groups).validate()
    assert found.rmse == pytest.approx(np.sqrt(np.average(errors**2, weights=weights)), 1e-8)
    assert found.bias == pytest.approx(np.average(errors, weights=weights), abs=1e-9)
    assert found.r2 == pytest.approx(metrics.r2_score(y, y + errors, sample_weight=weights))
    assert found.rpd == pytest.approx((1 - found.r2) ** -0.5)
    assert found.method == "5 folds of groups"


def test_counts_get_the_deviance_of_refits_and_pearsons_dispersion():
    (X, y), groups, rng = days(1500), np.arange(1500) % 5, np.random.default_rng(0)
    y = rng.poisson(np.exp(2 + y))
    make = partial(sw.FunctionalRegressor, loss="poisson", **FIXED)
    model = make().fit(X, y, groups=groups)
    expected = metrics.mean_poisson_deviance(y, left_out(make, X, y, groups))
    assert model.validate().deviance == pytest.approx(expected, 1e-3)
    assert model.validate().dispersion == pytest.approx(
        np.mean((y - model.predict(X)) ** 2 / model.predict(X)), 0.01
    )
    assert model.summary().facts["events"] == f"{y.sum():,} in all"


@pytest.mark.parametrize(
    ("curves", "n_samples", "n_scans", "arrangement"),
    [
        (study.peaks, 40, 1, "adjacent"),
        (study.nothing, 40, 1, "adjacent"),
        (study.smooth, 20, 3, "shuffled"),
        (study.peaks, 20, 3, "adjacent"),
        (study.peaks, 20, 3, "grouped"),
    ],
)
def test_few_rows_and_many_points_do_not_flatter_it(curves, n_samples, n_scans, arrangement):
    trial = partial(study.samples_trial, sw.FunctionalRegressor, curves, n_samples, n_scans, arrangement)
    figures = averaged(trial, 24)
    assert figures["validated"] == pytest.approx(figures["fresh"], rel=0.1)
    assert figures["covered"] > 0.91


@pytest.mark.parametrize(
    "label", ["40 rows, series of 0.5", "365 rows, series of 0.9", "6000 rows, subjects of 200"]
)
def test_dependent_rows_do_not_flatter_it(label):
    figures = averaged(dict(study.dependent(None))[f"exact, {label}"], 24, may_refuse=True)
    assert figures["validated"] == pytest.approx(figures["fresh"], rel=0.1)


@pytest.mark.parametrize("curves", [study.nothing, study.peaks])
@pytest.mark.parametrize(
    ("kind", "n_rows"), [(sw.FunctionalClassifier, 200), (sw.FunctionalSGDClassifier, 4000)]
)
def test_classes_get_the_area_and_deviance_of_fresh_data(kind, n_rows, curves):
    figures = averaged(partial(study.classes_trial, kind, curves, n_rows), 5)
    assert figures["auc"][0] == pytest.approx(figures["auc"][1], abs=0.05)
    assert figures["deviance"][0] == pytest.approx(figures["deviance"][1], rel=0.07)


@every
def test_every_model_validates_as_fresh_data_does_and_a_file_keeps_it(case, tmp_path):
    X, y = case.data(7000)
    model = case.make().fit(X[:3000], y[:3000])
    found = model.validate()
    assert found.error == pytest.approx(model.validate(X[3000:], y[3000:]).error, rel=0.12)
    model.save(tmp_path / "model")
    loaded = sw.load(tmp_path / "model")
    assert loaded.validate() == found
    before, after = (pd.DataFrame(own.diagnostics(X[3000:], y[3000:])) for own in (model, loaded))
    pd.testing.assert_frame_equal(before, after)
    assert before.outlier.mean() < 0.03
    assert "out of sample" in next(iter(loaded.summary().facts))
    if hasattr(loaded, "partial_fit"):
        assert loaded.partial_fit(X[3000:3020], y[3000:3020]).validate().error == pytest.approx(
            found.error, rel=0.05
        )


def test_a_test_set_gets_scikit_learns_figures():
    X, y = days(900)
    labels = np.array(["a", "b", "c"])[np.digitize(y, [-0.3, 0.3])]
    model = sw.FunctionalClassifier().fit(X[:400], labels[:400])
    found, chances = model.validate(X[400:], labels[400:]), model.predict_proba(X[400:])
    assert found.auc == pytest.approx(metrics.roc_auc_score(labels[400:], chances, multi_class="ovr"))
    assert found.deviance == pytest.approx(2 * metrics.log_loss(labels[400:], chances))
    assert found.accuracy == pytest.approx(model.score(X[400:], labels[400:]))
    model = sw.FunctionalRegressor(loss=sw.Quantile(0.8)).fit(X[:400], y[:400])
    expected = metrics.mean_pinball_loss(y[400:], model.predict(X[400:]), alpha=0.8)
    assert model.validate(X[400:], y[400:]).pinball == pytest.approx(expected)


def test_several_responses_are_each_judged_as_if_alone():
    X, y = days(90)
    Y = np.c_[y, np.where(np.arange(90) % 4, 3 * y[::-1], np.nan)]
    model, known = sw.FunctionalRegressor().fit(X, Y), ~np.isnan(Y[:, 1])
    alone = sw.FunctionalRegressor().fit(X[known], Y[known, 1])
    assert model.validate().rmse[1] == model.validate(response=1).rmse == pytest.approx(alone.validate().rmse)
    residuals = model.diagnostics(X, Y, training=True).residual
    np.testing.assert_array_equal(np.isnan(residuals), np.isnan(Y))
    assert_close(residuals[known, 1], alone.diagnostics(X[known], Y[known, 1], training=True).residual, 1e-6)


def test_what_cannot_be_validated_says_why():
    X, y = days(50)
    with pytest.raises(ValueError, match="at least 3 groups; the model has 2"):
        sw.FunctionalRegressor().fit(X, y, groups=y > 0).validate()
    with pytest.raises(ValueError, match="kernel steps keep no sums"):
        sw.FunctionalSGDRegressor(step=sw.KernelStep(0.4)).fit(X, y).validate()
    with pytest.raises(ValueError, match="both X and y"):
        sw.FunctionalRegressor().fit(X, y).validate(X)


def test_training_residuals_and_leverages_are_those_of_least_squares():
    (X, y), groups = days(60), np.arange(60) // 3
    make = partial(sw.FunctionalRegressor, penalty=0, n_basis=24)
    model, design = make().fit(X, y), np.c_[np.ones(60), X]
    found = model.diagnostics(X, y, training=True)
    assert_close(found.leverage, np.diag(design @ np.linalg.pinv(design)), 1e-6)
    assert_close(found.residual, y - left_out(make, X, y, np.arange(60)), 1e-6)
    assert_close(
        model.diagnostics(X, y, True, groups=groups).residual, y - left_out(make, X, y, groups), 1e-6
    )
    assert_close(model.diagnostics(X, y)["residual"], y - model.predict(X))


def test_left_out_counts_are_near_those_of_refits():
    X, y = days(60)
    y, make = (
        np.random.default_rng(0).poisson(np.exp(2 + y)),
        partial(sw.FunctionalRegressor, loss="poisson", **FIXED),
    )
    found = make().fit(X, y).diagnostics(X, y, training=True)
    assert_close(found.residual, y - left_out(make, X, y, np.arange(60)), 0.03)


@pytest.mark.parametrize("curves", [study.smooth, study.mixtures])
def test_one_wrong_response_in_forty_is_flagged(curves):
    figures = averaged(partial(study.outlier_trial, curves, True), 20)
    assert figures["first"] >= 0.9
    assert figures["others"] <= 0.02
    assert figures["fresh"] <= 0.02


@pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalPolynomialRegressor])
def test_a_wrong_sample_is_flagged_in_all_its_scans(kind):
    X, y = days(60, noise=0.1)
    y[7] += 3
    X, y = (
        X.repeat(2, 0) + np.random.default_rng(0).normal(0, 0.01, (120, 24)),
        (y + X.mean(1) ** 2).repeat(2),
    )
    assert kind().fit(X, y).diagnostics(X, y, training=True).outlier[14:16].all()


@pytest.mark.parametrize("size", [1, 37, 3000])
def test_a_ripple_that_the_basis_cannot_hold_is_novel_outside_it(size, tmp_path):
    X, y = sw.datasets.simulate(3200, random_state=0)
    X += np.random.default_rng(0).normal(0, 0.01, X.shape)
    model = feed(sw.FunctionalRegressor(), X[:3000], y[:3000], size)
    model.save(tmp_path / "model")
    rippled = X[3000:] + 0.03 * (-1) ** np.arange(200)
    for own in model, sw.load(tmp_path / "model").partial_fit(X[:5], y[:5]):
        clean, found = own.diagnostics(X[3000:], y[3000:]), own.diagnostics(rippled, y[3000:])
        assert clean.novel.mean() <= 0.02
        assert clean.novelty_outside.mean() == pytest.approx(1, abs=0.1)
        assert found.novel.all()
        assert np.median(found.novelty / clean.novelty) < 1.2
    whole = sw.FunctionalRegressor().fit(X[:3000], y[:3000]).diagnostics(rippled, y[3000:])
    assert_close(model.diagnostics(rippled, y[3000:]).novelty_outside, whole.novelty_outside)


@pytest.mark.parametrize("preprocess", [(), "snv", "auto"])
def test_another_instruments_spectra_are_all_novel(real_data, preprocess):
    (table, X, grid), other = wide(real_data, "corn", "m5"), wide(real_data, "corn", "mp5")[1]
    model = sw.FunctionalRegressor(grid, preprocess=preprocess).fit(X[::2], table.oil[::2])
    assert model.diagnostics(other, table.oil).novel.all()
    assert model.diagnostics(X[1::2], table.oil[1::2]).novel.mean() <= 0.1
