"""Pad and concatenate, without a branch: read a clamped index, then select.

    np.pad(x, (2, 1))            y[i] = select(2 <= i < 5, x[clamp(i - 2, 0, 2)], 0)
    np.concatenate([a, b])       y[i] = select(i >= 2, b[clamp(i - 2, 0, 2)], a[clamp(i, 0, 1)])

The clamp keeps the read that is not selected inside its tensor. An empty tensor has no such
cell, so it is never read at all.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from explorer import limits
from explorer.core.index.arithmetic import ZERO, Clamp, Index, Max, Min, Rem, Subscripts, as_index
from explorer.core.index.notation import shape_text
from explorer.core.scalar import typing
from explorer.core.scalar.expr import Const, Expr, IfNonEmpty, InRange, const
from explorer.errors import ShapeError, UnsupportedError
from explorer.graph import recording
from explorer.graph.build import record, without_weakness
from explorer.graph.elements import operand_of
from explorer.graph.forms import fill
from explorer.graph.shapes import axis_of, mismatch_remedy, shape_of, symbolic_product
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import Tracer, implements

PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _clamped_read(x: Tracer, cell: Sequence[Index], axes: Sequence[int]) -> Expr:
    if any(x.extents[axis] == 0 for axis in axes):
        return const(0, x.dtype)
    read: Expr = x.at(
        [Clamp(s, 0, x.extents[n] - 1) if n in axes else s for n, s in enumerate(cell)]
    )
    for axis in axes:
        if not recording.is_certain(x.extents[axis] - 1):
            read = IfNonEmpty(x.extents[axis], read, x.dtype)
    return read


def _pairs(value: Any, rank: int, what: str) -> list[tuple[Any, Any]]:
    """One (before, after) for each axis, from any of np.pad's shorthands."""

    def items(x: Any) -> list[Any]:
        return list(x) if not isinstance(x, Symbolic) and np.iterable(x) else [x]

    rows = [items(row) for row in items(value)]
    if all(len(row) == 1 for row in rows) and not np.iterable(next(iter(items(value)), 0)):
        rows = [items(value)]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ShapeError(
            f"The {what} {value} does not fit an array of rank {rank}.",
            "Give one number, one (before, after) pair, or a pair for each axis.",
        )
    return [(row[0], row[-1]) for row in (rows * rank)[:rank]]


def _mirrored(j: Index, extent: Index, reach: Sequence[Index], mode: str) -> Index:
    """The index to read for position j, which may lie in the padding, under a non-constant mode."""
    if mode == "edge" or extent == 1:
        return Clamp(j, 0, extent - 1)
    repeated = int(mode == "symmetric")
    period = extent if mode == "wrap" else 2 * (extent - 1 + repeated)
    if mode != "wrap" and not extent.is_Integer:
        for width in reach:
            recording.require(extent - 1 + repeated - width, "This pad is wider than its axis.")
        inside = Max(j, -j - repeated)
    elif extent.is_Integer:
        inside = Rem(j, period)
    else:
        raise symbolic_product("Padding this axis by wrapping")
    return inside if mode == "wrap" else Min(inside, period - repeated - inside)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Tracer:
    x = without_weakness(array)
    if mode not in PAD_MODES:
        refuse(f"np.pad with mode {mode!r} cannot be traced.", f"Use {', '.join(PAD_MODES)}.")
    if isinstance(pad_width, dict):
        by_axis = {axis_of(n, x.ndim): _pairs(w, 1, "pad width")[0] for n, w in pad_width.items()}
        pad_width = [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)]
    pairs = _pairs(pad_width, x.ndim, "pad width")
    if any(isinstance(width, int | np.integer) and width < 0 for pair in pairs for width in pair):
        raise ShapeError(f"The pad width {pad_width} is negative.", "Remove cells with a slice.")
    widths = tuple(map(shape_of, pairs))
    shape = tuple(low + n + high for (low, high), n in zip(widths, x.extents, strict=True))
    padded = [axis for axis in range(x.ndim) if shape[axis] != x.extents[axis]]

    def continued(cell: Subscripts) -> Expr:
        subscripts = list(cell)
        for n in padded:
            cause = f"Axis {n} is empty, so mode {mode!r} has nothing to continue."
            recording.require(x.extents[n] - 1, cause, 'Use mode="constant".')
            subscripts[n] = _mirrored(cell[n] - widths[n][0], x.extents[n], widths[n], mode)
        return x.at(subscripts)

    def filler(value: Any) -> Expr:
        if isinstance(value, Symbolic):
            return typing.cast(operand_of(value), x.dtype)
        return Const(np.pad(np.zeros(1, x.dtype), (1, 0), constant_values=value)[0])

    def filled(cell: Subscripts) -> Expr:
        """One cell of a constant pad. In a corner the last padded axis's fill wins, as in NumPy."""
        fills = [tuple(map(filler, pair)) for pair in _pairs(constant_values, x.ndim, "fill")]
        shifted = [s - low for s, (low, _) in zip(cell, widths, strict=True)]
        inside = {n: InRange(cell[n], widths[n][0], widths[n][0] + x.extents[n]) for n in padded}
        value = _clamped_read(x, shifted, padded)
        if len({one for n in padded for one in fills[n]}) == 1:
            return typing.select(typing.all_of(list(inside.values())), value, fills[padded[0]][0])
        for n in padded:
            outside = typing.select(InRange(cell[n], None, widths[n][0]), *fills[n])
            value = typing.select(inside[n], value, outside)
        return value

    options = {"constant_values": constant_values} if mode == "constant" else {"mode": mode}
    nest = fill(shape, filled if mode == "constant" else continued)
    return record("pad", np.pad, [x, widths or 0], options, shape, nest)


