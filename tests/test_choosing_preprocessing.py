"""``preprocess="auto"`` chooses well and keeps to its choice; and terms' settings can be searched."""

import numpy as np
import pytest
import slopewise as sw
import validation as study
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from support import assert_close, feed

KINDS = [sw.FunctionalRegressor, sw.FunctionalSGDRegressor, sw.FunctionalPolynomialRegressor]
SHAPE = 8 * np.sin(9 * sw.datasets.GRID[::4])


def spectra(n_rows, scatter, seed=0):
    """With scatter, each has a gain of its own. Without it, the gain tells of the response."""
    rng = np.random.default_rng(seed)
    amounts, gains = rng.gamma(4, 0.25, (n_rows, len(study.BANDS))), rng.uniform(0.6, 1.6, n_rows)
    X = gains[:, None] * (amounts @ study.BANDS[:, ::4] + SHAPE) + rng.normal(0, 0.003, (n_rows, 50))
    return X, (amounts[:, 0] if scatter else gains) + rng.normal(0, 0.01, n_rows)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scatter", [False, True])
def test_it_corrects_for_scatter_only_where_that_helps_and_says_so(kind, scatter, tmp_path):
    X, y = spectra(400, scatter)
    model = kind(preprocess="auto").fit(X[:80], y[:80])
    (steps,) = model.preprocess_.values()
    assert bool(steps) == scatter
    assert model.summary().facts["preprocessing"].endswith("(chosen by cross-validation)")
    assert model.summary().facts["preprocessing"].startswith(steps[0].title if scatter else "none")
    assert_close(kind(preprocess=steps).fit(X[:80], y[:80]).predict(X), model.predict(X))
    rival = kind(preprocess="none" if scatter else "snv").fit(X[:80], y[:80])
    assert model.validate(X[80:], y[80:]).rmse < 0.7 * rival.validate(X[80:], y[80:]).rmse
    model.save(tmp_path / "model", keep_rows=True)
    np.testing.assert_array_equal(sw.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_gain_that_is_half_scatter_is_half_corrected():
    X, y = spectra(100, True)
    roots = np.sqrt(X.std(1, ddof=1, keepdims=True))
    halved = (X - X.mean(1, keepdims=True)) / roots
    assert_close(sw.StandardNormalVariate(power=0.5).fit_transform(X), halved)
    model = sw.FunctionalRegressor(preprocess="auto").fit(X, halved[:, 9] + y[::-1] / 100)
    assert "at power 0.5" in model.summary().facts["preprocessing"]


def test_a_classifier_chooses_too():
    (X, y), rng = spectra(400, True), np.random.default_rng(1)
    X, labels = X * rng.lognormal(0, 1, (400, 1)), y + rng.logistic(0, 0.2, 400) > 1
    assert sw.FunctionalClassifier(preprocess="auto").fit(X, labels).preprocess_["curve"]


@pytest.mark.parametrize("n_rows", [300, 1300])
def test_chunks_questions_files_and_merges_do_not_change_the_choice(n_rows, tmp_path):
    X, y = spectra(n_rows, True)
    whole = sw.FunctionalRegressor(preprocess="auto").partial_fit(X, y).predict(X)
    model = feed(sw.FunctionalRegressor(preprocess="auto"), X[:40], y[:40], 1)
    model.summary(), model.save(tmp_path / "model", keep_rows=True)
    for own in model, sw.load(tmp_path / "model"):
        assert_close(feed(own, X[40:], y[40:], 111).predict(X), whole, 1e-7)
    parts = [
        sw.FunctionalRegressor(preprocess="auto").partial_fit(X[own], y[own])
        for own in (slice(200), slice(200, None))
    ]
    assert_close(parts[0].merge(parts[1]).predict(X), whole, 1e-7 if n_rows < 1000 else 0.01)


def test_a_file_without_rows_keeps_the_choice(tmp_path):
    X, y = spectra(100, True)
    model = sw.FunctionalRegressor(preprocess="auto").partial_fit(X, y)
    model.save(tmp_path / "model")
    loaded = sw.load(tmp_path / "model").partial_fit(*spectra(300, False))
    assert loaded.summary().facts["preprocessing"] == model.summary().facts["preprocessing"]


def test_models_that_chose_differently_do_not_merge():
    first, second = (
        sw.FunctionalRegressor(preprocess="auto").fit(*spectra(80, own)) for own in (False, True)
    )
    with pytest.raises(ValueError, match="differs in its preprocess"):
        first.merge(second)


def test_each_curve_has_its_own_choice_before_its_derivative():
    (first, y), (second, more) = spectra(120, True), spectra(120, False, seed=1)
    steps = ["auto", sw.SavitzkyGolay(5, derivative=1)]
    terms = [
        sw.Curve("a", slice(50), preprocess=steps),
        sw.Curve("b", slice(50, 100)),
        sw.Scalar("site", 100, True),
    ]
    model = sw.FunctionalRegressor(terms=terms, preprocess="auto").fit(np.c_[first, second, y > 9], y + more)
    assert [len(own) for own in model.preprocess_.values()] == [2, 0]


def test_bad_input_leaves_an_undecided_model_as_it_was():
    X, y = spectra(60, True)
    model = sw.FunctionalRegressor(preprocess="auto").partial_fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="curve 3 "):
        model.partial_fit(np.where(np.arange(60)[:, None] == 3, np.nan, X), y)
    np.testing.assert_array_equal(model.predict(X), before)
    with pytest.raises(ValueError, match="preprocess must be"):
        sw.FunctionalRegressor(preprocess="best").fit(X, y)
    with pytest.raises(ValueError, match="KernelStep cannot be cross-validated"):
        sw.FunctionalSGDRegressor(preprocess="auto", step=sw.KernelStep(0.4)).fit(X, y)


