"""NumPy's ways to write in place. Each gives the array a new value, which is an update.

    y[k] = v                 y becomes ex.update(y, k, v)
    y += v                   y becomes y + v
    np.add.at(y, k, v)       y becomes a copy, in which y[k[i]] += v[i] for each i in turn

`aliasing` refuses the writes for which that is not what NumPy does.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from explorer.errors import ShapeError
from explorer.graph.aliasing import Part, refuse_plain_target
from explorer.graph.build import tensor_of
from explorer.graph.integers import SymbolicInt
from explorer.graph.ops.indexing import is_plain_mask, select
from explorer.graph.ops.updates import is_traced_mask, update, update_at
from explorer.graph.shapes import extents_of, require_broadcast
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer, dispatch, implements
from explorer.index.arithmetic import ONE


def _writable(target: Any) -> Tracer:
    if not isinstance(target, Tracer):
        refuse_plain_target()
    y = tensor_of(target)
    if y.is_scalar:
        refuse("A scalar cannot be written to.", "Give its variable a new value: y = v.")
    if y.read_only:
        refuse(
            f"The view that np.{y.read_only} gives is read-only.",
            "Write to a .copy() of it, or index the array itself.",
        )
    y.memory.require_writable()
    return y


@implements(operator.setitem)
def setitem(target: Tracer, key: Any, value: Any) -> None:
    y = _writable(target)
    keys = key if isinstance(key, tuple) else (key,)
    masks = [k for k in keys if is_traced_mask(k)]
    if any(mask.memory is y.memory and mask is not y for mask in masks):
        _refuse_overlap("mask")
    if not masks and isinstance(value, Tracer) and value.memory is y.memory:
        picked = select(y, key)
        part = picked.part_of(y)
        if value.part and value.part.whole is y and value.part.cells == part.cells:
            y.catch_up(update(y.as_last_seen(), picked.keys, value))
            return
        is_direct = not picked.may_repeat or any(map(is_plain_mask, keys))
        if is_direct and len(picked.shape) == 1 and not _copies_cleanly(value, part):
            _refuse_overlap("value")
        key = picked.keys
    y.become(update(y, key, value))


def _copies_cleanly(value: Tracer, target: Part) -> bool:
    """NumPy copies one run of cells to another with no buffer between. If they overlap, that
    is safe only when they step alike, or in opposite directions."""
    if all(extent == 1 for extent in value.extents):
        return True
    source = Part(value, None, (ONE,)) if value is target.whole else value.part
    if source is None or source.whole is not target.whole:
        return False
    pairs = zip(source.step, target.step, strict=True)
    return source.step == target.step or any((a * b).is_negative for a, b in pairs)


def _refuse_overlap(what: str) -> None:
    refuse(
        f"The {what} shares memory with the cells that are written, "
        "and NumPy may overwrite it before reading it.",
        f"Add .copy() to the {what}.",
    )


@implements(np.ndarray.fill)
def fill(target: Tracer, value: Any) -> None:
    if not isinstance(value, SymbolicInt) and extents_of(value):
        raise ShapeError("fill takes one number.", "Write y[...] = value to spread an array.")
    setitem(target, ..., value)


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, target: Any, key: Any, *values: Any) -> None:
    y = _writable(target)
    y.become(update_at(ufunc, y, key, *values))


@implements(np.ufunc.__call__)
def with_out(ufunc: np.ufunc, method: str, *inputs: Any, targets: Any, **options: Any) -> Any:
    """np.add(a, b, out=y), and y += v, which is np.add(y, v, out=y)."""
    checked = [None if target is None else _writable(target) for target in targets]
    made = dispatch(np.ufunc, ufunc, method, *inputs, **options)
    spreads = method == "__call__" and ufunc.signature is None
    results = tuple(
        result if y is None else _store(y, result, spreads)
        for y, result in zip(checked, made if ufunc.nout > 1 else [made], strict=True)
    )
    return results if ufunc.nout > 1 else results[0]


@implements(operator.iadd)
def in_place_operator(ufunc: np.ufunc, target: Tracer, other: Any) -> Any:
    result = dispatch(operator.call, ufunc, target, other)
    return result if target.is_scalar else _store(_writable(target), result, spreads=False)


def _store(y: Tracer, result: Tracer, spreads: bool) -> Tracer:
    if spreads and result.extents != y.extents:
        require_broadcast(result.extents, y.extents)
    fits = spreads or result.extents == y.extents
    if not fits or not np.can_cast(result.dtype, y.dtype, "same_kind"):
        raise ShapeError(
            f"The result, {result.tensor.type_text}, does not fit in place in "
            f"{y.tensor.type_text}.",
            "In place, the shape and dtype stay. Convert or reduce the right-hand side, or make a "
            "new array: y = y + v.",
        )
    converted = result.astype(y.dtype, copy=False)
    y.become(converted if converted.extents == y.extents else update(y, ..., converted))
    return y
