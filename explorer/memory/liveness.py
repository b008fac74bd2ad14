"""Liveness: a value is alive from the nest that writes it to the last one that reads it.

Time is a position in the program's text. A value that a loop reads, but that was made before
the loop, is needed again on the next trip. So it stays alive until the loop ends.

Some reads have no nest behind them. The results are read on return, a loop reads what it carries
as each trip starts and ends, and an update "reads" the cells that it leaves as they were.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from explorer.core.index.arithmetic import Subscripts, loaded_in
from explorer.sparsity.order import is_sparse_nest
from explorer.structured.ir import Check, Loop, Nest, Op, Program, loops_over, symbols_of
from explorer.structured.queries import loops_around, overwrites, source_of, uses_as_index
from explorer.structured.regions import Flow, Region, Scope


@dataclass(frozen=True, eq=False)
class Access:
    actor: str
    """Who makes the access: a nest's or check's name, or words such as "the caller"."""
    time: int
    scope: Scope
    value: str
    subscripts: Subscripts
    loops: tuple[Loop, ...]
    nest: Nest | None = None
    is_ordered: bool = False
    """Whether it happens in the order of the nest's loops, and before that iteration's write."""
    spared: Nest | None = None
    """An update that is about to replace some of these cells, so that those do not matter."""


@dataclass(eq=False)
class Life:
    """One live range of a value. An update, or a trip of a loop, begins a new one."""

    value: str
    born: int
    scope: Scope
    last: int
    reads: list[Access] = field(default_factory=list)


class Pattern(NamedTuple):
    """The fields of a read's `Access` that do not depend on its nest's position in the program."""

    value: str
    subscripts: Subscripts
    loops: tuple[Loop, ...]
    is_ordered: bool
    spared: Nest | None


class Timeline:
    """Every write and read of every value, in the order of the program.

    `hosts` names the nests that a schedule runs later, inside another, and that other. An
    `earlier` timeline lends what it knows of the nests that have not changed.
    """

    def __init__(
        self, program: Program, hosts: Mapping[str, str], earlier: Timeline | None = None
    ) -> None:
        self.program, self.hosts = program, hosts
        self.patterns: dict[str, tuple[Nest, list[Pattern]]] = earlier.patterns if earlier else {}
        self.moments = ["call"]
        self.times: dict[str, int] = {}
        self.scopes: dict[str, Scope] = {}
        self.loop_times: dict[Region[Op], range] = {}
        self.lives: dict[str, list[Life]] = defaultdict(list)
        self.writes: dict[str, list[Access]] = defaultdict(list)
        self.nests = {nest.name: nest for nest in program.nests}
        self.updates = {nest.outputs[0]: nest for nest in self.nests.values() if nest.is_update}

        self.begin([*(tensor.name for tensor in program.signature.inputs), *program.constants], ())
        self.block(program.ops, ())
        self.tick("return")
        for name in program.results:
            self.read_whole("the caller", name, ())
        for life in (life for lives in self.lives.values() for life in lives):
            life.reads = list(map(self.postponed, life.reads))
            life.last = max([life.born, *(self.needed_until(life, read) for read in life.reads)])

    @property
    def now(self) -> int:
        return len(self.moments) - 1

    def tick(self, moment: str) -> None:
        self.moments.append(moment)

    def begin(self, values: Sequence[str], scope: Scope) -> None:
        for value in values:
            self.lives[value].append(Life(value, self.now, scope, self.now))

    def read_whole(self, actor: str, value: str, scope: Scope, spared: Nest | None = None) -> None:
        loops = loops_over(self.program.tensors[value].shape)
        read = Access(actor, self.now, scope, value, symbols_of(loops), loops, spared=spared)
        self.lives[value][-1].reads.append(read)

    def block(self, ops: Sequence[Op | Region[Op]], scope: Scope) -> None:
        for op in ops:
            if isinstance(op, Region):
                self.loop(op, scope)
                continue
            self.tick(op.name)
            self.times[op.name], self.scopes[op.name] = self.now, scope
            if isinstance(op, Check):
                self.read_whole(op.name, op.tensor, scope)
            else:
                self.note_accesses(op, scope)

    def loop(self, loop: Region[Op], scope: Scope) -> None:
        inside = (*scope, loop)
        label = loop.counter.name if loop.flow is Flow.FOR else loop.name
        self.tick(f"for {label}" if loop.flow is Flow.FOR else label)
        is_loop = loop.flow.is_loop
        start = self.now
        for name in loop.carried:
            self.read_whole("the first trip" if is_loop else label, name, scope)
        self.begin(list(loop.carried), inside)
        for name in loop.tested:
            self.read_whole(f"the test of {loop.name}", name, inside)
        self.block(loop.body, inside)
        self.tick(f"end {label}")
        for name in loop.carried:
            self.read_whole("the next trip" if is_loop else f"what follows {label}", name, inside)
        self.begin(list(loop.carried), scope)
        self.loop_times[loop] = range(start, self.now + 1)

    def note_accesses(self, nest: Nest, scope: Scope) -> None:
        access = partial(Access, nest.name, self.now, scope)
        for value, subscripts, loops, is_ordered, spared in self.reads_of(nest):
            read = access(value, subscripts, loops, nest, is_ordered, spared)
            self.lives[value][-1].reads.append(read)
        if nest.is_update and self.lives[nest.outputs[0]]:
            self.read_whole(nest.name, nest.outputs[0], scope, self.spared(nest))
        for write in nest.writes:
            written = access(write.tensor, write.subscripts, nest.write_loops, nest)
            self.writes[write.tensor].append(written)
        self.begin(nest.outputs, scope)

    def spared(self, nest: Nest) -> Nest | None:
        """The update of this nest's tensor, if it replaces cells without reading that tensor."""
        update = self.updates.get(nest.outputs[0])
        return update if update and overwrites(update) else None

    def reads_of(self, nest: Nest) -> list[Pattern]:
        if nest.name in self.patterns and self.patterns[nest.name][0] is nest:
            return self.patterns[nest.name][1]
        is_plain = len(nest.writes) == 1 and not is_sparse_nest(nest, self.program.tensors)
        source = source_of(nest)
        is_start = source and not nest.is_update and not any(map(loaded_in, source.subscripts))
        spared = self.spared(nest) if is_start else None
        found = []
        for read in nest.reads:
            # A schedule that is forced must not be able to turn a checked index into another.
            is_ordered = is_plain and not uses_as_index(nest, read.tensor)
            loops = loops_around(nest, read)
            found.append(Pattern(read.tensor, read.subscripts, loops, is_ordered, spared))
        self.patterns[nest.name] = nest, found
        return found

    def postponed(self, read: Access) -> Access:
        """Move a read to the time of the host nest, if a schedule computes its nest inside one."""
        host = read.actor
        while host in self.hosts:
            host = self.hosts[host]
        if host == read.actor or host not in self.times:
            return read
        return replace(read, time=self.times[host], is_ordered=False)

    def needed_until(self, life: Life, read: Access) -> int:
        """The last time at which this read needs the value.

        A value from outside a loop is read again on each trip, so it is needed until the loop ends.
        """
        again = [region for region in read.scope[len(life.scope) :] if region.flow.is_loop]
        return self.loop_times[again[0]][-1] if again else read.time
