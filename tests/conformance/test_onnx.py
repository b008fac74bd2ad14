"""ONNX's node tests. Each adapter says one ONNX op in NumPy and public `ex.` ops."""

import math
from functools import partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from suites import assert_identical, each, load

import explorer as ex

CASES = load("onnx")
ONNX_TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}


def window_padding(extents, window, strides, dilations, pads=None, auto_pad=None):
    axes = len(extents)
    if not auto_pad:
        return list(zip(pads[:axes], pads[axes:], strict=True)) if pads else [(0, 0)] * axes
    padding = []
    for extent, width, step, gap in zip(extents, window, strides, dilations, strict=True):
        total = max((math.ceil(extent / step) - 1) * step + (width - 1) * gap + 1 - extent, 0)
        halves = total // 2, total - total // 2
        padding.append({"SAME_UPPER": halves, "SAME_LOWER": halves[::-1]}[auto_pad])
    return padding


def overhang(extent, low, high, span, step):
    """How far ceil_mode's last window passes the padding. It may not start in the padding."""
    last = math.ceil((low + extent + high - span) / step) * step
    return 0 if last >= low + extent else last + span - (low + extent + high)


def conv(x, w, *, kernel_shape, strides=None, **pads):
    ones = [1] * len(kernel_shape)
    padding = window_padding(x.shape[2:], kernel_shape, strides or ones, ones, **pads)
    return ex.conv(x, w, strides or ones, padding)


def pool(
    kind, x, *, kernel_shape, strides=None, dilations=None, ceil_mode=0, count_include_pad=0, **pads
):
    ones, extents = [1] * len(kernel_shape), x.shape[2:]
    strides, dilations = strides or ones, dilations or ones
    padding = window_padding(extents, kernel_shape, strides, dilations, **pads)
    axes = zip(extents, padding, kernel_shape, dilations, strides, strict=True)
    extra = [ceil_mode * overhang(n, *p, (w - 1) * gap + 1, step) for n, p, w, gap, step in axes]
    if count_include_pad:
        x, padding = np.pad(x, [(0, 0), (0, 0), *padding]), [(0, 0)] * len(padding)
    padding = [(low, high + more) for (low, high), more in zip(padding, extra, strict=True)]
    return ex.pool(x, kind, kernel_shape, strides, padding, dilations)


def max_pool_with_indices(x, *, kernel_shape, pads):
    """An index is a position in the whole flattened input, so positions get the same windows."""
    padding = [(0, 0), (0, 0), *zip(pads[: x.ndim - 2], pads[x.ndim - 2 :], strict=True)]

    def windows(array, fill):
        padded = np.pad(array, padding, constant_values=fill)
        view = sliding_window_view(padded, kernel_shape, axis=tuple(range(2, x.ndim)))
        return view.reshape(*view.shape[: x.ndim], -1)

    values = windows(x, -np.inf)
    positions = windows(ex.constant(np.arange(x.size).reshape(x.shape)), -1)
    winners = np.take_along_axis(positions, values.argmax(-1, keepdims=True), -1)
    return values.max(-1), winners[..., 0]


def arg_extreme(function, x, *, axis=0, keepdims=1, select_last_index=0):
    """NumPy gives a tie to the first index, which is the last of the flipped axis."""
    position = function(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
    return x.shape[axis] - 1 - position if select_last_index else position


def top_k(x, k, *, axis=-1, largest=1, sorted=1):
    """Unless sorted, any order will do, so a sorted one always does."""
    return ex.top_k(x, *k, axis, largest=bool(largest))


def cumsum(x, axis, *, exclusive=0, reverse=0):
    rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:
        rows = np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])
    sums = np.cumsum(rows, axis=0).astype(x.dtype)
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis)


def gemm(a, b, c, *, alpha=1.0, beta=1.0, transA=0, transB=0):
    return alpha * ((a.T if transA else a) @ (b.T if transB else b)) + beta * c


def pad(x, pads, value=0, axes=None, *, mode):
    axes = axes or range(x.ndim)
    widths = [(0, 0)] * x.ndim
    for axis, low, high in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        widths[axis] = low, high
    return (
        np.pad(x, widths, constant_values=value) if mode == "constant" else np.pad(x, widths, mode)
    )


