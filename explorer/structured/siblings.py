"""Fusion's fourth rule: two reductions over the same reads become one nest with two outputs.

    m[i] = max over j of x[i, j]
    p[i] = argmax over j of x[i, j]       become one pass over x, with the slots of both

If they fold the very same state, as the two halves of a top-k do, it is kept only once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import replace

from explorer import limits
from explorer.index.arithmetic import loop_symbol
from explorer.names import fresh
from explorer.scalar.expr import Expr, Var, loads, rewrite
from explorer.scalar.reducers import side_by_side
from explorer.signature import Decision
from explorer.structured.ir import Combiner, MapReduce, Op, Role, tensors_used, tensors_written
from explorer.structured.repeat import Body, Repeat


def merge_siblings(ops: Body[Op], stored: Collection[str], decisions: list[Decision]) -> Body[Op]:
    places: list[Op | Repeat[Op] | None] = list(ops)
    families: dict[Hashable, list[int]] = defaultdict(list)
    for place, op in enumerate(ops):
        if isinstance(op, Repeat):
            places[place] = replace(op, body=merge_siblings(op.body, stored, decisions))
        if not isinstance(op, MapReduce) or op.name in stored or not (family := _family(op)):
            continue
        for earlier in families[family][-1:]:
            first = places[earlier]
            assert isinstance(first, MapReduce)
            between = [other for other in places[earlier + 1 : place] if other]
            if not _feeds([first, *between], [op]):
                home = earlier
            elif not _feeds([first], [*between, op]):
                home = place
            else:
                text = (
                    f"{op.name} cannot share a pass with {first.name}: it needs that result first."
                )
                decisions.append(Decision(op.name, False, text))
                continue
            if len(first.outputs) < limits.SIBLINGS:
                places[earlier] = places[place] = None
                places[place := home] = _together(first, op)
                text = f"Rule 4: {op.name} reads what {first.name} reads, so one pass makes both."
                decisions.append(Decision(op.name, True, text))
        families[family].append(place)
    return tuple(op for op in places if op)


def _family(op: MapReduce) -> Hashable:
    """Equal for reductions with the same loops and the same reads."""
    reads = frozenset(loads(*(slot.step for slot in op.slots)))
    is_reduction = any(loop.role is Role.REDUCTION for loop in op.loops)
    return is_reduction and reads and op.combiner and op.combiner.reducer and (op.loops, reads)


def _feeds(producers: list[Op | Repeat[Op]], consumers: list[Op | Repeat[Op]]) -> bool:
    written = {name for op in producers for name in tensors_written(op)}
    return any(name in written for op in consumers for name in tensors_used(op))


def _together(first: MapReduce, second: MapReduce) -> MapReduce:
    assert first.combiner and first.combiner.reducer and second.combiner and second.combiner.reducer
    combiner, slots = first.combiner, first.slots
    if second.slots != first.slots:
        taken = {slot.variable.symbol.name for slot in first.slots}
        renamed: dict[Expr, Var] = {}
        for slot in second.slots:
            taken.add(name := fresh(slot.variable.symbol.name, taken))
            renamed[slot.variable] = Var(loop_symbol(name), slot.variable.dtype)
        both = side_by_side(first.combiner.reducer, second.combiner.reducer)
        second = second.mapped(lambda e: rewrite(e, lambda node: renamed.get(node, node)))
        slots += tuple(replace(slot, variable=renamed[slot.variable]) for slot in second.slots)
        combiner = Combiner.of(both)
    return replace(
        first,
        slots=slots,
        combiner=combiner,
        writes=first.writes + second.writes,
        origins=tuple(dict.fromkeys(first.origins + second.origins)),
        step_origins=tuple(dict.fromkeys(second.step_origins + first.step_origins)),
    )