def test_scatter_correction_is_a_regression_on_the_mean_curve():
    X, y = spectra(40, True)
    gains, offsets = np.polyfit(X.mean(0), X.T, 1)
    corrected = (X - offsets[:, None]) / gains[:, None]
    assert_close(sw.MultiplicativeScatterCorrection().fit_transform(X), corrected)
    inside = sw.FunctionalRegressor(preprocess="msc").fit(X, y).predict(X)
    assert_close(inside, sw.FunctionalRegressor().fit(corrected, y).predict(corrected), 1e-6)


@pytest.mark.parametrize("preprocess", ["snv", "msc", "auto", sw.SavitzkyGolay(7, derivative=1)], ids=str)
def test_readings_outside_the_domain_never_reach_the_preprocessing(preprocess):
    (X, y), grid = spectra(70, True), np.arange(50.0)
    noisy = np.where(grid < 5, np.random.default_rng(0).normal(0, 9, X.shape), X)
    cropped = sw.FunctionalRegressor(grid, domain=(4.5, 49.5), preprocess=preprocess).fit(noisy, y)
    clean = sw.FunctionalRegressor(grid[5:], preprocess=preprocess).fit(X[:, 5:], y)
    assert_close(cropped.predict(noisy), clean.predict(X[:, 5:]), 1e-6)


def test_a_search_reaches_a_terms_settings_and_leaves_the_terms_alone():
    X, y = spectra(90, True)
    terms = [sw.Curve("nir", slice(None))]
    model = sw.FunctionalRegressor(terms=terms)
    search = GridSearchCV(model, {"nir__preprocess": [(), "snv"], "nir__periodic": [False]}, cv=3).fit(X, y)
    assert (
        search.best_params_["nir__preprocess"]
        == search.best_estimator_.get_params()["nir__preprocess"]
        == "snv"
    )
    assert clone(model).set_params(nir__gaps="zero").terms[0].gaps == "zero"
    assert (model.terms is terms, terms[0].preprocess, terms[0].gaps) == (True, (), "auto")
    with pytest.raises(ValueError, match="Invalid parameter"):
        model.set_params(nir__colour="red")
