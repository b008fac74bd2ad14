"""Notice a body that changes a Python object.

A region's body is traced once, and the program repeats only what was recorded. So `rows.append(v)`
would happen once, whatever the number of trips. To catch that, the state of every object that the
body can reach is noted before it runs, and compared afterwards.
"""

from __future__ import annotations

import array
import operator
import pickle
import random
import zlib
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import CellType, CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from explorer.errors import UnsupportedError
from explorer.graph.symbolic import Symbolic
from explorer.graph.trees import leaves
from explorer.source.choices import ATTEMPT
from explorer.source.reading import OURS, codes_of, is_learners
from explorer.source.variables import kind_of

DATA = (int, float, complex, str, list, dict, set, deque, np.ndarray, np.generic, Symbolic)


def _contents(thing: Any) -> list[tuple[str, Any]]:
    """What an object holds, each with the learner's name for it if it has one."""
    match thing:
        case CellType():
            with suppress(ValueError):
                return [("", thing.cell_contents)]
        case dict():
            return [("", part) for pair in thing.items() for part in pair]
        case list() | tuple() | set() | deque():
            return [("", item) for item in thing]
        case MethodType():
            return [("", thing.__self__), ("", thing.__func__)]
        case partial():
            return [("", part) for part in (thing.func, *thing.args, *thing.keywords.values())]
        case FunctionType() if is_learners(thing.__globals__.get("__name__")):
            code, scope = thing.__code__, thing.__globals__
            cells = zip(code.co_freevars, thing.__closure__ or (), strict=True)
            names = (name for inner in codes_of(code) for name in inner.co_names)
            used = [(name, scope[name]) for name in names if name in scope]
            own = [(name, cell) for name, cell in cells if not name.startswith(OURS)]
            return [*own, *used, ("", thing.__defaults__), ("", vars(thing))]
        case GeneratorType() if thing.gi_frame:
            return [("", value) for value in thing.gi_frame.f_locals.values()]
        case type() | ModuleType():
            is_own = is_learners(getattr(thing, "__module__", thing.__name__))
            return _public_data(thing) if is_own else []
        case _ if is_learners(type(thing).__module__):
            methods = (x for x in vars(type(thing)).values() if isinstance(x, FunctionType))
            parts = getattr(thing, "__dict__", None), type(thing)
            slots = (getattr(thing, name, None) for name in getattr(thing, "__slots__", ()))
            return [("", part) for part in (*parts, *slots, *methods)]
    return _public_data(thing)


def _public_data(thing: Any) -> list[tuple[str, Any]]:
    """The public attributes that hold plain data, such as the options in an argparse namespace.

    Only these are followed in a class, a module or a library's object.
    """
    named = getattr(thing, "__dict__", {}).items()
    return [("", x) for name, x in named if not name.startswith("_") and isinstance(x, DATA)]


def _state(thing: Any) -> Any:
    """A summary of the internal state of an array, an iterator, a random generator or a buffer.

    These can change in ways that `_contents` does not show. Any other object gives None.
    """
    if isinstance(thing, np.ndarray):
        return thing.shape, zlib.crc32(thing.tobytes())
    if isinstance(thing, Iterator):
        return operator.length_hint(thing), repr(thing)
    if isinstance(thing, np.random.Generator | np.random.RandomState | random.Random):
        return pickle.dumps(thing)
    if thing is np.random:
        return pickle.dumps(np.random.get_state())
    if thing is random:
        return random.getstate()
    return bytes(thing) if isinstance(thing, bytearray | array.array) else None


def _reachable(*roots: Any) -> Iterator[tuple[str, Any, list[Any]]]:
    """Yield (name, object, contents) for each object that can be reached from the roots.

    The name is that of the last variable on the way to the object.
    """
    seen: dict[int, Any] = {}
    pending = [("", root) for root in roots]
    while pending:
        name, thing = pending.pop()
        if id(thing) not in seen and not isinstance(thing, Symbolic | int | float | str):
            seen[id(thing)] = thing
            contents = _contents(thing)
            yield name, thing, [part for _, part in contents]
            pending += [(own or name, part) for own, part in contents]


