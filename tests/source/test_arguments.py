"""Nested arguments and results, fixed values, and arguments that are written to."""

from collections import namedtuple

import numpy as np
import pytest
from helpers import alike, behaves, defined, integers, same
from transformer import gpt2, random_weights

import explorer as ex
from explorer.ui.rebuild import python_of

X = integers(3, 4)
Options = namedtuple("Options", "scale repeats")


def test_a_write_reaches_the_callers_array_with_no_copy():
    def fn(y, x):
        y[1:] += x[:-1]
        return y

    low, mine = behaves(fn, X, X + 1), X.copy()
    assert low(mine, X) is mine
    assert (low.cost().copied, low.cost().temporary_bytes) == (0, 0)


@pytest.mark.parametrize("in_place", [True, False])
def test_the_old_value_of_a_written_argument_can_be_a_result(in_place):
    def fn(x, y):
        old = x.copy()
        x += 1
        y[...] = old
        return old, x.copy(), None, [x]

    behaves(fn, X, X * 2, in_place=in_place)


@pytest.mark.parametrize("cells", [np.s_[::2, 1:5], np.s_[:3, ::-2]], ids=["strided", "reversed"])
def test_a_written_argument_may_have_any_layout(cells):
    def fn(x):
        x[1] *= x[0]

    ours, theirs = integers(6, 8), integers(6, 8)
    ex.lower(fn, X)(ours[cells])
    fn(theirs[cells])
    same(ours, theirs)


def test_a_call_whose_writes_could_differ_is_refused_before_any():
    def fn(y, x):
        y.reshape(-1)[1:] = 0
        y += x

    low, shared = ex.lower(fn, X, X), integers(4, 4)
    frozen = X.copy()
    frozen.flags.writeable = False
    for arguments, words in [
        ((shared[:3], shared[1:]), "shares memory with x"),
        ((frozen, X), "read-only"),
        ((X.tolist(), X), "not an array"),
        ((np.asfortranarray(X), X), "ascontiguousarray"),
    ]:
        with pytest.raises(ex.ShapeError, match=words):
            low(*arguments)
    same(shared, integers(4, 4))


def test_check_time_and_cost_leave_the_arguments_alone_and_see_the_writes():
    def fn(x):
        for i in range(1, 3):
            x[i] += x[i - 1]

    low, mine = ex.lower(fn, X), X.copy()
    assert low.check(mine) and low.time(mine).seconds > 0 and low.cost(mine).stores == 8
    same(mine, X)
    low(*low.arguments)
    same(low.arguments[0], X)
    backwards = low.with_pass(
        lambda nest: (
            nest.substituted({nest.symbols[0]: nest.symbols[0] * 0}) if nest.is_update else nest
        )
    )
    assert not backwards.check()


def model(x, params, options, activation, mode, extra):
    for layer in params["layers"]:
        x = activation(x @ layer["w"] + layer["b"]) * options.scale
    for _ in range(options.repeats):
        params["count"][0] += 1
    return {"y": x.sum(0) if mode == "sum" else x, "more": [extra, (x[0], x.shape[0])]}


def model_arguments():
    layers = [{"w": integers(4, 2), "b": integers(2)}, {"w": integers(2, 5), "b": 1.5}]
    return [X, {"layers": layers, "count": np.zeros(1, int)}, Options(2.0, 3), abs, "sum", None]


def test_arguments_and_results_may_be_nested():
    low, other = behaves(model, *model_arguments()), model_arguments()
    other[1]["layers"][1]["b"], other[2] = -4.0, Options(0.5, 3)
    behaves(model, *other, low=low)
    assert low.check() and "params_layers_0_w" in low.c
    alike(low.arguments[1], model_arguments()[1])
    rebuilt = defined(f"{python_of(low)}f = low\n", ex=ex, Options=Options)
    behaves(model, *other, low=rebuilt)


@pytest.mark.parametrize(
    ("position", "value", "words"),
    [
        (2, Options(2.0, 4), r"options\[1\] = 3.*here it is 4"),
        (3, np.negative, "activation"),
        (4, "all", "mode = 'sum'"),
        (5, 1.0, "extra = None"),
        (1, {"count": np.zeros(1, int)}, r"params\['layers'\]\[0\]\['w'\] is missing"),
    ],
)
def test_a_call_with_another_fixed_value_is_refused(position, value, words):
    low, arguments = ex.lower(model, *model_arguments()), model_arguments()
    arguments[position] = value
    with pytest.raises(ex.ShapeError, match=words):
        low(*arguments)


def test_only_numbers_that_decide_something_are_fixed():
    def fn(x, scale, axis, shape, flip):
        y = x.reshape(shape).sum(axis) * scale
        return y[::-1] if flip else -y if scale > 2 else y

    low = behaves(fn, X, 3, np.int64(1), (2, 6), False)
    behaves(fn, X, 1, 1, (2, 6), False, low=low)
    assert [
        name
        for name in ("scale", "axis", "shape", "flip")
        if f"{name} is fixed" in low["graph"].notes
    ] == ["axis", "shape", "flip"]


def test_a_number_repeats_a_list():
    behaves(lambda x, n: x[0, :3] * np.array([2] * n), X, 3)


def test_what_was_one_array_still_is():
    same(
        ex.lower(lambda x: x * 2, [[1, 2], [3, 4]])(np.eye(2, dtype=int)), np.eye(2, dtype=int) * 2
    )
    same(ex.lower(lambda x: x.sum(0), [X, X])(np.stack([X, X])), 2 * X)


def test_a_list_of_like_arrays_can_be_written_to():
    def fn(arrays):
        arrays[0] += arrays[1]

    behaves(fn, [X.copy(), X * 3])


def test_replacing_an_entry_of_the_callers_dict_is_refused():
    def fn(params):
        params["w"] = params["w"] * 2

    with pytest.raises(ex.UnsupportedError, match=r"params\['w'\]\[\.\.\.\] = value"):
        ex.lower(fn, {"w": X})


@pytest.mark.bulk
def test_twelve_layers_of_twelve_heads():
    weights, tokens = random_weights(12, 24, 20, 8), np.array([3, 1, 4, 1, 5])
    low = ex.lower(gpt2, tokens, weights, 12)
    same(low(tokens, weights, 12), gpt2(tokens, weights, 12), rtol=1e-5)
