"""ex.loop: one traced body, any number of trips."""

from collections import namedtuple

import numpy as np
import pytest
from helpers import agrees, integers, same

import explorer as ex


def test_on_plain_arrays_it_is_a_python_loop_that_leaves_its_start_alone():
    def body(t, y):
        y[t] += t
        return y

    same(ex.loop(3, body, x := np.ones(4)), [1.0, 2, 3, 1])
    same(x, np.ones(4))


@pytest.mark.parametrize("trips", [-1, 0, 1, 4])
def test_t_promotes_like_a_python_int(trips):
    for dtype in ("int8", "uint8", "float32"):
        agrees(lambda x: ex.loop(trips, lambda t, y: y * 3 + t, x), integers(3, dtype=dtype))


def test_the_graph_does_not_grow_with_the_trips():
    def text(trips):
        return ex.lower(lambda x: ex.loop(trips, lambda t, y: y + t, x), integers(3))["graph"].text

    assert text(10**9) == text(7).replace("range(7)", f"range({10**9})")


def test_it_carries_tuples_numbers_and_constants():
    State = namedtuple("State", "total best")

    def fn(x):
        def body(t, state):
            return State(state.total + x[t].sum(), np.maximum(state.best, x[t]))

        return tuple(ex.loop(x.shape[0], body, State(0.0, np.full(3, -np.inf))))

    agrees(fn, integers(4, 3))
    assert ex.lower(fn, ex.spec(("M", 3), "float32")).check().ok


def test_shapes_and_inner_trips_may_follow_t():
    def solve(lower, b):
        return ex.loop(b.shape[0], lambda t, y: ex.update(y, t, b[t] - lower[t, :t] @ y[:t]), b * 0)

    def triangle(x):
        return ex.loop(5, lambda t, s: ex.loop(t - 1, lambda u, s: s + x[t, u], s), x[0, 0])

    low = agrees(solve, integers(5, 5), integers(5))
    assert low.cost().ops["multiply"] == 5 + sum(range(5))
    assert ex.lower(solve, ex.spec(("N", "N"), "int32"), ex.spec(("N",), "int32")).check().ok
    assert agrees(triangle, integers(5, 3)).cost().ops["add"] == 1 + 2 + 3


def test_costs_count_every_trip():
    def fn(x, index):
        dims = {
            "inserted_window_dims": [0],
            "scatter_dims_to_operand_dims": [0],
            "index_vector_dim": 1,
        }
        return ex.loop(3, lambda t, y: ex.scatter(y, index + t, x[:2], "add", **dims), x)

    low = agrees(fn, integers(4), np.array([0, 2]))
    assert low.cost().ops["add"] == 3 * 2 + (2 + 2 + 1)


def test_rounding_in_a_loop_is_tolerated_and_a_fault_is_not():
    rng = np.random.default_rng(0)
    a, x = rng.standard_normal((40, 40), "float32") / 7, rng.standard_normal(40, "float32")
    weight = [1.0]
    low = ex.lower(lambda a, x: ex.loop(9, lambda t, x: np.tanh(a @ x) * weight[0], x), a, x)
    assert low.check(a, x).ok
    weight[0] = 1.05
    assert low.check(a, x).first_failure == "graph"


def test_a_body_may_branch_on_t_and_look_it_up():
    agrees(lambda x: ex.loop(3, lambda t, y: (y if t else -y) * [1, 2, 3][t], x), integers(4))


def leaking(x):
    seen = []
    ex.loop(3, lambda t, y: seen.append(y * 2) or y, x)
    return seen[0]


def leaking_t(x):
    seen = []
    return ex.loop(3, lambda t, y: seen.append(t) or y, x)[seen[0]]


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: ex.loop(2, lambda t, y: y[1:], x), r"float32\[4\] into float32\[3\]"),
        (lambda x: ex.loop(2, lambda t, s: s + x[t], 0), r"int64\[\] into float64"),
        (lambda x: ex.loop(2, lambda t, c: c[0], (x, x)), "a tuple of 2 arrays"),
        (lambda x: ex.loop(2, lambda t, y: (y, y), x), "one array"),
        (lambda x: ex.loop(2, lambda t, y: None, x), "one array"),
        (lambda x: ex.loop(2, lambda y: y, x), r"\(t, carried\)"),
        (lambda x: ex.loop(2.0, lambda t, y: y, x), "not a whole number"),
        (lambda x: ex.loop(2, lambda t, y: y, ()), "must carry"),
    ],
)
def test_a_bad_loop_is_refused_alike_on_plain_and_traced_arrays(fn, words):
    for run in (fn, lambda x: ex.lower(fn, x)):
        with pytest.raises(ex.ShapeError, match=words):
            run(integers(4))


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: ex.loop(x.argmax(), lambda t, y: y, x), r"for t in range\(n\)"),
        (lambda x: ex.loop(3, lambda t, y: y * [x, -x, x][t], x), r"for t in range\(n\)"),
        (lambda x: ex.loop(3, lambda t, y: y + x[:t].max(), x), "t=0"),
        (leaking, "used after the loop"),
        (leaking_t, "used after the loop"),
    ],
)
def test_what_one_traced_trip_cannot_stand_for_is_refused(fn, words):
    with pytest.raises(ex.ExplorerError, match=words):
        ex.lower(fn, integers(4))


@pytest.mark.parametrize("shape", [(4,), ("N",)])
def test_a_roll_may_follow_t(shape):
    def fn(x):
        return ex.loop(5, lambda t, y: y + np.roll(x, t - 2) * np.roll(x, t), x)

    agrees(fn, integers(4), low=ex.lower(fn, ex.spec(shape, "float32")))


def test_a_triangle_of_trips_is_counted_in_closed_form():
    def fn(x):
        return ex.loop(x.shape[0], lambda t, y: ex.update(y, np.s_[t:], y[t:] * 2), x)

    n = 10**9
    assert ex.lower(fn, ex.spec((n,), "float32")).cost().flops == n * (n + 1) // 2
