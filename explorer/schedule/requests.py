"""From a learner's call to a new plan: find what its names mean, judge it, and record it.

For `low.reorder("k", "j")`, `move` finds the one nest that has both loops, applies the move, and
asks `dependence` whether the new order is legal. `finished` then adds the step to the plan, with
its notes. `producers` and `launch` hold the steps that are more than moves.

Here a nest goes by its `anchor`, which is not always the name that the learner sees.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from explorer import limits
from explorer.errors import IllegalSchedule
from explorer.names import listed
from explorer.schedule.dependence import Conflict, Order, broken_in_place, judge
from explorer.schedule.explain import describe, refusal
from explorer.schedule.moves import Mark, Move, Reorder, Reverse, Substitution, apply_move
from explorer.schedule.plan import Plan, Step
from explorer.schedule.routines import Routine
from explorer.schedule.sparse_rules import chain_loop, require_walkable
from explorer.structured.ir import MapReduce, Mode
from explorer.structured.queries import source_of
from explorer.structured.regions import Flow, regions

CHAIN_LANES = 8


@dataclass(frozen=True)
class Request:
    plan: Plan
    call: str
    """As the learner would write it, such as split("j", 4)."""
    nest: str | None
    """The learner's nest=."""
    force: bool

    def shown(self, name: str) -> MapReduce:
        """The nest as the learner sees it, after every step so far."""
        return self.plan.layout.ops[name]

    def named(self, wanted: object, what: str) -> str:
        """The nest of this name, or the one that this value was fused into."""
        nests, memory = self.plan.nests, self.plan.buffered.memory
        for verdict in memory.verdicts:
            if verdict.copy == wanted and verdict.copy in memory.removed:
                return self.named(verdict.value, what)
        exact = [name for name, op in nests.items() if op.name == wanted]
        fused = [
            name for name, op in nests.items() if any(o.value == wanted for o in op.all_origins)
        ]
        if not exact and not fused and wanted in self.plan.layout.ops:
            raise IllegalSchedule(
                f"{wanted} belongs to a pack or a routine, and takes no steps of its own.",
                "Schedule the nest that it is inside.",
            )
        if not exact and len(fused) != 1:
            names = listed([op.name for op in nests.values()]) or "none"
            raise IllegalSchedule(f"There is no {what} {wanted!r}.", f"The nests are {names}.")
        return (exact or fused)[0]

    def with_loops(self, loops: Sequence[object]) -> list[str]:
        """The nests that have all of these loops."""
        names = list(self.plan.nests) if self.nest is None else [self.named(self.nest, "nest")]
        known = {name: self.plan.layout.own_names[name] for name in names}
        if self.nest is not None:  # There can be no doubt, so i will do for i2.
            known = {name: {own: own for own in x.values()} | x for name, x in known.items()}
        found = [
            name for name in names if all(isinstance(x, str) and x in known[name] for x in loops)
        ]
        if not found:
            self.require_no_counter(loops)
            missing = [repr(x) for x in loops if not any(x in list(own) for own in known.values())]
            existing = (
                f"{op.name} has {listed([loop.name for loop in op.loops]) or 'none'}"
                for op in map(self.shown, names)
            )
            raise IllegalSchedule(
                f"There is no loop {listed(missing, 'or')}."
                if missing
                else "No one nest has all of these loops.",
                f"The loops: {'; '.join(existing) or 'this program has none'}.",
            )
        return found

    def require_no_counter(self, loops: Sequence[object]) -> None:
        for loop in regions(self.plan.values.ops):
            if loop.flow is Flow.FOR and loop.counter.name in loops:
                raise IllegalSchedule(
                    f"{loop.counter.name} counts the trips of {loop.name}, and each trip needs "
                    "what the one before it made.",
                    "Schedule the loops of a nest inside it.",
                    loop.origin,
                )

    def only(self, candidates: list[str], what: str) -> str:
        """The one nest that is meant.

        What only starts an update or a loop, or hands a value over, gives way to the others.
        """
        values = self.plan.buffered.memory.before
        started = {x for op in values.nests if op.is_update for x in op.outputs}
        started |= {x for loop in regions(values.ops) for x in loop.carried}
        started |= set(values.signature.overwritten)
        minor = {op.name for op in values.nests if not op.is_update and op.outputs[0] in started}
        minor |= {
            x.name
            for x in map(self.shown, candidates)
            if x.name not in values.scopes and source_of(x)
        }
        main = [x for x in candidates if self.shown(x).name not in minor] or candidates
        if len(main) > 1:
            names = [self.shown(name).name for name in main]
            raise IllegalSchedule(
                f"{listed(names)} each have {what}.",
                f'Say which, for example nest="{names[-1]}".',
            )
        return main[0]

    def own(self, nest: str, loop: str) -> str:
        """The name that the nest's moves know this loop by: i, for one that is shown as i2."""
        return self.plan.layout.own_names[nest].get(loop, loop)

    def finished(
        self,
        plan: Plan,
        nest: str | None,
        notes: Iterable[str],
        substitution: Substitution | None = None,
        forced: Conflict | None = None,
    ) -> Plan:
        """The new plan, with this call recorded as its last step."""
        before, after = (p.layout.ops.get(nest or "") for p in (self.plan, plan))
        if not forced and not any(step.forced for step in plan.steps):
            self.require_old_values_read_first(plan)
        known = {*(copy.name for copy in self.plan.buffered.memory.copies), *plan.stored}
        copies = (copy for copy in plan.buffered.memory.copies if copy.name not in known)
        notes = [*notes, *(f"Now {x.name} is a copy, because {x.reason}." for x in copies)]
        step = Step(self.call, tuple(notes), before, after, substitution or {}, forced)
        return replace(plan, steps=(*plan.steps, step))

    def require_old_values_read_first(self, plan: Plan) -> None:
        """A step may put a nest in place that was reordered while it had a buffer of its own."""
        outside = plan.fused.signature.ranges
        for name in (name for name in plan.moves if name in plan.nests):
            op = plan.nests[name]
            if conflict := broken_in_place(op, plan.order(name), outside):
                error = refusal(f"apply {self.call}", conflict, Order(op, op.symbols), outside)
                error.remedy = "With in_place=False the nest keeps a buffer of its own."
                raise error

    def move(self, loops: Sequence[str], moves: Callable[..., Sequence[Move]], action: str) -> Plan:
        """`moves` is given the loops' own names. Only the end result is judged."""
        nest = self.only(self.with_loops(loops), f"a loop {loops[0]}")
        names = [self.own(nest, loop) for loop in loops]
        if len(set(names)) < len(names):
            raise IllegalSchedule(f"{self.call} names one loop twice.", "Name each loop once.")
        outside, plan = self.plan.fused.signature.ranges, self.plan
        before = after = plan.order(nest)
        if nest in plan.layout.positions and any(
            x.carries and x.name in names for x in before.op.loops
        ):
            raise IllegalSchedule(
                f"Cannot {action}: the routine of {before.op.name} fixes the order there.",
                "Schedule its output loops.",
            )
        substitution: Substitution = {}
        made = tuple(moves(*names))
        for move in made:
            op, replaced = apply_move(after.op, move, outside)
            plan = plan.moved(nest, move)
            after = after.after(op, replaced)
            substitution = {**substitution, **replaced}
        if len(after.op.loops) > limits.LOOPS:
            raise IllegalSchedule(f"A nest may have at most {limits.LOOPS} loops.", "Split less.")
        require_walkable(before.op, after.op, self.plan.unscheduled.tensors, action)
        keeps_order = not any(isinstance(move, Reorder | Reverse) for move in made)
        conflict, regroups = judge(before, after, substitution, outside, keeps_order)
        if conflict and not self.force:
            raise refusal(action, conflict, before, outside)
        # Inside another loop the nest is smaller, and it is that form which the learner sees.
        (start, _), *placed = plan.layout.history[nest][-len(made) - 1 :]
        substitution = {old: new for _, replaced in placed for old, new in replaced.items()}
        notes = describe(made, start, placed[-1][0], substitution, regroups, conflict)
        return self.finished(plan, nest, notes, substitution=substitution, forced=conflict)

    def vector_chain(self, nest: str, lanes: int) -> Plan:
        routines = {**self.plan.routines, nest: Routine("unit", 1, lanes, masks=False)}
        note = (
            f"Each reduction chain of {self.shown(nest).name} starts from a vector of {lanes} "
            "identities, and ends with a horizontal merge. Floats may round differently."
        )
        return self.finished(replace(self.plan, routines=routines), nest, [note])

    def vectorize(self, loop: str) -> Plan:
        nest = self.only(self.with_loops([loop]), f"a loop {loop}")
        chain = chain_loop(self.shown(nest), self.plan.layout.tensors)
        if chain and chain.name == loop:
            return self.vector_chain(nest, CHAIN_LANES)
        return self.move([loop], lambda x: [Mark(x, Mode.VECTOR)], f"vectorize loop {loop}")

    def restoring(self, operand: str | None = None) -> Request:
        """A copy that in-place lowering removed, or a value that it moved, is back once named."""
        memory = self.plan.buffered.memory
        moved = [home.value.name for home in memory.substitutions]
        starts = [
            x.name for x in memory.before.nests if x.name in memory.removed and not x.is_update
        ]
        named = [x for x, gone in ((self.nest, starts), (operand, moved)) if x and x in gone]
        if not named:
            return self
        return replace(self, plan=replace(self.plan, kept=(*self.plan.kept, *named)))

    def math(self, fma: bool | Literal["sums"], polynomial_exp: bool) -> Plan:
        options = replace(self.plan.options, fma=fma, polynomial_exp=polynomial_exp)
        notes = []
        if fma == "sums":
            notes.append("A sum may add each product unrounded, and so may the polynomial exp.")
        elif fma:
            notes.append("The C compiler may fuse a * b + c, which then rounds once and not twice.")
        if polynomial_exp:
            notes.append("exp becomes a polynomial, which every lane of a vector can take at once.")
        if not notes:
            notes.append("Every op rounds as NumPy's does, and exp is libm's.")
        return self.finished(replace(self.plan, options=options), None, notes)

    def miscompile(self, fault: str, what_happens: str) -> Plan:
        plan = replace(self.plan, faults=(*self.plan.faults, fault))
        return self.finished(plan, None, [f"WRONG ON PURPOSE, for teaching. {what_happens}"])
