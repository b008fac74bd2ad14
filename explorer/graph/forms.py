"""An op's form is the map-reduce that computes it.

Nearly every form is one of two kinds:

    fill        result[i, j] = element(i, j)
    reduction   acc = identity;  for k: acc = step(acc, element);  result[i] = finish(acc)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from explorer.core.index.arithmetic import Index, Shape, Subscripts, linearize, loop_symbol
from explorer.core.names import fresh
from explorer.core.scalar.expr import DType, Expr, IndexValue, Var
from explorer.core.scalar.reducers import MONOIDS, ScalarReducer, State, monoid
from explorer.core.signature import Requirement
from explorer.graph.origins import current_origin
from explorer.structured.ir import (
    Check,
    Combiner,
    Loop,
    Nest,
    Slot,
    Write,
    loops_over,
    symbols_of,
)

RESULT = "%result"
"""The placeholder name of a form's result, which `record` replaces with the real one."""


def fill(shape: Shape, element: Callable[[Subscripts], Expr]) -> Nest:
    """The map result[i, j, …] = element((i, j, …))."""
    loops = loops_over(shape)
    cell = symbols_of(loops)
    return Nest(RESULT, loops, (Write(RESULT, cell, element(cell)),))


def accumulator(dtype: DType, loops: Sequence[Loop], name: str = "acc") -> Var:
    return Var(loop_symbol(fresh(name, {loop.name for loop in loops})), dtype)


def reduction(
    loops: tuple[Loop, ...],
    reducer: ScalarReducer,
    element: Expr,
    finish: Callable[[State], Sequence[Write]],
    init: State | None = None,
) -> Nest:
    """Build the nest that folds `element` with the reducer over the loops that carry a state.
    `finish` turns the accumulators into the nest's writes."""
    inner = [loop for loop in loops if loop.carries]
    position = IndexValue(linearize(symbols_of(inner), tuple(loop.extent for loop in inner)))
    start = init or reducer.identity
    if not inner:
        is_monoid = init is None and reducer.name in MONOIDS
        once = (element,) if is_monoid else reducer.step(start, element, position)
        return Nest(RESULT, loops, tuple(finish(once)))
    state = tuple(
        accumulator(x.dtype, loops, name) for x, name in zip(start, reducer.slots, strict=True)
    )
    slots = tuple(map(Slot, state, start, reducer.step(state, element, position)))
    return Nest(RESULT, loops, tuple(finish(state)), slots, Combiner.of(reducer))


def fold(loops: tuple[Loop, ...], cell: Subscripts, name: str, element: Expr) -> Nest:
    """result[cell] = the sum (or max, or …) of the elements."""
    reducer = monoid(name, element.dtype)
    return reduction(loops, reducer, element, lambda state: [Write(RESULT, cell, state[0])])


def require_values(tensor: str, low: Index, high: Index, subject: str, reason: str) -> Check:
    """A check, to run before the form's nests, that all of a tensor's elements lie in low..high."""
    requirement = Requirement(low, high, subject, reason, current_origin())
    return Check(RESULT, tensor, requirement)
