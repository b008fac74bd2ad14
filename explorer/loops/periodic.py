"""Move a test that holds once in n iterations out of its loop, by running the loop in blocks.

    for k in 0..100:                    for k_block in 0..4:
        if k % 32 == 0: move                move
        acc += x[k]                         for k in 32*k_block..min(32*k_block + 32, 100):
                                                acc += x[k]

The inner loop is then that of a short sum, and the C compiler keeps its accumulators in registers.
"""

from __future__ import annotations

from dataclasses import replace

from explorer.core.index.arithmetic import ONE, ZERO, Min, Rem, ceil_div, loop_symbol
from explorer.core.index.ranges import Ranges
from explorer.core.index.simplify import simplify
from explorer.core.names import fresh
from explorer.core.scalar.expr import InRange, free_symbols
from explorer.core.signature import Log
from explorer.loops.ir import For, If, evaluated, statements
from explorer.structured.ir import Mode, Role


def in_blocks(loop: For, ranges: Ranges, notes: Log) -> For:
    """Split a serial reduction loop that starts with `if k % n == 0` into blocks of n iterations.

    Any other loop is returned unchanged.
    """
    match loop.body:
        case (If(InRange(Rem() as remainder, None, high), now_and_then, ()), *always):
            counted, period = remainder.args
        case _:
            return loop
    is_plain = loop.role is Role.REDUCTION and loop.mode is Mode.SERIAL
    if not is_plain or (counted, loop.start, high) != (loop.symbol, ZERO, ONE):
        return loop
    used = free_symbols(*(x for one in statements(now_and_then) for x in evaluated(one)))
    if loop.symbol in used:
        return loop
    taken = {symbol.name for symbol in ranges.spans}
    block = loop_symbol(fresh(f"{loop.symbol.name}_block", taken))
    blocks = simplify(ceil_div(loop.stop, period), ranges)
    stop = simplify(Min(period * block + period, loop.stop), ranges.within(block, blocks))
    notes.add(f"Loop {loop.symbol.name} runs in blocks of {period}, with no test inside.")
    inner = replace(loop, start=period * block, stop=stop, body=tuple(always))
    return For(block, ZERO, blocks, (*now_and_then, inner), loop.purpose)
