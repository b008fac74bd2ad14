"""Fusion: merge ops so that the tensor between them is never stored.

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
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

import sympy

from explorer import limits
from explorer.errors import Origin
from explorer.index.arithmetic import Index, Subscripts, linear_terms, loaded_in
from explorer.index.notation import IndexNotation
from explorer.names import listed
from explorer.scalar.expr import (
    Const,
    Expr,
    IndexValue,
    Load,
    Named,
    at,
    count_ops,
    index_loads,
    loads,
    own_indices,
    replace_loads,
    walk,
)
from explorer.scalar.zeros import is_zero, without
from explorer.signature import Decision
from explorer.structured.ir import Check, Loop, MapReduce, Op, Program, tensors_read
from explorer.structured.repeat import leaves, repeats, rewritten
from explorer.structured.siblings import merge_siblings

TOO_BIG = f"the merged body would have more than {limits.FUSED_SCALAR_OPS} scalar ops"
TOO_TANGLED = "the composed index map would be too long to read"


def fuse(program: Program, stored: Collection[str] = ()) -> Program:
    """The values in `stored` keep their own nests, whatever the rules say."""
    fusion = Fusion(program, stored)
    for name in list(fusion.ops):
        fusion.read_through(name)
    fusion.drop_unread()
    for name in reversed(list(fusion.ops)):
        fusion.inline(name)
    for name in list(fusion.ops):
        fusion.sink(name)
    return fusion.finished()


def writes_in_order(op: MapReduce) -> bool:
    """Whether the write map is the identity."""
    return len(op.writes) == 1 and op.writes[0].subscripts == op.symbols


def only_reindexes(op: MapReduce) -> bool:
    value = op.writes[0].value
    copies = isinstance(value, Load) and not any(map(loaded_in, value.subscripts))
    return op.is_map and writes_in_order(op) and (copies or isinstance(value, Const | IndexValue))


def repeating_loop(subscripts: Subscripts, loops: Iterable[Loop]) -> str | None:
    """Why a map may read one cell twice. It cannot if each subscript is c*loop + constant
    and every loop appears."""
    moving = {loop.symbol for loop in loops if loop.extent != 1}
    used = set()
    for subscript in subscripts:
        terms = [term for term in linear_terms(subscript)[0] if term.free_symbols & moving]
        if len(terms) > 1 or not set(terms) <= moving or loaded_in(subscript):
            return f"the subscript {IndexNotation().index(subscript)} may name one cell many times"
        used.update(terms)
    missing = [loop.name for loop in loops if loop.symbol in moving - used]
    return f"it omits {listed(missing)}, so each cell would be computed again" if missing else None


def absorb(producer: MapReduce, consumer: MapReduce) -> MapReduce:
    """The consumer, computing each of the producer's cells where it used to read it."""
    write = producer.writes[0]

    def recomputed(read: Load) -> Expr:
        if read.tensor != write.tensor:
            return read
        value = at(write.value, dict(zip(producer.symbols, read.subscripts, strict=True)))
        return value if only_reindexes(producer) else Named(write.tensor, value, value.dtype)

    def extended(origins: tuple[Origin, ...], used: bool) -> tuple[Origin, ...]:
        return tuple(dict.fromkeys((*producer.origins, *origins))) if used else origins

    in_steps = any(read.tensor == write.tensor for read in _step_reads(consumer))
    in_writes = write.tensor in tensors_read(replace(consumer, slots=()))
    return replace(
        consumer.with_reads(recomputed),
        origins=extended(consumer.origins, in_writes),
        step_origins=extended(consumer.step_origins, in_steps),
    )


def inlined_everywhere(producer: MapReduce, program: Program) -> Program:
    def absorbing(op: Op) -> list[Op]:
        if isinstance(op, Check):
            return [op]
        return [absorb(producer, op).simplified(program.signature.ranges)]

    return replace(program, ops=rewritten(program.ops, absorbing)).pruned()


def _step_reads(op: MapReduce) -> list[Load]:
    return loads(*(expr for slot in op.slots for expr in (slot.init, slot.step)))


def _indices(op: MapReduce) -> list[Index]:
    in_body = [index for node in walk(*op.expressions) for index in own_indices(node)]
    return in_body + [s for write in op.writes for s in write.subscripts]


def uses_as_index(op: MapReduce, tensor: str) -> bool:
    return any(read.tensor == tensor for read in index_loads(_indices(op)))


