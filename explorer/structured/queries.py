"""Questions about the shape of one map-reduce, which many passes ask.

A nest keeps no label that says "transpose" or "copy". What it is can be read from its maps:

    y[i, j] = x[j, i]          writes in order, only re-indexes, and its source is x[j, i]
    y[2*i + 1] = v[i]          as an update, it overwrites: it never looks at what y held
    y[i] = x[index[i]]         uses `index` as an index
"""

from __future__ import annotations

from explorer.core.index.arithmetic import Index, loaded_in
from explorer.core.scalar.expr import (
    TRUE,
    Const,
    IndexValue,
    Load,
    index_loads,
    loads,
    own_indices,
    unnamed,
    walk,
)
from explorer.core.scalar.reducers import ScalarReducer
from explorer.structured.ir import Loop, Nest, Role


def is_scan(nest: Nest) -> bool:
    return any(loop.role is Role.SCAN for loop in nest.loops)


def is_reduction(nest: Nest) -> bool:
    return any(loop.role is Role.REDUCTION for loop in nest.loops)


def reducer_of(nest: Nest) -> ScalarReducer | None:
    """Its combiner's identity and merge, where those are known."""
    return nest.combiner.reducer if nest.combiner else None


def step_reads(nest: Nest) -> list[Load]:
    """The reads in the accumulators' steps, leaving out those only in the init or the epilogue."""
    return loads(*(slot.step for slot in nest.slots))


def loops_around(nest: Nest, access: Load) -> tuple[Loop, ...]:
    """The loops around an access. They include the reduction loops only for a read in a step."""
    return nest.loops if access in step_reads(nest) else nest.write_loops


def writes_in_order(nest: Nest) -> bool:
    """Whether the nest has one write, whose subscripts are its loop variables in order."""
    return len(nest.writes) == 1 and nest.writes[0].subscripts == nest.symbols


def only_reindexes(nest: Nest) -> bool:
    """Whether each cell is just another tensor's cell, a constant or a coordinate."""
    value = nest.writes[0].value
    copies = isinstance(value, Load) and not any(map(loaded_in, value.subscripts))
    return (
        nest.is_map and writes_in_order(nest) and (copies or isinstance(value, Const | IndexValue))
    )


def indices_in(nest: Nest) -> list[Index]:
    """Every index expression in it, the subscripts of its writes included."""
    in_body = [index for node in walk(*nest.expressions) for index in own_indices(node)]
    return in_body + [s for write in nest.writes for s in write.subscripts]


def uses_as_index(nest: Nest, tensor: str) -> bool:
    return any(read.tensor == tensor for read in index_loads(indices_in(nest)))


def source_of(nest: Nest) -> Load | None:
    """The read whose value the nest stores unchanged, or None if the nest is not a plain copy."""
    value = unnamed(nest.writes[0].value)
    is_plain = len(nest.writes) == 1 and not nest.slots and nest.writes[0].when is TRUE
    return value if is_plain and isinstance(value, Load) else None


def overwrites(nest: Nest) -> bool:
    """Whether the nest is an update that replaces each of its cells once, unconditionally.

    It never reads the tensor that it writes.
    """
    is_blind = all(read.tensor not in nest.outputs for read in nest.reads)
    return nest.is_update and nest.is_map and is_blind and nest.writes[0].when is TRUE
