"""What a loop program means, one statement at a time.

Unlike C, the interpreter notices an access out of bounds, and a read of memory that was never
written. It also tells an observer about every iteration, read and write.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.errors import BrokenStage, ExplorerError
from explorer.index.arithmetic import Sizes, concrete, evaluator
from explorer.loops.ir import (
    Alloc,
    Block,
    Copy,
    Fail,
    For,
    If,
    Let,
    LoopProgram,
    Nest,
    Statement,
    Store,
    While,
    everywhere,
)
from explorer.scalar.evaluate import evaluate, reading
from explorer.scalar.expr import Array
from explorer.signature import Call
from explorer.structured.evaluate import poisoned

Observer = Callable[[str, str, tuple[int, ...]], None]
"""Called with ("read" or "write", buffer, cell), or with ("iteration", loop, (value,))."""


@dataclass
class Memory:
    cells: Array
    written: Array


class Thread:
    """The variables and buffers that are in scope."""

    def __init__(
        self, memory: dict[str, Memory], values: dict[Any, Any], observe: Observer
    ) -> None:
        self.memory = memory
        self.env = values | reading(self.read)
        self.observe = observe

    def locate(self, name: str, subscripts: tuple[Any, ...], access: str) -> tuple[int, ...]:
        cell, shape = tuple(map(int, subscripts)), self.memory[name].cells.shape
        if len(cell) != len(shape) or not all(0 <= s < n for s, n in zip(cell, shape, strict=True)):
            raise BrokenStage(f"There is a {access} of {name}{list(cell)}, outside shape {shape}.")
        self.observe(access, name, cell)
        return cell

    def read(self, name: str, subscripts: tuple[Any, ...]) -> Any:
        cell = self.locate(name, subscripts, "read")
        if not self.memory[name].written[cell]:
            raise BrokenStage(f"{name}{list(cell) or ''} is read before it is written.")
        return self.memory[name].cells[cell]

    def write(self, name: str, subscripts: tuple[Any, ...], value: Any) -> None:
        cell = self.locate(name, subscripts, "write")
        self.memory[name].cells[cell] = value
        self.memory[name].written[cell] = True


class Interpreter:
    def __init__(self, program: LoopProgram, sizes: Sizes) -> None:
        self.program = program
        self.sizes = sizes

    def memory(self, name: str, contents: Array | None = None) -> Memory:
        buffer = self.program.buffers[name]
        shape = concrete(buffer.shape, self.sizes)
        shape = (math.prod(shape),) if self.program.is_flat and shape else shape
        cells = poisoned(shape, buffer.dtype) if contents is None else contents.reshape(shape)
        return Memory(cells, np.full(shape, contents is not None))

    def block(self, block: Block, thread: Thread) -> None:
        for statement in block:
            self.statement(statement, thread)

    def statement(self, statement: Statement, thread: Thread) -> None:
        env = thread.env
        match statement:
            case Store(cell, value):
                subscripts = tuple([evaluator(s)(env) for s in cell.subscripts])
                thread.write(cell.tensor, subscripts, evaluate(value, env))
            case Let(variable, value):
                env[variable.symbol] = evaluate(value, env)
            case Alloc(buffer):
                thread.memory[buffer] = self.memory(buffer)
            case For(symbol, start, stop, body):
                for position in range(evaluator(start)(env), evaluator(stop)(env)):
                    env[symbol] = position
                    thread.observe("iteration", symbol.name, (position,))
                    self.block(body, thread)
            case While(condition, body):
                while evaluate(condition, env):
                    self.block(body, thread)
            case If(condition, body, otherwise):
                self.block(body if evaluate(condition, env) else otherwise, thread)
            case Nest(body=body):
                self.block(body, thread)
            case Copy(source, target):
                thread.memory[target] = self.memory(target, thread.memory[source].cells.copy())
            case Fail(check, position, value):
                place, found = evaluator(position)(env), evaluate(value, env)
                raise failure(self.program, check, int(place), int(found), self.sizes)


def failure(
    program: LoopProgram, check: int, position: int, value: int, sizes: Sizes
) -> ExplorerError:
    """The error for a failed check. Checks are numbered from 1, and report an int64."""
    requirement, tensor = program.checks[check - 1]
    cell = np.unravel_index(position, concrete(tensor.shape, sizes))
    actual = int(np.int64(value).astype(tensor.dtype))
    return requirement.violation(tuple(map(int, cell)), actual, sizes)


def run(program: LoopProgram, call: Call, observe: Observer = lambda *event: None) -> list[Array]:
    interpreter = Interpreter(program, call.sizes)
    given = {**program.constants, **call.arrays}
    memory = {
        name: interpreter.memory(name, given.get(name)) for name in (*given, *program.results)
    }
    with np.errstate(all="ignore"):
        interpreter.block(program.body, Thread(memory, dict(call.sizes), observe))
    shapes = [concrete(program.buffers[name].shape, call.sizes) for name in program.results]
    for name, shape in zip(program.results, shapes, strict=True):
        for cell in np.argwhere(~memory[name].written.reshape(shape))[:1].tolist():
            raise BrokenStage(f"{name}{cell or ''} is never written.")
    return [memory[name].cells.reshape(s) for name, s in zip(program.results, shapes, strict=True)]


def work(program: LoopProgram, sizes: Sizes) -> int:
    """At most how many statements a run executes."""
    trips = [
        context.most_trips for s, context in everywhere(program) if isinstance(s, Store | Let | If)
    ]
    return sum(max(count, 0) for count in concrete(tuple(trips), sizes))
