"""The transformers equal their textbook forms on an even grid, and respect an uneven one."""

import numpy as np
import pytest
import slopewise as sw
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter
from sklearn.utils.estimator_checks import parametrize_with_checks

EVEN = np.linspace(850, 1050, 41)
UNEVEN = 850 + 200 * np.linspace(0, 1, 41) ** 2


@pytest.fixture
def spectra():
    return np.random.default_rng(0).normal(size=(30, 41)).cumsum(axis=1)


@parametrize_with_checks([sw.StandardNormalVariate()])
def test_scikit_learn_accepts_the_transformer(estimator, check):
    check(estimator)


def test_snv_on_an_even_grid_is_the_textbook_formula(spectra):
    expected = (spectra - spectra.mean(axis=1, keepdims=True)) / spectra.std(axis=1, ddof=1, keepdims=True)
    assert_allclose(sw.StandardNormalVariate(EVEN).fit_transform(spectra), expected, atol=1e-12)


def test_snv_removes_offset_and_scatter_and_leaves_its_input(spectra):
    snv, before = sw.StandardNormalVariate(UNEVEN).fit(spectra), spectra.copy()
    assert_allclose(snv.transform(1e6 + 30 * spectra), snv.transform(spectra), atol=1e-9)
    assert_array_equal(spectra, before)
    assert_array_equal(snv.transform(np.full((1, 41), 0.1)), 0)


def test_snv_does_not_depend_on_where_a_curve_is_sampled_densely():
    even = np.linspace(0, 1, 2001)
    results = [
        sw.StandardNormalVariate(grid).fit_transform([np.exp(3 * grid)])[0] for grid in (even, even**2)
    ]
    assert_allclose(np.interp(even, even**2, results[1]), results[0], atol=0.01)


@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_savitzky_golay_on_an_even_grid_is_scipys_filter(spectra, derivative):
    result = sw.SavitzkyGolay(7, 3, derivative, grid=EVEN).fit_transform(spectra)
    assert_allclose(result, savgol_filter(spectra, 7, 3, deriv=derivative, delta=5), atol=1e-12)


@pytest.mark.parametrize("grid", [EVEN, EVEN[::-1], UNEVEN, UNEVEN[::-1]])
@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_savitzky_golay_differentiates_a_cubic_exactly(grid, derivative):
    cubic = np.polynomial.Polynomial([1, -2, 3, 4], domain=[850, 1050])
    result = sw.SavitzkyGolay(7, 3, derivative, grid=grid).fit_transform([cubic(grid)])
    assert_allclose(result[0], cubic.deriv(derivative)(grid), atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 10}, "odd window"),
        ({"derivative": 3}, "derivative <= degree"),
        ({"window": 7.5}, "whole numbers"),
        ({"window": 43}, "the window has 43 points, but the curves have only 41"),
        ({"grid": [1, 2]}, "the curves have 41 points"),
        ({"grid": np.ones(41)}, "strictly increasing or decreasing"),
    ],
)
def test_bad_settings_are_named(spectra, settings, message):
    with pytest.raises(ValueError, match=message):
        sw.SavitzkyGolay(**settings).fit(spectra)


def test_preprocessing_is_saved_with_a_model(spectra, tmp_path):
    steps = (sw.StandardNormalVariate(UNEVEN), sw.SavitzkyGolay(derivative=1, grid=UNEVEN))
    prepared = steps[1].fit_transform(steps[0].fit_transform(spectra))
    y = prepared[:, 20] + np.random.default_rng(1).normal(scale=0.01, size=30)
    term = sw.Curve("nir", slice(0, 41), grid=UNEVEN, preprocess=steps)
    sw.FunctionalRegressor(terms=[term]).fit(spectra, y).save(tmp_path / "model")
    expected = sw.FunctionalRegressor(grid=UNEVEN).fit(prepared, y).predict(prepared)
    assert_allclose(sw.load(tmp_path / "model").predict(spectra), expected)
