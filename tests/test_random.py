"""Random intercepts are those of a linear mixed model, however the rows arrive."""

import warnings

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
import statsmodels.api as sm
from studies import inside
from support import DAILY, HOURS, assert_close, covered, days, feed

TERMS = [sw.Curve("x", slice(24), grid=HOURS), sw.Random("id", 24)]


def visits(n_rows, n_subjects, seed=0, noise=0.3):
    rng = np.random.default_rng(seed + 100)
    (X, y), ids, effects = (
        days(n_rows, seed, noise),
        rng.integers(0, n_subjects, n_rows),
        rng.normal(0, 0.6, n_subjects),
    )
    return np.column_stack([X, ids]), y + effects[ids], effects


def test_with_covariates_alone_it_is_reml_in_a_linear_mixed_model():
    X, y, _ = visits(400, 70)
    model = sw.FunctionalRegressor(terms=[sw.Scalar("z", [3, 12]), sw.Random("id", 24)]).fit(X, y)
    peer = sm.MixedLM(y, sm.add_constant(X[:, [3, 12]]), X[:, 24]).fit(gtol=1e-9)
    assert_close(model.slope("z"), peer.fe_params[1:], 1e-3)
    assert model.variance_ == pytest.approx(peer.cov_re.item(), rel=0.01)
    assert_close(model.slope("id"), [own.item() for own in peer.random_effects.values()], 3e-3)
    assert_close(model.predict(X), peer.fittedvalues, 3e-3)


def test_chunks_and_merged_parts_equal_one_fit():
    X, y, _ = visits(5000, 900)
    whole = sw.FunctionalRegressor(terms=TERMS).fit(X, y)
    first, second = (
        sw.FunctionalRegressor(terms=TERMS).fit(X[own], y[own] + 0)
        for own in (slice(2700), slice(2700, None))
    )
    for other in feed(sw.FunctionalRegressor(terms=TERMS), X, y, 333), first.merge(second):
        assert_close(other.predict(X), whole.predict(X), 1e-6)
        assert_close(other.band(term="x")[1:], whole.band(term="x")[1:], 1e-5)
        assert_close(other.band(term="id")[1:], whole.band(term="id")[1:], 1e-5)


def test_intervals_hold_for_levels_and_for_known_and_new_subjects():
    X, y, effects = visits(6000, 600)
    model = sw.FunctionalRegressor(terms=TERMS).fit(X[:2000], y[:2000])
    band = model.band(term="id")
    assert 0.92 < covered(band, effects[band.grid.astype(int)]) < 0.98
    known, new = (
        model.predict_interval(X[2000:]),
        model.predict_interval(X[2000:] + 1000 * (np.arange(25) == 24)),
    )
    assert 0.93 < inside(known, y[2000:]).mean() < 0.97
    assert 0.93 < inside(new, y[2000:]).mean() < 0.97
    assert np.diff(known).mean() < 0.65 * np.diff(new).mean()
    assert model.validate().rmse == pytest.approx(np.hypot(0.3, 0.6), rel=0.07)
    left_out = model.diagnostics(X[:2000], y[:2000], training=True)
    assert left_out.residual.std() == pytest.approx((model.predict(X[2000:]) - y[2000:]).std(), rel=0.08)
    assert left_out.outlier.mean() < 0.025


def test_an_unseen_or_missing_level_predicts_as_zero():
    X, y, _ = visits(300, 30)
    table = pd.DataFrame(X[:, :24]).add_prefix("x").assign(id=[f"s{own:.0f}" for own in X[:, 24]])
    model = sw.FunctionalRegressor(terms=[TERMS[0], sw.Random("id", "id")]).fit(table, y)
    rows = table.iloc[[0, 0, 0]].assign(id=["s7", "stranger", None])
    effect = model.slope("id")[list(model.band(term="id").grid).index("s7")]
    assert_close(model.predict(rows) - model.intercept_ - X[0, :24] @ model.slope("x"), [effect, 0, 0])
    assert model.contrast(rows[:1], rows[1:2]).estimate == pytest.approx(effect)
    with pytest.raises(ValueError, match="'id' is missing in row 2"):
        model.partial_fit(rows, y[:3])


def test_no_variance_is_found_where_there_is_none_or_none_can_be_told():
    X, y = days(600)
    for ids in np.arange(600) % 60, np.arange(600):
        model = sw.FunctionalRegressor(terms=TERMS).fit(np.column_stack([X, ids]), y)
        assert model.variance_ < 0.005
        assert model.test("id").p_value > 0.05


def test_each_response_has_a_variance_of_its_own():
    X, y, _ = visits(900, 100)
    other = np.where(X[:, 24] < 20, np.nan, days(900)[1])
    both = sw.FunctionalRegressor(terms=TERMS).fit(X, np.column_stack([y, other]))
    assert_close(both.predict(X)[:, 0], sw.FunctionalRegressor(terms=TERMS).fit(X, y).predict(X), 1e-6)
    assert both.variance_[1] < 0.01 < 0.2 < both.variance_[0]


def test_levels_do_not_count_against_the_limit():
    X, y, _ = visits(30_000, 10_000)
    model = sw.FunctionalRegressor(terms=TERMS).fit(X, y)
    assert model.variance_ == pytest.approx(0.36, rel=0.06)
    assert covered(model.band(term="x"), DAILY) > 0.85


