"""The two families of features of the scores: monomials, and the kernel's values at landmark curves."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from typing import Protocol, Self

import numpy as np
from scipy import linalg, sparse

from slopewise import _core
from slopewise.base.schema import tagged
from slopewise.data.frame import runs
from slopewise.polynomial.resources import patiently
from slopewise.polynomial.scores import Kernel, PrincipalComponents
from slopewise.polynomial.spectral import decompose

# Σᵣ weights[r] · factors[0][r] ⊗ factors[1][r] ⊗ …, where each factor has a column for each position.
Products = tuple[np.ndarray, list[np.ndarray]]


def gram(scores: np.ndarray, lowest: int, degree: int, threads: int) -> np.ndarray:
    """Σₗ cˡ from ``lowest`` to ``degree``, where c is the matrix of the rows' dot products."""
    scores, out = np.ascontiguousarray(scores), np.empty((len(scores), len(scores)))
    patiently(
        out.size * scores.shape[1] / 8, lambda: _core.polynomial_gram(scores, lowest, degree, out, threads)
    )
    return out


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _symmetric(tensor: np.ndarray) -> np.ndarray:
    """The mean over all orders of the axes, built up one axis at a time."""
    for axis in range(1, tensor.ndim):
        tensor = np.asarray(sum(tensor.swapaxes(other, axis) for other in range(axis + 1))) / (axis + 1)
    return tensor


class Expansion(Protocol):
    """Features of a curve's scores, whose coefficients make a polynomial."""

    def values(self, coefficients: np.ndarray, scores: np.ndarray, threads: int) -> np.ndarray:
        """The polynomial at each row of scores."""
        ...

    def taylor(self, coefficients: np.ndarray, about: np.ndarray, axes: np.ndarray, order: int) -> np.ndarray:
        """The polynomial's symmetric term of one order ``about`` some scores.

        ``axes`` has a column for each position: how the scores move with the input there.
        """
        ...


