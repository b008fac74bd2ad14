"""Each shape rule of gather and scatter, broken in turn, has a message of its own."""

import re

import numpy as np
import pytest

import explorer as ex

OPERAND = np.zeros((2, 3, 4, 5, 6))
INDICES = np.zeros((2, 7, 2), np.int32)
UPDATES = np.zeros((2, 7, 2, 3))
SHARED = {
    "operand": OPERAND,
    "indices": INDICES,
    "window": [2, 3],
    "dropped": [1, 2],
    "operand_batch": [0],
    "index_batch": [0],
    "starts": [1, 3],
    "index_vector_dim": 2,
}
VALID = {
    ex.gather: SHARED | {"slice_sizes": [1, 1, 1, 2, 3]},
    ex.scatter: SHARED | {"updates": UPDATES},
}
NAMES = {
    ex.gather: {
        "window": "offset_dims",
        "dropped": "collapsed_slice_dims",
        "operand_batch": "operand_batching_dims",
        "index_batch": "start_indices_batching_dims",
        "starts": "start_index_map",
    },
    ex.scatter: {
        "window": "update_window_dims",
        "dropped": "inserted_window_dims",
        "operand_batch": "input_batching_dims",
        "index_batch": "scatter_indices_batching_dims",
        "starts": "scatter_dims_to_operand_dims",
    },
}

# A rule, the change that breaks it (None leaves an argument out), and words of its message.
SHARED_RULES = {
    "integer indices": ({"indices": INDICES.astype(float)}, "must be integers, not float64"),
    "known names": ({"window_dims": [2]}, "no dimension number window_dims"),
    "lists of integers": ({"window": [2.0, 3.0]}, "not all of the right kind"),
    "vector axis given": ({"index_vector_dim": None}, "index_vector_dim is missing"),
    "vector axis in range": ({"index_vector_dim": 4}, "is 4, but the indices have rank 3"),
    "window unique": ({"window": [2, 2]}, "{window} [2, 2] repeats"),
    "window sorted": ({"window": [3, 2]}, "{window} [3, 2] is not sorted"),
    "window in range": ({"window": [2, 4]}, "{window} [2, 4] is out of range"),
    "dropped unique": ({"dropped": [1, 1]}, "{dropped} [1, 1] repeats"),
    "dropped sorted": ({"dropped": [2, 1]}, "{dropped} [2, 1] is not sorted"),
    "dropped in range": ({"dropped": [-1, 2]}, "{dropped} [-1, 2] is out of range"),
    "operand batch unique": ({"operand_batch": [0, 0]}, "{operand_batch} [0, 0] repeats"),
    "operand batch sorted": ({"operand_batch": [2, 0]}, "{operand_batch} [2, 0] is not sorted"),
    "operand batch in range": ({"operand_batch": [5]}, "{operand_batch} [5] is out of range"),
    "index batch unique": ({"index_batch": [0, 0]}, "{index_batch} [0, 0] repeats"),
    "index batch in range": ({"index_batch": [3]}, "{index_batch} [3] is out of range"),
    "starts unique": ({"starts": [1, 1]}, "{starts} [1, 1] repeats"),
    "starts in range": ({"starts": [1, 5]}, "{starts} [1, 5] is out of range"),
    "dropped is not batch": ({"dropped": [0, 1]}, "{dropped} and {operand_batch} both name"),
    "start is not batch": ({"starts": [0, 3]}, "{starts} and {operand_batch} both name"),
    "vector axis is not batch": ({"index_batch": [2]}, "{index_batch} includes index_vector_dim"),
    "every operand axis": ({"dropped": [1]}, "account for 4 axes"),
    "one start a component": ({"starts": [1]}, "has length 2, but {starts} is [1]"),
    "batch lists pair up": ({"index_batch": [0, 1]}, "differ in length"),
    "batch extents equal": ({"index_batch": [1]}, "differ in extent"),
}
RULES = {
    ex.gather: SHARED_RULES
    | {
        "sizes given": ({"slice_sizes": None}, "slice_sizes is missing"),
        "one size an axis": ({"slice_sizes": [1, 1, 1, 2]}, "does not fit the operand"),
        "sizes not negative": ({"slice_sizes": [1, 1, 1, -2, 3]}, "negative"),
        "slice fits": ({"slice_sizes": [1, 1, 1, 6, 3]}, "is larger than the operand"),
        "dropped size": ({"slice_sizes": [1, 2, 1, 2, 3]}, "2 on axis 1, which is in {dropped}"),
        "batch size": ({"slice_sizes": [2, 1, 1, 2, 3]}, "axis 0, which is in {operand_batch}"),
    },
    ex.scatter: SHARED_RULES
    | {
        "updates rank": ({"updates": UPDATES[..., None]}, "must have rank 4"),
        "a window a vector": ({"updates": UPDATES[:, :6]}, "outside the window"),
        "window fits": ({"updates": np.zeros((2, 7, 6, 3))}, "wider than axis 3"),
        "updates dtype": ({"operand": OPERAND.astype(int)}, "float64 do not fit in an operand"),
        "known combiner": ({"combine": "mean"}, "no combiner 'mean'"),
        "binary combiner": ({"combine": lambda update: update}, "(current, update)"),
    },
}
OPS = pytest.mark.parametrize("op", list(RULES), ids=lambda op: op.__name__)


def on_plain_arrays(op, change):
    return call(op, change, lambda program, *arrays: program(*arrays))


def traced(op, change):
    return call(op, change, ex.lower)


def call(op, change, run):
    given = {NAMES[op].get(k, k): v for k, v in (VALID[op] | change).items() if v is not None}
    arrays = [given.pop(name) for name in ("operand", "indices", "updates") if name in given]
    return run(lambda *arrays: op(*arrays, **given), *arrays)


def refusal(run, op, change):
    with pytest.raises(ex.ShapeError) as caught:
        run(op, change)
    return caught.value


@OPS
def test_the_unbroken_call_is_accepted(op):
    assert on_plain_arrays(op, {}).shape == (UPDATES if op is ex.gather else OPERAND).shape
    assert traced(op, {}).check().ok


@pytest.mark.parametrize("run", [on_plain_arrays, traced])
@pytest.mark.parametrize(
    ("op", "rule"),
    [pytest.param(op, rule, id=f"{op.__name__}: {rule}") for op in RULES for rule in RULES[op]],
)
def test_a_broken_rule_is_named_with_a_remedy(op, rule, run):
    change, words = RULES[op][rule]
    error = refusal(run, op, change)
    assert words.format(**NAMES[op]) in str(error)
    assert error.remedy


@OPS
def test_no_two_rules_share_a_message_even_with_the_numbers_taken_out(op):
    causes = [refusal(traced, op, change).cause for change, _ in RULES[op].values()]
    assert len({re.sub(r"[^a-z_]", "", cause) for cause in causes}) == len(causes)
