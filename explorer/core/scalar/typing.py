"""NumPy's promotion rules, made explicit.

NumPy decides what dtype an op computes in. We ask it, and write its answer into the tree as
casts, so that no later stage has to know the rules:

    int8 + uint8      becomes     add(int16(a), int16(b))
    float32 * 0.5     becomes     multiply(a, 0.5f)          a Python number is "weak"
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from explorer.core.scalar.expr import (
    BOOL,
    FALSE,
    INT64,
    TRUE,
    Apply,
    Array,
    Const,
    DType,
    Expr,
    const,
)
from explorer.core.scalar.table import CAST, COMPARISONS, LOGICAL, SELECT, TABLE, Unchanged
from explorer.errors import DomainError, UnsupportedError

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "float32", "float64"),
)
"""The real dtypes, which have an order."""
COMPLEX_DTYPES = ("complex64", "complex128")
ALL_DTYPES = (*DTYPES, *COMPLEX_DTYPES)
ANGLE_CONVERSIONS = ("deg2rad", "radians", "rad2deg", "degrees")
UINT64: DType = np.dtype(np.uint64)


@dataclass(frozen=True)
class Weak:
    """A Python number whose value is known only at run time, such as a symbolic size."""

    expr: Expr


Number: TypeAlias = int | float | complex
Operand: TypeAlias = Expr | Weak | Number


def supported(dtype: Any, what: str = "this value") -> DType:
    """The dtype in native byte order. Raises UnsupportedError if it is not one of `ALL_DTYPES`."""
    try:
        name = np.dtype(dtype).name
    except TypeError:
        raise UnsupportedError(
            f"{dtype!r} is not a dtype.", f"Use one of {', '.join(ALL_DTYPES)}."
        ) from None
    if name not in ALL_DTYPES:
        raise UnsupportedError(
            f"The dtype of {what} is {name}, which is not supported.",
            "Convert first, for example with .astype(np.float32). "
            f"The supported dtypes are {', '.join(ALL_DTYPES)}.",
        )
    native: DType = np.dtype(name)
    return native


def with_plain_bools(array: Array) -> Array:
    """The array, or a copy with only the bytes 0 and 1 if it is a bool array that holds others.

    NumPy takes any byte but 0 as True, as in uint8s viewed as bools, while C allows only 1.
    """
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        return array.view(np.uint8).astype(bool)
    return array


def _stand_in(operand: Operand) -> Any:
    """What NumPy's promotion needs to know of an operand: a dtype, or a Python number."""
    if isinstance(operand, Weak):
        return operand.expr.dtype.type(0).item()
    return operand if isinstance(operand, Number) else operand.dtype


def common_dtype(*operands: Operand) -> DType:
    return supported(np.result_type(*map(_stand_in, operands)))


def cast(operand: Operand, dtype: DType) -> Expr:
    """Convert an operand to the dtype.

    A constant is converted at once, with no cast node. As with astype, a complex value that must
    become real keeps only its real part.
    """
    if (
        isinstance(operand, Weak | Number)
        and dtype.kind in "iuf"
        and type(_stand_in(operand)) is complex
    ):
        raise DomainError(
            f"A Python complex number does not fit in {dtype}.",
            "Make the array complex first, with .astype(np.complex128).",
        )
    with np.errstate(all="ignore"):
        match operand:
            case Weak():
                return cast(operand.expr, dtype)
            case int() | float() | complex():
                try:
                    return const(operand, dtype)
                except (OverflowError, ValueError):
                    raise DomainError(
                        f"The Python number {operand} does not fit in {dtype}.",
                        "Widen the array first, with .astype(np.int64) or .astype(np.float64).",
                    ) from None
            case Const() if operand.dtype.kind != "c" or dtype.kind in "bc":
                return Const(operand.value.astype(dtype))
            case Const():
                return cast(Const(operand.value.real), dtype)
    if operand.dtype.kind == "c" and dtype.kind in "iuf":
        return cast(apply("real", operand), dtype)
    return operand if operand.dtype == dtype else Apply(CAST, (operand,), dtype)


def select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    if isinstance(condition, Const):
        return if_true if condition.value else if_false
    return Apply(SELECT, (condition, if_true, if_false), if_true.dtype)


def all_of(conditions: Sequence[Expr]) -> Expr:
    doubtful = [condition for condition in conditions if condition is not TRUE]
    return reduce(lambda a, b: apply("logical_and", a, b), doubtful) if doubtful else TRUE


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Expr:
    dtype = common_dtype(if_true, if_false)
    # Unlike a ufunc, np.where lets a Python integer wrap around.
    a, b = (Const(np.asarray(x)[()]) if isinstance(x, int) else x for x in (if_true, if_false))
    return select(cast(condition, BOOL), cast(a, dtype), cast(b, dtype))


def clip(x: Operand, low: Operand | None, high: Operand | None) -> Expr:
    dtype = common_dtype(*(operand for operand in (x, low, high) if operand is not None))
    result = cast(x, dtype)
    for name, limit in (("maximum", low), ("minimum", high)):
        if limit is not None and (is_ignored := _is_never_reached(name, limit, x)) is not TRUE:
            result = select(is_ignored, result, apply(name, result, cast(limit, dtype)))
    return result


