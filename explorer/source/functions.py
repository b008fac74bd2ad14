"""Functions that NumPy does not hand to us: Python's own, `math`'s, and those that make arrays.

Each is used only if some argument is traced. It gives what Python would, down to the type, and
fails where Python would raise:

    math.sqrt(x)         np.sqrt(float(x)), as a Python float; an error if x < 0
    max(a, b)            b if b > a else a
"""

from __future__ import annotations

import builtins
import cmath
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from explorer.core.scalar.table import TABLE
from explorer.core.scalar.typing import ALL_DTYPES
from explorer.errors import ShapeError
from explorer.graph.build import separate, tensor_of, without_weakness
from explorer.graph.elements import Element
from explorer.graph.integers import SymbolicInt, index_arithmetic, public
from explorer.graph.ops.guards import fail_if
from explorer.graph.ops.masks import Picked
from explorer.graph.ops.slices import greatest, least
from explorer.graph.shapes import extent_of
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer, dispatch
from explorer.source.branches import choose, select, truth
from explorer.source.choices import ATTEMPT
from explorer.source.iterables import Items, traced_range
from explorer.source.variables import joined, kind_of


def _python(value: Any, dtype: Any) -> Any:
    """Convert one traced number to this dtype, and mark it as a Python number (a weak one)."""
    if isinstance(value, Element):
        return value.astype(dtype)
    number = tensor_of(value)
    if number.ndim:
        raise ShapeError(
            f"One number is needed here, not {number.tensor.type_text}.",
            "For a whole array use NumPy's functions, such as np.sqrt and .astype.",
        )
    if number.dtype.kind == "c" and np.dtype(dtype).kind != "c":
        raise ShapeError("A complex number is not a real one.", "Take its .real or its abs().")
    return Tracer(number.astype(dtype, copy=_is_in_doubt(number)).tensor, weak=True)


def _is_in_doubt(x: Tracer) -> bool:
    """Whether its dtype in Python depends on the path taken. A conversion must then make a copy."""
    kind = kind_of(x)
    return bool(kind and (kind.is_either or kind.is_perhaps_python))


def to_float(value: Any) -> Any:
    return _python(value, np.float64)


def to_int(value: Any) -> Any:
    if isinstance(value, SymbolicInt):
        return value
    if isinstance(value, Tracer) and value.dtype.kind == "f":
        cause = "This number is NaN, infinite or past 64 bits, so it has no int."
        fail_if(
            np.logical_not(abs(to_float(value)) < 2.0**63),
            "a float with no int",
            cause,
            "Test it first.",
        )
    return _python(value, np.int64)


def _to_whole(rounding: np.ufunc, value: Any) -> Any:
    is_float = not isinstance(value, SymbolicInt) and value.dtype.kind == "f"
    return to_int(rounding(value) if is_float else value)


def _round(value: Any, digits: Any = None) -> Any:
    if digits is None:
        return _to_whole(np.rint, value)
    if isinstance(value, SymbolicInt) or value.weak:
        refuse("Python's round to decimal places cannot be traced.", "Use np.round(x, digits).")
    return np.round(value, digits)


OUTSIDE_THE_DOMAIN: dict[str, Callable[[Any], Any]] = {
    "sqrt": lambda x: x < 0,
    **dict.fromkeys(("log", "log2", "log10"), lambda x: x <= 0),
    **dict.fromkeys(("sin", "cos", "tan"), np.isinf),
}
"""For these math functions, a test that the argument is invalid. The others test the result."""
NEVER_FAIL = "cbrt atan atan2 tanh asinh hypot fabs copysign degrees radians erf erfc"
AS_IN_NUMPY = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh
    asinh acosh atanh hypot fabs copysign fmod degrees radians pow isnan isinf isfinite