def _inputs(arrays: Any) -> list[Tracer]:
    if len(arrays) > limits.JOINED_INPUTS:
        raise UnsupportedError(
            f"This joins {len(arrays)} arrays, and the limit is {limits.JOINED_INPUTS}.",
            "Join them in groups, or compute them as one op over a new axis.",
        )
    return [without_weakness(array) for array in arrays]


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Tracer:
    parts = [x.ravel() if axis is None else x for x in _inputs(arrays)]
    first = parts[0]
    along = axis_of(axis or 0, first.ndim)
    for part in parts:
        pairs = zip(first.extents, part.extents, strict=False)
        unequal = [(a, b) for n, (a, b) in enumerate(pairs) if n != along and a != b]
        if unequal or part.ndim != first.ndim:
            remedy = "The arrays must have one rank, and equal extents on every other axis."
            raise ShapeError(
                f"Shapes {shape_text(first.extents)} and {shape_text(part.extents)} cannot be "
                f"joined along axis {along}.",
                mismatch_remedy(*unequal[0], remedy) if unequal else remedy,
            )
    result = typing.supported(dtype or np.result_type(*(part.dtype for part in parts)))
    *offsets, total = accumulate((part.extents[along] for part in parts), initial=ZERO)
    shape = (*first.extents[:along], total, *first.extents[along + 1 :])

    def chain(cell: Subscripts) -> Expr:
        """One cell of the result, selected from the last input that starts at or before it."""
        value: Expr | None = None
        for part, offset in zip(parts, offsets, strict=True):
            if part.extents[along] != 0:
                shifted = (*cell[:along], cell[along] - offset, *cell[along + 1 :])
                read = typing.cast(_clamped_read(part, shifted, [along]), result)
                started = InRange(cell[along], offset, None)
                value = read if value is None else typing.select(started, read, value)
        return value or const(0, result)

    options = {"axis": along} | ({} if dtype is None else {"dtype": result})
    return record("concatenate", np.concatenate, [parts], options, shape, fill(shape, chain))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tracer:
    parts = _inputs(arrays)
    for part in parts:
        if part.extents != parts[0].extents:
            raise ShapeError(
                f"Shapes {shape_text(parts[0].extents)} and {shape_text(part.extents)} "
                "cannot be stacked.",
                "Stack arrays of one shape, or use np.concatenate.",
            )
    along = axis_of(axis, parts[0].ndim + 1)
    extents = parts[0].extents
    result = typing.supported(dtype or np.result_type(*(part.dtype for part in parts)))
    shape = (*extents[:along], as_index(len(parts)), *extents[along:])

    def chain(cell: Subscripts) -> Expr:
        value, *others = (
            typing.cast(x.at(cell[:along] + cell[along + 1 :]), result) for x in parts
        )
        for offset, read in enumerate(others, start=1):
            value = typing.select(InRange(cell[along], as_index(offset), None), read, value)
        return value

    options = {"axis": along} | ({} if dtype is None else {"dtype": result})
    return record("stack", np.stack, [parts], options, shape, fill(shape, chain))
