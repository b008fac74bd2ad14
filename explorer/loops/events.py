"""A run as a list of steps: what each statement read and wrote, and what it was made from.

It comes from watching the interpreter, so dense, scheduled, sparse and in-place programs all give
the same kind of list. The lanes of a vector take one step together. Threads take turns, unless a
race was forced, which only shows when they run in lockstep.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from explorer import limits
from explorer.errors import DomainError, OutOfBounds, UnsupportedError
from explorer.index.arithmetic import Symbol, concrete, evaluator
from explorer.loops import interpret
from explorer.loops.cache import Cache, Simulation
from explorer.loops.interpret import Memory, Thread
from explorer.loops.ir import (
    Alloc,
    Block,
    Copy,
    For,
    If,
    Let,
    LoopProgram,
    Nest,
    Statement,
    Store,
    Swap,
    While,
    evaluated,
    everywhere,
    with_blocks,
)
from explorer.scalar.evaluate import evaluate, reading
from explorer.scalar.expr import (
    TRUE,
    Apply,
    Array,
    Expr,
    IfNonEmpty,
    Load,
    children,
    free_symbols,
    index_loads,
    loads,
    own_indices,
    walk,
)
from explorer.scalar.table import SELECT
from explorer.signature import Call
from explorer.structured.ir import Mode

Cell = tuple[str, tuple[int, ...]]


class TooLong(UnsupportedError):
    def __init__(self, cause: str) -> None:
        super().__init__(cause, "Play it on smaller arrays: the loops are the same.")


@dataclass(eq=False)
class Value:
    """One number of the run: a cell as it was given, or something computed from others."""

    number: Any = None
    given: Cell | None = None
    sources: list[Value] = field(default_factory=list)


@dataclass
class Touch:
    cell: Cell
    misses: tuple[bool, ...]
    """In each of the caches."""
    written: Value | None = None


@dataclass
class Step:
    statement: Statement
    counters: dict[Symbol, list[int]]
    """Of the loops around it. Lanes and threads in lockstep give several values."""
    cleared: list[str]
    """The buffers that were allocated since the step before."""
    touches: list[Touch] = field(default_factory=list)
    outcomes: list[Any] = field(default_factory=list)
    """What a let named, or what a test found."""


@dataclass
class Run:
    program: LoopProgram
    shapes: dict[str, tuple[int, ...]]
    given: list[Value]
    steps: list[Step]
    failure: str = ""


def _taking_turns(block: Block) -> Block:
    inside = (with_blocks(statement, _taking_turns) for statement in block)
    return tuple(
        replace(s, mode=Mode.SERIAL, purpose=s.kind)
        if isinstance(s, For) and s.mode is Mode.PARALLEL
        else s
        for s in inside
    )


class Recorder:
    def __init__(self, program: LoopProgram, caches: Sequence[Cache]) -> None:
        self.program = (
            program if program.races else replace(program, body=_taking_turns(program.body))
        )
        self.caches = caches
        self.loops = {id(s): context.loops for s, context in everywhere(self.program)}

    def execute(self, call: Call) -> list[Array]:
        """Runs the program, and leaves the record of it in `run`."""
        shapes = {
            x: concrete(buffer.shape, call.sizes) for x, buffer in self.program.buffers.items()
        }
        for name, shape in shapes.items():
            if (size := int(np.prod(shape, dtype=object))) > limits.PLAYED_CELLS:
                raise TooLong(
                    f"{name} has {size:,} cells, and {limits.PLAYED_CELLS:,} can be drawn."
                )
        self.run = Run(self.program, shapes, [], [])
        self.simulations = [Simulation(self.program, call.sizes, cache) for cache in self.caches]
        self.holders: dict[int, tuple[Memory, dict[tuple[int, ...], Value]]] = {}
        self.cleared: list[str] = []
        self.pending: list[tuple[Value, Memory, tuple[int, ...]]] = []
        self.visits = 0
        try:
            results = interpret.run(self.program, call, visit=self.visit)
        except (OutOfBounds, DomainError) as error:
            self.run.failure = error.cause
            raise
        finally:
            self.settle()
        return results

    def held(self, memory: Memory) -> dict[tuple[int, ...], Value]:
        """By the memory and not by its name, which a swap changes and threads share."""
        return self.holders.setdefault(id(memory), (memory, {}))[1]

    def settle(self) -> None:
        """A write is observed before it happens, so its number is fetched afterwards."""
        for value, memory, cell in self.pending:
            value.number = memory.cells[cell]
        self.pending.clear()

    def note_given(self, thread: Thread) -> None:
        """The cells that hold a value before the first statement."""
        for name, memory in thread.memory.items():
            for cell in map(tuple, np.argwhere(memory.written).tolist()):
                self.held(memory)[cell] = value = Value(memory.cells[cell], (name, cell))
                self.run.given.append(value)

    def visit(self, statement: Statement, threads: list[Thread]) -> None:
        self.settle()
        if threads and not self.visits:
            self.note_given(threads[0])
        self.visits += 1
        if len(self.run.steps) >= limits.PLAYED_STEPS or self.visits > 4 * limits.PLAYED_STEPS:
            raise TooLong(f"This run has more than {limits.PLAYED_STEPS:,} steps to play.")
        if isinstance(statement, Alloc):
            self.cleared.append(statement.buffer)
        if isinstance(statement, For):  # An earlier let may have had its name.
            for thread in threads:
                thread.env.pop((Value, statement.symbol), None)
        is_silent = isinstance(statement, For) and not loads(*evaluated(statement))
        if is_silent or isinstance(statement, Alloc | Nest) or not threads:
            return

        around = [loop.symbol for loop in self.loops[id(statement)]]
        counters = {s: list(dict.fromkeys(int(t.env[s]) for t in threads)) for s in around}
        self.run.steps.append(step := Step(statement, counters, self.cleared))
        self.cleared = []
        if isinstance(statement, Swap):
            for simulation in self.simulations:
                simulation.swap(statement)
        for thread in threads:
            self.foresee(step, thread)

    def foresee(self, step: Step, thread: Thread) -> None:
        """Work out what the statement is made from, while the cells are still as they were."""
        quiet = thread.env | reading(lambda name, cell: thread.memory[name].cells[cell])
        made = Value()
        match step.statement:
            case Store(value=value):
                made.sources = list(self.sources(value, thread, quiet))
            case Let(variable, value):
                made.sources = list(self.sources(value, thread, quiet))
                thread.env[Value, variable.symbol] = made
                step.outcomes.append(evaluate(value, quiet))
            case If(condition) | While(condition):
                step.outcomes.append(bool(evaluate(condition, quiet)))
            case For(condition=condition) if condition is not TRUE:
                step.outcomes.append(bool(evaluate(condition, quiet)))
        thread.observe = partial(self.observe, step, thread, made)

    def sources(self, root: Expr, thread: Thread, env: dict[Any, Any]) -> Iterator[Value]:
        """A pad or a concatenation reads on both sides, but only the selected side counts."""

        def used(node: Expr) -> tuple[Expr, ...]:
            match node:
                case Apply(op, (test, a, b)) if op == SELECT and not loads(test):
                    return test, a if evaluate(test, env) else b
                case IfNonEmpty(extent) if evaluator(extent)(env) <= 0:
                    return ()
            return children(node)

        for node in walk(root, into=used):
            reads = index_loads(own_indices(node))
            if isinstance(node, Load):
                reads.append(node)
            for read in reads:
                held = self.held(thread.memory[read.tensor])
                yield from filter(None, [held.get(concrete(read.subscripts, env))])
            if not children(node):
                yield from filter(None, (env.get((Value, s)) for s in free_symbols(node)))

    def observe(
        self, step: Step, thread: Thread, made: Value, event: str, name: str, cell: tuple[int, ...]
    ) -> None:
        if event == "iteration":
            return
        touch = Touch((name, cell), tuple(x.touch(name, cell) for x in self.simulations))
        step.touches.append(touch)
        if event == "write":
            if isinstance(step.statement, Copy):
                source = self.held(thread.memory[step.statement.source]).get(cell)
                made = Value(sources=[source] if source else [])
            touch.written = self.held(thread.memory[name])[cell] = made
            self.pending.append((made, thread.memory[name], cell))
