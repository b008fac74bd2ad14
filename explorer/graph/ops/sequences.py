"""Arrays that count: each cell is a formula of its own coordinates.

np.arange(2, n, 3)          y[i]    = 2 + 3*i
np.linspace(a, b, 5)        y[i]    = i * ((b - a) / 4) + a,   and y[4] = b
np.eye(n)                   y[i, j] = (i == j)
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import ZERO, FloorDiv, Max
from explorer.core.index.ranges import Ranges
from explorer.core.index.simplify import simplify
from explorer.errors import ShapeError
from explorer.graph.build import called, tensor_of, without_weakness
from explorer.graph.integers import SymbolicInt, public
from explorer.graph.ops.creation import constant, generate
from explorer.graph.shapes import extent_of, shape_of
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import Tracer, implements


@implements(np.arange)
def arange(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None, **_: Any) -> Any:
    if stop is None:
        start, stop = 0, start
    given = (start, stop, 1 if step is None else step)
    if not any(isinstance(x, SymbolicInt) for x in given):
        numbers: Any = map(_known_now, given)
        return constant(np.arange(*numbers, dtype=dtype))
    if isinstance(step, SymbolicInt) or any(isinstance(x, float | np.floating) for x in given):
        refuse(
            "With a symbolic end, np.arange needs whole numbers and a literal step.",
            "Write start + step * np.arange(count).",
        )
    first, last, stride = map(extent_of, given)
    if stride == 0:
        raise ShapeError("The step of this arange is 0.", "Give a step that is not 0.")
    span = last - first if stride > 0 else first - last
    count = simplify(Max(FloorDiv(span + abs(stride) - 1, abs(stride)), ZERO), Ranges())
    counted = generate(public(count), lambda i: i * int(stride) + public(first), dtype or np.int64)
    return called("arange", counted)


def _known_now(number: Any) -> Any:
    """The argument as a plain number. It decides a shape, so a traced one is refused."""
    if not isinstance(number, Tracer):
        return number
    return float(number) if number.dtype.kind == "f" else operator.index(number)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """np.linspace, with NumPy's arithmetic in NumPy's order, so that the results match exactly."""
    (count,) = map(public, shape_of(num, "number of samples"))
    ends = [x if type(x) in (int, float, complex) else tensor_of(x) for x in (start, stop)]
    inexact = np.result_type(np.result_type(*ends), 1.0)
    first, last = (without_weakness(x).astype(inexact, copy=False) for x in ends)
    span = last - first
    column = (count, *[1] * span.ndim)
    counts = generate(column, lambda i, *_: i, inexact)
    gaps = count - 1 if endpoint else count
    divisor = np.maximum(gaps, 1).astype(inexact)
    step = span / divisor
    # A step that underflows to 0 is not used, or every sample would be the first.
    samples = np.where(np.any(step == 0), counts / divisor * span, counts * step) + first
    if endpoint:
        is_last = generate(column, lambda i, *_: (i == gaps) & (i > 0), bool)
        samples = np.where(is_last, last, samples)
    if axis != 0:
        samples = np.moveaxis(samples, 0, axis)
    if dtype is not None:
        is_whole = np.dtype(dtype).kind in "iu"
        samples = (np.floor(samples) if is_whole else samples).astype(dtype, copy=False)
    samples = called("linspace", samples)
    if not retstep:
        return samples
    if isinstance(gaps, Symbolic):
        refuse("retstep= needs a literal number of samples.", "Write (stop - start) / (num - 1).")
    return samples, step if gaps > 0 else np.nan


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: str = "C", **_: Any) -> Any:
    shape = (N, N if M is None else M)
    return called("eye", generate(shape, lambda i, j: j == i + k, dtype or np.float64))


@implements(np.identity)
def identity(n: Any, dtype: Any = None, **_: Any) -> Any:
    return eye(n, dtype=dtype)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ShapeError(f"There is no indexing {indexing!r}.", 'Use "xy" or "ij".')
    lines = [x if x.ndim == 1 else x.ravel() for x in map(without_weakness, xi)]
    axes = list(range(len(lines)))
    if indexing == "xy":  # x runs across a picture, which is along its second axis.
        axes[:2] = reversed(axes[:2])
    shape = tuple(lines[n].shape[0] for n in axes)
    grids = [
        line[tuple(slice(None) if n == axis else None for n in range(len(lines)))]
        for line, axis in zip(lines, axes, strict=True)
    ]
    if not sparse:
        grids = [np.broadcast_to(grid, shape) for grid in grids]
    if sparse and not copy:
        return grids
    return tuple(called("meshgrid", grid.copy()) if copy else grid for grid in grids)
