"""Comparing whole arrays, and choosing among several. Each is a few other ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.graph.build import called, tensor_of, without_weakness
from explorer.graph.ops.creation import full
from explorer.graph.ops.elementwise import as_argument
from explorer.graph.shapes import mismatch_remedy, rule
from explorer.graph.symbolic import refuse
from explorer.graph.tracer import Tracer, implements


def _python_bool(value: Any) -> Tracer:
    answer = tensor_of(value)
    answer.weak = True
    return answer


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = map(as_argument, (a, b))
    if np.result_type(y).kind not in "fc":
        y = y * 1.0
    close = np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return called("isclose", close | (np.isnan(x) & np.isnan(y)) if equal_nan else close)


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return _python_bool(called("allclose", isclose(a, b, rtol, atol, equal_nan).all()))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = without_weakness(a1), without_weakness(a2)
    unequal = [(m, n) for m, n in zip(x.extents, y.extents, strict=False) if m != n]
    if x.ndim != y.ndim or any((m - n).is_Integer for m, n in unequal):
        return False
    if unequal:
        refuse(
            "Whether these shapes are equal depends on the sizes.", mismatch_remedy(*unequal[0], "")
        )
    same = (x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y
    return _python_bool(called("array_equal", same.all()))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    """np.select as a chain of np.where. The first true condition wins, so it is applied last."""
    conditions = [without_weakness(condition) for condition in condlist]
    choices = [as_argument(choice) for choice in (*choicelist, default)]
    rule(
        0 < len(conditions) == len(choices) - 1 and all(x.dtype.kind == "b" for x in conditions),
        "select needs one or more conditions of dtype bool, and a choice for each.",
        "Give two lists of one length, with comparisons in the first.",
    )
    result = full((), choices.pop(), np.result_type(*choices, as_argument(default)))
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = np.where(condition, choice, result)
    return called("select", result)
