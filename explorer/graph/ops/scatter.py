"""Scatters: copy the operand, then loop over the updates in row-major order.

    y[i] = x[i]
    y[index[i]] = combine(y[index[i]], updates[i])

The write's subscript comes from data, so two updates may land on one cell. Their order is then
part of the meaning.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from explorer import reference
from explorer.core.index.arithmetic import ZERO, Clamp, Index, Shape, Subscripts, loop_symbol
from explorer.core.index.notation import shape_text
from explorer.core.scalar import typing
from explorer.core.scalar.expr import TRUE, Expr, InRange, Load, Var, replaced
from explorer.core.scalar.reducers import recognise
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import record, without_weakness
from explorer.graph.elements import Element, call_with, operand_of
from explorer.graph.forms import RESULT, fill
from explorer.graph.ops.dimensions import SCATTER_NAMES, parse, signed_indices
from explorer.graph.ops.gather import require_fits, require_integers
from explorer.graph.ops.generic import require_safe
from explorer.graph.ops.indexing import checked, index_array, wrapped
from explorer.graph.shapes import axis_of, extents_of, rule
from explorer.graph.tracer import Tracer
from explorer.structured.ir import Combiner, Loop, Nest, Role, Write, loops_over, symbols_of

COMBINERS: dict[str, Callable[..., Any]] = {
    "replace": lambda current, update: update,
    "add": np.add,
    "multiply": np.multiply,
    "minimum": np.minimum,
    "maximum": np.maximum,
}


def _combiner(combine: Any) -> Callable[..., Any]:
    if isinstance(combine, str) and combine not in COMBINERS:
        raise ShapeError(
            f"There is no combiner {combine!r}.",
            f"Use {', '.join(COMBINERS)}, or a function of (current, update).",
        )
    function = COMBINERS[combine] if isinstance(combine, str) else combine
    return lambda *pair: call_with(function, pair, "combiner", "(current, update)")


def _require_castable(updates: Any, operand: Any) -> None:
    given, wanted = (
        x.dtype if isinstance(x, Tracer) else np.asarray(x).dtype for x in (updates, operand)
    )
    rule(
        np.can_cast(given, wanted, "same_kind") or (given.kind in "iu" and wanted.kind in "iu"),
        f"Updates of dtype {given} do not fit in an operand of dtype {wanted}.",
        "Convert one of them with .astype(...).",
    )


def _form(
    x: Tracer,
    updates: Tracer,
    extents: Shape,
    combine: Any,
    target: Callable[[Subscripts], tuple[Subscripts, Expr]],
) -> tuple[Nest, Nest]:
    """A scatter's two nests: one copies x, and one applies the updates in order. `target` gives an
    update's cell, and the condition under which it applies."""
    loops = loops_over((), extents, Role.UPDATE)
    cell, applies = target(symbols_of(loops))
    current = Var(loop_symbol("current"), x.dtype)
    update = typing.cast(updates.at(symbols_of(loops)), x.dtype)
    combined = typing.cast(
        operand_of(_combiner(combine)(Element(current), Element(update))), x.dtype
    )
    require_safe(Nest(RESULT, loops, (Write(RESULT, (), combined),)))
    name = combine if isinstance(combine, str) else "custom"
    return fill(x.extents, x.at), combining(loops, cell, name, current, combined, applies)


def combining(
    loops: tuple[Loop, ...],
    cell: Subscripts,
    name: str,
    current: Var,
    combined: Expr,
    applies: Expr = TRUE,
) -> Nest:
    """The nest result[cell] = combined, in which `current` stands for what the cell holds."""
    held = Load(RESULT, cell, current.dtype)
    value = replaced(combined, {current: held})
    monoid = recognise(combined, current)
    combiner = Combiner(name, monoid is not None, monoid)
    return Nest(RESULT, loops, (Write(RESULT, cell, value, applies),), combiner=combiner)


def _meaning(definition: Callable[..., Any], combine: Any) -> Callable[..., Any] | None:
    """The reference function that evaluates this scatter, or None for a learner's own combiner,
    which may close over traced values and so cannot be called again."""
    if not isinstance(combine, str):
        return None
    return lambda *args, combine, **options: definition(
        *args, combine=COMBINERS[combine], **options
    )


