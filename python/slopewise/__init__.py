"""Regression on curves in one pass, with honest confidence bands."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the command line starts without the numerical stack.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("distributed")  # it needs Dask, which is optional
