"""Guards: what an op needs of its data, and so can test only when the program runs.

    np.average(x, weights=w)        needs  w.sum() != 0
    math.sqrt(x)                    needs  x >= 0

A guard is a `Check`, like that of an index, with an error in words of its own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.core.index.arithmetic import ZERO, Index
from explorer.core.signature import Guard
from explorer.errors import BeyondLimit, DomainError, ExplorerError
from explorer.graph import recording
from explorer.graph.build import record, tensor_of
from explorer.graph.forms import RESULT, fill
from explorer.graph.integers import SymbolicInt
from explorer.graph.origins import current_origin
from explorer.graph.tracer import Tracer, implements
from explorer.structured.ir import Check


def within(
    x: Tracer, low: Index, high: Index, cause: str, remedy: str, is_limit: bool = False
) -> Check:
    """A check that stops the run unless every element of x lies in low..high."""
    error = BeyondLimit if is_limit else DomainError
    guard = Guard(low, high, "value", cause, current_origin(), error, remedy, is_flag=False)
    return Check(RESULT, x.tensor.name, guard)


def fail_if(
    flag: Any, subject: str, cause: str, remedy: str, error: type[ExplorerError] = DomainError
) -> None:
    """Record a check that stops the run if any element of `flag` is true. `subject` is a few words
    for the comments in the C, such as "an empty selection"."""
    if flag is False:
        return
    test = tensor_of(flag)
    guard = Guard(ZERO, ZERO, subject, cause, current_origin(), error, remedy, is_flag=True)
    check = Check(RESULT, test.tensor.name, guard)
    record("fail_if", np.copy, [test], {}, test.extents, check, fill(test.extents, test.at))


def require_all(condition: Any, cause: str, remedy: str, is_limit: bool = False) -> None:
    """Stop the run unless the condition holds in every cell."""
    error = BeyondLimit if is_limit else DomainError
    fail_if(~np.all(condition), "a value that is not allowed", cause, remedy, error)


@implements(recording.require)
def require_when_run(nonnegative: Index, cause: str, remedy: str) -> None:
    fail_if(SymbolicInt(nonnegative) < 0, "a size that does not fit", cause, remedy)
