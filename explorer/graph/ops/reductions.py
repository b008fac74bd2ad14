"""Reductions: the reduced axes become inner loops around an accumulator.

A scan is the same, but stores after every step.

    x.sum(axis=0)        for i:  acc = 0;  for j: acc += x[j, i];  y[i] = acc
    np.cumsum(x)         acc = 0;  for i:  acc += x[i];  y[i] = acc
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import ONE, ZERO, Shape, Subscripts, product
from explorer.core.scalar import typing
from explorer.core.scalar.expr import FLOAT64, DType, IndexValue, Load, const
from explorer.core.scalar.reducers import MONOIDS, State, monoid
from explorer.graph import recording
from explorer.graph.build import called, record, tensor_of, without_weakness
from explorer.graph.elements import operand_of
from explorer.graph.forms import RESULT, fold, reduction
from explorer.graph.ops.elementwise import must_fit
from explorer.graph.shapes import axes_of, axis_of, require_broadcast, rule
from explorer.graph.tracer import Tracer, implements
from explorer.structured.ir import Loop, Role, Write, loops_over, symbols_of


def _result_dtype(function: Callable[..., Any], x: Tracer, dtype: Any) -> DType:
    options = {} if dtype is None else {"dtype": typing.supported(dtype)}
    return typing.supported(function(np.ones(1, x.dtype), **options).dtype)


@dataclass(frozen=True)
class Axes:
    """The loops and maps of a reduction over some axes of x."""

    x: Tracer
    reduced: list[int]
    loops: tuple[Loop, ...]
    element: Load
    cell: Subscripts
    shape: Shape
    options: dict[str, Any]

    @classmethod
    def of(cls, x: Tracer, axis: Any, keepdims: bool) -> Axes:
        whole = axis is None or (x.ndim == 0 and axis in (0, -1))
        reduced = sorted(axes_of(None if whole else axis, x.ndim))
        kept = [n for n in range(x.ndim) if n not in reduced]
        loops = loops_over(tuple(x.extents[n] for n in kept), tuple(x.extents[n] for n in reduced))
        loop_of = dict(zip(kept + reduced, symbols_of(loops), strict=True))
        written = range(x.ndim) if keepdims else kept
        options: dict[str, Any] = (
            {} if whole else {"axis": reduced[0] if len(reduced) == 1 else tuple(reduced)}
        )
        return cls(
            x,
            reduced,
            loops,
            element=x.at([loop_of[n] for n in range(x.ndim)]),
            cell=tuple(ZERO if n in reduced else loop_of[n] for n in written),
            shape=tuple(ONE if n in reduced else x.extents[n] for n in written),
            options=options | ({"keepdims": True} if keepdims else {}),
        )

    def require_elements(self, kind: str, remedy: str) -> None:
        for axis in self.reduced:
            cause = f"Axis {axis} is empty, and the {kind} of nothing is undefined."
            recording.require(self.x.extents[axis] - 1, cause, remedy)


def mask_for(x: Tracer, where: Any) -> Any:
    """The where= mask, checked and broadcast to the shape of x."""
    mask = without_weakness(where)
    rule(mask.dtype.kind == "b", f"where= has dtype {mask.dtype}.", "Give bools, as in x != 0.")
    require_broadcast(mask.extents, x.extents)
    return mask if mask.extents == x.extents else np.broadcast_to(mask, x.shape)


def _masked_reduction(
    kind: str, x: Tracer, mask: Any, axis: Any, keepdims: bool, dtype: Any, initial: Any
) -> Tracer:
    """A reduction with where=. Cells that are left out become the reduction's identity."""
    if kind == "mean":
        result = _result_dtype(np.mean, x, dtype)
        total = _masked_reduction("sum", x, mask, axis, keepdims, result, None)
        quotient = total / mask.sum(axis, keepdims=keepdims)
        return called("mean", quotient.astype(result, copy=False))
    rule(
        initial is not None or kind not in ("max", "min"),
        f"With where=, no cell may be left, and the {kind} of nothing is undefined.",
        "Give a starting value with initial=.",
    )
    _, neutral = MONOIDS[kind]
    kept = np.where(mask, x, x.dtype.type(neutral(x.dtype)))
    return _reduction(kind, kept, axis, keepdims, dtype, initial)


