"""The built-in reducers: an identity to start from, and an op to combine with.

All of them are associative and commutative (floats only up to rounding), so a schedule may
fold their elements in any order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from explorer.scalar.expr import Apply, Const, DType, Expr, Var, const, walk
from explorer.scalar.typing import apply


def _lowest(dtype: DType) -> object:
    return -np.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else np.iinfo(dtype).min


def _highest(dtype: DType) -> object:
    return np.inf if dtype.kind == "f" else 1 if dtype.kind == "b" else np.iinfo(dtype).max


@dataclass(frozen=True)
class Monoid:
    name: str
    op: str
    neutral: Callable[[DType], object]

    def identity(self, dtype: DType) -> Const:
        return const(self.neutral(dtype), dtype)

    def step(self, accumulator: Expr, element: Expr) -> Expr:
        return apply(self.op, accumulator, element)


MONOIDS = {
    monoid.name: monoid
    for monoid in (
        Monoid("sum", "add", lambda dtype: 0),
        Monoid("prod", "multiply", lambda dtype: 1),
        Monoid("max", "maximum", _lowest),
        Monoid("min", "minimum", _highest),
        Monoid("any", "logical_or", lambda dtype: False),
        Monoid("all", "logical_and", lambda dtype: True),
    )
}
MONOID_OF_OP = {monoid.op: monoid for monoid in MONOIDS.values()}


def recognise(step: Expr, accumulator: Var) -> Monoid | None:
    """The monoid behind a step of the form acc + f(elements), or acc + a + b, if there is one."""
    if not isinstance(step, Apply) or step.op not in MONOID_OF_OP:
        return None
    spine: Expr = step
    while isinstance(spine, Apply) and spine.op == step.op:
        carrying = [operand for operand in spine.operands if accumulator in walk(operand)]
        if len(carrying) != 1:
            return None
        spine = carrying[0]
    return MONOID_OF_OP[step.op] if spine is accumulator else None
