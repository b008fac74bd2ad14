"""The loops of one map-reduce, in whatever order its schedule has put them.

The accumulator starts just outside the first loop that carries it, and the epilogue follows
that loop. It has a cell for each point of the output loops further in:

    order i, j, k                         order i, k, j
    for i:                                for i:
        for j:                                for j: acc[j] = 0
            acc = 0                           for k:
            for k: acc += ...                     for j: acc[j] += ...
            y[i, j] = acc                     for j: y[i, j] = acc[j]

A later run of reduction loops works on a smaller copy of its own, and hands it back. That is
all a register tile is. A scan's epilogue stays innermost, because it stores every step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby

from explorer.errors import Origin
from explorer.index.arithmetic import (
    ZERO,
    FloorDiv,
    Index,
    Max,
    Min,
    as_index,
    linear_terms,
    loop_symbol,
    product,
)
from explorer.index.notation import IndexNotation
from explorer.index.ranges import Ranges
from explorer.index.simplify import simplify
from explorer.loops.ir import (
    Alloc,
    Block,
    Buffer,
    For,
    If,
    Let,
    Nest,
    Statement,
    Store,
    map_expressions,
)
from explorer.names import fresh, listed
from explorer.scalar.expr import TRUE, Expr, InRange, Load, Var, at, loads, rewrite
from explorer.scalar.sharing import share
from explorer.scalar.simplify import simplified
from explorer.scalar.typing import all_of
from explorer.signature import Decision
from explorer.structured.ir import Loop, MapReduce, Mode, Role, ranges_inside
from explorer.structured.queries import is_scan


@dataclass(frozen=True)
class Scope:
    """What is known at a point in the nest, and the guards that have not been tested yet."""

    ranges: Ranges
    guards: tuple[InRange, ...]
    tails: tuple[InRange, ...] = ()
    """Guards of a peeled tail, which shorten a loop instead of being tested in it."""


Inside = Callable[[Scope], Block]


def _whole_vectors(loop: Statement) -> Iterator[Statement]:
    """A tail of 7 lanes is vectors of 4, 2 and 1, which the processor can load as they are."""
    if not isinstance(loop, For) or loop.mode is not Mode.VECTOR:
        yield loop
        return
    done = 0
    for lanes in (1 << n for n in reversed(range(int(loop.stop).bit_length()))):
        if done + lanes <= loop.stop:
            shifted = partial(at, replacements={loop.symbol: loop.symbol + done})
            mode = Mode.VECTOR if lanes > 1 else Mode.SERIAL
            yield replace(
                loop, stop=as_index(lanes), body=map_expressions(loop.body, shifted), mode=mode
            )
            done += lanes


class NestBuilder:
    def __init__(
        self,
        op: MapReduce,
        buffers: dict[str, Buffer],
        decisions: dict[Decision, None],
        outer_names: set[str],
    ) -> None:
        self.op = op
        self.buffers = buffers
        self.decisions = decisions
        self.local_names = outer_names | {loop.name for loop in op.loops}
        self.loops = sorted(op.loops, key=lambda loop: loop.mode is Mode.VECTOR)
        self.is_scan = is_scan(op)

    def note(self, text: str) -> None:
        self.decisions[Decision(self.op.name, True, text)] = None

    def nest(self, outside: Ranges) -> Nest:
        op, scope = self.op, Scope(outside, self.op.guards)
        if not op.slots:
            cell = "update" if op.is_update else "cell"
            self.note(f"{op.name} needs no accumulator: it stores once for each {cell}.")
        body = self.guarded(scope, lambda inside: self.from_loop(0, [], inside))
        return Nest(op.name, op.all_origins, body)

    def from_loop(self, depth: int, accumulators: list[Load], scope: Scope) -> Block:
        """The loops from this depth in. A run of reduction loops brings its accumulators."""
        op, rest = self.op, self.loops[depth:]
        if not rest:
            steps = self.assign(
                accumulators, [s.step for s in op.slots], accumulators, op.step_origins
            )
            return steps + (self.epilogue(accumulators) if self.is_scan or not op.slots else ())
        if not rest[0].carries or (depth and self.loops[depth - 1].carries):
            return self.loop(
                rest[0], scope, lambda inside: self.produce(depth, accumulators, inside)
            )

        spanned = [loop for loop in rest if not loop.carries]
        own = [self.accumulator(slot.variable, spanned) for slot in op.slots]
        if accumulators:
            start = self.assign(own, list(accumulators), [], op.step_origins)
            finish = self.assign(accumulators, list(own), [], op.step_origins)
        else:
            start = self.assign(own, [slot.init for slot in op.slots], own, op.step_origins)
            finish = () if self.is_scan else self.epilogue(own)
            trips = IndexNotation().index(product(loop.extent for loop in rest if loop.carries))
            stores = "after every step" if self.is_scan else "when that loop ends"
            self.note(
                f"{op.name} starts {listed([cell.tensor for cell in own])} "
                f"just outside loop {rest[0].name}, "
                f"updates it {'up to ' * bool(op.guards)}{trips} times, and stores {stores}."
            )
        allocs = [Alloc(cell.tensor) for cell in own]
        every_cell = replace(scope, guards=())  # A spare cell does no harm, and needs no test.
        is_plain = not spanned and len(start) == len(own)
        opening = (
            chain(*zip(allocs, start, strict=True))
            if is_plain
            else (*allocs, *self.for_each(spanned, every_cell, start))
        )
        return (
            *opening,
            *self.loop(rest[0], scope, lambda inside: self.produce(depth, own, inside)),
            *self.for_each(spanned, scope, finish),
        )

    def produce(self, depth: int, accumulators: list[Load], scope: Scope) -> Block:
        """The body of one loop: whatever is computed at it, then the loops inside."""
        block: Block = ()
        for producer in self.loops[depth].producers:
            builder = NestBuilder(producer, self.buffers, self.decisions, self.local_names)
            block += (
                *(Alloc(name) for name in producer.outputs),
                builder.nest(scope.ranges),
            )
        return block + self.from_loop(depth + 1, accumulators, scope)

    def for_each(self, loops: Sequence[Loop], scope: Scope, body: Block) -> Block:
        if not loops or not body:
            return body
        return self.loop(loops[0], scope, lambda inside: self.for_each(loops[1:], inside, body))

    def loop(self, loop: Loop, scope: Scope, inside: Inside) -> Block:
        stop = loop.extent
        for tail in scope.tails:
            rest = tail.index - loop.symbol
            if not rest.has(loop.symbol) and self.is_known(rest, scope):
                stop = simplify(Min(stop, tail.high - rest), scope.ranges)
                scope = replace(scope, guards=tuple(g for g in scope.guards if g is not tail))
        peeled = self.whole_blocks(loop, scope) if loop.peeled else None
        if peeled is None:
            block = self.span(loop, ZERO, stop, scope, inside)
            return block if stop == loop.extent else tuple(chain(*map(_whole_vectors, block)))
        guard, whole = peeled
        whole = simplify(Min(whole, stop), scope.ranges)
        untested = replace(scope, guards=tuple(g for g in scope.guards if g is not guard))
        last = replace(scope, tails=(*scope.tails, guard))
        return self.span(loop, ZERO, whole, untested, inside) + self.span(
            loop, whole, stop, last, inside
        )

    def whole_blocks(self, loop: Loop, scope: Scope) -> tuple[InRange, Index] | None:
        """A guard on this loop, and for how many of its iterations that guard cannot fail."""
        further_in = [x for x in self.loops if x is not loop and x.symbol not in scope.ranges.spans]
        for guard in reversed(scope.guards):
            step = linear_terms(guard.index)[0].get(loop.symbol, 0)
            rest = guard.index - step * loop.symbol
            if step > 0 and guard.low is None and not rest.has(loop.symbol):
                furthest = ranges_inside(further_in, Ranges()).bounds(rest)[1]
                return guard, Max(FloorDiv(guard.high - furthest + step - 1, step), ZERO)
        return None

    def is_known(self, index: Index, scope: Scope) -> bool:
        return not any(
            index.has(x.symbol) for x in self.loops if x.symbol not in scope.ranges.spans
        )

    def span(self, loop: Loop, start: Index, stop: Index, scope: Scope, inside: Inside) -> Block:
        if loop.peeled and start == stop:
            return ()
        inner = replace(scope, ranges=scope.ranges.within(loop.symbol, stop, start))
        combiner = (
            f": {self.op.combiner.name}"
            if self.op.combiner and loop.role is not Role.OUTPUT
            else ""
        )
        is_fixed = loop.mode is Mode.PARALLEL or (start.is_Integer and stop.is_Integer)
        mode = loop.mode if is_fixed else Mode.SERIAL
        return (
            For(
                loop.symbol,
                start,
                stop,
                self.guarded(inner, inside),
                f"{loop.role}{combiner}",
                mode,
            ),
        )

    def guarded(self, scope: Scope, inside: Inside) -> Block:
        """Test each guard as soon as all of its loops have begun."""
        due = [guard for guard in scope.guards if self.is_known(guard.index, scope)]
        condition = all_of([simplified(guard, scope.ranges) for guard in due])
        body = inside(replace(scope, guards=tuple(g for g in scope.guards if g not in due)))
        return body if condition is TRUE else (If(condition, body),)

    def accumulator(self, variable: Var, spanned: Sequence[Loop]) -> Load:
        name = fresh(variable.symbol.name, self.buffers)
        shape = tuple(loop.extent for loop in spanned)
        self.buffers[name] = Buffer(name, shape, variable.dtype, "accumulator")
        return self.buffers[name][tuple(loop.symbol for loop in spanned)]

    def epilogue(self, accumulators: list[Load]) -> Block:
        block: Block = ()
        for when, run in groupby(self.op.writes, key=lambda write: write.when):
            cells, values = zip(*((write.cell, write.value) for write in run), strict=True)
            stores = self.assign(list(cells), list(values), accumulators, self.op.origins)
            block += stores if when is TRUE else (If(when, stores),)
        return block

    def new_name(self, wanted: str) -> str:
        self.local_names.add(name := fresh(wanted, self.local_names))
        return name

    def assign(
        self,
        cells: list[Load],
        values: list[Expr],
        accumulators: list[Load],
        origins: tuple[Origin, ...],
    ) -> Block:
        """Store the values in the cells, all at once."""
        variables = (slot.variable for slot in self.op.slots)
        current: dict[Expr, Expr] = dict(zip(variables, accumulators, strict=False))

        def in_memory(value: Expr) -> Expr:
            return rewrite(value, lambda node: current.get(node, node))

        shared, values = share(values, self.new_name)
        definitions = [(variable, in_memory(value)) for variable, value in shared]
        values = list(map(in_memory, values))
        for n, (cell, value) in enumerate(zip(cells, values, strict=True)):
            if any(earlier in loads(value) for earlier in cells[:n]):  # It needs their old values.
                values[n] = waiting = Var(
                    loop_symbol(self.new_name(f"next_{cell.tensor}")), cell.dtype
                )
                definitions.append((waiting, value))
        lets = [Let(variable, value, origins) for variable, value in definitions]
        return (*lets, *(Store(c, value, origins) for c, value in zip(cells, values, strict=True)))
