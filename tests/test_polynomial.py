"""What the polynomial estimator's defaults choose, and what it reports."""

import itertools
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks
from slopewise.polynomial import solvers
from support import assert_close
from test_sklearn import EXPECTED

Polynomial = sw.FunctionalPolynomialRegressor


def bent(n_rows, seed=0, curvature=1.0, noise=0.2, n_points=8):
    """Random walks, a response that is quadratic in them, and its mean."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_points)).cumsum(1) / np.sqrt(n_points)
    mean = X.mean(1) + curvature * X[:, 2] * X[:, -1]
    return X, mean + noise * rng.standard_normal(n_rows), mean


def miss(model, **options):
    """The root mean squared error of the mean on new curves."""
    X, _, mean = bent(2000, seed=99, **options)
    return np.sqrt(np.mean((model.predict(X) - mean) ** 2))


@parametrize_with_checks([Polynomial()], expected_failed_checks=lambda _: EXPECTED)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scheme", [sw.Tikhonov(), sw.Tikhonov(4), sw.Landweber(), sw.Cutoff()], ids=str)
@pytest.mark.parametrize("solver", ["dual", "primal", "lowrank"])
def test_every_scheme_and_solver_tunes_itself_to_a_quadratic(scheme, solver):
    X, y, _ = bent(120, n_points=5)
    model = Polynomial(scheme=scheme, solver=solver).fit(X, y)
    assert model.solver_ == solver
    assert model.degree_ >= 2
    assert miss(model, n_points=5) < 0.15 < 0.5 < miss(sw.FunctionalRegressor().fit(X, y), n_points=5)


@pytest.mark.parametrize(("n_rows", "runs", "needed"), [(100, 8, 7), (3000, 1, 1)])
def test_the_degree_follows_the_data(n_rows, runs, needed):
    sets = [bent(n_rows, seed, curvature=0)[:2] for seed in range(runs)]
    for degree in 1, 2, 3:
        assert sum(Polynomial().fit(X, y + X[:, 4] ** degree).degree_ == degree for X, y in sets) >= needed


def test_linear_data_nearly_always_gets_the_linear_estimators_own_fit():
    kept = 0
    for X, y, _ in (bent(60, seed, curvature=0) for seed in range(20)):
        kept += np.array_equal(
            Polynomial().fit(X, y).predict(X), sw.FunctionalRegressor().fit(X, y).predict(X)
        )
    assert kept >= 19


def test_a_far_curve_cannot_carry_the_default_off():
    X, y, _ = bent(150)
    far = 100 * X[:20]
    linear = sw.FunctionalRegressor().fit(X, y).predict(far)
    model = Polynomial().fit(X, y)
    assert abs(model.predict(far) - linear).max() < max(2 * np.ptp(y), abs(linear).max() + abs(y).max())
    assert abs(Polynomial(2).fit(X, y).predict(far) - linear).max() > 100 * np.ptp(y)
    assert (model.novelty(far) > model.novelty_threshold()).all()


def test_repeat_visits_are_not_mistaken_for_curvature():
    rng, subjects = np.random.default_rng(0), np.arange(200) // 4
    X, y, _ = bent(50, curvature=0, noise=1, n_points=20)
    X, y = X[subjects] + 0.02 * rng.standard_normal((200, 20)), y[subjects] + 0.1 * rng.standard_normal(200)
    order, (new, responses, _) = rng.permutation(200), bent(2000, 99, curvature=0, noise=1, n_points=20)
    assert Polynomial().fit(X[order], y[order], groups=subjects[order]).degree_ == 1
    # Without groups, it is their being neighbours that gives the visits away.
    ours, linear = (
        np.std(own.fit(X, y).predict(new) - responses) for own in (Polynomial(), sw.FunctionalRegressor())
    )
    assert ours < 1.1 * linear


def test_the_expansion_grows_only_as_far_as_the_response_needs():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((9000, 70)) * np.r_[1 / np.arange(1, 41) ** 0.7, np.full(30, 0.01)]
    model = Polynomial(2, 1e-7)
    diffuse = np.einsum("ij,jk,ik->i", X[:, :35], rng.standard_normal((35, 35)), X[:, :35])
    noise, sizes = 0.1 * rng.standard_normal(9000), []
    for mean in X[:, 0] * X[:, 1], diffuse:
        model.fit(X, mean + noise)
        kept = re.match(r"primal, ([\d,]+) of", model.summary().facts["solver"])
        sizes.append(int(kept[1].replace(",", "")))
        assert np.std(model.predict(X) - mean) < 0.1
    assert sizes[0] < sizes[1]


def test_rough_curves_take_landmarks_where_those_predict_better(monkeypatch):
    monkeypatch.setattr(solvers, "SIZES", (100, 200, 400))
    X = np.random.default_rng(0).standard_normal((9500, 40))
    mean = np.square(X).mean(1)
    model = Polynomial(2, 1e-6).fit(X[:9000], mean[:9000])
    monomials = Polynomial(2, 1e-6, solver="primal").fit(X[:9000], mean[:9000])
    assert model.solver_ == "lowrank"
    assert (
        np.std(model.predict(X[9000:]) - mean[9000:]) < np.std(monomials.predict(X[9000:]) - mean[9000:]) / 2
    )


def integrated(component, inputs):
    """A component integrated against each row of the inputs, one input along each of its axes."""
    operands = itertools.chain(*((values, [9, axis]) for axis, values in enumerate(inputs)))
    return np.einsum(component, range(len(inputs)), *operands, [9])


@pytest.mark.parametrize("parameters", [{}, {"solver": "primal"}, {"degree": 3}, {"standardize": False}])
def test_components_of_several_terms_add_up_to_the_predictions(parameters):
    X, y, _ = bent(150)
    rng, grid = np.random.default_rng(1), np.array([9, 7, 4, 0.0])
    frame = (
        pd.DataFrame(X + 3)
        .add_prefix("x")
        .assign(age=rng.normal(5, 1, 150), site=rng.choice(list("pqr"), 150))
    )
    terms = [sw.Curve("a", slice(4), grid, (0, 9)), sw.Curve("b", slice(4, 8), grid, (0, 9))]
    model = Polynomial(terms=[*terms, sw.Scalar("c", ["age", "site"])], **parameters)
    model.fit(frame, y + X[:, 0] * (frame["site"] == "q") + 0.2 * frame["age"])
    weights = -np.convolve(np.diff(grid), [0.5, 0.5])
    inputs = {
        "a": (X[:, :4] + 3) * weights,
        "b": (X[:, 4:] + 3) * weights,
        "c": np.column_stack([frame["age"], frame["site"] == "q", frame["site"] == "r"]),
    }
    total = model.component(0) + sum(
        integrated(model.component(order, names, grid), [inputs[name] for name in names])
        for order in (1, 2, 3)
        for names in itertools.product("abc", repeat=order)
    )
    assert model.degree_ > 1
    assert_close(total, model.predict(frame), 1e-8)


def test_components_about_the_mean_are_the_derivatives_there():
    X, y, _ = bent(150)
    model, steps = Polynomial(3, grid=np.arange(8)).fit(X + 5, y), 1e-4 * np.eye(8)
    mean = X.mean(0) + 5
    assert model.component(0, about="mean") == pytest.approx(model.predict([mean])[0])
    assert_close(
        model.component(1, about="mean"),
        (model.predict(mean + steps) - model.predict(mean - steps)) / 2e-4,
        1e-6,
    )


def test_bad_requests_for_components_say_what_is_needed():
    model = Polynomial(3, 0.01).fit(*bent(30)[:2])
    for arguments, message in [
        ((3,), "pass at="),
        ((7,), "from 0 to 6"),
        ((2, ["curve"]), "one for each axis"),
        ((1, "other"), "term must be one of"),
        ((1, None, [7.0]), "outside the domain"),
        ((6, None, np.linspace(0, 1, 500)), "at= may hold up to"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.component(*arguments)


@pytest.mark.parametrize("kind", ["unequal", "groups"])
def test_the_linearity_test_holds_its_size(kind):
    groups, p_values = np.arange(90) // 3 if kind == "groups" else None, []
    for X, y, mean in (bent(90, seed, curvature=0) for seed in range(300)):
        noise = (y - mean) * (abs(X[:, -1]) if kind == "unequal" else 1)
        if kind == "groups":
            X, mean, noise = (own[3 * groups] + 0.5 * own for own in (X, mean, noise))
        p_values.append(Polynomial().partial_fit(X, mean + noise, groups=groups).test_linearity().p_value)
    assert 0.02 <= np.mean(np.array(p_values) <= 0.05) <= 0.08


def test_the_linearity_test_finds_curvature_and_needs_enough_rows():
    X, y, mean = bent(300, curvature=0)
    for bend in X[:, 3] ** 2, X[:, 3] ** 3, abs(X[:, 3]):
        assert Polynomial().partial_fit(X, y + 0.5 * bend).test_linearity().p_value < 0.01
    assert Polynomial().partial_fit(X, mean).test_linearity().p_value == 1
    with pytest.raises(ValueError, match="at least 12 groups; the model has 5"):
        Polynomial().partial_fit(X, y, groups=np.arange(300) % 5).test_linearity()


@pytest.mark.parametrize(
    ("n_rows", "runs", "parameters"),
    [(100, 20, {}), (3000, 1, {}), (100, 20, {"degree": 2, "regularization": 1e-4})],
)
def test_intervals_cover_new_responses(n_rows, runs, parameters):
    new, responses, _ = bent(4000, seed=99)
    limits = [
        Polynomial(**parameters).fit(*bent(n_rows, seed)[:2]).predict_interval(new) for seed in range(runs)
    ]
    assert 0.93 <= np.mean([(own[:, 0] <= responses) & (responses <= own[:, 1]) for own in limits]) <= 0.97


def test_the_summary_and_the_plot_show_the_fit():
    X, y, _ = bent(100)
    model = Polynomial().fit(X, y)
    facts = model.summary().facts
    assert (facts["rows"], facts["degree"], facts["solver"]) == (100, model.degree_, "dual")
    assert 0.15 < facts["RMSE out of sample"] < 0.3
    ax = model.plot()
    assert_close(ax.collections[0].get_array(), model.component(2, about="mean"))
    assert_close(ax.figure.axes[1].lines[-1].get_ydata(), model.component(1, about="mean"))
    assert "primal, 45 of the 45 monomials of 8 scores" in str(Polynomial(2, 0.1).fit(X, y).summary())
    linear = Polynomial().fit(X[:10], y[:10])
    assert "this is the linear fit" in str(linear.summary())
    assert_close(linear.plot().lines[-1].get_ydata(), sw.FunctionalRegressor().fit(X[:10], y[:10]).slope())
    plt.close("all")


@pytest.mark.parametrize(
    ("name", "curve", "response", "most"),
    [
        ("tecator", "absorbance", "fat", 0.9),
        ("gasoline", "nir", "octane", np.inf),
        ("dti", "cca", "pasat", np.inf),
    ],
)
def test_real_sets_gain_or_do_not_lose(real_data, name, curve, response, most):
    table = pd.read_csv(real_data / f"{name}.csv").drop_duplicates().dropna(subset=response)
    X, y, rows = table.filter(like=f"{curve}_").to_numpy(), table[response].to_numpy(), np.arange(len(table))
    folds = [(rows[rows % 5 != k], rows[k::5]) for k in range(5)]
    ours, linear = (
        np.sqrt(np.mean((cross_val_predict(model, X, y, cv=folds) - y) ** 2))
        for model in (Polynomial(), sw.FunctionalRegressor())
    )
    assert ours <= min(most, 1.1 * linear)
