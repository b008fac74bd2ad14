"""Write out the copies that hand a value over: to a loop's next trip, or to a donated argument.

After this, no value changes hands except by a copy, which the rest of the pass may remove.

    next a = b                        b_held = b         both happen at once, so b is set aside
    next b = add0          becomes    a      = b_held
                                      b      = add0

    return add0            becomes    x = add0           if x is donated
                                      return x
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from explorer.core.index.arithmetic import counters_in
from explorer.core.names import claim
from explorer.core.scalar.expr import Const
from explorer.core.signature import Signature, Tensor
from explorer.errors import Origin
from explorer.structured.ir import (
    Check,
    Nest,
    Op,
    Program,
    Write,
    loops_over,
    symbols_of,
    tensors_read,
)
from explorer.structured.queries import source_of
from explorer.structured.regions import Region, regions, rewritten


@dataclass
class Handovers:
    program: Program
    nests: dict[str, str | None] = field(default_factory=dict)
    """Each copy that hands a value over, and the loop whose trip it ends (None for a result)."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """Each copy that saves a value before a handover overwrites it, and the reason for it."""

    def __post_init__(self) -> None:
        given = self.program
        self.tensors = dict(given.tensors)
        self.taken = {*given.tensors, *given.scopes}
        ops = rewritten(given.ops, lambda op: [op], self.ending_each_trip)
        results = list(given.results)
        pairs = self.donations()
        for position, result in enumerate(results):
            is_displaced = result in pairs and pairs[result] != position
            if is_displaced and given.results[pairs[result]] != result:
                ops += (self.put_aside(result, None, f"a result needs the old value of {result}"),)
                results[position] = ops[-1].name
        for argument, position in pairs.items():
            if (result := results[position]) != argument:
                made = (op.origin for op in reversed(given.nests) if result in op.outputs)
                ops += (self.copy(result, argument, f"{argument}_result", next(made, None)),)
                self.nests[ops[-1].name], results[position] = None, argument
        if given.signature.overwritten:  # A bad index must not leave an argument half updated.
            early = [op for op in ops if _needs_only_arguments(op, given.signature)]
            ops = (*early, *(op for op in ops if not any(op is check for check in early)))
        self.program = replace(given, tensors=self.tensors, ops=ops, results=tuple(results))

    def copy(self, source: str, target: str, name: str, origin: Origin | None) -> Nest:
        loops = loops_over(self.tensors[source].shape)
        cell = symbols_of(loops)
        number = self.program.constants.get(source) if not loops else None
        value = self.tensors[source][cell] if number is None else Const(number[()])
        write = Write(target, cell, value)
        name = name if name == target else claim(name, self.taken)
        return Nest(name, loops, (write,), origins=(origin,) if origin else ())

    def put_aside(self, value: str, origin: Origin | None, why: str) -> Nest:
        aside = claim(f"{value}_held", self.taken)
        self.tensors[aside] = replace(self.tensors[value], name=aside)
        self.set_aside[aside] = why
        return self.copy(value, aside, aside, origin)

    def ending_each_trip(self, loop: Region[Op]) -> Region[Op]:
        held: list[Op] = []
        handed: list[Op] = []
        for name, value in loop.carried.items():
            if value == name:
                continue
            if value in loop.carried:
                why = f"{name} needs the value that {value} is about to lose"
                held.append(self.put_aside(value, loop.origin, why))
                value = held[-1].name
            handed.append(self.copy(value, name, f"{name}_next", loop.origin))
            self.nests[handed[-1].name] = loop.name
        return replace(
            loop, carried={x: x for x in loop.carried}, body=(*loop.body, *held, *handed)
        )

    def donations(self) -> dict[str, int]:
        """For each written or donated argument, the position of the result that is stored in it.

        A written one holds its own final value. For the others, the closest relatives pair first.
        """
        program = self.program
        pairs = [
            (self.distance(argument, result), position, argument)
            for argument in program.signature.donated
            for position, result in enumerate(program.results)
            if _same_type(self.tensors[argument], self.tensors[result])
        ]
        paired = {name: position for position, name in enumerate(program.signature.written)}
        for _, position, argument in sorted(pairs):
            if argument not in paired and position not in paired.values():
                paired[argument] = position
        return paired

    def distance(self, argument: str, result: str) -> int:
        """How closely a result is related to an argument.

        It is 0 for the argument itself, 1 for an update of it, 2 for a value computed from it, and
        3 otherwise.
        """
        updates, computed = {argument}, {argument}
        for nest in self.program.nests:
            source = source_of(nest)
            if source and source.tensor in updates and not nest.is_update:
                updates.update(nest.outputs)
            if computed.intersection(tensors_read(nest)):
                computed.update(nest.outputs)
        for loop in reversed(regions(self.program.ops)):
            computed.update(x for x, value in loop.carried.items() if value in computed)
        for distance, relatives in enumerate([{argument}, updates, computed]):
            if result in relatives:
                return distance
        return 3


def _needs_only_arguments(op: Op | Region[Op], signature: Signature) -> bool:
    """Whether the op is a check of an argument that needs no counter, and so can run first."""
    if type(op) is not Check or counters_in(op.requirement.low, op.requirement.high):
        return False
    return any(op.tensor == argument.name for argument in signature.inputs)


def _same_type(a: Tensor, b: Tensor) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype)