@pytest.mark.parametrize("kind", ["poisson", "huber", "three classes"])
def test_one_pass_agrees_with_the_exact_fit(kind):
    (X, signal, _), rng = visits(7000, 350, noise=0), np.random.default_rng(1)
    if kind == "three classes":
        y = (np.outer(signal, [0, 1, -1]) + rng.gumbel(size=(7000, 3))).argmax(1)
        exact, stream = sw.FunctionalClassifier(terms=TERMS), sw.FunctionalSGDClassifier(terms=TERMS)
    else:
        y = rng.poisson(np.exp(1 + signal)) if kind == "poisson" else signal + 0.3 * rng.standard_t(3, 7000)
        exact, stream = (
            own(terms=TERMS, loss=kind) for own in (sw.FunctionalRegressor, sw.FunctionalSGDRegressor)
        )
    exact.fit(X, y), feed(stream, X, y, 900)
    assert stream.variance_ == pytest.approx(exact.variance_, rel=0.15)
    assert abs(stream.slope("x") - exact.slope("x")).max() < 0.25 * np.ptp(DAILY)
    assert np.corrcoef(stream.slope("id").ravel(), exact.slope("id").ravel())[0, 1] > 0.99


def test_a_halflife_follows_a_subject_who_changes():
    X, y, effects = visits(6000, 20)
    y[3000:] += 2 * (X[3000:, 24] == 3)
    model = feed(sw.FunctionalRegressor(terms=TERMS, halflife=400), X, y, 700)
    found = model.slope("id")
    assert found[3] - np.delete(found, 3).mean() == pytest.approx(
        2 + effects[3] - np.delete(effects, 3).mean(), abs=0.15
    )


def test_saving_says_that_it_keeps_the_labels(tmp_path):
    X, y, _ = visits(3000, 500)
    model = sw.FunctionalRegressor(terms=TERMS).fit(X[:2500], y[:2500])
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        model.save(tmp_path / "answers")
    assert "cannot learn more" in str(caught[0].message)
    assert "holds every label of 'id'" in str(caught[1].message)
    with warnings.catch_warnings(action="ignore"):
        model.save(tmp_path / "whole", keep_rows=True)
    loaded = sw.load(tmp_path / "answers")
    assert np.array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert str(loaded.summary()) == str(model.summary())
    resumed = sw.load(tmp_path / "whole").partial_fit(X[2500:], y[2500:])
    assert_close(resumed.predict(X), model.partial_fit(X[2500:], y[2500:]).predict(X))


@pytest.mark.parametrize(
    ("model", "groups", "words"),
    [
        (sw.FunctionalRegressor(terms=[*TERMS, sw.Random("site", 0)]), None, "one Random term"),
        (sw.FunctionalRegressor(terms=TERMS), np.arange(100) % 7, "are this model's groups"),
        (sw.FunctionalRegressor(terms=TERMS, dependence="both"), None, "cut across"),
        (sw.FunctionalSGDRegressor(terms=TERMS, step=sw.KernelStep(0.5)), None, "KernelStep cannot"),
        (sw.FunctionalPolynomialRegressor(terms=TERMS), None, "a polynomial model cannot"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(model, groups, words):
    X, y, _ = visits(100, 20)
    with pytest.raises(ValueError, match=words):
        model.fit(X, y, groups=groups)
    sw.FunctionalRegressor(terms=TERMS).fit(X, y, groups=X[:, 24] + 5)


@pytest.mark.parametrize("n_subjects", [40, 2000])
def test_a_quantile_does_not_pass_through_the_rows_of_small_levels(n_subjects):
    X, y, effects = visits(4000, n_subjects)
    model = sw.FunctionalRegressor(terms=TERMS, loss=sw.Quantile(0.8)).fit(X[:2000], y[:2000])
    assert model.variance_ == pytest.approx(effects.var(), rel=0.3)
    assert covered(model.band(term="x"), DAILY) > 0.8
    is_known = np.isin(X[2000:, 24], X[:2000, 24])
    below = np.mean((y[2000:] < model.predict(X[2000:]))[is_known])
    assert below == pytest.approx(0.8, abs=0.03 if n_subjects == 40 else 0.06)


def test_a_frailty_has_the_variance_that_was_drawn():
    ratios = []
    for seed in range(1, 7):
        X, signal, effects = visits(3000, 100, seed=seed, noise=0)
        times = np.random.default_rng(seed + 1).exponential(np.exp(-signal))
        model = sw.FunctionalCoxRegressor(terms=TERMS).fit(X, (times.clip(max=3), times < 3))
        assert np.corrcoef(model.slope("id"), effects)[0, 1] > 0.9
        ratios.append(model.variance_ / effects.var())
    assert np.mean(ratios) == pytest.approx(1, rel=0.08)


def test_known_patients_are_predicted_as_well_as_by_pfr(real_data):
    table = pd.read_csv(real_data / "dti.csv").dropna(subset="pasat")
    is_last = table.visit == table.groupby("subject").visit.transform("max")
    terms = [sw.Curve("cca", slice("cca_1", "cca_93")), sw.Random("subject", "subject")]
    model = sw.FunctionalRegressor(terms=terms).fit(table[~is_last], table.pasat[~is_last])
    assert model.validate(table[is_last], table.pasat[is_last]).rmse < 1.05 * 7.7