"""
MATH: dict[str, Any] = {
    **{name: getattr(np, name) for name in AS_IN_NUMPY.split()},
    "erf": lambda x: TABLE["erf"].function(x),  # These are SciPy's, which is slow to import.
    "erfc": lambda x: TABLE["erfc"].function(x),
}


def _math(name: str, *arguments: Any) -> Any:
    if name == "log" and len(arguments) == 2:
        return _math(name, arguments[0]) / _math(name, arguments[1])
    numbers = list(map(to_float, arguments))
    result = reduce(MATH[name], numbers) if name == "hypot" else MATH[name](*numbers)
    if isinstance(result, Tracer) and result.dtype.kind == "f" and name not in NEVER_FAIL.split():
        fail_if(
            OUTSIDE_THE_DOMAIN.get(name, partial(_is_undefined, result))(*numbers),
            f"a number that math.{name} rejects",
            f"math.{name} has no finite value for this number.",
            "Test it first, or use NumPy's function, which gives NaN or infinity.",
        )
    return _python(result, result.dtype)


def _is_undefined(result: Any, *numbers: Any) -> Any:
    """Whether `math` would raise: a NaN came from no NaN, or an infinity from finite operands."""
    makes_nan, overflows = np.isnan(result), np.isinf(result)
    for number in numbers:
        makes_nan, overflows = makes_nan & (number == number), overflows & np.isfinite(number)
    return makes_nan | overflows


def _complex_math(name: str, value: Any) -> Any:
    return _python(getattr(np, name)(_python(value, np.complex128)), np.complex128)


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = to_float(a), to_float(b)
    gap, allowed = abs(x - y), np.maximum(rel_tol * np.maximum(abs(x), abs(y)), abs_tol)
    return truth((x == y) | (np.isfinite(gap) & (gap <= allowed)))


def better_of(function: Any, best: Any, other: Any) -> Any:
    """min or max of two. Python keeps the first unless the second beats it, so a NaN may lose."""
    is_max = function is builtins.max
    if index_arithmetic(np.maximum, (best, other)) is not None and not _has_element(best, other):
        return public((greatest if is_max else least)(extent_of(best), extent_of(other)))
    kind = joined([best, other])
    if kind and kind.is_number and kind.dtype.kind in "iu" and _has_tracer(best, other):
        a, b = (Tracer(kind.converted(x)) for x in (best, other))
        return kind.of(tensor_of((np.maximum if is_max else np.minimum)(a, b)).tensor)
    wins = truth(other > best if is_max else other < best)
    if kind and kind.is_number and isinstance(wins, Tracer):
        return select(wins, other, best, kind)
    return choose(wins, lambda: other, lambda: best)


def _has_element(*values: Any) -> bool:
    return any(isinstance(value, Element) for value in values)


def _has_tracer(*values: Any) -> bool:
    return any(isinstance(value, Tracer) for value in values)


def _length(value: Any) -> Any:
    if isinstance(value, Items):
        return public(value.length)
    return value.shape[0] if isinstance(value, Tracer | Picked) and value.ndim else len(value)


def _array(value: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0) -> Any:
    x = without_weakness(value)
    if dtype is not None:
        x = x.astype(dtype, copy=_is_in_doubt(x))
    if copy or x.is_number:
        x = separate(x)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def _contiguous(value: Any, dtype: Any = None) -> Any:
    x = _array(value, dtype, copy=False, ndmin=1)
    return separate(x).perhaps_viewing(x)


def _numpy_scalar(kind: type, value: Any) -> Any:
    if isinstance(value, Element):
        return value.astype(kind)
    x = without_weakness(value)
    converted = x.astype(kind, copy=_is_in_doubt(x))
    return converted if x.ndim else Tracer(converted.tensor)


def _text(value: Any) -> str:
    text = str(value)  # This asks for a number that could be known.
    if isinstance(value, Tracer):
        ATTEMPT.get().choices.has_seen_through = True
        refuse("Text cannot be made from data.", "For the digits of a number, use // and %.")
    return text


def _sorted(*arguments: Any, **options: Any) -> None:
    refuse("sorted cannot be traced.", "Write ex.top_k for the first few in order.")


MAKERS = (
    np.zeros,
    np.ones,
    np.empty,
    np.full,
    np.arange,
    np.linspace,
    np.eye,
    np.identity,
    np.take,
)
REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    float: to_float,
    int: to_int,
    bool: truth,
    complex: partial(dispatch, complex),
    round: _round,
    len: _length,
    range: traced_range,
    sorted: _sorted,
    str: _text,
    math.floor: partial(_to_whole, np.floor),
    math.ceil: partial(_to_whole, np.ceil),
    math.trunc: partial(_to_whole, np.trunc),
    **{getattr(math, name): partial(_math, name) for name in MATH},
    math.isclose: _is_close,
    **{
        getattr(cmath, name): partial(_complex_math, name) for name in ("exp", "sqrt", "sin", "cos")
    },
    np.array: _array,
    np.asarray: partial(_array, copy=False),
    np.asanyarray: partial(_array, copy=False),
    np.ascontiguousarray: _contiguous,
    np.ndarray: partial(dispatch, np.empty),
    **{maker: partial(dispatch, maker) for maker in MAKERS},
    **{np.dtype(name).type: partial(_numpy_scalar, np.dtype(name).type) for name in ALL_DTYPES},
}
