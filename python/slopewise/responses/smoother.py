"""Chooses each block's prior in turn, with the noise and the dependence that they leave."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from slopewise.responses import choices
from slopewise.responses.choices import Choice
from slopewise.responses.dependence import Dependence
from slopewise.responses.equations import BROAD, Block, octaves
from slopewise.responses.priors import ALONG, Evidence, Menu, Prior
from slopewise.responses.reach import Coupling
from slopewise.responses.system import Ridges, System
from slopewise.smoothing.reml import UNDERSMOOTH
from slopewise.smoothing.smoother import solve
from slopewise.terms.response import ResponseTerm

ROUNDS = 5
SETTLED = 1.1  # the factor by which a block's noise may still change
BORROWED = 8  # degrees of freedom that a mode's noise takes from its neighbours'


def _alone(gram: np.ndarray, own: np.ndarray, others: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Takes equations to those of the ``own`` unknowns, with the ``others`` integrated out under a ridge."""
    matrix = np.eye(len(gram))[own]
    system = gram[np.ix_(others, others)] + np.diag(ridge[others])
    matrix[:, others] = -solve(system, gram[np.ix_(others, own)]).T
    return matrix


class _Coupled(NamedTuple):
    """A coupling, the places of its ``unknowns``, their equations alone, and their scores' covariance."""

    coupling: Coupling
    unknowns: np.ndarray
    evidence: Evidence
    spread: np.ndarray

    def menu(self, whitened: bool = True) -> Menu:
        evidence = self.evidence.whitened(self.spread) if whitened else self.evidence
        return Menu([evidence], np.ones(1), self.coupling.roughness, np.zeros(1))

    def ridge(self, prior: Prior, noise: np.ndarray | None = None) -> np.ndarray:
        """Least squares weighs all modes alike, so each unknown has the noise of those that tell of it."""
        diagonal = self.evidence.gram.diagonal()
        noise = abs(self.spread.diagonal()) / diagonal.clip(1e-200) if noise is None else noise
        return prior.ridge(noise[:, None], diagonal.sum())[:, 0]


class Smoother:
    """``best`` is the system of the estimate, and ``weak`` that of the less smoothed centre of its bands."""

    def __init__(self, dependence: Dependence, couplings: list[Coupling], response: ResponseTerm) -> None:
        self.equations = equations = dependence.equations
        self.couplings, self.roughness, self.local = couplings, response.modes.roughness, dependence.local
        self.n_added = response.n_added
        self._chosen: dict[str, Choice] = {}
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

    def _menu(self, block: Block, ridges: np.ndarray, cross: np.ndarray, used: np.ndarray) -> Menu:
        """With the other ``used`` directions under these ridges. An octave's modes share a Gram matrix."""
        own, gram, evidence = np.r_[block.span], self.equations.gram, []
        others = np.setdiff1d(used, own, assume_unique=True)
        are_alike = not np.ptp(ridges[others], axis=1).any()
        for modes in [slice(0, len(self.noise))] if are_alike else octaves(len(self.noise)):
            alone = _alone(gram, own, others, ridges[:, (modes.start + modes.stop) // 2])
            evidence.append(Evidence(modes, alone @ gram[:, own], alone @ cross[:, modes]))
        return Menu(evidence, self.noise_of(block), block.roughness, self.roughness)

    def _coupled(self, system: System, ridge: np.ndarray) -> Iterator[_Coupled]:
        if not self.couplings:
            return
        gram, cross = system.gram_of_unknowns, system.scores_of_unknowns(self.equations.cross[None]).T
        unknowns, least = np.arange(len(gram)), BROAD**2 * gram.diagonal().max()
        for coupling, own in zip(self.couplings, system.parted(unknowns), strict=True):
            evidence = Evidence(slice(None), gram, cross)
            spread = system.spread_of_unknowns(self.noise_of(coupling.block))
            if len(self.couplings) > 1:
                alone = _alone(gram, own, np.delete(unknowns, own), ridge + least)
                evidence = Evidence(slice(None), alone @ gram[:, own], alone @ cross)
                spread = alone @ spread @ alone.T
            yield _Coupled(coupling, own, evidence, spread)

    # Choosing

    @property
    def _apart(self) -> list[Block]:
        return [block for block in self.equations.blocks if not block.is_coupled]

    def _improved(self, last: System) -> System:
        """With each block's best prior, given the others'."""
        (of_modes, of_unknowns), cross = (own.copy() for own in last.ridges), self.equations.cross
        for own in self._coupled(last, of_unknowns):
            block = own.coupling.block
            self._chosen[block.name] = chosen = choices.best(own.menu(), block)
            of_unknowns[own.unknowns] = own.ridge(chosen.prior)
        if self.couplings:
            tied = last.with_unknowns(of_unknowns).coefficients[last.tied]
            cross = cross - self.equations.gram[:, last.tied] @ tied
        for block in self._apart:
            menu = self._menu(block, of_modes, cross, last.apart)
            self._chosen[block.name] = chosen = choices.best(menu, block, block.name in self.local)
            of_modes[block.span] = menu.with_added(chosen.prior, self.n_added, 1).ridge(menu.noise)
        return System(self.equations, self.couplings, Ridges(of_modes, of_unknowns))

    @cached_property
    def weak(self) -> System:
        """Each block is judged with the others all but unpenalised, so that none passes its bias on."""
        broad, equations, one = self._broad, self.equations, np.ones(1)
        of_modes, of_unknowns = (own.copy() for own in broad.ridges)
        n_effective = equations.n_rows / self.worth.design_effect
        for own in self._coupled(broad, broad.ridges.of_unknowns):
            block = own.coupling.block
            prior = choices.weak(own.menu(), block, self._chosen[block.name]).prior
            room = choices.room(own.menu(whitened=False), block, n_effective)
            of_unknowns[own.unknowns] = np.minimum(own.ridge(prior), own.ridge(room, one))
        for block in self._apart:
            menu = self._menu(block, broad.ridges.of_modes, equations.cross, np.arange(len(equations.gram)))
            prior = choices.weak(menu, block, self._chosen[block.name]).prior
            ridge = menu.with_added(prior, self.n_added, UNDERSMOOTH**-2).ridge(menu.noise)
            if block.name not in self.local:
                ridge = np.minimum(ridge, choices.room(menu, block, n_effective).ridge(one))
            of_modes[block.span] = ridge
        return System(equations, self.couplings, Ridges(of_modes, of_unknowns))

    def smoothed_mean(self, scores: np.ndarray) -> np.ndarray:
        """Of the mean curve's scores. Its level is left as it is."""
        if len(scores) < 4:
            return scores
        noise = self.noise[1:] * self.equations.lift[0, 0] ** 2 * self.worth.design_effect
        menu = Menu(
            [Evidence(slice(None), np.eye(1), scores[None, 1:])], noise, np.zeros(1), self.roughness[1:]
        )
        prior = menu.with_added(menu.with_spikes(menu.best([0.0], [0.0], ALONG)), self.n_added, 1)
        return scores / np.r_[1, 1 + prior.ridge(noise)[0]]
