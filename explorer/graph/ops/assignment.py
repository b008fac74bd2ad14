"""NumPy's ways to write in place. Each gives the array a new value, which is an update.

    y[k] = v                 y becomes ex.update(y, k, v)
    y += v                   y becomes y + v
    np.add.at(y, k, v)       y becomes a copy, in which y[k[i]] += v[i] for each i in turn

If y is a view, `aliases` passes the write on to the array that it is a view of.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import sympy

from explorer.core.index.arithmetic import ZERO, Loaded, Subscripts, is_quasi_affine, map_loaded
from explorer.core.index.sets import Space, constraints
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.aliasing import refuse_plain_target
from explorer.graph.build import tensor_of
from explorer.graph.integers import SymbolicInt
from explorer.graph.ops.aliases import become, write
from explorer.graph.ops.indexing import Selection, is_plain_mask, is_traced_mask, select
from explorer.graph.ops.masks import Picked, apart, assigned
from explorer.graph.ops.updates import update, update_at
from explorer.graph.shapes import extents_of, require_broadcast
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import OUT, Tracer, dispatch, implements
from explorer.structured.ir import loops_over, symbols_of


def _writable(target: Any) -> Tracer:
    if not isinstance(target, Tracer):
        refuse_plain_target(target)
    y = tensor_of(target)
    if y.is_number:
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
    if masks:
        part, key = apart(y, keys)
        is_picked = isinstance(value, Picked)
        become(part, assigned(part, key, value) if is_picked else update(part, key, value))
        return
    if isinstance(value, Tracer) and (value.memory is y.memory or value.memory in y.memory.twins):
        picked = select(y, key)
        if _is_written_already(y, picked, value):
            y.tensor  # noqa: B018  (Reading y puts the write back.)
            return
        is_direct = not picked.may_repeat or any(map(is_plain_mask, keys))
        if is_direct and len(picked.shape) == 1 and not _copies_cleanly(value, y, picked):
            _refuse_overlap("value")
        key = picked.keys
    write(y, key, value)


def _is_written_already(y: Tracer, picked: Selection, value: Tracer) -> bool:
    """Whether `value` is the view y[k] itself, so that y[k] = value has nothing to copy. Python
    runs y[k] += v as part = y[k]; part += v; y[k] = part, which ends with such an assignment."""
    view, trace = value.place.view, recording.current()
    if not view or view.parent is not y.place or picked.shape != value.extents:
        return False

    def canonical(cell: Subscripts) -> list[Any]:
        return [map_loaded(s, lambda x, at: Loaded.of(trace.first_equal(x), at)) for s in cell]

    cell = symbols_of(loops_over(picked.shape))
    is_same = canonical(view.source(cell)) == canonical(picked.source(cell))
    return is_same and (trace.is_imperative or y.memory.newest is value.place)


def _copies_cleanly(value: Tracer, y: Tracer, picked: Selection) -> bool:
    """Whether a 1-D assignment between views of one array is sure to read each cell before
    overwriting it. NumPy uses no temporary buffer for that, which is safe if the strides are equal
    or of opposite sign, or if no cell is in both views at different positions."""
    if all(extent == 1 for extent in value.extents):
        return True
    if value.memory is not y.memory:
        return False
    m, n = (sympy.Dummy(integer=True) for _ in range(2))
    source = value.place.in_whole((*[ZERO] * (value.ndim - 1), m))
    target = y.place.in_whole(picked.source((n,)))
    steps = [(a.coeff(m), b.coeff(n)) for a, b in zip(source, target, strict=True)]
    is_straight = not any(
        part.has(m, n) for s in (*source, *target) for part in s.atoms(sympy.Function)
    )
    if is_straight and (
        all(a == b for a, b in steps) or any((a * b).is_negative for a, b in steps)
    ):
        return True
    if not all(map(is_quasi_affine, (*source, *target))):
        return False
    (length,) = picked.shape
    known = [*constraints(recording.current().ranges), m, n, length - 1 - m, length - 1 - n]
    space = Space([m, n], [*known, *source, *target])
    meet = space.nonnegative(*known) & space.equal(source, target)
    return space.smallest(meet - space.equal([m], [n])) is None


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
    become(y, update_at(ufunc, y, key, *values))


@implements(np.ufunc.__call__)
def with_out(ufunc: np.ufunc, method: str, *inputs: Any, targets: Any, **options: Any) -> Any:
    """Record a ufunc call with out=, such as np.add(a, b, out=y), and store its results."""
    checked = [None if target is None else _writable(target) for target in targets]
    chosen = options.pop("where", True) if method == "__call__" else True
    made = dispatch(np.ufunc, ufunc, method, *inputs, **options)
    spreads = method == "__call__" and ufunc.signature is None
    results = tuple(
        result if y is None else _store(y, result, spreads, chosen)
        for y, result in zip(checked, made if ufunc.nout > 1 else [made], strict=True)
    )
    return results if ufunc.nout > 1 else results[0]


@implements(operator.iadd)
def in_place_operator(ufunc: np.ufunc, target: Tracer, other: Any) -> Any:
    result = dispatch(operator.call, ufunc, target, other)
    return result if target.is_number else _store(_writable(target), result, spreads=False)


@implements(OUT)
def stored_in(target: Any, result: Any) -> Tracer:
    """Store the result of a function that is not a ufunc in its out= array."""
    y = _writable(target)
    if result.dtype != y.dtype:
        refuse(
            f"The result is {result.dtype}, and out= is {y.dtype}.",
            "Write y[...] = result, which converts it afterwards.",
        )
    return _store(y, result, spreads=False)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    y = _writable(dst)
    value = np.full((), src, y.dtype) if type(src) in (bool, int) else src
    if not np.can_cast(tensor_of(value).dtype, y.dtype, casting):  # type: ignore[arg-type]
        raise ShapeError(f"np.copyto cannot convert this to {y.dtype}.", "Write y[...] = value.")
    if where is True:
        setitem(y, ..., value)
    else:
        _store(y, tensor_of(value).astype(y.dtype, copy=False), True, where)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    y = _writable(a)
    if y.ndim != 2:
        refuse("Only the diagonal of a matrix can be filled.", "Write y[i, i, i] = v in a loop.")
    diagonal = y.diagonal()
    diagonal.read_only = ""
    setitem(diagonal, ..., val)


def _store(y: Tracer, result: Tracer, spreads: bool, chosen: Any = True) -> Tracer:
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
    if chosen is not True:
        converted = tensor_of(np.where(chosen, converted, y))
    if converted.extents == y.extents:
        become(y, converted)
    else:
        write(y, ..., converted)
    return y
