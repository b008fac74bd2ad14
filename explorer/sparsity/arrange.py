"""The first schedule of a program with sparse tensors: make every nest one that can walk them.

- A read that cannot walk its levels, such as a slice of a compressed axis, gets a dense copy.
- A sparse reduction accumulates in memory, so its epilogue becomes a nest of its own.
- A sparse result is appended to entry by entry. Where a nest cannot do that, the result is made
  dense and then compressed.
- The loops are put in an order that the formats allow.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from explorer import limits
from explorer.core.index.arithmetic import loaded_in
from explorer.core.names import fresh, listed
from explorer.core.scalar.expr import (
    Expr,
    IfNonEmpty,
    Load,
    free_symbols,
    loads,
    replaced,
    unnamed,
    walk,
)
from explorer.core.scalar.notation import Notation
from explorer.core.scalar.typing import apply
from explorer.core.scalar.zeros import is_zero, without
from explorer.core.signature import Decision, Tensor
from explorer.core.storage.formats import Format
from explorer.errors import ShapeError, UnsupportedError
from explorer.sparsity.order import can_walk, folds_sparse, in_sparse_order, needs, sparse_reads
from explorer.structured.ir import (
    Check,
    Nest,
    Op,
    Program,
    Write,
    loops_over,
    symbols_of,
    tensors_read,
)
from explorer.structured.queries import is_scan, uses_as_index
from explorer.structured.regions import Region, leaves, rewritten


def arrange(program: Program) -> Program:
    return Arranger(program).arranged() if program.signature.is_sparse else program


class Arranger:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.tensors = dict(program.tensors)
        self.dense_copies: dict[str, str] = {}
        self.ops: list[Op | Region[Op]] = []
        self.notes: list[str] = []

    def arranged(self) -> Program:
        for op in self.program.ops:  # A dense copy is made once, before any loop that needs it.
            self.ops.extend(rewritten([op], self.walkable))
        results = tuple(map(self.result, self.program.results))
        ops = rewritten(self.ops, lambda op: [op if isinstance(op, Check) else self.ordered(op)])
        decisions = tuple(Decision("", True, note) for note in self.notes)
        return replace(
            self.program, tensors=self.tensors, ops=ops, results=results, decisions=decisions
        )

    def new_tensor(self, wanted: str, like: Tensor) -> Tensor:
        name = fresh(wanted, {*self.tensors, *self.program.scopes})
        self.tensors[name] = replace(like, name=name, format=None)
        return self.tensors[name]

    def copy(self, source: Tensor, target: Tensor) -> None:
        loops = loops_over(source.shape)
        element = source[symbols_of(loops)]
        write = Write(target.name, element.subscripts, element)
        if target.format and not source.format:
            write = replace(write, when=apply("not_equal", element, 0))
        self.ops.append(Nest(target.name, loops, (write,)))

    def dense_copy(self, name: str, why: str) -> str:
        if name not in self.dense_copies:
            self.dense_copies[name] = self.new_tensor(f"{name}_dense", self.tensors[name]).name
            self.copy(self.tensors[name], self.tensors[self.dense_copies[name]])
            self.notes.append(
                f"{name} is first copied to the dense {self.dense_copies[name]}, because {why}."
            )
        return self.dense_copies[name]

    def obstacle(self, nest: Nest, read: Load) -> str | None:
        """Why this read cannot iterate over just the stored entries, or None if it can."""
        if nest.is_update or is_scan(nest):
            return f"{nest.name} must take every element in order"
        lazy = loads(*(node for node in walk(*nest.expressions) if isinstance(node, IfNonEmpty)))
        is_indirect = any(map(loaded_in, read.subscripts)) or uses_as_index(nest, read.tensor)
        in_init = read in loads(*(slot.init for slot in nest.slots))
        is_plain = not (is_indirect or in_init or read in lazy)
        if is_plain and can_walk(nest, read, self.tensors[read.tensor]):
            return None
        return f"{Notation().value(read)} does not walk each compressed level with a whole loop"

    def walkable(self, op: Op) -> Iterator[Op]:
        """Rewrite an op so that it can iterate over sparse tensors. It may become several nests."""
        if isinstance(op, Check):
            if self.tensors[op.tensor].format:
                op = replace(op, tensor=self.dense_copy(op.tensor, "all of it is checked"))
            yield op
            return
        op = self.reading_copies(op)
        stored = [unnamed(write.value) for write in op.writes]
        is_bare = stored == [slot.variable for slot in op.slots] and len(op.outputs) == len(stored)
        if is_bare or not folds_sparse(op, self.tensors) or self.finishes_on_append(op):
            yield op
        else:
            yield from self.without_epilogue(op)

    def reading_copies(self, nest: Nest) -> Nest:
        """The nest, with each read that cannot walk its levels redirected to a dense copy."""
        copies = {}
        for read in sparse_reads(nest, self.tensors):
            if why := self.obstacle(nest, read):
                copies[read.tensor, read.subscripts] = self.dense_copy(read.tensor, why)

        def redirected(read: Load) -> Load:
            return replace(read, tensor=copies.get((read.tensor, read.subscripts), read.tensor))

        return nest.with_reads(redirected)

    def without_epilogue(self, nest: Nest) -> Iterator[Op]:
        """Split a reduction into a nest that stores the accumulators and a map for the epilogue."""
        outputs = nest.write_loops
        shape = tuple(loop.extent for loop in outputs)
        cell = symbols_of(outputs)
        totals: dict[Expr, Load] = {}
        for slot in nest.slots:
            like = replace(self.tensors[nest.outputs[0]], shape=shape, dtype=slot.variable.dtype)
            total = self.new_tensor(f"{nest.name}_{slot.variable.symbol.name}", like)
            totals[slot.variable] = total[cell]
        writes = tuple(Write(total.tensor, cell, variable) for variable, total in totals.items())
        name = writes[0].tensor
        origins = (*nest.step_origins[:-1], replace(nest.step_origins[-1], value=name))
        yield replace(
            nest, name=name, writes=writes, origins=nest.step_origins, step_origins=origins
        )
        epilogue = Nest(nest.name, outputs, nest.writes, origins=nest.origins or nest.step_origins)
        yield from self.walkable(epilogue.mapped(lambda e: replaced(e, totals)))
        self.notes.append(
            f"{nest.name} accumulates in the dense {listed([write.tensor for write in writes])}, "
            "and its epilogue follows as a nest of its own, because some cells may get no entry."
        )

    def finishes_on_append(self, nest: Nest) -> bool:
        """Whether the epilogue can be applied to each entry as it is appended to a sparse result.

        It must depend only on the accumulator, and give 0 for 0.
        """
        total, value = nest.slots[0].variable, nest.writes[0].value
        is_local = not loads(value) and free_symbols(value).isdisjoint(nest.symbols)
        is_wanted = (
            nest.name in self.program.results
            and self.wanted_format(nest.name)
            and len(nest.slots) == 1
        )
        return bool(
            is_wanted and is_local and is_zero(without(value, [total])) and self.can_append(nest)
        )

    def wanted_format(self, name: str) -> Format | None:
        try:
            return self.program.signature.result_format(len(self.tensors[name].shape))
        except ShapeError as error:
            raise ShapeError(
                f"out_format does not suit the result {name}. {error.cause}", error.remedy
            ) from None

    def result(self, name: str) -> str:
        """The tensor that is returned for this result, in the format that was asked for."""
        tensor, wanted = self.tensors[name], self.wanted_format(name)
        writers = [op for op in leaves(self.ops) if isinstance(op, Nest) and name in op.outputs]
        if not wanted and not tensor.format:
            return name
        if wanted and len(writers) == 1 and self.can_append(writers[0]):
            self.tensors[name] = replace(tensor, format=wanted)
            return name
        result = replace(self.new_tensor("result", tensor), format=wanted)
        self.tensors[result.name] = result
        self.copy(tensor, result)
        if not tensor.format:
            self.notes.append(f"{name} is made dense, and then its non-zero cells are kept.")
        return result.name

    def can_append(self, nest: Nest) -> bool:
        """Whether the nest can build a sparse result directly, by appending entries.

        It must read a sparse tensor and write one result that nothing reads. A cell that gets no
        entry must be 0.
        """
        name = nest.outputs[0]
        is_read = any(name in tensors_read(other) for other in leaves(self.program.ops))
        is_read = is_read or nest.is_update or bool(self.program.scopes.get(nest.name))
        if is_read or self.program.results.count(name) > 1 or len(nest.writes) > 1:
            return False
        starts_at_zero = not folds_sparse(nest, self.tensors) or is_zero(nest.slots[0].init)
        return bool(sparse_reads(nest, self.tensors)) and starts_at_zero

    def ordered(self, nest: Nest) -> Nest:
        reads = sparse_reads(nest, self.tensors)
        if len(reads) > limits.SPARSE_OPERANDS:
            raise UnsupportedError(
                f"{nest.name} has {len(reads)} sparse operands, and the limit is "
                f"{limits.SPARSE_OPERANDS}: n of them can need 2ⁿ - 1 loops.",
                "Combine some first, in a lowering of their own with out_format=.",
                nest.origin,
            )
        if not reads:
            return nest
        nest = in_sparse_order(nest, self.tensors)
        reasons = dict.fromkeys(
            f"{n.outer} is outside {n.inner} because {n.reason}" for n in needs(nest, self.tensors)
        )
        order = f"{nest.name} has the loop order {', '.join(loop.name for loop in nest.loops)}"
        self.notes.append(f"{order}: {'; '.join(reasons)}." if reasons else f"{order}.")
        return nest
