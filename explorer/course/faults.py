"""Passes that are WRONG ON PURPOSE. Only the gallery of miscompiles uses them.

Each takes what a real pass has made, and puts into it a mistake that is easy to make there.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from explorer.api.lowering import Lowering, compilation_of
from explorer.backend.emit import CProgram
from explorer.core.index.arithmetic import ZERO, Wrap
from explorer.core.scalar.expr import (
    FALSE,
    Apply,
    Expr,
    InRange,
    Load,
    Named,
    const,
    replaced,
    rewrite,
)
from explorer.core.scalar.typing import apply, select
from explorer.core.signature import Decision
from explorer.loops.ir import Block, For, LoopProgram, Store, map_expressions, with_blocks
from explorer.pipeline import Pass, Pipeline
from explorer.schedule.choices import Schedule
from explorer.structured.fusion import inlined_everywhere
from explorer.structured.ir import Nest, Program
from explorer.structured.regions import rewritten

LABEL = "WRONG ON PURPOSE, for teaching: a fault is planted in this stage."
Fault = Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class Faulty(Pipeline):
    stage: str
    fault: Fault

    def passes(self, schedule: Schedule) -> list[Pass]:
        passes = super().passes(schedule)
        return [x.followed_by(self._spoiled) if x.stage == self.stage else x for x in passes]

    def _spoiled(self, program: Any) -> Any:
        return replace(self.fault(program), decisions=(Decision("", True, LABEL),))


def planted(low: Lowering, stage: str, fault: Fault) -> Lowering:
    """The same lowering, with the fault applied to the output of one pass."""
    return Lowering(compilation_of(low).redone(pipeline=Faulty(stage=stage, fault=fault)))


def _in_nests(program: Program, change: Callable[[Nest], Nest]) -> Program:
    ops = rewritten(program.ops, lambda op: [change(op) if isinstance(op, Nest) else op])
    return replace(program, ops=ops)


def _in_expressions(program: Program, rule: Callable[[Expr], Expr]) -> Program:
    return _in_nests(program, lambda nest: nest.mapped(lambda root: rewrite(root, rule)))


def division_as_in_c(program: CProgram) -> CProgram:
    """Make integer division round towards zero, as in C, by removing the correction to floor."""
    correction = " - (a % b != 0 && (a < 0) != (b < 0))"

    def spoiled(text: str) -> str:
        return (
            f"{text.replace(correction, '')}  /* WRONG ON PURPOSE */"
            if correction in text
            else text
        )

    return replace(program, lines=tuple(replace(x, text=spoiled(x.text)) for x in program.lines))


def remainder_as_in_c(program: Program) -> Program:
    """Give each remainder the sign of the dividend, as C does, instead of the divisor's."""

    def rule(node: Expr) -> Expr:
        match node:
            case Apply("remainder", (a, b)):
                size = apply("remainder", apply("absolute", a), b)
                return apply("multiply", apply("sign", a), size)
        return node

    return _in_expressions(program, rule)


def store_inside_the_reduction(program: LoopProgram) -> LoopProgram:
    """Move the result's store into the reduction loop, so an empty reduction stores nothing."""

    def moved(block: Block) -> Block:
        match block:
            case (*before, For() as loop, Store() as with_total, Store() as store):  # A long sum.
                whole = replaced(store.value, {with_total.cell: with_total.value})
                return moved((*before, loop, replace(store, value=whole)))
            case (*before, For() as loop, Store() as store):
                return (*before, replace(loop, body=(*loop.body, store)))
        return tuple(with_blocks(statement, moved) for statement in block)

    return replace(program, body=moved(program.body))


def nothing_is_nan(program: Program) -> Program:
    """Replace each isnan test by false. An argmax then has only comparisons, and every comparison
    with a NaN is false.
    """
    return _in_expressions(
        program, lambda node: FALSE if isinstance(node, Apply) and node.op == "isnan" else node
    )


def first_lane_wins_ties(program: Program) -> Program:
    """Make the merge of an argmax's lanes ignore positions, so that the first lane wins a tie."""
    return _in_expressions(
        program, lambda node: FALSE if isinstance(node, Named) and node.name == "wins_tie" else node
    )


def read_through_the_copy(program: Program) -> Program:
    """Make a scatter read its original operand, instead of the copy that it is updating."""
    copy, scatter = program.nests
    operand = copy.reads[0].tensor

    def from_operand(read: Load) -> Load:
        return replace(read, tensor=operand) if read.tensor in scatter.outputs else read

    return _in_nests(program, lambda nest: nest.with_reads(from_operand))


def negative_index_is_outside(program: LoopProgram) -> LoopProgram:
    """Treat a negative index as out of range, so the read gives 0 instead of wrapping round."""

    def rule(node: Expr) -> Expr:
        match node:
            case Load(_, (Wrap() as wrapped,), dtype):
                return select(InRange(wrapped.args[0], ZERO, None), node, const(0, dtype))
        return node

    return replace(program, body=map_expressions(program.body, lambda root: rewrite(root, rule)))


def no_temporary(program: Program) -> Program:
    """Inline the first nest's temporary, so that new values go straight into a destination that is
    still being read.
    """
    return inlined_everywhere(program.nests[0], program)
