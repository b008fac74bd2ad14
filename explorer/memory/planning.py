"""The pass: try each candidate in turn, substitute the homes, and say why each copy stays.

Every value starts in a buffer of its own. With x donated, `ex.update(x, 2, v)` goes through:

    y[i, j] = x[i, j]         y moves in with x, so this copy is x = x, and goes
    y[2, j] = v[j]            this becomes x[2, j] = v[j]
    x[i, j] = y[i, j]         the handover to the donated argument is x = x too

A move that only just fails may be mended by one of the `repairs`, and is then judged again.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import chain

from explorer import limits
from explorer.memory import repairs
from explorer.memory.borders import size_of, trimmed
from explorer.memory.candidates import Candidate, Kind, candidate, candidates
from explorer.memory.conditions import Move, State
from explorer.memory.handovers import Handovers
from explorer.memory.homes import Home, moves_nothing
from explorer.memory.liveness import Timeline
from explorer.memory.outcome import finished
from explorer.memory.records import BufferedProgram, Condition, Verdict
from explorer.names import listed
from explorer.structured.ir import Program, tensors_used, tensors_written

REPAIRABLE = {Condition.READY, Condition.DESTINATION_UNREAD, Condition.VALUE_INTACT}


def bufferize(
    program: Program, kept: Collection[str] = (), hosts: Mapping[str, str] | None = None
) -> BufferedProgram:
    """`kept` and `hosts` are what a schedule asks: see `State` and `Timeline`."""
    lean, total_updates = repairs.without_dead_starts(program)
    written_out = Handovers(program)
    handovers = Handovers(lean) if total_updates else written_out
    homes = {name: Home.own(tensor) for name, tensor in handovers.program.tensors.items()}
    timeline = Timeline(handovers.program, hosts or {})
    residents = {name: (name,) for name in homes}
    planner = Planner(State(timeline, homes, residents, handovers.nests, kept))
    planner.reasons |= handovers.set_aside
    if program.signature.in_place:
        planner.run()
    return finished(
        program,
        written_out.program,
        planner.state,
        planner.verdicts,
        planner.reasons,
        total_updates,
    )


class Planner:
    def __init__(self, state: State) -> None:
        self.state = state
        self.verdicts: list[Verdict] = []
        self.reasons: dict[str, str] = {}
        """For the copies that are no candidates, because the pass itself made them."""

    def run(self) -> None:
        for kind in Kind:
            for one in candidates(self.state.timeline, self.state.handovers):
                if one.kind is kind:
                    self.consider(one.copy.name)

    def consider(self, name: str) -> None:
        """A repair may have changed the copy, so it is looked up afresh."""
        state = self.state
        one = candidate(state.timeline.nests[name], state.timeline, state.handovers)
        if one is None or moves_nothing(one.copy, state.homes, state.program.signature.ranges):
            return
        if one.kind is Kind.VIEW and not self.is_involved(one):
            return
        move = Move(one, state)
        remarks: list[str] = []
        if repair := self.repaired(move):
            move, remarks = repair
        verdict = Verdict(name, one.value, one.destination, move.objections, tuple(remarks))
        self.verdicts.append(verdict)
        if not move.failing:
            self.state = move.made()

    def repaired(self, move: Move) -> tuple[Move, list[str]] | None:
        """The same move on a slightly changed program, and what was changed."""
        if move.failing and move.failing <= REPAIRABLE:
            if move.candidate.kind is Kind.CONSUME:
                return self.by_saving(move)
            if move.candidate.kind is Kind.FORWARD:
                return self.by_hoisting(move)
        return None

    def is_involved(self, view: Candidate) -> bool:
        """Whether it starts an update or views a substituted array. Other views are fusion's."""
        is_start = len(self.state.timeline.lives[view.value]) > 1
        return is_start or len(self.state.housemates(view.destination)) > 1

    def by_saving(self, move: Move) -> tuple[Move, list[str]] | None:
        """Set aside the cells that are still needed, if they are fewer than the copy's."""
        room = size_of(*trimmed(move.candidate.copy, move.timeline))
        reasons: dict[str, str] = {}
        while move.failing == {Condition.DESTINATION_UNREAD} and len(reasons) < limits.SAVED_READS:
            assert move.destroys
            repair = repairs.saved(move.timeline, move.destroys, move.candidate.copy)
            if not repair or move.destroys.read.actor in reasons:
                return None
            program, saver = repair
            room -= size_of(saver)
            if room < 0 or any(x in move.state.kept for x in tensors_used(saver)):
                return None
            reasons[saver.name] = str(move.destroys)
            move = Move(move.candidate, move.state.with_program(program))
        if move.failing:
            return None
        self.reasons |= {saver: f"otherwise {why}" for saver, why in reasons.items()}
        return move, [f"{x} is set aside first, because otherwise {y}" for x, y in reasons.items()]

    def by_hoisting(self, move: Move) -> tuple[Move, list[str]] | None:
        """Make the destination and its index before the value, if that brings no new hazard."""
        one = move.candidate
        needs = [one.destination, *move.indices]
        program, moved = repairs.hoisted(move.state.program, one.copy, move.movers, needs)
        if not moved:
            return None
        move = Move(one, move.state.with_program(program))
        touched = [x for op in moved for x in (*tensors_used(op), *tensors_written(op))]
        for value in dict.fromkeys(touched):
            own, others = [value], move.state.housemates(value)
            if any(chain(move.state.hazards(own, others), move.state.hazards(others, own))):
                return None
        if move.failing:
            return move, []
        verb = "comes" if len(moved) == 1 else "come"
        return move, [f"{listed([op.name for op in moved])} now {verb} first"]
