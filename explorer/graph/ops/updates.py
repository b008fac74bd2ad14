"""Updates: copy the array, then loop over the cells that the key picks.

    ex.update(x, np.s_[1::2], v)      y[i] = x[i]
                                      y[2*i + 1] = v[i]

The second nest writes through the same index map that x[1::2] reads through. With an index
array, two iterations may land on one cell, so they run in order and the last one wins.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer import reference
from explorer.errors import DomainError, ShapeError
from explorer.graph import recording
from explorer.graph.build import (
    RESULT,
    as_array,
    fill,
    mismatch_remedy,
    record,
    require_values,
    stretched,
    tensor_of,
    without_weakness,
)
from explorer.graph.ops.elementwise import limits_of
from explorer.graph.ops.indexing import Selection, select
from explorer.graph.symbolic import Symbolic
from explorer.graph.tracer import Tracer
from explorer.index.arithmetic import ONE, ZERO, Shape, Subscripts
from explorer.index.notation import shape_text
from explorer.scalar import typing
from explorer.scalar.expr import Const, DType, Expr
from explorer.structured.ir import Check, Combiner, MapReduce, Role, Write, loops_over, symbols_of


def update(x: Any, index: Any, value: Any) -> Any:
    """A copy of x with x[index] replaced by the value. Write a slice as np.s_[1:, ::2]."""
    if not recording.is_tracing():
        return reference.update(as_array(x, "the array to update"), index, value)
    array = without_weakness(x)
    picked = select(array, index)
    new = _assigned(value, array.dtype, picked)
    overflows = [] if isinstance(value, np.ndarray) else _overflow_checks(new, array.dtype, picked)
    checks = [*picked.checks, *overflows]
    if picked.may_repeat:
        loops = loops_over((), picked.shape, Role.UPDATE)
    else:
        loops = loops_over(picked.shape)
    cell = symbols_of(loops)
    write = Write(RESULT, picked.source(cell), typing.cast(_read(new, cell, picked), array.dtype))
    nest = MapReduce(RESULT, loops, (write,), combiner=Combiner("replace", False))
    arguments = [array, picked.keys, without_weakness(new) if isinstance(new, Tracer) else new]
    start = fill(array.extents, array.at)
    return record("update", reference.update, arguments, {}, array.extents, *checks, start, nest)


def _assigned(value: Any, dtype: DType, picked: Selection) -> Tracer | np.generic:
    """The value as a traced array or a literal. NumPy itself converts what is known now."""
    if _is_traced(value) or isinstance(value, np.ndarray):
        return tensor_of(value)
    converted = np.empty((1, *as_array(value, "this value").shape), dtype)
    try:
        with np.errstate(all="ignore"):
            converted[[0] if picked.may_repeat else 0] = value
    except (OverflowError, ValueError):
        raise DomainError(
            f"The value {value!r} does not fit in {dtype}.",
            "Widen the array first, with .astype(np.int64) or .astype(np.float64).",
        ) from None
    return tensor_of(converted[0]) if converted.ndim > 1 else dtype.type(converted[0])


def _is_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_traced, value))
    return isinstance(value, Symbolic)


def _overflow_checks(new: Tracer | np.generic, dtype: DType, picked: Selection) -> list[Check]:
    """An array wraps around when it is assigned, but NumPy raises on a lone integer that does
    not fit: on a Python one always, and on its own if the cells are signed and not gathered."""
    if not isinstance(new, Tracer) or not {new.dtype.kind, dtype.kind} <= {"i", "u"}:
        return []
    raises = new.weak or (new.is_scalar and dtype.kind == "i" and not picked.may_repeat)
    if not raises or np.can_cast(new.dtype, dtype):
        return []
    reason = f"that does not fit in {dtype}"
    return [require_values(new.tensor.name, *limits_of(dtype), "integer", reason)]


def _read(new: Tracer | np.generic, cell: Subscripts, picked: Selection) -> Expr:
    """The value for one picked cell. It broadcasts, after losing leading axes of extent 1."""
    if not isinstance(new, Tracer):
        return Const(new)
    spare = 0 if picked.is_element else max(new.ndim - len(picked.shape), 0)
    require_broadcast(new.extents, (*[ONE] * spare, *picked.shape), picked.shape)
    return new.at([*[ZERO] * spare, *stretched(new.extents[spare:], cell, picked.shape)])


def require_broadcast(own: Shape, room: Shape, shown: Shape) -> None:
    pairs = zip(reversed(own), reversed(room), strict=False)
    unequal = [(a, b) for a, b in pairs if a not in (1, b)]
    if unequal or len(own) > len(room):
        remedy = "Shapes are lined up from the right, and the value's extents must be equal or 1."
        raise ShapeError(
            f"A value of shape {shape_text(own)} does not fit in cells of shape "
            f"{shape_text(shown)}.",
            mismatch_remedy(*unequal[0], remedy) if unequal else remedy,
        )
