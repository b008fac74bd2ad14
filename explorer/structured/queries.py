"""Questions about the shape of one map-reduce, which many passes ask.

An op keeps no label that says "transpose" or "copy". What it is can be read from its maps:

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


def is_scan(op: Nest) -> bool:
    return any(loop.role is Role.SCAN for loop in op.loops)


def is_reduction(op: Nest) -> bool:
    return any(loop.role is Role.REDUCTION for loop in op.loops)


def reducer_of(op: Nest) -> ScalarReducer | None:
    """Its combiner's identity and merge, where those are known."""
    return op.combiner.reducer if op.combiner else None


def step_reads(op: Nest) -> list[Load]:
    """The reads that the combiner makes, as against the init and the epilogue."""
    return loads(*(slot.step for slot in op.slots))


def loops_around(op: Nest, access: Load) -> tuple[Loop, ...]:
    """The domain of an access's index map: the reduction loops count only inside the combiner."""
    return op.loops if access in step_reads(op) else op.write_loops


def writes_in_order(op: Nest) -> bool:
    """Whether the write map is the identity."""
    return len(op.writes) == 1 and op.writes[0].subscripts == op.symbols


def only_reindexes(op: Nest) -> bool:
    """Whether each cell is just another tensor's cell, a constant or a coordinate."""
    value = op.writes[0].value
    copies = isinstance(value, Load) and not any(map(loaded_in, value.subscripts))
    return op.is_map and writes_in_order(op) and (copies or isinstance(value, Const | IndexValue))


def indices_in(op: Nest) -> list[Index]:
    """Every index expression in it, the subscripts of its writes included."""
    in_body = [index for node in walk(*op.expressions) for index in own_indices(node)]
    return in_body + [s for write in op.writes for s in write.subscripts]


def uses_as_index(op: Nest, tensor: str) -> bool:
    return any(read.tensor == tensor for read in index_loads(indices_in(op)))


def source_of(op: Nest) -> Load | None:
    """What the nest copies, if that is all that it does."""
    value = unnamed(op.writes[0].value)
    is_plain = len(op.writes) == 1 and not op.slots and op.writes[0].when is TRUE
    return value if is_plain and isinstance(value, Load) else None


def overwrites(op: Nest) -> bool:
    """Whether it is an update that is sure to replace each cell that it names, once."""
    is_blind = all(read.tensor not in op.outputs for read in op.reads)
    return op.is_update and op.is_map and is_blind and op.writes[0].when is TRUE
