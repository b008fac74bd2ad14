"""sum, min, max, any and all, written as the loops that they are.

These functions are rewritten and traced as the learner's are. So `sum(a[k] for k in range(n))`
is one kept loop, and `any` stops at the first item that is true.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from explorer.source.functions import better_of

Function = Callable[[Any], Any]


def total(items: Any, keeps: Function, term: Function, result: Any = 0) -> Any:
    for item in items:
        if keeps(item):
            result = result + term(item)
    return result


def some(items: Any, keeps: Function, term: Function) -> Any:
    for item in items:  # noqa: SIM110  (This is the loop that any stands for.)
        if keeps(item) and term(item):
            return True
    return False


def every(items: Any, keeps: Function, term: Function) -> Any:
    for item in items:  # noqa: SIM110
        if keeps(item) and not term(item):
            return False
    return True


def extreme(function: Any, items: Any, keeps: Function, term: Function) -> Any:
    best: Any = False  # It gives way to any dtype, and is never used.
    is_first = True
    for item in items:
        if keeps(item):
            value = term(item)
            best = value if is_first else better_of(function, best, value)
            is_first = False
    if is_first:
        raise ValueError(f"{function.__name__}() of nothing")
    return best
