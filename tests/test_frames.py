"""Data frames and Dask collections give the fit of the plain arrays, or an error that names the cause."""

from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
import slopewise as sw
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

X, Y = sw.datasets.simulate(240, random_state=0)
X, Z = X[:, ::20], np.arange(240) % 40 * 1.5
FRAME = pd.DataFrame(X).add_prefix("x")


def model(column="z"):
    return sw.FunctionalRegressor(terms=[sw.Curve("x", slice(10)), sw.Scalar("z", column)])


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(z=Z.astype(object)),
        FRAME.assign(z=[Decimal(str(own)) for own in Z]),
        FRAME.assign(z=pd.arrays.SparseArray(Z)),
        FRAME.assign(z=Z.astype(">f8")),
        pd.DataFrame(X).assign(z=Z),
        pd.concat([FRAME.assign(z=Z), pd.DataFrame(X[:, :2], columns=["u", "u"])], axis=1),
        pl.from_pandas(FRAME.assign(z=Z)).lazy(),
    ],
    ids=["object", "Decimal", "sparse", "big-endian", "mixed names", "unused twins", "lazy"],
)
def test_numbers_are_numbers_however_a_frame_holds_them(frame):
    plain = np.column_stack([X, Z])
    assert_allclose(model().fit(frame, Y).predict(frame), model(10).fit(plain, Y).predict(plain))


def test_columns_named_by_numbers_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(np.column_stack([X, Z]))
    fitted = model(10).fit(frame, Y)
    fitted.save(tmp_path / "m")
    assert_allclose(sw.load(tmp_path / "m").predict(frame.iloc[:, ::-1]), fitted.predict(frame.to_numpy()))


def test_the_nulls_of_a_dictionary_are_no_label():
    labels = pa.chunked_array([["a", "b", None] * 80]).dictionary_encode()
    with pytest.raises(ValueError, match="every row needs a class"):
        sw.FunctionalClassifier().fit(X, labels)
    with pytest.raises(ValueError, match="groups is missing in row 2"):
        sw.FunctionalRegressor().fit(X, Y, groups=labels)
    with pytest.raises(ValueError, match="'z' is missing in row 2"):
        model().fit(pa.Table.from_pandas(FRAME).append_column("z", labels), Y)


def test_a_date_is_one_level_in_any_unit():
    days = pd.Series(pd.date_range("2020", periods=4, freq="12h").repeat(60))
    fitted = model().fit(FRAME.assign(z=days.astype("M8[ns]")), Y)
    assert_array_equal(*(fitted.predict(FRAME.assign(z=days.astype(own))) for own in ("M8[s]", object)))


def test_classes_in_numpys_own_strings_are_saved(tmp_path):
    labels = np.where(Y > 0, "a", "b").astype(np.dtypes.StringDType())
    sw.FunctionalClassifier().fit(X, labels).save(tmp_path / "m")
    assert sw.load(tmp_path / "m").classes_.tolist() == ["a", "b"]


def test_a_poisson_score_takes_the_exposure():
    random = np.random.default_rng(0)
    exposure = random.uniform(1, 200, len(X))
    counts, fitted = random.poisson(exposure * np.exp(X[:, 3] / 4)), sw.FunctionalRegressor(loss="poisson")
    with pytest.raises(ValueError, match="score needs it too"):
        fitted.fit(X, counts, exposure=exposure).score(X, counts)
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(fitted, X, counts, params={"exposure": exposure}).min() > 0.9


def test_a_derivative_does_not_depend_on_the_unit_of_the_grid():
    steps = np.arange(40.0)
    assert_allclose(sw.SavitzkyGolay(11, 3, 3, grid=steps * 86400).fit_transform([steps**3]) * 86400.0**3, 6)


def test_dask_rows_are_aligned_or_refused(tmp_path):
    dd.from_pandas(FRAME.assign(y=Y, key=np.arange(240) % 7), 6).to_parquet(tmp_path)
    stored, names = dd.read_parquet(tmp_path), list(FRAME)
    expected = sw.FunctionalRegressor().fit(X, Y).slope()
    for y in (stored.y.values, Y):
        assert_allclose(sw.distributed.fit(sw.FunctionalRegressor(), stored[names], y, 2.0).slope(), expected)
    shuffled = stored.shuffle("key")
    with pytest.raises(ValueError, match="shuffled Dask frame"):
        sw.distributed.fit(sw.FunctionalRegressor(), shuffled[names].values, shuffled.y.values)
    with pytest.raises(ValueError, match="y is NaN in row 7"):
        sw.distributed.fit(
            sw.FunctionalRegressor(), da.from_array(X, (60, -1)), np.ma.masked_array(Y, Z == 10.5)
        )