def _too_large(op: MapReduce) -> str | None:
    terms = (sum(1 for _ in sympy.preorder_traversal(x)) for x in _indices(op) if not x.is_Atom)
    if max(terms, default=0) > limits.FUSED_INDEX_TERMS:
        return TOO_TANGLED
    return TOO_BIG if count_ops(*op.expressions) > limits.FUSED_SCALAR_OPS else None


class Fusion:
    """The ops of a program by name, in order, while they are being merged."""

    def __init__(self, program: Program, stored: Collection[str]) -> None:
        self.program = program
        self.stored = stored
        self.ops: dict[str, Op] = {}
        self.readers: dict[str, dict[str, None]] = defaultdict(dict)
        self.decisions: list[Decision] = []
        self.writers = Counter(name for op in program.nests for name in op.outputs)
        loops = repeats(program.ops)
        self.writers.update(name for loop in loops for name in loop.carried)
        self.handed_on = {value: x for loop in loops for x, value in loop.carried.items()}
        for op in leaves(program.ops):
            self.put(op)

    def put(self, op: Op) -> None:
        self.unlink(op.name)
        self.ops[op.name] = op
        for tensor in tensors_read(op):
            self.readers[tensor][op.name] = None

    def unlink(self, name: str) -> None:
        for tensor in tensors_read(self.ops[name]) if name in self.ops else ():
            del self.readers[tensor][name]

    def remove(self, name: str) -> None:
        self.unlink(name)
        del self.ops[name]

    def producer(self, name: str) -> MapReduce | None:
        """The op of this name, if it alone makes the tensor of this name."""
        op = self.ops.get(name)
        is_candidate = self.writers[name] == 1 and name not in self.stored
        return op if isinstance(op, MapReduce) and is_candidate else None

    def decide(self, name: str, refusal: str | None, done: str, declined: str) -> bool:
        text = f"{declined}: {refusal}." if refusal else f"{done}."
        self.decisions.append(Decision(name, not refusal, text))
        return not refusal

    def read_through(self, name: str) -> None:
        producer = self.producer(name)
        if producer is None or not (only_reindexes(producer) or self.stays_sparse(producer)):
            return
        why = (
            "only re-indexes"
            if only_reindexes(producer)
            else "is zero wherever its sparse operands are"
        )
        for reader in list(self.readers[name]):
            consumer = self.ops[reader]
            merged, refusal = consumer, self.needs_stored(consumer, producer)
            if isinstance(consumer, MapReduce) and not refusal:
                merged = absorb(producer, consumer).simplified(self.program.signature.ranges)
                refusal = _too_large(merged)
                refusal = None if refusal == TOO_BIG and only_reindexes(producer) else refusal
            done = f"Rule 1: {reader} reads through {name}, which {why}"
            if self.decide(name, refusal, done, f"{reader} does not read through {name}"):
                self.put(merged)

    def stays_sparse(self, op: MapReduce) -> bool:
        """Storing such a map would turn a sparse tensor into a dense one, so it never pays."""
        sparse = [read for read in op.reads if self.program.tensors[read.tensor].format]
        is_candidate = bool(sparse) and op.is_map and writes_in_order(op)
        return is_candidate and is_zero(without(op.writes[0].value, sparse))

    def drop_unread(self) -> None:
        for name in reversed(list(self.ops)):
            is_kept = name in self.program.results or name in self.handed_on
            if self.producer(name) and not self.readers[name] and not is_kept:
                self.remove(name)

    def needs_stored(self, consumer: Op, producer: MapReduce) -> str | None:
        if isinstance(consumer, Check):
            return "a check looks at a stored tensor"
        is_view = only_reindexes(producer) and isinstance(producer.writes[0].value, Load)
        if uses_as_index(consumer, producer.name) and not is_view:
            return "it is used as an index, and a subscript can only load from a stored tensor"
        return None

    def sole_consumer(self, producer: MapReduce) -> MapReduce | str:
        """The one op that reads the producer, or why there is no such op."""
        readers = list(self.readers[producer.name])
        if producer.name in self.program.results:
            return "it is a result, so it must be stored"
        if producer.name in self.handed_on:
            return f"it is the next value of {self.handed_on[producer.name]}, so it must be stored"
        if len(readers) > 1:
            return f"{listed(sorted(readers))} each read it"
        if self.program.scopes[readers[0]] != self.program.scopes[producer.name]:
            return f"{readers[0]} is inside a loop, and would compute it again on every trip"
        consumer = self.ops[readers[0]]
        refusal = self.needs_stored(consumer, producer)
        return consumer if isinstance(consumer, MapReduce) and not refusal else str(refusal)

    def inline(self, name: str) -> None:
        producer = self.producer(name)
        if (
            not producer
            or not producer.is_map
            or only_reindexes(producer)
            or not self.readers[name]
        ):
            return
        consumer = self.sole_consumer(producer)
        if isinstance(consumer, str):
            self.decide(name, consumer, "", f"{name} is not inlined")
            return
        refusal, merged = self.recomputation(producer, consumer), consumer
        if not refusal:
            merged = absorb(producer, consumer).simplified(self.program.signature.ranges)
            refusal = _too_large(merged)
        done = f"Rule 2: {name} is inlined into {consumer.name}, which reads each cell at most once"
        if self.decide(name, refusal, done, f"{name} is not inlined into {consumer.name}"):
            self.put(merged)
            self.remove(name)

    def recomputation(self, producer: MapReduce, consumer: MapReduce) -> str | None:
        reads = [read for read in consumer.reads if read.tensor == producer.name]
        if not writes_in_order(producer):
            return "its write map is not the identity"
        if consumer.is_update and consumer.is_map and (reduction := self.finishes(producer)):
            return f"it can be the epilogue of {reduction}, which an update cannot"
        if len(reads) > 1:
            return f"it is read through {len(reads)} maps, so cells would be computed again"
        in_step = reads[0] in loads(*(slot.step for slot in consumer.slots))
        again = repeating_loop(
            reads[0].subscripts, consumer.loops if in_step else consumer.write_loops
        )
        access = IndexNotation().element(producer.name, reads[0].subscripts)
        return again and f"it is read as {access}, and {again}"

    def finishes(self, op: MapReduce) -> str | None:
        """A reduction that would take this map as its epilogue."""
        for earlier in filter(None, map(self.producer, tensors_read(op))):
            if earlier.slots and self.sole_consumer(earlier) is op:
                return None if isinstance(self.as_epilogue(earlier, op), str) else earlier.name
        return None

    def sink(self, name: str) -> None:
        producer = self.producer(name)
        if producer is None or not producer.slots or not self.readers[name]:
            return
        consumer = self.sole_consumer(producer)
        if isinstance(consumer, str):
            self.decide(name, consumer, "", f"{name} gets no epilogue")
            return
        merged = self.as_epilogue(producer, consumer)
        refusal = merged if isinstance(merged, str) else _too_large(merged)
        done = f"Rule 3: {consumer.name} becomes the epilogue of {name}"
        declined = f"{consumer.name} does not become the epilogue of {name}"
        if self.decide(name, refusal, done, declined) and isinstance(merged, MapReduce):
            self.remove(name)
            self.put(merged)

    def as_epilogue(self, producer: MapReduce, consumer: MapReduce) -> MapReduce | str:
        """The merged op, or why there is none. Axes of extent 1 do not count."""
        if consumer.slots or consumer.is_update:
            return "it has a reduction or an update of its own"
        if len(producer.writes) > 1:
            return f"{producer.name} stores several cells at once"
        if not writes_in_order(consumer):
            return "its write map is not the identity"
        write, shape = producer.writes[0], self.program.tensors[producer.name].shape
        axes = [axis for axis, extent in enumerate(shape) if extent != 1]
        moving = [loop for loop in consumer.loops if loop.extent != 1]
        for read in (read for read in consumer.reads if read.tensor == producer.name):
            if [Loop(read.subscripts[axis], shape[axis]) for axis in axes] != moving:
                access = IndexNotation().element(producer.name, read.subscripts)
                return f"it reads {access}, which is not each cell once, in place"

        coordinates = dict.fromkeys(consumer.symbols, sympy.Integer(0))
        coordinates |= {x.symbol: write.subscripts[a] for x, a in zip(moving, axes, strict=True)}
        finished = Named(producer.name, write.value, write.value.dtype)
        epilogue = consumer.substituted(coordinates).mapped(
            lambda e: replace_loads(e, lambda x: finished if x.tensor == producer.name else x)
        )
        origins = [o for o in producer.origins if o not in producer.step_origins]
        return replace(
            producer,
            name=consumer.name,
            writes=epilogue.writes,
            origins=tuple(dict.fromkeys((*origins, *consumer.origins))),
        ).simplified(self.program.signature.ranges)

    def finished(self) -> Program:
        ops = rewritten(self.program.ops, lambda op: filter(None, [self.ops.get(op.name)]))
        ops = merge_siblings(ops, self.stored, self.decisions)
        fused = replace(self.program, ops=ops, decisions=tuple(self.decisions))
        return replace(fused.pruned(), unfused=self.program)
