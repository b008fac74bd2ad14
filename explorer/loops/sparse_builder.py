"""Loops that walk compressed levels together: one loop for each point of the merge lattice.

    a + b        while a and b both have entries:
                     j = min(a_crd[a_p], b_crd[b_p])
                     if both are at j: ...  else if a is: ...  else if b is: ...
                     advance whichever is at j
                 for the rest of a: ...
                 for the rest of b: ...

In each branch the absent operands are zero, and the statement is simplified to suit. Once every
read has found its position, what is left is a dense nest, and is built as one.

A processor cannot predict which operand comes next. So a branchless merge computes every case,
which is safe because each cursor is on an entry, and picks one:

    cases[1] = a;  cases[2] = b;  cases[3] = a + b
    store cases[a_here + 2*b_here];  a_p += a_here;  b_p += b_here

The reduction chain. An innermost for-loop keeps the cell that it reduces into in a scalar, and
hands that on to the next for-loop. A while-loop updates memory. So the scalar must be stored
before any while-loop, or that loop's updates are lost when it finally is. If the loops inside
it are all unrolled or vector output loops, the chain holds a cell for each of their points: a
register tile.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

from explorer import limits
from explorer.errors import UnsupportedError
from explorer.index.arithmetic import (
    ZERO,
    Index,
    Loaded,
    Min,
    Shape,
    Symbol,
    as_index,
    ceil_div,
    loop_symbol,
)
from explorer.loops.ir import Alloc, Block, Buffer, For, If, Let, Store, While, map_expressions
from explorer.loops.nest_builder import NestBuilder, Scope
from explorer.loops.prefetching import prefetches
from explorer.loops.stored import SparseInput
from explorer.names import fresh
from explorer.scalar.expr import (
    INT64,
    TRUE,
    Expr,
    IndexValue,
    InRange,
    Load,
    Var,
    at,
    const,
    rewrite,
    unnamed,
)
from explorer.scalar.notation import Notation
from explorer.scalar.typing import all_of, apply, cast
from explorer.scalar.zeros import is_zero, without
from explorer.signature import Tensor
from explorer.sparsity.lattice import NONE, Lattice, Point, points
from explorer.structured.ir import Loop, MapReduce, Mode, Role
from explorer.structured.queries import reducer_of


@dataclass
class Walk:
    """What all the branches of one sparse nest share."""

    tensors: Mapping[str, Tensor]
    inputs: Mapping[str, SparseInput]
    labels: Mapping[Load, str]
    skips_zero: bool
    """Whether a cell that is never stored to ends up as zero."""
    leaves_chain_open: bool
    lattices: dict[str, Lattice] = field(default_factory=dict)
    chains: int = 0
    branches: int = 0


@dataclass(frozen=True)
class Cursor:
    """One operand's walk along one level."""

    label: str
    crd: Tensor
    start: Index
    stop: Index
    end: Index
    """How many positions the whole level has."""

    def coordinate(self, position: Index) -> Index:
        return Loaded.of(self.crd.name, [position])


def _index_let(symbol: Symbol, index: Index) -> Let:
    return Let(Var(symbol, INT64), IndexValue(index))


def _test(comparison: str, a: Index, b: Index) -> Expr:
    return apply(comparison, IndexValue(a), IndexValue(b))


