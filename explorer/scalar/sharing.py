"""Give names to the parts of an expression that are used twice, or that make it too long.

(x[i] - m) * (x[i] - m)       becomes       subtract0 = x[i] - m
                                            subtract0 * subtract0
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from explorer.index.arithmetic import loop_symbol
from explorer.scalar.expr import (
    Apply,
    Expr,
    Named,
    Var,
    eager_children,
    unnamed,
    walk,
    with_children,
)

OPS_PER_LINE = 4


def share(
    roots: Sequence[Expr], new_name: Callable[[str], str]
) -> tuple[list[tuple[Var, Expr]], list[Expr]]:
    """The definitions in order, and the roots in terms of them."""
    nodes = list(walk(*roots, into=eager_children))
    operands = [x for node in nodes if isinstance(node, Apply) for x in node.operands]
    uses = Counter(map(unnamed, [*roots, *operands]))
    names = {unnamed(node): node.name for node in nodes if isinstance(node, Named)}
    whole_lines = set(map(unnamed, roots))

    definitions: list[tuple[Var, Expr]] = []
    new: dict[Expr, Expr] = {}
    ops: dict[Expr, int] = {}
    for node in nodes:
        if isinstance(node, Named):
            new[node], ops[node] = new[node.value], ops[node.value]
        elif isinstance(node, Apply):
            new[node] = with_children(node, (new[x] for x in node.operands))
            ops[node] = 1 + sum(ops[x] for x in node.operands)
            if uses[node] > 1 or (ops[node] >= OPS_PER_LINE and node not in whole_lines):
                variable = Var(loop_symbol(new_name(names.get(node, "t"))), node.dtype)
                definitions.append((variable, new[node]))
                new[node], ops[node] = variable, 0
        else:
            new[node], ops[node] = node, 0
    return definitions, [new[root] for root in roots]
