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

from explorer.core.scalar.expr import Apply, Const, Expr, Load, Var, free_symbols, rewrite
from explorer.core.scalar.typing import cast
from explorer.errors import ShapeError
from explorer.structured.ir import Loop, Nest, Slot
from explorer.structured.rewrites import CONVERTING, applied

__all__ = ["Apply", "Const", "Load", "Slot", "Var", "apply", "depends_on", "each_expression"]


def apply(op: str, *operands: Any) -> Expr:
    """The tree for np.<op>(*operands), with NumPy's promotion. An operand may be a number.

    apply("select", condition, a, b) is np.where, and apply("cast", x, dtype) is x.astype.
    """
    numbers = map(_unwrapped, operands)
    return applied(op, *(Const(x) if isinstance(x, np.generic) else x for x in numbers))


def _unwrapped(value: Any) -> Any:
    """Const(2), written as it prints, means the number 2."""
    is_bare = isinstance(value, Const) and not isinstance(value.value, np.generic)
    return value.value if is_bare else value


def each_expression(nest: Nest, rule: Callable[[Expr], Any]) -> Nest:
    """Offer every expression to the rule once, operands first.

    The rule returns an expression or a number to take its place, or None to leave it.
    """

    def changed(old: Expr) -> Expr:
        match new := _unwrapped(rule(old)):
            case None:
                return old
            case int() | float() | np.generic() if old.dtype.kind in "fc" or np.mod(new, 1) == 0:
                return cast(np.asarray(new).item(), old.dtype)
            case complex() if old.dtype.kind == "c":
                return cast(np.asarray(new).item(), old.dtype)
        if isinstance(new, Expr) and new.dtype == old.dtype:
            return new
        given = f"{new!r}, which is {new.dtype}" if isinstance(new, Expr) else repr(new)
        raise ShapeError(
            f"The rule replaces a value of {old.dtype} by {given}.",
            f"The dtype must stay. {CONVERTING}",
        )

    return nest.mapped(lambda root: rewrite(root, changed))


def depends_on(expression: Expr, loop: Loop) -> bool:
    """Whether the loop's variable appears in it, as a subscript or as a number."""
    return loop.symbol in free_symbols(expression)
