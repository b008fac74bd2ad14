"""Record a loop or a branch. Its body is traced once, however often it will run.

The region carries whatever the body changes. For variables, whoever opens the region says which.
An array from outside is carried if the body turns out to write to it:

    for i in range(n):               y_2 = carry(y)
        y[i] = x[i]                  for i in range(n):
                                         update0 = update(y_2, i, x[i])
                                         next y_2 = update0
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from explorer import limits
from explorer.core.index.arithmetic import Counter
from explorer.core.scalar.expr import TRUE, Expr, free_symbols
from explorer.core.signature import Tensor
from explorer.errors import Origin
from explorer.graph import recording
from explorer.graph.aliasing import AliasedMemory
from explorer.graph.forms import RESULT, fill
from explorer.graph.ir import CARRY, Node, Ref
from explorer.graph.origins import current_origin, variable_holding
from explorer.graph.recording import Frame
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer
from explorer.structured.regions import FOREVER, ONCE, Flow, Region


@dataclass(frozen=True)
class Arm:
    name: str
    frame: Frame
    following: dict[str, str] = field(default_factory=dict)
    """Maps each carried tensor's name to the name of its value at the end of the body."""


class RegionBuilder:
    """Records one loop, or the arms of one branch, and adds them to the trace at `finish`."""

    def __init__(self, carries_writes: bool = True) -> None:
        self.trace = recording.current()
        self.origin = current_origin()
        self.carries_writes = carries_writes
        self.arrays: dict[AliasedMemory, tuple[Tensor, Tensor]] = {}
        self.starts: dict[Tensor, Tensor] = {}
        """Each carried tensor, and its first value."""
        self.arms: list[Arm] = []

    def carried(self, like: Tensor, variable: str | None) -> Tensor:
        """A new carried tensor. Its first value must be put in `starts`."""
        tensor = self.trace.new_tensor("loop", replace(like, format=None))
        self.trace.name_variable(tensor.name, variable)
        self.trace.depends[tensor.name] = []
        return tensor

    @contextmanager
    def arm(
        self, flow: Flow, counter: Counter | None = None, condition: Expr = TRUE, name: str = ""
    ) -> Iterator[Arm]:
        """Record a body. The caller fills in the next value of each tensor that it carries."""
        trace = self.trace
        self.require_room(flow)
        name = name or trace.new_value(str(flow))
        counter = counter or Counter(name, FOREVER if flow is Flow.WHILE else ONCE)
        arm = Arm(name, Frame(flow, counter, condition, self.carries_writes, self.arrays))
        self.arms.append(arm)
        with self.inside(arm):
            yield arm
        for memory, (_, inside) in self.arrays.items():
            if flow.is_loop:
                memory.require_fresh()  # The next trip would use it again.
            if memory.whole.tensor is not inside:
                arm.following[inside.name] = memory.whole.tensor.name
                memory.whole.tensor = inside

    @contextmanager
    def inside(self, arm: Arm) -> Iterator[None]:
        outside = self.trace.frames
        self.trace.frames += (arm.frame,)
        try:
            yield
        finally:
            self.trace.frames = outside

    def require_room(self, flow: Flow) -> None:
        around = [frame.flow for frame in self.trace.frames]
        if flow.is_loop and sum(x.is_loop for x in around) == limits.NESTED_LOOPS:
            refuse(
                f"Loops may be nested {limits.NESTED_LOOPS} deep, and this is one more.",
                "Merge two of them, or write the innermost as an op over an axis.",
            )
        if len(around) == limits.NESTED_REGIONS:
            refuse(
                f"Branches may be nested {limits.NESTED_REGIONS} deep, and this is one more.",
                "If the function calls itself until the data says to stop, use a while loop.",
            )

    @property
    def written(self) -> list[AliasedMemory]:
        """The memories from outside that some arm writes to."""
        changed = {name for arm in self.arms for name in arm.following}
        return [memory for memory, (_, inside) in self.arrays.items() if inside.name in changed]

    def finish(self) -> None:
        trace, written = self.trace, self.written
        for memory, (outside, inside) in self.arrays.items():
            if memory in written:
                self.starts[inside] = outside
                trace.name_variable(inside.name, memory.argument or _variable_of(memory))
            else:
                trace.same_as[inside.name] = outside.name
                memory.whole.tensor = outside
        for carried, start in self.starts.items():
            made = trace.definitions.get(start.name)
            is_fresh = made and made.kind == "full" and self.carries_writes
            trace.add(_carry(carried, start, made.origin if made and is_fresh else self.origin))
        for arm in self.arms:
            frame, body = arm.frame, tuple(arm.frame.nodes)
            region = Region(
                arm.name,
                frame.counter,
                arm.following,
                body,
                self.origin,
                frame.flow,
                frame.condition,
            )
            decided_by = [*region.tested, *free_symbols(frame.condition), frame.counter]
            for name, value in arm.following.items():
                trace.depends.setdefault(name, []).extend([value, *decided_by])
            trace.nodes.append(region)


def _variable_of(memory: AliasedMemory) -> str | None:
    def is_the_array(value: Any) -> bool:
        return isinstance(value, Tracer) and value.place is memory.whole

    return variable_holding(is_the_array)


def _carry(carried: Tensor, start: Tensor, origin: Origin) -> Node:
    nest = fill(carried.shape, start.__getitem__).renamed({RESULT: carried.name})
    return Node(CARRY, carried, np.copy, (Ref(start.name),), {}, (nest,), origin)
