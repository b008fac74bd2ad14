"""Python's integers have no limit, and the program's have 64 bits.

So where a function with loops computes with them, the program stops rather than wrap around:

    product *= n             if abs(float(product) * float(n)) >= 9.2e18: stop

Nothing is tested where the operands' ranges rule that out, or for a count such as `steps += 1`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from explorer.errors import BeyondLimit
from explorer.graph import recording
from explorer.graph.dependence import comes_from_arguments, require_not_an_argument
from explorer.graph.integers import SymbolicInt
from explorer.graph.ops.guards import fail_if
from explorer.graph.tracer import Tracer

Span = tuple[int, int]
LARGEST = 9.2e18
"""The magnitude at which the run stops. It is a little under 2**63, to leave room for rounding and
for unchecked small increments."""
SMALL_STEP = 2**20
GROWING: dict[np.ufunc, Callable[[Any, Any], Any]] = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.power: lambda a, b: a**b,
    np.left_shift: lambda a, b: a * 2**b,
}


def span_of(value: Any) -> Span | None:
    """The least and the greatest that an integer can be, if that is known."""
    trace = recording.current()
    if isinstance(value, SymbolicInt):
        low, high = trace.ranges.literal_bounds(value.expr)
        return (int(low), int(high)) if low.is_Integer and high.is_Integer else None
    if isinstance(value, Tracer):
        return (0, 1) if value.dtype.kind == "b" else trace.spans.get(value.place.tensor.name)
    return (int(value), int(value)) if isinstance(value, int) else None


def is_one_integer(value: Any) -> bool:
    is_number = isinstance(value, Tracer) and value.is_number and value.dtype.kind in "iu"
    return is_number or isinstance(value, SymbolicInt)


def require_as_python(ufunc: np.ufunc, operands: Sequence[Any], result: Tracer) -> None:
    """Record checks that stop the run where an operator would differ from Python's, as on division
    by zero or overflow past 64 bits."""
    trace = recording.current()
    if not result.weak:
        _require_no_narrowing(ufunc, operands, result)
        return
    spans = list(map(span_of, operands))
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        trace.may_raise += isinstance(operands[1], Tracer)
        may_be_zero = not spans[1] or spans[1][0] <= 0 <= spans[1][1]
        if may_be_zero and (result.dtype.kind == "i" or not comes_from_arguments(operands[1])):
            cause = "A Python number is divided by zero."
            fail_if(operands[1] == 0, "a division by zero", cause, "Test the divisor first.")
    elif (
        result.dtype.kind == "i" and ufunc in GROWING and not _cannot_overflow(ufunc, spans, result)
    ):
        a, b = (x.astype(np.float64) if isinstance(x, Tracer) else float(x) for x in operands)
        fail_if(
            abs(GROWING[ufunc](a, b)) >= LARGEST,
            "an integer past 64 bits",
            "This Python integer grows past 64 bits, which is the limit.",
            "Compute in np.uint64, which wraps around, or in floats.",
            BeyondLimit,
        )


def _require_no_narrowing(ufunc: np.ufunc, operands: Sequence[Any], result: Tracer) -> None:
    """Stop the run if a narrow integer result overflows, and its operand may really be a Python
    int. min(pixel, 100) * 3 wraps around if the uint8 is the smaller, but not if the 100 is."""
    perhaps = recording.current().perhaps_python
    strong = [x for x in operands if not isinstance(x, int | float) and not getattr(x, "weak", 0)]
    if not perhaps or not all(
        isinstance(x, Tracer) and x.place.tensor.name in perhaps for x in strong
    ):
        return
    is_narrow = result.dtype.kind in "biu" and result.dtype != np.int64
    if is_narrow and (ufunc in GROWING or ufunc in (np.negative, np.invert, np.absolute)):
        wide = (x.astype(np.int64) if isinstance(x, Tracer) else x for x in operands)
        fail_if(
            ufunc(*wide) != result,
            "a number that does not fit",
            f"This does not fit in {result.dtype}, and an operand may be that or a Python int.",
            "Convert the operand with int() first.",
            BeyondLimit,
        )
    if result.dtype in [x.dtype for x in strong]:
        perhaps.add(result.tensor.name)


def may_be_negative(exponent: Any) -> bool:
    """Whether a traced integer exponent has known bounds that include negative values, in
    imperative tracing. An exponent -n with n from an argument is refused, so that n gets fixed."""
    if not isinstance(exponent, Tracer) or exponent.dtype.kind != "i":
        return False
    made_by = exponent.recorded_in.definitions.get(exponent.tensor.name)
    if made_by and made_by.kind == "negative":
        require_not_an_argument(exponent)
    span = span_of(exponent)
    return bool(span and span[0] < 0 and exponent.recorded_in.is_imperative)


def _cannot_overflow(ufunc: np.ufunc, spans: list[Span | None], result: Tracer) -> bool:
    known = list(filter(None, spans))
    if len(known) == 2 and ufunc in (np.add, np.subtract, np.multiply):
        corners = [GROWING[ufunc](a, b) for a, b in product(*known)]
        result.recorded_in.spans[result.tensor.name] = min(corners), max(corners)
        return bool(max(map(abs, corners)) < LARGEST)
    is_step = any(max(map(abs, span)) <= SMALL_STEP for span in known)
    return is_step and ufunc in (np.add, np.subtract)
