"""Penalised fits from unpenalised cross-products, with each curve's penalty chosen in turn."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopewise.bases import Modes, SobolevFeatures
from slopewise.design import Design
from slopewise.evidence import STRENGTHS, UNDERSMOOTH, Response, Spectra, prior_weights
from slopewise.features import ScalarTerm
from slopewise.limits import number
from slopewise.storage import stored

LENGTH_SCALES = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0)
BAND_SCALES = (0.3, 0.1)  # longer ones hide curvature from the band; shorter ones only widen it
TEST_SCALES = (0.1, 0.3)  # ties go to the first; near a zero slope, the smoother test is too timid
ROUNDS = 4  # over the terms, when there are several


@stored
@dataclass(frozen=True)
class Penalty:
    """``strength · V · (∫β² + length_scale⁴ ∫β″²)``, added to the sum of squared errors.

    The domain is rescaled to [0, 1], and V is the summed squared distance of the curves from their mean, so
    neither number has a unit. Under other losses, each curve counts in V with the loss's curvature at it.
    """

    strength: float
    length_scale: float = 0.1

    def __post_init__(self) -> None:
        number("penalty", self.strength, 0)
        number("the penalty's length_scale", self.length_scale, 0)


Penalties = dict[str, Penalty]


class _Curve(NamedTuple):
    columns: np.ndarray  # among all unknowns
    span: slice  # among the modes of all curves
    modes: Modes
    variation: float

    def weights(self, penalty: Penalty) -> np.ndarray:
        return max(penalty.strength, STRENGTHS[0]) * prior_weights(penalty.length_scale, self.modes.roughness)


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solves a symmetric system whose rows differ hugely in scale."""
    scale = 1 / np.sqrt(abs(np.diag(matrix)))
    return (np.linalg.solve(matrix * scale * scale[:, None], (right.T * scale).T).T * scale).T


