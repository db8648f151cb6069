"""Imports every class of the package that a model file may hold, but for the command line's."""

from slopewise.estimators import exact, polynomial, sgd
from slopewise.families import logistic, quantile
from slopewise.terms import curve, scalar

__all__ = ["curve", "exact", "logistic", "polynomial", "quantile", "scalar", "sgd"]