class SparseBuilder(NestBuilder):
    walk: Walk
    found: Mapping[Load, tuple[int, Index]]
    """For each sparse read: how many of its levels are behind it, and the position reached."""

    def changed(self, op: MapReduce, found: Mapping[Load, tuple[int, Index]]) -> Self:
        branch = copy(self)
        branch.op, branch.found = (
            op,
            {read: place for read, place in found.items() if read in op.reads},
        )
        branch.local_names = set(self.local_names)
        return branch

    def located(self, read: Load) -> tuple[int, Index]:
        """Go down through the dense levels, which need no search, to the next compressed one."""
        (level, position), tensor = self.found[read], self.walk.tensors[read.tensor]
        assert tensor.format
        while level < len(tensor.shape) and level not in tensor.format.compressed:
            axis = tensor.format.order[level]
            level, position = level + 1, position * tensor.shape[axis] + read.subscripts[axis]
        return level, position

    def cursors(self, loop: Loop) -> dict[Load, Cursor]:
        cursors = {}
        for read in self.found:
            (level, parent), stored = self.located(read), self.walk.inputs[read.tensor]
            format = self.walk.tensors[read.tensor].format
            if (
                format
                and level in stored.pos
                and read.subscripts[format.order[level]] == loop.symbol
            ):
                start, stop = (Loaded.of(stored.pos[level].name, [parent + n]) for n in (0, 1))
                end = stored.positions(self.walk.tensors[read.tensor], level)
                cursors[read] = Cursor(self.walk.labels[read], stored.crd[level], start, stop, end)
        return cursors

    def as_dense(self) -> MapReduce | None:
        """The op in terms of the stored values, once every read has found its position."""
        places = {read: self.located(read) for read in self.found}
        if any(level < len(read.subscripts) for read, (level, _) in places.items()):
            return None
        values = {r: self.walk.inputs[r.tensor].values[(p,)] for r, (_, p) in places.items()}
        return self.op.with_reads(lambda read: values.get(read, read))

    def from_loop(self, depth: int, accumulators: list[Load], scope: Scope) -> Block:
        if op := self.as_dense():
            return super(SparseBuilder, self.changed(op, {})).from_loop(depth, accumulators, scope)
        loop = self.loops[depth]
        if cursors := self.cursors(loop):
            return Merge(self, depth, scope, cursors).loops()
        return self.loop(loop, scope, lambda inside: self.produce(depth, [], inside))

    def without(self, absent: set[Load]) -> MapReduce:
        totals = [write.cell for write in self.op.writes]
        return self.op.mapped(lambda expr: without(expr, absent, totals))

    def does_nothing(self, op: MapReduce) -> bool:
        return all(
            unnamed(write.value) is write.cell or (self.walk.skips_zero and is_zero(write.value))
            for write in op.writes
        )

    def scalar(self, wanted: str, like: Expr, shape: Shape = ()) -> Buffer:
        name = fresh(wanted, self.buffers)
        self.buffers[name] = Buffer(name, shape, like.dtype, "accumulator")
        return self.buffers[name]

    def may_chain(self) -> bool:
        return True


