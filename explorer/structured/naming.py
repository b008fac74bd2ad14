"""Keep the loops of a nest from taking the name of one of the learner's loops.

    for i in range(n):                       for i in range(n):
        y[i] = sum over i of a[i, i]   is        y[i] = sum over j of a[i, j]

The two are different symbols all along. Only a reader could mistake one for the other.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from explorer.core.index.arithmetic import loop_symbol
from explorer.core.names import loop_names
from explorer.structured.ir import Nest, Op
from explorer.structured.regions import Body, rewritten


def avoiding(op: Op, taken: Collection[str]) -> Op:
    """Rename all of a nest's loops to the first free letters, if any has a name in `taken`."""
    if not isinstance(op, Nest) or not any(loop.name in taken for loop in op.loops):
        return op
    pairs = zip(op.loops, loop_names(taken), strict=False)
    symbols = {loop.symbol: loop_symbol(letter) for loop, letter in pairs}
    loops = tuple(replace(x, symbol=symbols.get(x.symbol, x.symbol)) for x in op.loops)
    return replace(op.substituted(symbols), loops=loops)


def with_distinct_loops(body: Body[Op], taken: Collection[str]) -> Body[Op]:
    return rewritten(body, lambda op: [avoiding(op, taken)]) if taken else body
