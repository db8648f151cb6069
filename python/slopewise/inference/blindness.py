"""Directions in which the curves hardly vary, so that the data cannot tell the slope there."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from slopewise.base.schema import tagged
from slopewise.smoothing.smoother import BROAD, Smoother, solve
from slopewise.terms.base import Contrast
from slopewise.terms.penalty import Penalties, Penalty

FAINT = 1e-4  # of the curves' variation. A fit that is smoothed more could still have seen a larger share.
MOST_UNSEEN = 0.1  # of the variance that a smooth slope would give a quantity
SLIGHT = 3e-3  # a share below which the bands' own room for bias takes over


@tagged("blindness")
@dataclass(frozen=True, eq=False)
class Blindness:
    """The ``prior`` covariance of a smooth slope's coefficients, and the part of it that stays ``unseen``.

    Times ``scale``, the prior is as wide as the one that bands are built with. Near separation the fit rests
    on a small ``curved_share`` of the rows, which hardly vary along the slope although the curves do.
    """

    prior: np.ndarray
    unseen: np.ndarray
    scale: float
    curved_share: float

    @classmethod
    def of(cls, smoother: Smoother, weak: Penalties, dispersion: float, place: slice) -> Self | None:
        names = [name for name, block in smoother.blocks.items() if place.start in block.columns]
        if not names or smoother.blocks[names[0]].smoothness.has_voids:
            return None
        faint = {name: Penalty(min(own.strength, FAINT), BROAD.length_scale) for name, own in weak.items()}
        weights = np.concatenate(
            [own.precision(faint[name]).diagonal() for name, own in smoother.blocks.items()]
        )
        lift = smoother.lift[place]
        shrunk = solve(smoother.system(faint), lift.T) * np.sqrt(weights)[:, None]
        scale = dispersion * max(faint[names[0]].strength, 1e-14) / max(weak[names[0]].strength, 1e-14)
        return cls(lift / weights @ lift.T, shrunk.T @ shrunk, scale, smoother.curved_share)

    def unseen_variances(self, contrast: Contrast, strict: bool) -> np.ndarray:
        """What the quantities' variances lack. If ``strict``, refuses those that the data hardly tells."""
        rows = contrast.toarray() if isinstance(contrast, sparse.csr_array) else contrast
        prior, unseen = (np.einsum("ij,ij->i", rows @ own, rows) for own in (self.prior, self.unseen))
        shares = unseen.clip(0) / prior.clip(1e-300)
        if strict and (shares > MOST_UNSEEN / max(np.sqrt(self.curved_share), 0.2)).any():
            raise ValueError(
                "the data cannot tell the effect of this range: the curves never rise there alone, as when "
                "their total is fixed or a stretch is constant"
            )
        return self.scale * unseen * shares / (shares + SLIGHT * self.curved_share**2)
