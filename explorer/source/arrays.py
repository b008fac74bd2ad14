"""Plain arrays that have to become traced.

`np.zeros(n)` involves no stand-in, so NumPy makes a plain array. That is best while it is only
read: any function can take it. But it cannot hold a traced value. So each plain array is noted with
the place that made it, and if one is written to, the next attempt traces it from there.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from explorer.graph import recording
from explorer.graph.aliasing import refuse_plain_target
from explorer.graph.build import holds_traced, separate, tensor_of
from explorer.graph.dependence import require_not_an_argument
from explorer.graph.integers import SymbolicInt
from explorer.graph.ops.creation import full
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer
from explorer.source.choices import ATTEMPT, Attempt, TraceAgain
from explorer.source.objects import owner_of


def made(value: Any, place: Hashable) -> Any:
    if type(value) is tuple and all(type(item) is np.ndarray for item in value):
        return tuple(made(item, place) for item in value)  # As np.meshgrid gives.
    if type(value) is not np.ndarray:
        return value
    attempt, owner = ATTEMPT.get(), owner_of(value)
    if id(owner) in attempt.outside or _place_of(owner, attempt):
        return value
    if place not in attempt.choices.traced_arrays:
        attempt.made[id(owner)] = weakref.ref(owner), place
        return value
    if value.size and value.tobytes() == value.flat[0].tobytes() * value.size:
        traced: Tracer = full(value.shape, value.flat[0], value.dtype)
    else:
        traced = separate(tensor_of(value))
    traced.memory.is_row_major = value.flags.c_contiguous
    return traced


def _place_of(owner: Any, attempt: Attempt) -> Hashable:
    reference, place = attempt.made.get(id(owner), (lambda: None, None))
    return place if reference() is owner else None


def trace_from_the_start(array: Any, attempt: Attempt) -> bool:
    """Ask later attempts to trace this array from where it is made.

    Returns False if the learner's function did not make it.
    """
    place = _place_of(owner_of(array), attempt)
    if place:
        attempt.choices.traced_arrays.add(place)
    return bool(place)


def require_traced(value: Any) -> None:
    """Start a new attempt if the value is a plain array that the function made.

    Call it on whatever a region hands on, because that may be written to afterwards.
    """
    if isinstance(value, np.ndarray) and trace_from_the_start(value, ATTEMPT.get()):
        raise TraceAgain


def indexed(container: Any) -> Any:
    if type(container) is np.ndarray:
        return PlainArray(container)
    return LookupTable(container) if type(container) in (list, tuple) else container


def _is_traced_key(key: Any) -> bool:
    keys = key if isinstance(key, tuple) else (key,)
    ends = [end for k in keys if isinstance(k, slice) for end in (k.start, k.stop, k.step)]
    return holds_traced([*keys, *ends])


class PlainArray:
    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, key: Any) -> Any:
        return (tensor_of(self.array) if _is_traced_key(key) else self.array)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if _is_traced_key(key) or holds_traced(value):
            refuse_plain_target(self.array)
        self.array[key] = value


class LookupTable:
    """Wraps a list or a tuple, so that a traced integer can index it.

    That works only if its items are Python numbers of one type.
    """

    def __init__(self, items: Any) -> None:
        self.items = items

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, Tracer | SymbolicInt):
            return self.items[key]
        require_not_an_argument(key)
        types = set(map(type, self.items))
        is_table = len(types) == 1 and types <= {bool, int, float}
        if not is_table or not recording.is_tracing():
            return self.items[key]
        return tensor_of(self.items)[key].item()

    def __setitem__(self, key: Any, value: Any) -> None:
        if holds_traced(key):
            refuse(
                "A place in a list cannot come from data.",
                "Make it an array, with np.zeros or np.array.",
                key,
            )
        self.items[key] = value

    def __delitem__(self, key: Any) -> None:
        del self.items[key]
