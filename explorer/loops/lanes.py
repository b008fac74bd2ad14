"""Move a guard out of a vector loop.

A vector statement cannot skip a lane. So it is used where every lane passes the loop's tests, and
an ordinary loop is used elsewhere.

    vector j:                       if 8*b + 7 < n:
        if 8*b + j < n: ...             vector j: ...
                                    else:
                                        for j: if 8*b + j < n: ...
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from explorer.core.index.arithmetic import linear_terms
from explorer.core.index.ranges import Ranges
from explorer.core.scalar.expr import Const, Expr, InRange, at, conjuncts, facts_of
from explorer.core.scalar.simplify import simplified
from explorer.core.scalar.typing import all_of
from explorer.core.signature import Log
from explorer.loops.ir import Block, For, If
from explorer.structured.ir import Mode

MOST_COMPARED = 4
"""The most tests that `_without_implied` examines, since it compares each with all the others."""


def unconditional_lanes(loop: For, ranges: Ranges, notes: Log) -> Block:
    conditions, body = [], loop.body
    while len(body) == 1 and isinstance(body[0], If):
        conditions += conjuncts(body[0].condition)
        body = body[0].body
    if not conditions:
        return (loop,) if body else ()

    def lanes_to_test(test: Expr) -> Iterable[int]:
        is_linear = isinstance(test, InRange) and not any(
            term.has(loop.symbol) and term != loop.symbol for term in linear_terms(test.index)[0]
        )
        return (0, int(loop.stop) - 1) if is_linear else range(loop.stop)

    tests = [at(test, {loop.symbol: lane}) for test in conditions for lane in lanes_to_test(test)]
    whole = all_of(list(dict.fromkeys(simplified(test, ranges) for test in tests)))
    whole = simplified(_without_implied(whole), ranges)
    notes.add(f"Where a guard cuts the vector {loop.symbol.name} short, its lanes run one by one.")
    vector = replace(loop, body=body)
    scalar = replace(loop, mode=Mode.SERIAL)
    if isinstance(whole, Const):
        return (vector if whole.value else scalar,)
    return (If(whole, (vector,), (scalar,)),)


def _without_implied(condition: Expr) -> Expr:
    """Drop the range tests that the others imply: of i < 9 and i + 3 < 9, keep only the second."""
    parts = conjuncts(condition)

    def is_implied(test: Expr) -> bool:
        others = Ranges().assuming(*(fact for p in parts if p is not test for fact in facts_of(p)))
        return isinstance(test, InRange) and all(map(others.is_nonnegative, test.facts))

    if len(parts) <= MOST_COMPARED:
        for test in list(parts):
            if is_implied(test):
                parts.remove(test)
    return all_of(parts)
