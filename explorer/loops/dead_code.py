"""Remove what no result depends on.

When an empty loop goes, the accumulator that it updated and the temporary that it read are
left behind, written but never used.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from explorer.index.arithmetic import Symbol
from explorer.loops.ir import (
    Alloc,
    Block,
    Copy,
    For,
    Let,
    Statement,
    Store,
    blocks,
    evaluated,
    with_blocks,
)
from explorer.scalar.expr import free_symbols, loads


def without_dead_code(body: Block, results: Iterable[str]) -> Block:
    """Start from the results, and keep whatever a kept statement reads, until nothing is added."""
    needed = set(results)
    while True:
        known = len(needed)
        kept = _kept(body, needed, set())
        if len(needed) == known:
            return kept


def _kept(block: Block, buffers: set[str], symbols: set[Symbol]) -> Block:
    kept: list[Statement] = []
    for original in reversed(block):
        statement = with_blocks(original, partial(_kept, buffers=buffers, symbols=symbols))
        match statement:
            case Let(variable) if variable.symbol not in symbols:
                continue
            case Store(cell, value) if cell.tensor not in buffers or value is cell:
                continue
            case Alloc(buffer) if buffer not in buffers:
                continue
            case _ if blocks(statement) and not any(blocks(statement)):
                continue
            case Let(variable):
                symbols.remove(variable.symbol)
            case For(symbol):
                symbols.discard(symbol)
            case Copy(source):
                buffers.add(source)
        symbols |= free_symbols(*evaluated(statement))
        buffers |= {read.tensor for read in loads(*evaluated(statement))}
        kept.append(statement)
    return tuple(reversed(kept))
