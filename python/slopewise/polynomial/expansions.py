"""The two families of features of the scores: monomials, and the kernel's values at landmark curves."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from slopewise import _core
from slopewise.design import slabs
from slopewise.polynomial.frame import Frame, Kernel
from slopewise.polynomial.resources import patiently
from slopewise.polynomial.spectral import decompose
from slopewise.storage import stored

# Σᵣ weights[r] · factors[0][r] ⊗ factors[1][r] ⊗ …, where each factor has a column for each position.
Products = tuple[np.ndarray, list[np.ndarray]]


def gram(scores: np.ndarray, lowest: int, degree: int, threads: int) -> np.ndarray:
    """Σₗ cˡ from ``lowest`` to ``degree``, where c is the matrix of the rows' dot products."""
    scores, out = np.ascontiguousarray(scores), np.empty((len(scores), len(scores)))
    patiently(
        out.size * scores.shape[1] / 8, lambda: _core.polynomial_gram(scores, lowest, degree, out, threads)
    )
    return out


@stored
@dataclass(frozen=True, eq=False)
class Monomials:
    """Feature 0 is the constant, and feature m + 1 is feature ``parents[m]`` times score ``variables[m]``."""

    parents: np.ndarray
    variables: np.ndarray

    @classmethod
    def leading(cls, frame: Frame, kernel: Kernel, most: int) -> Self:
        """The ``most`` monomials, or all that there are, in falling order of their part in the kernel."""
        costs = (-np.log(frame.weights(kernel).clip(1e-300))).tolist()
        parents: list[int] = []
        variables: list[int] = []
        # Each entry is a monomial's cost, its parent and last variable, its degree, and its parent's cost.
        queue = [(costs[0], 0, 0, 1, 0.0)]
        while queue and len(parents) + 1 < most:
            cost, parent, variable, degree, base = heapq.heappop(queue)
            parents.append(parent)
            variables.append(variable)
            if variable + 1 < len(costs):
                heapq.heappush(queue, (base + costs[variable + 1], parent, variable + 1, degree, base))
            if degree < kernel.degree:
                heapq.heappush(queue, (cost + costs[variable], len(parents), variable, degree + 1, cost))
        return cls(np.array(parents), np.array(variables))

    @property
    def size(self) -> int:
        return len(self.parents) + 1

    @cached_property
    def code(self) -> tuple[np.ndarray, np.ndarray]:
        return self.parents.astype(np.uintp), self.variables.astype(np.uintp)

    @cached_property
    def _by_degree(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each degree: its features, their variables, and how many ways those can be ordered."""
        words: list[tuple[int, ...]] = [()]
        for parent, variable in zip(self.parents.tolist(), self.variables.tolist(), strict=True):
            words.append((*words[parent], variable))
        degrees, groups = np.array([len(word) for word in words]), []
        repeats = np.array([math.prod(map(math.factorial, Counter(word).values())) for word in words])
        for degree in range(degrees.max() + 1):
            own = np.flatnonzero(degrees == degree)
            variables = np.array([words[m] for m in own], dtype=int)
            groups.append((own, variables, math.factorial(degree) / repeats[own]))
        return groups

    def variances(self, frame: Frame, kernel: Kernel) -> np.ndarray:
        """Each monomial's coefficient in the kernel, by the multinomial theorem."""
        weights, variances = frame.weights(kernel), np.zeros(self.size)
        for own, variables, orders in self._by_degree[: kernel.degree + 1]:
            variances[own] = orders * weights[variables].prod(1)
        return variances

    def missing(self, frame: Frame, kernel: Kernel) -> float:
        """The part of the kernel's trace that is in the monomials left out, were the scores independent."""
        whole = sum(np.float64(kernel.scale) ** order for order in range(kernel.degree + 1))
        return float(whole - self.variances(frame, kernel).sum())

    def lift(self, frame: Frame, kernel: Kernel, threads: int) -> Any:
        """Takes the features to ones whose dot product is the kernel."""
        roots = np.sqrt(self.variances(frame, kernel))
        return sparse.diags_array(roots, format="csc")[:, np.flatnonzero(roots)]

    def first(self, size: int) -> Self:
        return type(self)(self.parents[: size - 1], self.variables[: size - 1])

    def products(
        self, coefficients: np.ndarray, origin: np.ndarray, axes: np.ndarray, order: int
    ) -> Iterator[Products]:
        """The terms of one order about the scores ``origin``, read along the columns of ``axes``."""
        for degree, (own, variables, _) in enumerate(self._by_degree):
            for chosen in combinations(range(degree), order):
                rest = origin[np.delete(variables, chosen, axis=1)].prod(1)
                yield coefficients[own] * rest, [axes[variables[:, k]] for k in chosen]


@stored
@dataclass(frozen=True, eq=False)
class Landmarks:
    """The features are the constant, the scores, and the kernel's orders above the first at each landmark.

    ``centres`` are the landmarks' scores times the kernel's weights.
    """

    centres: np.ndarray
    kernel: Kernel

    @classmethod
    def at(cls, scores: np.ndarray, frame: Frame, kernel: Kernel) -> Self:
        return cls(scores[: None if kernel.degree > 1 else 0] * frame.weights(kernel), kernel)

    @property
    def size(self) -> int:
        return 1 + sum(self.centres.shape)

    @property
    def code(self) -> tuple[np.ndarray, int]:
        return np.ascontiguousarray(self.centres), max(self.kernel.degree, 2)

    def lift(self, frame: Frame, kernel: Kernel, threads: int) -> Any:
        """Takes the features to ones whose dot product is Nyström's approximation of the kernel."""
        roots = np.sqrt(frame.weights(kernel))
        centres = self.centres[: None if kernel.degree > 1 else 0]
        spectrum, vectors = decompose(gram(centres / roots, 2, self.code[1], threads))
        live = spectrum > 1e-10 * spectrum.max(initial=0)
        higher = vectors[:, live] / np.sqrt(spectrum[live]) if len(centres) else self.centres[:, :0]
        return linalg.block_diag(1.0, np.diag(roots), higher)

    def first(self, size: int) -> Self:
        return replace(self, centres=self.centres[: max(size - 1 - self.centres.shape[1], 0)])

    def products(
        self, coefficients: np.ndarray, origin: np.ndarray, axes: np.ndarray, order: int
    ) -> Iterator[Products]:
        """As for ``Monomials``."""
        linear, higher = np.split(coefficients[1:], [len(origin)])
        if order == 0:
            yield np.array([coefficients[0] + linear @ origin]), []
        if order == 1:
            yield linear, [axes]
        inner = self.centres @ origin
        for power in range(max(order, 2), self.kernel.degree + 1):
            yield higher * math.comb(power, order) * inner ** (power - order), [self.centres @ axes] * order


Expansion = Monomials | Landmarks


def values(expansion: Expansion, coefficients: np.ndarray, scores: np.ndarray, threads: int) -> np.ndarray:
    """The features of each row of scores, times the coefficients."""
    out, coefficients = np.empty(len(scores)), np.ascontiguousarray(coefficients)
    for rows in slabs(len(scores), max(4_000_000_000 // (expansion.size * (scores.shape[1] + 32)), 1)):
        _core.polynomial_values(expansion.code, scores[rows], coefficients, out[rows], threads)
    return out
