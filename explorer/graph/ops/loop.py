"""`ex.loop`: the body is traced once, with a symbol for t, however many trips there are.

It is a Python for-loop with its carried arrays written out, and so needs no source to be read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from explorer import limits, reference
from explorer.core.index.arithmetic import (
    ZERO,
    Counter,
    Index,
    Progression,
    as_index,
    is_quasi_affine,
)
from explorer.core.names import counted
from explorer.core.signature import Tensor
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import as_array, tensor_of, without_weakness
from explorer.graph.elements import require_callable
from explorer.graph.integers import SymbolicInt
from explorer.graph.regions import RegionBuilder
from explorer.graph.shapes import extent_of, extents_of
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer
from explorer.structured.regions import Flow

Step = Callable[[Any, list[Any]], Sequence[Any]]
MOST_TRIPS: ContextVar[int] = ContextVar("most_trips", default=limits.ELEMENTS)


@contextmanager
def few_trips(most: int) -> Iterator[None]:
    """Within the block, cap each ex.loop with a literal trip count at `most` trips, traced or not.
    `check()` uses this to shrink a program."""
    token = MOST_TRIPS.set(most)
    try:
        yield
    finally:
        MOST_TRIPS.reset(token)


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
            "Write a Python loop, `for t in range(n)`, whose n may come from data.",
            n,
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
    return as_index(min(int(trips), MOST_TRIPS.get())) if trips.is_Integer else trips


def _type_of(value: Any) -> Tensor:
    array = tensor_of(value) if recording.is_tracing() else as_array(value, "the carried value")
    return Tensor("", extents_of(array), array.dtype.newbyteorder("="))


def _recorded(trips: Index, step: Step, starts: list[Any]) -> list[Tracer]:
    if recording.is_certain(-trips):
        return [without_weakness(x).copy() for x in starts]
    region = RegionBuilder(carries_writes=False)
    for start in (without_weakness(x).tensor for x in starts):
        region.starts[region.carried(start, None)] = start
    carried = list(region.starts)
    depth = sum(frame.flow.is_loop for frame in region.trace.frames)
    name = region.trace.counter_name(f"t{depth + 1}" if depth else "t")
    counter = Counter(name, Progression(ZERO, trips))
    with region.arm(Flow.FOR, counter, name=carried[0].name) as arm:
        returned = step(SymbolicInt(counter), list(map(Tracer, carried)))
        for x, y in zip(carried, returned, strict=True):
            arm.following[x.name] = tensor_of(y).tensor.name
    region.finish()
    return list(map(Tracer, carried))
