"""Whatever the extension is handed, it answers or raises an ordinary exception. A panic is not one."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from slopewise import _core

sizes = st.integers(0, 7)
floats = st.floats(-3, 3) | st.floats()
indices = st.integers(0, 7) | st.sampled_from([2**31, 2**62, 2**64 - 1])
anything = st.one_of(
    arrays.arrays(float, arrays.array_shapes(min_side=0, max_side=7, max_dims=2), elements=floats),
    arrays.arrays(np.uintp, sizes, elements=indices),
    indices,
    floats,
    st.none(),
)


def places(*values):
    return np.array(values, dtype=np.uintp)


def table():
    return np.random.default_rng(0).random((5, 6)), np.zeros(3), 2


def project(*arguments):
    *matrix, curves, copied, table, threads = arguments
    curves = list(curves) if type(curves) is tuple else curves
    return _core.fill_frame(table, [(curves, _core.Projector(*matrix)), (copied, None)], threads, True)


def ridge_sums(form, *rest):
    return _core.ridge_sums([form], *rest)


def fuse(copied, origin, n_features, *rest):
    return _core.fused_moments(([(copied, None)], origin, n_features), *rest)


LOSSES = [
    ["squared", 0.0],
    ["logistic", 1.0],
    ["poisson", 0.0],
    ["gamma", 0.0],
    ["huber", 0.0],
    ["quantile", 0.5],
]
CALLS = {
    project: lambda loss: [
        np.arange(3.0),
        4.0,
        2,
        places(0, 1, 2),
        places(0, 1, 1),
        np.ones(3),
        np.array([[1, np.nan, 2]] * 9) if loss[1] else [np.ones(9), np.full(9, np.nan), np.ones(9)],
        np.ones((9, 1)),
        np.ones((9, 3)),
        2,
    ],
    _core.block_moments: lambda loss: [
        [*table()],
        loss,
        [np.ones(4), 9, 0.1],
        places(0, 1, 4),
        places(0, 1, 3),
        2,
    ],
    fuse: lambda loss: [*table(), places(0, 1, 5), places(0, 4), 2],
    _core.ridge_forms: lambda loss: [np.eye(3), np.ones((2, 3)), 2],
    ridge_sums: lambda loss: [np.ones(6), np.ones(2), np.ones(3)],
    _core.leave_out: lambda loss: [np.eye(2), places(0, 1), (np.eye(3), 0.1), np.ones(3), np.ones((1, 2)), 2],
    _core.minimise: lambda loss: [
        [*table()],
        loss if loss[0] != "squared" else ["huber", 0.0],
        np.ones(4),
        np.eye(2),
        [5, 0.1],
        2,
    ],
    _core.level_moments: lambda loss: [[*table()], loss, [np.ones(4), 5, 0.1], places(0, 1, 1, 0, 2), 3],
    _core.risk_sets: lambda loss: [
        table()[0],
        np.array([0, 1, 1, 2, 2**32 + 1], np.uint64),
        np.ones(5),
        np.zeros(5),
    ],
    _core.concordant: lambda loss: [
        np.array([0, 1, 1, 2, 2**32 + 1], np.uint64),
        places(0, 1, 1, 0, 2),
        np.ones(5),
    ],
    _core.spline_features: lambda loss: [
        np.ones((5, 2)),
        [0.0, 0.5, 4],
        [places(0, 1, 3), places(0, 0, 1), np.ones(3), 2],
        2,
    ],
    _core.newton_advance: lambda loss: [
        [np.eye(3), np.ones(4), np.ones((2, 3)), np.ones(7)],
        [*table()],
        loss,
        np.eye(2),
        [2, 0.9, places(0, 2, 5), 2.0],
        0,
        2,
    ],
    _core.kernel_advance: lambda loss: [np.ones((2, 3)), np.ones((2, 3)), 0, [*table()], loss, 0, 2],
    _core.number_runs: lambda loss: [table()[0], 3, 9.0],
    _core.add_cluster_weights: lambda loss: [np.ones(4), [*table()], 0.9],
    _core.replica_signs: lambda loss: [1, 2, 3],
    _core.solve_subsets: lambda loss: [
        np.eye(2),
        np.eye(2) > 0,
        np.eye(2),
        np.ones((1, 2)),
        np.ones((2, 1)),
        2,
    ],
    _core.scramble: lambda loss: [np.ones(3)],
}


def call(function, arguments):
    """Lists stand for tuples, so that their items can be replaced; a tuple stands for a list of one."""
    return function(
        *(tuple(own) if type(own) is list else [own] if type(own) is tuple else own for own in arguments)
    )


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
@settings(max_examples=250)
@given(data=st.data())
def test_no_argument_causes_a_panic(function, data):
    loss = data.draw(st.sampled_from(LOSSES))
    call(function, CALLS[function](list(loss)))
    arguments = CALLS[function](list(loss))
    for _ in range(data.draw(st.integers(1, 2))):
        slots = [(arguments, i) for i in range(len(arguments))]
        slots += [(own, i) for own in arguments if type(own) is list for i in range(len(own))]
        holder, index = data.draw(st.sampled_from(slots))
        old, options = holder[index], anything
        if isinstance(old, np.ndarray):
            alike = arrays.arrays(
                old.dtype,
                old.shape,
                elements={"f": floats, "b": None}.get(old.dtype.kind, indices),
            )
            shared = [own[i] for own, i in slots if isinstance(own[i], np.ndarray)]
            options |= alike | st.sampled_from(
                [old.T, old[::-1], old[:0], np.broadcast_to(old, old.shape), *shared]
            )
        holder[index] = data.draw(options)
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        call(function, arguments)
