"""x[...]: slices are affine maps, and integer arrays are subscripts loaded from data.

    x[1::2]              y[i]    = x[2*i + 1]
    x[index, :]          y[i, j] = x[wrap(index[i], n), j]

A loaded index is checked before it is used. A negative one wraps, as in NumPy.

A subscript that moves with the counter of an `ex.loop` wraps and clips on just the trips where
NumPy's would. Whatever can never happen is left out of the map.

    x[t - 1]             y       = x[wrap(t - 1, n)]
    x[t:t + 3]           y[i]    = x[t + i],   for i < min(t + 3, n) - t
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from explorer.errors import OutOfBounds, ShapeError
from explorer.graph import recording
from explorer.graph.aliasing import Part
from explorer.graph.build import (
    axis_of,
    broadcast_shapes,
    called,
    extent_of,
    fill,
    record,
    require_values,
    stretched,
    tensor_of,
    without_weakness,
)
from explorer.graph.elements import Element, subscript_of
from explorer.graph.integers import SymbolicInt
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import Tracer, implements
from explorer.index.arithmetic import (
    ONE,
    ZERO,
    Index,
    Loaded,
    Max,
    Min,
    Shape,
    Subscripts,
    Wrap,
    ceil_div,
    counters_in,
    is_quasi_affine,
    substitute,
)
from explorer.index.notation import IndexNotation, shape_text
from explorer.index.sets import counterexample, describe_point
from explorer.index.simplify import simplify
from explorer.structured.ir import Check, loops_over, symbols_of


def index_array(value: Any) -> Tracer:
    is_empty_list = isinstance(value, list | tuple) and not value
    index = without_weakness(np.zeros(0, np.int64) if is_empty_list else value)
    if index.dtype.kind == "b":
        refuse(
            "A boolean mask cannot be traced: the result's shape would depend on the data.",
            "Write np.where(mask, x, 0) to keep the shape.",
        )
    if index.dtype.kind == "f":
        raise ShapeError(
            f"An index must be an integer, not {index.dtype}.", "Use .astype(np.int64)."
        )
    return index


def checked(index: Tracer, x: Tracer, axis: int) -> Check:
    extent = x.extents[axis]
    return require_values(index.tensor.name, -extent, extent - 1, "index", f"axis {axis}")


def wrapped(index: Tracer, subscripts: Subscripts, extent: Index) -> Index:
    return Wrap(Loaded.of(index.tensor.name, subscripts), extent)


def _from_front(position: Index, extent: Index) -> Index:
    if recording.is_certain(position):
        return position
    return position + extent if recording.is_certain(-position - 1) else Wrap(position, extent)


def _least(a: Index, b: Index) -> Index:
    return a if recording.is_certain(b - a) else b if recording.is_certain(a - b) else Min(a, b)


def _greatest(a: Index, b: Index) -> Index:
    return a if recording.is_certain(a - b) else b if recording.is_certain(b - a) else Max(a, b)


def _moving_position(position: Index, extent: Index, axis: int) -> Index:
    claims = position + extent, extent - 1 - position
    counters = counters_in(position, extent)
    mentioned = (position, extent, *(t.trips for t in counters))
    is_literal = all(index.free_symbols <= set(counters) for index in mentioned)
    shown = IndexNotation().index(position)
    if is_literal and (point := counterexample(recording.current().ranges, *claims)):
        found, length = substitute(position, point), substitute(extent, point)
        raise OutOfBounds(
            f"On the trip {describe_point({t: point[t] for t in counters})}, the index {shown} "
            f"is {found}, which is outside axis {axis} of extent {length}.",
            "Take fewer trips, or keep the index inside with np.minimum or %.",
        )
    for claim in claims:
        recording.require(claim, f"The index {shown} is outside axis {axis} on some trip.")
    return _from_front(position, extent)


def _moving_slice(ends: list[Index | None], step: int, extent: Index) -> tuple[Index, int, Index]:
    low, high = (ZERO, extent) if step > 0 else (-ONE, extent - 1)

    def clipped(end: Index | None, default: Index) -> Index:
        return default if end is None else _least(_greatest(_from_front(end, extent), low), high)

    start, stop = map(clipped, ends, (low, high) if step > 0 else (high, low))
    span = _greatest((stop - start) * (1 if step > 0 else -1), ZERO)
    return start, step, simplify(ceil_div(span, abs(step)), recording.current().ranges)


def _position(position: Index, extent: Index, axis: int) -> Index:
    """An integer subscript, counted from the front."""
    if counters_in(position, extent):
        return _moving_position(position, extent, axis)
    from_front = position + extent if recording.is_certain(-position - 1) else position
    for claim in (from_front, extent - 1 - from_front):
        if recording.is_certain(-claim - 1):
            raise OutOfBounds(
                f"The index {position} is outside axis {axis} of extent {extent}.",
                f"Indices must be from {-extent} to {extent - 1}.",
            )
        recording.require(claim, "")
    return from_front


def _slice(key: slice, extent: Index) -> tuple[Index, int, Index]:
    """A slice's start, step and length."""
    if any(isinstance(end, Tracer) for end in (key.start, key.stop, key.step)):
        refuse(
            "A slice cannot start, stop or step by a traced value.",
            "Index with an array instead: x[start + np.arange(length)].",
        )
    step = 1 if key.step is None else operator.index(key.step)
    if step == 0:
        raise ShapeError("A slice cannot have a step of zero.", "Leave the step out.")
    ends = [None if end is None else extent_of(end) for end in (key.start, key.stop)]
    if all(x is None or x.is_Integer for x in (extent, *ends)):
        begin, end = (None if x is None else int(x) for x in ends)
        cells = range(int(extent))[begin:end:step]
        return sympy.Integer(cells.start), step if len(cells) > 1 else 1, sympy.Integer(len(cells))
    given = [end for end in ends if end is not None]
    if not all(map(is_quasi_affine, given)):
        refuse(
            "A slice cannot start or stop at a product of symbolic values.",
            "Index with an array instead: x[start + np.arange(length)].",
        )
    if counters_in(extent, *given):
        return _moving_slice(ends, step, extent)

    first, last = (ZERO, extent) if step > 0 else (extent - 1, -ONE)

    def resolved(end: Index | None, default: Index) -> Index:
        if end is None:
            return default
        position = end + extent if recording.is_certain(-end - 1) else end
        low, high = (first, last) if step > 0 else (last, first)
        for claim in (position - low, high - position, *([] if end.is_Integer else [position])):
            recording.require(claim, f"The slice end {end} is outside its axis.")
        return position

    start, stop = resolved(ends[0], first), resolved(ends[1], last)
    span = (stop - start) * (1 if step > 0 else -1)
    if recording.is_certain(-span):
        return ZERO, 1, ZERO
    recording.require(span, "This slice ends before it starts.")
    return start, step, simplify(ceil_div(span, abs(step)), recording.current().ranges)


