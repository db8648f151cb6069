"""What every estimator shares: reading X, changing all at once or not at all, saving, and display."""

import copy
import os
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from slopewise.base import threads
from slopewise.data.chunks import Chunk
from slopewise.data.sources import (
    ArraySource,
    CodedSource,
    FrameSource,
    JoinedSource,
    Source,
    as_floats,
    source_of,
    without_codes,
)
from slopewise.data.vectors import (
    Counted,
    clusters_of,
    codes_of,
    names_of,
    numbers_of,
    offsets_of,
    weights_of,
)
from slopewise.estimators import deciding, files
from slopewise.estimators.deciding import Deciding
from slopewise.estimators.gate import Gate
from slopewise.estimators.scales import scales_of
from slopewise.estimators.state import State
from slopewise.estimators.term_settings import settings_of, with_settings
from slopewise.families.base import Family
from slopewise.learners.plan import merged_if_both
from slopewise.terms.design import Design
from slopewise.terms.steps import Steps

if TYPE_CHECKING:
    from slopewise.display.summary import Summary

# Kept beside the estimators, so that they stay plain data to copy, pickle and compare.
_LOCKS: weakref.WeakKeyDictionary[BaseEstimator, AbstractContextManager[bool]] = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOCKS.clear)

Learned = TypeVar("Learned", bound=State)


def _is_learned(attribute: str) -> bool:
    return attribute.endswith("_") or attribute in ("_state", "_gate")


