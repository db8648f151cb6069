"""The cases in which a fit's own answers give a training row away, so that no file of them could hide it."""

from collections.abc import Iterator

import numpy as np

from slopewise.inference.sampled import FEW
from slopewise.inference.solution import Solution


def disclosures(solution: Solution) -> Iterator[str]:
    """A clause for each such case that holds."""
    statistics, design, sampled = solution.statistics, solution.design, solution.sampled
    for pattern in statistics.patterns:
        if 0 < statistics.n_rows - pattern.n_rows <= FEW:
            yield f"response {pattern.responses[0]} is missing in just one or two rows"
    if len(design.terms) > 1 or design.indicators.any():
        counts = sampled.spread.mean * statistics.n_rows
        is_exact = statistics.earlier or statistics.is_sampled_whole
        for term, place in design.placed:
            if is_exact and (term.indicators & np.isclose(counts[place], 1, atol=0.4)).any():
                yield f"a level of {term.name!r} has a single row"
