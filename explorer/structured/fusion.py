"""Fusion: merge nests so that the tensor between them is never stored.

1. Read-through. A producer that only re-indexes is absorbed by composing maps.

       t[i, j] = a[j, i]
       y[i]   += t[i, k]              becomes      y[i] += a[k, i]

2. Inlining. A producer that computes moves into its sole consumer, if that consumer reads
   each cell at most once. Otherwise the work would be repeated.

       r[i, j] = max(a[i, j], 0)
       y[i]   += r[i, j]              becomes      y[i] += max(a[i, j], 0)

3. Epilogue sinking. A map that is a reduction's sole consumer becomes its epilogue.

       p[i]   += a[i, k] * x[k]
       y[i]    = p[i] + b[i]          becomes      y[i] = acc + b[i]

4. Siblings. Reductions over the same reads share one pass: see `siblings`.

Each rule asks its questions in turn. An answer is None, or the reason to decline, in words. Either
way the outcome is recorded, and becomes one of the stage's notes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from enum import StrEnum

import sympy

from explorer import limits
from explorer.core.index.arithmetic import ZERO, Subscripts, linear_terms, loaded_in
from explorer.core.index.notation import IndexNotation
from explorer.core.names import listed
from explorer.core.scalar.expr import Expr, Load, Named, at, count_ops, replace_loads
from explorer.core.scalar.zeros import is_zero, without
from explorer.core.signature import Decision
from explorer.errors import Origin
from explorer.structured.ir import Check, Loop, Nest, Op, Program, tensors_read
from explorer.structured.queries import (
    indices_in,
    loops_around,
    only_reindexes,
    uses_as_index,
    writes_in_order,
)
from explorer.structured.regions import leaves, regions, rewritten
from explorer.structured.siblings import merge_siblings


class Excess(StrEnum):
    """How a merged nest can be too large."""

    BODY = f"the merged body would have more than {limits.FUSED_SCALAR_OPS} scalar ops"
    INDEX = "the composed index map would be too long to read"


def fuse(program: Program, stored: Collection[str] = ()) -> Program:
    """Apply the four rules to the program. The values in `stored` always keep their own nests."""
    fusion = Fusion(program, stored)
    for name in stored:
        fusion.decline(name, f"{name} keeps a nest of its own", "the schedule materializes it")
    for name in list(fusion.ops):
        fusion.read_through(name)
    fusion.drop_unread()
    for name in reversed(list(fusion.ops)):  # From the end, so a chain all joins its last nest.
        fusion.inline(name)
    for name in list(fusion.ops):
        fusion.sink(name)
    return fusion.finished()


def repeating_loop(subscripts: Subscripts, loops: Iterable[Loop]) -> str | None:
    """Why these subscripts may name one cell in two iterations, or None if they cannot.

    It cannot if each subscript is c*loop + constant and every loop appears.
    """
    moving = {loop.symbol for loop in loops if loop.extent != 1}
    used = set()
    for subscript in subscripts:
        terms = [term for term in linear_terms(subscript)[0] if term.free_symbols & moving]
        if len(terms) > 1 or not set(terms) <= moving or loaded_in(subscript):
            shown = IndexNotation().index(subscript)
            return f"we cannot tell from the subscript {shown} that no cell is named twice"
        used.update(terms)
    missing = [loop.name for loop in loops if loop.symbol in moving - used]
    return f"it omits {listed(missing)}, so each cell would be computed again" if missing else None


def absorb(producer: Nest, consumer: Nest) -> Nest:
    """The consumer, with each read of the producer replaced by the expression for that cell."""
    write = producer.writes[0]

    def recomputed(read: Load) -> Expr:
        if read.tensor != write.tensor:
            return read
        value = at(write.value, dict(zip(producer.symbols, read.subscripts, strict=True)))
        return value if only_reindexes(producer) else Named(write.tensor, value, value.dtype)

    def extended(origins: tuple[Origin, ...], used: bool) -> tuple[Origin, ...]:
        return tuple(dict.fromkeys((*producer.origins, *origins))) if used else origins

    # The producer's origins go to whichever parts of the consumer now compute it.
    in_steps = write.tensor in tensors_read(replace(consumer, writes=()))
    in_writes = write.tensor in tensors_read(replace(consumer, slots=()))
    return replace(
        consumer.with_reads(recomputed),
        origins=extended(consumer.origins, in_writes),
        step_origins=extended(consumer.step_origins, in_steps),
    )


def inlined_everywhere(producer: Nest, program: Program) -> Program:
    """Inline the producer into all of its readers, however much work that repeats."""

    def absorbing(op: Op) -> list[Op]:
        if isinstance(op, Check):
            return [op]
        return [absorb(producer, op).simplified(program.signature.ranges)]

    return replace(program, ops=rewritten(program.ops, absorbing)).pruned()


def inline(program: Program, names: Iterable[str]) -> Program:
    """Inline the values that a schedule asks for."""
    for name in names:
        for producer in [nest for nest in program.nests if nest.name == name]:
            done = Decision(name, True, f"{name} is inlined everywhere, because the schedule asks.")
            others = (x for x in program.decisions if x.taken or x.subject != name)
            program = replace(inlined_everywhere(producer, program), decisions=(*others, done))
    return program


def _too_large(nest: Nest) -> str | None:
    for index in indices_in(nest):
        terms = 1 if index.is_Atom else len(list(sympy.preorder_traversal(index)))
        if terms > limits.FUSED_INDEX_TERMS:
            return Excess.INDEX
    return Excess.BODY if count_ops(*nest.expressions) > limits.FUSED_SCALAR_OPS else None


class Fusion:
    """The ops of a program by name, in order, while they are being merged."""

    def __init__(self, program: Program, stored: Collection[str]) -> None:
        self.program = program
        self.stored = stored
        self.decisions: list[Decision] = []
        self.ops: dict[str, Op] = {}
        self.readers: dict[str, list[str]] = defaultdict(list)
        """The ops that read each tensor."""
        self.writers = Counter(name for op in program.nests for name in op.outputs)
        """How many ops and loops write each tensor."""
        self.handed_on: dict[str, str] = {}
        """For each tensor that is the next value of a carried array, that array."""
        self.loops = {region.name for region in regions(program.ops) if region.flow.is_loop}
        for loop in regions(program.ops):
            for carried, value in loop.carried.items():
                self.writers[carried] += 1
                self.handed_on[value] = carried
        self.places = {op.name: place for place, op in enumerate(leaves(program.ops))}
        self.handed_to: dict[str, int] = {}
        """For each array that an update or a region starts from, where it is copied for that."""
        for op in leaves(program.ops):
            self.put(op)
            if isinstance(op, Nest) and not op.is_update and self.writers[op.outputs[0]] > 1:
                self.handed_to |= dict.fromkeys(tensors_read(op), self.places[op.name])

    def put(self, op: Op) -> None:
        """Add the op, or replace the one of the same name."""
        if op.name in self.ops:
            self.unlink(op.name)
        self.ops[op.name] = op
        for tensor in tensors_read(op):
            self.readers[tensor].append(op.name)

    def unlink(self, name: str) -> None:
        for tensor in tensors_read(self.ops[name]):
            self.readers[tensor].remove(name)

    def remove(self, name: str) -> None:
        self.unlink(name)
        del self.ops[name]

    def producer(self, name: str) -> Nest | None:
        """The nest of this name, if it is its tensor's only writer and no schedule keeps it."""
        op = self.ops.get(name)
        is_candidate = self.writers[name] == 1 and name not in self.stored
        return op if isinstance(op, Nest) and is_candidate else None

    def accept(self, name: str, text: str) -> None:
        self.decisions.append(Decision(name, True, f"{text}."))

    def decline(self, name: str, text: str, reason: str) -> None:
        self.decisions.append(Decision(name, False, f"{text}: {reason}."))

    def absorbed(self, producer: Nest, consumer: Nest) -> Nest:
        return absorb(producer, consumer).simplified(self.program.signature.ranges)

    def read_through(self, name: str) -> None:
        """Rule 1: merge a view, or a map that stays sparse, into each reader that can take it."""
        producer = self.producer(name)
        if producer is None:
            return
        if only_reindexes(producer):
            why = "only re-indexes"
        elif self.stays_sparse(producer):
            why = "is zero wherever its sparse operands are"
        else:
            return
        for reader in list(self.readers[name]):
            merged = self.ops[reader]
            refusal = self.needs_stored(merged, producer)
            if isinstance(merged, Nest) and not refusal:
                merged = self.absorbed(producer, merged)
                refusal = _too_large(merged)
            if refusal is Excess.BODY and only_reindexes(producer):
                refusal = None  # The reader was that big already.
            if refusal:
                self.decline(name, f"{reader} does not read through {name}", refusal)
            else:
                self.accept(name, f"Rule 1: {reader} reads through {name}, which {why}")
                self.put(merged)

    def stays_sparse(self, nest: Nest) -> bool:
        """Whether the nest is a map that gives zero wherever all its sparse operands are zero.

        Storing such a map would turn a sparse tensor into a dense one, so it never pays.
        """
        sparse = [read for read in nest.reads if self.program.tensors[read.tensor].format]
        is_candidate = bool(sparse) and nest.is_map and writes_in_order(nest)
        return is_candidate and is_zero(without(nest.writes[0].value, sparse))

    def drop_unread(self) -> None:
        for name in reversed(list(self.ops)):
            is_kept = (
                name in (*self.program.results, *self.program.tested) or name in self.handed_on
            )
            if self.producer(name) and not self.readers[name] and not is_kept:
                self.remove(name)

    def needs_stored(self, consumer: Op, producer: Nest) -> str | None:
        """Why the consumer must read the producer from memory, or None if they may be merged."""
        if isinstance(consumer, Check):
            return "a check looks at a stored tensor"
        if source := self.overwritten_between(producer, consumer):
            return f"it is one number, which is worth keeping while {source} is written to"
        is_view = only_reindexes(producer) and isinstance(producer.writes[0].value, Load)
        if uses_as_index(consumer, producer.name) and not is_view:
            return "it is used as an index, and a subscript can only load from a stored tensor"
        return None

    def overwritten_between(self, producer: Nest, consumer: Nest) -> str | None:
        """An array that a scalar producer reads and that is updated before the consumer, if any.

        In `t = x[i]; x[i] = 0; y = t` that is x. To read x only at the end would need a copy of x.
        """
        if producer.write_loops or not self.program.signature.is_imperative:
            return None
        last = self.places[consumer.name] - consumer.is_update  # An update follows its own start.
        reads = (x for x in tensors_read(producer) if self.program.tensors[x].shape)
        return next((x for x in reads if self.handed_to.get(x, last) < last), None)

    def sole_consumer(self, producer: Nest) -> Nest | str:
        """The producer's only reader, or the reason why the two cannot be merged."""
        readers = list(self.readers[producer.name])
        if producer.name in self.program.results:
            return "it is a result, so it must be stored"
        if producer.name in self.handed_on:
            return f"it is the next value of {self.handed_on[producer.name]}, so it must be stored"
        if producer.name in self.program.tested:
            return "a condition tests it, so it must be stored"
        if len(readers) > 1:
            return f"{listed(sorted(readers))} each read it"
        if self.program.scopes[readers[0]] != self.program.scopes[producer.name]:
            further_in = self.program.scopes[readers[0]][len(self.program.scopes[producer.name]) :]
            if self.loops.isdisjoint(further_in):
                return f"{readers[0]} is inside a branch, and nothing moves into one"
            return f"{readers[0]} is inside a loop, and would compute it again on every trip"
        consumer = self.ops[readers[0]]
        refusal = self.needs_stored(consumer, producer)
        return consumer if isinstance(consumer, Nest) and not refusal else str(refusal)

    def inline(self, name: str) -> None:
        """Rule 2: move a map into its sole consumer, unless that would repeat work."""
        producer = self.producer(name)
        if producer is None or not self.readers[name]:
            return
        if not producer.is_map or only_reindexes(producer):
            return
        consumer = self.sole_consumer(producer)
        if isinstance(consumer, str):
            self.decline(name, f"{name} is not inlined", consumer)
            return
        refusal = self.recomputation(producer, consumer)
        if not refusal:
            merged = self.absorbed(producer, consumer)
            refusal = _too_large(merged)
        if refusal:
            self.decline(name, f"{name} is not inlined into {consumer.name}", refusal)
            return
        done = f"Rule 2: {name} is inlined into {consumer.name}, which reads each cell at most once"
        self.accept(name, done)
        self.put(merged)
        self.remove(name)

    def recomputation(self, producer: Nest, consumer: Nest) -> str | None:
        """Why inlining would not pay, which is mostly that some cell would be computed twice."""
        reads = [read for read in consumer.reads if read.tensor == producer.name]
        if not writes_in_order(producer):
            return "its write map is not the identity"
        if consumer.is_update and consumer.is_map and (reduction := self.finishes(producer)):
            return f"it can be the epilogue of {reduction}, which an update cannot"
        if len(reads) > 1:
            return f"it is read through {len(reads)} maps, so cells would be computed again"
        (read,) = reads
        if again := repeating_loop(read.subscripts, loops_around(consumer, read)):
            access = IndexNotation().element(producer.name, read.subscripts)
            return f"it is read as {access}, and {again}"
        return None

    def finishes(self, nest: Nest) -> str | None:
        """The name of a reduction that could take this map as its epilogue, if there is one."""
        for tensor in tensors_read(nest):
            earlier = self.producer(tensor)
            if earlier and earlier.slots and self.sole_consumer(earlier) is nest:
                return None if isinstance(self.as_epilogue(earlier, nest), str) else earlier.name
        return None

    def sink(self, name: str) -> None:
        """Rule 3: make the sole consumer of a reduction its epilogue, if it can be."""
        producer = self.producer(name)
        if producer is None or not producer.slots or not self.readers[name]:
            return
        consumer = self.sole_consumer(producer)
        if isinstance(consumer, str):
            self.decline(name, f"{name} gets no epilogue", consumer)
            return
        merged = self.as_epilogue(producer, consumer)
        declined = f"{consumer.name} does not become the epilogue of {name}"
        if isinstance(merged, str):
            self.decline(name, declined, merged)
        elif refusal := _too_large(merged):
            self.decline(name, declined, refusal)
        else:
            self.accept(name, f"Rule 3: {consumer.name} becomes the epilogue of {name}")
            self.remove(name)
            self.put(merged)

    def as_epilogue(self, producer: Nest, consumer: Nest) -> Nest | str:
        """The producer with the consumer as its epilogue, or the reason why that cannot be done.

        The consumer must read each cell once, in place. Axes of extent 1 are ignored.
        """
        if consumer.slots or consumer.is_update:
            return "it has a reduction or an update of its own"
        if len(producer.writes) > 1:
            return f"{producer.name} stores several cells at once"
        if not writes_in_order(consumer):
            return "its write map is not the identity"
        write, shape = producer.writes[0], self.program.tensors[producer.name].shape
        axes = [axis for axis, extent in enumerate(shape) if extent != 1]
        moving = [loop for loop in consumer.loops if loop.extent != 1]
        for read in consumer.reads:
            if read.tensor != producer.name:
                continue
            if [Loop(read.subscripts[axis], shape[axis]) for axis in axes] != moving:
                access = IndexNotation().element(producer.name, read.subscripts)
                return f"it reads {access}, which is not each cell once, in place"

        # The consumer runs at the cell that the producer was about to store, on that very value.
        coordinates = dict.fromkeys(consumer.symbols, ZERO)
        for loop, axis in zip(moving, axes, strict=True):
            coordinates[loop.symbol] = write.subscripts[axis]
        finished = Named(producer.name, write.value, write.value.dtype)

        def unstored(read: Load) -> Expr:
            return finished if read.tensor == producer.name else read

        epilogue = consumer.substituted(coordinates).mapped(lambda e: replace_loads(e, unstored))
        origins = [origin for origin in producer.origins if origin not in producer.step_origins]
        return replace(
            producer,
            name=consumer.name,
            writes=epilogue.writes,
            origins=tuple(dict.fromkeys((*origins, *consumer.origins))),
        ).simplified(self.program.signature.ranges)

    def finished(self) -> Program:
        def what_became_of(op: Op) -> list[Op]:
            return [self.ops[op.name]] if op.name in self.ops else []

        ops = rewritten(self.program.ops, what_became_of)
        ops = merge_siblings(ops, self.stored, self.decisions)
        fused = replace(self.program, ops=ops, decisions=tuple(self.decisions))
        return replace(fused.pruned(), unfused=self.program)
