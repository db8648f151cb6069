"""Penalised fits from unpenalised cross-products, with each block's penalty chosen in turn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from slopewise.learners.clusters import Centre
from slopewise.learners.levels import prior_root
from slopewise.learners.sums import Sums
from slopewise.smoothing import adaptive
from slopewise.smoothing.equations import FEWEST_ROWS, Response
from slopewise.smoothing.reml import LAMBDAS, UNDERSMOOTH, Spectra, prior_weights
from slopewise.terms.bases import DemmlerReinsch
from slopewise.terms.design import Design
from slopewise.terms.penalty import Penalties, Penalty, Smoothness

BROAD = Penalty(1e-3)  # lets through every direction that a modest sample could show
FOOTHOLDS = (0.055, 1.0)  # length scales from which a surface's choice may climb
RULED_OUT = 0.2  # a weight of the plain penalty, below which bands follow the adapted prior
STIFF = Penalty(1e3)  # lets through next to nothing
ROUNDS = 4  # over the blocks, when there are several


class _Block(NamedTuple):
    columns: np.ndarray  # among all unknowns
    span: slice  # among the Demmler–Reinsch functions of all blocks
    basis: DemmlerReinsch
    variation: float
    smoothness: Smoothness

    def precision(self, penalty: Penalty) -> np.ndarray:
        """What the penalty adds to the Gram matrix of the block's Demmler–Reinsch functions."""
        strength = max(penalty.strength, LAMBDAS[0])
        if not (penalty.prior and self.basis.local):
            return np.diag(strength * prior_weights(penalty.length_scale, self.basis.roughness))
        inverse = linalg.lapack.dtrtri(adaptive.prior_root(penalty.prior, self.basis), lower=True)[0]
        return strength * inverse.T @ inverse

    def has_short_waves(self, penalty: Penalty) -> bool:
        """Whether it is a smooth whose length scale is far under those of bands."""
        smoothness = self.smoothness
        return smoothness.may_be_local and bool(np.max(penalty.length_scale) < min(smoothness.of_bands) / 2)

    def best(self, spectra: Spectra, response: Response, last: Penalty, is_near: bool) -> Penalty:
        """A surface has too many pairs of length scales to try, so its choice climbs from the ``last``."""
        smoothness = self.smoothness
        if smoothness.n_directions == 1:
            scales = smoothness.near(last.length_scale) if is_near else smoothness.scales
            return Penalty(*spectra.best(scales, response, smoothness.prices(scales)))
        # Where the signal is weak, most pairs score alike, and give the climb no lead.
        tried = smoothness.near(last.length_scale) + ([] if is_near else smoothness.crossed(FOOTHOLDS))
        while True:
            found = Penalty(*spectra.best(tried, response, smoothness.prices(tried)))
            if not (more := [own for own in smoothness.near(found.length_scale) if own not in tried]):
                return found
            tried += more


class Directions(NamedTuple):
    """``scores @ whitener`` has the mean square ``size`` at unit dispersion, and ``rank`` in effect."""

    whitener: np.ndarray
    size: float
    rank: float

    @classmethod
    def of(cls, lift: np.ndarray, gram: np.ndarray, ridge: np.ndarray) -> Self:
        """From columns whose Gram matrix this is. Those that the ridge outweighs hardly count."""
        root = linalg.lapack.dpotrf(gram + np.diag(ridge))[0]
        inverse = linalg.lapack.dtrtri(root)[0]
        information = inverse.T @ gram @ inverse
        size = float(np.trace(information))
        return cls(lift @ inverse, size, size**2 / np.vdot(information, information))


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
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


def _for_predictors(basis: DemmlerReinsch, n_predictors: int) -> DemmlerReinsch:
    """Gives each class a slope with the same prior, so that no choice of reference class is special."""
    if n_predictors == 1:
        return basis
    root = prior_root(n_predictors)
    inverse = np.kron(np.linalg.inv(root), basis.inverse)
    local = basis.local and basis.local._replace(
        rotation=np.kron(np.eye(n_predictors), basis.local.rotation), n_slopes=n_predictors
    )
    return DemmlerReinsch(
        np.kron(root, basis.vectors), inverse, np.tile(basis.roughness, n_predictors), local
    )


def _unpenalised(design: Design, unknowns: np.ndarray) -> np.ndarray:
    """The unknowns that are in no penalty block. Those that are to give way under collinearity come last."""
    is_free = np.ones(design.size, dtype=bool)
    for block in design.penalty_blocks:
        is_free[block.columns] = False
    return np.concatenate(
        [
            unknowns[:, place][:, wanted[place]].ravel()
            for wanted in (is_free & ~design.references, is_free & design.references)
            for place in (slice(1), *design.places)
        ]
    )


