"""Training rows, read as often as needed; and which of them are left out together when a fit is judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from slopewise.data.chunks import Chunk
from slopewise.data.frame import ModelFrame, runs
from slopewise.learners.filling import CurveModels, corrections
from slopewise.learners.repeats import measurements
from slopewise.learners.reservoir import spread
from slopewise.terms.design import Design

FOLDS = 5
RUNS = 20  # of consecutive rows, which may be correlated, to be left out in turn


class Rows(Protocol):
    def __len__(self) -> int: ...

    def frames(self, places: np.ndarray | slice = slice(None)) -> Iterator[ModelFrame]:
        """Copies of the rows at some rising places, a few thousand at a time."""
        ...


@dataclass(frozen=True, eq=False)
class ChunkRows:
    """The rows of a chunk that have weight, which are never read all at once."""

    chunk: Chunk
    design: Design
    curve_models: CurveModels
    threads: int

    def __len__(self) -> int:
        return len(self.chunk)

    def frames(self, places: np.ndarray | slice = slice(None)) -> Iterator[ModelFrame]:
        for slab in self.chunk.slabs(places, self.design.slab_rows):
            frame, surveys = self.design.frame(self.chunk, slab, self.threads)
            read = self.chunk.source, slab, surveys
            for place, change, _ in corrections(self.design, self.curve_models, read, None, self.threads):
                frame.features[:, place] += change
            yield frame


@dataclass(frozen=True, eq=False)
class BufferedRows:
    frame: ModelFrame

    def __len__(self) -> int:
        return len(self.frame)

    def frames(self, places: np.ndarray | slice = slice(None)) -> Iterator[ModelFrame]:
        frame = self.frame[places]
        return (frame[rows].copy() for rows in runs(len(frame), 4096))


def gathered(rows: Rows, most: int | None = None) -> ModelFrame:
    """The rows in one frame, or a spread of them if there are more than ``most``."""
    return ModelFrame.joined(list(rows.frames(spread(len(rows), most) if most else slice(None))))


def folds_by_run(first: int, count: int) -> np.ndarray:
    """Deals runs of consecutive rows to the folds in turn. The runs lengthen as the stream does."""
    numbers = first + np.arange(count)
    doublings = np.maximum(np.frexp(numbers)[1] - 6, 0)
    return ((numbers >> doublings) + 32 * doublings) % FOLDS


def labels_of(frame: ModelFrame, grouped: bool) -> np.ndarray:
    """Numbers the rows by group, or else so that repeats of a measurement agree, in order of appearance."""
    labels = frame.clusters if grouped else measurements(frame, False)
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]


def clusters_of(frame: ModelFrame, grouped: bool, n_runs: int = RUNS) -> np.ndarray:
    """Numbers the sets of rows that can be taken as independent: groups, or else runs of neighbours."""
    labels = labels_of(frame, grouped)
    count = labels.max(initial=-1) + 1
    if grouped or count <= n_runs:
        return labels
    # A run ends where neighbours differ most, which tends to keep a subject's visits together.
    features = frame.features[np.unique(labels, return_index=True)[1]]
    features = features - features[0]
    spreads = features.std(0)
    steps = np.square(np.diff(features, axis=0) / np.where(spreads > 0, spreads, 1)).sum(1)
    ends, reach = np.arange(1, n_runs) * count // n_runs, count // (3 * n_runs)
    near = ends[:, None] + np.arange(-reach, reach + 1)
    ends = near[np.arange(n_runs - 1), np.round(steps[near - 1], 4).argmax(1)]
    return np.searchsorted(ends, labels, side="right")
