"""What every estimator is asked about its own errors, and about rows that it is shown."""

from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from slopewise.base import threads
from slopewise.base.deferred import Deferred
from slopewise.data.chunks import Chunk
from slopewise.data.sources import Source
from slopewise.data.vectors import Counted, clusters_of, numbers_of, weights_of
from slopewise.estimators import judging
from slopewise.estimators.base import FunctionalEstimator
from slopewise.estimators.state import NumberState
from slopewise.families.scores import Validation
from slopewise.inference import diagnostics
from slopewise.inference.noise import Noise
from slopewise.inference.results import Results

Learned = TypeVar("Learned", bound=NumberState)


class CheckedEstimator(FunctionalEstimator[Learned]):
    """``response`` may be left out where there is one; with several and none named, all are answered for."""

    def _linear_results(self) -> Results:
        with self._lock:
            return self._fitted().linear_results(threads.count(self.n_jobs))

    def _read(self, X: Any) -> tuple[Results, Source]:
        with self._lock:
            return self._linear_results(), self._source(X)

    @property
    def n_effective_(self) -> float:
        """How many independent rows of equal weight the rows are worth; for several responses, the fewest."""
        return min(response.worth.get().n_rows for response in self._linear_results().responses)

    def _output(self, response: object) -> int:
        if response is None and len(self.responses_) == 1:
            return 0
        if response not in self.responses_:
            raise ValueError(f"response must be one of {self.responses_}; got {response!r}")
        return self.responses_.index(response)

    def _numbers(self, results: Results, response: object) -> list[int]:
        if response is None:
            return list(range(len(results.responses)))
        return [self._output(response) // results.family.n_predictors]

    def _shown(self, X: Any, y: Any, sample_weight: Any, groups: Any, exposure: Any) -> tuple[Results, Chunk]:
        """A response that is missing is NaN."""
        results, source = self._read(X)
        n_rows, counted = source.shape[0], True
        responses = np.full((n_rows, len(results.responses)), np.nan)
        if y is not None:
            responses = self._shown_responses(self._without_coded(y, None, n_rows)[0], n_rows)
        if responses.shape[1] != len(results.responses):
            raise ValueError(
                f"y has {responses.shape[1]} responses but the model has {len(results.responses)}"
            )
        clusters, n_groupings = (None, 0) if groups is None else clusters_of(groups, n_rows, counted)
        offsets = self._offsets(exposure, n_rows, results.family)
        return results, Chunk(
            source, responses, weights_of(sample_weight, n_rows), offsets, clusters, n_groupings
        )

    def _shown_responses(self, y: Any, n_rows: int) -> np.ndarray:
        counted: Counted = True
        if not is_classifier(self) and np.shape(y)[:1] == (n_rows,):
            counted = ~np.isnan(numbers_of(y, "y").reshape(n_rows, -1)).all(1)
        return self._responses(y, counted, n_rows, None)[0]

    def _cross_validated(self, number: int) -> Validation:
        return self._linear_results().responses[number].validation.get()

    def _all_predictors(self, results: Results, source: Source) -> np.ndarray:
        return results.predictors(source, threads.count(self.n_jobs))

    @property
    def _noise(self) -> Deferred[Noise]:
        """Of the first response."""
        return self._linear_results().responses[0].noise

    def _can_leave_out(self, y: Any) -> bool:
        """Whether training rows with these responses have left-out residuals."""
        return True

    def _judge(self, results: Results, training: bool) -> judging.Judge:
        return partial(judging.linear_residuals, results, training, threads.count(self.n_jobs))

    @threads.serial_blas
    def validate(
        self,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        response: object = None,
    ) -> Validation:
        """The cross-validated error, from what the model keeps; or, given X and y, the error on them.

        Groups, repeated scans and dependent neighbours are left out together, and on few rows the penalty is
        chosen anew for each fold. With several responses, each figure is an array.
        """
        if (X is None) != (y is None):
            raise ValueError("give both X and y, for a test set, or neither")
        numbers = self._numbers(self._linear_results(), response)
        if X is None:
            each = list(map(self._cross_validated, numbers))
        else:
            results, chunk = self._shown(X, y, sample_weight, None, exposure)
            predictors = self._all_predictors(results, chunk.source)
            predictors += 0 if chunk.offsets is None else chunk.offsets[:, None]
            by_response = predictors.reshape(len(predictors), len(results.responses), -1)
            weights = np.ones(len(predictors)) if chunk.weights is None else chunk.weights
            each = [
                judging.scores(results.family, chunk.responses[:, own], by_response[:, own], weights)
                for own in numbers
            ]
        return each[0] if len(each) == 1 else Validation.side_by_side(each)

    @threads.serial_blas
    def diagnostics(
        self,
        X: Any,
        y: Any,
        training: bool = False,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        exposure: Any = None,
        response: object = None,
    ) -> Bunch:
        """How each row stands to the model. ``pandas.DataFrame`` makes a table of the result.

        Parameters
        ----------
        X, y, sample_weight, groups, exposure
            As for ``fit``, but a response may be NaN.
        training : bool
            Whether the model was fitted to these rows. Each is then judged by the fit without it, its group
            and its repeated scans, under the same penalty.

        Returns
        -------
        Arrays of shape (n_rows,), as keys and as attributes. Those about y have a column for each response.

        residual
            The response less its prediction; for a class, one less its probability.
        leverage
            How far a row like this pulls its own prediction. Past 1, a new row is an extrapolation.
        novelty, novelty_outside
            How unlike the training rows it is: in the model's basis, and in what that leaves of its curves.
        novel
            Whether either is too large.
        outlier
            Whether it is novel, or its residual too large. About one ordinary row in a hundred is flagged.
        """
        results, chunk = self._shown(X, y, sample_weight, groups, exposure)
        judge, numbers = self._judge(results, bool(training)), self._numbers(results, response)
        return judging.table(results, chunk, judge, numbers, bool(training), threads.count(self.n_jobs))

    @threads.serial_blas
    def _are_novel(self, X: Any) -> np.ndarray:
        return diagnostics.strangeness(*self._read(X), False, threads.count(self.n_jobs)).is_novel

    @threads.serial_blas
    def novelty(self, X: Any) -> np.ndarray:
        """How unlike the training rows each row is. Compare it with ``novelty_threshold()``."""
        results, source = self._read(X)
        slabs = results.features(source, threads.count(self.n_jobs))
        return np.concatenate([results.novelty.get().scores(features) for _, features, _ in slabs])

    @threads.serial_blas
    def novelty_threshold(self, level: float = 0.99) -> float:
        """The novelty that this share of new rows stays below, if they are like the training rows."""
        return self._linear_results().novelty.get().threshold(level)
