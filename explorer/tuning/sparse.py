"""Recipes for a nest with sparse tensors. Its loops over stored entries stay as they are.

    a @ x, x a matrix     lanes along the dense output row, which stays in registers
    s * (u @ v.T)         lanes along the dense reduction at each entry
    a + b                 a merge with no branch to mispredict

A row of a large dense operand is at an address that comes from data, so it is prefetched.
"""

from __future__ import annotations

import math

from explorer.core.index.ranges import typical
from explorer.schedule.steps import Branchless, LookAhead, Vectorize
from explorer.sparsity.order import folds_sparse, sparse_reads, walked
from explorer.structured.ir import Loop, Role
from explorer.tuning.target import PANEL_BYTES
from explorer.tuning.tuner import Tuner, Unsuited

MOST_MERGED = 3
"""A branchless merge of n operands computes 2ⁿ - 1 cases at every step."""


def _walks(nest: Tuner) -> list[Loop]:
    return [loop for loop in nest.op.loops if loop.symbol in walked(nest.op, nest.tensors)]


def _is_contiguous(nest: Tuner, loop: Loop) -> bool:
    """Whether every read that it moves goes to the next cell."""
    return all(nest.stride(read, loop) == 1 for read in nest.moved_by(loop))


def row_in_registers(nest: Tuner) -> None:
    walks, row = _walks(nest), nest.op.loops[-1]
    if not walks or row in walks or row.role is not Role.OUTPUT or typical(row.extent) < 2:
        raise Unsuited
    if nest.stride(nest.written, row) != 1 or not _is_contiguous(nest, row):
        raise Unsuited
    vectors, lanes = nest.blocks(row, nest.lanes)
    if vectors and walks[-1].carries and walks[-1] is nest.op.loops[-2]:
        panels, across = nest.blocks(vectors[0], nest.target.registers // 2)
        nest.order(*panels, walks[-1], across, lanes)
        nest.unroll(across)
    nest.take(Vectorize(lanes.name))
    along_the_entries(nest)


def lanes_at_each_entry(nest: Tuner) -> None:
    if folds_sparse(nest.op, nest.tensors) or len(nest.folds) != 1:
        raise Unsuited
    if typical(nest.folds[0].extent) < nest.lanes or not _is_contiguous(nest, nest.folds[0]):
        raise Unsuited
    nest.reduce_by("unit", nest.lanes)
    along_the_entries(nest)


def along_the_entries(nest: Tuner) -> None:
    """What the innermost loop over stored entries can use, and then threads."""
    for walk in _walks(nest)[-1:]:
        merged = [
            read
            for read, format in sparse_reads(nest.op, nest.tensors).items()
            if any(read.subscripts[format.order[n]] == walk.symbol for n in format.compressed)
        ]
        if 1 < len(merged) <= MOST_MERGED:
            nest.take(Branchless(walk.name))
        elif _gathered_bytes(nest, walk) > PANEL_BYTES:
            nest.take(LookAhead(walk.name, LookAhead.USUAL_DISTANCE))
    nest.share_among_threads()


def _gathered_bytes(nest: Tuner, walk: Loop) -> int:
    """The size of the dense operands of which each entry picks a row."""
    plan = nest.compilation.plan
    inside = plan.layout.assembled(nest.anchor).with_producers()
    picked = {
        plan.layout.tensors[read.tensor]
        for op in inside
        for read in op.reads
        if any(s.has(walk.symbol) for s in read.subscripts[:-1])
    }
    return sum(math.prod(map(typical, x.shape)) * x.dtype.itemsize for x in picked if not x.format)
