"""Rules judge how a program gets its answer, once the answer is known to be right.

A rule looks at a lowering and the arguments that it was made for, and returns its complaint or
None. To put a budget on something new, add a row to MEASURES.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from explorer.course.cases import Case
from explorer.errors import ExplorerError
from explorer.graph.ir import Graph
from explorer.lowering import Lowering
from explorer.names import listed

Rule = Callable[[Lowering, Case], str | None]


def _graph(low: Lowering, stage: str) -> Graph:
    graph = low[stage]._ir
    assert isinstance(graph, Graph)
    return graph


def _temporaries(low: Lowering) -> int:
    written = {tensor for nest in low.nests for tensor, _ in nest.writes}
    return len(written - set(_graph(low, "folded").results))


MEASURES: dict[str, Callable[[Lowering], int]] = {
    "nests": lambda low: len(low.nests),
    "temporaries": _temporaries,
    "iterations": lambda low: sum(int(prod(nest.extents)) for nest in low.nests),
}


def at_most(**budgets: int | Callable[..., Any]) -> Rule:
    """A budget for each named measure: a number, or a function of the arguments."""
    for name in budgets.keys() - MEASURES.keys():
        raise ExplorerError(f"There is no measure {name!r}.", f"Use {listed([*MEASURES], 'or')}.")

    def rule(low: Lowering, case: Case) -> str | None:
        for name, budget in budgets.items():
            spent, allowed = MEASURES[name](low), budget(*case) if callable(budget) else budget
            if spent > allowed:
                return f"its count of {name} is {spent:,}, and the budget is {allowed:,}"
        return None

    return rule


def only(*ops: str) -> Rule:
    """The ops that an answer may use, by the names that the graph stage gives them."""

    def rule(low: Lowering, case: Case) -> str | None:
        used = dict.fromkeys(node.kind for node in _graph(low, "graph").nodes)
        others = [op for op in used if op not in ops]
        if not others:
            return None
        return f"it uses {listed(others)}, and this exercise allows only {listed(ops)}"

    return rule
