"""Questions about what a value is, answered for the value that a stand-in stands for.

isinstance(x, np.ndarray)          True for a traced array
found is True                      a traced test, if found is a traced bool
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from explorer.graph.build import holds_traced
from explorer.graph.integers import SymbolicInt
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import Tracer
from explorer.source.branches import either, negated, truth
from explorer.source.choices import ATTEMPT, cannot_keep
from explorer.source.variables import kind_of


def asked_of_its_like(question: Callable[..., Any], value: Any, *more: Any) -> Any:
    """Answer isinstance, type or the like for a stand-in, using a plain value of its type."""
    kind = kind_of(value) if isinstance(value, Symbolic) else None
    if kind is None:
        return question(value, *more)
    like: Any = np.zeros((1,) * len(kind.shape), kind.dtype)
    answer = question(like.item() if kind.weak else like[()] if kind.is_number else like, *more)
    ATTEMPT.get().choices.has_seen_through |= answer != question(value, *more)
    return answer


def is_identical(a: Any, b: Any) -> Any:
    for flag, other in ((a, b), (b, a)):
        is_flag = isinstance(flag, Tracer) and flag.weak and flag.dtype.kind == "b"
        if is_flag and isinstance(other, bool):
            ATTEMPT.get().choices.has_seen_through = True
            return truth(flag) if other else negated(truth(flag))
    if isinstance(a, Tracer) and isinstance(b, Tracer) and a.memory in b.memory.twins:
        doubt = b.memory.twins[a.memory]
        refuse(
            f"These two may or may not be the same array: {doubt.because}.",
            "Keep a flag that says which it is.",
            doubt.obstacle,
        )
    if a is not b and isinstance(a, Tracer) and isinstance(b, Tracer):
        for site in filter(None, map(ATTEMPT.get().loops.get, (a.memory, b.memory))):
            cannot_keep(site, "`is` asks which array one of its variables holds", False)
    return a is b


def is_among(value: Any, container: Any) -> Any:
    if isinstance(container, Tracer) or (isinstance(container, np.ndarray) and holds_traced(value)):
        return truth(np.any(container == value))
    is_listed = isinstance(container, list | tuple | set | frozenset)
    if not (is_listed and (isinstance(value, Symbolic) or holds_traced(container))):
        return value in container
    found: Any = False
    for item in container:
        found = either(found, partial(lambda item: item is value or truth(item == value), item))
    return found


def matched(subject: Any) -> Any:
    """Return the subject of a match statement. A traced one is refused: patterns need its value."""
    if isinstance(subject, SymbolicInt | Tracer):
        ATTEMPT.get().choices.has_seen_through = True
        refuse("A match statement cannot look at a traced value.", "Write if and elif.", subject)
    return subject
