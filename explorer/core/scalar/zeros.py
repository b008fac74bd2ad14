"""What is left of an expression when some of its reads are absent, and so zero.

    a*b + c     without a  is  c            exp(a)   without a  is  1
    a*b         without a  is  0            acc + a  without a  is  acc

An absent entry times anything, or divided by data, is taken to be 0. NumPy would give NaN
against an infinity, a NaN or a zero divisor: that is the one way in which sparse differs.
"""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from explorer.core.scalar.evaluate import numpy_arithmetic
from explorer.core.scalar.expr import (
    Apply,
    Const,
    Expr,
    Named,
    children,
    const,
    walk,
    with_children,
)
from explorer.core.scalar.table import SELECT
from explorer.core.scalar.typing import select

ZERO_ABSORBS = {
    **dict.fromkeys(("multiply", "logical_and", "bitwise_and"), (0, 1)),
    **dict.fromkeys(("divide", "floor_divide", "remainder", "left_shift", "right_shift"), (0,)),
}
"""For each op, the positions at which a zero operand makes the result zero."""
ZERO_IS_NEUTRAL = {
    **dict.fromkeys(("add", "logical_or", "logical_xor", "bitwise_or", "bitwise_xor"), (0, 1)),
    "subtract": (1,),
}
"""For each op, the positions at which a zero operand leaves the other operand as the result."""


def is_zero(expr: Expr) -> bool:
    return isinstance(expr, Const) and not expr.value


def without(root: Expr, absent: Container[Expr], totals: Container[Expr] = ()) -> Expr:
    """Simplify the expression, taking each read in `absent` to be zero.

    `totals` are the cells being accumulated into. A float that depends on one is really multiplied
    by 0, and not folded to 0, so a NaN in a running product stays.
    """
    left: dict[Expr, Expr] = {}
    running: set[Expr] = set()
    for node in walk(root):
        parts = [left[child] for child in children(node)]
        vanished = [
            n
            for n, child in enumerate(children(node))
            if is_zero(parts[n]) and parts[n] is not child
        ]
        if node in totals or not running.isdisjoint(children(node)):
            running.add(node)
        absorbs = node not in running or node.dtype.kind not in "fc"
        left[node] = (
            const(0, node.dtype) if node in absent else _folded(node, parts, vanished, absorbs)
        )
    return left[root]


def _may_be_nan(node: Apply, parts: list[Expr]) -> bool:
    """Whether the op could give NaN although its first operand is 0, and so must not fold to 0.

    In floats, 0 % x and 0 // x are 0 only for some x, and 0 / NaN is NaN.
    """
    if node.op == "divide":
        return isinstance(parts[1], Const) and bool(np.isnan(parts[1].value))
    return node.op in ("remainder", "floor_divide") and node.dtype.kind == "f"


def _folded(node: Expr, parts: list[Expr], vanished: list[int], absorbs: bool) -> Expr:
    """Rebuild the node on its new operands, folding away zeros and constants.

    `vanished` has the positions of the operands that have become 0. Only if `absorbs` is set does
    such an operand turn a product into 0.
    """
    if isinstance(node, Named) and (isinstance(parts[0], Const) or parts[0] is not node.value):
        return parts[0]
    if not isinstance(node, Apply):
        return with_children(node, parts)
    if node.op == SELECT:
        return parts[1] if parts[1] is parts[2] else select(*parts)
    if (
        absorbs
        and not _may_be_nan(node, parts)
        and any(n in ZERO_ABSORBS.get(node.op, ()) for n in vanished)
    ):
        return const(0, node.dtype)
    if values := [part.value for part in parts if isinstance(part, Const)]:
        if len(values) == len(parts):
            with np.errstate(all="ignore"):
                return const(numpy_arithmetic(node, values), node.dtype)
        for position in vanished:
            if position in ZERO_IS_NEUTRAL.get(node.op, ()):
                return parts[1 - position]
    return with_children(node, parts)
