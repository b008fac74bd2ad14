"""A copy can go if one of its two sides moves in with the other. There are four kinds.

    consume     y[i] = x[i], and then y is updated        y takes over the memory of x
    hand over   x[i] = r[i], to end a trip or a call      r is built in x
    forward     y[k, i] = r[i]                            r is built in y[k]
    view        v[i] = x[n - 1 - i]                       v is x, read backwards

They are tried in that order, which puts whole arrays first, and within a kind the innermost loop
first, because its copies run most often.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum

from explorer.core.index.arithmetic import Subscripts, loaded_in, substitute
from explorer.core.scalar.expr import Load
from explorer.memory.homes import inverse
from explorer.memory.liveness import Timeline
from explorer.structured.ir import Nest
from explorer.structured.queries import overwrites, source_of, writes_in_order


class Kind(IntEnum):
    CONSUME = 0
    HAND_OVER = 1
    FORWARD = 2
    VIEW = 3


@dataclass(frozen=True)
class Candidate:
    kind: Kind
    copy: Nest
    value: str
    destination: str
    place: Subscripts | None
    """The subscripts in the destination of cell (i, j, …) of the value, or None if unknown."""


def candidate(nest: Nest, timeline: Timeline, handovers: Collection[str]) -> Candidate | None:
    source = source_of(nest)
    target = nest.writes[0].cell
    tensors = timeline.program.tensors
    if source is None or any(map(loaded_in, source.subscripts)):
        return None

    def moving(kind: Kind, value: Load, destination: Load) -> Candidate:
        point = inverse(value.subscripts, tensors[value.tensor].shape, nest.loops)
        place = None
        if point is not None:
            place = tuple(substitute(s, point) for s in destination.subscripts)
        return Candidate(kind, nest, value.tensor, destination.tensor, place)

    if nest.name in handovers:
        return moving(Kind.HAND_OVER, source, target)
    if nest.is_update:
        return moving(Kind.FORWARD, source, target) if overwrites(nest) else None
    if not writes_in_order(nest):
        return None
    shape = tensors[target.tensor].shape
    is_whole = tensors[source.tensor].shape == shape and source.subscripts == nest.symbols
    is_start = len(timeline.lives[target.tensor]) > 1
    return moving(Kind.CONSUME if is_whole and is_start else Kind.VIEW, target, source)


def candidates(timeline: Timeline, handovers: Collection[str]) -> list[Candidate]:
    found = filter(None, (candidate(nest, timeline, handovers) for nest in timeline.nests.values()))
    return sorted(found, key=lambda one: (one.kind, -len(timeline.scopes[one.copy.name])))
