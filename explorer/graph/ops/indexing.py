"""x[...]: slices are affine maps, and integer arrays are subscripts loaded from data.

    x[1::2]              y[i]    = x[2*i + 1]
    x[index, :]          y[i, j] = x[wrap(index[i], n), j]

A loaded index is checked before it is used. A negative one wraps, as in NumPy. `slices` works out
each integer and each slice, and `select` puts the axes together.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from explorer.core.index.arithmetic import (
    ONE,
    ZERO,
    Index,
    Loaded,
    Shape,
    Subscripts,
    Wrap,
    is_quasi_affine,
)
from explorer.core.index.notation import shape_text
from explorer.core.signature import InBounds
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import called, record, tensor_of, without_weakness
from explorer.graph.elements import Element, subscript_of
from explorer.graph.forms import RESULT, fill
from explorer.graph.integers import SymbolicInt
from explorer.graph.ops.slices import may_miss, position_of, run_of
from explorer.graph.origins import current_origin
from explorer.graph.shapes import axis_of, broadcast_shapes, extent_of, stretched
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import HANDLERS, SELECTIONS, Tracer, implements
from explorer.structured.ir import Check


def index_array(value: Any) -> Tracer:
    is_empty_list = isinstance(value, list | tuple) and not value
    index = without_weakness(np.zeros(0, np.int64) if is_empty_list else value)
    if index.dtype.kind == "b":
        refuse(
            "A traced mask cannot be used here: the result's shape would depend on the data.",
            "Index the array itself with the mask alone, as in x[mask].",
        )
    if index.dtype.kind in "fc":
        raise ShapeError(
            f"An index must be an integer, not {index.dtype}.", "Use .astype(np.int64)."
        )
    return index


def checked(index: Tracer, x: Tracer, axis: int) -> Check:
    extent = x.extents[axis]
    rule = InBounds(-extent, extent - 1, "index", f"axis {axis}", current_origin())
    return Check(RESULT, index.tensor.name, rule)


def wrapped(index: Tracer, subscripts: Subscripts, extent: Index) -> Index:
    return Wrap(Loaded.of(index.tensor.name, subscripts), extent)


def _normalised(key: Any) -> Any:
    if key is None or key is ... or isinstance(key, slice | Index):
        return key
    if isinstance(key, SymbolicInt) and not is_quasi_affine(key.expr):
        return _loaded(key)
    if isinstance(key, SymbolicInt | int | np.integer) and not isinstance(key, bool):
        return extent_of(key)
    if not isinstance(key, Symbolic | list | tuple | range | np.ndarray | np.generic | bool):
        raise ShapeError(f"{key!r} is not an index.", "Use integers, slices and integer arrays.")
    return _loaded(key)


def _loaded(key: Any) -> Tracer:
    """The key as a traced index, which is loaded at run time. In imperative tracing, scalar indices
    that are computed in the same way share one value."""
    index, trace = index_array(key), recording.current()
    if index.is_scalar and trace.is_imperative:
        name = trace.first_equal(index.tensor.name)
        return trace.remembered((Loaded, name), lambda: index)
    return index


def _without_masks(keys: tuple[Any, ...], x: Tracer) -> Iterator[Any]:
    """Yield the keys, with each untraced boolean mask replaced by its np.nonzero index arrays."""
    masks = {n: np.asarray(k) for n, k in enumerate(keys) if is_plain_mask(k)}
    widths = [
        masks[n].ndim if n in masks else int(k is not None and k is not ...)
        for n, k in enumerate(keys)
    ]
    axis = 0
    for n, (key, width) in enumerate(zip(keys, widths, strict=True)):
        if n in masks and masks[n].shape != x.extents[axis : axis + width]:
            raise ShapeError(
                f"A mask of shape {masks[n].shape} does not fit shape {shape_text(x.extents)}.",
                f"It must have the extents of the axes that it covers, from axis {axis} on.",
            )
        yield from np.nonzero(masks[n]) if n in masks else [key]
        axis += x.ndim - sum(widths) if key is ... else width


def is_traced_mask(key: Any) -> bool:
    return isinstance(key, Tracer) and key.dtype.kind == "b"


def is_plain_mask(key: Any) -> bool:
    if isinstance(key, list):
        return bool(key) and all(isinstance(item, bool | np.bool_) for item in key)
    return isinstance(key, np.ndarray) and key.dtype == bool and key.ndim > 0


def _per_axis(keys: list[Any], x: Tracer) -> Iterator[tuple[int, Any]]:
    """Each key with the axis it applies to, after writing out the `...`."""
    missing = x.ndim - sum(key is not None and key is not ... for key in keys)
    if missing < 0 or sum(key is ... for key in keys) > 1:
        raise ShapeError(
            f"These are too many subscripts for shape {shape_text(x.extents)}.",
            "Give at most one for each axis, and at most one `...`.",
        )
    axis = 0
    for key in keys if any(key is ... for key in keys) else [*keys, ...]:
        for part in [slice(None)] * missing if key is ... else [key]:
            yield axis, part
            axis += part is not None


@dataclass(frozen=True)
class Selection:
    """The cells of x that a key picks, as a shape and an index map. Reads and updates share it."""

    keys: tuple[Any, ...]
    shape: Shape
    source: Callable[[Subscripts], Subscripts]
    """Maps the subscripts of a cell of x[key] to its subscripts in x."""
    checks: list[Check]

    @property
    def arrays(self) -> list[Tracer]:
        return [key for key in self.keys if isinstance(key, Tracer)]

    @property
    def may_repeat(self) -> bool:
        """Whether one cell of x can be picked twice."""
        return any(index.ndim for index in self.arrays)

    @property
    def is_element(self) -> bool:
        """Whether NumPy gives a scalar for it, and not an array."""
        return not self.shape and not any(key is ... for key in self.keys)


def select(x: Tracer, key: Any) -> Selection:
    given = key if isinstance(key, tuple) else (key,)
    keys = [_normalised(part) for part in _without_masks(given, x)]
    parts = list(_per_axis(keys, x))
    doubtful = {
        k for axis, k in parts if isinstance(k, sympy.Expr) and may_miss(k, x.extents[axis])
    }
    if doubtful:
        keys = [
            _loaded(SymbolicInt(k)) if isinstance(k, sympy.Expr) and k in doubtful else k
            for k in keys
        ]
        parts = list(_per_axis(keys, x))
    runs = {axis: run_of(k, x.extents[axis]) for axis, k in parts if isinstance(k, slice)}
    arrays = {axis: k for axis, k in parts if isinstance(k, Tracer)}
    fixed = {
        axis: position_of(k, x.extents[axis], axis)
        for axis, k in parts
        if isinstance(k, sympy.Expr)
    }

    # The index arrays broadcast together. Their axes take the place of the keys if those
    # stand side by side, and go first otherwise.
    gathered = broadcast_shapes(*(index.extents for index in arrays.values()))
    picking = [n for n, k in enumerate(keys) if isinstance(k, Tracer | Index)]
    side_by_side = not picking or picking[-1] - picking[0] == len(picking) - 1
    first_pick = next((n for n, (_, k) in enumerate(parts) if isinstance(k, Tracer | Index)), 0)
    place = first_pick if side_by_side else 0

    # The result's other axes: each is a sliced axis of x, or None for a new one.
    kept = [None if k is None else axis for axis, k in parts if isinstance(k, slice | None)]
    extents = [ONE if axis is None else runs[axis].length for axis in kept]
    shape = (*extents[:place], *gathered, *extents[place:])

    def source(cell: Subscripts) -> Subscripts:
        picked = cell[place : place + len(gathered)]
        loop_of = dict(zip(kept, cell[:place] + cell[place + len(gathered) :], strict=True))
        subscripts = dict(fixed)
        for axis, run in runs.items():
            subscripts[axis] = run.start + run.step * loop_of[axis]
        for axis, index in arrays.items():
            index_cell = stretched(index.extents, picked, gathered)
            subscripts[axis] = wrapped(index, index_cell, x.extents[axis])
        return tuple(subscripts[axis] for axis in range(x.ndim))

    checks = [] if ZERO in gathered else [checked(index, x, axis) for axis, index in arrays.items()]
    return Selection(tuple(keys), shape, source, checks)


def _getitem(x: Any, *keys: Any) -> Any:
    return x[keys]


@implements(operator.getitem)
def getitem(array: Tracer, key: Any) -> Any:
    x = without_weakness(array)
    given = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, Element) for part in given):
        if len(given) != x.ndim:
            refuse("A coordinate can only pick one element.", "Give a subscript for each axis.")
        return Element(x.at([subscript_of(part) for part in given]))
    if any(map(is_traced_mask, given)):
        return HANDLERS[SELECTIONS](operator.getitem, x, key)
    picked = select(x, key)
    nest = fill(picked.shape, lambda cell: x.at(picked.source(cell)))
    kind = "take" if picked.arrays else "slice"
    result = record(kind, _getitem, [x, *picked.keys], {}, picked.shape, *picked.checks, nest)
    if not picked.may_repeat and not picked.is_element:
        if all(index.is_number for index in picked.arrays):
            return result.viewing(x, picked.keys)
        return result.perhaps_viewing(x)  # NumPy copies if the index is an array of rank 0.
    return result


@implements(np.take)
def take(
    a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Any:
    x = without_weakness(a)
    x = x.ravel() if axis is None and x.ndim != 1 else x
    along = axis_of(axis or 0, x.ndim)
    index = index_array(indices)
    if mode not in ("raise", "wrap", "clip"):
        raise ShapeError(f"There is no mode {mode!r}.", 'Use "raise", "wrap" or "clip".')
    if mode != "raise":
        wide, extent = index.astype(np.int64, copy=False), x.shape[along]
        index = wide % extent if mode == "wrap" else np.clip(wide, 0, extent - 1)
    return Tracer(called("take", x[(*[slice(None)] * along, index)]).tensor)  # Never a view.


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tracer:
    x, index = tensor_of(arr), index_array(indices)
    x = x.ravel() if axis is None else x
    along = axis_of(axis or 0, x.ndim)
    if index.ndim != x.ndim:
        raise ShapeError(
            f"The indices {shape_text(index.extents)} and the array {shape_text(x.extents)} "
            "differ in rank.",
            "Give the indices one axis for each axis of the array.",
        )
    shape = broadcast_shapes((*x.extents[:along], ONE, *x.extents[along + 1 :]), index.extents)

    def source(cell: Subscripts) -> list[Index]:
        subscripts = list(stretched(x.extents, cell, shape))
        subscripts[along] = wrapped(index, stretched(index.extents, cell, shape), x.extents[along])
        return subscripts

    checks = [] if ZERO in shape else [checked(index, x, along)]
    nest = fill(shape, lambda cell: x.at(source(cell)))
    options = {"axis": along}
    return record("take_along_axis", np.take_along_axis, [x, index], options, shape, *checks, nest)
