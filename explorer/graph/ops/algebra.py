"""Products and formulas from linear algebra and calculus. Each is a few other ops."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from explorer.core.index.notation import shape_text
from explorer.graph.build import called, separate, without_weakness
from explorer.graph.ops.sequences import eye
from explorer.graph.shapes import axis_of, rule
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import implements


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    given: list[Any] = [without_weakness(a), without_weakness(b)]
    x, y = np.moveaxis(given[0], axisa, -1), np.moveaxis(given[1], axisb, -1)
    rule(
        {x.extents[-1], y.extents[-1]} <= {2, 3},
        f"cross cannot take vectors of {x.extents[-1]} and {y.extents[-1]} components.",
        "Give each a literal extent of 3, or 2 for one in the plane.",
    )

    def component(p: int, q: int) -> Any:
        """x[p] * y[q] - x[q] * y[p], without the terms of a missing third component."""
        plus, minus = (
            x[..., m] * y[..., n] if m < x.shape[-1] and n < y.shape[-1] else None
            for m, n in ((p, q), (q, p))
        )
        return plus if minus is None else np.negative(minus) if plus is None else plus - minus

    if x.shape[-1] == y.shape[-1] == 2:
        return separate(called("cross", component(0, 1)))
    parts = [component(1, 2), component(2, 0), component(0, 1)]
    return called("cross", np.stack(parts, axisc))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    """The Kronecker product: multiply a and b with their axes interleaved, then merge pairs."""
    given = [without_weakness(x) for x in (a, b)]
    rank = max(x.ndim for x in given)
    if not all(x.ndim for x in given):
        return called("kron", given[0] * given[1])
    x, y = (v[(None,) * (rank - v.ndim)] for v in given)
    blocks = x[(slice(None), None) * rank] * y[(None, slice(None)) * rank]
    return called("kron", blocks.reshape([m * n for m, n in zip(x.shape, y.shape, strict=True)]))


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    """Raise a matrix to a power by repeated squaring, multiplying in the same order as NumPy."""
    square, count = without_weakness(a), operator.index(n)
    rule(
        square.ndim >= 2 and square.extents[-1] == square.extents[-2],
        f"Shape {shape_text(square.extents)} is not that of a square matrix.",
        "The last two extents must be equal.",
    )
    if count < 0:
        refuse("A negative power needs an inverse, which cannot be traced.", "Pass the inverse.")
    if count == 0:
        return np.broadcast_to(eye(square.shape[-1], dtype=square.dtype), square.shape).copy()
    if count == 3:
        return square @ square @ square
    result = None
    for bit in range(count.bit_length()):
        square = square @ square if bit else square
        if count >> bit & 1:
            result = square if result is None else result @ square
    return result


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    """Evaluate a polynomial by Horner's rule, unrolled into one step for each coefficient."""
    point = without_weakness(x)
    value: Any = np.zeros_like(point)
    for coefficient in without_weakness(p):
        value = value * point + coefficient
    return called("polyval", value)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = without_weakness(y)
    along = axis_of(axis, heights.ndim)
    widths = dx
    if x is not None and (points := without_weakness(x)).ndim == 1:
        widths = np.diff(points)[(..., *[None] * (heights.ndim - 1 - along))]
    elif x is not None:
        widths = np.diff(points, axis=axis)
    before = (slice(None),) * along
    pairs = heights[(*before, slice(1, None))] + heights[(*before, slice(-1))]
    return called("trapezoid", (widths * pairs / 2.0).sum(axis))


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.pi * without_weakness(x)
    nonzero = np.where(angle == 0, 1e-20, angle)  # So small that its sine is itself.
    return called("sinc", np.sin(nonzero) / nonzero)
