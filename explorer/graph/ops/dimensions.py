"""StableHLO's dimension numbers, which gather and scatter share under different names.

One tensor (a gather's result, a scatter's updates) has two kinds of axis. Its *window* axes
give an offset into the operand. The others pick one index vector, which gives the start.

    cell in the operand  =  start from the index vector  +  batch position  +  window offset
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import ZERO, Index, Loaded, Shape, Subscripts, as_index
from explorer.core.index.notation import shape_text
from explorer.errors import ShapeError
from explorer.graph.ops.indexing import index_array
from explorer.graph.shapes import rule
from explorer.graph.tracer import Tracer

Axes = tuple[int, ...]

GATHER_NAMES = {
    "window": "offset_dims",
    "dropped": "collapsed_slice_dims",
    "operand_batch": "operand_batching_dims",
    "index_batch": "start_indices_batching_dims",
    "starts": "start_index_map",
}
SCATTER_NAMES = {
    "window": "update_window_dims",
    "dropped": "inserted_window_dims",
    "operand_batch": "input_batching_dims",
    "index_batch": "scatter_indices_batching_dims",
    "starts": "scatter_dims_to_operand_dims",
}
PROMISES = ("indices_are_sorted", "unique_indices")


@dataclass(frozen=True)
class Dimensions:
    """The numbers, under neutral names. `names` has the op's own name for each list of axes.

    window          the axes of the result or the updates that give an offset
    dropped         the operand's axes that take no offset
    operand_batch   the operand's axes that take their position from the batch,
    index_batch     and the axis of the indices that each of those is paired with
    starts          for each component of an index vector, the operand's axis that it starts
    vector_axis     the axis of the indices that holds the index vectors
    """

    names: Mapping[str, str]
    window: Axes
    dropped: Axes
    operand_batch: Axes
    index_batch: Axes
    starts: Axes
    vector_axis: int

    @property
    def options(self) -> dict[str, Any]:
        given = {name: getattr(self, part) for part, name in self.names.items()}
        return {k: v for k, v in given.items() if v} | {"index_vector_dim": self.vector_axis}

    def windowed_axes(self, operand_rank: int) -> list[int]:
        """The operand's axes that the window axes run along, in order."""
        return [n for n in range(operand_rank) if n not in self.dropped + self.operand_batch]

    def batch_shape(self, indices: Shape) -> Shape:
        return indices[: self.vector_axis] + indices[self.vector_axis + 1 :]

    def operand_cell(
        self, point: Subscripts, indices: Tracer, rank: int, start: Callable[[Index, int], Index]
    ) -> Subscripts:
        """The operand's subscripts for one point of a gather's result or a scatter's updates.
        `start(index, axis)` may clamp each start that is loaded from the indices."""
        picked = [s for axis, s in enumerate(point) if axis not in self.window]
        cell = [ZERO] * rank
        for component, axis in enumerate(self.starts):
            vector = [as_index(component)] if self.vector_axis < indices.ndim else []
            subscripts = (*picked[: self.vector_axis], *vector, *picked[self.vector_axis :])
            cell[axis] = start(Loaded.of(indices.tensor.name, subscripts), axis)
        for axis, index_axis in zip(self.operand_batch, self.index_batch, strict=True):
            is_after_vector = index_axis > self.vector_axis  # `picked` lacks that axis.
            cell[axis] = picked[index_axis - 1 if is_after_vector else index_axis]
        for axis, window_axis in zip(self.windowed_axes(rank), self.window, strict=True):
            cell[axis] += point[window_axis]
        return tuple(cell)


def signed_indices(indices: Any) -> Tracer:
    """The indices as a traced array, with uint64 capped so that none turns negative as int64."""
    index = index_array(indices)
    return index.clip(max=2**62) if index.dtype == np.uint64 else index