def reduce(function, x, axes=(), *, keepdims=1, noop_with_empty_axes=0):
    axis = tuple(axes) if axes or noop_with_empty_axes else None
    return function(x, axis=axis, keepdims=bool(keepdims))


def extreme(function, identity, x, **options):
    """Over no elements ONNX gives the identity, where NumPy wants to be told."""
    return function(x, **options, **({} if x.size else {"initial": identity}))


def reshape(x, shape, *, allowzero=0):
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


def scatter_elements(x, index, updates, *, axis=0, reduction="none"):
    combine = {"none": "replace", "mul": "multiply", "max": "maximum"}[reduction]
    return ex.scatter_along(x, index, updates, axis, combine)


def slice_(x, starts, ends, axes, steps=None):
    cuts = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        cuts[axis] = slice(*bounds)
    return x[tuple(cuts)]


def softmax(x, *, axis=-1):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


ADAPTERS = {
    "ArgMax": partial(arg_extreme, np.argmax),
    "ArgMin": partial(arg_extreme, np.argmin),
    "AveragePool": partial(pool, "mean"),
    "Concat": lambda *inputs, axis: np.concatenate(inputs, axis),
    "Conv": conv,
    "CumSum": cumsum,
    "Einsum": lambda *inputs, equation: np.einsum(equation, *inputs),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, shape)),
    "Gather": np.take,
    "GatherElements": ex.gather_along,
    "Gemm": gemm,
    "MatMul": np.matmul,
    "MaxPool": partial(pool, "max"),
    "Pad": pad,
    "ReduceMax": partial(reduce, partial(extreme, np.max, -np.inf)),
    "ReduceMean": partial(reduce, np.mean),
    "ReduceMin": partial(reduce, partial(extreme, np.min, np.inf)),
    "ReduceProd": partial(reduce, np.prod),
    "ReduceSum": partial(reduce, np.sum),
    "Reshape": reshape,
    "ScatterElements": scatter_elements,
    "Slice": slice_,
    "Softmax": softmax,
    "TopK": top_k,
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Where": np.where,
}
REDUCTIONS = {op for op in ADAPTERS if op.startswith("Reduce")}
LATER_INPUTS_ARE_CONSTANTS = {"CumSum", "Expand", "Pad", "Reshape", "Slice", "TopK", *REDUCTIONS}
SUMS_OR_PRODUCTS_IN_ANY_ORDER = {
    "AveragePool",
    "Einsum",
    "Gemm",
    "MatMul",
    "ReduceMean",
    "ReduceProd",
    "ReduceSum",
    "Softmax",
}


def program_and_arguments(case):
    count = 1 if case.op in LATER_INPUTS_ARE_CONSTANTS else len(case.inputs)
    constants = [x.tolist() for x in case.inputs[count:]]
    with_indices = case.op == "MaxPool" and len(case.outputs) == 2
    adapter = max_pool_with_indices if with_indices else ADAPTERS[case.op]

    def program(*arrays):
        return adapter(*arrays, *constants, **case.attrs)

    return program, case.inputs[:count]


def may_round(case):
    """Whole numbers add and multiply exactly in any order, and these lone einsums only move."""
    whole = all(
        np.array_equal(x, np.round(x)) for x in (*case.inputs, *case.outputs) if x.dtype.kind == "f"
    )
    only_moves = case.op == "Einsum" and len(case.inputs) == 1
    return case.op in SUMS_OR_PRODUCTS_IN_ANY_ORDER and not whole and not only_moves


def assert_conforms(got, case):
    results = got if isinstance(got, tuple) else (got,)
    for result, expected in zip(results, case.outputs, strict=True):
        if may_round(case):
            np.testing.assert_allclose(np.asarray(result), expected, **ONNX_TOLERANCE, strict=True)
        else:
            assert_identical(result, expected)


def test_the_whole_suite_is_here():
    assert len(CASES) == 149
    assert sum(map(may_round, CASES)) == 34
    assert {case.op for case in CASES} == set(ADAPTERS)


@pytest.mark.bulk
@each(CASES)
def test_generated_c(case):
    program, arguments = program_and_arguments(case)
    assert_conforms(ex.lower(program, *arguments, fold=False)(*arguments), case)


@each(CASES)
def test_plain_arrays(case):
    program, arguments = program_and_arguments(case)
    assert_conforms(program(*arguments), case)
