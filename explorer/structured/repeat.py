"""The sequential loop, `ex.loop`. The graph and the structured IR share it.

    loop0 = carry(x)                  an ordinary op gives each carried array its first value
    for t in range(5):
        add0 = add(loop0, t)
        next loop0 = add0             all carried arrays take their next values at once
    return loop0                      and afterwards hold the last

Nothing else that is made inside the loop can be read after it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeAlias, TypeVar

from explorer.errors import Origin
from explorer.index.arithmetic import ZERO, Counter, Index, Max, Sizes, evaluator, product
from explorer.index.notation import IndexNotation
from explorer.index.ranges import Ranges, largest
from explorer.index.simplify import simplify

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Repeat(Generic[T]):
    name: str
    counter: Counter
    carried: Mapping[str, str]
    """Each carried tensor, and the tensor that is its next value."""
    body: Body[T]
    origin: Origin
    filled_by: Mapping[str, str] = field(default_factory=dict)
    """Once tensors are buffers: the nest that writes all of a carried one before the first trip."""

    @property
    def trips(self) -> Index:
        """Like `range`, it does not run a negative number of times."""
        return simplify(Max(self.counter.trips, ZERO), Ranges())

    def heading(self, notation: IndexNotation) -> str:
        return f"for {notation.symbol(self.counter)} in range({notation.index(self.counter.trips)})"


Body: TypeAlias = tuple[T | Repeat[T], ...]
Scope: TypeAlias = tuple[Repeat[Any], ...]
"""The loops around an op, outermost first."""


def scoped(body: Sequence[Any], scope: Scope = ()) -> Iterator[tuple[Any, Scope]]:
    """Everything in program order, each loop before what is inside it."""
    for item in body:
        yield item, scope
        if isinstance(item, Repeat):
            yield from scoped(item.body, (*scope, item))


def leaves(body: Sequence[Any]) -> list[Any]:
    return [item for item, _ in scoped(body) if not isinstance(item, Repeat)]


def repeats(body: Sequence[Any]) -> list[Repeat[Any]]:
    return [item for item, _ in scoped(body) if isinstance(item, Repeat)]


def rewritten(
    body: Sequence[Any],
    change: Callable[[Any], Iterable[Any]],
    finish: Callable[[Repeat[Any]], Repeat[Any]] = lambda loop: loop,
) -> Body[Any]:
    """Replace each op by any number of others, and then pass each loop through `finish`."""
    new: list[Any] = []
    for item in body:
        if isinstance(item, Repeat):
            new.append(finish(replace(item, body=rewritten(item.body, change, finish))))
        else:
            new += change(item)
    return tuple(new)


def executed(
    body: Sequence[Any], arrays: MutableMapping[str, Any], sizes: Sizes
) -> Iterator[tuple[Any, Sizes]]:
    """What the loop means: each op every time that it runs, with the counters among the sizes."""
    for item in body:
        if not isinstance(item, Repeat):
            yield item, sizes
            continue
        for trip in range(evaluator(item.counter.trips)(sizes)):
            yield from executed(item.body, arrays, {**sizes, item.counter: trip})
            arrays.update({name: arrays[value] for name, value in item.carried.items()})


def most_trips(scope: Scope) -> Index:
    return product(largest(tuple(loop.trips for loop in scope)))


def needed(
    body: Sequence[Any],
    live: set[str],
    reads: Callable[[Any], Iterable[str]],
    is_needed: Callable[[Any], bool],
) -> Body[Any]:
    """The ops that something in `live` depends on. What they read is added to it."""
    kept: list[Any] = []
    for item in reversed(body):
        if not isinstance(item, Repeat):
            if is_needed(item):
                live.update(reads(item))
                kept.append(item)
            continue
        while True:  # A carried array's next value may need another one, from the trip before.
            carried = {name: value for name, value in item.carried.items() if name in live}
            live.update(carried.values())
            inside = needed(item.body, live, reads, is_needed)
            if carried.keys() == item.carried.keys() & live:
                break
        if carried or inside:
            kept.append(replace(item, carried=carried, body=inside))
    return tuple(reversed(kept))


def indented(
    body: Sequence[Any], lines_of: Callable[[Any], Iterable[str]], handover: str
) -> Iterator[str]:
    """The text of a body. `handover` is how a carried tensor takes its next value."""
    for item in body:
        if not isinstance(item, Repeat):
            yield from lines_of(item)
            continue
        yield f"{item.heading(IndexNotation())}:"
        yield from (f"  {line}" for line in indented(item.body, lines_of, handover))
        yield from (f"  {handover.format(*pair)}" for pair in item.carried.items())


def first_undefined(
    body: Sequence[Any],
    defined: set[str],
    reads: Callable[[Any], Iterable[str]],
    writes: Callable[[Any], Iterable[str]],
) -> tuple[Any, str] | None:
    """The first op that reads a tensor which is not in scope there, and that tensor."""
    for item in body:
        if isinstance(item, Repeat):
            inside = set(defined)
            if found := first_undefined(item.body, inside, reads, writes):
                return found
            missing = [x for x in item.carried if x not in defined]
            missing += [x for x in item.carried.values() if x not in inside]
        else:
            missing = [x for x in reads(item) if x not in defined]
            defined.update(writes(item))
        if missing:
            return item, missing[0]
    return None
