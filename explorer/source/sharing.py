"""What memory a loop's array variables stand for.

A carried array is a value of its own. In Python it is the same memory as whatever was last assigned
to the variable. That matters only if something is written, and there are two cases:

    u, v = v, u          the arrays only trade places, so after the loop each gets its value back
    row = a[i]           anything else: row is a twin of a, as `graph/aliasing.py` explains
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from explorer.core.names import listed
from explorer.core.signature import Tensor
from explorer.graph.aliasing import AliasedMemory, Doubt
from explorer.graph.build import tensor_of
from explorer.graph.ops.aliases import final_value
from explorer.graph.regions import RegionBuilder
from explorer.graph.tracer import Tracer
from explorer.graph.trees import Path
from explorer.source.choices import Construct, Unkeepable, cannot_keep
from explorer.source.variables import UNSET, ValueType, shown


@dataclass
class Carried:
    kind: ValueType
    tensor: Tensor
    inside: Tracer
    """What the variable holds as a trip starts, and after the loop."""
    first: Any = UNSET
    last: Any = UNSET


Arrays = Mapping[Path, Carried]


def rotation(arrays: Arrays, region: RegionBuilder) -> dict[Path, Path]:
    """If a trip only permutes whole arrays, as `u, v = v, u` does, the variable that each moves to.

    Otherwise the result is empty.
    """
    paths = {id(x.inside): path for path, x in arrays.items()}
    goes_to = {paths.get(id(x.last), ()): path for path, x in arrays.items()}
    firsts = [x.first for x in arrays.values()]
    if goes_to.keys() != arrays.keys() or not all(isinstance(x, Tracer) for x in firsts):
        return {}
    memories = {x.memory for x in firsts if not x.place.view and not x.memory.twins}
    is_alone = len(memories) == len(firsts) and memories.isdisjoint(region.arrays)
    return goes_to if is_alone else {}


def counted_trips(region: RegionBuilder) -> Tracer:
    """Add a carried variable that counts the loop's trips, and return it."""
    start, (arm,) = tensor_of(np.int64(0)).tensor, region.arms
    count = region.carried(start, "trips")
    region.starts[count] = start
    with region.inside(arm):
        arm.following[count.name] = (Tracer(count) + 1).tensor.name
    return Tracer(count)


def rotated(
    arrays: Arrays, goes_to: Mapping[Path, Path], trips: Any, doubt: Doubt
) -> dict[Path, Any]:
    """After a loop that permutes arrays, give each the value of the variable that ends up with it.

    If the number of trips is known, the result maps each variable to the array that it holds.
    Otherwise it is empty.
    """
    holders, writes = {}, [write for x in arrays.values() for write in x.inside.memory.writes]
    for path, carried in arrays.items():
        cycle, array = [path], carried.first
        while goes_to[cycle[-1]] != path:
            cycle.append(goes_to[cycle[-1]])
        if isinstance(trips, int):
            holders[holder := cycle[trips % len(cycle)]] = array
            value = Tracer(arrays[holder].tensor)
        else:
            value = Tracer(carried.tensor)
            for turn, other in enumerate(cycle[1:], start=1):
                value = tensor_of(
                    np.where(trips % len(cycle) == turn, Tracer(arrays[other].tensor), value)
                )
            for other in cycle:
                arrays[other].inside.memory.may_share(array.memory, doubt)
        if writes:
            array.memory.require_writable()
            final_value(array.memory)
            array.place.hold(value.tensor)
            array.memory.writes += writes[:1]
    return holders


def _because(arrays: Arrays) -> str:
    names = listed(sorted({shown(path[0]) for path in arrays}))
    return f"it writes to memory that {names} may or may not share with another array"


def doubt_about(arrays: Arrays, region: RegionBuilder, site: Construct) -> Doubt:
    because = f"that depends on the loop on {region.origin.place}"
    return Doubt(because, Unkeepable(site, _because(arrays)))


def note_twins(arrays: Arrays, region: RegionBuilder, site: Construct) -> None:
    """Mark as twins the arrays that each carried array may alias on some trip.

    The loop cannot be kept if it writes to one of such a pair and also uses the other.
    """
    doubt = doubt_about(arrays, region, site)
    own = {x.inside.memory: x for x in arrays.values()}
    firsts = {id(x): _with_twins(x.first) for x in own.values()}
    lasts = {id(x): _with_twins(x.last) for x in own.values()}
    for a, b in combinations(own.values(), 2):
        if firsts[id(a)] & firsts[id(b)] or lasts[id(a)] & lasts[id(b)]:
            a.inside.memory.may_share(b.inside.memory, doubt)

    depth = len(region.trace.frames)
    may_be = {x: firsts[id(c)] | lasts[id(c)] for x, c in own.items()}
    for _ in own:  # What one variable may be, the next to take its value may be too.
        for found in may_be.values():
            found.update(*(may_be[other] for other in list(found) if other in own))
    for memory, found in may_be.items():
        for other in (x for x in found if x.depth <= depth and x not in own):
            memory.may_share(other, doubt)
    for one, other in combinations(own, 2):  # An array from outside may reach both at once.
        if may_be[one] & may_be[other] & set(region.arrays):
            one.may_share(other, doubt)

    used = {*own, *region.arrays}
    written = {x for x in own if x.writes} | set(region.written)
    for memory in written:
        if any(twin in used and why is doubt for twin, why in memory.twins.items()):
            cannot_keep(site, _because(arrays))
        if memory in own:
            memory.require_writable()
            memory.outdate_twins()


def _with_twins(value: Any) -> set[AliasedMemory]:
    if value is UNSET:
        return set()
    memory = tensor_of(value).memory
    return {memory, *memory.twins}
