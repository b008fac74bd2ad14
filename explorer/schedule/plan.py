"""A plan is the schedule as a value: moves for each nest, and what is made inside which loop.

The program is derived from it afresh after every step. So steps may come in any order:
splitting a loop after a compute_at resizes the buffer.

    fused -> values -> buffered -> unscheduled -> layout -> program

The plan knows a nest by its `anchor`, because the name that a learner sees can change on the way.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from explorer.index.arithmetic import linear_terms
from explorer.memory.planning import bufferize
from explorer.memory.records import BufferedProgram
from explorer.schedule.dependence import Conflict, Order
from explorer.schedule.layout import Layout
from explorer.schedule.moves import Move, Substitution, apply_move
from explorer.schedule.routines import Routine
from explorer.signature import Decision, Signature
from explorer.sparsity.arrange import arrange
from explorer.sparsity.sampling import sampled
from explorer.structured.fusion import fuse, inlined_everywhere
from explorer.structured.ir import (
    RACE,
    Check,
    MapReduce,
    Op,
    Options,
    Program,
)
from explorer.structured.regions import rewritten


def anchor(op: MapReduce) -> str:
    """The op whose loops these are. Unlike the nest's name, it outlasts a change of epilogue."""
    return op.step_origins[-1].value if op.slots else op.name


@dataclass(frozen=True)
class Site:
    """The top of one loop's body."""

    nest: str
    loop: str


@dataclass(frozen=True)
class Step:
    """What one call did, for the scheduled stage to show."""

    call: str
    notes: tuple[str, ...]
    before: MapReduce | None = None
    after: MapReduce | None = None
    substitution: Substitution = field(default_factory=dict)
    forced: Conflict | None = None


