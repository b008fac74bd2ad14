"""The shape rules that many ops share: reading extents and axes, and broadcasting.

Each gives what NumPy would use, or refuses with the shapes at fault:

    axes_of(-1, rank=3)                       is  (2,)
    broadcast_shapes((4, 1), (5,))            is  (4, 5)
    stretched((4, 1), (i, j), (4, 5))         is  (i, 0), the read of the first of those two
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import sympy

from explorer.core.index.arithmetic import ONE, ZERO, Index, Shape, Subscripts
from explorer.core.index.notation import IndexNotation, shape_text
from explorer.errors import ShapeError, UnsupportedError
from explorer.graph import recording
from explorer.graph.integers import SymbolicInt
from explorer.graph.tracer import Tracer


def extent_of(value: Any) -> Index:
    if isinstance(value, SymbolicInt):
        return value.expr
    if isinstance(value, float | str) or value is None:
        raise ShapeError(f"{value!r} is not a whole number.", "Write an integer, such as n // 2.")
    return sympy.Integer(operator.index(value))


def shape_of(value: Any, what: str = "shape") -> Shape:
    shape = tuple(map(extent_of, one_or_many(value)))
    for extent in shape:
        cause = f"The {what} {shape_text(shape)} has a negative extent."
        recording.require(extent, cause, "An extent is 0 or more.")
    return shape


def extents_of(array: Any) -> Shape:
    """The shape of a traced or a plain array."""
    return shape_of(array.shape if isinstance(array, Tracer) else np.shape(array))


def one_or_many(value: Any) -> list[Any]:
    """The value as a list, since NumPy accepts 3 for (3,) as a shape or as axes."""
    return list(value) if np.iterable(value) else [value]


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """An axis argument as a tuple of checked, non-negative axes. None means all of them."""
    axes = tuple(map(_whole_axis, range(rank) if axis is None else one_or_many(axis)))
    for one in axes:
        if not -rank <= one < rank:
            remedy = (
                f"Choose an axis from {-rank} to {rank - 1}." if rank else "Leave out the axis."
            )
            raise ShapeError(f"There is no axis {one} in an array of rank {rank}.", remedy)
    if len({one % rank for one in axes}) < len(axes):
        raise ShapeError(f"The axes {axes} name one axis twice.", "Name each axis once.")
    return tuple(one % rank for one in axes)


def axis_of(axis: Any, rank: int) -> int:
    return axes_of(_whole_axis(axis), rank)[0]


def _whole_axis(axis: Any) -> int:
    try:
        return operator.index(axis)
    except TypeError:
        raise ShapeError(f"{axis!r} is not an axis.", "Give a whole number.") from None


def mismatch_remedy(a: Index, b: Index, otherwise: str) -> str:
    if a.is_Integer and b.is_Integer:
        return otherwise
    return "A symbolic extent matches only itself: use the same name in both shapes."


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    result = []
    for extents in zip(*((ONE,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        distinct = list(dict.fromkeys(extent for extent in extents if extent != 1))
        if len(distinct) > 1:
            a, b = distinct[:2]
            raise ShapeError(
                f"Shapes {' and '.join(shape_text(shape) for shape in shapes if shape)} do not "
                f"broadcast: {IndexNotation().index(a)} meets {IndexNotation().index(b)}.",
                mismatch_remedy(
                    a,
                    b,
                    "Shapes are lined up from the right, and extents must be equal or 1. "
                    "keepdims=True or x[:, None] adds an axis of extent 1.",
                ),
            )
        result.append(distinct[0] if distinct else ONE)
    return tuple(result)


def stretched(own: Shape, cell: Subscripts, shape: Shape) -> Subscripts:
    """Where an array of shape `own` is read when it is broadcast to `shape`."""
    skipped = len(shape) - len(own)
    aligned = zip(own, cell[skipped:], shape[skipped:], strict=True)
    return tuple(s if extent == full else ZERO for extent, s, full in aligned)


def symbolic_product(subject: str) -> UnsupportedError:
    return UnsupportedError(
        f"{subject} would need subscripts that multiply or divide by a symbolic extent.",
        "Give that extent a literal size.",
    )


def require_broadcast(own: Shape, room: Shape) -> None:
    pairs = zip(reversed(own), reversed(room), strict=False)
    unequal = [(a, b) for a, b in pairs if a not in (1, b)]
    if unequal or len(own) > len(room):
        remedy = "Shapes are lined up from the right, and the value's extents must be equal or 1."
        raise ShapeError(
            f"A value of shape {shape_text(own)} does not fit in cells of shape "
            f"{shape_text(room)}.",
            mismatch_remedy(*unequal[0], remedy) if unequal else remedy,
        )


def rule(holds: object, cause: str, remedy: str) -> None:
    """Refuse the op unless this holds."""
    if not holds:
        raise ShapeError(cause, remedy)
