"""What a sample of whole rows says of the response's basis: where it needs knots, and what it left out."""

from functools import cached_property

import numpy as np
from scipy import linalg, ndimage, sparse
from scipy.sparse.linalg import splu

from slopewise.base.quantiles import critical_value
from slopewise.data.sources import ArraySource
from slopewise.families.base import Tally
from slopewise.families.gaussian import Gaussian
from slopewise.learners.held_rows import HeldRows
from slopewise.learners.sums import Sums
from slopewise.responses.equations import Equations, octaves
from slopewise.terms.design import Design
from slopewise.terms.response import ResponseTerm

MOST_SPLINES = 400
MOST_EFFECTS = 48  # curves that are looked at for what the basis loses
N_SHAPES = 4  # of each curve or Smooth
N_NOISES = 24  # curves that they are compared with
FALSE_ALARM = 1e-3
NEIGHBOURS = 9  # windows, over which the noise's size is pooled


def _in_basis(curves: np.ndarray, response: ResponseTerm) -> np.ndarray:
    """The nearest ones in the basis to some curves, one a column."""
    values = response.values()
    mass = splu(sparse.csc_array(response.integrals.T @ values))
    return values @ mass.solve(response.integrals.T @ curves)


def _surprises(
    lost: np.ndarray, sizes: np.ndarray, n_effects: int, slight: float, longest: int
) -> np.ndarray:
    """For each point, the most by which the mean over a window of some ``lost`` effect exceeds the noise's.

    A loss under the share ``slight`` of the noise's ``sizes`` does not count.
    """
    found, width = np.zeros(len(lost)), 1
    while width <= longest and len(lost) >= NEIGHBOURS:
        largest = abs(lost[:, :n_effects]).max(1)
        variances = np.einsum("ij,ij->i", lost[:, n_effects:], lost[:, n_effects:]) / (
            lost.shape[1] - n_effects
        )
        pooled = np.maximum(ndimage.uniform_filter1d(variances, NEIGHBOURS), variances / 2)
        heights = np.where(
            largest > slight * sizes[::width][: len(lost)], largest / np.sqrt(pooled + 1e-300), 0
        )
        covered = found[: width * len(lost)]
        np.maximum(covered, heights.repeat(width), out=covered)
        lost, width = (lost[:-1:2] + lost[1::2]) / 2, 2 * width
    return found