class Smoother:
    """A Gram matrix with its unpenalised columns solved out, and its blocks in Demmler–Reinsch bases."""

    def __init__(self, sums: Sums, design: Design, centring: np.ndarray, threads: int) -> None:
        self.gram, self.design, self.threads = sums.gram, design, threads
        self.curved_share, self.telling_share = sums.tally.curved_share, sums.family.telling_share(sums.tally)
        gram, n_predictors = self.gram, sums.family.n_predictors
        unknowns = np.arange(len(gram)).reshape(n_predictors, -1)
        # The sum of squares below which each column is only rounding noise.
        floor = np.tile((1e-13 * centring[: design.size]) ** 2, n_predictors) * gram[0, 0]
        self.free = _independent(gram, _unpenalised(design, unknowns), floor)
        self.free_inverse = solve(gram[np.ix_(self.free, self.free)], np.eye(len(self.free)))
        fitted = self.free_inverse @ gram[self.free]
        rest = gram - gram[:, self.free] @ fitted

        self.blocks: dict[str, _Block] = {}
        self._precisions: dict[tuple[str, Penalty], np.ndarray] = {}
        size = 0
        for name, features, basis, smoothness in design.penalty_blocks:
            columns, basis = unknowns[:, features].ravel(), _for_predictors(basis, n_predictors)
            own = rest[np.ix_(columns, columns)]
            if np.trace(own) > 1e-13 * gram[columns, columns].sum() + floor[columns].sum():
                variation = float(((own @ basis.vectors) * basis.vectors).sum())
                span = slice(size, size + len(columns))
                self.blocks[name] = _Block(columns, span, basis, variation, smoothness)
                size += len(columns)
        # From those bases to coefficients, with the unpenalised columns following along.
        self.lift = np.zeros((len(gram), size))
        for block in self.blocks.values():
            self.lift[block.columns, block.span] = block.basis.vectors / np.sqrt(block.variation)
        self.reduced = self.lift.T @ rest @ self.lift
        self.lift[self.free] = -fitted @ self.lift

    @cached_property
    def columns(self) -> np.ndarray:
        """The unknowns that the data say something about. The others stay at zero."""
        return np.sort(np.concatenate([self.free, *(block.columns for block in self.blocks.values())]))

    @cached_property
    def _only_spectra(self) -> Spectra:
        (block,) = self.blocks.values()
        return Spectra(self.reduced, block.basis.roughness, self.threads)

    def _precision(self, name: str, penalty: Penalty) -> np.ndarray:
        if not penalty.prior:
            return self.blocks[name].precision(penalty)
        if (name, penalty) not in self._precisions:
            self._precisions[name, penalty] = self.blocks[name].precision(penalty)
        return self._precisions[name, penalty]

    def _penalised(self, gram: np.ndarray, names: Iterable[str], penalties: Penalties) -> np.ndarray:
        """The Gram matrix of these blocks, side by side, with their penalties."""
        system, start = gram.copy(), 0
        for name in names:
            span = slice(start, start := start + len(self.blocks[name].columns))
            system[span, span] += self._precision(name, penalties[name])
        return system

    def system(self, penalties: Penalties) -> np.ndarray:
        return self._penalised(self.reduced, self.blocks, penalties)

    def null_total(self, response: Response) -> float:
        """The sum of squares that the unpenalised columns leave."""
        return float(
            response.total - response.cross[self.free] @ self.free_inverse @ response.cross[self.free]
        )

    def _sweep(
        self, names: list[str], moments: np.ndarray, penalties: Penalties
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each block's ``moments`` with the other blocks integrated out, at their penalties of that moment.

        Halving the blocks again and again makes a whole sweep cost a few solves, not one for each block.
        """
        if len(names) == 1:
            yield names[0], moments
            return
        first, second = names[: len(names) // 2], names[len(names) // 2 :]
        index, split = np.arange(len(moments)), sum(len(self.blocks[name].columns) for name in first)
        for own, others, gone in (first, second, index[split:-1]), (second, first, index[:split]):
            kept = np.delete(index, gone)
            sides = moments[np.ix_(gone, kept)]
            system = self._penalised(moments[np.ix_(gone, gone)], others, penalties)
            schur_complement = moments[np.ix_(kept, kept)] - sides.T @ solve(system, sides)
            yield from self._sweep(own, schur_complement, penalties)

    def _each_alone(
        self, response: Response, penalties: Penalties, fixed: Penalties
    ) -> Iterator[tuple[str, Spectra, Response]]:
        """The problem that is left for each block whose penalty is open."""
        if self.blocks.keys() <= fixed.keys():
            return
        cross, count = response.cross @ self.lift, max(response.n_rows - len(self.free), 1)
        whole = np.vstack(
            [np.column_stack([self.reduced, cross]), np.append(cross, self.null_total(response))]
        )
        for name, own in self._sweep(list(self.blocks), whole, penalties):
            if name not in fixed:
                if len(self.blocks) == 1:
                    spectra = self._only_spectra
                else:
                    spectra = Spectra(own[:-1, :-1], self.blocks[name].basis.roughness, self.threads)
                total = max(own[-1, -1], 1e-15 * response.total, 1e-290)
                effect = response.design_effects.get(name, 1.0)
                dispersion = response.known_dispersion and response.known_dispersion * effect
                worth = max(self.telling_share * count / effect, min(count, FEWEST_ROWS))
                yield name, spectra, Response(own[:-1, -1], total, worth, dispersion)

    def choose(self, response: Response, fixed: Penalties, near: Penalties | None = None) -> Penalties:
        """The penalties with the best REML score. With ``near``, only the next length scales are tried."""
        chosen = {name: BROAD for name in self.blocks} | (near or {}) | fixed
        for _ in range(ROUNDS if len(self.blocks.keys() - fixed.keys()) > 1 else 1):
            before = dict(chosen)
            for name, spectra, alone in self._each_alone(response, chosen, fixed):
                chosen[name] = self.blocks[name].best(spectra, alone, chosen[name], bool(near))
            if chosen == before:
                break
        return chosen

    def completed(self, penalties: Penalties) -> Penalties:
        """Those of a fit to other rows, in which a curve may have been constant."""
        return {name: penalties.get(name, BROAD) for name in self.blocks}

    def adapt(self, response: Response, plain: Penalties, fixed: Penalties) -> Penalties:
        """The ``plain`` penalties that were chosen, with priors that adapt wherever that can matter."""
        chosen, n_predictors = dict(plain), len(self.gram) // self.design.size
        settled = fixed | {
            name: plain[name]
            for name, edf in self.edf(plain).items()
            if not (
                self.blocks[name].basis.local and adaptive.can_matter(edf / n_predictors, response.n_rows)
            )
        }
        for name, spectra, alone in self._each_alone(response, chosen, settled):
            chosen[name] = adaptive.adapted(plain[name], spectra, self.blocks[name].basis, alone)
        return chosen

    def undersmooth(
        self,
        response: Response,
        best: Penalties,
        fixed: Penalties,
        wary: bool = True,
        spared: Sequence[str] = (),
    ) -> Penalties:
        """The penalties for bands: weak enough that their bias is small beside their spread.

        They are plain, unless the data has ruled that out. A test's always are, since a learned prior would
        flatter it. Nor need a test be ``wary`` of slopes that the data cannot show: a zero slope has no bias.
        Blocks that are ``spared`` get just the weakest plausible penalty, and rely on ``bias_factor``.
        """
        kept = {name: own for name, own in best.items() if wary and own.plain_weight < RULED_OUT} | fixed
        weak = {name: replace(own, strength=UNDERSMOOTH * own.strength) for name, own in kept.items()}
        for name, spectra, alone in self._each_alone(response, best, kept):
            smoothness = self.blocks[name].smoothness
            scales = smoothness.crossed(smoothness.of_bands if wary else smoothness.of_tests)
            if name in spared:
                scales = [best[name].length_scale]
            elif self.blocks[name].has_short_waves(best[name]):
                scales.append(best[name].length_scale)  # at the others, they would seem to be noise
            weak[name] = Penalty(
                *spectra.undersmoothed(scales, alone, wary, 1 if name in spared else UNDERSMOOTH)
            )
        return weak | self._masked_waves(response, best, fixed)

    def _masked_waves(self, response: Response, best: Penalties, fixed: Penalties) -> Penalties:
        """Weak penalties for the smooths that show short waves only if the curves are left out.

        REML may give a faint season to a curve that shares it, which is cheaper. Inference must not.
        """
        curves = {name: STIFF for name, own in self.blocks.items() if not own.smoothness.may_be_local}
        if not curves:
            return {}
        known = {name: own for name, own in best.items() if self.blocks[name].has_short_waves(own)}
        weak, settled = {}, known | fixed | curves
        totals = {name: alone.total for name, _, alone in self._each_alone(response, best, settled)}
        for name, spectra, alone in self._each_alone(response, best | curves, settled):
            if alone.known_dispersion:  # what the curves explained is noise now
                added = max(alone.total - totals[name], 0) / alone.n_rows
                alone = alone._replace(known_dispersion=alone.known_dispersion + added)
            own = self.blocks[name].best(spectra, alone, best[name], is_near=False)
            if not self.blocks[name].has_short_waves(own):
                continue
            has_missed_them = self.edf(best)[name] < self.edf(best | {name: own})[name] / 2
            if has_missed_them:
                weak[name] = replace(own, strength=UNDERSMOOTH * own.strength)
        return weak

    def solve(self, cross: np.ndarray, penalties: Penalties) -> np.ndarray:
        """``(gram + penalty)⁻¹ cross``, for a vector or for each column of a matrix."""
        solution = self.lift @ solve(self.system(penalties), self.lift.T @ cross)
        solution[self.free] += self.free_inverse @ cross[self.free]
        return solution

    def penalty(self, penalties: Penalties) -> np.ndarray:
        """The matrix that the penalties add to the Gram matrix."""
        matrix = np.zeros(self.gram.shape)
        for name, block in self.blocks.items():
            inverse = block.basis.inverse
            own = inverse.T @ self._precision(name, penalties[name]) @ inverse
            matrix[np.ix_(block.columns, block.columns)] = block.variation * (own + own.T) / 2
        return matrix

    def bias_factor(self, weak: Penalties, spared: Sequence[str]) -> np.ndarray:
        """A factor of the covariance, at unit dispersion, of the bias that some priors expect of this fit.

        Even a weak penalty flattens a peak that the rows cannot resolve, and fills in where there are none.
        """
        pulls = [np.zeros((len(self.reduced), 0))]
        for name, block in self.blocks.items():
            precision, strength = self._precision(name, weak[name]), max(weak[name].strength, LAMBDAS[0])
            if weak[name].prior and block.basis.local:
                pull = precision @ adaptive.prior_root(weak[name].prior, block.basis) / np.sqrt(strength)
            elif block.smoothness.has_voids:
                pull = np.sqrt(precision)
            else:
                continue
            pulls.append(np.zeros((len(self.reduced), len(pull))))
            pulls[-1][block.span] = pull * np.sqrt(1 if name in spared else UNDERSMOOTH)
        return (self.lift @ solve(self.system(weak), np.hstack(pulls))).T

    def edf(self, penalties: Penalties) -> dict[str, float]:
        shares = np.diag(solve(self.system(penalties), self.reduced))
        return {name: float(shares[block.span].sum()) for name, block in self.blocks.items()}

    def total_edf(self, penalties: Penalties) -> float:
        """The whole fit's effective degrees of freedom."""
        return len(self.free) + sum(self.edf(penalties).values())

    def without_slopes(self, cross: np.ndarray, kept: Penalties) -> np.ndarray:
        """The fit of the unpenalised columns, and of only the blocks that have ``kept`` penalties."""
        if kept:
            return self.solve(cross, dict.fromkeys(self.blocks, Penalty(1e12)) | kept)
        coefficients = np.zeros(len(cross))
        coefficients[self.free] = self.free_inverse @ cross[self.free]
        return coefficients

    @cached_property
    def constants(self) -> np.ndarray:
        """The intercepts among the unknowns."""
        return self.free[self.free % self.design.size == 0]

    @cached_property
    def directions(self) -> dict[str, Directions]:
        """For each penalty block, and each term's unpenalised columns, those in which a fit would move."""
        found = {}
        for name, block in self.blocks.items():
            gram = self.reduced[block.span, block.span]
            prior = prior_weights(BROAD.length_scale, block.basis.roughness)
            ridge = BROAD.strength * (gram.diagonal() / prior).sum() * prior
            found[name] = Directions.of(self.lift[:, block.span], gram, ridge)
        for term, place in self.design.placed:
            own = self.free[np.isin(self.free % self.design.size, np.arange(place.start, place.stop))]
            if len(own) and term.name not in found:
                centred, constants = np.eye(len(self.gram))[:, own], self.constants
                centred[constants] = -solve(
                    self.gram[np.ix_(constants, constants)], self.gram[np.ix_(constants, own)]
                )
                gram = centred.T @ self.gram @ centred
                found[term.name] = Directions.of(centred, gram, 1e-9 * self.gram[own, own])
        return found


@dataclass(frozen=True, eq=False)
class PenalisedSystem:
    """The normal equations at given penalties."""

    smoother: Smoother
    penalties: Penalties

    @property
    def columns(self) -> np.ndarray:
        return self.smoother.columns

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.smoother.gram + self.smoother.penalty(self.penalties)

    def solve(self, cross: np.ndarray) -> np.ndarray:
        return self.smoother.solve(cross, self.penalties)

    def centre(self, cross: np.ndarray, column: int) -> Centre:
        return Centre(self, self.solve(cross), column, self.smoother.threads)
