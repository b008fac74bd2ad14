"""Reductions: the reduced axes become inner loops around an accumulator.

x.sum(axis=0)        for i:  acc = 0;  for j: acc += x[j, i];  y[i] = acc
np.cumsum(x)         acc = 0;  for i:  acc += x[i];  y[i] = acc
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from explorer.graph import recording
from explorer.graph.build import (
    axes_of,
    axis_of,
    fold,
    record,
    tensor_of,
    without_weakness,
)
from explorer.graph.elements import operand_of
from explorer.graph.tracer import Tracer, implements
from explorer.index.arithmetic import ONE, ZERO, product
from explorer.scalar import typing
from explorer.scalar.expr import FLOAT64, DType, Expr, IndexValue, const
from explorer.scalar.reducers import MONOIDS
from explorer.structured.ir import Role, loops_over, symbols_of


def _result_dtype(function: Callable[..., Any], x: Tracer, dtype: Any) -> DType:
    options = {} if dtype is None else {"dtype": typing.supported(dtype)}
    return typing.supported(function(np.ones(1, x.dtype), **options).dtype)


def _reduction(
    kind: str, a: Any, axis: Any, keepdims: bool, dtype: Any = None, initial: Any = None
) -> Tracer:
    x, function = without_weakness(a), getattr(np, kind)
    axes = axes_of(None if x.ndim == 0 and axis in (0, -1) else axis, x.ndim)
    reduced = sorted(axes)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    loops = loops_over(tuple(x.extents[n] for n in kept), tuple(x.extents[n] for n in reduced))
    loop_of = dict(zip(kept + reduced, symbols_of(loops), strict=True))
    written = range(x.ndim) if keepdims else kept
    count = product(x.extents[axis] for axis in axes)
    result = _result_dtype(function, x, dtype)

    if kind in ("max", "min") and initial is None:
        for empty in reduced:
            recording.require(
                x.extents[empty] - 1,
                f"Axis {empty} is empty, and the {kind} of nothing is undefined.",
                "Give a starting value with initial=.",
            )

    def average(total: Expr) -> Expr:
        n = const(int(count), FLOAT64) if count.is_Integer else IndexValue(count)
        divisor = typing.cast(n, result if result.kind == "f" else FLOAT64)
        return typing.cast(typing.apply("divide", total, divisor), result)

    start = None if initial is None else typing.cast(operand_of(initial), result)
    nest = fold(
        loops,
        tuple(ZERO if axis in axes else loop_of[axis] for axis in written),
        MONOIDS["sum" if kind == "mean" else kind],
        typing.cast(x.at([loop_of[axis] for axis in range(x.ndim)]), result),
        start,
        average if kind == "mean" else lambda total: total,
    )
    given = {
        "axis": None if axis is None else axes[0] if len(axes) == 1 else axes,
        "dtype": None if dtype is None else result,
        "keepdims": bool(keepdims) or None,
        "initial": tensor_of(initial) if isinstance(initial, np.ndarray) else initial,
    }
    options = {name: value for name, value in given.items() if value is not None}
    shape = tuple(ONE if axis in axes else x.extents[axis] for axis in written)
    terms = count + 1 if kind in ("sum", "mean", "prod") else None
    return record(
        kind, _quiet_mean if kind == "mean" else function, [x], options, shape, nest, terms=terms
    )


def _quiet_mean(x: Any, **options: Any) -> Any:
    """np.mean, without its warning that the mean of nothing is NaN."""
    if x.size:
        return np.mean(x, **options)
    total = np.sum(x, **{"dtype": np.mean(np.ones(1, x.dtype)).dtype, **options})
    return np.divide(total, 0).astype(total.dtype)


def _register(kind: str, *aliases: Any) -> None:
    def with_dtype(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None
    ) -> Tracer:
        return _reduction(kind, a, axis, keepdims, dtype, initial)

    def extreme(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Tracer:
        return _reduction(kind, a, axis, keepdims, initial=initial)

    def logical(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tracer:
        return _reduction(kind, a, axis, keepdims)

    handler = {"sum": with_dtype, "prod": with_dtype, "max": extreme, "min": extreme}
    implements(getattr(np, kind), *aliases)(handler.get(kind, logical))


for _kind in ("sum", "prod", "any", "all"):
    _register(_kind)
_register("max", np.amax)
_register("min", np.amin)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduction("mean", a, axis, keepdims, dtype)


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Tracer:
    x = without_weakness(a)
    if x.ndim == 0 or (axis is None and x.ndim > 1):
        x = x.ravel()
    along = axis_of(axis or 0, x.ndim)
    result = _result_dtype(np.cumsum, x, dtype)
    others = x.extents[:along] + x.extents[along + 1 :]
    loops = loops_over(others, (x.extents[along],), Role.SCAN)
    *outer, scanned = symbols_of(loops)
    cell = (*outer[:along], scanned, *outer[along:])
    nest = fold(loops, cell, MONOIDS["sum"], typing.cast(x.at(cell), result))
    options = {"axis": along} | ({} if dtype is None else {"dtype": result})
    return record("cumsum", np.cumsum, [x], options, x.extents, nest, terms=x.extents[along])