def _reduction(
    kind: str,
    a: Any,
    axis: Any,
    keepdims: bool,
    dtype: Any = None,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    x = without_weakness(a)
    if where is not True:
        return _masked_reduction(kind, x, mask_for(x, where), axis, keepdims, dtype, initial)
    axes = Axes.of(x, axis, keepdims)
    result = _result_dtype(getattr(np, kind), x, dtype)
    count = product(x.extents[n] for n in axes.reduced)
    if kind in ("max", "min") and initial is None:
        axes.require_elements(kind, "Give a starting value with initial=.")

    def finish(state: State) -> list[Write]:
        if kind != "mean":
            return [Write(RESULT, axes.cell, state[0])]
        n = const(int(count), FLOAT64) if count.is_Integer else IndexValue(count)
        divisor = typing.cast(n, result if result.kind == "f" else FLOAT64)
        return [
            Write(RESULT, axes.cell, typing.cast(typing.apply("divide", state[0], divisor), result))
        ]

    reducer = monoid("sum" if kind == "mean" else kind, result)
    start = None if initial is None else (typing.cast(operand_of(initial), result),)
    checks = [] if initial is None else must_fit(operand_of(initial), result)
    nest = reduction(axes.loops, reducer, typing.cast(axes.element, result), finish, start)
    options = axes.options | ({} if dtype is None else {"dtype": result})
    if initial is not None:
        options["initial"] = tensor_of(initial) if isinstance(initial, np.ndarray) else initial
    terms = count + 1 if kind in ("sum", "mean", "prod") else None
    function = _quiet_mean if kind == "mean" else getattr(np, kind)
    return record(kind, function, [x], options, axes.shape, *checks, nest, terms=terms)


def _quiet_mean(x: Any, **options: Any) -> Any:
    """np.mean, without its warning that the mean of nothing is NaN."""
    if x.size:
        return np.mean(x, **options)
    total = np.sum(x, **{"dtype": np.mean(np.ones(1, x.dtype)).dtype, **options})
    return np.divide(total, 0).astype(total.dtype)


@implements(np.sum)
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    return _reduction("sum", a, axis, keepdims, dtype, initial, where=where)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    return _reduction("prod", a, axis, keepdims, dtype, initial, where=where)


@implements(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tracer:
    return _reduction("mean", a, axis, keepdims, dtype, where=where)


@implements(np.max, np.amax)
def max_(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    return _reduction("max", a, axis, keepdims, initial=initial, where=where)


@implements(np.min, np.amin)
def min_(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    return _reduction("min", a, axis, keepdims, initial=initial, where=where)


@implements(np.any)
def any_(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tracer:
    return _reduction("any", a, axis, keepdims, where=where)


@implements(np.all)
def all_(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tracer:
    return _reduction("all", a, axis, keepdims, where=where)


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tracer:
    return _scan("sum", np.cumsum, a, axis, dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tracer:
    return _scan("prod", np.cumprod, a, axis, dtype)


@implements(np.maximum.accumulate)
def running_max(array: Any, axis: int = 0, dtype: Any = None) -> Tracer:
    return _scan("max", np.maximum.accumulate, array, axis, dtype)


@implements(np.minimum.accumulate)
def running_min(array: Any, axis: int = 0, dtype: Any = None) -> Tracer:
    return _scan("min", np.minimum.accumulate, array, axis, dtype)


def _scan(name: str, function: Callable[..., Any], a: Any, axis: int | None, dtype: Any) -> Tracer:
    x = without_weakness(a)
    if x.ndim == 0 or (axis is None and x.ndim > 1):
        x = x.ravel()
    along = axis_of(axis or 0, x.ndim)
    result = _result_dtype(function, x, dtype)
    others = x.extents[:along] + x.extents[along + 1 :]
    loops = loops_over(others, (x.extents[along],), Role.SCAN)
    *outer, scanned = symbols_of(loops)
    cell = (*outer[:along], scanned, *outer[along:])
    nest = fold(loops, cell, name, typing.cast(x.at(cell), result))
    options = {"axis": along} | ({} if dtype is None else {"dtype": result})
    terms = x.extents[along] if name in ("sum", "prod") else None
    return record(f"cum{name}", function, [x], options, x.extents, nest, terms=terms)
