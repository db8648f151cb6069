"""A curve as the response: chunks, parts, files and bad input."""

import pickle
import zipfile
from dataclasses import replace

import curve_responses as sim
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from curve_responses import covariates, with_curve


def rng(seed=0):
    return np.random.default_rng(seed)


def small(n, seed=0, n_points=20):
    return covariates(n, rng(seed), effects={"wave": sim.wave}, n_points=n_points)


def answers(model, case):
    name, X = next(iter(case.truths)), case.X[:3]
    found = [*model.band(simultaneous=True, term=name)[1:], model.predict_interval(X, simultaneous=True)]
    return np.concatenate([*map(np.ravel, found), model.effect(term=name), [model.validate().rmse]])


CASES = {
    "covariates": lambda: small(1500),
    "a surface": lambda: with_curve(700, rng()),
    "gaps": lambda: sim.with_gaps(small(2500), rng()),
    "sharp": lambda: covariates(1500, rng(), effects={"spike": sim.spike}, n_points=600),
    "groups": lambda: sim.subjects(rng(), trials=100),
    "random": lambda: sim.subjects(rng(), trials=100, as_term=True),
}


def parts(case, count):
    for rows in np.array_split(np.arange(len(case.X)), count):
        yield [None if own is None else own[rows] for own in case.training]


@pytest.mark.parametrize("name", CASES)
def test_a_chunked_stream_and_merged_parts_agree_with_one_fit(name):
    case = CASES[name]()
    whole, stream, merged = case.fit(), case.model(), case.model()
    for number, part in enumerate(parts(case, 13)):
        stream.partial_fit(*part)
        if number in (0, 9):
            stream.predict(case.X[:1])  # asking changes nothing
    np.testing.assert_allclose(answers(stream, case), answers(whole, case), atol=1e-7)
    for part in parts(case, 3):
        merged.merge(case.model().fit(*part))
    np.testing.assert_allclose(answers(merged, case), answers(whole, case), atol=1e-7)


@pytest.mark.parametrize("name", ["covariates", "gaps", "sharp"])
def test_parts_that_have_let_their_rows_go_agree_with_one_fit(name):
    case = (
        covariates(3300, rng(), effects={"spike": sim.spike}, n_points=600)
        if name == "sharp"
        else small(3300)
    )
    case, term = sim.with_gaps(case, rng()) if name == "gaps" else case, next(iter(case.truths))
    merged, band = case.model(), case.fit().band(term=term)
    for part in parts(case, 3):
        merged.merge(case.model().fit(*part))
    share = 1e-9 if name == "covariates" else 0.1  # each part fills its own gaps, and adds its own knots
    own, width = merged.band(term=term), np.mean(band.upper - band.lower)
    assert abs(own.estimate - band.estimate).mean() < share * width
    assert np.mean(own.upper - own.lower) == pytest.approx(width, rel=0.1)


def test_rows_may_come_one_at_a_time_with_new_levels():
    case = small(40)
    X = pd.DataFrame({"z": case.X[:, 0], "site": np.repeat(list("abcd"), 10)})
    stream, whole = (
        sw.FunctionalResponseRegressor(terms=[sw.Scalar("z", "z"), sw.Scalar("site", "site")]) for _ in "12"
    )
    for row in range(40):
        stream.partial_fit(X[row : row + 1], case.Y[row : row + 1])
    np.testing.assert_allclose(stream.slope("site"), whole.fit(X, case.Y).slope("site"), atol=1e-9)
    assert stream.band(term="site").grid[0].tolist() == ["site=b", "site=c", "site=d"]


def test_dask_gives_the_fit_of_one_stream():
    case = small(3000)
    model = sw.distributed.fit(
        case.model(), da.from_array(case.X, (700, -1)), da.from_array(case.Y, (500, 7))
    )
    np.testing.assert_allclose(model.predict(case.X), case.fit().predict(case.X), atol=1e-9)


def test_memory_does_not_grow_with_the_rows():
    model, sizes = small(1).model(), []
    for seed in range(8):
        model.partial_fit(*small(8192, seed).training)
        sizes.append(len(pickle.dumps(model)))
    assert sizes[-1] < 1.05 * sizes[1]


@pytest.mark.filterwarnings("ignore:.*(label|cannot learn more)")
@pytest.mark.parametrize("name", CASES)
def test_a_saved_model_gives_the_same_answers_and_holds_no_curve(name, tmp_path):
    case, path = CASES[name](), tmp_path / "model"
    model = case.fit()
    model.save(path)
    np.testing.assert_array_equal(answers(sw.load(path), case), answers(model, case))
    assert str(sw.load(path).summary()) == str(model.summary())
    with zipfile.ZipFile(path) as file:
        arrays = [np.load(file.open(own)).ravel() for own in file.namelist() if own.endswith(".npy")]
    assert not np.isin(case.Y[:, 5], np.concatenate([own for own in arrays if own.dtype == float])).any()


