"""From the chosen homes to the buffered program, with its records and its notes.

Each access is sent to its value's home. A copy that then moves nothing is dropped, one that ends a
trip may become a swap, and every copy that stays is given its reason.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from explorer.core.index.arithmetic import Rem, loaded_in, product
from explorer.core.index.notation import IndexNotation
from explorer.core.names import counted
from explorer.core.scalar.expr import Load
from explorer.core.signature import Decision, TensorRole
from explorer.memory.borders import trimmed
from explorer.memory.conditions import Allocation
from explorer.memory.homes import Home, at_home, coordinates, moves_nothing
from explorer.memory.records import (
    BufferedProgram,
    Condition,
    CopyVerdict,
    Lifetime,
    MemoryPlan,
    RemainingCopy,
)
from explorer.structured.ir import Check, Nest, Op, Program, tensors_read
from explorer.structured.naming import with_distinct_loops
from explorer.structured.queries import only_reindexes, source_of
from explorer.structured.regions import Body, Flow, Region, rewritten, scoped


def finished(
    source: Program,
    before: Program,
    state: Allocation,
    verdicts: Sequence[CopyVerdict],
    reasons: Mapping[str, str],
    total_updates: Sequence[str],
) -> BufferedProgram:
    """Build the buffered program and its `MemoryPlan` from the chosen homes.

    `source` is what the pass was given, and `before` the same with its copies written out.
    """
    state = _named_after_results(state)
    program, homes, ranges = state.program, state.homes, state.program.signature.ranges
    swaps = state.swaps() if program.signature.in_place else {}
    removed = [x.name for x in program.nests if x.name in swaps or moves_nothing(x, homes, ranges)]
    gone, in_place = set(removed), program.signature.in_place
    parts = {
        op.name: trimmed(op, state.timeline) if in_place and op.name not in state.kept else [op]
        for op in program.nests
        if op.name not in gone
    }

    def placed(op: Op) -> list[Op]:
        if isinstance(op, Check):
            return [replace(op, tensor=homes[op.tensor].buffer.name)]
        return [at_home(part, homes, ranges) for part in parts.get(op.name, ())]

    def swapping(loop: Region[Op]) -> Region[Op]:
        pairs = (pair for name, pair in swaps.items() if state.handovers[name] == loop.name)
        starts = dict(_fresh_starts(loop, state, gone))
        tested = {name: homes[name].buffer.name for name in loop.tested}
        return replace(loop.renamed(tested), carried=dict(pairs), filled_by=starts)

    reasons = {**{v.copy: _refusal(v) for v in verdicts if v.objection}, **reasons}
    copies = []
    for op in program.nests:
        if op.name in parts and source_of(op):
            size = sum(product(loop.extent for loop in part.loops) for part in parts[op.name])
            reason = reasons.get(op.name) or _why(op, source, state)
            copies.append(RemainingCopy(op.name, size, reason, bool(program.scopes[op.name])))
    ops = with_distinct_loops(rewritten(program.ops, placed, swapping), program.signature.counters)
    results = tuple(homes[name].buffer.name for name in program.results)
    lives = state.lives_of(state.timeline.lives)
    hazard = state.any_hazard()
    memory = MemoryPlan(
        source,
        before,
        substitutions=tuple(home for name, home in homes.items() if home.buffer.name != name),
        aliases=tuple(_aliases(state)),
        verdicts=tuple(verdicts),
        removed=tuple(removed),
        total_updates=tuple(total_updates),
        copies=(*copies, *_odd_trip_copies(ops, state), *_copied_results(program, results)),
        moments=tuple(state.timeline.moments),
        loops=tuple(
            sorted(
                (times[0], times[-1], loop.counter.name)
                for loop, times in state.timeline.loop_times.items()
                if loop.flow is Flow.FOR
            )
        ),
        lifetimes=tuple(Lifetime(homes[life.value], life.born, life.last) for life in lives),
        fault=str(hazard) if hazard else None,
    )
    return BufferedProgram(
        program.signature,
        {home.buffer.name: home.buffer for home in homes.values()},
        program.constants,
        ops,
        results,
        tuple(_decisions(memory, state, swaps)),
        memory=memory,
    )


def _named_after_results(state: Allocation) -> Allocation:
    """Rename each buffer after the learner's variable in it, or else after the result in it."""
    homes = dict(state.homes)
    residents = dict(state.residents)
    program = state.program
    variables = (x for x in program.signature.variables if x in homes and homes[x].is_whole)
    named: set[str] = set()
    for name in (*sorted(variables, key=lambda x: (len(x), x)), *program.results):
        old = homes[name].buffer.name
        role = program.role_of(old)
        may_rename = role is TensorRole.TEMPORARY or (
            role is TensorRole.OUTPUT and name not in program.results
        )
        if may_rename and old not in named:
            named.add(name)
            residents[name] = residents.pop(old)
            homes |= {x: replace(homes[x], buffer=program.tensors[name]) for x in residents[name]}
    return replace(state, homes=homes, residents=residents)


