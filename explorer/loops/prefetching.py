"""Ask early for the dense rows that a later stored entry will need.

    for a_p in the entries of row i:
        if a_p + 8 < the number of entries:
            k_ahead = a_crd[a_p + 8]
            prefetch x[k_ahead, 0];  prefetch x[k_ahead, 16];  ...      one for each cache line
        y[i, :] += a_values[a_p] * x[a_crd[a_p], :]

A processor foresees a steady stride by itself. It cannot foresee an address that comes from data.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from explorer.core.index.arithmetic import Min, Symbol, loaded_in, substitute
from explorer.core.index.ranges import Ranges
from explorer.core.signature import Tensor
from explorer.loops.ir import Prefetch
from explorer.structured.ir import Loop, Nest, ranges_inside

LINE_BYTES = 64
MOST_LINES = 8
"""The most cache lines to prefetch from a row.

After these, the processor's own prefetching starts.
"""


def prefetches(
    nest: Nest, depth: int, ahead: Symbol, tensors: Mapping[str, Tensor]
) -> Iterator[Prefetch]:
    """Prefetch statements for what the loop at this depth will read at the coordinate `ahead`.

    They cover the dense reads that depend on that loop, and that stay within one row, over a
    literal number of columns, in the loops inside it.
    """
    index, nests = nest.loops[depth].symbol, list(nest.with_producers())
    made = {name for one in nests for name in one.outputs}
    known = set(nest.symbols[: depth + 1])
    for one in nests:
        inner: list[Loop] = [loop for loop in one.loops if loop.symbol not in known]
        unknown = {symbol for x in nests for symbol in x.symbols} - known
        for read in one.reads:
            if read.tensor in made or tensors[read.tensor].format:
                continue
            moves = any(s.has(index) for s in read.subscripts)
            if not moves or any(map(loaded_in, read.subscripts)):
                continue
            *row, column = read.subscripts
            first, last = ranges_inside(inner, Ranges()).bounds(column)
            span = (last - first).expand()
            if not span.is_Integer or any(s.free_symbols & unknown for s in (*row, first)):
                continue
            tensor, step = tensors[read.tensor], LINE_BYTES // read.dtype.itemsize
            # A row need not start where a line does, so its end may lie in one more.
            for offset in sorted({*range(0, span, step), int(span)})[:MOST_LINES]:
                cell = (*row, Min(first + offset, tensor.shape[-1] - 1))
                yield Prefetch(tensor[tuple(substitute(s, {index: ahead}) for s in cell)])
