"""From a structured program to loops: its temporaries, then each check and each nest in turn.

output i, reduction k                 for i in 0..4:
init      acc = 0                         acc = 0
combine   acc += x[i, k]                  for k in 0..3:
epilogue  y[i] = acc / 3                      acc += x[i, k]
                                          y[i] = acc / 3
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from explorer.index.arithmetic import ZERO, Index, linearize
from explorer.loops.ir import (
    Alloc,
    Block,
    Buffer,
    Copy,
    Fail,
    For,
    If,
    LoopProgram,
    Nest,
)
from explorer.loops.nest_builder import NestBuilder
from explorer.names import fresh
from explorer.scalar import typing
from explorer.scalar.expr import INT64, Const, IndexValue
from explorer.signature import Decision, Requirement, Tensor
from explorer.structured.ir import Check, Program, loops_over, symbols_of


def lower_to_loops(program: Program) -> LoopProgram:
    buffers = {
        name: Buffer(name, tensor.shape, tensor.dtype, program.role_of(name))
        for name, tensor in program.tensors.items()
    }
    written = (name for op in program.ops if not isinstance(op, Check) for name in op.outputs)
    body: Block = tuple(Alloc(x) for x in dict.fromkeys(written) if buffers[x].role == "temporary")
    checks: list[tuple[Requirement, Tensor]] = []
    decisions: dict[Decision, None] = {}
    for op in program.ops:
        if isinstance(op, Check):
            checks.append((op.requirement, program.tensors[op.tensor]))
            scan = _check(len(checks), *checks[-1])
            body += (Nest(op.name, (op.requirement.origin,), scan),)
        else:
            body += (NestBuilder(op, buffers, decisions, set()).nest(program.signature.ranges),)

    results: list[str] = []
    for name in program.results:
        if buffers[name].role != "output" or name in results:
            copy = replace(buffers[name], name=fresh("result", buffers), role="output")
            buffers[copy.name] = copy
            body += (Copy(name, copy.name),)
            text = f"No loop computes {copy.name}: it is a copy of {name}."
            decisions[Decision(name, True, text)] = None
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