def _aliases(state: Allocation) -> Iterator[Home]:
    """The homes of the views that fusion removed, for those of a shared or updated buffer."""
    program = state.program
    known = {
        x: home
        for x, home in state.homes.items()
        if len(state.timeline.lives[x]) > 1 or state.housemates(x)[1:]
    }
    unfused = program.unfused or program
    for nest in filter(only_reindexes, unfused.nests):
        source, name = nest.writes[0].value, nest.outputs[0]
        if isinstance(source, Load) and source.tensor in known and name not in state.homes:
            view, viewed = unfused.tensors[name], known[source.tensor]
            own = nest.substituted(dict(zip(nest.symbols, coordinates(view.shape), strict=True)))
            cell = viewed.at(own.reads[-1].subscripts)
            known[name] = Home.of(view, viewed.buffer, cell, program.signature.ranges)
            yield known[name]


def _refusal(verdict: CopyVerdict) -> str:
    failed = next(condition for condition, why in verdict.objections.items() if why)
    if failed in (Condition.DESTINATION_UNREAD, Condition.VALUE_INTACT):
        return f"if {verdict.value} shared the memory of {verdict.destination}, {verdict.objection}"
    return verdict.objections[Condition.MOVABLE] or str(verdict.objection)


def _why(nest: Nest, fused: Program, state: Allocation) -> str:
    """The reason why a copy stays, for one that the pass never tried to remove."""
    source = source_of(nest)
    name = nest.outputs[0]
    program = state.program
    assert source
    if not nest.is_map or any(map(loaded_in, source.subscripts)):
        return "only the data says which cells it moves"
    if not program.signature.in_place and (nest.is_update or nest.name != name):
        return "in_place=False was given"
    if name in program.signature.written:
        return f"the caller must find the final value in {name}"
    if name in program.results:
        return f"{name} is a result, so it needs an array of its own"
    if name in state.kept:
        return f"a step of the schedule stores {name}"
    if name in fused.carried:
        return f"{name} is handed to the next trip as one array"
    if any(check.tensor == name for check in program.checks):
        return f"all of {name} is checked as one array"
    return "its readers do not read through it" if fused.unfused else "fuse=False was given"


def _fresh_starts(loop: Region[Op], state: Allocation, gone: set[str]) -> Iterator[tuple[str, str]]:
    """The carried buffers that a nest fills without reading them, each with that nest."""
    for home in (state.homes[name] for name in loop.carried):
        start = state.timeline.nests[state.timeline.writes[home.value.name][0].actor]
        read = [state.homes[x].buffer for x in tensors_read(start)]
        if start.name not in gone and home.buffer not in read:
            yield home.buffer.name, start.name


def _odd_trip_copies(ops: Body[Op], state: Allocation) -> Iterator[RemainingCopy]:
    for loop, scope in scoped(ops):
        if isinstance(loop, Region) and loop.carried and Rem(loop.trips, 2) != 0:
            for first in (name for name in loop.carried if name not in loop.filled_by):
                why = (
                    f"after an odd number of swaps the value must end in {first}, "
                    f"so it starts in {loop.carried[first]}"
                )
                size = state.program.tensors[first].size
                yield RemainingCopy(f"{loop.name}_odd ({first})", size, why, bool(scope))


def _copied_results(program: Program, results: Sequence[str]) -> Iterator[RemainingCopy]:
    for position, name in enumerate(results):
        is_given = program.role_of(name).is_read_only
        if is_given or name in results[:position]:
            why = f"{name} is {'not ours to give away' if is_given else 'returned twice'}"
            title = f"Result {position}" if len(results) > 1 else "The result"
            yield RemainingCopy(title, program.tensors[name].size, why)


def _decisions(
    memory: MemoryPlan,
    state: Allocation,
    swaps: Mapping[str, tuple[str, str]],
) -> Iterator[Decision]:
    program, notation = state.program, IndexNotation()
    if not program.signature.in_place:
        yield Decision("", False, "Every value has a buffer of its own: in_place=False was given.")
    for name in memory.total_updates:
        yield Decision(name, True, f"{name} replaces every cell, so it does not start from a copy.")
    for verdict in memory.verdicts:
        home = state.homes[verdict.value]
        remarks = "".join(f" For that, {x}." for x in verdict.remarks)
        if verdict.objection is None:
            what = f"{verdict.value} shares the memory of {verdict.destination}"
            if not home.is_whole:
                what += " ({} is {})".format(*home.sides(notation))
            yield Decision(
                verdict.copy, True, f"{what}, so the copy {verdict.copy} is removed.{remarks}"
            )
        elif verdict.copy in swaps:
            yield Decision(
                verdict.copy, False, f"{verdict.value} needs a second buffer: {_refusal(verdict)}."
            )
    for name, (a, b) in swaps.items():
        text = f"{a} and {b} trade places after each trip, so the copy {name} is removed."
        yield Decision(name, True, text)
    for copy in memory.copies:
        elements = copy.elements
        amount = (
            counted(int(elements), "element")
            if elements.is_Integer
            else f"{notation.index(elements)} elements"
        )
        each = " on each trip" if copy.is_repeated else ""
        yield Decision(
            copy.name, False, f"{copy.name} copies {amount}{each}, because {copy.reason}."
        )
    for name in program.signature.overwritten:
        if name in program.signature.written:
            yield Decision(name, True, f"The function writes to {name}, and the caller sees that.")
        elif name in program.results:
            yield Decision(name, True, f"The call returns a result in the donated {name}.")
        else:
            text = f"No result lives in the donated {name}: none is left with its shape and dtype."
            yield Decision(name, False, text)
