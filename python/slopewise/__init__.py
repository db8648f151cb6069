"""Regression on curves in one pass, with honest confidence bands."""

from importlib import import_module
from typing import Any

# Names load on first use, so that the command line starts without the numerical stack.
_HOMES = {
    "Band": "inference",
    "Curve": "terms",
    "Cutoff": "polynomial.schemes",
    "FunctionalClassifier": "estimators.exact",
    "FunctionalPolynomialRegressor": "estimators.polynomial",
    "FunctionalRegressor": "estimators.exact",
    "FunctionalSGDClassifier": "estimators.sgd",
    "FunctionalSGDRegressor": "estimators.sgd",
    "Interval": "inference",
    "KernelStep": "learners.kernel",
    "Landweber": "polynomial.schemes",
    "Penalty": "smoothing",
    "Quantile": "losses",
    "SavitzkyGolay": "preprocessing",
    "Scalar": "terms",
    "StandardNormalVariate": "preprocessing",
    "Tikhonov": "polynomial.schemes",
    "curves_from_long": "io.long",
    "load": "storage",
}
_MODULES = ("datasets", "distributed", "plots")
__all__ = [*_HOMES, "datasets", "plots"]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
