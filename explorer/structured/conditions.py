"""What a test of counters and sizes tells the code that it guards.

    if i + 1 < n:                  here, n - i - 2 >= 0
        y = x[i + 1]               so this is inside x

Any such test, however it is put together, is one claim that an index is not negative:

    a and b      min(a, b) >= 0
    a or b       max(a, b) >= 0
    not a        -a - 1 >= 0
"""

from __future__ import annotations

from collections.abc import Callable

from explorer.core.index.arithmetic import Index, Max, Min, as_index, is_quasi_affine, loaded_in
from explorer.core.scalar.expr import (
    BOOL,
    INT64,
    Apply,
    Const,
    Expr,
    IndexValue,
    conjuncts,
    facts_of,
)

CLAIMS: dict[str, Callable[[Index], Index]] = {
    "greater_equal": lambda gap: gap,
    "greater": lambda gap: gap - 1,
    "less_equal": lambda gap: -gap,
    "less": lambda gap: -gap - 1,
    "equal": lambda gap: Min(gap, -gap),
    "not_equal": lambda gap: Max(gap, -gap) - 1,
}
"""For each comparison of a with b: from a - b, an index that is >= 0 exactly when it holds."""


def negation(test: Expr) -> Expr:
    if isinstance(test, Apply) and test.op == "logical_not":
        return test.operands[0]
    return Apply("logical_not", (test,), BOOL)


def _index(value: Expr) -> Index | None:
    if isinstance(value, Const) and value.dtype == INT64:
        return as_index(int(value.value))
    if isinstance(value, IndexValue) and not loaded_in(value.index):
        return value.index if is_quasi_affine(value.index) else None
    return None


def claim_of(test: Expr) -> Index | None:
    """An index that is non-negative just where the test holds, if there is one."""
    match test:
        case Apply(op, (a, b)) if op in CLAIMS:
            left, right = _index(a), _index(b)
            return None if left is None or right is None else CLAIMS[op](left - right)
        case Apply("logical_not", (a,)):
            claim = claim_of(a)
            return None if claim is None else -claim - 1
        case Apply("logical_and" | "logical_or", (a, b)):
            left, right = claim_of(a), claim_of(b)
            join = Min if test.op == "logical_and" else Max
            return None if left is None or right is None else join(left, right)
    return None


def facts_where(test: Expr) -> list[Index]:
    """The indices that are non-negative wherever the test holds."""
    claims = (claim_of(part) for part in conjuncts(test))
    return [*facts_of(test), *(claim for claim in claims if claim is not None)]
