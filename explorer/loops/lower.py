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
from itertools import chain

from explorer.index.arithmetic import ZERO, Index, as_index, linearize, product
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
    SparseParts,
)
from explorer.loops.nest_builder import NestBuilder
from explorer.loops.sparse_outputs import sparse_nest
from explorer.loops.stored import SparseInput, SparseResult, Storage
from explorer.names import fresh
from explorer.scalar import typing
from explorer.scalar.expr import INT64, Const, IndexValue
from explorer.signature import Decision, Requirement, Signature, Tensor
from explorer.sparsity.lattice import Lattice
from explorer.sparsity.order import is_sparse_nest
from explorer.structured.ir import RACE, Check, Program, loops_over, symbols_of


def lower_to_loops(program: Program) -> LoopProgram:
    storage, signature = _storage(program), program.signature
    buffers = {
        name: Buffer(name, tensor.shape, tensor.dtype, program.role_of(name))
        for name, tensor in program.tensors.items()
        if not tensor.format
    }
    for role, stored in (("input", storage.inputs.values()), ("output", storage.sparse_results)):
        buffers |= {
            x.name: Buffer(x.name, x.shape, x.dtype, role) for one in stored for x in one.parts
        }
    written = (name for op in program.ops if not isinstance(op, Check) for name in op.outputs)
    body: Block = tuple(
        Alloc(x) for x in dict.fromkeys(written) if program.role_of(x) == "temporary"
    )

    checks: list[tuple[Requirement, Tensor]] = []
    decisions: dict[Decision, None] = {}
    lattices: list[Lattice] = []
    least: list[tuple[str, Index]] = []
    for op in program.ops:
        if isinstance(op, Check):
            checks.append((op.requirement, program.tensors[op.tensor]))
            body += (Nest(op.name, (op.requirement.origin,), _check(len(checks), *checks[-1])),)
        elif is_sparse_nest(op, program.tensors):
            nest, merged = sparse_nest(op, program, storage, buffers, decisions)
            body, lattices = (*body, nest), lattices + merged
            skipping = {lattice.loop for lattice in merged if () not in lattice.points}
            always = (x for x in op.loops if x.name not in skipping)
            least.append((op.name, product(loop.extent for loop in always)))
        else:
            body += (NestBuilder(op, buffers, decisions, set()).nest(signature.ranges),)

    results: list[SparseResult | str] = []
    for result in storage.results:
        if isinstance(result, str) and (buffers[result].role != "output" or result in results):
            copy = replace(buffers[result], name=fresh("result", buffers), role="output")
            buffers[copy.name] = copy
            body += (Copy(result, copy.name),)
            text = f"No loop computes {copy.name}: it is a copy of {result}."
            decisions[Decision(result, True, text)] = None
            result = copy.name
        results.append(result)
    storage = replace(storage, results=tuple(results))

    iterations = sum(product(loop.extent for loop in op.loops) for op in program.nests)
    return LoopProgram(
        _plain_signature(signature, storage),
        buffers,
        program.constants,
        body,
        storage.result_buffers,
        tuple(checks),
        decisions=tuple(decisions),
        races=RACE in program.faults,
        sparse=SparseParts(storage, tuple(lattices), as_index(iterations), tuple(least))
        if signature.is_sparse
        else None,
    )


def _storage(program: Program) -> Storage:
    taken = {*program.tensors, *(size.name for size in program.signature.sizes)}
    inputs = {t.name: SparseInput.of(t, taken) for t in program.signature.inputs if t.format}
    results = (program.tensors[name] for name in program.results)
    return Storage(
        inputs, tuple(SparseResult.of(t, taken) if t.format else t.name for t in results)
    )


def _plain_signature(signature: Signature, storage: Storage) -> Signature:
    parts = (storage.inputs[t.name].parts if t.format else [t] for t in signature.inputs)
    sizes = (*signature.sizes, *(result.capacity for result in storage.sparse_results))
    return Signature(signature.name, tuple(chain(*parts)), sizes, signature.conditions)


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