def codes_in(*roots: Any) -> Iterator[CodeType]:
    """The code objects of the learner's functions that can be reached from the roots."""
    for _, thing, contents in _reachable(*roots):
        if isinstance(thing, FunctionType) and contents:
            yield from codes_of(thing.__code__)


def arrays_in(*roots: Any) -> Iterator[np.ndarray[Any, Any]]:
    """The plain arrays that can be reached from the roots, with each view replaced by its base."""
    arrays = (thing for _, thing, _ in _reachable(*roots) if isinstance(thing, np.ndarray))
    return map(owner_of, arrays)


def owner_of(view: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return owner_of(view.base) if isinstance(view.base, np.ndarray) else view


def _is_number(value: Any) -> bool:
    kind = kind_of(value)
    return bool(kind and kind.is_number)


@dataclass(frozen=True)
class NumberPlace:
    """A place in a Python object that holds a number."""

    identity: int
    key: Any
    holder: Any = field(compare=False)
    name: str = field(compare=False)
    old: Any = field(compare=False)

    def set(self, value: Any) -> None:
        if isinstance(self.holder, CellType):
            self.holder.cell_contents = value
        else:
            self.holder[self.key] = value

    def __str__(self) -> str:
        return self.key if isinstance(self.key, str) and self.key.isidentifier() else self.name


def note_copied(values: Iterable[Any], obstacle: object = None) -> None:
    """Remember the contents of the lists and dicts in these values, for `require_copies_unchanged`.

    A region hands them on as copies, so a later change to one would not reach the other.
    """

    def note(_: object, part: Any) -> bool:
        if isinstance(part, list | dict):
            ATTEMPT.get().copied.append((part, [x for _, x in _contents(part)], obstacle))
        return False

    for value in values:
        leaves(value, note)


def require_copies_unchanged() -> None:
    for thing, contents, obstacle in ATTEMPT.get().copied:
        now = [part for _, part in _contents(thing)]
        if len(now) != len(contents) or any(map(operator.is_not, now, contents)):
            error = UnsupportedError(
                f"A {type(thing).__name__} is changed after a loop or a branch has chosen it.",
                "Make a new one with the change, or keep the values in an array.",
            )
            error.obstacle = obstacle
            raise error


class Snapshot:
    def __init__(self, bodies: Collection[Any], variables: Collection[CellType]) -> None:
        """Record the state of all that the bodies can reach, except the region's `variables`."""
        own = set(map(id, variables))
        self.before = [
            (name, thing, contents, _state(thing))
            for name, thing, contents in _reachable(*bodies, np.random, random)
            if id(thing) not in own
        ]

    def take_back_numbers(self) -> dict[NumberPlace, Any]:
        """Undo each change of one number to another in a list, a dict or a nonlocal variable.

        Gives the new numbers. A branch can treat those as it does its own variables.
        """
        found = {}
        for name, thing, contents, _ in self.before:
            now = [part for _, part in _contents(thing)]
            if not isinstance(thing, list | dict | CellType) or len(now) != len(contents):
                continue
            for position, (old, new) in enumerate(zip(contents, now, strict=True)):
                is_key = isinstance(thing, dict) and position % 2 == 0
                if old is not new and not is_key and _is_number(old) and _is_number(new):
                    key = contents[position - 1] if isinstance(thing, dict) else position
                    found[slot := NumberPlace(id(thing), key, thing, name, old)] = new
                    slot.set(old)
        return found

    def first_change(self) -> tuple[str, Any] | None:
        """An object that is no longer as it was, and a name for it."""
        for name, thing, contents, state in self.before:
            now = _contents(thing)
            for position in range(max(len(contents), len(now))):
                if position >= min(len(contents), len(now)):
                    return name, thing
                if now[position][1] is not contents[position]:
                    return now[position][0] or name, thing
            if _state(thing) != state:
                return name, thing
        return None