class Merge:
    """The loops for one index, over the operands that are compressed along it."""

    def __init__(
        self, nest: SparseBuilder, depth: int, scope: Scope, cursors: dict[Load, Cursor]
    ) -> None:
        self.nest, self.depth, self.cursors = nest, depth, cursors
        self.loop = loop = nest.loops[depth]
        self.scope = replace(scope, ranges=scope.ranges.within(loop.symbol, loop.extent))
        roots = [write.value for write in nest.op.writes]
        self.points = points(roots, list(cursors), lambda p: not nest.does_nothing(self.op_at(p)))
        self.has_counter = NONE in self.points
        self.opening: Block = ()
        self.places: dict[Load | None, Load] = {}
        """Where each walk has got to, if it outlasts one loop. None is the dense counter."""

    def op_at(self, point: Point) -> MapReduce:
        return self.nest.without(set(self.cursors) - point)

    def operands(self, point: Point) -> list[Load]:
        return [read for read in self.cursors if read in point]

    def labels(self, point: Point) -> tuple[str, ...]:
        return tuple(self.cursors[read].label for read in self.operands(point))

    def is_while(self, point: Point) -> bool:
        return len(point) + self.has_counter > 1

    def loops(self) -> Block:
        self.record()
        if any(map(self.is_while, self.points)):
            for read in self.operands(frozenset().union(*self.points)):
                self.start(read, f"{self.cursors[read].label}_p", self.cursors[read].start)
            if self.has_counter:
                self.start(None, f"next_{self.loop.name}", ZERO)
        nest = self.nest
        tile = nest.loops[self.depth + 1 :]
        fits = all(x.role is Role.OUTPUT and x.mode in (Mode.UNROLLED, Mode.VECTOR) for x in tile)
        has_chain = fits and self.loop.role is Role.UPDATE and nest.may_chain()
        chain = Chain(nest, 1 if tile else self.loop.lanes, tile, self.scope) if has_chain else None
        block = self.opening
        for point in self.points:
            if self.is_while(point):
                block += chain.close() if chain and not nest.walk.leaves_chain_open else ()
                block += (self.while_loop(point),)
            else:
                block += chain.open() if chain else ()
                block += self.for_loop(point, chain)
        return block + (chain.close() if chain else ())

    def record(self) -> None:
        notation = Notation()
        writes = (self.op_at(point).writes for point in self.points)
        texts = tuple(
            "; ".join(notation.assignment(w.cell, w.value) for w in each) for each in writes
        )
        lattice = Lattice(
            self.nest.op.name, self.loop.name, tuple(map(self.labels, self.points)), texts
        )
        known = self.nest.walk.lattices  # An inner loop has one for each branch: keep the fullest.
        known[lattice.loop] = max(
            known.get(lattice.loop, lattice), lattice, key=lambda x: len(x.points)
        )

    def start(self, read: Load | None, name: str, first: Index) -> None:
        self.places[read] = place = self.nest.scalar(name, const(0, INT64))[()]
        self.opening += (Alloc(place.tensor), Store(place, IndexValue(first)))

    def position(self, read: Load | None) -> Index:
        if read in self.places:
            return Loaded.of(self.places[read].tensor, [])
        return ZERO if read is None else self.cursors[read].start

    def inside(self, op: MapReduce, point: Point, positions: Mapping[Load, Index]) -> SparseBuilder:
        """A builder for what follows once these operands are a level further down."""
        reached = {read: (self.nest.located(read)[0] + 1, positions[read]) for read in point}
        return self.nest.changed(op, {**self.nest.found, **reached})

    def body(self, inner: SparseBuilder) -> Block:
        return inner.guarded(self.scope, lambda inside: inner.produce(self.depth, [], inside))

    def branch(
        self,
        point: Point,
        positions: Mapping[Load, Index],
        change: Callable[[MapReduce], MapReduce] = lambda op: op,
    ) -> Block:
        nest = self.nest
        nest.walk.branches += 1
        if nest.walk.branches > limits.SPARSE_BRANCHES:
            raise UnsupportedError(
                f"{nest.op.name} needs over {limits.SPARSE_BRANCHES:,} branches, the limit.",
                "Use fewer sparse operands, or fewer compressed levels.",
                nest.op.origin,
            )
        return self.body(self.inside(change(self.op_at(point)), point, positions))

    def branches(self, here: Mapping[Load, Index], matches: Mapping[Load, Expr]) -> Block:
        block: Block = ()
        for case in reversed([point for point in self.points if point <= set(here)]):
            taken, tests = self.branch(case, here), [matches[r] for r in self.operands(case)]
            block = (If(all_of(tests), taken, block),) if case else taken
        return block

    def picked(self, here: Mapping[Load, Index], flags: Mapping[Load, Symbol]) -> Block:
        """Every case, then a store of the right one. Empty unless each case is just one store."""
        nest, cases = self.nest, [point for point in self.points if point <= set(here)]
        (write, *others), count = nest.op.writes, 2 ** len(here)
        is_one_store = not (others or nest.op.slots or self.loop.producers) and write.when is TRUE
        is_complete = len(cases) == count - (not self.has_counter)
        if not (is_one_store and is_complete and self.loop is nest.loops[-1]):
            return ()
        bits = {read: 2**n for n, read in enumerate(here)}
        table = nest.scalar("cases", write.value, (as_index(count),))
        block: Block = (Alloc(table.name),)
        for case in cases:
            op = self.inside(self.op_at(case), case, here).as_dense()
            assert op
            cell = table[(as_index(sum(bits[read] for read in case)),)]
            block += nest.assign([cell], [op.writes[0].value], [], op.origins)
        chosen = replace(write, value=table[(sum(bits[r] * flags[r] for r in here),)])
        return block + self.body(nest.changed(replace(nest.op, writes=(chosen,)), {}))

    def while_loop(self, point: Point) -> While:
        here = {read: self.position(read) for read in self.operands(point)}
        names = {
            read: loop_symbol(self.nest.new_name(f"{self.cursors[read].label}_{self.loop.name}"))
            for read in here
        }
        body: Block = tuple(_index_let(names[r], self.cursors[r].coordinate(here[r])) for r in here)
        index = self.loop.symbol
        body += (
            _index_let(
                index, self.position(None) if self.has_counter else reduce(Min, names.values())
            ),
        )
        matches = {read: _test("equal", names[read], index) for read in here}
        if self.loop.branchless and not self.has_counter:  # These need not wait for the minimum.
            least = {r: reduce(Min, (names[x] for x in here if x is not r)) for r in here}
            matches = {read: _test("less_equal", names[read], least[read]) for read in here}
        flags = {
            read: loop_symbol(self.nest.new_name(f"{self.cursors[read].label}_here"))
            for read in (here if self.loop.branchless else ())
        }
        body += tuple(Let(Var(flags[r], INT64), cast(matches[r], INT64)) for r in flags)
        cases = (flags and self.picked(here, flags)) or self.branches(here, matches)
        steps = {r: Store(self.places[r], IndexValue(here[r] + flags.get(r, 1))) for r in here}
        advance = [steps[r] if flags else If(matches[r], (steps[r],)) for r in here]
        count = [Store(self.places[None], IndexValue(index + 1))] if self.has_counter else []
        self.nest.local_names -= {symbol.name for symbol in (*names.values(), *flags.values())}
        has_entries = all_of([_test("less", here[read], self.cursors[read].stop) for read in here])
        return While(
            has_entries, (*body, *cases, *advance, *count), f"merge {', '.join(self.labels(point))}"
        )

    def for_loop(self, point: Point, chain: Chain | None) -> Block:
        index, change = self.loop.symbol, chain.into_scalars if chain else lambda op: op
        if not point:
            start, stop, purpose = self.position(None), self.loop.extent, "no entries left"
            position, body = index, self.branch(point, {}, change)
        else:
            (read,) = point
            cursor = self.cursors[read]
            start, stop, purpose = self.position(read), cursor.stop, f"entries of {cursor.label}"
            has_cursor = f"{cursor.label}_p" in self.nest.buffers
            position = loop_symbol(
                self.nest.new_name(f"{cursor.label}_{'q' if has_cursor else 'p'}")
            )
            body = (
                _index_let(index, cursor.coordinate(position)),
                *(() if chain and chain.lanes > 1 else self.look_ahead(point, cursor, position)),
                *self.branch(point, {read: position}, change),
            )
            self.nest.local_names.remove(position.name)
        if chain and chain.lanes > 1:
            return (chain.in_vectors(position, start, stop, body, purpose),)
        return (For(position, start, stop, body, purpose),)

    def look_ahead(self, point: Point, cursor: Cursor, position: Index) -> Block:
        if not self.loop.ahead:
            return ()
        nest, later = self.nest, position + self.loop.ahead
        index = loop_symbol(fresh(f"{self.loop.name}_ahead", nest.local_names))
        hints = dict.fromkeys(prefetches(self.op_at(point), self.depth, index, nest.walk.tensors))
        body: Block = (_index_let(index, cursor.coordinate(later)), *hints)
        return (If(_test("less", later, cursor.end), body),) if hints else ()


