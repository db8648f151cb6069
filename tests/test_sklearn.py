import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks
from support import days

ESTIMATORS = [
    sw.FunctionalRegressor(),
    sw.FunctionalSGDRegressor(),
    sw.FunctionalClassifier(),
    sw.FunctionalSGDClassifier(),
    sw.FunctionalRegressor(loss="huber"),
    sw.FunctionalSGDRegressor(loss="poisson"),
    sw.FunctionalResponseRegressor(),
]
# test_conformance.py has this package's own laws for both. The first passes where a set is all copies.
EXPECTED = {
    "check_sample_weight_equivalence_on_dense_data": "weights are relative, not repeat counts",
    "check_estimators_pickle": "its rows are mostly NaN, and such curves are refused",
}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda _: EXPECTED)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS[:4], ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS[:2], ids=repr)
def test_works_in_a_cross_validated_pipeline(estimator):
    X, y = days(900)
    scores = cross_val_score(make_pipeline(StandardScaler(), estimator), pd.DataFrame(X), y)
    assert np.all(scores > 1 - 1.4 * 0.3**2 / y.var())
