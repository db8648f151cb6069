"""What every estimator shares: reading X, changing all at once or not at all, saving, and display."""

import copy
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from slopewise import storage, threads
from slopewise.design import Design
from slopewise.inputs import FrameSource, Source, source_of
from slopewise.solution import Solution
from slopewise.summary import Summary

# Kept beside the estimators, so that they stay plain data to copy, pickle and compare.
_LOCKS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOCKS.clear)


class FunctionalEstimator(BaseEstimator):
    """A subclass keeps what it has learned in ``_state``, whose ``design`` says how to read X."""

    terms: Any
    n_jobs: int | None
    n_features_in_: int
    _state: Any = None

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Stores a constructor's arguments untouched, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None and self._state.seen > 0

    def _fitted(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} has seen no rows yet; call fit first")
        return self._state

    @property
    def _lock(self) -> Any:
        return _LOCKS.get(self) or _LOCKS.setdefault(self, threading.RLock())

    @contextmanager
    def _change(self, forget: bool = False) -> Iterator[Self]:
        """A draft of this estimator, which takes its place only if the block ends without an error."""
        with self._lock:
            draft = object.__new__(type(self))
            kept = self.__dict__.items()
            draft.__dict__.update(
                {k: v for k, v in kept if not (forget and (k.endswith("_") or k == "_state"))}
            )
            yield draft
            self.__dict__ = draft.__dict__

    def _source(self, X: Any) -> Source:
        """Checks X against the columns that the model knows, or notes them if it knows none."""
        source, first = source_of(X, mixed=self.terms is not None), self._state is None
        names = self.__dict__.get("feature_names_in_")
        if isinstance(source, FrameSource):
            if not first and names is not None and self.terms is not None:
                source.match(names, self._state.design.columns)
            elif first or names is None or source.names != names.tolist():
                validate_data(self, X, skip_check_array=True, reset=first)
        elif first or names is not None or source.shape[1] != self.n_features_in_:
            validate_data(self, source.values, skip_check_array=True, reset=first)
        return source

    def _merge(self, other: Any, shared: Sequence[str]) -> Self:
        """Adds another model's state, through its ``copy`` and ``merged``, if they agree on ``shared``."""
        if type(other) is not type(self):
            raise ValueError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        for name in (name for name in shared if getattr(self, name) != getattr(other, name)):
            raise ValueError(f"cannot merge models that differ in {name}")
        with other._lock:
            noted = {name: value for name, value in other.__dict__.items() if name.endswith("_")}
            state = other._state and other._state.copy()
        with self._change() as draft:
            if draft._state is None:
                for name in ("grid", "domain", "terms"):
                    if repr(getattr(self, name)) != repr(getattr(other, name)):
                        raise ValueError(f"cannot merge models that differ in {name}")
                draft.__dict__.update(noted, _state=state)
            elif state is not None:
                merged = draft._state.merged(state, threads.count(self.n_jobs))
                for name in ("n_features_in_", "feature_names_in_"):
                    if not np.array_equal(draft.__dict__.get(name, []), noted.get(name, [])):
                        raise ValueError(f"cannot merge models that were given different columns ({name})")
                draft._state = merged
        return self

    def _sibling(self) -> Self:
        sibling = copy.copy(self)
        sibling._state = self._fitted().emptied()
        return sibling

    def _solution(self) -> Solution:
        """The linear fit to the rows so far."""
        raise NotImplementedError

    def _read(self, X: Any) -> tuple[Solution, Source]:
        with self._lock:
            return self._solution(), self._source(X)

    @threads.serial_blas
    def novelty(self, X: Any) -> np.ndarray:
        """How unlike the training rows each row is. Compare it with ``novelty_threshold()``."""
        solution, source = self._read(X)
        slabs = solution.design.features(source, threads.count(self.n_jobs))
        return np.concatenate([solution.novelty.scores(features) for _, features in slabs])

    @threads.serial_blas
    def novelty_threshold(self, level: float = 0.99) -> float:
        """The novelty that this share of new rows stays below, if they are like the training rows."""
        return self._solution().novelty.threshold(level)

    @property
    def n_rows_(self) -> int:
        """The rows seen, leaving out those of weight zero."""
        return int(self._fitted().seen)

    @property
    def curves_(self) -> dict[str, np.ndarray]:
        """Each curve term's grid, by its name."""
        design: Design = self._fitted().design
        return {term.name: term.grid.points.copy() for term in design.curves}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, atomically, for ``slopewise.load``. A stream can be resumed from it exactly."""
        with self._lock:
            self._fitted()
            plain = object.__new__(type(self))
            names = {*self.get_params(deep=False), "_state"}
            plain.__dict__.update({k: v for k, v in self.__dict__.items() if k in names or k.endswith("_")})
            if isinstance(self.__dict__.get("random_state"), np.random.RandomState | np.random.Generator):
                plain.__dict__["random_state"] = None  # the seed drawn from it is in the state
            storage.save(plain, path)

    def summary(self) -> Summary:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self._repr_mimebundle_().get("text/html", "")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self.summary()._repr_html_()}
