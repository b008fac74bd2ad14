"""A reduction routine is a split with a merge.

Worker w and lane l fold their own share of the axis, and then the shares are merged:

    partial[w, l] = fold over step of x[(step*workers + w)*lanes + l]

    unit     there is one worker
    plane    workers merge left to right:        ((p0 + p1) + p2) + p3
    cube     workers merge in pairs, in rounds:  (p0 + p1) + (p2 + p3)

Lanes always merge last, left to right. Each of these is an ordinary map-reduce that is made
inside the nest's loops, so the routine needs nothing of its own from the later stages.

A share with no element is idle. Idle shares come last, and are never merged.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from explorer.errors import IllegalSchedule
from explorer.index.arithmetic import (
    ZERO,
    Index,
    Min,
    Subscripts,
    as_index,
    ceil_div,
    loop_symbol,
    substitute,
)
from explorer.index.ranges import Ranges
from explorer.index.simplify import simplify
from explorer.names import fresh
from explorer.scalar.expr import (
    BOOL,
    TRUE,
    Apply,
    IndexValue,
    InRange,
    Named,
    Var,
    at,
    free_symbols,
    unnamed,
)
from explorer.scalar.reducers import State
from explorer.scalar.simplify import simplified
from explorer.scalar.typing import all_of, cast, select
from explorer.signature import Tensor
from explorer.structured.ir import Loop, MapReduce, Mode, Role, Slot, Write, ranges_inside

LOOP_NAMES = ("worker", "step", "lane")
SIDE_BY_SIDE = 4
"""So many workers with a vector each take every step together, in registers of their own."""


@dataclass(frozen=True)
class Routine:
    """How the reduction axis itself is shared out. Sharing out the outputs is just a split."""

    kind: str
    workers: int
    lanes: int
    masks: bool


Shares = Callable[[Index, Index], State]
"""The stored state of a worker and a lane."""


def in_ascending_order(op: MapReduce, axis: Loop) -> tuple[Slot, Slot] | None:
    """An argmax, as one lane can do it. Its positions only go up, so it need not compare them.

    It starts at its own first position. Those are kept in 32 bits where they fit, so that as many
    of them as of float32 values go in a vector.
    """
    replaces = op.combiner and op.combiner.reducer and op.combiner.reducer.replaces
    match [unnamed(slot.step) for slot in op.slots]:
        case [Apply(operands=(_, x, _)), Apply(operands=(_, IndexValue(index) as n, _))] if (
            replaces
        ):
            best, position = op.slots
            fits = axis.extent.is_Integer and axis.extent < 2**30
            n32 = cast(n, np.dtype("int32")) if fits else n
            held = Var(position.variable.symbol, n32.dtype)
            wins = Named("wins", replaces(x, best.variable), BOOL)
            steps = (
                replace(best, step=select(wins, x, best.variable)),
                Slot(held, n32, select(wins, n32, held)),
            )
            return steps if index == axis.symbol else None
    return None


class Rewriter:
    def __init__(
        self, op: MapReduce, routine: Routine, outside: Ranges, new_name: Callable[[str], str]
    ) -> None:
        assert op.combiner and op.combiner.reducer
        self.op, self.routine, self.outside, self.new_name = op, routine, outside, new_name
        self.reducer = op.combiner.reducer
        self.axis, *self.held = op.inner_loops
        """`held` are the output loops inside the reduction, whose cells are under way together."""
        self.outer = op.loops[: -len(op.inner_loops)]
        if any(loop.carries for loop in self.held):
            raise IllegalSchedule(f"The routine of {op.name} needs a single reduction loop.")
        self.taken = taken = {*(loop.name for loop in op.loops), *(s.name for s in outside.spans)}
        self.worker, self.step, self.lane = (loop_symbol(fresh(name, taken)) for name in LOOP_NAMES)
        self.variables: State = tuple(slot.variable for slot in op.slots)
        self.nests: list[tuple[MapReduce, list[Tensor]]] = []

    def rewritten(self) -> MapReduce:
        """The op, now folding the last of the shares. `nests` holds what must come before it."""
        routine, shares, count = self.routine, self.fold_shares(), self.routine.workers
        if routine.kind == "cube":
            for span in (2**n for n in range((count - 1).bit_length())):
                shares, count = self.merge_pairs(shares, count, span), -(-count // 2)
        elif count > 1 and routine.lanes > 1:
            shares, count = self.merge_workers(shares), 1

        by_lane = routine.lanes > 1
        last = Loop(
            self.lane if by_lane else self.worker,
            as_index(routine.lanes if by_lane else count),
            Role.REDUCTION,
        )
        share = (ZERO, self.lane) if by_lane else (self.worker, ZERO)
        merged = self.reducer.merge(self.variables, shares(*share))
        loops = (
            *(self.outer or [Loop(loop_symbol(fresh("result", self.taken)), as_index(1))]),
            last,
            *self.held,
        )
        guards = [g for g in self.op.guards if self.axis.symbol not in free_symbols(g)]
        return replace(
            self.op,
            loops=loops,
            slots=tuple(
                replace(slot, step=step) for slot, step in zip(self.op.slots, merged, strict=True)
            ),
            guards=self.needed([*guards, self.is_busy(*share)], loops[-1 - len(self.held) :]),
        )

    def is_busy(self, worker: Index, lane: Index) -> InRange:
        return InRange(worker * self.routine.lanes + lane, None, self.axis.extent)

    def needed(self, guards: Sequence[InRange], loops: Sequence[Loop]) -> tuple[InRange, ...]:
        ranges = ranges_inside([*self.outer, *loops], self.outside)
        return tuple(guard for guard in guards if simplified(guard, ranges) is not TRUE)

    def stored(
        self,
        label: str,
        workers: int,
        state: State,
        folding: Sequence[Loop] = (),
        slots: tuple[Slot, ...] = (),
        guards: Sequence[InRange] = (),
    ) -> Shares:
        """Add a nest that stores a state for each worker and lane, and return how to read it."""
        lanes = self.routine.lanes
        over_workers = [Loop(self.worker, as_index(workers))] if workers > 1 else []
        over_lanes = [Loop(self.lane, as_index(lanes), mode=Mode.VECTOR)] if lanes > 1 else []
        held = [
            replace(x, mode=Mode.SERIAL if over_lanes else x.mode, peeled=False) for x in self.held
        ]
        outputs = [*held, *over_workers, *over_lanes] if over_lanes else [*over_workers, *held]
        loops = sorted([*outputs, *folding], key=lambda loop: loop.mode is Mode.VECTOR)
        if folding and over_lanes and 1 < workers <= SIDE_BY_SIDE:
            loops = [*held, *folding, replace(over_workers[0], mode=Mode.UNROLLED), *over_lanes]

        def cell(worker: Index, lane: Index) -> Subscripts:
            return tuple(
                {self.worker: worker, self.lane: lane}.get(x.symbol, x.symbol) for x in outputs
            )

        names = [
            v.symbol.name if len(self.op.slots) > 1 else ""
            for v in (s.variable for s in self.op.slots)
        ]
        shape = tuple(loop.extent for loop in outputs)
        tensors = [
            Tensor(self.new_name(f"{label}_{name}".rstrip("_")), shape, value.dtype)
            for name, value in zip(names, state, strict=True)
        ]
        in_held = [g for g in self.op.guards if self.axis.symbol not in free_symbols(g)]
        in_held = [g for g in in_held if free_symbols(g) & {loop.symbol for loop in held}]
        nest = MapReduce(
            tensors[0].name,
            tuple(loops),
            tuple(
                Write(t.name, cell(self.worker, self.lane), v)
                for t, v in zip(tensors, state, strict=True)
            ),
            slots,
            self.op.combiner if slots else None,
            self.op.step_origins,
            self.op.step_origins,
            self.needed([*in_held, *guards], loops),
        )
        known = ranges_inside([loop for loop in self.outer if loop.extent != 1], self.outside)
        self.nests.append((nest.simplified(known), tensors))
        return lambda worker, lane: tuple(tensor[cell(worker, lane)] for tensor in tensors)

    @property
    def own_lane(self) -> Index:
        return self.lane if self.routine.lanes > 1 else ZERO

    @property
    def position(self) -> Index:
        workers, lanes = self.routine.workers, self.routine.lanes
        return (self.step * workers + (self.worker if workers > 1 else 0)) * lanes + self.own_lane

    def fold_shares(self) -> Shares:
        """Past the end of the axis, a mask reads the last element and keeps the old state."""
        workers, lanes, length = self.routine.workers, self.routine.lanes, self.axis.extent
        position = self.position
        trips = simplify(ceil_div(length, workers * lanes), self.outside)
        is_ragged = trips * workers * lanes != length
        inside = InRange(position, None, length)
        masks = self.routine.masks and is_ragged
        moved = {self.axis.symbol: Min(position, length - 1) if masks else position}
        first = {self.axis.symbol: substitute(position, {self.step: ZERO})}
        pairs = zip(self.op.slots, self.reducer.identity, strict=True)
        slots = (lanes > 1 and in_ascending_order(self.op, self.axis)) or tuple(
            replace(slot, init=identity) for slot, identity in pairs
        )
        steps = tuple(
            select(inside, at(slot.step, moved), slot.variable) if masks else at(slot.step, moved)
            for slot in slots
        )
        starts = (at(slot.init, first) for slot in slots)
        folded = tuple(map(Slot, (slot.variable for slot in slots), starts, steps))
        state = tuple(
            cast(slot.variable, x.dtype) for slot, x in zip(slots, self.variables, strict=True)
        )
        on_axis = (at(g, moved) for g in self.op.guards if self.axis.symbol in free_symbols(g))
        guards = [g for g in on_axis if isinstance(g, InRange)] + (
            [inside] if is_ragged and not masks else []
        )
        folding = [
            Loop(self.step, trips, Role.REDUCTION, peeled=is_ragged and not masks and lanes > 1)
        ]
        return self.stored("partial", workers, state, folding, folded, guards)

    def merge_workers(self, shares: Shares) -> Shares:
        folding = [Loop(self.worker, as_index(self.routine.workers), Role.REDUCTION)]
        steps = self.reducer.merge(self.variables, shares(self.worker, self.lane))
        slots = tuple(map(Slot, (x.variable for x in self.op.slots), self.reducer.identity, steps))
        return self.stored(
            "merged", 1, self.variables, folding, slots, [self.is_busy(self.worker, self.lane)]
        )

    def merge_pairs(self, shares: Shares, count: int, span: int) -> Shares:
        """One round of the tree. Each share so far stands for `span` workers."""
        pairs = -(-count // 2)
        left = 2 * self.worker if pairs > 1 else ZERO
        right = Min(left + 1, as_index(count - 1))
        has_partner = [InRange(left + 1, None, as_index(count))]
        if not self.outside.is_nonnegative(
            self.axis.extent - self.routine.workers * self.routine.lanes
        ):
            has_partner.append(self.is_busy((left + 1) * span, self.own_lane))
        alone = shares(left, self.own_lane)
        merged = self.reducer.merge(alone, shares(right, self.own_lane))
        state = tuple(select(all_of(has_partner), a, b) for a, b in zip(merged, alone, strict=True))
        return self.stored(f"round{span.bit_length()}", pairs, state)
