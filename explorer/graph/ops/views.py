"""Ops that compute nothing. Each is only an index map, from a result's cell to its source.

    x.T                  y[i, j] = x[j, i]
    np.flip(x)           y[i]    = x[n - 1 - i]
    np.roll(x, 1)        y[i]    = x[(i - 1) % n]

So each op below works out the result's extents and that map, and hands both to `view`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as numpy_sliding_window_view

from explorer import limits
from explorer.core.index.arithmetic import (
    ONE,
    ZERO,
    FloorDiv,
    Index,
    Max,
    Min,
    Rem,
    Subscripts,
    Wrap,
    product,
)
from explorer.core.index.notation import shape_text
from explorer.core.index.simplify import simplify
from explorer.core.scalar.expr import Expr
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import record, tensor_of, without_weakness
from explorer.graph.forms import fill
from explorer.graph.integers import public
from explorer.graph.shapes import (
    axes_of,
    axis_of,
    broadcast_shapes,
    extent_of,
    one_or_many,
    rule,
    shape_of,
    stretched,
    symbolic_product,
)
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer, implements

COPYING = (np.copy, np.roll, np.tile, np.repeat)
READ_ONLY = (np.broadcast_to, np.diagonal, numpy_sliding_window_view)


def view(
    function: Callable[..., Any],
    x: Tracer,
    shape: Iterable[Index],
    source: Callable[[Subscripts], Iterable[Index]],
    *arguments: Any,
    **options: Any,
) -> Tracer:
    """Record function(x, ...), whose cell is x[source(cell)]."""
    ranges = recording.current().ranges
    shape = tuple(simplify(extent, ranges) for extent in shape)

    def element(cell: Subscripts) -> Expr:
        is_empty = ZERO in shape  # Then nothing is read, and the map might divide by zero.
        return x.at([ZERO] * x.ndim if is_empty else list(source(cell)))

    nest = fill(shape, element)
    result = record(function.__name__, function, [x, *arguments], options, shape, nest)

    # Where NumPy's result shares memory with x, a write to one must not go unseen by the other.
    stays_scalar = not shape and (x.is_scalar or function is np.flip)
    if function in READ_ONLY:
        result.viewing(x).read_only = function.__name__
    elif function not in (*COPYING, np.reshape) and not stays_scalar:
        result.viewing(x)
    return result


@implements(np.shape)
def shape(a: Tracer) -> tuple[Any, ...]:
    return tuple(map(public, a.extents))


@implements(np.ndim)
def ndim(a: Tracer) -> int:
    return a.ndim


@implements(np.size)
def size(a: Tracer, axis: Any = None) -> Any:
    return public(product(a.extents[n] for n in axes_of(axis, a.ndim)))


@implements(np.copy)
def copy(a: Any, order: str = "K") -> Tracer:
    x = without_weakness(a)
    return view(np.copy, x, x.extents, lambda cell: cell)


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Tracer:
    x = without_weakness(a)
    order = tuple(reversed(range(x.ndim))) if axes is None else axes_of(axes, x.ndim)
    if len(order) != x.ndim:
        raise ShapeError(f"The axes {axes} do not fit rank {x.ndim}.", "Name each axis once.")
    extents = [x.extents[axis] for axis in order]
    return view(np.transpose, x, extents, lambda cell: permuted_back(cell, order), axes=order)


def permuted_back(cell: Subscripts, order: tuple[int, ...]) -> Subscripts:
    return tuple(cell[order.index(axis)] for axis in range(len(order)))


@implements(np.swapaxes)
def swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    first, second = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    order = list(range(a.ndim))
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.matrix_transpose)
def matrix_transpose(x: Tracer) -> Tracer:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Tracer, source: Any, destination: Any) -> Tracer:
    moved = dict(zip(axes_of(destination, a.ndim), axes_of(source, a.ndim), strict=True))
    staying = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transpose(a, [moved[n] if n in moved else next(staying) for n in range(a.ndim)])


@implements(np.squeeze)
def squeeze(a: Tracer, axis: Any = None) -> Tracer:
    if axis is None and not all(extent.is_Integer for extent in a.extents):
        refuse("The rank of this squeeze would depend on a symbolic extent.", "Give axis=.")
    units = [n for n, extent in enumerate(a.extents) if extent == 1]
    dropped = units if axis is None else axes_of(axis, a.ndim)
    for n in sorted(dropped):
        rule(n in units, f"Axis {n} has extent {a.extents[n]}.", "Squeeze only axes of extent 1.")
    kept = [n for n in range(a.ndim) if n not in dropped]

    def source(cell: Subscripts) -> Iterator[Index]:
        return (cell[kept.index(n)] if n in kept else ZERO for n in range(a.ndim))

    return view(np.squeeze, a, [a.extents[n] for n in kept], source, axis=tuple(dropped))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tracer:
    x = without_weakness(a)
    rank = x.ndim + np.size(axis)
    added = axes_of(axis, rank)
    kept = [n for n in range(rank) if n not in added]
    extents = [ONE if n in added else x.extents[kept.index(n)] for n in range(rank)]
    return view(np.expand_dims, x, extents, lambda cell: (cell[n] for n in kept), axis=added)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Tracer:
    x, new = without_weakness(array), shape_of(shape)
    if broadcast_shapes(x.extents, new) != new:
        raise ShapeError(
            f"Shape {shape_text(x.extents)} does not broadcast to {shape_text(new)}.",
            "Only an axis of extent 1 can stretch, and none can be dropped.",
        )
    return view(np.broadcast_to, x, new, lambda cell: stretched(x.extents, cell, new), new)


@implements(np.flip)
def flip(m: Tracer, axis: Any = None) -> Tracer:
    axes = axes_of(axis, m.ndim)

    def source(cell: Subscripts) -> Iterator[Index]:
        return (m.extents[n] - 1 - s if n in axes else s for n, s in enumerate(cell))

    return view(np.flip, m, m.extents, source, axis=axes)


@implements(np.roll)
def roll(a: Tracer, shift: Any, axis: Any = None) -> Any:
    if axis is None and a.ndim != 1:
        return roll(a.ravel(), shift).reshape(a.shape)
    shifts = [ZERO] * a.ndim
    amounts = np.array([extent_of(n) for n in one_or_many(shift)], object)
    for amount, along in np.broadcast(amounts, 0 if axis is None else axis):
        shifts[axis_of(along, a.ndim)] += amount

    def rolled(s: Index, extent: Index, amount: Index) -> Index:
        if extent.is_Integer or amount == 0:
            return Rem(s - amount, extent) if amount else s
        # A remainder by a symbol is not affine. But a short roll goes round at most once.
        for room in (extent - amount, extent + amount):
            recording.require(room, "This roll is longer than its axis.")
        if recording.is_certain(amount):
            return Wrap(s - amount, extent)
        back = s - amount - extent
        return Wrap(back if recording.is_certain(-amount) else Wrap(back, extent), extent)

    axes = tuple(n for n, amount in enumerate(shifts) if amount) or (0,)
    options = {"shift": tuple(public(shifts[n]) for n in axes), "axis": axes}
    return view(np.roll, a, a.extents, lambda cell: map(rolled, cell, a.extents, shifts), **options)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tracer:
    x, given = without_weakness(A), shape_of(reps)
    rank = max(x.ndim, len(given))
    extents, counts = ((ONE,) * (rank - len(s)) + s for s in (x.extents, given))

    def tiled(s: Index, extent: Index, count: Index) -> Index:
        if count != 1 and not extent.is_Integer:
            raise symbolic_product("Tiling this axis")
        return s if count == 1 else Rem(s, extent)

    def source(cell: Subscripts) -> list[Index]:
        return list(map(tiled, cell, extents, counts))[rank - x.ndim :]

    return view(np.tile, x, map(operator.mul, extents, counts), source, given)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    x = without_weakness(a)
    x = x.ravel() if x.ndim == 0 or (axis is None and x.ndim > 1) else x
    along = axis_of(axis or 0, x.ndim)
    if isinstance(repeats, Tracer):
        refuse("The shape of this repeat would depend on the data.", "Repeat by a plain integer.")
    if np.iterable(repeats) and np.sum(list(repeats)) > limits.FOLDED_ELEMENTS:
        refuse(
            f"Uneven repeats need a table, and its limit is {limits.FOLDED_ELEMENTS:,} entries.",
            "Repeat by one integer, or pass the indices as an argument and use np.take.",
        )
    if np.iterable(repeats):
        return np.take(x, tensor_of(np.repeat(np.arange(x.shape[along]), list(repeats))), along)
    (count,) = shape_of(repeats)
    if not count.is_Integer:
        raise symbolic_product("This repeat")
    extents = [extent * count if n == along else extent for n, extent in enumerate(x.extents)]

    def source(cell: Subscripts) -> Iterator[Index]:
        return (FloorDiv(s, count) if n == along else s for n, s in enumerate(cell))

    return view(np.repeat, x, extents, source, count, axis=along)


@implements(np.diagonal)
def diagonal(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    first, second = axes_of((axis1, axis2), a.ndim)
    start = {first: max(-offset, 0), second: max(offset, 0)}
    room = [a.extents[n] - skipped for n, skipped in start.items()]
    kept = [n for n in range(a.ndim) if n not in start]

    def source(cell: Subscripts) -> Iterator[Index]:
        return (cell[-1] + start[n] if n in start else cell[kept.index(n)] for n in range(a.ndim))

    extents = [*(a.extents[n] for n in kept), Max(Min(*room), ZERO)]
    return view(np.diagonal, a, extents, source, offset=offset, axis1=first, axis2=second)


@implements(numpy_sliding_window_view)
def sliding_window_view(x: Tracer, window_shape: Any, axis: Any = None) -> Tracer:
    window = shape_of(window_shape)
    given = range(x.ndim) if axis is None else one_or_many(axis)
    axes = tuple(axis_of(n, x.ndim) for n in given)
    if len(axes) != len(window):
        raise ShapeError(
            f"The window {shape_text(window)} does not match the axes {axes}.",
            "Give one window extent for each axis, and name the axes with axis=.",
        )
    extents = list(x.extents)
    for n, width in zip(axes, window, strict=True):
        cause = f"A window of {width} does not fit in axis {n}, of extent {extents[n]}."
        recording.require(extents[n] - width, cause, "Pad first, or use a smaller window.")
        extents[n] -= width - 1

    def source(cell: Subscripts) -> Iterator[Index]:
        offsets = list(zip(axes, cell[x.ndim :], strict=True))
        return (cell[n] + sum(k for along, k in offsets if along == n) for n in range(x.ndim))

    return view(numpy_sliding_window_view, x, [*extents, *window], source, window, axis=axes)
