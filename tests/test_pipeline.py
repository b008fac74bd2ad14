"""The stages that are shown are the stages that are compiled, whatever the schedule."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import integers, same

import explorer as ex
from explorer.api.lowering import compilation_of
from explorer.backend.emit import CProgram
from explorer.core.scalar.expr import Apply, rewrite
from explorer.course.faults import planted
from explorer.graph.ir import Graph
from explorer.loops.ir import LoopProgram, map_expressions
from explorer.schedule import steps

X, Y = integers(6, 4), integers(6, 4, seed=1)
SCHEDULES = {
    "no step": lambda low: low,
    "split": lambda low: low.split("i", 4),
    "materialize": lambda low: low.materialize("multiply0"),
    "several": lambda low: low.materialize("multiply0").compute_at("multiply0", "i").math(),
}


def affine(x, y):
    return x * 2 + y


def subtracting(expr):
    def rule(node):
        is_sum = isinstance(node, Apply) and node.op == "add"
        return replace(node, op="subtract") if is_sum else node

    return rewrite(expr, rule)


def with_add_as_subtract(ir):
    match ir:
        case Graph():
            return compilation_of(ex.lower(lambda x, y: x * 2 - y, X, Y)).traced.graph
        case LoopProgram():
            return replace(ir, body=map_expressions(ir.body, subtracting))
        case CProgram():
            lines = (replace(x, text=x.text.replace("+ y[", "- y[")) for x in ir.lines)
            return replace(ir, lines=tuple(lines))

    def in_nest(nest):
        loops = (replace(x, producers=tuple(map(in_nest, x.producers))) for x in nest.loops)
        return replace(nest.mapped(subtracting), loops=tuple(loops))

    return replace(ir, ops=tuple(map(in_nest, ir.ops)))


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("stage", [stage.name for stage in ex.lower(affine, X, Y).stages])
def test_a_fault_planted_in_any_stage_reaches_the_c(stage, schedule):
    low = ex.lower(affine, X, Y)
    same(SCHEDULES[schedule](low)(X, Y), X * 2 + Y)
    steps_after = SCHEDULES[schedule](planted(low, stage, with_add_as_subtract))
    steps_before = planted(SCHEDULES[schedule](low), stage, with_add_as_subtract)
    for faulty in (steps_after, steps_before):
        same(faulty(X, Y), X * 2 - Y)
    assert steps_after.check(X, Y).first_failure == stage


def test_a_step_shows_in_the_first_stage_that_it_changes():
    low = ex.lower(lambda x: x * 2 + 1, X)
    stored = low.materialize("multiply0")
    assert [len(stored[x].nests) for x in ("fused", "buffered", "scheduled", "c")] == [2] * 4
    inlined = stored.inline("multiply0")
    assert [len(inlined[x].nests) for x in ("fused", "buffered", "scheduled", "c")] == [1] * 4


def test_a_step_runs_again_only_the_passes_that_read_it():
    low = ex.lower(affine, X, Y)

    def rerun(other):
        return [
            new.name for new, old in zip(other.stages, low.stages, strict=True) if new is not old
        ]

    assert rerun(low.split("i", 2)) == ["scheduled", "loops", "flat", "c"]
    assert rerun(low.materialize("multiply0"))[:2] == ["fused", "buffered"]


def test_a_step_is_data_and_the_script_is_its_printed_form():
    low = ex.lower(affine, X, Y)
    scheduled = low.split("i", np.int64(4), "peel").reorder("j", "i_i").parallel("i_o", threads=2)
    assert compilation_of(scheduled).steps == (
        steps.Split("i", 4, tail="peel"),
        steps.Reorder(("j", "i_i")),
        steps.Parallel("i_o", threads=2),
    )
    assert eval(scheduled.script, {"low": low}).c == scheduled.c
    assert compilation_of(low).after_all(compilation_of(scheduled).steps).c.source == scheduled.c
