"""Whether a value may move to a new home: a verdict on each condition.

The numbers are those of Futhark's list. Its fifth, that a carried shape never changes, is checked
while tracing.

    the destination may be overwritten           it is a temporary, a result, or donated
    the value is free to move                    3, 6; and it is forwarded only once
    each cell gets a place of its own            a broadcast, say, would not
    the destination exists before the value      2
    nothing still needs what it overwrites       7, 9
    nothing overwrites it while it is needed     1, 4, 8
    it saves copying
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from explorer.core.scalar.expr import index_loads
from explorer.core.signature import TensorRole
from explorer.memory.candidates import Candidate, Kind
from explorer.memory.hazards import Hazard, hazards
from explorer.memory.homes import Home, Homes, moves_nothing
from explorer.memory.liveness import Access, Life, Timeline
from explorer.memory.records import Condition
from explorer.sparsity.order import is_sparse_nest
from explorer.structured.ir import Program, loops_over
from explorer.structured.regions import Scope
from explorer.structured.verify import collision

Residents = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Allocation:
    """The state of the pass: a program, and the home chosen so far for each of its values."""

    timeline: Timeline
    homes: Homes
    residents: Residents
    """The values in each buffer."""
    handovers: Mapping[str, str | None]
    """Each copy that hands a value over, and the loop that it ends a trip of, if any."""
    kept: Collection[str]
    """Values and copies that a schedule has named, and that must stay as they are."""

    @property
    def program(self) -> Program:
        return self.timeline.program

    def housemates(self, value: str) -> tuple[str, ...]:
        """All the values in this one's buffer, itself included."""
        return self.residents[self.homes[value].buffer.name]

    def with_program(self, program: Program) -> Allocation:
        new = {x: Home.own(t) for x, t in program.tensors.items() if x not in self.homes}
        return replace(
            self,
            timeline=Timeline(program, self.timeline.hosts, self.timeline),
            homes={**self.homes, **new},
            residents={**self.residents, **{name: (name,) for name in new}},
        )

    def is_idle(self, access: Access) -> bool:
        """Whether the access belongs to a copy whose source and target are the same cells."""
        ranges = self.program.signature.ranges
        return access.nest is not None and moves_nothing(access.nest, self.homes, ranges)

    def hazards(self, writers: Collection[str], victims: Collection[str]) -> Iterator[Hazard]:
        writes = [write for value in writers for write in self.timeline.writes[value]]
        return hazards(self.timeline, self.homes, writes, victims, self.is_idle)

    def any_hazard(self) -> Hazard | None:
        for housemates in self.residents.values():
            if len(housemates) > 1 and (hazard := next(self.hazards(housemates, housemates), None)):
                return hazard
        return None

    def lives_of(self, values: Collection[str]) -> list[Life]:
        return [life for value in values for life in self.timeline.lives[value]]

    def are_made_inside(self, values: Collection[str], scope: Scope) -> bool:
        """Whether each trip of these loops makes the values afresh."""
        return all(life.scope[: len(scope)] == scope for life in self.lives_of(values))

    def swaps(self) -> dict[str, tuple[str, str]]:
        """The copies ending a loop's trip that can become swaps, each with its two buffers."""
        found: dict[str, tuple[str, str]] = {}
        for name, loop in self.handovers.items():
            nest, scope = self.timeline.nests[name], self.timeline.scopes[name]
            if not loop or not nest.loops or name in self.kept or not scope[-1].is_counted:
                continue
            carried = self.homes[nest.outputs[0]]
            following = self.homes[nest.reads[0].tensor]
            is_local = self.are_made_inside(self.housemates(following.value.name), scope)
            is_free = all(following.buffer.name != taken for _, taken in found.values())
            if is_local and is_free and carried.is_whole and following.is_whole:
                found[name] = carried.buffer.name, following.buffer.name
        return found


