"""A linear estimator's parameters, checked once when its stream starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from slopewise import bases, basis_size, limits
from slopewise.design import Design
from slopewise.grids import Grid
from slopewise.learners.blocks import most_blocks
from slopewise.learners.kernel import KernelStep
from slopewise.losses import Loss
from slopewise.smoothing import Penalties, Penalty
from slopewise.storage import stored


def _penalty(value: Any) -> Penalty | None:
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"penalty must be 'auto', a number or a Penalty; got {value!r}")
    return None if limits.is_auto(value) else value if isinstance(value, Penalty) else Penalty(value)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


@stored
@dataclass(frozen=True)
class Recipe:
    """``n_replicas`` is ``None`` for the exact estimators."""

    loss: Loss
    penalty: Penalty | dict[str, Penalty | None] | None
    n_basis: int | None
    serial: bool
    halflife: float | None
    history: tuple[int, ...]
    n_replicas: int | None = None
    step: KernelStep | None = None
    seed: int = 0

    @classmethod
    def of(cls, parameters: Mapping[str, Any], loss: Loss) -> Self:
        penalty, n_basis = parameters["penalty"], parameters["n_basis"]
        halflife, history, step = (parameters.get(name) for name in ("halflife", "history", "step"))
        limits.one_of("fit_intercept", parameters["fit_intercept"], True, False, np.True_, np.False_)
        if history is not None and np.ndim(history) != 1:
            raise ValueError(f"history must be a sequence of row counts; got {history!r}")
        if step is not None:
            if not isinstance(step, KernelStep):
                raise ValueError(f"step must be None or a KernelStep; got {step!r}")
            if not (limits.is_auto(penalty) and limits.is_auto(n_basis) and halflife is None):
                raise ValueError(
                    "KernelStep is the paper's algorithm: it takes no penalty, n_basis or halflife"
                )
            if loss.outputs > 1:
                raise ValueError("KernelStep takes two classes; use step=None for more")
        sgd = "n_replicas" in parameters
        if not sgd and not loss.is_squared and (halflife is not None or history is not None):
            raise ValueError(f"under {loss} loss, halflife and history need the SGD estimator")
        return cls(
            loss,
            {name: _penalty(own) for name, own in penalty.items()}
            if isinstance(penalty, dict)
            else _penalty(penalty),
            None
            if limits.is_auto(n_basis)
            else limits.whole_number("n_basis", n_basis, 4, limits.MAX_COEFFICIENTS),
            limits.one_of("dependence", parameters["dependence"], "serial", "independent") == "serial",
            None if halflife is None else limits.number("halflife", halflife, 8),
            () if history is None else tuple(sorted({limits.whole_number("history", n, 0) for n in history})),
            limits.whole_number("n_replicas", parameters["n_replicas"], 0, limits.MAX_REPLICAS)
            if sgd
            else None,
            step,
            _seed(parameters["random_state"]) if sgd else 0,
        )

    @property
    def is_exact(self) -> bool:
        return self.n_replicas is None

    @property
    def iterates(self) -> bool:
        """Whether the fit goes over all its rows again and again, and so must hold them."""
        return self.is_exact and not self.loss.is_squared

    @property
    def only_sums(self) -> bool:
        """Whether learning is nothing but adding up cross-products, in the order of the rows."""
        return self.is_exact and self.loss.is_squared and self.serial and not (self.halflife or self.history)

    def first_basis(self, grid: Grid) -> bases.Basis:
        if self.step:
            if grid.periodic:
                raise ValueError("KernelStep's kernel is not periodic; use step=None for a periodic curve")
            return bases.SobolevFeatures()
        if self.n_basis:
            return bases.splines(grid, self.n_basis + 3 * grid.periodic)
        return basis_size.finest(grid)

    def fixed_penalties(self, design: Design) -> Penalties:
        names = [term.name for term in design.curves]
        given = self.penalty if isinstance(self.penalty, dict) else dict.fromkeys(names, self.penalty)
        for name in given.keys() - names:
            raise ValueError(f"penalty names {name!r}, but the curves are {names}")
        return {name: penalty for name, penalty in given.items() if penalty}

    def refuse_oversize(self, n_features: int, n_targets: int) -> None:
        size = n_features * self.loss.outputs
        if size - self.loss.outputs > limits.MAX_COEFFICIENTS:
            raise ValueError(
                f"the model would have {size:,} coefficients (terms x basis x contrasts); the limit is "
                f"{limits.MAX_COEFFICIENTS:,}: lower n_basis, or use fewer terms, levels or classes"
            )
        state = most_blocks(size) * (size + n_targets) ** 2 + (self.n_replicas or 0) * size * n_targets
        if n_targets > limits.MAX_RESPONSES or 8 * state > limits.MAX_STATE_BYTES:
            raise ValueError(
                f"{n_targets:,} responses would take {8 * state / 2**30:.1f} GiB of state; the limits are "
                f"{limits.MAX_RESPONSES} responses and {limits.MAX_STATE_BYTES / 2**30:g} GiB"
            )
