"""A loop's update that replaces most of an array needs only the rest of it copied.

    y[i]     = u[i]                          y[0]     = u[0]
    y[i + 1] = u[i] + u[i + 2]    becomes    y[n - 1] = u[n - 1]
                                             y[i + 1] = u[i] + u[i + 2]

The two buffers then trade places, so a stencil copies only its border on each trip.
"""

from __future__ import annotations

import math
from dataclasses import replace

from explorer.core.index.arithmetic import ONE, ZERO, Index, loaded_in
from explorer.core.index.ranges import Ranges, typical
from explorer.core.names import claim
from explorer.memory.liveness import Timeline
from explorer.structured.ir import Nest, ranges_inside
from explorer.structured.queries import source_of, writes_in_order


def size_of(*nests: Nest) -> int:
    return sum(math.prod(typical(loop.extent) for loop in nest.loops) for nest in nests)


def _box(update: Nest) -> list[tuple[Index, Index]] | None:
    """The start and stop on each axis of the cells that an update writes, if they fill a box."""
    cell = update.writes[0].subscripts
    ranges = ranges_inside(update.loops, Ranges())
    box = [(low, high + 1) for low, high in map(ranges.bounds, cell)]
    lengths = [[x.extent for x in update.loops if s.has(x.symbol)] or [ONE] for s in cell]
    is_solid = not any(map(loaded_in, cell)) and lengths == [[stop - start] for start, stop in box]
    return box if is_solid else None


def trimmed(start: Nest, timeline: Timeline) -> list[Nest]:
    """Replace the copy that starts an update by copies of its border, up to two for each axis.

    Where that is impossible, or the border is over half of the array, return just `[start]`.
    """
    update = timeline.spared(start)
    is_copy = source_of(start) and writes_in_order(start) and not start.is_update
    box = _box(update) if update and is_copy and timeline.scopes[start.name] else None
    if box is None:
        return [start]
    outside = timeline.program.signature.ranges
    whole = [(ZERO, loop.extent) for loop in start.loops]
    taken = {*timeline.times, *timeline.program.tensors} - {start.name}
    parts = []
    for axis, (low, high) in enumerate(box):
        for begin, end in ((ZERO, low), (high, start.loops[axis].extent)):
            if not outside.is_nonnegative(end - begin):
                return [start]
            if begin != end:  # The borders of the earlier axes have the corners already.
                part = _within(start, [*box[:axis], (begin, end), *whole[axis + 1 :]])
                parts.append(replace(part, name=claim(start.name, taken)).simplified(outside))
    return parts if parts and 2 * size_of(*parts) <= size_of(start) else [start]


def _within(copy: Nest, box: list[tuple[Index, Index]]) -> Nest:
    """The copy, restricted to the cells in a box."""
    loops, shifted = [], {}
    for loop, (begin, end) in zip(copy.loops, box, strict=True):
        loops.append(replace(loop, extent=end - begin))
        shifted[loop.symbol] = begin + loop.symbol
    return replace(copy.substituted(shifted), loops=tuple(loops))