@dataclass(frozen=True, eq=False)
class ScheduledProgram(BufferedProgram):
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True, eq=False)
class Plan:
    fused: Program
    stored: tuple[str, ...] = ()
    inlined: tuple[str, ...] = ()
    moves: Mapping[str, tuple[Move, ...]] = field(default_factory=dict)
    sites: Mapping[str, Site] = field(default_factory=dict)
    packs: tuple[tuple[str, Site], ...] = ()
    routines: Mapping[str, Routine] = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    options: Options = field(default_factory=Options)
    kept: tuple[str, ...] = ()
    """Values and copies that a step named, and that in-place lowering must therefore leave."""

    @property
    def values(self) -> Program:
        """The nests as `materialize` and `inline` leave them. Each tensor is still one value."""
        return _fused_again(self.fused, self.stored, self.inlined, self.faults)

    @cached_property
    def buffered(self) -> BufferedProgram:
        """A nest that is made inside another needs its own buffer, and its operands until then."""
        nests = {anchor(op): op for op in self.values.nests}
        moved = [(nests[x], site) for x, site in self.sites.items() if x in nests]
        hosts = tuple(
            (op.name, nests[at.nest].name if at.nest in nests else at.nest) for op, at in moved
        )
        own = (name for op, _ in moved for name in op.outputs)
        return _buffered(self.values, frozenset((*self.kept, *self.stored, *own)), hosts)

    @property
    def unscheduled(self) -> Program:
        """The buffered nests, arranged for sparse tensors."""
        return _arranged(self.buffered)

    @cached_property
    def nests(self) -> dict[str, MapReduce]:
        return {anchor(op): op for op in self.unscheduled.nests}

    @property
    def arranged_values(self) -> Program:
        return _arranged(self.values)

    @cached_property
    def value_nests(self) -> dict[str, MapReduce]:
        """The nests before they share buffers, where a name still tells who reads what."""
        return {anchor(op): op for op in self.arranged_values.nests}

    @cached_property
    def sampled(self) -> dict[str, Site]:
        """The sites that a sparse program has before any step."""
        found = sampled(self.unscheduled, self.stored)
        return {anchor(op): Site(anchor(host), loop.name) for op, host, loop in found}

    @property
    def placed(self) -> dict[str, Site]:
        return {**self.sampled, **self.sites}

    def order(self, nest: str) -> Order:
        """The whole nest after its moves, wherever it is computed."""
        return _after(self.nests[nest], self.moves.get(nest, ()), self.fused.signature)

    @property
    def largest_block(self) -> int:
        """The most iterations of an original loop that one step of a scheduled loop covers."""
        orders = (self.order(nest) for nest in self.moves if nest in self.nests)
        strides = [
            abs(c) for order in orders for x in order.original for c in linear_terms(x)[0].values()
        ]
        return max([1, *strides, *(r.workers * r.lanes for r in self.routines.values())])

    def moved(self, nest: str, move: Move) -> Plan:
        """Whatever is made inside a loop that the move replaces goes to the innermost new loop."""
        plan = replace(self, moves={**self.moves, nest: (*self.moves.get(nest, ()), move)})
        old, new = ([loop.name for loop in p.order(nest).op.loops] for p in (self, plan))
        made = [name for name in new if name not in old]

        def followed(site: Site) -> Site:
            return Site(nest, made[-1]) if site.nest == nest and site.loop not in new else site

        sites = {name: followed(site) for name, site in self.sites.items()}
        return replace(plan, sites=sites, packs=tuple((x, followed(at)) for x, at in self.packs))

    @cached_property
    def layout(self) -> Layout:
        return Layout(self)

    @property
    def program(self) -> ScheduledProgram:
        notes = [f"{step.call}: {note}" for step in self.steps for note in step.notes]
        base = self.unscheduled

        def assembled(op: Op) -> list[Op]:
            if isinstance(op, Check):
                return [op]
            return [] if anchor(op) in self.layout.sites else [self.layout.assembled(anchor(op))]

        arranged = base.decisions if base.signature.is_sparse else ()
        at_entries = (
            f"{self.nests[name].name} is computed only at the entries that "
            f"{self.nests[site.nest].name} visits."
            for name, site in self.sampled.items()
        )
        notes = [*at_entries, *notes]
        decisions = (*arranged, *(Decision("", True, note) for note in notes))
        return ScheduledProgram(
            base.signature,
            self.layout.tensors,
            base.constants,
            rewritten(base.ops, assembled),
            base.results,
            decisions,
            None,
            self.steps,
            memory=self.buffered.memory,
            options=self.options,
            faults=self.faults + tuple(RACE for x in self.steps if x.forced and x.forced.at_once),
        )


@lru_cache(maxsize=256)
def _after(op: MapReduce, moves: tuple[Move, ...], signature: Signature) -> Order:
    if not moves:
        return Order(op, op.symbols)
    order = _after(op, moves[:-1], signature)
    return order.after(*apply_move(order.op, moves[-1], signature.ranges))


@lru_cache(maxsize=32)
def _fused_again(
    program: Program, stored: tuple[str, ...], inlined: tuple[str, ...], faults: tuple[str, ...]
) -> Program:
    if stored and program.unfused:
        passes, program = program.since_fusion, fuse(program.unfused, stored=stored)
        for run in passes:
            program = run(program)
    for name in inlined:
        for producer in (op for op in program.nests if op.name == name):
            program = inlined_everywhere(producer, program)
    return replace(program, faults=faults)


@lru_cache(maxsize=32)
def _buffered(
    program: Program, kept: frozenset[str], hosts: tuple[tuple[str, str], ...]
) -> BufferedProgram:
    return bufferize(program, kept, dict(hosts))


_arranged = lru_cache(maxsize=32)(arrange)


def schedule(buffered: BufferedProgram, plan: Plan | None) -> Program:
    """A sparse program has a schedule even before the learner's first step."""
    if plan or buffered.signature.is_sparse:
        return (plan or Plan(buffered.memory.source)).program
    return replace(buffered, decisions=())
