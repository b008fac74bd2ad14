"""Run a program at any stage. Each IR has an evaluator of its own, which is its meaning.

The evaluators are written to be read, not to be fast. Past a stated size a stage is instead
lowered the rest of the way, with no further optimisation, and run as C.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from explorer import limits
from explorer.arguments import contiguous, require_memory
from explorer.backend.emit import CProgram, emit
from explorer.backend.kernel import Kernel
from explorer.graph import ir as graph
from explorer.graph.ir import Graph
from explorer.index.arithmetic import Sizes
from explorer.loops import interpret
from explorer.loops.flatten import flatten
from explorer.loops.ir import LoopProgram
from explorer.loops.lower import lower_to_loops
from explorer.scalar.expr import Array
from explorer.schedule.plan import ScheduledProgram
from explorer.signature import Call, Tensor
from explorer.structured import evaluate
from explorer.structured.ir import Program

IR: TypeAlias = Graph | Program | LoopProgram | CProgram


def tensors_of(ir: IR) -> Iterable[Tensor]:
    if isinstance(ir, Graph | Program):
        return ir.tensors.values()
    return (ir.loops if isinstance(ir, CProgram) else ir).buffers.values()


def runs_as_c(ir: IR, sizes: Sizes) -> bool:
    match ir:
        case ScheduledProgram():
            return runs_as_c(lower_to_loops(ir), sizes)
        case Program():
            steps, iterations = evaluate.work(ir.nests, sizes)
            return steps > limits.EVALUATED_STEPS or iterations > limits.EVALUATED_ITERATIONS
        case LoopProgram():
            return interpret.work(ir, sizes) > limits.INTERPRETED_STATEMENTS
    return isinstance(ir, CProgram)


def as_c(ir: Program | LoopProgram | CProgram) -> CProgram:
    match ir:
        case Program():
            return as_c(lower_to_loops(ir))
        case LoopProgram():
            return emit(ir if ir.is_flat else flatten(ir))
    return ir


def run(ir: IR, call: Call) -> list[Array]:
    if isinstance(ir, ScheduledProgram):  # An order has no meaning but its loops.
        return run(lower_to_loops(ir), call)
    require_memory(tensors_of(ir), call.sizes)
    call = contiguous(call)
    if isinstance(ir, Graph):
        return graph.run(ir, call)
    if isinstance(ir, CProgram) or runs_as_c(ir, call.sizes):
        return Kernel(as_c(ir))(call, allocate=evaluate.poisoned)
    return evaluate.run(ir, call) if isinstance(ir, Program) else interpret.run(ir, call)
