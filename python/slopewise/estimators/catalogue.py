"""Imports every class of the package that a model file may hold, but for the command line's."""

from slopewise.estimators import cox, exact, polynomial, response, sgd
from slopewise.families import logistic, quantile
from slopewise.terms import curve, random, scalar, smooth

__all__ = [
    "cox",
    "curve",
    "exact",
    "logistic",
    "polynomial",
    "quantile",
    "random",
    "response",
    "scalar",
    "sgd",
    "smooth",
]