class FunctionalEstimator(BaseEstimator, Generic[Learned]):
    """A subclass keeps what it has learned in ``_state``."""

    grid: Any
    domain: Any
    terms: Any
    n_jobs: int | None
    n_features_in_: int
    responses_: list[object]
    missing_values: Any
    preprocess: Any
    _state: Learned | Deciding[Learned] | None = None
    _gate: Gate | None = None

    def _keep(self, arguments: dict[str, object]) -> None:
        """Stores a constructor's arguments untouched, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None and self._state.seen > 0

    def _learning(self) -> Learned | Deciding[Learned]:
        if self._state is None or not self._state.seen:
            raise NotFittedError(f"this {type(self).__name__} has seen no rows yet; call fit first")
        return self._state

    def _fitted(self) -> Learned:
        """The state that answers."""
        state = self._learning()
        return state.answering(threads.count(self.n_jobs)) if isinstance(state, Deciding) else state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With ``deep``, each term's settings are there too, as ``name__setting``."""
        return super().get_params(deep) | (settings_of(self.terms) if deep else {})

    def set_params(self, **parameters: Any) -> Self:
        """``name__setting`` puts a changed copy of that term in ``terms``."""
        terms = parameters.get("terms", self.terms)
        of_terms = {name: parameters.pop(name) for name in settings_of(terms).keys() & parameters.keys()}
        return super().set_params(
            **parameters | ({"terms": with_settings(terms, of_terms)} if of_terms else {})
        )

    @property
    def _lock(self) -> AbstractContextManager[bool]:
        return _LOCKS.get(self) or _LOCKS.setdefault(self, threading.RLock())

    @contextmanager
    def _change(self, forget: bool = False) -> Iterator[Self]:
        """A draft of this estimator, which takes its place only if the block ends without an error."""
        with self._lock:
            draft = object.__new__(type(self))
            draft.__dict__.update(self.__dict__)
            if forget:
                for name in filter(_is_learned, self.__dict__):
                    delattr(draft, name)
            yield draft
            self.__dict__ = draft.__dict__

    def _source(self, X: Any) -> Source:
        return self._coded(self._plain_source(X))

    def _training_source(self, X: Any, y: Any) -> Source:
        return self._source(X)

    def _coded(self, source: ArraySource | FrameSource | JoinedSource) -> Source:
        return CodedSource(source, self._codes) if self._codes else source

    def _plain_source(self, X: Any) -> ArraySource | FrameSource:
        """Checks X against the columns that the model knows, or notes them if it knows none."""
        source, first = source_of(X, mixed=self.terms is not None), self._state is None
        names = self.__dict__.get("feature_names_in_")
        if isinstance(source, FrameSource):
            if self.terms is not None and all(isinstance(name, int | float) for name in source.names):
                # scikit-learn notes only names that are text.
                if first:
                    self.column_numbers_in_ = source.names
                names = self.__dict__.get("column_numbers_in_", names)
            if self._state and names is not None and self.terms is not None:
                used = self._state.design.columns
                source.match(names, used[used < len(names)])
            elif first or names is None or source.names != list(names):
                validate_data(self, source.frame.to_native(), skip_check_array=True, reset=first)
        elif first or names is not None or source.shape[1] != self.n_features_in_:
            validate_data(self, source.values, skip_check_array=True, reset=first)
        return source

    @property
    def _codes(self) -> tuple[float, ...]:
        return self._gate.codes if self._gate else codes_of(self.missing_values)

    def _responses(self, y: Any, counted: Counted, n_rows: int, classes: Any) -> tuple[np.ndarray, Family]:
        """The checked responses, a column each, and their family. The first call notes ``responses_``."""
        raise NotImplementedError

    def _empty_state(self, source: Source, family: Family, n_responses: int, n_groupings: int) -> Learned:
        raise NotImplementedError

    def _check_reaches(self, design: Design) -> None:
        for term in design.terms:
            if term.reach != "all":
                raise ValueError(
                    f"term {term.name!r} has reach={term.reach!r}, which is for a curve as the response: use "
                    "FunctionalResponseRegressor"
                )

    @staticmethod
    def _offsets(exposure: Any, n_rows: int, family: Family, counted: Counted = True) -> np.ndarray | None:
        if exposure is None:
            return None
        if not family.takes_exposure:
            raise ValueError(f"exposure is for loss='poisson', not {family.name}")
        return offsets_of(exposure, n_rows, counted)

    def _without_coded(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[Any, np.ndarray | None]:
        """y with NaN for its codes, and no weight for the rows in which those leave no response."""
        if not self._codes or is_classifier(self) or np.shape(y)[:1] != (n_rows,):
            return y, weights
        given = as_floats(y) if isinstance(y, np.ndarray) and y.dtype.kind == "f" else numbers_of(y, "y")
        y = without_codes(given, self._codes)
        was_empty, is_empty = (np.isnan(own).reshape(n_rows, -1).all(1) for own in (given, y))
        return y, (was_empty | ~is_empty) * (1.0 if weights is None else weights)

    def _opened(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any, classes: Any
    ) -> tuple[Any, Gate, Chunk]:
        """The state and the gate of this draft, and the checked rows that are to be added to it."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if self._state is None and (names := names_of(y)):
            self.response_names_in_ = names
        source = self._training_source(X, y)
        n_rows = source.shape[0]
        given = weights_of(sample_weight, n_rows)
        y, weights = self._without_coded(y, given, n_rows)
        counted = True if weights is None else weights > 0
        responses, family = self._responses(y, counted, n_rows, classes)
        clusters, n_groupings = (None, 0) if groups is None else clusters_of(groups, n_rows, counted)
        offsets = self._offsets(exposure, n_rows, family, counted)
        if offsets is not None:
            self.had_exposure_ = True
        chunk = Chunk(source, responses, weights, offsets, clusters, n_groupings)
        state: Any = self._state or self._empty_state(source, family, responses.shape[1], n_groupings)
        if not self._state:
            self._check_reaches(state.design)
        if not self._state and any(term.is_undecided for term in state.design.terms):
            state = Deciding(state, state)
        gate = self._gate or Gate.of(state.screened_design, family, responses.shape[1], self._codes)
        if isinstance(source, CodedSource):
            chunk = chunk.without(scales_of(state.design, 0).only_codes(chunk, source.plain))
            n_coded = (n_rows if given is None else np.count_nonzero(given)) - len(chunk)
            gate = replace(gate, n_dropped=gate.n_dropped + int(n_coded))
        if random := state.design.random:
            chunk = chunk.by_levels(random.name, random.clusters(source, counted))
        return state, gate, chunk

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any = None) -> Self:
        with self._change(forget=True) as draft:
            state, gate, chunk = draft._opened(X, y, sample_weight, groups, exposure, None)
            if not len(chunk):
                raise ValueError("every sample_weight is zero, so there are no rows to fit")
            for column in np.flatnonzero(np.isnan(chunk.responses[0])):
                if np.isnan(chunk.responses[:, column]).all():
                    raise ValueError(f"column {column} of y has no values")
            n_threads = threads.count(self.n_jobs)
            draft._gate, draft._state, _ = gate.passed(
                state, chunk, lambda own, rows: own.fitted(rows, n_threads), True
            )
        return self

    def _append(self, X: Any, y: Any, classes: Any) -> bool:
        """Takes a few plain rows the short way, if there is one for them, and says whether it did."""
        return False

    def _partial_fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any = None, classes: Any = None
    ) -> Self:
        if sample_weight is None and groups is None and exposure is None and self._append(X, y, classes):
            return self
        with self._change() as draft:
            state, gate, chunk = draft._opened(X, y, sample_weight, groups, exposure, classes)
            n_threads = threads.count(self.n_jobs)
            passage = gate.passed(state, chunk, lambda own, rows: own.extended(rows, n_threads), False)
            draft._gate, draft._state, notes = passage
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return self

    def _conclude(self) -> list[str]:
        """Drops the rows that wait for others to follow them, and says which."""
        if not (self._gate and self._state):
            return []
        self._gate, notes = self._gate.concluded(self._state.seen)
        return notes

    def _are_ordinary(self, X: Any, y: Any) -> np.ndarray:
        """Which of some training rows are no wilder than those that were learned."""
        assert self._gate
        source = self._training_source(X, y)
        responses = self._responses(y, True, source.shape[0], None)[0]
        return self._gate.are_ordinary(Chunk(source, responses))

    def _completed(self, summary: "Summary") -> "Summary":
        """With what was done to the rows on their way in."""
        from slopewise.display.facts import preprocessing

        counts = {"dropped": self.n_dropped_, "waiting": len((self._gate and self._gate.waiting) or ())}
        screening: dict[str, object] = {
            name: f"{count:,} row{'s' * (count > 1)} with a wild value or a missing code"
            for name, count in counts.items()
            if count
        }
        asked = self._gate.design.terms if self._gate and self._gate.design else ()
        chosen = [term.name for term in asked if "auto" in term.steps]
        return summary.with_facts(preprocessing(self._fitted().design, chosen) | screening)

    def _merge(self, other: object, shared: Sequence[str]) -> Self:
        """Adds another model's state, through its ``copy`` and ``merged``, if they agree on ``shared``."""
        if not isinstance(other, type(self)) or type(other) is not type(self):
            raise ValueError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        for name in shared:
            if getattr(self, name) != getattr(other, name):
                raise ValueError(f"cannot merge models that differ in {name}")
        with other._lock:
            noted = {name: value for name, value in other.__dict__.items() if name.endswith("_")}
            state, theirs = other._state and other._state.copy(), copy.copy(other)
        notes = theirs._conclude()
        with self._change() as draft:
            notes += draft._conclude()
            if draft._state is None:
                for name in ("grid", "domain", "terms", "gaps", "preprocess"):
                    if repr(getattr(self, name)) != repr(getattr(other, name)):
                        raise ValueError(f"cannot merge models that differ in {name}")
                draft.__dict__.update(noted, _state=state)
            elif state is not None:
                merged = deciding.merged(draft._state, state, threads.count(self.n_jobs))
                for name in ("n_features_in_", "feature_names_in_"):
                    if not np.array_equal(draft.__dict__.get(name, []), noted.get(name, [])):
                        raise ValueError(f"cannot merge models that were given different columns ({name})")
                draft._state = merged
            draft._gate = merged_if_both(draft._gate, theirs._gate)
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return self

    def _sibling(self) -> Self:
        sibling = copy.copy(self)
        sibling._state, sibling._gate = self._fitted().emptied(), self._gate and self._gate.emptied()
        return sibling

    @property
    def n_rows_(self) -> int:
        """The rows that the model has had, leaving out those of weight zero and suspect ones."""
        return int(self._learning().seen)

    @property
    def n_dropped_(self) -> int:
        """The rows that were left out for a wild value, or for one of ``missing_values``."""
        self._learning()
        return self._gate.n_dropped if self._gate else 0

    @property
    def curves_(self) -> dict[str, np.ndarray]:
        """Each curve term's grid, by its name."""
        return {name: grid.points.copy() for name, grid in self._learning().design.axes.items()}

    @property
    def preprocess_(self) -> dict[str, Steps]:
        """Each curve's transformers, which ``preprocess=`` accepts."""
        return {term.name: term.steps for term in self._fitted().design.curves}

    @threads.serial_blas
    def save(self, path: str | os.PathLike[str], keep_rows: bool = False) -> None:
        """Writes the model, atomically, for ``slopewise.load``. The loaded model gives the same answers.

        Parameters
        ----------
        path : str or path
        keep_rows : bool
            By default the file holds no training row, and a stream goes on from its sums. A warning says if
            it cannot, or if the model's own answers give rows away. With ``True`` the file also holds the
            rows that let any stream resume to the last bit, and only its owner can read it. A model with a
            ``Random`` term always saves that term's labels, and warns that it does.
        """
        notes: list[str] = []
        with self._lock:
            state, n_threads = self._fitted(), threads.count(self.n_jobs)
            parameters = self.get_params(deep=False)
            plain = object.__new__(type(self))
            for name, value in self.__dict__.items():
                if name in parameters or _is_learned(name):
                    setattr(plain, name, value)
            if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
                plain.random_state = None  # the seed drawn from it is in the state
            if not keep_rows and plain._gate:
                notes += plain._conclude()
                plain._gate = plain._gate.anonymised()
            plain._state = (
                self._learning().with_answers(n_threads)
                if keep_rows
                else state.without_rows(n_threads, notes.append)
            )
            if random := state.design.random:
                notes.append(
                    f"this file holds every label of {random.name!r} with its effect, so that the model "
                    "knows them again: share it only as you would those"
                )
            for note in notes:
                warnings.warn(note, stacklevel=3)
            files.write(files.ModelFile(plain, bool(keep_rows)), path)

    def summary(self, level: float = 0.95) -> "Summary":
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self._repr_mimebundle_().get("text/html", "")

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self.summary()._repr_html_()}
