"""StableHLO's scatter, gather, pad and dynamic_update_slice, and MHLO's scatter folds.

Every comparison is exact: the suite's float scatters apply their updates in row-major order,
as ours do.
"""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest
from helpers import decided
from suites import assert_identical, each, load

import explorer as ex

CASES = load("stablehlo")
FOLDS = [case for case in CASES if case.name.startswith("fold_")]


def scatter(operand, indices, updates, *, combiner, **dims):
    return ex.scatter(operand, indices, updates, combiner, **dims)


def pad(x, value, *, edge_padding_low, edge_padding_high, interior_padding):
    """One axis at a time: spread the elements out, pad the edges, then cut the negative pads."""
    pads = zip(edge_padding_low, edge_padding_high, interior_padding, strict=True)
    for axis, (low, high, gap) in enumerate(pads):
        rows = np.moveaxis(x, axis, -1)
        *others, length = rows.shape
        untouched = [(0, 0)] * len(others)
        spread = np.pad(rows[..., None], [*untouched, (0, 0), (0, gap)], constant_values=value)
        spread = spread.reshape(*others, -1)[..., : length + (length - 1) * gap]
        padded = np.pad(spread, [*untouched, (max(low, 0), max(high, 0))], constant_values=value)
        x = np.moveaxis(padded[..., max(-low, 0) : padded.shape[-1] + min(high, 0)], -1, axis)
    return x


def dynamic_update_slice(x, update, *starts):
    """A scatter of one window, whose start is clamped at run time."""
    room = np.subtract(x.shape, update.shape)
    start = np.minimum(np.maximum(np.stack(starts).astype(np.int64), 0), room)
    axes = range(x.ndim)
    return ex.scatter(
        x,
        start,
        update,
        update_window_dims=axes,
        scatter_dims_to_operand_dims=axes,
        index_vector_dim=0,
    )


ADAPTERS = {
    "scatter": scatter,
    "gather": ex.gather,
    "pad": pad,
    "dynamic_update_slice": dynamic_update_slice,
}


def apply(case, inputs):
    return ADAPTERS[case.op](*inputs, **case.attrs)


def layout(case):
    dims = {name: value for name, value in case.attrs.items() if name != "combiner"}
    return case.op, repr(dims), tuple(x.shape for x in case.inputs)


FAMILIES = defaultdict(list)
for member in CASES:
    FAMILIES[layout(member)].append(member)


@cache
def results_of_c(family):
    """Cases that differ only in dtype and combiner are one program, to start the compiler once."""
    cases = FAMILIES[family]

    def program(*arrays):
        remaining = iter(arrays)
        return tuple(apply(case, [next(remaining) for _ in case.inputs]) for case in cases)

    arrays = [x for case in cases for x in case.inputs]
    return dict(zip(cases, ex.lower(program, *arrays, fold=False)(*arrays), strict=True))


def test_the_whole_suite_is_here():
    counts = Counter(case.op for case in CASES)
    assert counts == {"scatter": 869, "gather": 20, "pad": 15, "dynamic_update_slice": 18}
    assert len(CASES) == 922
    assert Counter(case.folds for case in FOLDS) == {True: 9, False: 2}


@pytest.mark.bulk
@each(CASES)
def test_generated_c(case):
    assert_identical(results_of_c(layout(case))[case], *case.outputs)


@each(CASES)
def test_plain_arrays(case):
    with np.errstate(over="ignore"):
        assert_identical(apply(case, case.inputs), *case.outputs)


@each(FOLDS)
def test_constant_scatters_fold_or_decline_as_in_mhlo(case):
    low = ex.lower(lambda: apply(case, case.inputs))
    if case.folds:
        assert low.nests == ()
        assert decided(low, "folded")["scatter0"]
    else:
        assert low.nests
        assert not decided(low, "folded")["scatter0"]
        assert "out of range" in low["folded"].notes
    for stage in low.stages:
        assert_identical(stage.run(), *case.outputs, stage.name)


@each(FOLDS)
def test_a_scatter_declines_to_fold_when_its_updates_are_an_argument(case):
    operand, indices, updates = case.inputs
    low = ex.lower(lambda updates: apply(case, [operand, indices, updates]), updates)
    assert "scatter0 is not folded: updates is not constant" in low["folded"].notes
    assert_identical(low(updates), *case.outputs)
