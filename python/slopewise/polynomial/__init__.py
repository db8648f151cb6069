"""Regularised polynomial regression on curves, after Holzleitner and Pereverzyev. See docs/polynomial.md."""
