"""Chooses each block's prior in turn, with the noise and the dependence that they leave."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np
from scipy import ndimage

from slopewise.responses.dependence import Dependence
from slopewise.responses.equations import BROAD, Block, octaves
from slopewise.responses.priors import ALONG, ALONG_BANDS, Evidence, Menu, Prior
from slopewise.responses.reach import Coupling
from slopewise.responses.system import Ridges, System
from slopewise.smoothing.smoother import solve
from slopewise.terms.penalty import USUAL_SCALE, LengthScale

ROUNDS = 5
SETTLED = 1.1  # the factor by which a block's noise may still change
BORROWED = 8  # degrees of freedom that a mode's noise takes from its neighbours'
ROOM_ALONG, ROOM_ACROSS = 12, 5  # degrees of freedom that bands leave room for, however little the rows show
PAST_SCALES = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)


def _alone(gram: np.ndarray, own: np.ndarray, others: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Takes equations to those of the ``own`` unknowns, with the ``others`` integrated out under a ridge."""
    matrix = np.eye(len(gram))[own]
    system = gram[np.ix_(others, others)] + np.diag(ridge[others])
    matrix[:, others] = -solve(system, gram[np.ix_(others, own)]).T
    return matrix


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
        return menu.best([0.0], [0.0], ALONG)
    return menu.best(block.smoothness.scales, block.smoothness.prices(block.smoothness.scales), ALONG)


def _weak(menu: Menu, block: Block, best: Prior) -> Prior:
    """Long length scales would hide curvature from a band, and short ones only widen it."""
    shortest = min(float(np.min(best.across)), USUAL_SCALE)
    if block.is_coupled:
        return menu.undersmoothed(
            [*ALONG_BANDS, shortest] if block.term.reach == "now" else ALONG_BANDS[:2], [0.0]
        )
    scales: list[LengthScale] = [0.0]
    if block.smoothness:
        scales = [*block.smoothness.of_tests, *[shortest] * block.smoothness.may_be_local]
    return menu.undersmoothed(scales, [*ALONG_BANDS, min(best.along, USUAL_SCALE)])


