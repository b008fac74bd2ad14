"""The variables that a kept loop carries from trip to trip.

The body is traced once, so each variable's type must be guessed beforehand. A number is guessed to
keep its type, and an array to stay the very same array, as it does under `y += v`. If the end of
the body shows otherwise, the guess is corrected, and the function is traced again.

A carried array is a value of its own. In Python it is the same memory as whatever was assigned to
the variable, so it is a twin of each of those: see `graph/aliasing.py`.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NoReturn

from explorer.graph.aliasing import Doubt, Memory
from explorer.graph.build import tensor_of
from explorer.graph.ops.aliases import final_value
from explorer.graph.regions import Arm, RegionBuilder
from explorer.graph.tracer import Tracer
from explorer.graph.trees import Path, leaves, mapped, skeleton
from explorer.index.arithmetic import counters_in
from explorer.names import listed
from explorer.signature import Tensor
from explorer.source.arrays import require_traced
from explorer.source.choices import ATTEMPT, Site, TraceAgain, Unkeepable, cannot_keep
from explorer.source.variables import (
    UNSET,
    Kind,
    Variables,
    described,
    is_same_object,
    joined,
    kind_of,
    shown,
)


@dataclass
class Carried:
    kind: Kind
    tensor: Tensor
    inside: Tracer
    """What the variable holds as a trip starts, and after the loop."""
    first: Any = UNSET
    last: Any = UNSET


class Carrier:
    def __init__(self, site: Site, region: RegionBuilder, values: dict[str, Any]) -> None:
        """`values` are those of the variables before the loop."""
        self.site, self.region, self.attempt = site, region, ATTEMPT.get()
        self.carried: dict[Path, Carried] = {}
        self.before, self.outside = values, region.trace.frames
        self.entering = {name: self._entering(name, value) for name, value in values.items()}
        """The values as each trip starts."""
        self.leaving = dict(self.entering)
        """The values after the loop."""

    def _entering(self, name: str, value: Any) -> Any:
        if value is UNSET:
            kinds = self.attempt.choices.kinds.get((self.site, name), UNSET)
            return mapped(kinds, self._unset_at_first, path=(name,))
        entering = mapped(value, self._guessed, path=(name,))
        return entering if any(path[0] == name for path in self.carried) else value

    def _unset_at_first(self, path: Path, kind: Any) -> Any:
        return self._carry(path, kind, UNSET).inside if isinstance(kind, Kind) else UNSET

    def _guessed(self, path: Path, value: Any) -> Any:
        kind = kind_of(value)
        if kind is None:
            return value
        kind = self.attempt.choices.kinds.get(self._key(path, value), kind.is_number and kind)
        if not kind:
            return value
        require_traced(value)
        carried = self._carry(path, kind, value)
        self.region.starts[carried.tensor] = kind.converted(value)
        return carried.inside

    def _key(self, path: Path, first: Any) -> tuple[Any, ...]:
        return self.site, path, kind_of(first)

    def _carry(self, path: Path, kind: Kind, first: Any) -> Carried:
        if not self.region.trace.knows(counters_in(*kind.shape), self.outside):
            cannot_keep(self.site, f"the shape of {shown(path[0])} changes", False)
        tensor = self.region.carried(kind.tensor, shown(path[0]))
        self.attempt.loops[tensor.name] = self.site
        self.carried[path] = Carried(kind, tensor, kind.of(tensor), first)
        self.carried[path].inside.memory.depth = (
            len(self.outside) + 1
        )  # It is made anew as each trip starts.
        return self.carried[path]

    def hand_over(self, arm: Arm, variables: Variables) -> None:
        """At the end of the body."""
        corrected = False
        for name, start in self.entering.items():
            end = variables[name]
            if self.before[name] is UNSET:
                corrected |= end is not UNSET and self._first_assigned(name, end)
            elif skeleton(start) != skeleton(end):
                self._cannot_keep(name, self.before[name], end)
            elif end is not UNSET:
                pairs = zip(leaves(self.before[name]).items(), leaves(end).values(), strict=True)
                for (path, first), last in pairs:
                    corrected |= self._corrected((name, *path), first, last)
        if corrected:
            raise TraceAgain
        for carried in self.carried.values():
            if carried.last is not UNSET:
                arm.following[carried.tensor.name] = carried.kind.converted(carried.last).name

    def _first_assigned(self, name: str, end: Any) -> bool:
        """For a variable that has no value before the loop. Whether the guess was wrong."""
        kinds = mapped(end, lambda _, value: kind_of(value))
        if None in leaves(kinds).values():
            cannot_keep(self.site, f"it leaves {shown(name)} as {described(end)}")
        guess = self.attempt.choices.kinds.get((self.site, name))
        if guess is None and name not in self.site.read_first:  # No trip sees an earlier value.
            self.leaving[name] = mapped(kinds, self._unset_at_first, path=(name,))
        elif guess != kinds:
            if guess is not None and skeleton(guess) != skeleton(kinds):
                self._cannot_keep(name, self.entering[name], end)
            seen = leaves(self.entering[name]) if guess is not None else {}
            kinds = mapped(end, lambda path, value: joined([value, seen.get(path, value)]))
            if None in leaves(kinds).values():
                self._cannot_keep(name, self.entering[name], end)
            if kinds != guess:
                self.attempt.choices.kinds[self.site, name] = kinds
                return True
        for path, last in leaves(end).items():
            require_traced(last)
            self.carried[name, *path].last = last
        return False

    def _corrected(self, path: Path, first: Any, last: Any) -> bool:
        """Whether the guess was wrong."""
        carried = self.carried.get(path)
        if not carried and is_same_object(first, last):
            return False
        start = kind_of(first)
        was = first if not carried or carried.kind == start else carried.inside
        kind = joined([was, last])
        if not kind or not start:
            self._cannot_keep(path[0], first, last)
        has_dtype = not (start.weak or start.is_either)
        is_peeled = self.site in self.attempt.choices.peeled
        if has_dtype and kind.is_either and not is_peeled and not _is_either(last):
            self._cannot_keep(path[0], first, last)
        if not carried or kind != carried.kind:
            self.attempt.choices.kinds[self._key(path, first)] = kind
            return True
        require_traced(last)
        carried.last = last
        return False

    def _cannot_keep(self, name: object, first: Any, last: Any) -> NoReturn:
        before, after = described(first), described(last)
        change = f"from {before} to {after}" if before != after else "from trip to trip"
        cannot_keep(self.site, f"{shown(name)} changes {change}")

    def finish(self, trips: Any) -> dict[str, Any]:
        """Close the region, and give the values of the variables after it."""
        for carried in self.carried.values():
            if carried.first is UNSET:
                self.region.starts[carried.tensor] = carried.kind.placeholder()
        arrays = {path: x for path, x in self.carried.items() if not x.kind.is_number}
        rotation = self._rotation(arrays) if trips is not None else None
        if rotation is None:
            self._note_twins(arrays)
        self.region.finish()
        for carried in self.carried.values():
            carried.inside.place.hold(carried.tensor)
            carried.inside.memory.depth -= 1
        moved = self._rotated(arrays, rotation, trips) if rotation else {}
        if not moved:
            return self.leaving
        after: dict[str, Any] = mapped(self.leaving, lambda path, value: moved.get(path, value))
        return after

    def _rotation(self, arrays: dict[Path, Carried]) -> dict[Path, Path] | None:
        """If whole arrays only trade places, as in u, v = v, u: where each one goes."""
        paths = {id(x.inside): path for path, x in arrays.items()}
        goes_to = {paths.get(id(x.last), ()): path for path, x in arrays.items()}
        firsts = [x.first for x in arrays.values()]
        if goes_to.keys() != arrays.keys() or not all(isinstance(x, Tracer) for x in firsts):
            return None
        memories = {x.memory for x in firsts if not x.place.view and not x.memory.twins}
        is_alone = len(memories) == len(firsts) and memories.isdisjoint(self.region.arrays)
        return goes_to if is_alone else None

    def _rotated(
        self, arrays: dict[Path, Carried], goes_to: dict[Path, Path], trips: int
    ) -> dict[Path, Tracer]:
        """Give each array the value of the variable that holds it in the end."""
        holders = {}
        for path, carried in arrays.items():
            cycle = [path]
            while goes_to[cycle[-1]] != path:
                cycle.append(goes_to[cycle[-1]])
            holders[cycle[trips % len(cycle)]] = carried.first
        writes = [write for x in arrays.values() for write in x.inside.memory.writes]
        for path, array in holders.items():
            if writes:
                array.memory.require_writable()
                final_value(array.memory)
                array.place.hold(arrays[path].tensor)
                array.memory.writes += writes[:1]
        return holders

    def _note_twins(self, arrays: dict[Path, Carried]) -> None:
        """Find what each carried array may be on some trip, and see that no write is missed."""
        names = listed(sorted({shown(path[0]) for path in arrays}))
        because = f"it writes to memory that {names} may or may not share with another array"
        place = self.region.origin.place
        doubt = Doubt(f"that depends on the loop on {place}", Unkeepable(self.site, because))
        own = {x.inside.memory: x for x in arrays.values()}
        firsts = {id(x): _with_twins(x.first) for x in own.values()}
        lasts = {id(x): _with_twins(x.last) for x in own.values()}
        for a, b in combinations(own.values(), 2):
            if firsts[id(a)] & firsts[id(b)] or lasts[id(a)] & lasts[id(b)]:
                a.inside.memory.may_share(b.inside.memory, doubt)

        depth = len(self.region.trace.frames)
        may_be = {x: firsts[id(c)] | lasts[id(c)] for x, c in own.items()}
        for _ in own:  # What one variable may be, the next to take its value may be too.
            for found in may_be.values():
                found.update(*(may_be[other] for other in list(found) if other in own))
        for memory, found in may_be.items():
            for other in (x for x in found if x.depth <= depth and x not in own):
                memory.may_share(other, doubt)
        for one, other in combinations(own, 2):  # An array from outside may reach both at once.
            if may_be[one] & may_be[other] & set(self.region.arrays):
                one.may_share(other, doubt)

        used = {*own, *self.region.arrays}
        written = {x for x in own if x.writes} | set(self.region.written)
        for memory in written:
            if any(twin in used and why is doubt for twin, why in memory.twins.items()):
                cannot_keep(self.site, because)
            if memory in own:
                memory.require_writable()
                memory.outdate_twins()


def _is_either(value: Any) -> bool:
    kind = kind_of(value)
    return bool(kind and kind.is_either)


def _with_twins(value: Any) -> set[Memory]:
    if value is UNSET:
        return set()
    memory = tensor_of(value).memory
    return {memory, *memory.twins}