def _normalised(key: Any) -> Any:
    if key is None or key is ... or isinstance(key, slice | Index):
        return key
    if isinstance(key, SymbolicInt) and not is_quasi_affine(key.expr):
        index = index_array(key)
        index.as_index = key.expr
        return index
    if isinstance(key, SymbolicInt | int | np.integer) and not isinstance(key, bool):
        return extent_of(key)
    if not isinstance(key, Symbolic | list | tuple | range | np.ndarray | np.generic | bool):
        raise ShapeError(f"{key!r} is not an index.", "Use integers, slices and integer arrays.")
    return index_array(key)


def _without_masks(keys: tuple[Any, ...], x: Tracer) -> Iterator[Any]:
    """A mask that is a plain array picks cells that are known now."""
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
    """The cells of x that a key picks. Reading them and updating them share this."""

    keys: tuple[Any, ...]
    shape: Shape
    source: Callable[[Subscripts], Subscripts]
    """From a cell of x[key] to its cell of x."""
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

    def part_of(self, x: Tracer) -> Part:
        cell = symbols_of(loops_over(self.shape))
        step = tuple(s.coeff(cell[-1]) for s in self.source(cell)) if cell else ()
        known = {Loaded.of(k.tensor.name, ()): k.as_index for k in self.arrays if k.as_index}
        return Part(x, (self.shape, [substitute(s, known) for s in self.source(cell)]), step)


def select(x: Tracer, key: Any) -> Selection:
    given = key if isinstance(key, tuple) else (key,)
    keys = [_normalised(part) for part in _without_masks(given, x)]
    parts = list(_per_axis(keys, x))
    slices = {axis: _slice(k, x.extents[axis]) for axis, k in parts if isinstance(k, slice)}
    arrays = {axis: k for axis, k in parts if isinstance(k, Tracer)}
    fixed = {
        axis: _position(k, x.extents[axis], axis) for axis, k in parts if isinstance(k, sympy.Expr)
    }

    # The index arrays broadcast together. Their axes take the place of the keys if those
    # stand side by side, and go first otherwise.
    gathered = broadcast_shapes(*(index.extents for index in arrays.values()))
    picking = [n for n, k in enumerate(keys) if isinstance(k, Tracer | Index)]
    side_by_side = not picking or picking[-1] - picking[0] == len(picking) - 1
    first_pick = next((n for n, (_, k) in enumerate(parts) if isinstance(k, Tracer | Index)), 0)
    place = first_pick if side_by_side else 0
    kept = [
        axis if isinstance(k, slice) else None
        for axis, k in parts
        if k is None or isinstance(k, slice)
    ]
    extents = [ONE if axis is None else slices[axis][2] for axis in kept]
    shape = (*extents[:place], *gathered, *extents[place:])

    def source(cell: Subscripts) -> Subscripts:
        picked = cell[place : place + len(gathered)]
        loop_of = dict(zip(kept, cell[:place] + cell[place + len(gathered) :], strict=True))
        subscripts = {
            axis: start + step * loop_of[axis] for axis, (start, step, _) in slices.items()
        }
        for axis, index in arrays.items():
            subscripts[axis] = wrapped(
                index, stretched(index.extents, picked, gathered), x.extents[axis]
            )
        return tuple((subscripts | fixed)[axis] for axis in range(x.ndim))

    checks = [] if ZERO in gathered else [checked(index, x, axis) for axis, index in arrays.items()]
    return Selection(tuple(keys), shape, source, checks)


def _getitem(x: Any, *keys: Any) -> Any:
    return x[keys]


@implements(operator.getitem)
def getitem(array: Tracer, key: Any) -> Any:
    x, given = without_weakness(array), key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, Element) for part in given):
        if len(given) != x.ndim:
            refuse("A coordinate can only pick one element.", "Give a subscript for each axis.")
        return Element(x.at([subscript_of(part) for part in given]))
    picked = select(x, key)
    nest = fill(picked.shape, lambda cell: x.at(picked.source(cell)))
    kind = "take" if picked.arrays else "slice"
    result = record(kind, _getitem, [x, *picked.keys], {}, picked.shape, *picked.checks, nest)
    if not picked.may_repeat and not picked.is_element:
        result.viewing(x).part = picked.part_of(x)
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
