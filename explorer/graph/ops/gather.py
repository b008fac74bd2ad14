"""Gathers: a map whose read takes a subscript from data.

The two kinds differ in what they do about an index that is out of range:

    gather_along     y[i, j] = x[i, wrap(index[i, j], n)]              checked first
    gather           y[i, j] = x[clamp(start[i], 0, n - size) + j]     never out of range
"""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer import reference
from explorer.core.index.arithmetic import Clamp, Index, Shape, Subscripts
from explorer.core.index.notation import shape_text
from explorer.core.scalar.expr import Expr
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import record, without_weakness
from explorer.graph.forms import fill
from explorer.graph.ops.dimensions import GATHER_NAMES, parse, signed_indices
from explorer.graph.ops.indexing import checked, index_array, wrapped
from explorer.graph.shapes import axis_of, extents_of, rule, shape_of


def require_integers(indices: Any) -> None:
    dtype = indices.dtype if hasattr(indices, "dtype") else np.asarray(indices).dtype
    if dtype.kind not in "iu":
        raise ShapeError(f"Indices must be integers, not {dtype}.", "Use .astype(np.int64).")


def require_fits(index: Shape, other: Shape, what: str, free_axis: int | None = None) -> None:
    """Require equal ranks, and that the index is no longer than `other` except on `free_axis`."""
    shapes = f"The index {shape_text(index)} and {what} {shape_text(other)}"
    rule(len(index) == len(other), f"{shapes} differ in rank.", "Nothing broadcasts here.")
    for axis, (own, available) in enumerate(zip(index, other, strict=True)):
        if axis != free_axis:
            cause = f"{shapes} do not fit: the index is longer on axis {axis}."
            recording.require(available - own, cause, "Nothing broadcasts here.")


def gather_along(x: Any, index: Any, axis: int) -> Any:
    """result[i, j] = x[i, index[i, j]] for axis 1. The result has the index's shape."""
    along = axis_of(axis, len(extents_of(x)))
    require_integers(index)
    require_fits(extents_of(index), extents_of(x), "the source", along)
    if not recording.is_tracing():
        return reference.gather_along(np.asarray(x), np.asarray(index), along)
    source, chosen = without_weakness(x), index_array(index)

    def element(cell: Subscripts) -> Expr:
        loaded = wrapped(chosen, cell, source.extents[along])
        return source.at((*cell[:along], loaded, *cell[along + 1 :]))

    form = checked(chosen, source, along), fill(chosen.extents, element)
    return record(
        "gather_along",
        reference.gather_along,
        [source, chosen],
        {"axis": along},
        chosen.extents,
        *form,
    )


def gather(operand: Any, indices: Any, **dims: Any) -> Any:
    """StableHLO's gather. Each start is clamped so that its whole slice is in range.

    Takes slice_sizes, index_vector_dim, offset_dims, collapsed_slice_dims, start_index_map,
    operand_batching_dims and start_indices_batching_dims.
    """
    extents, index_extents = extents_of(operand), extents_of(indices)
    require_integers(indices)
    rule(
        "slice_sizes" in dims,
        f"slice_sizes is missing from {', '.join(dims)}.",
        "Give one for each operand axis.",
    )
    sizes = shape_of(dims.pop("slice_sizes"), "slice_sizes")
    numbers = parse(dims, GATHER_NAMES, extents, index_extents)
    shown = f"slice_sizes {shape_text(sizes)}"
    rule(
        len(sizes) == len(extents),
        f"{shown} does not fit the operand {shape_text(extents)}.",
        "Give one size for each operand axis.",
    )
    for axis, (size, extent) in enumerate(zip(sizes, extents, strict=True)):
        cause = f"{shown} is larger than the operand {shape_text(extents)} on axis {axis}."
        recording.require(extent - size, cause, "A slice must fit inside the operand.")
    windows = iter(sizes[axis] for axis in numbers.windowed_axes(len(extents)))
    batch = iter(numbers.batch_shape(index_extents))
    rank = len(numbers.window) + len(numbers.batch_shape(index_extents))
    shape = tuple(next(windows if axis in numbers.window else batch) for axis in range(rank))
    for part in ("dropped", "operand_batch"):
        for axis in getattr(numbers, part):
            rule(
                sizes[axis] == 1 or (sizes[axis] == 0 and (part != "dropped" or 0 in shape)),
                f"{shown} is {sizes[axis]} on axis {axis}, which is in {GATHER_NAMES[part]}.",
                "An axis that the result leaves out must have a slice size of 1.",
            )

    options = numbers.options | {"slice_sizes": sizes}
    if not recording.is_tracing():
        options["slice_sizes"] = tuple(map(int, sizes))
        return reference.gather(np.asarray(operand), np.asarray(indices), **options)
    source = without_weakness(operand)
    starts = signed_indices(indices)

    def clamped(start: Index, axis: int) -> Index:
        return Clamp(start, 0, extents[axis] - sizes[axis])

    nest = fill(
        shape, lambda cell: source.at(numbers.operand_cell(cell, starts, source.ndim, clamped))
    )
    return record("gather", reference.gather, [source, starts], options, shape, nest)
