"""One pass of curves through an estimator, with an account of what was used."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from slopewise.base.errors import WildRowsError
from slopewise.cli.examples import Examples, Sample, faults, screen
from slopewise.estimators.base import FunctionalEstimator
from slopewise.families import family_of
from slopewise.tables.names import listing
from slopewise.tables.provenance import Provenance
from slopewise.tables.remarks import Remarks, check_losses
from slopewise.tables.table import Rows
from slopewise.terms.response import NAME

_MOST_CLASSES = 100


class Training:
    """Feeds a model, and keeps its ``source`` in step, so that the two may be saved after any batch."""

    def __init__(
        self, model: FunctionalEstimator, source: Provenance, classes: list[str] | None = None
    ) -> None:
        self.model = model
        self.source = source
        self._first_call = {"classes": classes} if classes else {}
        self._streams = hasattr(model, "partial_fit")
        self._held: list[Examples] = []
        self._sample = Sample(source.layout)
        self._reasons: Counter[str] = Counter()
        self._n_read = 0

    def feed(self, batches: Iterable[Rows], done: int, after_batch: Callable[[], None]) -> None:
        """Learns from all but the first ``done`` curves, which a checkpoint holds."""
        source, layout = self.source, self.source.layout
        lowest = family_of(getattr(self.model, "loss", "squared")).lowest
        for rows in batches:
            fresh = np.arange(len(rows)) >= done
            done -= len(rows)
            examples = Examples.of(rows, layout)
            skipped: Counter[str] = Counter()
            usable = screen(faults(rows, layout, lowest), fresh, skipped)
            # The sample is drawn from old rows too, so that a resumed fit ends as an unbroken one does.
            sampled = usable if fresh.all() else screen(faults(rows, layout, lowest), fresh | True, Counter())
            self._sample.offer(examples, sampled)
            if usable.any():
                self._learn(examples[usable])
            self._reasons += skipped
            self._n_read += len(rows)
            source.n_read += int(fresh.sum())
            source.skipped = dict(Counter(source.skipped) + skipped)
            if fresh.any() and source.n_used:
                after_batch()

    def check_losses(self, remarks: Remarks, n_excused: int, allowed: bool) -> None:
        """``n_excused`` of the curves that were skipped may yet be learned."""
        losses = replace(remarks, skipped=self._reasons + remarks.skipped)
        check_losses(self._sample.reservoir.offered, self._n_read - n_excused, losses, allowed)

    def has_only_read(self, n_curves: int) -> bool:
        return self._n_read == n_curves

    def finish(self) -> Examples | None:
        """Returns a sample of the curves, if there were any."""
        source = self.source
        if self._held:
            held, self._held = Examples.joined(self._held), []
            self._fit(self.model.fit, held)
            self.model.source_ = source  # fit forgets it
        self.model._conclude()
        self._skip(["a wild value"] * (source.n_used - self.model.n_rows_))
        if not self._sample.reservoir.offered:
            return None
        sample = self._sample.rows
        is_ordinary = self.model._are_ordinary(sample.X, sample.y)
        return sample[is_ordinary] if is_ordinary.any() else sample

    def _learn(self, examples: Examples) -> None:
        layout, levels = examples.layout, self.source.levels
        for name in filter(layout.is_factor, (*layout.covariates, *layout.responses)):
            levels[name] = sorted({*levels.get(name, ()), *examples.column(name)})
            if name in layout.responses:
                check_classes(name, levels[name])
                if new := set(levels[name]).difference(getattr(self.model, "classes_", levels[name])):
                    raise ValueError(
                        f"{name!r} holds {listing(sorted(new))}, but the model's classes are "
                        f"{listing(self.model.classes_.tolist())}; fit it again, naming them all in --classes"
                    )
        if self._streams:
            self._fit(partial(self.model.partial_fit, **self._first_call), examples)
            self._first_call = {}
        else:
            self._held.append(examples)
        self.source.n_used += len(examples)

    def _skip(self, reasons: list[str]) -> None:
        """Counts curves that were taken to be used."""
        self.source.n_used -= len(reasons)
        self.source.skipped = dict(
            Counter(self.source.skipped) + Counter(f"curves with {own}" for own in reasons)
        )

    def _fit(self, learn: Callable[..., object], examples: Examples) -> None:
        """Rows with a wild value are skipped."""
        while len(examples):
            try:
                learn(examples.X, examples.y, **examples.extras)
                return
            except WildRowsError as error:
                responses = " or ".join(examples.layout.responses)
                names = [responses if title in ("y", repr(NAME)) else title[1:-1] for title in error.titles]
                self._skip([f"a wild value of {name} (give --missing if it is a code)" for name in names])
                examples = examples[np.delete(np.arange(len(examples)), error.rows)]


def check_classes(name: str, labels: Iterable[str]) -> None:
    """Refuses a response with so many labels that it can hardly have been meant as classes."""
    if len(labels := sorted(labels)) > _MOST_CLASSES:
        raise ValueError(
            f"{name!r} has more than {_MOST_CLASSES} different labels ({listing(labels, most=3)}), "
            "too many for classes; a response must hold numbers, or a few classes"
        )
