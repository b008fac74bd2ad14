import numpy as np
import pytest
import scipy.special
from helpers import agrees, integers, same

import explorer as ex

X = np.random.default_rng(0).standard_normal((3, 11))


def welford_step(state, x):
    count, mean, squares = state
    moved = mean + (x - mean) / (count + 1)
    return count + 1, moved, squares + (x - mean) * (x - moved)


def welford_merge(a, b):
    count, gap = a[0] + b[0], b[1] - a[1]
    return count, a[1] + gap * b[0] / count, a[2] + b[2] + gap * gap * a[0] * b[0] / count


def softmax_merge(a, b):
    peak = np.maximum(a[0], b[0])
    return peak, a[1] * np.exp(a[0] - peak) + b[1] * np.exp(b[0] - peak)


WELFORD = ex.Reducer((0, 0.0, 0.0), welford_step, welford_merge, lambda s: (s[1], s[2] / s[0]))
LOGSUMEXP = ex.Reducer(
    (-np.inf, 0.0),
    lambda s, x: softmax_merge(s, (x, 1)),
    softmax_merge,
    lambda s: s[0] + np.log(s[1]),
)
DIGITS = {
    "identity": (0, 1),
    "step": lambda s, x: (3 * s[0] + x, 3 * s[1]),
    "merge": lambda a, b: (a[0] * b[1] + b[0], a[1] * b[1]),
    "finish": lambda s: s[0],
}


@pytest.mark.parametrize(
    ("reducer", "expected"),
    [(WELFORD, (X.mean(1), X.var(1))), (LOGSUMEXP, scipy.special.logsumexp(X, 1))],
)
@pytest.mark.parametrize("options", [{}, {"workers": 4}, {"workers": 9, "vector": 2}])
def test_a_learners_reducer_under_a_routine_with_idle_workers(reducer, expected, options):
    same(ex.reduce(X, reducer, 1), expected, rtol=1e-12)
    low = ex.lower(lambda x: ex.reduce(x, reducer, axis=1), X)
    assert len(low.nests) == 1
    shared = low.reduce_by("cube", **options)
    same(shared(X), expected, rtol=1e-12)
    assert shared.check(X).ok and shared.check(np.round(X)).ok


def test_one_slot_several_axes_and_no_finish():
    squares = ex.Reducer(0, lambda total, x: total + x * x, np.add)
    x = integers(2, 3, 4)
    for axis in (None, (0, 2), ()):
        same(agrees(lambda x, axis=axis: ex.reduce(x, squares, axis), x)(x), (x * x).sum(axis))


@pytest.mark.parametrize(
    ("reducer", "words"),
    [
        (ex.Reducer(0, lambda t, x: t + x * x, lambda a, b: a + b * b), "merging the folds of"),
        (ex.Reducer(0.0, lambda t, x: t + x * 1e-9, np.subtract), "merging the folds of"),
        (ex.Reducer(1, np.add, np.add), "merging the folds of"),
        (
            ex.Reducer(0, np.maximum, lambda a, b: np.where(a * b == 0, 0, np.maximum(a, b))),
            "identity|merging",
        ),
        (ex.Reducer(**DIGITS), "commutative=False"),
        (ex.Reducer((0, 0), lambda s, x: s[0] + x, np.add), "step returns 1 values"),
    ],
)
def test_a_broken_law_is_shown_by_an_example(reducer, words):
    with pytest.raises(ex.ShapeError, match=words):
        ex.lower(lambda x: ex.reduce(x, reducer), X)


def test_a_reducer_that_does_not_commute_may_be_regrouped_but_not_strided():
    def fn(x):
        return ex.reduce(x, ex.Reducer(**DIGITS, commutative=False), 0)

    x = integers(5, 4, dtype="int64")
    low = ex.lower(fn, x)
    same(low.reduce_by("cube", workers=5)(x), np.polyval(x, 3))
    same(low.reduce_by("unit", vector=4)(x), np.polyval(x, 3))
    with pytest.raises(ex.IllegalSchedule, match="commutes") as caught:
        low.reduce_by("plane", workers=2)
    assert caught.value.witness == ({"i": 0, "j": 1}, {"i": 0, "j": 2})
    assert low.reduce_by("plane", workers=2, force=True).check().first_failure == "scheduled"


def test_a_combiner_with_no_merge_cannot_be_shared_out():
    def fn(x):
        return ex.map_reduce(np.hypot, 0, reads=[(x, lambda k: (0, k))], output={}, reduce={"k": 2})

    with pytest.raises(ex.IllegalSchedule, match=r"ex\.Reducer"):
        ex.lower(fn, X).reduce_by("cube", workers=2)


@pytest.mark.parametrize(
    ("fn", "outputs", "loads"),
    [
        (lambda x: (x.max(1), x.argmax(1)), [["max0", "argmax0"]], 1),
        (lambda x: ex.top_k(x, 2), [["top_k0", "top_k_indices0"]], 1),
        (lambda x: (x.sum(1) / 2, (x * x).sum(1), x.min(1)), [["divide0", "sum1", "min0"]], 1),
        (lambda x: (x.max(1), x.argmax(0)), [["max0"], ["argmax0"]], 2),
        (lambda x: x.sum(1) + x.max(1), [["max0"], ["add0"]], 2),
    ],
)
def test_sibling_reductions_share_one_pass(fn, outputs, loads):
    x = integers(4, 4)
    low = agrees(fn, x)
    assert [list(dict(nest.writes)) for nest in low.nests] == outputs
    assert low.cost().loads // x.size == loads


def test_siblings_can_be_moved_together_or_parted():
    def fn(x):
        return (x - x.min(1, keepdims=True)) * x.max(1, keepdims=True)

    x = integers(4, 5)
    low = ex.lower(fn, x)
    assert agrees(fn, x, low=low.compute_at("max0", "i")).cost().temporary_bytes == 8
    assert len(agrees(fn, x, low=low.materialize("max0")).nests) == 3
