"""The one question behind every in-place decision, put to isl.

Two values share a buffer. Does a write of one land on a cell of the other, after that cell was
made and before it is read? With x donated:

    x[i] = x[i + 1] * 2         cell 1 is read at i = 0, and only then written        safe
    x[i] = x[i] + x[3 - i]      cell 0 is written at i = 0, and read at i = 3         a hazard

Futhark refuses any read of the destination. Asking which cells, and when, allows many of them.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import attrgetter

import sympy

from explorer.index.arithmetic import (
    ONE,
    ZERO,
    Counter,
    Index,
    Loaded,
    Size,
    Subscripts,
    Symbol,
    as_index,
    map_loaded,
    substitute,
)
from explorer.index.notation import IndexNotation
from explorer.index.ranges import Ranges
from explorer.index.sets import Point, Set, Space, constraints, describe_point
from explorer.index.simplify import simplify
from explorer.memory.homes import Homes
from explorer.memory.liveness import Access, Life, Timeline
from explorer.structured.ir import Loop, symbols_of, tensors_written
from explorer.structured.repeat import Scope


@dataclass(frozen=True)
class Hazard:
    write: Access
    read: Access
    written_at: Point
    read_at: Point
    cell: str
    sizes: Point

    def __str__(self) -> str:
        def when(access: Access, point: Point) -> str:
            return f" at {describe_point(point)}" if point and access.nest else ""

        given = f", when {describe_point(self.sizes)[1:-1]}" if self.sizes else ""
        write = f"{self.write.actor} would overwrite {self.cell}"
        is_own = self.read.nest is self.write.nest
        if is_own and not self.read.is_ordered:
            return (
                f"{write}, which it also reads; a nest that is sparse, has several results or "
                "takes an index from that cell may not read first"
            )
        reader = "it" if is_own else self.read.actor
        return (
            f"{write}{when(self.write, self.written_at)} before {reader} "
            f"reads the old value{when(self.read, self.read_at)}{given}"
        )


def hazards(
    timeline: Timeline,
    homes: Homes,
    writes: Sequence[Access],
    values: Collection[str],
    is_idle: Callable[[Access], bool],
) -> Iterator[Hazard]:
    """Where these writes destroy one of these values, all being in one buffer."""
    outside, when = timeline.program.signature.ranges, attrgetter("time")
    writes = sorted(writes, key=when)
    for life in (life for value in values for life in timeline.lives[value]):
        first, last = (
            bisect_left(writes, life.born, key=when),
            bisect_right(writes, life.last, key=when),
        )
        for write in (x for x in writes[first:last] if x.value != life.value and not is_idle(x)):
            for read in (x for x in life.reads if write.time <= timeline.needed_until(life, x)):
                yield from filter(None, [_hazard(write, read, life, homes, outside)])


class Side:
    """One of the two accesses, in variables of its own."""

    def __init__(self, loops: Sequence[Loop], scope: Scope, reloaded: Collection[str] = ()) -> None:
        self.reloaded = reloaded
        extents = {x.counter: x.counter.trips for x in scope} | {x.symbol: x.extent for x in loops}
        self.names = {symbol: sympy.Dummy(symbol.name, integer=True) for symbol in extents}
        self.symbols = list(self.names.values())
        self.domain = self.of([gap for s, n in extents.items() for gap in (s, n - 1 - s)])

    def of(self, indices: Sequence[Index]) -> list[Index]:
        def load(tensor: str, cell: Subscripts) -> Index:
            return Loaded.of(tensor + "\0" * (tensor in self.reloaded), cell)

        return [map_loaded(substitute(index, self.names), load) for index in indices]

    def part_of(self, point: Point) -> Point:
        return {symbol: point[own] for symbol, own in self.names.items()}


def _common(a: Scope, b: Scope) -> Scope:
    return tuple(x for x, _ in takewhile(lambda pair: pair[0] is pair[1], zip(a, b, strict=False)))


def _hazard(
    write: Access, read: Access, life: Life, homes: Homes, outside: Ranges
) -> Hazard | None:
    # Both are on the trip that made the value. In loops further in, they may be on any two.
    around = _common(write.scope, read.scope)
    depth = len(_common(around, life.scope))
    reloaded = {x for y in (*write.scope[depth:], *read.scope[depth:]) for x in tensors_written(y)}
    a, b = Side(write.loops, write.scope[depth:]), Side(read.loops, read.scope[depth:], reloaded)
    cell = homes[write.value].at(write.subscripts)
    written, wanted = a.of(cell), b.of(homes[read.value].at(read.subscripts))

    trips: list[Symbol] = [loop.counter for loop in around[depth:]]
    in_step = read.is_ordered and read.nest is write.nest
    turns = [symbols_of(write.loops)] * 2 if in_step else [(ZERO,), (ONE,)]
    earlier, later = (
        side.of([*trips, as_index(access.time), *turn])
        for side, access, turn in zip((a, b), (write, read), turns, strict=True)
    )

    known = [*constraints(outside), *a.domain, *b.domain]
    update = Side(read.spared.loops if read.spared else (), ())
    replaced = b.of(update.of(read.spared.writes[0].subscripts)) if read.spared else []
    mentioned = [*known, *written, *wanted, *b.of(update.domain), *replaced]
    space = Space([*a.symbols, *b.symbols, *update.symbols], mentioned)
    pairs: Set = space.nonnegative(*known, *replaced) & space.equal(written, wanted)
    pairs &= space.precedes(earlier, later)
    if read.spared:
        hit = space.nonnegative(*b.of(update.domain))
        hit &= space.equal(replaced, b.of(symbols_of(read.loops)))
        pairs -= space.for_some(hit, update.symbols)
        pairs &= space.equal(update.symbols, [ZERO] * len(update.symbols))
    if (point := space.smallest(pairs)) is None:
        return None

    sizes = {s: n for s, n in point.items() if isinstance(s, Size)}
    written_at = a.part_of(point)
    where = [simplify(substitute(s, sizes | written_at), Ranges()) for s in cell]
    text = IndexNotation().element(homes[write.value].buffer.name, where)
    ordered = dict(sorted(sizes.items(), key=lambda pair: isinstance(pair[0], Counter)))
    return Hazard(write, read, written_at, b.part_of(point), text, ordered)