def parse(
    given: Mapping[str, Any], names: Mapping[str, str], operand: Shape, indices: Shape
) -> Dimensions:
    """Read the dimension numbers, and check the shape rules that gather and scatter share."""
    known = [*names.values(), "index_vector_dim", *PROMISES]
    for name in given:
        rule(name in known, f"There is no dimension number {name}.", f"Use {', '.join(known)}.")
    rule(
        "index_vector_dim" in given,
        "index_vector_dim is missing.",
        "Name the axis of the indices that holds each index vector, "
        "or give their rank if each is one number.",
    )
    try:
        lists = {
            part: tuple(map(operator.index, given.get(name, ()))) for part, name in names.items()
        }
        dims = Dimensions(names, vector_axis=operator.index(given["index_vector_dim"]), **lists)
    except TypeError:
        raise ShapeError(
            f"The dimension numbers {dict(given)} are not all of the right kind.",
            "index_vector_dim is an integer, and the others are lists of integers.",
        ) from None
    rule(
        0 <= dims.vector_axis <= len(indices),
        f"index_vector_dim is {dims.vector_axis}, but the indices have rank {len(indices)}.",
        f"It must lie in 0..{len(indices)}. The rank itself means a trailing axis of extent 1.",
    )
    _check_lists(dims, len(operand), len(indices))
    _check_counts(dims, operand, indices)
    return dims


def _check_lists(dims: Dimensions, operand_rank: int, index_rank: int) -> None:
    batch_rank = index_rank - 1 if dims.vector_axis < index_rank else index_rank
    ranks = {"window": len(dims.window) + batch_rank, "index_batch": index_rank}
    for part, name in dims.names.items():
        axes, rank = getattr(dims, part), ranks.get(part, operand_rank)
        shown = f"{name} {list(axes)}"
        rule(len(set(axes)) == len(axes), f"{shown} repeats an axis.", "Name each axis once.")
        rule(
            all(0 <= axis < rank for axis in axes),
            f"{shown} is out of range for a tensor of rank {rank}.",
            "Axes are counted from 0, and are never negative.",
        )
        is_sorted = part in ("starts", "index_batch") or list(axes) == sorted(axes)
        rule(is_sorted, f"{shown} is not sorted.", "List the axes in ascending order.")
    for part in ("dropped", "starts"):
        both = sorted(set(getattr(dims, part)) & set(dims.operand_batch))
        rule(
            not both,
            f"{dims.names[part]} and {dims.names['operand_batch']} both name axis {both[:1]}.",
            "A batching axis takes its position from the batch alone.",
        )
    rule(
        dims.vector_axis not in dims.index_batch,
        f"{dims.names['index_batch']} includes index_vector_dim, {dims.vector_axis}.",
        "The axis that holds the index vectors cannot also be a batching axis.",
    )


def _check_counts(dims: Dimensions, operand: Shape, indices: Shape) -> None:
    names = dims.names
    described = len(dims.window) + len(dims.dropped) + len(dims.operand_batch)
    rule(
        described == len(operand),
        f"The operand has rank {len(operand)}, but {names['window']}, {names['dropped']} and "
        f"{names['operand_batch']} account for {described} axes.",
        "Every axis of the operand must belong to exactly one of the three.",
    )
    length = indices[dims.vector_axis] if dims.vector_axis < len(indices) else 1
    rule(
        length == len(dims.starts),
        f"Each index vector has length {length}, but {names['starts']} is {list(dims.starts)}.",
        "It must name one operand axis for each component of the vector.",
    )
    rule(
        len(dims.operand_batch) == len(dims.index_batch),
        f"{names['operand_batch']} and {names['index_batch']} differ in length.",
        "They pair each batching axis of the operand with one of the indices.",
    )
    for axis, index_axis in zip(dims.operand_batch, dims.index_batch, strict=True):
        rule(
            operand[axis] == indices[index_axis],
            f"Batching axis {axis} of the operand {shape_text(operand)} and axis {index_axis} of "
            f"the indices {shape_text(indices)} differ in extent.",
            "Paired batching axes must be equal.",
        )
