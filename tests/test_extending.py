"""A term and a family that are defined outside the package work wherever its own do."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pytest
import slopewise as sw
import statsmodels.api as sm
from scipy import sparse
from slopewise.base.schema import tagged
from slopewise.data.frame import ColumnBlock
from slopewise.families.base import Family
from slopewise.report import render_report
from slopewise.terms.base import PenaltyBlock, Term
from slopewise.terms.bases import DemmlerReinsch
from support import DAILY, HOURS, assert_close, covered, days, feed

both = pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])


@tagged("tests.shrunk")
@dataclass(frozen=True, eq=False)
class Shrunk(Term):
    """Covariates under a ridge penalty."""

    name: str
    columns: np.ndarray

    def bind(self, source, basis):
        return self

    @property
    def size(self):
        return len(self.columns)

    @property
    def labels(self):
        return [f"{self.name} {column}" for column in self.columns]

    def read(self, source, slab, threads):
        return ColumnBlock(slab.keep(source.numbers(slab.rows, self.columns)).astype(float))

    def penalty_blocks(self):
        basis = DemmlerReinsch(np.eye(self.size), np.eye(self.size), np.zeros(self.size))
        return [PenaltyBlock(self.name, np.arange(self.size), basis)]

    def contrast(self, at=None):
        return sparse.eye_array(self.size, format="csr")


@tagged("tests.gamma")
@dataclass(frozen=True)
class Gamma(Family):
    name = "gamma"
    has_link = True
    lowest = 1e-100
    below_lowest = "it must be positive"

    def loss(self, responses, predictors):
        ratios = responses * np.exp(-predictors)
        return np.column_stack([ratios - np.log(ratios) - 1, ratios - 1, ratios])

    def mean(self, predictors):
        return np.exp(predictors)

    def intercepts(self, residuals, weights, offsets):
        return np.log([np.average(residuals, weights=weights)])


TERMS = [sw.Curve("day", slice(24), HOURS), Shrunk("gene", np.arange(24, 34))]
GENES = 0.1 * np.cos(np.arange(10))


def survey(n_rows, seed=0):
    rng, (X, signal) = np.random.default_rng([seed, 1]), days(n_rows, seed, noise=0)
    genes = rng.standard_normal((n_rows, 10))
    return np.c_[X, genes], np.exp(2 + signal + genes @ GENES) * rng.gamma(5, 1 / 5, n_rows)


def test_a_new_term_is_smoothed_by_its_own_penalty():
    X, y = survey(700)
    genes = X[:, 24:] - X[:, 24:].mean(0)
    ridge = np.linalg.solve(genes.T @ genes + 0.05 * np.sum(genes**2) * np.eye(10), genes.T @ y)
    assert_close(sw.FunctionalRegressor(terms=TERMS[1:], penalty=0.05).fit(X, y).slope(), ridge)


def test_a_new_term_streams_merges_and_enters_a_polynomial():
    X, y = survey(3000)
    whole, half = (sw.FunctionalRegressor(terms=TERMS).fit(X[:n], y[:n]) for n in (3000, 1500))
    assert_close(half.merge(half.sibling().fit(X[1500:], y[1500:])).predict(X), whole.predict(X))
    assert_close(feed(sw.FunctionalSGDRegressor(terms=TERMS), X, y, 1).predict(X), whole.predict(X), 1e-8)
    products = X[:, 24] * X[:, 25]
    polynomial = sw.FunctionalPolynomialRegressor(2, 1e-9, terms=TERMS[1:]).fit(X, products)
    assert polynomial.component(2)[0, 1] == pytest.approx(0.5, abs=1e-3)


def test_a_new_family_agrees_with_statsmodels():
    X, y = survey(2000)
    model = sw.FunctionalRegressor(terms=TERMS, loss=Gamma(), penalty=0).fit(X, y)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-12)
    assert_close(model.predict(X), peer.fittedvalues, 1e-4)
    assert np.mean(np.ptp(model.band(term="gene")[2:], axis=0) / peer.bse[25:]) == pytest.approx(
        3.96, rel=0.1
    )


@both
def test_they_have_honest_bands(kind):
    shares = []
    for seed in range(10):
        model = kind(terms=TERMS, loss=Gamma(), random_state=seed).fit(*survey(3000, seed))
        shares.append([covered(model.band(), DAILY), covered(model.band(term="gene"), GENES)])
    assert np.mean(shares, 0).min() >= 0.9


@both
def test_they_are_saved_shown_and_checked(kind, tmp_path):
    X, y = survey(2000)
    model = kind(terms=TERMS, loss=Gamma()).fit(X, y)
    model.save(tmp_path / "model")
    loaded = sw.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(X, of="mean"), model.predict_interval(X, of="mean"))
    assert loaded.summary().facts["loss"] == "gamma"
    assert [row["covariate"] for row in loaded.summary().covariates] == TERMS[1].labels
    assert len(loaded.plot("gene").get_yticklabels()) == 10
    plt.close("all")
    assert "The coefficients of gene are not listed" in render_report(loaded)
    assert loaded.validate().deviance == pytest.approx(loaded.validate(*survey(2000)).deviance, rel=0.1)
    with pytest.raises(ValueError, match="y is -1.0 in row 1; it must be positive"):
        getattr(loaded, "partial_fit", loaded.fit)(X[:2], np.array([1.0, -1.0]))


def test_what_a_new_family_raises_reaches_the_caller():
    class Broken(Gamma):
        def loss(self, responses, predictors):
            raise ZeroDivisionError("in the loss")

    with pytest.raises(ZeroDivisionError, match="in the loss"):
        sw.FunctionalRegressor(terms=TERMS, loss=Broken(), n_jobs=2).fit(*survey(5000))
