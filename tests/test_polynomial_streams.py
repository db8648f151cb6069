"""The polynomial estimator on streams, in parts, on awkward data and at its limits."""

import _thread
import pickle
import re
import threading

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from slopewise.polynomial import resources
from support import assert_close, feed
from test_polynomial import Polynomial, bent, miss


def answers(model, X):
    return np.column_stack([model.predict(X[:20]), model.predict_interval(X[:20])])


@pytest.mark.parametrize("n_rows", [80, 1500])
def test_units_offsets_and_layouts_do_not_matter(n_rows):
    X, y, _ = bent(n_rows, n_points=5)
    X = np.round(64 * X) / 64
    model = Polynomial().fit(X, y)
    expected = answers(model, X)
    assert model.degree_ > 1
    for changed in (
        X + 1e6,
        X * 1e8,
        X * 1e-8,
        np.asfortranarray(X, np.float32),
        pd.DataFrame(X).astype("Float64"),
    ):
        assert_close(answers(Polynomial().fit(changed, y), changed), expected, 1e-5)
    assert_close(answers(Polynomial(grid=-3600 * np.arange(5)).fit(X, y), X), expected, 1e-5)
    for scale, shift in (1, 1000), (1e8, 0), (1e-8, 0):
        assert_close((answers(Polynomial().fit(X, scale * y + shift), X) - shift) / scale, expected, 1e-5)
    weights = 1e9 * (np.arange(2 * n_rows) % 2)
    spoiled = np.where(weights[:, None] > 0, X.repeat(2, 0), np.inf)
    assert_close(answers(Polynomial().fit(spoiled, y.repeat(2), weights), X), expected, 1e-6)


def test_a_stream_in_its_warm_up_is_a_fit():
    X, y, _ = bent(100)
    np.testing.assert_array_equal(answers(feed(Polynomial(), X, y, 7), X), answers(Polynomial().fit(X, y), X))


@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_a_stream_solves_the_papers_equations(solver):
    X, y, _ = bent(1400)
    streamed = feed(Polynomial(2, 1e-3, standardize=False, solver=solver), X, y, 90)
    assert_close(
        streamed.predict(X), Polynomial(2, 1e-3, standardize=False, solver="dual").fit(X, y).predict(X), 1e-8
    )


def test_a_stream_learns_in_constant_memory():
    X, y, _ = bent(60_000)
    model = feed(Polynomial(), X[:20_000], y[:20_000], 4000)
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(feed(model, X[20_000:], y[20_000:], 4000))) < 1.05 * size
    assert (model.solver_, model.degree_, model.n_rows_) == ("primal", 2, 60_000)
    assert miss(model) < 0.01


@pytest.mark.parametrize("parameters", [{}, {"degree": 2}, {"degree": 2, "regularization": 0.01}])
def test_chunks_questions_and_files_do_not_change_a_stream(parameters, tmp_path):
    X, y, _ = bent(1500, n_points=5)
    expected = answers(Polynomial(**parameters).partial_fit(X, y), X)
    model = Polynomial(**parameters)
    for rows in slice(60), slice(60, 1100), slice(1100, 1500):
        midway = answers(feed(model, X[rows], y[rows], 33), X)
        model.save(tmp_path / "model", keep_rows=True)
        model = sw.load(tmp_path / "model")
        np.testing.assert_array_equal(answers(model, X), midway)
    assert_close(midway, expected, 1e-8)


@pytest.mark.parametrize("first", [200, 1500])
def test_parts_of_one_basis_merge_and_others_are_refused(first):
    X, y, _ = bent(5000)
    head = Polynomial(2, 1e-3, standardize=False).partial_fit(X[:first], y[:first])
    parts = [head.sibling().partial_fit(X[rows], y[rows]) for rows in (slice(first, 4900), slice(4900, None))]
    for part in [head.sibling(), *parts]:
        head.merge(part)
    assert head.n_rows_ == 5000
    assert_close(head.predict(X), Polynomial(2, 1e-3, standardize=False).fit(X, y).predict(X), 1e-8)
    before = pickle.dumps(head)
    with pytest.raises(ValueError, match="froze different bases"):
        head.merge(Polynomial(2, 1e-3, standardize=False).partial_fit(X[3000:], y[3000:]))
    with pytest.raises(ValueError, match="differ in degree"):
        head.merge(Polynomial(3, 1e-3, standardize=False))
    assert pickle.dumps(head) == before


def test_dask_partitions_give_the_streams_fit():
    X, y, _ = bent(6000)
    model = sw.distributed.fit(Polynomial(2, 1e-3), da.from_array(X, (700, -1)), da.from_array(y, 700))
    assert_close(model.predict(X), Polynomial(2, 1e-3).partial_fit(X, y).predict(X), 1e-8)
    assert miss(sw.distributed.fit(Polynomial(), da.from_array(X, (700, -1)), y)) < 0.03