class _CoreExpansion:
    """An expansion whose features the core computes, and which is a sum of products of linear forms."""

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def code(self) -> tuple[np.ndarray, np.ndarray | int]:
        raise NotImplementedError

    def _products(
        self, coefficients: np.ndarray, about: np.ndarray, axes: np.ndarray, order: int
    ) -> Iterator[Products]:
        raise NotImplementedError

    def values(self, coefficients: np.ndarray, scores: np.ndarray, threads: int) -> np.ndarray:
        out, coefficients = np.empty(len(scores)), np.ascontiguousarray(coefficients)
        brief = max(4_000_000_000 // (self.size * (scores.shape[1] + 32)), 1)
        for rows in runs(len(scores), brief):
            _core.polynomial_values(self.code, scores[rows], coefficients, out[rows], threads)
        return out

    def taylor(self, coefficients: np.ndarray, about: np.ndarray, axes: np.ndarray, order: int) -> np.ndarray:
        count, split = axes.shape[1], order // 2
        total = np.zeros((count**split, count ** (order - split)))
        step = max(min(4_000_000 // total.shape[1], 4_000_000_000 // total.size), 1)
        for weights, factors in self._products(coefficients, about, axes, order):
            for rows in runs(len(weights), step):
                own = [factor[rows] for factor in factors]
                left = reduce(_outer, own[:split], weights[rows, None])
                right = reduce(_outer, own[split:], np.ones((len(left), 1)))
                total += left.T @ right
        return _symmetric(total.reshape((count,) * order))


@tagged("polynomial.monomials")
@dataclass(frozen=True, eq=False)
class Monomials(_CoreExpansion):
    """Feature 0 is the constant, and feature m + 1 is feature ``parents[m]`` times score ``variables[m]``."""

    parents: np.ndarray
    variables: np.ndarray

    @classmethod
    def leading(cls, principal: PrincipalComponents, kernel: Kernel, most: int) -> Self:
        """The ``most`` monomials, or all that there are, in falling order of their part in the kernel."""
        costs = (-np.log(principal.weights(kernel).clip(1e-300))).tolist()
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

    solver = "primal"
    kernel = None  # the features serve every kernel
    holds_rows = False

    @property
    def size(self) -> int:
        return len(self.parents) + 1

    def describe(self, principal: PrincipalComponents, kernel: Kernel) -> str:
        kept = np.count_nonzero(self.variances(principal, kernel))
        whole = math.comb(principal.rank + kernel.degree, kernel.degree)
        return f"primal, {kept:,} of the {whole:,} monomials of {principal.rank:,} scores"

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

    def variances(self, principal: PrincipalComponents, kernel: Kernel) -> np.ndarray:
        """Each monomial's coefficient in the kernel, by the multinomial theorem."""
        weights, variances = principal.weights(kernel), np.zeros(self.size)
        for own, variables, orders in self._by_degree[: kernel.degree + 1]:
            variances[own] = orders * weights[variables].prod(1)
        return variances

    def missing(self, principal: PrincipalComponents, kernel: Kernel) -> float:
        """The part of the kernel's trace that is in the monomials left out, were the scores independent."""
        whole = sum(np.float64(kernel.scale) ** order for order in range(kernel.degree + 1))
        return float(whole - self.variances(principal, kernel).sum())

    def lift(self, principal: PrincipalComponents, kernel: Kernel, threads: int) -> sparse.csc_array:
        """Takes the features to ones whose dot product is the kernel."""
        roots = np.sqrt(self.variances(principal, kernel))
        return sparse.diags_array(roots, format="csc")[:, np.flatnonzero(roots)]

    def first(self, size: int) -> Self:
        return type(self)(self.parents[: size - 1], self.variables[: size - 1])

    def _products(
        self, coefficients: np.ndarray, about: np.ndarray, axes: np.ndarray, order: int
    ) -> Iterator[Products]:
        for degree, (own, variables, _) in enumerate(self._by_degree):
            for chosen in combinations(range(degree), order):
                rest = about[np.delete(variables, chosen, axis=1)].prod(1)
                yield coefficients[own] * rest, [axes[variables[:, k]] for k in chosen]


@tagged("polynomial.landmarks")
@dataclass(frozen=True, eq=False)
class Landmarks(_CoreExpansion):
    """The features are the constant, the scores, and the kernel's orders above the first at each landmark.

    ``centres`` are the landmarks' scores times the kernel's weights.
    """

    centres: np.ndarray
    kernel: Kernel

    solver = "lowrank"

    @property
    def holds_rows(self) -> bool:
        return len(self.centres) > 0

    def describe(self, principal: PrincipalComponents, kernel: Kernel) -> str:
        return f"lowrank, {len(self.centres):,} landmarks"

    @classmethod
    def at(cls, scores: np.ndarray, principal: PrincipalComponents, kernel: Kernel) -> Self:
        return cls((scores if kernel.degree > 1 else scores[:0]) * principal.weights(kernel), kernel)

    @property
    def size(self) -> int:
        return 1 + sum(self.centres.shape)

    @property
    def code(self) -> tuple[np.ndarray, int]:
        return np.ascontiguousarray(self.centres), max(self.kernel.degree, 2)

    def lift(self, principal: PrincipalComponents, kernel: Kernel, threads: int) -> np.ndarray:
        """Takes the features to ones whose dot product is Nyström's approximation of the kernel."""
        roots = np.sqrt(principal.weights(kernel))
        centres = self.centres if kernel.degree > 1 else self.centres[:0]
        spectrum, vectors = decompose(gram(centres / roots, 2, self.code[1], threads))
        live = spectrum > 1e-10 * spectrum.max(initial=0)
        higher = vectors[:, live] / np.sqrt(spectrum[live]) if len(centres) else self.centres[:, :0]
        return linalg.block_diag(1.0, np.diag(roots), higher)

    def first(self, size: int) -> Self:
        return replace(self, centres=self.centres[: max(size - 1 - self.centres.shape[1], 0)])

    def _products(
        self, coefficients: np.ndarray, about: np.ndarray, axes: np.ndarray, order: int
    ) -> Iterator[Products]:
        linear, higher = np.split(coefficients[1:], [len(about)])
        if order == 0:
            yield np.array([coefficients[0] + linear @ about]), []
        if order == 1:
            yield linear, [axes]
        inner = self.centres @ about
        for power in range(max(order, 2), self.kernel.degree + 1):
            yield higher * math.comb(power, order) * inner ** (power - order), [self.centres @ axes] * order


# The expansions that equations are solved in.
Features = Monomials | Landmarks
