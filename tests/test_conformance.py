"""Laws that every estimator obeys."""

import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
import slopewise as sw
from estimators import CASES, STREAMING, answers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import HOURS, assert_close, feed

every = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
streaming = pytest.mark.parametrize("case", STREAMING, ids=lambda case: case.name)


def layouts(X, folder):
    np.save(folder / "X.npy", X)
    packed = np.zeros(len(X), [("flag", "u1"), ("curve", "f8", X.shape[1])])
    packed["curve"] = X
    yield from (X.astype(np.float32), np.asfortranarray(X), np.asfortranarray(X, np.float32), X.astype(">f8"))
    yield from (np.repeat(X, 2, axis=1)[:, ::2], X[::-1, ::-1].copy()[::-1, ::-1], packed["curve"])
    yield from (
        np.load(folder / "X.npy", mmap_mode="r"),
        X.tolist(),
        np.ma.array(np.nan_to_num(X), mask=np.isnan(X)),
    )
    yield from (
        pd.DataFrame(X),
        pd.DataFrame(X).astype("Float64"),
        pl.DataFrame(X, orient="row", nan_to_null=True),
    )


@every
def test_the_way_an_array_is_held_does_not_matter(case, tmp_path):
    X, y = case.data(1100)
    whole = np.round(X).astype(np.int8)
    assert_close(
        answers(case.make().fit(whole, y), whole), answers(case.make().fit(1.0 * whole, y), 1.0 * whole)
    )
    X[3, 7] = X[1050, 0] = np.nan
    expected = answers(case.make().fit(X, y), X)
    for held in layouts(X, tmp_path):
        assert_close(answers(case.make().fit(held, pd.Series(y)), held), expected)


@pytest.mark.parametrize("case", [case for case in CASES if case.unit_free], ids=lambda case: case.name)
def test_units_and_offsets_do_not_matter(case):
    X, y = case.data()
    expected = answers(case.make().fit(X, y), X)
    for changed in X + 1e6, X * 1e8, X * 1e-8:
        assert_close(answers(case.make().fit(changed, y), changed), expected, 1e-5)
    for grid, order in (
        (3600 * HOURS + 1.7e9, slice(None)),
        (HOURS[::-1], slice(None, None, -1)),
        (-HOURS, slice(None)),
    ):
        assert_close(answers(case.make(grid=grid).fit(X[:, order], y), X[:, order]), expected, 1e-5)
    if case.loss not in ("logistic", "poisson"):
        for scale, shift in (1, 1000), (1e8, 0), (1e-8, 0):
            assert_close((answers(case.make().fit(X, scale * y + shift), X) - shift) / scale, expected, 1e-5)


@every
def test_weights_are_relative_and_zero_leaves_a_row_out(case):
    X, y = case.data(1500)
    weights = np.random.default_rng(0).choice([0, 1, 2.5], 1500, p=[0.1, 0.5, 0.4])
    kept = weights > 0
    expected = answers(case.make().fit(X[kept], y[kept], weights[kept]), X)
    spoiled = np.where(kept[:, None], X, np.inf)
    for scale in 1, 1e-9, 1e9:
        assert_close(answers(case.make().fit(spoiled, y, scale * weights), X), expected, 1e-6)
    assert abs(answers(case.make().fit(X[kept], y[kept]), X) - expected).max() > 1e-4


@every
def test_threads_do_not_change_a_bit(case):
    X, y = case.data(9000)
    X = np.repeat(X, 5, axis=1)
    np.testing.assert_array_equal(*(answers(case.make(grid=None, n_jobs=n).fit(X, y), X) for n in (1, 2)))


@streaming
@settings(max_examples=4)
@given(size=st.sampled_from([1, 3, 249, 251, 500]) | st.integers(20, 1200), grouped=st.booleans())
def test_chunks_do_not_matter(case, size, grouped):
    X, y = case.data()
    extra = {"groups": np.arange(len(y)) % 150} if grouped and size > 3 else {}
    whole = feed(case.make(), X, y, len(y), **extra)
    assert_close(answers(feed(case.make(), X, y, size, **extra), X), answers(whole, X), 1e-8)


@streaming
@pytest.mark.parametrize("stop", [70, 1110])
def test_asking_saving_and_pickling_midway_change_nothing(case, stop, tmp_path):
    X, y = case.data()
    expected = answers(feed(case.make(), X, y, 10), X)
    model = feed(case.make(), X[:stop], y[:stop], 10)
    midway = answers(model, X)
    model.summary(), model.novelty(X), model.save(tmp_path / "model", keep_rows=True)
    for resumed in pickle.loads(pickle.dumps(model)), sw.load(tmp_path / "model"), model:
        np.testing.assert_array_equal(answers(resumed, X), midway)
        np.testing.assert_array_equal(answers(feed(resumed, X[stop:], y[stop:], 10), X), expected)


