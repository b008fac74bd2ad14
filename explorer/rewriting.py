"""What you need to write a pass: a function from a nest to a nest, for `low.with_pass`.

    def doubling(nest):
        def rule(expression):
            match expression:
                case Apply("multiply", [x, Const(2)]):
                    return apply("add", x, x)

        return each_expression(nest, rule)

A nest has `loops`, `slots` (its accumulators) and `writes`. Nothing in it ever changes:
`dataclasses.replace` makes a copy with other parts. Its expressions are trees, and two equal
trees are one object, so `is` compares them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from explorer.errors import ShapeError
from explorer.scalar.expr import Apply, Const, Expr, Load, Var, free_symbols, rewrite
from explorer.scalar.typing import Operand, cast
from explorer.structured.ir import Loop, MapReduce, Slot
from explorer.structured.rewrites import applied

__all__ = ["Apply", "Const", "Load", "Slot", "Var", "apply", "depends_on", "each_expression"]


def apply(op: str, *operands: Operand | np.generic) -> Expr:
    """The tree for np.<op>(*operands), with NumPy's promotion. "select" is np.where."""
    return applied(op, *(Const(x) if isinstance(x, np.generic) else x for x in operands))


def each_expression(nest: MapReduce, rule: Callable[[Expr], Any]) -> MapReduce:
    """Offer every expression to the rule once, operands first.

    The rule returns an expression or a number to take its place, or None to leave it.
    """

    def changed(old: Expr) -> Expr:
        new = rule(old)
        if isinstance(new, int | float | np.generic):
            return cast(np.asarray(new).item(), old.dtype)
        if new is not None and not (isinstance(new, Expr) and new.dtype == old.dtype):
            given = new.dtype if isinstance(new, Expr) else type(new).__name__
            raise ShapeError(
                f"The rule replaces {old!r}, which is {old.dtype}, by a {given}.",
                "Return an expression of the same dtype, or None to leave it.",
            )
        return new or old

    return nest.mapped(lambda root: rewrite(root, changed))


def depends_on(expression: Expr, loop: Loop) -> bool:
    """Whether the loop's variable appears in it, as a subscript or as a number."""
    return loop.symbol in free_symbols(expression)
