"""Small changes that let a large copy go. None of them changes what the program computes.

There are two, besides dropping the copy that starts an update of every cell:

    hoist   r = a @ b               y = copy of x           r can be built in y[k] only if y,
            y = copy of x     to    check k                 k and the check of k come first
            check k                 r = a @ b

    save    y[k] = y[k, ::-1]       v = y[k, ::-1]          one row is set aside, so the rest
                              to    y[k] = v                of y need not be copied
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from explorer.core.index.arithmetic import counters_in
from explorer.core.names import fresh
from explorer.core.scalar.expr import TRUE, Expr, eager_children, free_symbols, loads, rewrite, walk
from explorer.core.signature import Tensor
from explorer.memory.hazards import Hazard
from explorer.memory.liveness import Timeline
from explorer.structured.ir import (
    Bind,
    Check,
    Loop,
    Nest,
    Op,
    Program,
    Write,
    ranges_inside,
    symbols_of,
    tensors_used,
    tensors_written,
)
from explorer.structured.queries import overwrites
from explorer.structured.regions import Body, Region, rewritten
from explorer.structured.verify import escapes, gap

Item = Op | Region[Op]


def without_dead_starts(program: Program) -> tuple[Program, list[str]]:
    """Drop the copy before each update that replaces every cell. Also return the updates' names."""

    def covers(nest: Nest) -> bool:
        shape, cell = program.tensors[nest.outputs[0]].shape, nest.writes[0].subscripts
        same_size = {x.extent for x in nest.loops} | {1} == {*shape, 1}
        return same_size and gap(nest.loops, cell, shape, program.signature.ranges) is None

    total = {op.outputs: op.name for op in program.nests if overwrites(op) and covers(op)}
    if not total or not program.signature.in_place:
        return program, []

    def changed(op: Op) -> list[Op]:
        if isinstance(op, Check) or op.outputs not in total:
            return [op]
        return [op] if op.is_update else []

    return replace(program, ops=rewritten(program.ops, changed)).pruned(), list(total.values())


def _in_block_of(program: Program, name: str, change: Callable[[Body[Op]], Body[Op]]) -> Program:
    def block(ops: Body[Op]) -> Body[Op]:
        is_here = any(op.name == name and not isinstance(op, Region) for op in ops)
        return change(ops) if is_here else ops

    ops = rewritten(program.ops, lambda op: [op], lambda loop: replace(loop, body=block(loop.body)))
    return replace(program, ops=block(ops))


def hoisted(
    program: Program, update: Nest, values: Collection[str], needs: Collection[str]
) -> tuple[Program, list[Item]]:
    """Move the ops that compute and check `needs` above the first op that writes one of `values`.

    Also gives what was moved, which is nothing if they depend on those values.
    """
    moved: list[Item] = []

    def reordered(ops: Body[Op]) -> Body[Op]:
        last = next(n for n, op in enumerate(ops) if op is update)
        first = next(n for n, op in enumerate(ops) if any(x in values for x in tensors_written(op)))
        wanted = set(needs)
        for op in reversed(ops[first:last]):
            if wanted.intersection([op.tensor] if isinstance(op, Check) else tensors_written(op)):
                moved.insert(0, op)
                wanted.update(tensors_used(op))
        passes_a_size = any(isinstance(op, Bind) for op in ops[first:last])
        parts_a_branch = any(isinstance(op, Region) and not op.flow.is_loop for op in moved)
        needs_them = any(x in values for op in moved for x in tensors_written(op))
        if passes_a_size or parts_a_branch or needs_them:
            moved.clear()
        staying = (op for op in ops[first:] if not any(op is other for other in moved))
        return (*ops[:first], *moved, *staying)

    return _in_block_of(program, update.name, reordered), moved


def saved(timeline: Timeline, hazard: Hazard, start: Nest) -> tuple[Program, Nest] | None:
    """Add a nest that saves what the hazard would overwrite, and make the reader use that.

    `start` is the copy that begins the update. Return the new program and the new nest, or None if
    the value cannot be saved.
    """
    program, reader = timeline.program, hazard.read.nest
    if reader is None or reader is start or any(w.when is not TRUE for w in reader.writes):
        return None
    if reader is hazard.write.nest and overwrites(reader):
        part = reader.writes[0].value
        before = reader
        wanted = f"{reader.name}_value"
    else:
        part = program.tensors[hazard.read.value][hazard.read.subscripts]
        before, wanted = start, f"{hazard.read.value}_saved"
        is_eager = part in walk(*reader.expressions, into=eager_children)
        if not is_eager or not _can_be_read(timeline, part, hazard.read.loops, start, reader):
            return None

    loops = tuple(Loop(x.symbol, x.extent) for x in reader.loops if x.symbol in free_symbols(part))
    if any(escapes(part, ranges_inside(loops, program.signature.ranges), program.tensors)):
        return None  # It was in bounds only because one of the other loops has an iteration.
    name = fresh(wanted, {*program.tensors, *timeline.times})
    tensor = Tensor(name, tuple(loop.extent for loop in loops), part.dtype)
    write = Write(name, symbols_of(loops), part)
    saver = Nest(name, loops, (write,), origins=reader.all_origins)

    def changed(op: Op) -> list[Op]:
        made: list[Op] = [saver] if op is before else []
        if op is reader:
            op = reader.mapped(lambda e: rewrite(e, lambda x: write.cell if x is part else x))
        return [*made, op]

    ops = rewritten(program.ops, changed)
    return replace(program, ops=ops, tensors={**program.tensors, name: tensor}), saver


def _can_be_read(
    timeline: Timeline, part: Expr, loops: Sequence[Loop], start: Nest, reader: Nest
) -> bool:
    """Whether `part` can be read as early as `start`, and give the same value there.

    Its counters must be in scope, and its indices must have been checked by then.
    """
    scope, then = timeline.scopes[start.name], timeline.times[start.name]
    used = counters_in(*free_symbols(part), *(loop.extent for loop in loops))
    if timeline.scopes[reader.name][: len(scope)] != scope or {*used} - {x.counter for x in scope}:
        return False
    until = timeline.times[reader.name]
    tensors = {read.tensor for read in loads(part)}
    if until < then or any(
        then <= life.born < until for x in tensors for life in timeline.lives[x]
    ):
        return False
    passed, pending = set(), set()
    for check in (x for x in timeline.program.checks if x.tensor in tensors):
        bounds = check.tensor, check.requirement.low, check.requirement.high
        time, around = timeline.times[check.name], timeline.scopes[check.name]
        if time < then and around == scope[: len(around)]:
            passed.add(bounds)
        elif then < time < until:
            pending.add(bounds)
    return pending <= passed
