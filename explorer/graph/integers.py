"""The stand-in for a symbolic size, or for the counter of a loop.

A bare sympy symbol would make `M == 4` silently false, and send % to `sympy.Mod`. This wrapper
keeps integer arithmetic as an index expression, and for anything else, such as np.sqrt(M),
becomes a traced number.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import FloorDiv, Index, Max, Min, Rem, as_index, counters_in
from explorer.core.index.notation import IndexNotation
from explorer.core.index.ranges import Ranges
from explorer.core.index.simplify import simplify
from explorer.errors import ShapeError
from explorer.graph import recording
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import COMPARISONS, OPERATORS, UNARY, dispatch


def _divide(x: Index, divisor: Index, remainder: bool) -> Index | None:
    if divisor == 0:
        raise ShapeError("This index is divided by zero.", "Divide by a positive integer.")
    if not divisor.is_Integer:
        return None
    if divisor < 0:
        return -Rem(-x, -divisor) if remainder else FloorDiv(-x, -divisor)
    return Rem(x, divisor) if remainder else FloorDiv(x, divisor)


INDEX_ARITHMETIC: dict[str, Callable[..., Index | None]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": operator.pos,
    "floor_divide": lambda x, y: _divide(x, y, remainder=False),
    "remainder": lambda x, y: _divide(x, y, remainder=True),
    "minimum": Min,
    "maximum": Max,
    "absolute": lambda x: Max(x, -x),
}


def index_arithmetic(ufunc: np.ufunc, operands: tuple[Any, ...]) -> Index | None:
    """The result as an index, if the op and all of its operands are integer arithmetic."""
    indices = [x.as_index if isinstance(x, Symbolic) else x for x in operands]
    is_integer = [isinstance(x, int | np.integer | Index) for x in indices]
    if ufunc.__name__ not in INDEX_ARITHMETIC or not all(is_integer):
        return None
    result = INDEX_ARITHMETIC[ufunc.__name__](*map(as_index, indices))
    return None if result is None else simplify(result, Ranges())


def public(extent: Index) -> Any:
    """The extent as the learner sees it in `.shape`: an int if literal, else a SymbolicInt."""
    return int(extent) if extent.is_Integer else SymbolicInt(extent)


def _python_operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def method(self: SymbolicInt, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        is_size = not any(getattr(other, "is_element", False) for other in others)
        index = index_arithmetic(ufunc, operands) if is_size else None
        return dispatch(operator.call, ufunc, *operands) if index is None else public(index)

    return method


def _comparison(ufunc: np.ufunc) -> Callable[..., Any]:
    """Make a comparison method, which gives True or False if the answer is the same for all sizes,
    and otherwise a traced bool."""

    def method(self: SymbolicInt, other: Any) -> Any:
        gap = index_arithmetic(np.subtract, (self, other))
        if gap is not None and not getattr(other, "is_element", False):
            # For each sign that the gap might have, what rules it out by being non-negative.
            excluded = {-1: gap, 0: Max(gap, -gap) - 1, 1: -gap}
            signs = [sign for sign, claim in excluded.items() if not recording.is_certain(claim)]
            answers = {bool(ufunc(sign, 0)) for sign in signs}
            if len(answers) == 1:
                return answers.pop()
        return dispatch(operator.call, ufunc, self, other)

    return method


class SymbolicInt(Symbolic):
    def __init__(self, expr: Index) -> None:
        self.expr = self.as_index = expr
        self.description = "a loop's counter" if counters_in(expr) else "a symbolic extent"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return dispatch(np.ufunc, ufunc, method, *inputs, **options)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def _refuse_number(self, *args: Any, **kwargs: Any) -> Any:
        if counters_in(self.expr):
            refuse(
                f"Python needs a number here, but {self!r} changes from trip to trip.",
                "Write the loop as `for t in range(n)`, which is unrolled if it has to be.",
                self,
            )
        refuse(
            f"Python needs a number here, but the extent {self!r} is symbolic.",
            "Give the extent a literal size.",
            self,
        )

    __int__ = __float__ = __array__ = _refuse_number

    def __hash__(self) -> int:
        return int(self)

    def __format__(self, specification: str) -> str:
        text: str = recording.HANDLERS[format](self, specification)
        return text

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return IndexNotation().index(self.expr)


for _name, _ufunc in OPERATORS.items():
    setattr(SymbolicInt, f"__{_name}__", _python_operator(_ufunc))
    setattr(SymbolicInt, f"__i{_name}__", _python_operator(_ufunc))
    setattr(SymbolicInt, f"__r{_name}__", _python_operator(_ufunc, reflected=True))
for _name, _ufunc in UNARY.items():
    setattr(SymbolicInt, f"__{_name}__", _python_operator(_ufunc))
for _name, _ufunc in COMPARISONS.items():
    setattr(SymbolicInt, f"__{_name}__", _comparison(_ufunc))
