"""Run a program at any stage. Each IR has an evaluator of its own, which is its meaning.

The evaluators are written to be read, not to be fast. Past a stated size a stage is instead
lowered the rest of the way, with no further optimisation, and run as C.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from explorer import limits
from explorer.arguments import contiguous, densified, require_memory, with_copies_of
from explorer.backend.emit import CProgram, emit
from explorer.backend.kernel import Kernel
from explorer.errors import UnsupportedError
from explorer.graph import ir as graph
from explorer.graph.ir import Graph
from explorer.index.arithmetic import Sizes, concrete
from explorer.loops import interpret
from explorer.loops.flatten import flatten
from explorer.loops.ir import LoopProgram
from explorer.loops.lower import lower_to_loops
from explorer.memory.planning import bufferize
from explorer.memory.records import BufferedProgram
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
        case BufferedProgram() if _order_matters(ir):
            return runs_as_c(_as_loops(ir), sizes)
        case Program():
            steps, iterations = evaluate.work(ir.ops, sizes)
            return steps > limits.EVALUATED_STEPS or iterations > limits.EVALUATED_ITERATIONS
        case LoopProgram():
            most = limits.SIMULATED_STATEMENTS if ir.races else limits.INTERPRETED_STATEMENTS
            return interpret.work(ir, sizes) > most
    return isinstance(ir, CProgram)


def _order_matters(program: BufferedProgram) -> bool:
    """A schedule, or a buffer that holds several values, has no meaning but its loops."""
    return isinstance(program, ScheduledProgram) or not program.memory.is_idle


def _as_loops(program: BufferedProgram) -> LoopProgram:
    """Before a schedule has ordered them, the loops cannot follow a sparse format."""
    return lower_to_loops(
        program if isinstance(program, ScheduledProgram) else _without_formats(program)
    )


def as_c(ir: Program | LoopProgram | CProgram) -> CProgram:
    match ir:
        case Program():
            plain = replace(ir.signature, in_place=False, donated=())
            return as_c(lower_to_loops(bufferize(replace(ir, signature=plain))))
        case LoopProgram():
            return emit(ir if ir.is_flat else flatten(ir))
    return ir


def run(ir: IR, call: Call) -> list[Any]:
    """The results, of which those with a sparse format are `SparseArray`s from loops on."""
    if isinstance(ir, BufferedProgram) and _order_matters(ir):
        return run(_as_loops(ir), call if isinstance(ir, ScheduledProgram) else densified(call))
    if isinstance(ir, Graph | Program):
        require_memory(tensors_of(ir), call.sizes)
        if isinstance(ir, Graph):
            return graph.run(ir, densified(call))
        if not runs_as_c(ir, call.sizes):
            return evaluate.run(ir, densified(call))
        return run(as_c(_without_formats(ir)), densified(call))
    call = with_copies_of(call, (ir.loops if isinstance(ir, CProgram) else ir).signature.donated)
    if isinstance(ir, CProgram) or runs_as_c(ir, call.sizes):
        program = as_c(ir)
        return run_loops(program.loops, call, partial(Kernel(program), allocate=evaluate.poisoned))
    return run_loops(ir, call, partial(interpret.run, ir))


def run_loops(loops: LoopProgram, call: Call, execute: Callable[[Call], list[Array]]) -> list[Any]:
    def within_limits(plain: Call) -> list[Array]:
        require_feasible(loops, plain.sizes)
        return execute(contiguous(plain))

    return loops.sparse.storage.run(call, within_limits) if loops.sparse else within_limits(call)


def require_feasible(loops: LoopProgram, sizes: Sizes) -> None:
    """Refuse a run that would take too much memory, or too many iterations over absent entries."""
    require_memory(loops.buffers.values() if loops.sparse else loops.separate_buffers, sizes)
    for nest, iterations in loops.sparse.least_iterations if loops.sparse else ():
        if (count := concrete((iterations,), sizes)[0]) > limits.CHECKED_ITERATIONS:
            raise UnsupportedError(
                f"{nest} cannot skip absent entries, so it would take {count:.0e} iterations.",
                "The notes of the loops stage say which loops visit every coordinate.",
            )


def _without_formats(program: Program) -> Program:
    tensors = {name: replace(tensor, format=None) for name, tensor in program.tensors.items()}
    inputs = tuple(tensors[tensor.name] for tensor in program.signature.inputs)
    return replace(
        program,
        tensors=tensors,
        signature=replace(program.signature, inputs=inputs, out_format=None),
    )
