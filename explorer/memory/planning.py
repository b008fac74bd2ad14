"""The pass: try each candidate in turn, substitute the homes, and say why each copy stays.

Every value starts in a buffer of its own. With x donated, `ex.update(x, 2, v)` goes through:

    y[i, j] = x[i, j]         y moves in with x, so this copy is x = x, and goes
    y[2, j] = v[j]            this becomes x[2, j] = v[j]
    x[i, j] = y[i, j]         the handover to the donated argument is x = x too

A move that only just fails may be mended by one of the `repairs`, and is then judged again.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain

from explorer import limits
from explorer.core.names import listed
from explorer.memory import repairs
from explorer.memory.borders import size_of, trimmed
from explorer.memory.candidates import Candidate, Kind, candidate, candidates
from explorer.memory.conditions import Allocation, Relocation
from explorer.memory.handovers import Handovers
from explorer.memory.homes import Home, moves_nothing
from explorer.memory.liveness import Timeline
from explorer.memory.outcome import finished
from explorer.memory.records import BufferedProgram, Condition, CopyVerdict
from explorer.structured.ir import Program, tensors_used, tensors_written

REPAIRABLE = {Condition.READY, Condition.DESTINATION_UNREAD, Condition.VALUE_INTACT}


@dataclass(frozen=True)
class Reservations:
    """What a schedule asks of this pass."""

    kept: frozenset[str] = frozenset()
    """Values and copies that must stay as they are."""
    hosts: tuple[tuple[str, str], ...] = ()
    """The anchor of each nest that will be computed inside another, and the other's anchor."""


def bufferize(program: Program, reservations: Reservations | None = None) -> BufferedProgram:
    planner = Planner(program, reservations or Reservations())
    planner.run()
    return planner.finished()


class Planner:
    def __init__(self, program: Program, reservations: Reservations) -> None:
        self.source = program
        lean, self.total_updates = repairs.without_dead_starts(program)
        self.written_out = Handovers(program)
        handovers = Handovers(lean) if self.total_updates else self.written_out

        # A nest that is computed inside another needs its own buffer, and its operands until then.
        nests = {nest.anchor: nest for nest in program.nests}
        guests = [(nests[guest], host) for guest, host in reservations.hosts if guest in nests]
        hosts = {nest.name: nests[host].name if host in nests else host for nest, host in guests}
        kept = reservations.kept | {name for nest, _ in guests for name in nest.outputs}

        homes = {name: Home.own(tensor) for name, tensor in handovers.program.tensors.items()}
        residents = {name: (name,) for name in homes}
        timeline = Timeline(handovers.program, hosts)
        self.state = Allocation(timeline, homes, residents, handovers.nests, kept)
        self.verdicts: list[CopyVerdict] = []
        self.reasons = dict(handovers.set_aside)
        """Why each copy that sets a value aside is needed. The pass added those copies itself."""

    def finished(self) -> BufferedProgram:
        before = self.written_out.program
        return finished(
            self.source, before, self.state, self.verdicts, self.reasons, self.total_updates
        )

    def run(self) -> None:
        for kind in Kind if self.source.signature.in_place else ():
            for one in candidates(self.state.timeline, self.state.handovers):
                if one.kind is kind:
                    self.consider(one.copy.name)

    def consider(self, name: str) -> None:
        """Try to remove the copy of this name, and record the verdict.

        The copy is looked up afresh, because an earlier repair may have changed it.
        """
        state = self.state
        one = candidate(state.timeline.nests[name], state.timeline, state.handovers)
        if one is None or moves_nothing(one.copy, state.homes, state.program.signature.ranges):
            return
        if one.kind is Kind.VIEW and not self.is_involved(one):
            return
        move = Relocation(one, state)
        remarks: list[str] = []
        if repair := self.repaired(move):
            move, remarks = repair
        verdict = CopyVerdict(name, one.value, one.destination, move.objections, tuple(remarks))
        self.verdicts.append(verdict)
        if not move.failing:
            self.state = move.made()

    def repaired(self, move: Relocation) -> tuple[Relocation, list[str]] | None:
        """Retry a failing move on a repaired program. Return it and what was changed, or None."""
        if move.failing and move.failing <= REPAIRABLE:
            if move.candidate.kind is Kind.CONSUME:
                return self.by_saving(move)
            if move.candidate.kind is Kind.FORWARD:
                return self.by_hoisting(move)
        return None

    def is_involved(self, view: Candidate) -> bool:
        """Whether the view is updated later or looks into a shared buffer.

        Other views are left to fusion.
        """
        is_start = len(self.state.timeline.lives[view.value]) > 1
        return is_start or len(self.state.housemates(view.destination)) > 1

    def by_saving(self, move: Relocation) -> tuple[Relocation, list[str]] | None:
        """Repair a move by first saving the cells that it would overwrite too early.

        Give up if that would copy more cells than the copy that is being removed.
        """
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
            move = Relocation(move.candidate, move.state.with_program(program))
        if move.failing:
            return None
        self.reasons |= {saver: f"otherwise {why}" for saver, why in reasons.items()}
        return move, [f"{x} is set aside first, because otherwise {y}" for x, y in reasons.items()]

    def by_hoisting(self, move: Relocation) -> tuple[Relocation, list[str]] | None:
        """Repair a move by computing the destination and its index before the value.

        Give up if the new order brings a new hazard.
        """
        one = move.candidate
        needs = [one.destination, *move.indices]
        program, moved = repairs.hoisted(move.state.program, one.copy, move.movers, needs)
        if not moved:
            return None
        move = Relocation(one, move.state.with_program(program))
        touched = [x for op in moved for x in (*tensors_used(op), *tensors_written(op))]
        for value in dict.fromkeys(touched):
            own, others = [value], move.state.housemates(value)
            if any(chain(move.state.hazards(own, others), move.state.hazards(others, own))):
                return None
        if move.failing:
            return move, []
        verb = "comes" if len(moved) == 1 else "come"
        return move, [f"{listed([op.name for op in moved])} now {verb} first"]
