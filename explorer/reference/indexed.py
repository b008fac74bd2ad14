"""Gathers and scatters, one element at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explorer.errors import OutOfBounds

Array = NDArray[Any]
Point = tuple[int, ...]
Axes = Sequence[int]


def _along(index: Array, extent: int, axis: int) -> tuple[Array, ...]:
    """The subscripts that `index` picks: each of its positions, with its value put on `axis`.

    It raises OutOfBounds if a value is outside that axis.
    """
    for position in np.argwhere((index < -extent) | (index >= extent))[:1].tolist():
        raise OutOfBounds(
            f"The index at position {position} is {index[tuple(position)]}, "
            f"which is outside axis {axis} of extent {extent}.",
            f"Indices must be from {-extent} to {extent - 1}.",
        )
    cells: list[Any] = list(np.indices(index.shape))
    cells[axis] = index.astype(np.int64)
    return tuple(cells)


def gather_along(x: Array, index: Array, axis: int) -> Array:
    return x[_along(index, x.shape[axis], axis)]


def scatter_along(
    x: Array, index: Array, updates: Array, axis: int, combine: Callable[..., Any]
) -> Array:
    cells = _along(index, x.shape[axis], axis)
    result = x.copy()
    values = updates.astype(x.dtype)
    for point in np.ndindex(index.shape):
        cell = tuple(subscripts[point] for subscripts in cells)
        result[cell] = np.asarray(combine(result[cell], values[point])).astype(x.dtype)
    return result


@dataclass(frozen=True)
class Lookup:
    """How one element of a gather's result, or of a scatter's updates, finds its cell."""

    point: Point
    picked: Point
    """The position of this element's index vector, which is `point` without its window axes."""
    vector: Point
    start: Point
    """Where the window starts on each axis of the operand, after a gather has clamped it.

    On a batching axis it is the position in the batch.
    """
    offset: Point

    @property
    def cell(self) -> Point:
        return tuple(a + b for a, b in zip(self.start, self.offset, strict=True))

    def is_inside(self, shape: Point) -> bool:
        return all(0 <= s < extent for s, extent in zip(self.cell, shape, strict=True))


def _steps(
    shape: Point,
    rank: int,
    indices: Array,
    vector_axis: int,
    window: Axes,
    dropped: Axes,
    starts: Axes,
    batches: dict[int, int],
    adjust: Callable[[int, int], int] = lambda start, axis: start,
) -> Iterator[Lookup]:
    vectors = (
        indices[..., None] if vector_axis == indices.ndim else np.moveaxis(indices, vector_axis, -1)
    )
    windowed = [axis for axis in range(rank) if axis not in dropped and axis not in batches]
    for point in np.ndindex(shape):
        picked = tuple(s for axis, s in enumerate(point) if axis not in window)
        vector = tuple(vectors[picked].tolist())
        start = {axis: adjust(s, axis) for axis, s in zip(starts, vector, strict=True)}
        start |= {axis: picked[n - (n > vector_axis)] for axis, n in batches.items()}
        offset = {axis: point[n] for axis, n in zip(windowed, window, strict=True)}
        per_axis = (tuple(part.get(axis, 0) for axis in range(rank)) for part in (start, offset))
        yield Lookup(point, picked, vector, *per_axis)


def gather_steps(
    operand: Array,
    indices: Array,
    slice_sizes: Point,
    index_vector_dim: int,
    offset_dims: Axes = (),
    collapsed_slice_dims: Axes = (),
    start_index_map: Axes = (),
    operand_batching_dims: Axes = (),
    start_indices_batching_dims: Axes = (),
) -> tuple[Point, Iterator[Lookup]]:
    """The result's shape, and a `Lookup` for each of its elements in row-major order."""
    batches = dict(zip(operand_batching_dims, start_indices_batching_dims, strict=True))
    shape = [extent for axis, extent in enumerate(indices.shape) if axis != index_vector_dim]
    kept = [n for a, n in enumerate(slice_sizes) if a not in (*collapsed_slice_dims, *batches)]
    for axis, extent in zip(offset_dims, kept, strict=True):
        shape.insert(axis, extent)

    def clamp(start: int, axis: int) -> int:
        return min(max(start, 0), int(operand.shape[axis]) - slice_sizes[axis])

    axes = offset_dims, collapsed_slice_dims, start_index_map
    steps = _steps(tuple(shape), operand.ndim, indices, index_vector_dim, *axes, batches, clamp)
    return tuple(shape), steps


def gather(operand: Array, indices: Array, **dims: Any) -> Array:
    shape, steps = gather_steps(operand, indices, **dims)
    return np.array([operand[step.cell] for step in steps], operand.dtype).reshape(shape)


def scatter_steps(
    operand: Array,
    indices: Array,
    updates: Array,
    index_vector_dim: int,
    update_window_dims: Axes = (),
    inserted_window_dims: Axes = (),
    scatter_dims_to_operand_dims: Axes = (),
    input_batching_dims: Axes = (),
    scatter_indices_batching_dims: Axes = (),
) -> Iterator[Lookup]:
    batches = dict(zip(input_batching_dims, scatter_indices_batching_dims, strict=True))
    axes = update_window_dims, inserted_window_dims, scatter_dims_to_operand_dims
    return _steps(updates.shape, operand.ndim, indices, index_vector_dim, *axes, batches)


def scatter(
    operand: Array, indices: Array, updates: Array, combine: Callable[..., Any], **dims: Any
) -> Array:
    result, values = operand.copy(), updates.astype(operand.dtype)
    for step in scatter_steps(operand, indices, updates, **dims):
        if step.is_inside(operand.shape):
            combined = combine(result[step.cell], values[step.point])
            result[step.cell] = np.asarray(combined).astype(operand.dtype)
    return result