def _completed(response: ResponseTerm, usual: int) -> ResponseTerm:
    """Pieces that were halved from this width almost down to single points go all the way.

    What a jump loses there rests on a few readings, and so may not be evident.
    """
    knots = response.knots
    is_narrow = np.diff(knots) <= min(usual // 8, 4)
    more = np.arange(knots[-1])[is_narrow.repeat(np.diff(knots))]
    return response.with_knots(more) if len(np.union1d(knots, more)) <= MOST_SPLINES else response


class SampledCurves:
    """Some ``rows``, whose responses are whole curves. The inputs' ``design`` has all their levels."""

    def __init__(self, rows: HeldRows, design: Design, response: ResponseTerm, threads: int) -> None:
        self.design, self.response, self.weights = design, response, rows.weights / rows.weights.mean()
        self.observed = rows.responses
        slabs = design.features(ArraySource(rows.values, mixed=True), threads)
        self.features = np.concatenate([features for _, features, _ in slabs])

    @cached_property
    def curves(self) -> np.ndarray:
        return self.response.interpolated(self.observed)

    @cached_property
    def centring(self) -> np.ndarray:
        return np.r_[0, self.features[:, 1:].mean(0)]

    @cached_property
    def equations(self) -> Equations:
        """Of no response."""
        centred, size = self.features - self.centring, self.design.size
        sums = Sums(centred.T * self.weights @ centred, Tally(), Gaussian(), size)
        return Equations.of(sums, self.design, self.centring, np.eye(0), len(centred))

    @cached_property
    def directions(self) -> np.ndarray:
        return (self.features - self.centring) @ self.equations.lift

    def fitted(self, responses: np.ndarray) -> np.ndarray:
        """Of the modes' scores, by a fit to these rows alone that keeps only what is plainly no noise."""
        equations, weighted = self.equations, self.directions.T * self.weights
        coefficients = equations.broad_inverse @ (weighted @ responses)
        spare = max(len(responses) - equations.broad_edf, 1)
        noise = self.weights @ np.square(responses - self.directions @ coefficients) / spare
        spread = equations.broad_inverse @ equations.gram @ equations.broad_inverse
        for span in (slice(1), *(block.span for block in equations.blocks)):
            gram = equations.gram[span, span]
            shown = (coefficients[span] * (gram @ coefficients[span])).sum(0)
            for modes in octaves(len(noise)):
                by_chance = np.vdot(spread[span, span], gram) * noise[modes].sum()
                coefficients[span, modes] *= max(1 - (2 * by_chance / (shown[modes].sum() + 1e-300)) ** 2, 0)
        return self.directions @ coefficients

    def _probes(self) -> tuple[np.ndarray, int]:
        """Orthonormal combinations of the rows: so many for the main effects, and then some of noise."""
        columns, n_rows = [self.directions[:, :1]], len(self.directions)
        for block in self.equations.blocks:
            own = self.directions[:, block.span]
            if block.smoothness:
                own = (
                    own
                    @ np.linalg.eigh(self.equations.gram[block.span, block.span])[1][:, : -N_SHAPES - 1 : -1]
                )
            columns.append(own)
        effects = np.hstack(columns)[:, : min(MOST_EFFECTS, n_rows // 2)]
        noises = np.random.default_rng(0).standard_normal((n_rows, min(N_NOISES, n_rows - effects.shape[1])))
        return linalg.qr(np.hstack([effects, noises]), mode="economic")[0], effects.shape[1]

    def with_enough_knots(self, slight: float) -> ResponseTerm:
        """Halves each piece, and its neighbours, for as long as an effect evidently loses something there.

        A loss under ``slight`` standard errors of this sample's estimate is let pass.
        """
        response = self.response
        if response.is_whole or len(self.features) < 4:
            return response
        probes, n_effects = self._probes()
        curves = probes.T @ self.observed
        curves = np.ascontiguousarray((probes.T @ self.curves if np.isnan(curves).any() else curves).T)
        dof, grid = 3 * (probes.shape[1] - n_effects), response.grid
        evident = critical_value(FALSE_ALARM / (4 * n_effects * len(curves)), dof)
        places = np.searchsorted(response.every_break, grid.unit(grid.points), side="right") - 1
        is_suspect = np.zeros(len(curves), dtype=bool)
        while (room := MOST_SPLINES - response.size) > 0:
            kept, knots = _in_basis(curves, response), response.knots
            sizes = np.sqrt(np.square(kept[:, n_effects:]).mean(1)) + 1e-6 * abs(kept).max()
            heights = _surprises(curves - kept, sizes, n_effects, slight, np.diff(knots).max() // 2)
            # Where a loss has been found, less evidence will do, so that other samples find no more.
            is_suspect = heights * (grid.weights > 0) > np.where(is_suspect, 0.7, 1) * evident
            pieces = (np.searchsorted(knots, places, side="right") - 1).clip(0, len(knots) - 2)
            urgency = np.zeros(len(knots) - 1)
            np.maximum.at(urgency, pieces[is_suspect], heights[is_suspect])
            urgency = ndimage.maximum_filter1d(urgency, 3, mode="wrap" if grid.periodic else "nearest")
            is_suspect, urgency = urgency[pieces] > 0, urgency * (np.diff(knots) > 1)
            if not len(halved := np.argsort(-urgency, kind="stable")[: min(np.count_nonzero(urgency), room)]):
                break
            response = response.with_knots((knots[halved] + knots[halved + 1]) // 2)
        return _completed(response, np.diff(self.response.knots).max())

    def calibration(self, finer: ResponseTerm) -> tuple[np.ndarray, np.ndarray]:
        """Takes whole rows to the ``finer`` responses to expect; and the doubt of their mean."""
        matrix = np.vstack([np.zeros((self.design.size, finer.size)), lifted(self.response, finer)])
        detail = (
            self.curves @ finer.integrals - self.curves @ self.response.integrals @ matrix[self.design.size :]
        )
        equations = self.equations
        coefficients = equations.broad_inverse @ (self.directions.T * self.weights @ detail)
        residuals = (detail - self.directions @ coefficients) * self.weights[:, None]
        matrix[: self.design.size] = equations.lift @ coefficients
        matrix[0] -= self.centring @ matrix[: self.design.size]
        return matrix, residuals.T @ residuals / max(len(detail) - equations.broad_edf, 1) / len(detail)


def lifted(coarse: ResponseTerm, finer: ResponseTerm) -> np.ndarray:
    """Takes a curve's features to the finer ones of the curve in the coarse basis that has them."""
    return coarse.curves(np.eye(coarse.size)) @ finer.integrals
