"""The cases in which a fit's own answers give a training row away, so that no file of them could hide it."""

from collections.abc import Callable, Iterator

import numpy as np

from slopewise.inference.sampled import FEW, Sampled


def warn_of_disclosures(sampled: Sampled, warn: Callable[[str], None]) -> None:
    if causes := " and ".join(_disclosures(sampled)):
        warn(
            f"training rows can be worked out from this model's own answers, since {causes}: share its file "
            "only as you would the data"
        )


def _disclosures(sampled: Sampled) -> Iterator[str]:
    """A clause for each such case that holds."""
    statistics, design = sampled.statistics, sampled.design
    for pattern in statistics.patterns:
        if 0 < statistics.n_rows - pattern.n_rows <= FEW:
            yield f"response {pattern.responses[0]} is missing in just one or two rows"
    if len(design.terms) > 1 or design.indicators.any():
        counts = sampled.spread.mean * statistics.n_rows
        is_exact = statistics.earlier or statistics.is_sampled_whole
        for term, place in design.placed:
            if is_exact and (term.indicators & np.isclose(counts[place], 1, atol=0.4)).any():
                yield f"a level of {term.name!r} has a single row"
