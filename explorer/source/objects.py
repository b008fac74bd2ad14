"""Notice a body that changes a Python object.

A region's body is traced once, and the program repeats only what was recorded. So `rows.append(v)`
would happen once, whatever the number of trips. To catch that, the state of every object that the
body can reach is noted before it runs, and compared afterwards.
"""

from __future__ import annotations

import operator
import random
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, GeneratorType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from explorer.graph.symbolic import Symbolic
from explorer.source.reading import OURS, is_learners

RANDOM = (np.random.Generator, np.random.RandomState, random.Random)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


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
            used = [(name, scope[name]) for name in _global_names(code) if name in scope]
            own = [(name, cell) for name, cell in cells if not name.startswith(OURS)]
            return [*own, *used, ("", thing.__defaults__)]
        case GeneratorType() if thing.gi_frame:
            return [("", value) for value in thing.gi_frame.f_locals.values()]
        case SimpleNamespace():
            return [("", vars(thing))]
        case _ if is_learners(type(thing).__module__):
            methods = (x for x in vars(type(thing)).values() if isinstance(x, FunctionType))
            slots = (getattr(thing, name, None) for name in getattr(thing, "__slots__", ()))
            return [("", part) for part in (getattr(thing, "__dict__", None), *slots, *methods)]
    return []


def _state(thing: Any) -> Any:
    """For an object that changes without taking in other objects."""
    if isinstance(thing, np.ndarray):
        return thing.shape, zlib.crc32(thing.tobytes())
    if isinstance(thing, Iterator):
        return operator.length_hint(thing), repr(thing)
    return bytes(thing) if isinstance(thing, bytearray) else None


def _reachable(*roots: Any) -> Iterator[tuple[str, Any, list[Any]]]:
    """Each object, the nearest name that leads to it, and what it holds."""
    seen: dict[int, Any] = {}
    pending = [("", root) for root in roots]
    while pending:
        name, thing = pending.pop()
        if id(thing) not in seen and not isinstance(thing, Symbolic | int | float | str):
            seen[id(thing)] = thing
            contents = _contents(thing)
            yield name, thing, [part for _, part in contents]
            pending += [(own or name, part) for own, part in contents]


def arrays_in(*roots: Any) -> Iterator[np.ndarray[Any, Any]]:
    """The owners of the plain arrays that can be reached."""
    arrays = (thing for _, thing, _ in _reachable(*roots) if isinstance(thing, np.ndarray))
    return map(owner_of, arrays)


def owner_of(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return owner_of(array.base) if isinstance(array.base, np.ndarray) else array


class Snapshot:
    def __init__(self, bodies: Collection[Any], variables: Collection[CellType]) -> None:
        """The region's own variables may change."""
        own = set(map(id, variables))
        self.before = [
            (name, thing, contents, _state(thing))
            for name, thing, contents in _reachable(*bodies)
            if id(thing) not in own
        ]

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
