"""A run of sparse loops, cut into steps by watching the interpreter.

A step is one iteration of a lattice's loop, the test that ends such a loop, or the statements
between two of them. Nothing here merges anything: every position and value is one that the
interpreter read or wrote.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from explorer.arguments import with_copies_of
from explorer.draw.cursors import Cursor, MergeLoop, Run, Step
from explorer.errors import UnsupportedError
from explorer.index.arithmetic import Symbol, loaded_in
from explorer.loops import interpret
from explorer.loops.interpret import Memory, Thread
from explorer.loops.ir import For, Let, LoopProgram, Nest, Statement, While, everywhere
from explorer.lowering import Lowering
from explorer.running import run_loops
from explorer.scalar.expr import Array, IndexValue
from explorer.scalar.notation import Notation
from explorer.signature import Call
from explorer.sparsity.lattice import Lattice

MOST_CELLS = 400
MOST_STATEMENTS = 10_000
SMALLER = "Step through smaller arrays: the loops are the same."


def _merge_loop(loop: Statement, lattices: Sequence[Lattice]) -> MergeLoop | None:
    """None unless the statement is the loop for a point of one of these lattices."""
    if not isinstance(loop, For | While) or loop.point is None:
        return None
    operands = loop.point.operands
    lattice = next(x for x in lattices if x.loop == loop.point.loop)
    # Its body starts by reading each operand's coordinate, unless the lanes of a vector do.
    lets = [statement for statement in loop.body[: len(operands)] if isinstance(statement, Let)]
    return MergeLoop(loop, lattice, operands, tuple(zip(operands, lets, strict=False)))


class Recorder:
    """The interpreter's observer and visitor."""

    def __init__(self, program: LoopProgram) -> None:
        assert program.sparse
        self.program = program
        self.loops: dict[int, MergeLoop] = {}
        self.owners: dict[int, MergeLoop | None] = {}
        """The innermost lattice loop that each statement is, or is inside."""
        self.counters: dict[int, list[Symbol]] = {}
        """The indices of the dense loops around each statement."""
        for statement, context in everywhere(program):
            self.counters[id(statement)] = [
                x.symbol for x in context.loops if id(x) not in self.loops
            ]
            nests = [x.name for x in context.around if isinstance(x, Nest)]
            lattices = [x for x in program.sparse.lattices if x.nest in nests]
            if loop := _merge_loop(statement, lattices):
                self.loops[id(statement)] = loop
            around = (self.loops.get(id(x)) for x in (statement, *reversed(context.around)))
            self.owners[id(statement)] = next(filter(None, around), None)

        self.readers: dict[int, Cursor] = {}
        """The statements that read a coordinate."""
        for operand, let in (pair for loop in self.loops.values() for pair in loop.coordinates):
            assert isinstance(let.value, IndexValue)
            crd = next(x for x in loaded_in(let.value.index) if x == let.value.index)
            variable = Notation().index(crd.subscripts[0])
            self.readers[id(let)] = Cursor(operand, crd.tensor, variable, 0)
        self.kept = {x.variable: x for x in self.readers.values() if x.variable in program.buffers}
        """The cursors that outlast one loop, and so are in memory."""

    def execute(self, call: Call) -> list[Array]:
        self.steps: list[Step] = []
        self.cursors: dict[tuple[str, str], Cursor] = {}
        self.count = 0
        call = with_copies_of(call, self.program.signature.overwritten)
        results = interpret.run(self.program, call, self.observe, False, self.visit)
        if self.steps:
            self.finish_statement()
            self.finish_step()
        return results

    def visit(self, statement: Statement, threads: list[Thread]) -> None:
        (self.thread,), self.count = threads, self.count + 1
        self.require_small()
        if self.steps:
            self.finish_statement()
        owner = self.owners[id(statement)]
        if not self.steps or self.begins_step(statement, owner):
            if self.steps:
                self.steps[-1].following = statement
                self.finish_step()
            around = self.counters[id(statement)]
            self.steps.append(Step(owner, {x.name: self.thread.env[x] for x in around}))
        self.steps[-1].statements.append(statement)
        loop = owner and owner.statement
        if isinstance(loop, For) and statement is loop.body[0]:
            self.steps[-1].named[loop.symbol.name] = self.thread.env[loop.symbol]
        self.stored: list[tuple[str, tuple[int, ...]]] = []

    def require_small(self) -> None:
        if self.count > MOST_STATEMENTS:
            raise UnsupportedError(
                f"This run has more than {MOST_STATEMENTS:,} statements to step through.", SMALLER
            )
        for name, memory in self.thread.memory.items():
            if memory.cells.size > MOST_CELLS:
                raise UnsupportedError(
                    f"{name} has {memory.cells.size:,} cells, and only {MOST_CELLS} can be drawn.",
                    SMALLER,
                )

    def begins_step(self, statement: Statement, owner: MergeLoop | None) -> bool:
        step = self.steps[-1]
        if owner is not step.loop or id(statement) in self.loops:
            return True
        return bool(owner and statement is owner.statement.body[0] and step.iterates)

    def observe(self, event: str, name: str, cell: tuple[int, ...]) -> None:
        step = self.steps[-1]
        if event == "read":
            step.read.add((name, cell))
            reader = self.readers.get(id(step.statements[-1]))
            if reader and reader.crd == name:
                step.reading.append(self.move(reader, cell[0]))
        elif event == "write":
            self.stored.append((name, cell))

    def move(self, cursor: Cursor, position: int) -> Cursor:
        self.cursors[cursor.crd, cursor.operand] = moved = replace(cursor, position=position)
        return moved

    def finish_statement(self) -> None:
        step, statement = self.steps[-1], self.steps[-1].statements[-1]
        if isinstance(statement, Let):
            step.named[statement.variable.symbol.name] = self.thread.env[statement.variable.symbol]
        for name, cell in self.stored:
            step.written[name, cell] = value = self.thread.memory[name].cells[cell]
            if name in self.kept:
                self.move(self.kept[name], int(value))

    def finish_step(self) -> None:
        self.steps[-1].cursors = list(self.cursors.values())
        self.steps[-1].memory = {
            name: Memory(memory.cells.copy(), memory.written.copy())
            for name, memory in self.thread.memory.items()
            if name not in self.kept
        }


def recorded(lowering: Lowering, arrays: Sequence[Any]) -> Run:
    """The `loops` stage on these arrays, with concurrent iterations taken one at a time."""
    program = lowering._loops("loops")
    recorder = Recorder(program)
    run_loops(program, lowering._bind(arrays), recorder.execute)
    return Run(program, lowering._traced.colours, recorder.loops, recorder.steps)
