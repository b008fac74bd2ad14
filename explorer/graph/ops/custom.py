"""ex.Reducer and ex.reduce: a reduction of the learner's own, with its laws put to the test.

The learner's step and merge are each traced once, on variables. Every later use, in a nest or in
a routine's merge, puts other expressions in the place of those variables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer import reference
from explorer.core.index.arithmetic import loop_symbol
from explorer.core.scalar import reducers, typing
from explorer.core.scalar.expr import DType, Expr, Var, free_symbols, loads, replaced
from explorer.core.scalar.reducers import State
from explorer.core.scalar.typing import Number
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import record, without_weakness
from explorer.graph.elements import Element, call_with, operand_of, settled_dtypes
from explorer.graph.forms import RESULT, reduction
from explorer.graph.ops.reductions import Axes
from explorer.graph.shapes import axes_of, extents_of
from explorer.graph.symbolic import refuse
from explorer.reference.reducing import broken_law
from explorer.structured.ir import Write


@dataclass(frozen=True)
class Reducer:
    """A reduction whose state is one number, or a tuple of them.

    `step(state, x)` takes one more element. `merge(a, b)` joins the states of two runs of
    elements, a's first; they are never both empty. `finish(state)` gives the result, or a
    tuple of results. `commutative` says that the order of the elements does not matter.
    """

    identity: Any
    step: Callable[..., Any]
    merge: Callable[..., Any]
    finish: Callable[..., Any] | None = None
    commutative: bool = True

    def __post_init__(self) -> None:
        starts = _as_tuple(self.identity)
        if not starts or not all(isinstance(x, Number | np.generic) for x in starts):
            raise ShapeError(
                f"The identity is {self.identity!r}.", "It must be a number, or a tuple of numbers."
            )


@dataclass(frozen=True)
class OnTuples:
    """Wraps a Reducer so that its state is always a tuple, even if it is one number."""

    given: Reducer

    @property
    def start(self) -> tuple[Any, ...]:
        return _as_tuple(self.given.identity)

    def _packed(self, state: Sequence[Any]) -> Any:
        return tuple(state) if isinstance(self.given.identity, tuple | list) else state[0]

    def _unpacked(self, state: Any, what: str) -> tuple[Any, ...]:
        if len(_as_tuple(state)) != len(self.start):
            raise ShapeError(
                f"{what} returns {len(_as_tuple(state))} values, not {len(self.start)}.",
                "Return one for each slot of the state.",
            )
        return _as_tuple(state)

    def step(self, state: Sequence[Any], x: Any) -> tuple[Any, ...]:
        return self._unpacked(
            call_with(self.given.step, [self._packed(state), x], "step", "(state, x)"), "step"
        )

    def merge(self, a: Sequence[Any], b: Sequence[Any]) -> tuple[Any, ...]:
        merged = call_with(
            self.given.merge, [self._packed(a), self._packed(b)], "merge", "two states"
        )
        return self._unpacked(merged, "merge")

    def finish(self, state: Sequence[Any]) -> Any:
        packed = self._packed(state)
        if self.given.finish is None:
            return packed
        return call_with(self.given.finish, [packed], "finish", "the state")


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def reduce(x: Any, reducer: Reducer, axis: Any = None) -> Any:
    """Fold a reducer over some axes, in row-major order. Lowering it tests its laws."""
    if not isinstance(reducer, Reducer):
        raise ShapeError(
            f"{reducer!r} is not a reducer.", "Make one: ex.Reducer(identity, step, merge)."
        )
    folding = OnTuples(reducer)
    if not recording.is_tracing():
        along = tuple(sorted(axes_of(axis, len(extents_of(x)))))
        return reference.reduce(np.asarray(x), folding.start, folding.step, folding.finish, along)

    source = without_weakness(x)
    axes = Axes.of(source, axis, keepdims=False)
    traced = _traced(folding, source.dtype)
    state = _variables("state", traced.identity)
    finished = folding.finish([Element(variable) for variable in state])
    values = [typing.cast(v, typing.common_dtype(v)) for v in map(operand_of, _as_tuple(finished))]
    _require_self_contained(values, state)
    functions = folding.start, folding.step, folding.merge, folding.finish
    if law := broken_law(*functions, reducer.commutative, source.dtype):
        raise ShapeError(*law)

    def output(value: Expr) -> Any:
        def writes(final: State) -> list[Write]:
            return [Write(RESULT, axes.cell, *_applied([value], state, final))]

        nest = reduction(axes.loops, traced, axes.element, writes)
        return record("reduce", None, [source], axes.options, axes.shape, nest)

    results = tuple(map(output, values))
    return results if isinstance(finished, tuple | list) else results[0]


def _variables(name: str, like: Sequence[Expr]) -> State:
    return tuple(Var(loop_symbol(f"%{name}{n}"), x.dtype) for n, x in enumerate(like))


def _applied(bodies: Sequence[Expr], parameters: State, arguments: State) -> State:
    given = dict(zip(parameters, arguments, strict=True))
    return tuple(replaced(body, given) for body in bodies)


def _require_self_contained(bodies: Sequence[Expr], parameters: State) -> None:
    if loads(*bodies) or free_symbols(*bodies) - free_symbols(*parameters):
        refuse(
            "A reducer's functions use a traced value or a symbolic size from outside.",
            "Apply it before or after the reduction, or keep a count in the state.",
        )


def _traced(folding: OnTuples, dtype: DType) -> reducers.ScalarReducer:
    """Trace the learner's step and merge into a ScalarReducer. Later uses substitute into the
    traced expressions, and do not call the functions again."""
    element = Var(loop_symbol("%x"), dtype)
    starts = [operand_of(start) for start in folding.start]
    dtypes = settled_dtypes(starts, lambda state: folding.step(state, Element(element)))
    identity = tuple(map(typing.cast, starts, dtypes))
    a, b = _variables("a", identity), _variables("b", identity)

    def trees(values: Sequence[Any]) -> State:
        return tuple(map(typing.cast, map(operand_of, values), dtypes))

    stepped = trees(folding.step([Element(x) for x in a], Element(element)))
    merged = trees(folding.merge([Element(x) for x in a], [Element(x) for x in b]))
    _require_self_contained(stepped + merged, (*a, *b, element))
    return reducers.ScalarReducer(
        "custom",
        tuple(f"acc{n}" for n in range(len(a))) if len(a) > 1 else ("acc",),
        identity,
        lambda state, x, _: _applied(stepped, (*a, element), (*state, x)),
        lambda left, right: _applied(merged, a + b, left + right),
        commutes=bool(folding.given.commutative),
        rounds=any(slot.kind in "fc" for slot in dtypes),
    )
