"""Give names to the parts of an expression that are used twice, or that make it too long.

A cell that several of the resulting lines need is loaded once.

    (x[i] - m) * (x[i] - m)       becomes       subtract0 = x[i] - m
                                                subtract0 * subtract0
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from explorer.core.index.arithmetic import loop_symbol
from explorer.core.scalar.expr import (
    Apply,
    Expr,
    Load,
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
    """Name the repeated or long subexpressions of the roots.

    Returns the (variable, value) definitions in order, and the roots rewritten to use them.
    """
    nodes = list(walk(*roots, into=eager_children))
    names = {unnamed(node): node.name for node in nodes if isinstance(node, Named)}
    own_line = _worth_a_line(nodes, roots)

    def within_a_line(node: Expr) -> tuple[Expr, ...]:
        return tuple(child for child in eager_children(node) if child not in own_line)

    lines = (walk(line, into=within_a_line) for line in {*own_line, *map(unnamed, roots)})
    reads = Counter(node for line in lines for node in line if isinstance(node, Load))
    for read, times in reads.items():
        if times > 1:
            names[read] = f"{read.tensor}_value"
            own_line.add(read)

    definitions: list[tuple[Var, Expr]] = []
    new: dict[Expr, Expr] = {}
    for node in nodes:
        if isinstance(node, Named):
            new[node] = new[node.value]
            continue
        is_op = isinstance(node, Apply)
        new[node] = with_children(node, (new[x] for x in eager_children(node))) if is_op else node
        if node in own_line:
            variable = Var(loop_symbol(new_name(names.get(node, "t"))), node.dtype)
            definitions.append((variable, new[node]))
            new[node] = variable
    return definitions, [new[root] for root in roots]


def _worth_a_line(nodes: list[Expr], roots: Sequence[Expr]) -> set[Expr]:
    ops = [node for node in nodes if isinstance(node, Apply)]
    uses = Counter(map(unnamed, [*roots, *(x for op in ops for x in op.operands)]))
    whole_lines = set(map(unnamed, roots))
    chosen: set[Expr] = set()
    length: Counter[Expr] = Counter()
    for op in ops:
        length[op] = 1 + sum(length[unnamed(x)] for x in op.operands)
        if uses[op] > 1 or (length[op] >= OPS_PER_LINE and op not in whole_lines):
            chosen.add(op)
            length[op] = 0
    return chosen
