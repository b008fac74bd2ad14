"""The variables that a kept loop carries from trip to trip.

The body is traced once, so each variable's type must be guessed beforehand. A number is guessed to
keep its type and its range, and an array to stay the very same array, as it does under `y += v`. If
the end of the body shows otherwise, the guess is corrected, and the function is traced again.
"""

from __future__ import annotations

from typing import Any, NoReturn

from explorer.core.index.arithmetic import counters_in
from explorer.graph.ops.python_ints import span_of
from explorer.graph.regions import Arm, RegionBuilder
from explorer.graph.trees import Path, leaves, mapped, skeleton
from explorer.source.arrays import require_traced
from explorer.source.choices import ATTEMPT, Construct, TraceAgain, Unkeepable, cannot_keep
from explorer.source.objects import note_copied
from explorer.source.sharing import (
    Carried,
    counted_trips,
    doubt_about,
    note_twins,
    rotated,
    rotation,
)
from explorer.source.variables import (
    PYTHON_NUMBERS,
    UNSET,
    ValueType,
    Variables,
    described,
    is_same_object,
    joined,
    joined_span,
    kind_of,
    shown,
)


class Carrier:
    def __init__(self, site: Construct, region: RegionBuilder, values: dict[str, Any]) -> None:
        """Guess which variables are carried, and their types, from their values before the loop."""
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
        if not any(path[0] == name for path in self.carried):
            return value
        because = f"it hands on {shown(name)}, which is changed later"
        note_copied([value, entering], Unkeepable(self.site, because, peeling_may_help=False))
        return entering

    def _unset_at_first(self, path: Path, kind: Any) -> Any:
        return self._carry(path, kind, UNSET).inside if isinstance(kind, ValueType) else UNSET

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
        span = kind.weak and kind.dtype.kind == "i" and span_of(value)
        if span and (self.site, path) not in self.attempt.choices.moving:
            self.region.trace.spans[carried.tensor.name] = span
        return carried.inside

    def _key(self, path: Path, first: Any) -> tuple[Any, ...]:
        return self.site, path, kind_of(first)

    def _carry(self, path: Path, kind: ValueType, first: Any) -> Carried:
        if not self.region.trace.knows(counters_in(*kind.shape), self.outside):
            cannot_keep(self.site, f"the shape of {shown(path[0])} changes", False)
        tensor = self.region.carried(kind.tensor, shown(path[0]))
        self.attempt.loops[tensor.name] = self.site
        self.carried[path] = Carried(kind, tensor, kind.of(tensor), first)
        self.attempt.loops[self.carried[path].inside.memory] = self.site
        self.carried[path].inside.memory.depth = (
            len(self.outside) + 1
        )  # It is made anew as each trip starts.
        return self.carried[path]

    def hand_over(self, arm: Arm, variables: Variables) -> None:
        """At the end of the body, record the value that each carried variable has on the next trip.

        If a guess was wrong, this corrects it and raises TraceAgain instead.
        """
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
        """Check the guessed type of a variable that has no value before the loop.

        Returns True if the guess was wrong and has been corrected.
        """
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
        """Check the guess for one value, given what it is before the loop and as the body ends.

        Returns True if the guess was wrong and has been corrected.
        """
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
        span = self.region.trace.spans.get(carried.tensor.name)
        if span and joined_span([carried.inside, last]) != span:
            self.attempt.choices.moving.add((self.site, path))
            return True
        require_traced(last)
        carried.last = last
        return False

    def _cannot_keep(self, name: object, first: Any, last: Any) -> NoReturn:
        before, after = described(first), described(last)
        change = f"from {before} to {after}" if before != after else "from trip to trip"
        cannot_keep(self.site, f"{shown(name)} changes {change}")

    def finish(self, trips: int | None, is_sure_to_run: bool) -> dict[str, Any]:
        """Close the region, and give the values of the variables after it."""
        region = self.region
        for carried in self.carried.values():
            if carried.first is UNSET:
                region.starts[carried.tensor] = carried.kind.placeholder()
        arrays = {path: x for path, x in self.carried.items() if not x.kind.is_number}
        goes_to = rotation(arrays, region)
        if not goes_to:
            note_twins(arrays, region, self.site)
        turns = counted_trips(region) if goes_to and trips is None else trips
        region.finish()
        for carried in self.carried.values():
            carried.inside.place.hold(carried.tensor)
            carried.inside.memory.depth -= 1
        known = (
            rotated(arrays, goes_to, turns, doubt_about(arrays, region, self.site))
            if goes_to
            else {}
        )
        for path, carried in self.carried.items() if is_sure_to_run else ():
            if type(carried.last) in PYTHON_NUMBERS:
                known[path] = carried.last
            if (last := kind_of(carried.last)) and not (last.weak or last.is_perhaps_python):
                region.trace.perhaps_python.discard(carried.tensor.name)
        changed = {path[0] for path in known}
        return {
            name: mapped(value, lambda at, x: known.get(at, x), path=(name,))
            if name in changed
            else value
            for name, value in self.leaving.items()
        }


def _is_either(value: Any) -> bool:
    kind = kind_of(value)
    return bool(kind and kind.is_either)
