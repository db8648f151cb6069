import numpy as np
import pytest
import slopewise as sw
from accuracy import folds, pls, ridge, rmse
from real_data import beijing, filled, wide
from sklearn.model_selection import cross_val_predict
from support import DAILY, HOURS, covered


@pytest.mark.parametrize(
    ("name", "curve", "response"),
    [("tecator", "absorbance", "fat"), ("gasoline", "nir", "octane"), ("dti", "cca", "pasat")],
)
def test_defaults_match_tuned_ridge_and_pls(real_data, name, curve, response):
    table, X, grid = wide(real_data, name, curve)
    kept = table[response].notna() & ~table.duplicated()
    X, y = filled(X[kept]), table[response][kept].to_numpy()
    splits = [folds(len(y), table["subject"][kept] if name == "dti" else None)]
    ours, *peers = (rmse(model, X, y, splits) for model in (sw.FunctionalRegressor(grid), ridge(), pls()))
    assert ours <= 1.05 * min(peers)


def test_repeated_spectra_do_not_fool_the_penalty(real_data):
    table, X, grid = wide(real_data, "gasoline", "nir")
    plain = folds(len(X))
    repeated = [(np.r_[train, train[::5]], test) for train, test in plain]
    errors = [
        rmse(sw.FunctionalRegressor(grid), X, table["octane"].to_numpy(), [own]) for own in (plain, repeated)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.1)


def test_growth_curves_tell_the_sexes_apart(real_data):
    table, X, grid = wide(real_data, "growth", "height")
    predicted = cross_val_predict(sw.FunctionalClassifier(grid), X, table["sex"], cv=folds(len(X)))
    assert np.mean(predicted == table["sex"]) > 0.92


def test_bands_cover_a_planted_slope_under_beijings_real_residuals(real_data):
    X, y, _ = beijing(real_data, "O3")
    residuals = y - sw.FunctionalRegressor().fit(X, y).predict(X)
    for kind in sw.FunctionalRegressor, sw.FunctionalSGDRegressor:
        responses = (X @ DAILY + np.roll(residuals, lag) for lag in range(500, 12_000, 300))
        assert (
            np.mean([covered(kind(HOURS, random_state=0).fit(X, own).band(), DAILY) for own in responses])
            >= 0.9
        )
