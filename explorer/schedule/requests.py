"""From a learner's call to a new plan: find what its names mean, judge it, and record it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from explorer import limits
from explorer.errors import IllegalSchedule
from explorer.memory.homes import source_of
from explorer.names import listed
from explorer.scalar.expr import count_ops
from explorer.schedule.dependence import Conflict, Order, broken_in_place, judge
from explorer.schedule.explain import describe, refusal
from explorer.schedule.moves import Mark, Move, Reorder, Reverse, Substitution, apply_move
from explorer.schedule.plan import Plan, Site, Step, anchor
from explorer.schedule.routines import Routine
from explorer.schedule.sparse_rules import chain_loop, require_walkable
from explorer.sparsity.order import is_sparse_nest
from explorer.structured.fusion import uses_as_index, writes_in_order
from explorer.structured.ir import MapReduce, Mode, tensors_read
from explorer.structured.repeat import repeats

CHAIN_LANES = 8


@dataclass(frozen=True)
class Request:
    plan: Plan
    call: str
    nest: str | None
    force: bool

    def shown(self, name: str) -> MapReduce:
        return self.plan.layout.ops[name]

    def named(self, wanted: object, what: str) -> str:
        """The nest of this name, or the one that this value was fused into."""
        nests, memory = self.plan.nests, self.plan.buffered.memory
        for forwarded in (
            x for x in memory.verdicts if x.copy == wanted and x.copy in memory.removed
        ):
            return self.named(forwarded.value, what)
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
            for loop in (x for x in repeats(self.plan.values.ops) if x.counter.name in loops):
                raise IllegalSchedule(
                    f"{loop.counter.name} counts the trips of {loop.name}, and each trip needs "
                    "what the one before it made.",
                    "Schedule the loops of a nest inside it.",
                    loop.origin,
                )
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

    def only(self, candidates: list[str], what: str) -> str:
        """What only starts an update or a loop, or hands a value over, gives way to the others."""
        values = self.plan.buffered.memory.before
        started = {x for op in values.nests if op.is_update for x in op.outputs}
        started |= {x for loop in repeats(values.ops) for x in loop.carried}
        started |= set(values.signature.donated)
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
        return self.plan.layout.own_names[nest].get(loop, loop)

    def finished(
        self, plan: Plan, nest: str | None, notes: Iterable[str], **details: object
    ) -> Plan:
        before, after = (p.layout.ops.get(nest or "") for p in (self.plan, plan))
        if not details.get("forced") and not any(step.forced for step in plan.steps):
            self.require_old_values_read_first(plan)
        known = {*(copy.name for copy in self.plan.buffered.memory.copies), *plan.stored}
        copies = (copy for copy in plan.buffered.memory.copies if copy.name not in known)
        notes = [*notes, *(f"Now {x.name} is a copy, because {x.reason}." for x in copies)]
        step = Step(self.call, tuple(notes), before, after, **details)  # type: ignore[arg-type]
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
        for move in (made := tuple(moves(*names))):
            op, replaced = apply_move(after.op, move, outside)
            plan = plan.moved(nest, move)
            after, substitution = after.after(op, replaced), {**substitution, **replaced}
        if len(after.op.loops) > limits.LOOPS:
            raise IllegalSchedule(f"A nest may have at most {limits.LOOPS} loops.", "Split less.")
        require_walkable(before.op, after.op, self.plan.unscheduled.tensors, action)
        conflict: Conflict | None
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

    def math(self, fma: bool, polynomial_exp: bool) -> Plan:
        options = replace(self.plan.options, fma=fma, polynomial_exp=polynomial_exp)
        notes = ["The C compiler may fuse a * b + c, which then rounds once and not twice."] * fma
        notes += [
            "exp becomes a polynomial, which every lane of a vector can take at once."
        ] * polynomial_exp
        return self.finished(
            replace(self.plan, options=options),
            None,
            notes or ["Every op rounds as NumPy's does, and exp is libm's."],
        )

    def miscompile(self, fault: str, what_happens: str) -> Plan:
        plan = replace(self.plan, faults=(*self.plan.faults, fault))
        return self.finished(plan, None, [f"WRONG ON PURPOSE, for teaching. {what_happens}"])

    def pack(self, operand: str, at: str) -> Plan:
        candidates = self.with_loops([at])
        reading = [name for name in candidates if operand in tensors_read(self.plan.nests[name])]
        if not reading:
            read = list(
                dict.fromkeys(x for name in candidates for x in tensors_read(self.plan.nests[name]))
            )
            raise IllegalSchedule(
                f"No nest with a loop {at} reads {operand!r}.",
                f"They read {listed(read) or 'nothing'}.",
            )
        if any(x == operand and site.nest in reading for x, site in self.plan.packs):
            raise IllegalSchedule(f"{operand} is packed already.", "Pack each operand once.")
        nest = self.only(reading, f"a loop {at}")
        plan = replace(
            self.plan, packs=(*self.plan.packs, (operand, Site(nest, self.own(nest, at))))
        )
        new = [t for name, t in plan.layout.tensors.items() if name not in self.plan.layout.tensors]
        notes = (
            f"Each {at} copies what it reads of {operand} into {t.name}, {t.type_text}."
            for t in new
        )
        return self.finished(plan, nest, notes)

    def readers(self, nest: str) -> list[str]:
        nests = self.plan.value_nests
        outputs = set(nests[nest].outputs)
        return [x for x, op in nests.items() if x != nest and outputs & set(tensors_read(op))]

    def downstream(self, nest: str) -> set[str]:
        reached = {nest}
        for name in self.plan.value_nests:
            reached.update(self.readers(name) if name in reached else ())
        return reached - {nest}

    def require_private(self, nest: str, verb: str) -> None:
        """Its tensors must be ones that only other nests read."""
        if nest not in self.plan.value_nests:
            raise IllegalSchedule(
                f"Cannot {verb} {nest}: it sets a value aside, or hands one over, just there.",
                "Leave it as a nest of its own.",
            )
        program, op = self.plan.arranged_values, self.plan.value_nests[nest]
        obstacles = {
            "it is a result, so all of it must be stored": program.results,
            "a scatter or an update may change any of its cells": [
                x.name for x in program.nests if x.is_update
            ],
            "a loop carries all of it to the next trip": program.carried,
            "a sparse nest walks all of its entries": op.outputs
            if is_sparse_nest(op, program.tensors)
            else (),
            "all of it is checked first": [check.tensor for check in program.checks],
        }
        for tensor, (obstacle, tensors) in product(op.outputs, obstacles.items()):
            if tensor in tensors:
                cause = f"Cannot {verb} {tensor}: {obstacle}."
                raise IllegalSchedule(cause, "Leave it as a nest of its own.", op.origin)

    def compute_at(self, producer: str, loop: str) -> Plan:
        """Other nests between the producer and the host come along, since they read it too."""
        nest = self.named(producer, "producer")
        self.require_private(nest, "move")
        name, consumers = self.shown(nest).name, self.downstream(nest)
        scopes = self.plan.unscheduled.scopes
        beside = (x for x in self.with_loops([loop]) if scopes[self.shown(x).name] == scopes[name])
        hosts = [x for x in beside if x in consumers]
        feasible = [
            h for h in hosts if all(r == h or h in self.downstream(r) for r in self.readers(nest))
        ]
        if not feasible:
            readers = listed([self.plan.value_nests[x].name for x in self.readers(nest)])
            raise IllegalSchedule(
                f"Cannot compute {name} at {loop}: no such loop is around all of {readers}.",
                "Choose a loop of the nest that all of its readers lead to.",
            )
        for host in feasible[:-1]:
            with suppress(IllegalSchedule):
                return self.moved_into(nest, host, loop)
        return self.moved_into(nest, feasible[-1], loop)

    def moved_into(self, nest: str, host: str, loop: str) -> Plan:
        name, moved = self.shown(nest).name, [nest]
        for one in moved:
            self.require_private(one, "move")
            waiting = (r for r in self.readers(one) if r not in (host, *moved, *self.plan.sites))
            moved += [reader for reader in waiting if host in self.downstream(reader)]
        site = Site(host, self.own(host, loop))
        plan = replace(self.plan, sites={**self.plan.sites, **dict.fromkeys(moved, site)})
        notes = []
        values = self.plan.value_nests
        for tensor in (tensor for one in moved for tensor in values[one].outputs):
            whole, part = plan.unscheduled.tensors[tensor], plan.layout.tensors[tensor]
            why = (
                ""
                if tensor in values[nest].outputs
                else f" It must come along, because it depends on {name}."
            )
            notes.append(
                f"{tensor} is made inside loop {loop} of {self.shown(host).name}, in "
                f"{part.type_text} instead of {whole.type_text}.{why}"
            )
        return self.finished(plan, host, notes)

    def inline(self, producer: str) -> Plan:
        nest = self.named(producer, "producer")
        if (name := self.plan.nests[nest].name) != producer and producer != nest:
            return self.finished(self.plan, None, [f"{producer} is already part of {name}."])
        self.require_private(nest, "inline")
        values, readers = self.plan.value_nests, self.readers(nest)
        op = values[nest]
        if not op.is_map or not writes_in_order(op):
            raise IllegalSchedule(
                f"Cannot inline {op.name}: one cell of it is not one expression, because it has "
                f"{'a write map' if op.is_map else 'loops'} of its own.",
                f'Make it inside a consumer\'s loop instead: compute_at("{op.name}", loop).',
                op.origin,
            )
        if any(uses_as_index(values[reader], op.name) for reader in readers):
            raise IllegalSchedule(
                f"Cannot inline {op.name}: a subscript can only load from a stored tensor.",
                "Use compute_at.",
            )
        plan = replace(_forgetting(self.plan, nest), inlined=(*self.plan.inlined, op.name))
        if any(count_ops(*x.expressions) > limits.INLINED_SCALAR_OPS for x in plan.nests.values()):
            raise IllegalSchedule(
                f"Inlining {op.name} would make a body of more than {limits.INLINED_SCALAR_OPS:,} "
                "scalar ops, which is the limit.",
                "Use compute_at.",
            )
        users = listed([values[reader].name for reader in readers])
        note = f"{op.name} is no longer stored: every read of it in {users} computes it again."
        had_steps = (plan.moves, plan.sites, plan.packs) != (
            self.plan.moves,
            self.plan.sites,
            self.plan.packs,
        )
        dropped = [f"The earlier steps on {op.name} no longer apply."] if had_steps else []
        return self.finished(plan, readers[-1], [note, *dropped])

    def materialize(self, value: str) -> Plan:
        fused = self.plan.fused
        values = [op.name for op in (fused.unfused or fused).nests]
        if value not in values:
            raise IllegalSchedule(
                f"No op computes {value!r}.", f"The values are {listed(values) or 'none'}."
            )
        if any(op.outputs == (value,) for op in self.plan.nests.values()):
            return self.finished(self.plan, None, [f"{value} is stored already."])
        inlined = tuple(name for name in self.plan.inlined if name != value)
        plan = replace(self.plan, stored=(*self.plan.stored, value), inlined=inlined)
        reader = next((anchor(op) for op in plan.nests.values() if value in tensors_read(op)), None)
        try:
            return self.finished(plan, reader, [f"{value} gets a nest and a buffer of its own."])
        except IllegalSchedule as error:
            raise IllegalSchedule(
                f"Storing {value} would break an earlier step. {error.cause}",
                "Materialize it first.",
            ) from None


def _forgetting(plan: Plan, nest: str) -> Plan:
    """The plan without anything that it said about a nest that is going."""
    tensor = plan.nests[nest].name
    return replace(
        plan,
        moves={name: moves for name, moves in plan.moves.items() if name != nest},
        sites={name: site for name, site in plan.sites.items() if nest not in (name, site.nest)},
        packs=tuple((x, site) for x, site in plan.packs if site.nest != nest and x != tensor),
    )