@every
def test_fit_forgets_and_owns_its_data(case):
    X, y = case.data()
    other, labels = case.data(700, seed=1)
    mine, theirs = X.copy(), y.copy()
    model = case.make().fit(pd.DataFrame(other).add_prefix("h"), labels).fit(mine, theirs)
    np.testing.assert_array_equal(mine, X)
    mine[:], theirs[:] = 0, theirs[0]
    np.testing.assert_array_equal(answers(model, X), answers(case.make().fit(X, y), X))


@pytest.mark.parametrize("step", [None, sw.KernelStep(0.4)])
def test_a_repeated_chunk_gets_new_multipliers(step):
    X, y = CASES[0].data(1000)
    model = sw.FunctionalSGDRegressor(step=step, dependence="independent", random_state=0)
    rng, widths = np.random.default_rng(0), []
    for passes in 4, 12:
        for _ in range(passes):
            model.partial_fit(X, y + rng.normal(0, 1e-6, 1000))  # exact copies would be seen as such
        widths.append(np.mean(np.diff(model.predict_interval(X, of="mean"))))
    assert widths[1] < 0.75 * widths[0]


@streaming
@pytest.mark.parametrize("seen", [100, 1100])
def test_bad_input_is_named_and_leaves_the_model_as_it_was(case, seen):
    X, y = case.data(10_000)
    model = feed(case.make(), X[:seen], y[:seen], 1000)
    before = pickle.dumps(model)

    def spoiled(values, place, value):
        values = values.astype(object) if values.dtype.kind == "U" else values.copy()
        values[place] = value
        return values

    for arguments, message in [
        ((spoiled(X, 9017, np.nan), y), "curve 9017 has no readings"),
        ((spoiled(X, (9017, 3), -np.inf), y), "curve 9017 holds infinity"),
        ((spoiled(X[:1], (0, 3), np.inf), y[:1]), "curve 0 holds infinity"),
        ((spoiled(X, (17, 3), 1e200), y), "curve 17 holds values too large"),
        ((X, spoiled(y, 9017, np.nan)), "y is NaN in row 9017"),
        ((X[:1], spoiled(y[:1], 0, np.nan)), "y is NaN in row 0"),
        ((X[:1, 1:], y[:1]), "23 features.*24"),
        ((X[:2], y[:1]), "2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    with pytest.raises(ValueError, match="sample_weight is -1.0 in row 5"):
        model.partial_fit(X, y, sample_weight=spoiled(np.ones(len(y)), 5, -1))
    with pytest.raises(ValueError, match="curve 17"):
        model.fit(spoiled(X, 17, np.nan), y)
    assert pickle.dumps(model) == before


class Interrupting(np.ndarray):
    """An array whose last rows are never reached, as if Ctrl-C came first."""

    def __getitem__(self, index):
        rows = index[0] if isinstance(index, tuple) else index
        if isinstance(rows, slice) and (rows.stop or 0) > 19_000:
            raise KeyboardInterrupt
        return np.asarray(self)[index]


@every
def test_an_interrupted_call_leaves_the_model_as_it_was(case):
    X, y = case.data(20_000)
    model = (
        feed(case.make(), X[:1100], y[:1100], 2000)
        if case in STREAMING
        else case.make().fit(X[:300], y[:300])
    )
    before = pickle.dumps(model)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, "partial_fit", model.fit)(X.view(Interrupting), y)
    assert pickle.dumps(model) == before


@streaming
def test_threads_that_share_a_model_lose_no_rows(case):
    X, y = case.data(3000)
    model, failures = feed(case.make(), X[:600], y[:600], 600), []

    def work(rows, size):
        try:
            for part in np.split(rows, 4):
                assert np.isfinite(answers(feed_known(model, X[part], y[part], size), X)).all()
        except Exception as error:
            failures.append(error)

    def feed_known(model, X, y, size):
        for start in range(0, len(X), size):
            model.partial_fit(X[start : start + size], y[start : start + size])
        return model

    jobs = zip(np.split(np.arange(600, 3000), 3), (1, 10, 200), strict=True)
    workers = [threading.Thread(target=work, args=job) for job in jobs]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert not failures
    assert model.n_rows_ == 3000
    if case.name in ("exact", "sgd"):
        assert_close(model.predict(X), case.make().fit(X, y).predict(X), 1e-8)


@pytest.mark.parametrize(
    ("parameters", "n_columns", "message"),
    [
        ({}, 100_001, "100,001 points; the limit is 100,000"),
        ({"n_replicas": 10_001}, 4, "from 0 to 10,000"),
        ({"terms": [sw.Curve(str(i), slice(40)) for i in range(70)]}, 40, "the limit is 2,048"),
        ({"n_basis": 10**9}, 4, "n_basis"),
        ({"halflife": 0}, 4, "halflife"),
        ({"dependence": "spatial"}, 4, "'serial' or 'independent'"),
        ({"loss": "absolute"}, 4, "loss must be"),
        ({"penalty": -1}, 4, "penalty must be"),
        ({"n_jobs": 0}, 4, "n_jobs"),
    ],
)
def test_limits_and_bad_parameters_are_refused(parameters, n_columns, message):
    with pytest.raises(ValueError, match=message):
        sw.FunctionalSGDRegressor(**parameters).fit(np.zeros((2, n_columns)), [0, 1])
