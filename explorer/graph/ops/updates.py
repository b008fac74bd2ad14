"""Updates: copy the array, then loop over the cells that the key picks.

    ex.update(x, np.s_[1::2], v)      y[i] = x[i]
                                      y[2*i + 1] = v[i]

The second nest writes through the same index map that x[1::2] reads through. With an index
array, two iterations may land on one cell, so they run in order and the last one wins.

A traced mask picks cells that are not known yet, so it gives a map that chooses.

    ex.update(x, x < 0, v)            y[i] = v if x[i] < 0 else x[i]
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from explorer import reference
from explorer.core.index.arithmetic import ONE, ZERO, Subscripts, loop_symbol
from explorer.core.index.notation import shape_text
from explorer.core.scalar import typing
from explorer.core.scalar.expr import Const, DType, Expr, Var
from explorer.errors import DomainError, ShapeError
from explorer.graph import recording
from explorer.graph.build import (
    as_array,
    holds_traced,
    plain_array,
    record,
    tensor_of,
    without_weakness,
)
from explorer.graph.forms import fill, require_values
from explorer.graph.ops.elementwise import limits_of, ufunc_checks
from explorer.graph.ops.indexing import Selection, is_traced_mask, select
from explorer.graph.ops.scatter import combining
from explorer.graph.shapes import require_broadcast, stretched
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer
from explorer.structured.ir import Check, Op, Role, loops_over, symbols_of

EXACT_WHEN_NARROWED = (np.add, np.subtract, np.multiply, np.maximum, np.minimum)


def update(x: Any, index: Any, value: Any) -> Any:
    """A copy of x with x[index] replaced by the value. Write a slice as np.s_[1:, ::2]."""
    if not recording.is_tracing():
        return reference.update(as_array(x, "the array to update"), index, value)
    array = without_weakness(x)
    picked = _cells(array, index)
    return _updated(array, picked, value, reference.update, picked.keys)


def update_cells(x: Tracer, picked: Selection, value: Any) -> Tracer:
    """As `update`, but for cells given by an index map, as when a write goes through views."""
    return _updated(x, picked, value, None, picked.source(symbols_of(loops_over(picked.shape))))


def _updated(
    array: Tracer, picked: Selection, value: Any, function: Callable[..., Any] | None, key: Any
) -> Tracer:
    new = _assigned(value, array.dtype, picked)
    checks = _overflow_checks(new, array.dtype, picked)
    if isinstance(new, Tracer) and new.weak:  # This refuses a Python complex for a real cell.
        typing.cast(typing.Weak(new.at(())), array.dtype)
    if isinstance(new, Tracer):
        new = without_weakness(new)

    def replaced(current: Expr, cell: Subscripts) -> Expr:
        return _read(new, cell, picked, drops_ones=not picked.is_element)

    kind = "update_where" if isinstance(picked, Masked) else "update"
    form = _form(array, picked, "replace", replaced)
    return record(kind, function, [array, key, new], {}, array.extents, *checks, *form)


def update_at(ufunc: np.ufunc, x: Tracer, index: Any, *values: Any) -> Tracer:
    """A copy of x after ufunc.at(x, index, *values). A repeated cell is combined each time."""
    name, picked = ufunc.__name__, _cells(x, index)
    operands = [_operand_of_at(value, ufunc, x.dtype) for value in values]

    def inputs(current: Expr, cell: Subscripts) -> list[Expr]:
        return [current, *(_read(new, cell, picked, drops_ones=False) for new in operands)]

    form = _form(x, picked, name, lambda current, cell: typing.apply(name, *inputs(current, cell)))
    first = inputs(x.at([ZERO] * x.ndim), (ZERO,) * len(picked.shape))
    checks = ufunc_checks(name, first, is_empty=ZERO in picked.shape)
    function = partial(reference.update_at, ufunc)
    arguments = [x, picked.keys, *operands]
    return record(f"{name}_at", function, arguments, {}, x.extents, *checks, *form)


@dataclass(frozen=True)
class Masked(Selection):
    """The cells under a traced mask. In `shape`, the masked axes become one axis of extent 1, so an
    assigned value cannot vary along them."""

    mask: Tracer
    axis: int


def _cells(x: Tracer, index: Any) -> Selection:
    keys = index if isinstance(index, tuple) else (index,)
    if not any(map(is_traced_mask, keys)):
        return select(x, index)
    mask, axis = mask_axis(x, keys)
    shape = (*x.extents[:axis], ONE, *x.extents[axis + mask.ndim :])
    return Masked(keys, shape, lambda cell: cell, [], mask, axis)


def mask_axis(x: Tracer, keys: tuple[Any, ...]) -> tuple[Tracer, int]:
    """The traced mask among the keys, and the first axis of x that it covers."""
    places = [n for n, key in enumerate(keys) if is_traced_mask(key)]
    before, mask, after = keys[: places[0]], keys[places[0]], keys[places[0] + 1 :]
    if not all(key is ... or is_whole_axis(key) for key in (*before, *after)):
        refuse(
            "A traced mask cannot be combined with these other subscripts in one key.",
            "Take a view with the others first, and then apply the mask: y[i][mask].",
        )
    select(x, (*before, *[slice(None)] * mask.ndim, *after))  # Refuses too many subscripts.
    axis = x.ndim - len(after) - mask.ndim if ... in before else len(before)
    if mask.extents != x.extents[axis : axis + mask.ndim]:
        raise ShapeError(
            f"A mask of shape {shape_text(mask.extents)} does not fit shape "
            f"{shape_text(x.extents)}.",
            f"It must have the extents of the axes that it covers, from axis {axis} on.",
        )
    return mask, axis


def is_whole_axis(key: Any) -> bool:
    return isinstance(key, slice) and all(x is None for x in (key.start, key.stop, key.step))


def _form(
    x: Tracer, picked: Selection, name: str, combine: Callable[[Expr, Subscripts], Expr]
) -> tuple[Op, ...]:
    """The form of an update: index checks, a copy of x and a nest that writes the picked cells, or
    one selecting map for a mask. `combine` gives a cell's new value, from its current one and its
    subscripts in x[key]."""
    if isinstance(picked, Masked):
        mask, start, stop = picked.mask, picked.axis, picked.axis + picked.mask.ndim

        def chosen(cell: Subscripts) -> Expr:
            new = combine(x.at(cell), (*cell[:start], ZERO, *cell[stop:]))
            return typing.select(mask.at(cell[start:stop]), typing.cast(new, x.dtype), x.at(cell))

        return (fill(x.extents, chosen),)
    in_order = picked.may_repeat or name != "replace"
    loops = loops_over((), picked.shape, Role.UPDATE) if in_order else loops_over(picked.shape)
    cell = picked.source(symbols_of(loops))
    current = Var(loop_symbol("current"), x.dtype)
    combined = typing.cast(combine(current, symbols_of(loops)), x.dtype)
    nest = combining(loops, cell, name, current, combined)
    return *picked.checks, fill(x.extents, x.at), nest


def _operand_of_at(value: Any, ufunc: np.ufunc, dtype: DType) -> Tracer | np.generic:
    """An operand of ufunc.at, as a traced array or a literal. NumPy makes an array even of a Python
    number, so float32 + 1 is done in float64. A literal is narrowed to `dtype` where that gives the
    same answer."""
    if not isinstance(value, int | float | complex | np.generic):
        return without_weakness(value)
    number: np.generic = plain_array(value, "this number").flat[0]
    with np.errstate(all="ignore"):
        narrow = number.astype(dtype)
    stays_whole = dtype.kind in "iu" and np.result_type(dtype, number).kind in "iu"
    is_same = ufunc in EXACT_WHEN_NARROWED and (stays_whole or dtype.kind == "f")
    return narrow if is_same and narrow.item() == number.item() else number


def _assigned(value: Any, dtype: DType, picked: Selection) -> Tracer | np.generic:
    """The value to assign, as a traced array or a literal. NumPy converts numbers and lists."""
    if holds_traced(value) or isinstance(value, np.ndarray):
        return tensor_of(value)
    converted = np.empty((1, *as_array(value, "this value").shape), dtype)
    try:
        with np.errstate(all="ignore"):
            converted[[0] if picked.may_repeat else 0] = value
    except (OverflowError, ValueError, TypeError):
        raise DomainError(
            f"The value {value!r} does not fit in {dtype}.",
            "Give a number, and for a large one widen the array first, with .astype(np.float64).",
        ) from None
    return tensor_of(converted[0]) if converted.ndim > 1 else dtype.type(converted[0])


def _overflow_checks(new: Tracer | np.generic, dtype: DType, picked: Selection) -> list[Check]:
    """A run-time check that an assigned integer fits in `dtype`, where NumPy would raise: always
    for a Python int, and for a NumPy scalar if `dtype` is signed and the key has no index array. An
    assigned array just wraps around."""
    if not isinstance(new, Tracer) or not {new.dtype.kind, dtype.kind} <= {"i", "u"}:
        return []
    raises = new.weak or (new.is_scalar and dtype.kind == "i" and not picked.may_repeat)
    if not raises or np.can_cast(new.dtype, dtype):
        return []
    reason = f"that does not fit in {dtype}"
    return [require_values(new.tensor.name, *limits_of(dtype), "integer", reason)]


def _read(new: Tracer | np.generic, cell: Subscripts, picked: Selection, drops_ones: bool) -> Expr:
    """The value for one picked cell. It broadcasts, and may lose leading axes of extent 1."""
    if not isinstance(new, Tracer):
        return Const(new)
    extents = new.extents
    while drops_ones and len(extents) > len(picked.shape) and extents[0] == 1:
        extents = extents[1:]
    if isinstance(picked, Masked):
        behind = len(picked.shape) - picked.axis
        if len(extents) >= behind and extents[-behind] != 1:
            refuse(
                "A traced mask picks a number of cells that depends on the data, "
                "so it cannot take a value for each.",
                "Write y[mask] = values[mask], with values in the shape of y.",
            )
    require_broadcast(extents, picked.shape)
    return new.at([*[ZERO] * (new.ndim - len(extents)), *stretched(extents, cell, picked.shape)])
