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

from explorer.core.index.arithmetic import (
    ONE,
    ZERO,
    Counter,
    Progression,
    as_index,
)
from explorer.core.index.notation import IndexNotation
from explorer.core.index.pairs import Iteration, Pairs
from explorer.core.index.ranges import Ranges
from explorer.core.index.sets import Point, Set, constraints, describe_point
from explorer.memory.homes import Homes
from explorer.memory.liveness import Access, Life, Timeline
from explorer.structured.ir import Bind, Loop, symbols_of, tensors_written
from explorer.structured.regions import Flow, Scope, ranges_in_scope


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
    """Each case of a write overwriting a cell of one of the values before that cell is read.

    The writes and the values must all be in one buffer.
    """
    outside = timeline.program.signature.ranges
    when = attrgetter("time")
    writes = sorted(writes, key=when)
    for life in (life for value in values for life in timeline.lives[value]):
        # Only a write of another value, made while this one is alive, can harm it.
        first = bisect_left(writes, life.born, key=when)
        last = bisect_right(writes, life.last, key=when)
        for write in writes[first:last]:
            if write.value == life.value or is_idle(write):
                continue
            for read in life.reads:
                is_pending = write.time <= timeline.needed_until(life, read)
                if is_pending and (hazard := _hazard(write, read, life, homes, outside)):
                    yield hazard


class Side(Iteration):
    """An iteration of one access's own loops, and of the sequential loops around it."""

    def __init__(self, loops: Sequence[Loop], scope: Scope, reloaded: Collection[str] = ()) -> None:
        held = (x.symbol for region in scope for x in region.body if isinstance(x, Bind))
        values = {t: t.range for t in (*(region.counter for region in scope), *held)}
        values |= {x.symbol: Progression(ZERO, x.extent) for x in loops}
        super().__init__(values, reloaded)
        self.domain = self.of(fact for symbol, own in values.items() for fact in own.facts(symbol))
        self.unseen = {region.counter for region in scope if region.flow is not Flow.FOR}

    def part_of(self, point: Point) -> Point:
        """This iteration's part of a point, less the hidden counters of ifs and while-loops."""
        return {x: n for x, n in super().part_of(point).items() if x not in self.unseen}


def _common(a: Scope, b: Scope) -> Scope:
    """The regions that two scopes have in common, outermost first."""
    return tuple(x for x, _ in takewhile(lambda pair: pair[0] is pair[1], zip(a, b, strict=False)))


def _hazard(
    write: Access, read: Access, life: Life, homes: Homes, outside: Ranges
) -> Hazard | None:
    """The first pair of iterations in which this write hits a cell before this read of it."""
    # Both are on the trip that made the value. In loops further in, they may be on any two.
    around = _common(write.scope, read.scope)
    depth = len(_common(around, life.scope))
    further_in = (*write.scope[depth:], *read.scope[depth:])
    reloaded = {name for loop in further_in for name in tensors_written(loop)}
    writer = Side(write.loops, write.scope[depth:])
    reader = Side(read.loops, read.scope[depth:], reloaded)

    # Where: the cell of the shared buffer that each one touches.
    cell = homes[write.value].at(write.subscripts)
    wanted = homes[read.value].at(read.subscripts)

    # When: by trip, then by place in the program, then by iteration if both are in one nest.
    # If that nest's reads have no set order, the write may come first.
    trips = [loop.counter * sympy.sign(loop.counter.range.step) for loop in around[depth:]]
    in_step = read.is_ordered and read.nest is write.nest
    write_turn = symbols_of(write.loops) if in_step else (ZERO,)
    read_turn = symbols_of(write.loops) if in_step else (ONE,)
    # Of two arms of a branch only one runs, so there the write counts only from an earlier trip.
    arms = write.scope[len(around) : len(around) + 1] + read.scope[len(around) : len(around) + 1]
    is_other_arm = len(arms) == 2 and arms[0].excludes(arms[1])
    place = read.time + 1 if is_other_arm else write.time
    write_time = [*trips, as_index(place), *write_turn]
    read_time = [*trips, as_index(read.time), *read_turn]

    known = [*constraints(outside), *writer.domain, *reader.domain]
    for side, scope in ((writer, write.scope), (reader, read.scope)):
        known += side.of(ranges_in_scope(scope, Ranges()).facts)
    update = Side(read.spared.loops if read.spared else (), ())
    replaced = reader.of(update.of(read.spared.writes[0].subscripts)) if read.spared else []
    mentioned = [*known, *writer.of(cell), *reader.of([*wanted, *update.domain]), *replaced]
    space = Pairs(writer, reader, [update], mentioned)
    pairs: Set = space.nonnegative(*known, *replaced) & space.agree(cell, wanted)
    pairs &= space.in_order(write_time, read_time)
    if read.spared:  # A cell that an update is about to replace is not really needed.
        hit = space.nonnegative(*reader.of(update.domain))
        hit &= space.equal(replaced, reader.of(symbols_of(read.loops)))
        pairs -= space.for_some(hit, update.symbols)
        pairs &= space.equal(update.symbols, [ZERO] * len(update.symbols))
    if (found := space.witness(pairs, cell)) is None:
        return None
    text = IndexNotation().element(homes[write.value].buffer.name, found.cell)
    sizes = dict(sorted(found.sizes.items(), key=lambda pair: isinstance(pair[0], Counter)))
    return Hazard(write, read, found.first, found.second, text, sizes)