def _is_never_reached(name: str, limit: Operand, x: Operand) -> Expr:
    """The condition under which np.clip ignores this limit.

    It ignores a Python integer that no value of x's integer dtype lies beyond.
    """
    dtype = common_dtype(x)
    if dtype.kind not in "iu" or type(_stand_in(limit)) is not int:
        return FALSE
    ends = np.iinfo(dtype)
    test, end = ("less_equal", ends.min) if name == "maximum" else ("greater_equal", ends.max)
    if isinstance(limit, int):
        return const(limit <= end if name == "maximum" else limit >= end, BOOL)
    return FALSE if dtype == INT64 else apply(test, limit, end)


def loop_dtypes(
    name: str, operands: Sequence[Operand], wanted: DType | None = None
) -> tuple[DType, ...]:
    """The dtypes that NumPy converts the operands to, and last the result's.

    `wanted` is a ufunc's dtype=, which picks the loop that has this result.
    """
    stand_ins = [_stand_in(operand) for operand in operands]
    kinds = [
        s if isinstance(s, np.dtype) else BOOL if type(s) is bool else type(s) for s in stand_ins
    ]
    stays_weak = wanted is not None and len(kinds) > 1
    if not stays_weak and not any(isinstance(kind, np.dtype) for kind in kinds):
        kinds = [np.dtype(kind) for kind in kinds]
    function = _function(name)
    if not isinstance(function, np.ufunc):
        common = common_dtype(*operands)
        return *[common] * len(operands), function(*[common.type(0)] * len(operands)).dtype
    try:
        dtypes = function.resolve_dtypes((*kinds, None), signature=(*[None] * len(kinds), wanted))
    except TypeError:
        names = " and ".join(np.dtype(kind).name for kind in kinds)
        giving = "" if wanted is None else f" that gives dtype={wanted}"
        raise UnsupportedError(
            f"NumPy has no {name} for {names}{giving}.", "Convert first, with .astype(...)."
        ) from None
    return tuple(supported(dtype, f"this {name}") for dtype in dtypes)


def is_scalar_op(name: str) -> bool:
    return name in TABLE or name in ("square", "float_power", *ANGLE_CONVERSIONS)


def _function(name: str) -> Any:
    return TABLE[name].function if name in TABLE else getattr(np, name)


def operand_count(name: str) -> int:
    function = _function(name)
    return getattr(function, "nin", 0) or len(inspect.signature(function).parameters)


def require_real(dtype: DType, what: str) -> None:
    if dtype.kind == "c":
        raise UnsupportedError(
            f"{what} is supported only for real numbers, and this value is {dtype}.",
            "Apply it to abs(z), z.real or z.imag.",
        )


def apply(name: str, *operands: Operand) -> Expr:
    """Build the expression for np.<name>(*operands), with NumPy's promotions as explicit casts."""
    *inputs, result = loop_dtypes(name, operands)
    if name in COMPARISONS and all(dtype.kind in "iu" for dtype in inputs):
        return _compare_integers(name, operands, inputs)
    if name in LOGICAL:
        inputs = [BOOL] * len(inputs)
    converted = tuple(cast(x, dtype) for x, dtype in zip(operands, inputs, strict=True))
    if name == "square":
        return apply("multiply", converted[0], converted[0])
    if name == "float_power":
        return apply("power", *converted)
    if name in ANGLE_CONVERSIONS:
        return apply("multiply", converted[0], Const(_function(name)(result.type(1))))
    if name == "reciprocal" and result.kind != "c":
        if result.kind != "f":
            raise UnsupportedError("The reciprocal of an integer is not supported.", "Write 1 / x.")
        return apply("divide", 1, converted[0])
    if name == "power" and converted[1] is const(2, result) and result.kind != "c":
        return apply("square", converted[0])
    if not TABLE[name].takes(inputs[0].kind):
        require_real(inputs[0], name)
        raise UnsupportedError(
            f"There is no {name} for {inputs[0]}.", "Convert first, with .astype(...)."
        )
    if isinstance(TABLE[name].c_for(inputs[0].kind), Unchanged):
        return converted[0]
    return Apply(name, converted, result)


def _overflows(number: int, dtype: DType) -> bool:
    return dtype.kind in "iu" and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def _compare_integers(name: str, operands: Sequence[Operand], dtypes: list[DType]) -> Expr:
    """Build a comparison of two integers by their true values.

    It is right even where no one dtype holds both, as in uint8 < 300 or -1 < uint64.
    """
    compare = TABLE[name].function
    if any(isinstance(operand, Weak) for operand in operands):
        return apply(name, *(x.expr if isinstance(x, Weak) else x for x in operands))
    if any(isinstance(x, int) and _overflows(x, dtypes[0]) for x in operands):
        signs = [(1 if x > 0 else -1) if isinstance(x, int) else 0 for x in operands]
        return const(compare(*signs), BOOL)
    a, b = (cast(x, dtype) for x, dtype in zip(operands, dtypes, strict=True))
    if a.dtype == b.dtype:
        return Apply(name, (a, b), BOOL)
    signed, if_negative = (a, compare(-1, 0)) if a.dtype.kind == "i" else (b, compare(0, -1))
    as_unsigned = apply(name, cast(a, UINT64), cast(b, UINT64))
    return select(apply("less", signed, 0), const(if_negative, BOOL), as_unsigned)
