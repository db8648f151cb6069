"""Cox's model agrees with R's, and its file holds no lifetime."""

import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from references.cox import lifetimes
from sklearn.model_selection import cross_val_score
from support import DAILY, HOURS, assert_close, covered, days, width

# From references/cox.py, with survival 3.8.
PLAIN = [0.4626053163, -0.0920203108, -0.1696816499, -0.2599444040, 0.0415137876, 0.1846212064]
ERRORS = [0.0867311562, 0.0776297210, 0.0762363871, 0.0848171753, 0.0803629292, 0.0585710159]
WEIGHTED = [0.5282545217, -0.0685799472, -0.2891831564, -0.2444535125, 0.0312538896, 0.2232061499]
SURVIVAL, CONCORDANCE = [0.8774821676, 0.5242914358, 0.0804242343], 0.6485452371


def unpenalised():
    return sw.FunctionalCoxRegressor(grid=range(6), penalty=0)


def lives(n_rows, seed=0):
    X, signal = days(n_rows, seed, noise=0)
    rng = np.random.default_rng(seed + 1)
    times, ends = rng.exponential(np.exp(-signal)), rng.exponential(2, n_rows)
    return X, np.column_stack([np.minimum(times, ends), times < ends])


def test_without_a_penalty_it_is_coxph_with_ties_strata_and_weights():
    X, y, strata, weights = lifetimes()
    model = unpenalised().fit(X, y)
    assert_close(model.slope(), PLAIN, 1e-6)
    assert_close(model.predict_survival(X[:1], [1, 5, 20])[0], SURVIVAL, 1e-6)
    assert model.score(X, y) == pytest.approx(CONCORDANCE)
    assert_close(model.predict(X), (X - X.mean(0)) @ PLAIN, 1e-6)
    assert_close(np.sqrt(model.covariance().diagonal()), ERRORS, 0.2)
    assert_close(unpenalised().fit(X, y, weights, strata=strata).slope(), WEIGHTED, 1e-6)
    covariates = sw.FunctionalCoxRegressor(terms=[sw.Scalar("z", slice(None))]).fit(X + 2000, y)
    assert_close(covariates.slope(), PLAIN, 1e-6)


def test_lifetimes_may_be_held_in_any_usual_way():
    X, y = lives(200)
    expected = sw.FunctionalCoxRegressor().fit(X, y).slope()
    structured = np.array(list(zip(y[:, 1], y[:, 0], strict=True)), [("event", "?"), ("time", "f8")])
    for given in structured, pd.DataFrame({"days": y[:, 0], "died": y[:, 1] == 1}), (y[:, 0], y[:, 1]):
        assert_close(sw.FunctionalCoxRegressor().fit(X, given).slope(), expected)


@pytest.mark.parametrize("key", ["time", "event", "event and time"])
def test_a_sorted_table_has_the_bands_of_a_shuffled_one(key):
    X, y = lives(1500)
    order = np.lexsort([y[:, 0] * ("time" in key), y[:, 1] * ("event" in key)])
    plain, ordered = (sw.FunctionalCoxRegressor(HOURS).fit(X[own], y[own]) for own in (slice(None), order))
    assert width(ordered.band()) == pytest.approx(width(plain.band()), rel=0.15)
    assert covered(ordered.band(), DAILY) > 0.85


def test_copies_in_groups_add_no_certainty():
    X, y = lives(300)
    once = sw.FunctionalCoxRegressor().fit(X, y)
    copied = sw.FunctionalCoxRegressor().fit(
        np.tile(X, (4, 1)), np.tile(y, (4, 1)), groups=np.tile(range(300), 4)
    )
    assert width(copied.band()) == pytest.approx(width(once.band()), rel=0.25)


def test_survival_curves_are_those_of_each_stratum():
    rng = np.random.default_rng(0)
    (X, signal), strata = days(6000, noise=0), rng.choice(["slow", "fast"], 6000)
    rates = np.exp(signal) * np.where(strata == "fast", 3e-3, 1e-3)
    times = rng.exponential(1 / rates)
    model = sw.FunctionalCoxRegressor().fit(X, (times.clip(max=900), times < 900), strata=strata)
    at = np.array([0, 50, 300.5, 800])
    assert (
        abs(model.predict_survival(X[:50], at, strata[:50]) - np.exp(-np.outer(rates[:50], at))).mean()
        < 0.015
    )
    for wrong, words in (None, "give strata="), ("other", "no baseline for the stratum 'other'"):
        with pytest.raises(ValueError, match=words):
            model.predict_survival(X[:2], at, wrong)


@pytest.mark.parametrize("n_rows", [300, 4000])
def test_the_validated_concordance_is_that_on_fresh_rows(n_rows):
    model = sw.FunctionalCoxRegressor().fit(*lives(n_rows))
    assert model.validate().concordance == pytest.approx(model.score(*lives(5000, 7)), abs=0.04)
    assert "hazard ratio" in str(model.summary())


def test_a_level_without_events_has_no_lower_limit_to_speak_of():
    X, y = lives(300)
    is_spared = np.arange(300) % 25 == 0
    y[is_spared, 1] = 0
    terms = [sw.Curve("x", slice(24)), sw.Scalar("spared", 24, categorical=True)]
    model = sw.FunctionalCoxRegressor(terms=terms).fit(np.column_stack([X, is_spared]), y)
    effect = model.effect(term="spared")
    assert effect.lower < -10
    assert effect.upper > -2  # about eight events were expected, and none of eight is not so rare at e⁻²


def test_a_file_gives_the_same_answers_and_holds_no_time(tmp_path):
    sizes = []
    for n_rows in 3000, 12_000:
        X, y = lives(n_rows)
        model = sw.FunctionalCoxRegressor().fit(X, y)
        model.save(path := tmp_path / "m")
        sizes.append(path.stat().st_size)
    loaded = sw.load(path)
    assert np.array_equal(loaded.predict_survival(X[:5], [0.1, 1]), model.predict_survival(X[:5], [0.1, 1]))
    assert str(loaded.summary()) == str(model.summary())
    assert not np.isin(loaded.baseline_.times, y[:, 0]).any()
    assert sizes[1] < 1.2 * sizes[0]


def test_it_works_in_cross_validation():
    assert cross_val_score(sw.FunctionalCoxRegressor(), *lives(600), cv=3).min() > 0.6


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda y: y[:, 0], "two columns"),
        (lambda y: y[:, ::-1], "the event is .* in row 0"),
        (lambda y: y + [0, 1], "the event is 2"),
        (lambda y: y * [-1, 1], "not negative"),
        (lambda y: y * [1, 0], "every lifetime is censored"),
        (lambda y: y[1:], "99 rows but X has 100"),
    ],
)
def test_bad_lifetimes_are_refused_and_nothing_is_lost(change, words):
    X, y = lives(100)
    model = sw.FunctionalCoxRegressor().fit(X, y)
    before = model.predict_survival(X, [1])
    with pytest.raises(ValueError, match=words):
        model.fit(X, change(y))
    assert np.array_equal(model.predict_survival(X, [1]), before)


def test_rows_of_no_weight_are_not_read():
    X, y = lives(200)
    expected = sw.FunctionalCoxRegressor().fit(X[5:], y[5:]).predict_survival(X[5:], [1])
    X[:5], y[:5] = np.nan, np.nan
    model = sw.FunctionalCoxRegressor().fit(X, y, sample_weight=np.arange(200) >= 5)
    assert_close(model.predict_survival(X[5:], [1]), expected, 1e-6)
