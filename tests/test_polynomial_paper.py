"""The polynomial estimator against the paper's equations, solved densely."""

import runpy
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import slopewise as sw
from slopewise import _core
from support import assert_close

GRID = np.array([0, 0.2, 0.5, 1.1, 1.5])
WEIGHTS = np.convolve(np.diff(GRID), [0.5, 0.5])
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(0.2, 0.7, (2, 45, 5))
Y = np.sin(X[:, 1] + X[:, 3]) + X[:, 2] ** 2 + 0.1 * RNG.standard_normal(45)
SOLVERS = ["dual", "primal", "lowrank", "auto"]


def paper(degree, regularization, scheme=None, solver="auto"):
    scheme = scheme or sw.Tikhonov()
    return sw.FunctionalPolynomialRegressor(degree, regularization, scheme, False, solver, GRID, (0, 1.5))


def gram(left, right, degree):
    return sum((left * WEIGHTS @ right.T) ** power for power in range(degree + 1))


def tikhonov(X, y, degree, strength, iterations=1):
    b, shift = np.zeros(len(y)), len(y) * strength
    for _ in range(iterations):
        b = np.linalg.solve(gram(X, X, degree) + shift * np.eye(len(y)), y + shift * b)
    return b


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("degree", [1, 2, 3, 4])
def test_predictions_and_components_are_those_of_the_papers_equations(degree, solver):
    for iterations in range(1, 6):
        b = tikhonov(X, Y, degree, 0.01, iterations)
        model = paper(degree, 0.01, sw.Tikhonov(iterations), solver).fit(X, Y)
        assert_close(model.predict(NEW), gram(NEW, X, degree) @ b, 1e-8)
        for order in range(degree + 1):
            expected = sum(reduce(np.multiply.outer, [x] * order, own) for own, x in zip(b, X, strict=True))
            assert_close(model.component(order, at=GRID if order > 2 else None), expected, 1e-8)
    spectrum = np.linalg.eigvalsh(gram(X, X, degree) / len(X))
    assert model.effective_dimension_ == pytest.approx(np.sum(spectrum / (spectrum + 0.01)), 1e-8)
    assert (model.degree_, model.regularization_) == (degree, 0.01)
    assert not model.component(degree + 1, at=GRID[:2]).any()


@pytest.mark.parametrize("solver", SOLVERS)
def test_landweber_is_gradient_descent_and_cutoff_is_truncation(solver):
    matrix = gram(X, X, 2) / len(X)
    spectrum, vectors = np.linalg.eigh(matrix)
    descended, kept = np.zeros(len(X)), spectrum >= 0.01
    for _ in range(int(np.ceil(spectrum[-1] / 0.01))):
        descended += (Y - matrix @ descended) / spectrum[-1]
    truncated = vectors[:, kept] @ (Y @ vectors[:, kept] / spectrum[kept])
    for scheme, b in (sw.Landweber(), descended), (sw.Cutoff(), truncated):
        assert_close(
            paper(2, 0.01, scheme, solver).fit(X, Y).predict(NEW), gram(NEW, X, 2) @ b / len(X), 1e-8
        )


@pytest.mark.parametrize("standardize", [False, True])
def test_the_solvers_agree_and_weigh_rows_as_repeats(standardize):
    counts = 1 + np.arange(45) % 3
    models = [paper(3, 0.01, solver=solver).set_params(standardize=standardize) for solver in SOLVERS]
    expected = models[0].fit(X.repeat(counts, 0), Y.repeat(counts)).predict(NEW)
    for model in models:
        assert_close(model.fit(X, Y, counts).predict(NEW), expected, 1e-8)


ROW_WEIGHTS = 1.0 + np.arange(45) % 3


def left_out_errors(matrix, strength, labels):
    """Each row's error under ridge regression with this Gram matrix, refitted without the row's group."""
    errors = np.empty(len(Y))
    for out in (labels == label for label in np.unique(labels)):
        ridge = np.diag(strength * ROW_WEIGHTS.sum() / ROW_WEIGHTS[~out])
        errors[out] = Y[out] - matrix[out][:, ~out] @ np.linalg.solve(matrix[~out][:, ~out] + ridge, Y[~out])
    return errors


