"""From map-reduces to loops.

    output i, reduction k                 for i in 0..4:
    init      acc = 0                         acc = 0
    combine   acc += x[i, k]                  for k in 0..3:
    epilogue  y[i] = acc / 3                      acc += x[i, k]
                                              y[i] = acc / 3

The accumulator starts just outside the first loop that carries it, and the epilogue follows
that loop. A scan's epilogue stays inside, because it stores every step.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from explorer.errors import Origin
from explorer.index.arithmetic import ZERO, Index, linearize, loop_symbol, product
from explorer.index.notation import IndexNotation
from explorer.loops.ir import (
    Alloc,
    Block,
    Buffer,
    Copy,
    Fail,
    For,
    If,
    Let,
    LoopProgram,
    Nest,
    Store,
)
from explorer.names import fresh
from explorer.scalar import typing
from explorer.scalar.expr import INT64, TRUE, Const, Expr, IndexValue, Load, Var, rewrite
from explorer.scalar.sharing import share
from explorer.signature import Decision, Requirement, Tensor
from explorer.structured.ir import Check, Loop, MapReduce, Program, Role, loops_over, symbols_of


def lower_to_loops(program: Program) -> LoopProgram:
    buffers = {
        name: Buffer(name, tensor.shape, tensor.dtype, program.role_of(name))
        for name, tensor in program.tensors.items()
    }
    body: Block = tuple(Alloc(b.name) for b in buffers.values() if b.role == "temporary")
    checks: list[tuple[Requirement, Tensor]] = []
    decisions: list[Decision] = []
    for op in program.ops:
        if isinstance(op, Check):
            checks.append((op.requirement, program.tensors[op.tensor]))
            scan = _check(len(checks), *checks[-1])
            body += (Nest(op.name, (op.requirement.origin,), scan),)
        else:
            body += (NestBuilder(op, buffers, decisions).nest(),)

    results: list[str] = []
    for name in program.results:
        if buffers[name].role != "output" or name in results:
            copy = replace(buffers[name], name=fresh("result", buffers), role="output")
            buffers[copy.name] = copy
            body += (Copy(name, copy.name),)
            decisions.append(
                Decision(name, True, f"No loop computes {copy.name}: it is a copy of {name}.")
            )
            name = copy.name
        results.append(name)
    return LoopProgram(
        program.signature,
        buffers,
        program.constants,
        body,
        tuple(results),
        tuple(checks),
        False,
        tuple(decisions),
    )


def _check(number: int, requirement: Requirement, tensor: Tensor) -> Block:
    loops = loops_over(tensor.shape)
    element = tensor[symbols_of(loops)]

    def bound(index: Index) -> typing.Operand:
        return int(index) if index.is_Integer else IndexValue(index)

    tests = [typing.apply("greater", element, bound(requirement.high))]
    if tensor.dtype.kind == "i":
        tests.insert(0, typing.apply("less", element, bound(requirement.low)))
    possible = [test for test in tests if not isinstance(test, Const) or test.value]
    if not possible:
        return ()
    fail = Fail(number, linearize(element.subscripts, tensor.shape), typing.cast(element, INT64))
    block: Block = (If(reduce(lambda a, b: typing.apply("logical_or", a, b), possible), (fail,)),)
    for loop in reversed(loops):
        block = (For(loop.symbol, ZERO, loop.extent, block, "check"),)
    return block


class NestBuilder:
    def __init__(
        self, op: MapReduce, buffers: dict[str, Buffer], decisions: list[Decision]
    ) -> None:
        self.op = op
        self.buffers = buffers
        self.decisions = decisions
        self.local_names = {loop.name for loop in op.loops}

    def note(self, text: str) -> None:
        self.decisions.append(Decision(self.op.name, True, text))

    def nest(self) -> Nest:
        op = self.op
        first = next((n for n, loop in enumerate(op.loops) if loop.carries), len(op.loops))
        outer, inner = op.loops[:first], op.loops[first:]
        if not op.slots:
            cells = "update" if op.is_update else "cell"
            self.note(f"{op.name} needs no accumulator: it stores once for each {cells}.")
            return Nest(op.name, op.all_origins, self.around(outer, self.epilogue([])))

        accumulators = [self.accumulator(slot.variable) for slot in op.slots]
        start = self.assign(
            accumulators, [slot.init for slot in op.slots], accumulators, op.step_origins
        )
        step = self.assign(
            accumulators, [slot.step for slot in op.slots], accumulators, op.step_origins
        )
        epilogue = self.epilogue(accumulators)
        is_scan = inner[0].role is Role.SCAN
        folded = (
            self.around(inner, step + epilogue) if is_scan else self.around(inner, step) + epilogue
        )
        where = "after every step" if is_scan else "when that loop ends"
        steps = IndexNotation().index(product(loop.extent for loop in inner))
        self.note(
            f"{op.name} starts {accumulators[0].tensor} just outside loop {inner[0].name}, "
            f"updates it {steps} times, and stores {where}."
        )
        allocs = tuple(Alloc(cell.tensor) for cell in accumulators)
        return Nest(op.name, op.all_origins, self.around(outer, allocs + start + folded))

    def accumulator(self, variable: Var) -> Load:
        name = fresh(variable.symbol.name, self.buffers.keys() | self.local_names)
        self.buffers[name] = Buffer(name, (), variable.dtype, "accumulator")
        return self.buffers[name][()]

    def around(self, loops: Sequence[Loop], body: Block) -> Block:
        for loop in reversed(loops):
            named = self.op.combiner and loop.role is not Role.OUTPUT
            purpose = (
                f"{loop.role}: {self.op.combiner.name}" if named and self.op.combiner else loop.role
            )
            body = (For(loop.symbol, ZERO, loop.extent, body, str(purpose)),)
        return body

    def epilogue(self, accumulators: list[Load]) -> Block:
        block: Block = ()
        for write in self.op.writes:
            stores = self.assign([write.cell], [write.value], accumulators, self.op.origins)
            block += stores if write.when is TRUE else (If(write.when, stores),)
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
        current: dict[Expr, Expr] = dict(
            zip((s.variable for s in self.op.slots), accumulators, strict=True)
        )
        values = [rewrite(value, lambda node: current.get(node, node)) for value in values]
        definitions, values = share(values, self.new_name)
        if len(cells) > 1:  # No slot may see another's new value.
            waiting = [Var(loop_symbol(self.new_name(f"next_{c.tensor}")), c.dtype) for c in cells]
            definitions += zip(waiting, values, strict=True)
            values = list(waiting)
        lets = [Let(variable, value, origins) for variable, value in definitions]
        return (*lets, *(Store(c, value, origins) for c, value in zip(cells, values, strict=True)))
