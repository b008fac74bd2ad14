"""Ops for what only the run can tell: a size that is read from data, and a test that may fail.

start = held(row[i], 0, n)         from here on, start is a size that lies in 0..n
fail_if(x < 0, ...)                stops the run, with the error that Python would raise
"""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.errors import DomainError, ExplorerError
from explorer.graph import recording
from explorer.graph.build import record, tensor_of
from explorer.graph.forms import RESULT, fill
from explorer.graph.integers import SymbolicInt
from explorer.graph.origins import current_origin, variable_holding
from explorer.graph.shapes import rule
from explorer.graph.tracer import Tracer, implements
from explorer.index.arithmetic import ZERO, Held, Index, Progression
from explorer.scalar.expr import IndexValue
from explorer.signature import Assertion, Requirement
from explorer.structured.ir import ANY_INTEGER, Bind, Check


def whole_number(value: Any) -> Tracer:
    """A value that Python would take as an index, or a refusal."""
    number = tensor_of(value)
    cause = f"A whole number is needed here, not {number.tensor.type_text}."
    rule(number.ndim == 0 and number.dtype.kind in "iu", cause, "Convert one number with int().")
    return number


def held(value: Tracer, wanted: str, within: Progression = ANY_INTEGER) -> Index:
    """The number as a size. One outside the range is pulled back into it."""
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


def fail_if(
    flag: Any, subject: str, cause: str, remedy: str, error: type[ExplorerError] = DomainError
) -> None:
    """`subject` is a few words for the C's comments, such as "a negative square root"."""
    if flag is False:
        return
    test = tensor_of(flag)
    rule = Assertion(ZERO, ZERO, subject, cause, current_origin(), error, remedy)
    check = Check(RESULT, test.tensor.name, rule)
    record("require_not", np.copy, [test], {}, test.extents, check, fill(test.extents, test.at))


@implements(recording.require)
def require_when_run(nonnegative: Index, cause: str, remedy: str) -> None:
    fail_if(SymbolicInt(nonnegative) < 0, "a size that does not fit", cause, remedy)
