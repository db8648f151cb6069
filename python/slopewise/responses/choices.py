"""One block's ridge: the best, for the estimate; and a weaker one, for the centre of its bands."""

from itertools import product
from typing import NamedTuple

import numpy as np

from slopewise.responses.equations import Block
from slopewise.responses.priors import ALONG, ALONG_BANDS, Menu, Prior
from slopewise.terms.penalty import USUAL_SCALE

PAST_SCALES = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)
PRICE = 12  # of each further prior, in −2 log likelihood
ROOM_ALONG, ROOM_ACROSS = 12, 5  # degrees of freedom that bands leave room for, however little the rows show


class Choice(NamedTuple):
    """One prior for all modes, or one for each octave."""

    priors: list[Prior]

    @property
    def prior(self) -> Prior:
        return self.priors[0]._replace(variances=np.hstack([own.variances for own in self.priors]))


def _best(menu: Menu, block: Block) -> Prior:
    if block.term.reach == "now":
        return menu.best(ALONG, [0.0], [0.0])
    if (
        block.is_coupled
    ):  # each pair takes an eigendecomposition, so only those near the best like pair are tried
        scale = menu.best([(own, own) for own in PAST_SCALES[1:]], [0.0], [0.0]).across
        place = PAST_SCALES.index(np.min(scale))
        return menu.best(list(product(PAST_SCALES[place - 1 : place + 2], repeat=2)), [0.0], [0.0])
    if not block.smoothness:
        return menu.with_spikes(menu.best([0.0], [0.0], ALONG))
    return menu.best(block.smoothness.scales, block.smoothness.prices(block.smoothness.scales), ALONG)


def _weak(menu: Menu, block: Block, best: Prior) -> Prior:
    """Long length scales would hide curvature from a band, and short ones only widen it."""
    shortest = min(float(np.min(best.across)), USUAL_SCALE)
    if block.is_coupled:
        return menu.undersmoothed(
            [*ALONG_BANDS, shortest] if block.term.reach == "now" else ALONG_BANDS[:2], [0.0]
        )
    alongs = [*ALONG_BANDS, min(best.along, USUAL_SCALE)]
    if not block.smoothness:
        return menu.with_spikes(menu.undersmoothed([0.0], alongs))
    return menu.undersmoothed(
        [*block.smoothness.of_tests, *[shortest] * block.smoothness.may_be_local], alongs
    )


def best(menu: Menu, block: Block, is_local: bool = False) -> Choice:
    """A surface's prior is separable, unless its octaves clearly want their own.

    Those of a function of time always do: it takes up a season in some modes, and mere persistence in others.
    """
    whole = _best(menu, block)
    if block.is_coupled or not block.smoothness:
        return Choice([whole])
    each = [_best(own, block) for own in menu.by_octave]
    is_better = sum(own.score for own in each) + PRICE * (len(each) - 1) < whole.score
    return Choice(each if is_local or is_better else [whole])


def weak(menu: Menu, block: Block, chosen: Choice) -> Choice:
    menus = menu.by_octave if len(chosen.priors) > 1 else [menu]
    return Choice([_weak(own, block, prior) for own, prior in zip(menus, chosen.priors, strict=True)])


def room(menu: Menu, block: Block, n_effective: float) -> Prior:
    """At unit noise, that of a plain smoother. A few rows can miss even a large slope, so bands need it."""
    n_across: float = 1 if block.smoothness else len(block.roughness)
    if block.smoothness and block.term.reach != "now":
        n_across = min(ROOM_ACROSS, n_effective / 4) / (2 if block.term.reach == "past" else 1)
    return menu.at_unit_noise.with_edf(USUAL_SCALE, USUAL_SCALE, ROOM_ALONG * n_across)