class Smoother:
    """``best`` is the system of the estimate, and ``weak`` that of the less smoothed centre of its bands."""

    def __init__(self, dependence: Dependence, couplings: list[Coupling], roughness: np.ndarray) -> None:
        self.equations = equations = dependence.equations
        self.couplings, self.roughness, self.local = couplings, roughness, dependence.local
        self._priors: dict[str, list[Prior]] = {}
        self.noise = self._noise(equations.broad_fit, equations.broad_edf)
        self.worth, self.best = dependence.shown_by(equations.broad_fit), self._broad
        are_many = equations.n_rows > 4 * len(equations.gram)
        for number in range(ROUNDS):
            before, self.best = self._total_noises, self._improved(self.best)
            self.noise = self._noise(self.best.coefficients, self.best.edf.sum(0))
            if are_many and not any(block.smoothness for block in equations.blocks):
                break  # the broad fit was least squares, which left the right residuals
            self.worth = dependence.shown_by(self.best.coefficients)
            is_settled = abs(np.log(self._total_noises / before)).max(initial=0) < np.log(SETTLED)
            if is_settled and (number or sum(bool(block.smoothness) for block in equations.blocks) < 2):
                break

    def _noise(self, coefficients: np.ndarray, edf: np.ndarray | float) -> np.ndarray:
        n_rows = self.equations.n_rows
        spare = np.maximum(n_rows - edf, min(n_rows / 2, 1))
        own = self.equations.residual_squares(coefficients) / spare
        # The mean of a variance's logarithm is too low by about one over its degrees of freedom.
        around = np.exp(ndimage.uniform_filter1d(np.log(own), 5) + 1 / np.maximum(spare, 3))
        return (spare * own + BORROWED * around) / (spare + BORROWED)

    def noise_of(self, block: Block) -> np.ndarray:
        return self.noise * self.worth.design_effects[block.name]

    @property
    def _total_noises(self) -> np.ndarray:
        return np.array([self.noise_of(block).sum() for block in self.equations.blocks])

    @cached_property
    def _broad(self) -> System:
        of_modes = np.repeat(self.equations.broad_ridge[:, None], len(self.noise), axis=1)
        of_unknowns = np.zeros(sum(own.size for own in self.couplings))
        return System(self.equations, self.couplings, Ridges(of_modes, of_unknowns))

    # The problem that is left for each block

    def _menus(self, block: Block, ridges: np.ndarray, cross: np.ndarray, used: np.ndarray) -> list[Menu]:
        """With the other ``used`` directions under these ridges. An octave's modes share a Gram matrix.

        A function of time takes up a season in some modes and mere persistence in others, so each of its
        octaves has a prior of its own.
        """
        own, is_local = np.r_[block.span], block.name in self.local
        others, gram, evidence = np.setdiff1d(used, own, assume_unique=True), self.equations.gram, []
        are_alike = not (is_local or np.ptp(ridges[others], axis=1).any())
        for modes in [slice(0, len(self.noise))] if are_alike else octaves(len(self.noise)):
            alone = _alone(gram, own, others, ridges[:, (modes.start + modes.stop) // 2])
            evidence.append(Evidence(modes, alone @ gram[:, own], alone @ cross[:, modes]))
        noise = self.noise_of(block)
        if not is_local:
            return [Menu(evidence, noise, block.roughness, self.roughness)]
        return [
            Menu([own._replace(modes=slice(None))], noise[own.modes], block.roughness, 0 * noise[own.modes])
            for own in evidence
        ]

    def _coupled(
        self, system: System, ridge: np.ndarray
    ) -> Iterator[tuple[Coupling, np.ndarray, Evidence, np.ndarray]]:
        """Each coupling with its unknowns, their equations alone, and their scores' covariance."""
        gram, cross = system.gram_of_unknowns, system.scores_of_unknowns(self.equations.cross[None]).T
        unknowns, least = np.arange(len(gram)), BROAD**2 * gram.diagonal().max()
        for coupling, own in zip(self.couplings, system.parted(unknowns), strict=True):
            evidence, spread = (
                Evidence(slice(None), gram, cross),
                system.spread_of_unknowns(self.noise_of(coupling.block)),
            )
            if len(self.couplings) > 1:
                alone = _alone(gram, own, np.delete(unknowns, own), ridge + least)
                evidence, spread = (
                    Evidence(slice(None), alone @ gram[:, own], alone @ cross),
                    alone @ spread @ alone.T,
                )
            yield coupling, own, evidence, spread

    @staticmethod
    def _coupled_menu(coupling: Coupling, evidence: Evidence) -> Menu:
        return Menu([evidence], np.ones(1), coupling.roughness, np.zeros(1))

    @staticmethod
    def _coupled_ridge(prior: Prior, evidence: Evidence, spread: np.ndarray) -> np.ndarray:
        """Least squares weighs all modes alike, so each unknown has the noise of those that tell of it."""
        noise = abs(spread.diagonal()) / evidence.gram.diagonal().clip(1e-200)
        return prior.ridge(noise[:, None], np.trace(evidence.gram))[:, 0]

    # Choosing

    def _improved(self, last: System) -> System:
        """With each block's best prior, given the others'."""
        (of_modes, of_unknowns), cross = (own.copy() for own in last.ridges), self.equations.cross
        if self.couplings:
            for coupling, own, evidence, spread in self._coupled(last, of_unknowns):
                prior = _best(self._coupled_menu(coupling, evidence.whitened(spread)), coupling.block)
                self._priors[coupling.block.name], of_unknowns[own] = (
                    [prior],
                    self._coupled_ridge(prior, evidence, spread),
                )
            tied = last.with_unknowns(of_unknowns).coefficients[last.tied]
            cross = cross - self.equations.gram[:, last.tied] @ tied
        for block in (own for own in self.equations.blocks if not own.is_coupled):
            menus = self._menus(block, of_modes, cross, last.apart)
            self._priors[block.name] = priors = [_best(menu, block) for menu in menus]
            of_modes[block.span] = np.hstack(
                [own.ridge(menu.noise) for own, menu in zip(priors, menus, strict=True)]
            )
        return System(self.equations, self.couplings, Ridges(of_modes, of_unknowns))

    def _room(self, menu: Menu, block: Block) -> np.ndarray:
        """The ridge of a plain smoother. A few rows can miss even a large slope, so bands get no more."""
        edf: float = ROOM_ALONG * (len(block.roughness) if not block.smoothness else 1)
        if block.smoothness and block.term.reach != "now":
            edf *= min(ROOM_ACROSS, self.equations.n_rows / self.worth.design_effect / 4) / (
                1 + block.is_coupled
            )
        even = Menu(menu.evidence, np.ones(len(menu.noise)), menu.across, menu.along)
        size = np.trace(menu.evidence[0].gram) if block.is_coupled else 1.0
        return even.with_edf(USUAL_SCALE, USUAL_SCALE, edf).ridge(np.ones(1), size)

    @cached_property
    def weak(self) -> System:
        """Each block is judged with the others all but unpenalised, so that none passes its bias on."""
        broad, equations = self._broad, self.equations
        of_modes, of_unknowns = (own.copy() for own in broad.ridges)
        for coupling, own, evidence, spread in (
            self._coupled(broad, broad.ridges.of_unknowns) if self.couplings else ()
        ):
            block = coupling.block
            prior = _weak(
                self._coupled_menu(coupling, evidence.whitened(spread)), block, self._priors[block.name][0]
            )
            room = self._room(self._coupled_menu(coupling, evidence), block)[:, 0]
            of_unknowns[own] = np.minimum(self._coupled_ridge(prior, evidence, spread), room)
        for block in (own for own in equations.blocks if not own.is_coupled):
            menus = self._menus(block, broad.ridges.of_modes, equations.cross, np.arange(len(equations.gram)))
            pairs = zip(menus, self._priors[block.name], strict=True)
            ridge = np.hstack([_weak(menu, block, best).ridge(menu.noise) for menu, best in pairs])
            of_modes[block.span] = (
                ridge if block.name in self.local else np.minimum(ridge, self._room(menus[0], block))
            )
        return System(equations, self.couplings, Ridges(of_modes, of_unknowns))

    def smoothed_mean(self, scores: np.ndarray) -> np.ndarray:
        """Of the mean curve's scores. Its level is left as it is."""
        if len(scores) < 4:
            return scores
        noise = self.noise[1:] * self.equations.lift[0, 0] ** 2 * self.worth.design_effect
        menu = Menu(
            [Evidence(slice(None), np.eye(1), scores[None, 1:])], noise, np.zeros(1), self.roughness[1:]
        )
        return scores / np.r_[1, 1 + menu.best([0.0], [0.0], ALONG).ridge(noise)[0]]
