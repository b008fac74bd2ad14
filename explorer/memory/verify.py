"""Check the finished buffer plan.

No value may be read after it was overwritten, and no substituted access may leave its buffer.
"""

from __future__ import annotations

from explorer.errors import BrokenStage
from explorer.memory.records import BufferedProgram
from explorer.structured.ir import tensors_used
from explorer.structured.verify import escapes, nests_with_ranges


def verify_consumption(program: BufferedProgram) -> None:
    if program.memory.fault:
        raise BrokenStage(
            f"A value is used after it was consumed: {program.memory.fault}.",
            "The two share a buffer, and the pass did not see that one is still needed.",
        )


def verify(program: BufferedProgram) -> None:
    verify_consumption(program)
    shared = {home.buffer.name for home in program.memory.substitutions}
    for nest, outside in nests_with_ranges(program):
        if shared.isdisjoint((*tensors_used(nest), *nest.outputs)):
            continue
        for expr, ranges in nest.accesses(outside):
            for fault in escapes(expr, ranges, program.tensors):
                raise BrokenStage(f"{nest.name} is unsafe: {fault}.")