def standardised_gram():
    """For X as five covariates, with the whitening of 100 and the scale of ¼ that the manual gives."""
    shares = ROW_WEIGHTS / ROW_WEIGHTS.sum()
    centred = X - shares @ X
    centred /= np.sqrt(shares @ centred**2)
    variances, directions = np.linalg.eigh(centred.T * shares @ centred)
    weights = variances / (variances.sum() + 100 * variances)
    scores = centred @ directions * np.sqrt(weights / weights.sum() / 4 / variances)
    # A free intercept is one whose penalty is negligible.
    return 1e7 + scores @ scores.T + (scores @ scores.T) ** 2


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("group_size", [1, 4])
def test_the_error_out_of_sample_is_that_of_refitting_without_each_group(group_size, standardize):
    labels, model, matrix = np.arange(45) // group_size, paper(2, 0.01, solver="dual"), gram(X, X, 2)
    if standardize:
        model.set_params(standardize=True, grid=None, domain=None, terms=[sw.Scalar("z", slice(5))])
        matrix = standardised_gram()
    found = model.fit(X, Y, ROW_WEIGHTS, labels).summary().facts["RMSE out of sample"]
    assert found == pytest.approx(np.sqrt(np.mean(left_out_errors(matrix, 0.01, labels) ** 2)), 1e-4)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_chosen_regularization_has_the_least_error_when_refitted(grouped):
    labels = np.arange(45) // (4 if grouped else 1)
    chosen = paper(2, "auto").fit(X, Y, ROW_WEIGHTS, labels if grouped else None).regularization_
    errors = [ROW_WEIGHTS @ left_out_errors(gram(X, X, 2), own * chosen, labels) ** 2 for own in (0.3, 1, 3)]
    assert np.argmin(errors) == 1


@pytest.mark.parametrize(("solver", "groups"), [("dual", np.arange(45)), ("primal", None)])
@pytest.mark.parametrize("scheme", [sw.Tikhonov(3), sw.Landweber(), sw.Cutoff()], ids=str)
def test_other_schemes_are_judged_as_five_refits_would_judge_them(scheme, solver, groups):
    facts = paper(2, 0.01, scheme, solver).fit(X, Y, groups=groups).summary().facts
    folds = [np.arange(45) % 5 == k for k in range(5)]
    misses = [paper(2, 0.01, scheme).fit(X[~out], Y[~out]).predict(X[out]) - Y[out] for out in folds]
    assert facts["RMSE out of sample"] ** 2 == pytest.approx(np.mean(np.square(misses)), 1e-8)


@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_the_toy_problem_is_recovered_by_degree_two_alone(solver):
    toy = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "polynomial_toy.py"))
    assert toy["error"](40, 2, 1e-9, solver=solver) < 1e-8
    assert toy["error"](40, 1, 1e-9, solver=solver) > 1
    assert toy["error"](40, 2, 1e-9, 0 * toy["U2"], solver) < 1e-8


@pytest.mark.parametrize(("n_points", "solver"), [(12, "primal"), (80, "dual")])
def test_auto_is_exact_where_that_is_cheap(n_points, solver):
    curves = np.random.default_rng(1).standard_normal((1200, n_points))
    y, products = curves[:, 0] * curves[:, 1], curves @ curves.T / n_points
    model = sw.FunctionalPolynomialRegressor(2, 1e-4, standardize=False, domain=(-0.5, n_points - 0.5))
    model.set_params(grid=np.arange(n_points)).fit(curves / np.sqrt(n_points), y)
    matrix = 1 + products + products**2
    assert model.solver_ == solver
    expected = matrix @ np.linalg.solve(matrix + 0.12 * np.eye(1200), y)
    assert_close(model.predict(curves / np.sqrt(n_points)), expected, 1e-8)


def test_the_bindings_refuse_inconsistent_arguments():
    scores, index, ones = np.ones((3, 2)), np.zeros(1, np.uintp), np.ones(3)
    square = np.ones((2, 2))
    for call, arguments in [
        (_core.polynomial_gram, (scores, 0, 2, np.empty((2, 2)), 1)),
        (_core.polynomial_gram, (scores, 3, 2, np.empty((3, 3)), 1)),
        (_core.polynomial_gram, (scores, 0, 2**60, np.empty((3, 3)), 1)),
        (_core.polynomial_gram, (scores.T, 0, 2, np.empty((2, 2)), 1)),
        (_core.polynomial_values, ((index + 1, index), scores, ones[:2], np.empty(3), 1)),
        (_core.polynomial_values, ((index, index + 2), scores, ones[:2], np.empty(3), 1)),
        (_core.polynomial_values, ((np.ones((1, 3)), 2), scores, ones, np.empty(3), 1)),
        (_core.polynomial_values, ((np.ones((2**40, 0)), 2), np.ones((3, 0)), ones, np.empty(3), 1)),
        (_core.polynomial_moments, ((index, index), scores, ones, ones[:2], np.zeros((3, 3)), 1)),
        (_core.polynomial_moments, ((index, index), scores, ones, ones, square, 1)),
    ]:
        with pytest.raises(ValueError, match="inconsistent arguments|not C-contiguous"):
            call(*arguments)
    with pytest.raises(TypeError, match="borrowed"):
        _core.polynomial_gram(square, 0, 2, square, 1)