def test_the_covariance_of_a_few_curves_is_not_made_of_their_own_moves():
    """Each of those is a row's features times its residual curve, and their span would give both away."""
    case = covariates(20, rng())
    factor = case.fit()._results().uncertainty.get().factor
    assert np.linalg.matrix_rank(factor.reshape(-1, factor.shape[2]), rtol=1e-4) > 2 * 20


@pytest.mark.parametrize("keep_rows", [False, True])
@pytest.mark.parametrize("name", ["covariates", "gaps", "sharp", "groups"])
def test_a_saved_model_goes_on_learning(name, keep_rows, tmp_path):
    case, path = CASES[name](), tmp_path / "model"
    first, second = parts(case, 2)
    case.model().fit(*first).save(path, keep_rows=keep_rows)
    resumed, whole = answers(sw.load(path).partial_fit(*second), case), answers(case.fit(), case)
    assert abs(resumed - whole).mean() < (1e-8 if keep_rows else 0.07) * abs(whole).mean()


@pytest.mark.parametrize("kind", [sw.FunctionalResponseRegressor, sw.FunctionalRegressor])
def test_saved_blocks_of_many_responses_and_a_category_go_on_soundly(kind, tmp_path):
    X = np.column_stack([rng().normal(size=(150, 12)), np.arange(150) % 3 == 1])
    Y, terms = X[:, :12] + rng(1).normal(size=(150, 12)), [sw.Curve("x", slice(12)), sw.Scalar("k", 12, True)]
    kind(terms=terms).fit(X[:100], Y[:100]).save(tmp_path / "model")
    resumed = sw.load(tmp_path / "model").partial_fit(X[100:], Y[100:])
    assert resumed.validate().rmse == pytest.approx(kind(terms=terms).fit(X, Y).validate().rmse, rel=0.15)


def with_value(Y, row, value):
    Y = Y.copy()
    Y[row] = value
    return Y


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda Y: Y[1:], r"shape \(99, 20\).*100 rows"),
        (lambda Y: Y[:, 0], r"shape \(100,\).*a curve"),
        (lambda Y: Y[:, 1:], "19 points a curve.*has 20"),
        (lambda Y: with_value(Y, 70, np.nan), "curve 70 of 'response' has no readings"),
        (lambda Y: with_value(Y, (70, 3), np.inf), "curve 70 of 'response'.*infinity"),
        (lambda Y: with_value(Y, (70, 3), -9999), "'response' is -9999 in row 70"),
    ],
)
def test_bad_responses_are_named_and_change_nothing(spoil, message, has_gaps):
    case = sim.with_gaps(small(100), rng()) if has_gaps else small(100)
    model = case.fit()
    before = answers(model, case)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(case.X, spoil(case.Y))
    assert model.n_rows_ == 100
    assert np.array_equal(answers(model, case), before)


def test_declared_codes_in_the_response_are_gaps():
    case = sim.with_gaps(small(100), rng())
    coded = replace(case, Y=np.nan_to_num(case.Y, nan=-9999)).fit(missing_values=[-9999])
    np.testing.assert_array_equal(coded.slope("wave"), case.fit().slope("wave"))


@pytest.mark.parametrize(
    ("curve", "options", "message"),
    [
        ({"grid": np.arange(5, 10), "reach": "past"}, {}, "overlap.*from 5 to 9.*from 0 to 1"),
        ({"grid": np.arange(5) / 8, "reach": "now"}, {}, "all along the response"),
        ({"reach": "future"}, {}, "reach must be"),
        ({"reach": "past", "nonlinear": True}, {}, "neither by= nor nonlinear="),
        ({}, {"response_grid": np.arange(7)}, "response_grid.*7 positions.*20 points"),
    ],
)
def test_bad_settings_are_named(curve, options, message):
    model = sw.FunctionalResponseRegressor(terms=[sw.Curve("x", slice(5), **curve)], **options)
    with pytest.raises(ValueError, match=message):
        model.fit(rng().normal(size=(50, 5)), small(50).Y)
    assert not hasattr(model, "n_features_in_")


def test_other_estimators_refuse_a_reach():
    with pytest.raises(ValueError, match="FunctionalResponseRegressor"):
        sw.FunctionalRegressor(terms=[sw.Curve("x", slice(5), reach="past")]).fit(np.eye(5), np.arange(5))


def test_a_frame_of_responses_must_keep_its_columns():
    case = small(50)
    Y = pd.DataFrame(case.Y).add_prefix("force_")
    with pytest.raises(ValueError, match="'force_19' where.*'force_0'"):
        case.model().fit(case.X, Y).partial_fit(case.X, Y.iloc[:, ::-1])
