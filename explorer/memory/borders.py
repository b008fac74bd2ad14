"""A loop's update that replaces most of an array needs only the rest of it copied.

    y[i]     = u[i]                          y[0]     = u[0]
    y[i + 1] = u[i] + u[i + 2]    becomes    y[n - 1] = u[n - 1]
                                             y[i + 1] = u[i] + u[i + 2]

The two buffers then trade places, so a stencil copies only its border on each trip.
"""

from __future__ import annotations

import math
from dataclasses import replace

from explorer.index.arithmetic import ONE, ZERO, Index, loaded_in
from explorer.index.ranges import Ranges, typical
from explorer.memory.homes import source_of
from explorer.memory.liveness import Timeline
from explorer.names import fresh
from explorer.structured.fusion import writes_in_order
from explorer.structured.ir import MapReduce, ranges_inside


def size_of(*ops: MapReduce) -> int:
    return sum(math.prod(typical(loop.extent) for loop in op.loops) for op in ops)


def _box(update: MapReduce) -> list[tuple[Index, Index]] | None:
    """Where the update starts and stops on each axis, if it replaces every cell in between."""
    cell, ranges = update.writes[0].subscripts, ranges_inside(update.loops, Ranges())
    box = [(low, high + 1) for low, high in map(ranges.bounds, cell)]
    lengths = [[x.extent for x in update.loops if s.has(x.symbol)] or [ONE] for s in cell]
    is_solid = not any(map(loaded_in, cell)) and lengths == [[stop - start] for start, stop in box]
    return box if is_solid else None


def trimmed(start: MapReduce, timeline: Timeline) -> list[MapReduce]:
    """The copies of the border, two for each axis. Or just `start`, where those would not pay."""
    update, outside = timeline.spared(start), timeline.program.signature.ranges
    is_copy = source_of(start) and writes_in_order(start) and not start.is_update
    box = _box(update) if update and is_copy and timeline.scopes[start.name] else None
    if box is None:
        return [start]
    whole, parts = [(ZERO, loop.extent) for loop in start.loops], []
    taken = {*timeline.times, *timeline.program.tensors} - {start.name}
    for axis, (low, high) in enumerate(box):
        for side in ((ZERO, low), (high, whole[axis][1])):
            if not outside.is_nonnegative(side[1] - side[0]):
                return [start]
            if side[0] != side[1]:
                spans = dict(zip(start.loops, [*box[:axis], side, *whole[axis + 1 :]], strict=True))
                part = start.substituted({x.symbol: a + x.symbol for x, (a, _) in spans.items()})
                loops = tuple(replace(x, extent=b - a) for x, (a, b) in spans.items())
                taken.add(name := fresh(start.name, taken))
                parts.append(replace(part, name=name, loops=loops).simplified(outside))
    return parts if parts and 2 * size_of(*parts) <= size_of(start) else [start]
