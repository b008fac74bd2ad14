"""The stand-in for one element: what a combiner, an epilogue or an index map is traced with.

    lambda acc, a, b: acc + a * b       gives       add(acc, multiply(a, b))

A loop variable is an element too. It stays an index for as long as the arithmetic allows, so
2*i + 1 can be a subscript, while i * 0.5 is just a number.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from explorer.core.index.arithmetic import Index, as_index, is_quasi_affine, loop_symbol
from explorer.core.names import counted
from explorer.core.scalar import typing
from explorer.core.scalar.expr import Const, DType, Expr, IndexValue, Var, const
from explorer.core.scalar.typing import Number, Operand, Weak
from explorer.errors import ExplorerError, ShapeError, UnsupportedError
from explorer.graph import recording
from explorer.graph.build import tensor_of
from explorer.graph.integers import SymbolicInt, index_arithmetic
from explorer.graph.symbolic import Symbolic, refuse
from explorer.graph.tracer import Tracer


def operand_of(value: Any) -> Operand:
    """Convert one number, traced or plain, to an operand for the scalar type rules."""
    match value:
        case Element():
            return value.expr
        case SymbolicInt():
            return Weak(IndexValue(value.expr))
        case Tracer() if value.ndim == 0:
            read = tensor_of(value).at(())
            return Weak(read) if value.weak else read
        case np.generic() | np.ndarray(ndim=0):
            return Const(typing.supported(value.dtype, "this number").type(value))
        case int() | float() | complex():
            return value
    refuse(
        f"One number is needed here, not {_describe(value)}.",
        "A combiner works on single elements, and returns one. Pass arrays through `reads`.",
    )


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray | Tracer):
        return "a whole array"
    return "None" if value is None else f"a {type(value).__name__}"


def require_callable(function: Callable[..., Any], count: int, what: str, given: str) -> None:
    if not callable(function):
        raise ShapeError(f"The {what} is {function!r}.", f"It must be a function of {given}.")
    try:
        if not isinstance(function, np.ufunc):
            inspect.signature(function).bind(*range(count))
        elif function.nin != count:
            raise TypeError
    except TypeError:
        raise ShapeError(
            f"The {what} is called with {counted(count, 'argument')}, and does not take that many.",
            f"It must be a function of {given}.",
        ) from None
    except ValueError:
        pass  # A built-in such as max has no signature; calling it gives the clearer refusal.


def call_with(function: Callable[..., Any], arguments: Sequence[Any], what: str, given: str) -> Any:
    """Call one of the learner's functions, or explain what it should have taken."""
    require_callable(function, len(arguments), what, given)
    try:
        return function(*arguments)
    except (ValueError, TypeError) as error:
        if isinstance(error, ExplorerError) or recording.is_tracing():
            raise
        raise UnsupportedError(
            f"The {what} is given many elements at once, as arrays, and failed: {error}",
            "Write np.where for `if`, np.maximum for max(), and np.exp for math.exp.",
        ) from error


def settled_dtypes(
    starts: Sequence[Operand], step: Callable[[list[Any]], Sequence[Any]]
) -> list[DType]:
    """The dtype of each accumulator of a reduction, found by applying `step` and promoting until
    nothing changes. A start that is a Python number has no dtype of its own."""

    def stand_in(x: Operand) -> Any:
        if isinstance(x, Weak):
            return x.expr.dtype.type(1).item()
        return x if isinstance(x, Number) else Element(x)

    state, dtypes = list(starts), None
    while True:
        stepped = map(operand_of, step([stand_in(x) for x in state]))
        promoted = list(map(typing.common_dtype, state, stepped))
        if promoted == dtypes:
            return promoted
        state = [Var(loop_symbol("acc"), dtype) for dtype in promoted]
        dtypes = promoted


def subscript_of(value: Any) -> Index:
    index = value.as_index if isinstance(value, Symbolic) else value
    if isinstance(index, int | np.integer | Index) and is_quasi_affine(as_index(index)):
        return as_index(index)
    refuse(
        "A subscript here is not built from loop variables and integers alone.",
        "An index map may add and subtract, take np.minimum and np.maximum, and use *, // and % "
        "with a literal integer. To index by data, use ex.gather_along.",
    )


class Element(Symbolic):
    description = "an element"
    is_element = True
    shape = ()
    ndim = 0

    def __init__(self, expr: Expr) -> None:
        self.expr = expr
        self.as_index = expr.index if isinstance(expr, IndexValue) else None

    @property
    def dtype(self) -> DType:
        return self.expr.dtype

    @property
    def real(self) -> Element:
        return Element(typing.apply("real", self.expr))

    @property
    def imag(self) -> Element:
        is_real = self.dtype.kind != "c"
        return Element(const(0, self.dtype) if is_real else typing.apply("imag", self.expr))

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def astype(self, dtype: Any) -> Element:
        return Element(typing.cast(self.expr, typing.supported(dtype)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if (
            method != "__call__"
            or not typing.is_scalar_op(ufunc.__name__)
            or set(options) - {"out"}
        ):
            self._refuse_function(ufunc.__name__)
        index = index_arithmetic(ufunc, inputs)
        if index is not None:
            return Element(IndexValue(index))
        return Element(typing.apply(ufunc.__name__, *map(operand_of, inputs)))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.where and len(args) == 3:
            return Element(typing.where(*map(operand_of, args)))
        if function in (np.real, np.imag):
            return getattr(self, function.__name__)
        if function is np.angle and len(args) == 1 and not kwargs:
            return np.arctan2(self.imag, self.real)
        if function is np.clip and len(args) == 3 and not any(arg is None for arg in args):
            if isinstance(args[0], Element) and args[0].as_index is None:
                return Element(typing.clip(*map(operand_of, args)))
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        self._refuse_function(function.__name__)

    def _refuse_function(self, name: str) -> Any:
        refuse(
            f"np.{name} cannot be traced on single elements.",
            "Use operators, ufuncs such as np.exp, np.where(c, a, b), np.clip and .astype.",
        )

    def __repr__(self) -> str:
        return f"<element of {self.dtype}>"


def coordinates(indices: Sequence[Index]) -> list[Element]:
    return [Element(IndexValue(index)) for index in indices]
