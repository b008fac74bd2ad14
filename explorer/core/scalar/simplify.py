"""Simplify the indices in an expression, and drop the range tests that the loops decide.

With 0 <= i < 3:

    select(0 <= i < 5, x[clamp(i, 0, 4)], 0)      becomes      x[i]
"""

from __future__ import annotations

from explorer.core.index.ranges import Ranges
from explorer.core.index.simplify import simplify
from explorer.core.scalar.expr import (
    FALSE,
    TRUE,
    Apply,
    Expr,
    IfNonEmpty,
    InRange,
    rewrite,
    with_own_indices,
)
from explorer.core.scalar.table import SELECT
from explorer.core.scalar.typing import select


def simplified(root: Expr, ranges: Ranges) -> Expr:
    def step(node: Expr) -> Expr:
        node = with_own_indices(node, lambda index: simplify(index, ranges))
        match node:
            case InRange(index, low, high):
                if any(ranges.is_nonnegative(-fact - 1) for fact in (*node.facts, sum(node.facts))):
                    return FALSE
                low = None if low is None or ranges.is_nonnegative(index - low) else low
                high = None if high is None or ranges.is_nonnegative(high - 1 - index) else high
                return TRUE if low is None and high is None else InRange(index, low, high)
            case IfNonEmpty(extent, value) if ranges.is_nonnegative(extent - 1):
                return value
            case Apply(op, (condition, a, b)) if op == SELECT:
                return select(condition, a, b)
            case Apply("logical_and", (a, b)):
                if FALSE in (a, b):
                    return FALSE
                if TRUE in (a, b):
                    return b if a is TRUE else a
        return node

    return rewrite(root, step)
