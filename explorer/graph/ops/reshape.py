"""Reshape keeps row-major order, so its map goes through a cell's position in memory.

    (2, 6) to (3, 4)        y[i, j] = x[(4*i + j) // 6, (4*i + j) % 6]

Axes that both shapes share are passed straight through, so they may be symbolic.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import (
    ZERO,
    FloorDiv,
    Shape,
    Subscripts,
    delinearize,
    is_quasi_affine,
    linearize,
    product,
)
from explorer.core.index.notation import shape_text
from explorer.core.index.ranges import Ranges
from explorer.core.index.simplify import simplify
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import separate, without_weakness
from explorer.graph.integers import public
from explorer.graph.ops.views import view
from explorer.graph.shapes import extent_of, one_or_many, shape_of, symbolic_product
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer, implements
from explorer.structured.ir import loops_over, ranges_inside, symbols_of


def _row_major_only(order: str) -> None:
    if order != "C":
        refuse(f"order={order!r} cannot be traced.", "Transpose first, and use row-major order.")


def _matching_groups(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the shortest runs of old and new axes that hold the same cells, ignoring extents of 1.
    For (2, 3, 4) to (6, 4), they are ([0, 1], [0]) and ([2], [1])."""

    def first_match(old_axes: list[int], new_axes: list[int]) -> tuple[list[int], list[int]]:
        for old_count in range(1, len(old_axes) + 1):
            cells = product(old[n] for n in old_axes[:old_count])
            for new_count in range(1, len(new_axes) + 1):
                if cells == product(new[n] for n in new_axes[:new_count]):
                    return old_axes[:old_count], new_axes[:new_count]
        return old_axes, new_axes

    old_axes = [n for n, extent in enumerate(old) if extent != 1]
    new_axes = [n for n, extent in enumerate(new) if extent != 1]
    while old_axes:
        from_axes, to_axes = first_match(old_axes, new_axes)
        yield from_axes, to_axes
        old_axes = old_axes[len(from_axes) :]
        new_axes = new_axes[len(to_axes) :]


def _infer_extent(old: Shape, new: Shape) -> Shape:
    """Replace a -1, and require that the two shapes hold the same number of cells."""
    cause = f"An array of shape {shape_text(old)} cannot be reshaped to {shape_text(new)}."
    remedy = "Both shapes must hold the same number of elements, and only one extent may be -1."
    known = [extent for extent in new if extent != -1]
    if len(new) - len(known) > 1 or (len(known) < len(new) and ZERO in known):
        raise ShapeError(cause, remedy)
    if len(known) < len(new):
        for extent in known:
            recording.require(extent - 1, cause, remedy)
        numerator, denominator = (product(old) / product(known)).as_numer_denom()
        if not denominator.is_Integer:
            raise symbolic_product("This reshape")
        inferred = numerator if denominator == 1 else FloorDiv(numerator, denominator)
        new = tuple(inferred if extent == -1 else extent for extent in new)
    shared = Counter(n for n in old if not n.is_Integer) & Counter(new)
    before, after = (product((Counter(shape) - shared).elements()) for shape in (old, new))
    surplus = before - after
    if surplus != 0:
        if not is_quasi_affine(surplus):
            raise symbolic_product("This reshape")
        text = f"{shape_text(old)} and {shape_text(new)} hold the same number of elements"
        for claim in (surplus, -surplus):
            recording.require(claim, cause, remedy, text)
    return shape_of([public(extent) for extent in new])


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tracer:
    """Linearize the result's cell, then take that position apart by the source's shape."""
    _row_major_only(order)
    x = without_weakness(a)
    new = _infer_extent(x.extents, tuple(map(extent_of, one_or_many(shape))))

    def source(cell: Subscripts) -> Subscripts:
        subscripts = dict.fromkeys(range(x.ndim), ZERO)
        for from_axes, to_axes in _matching_groups(x.extents, new):
            old_run = tuple(x.extents[n] for n in from_axes)
            new_run = tuple(new[n] for n in to_axes)
            if not all(extent.is_Integer for extent in old_run[1:] + new_run[1:]):
                raise symbolic_product(
                    f"A reshape from {shape_text(x.extents)} to {shape_text(new)}"
                )
            position = linearize(tuple(cell[n] for n in to_axes), new_run)
            subscripts.update(zip(from_axes, delinearize(position, old_run), strict=True))
        return tuple(subscripts.values())

    result = view(np.reshape, x, new, source, new)
    if copy or (x.is_scalar and not new):
        return separate(result) if copy else result
    if copy is False or [n for n in x.extents if n != 1] == [n for n in new if n != 1]:
        return result.viewing(x)
    return _view_if_contiguous(result, x)


def _view_if_contiguous(result: Tracer, x: Tracer) -> Tracer:
    """Mark the result as a view of x if x is contiguous in row-major order. Otherwise NumPy may
    copy, so mark it as perhaps sharing memory with x."""
    loops = loops_over(x.extents)
    cell, whole = symbols_of(loops), x.memory.whole.tensor.shape
    offset = linearize(x.place.in_whole(cell), whole) - linearize(cell, x.extents)
    is_contiguous = not simplify(offset.expand(), ranges_inside(loops, Ranges())).has(*cell)
    result.memory.is_row_major = True
    if is_contiguous and x.memory.is_row_major:
        return result.viewing(x, needs_row_major=True)
    return result.perhaps_viewing(x)


@implements(np.ravel)
def ravel(a: Tracer, order: str = "C") -> Tracer:
    flat = reshape(a, public(product(a.extents)), order, copy=True)
    return _view_if_contiguous(flat, a)
