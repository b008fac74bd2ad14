"""A plan is the schedule as a value: moves for each nest, and what is made inside which loop.

The program is derived from it afresh after every step. So steps may come in any order:
splitting a loop after a compute_at resizes the buffer.
"""

from __future__ import annotations

from collections import Counter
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
from explorer.sparsity.order import is_sparse_nest, sampling_loop
from explorer.structured.fusion import fuse, inlined_everywhere
from explorer.structured.ir import (
    RACE,
    Check,
    MapReduce,
    Op,
    Options,
    Program,
    tensors_read,
)
from explorer.structured.repeat import rewritten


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
        """A dense nest whose one use is at a sparse nest's entries is computed only there."""
        program = self.unscheduled
        sites: dict[str, Site] = {}
        checked = [check.tensor for check in program.checks]
        writers = Counter(name for op in program.nests for name in op.outputs)
        reused = {name for name, count in writers.items() if count > 1}
        reused |= {*program.signature.donated, *program.carried}
        for name, op in self.nests.items() if program.signature.is_sparse else ():
            uses = [
                (x, read)
                for x, other in self.nests.items()
                for read in other.reads
                if read.tensor in op.outputs
            ]
            is_private = not {*program.results, *checked, *self.stored} & set(op.outputs)
            is_dense = not is_sparse_nest(op, program.tensors) and not op.is_update
            if len(uses) == 1 and is_private and is_dense and uses[0][1].tensor == op.name:
                host, read = uses[0]
                loop = sampling_loop(self.nests[host], read, program.tensors)
                can_wait = reused.isdisjoint((*tensors_read(op), *op.outputs))
                same_loop = program.scopes[op.name] == program.scopes[self.nests[host].name]
                if loop and can_wait and same_loop and not self.nests[host].is_update:
                    sites[name] = Site(host, loop.name)
        return sites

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
        sampled = (
            f"{self.nests[name].name} is computed only at the entries that "
            f"{self.nests[site.nest].name} visits."
            for name, site in self.sampled.items()
        )
        notes = [*sampled, *notes]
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