class Chain:
    """The scalars, or vectors, that stand in for the output's cells across some for-loops."""

    def __init__(self, nest: SparseBuilder, lanes: int, tile: Sequence[Loop], scope: Scope) -> None:
        self.nest, self.lanes, self.tile, self.scope = nest, lanes, tile, scope
        self.cells = [write.cell for write in nest.op.writes]
        self.lane = loop_symbol(fresh("lane", nest.local_names))
        self.scalars: list[Load] = []

    def each_lane(self, body: Block, purpose: str, mode: Mode = Mode.SERIAL) -> Block:
        return (For(self.lane, ZERO, as_index(self.lanes), body, purpose, mode),)

    def open(self) -> Block:
        if self.scalars:
            return ()
        nest, is_vector = self.nest, self.lanes > 1
        nest.walk.chains += 1
        spanned = (
            {self.lane: as_index(self.lanes)}
            if is_vector
            else {x.symbol: x.extent for x in self.tile}
        )
        shape = tuple(spanned.values())
        self.scalars = [nest.scalar("acc", cell, shape)[tuple(spanned)] for cell in self.cells]
        reducer = reducer_of(nest.op)
        starts: Sequence[Expr] = reducer.identity if reducer and is_vector else self.cells
        block: Block = ()
        for scalar, start in zip(self.scalars, starts, strict=True):
            store = (Store(scalar, start, nest.op.origins),)
            block += (
                Alloc(scalar.tensor),
                *(
                    self.each_lane(store, "identities", Mode.VECTOR)
                    if is_vector
                    else nest.for_each(self.tile, self.scope, store)
                ),
            )
        return block

    def into_scalars(self, op: MapReduce) -> MapReduce:
        standing_in: dict[Expr, Load] = dict(zip(self.cells, self.scalars, strict=True))
        op = op.mapped(lambda expr: rewrite(expr, lambda node: standing_in.get(node, node)))
        writes = zip(op.writes, self.scalars, strict=True)
        return replace(
            op,
            writes=tuple(replace(w, tensor=s.tensor, subscripts=s.subscripts) for w, s in writes),
        )

    def in_vectors(
        self, position: Symbol, start: Index, stop: Index, body: Block, purpose: str
    ) -> For:
        block = loop_symbol(fresh("block", self.nest.local_names))
        here = start + self.lanes * block + self.lane
        known = {position: here}
        if isinstance(body[0], Let) and isinstance(body[0].value, IndexValue):
            coordinate = at(body[0].value, known)
            assert isinstance(coordinate, IndexValue)
            known, body = {**known, body[0].variable.symbol: coordinate.index}, body[1:]
        body = map_expressions(body, lambda expr: at(expr, known))
        lanes = self.each_lane((If(InRange(here, None, stop), body),), purpose, Mode.VECTOR)
        return For(block, ZERO, ceil_div(stop - start, self.lanes), lanes, purpose)

    def close(self) -> Block:
        scalars, self.scalars, nest = self.scalars, [], self.nest
        reducer = reducer_of(nest.op)
        if scalars and reducer and self.lanes > 1:
            merged = list(reducer.merge(tuple(self.cells), tuple(scalars)))
            return self.each_lane(
                nest.assign(self.cells, merged, [], nest.op.origins), "horizontal merge"
            )
        stores = (Store(c, x, nest.op.origins) for c, x in zip(self.cells, scalars, strict=False))
        return nest.for_each(self.tile, self.scope, tuple(stores))