def scatter_along(x: Any, index: Any, updates: Any, axis: int, combine: Any = "replace") -> Any:
    """A copy of x with result[i, index[i, j]] combined with updates[i, j], for axis 1.

    `combine` is "replace", "add", "multiply", "minimum", "maximum" or a function of
    (current, update). Updates apply in row-major order of the index.
    """
    along = axis_of(axis, len(extents_of(x)))
    require_integers(index)
    require_fits(extents_of(index), extents_of(x), "the operand", along)
    require_fits(extents_of(index), extents_of(updates), "the updates")
    _require_castable(updates, x)
    if not recording.is_tracing():
        return reference.scatter_along(
            np.asarray(x),
            np.asarray(index),
            np.asarray(updates),
            axis=along,
            combine=_combiner(combine),
        )
    operand = without_weakness(x)
    chosen = index_array(index)
    values = without_weakness(updates)

    def target(point: Subscripts) -> tuple[Subscripts, Expr]:
        loaded = wrapped(chosen, point, operand.extents[along])
        return (*point[:along], loaded, *point[along + 1 :]), TRUE

    form = _form(operand, values, chosen.extents, combine, target)
    options = {"axis": along, "combine": combine if isinstance(combine, str) else "custom"}
    meaning = _meaning(reference.scatter_along, combine)
    check = checked(chosen, operand, along)
    arguments = [operand, chosen, values]
    return record("scatter_along", meaning, arguments, options, operand.extents, check, *form)


def scatter(operand: Any, indices: Any, updates: Any, combine: Any = "replace", **dims: Any) -> Any:
    """StableHLO's scatter. Each update that lands out of range is skipped, on its own.

    Takes index_vector_dim, update_window_dims, inserted_window_dims,
    scatter_dims_to_operand_dims, input_batching_dims and scatter_indices_batching_dims.
    `combine` is as for `scatter_along`. Updates apply in row-major order.
    """
    extents, index_extents, update_extents = map(extents_of, (operand, indices, updates))
    require_integers(indices)
    _require_castable(updates, operand)
    numbers = parse(dims, SCATTER_NAMES, extents, index_extents)
    batch = numbers.batch_shape(index_extents)
    shown = f"The updates {shape_text(update_extents)}"
    rule(
        len(update_extents) == len(batch) + len(numbers.window),
        f"{shown} must have rank {len(batch) + len(numbers.window)}.",
        "They need the window axes, and each axis of the indices but index_vector_dim.",
    )
    others = tuple(n for axis, n in enumerate(update_extents) if axis not in numbers.window)
    rule(
        others == batch,
        f"{shown} have extents {shape_text(others)} outside the window, but the indices pick "
        f"{shape_text(batch)} index vectors.",
        "These must be equal: one window for each index vector.",
    )
    for axis, window_axis in zip(numbers.windowed_axes(len(extents)), numbers.window, strict=True):
        cause = (
            f"{shown} have a window wider than axis {axis} of the operand {shape_text(extents)}."
        )
        recording.require(
            extents[axis] - update_extents[window_axis], cause, "Use a smaller window."
        )
    if not recording.is_tracing():
        arrays = np.asarray(operand), np.asarray(indices), np.asarray(updates)
        return reference.scatter(*arrays, combine=_combiner(combine), **numbers.options)
    for axis in set(numbers.dropped) - set(numbers.starts):
        if extents[axis] != 0:
            recording.require(extents[axis] - 1, "")
    x = without_weakness(operand)
    starts = signed_indices(indices)
    values = without_weakness(updates)

    def without_overflow(start: Index, axis: int) -> Index:
        """Clamp a window's start to ±extent, so that adding an offset cannot overflow. An update
        that starts further out is skipped either way."""
        return start if axis in numbers.dropped else Clamp(start, -extents[axis], extents[axis])

    def target(point: Subscripts) -> tuple[Subscripts, Expr]:
        cell = numbers.operand_cell(point, starts, x.ndim, without_overflow)
        doubtful = [n for n in range(x.ndim) if n in numbers.starts or extents[n] == 0]
        return cell, typing.all_of([InRange(cell[n], ZERO, extents[n]) for n in doubtful])

    form = _form(x, values, update_extents, combine, target)
    options = {"combine": combine if isinstance(combine, str) else "custom"} | numbers.options
    meaning = _meaning(reference.scatter, combine)
    return record("scatter", meaning, [x, starts, values], options, extents, *form)
