"""A dense nest whose one use is at a sparse nest's entries is computed only there.

t[i, j] += u[i, k] * v[k, j]                  for each entry (i, j) of s:
y[i, j]  = s[i, j] * t[i, j]      becomes         t = sum of u[i, k] * v[k, j]
                                                  y[i, j] = s[i, j] * t
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from explorer.sparsity.order import is_sparse_nest, sampling_loop
from explorer.structured.ir import Loop, Nest, Program, tensors_read


def sampled(program: Program, stored: Collection[str]) -> Iterator[tuple[Nest, Nest, Loop]]:
    """Each dense nest needed only at stored entries, its reader, and the loop to compute it in."""
    if not program.signature.is_sparse:
        return
    nests = program.nests
    needed_whole = {*program.results, *(check.tensor for check in program.checks), *stored}
    writers = Counter(name for nest in nests for name in nest.outputs)
    overwritten = {name for name, count in writers.items() if count > 1}
    overwritten |= {*program.signature.overwritten, *program.carried}
    for nest in nests:
        if (
            nest.is_update
            or is_sparse_nest(nest, program.tensors)
            or needed_whole & set(nest.outputs)
        ):
            continue
        uses = [(host, x) for host in nests for x in host.reads if x.tensor in nest.outputs]
        if len(uses) != 1 or uses[0][1].tensor != nest.name:
            continue
        ((host, read),) = uses
        loop = sampling_loop(host, read, program.tensors)
        can_wait = overwritten.isdisjoint((*tensors_read(nest), *nest.outputs))
        same_trip = program.scopes[nest.name] == program.scopes[host.name]
        if loop and can_wait and same_trip and not host.is_update:
            yield nest, host, loop