def _independent(gram: np.ndarray, candidates: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The candidates that are not, to rounding, combinations of earlier ones."""
    rest, kept = gram[np.ix_(candidates, candidates)], []
    for i, column in enumerate(candidates):
        if rest[i, i] > 1e-11 * gram[column, column] + floor[column]:
            kept.append(column)
            rest[i + 1 :, i + 1 :] -= np.outer(rest[i, i + 1 :], rest[i, i + 1 :] / rest[i, i])
    return np.array(kept, dtype=int)


def unexplained_shares(gram: np.ndarray, own: np.ndarray) -> np.ndarray:
    """For each of the ``own`` columns, the share of its sum of squares that the other columns leave."""
    sizes = np.sqrt(np.diag(gram)).clip(1e-150)
    scaled = gram / sizes / sizes[:, None]
    between, others = scaled[np.ix_(~own, own)], scaled[np.ix_(~own, ~own)]
    return 1 - (between * np.linalg.solve(others + 1e-13 * np.eye(len(others)), between)).sum(0)


def _for_contrasts(modes: Modes, outputs: int) -> Modes:
    """Gives each class a slope with the same prior, so that no choice of reference class is special."""
    if outputs == 1:
        return modes
    root = np.linalg.cholesky((np.eye(outputs) + 1) / 2)
    inverse = np.kron(np.linalg.inv(root), modes.inverse)
    return Modes(np.kron(root, modes.vectors), inverse, np.tile(modes.roughness, outputs))


class Smoother:
    """A Gram matrix with its unpenalised columns solved out, and its curves in their own modes.

    ``floor`` is the sum of squares below which each column is only rounding noise.
    """

    def __init__(self, gram: np.ndarray, design: Design, floor: np.ndarray, threads: int) -> None:
        self.gram, self.threads = gram, threads
        outputs = len(gram) // design.size
        index = np.arange(len(gram)).reshape(outputs, -1)
        firsts, lasts, curves = [index[:, 0]], [], []
        for term, place in zip(design.terms, design.places, strict=True):
            if isinstance(term, ScalarTerm):
                firsts.append(index[:, place][:, ~term.is_reference].ravel())
                lasts.append(index[:, place][:, term.is_reference].ravel())
            elif not isinstance(term.basis, SobolevFeatures):
                curves.append((term.name, index[:, place].ravel(), _for_contrasts(term.basis.modes, outputs)))
        self.free = _independent(gram, np.concatenate(firsts + lasts), floor)
        self.free_inverse = _solve(gram[np.ix_(self.free, self.free)], np.eye(len(self.free)))
        fitted = self.free_inverse @ gram[self.free]
        rest = gram - gram[:, self.free] @ fitted

        self.curves: dict[str, _Curve] = {}
        size = 0
        for name, columns, modes in curves:
            own = rest[np.ix_(columns, columns)]
            if np.trace(own) > 1e-13 * gram[columns, columns].sum() + floor[columns].sum():
                variation = float(((own @ modes.vectors) * modes.vectors).sum())
                self.curves[name] = _Curve(columns, slice(size, size + len(columns)), modes, variation)
                size += len(columns)
        # From modes to coefficients, with the unpenalised columns following along.
        self.lift = np.zeros((len(gram), size))
        for curve in self.curves.values():
            self.lift[curve.columns, curve.span] = curve.modes.vectors / np.sqrt(curve.variation)
        self.reduced = self.lift.T @ rest @ self.lift
        self.lift[self.free] = -fitted @ self.lift

    @cached_property
    def columns(self) -> np.ndarray:
        """The unknowns that the data say something about. The others stay at zero."""
        return np.sort(np.concatenate([self.free, *(curve.columns for curve in self.curves.values())]))

    @cached_property
    def _only_spectra(self) -> Spectra:
        (curve,) = self.curves.values()
        return Spectra(self.reduced, curve.modes.roughness, self.threads)

    def _weights(self, penalties: Penalties) -> np.ndarray:
        return np.concatenate([[], *(curve.weights(penalties[name]) for name, curve in self.curves.items())])

    def _system(self, penalties: Penalties) -> np.ndarray:
        return self.reduced + np.diag(self._weights(penalties))

    def null_total(self, response: Response) -> float:
        """The sum of squares that the unpenalised columns leave."""
        return float(
            response.total - response.cross[self.free] @ self.free_inverse @ response.cross[self.free]
        )

    def _sweep(
        self, names: list[str], moments: np.ndarray, penalties: Penalties
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each curve's ``moments`` with the other curves integrated out, at their penalties of that moment.

        Halving the curves again and again makes a whole sweep cost a few solves, not one for each curve.
        """
        if len(names) == 1:
            yield names[0], moments
            return
        first, second = names[: len(names) // 2], names[len(names) // 2 :]
        index, split = np.arange(len(moments)), sum(len(self.curves[name].columns) for name in first)
        for own, others, gone in (first, second, index[split:-1]), (second, first, index[:split]):
            kept = np.delete(index, gone)
            weights = np.concatenate([self.curves[name].weights(penalties[name]) for name in others])
            sides, system = moments[np.ix_(gone, kept)], moments[np.ix_(gone, gone)] + np.diag(weights)
            yield from self._sweep(
                own, moments[np.ix_(kept, kept)] - sides.T @ _solve(system, sides), penalties
            )

    def _each_alone(
        self, response: Response, penalties: Penalties, fixed: Penalties
    ) -> Iterator[tuple[str, Spectra, Response]]:
        """The problem that is left for each curve whose penalty is open."""
        if self.curves.keys() <= fixed.keys():
            return
        cross, count = response.cross @ self.lift, max(response.n_rows - len(self.free), 1)
        whole = np.vstack(
            [np.column_stack([self.reduced, cross]), np.append(cross, self.null_total(response))]
        )
        for name, own in self._sweep(list(self.curves), whole, penalties):
            if name not in fixed:
                roughness = self.curves[name].modes.roughness
                spectra = (
                    self._only_spectra
                    if len(self.curves) == 1
                    else Spectra(own[:-1, :-1], roughness, self.threads)
                )
                total = max(own[-1, -1], 1e-15 * response.total, 1e-290)
                yield name, spectra, Response(own[:-1, -1], total, count, response.dispersion)

    def choose(self, response: Response, fixed: Penalties, near: Penalties | None = None) -> Penalties:
        """The penalties with the best evidence. With ``near``, only length scales next to those are tried."""
        chosen = {name: Penalty(1e-3) for name in self.curves} | (near or {}) | fixed
        for _ in range(ROUNDS if len(self.curves.keys() - fixed.keys()) > 1 else 1):
            before = dict(chosen)
            for name, spectra, alone in self._each_alone(response, chosen, fixed):
                scales: tuple[float, ...] = LENGTH_SCALES
                if near:
                    place = LENGTH_SCALES.index(chosen[name].length_scale)
                    scales = LENGTH_SCALES[max(place - 1, 0) : place + 2]
                chosen[name] = Penalty(*spectra.best(scales, alone))
            if chosen == before:
                break
        return chosen

    def undersmooth(
        self, response: Response, best: Penalties, fixed: Penalties, wary: bool = True
    ) -> Penalties:
        """The penalties for bands: weak enough that their bias is small beside their spread.

        A test need not be ``wary`` of slopes that the data cannot show: a zero slope has no bias.
        """
        weak = {name: Penalty(UNDERSMOOTH * own.strength, own.length_scale) for name, own in fixed.items()}
        for name, spectra, alone in self._each_alone(response, best, fixed):
            weak[name] = Penalty(*spectra.undersmoothed(BAND_SCALES if wary else TEST_SCALES, alone, wary))
        return weak

    def solve(self, cross: np.ndarray, penalties: Penalties) -> np.ndarray:
        """``(gram + penalty)⁻¹ cross``, for a vector or for each column of a matrix."""
        solution = self.lift @ _solve(self._system(penalties), self.lift.T @ cross)
        solution[self.free] += self.free_inverse @ cross[self.free]
        return solution

    def penalty(self, penalties: Penalties) -> np.ndarray:
        """The matrix that the penalties add to the Gram matrix."""
        root = np.zeros(self.lift.T.shape)
        for name, curve in self.curves.items():
            scale = np.sqrt(curve.variation * curve.weights(penalties[name]))
            root[curve.span, curve.columns] = scale[:, None] * curve.modes.inverse
        return root.T @ root

    def degrees_of_freedom(self, penalties: Penalties) -> dict[str, float]:
        shares = np.diag(_solve(self._system(penalties), self.reduced))
        return {name: float(shares[curve.span].sum()) for name, curve in self.curves.items()}

    def spent(self, penalties: Penalties) -> float:
        """The whole fit's degrees of freedom."""
        return len(self.free) + sum(self.degrees_of_freedom(penalties).values())