class Relocation:
    """An attempt to remove one copy, by moving a value into the destination's buffer.

    The value brings its housemates along: those are the `movers`. The `hosts` live in the
    destination's buffer already. Each condition is a method, which gives its objection or None.
    """

    def __init__(self, candidate: Candidate, state: Allocation) -> None:
        self.candidate, self.state, self.timeline = candidate, state, state.timeline
        self.old, self.target = state.homes[candidate.value], state.homes[candidate.destination]
        self.movers = state.housemates(candidate.value)
        self.hosts = state.housemates(candidate.destination)
        self.ranges = state.program.signature.ranges

    @cached_property
    def home(self) -> Home | None:
        """Where the value's buffer would lie in the destination's, or None if it cannot."""
        place = self.candidate.place
        if place is None or not self.old.is_whole or self.old.buffer == self.target.buffer:
            return None
        return Home.of(self.old.buffer, self.target.buffer, self.target.at(place), self.ranges)

    @cached_property
    def trial(self) -> Allocation:
        """The state as it would be after the move. It only overlays the homes, so it is cheap."""
        assert self.home
        moved = {x: self.state.homes[x].within(self.home, self.ranges) for x in self.movers}
        return replace(self.state, homes=ChainMap(moved, self.state.homes))  # type: ignore[arg-type]

    def made(self) -> Allocation:
        """The state once the move is accepted."""
        residents = {**self.state.residents, self.target.buffer.name: self.hosts + self.movers}
        del residents[self.old.buffer.name]
        homes = {**self.state.homes, **{x: self.trial.homes[x] for x in self.movers}}
        return replace(self.state, homes=homes, residents=residents)

    @cached_property
    def objections(self) -> dict[Condition, str | None]:
        found = {Condition.WRITABLE: self.unwritable(), Condition.MOVABLE: self.unmovable()}
        if self.old.is_whole and self.old.buffer != self.target.buffer:
            found[Condition.ONE_TO_ONE] = self.crowded()
        if self.home and not found[Condition.MOVABLE] and not found[Condition.ONE_TO_ONE]:
            found[Condition.READY] = self.unready()
            found[Condition.DESTINATION_UNREAD] = _said(self.destroys)
            found[Condition.VALUE_INTACT] = _said(self.first_hazard(self.hosts, self.movers))
            found[Condition.PAYS] = self.wasteful()
        return found

    @property
    def failing(self) -> set[Condition]:
        return {condition for condition, objection in self.objections.items() if objection}

    @cached_property
    def destroys(self) -> Hazard | None:
        return self.first_hazard(self.movers, self.hosts)

    def first_hazard(self, writers: Collection[str], victims: Collection[str]) -> Hazard | None:
        return next(self.trial.hazards(writers, victims), None)

    def unwritable(self) -> str | None:
        name = self.target.buffer.name
        return {
            TensorRole.INPUT: f"{name} is an argument, and is not donated",
            TensorRole.CONSTANT: f"{name} is a constant",
        }.get(self.state.program.role_of(name))

    def unmovable(self) -> str | None:
        value, buffer, program = self.candidate.value, self.old.buffer.name, self.state.program
        named = (self.candidate.copy.name, *self.movers, *self.hosts)
        for name in named:
            if name in self.state.kept:
                return f"a step of the schedule keeps {name} as it is"
        if self.old.buffer == self.target.buffer:
            return f"it moves cells from one place in {buffer} to another"
        if program.role_of(buffer) not in (TensorRole.OUTPUT, TensorRole.TEMPORARY):
            kind = "a constant" if buffer in program.constants else "an argument"
            return f"{value} is {kind}" if value == buffer else f"{value} lives in {buffer} already"
        if not self.old.is_whole:
            return f"{value} lives in {buffer} already"
        if self.candidate.kind in (Kind.FORWARD, Kind.HAND_OVER):
            scope = self.timeline.scopes[self.candidate.copy.name]
            if not self.state.are_made_inside(self.movers, scope):
                return f"{value} is made outside the loop, and every trip needs it"
        if self.home and not self.home.is_whole:
            return next(filter(None, map(self.must_stay_whole, self.movers)), None)
        return None

    def must_stay_whole(self, value: str) -> str | None:
        program = self.state.program
        if value in program.results:
            return f"{value} is a result, so it needs an array of its own"
        if any(check.tensor == value for check in program.checks):
            return f"all of {value} is checked as one array"
        if value in program.tested:
            return f"a condition tests {value}"
        nests = (write.nest for write in self.timeline.writes[value])
        is_sparse = any(nest and is_sparse_nest(nest, program.tensors) for nest in nests)
        return f"a sparse nest fills {value} as one array" if is_sparse else None

    def crowded(self) -> str | None:
        candidate = self.candidate
        if self.home is None:
            return f"{candidate.copy.name} does not read each cell of {candidate.value} just once"
        is_written = sum(len(self.timeline.writes[x]) for x in self.movers) > 1
        if candidate.kind is not Kind.VIEW or not is_written:
            return None
        shared = collision(loops_over(self.old.value.shape), self.home.subscripts, self.ranges)
        return shared and f"{candidate.value} repeats cells of {candidate.destination}"

    @property
    def indices(self) -> list[str]:
        """The tensors that the destination's subscripts load from, such as k in y[k[0], i]."""
        return [read.tensor for read in index_loads(self.candidate.place or ())]

    def unready(self) -> str | None:
        """Why an index into the destination is not available for the value's whole life, or None.

        It must be computed and checked before the value is written, and last as long as the value.
        """
        if not self.indices:
            return None
        value, times = self.candidate.value, self.timeline.times
        lives = self.state.lives_of(self.movers)
        first = min(life.born for life in lives)
        now = times[self.candidate.copy.name]
        for index in self.indices:
            checked = [times[x.name] for x in self.state.program.checks if x.tensor == index]
            made = [life.born for life in self.timeline.lives[index]]
            if any(first <= time < now for time in checked + made):
                return f"the index {index} is made or checked only after {value}"
            if any(life.last > now for life in lives):
                return f"{value} is read again later, when {index} may be gone"
        return None

    def wasteful(self) -> str | None:
        if self.home is None or self.home.is_whole:
            return None
        for name, pair in self.state.swaps().items():
            trips = self.timeline.scopes[name][-1].trips
            if self.old.buffer.name == pair[0] and trips != 1:
                return (
                    f"{self.candidate.value} now swaps two buffers after each trip, and in part of "
                    f"{self.target.buffer.name} it would have to be copied each time instead"
                )
        return None


def _said(hazard: Hazard | None) -> str | None:
    return str(hazard) if hazard else None
