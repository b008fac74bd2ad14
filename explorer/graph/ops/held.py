"""A size that is read from data, such as the end of a slice or of a range.

    x[a:b]          let stop = clamp(b, start, n)        and from here on, stop is a size

Only its range is known while tracing, which is enough to prove an access in bounds.
"""

from __future__ import annotations

from typing import Any

from explorer.core.index.arithmetic import Held, Index, Progression
from explorer.core.scalar.expr import IndexValue
from explorer.core.signature import Requirement
from explorer.graph import recording
from explorer.graph.build import record, tensor_of
from explorer.graph.forms import RESULT, fill
from explorer.graph.origins import current_origin, variable_holding
from explorer.graph.shapes import rule
from explorer.graph.tracer import Tracer
from explorer.structured.ir import ANY_INTEGER, Bind


def whole_number(value: Any) -> Tracer:
    """The value as a traced integer of rank 0. Anything else is refused."""
    number = tensor_of(value)
    cause = f"A whole number is needed here, not {number.tensor.type_text}."
    rule(number.ndim == 0 and number.dtype.kind in "iu", cause, "Convert one number with int().")
    return number


def held(value: Tracer, wanted: str, within: Progression = ANY_INTEGER) -> Index:
    """Bind a traced integer to a symbol that shapes and subscripts can use, and return the symbol.
    The value is clamped to the range `within`."""
    trace, source = recording.current(), value.tensor.name

    def bound() -> Index:
        name = variable_holding(lambda other: other is value) or wanted
        symbol = Held(trace.counter_name(name), within)
        rule = Requirement(*within.span, "size", "", current_origin())
        nest = fill((), lambda _: IndexValue(symbol))
        record("let", None, [value], {}, (), Bind(RESULT, source, rule, symbol), nest)
        trace.held[symbol] = source
        return symbol

    return trace.remembered((Held, trace.first_equal(source), within), bound)
