"""The functions that rewritten code calls. On plain values each does just what Python would."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from explorer.source import arrays, branches, calls, iterables, loops, questions, raising, unbound

HOOKS: dict[str, Callable[..., Any]] = {
    hook.__name__: hook
    for hook in (
        *(loops.for_loop, loops.while_loop, iterables.iterating),
        *(branches.branch, branches.choose, branches.both, branches.either),
        *(branches.truth, branches.negated),
        *(calls.callee, calls.fold, arrays.made, arrays.indexed, unbound.require_assigned),
        *(questions.is_among, questions.is_identical, questions.matched),
        *(raising.require, raising.throw, raising.trying, raising.refusals),
        *(raising.printing, raising.shown, raising.filled),
    )
}
