"""What a kept loop can run over: a range of counter values, and the item for each.

range(1, n, 2)               i in range(1, n, 2)        i
x                            i in range(len(x))         x[i]
enumerate(zip(x, y))         i in range(the shorter)    (i, (x[i], y[i]))
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, cast

import numpy as np

from explorer.core.index.arithmetic import ZERO, Index, Max, Progression, as_index
from explorer.core.index.simplify import simplify
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.build import holds_traced, tensor_of
from explorer.graph.dependence import require_not_an_argument
from explorer.graph.integers import SymbolicInt, public
from explorer.graph.ops.guards import fail_if
from explorer.graph.ops.held import held, whole_number
from explorer.graph.ops.slices import is_computed, least
from explorer.graph.shapes import extent_of
from explorer.graph.tracer import Tracer
from explorer.source.arrays import indexed


@dataclass(frozen=True)
class Items:
    values: Progression
    at: Callable[[Any], Any] = lambda value: value
    variable: str = ""
    """A name for the counter, to use in place of the for statement's own variable."""

    @property
    def length(self) -> Index:
        length = self.values.length
        return (
            length
            if recording.is_certain(length)
            else simplify(Max(length, ZERO), recording.current().ranges)
        )

    @property
    def is_literal(self) -> bool:
        return bool(self.values.start.is_Integer and self.values.stop.is_Integer)

    def nth(self, position: Any) -> Any:
        return self.at(public(self.values.start) + self.values.step * position)

    def __iter__(self) -> Iterator[Any]:
        return map(self.nth, range(len(self)))

    def __len__(self) -> int:
        return int(public(self.length))

    def __reversed__(self) -> Items:
        start, step = self.values.start, self.values.step
        last = start + step * (self.values.length - 1)
        return Items(Progression(last, start - (1 if step > 0 else -1), -step), self.at)


@dataclass(frozen=True)
class Product:
    """Every combination of one item from each factor, the last varying fastest."""

    factors: tuple[Items, ...]
    at: Callable[[tuple[Any, ...]], Any] = lambda combination: combination

    def __iter__(self) -> Iterator[Any]:
        return map(self.at, itertools.product(*self.factors))


def items_of(iterable: Any) -> Items | None:
    """The iterable as `Items`, or None if a kept loop cannot run over it, as with a list."""
    if isinstance(iterable, Items):
        return iterable
    if isinstance(iterable, range):
        ends = as_index(iterable.start), as_index(iterable.stop)
        return Items(Progression(*ends, iterable.step))
    is_array = isinstance(iterable, Tracer) or type(iterable) is np.ndarray
    if is_array and iterable.ndim and iterable.dtype.kind in "biufc":
        rows = Progression(ZERO, extent_of(iterable.shape[0]))
        return Items(rows, indexed(iterable).__getitem__)
    return None


def traced_range(*arguments: Any) -> Any:
    if not holds_traced(arguments) or not 1 <= len(arguments) <= 3:
        return range(*arguments)
    require_not_an_argument(*arguments)
    start, stop, step = (0, *arguments, 1) if len(arguments) == 1 else (*arguments, 1)[:3]
    if isinstance(step, Tracer | SymbolicInt):
        return _with_a_traced_step(*(_python_int(x) for x in (start, stop, step)))
    if step == 0:
        raise ShapeError("A range cannot have a step of zero.", "Leave the step out.")
    return Items(Progression(_end(start, "start"), _end(stop, "stop"), int(step)))


def _end(value: Any, name: str) -> Index:
    return held(whole_number(value), name) if is_computed(value) else extent_of(value)


def _python_int(value: Any) -> Any:
    return whole_number(value).item() if isinstance(value, Tracer) else value


def _with_a_traced_step(start: Any, stop: Any, step: Any) -> Items:
    """range(start, stop, step) for a traced step.

    The counter runs 0, 1, 2 and so on, because a subscript cannot step by an unknown amount.
    """
    fail_if(step == 0, "a step of zero", "A range cannot have a step of zero.", "Test it first.")
    trips = -((start - stop) // tensor_of(step))
    return Items(Progression(ZERO, held(trips, "trips")), lambda trip: start + trip * step)


def iterating(function: Any) -> Any:
    """Wrap enumerate, zip, np.ndindex and the like, so that a kept loop can run over the result.

    If an operand cannot be made into `Items`, the original function is called.
    """
    if function is np.ndindex:
        return lambda *shape: _cells(
            shape[0] if len(shape) == 1 and np.iterable(shape[0]) else shape
        )
    if function is np.ndenumerate:
        return lambda x: replace(_cells(x.shape), at=lambda cell: (cell, indexed(x)[cell]))

    def call(*arguments: Any, **options: Any) -> Any:
        count = len(arguments) if function in (zip, itertools.product) else 1
        inner = list(filter(lambda x: x is not None, map(items_of, arguments[:count])))
        if not inner or len(inner) < count:
            return function(*arguments, **options)
        return WRAPPERS[function](*inner, *arguments[count:], **options)

    return call if function in WRAPPERS else function


def _cells(shape: Iterable[Any]) -> Product:
    return _product(*(cast(Items, items_of(traced_range(extent))) for extent in shape))


def _product(*factors: Items, repeat: int = 1) -> Product:
    return Product(factors * repeat)


def _enumerated(items: Items, start: Any = 0) -> Items:
    return Items(Progression(ZERO, items.length), lambda n: (n + start, items.nth(n)))


def _zipped(*parts: Items, strict: bool = False) -> Items:
    lengths = [items.length for items in parts]
    for length in lengths[1:] if strict else ():
        for gap in (length - lengths[0], lengths[0] - length):
            recording.require(gap, "The arguments of zip differ in length.", "Leave out strict=.")
    shortest = Progression(ZERO, reduce(least, lengths))
    return Items(shortest, lambda n: tuple(items.nth(n) for items in parts))


WRAPPERS: dict[Any, Callable[..., Any]] = {
    itertools.product: _product,
    enumerate: _enumerated,
    zip: _zipped,
    reversed: Items.__reversed__,
}