def test_a_level_may_first_appear_after_the_warm_up():
    X, y, _ = bent(4000)
    site = np.where(np.arange(4000) < 2000, np.arange(4000) % 2 + 1, np.arange(4000) % 3)
    X, y = np.column_stack([X, site]), y + (site == 1)
    model = feed(Polynomial(terms=[sw.Curve("x", slice(8)), sw.Scalar("site", 8, True)]), X, y, 500)
    assert np.std(model.predict(X) - y) < 0.22


@pytest.mark.parametrize("fault", ["stuck", "sorted", "duplicates", "collinear", "rescaled", "shifted"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_awkward_streams_are_learned_or_fall_back_on_the_linear_fit(fault, method):
    X, y, _ = bent(3000)
    terms = [sw.Curve(name, slice(None)) for name in "ab"] if fault == "collinear" else None
    if fault == "stuck":
        X[:1200], y[:1200] = X[0], y[0]
    elif fault == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif fault == "duplicates":
        X, y = np.tile(X[:300], (10, 1)), np.tile(y[:300], 10)
    elif fault in ("rescaled", "shifted"):
        X[:1200] = X[:1200] / 100 + (100 if fault == "shifted" else 0)
        y[:1200] = X[:1200].mean(1) + X[:1200, 2] * X[:1200, -1]
    model = getattr(Polynomial(terms=terms), method)(X, y)
    assert miss(model) < (miss(sw.FunctionalRegressor().fit(X, y)) / 2 if fault == "shifted" else 0.2)


@pytest.mark.parametrize("n_rows", [1, 2, 40, 1200])
def test_constant_responses_and_constant_curves_give_the_mean(n_rows):
    X, y, _ = bent(n_rows)
    for model in Polynomial(), Polynomial(2, 0.01), *([Polynomial(2)] if n_rows > 2 else []):
        assert_close(model.fit(X, np.full(n_rows, 0.1)).predict(2 * X), np.full(n_rows, 0.1))
        assert_close(model.fit(0 * X + 0.1, y).predict(X), np.full(n_rows, y.mean()))


@pytest.mark.parametrize("seen", [50, 1100])
def test_a_failed_call_changes_nothing(seen):
    X, y, _ = bent(1500)
    model = Polynomial(6, 0.1, standardize=False).partial_fit(X[:seen, :3], y[:seen])
    before, spiked = pickle.dumps(model), X[:, :3].copy()
    spiked[1400, 1] = 1e12
    for arguments, message in [
        ((spiked, y), "is 1e.12 in row 1400, far outside"),
        ((X[:, :3] * 1e40, y), "overflow"),
        ((X[:20, :3] * 1e40, y[:20]), "overflow"),
        ((X[:, :3], np.c_[y, y]), "one number for each of 1500 rows"),
        ((X[:, :3], y * np.nan), "y is NaN in row 0"),
    ]:
        for method in model.fit, model.partial_fit:
            with pytest.raises(ValueError, match=message):
                method(*arguments)
    with pytest.raises(ValueError, match="powers overflow"):
        model.predict(X[:, :3] * 1e80)
    assert pickle.dumps(model) == before


def test_ctrl_c_does_not_wait_for_a_decomposition(monkeypatch):
    X, y, _ = bent(900)
    model = Polynomial(2, 0.01, sw.Cutoff(), solver="dual").fit(X[:50], y[:50])
    before, release, finished = pickle.dumps(model), threading.Event(), []

    def endless(matrix):
        _thread.interrupt_main()
        finished.append(release.wait(30))

    monkeypatch.setattr(np.linalg, "eigh", endless)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not finished
    release.set()
    assert pickle.dumps(model) == before


def test_a_dual_that_cannot_fit_is_refused_with_what_would(monkeypatch):
    with pytest.raises(ValueError, match=r"1,000,000 rows in .* rows would fit, and solver='auto'"):
        Polynomial(solver="dual").fit(np.broadcast_to(1.0, (10**6, 5)), np.zeros(10**6))
    X, y, _ = bent(900)
    monkeypatch.setattr(resources, "memory", lambda: 2**23)
    with pytest.raises(ValueError, match="rows would fit") as refusal:
        feed(Polynomial(solver="dual"), X, y, 100)
    most = int(re.search(r"(\d+) rows would fit", str(refusal.value))[1])
    assert Polynomial(solver="dual").partial_fit(X[:most], y[:most]).solver_ == "dual"
    with pytest.raises(ValueError, match="rows would fit"):
        Polynomial(solver="dual").fit(X[: most + 1], y[: most + 1])
    assert Polynomial().fit(X, y).solver_ == "primal"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"degree": 7}, "degree must be a whole number from 1 to 6"),
        ({"degree": 2.0}, "degree must be"),
        ({"regularization": 0}, "regularization must be a number above 0"),
        ({"scheme": "cutoff"}, "scheme must be"),
        ({"solver": "cg"}, "solver must be"),
        ({"standardize": "no"}, "standardize must be"),
        ({"degree": 2}, "at least 3 distinct rows"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        Polynomial(**parameters).fit(*bent(2)[:2])
