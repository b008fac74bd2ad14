"""`ex.loop`: the body is traced once, with a symbol for t, however many trips there are.

A Python loop, by contrast, leaves one copy of its body in the graph for every trip.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from explorer import limits, reference
from explorer.errors import ShapeError, UnsupportedError
from explorer.graph import recording
from explorer.graph.build import as_array, record, tensor_of, without_weakness
from explorer.graph.elements import require_callable
from explorer.graph.forms import fill
from explorer.graph.integers import SymbolicInt
from explorer.graph.ir import CARRY, Node
from explorer.graph.origins import current_origin
from explorer.graph.shapes import extent_of, extents_of
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer
from explorer.index.arithmetic import Counter, Index, is_quasi_affine
from explorer.names import counted
from explorer.signature import Tensor
from explorer.structured.repeat import Repeat

Step = Callable[[Any, list[Any]], Sequence[Any]]


def loop(n: Any, body: Callable[[Any, Any], Any], init: Any) -> Any:
    """Start from `init`, and replace it by body(t, carried) for each t in range(n).

    `init` is one array or a tuple of them, whose shapes and dtypes may not change. `n` is an
    integer, a symbolic extent, or an expression in the t of a loop further out.
    """
    trips, is_tuple = _trips(n), isinstance(init, tuple)
    require_callable(body, 2, "loop's body", "(t, carried)")

    def packed(values: list[Any]) -> Any:
        return getattr(init, "_make", tuple)(values) if is_tuple else values[0]

    def step(t: Any, carried: list[Any]) -> Sequence[Any]:
        types = list(map(_type_of, carried))
        returned = body(t, packed(carried))
        values = list(returned) if is_tuple and isinstance(returned, tuple | list) else [returned]
        if returned is None or len(values) != len(types) or isinstance(values[0], tuple):
            wanted = f"a tuple of {counted(len(types), 'array')}" if is_tuple else "one array"
            raise ShapeError(
                f"The loop's body must return {wanted}, as it was given.",
                "Return the next value of everything that is carried, changed or not.",
            )
        for position, (before, after) in enumerate(zip(types, map(_type_of, values), strict=True)):
            if before != after:
                which = f" {position}" if is_tuple else ""
                raise ShapeError(
                    f"The loop's body turns the carried array{which} from "
                    f"{before.type_text} into {after.type_text}.",
                    "Its shape and dtype may not change. Start from the final ones, or convert "
                    "the body's result with .astype(...).",
                )
        return values

    starts = list(init) if is_tuple else [init]
    if not starts or any(x is None or isinstance(x, tuple | dict) for x in starts):
        raise ShapeError(
            "A loop must carry one array, or a flat tuple of arrays.",
            "Write ex.loop(n, body, x) or ex.loop(n, body, (x, y)).",
        )
    if not recording.is_tracing():
        return packed(reference.loop(int(trips), step, [as_array(x, "init") for x in starts]))
    return packed(_recorded(trips, step, starts))


def _trips(n: Any) -> Index:
    if isinstance(n, Tracer):
        refuse(
            "The number of trips must be known from the shapes, not from an array's value.",
            "Bind it with functools.partial, or take it from a shape: ex.loop(x.shape[0], ...).",
        )
    try:
        trips = extent_of(n)
    except TypeError:
        raise ShapeError(
            f"{n!r} is not a number of trips.", "Write ex.loop(n, body, init), with n an integer."
        ) from None
    if not is_quasi_affine(trips) or (trips.is_Integer and trips > limits.ELEMENTS):
        refuse(
            f"A loop cannot take {n!r} trips.",
            f"Use at most {limits.ELEMENTS:.0e}, and nest two loops for a product of sizes.",
        )
    return trips


def _type_of(value: Any) -> Tensor:
    array = tensor_of(value) if recording.is_tracing() else as_array(value, "the carried value")
    return Tensor("", extents_of(array), array.dtype.newbyteorder("="))


def _carry(value: Any) -> Tracer:
    x, trace = without_weakness(value), recording.current()
    carried = record("loop", np.copy, [x], {}, x.extents, fill(x.extents, x.at))
    node = trace.nodes.pop()
    assert isinstance(node, Node)
    trace.nodes.append(replace(node, kind=CARRY))
    return carried


def _recorded(trips: Index, step: Step, starts: list[Any]) -> list[Tracer]:
    trace = recording.current()
    if recording.is_certain(-trips):
        return [without_weakness(x).copy() for x in starts]
    if len(trace.counters) == limits.NESTED_LOOPS:
        raise UnsupportedError(
            f"Loops may be nested {limits.NESTED_LOOPS} deep, and this is one more.",
            "Merge two of them, or write the innermost as an op over an axis.",
        )
    carried = [_carry(x).tensor for x in starts]
    origin = current_origin()
    counter = Counter(f"t{len(trace.counters) + 1}" if trace.counters else "t", trips)
    with trace.inside(counter) as nodes:
        returned = step(SymbolicInt(counter), list(map(Tracer, carried)))
        following = {
            x.name: tensor_of(y).tensor.name for x, y in zip(carried, returned, strict=True)
        }
    trace.nodes.append(Repeat(carried[0].name, counter, following, tuple(nodes), origin))
    return list(map(Tracer, carried))
