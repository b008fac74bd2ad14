"""Vectors for a nest that reads each element about once. Its speed is that of memory, so what
matters is that the lanes lie side by side there.

    x.sum(axis=1)        lanes along the reduction, in several accumulators so that none waits
    x.sum(axis=0)        lanes along the outputs, with a row of accumulators
    x * 2                lanes along the last axis
    x.T                  both ways cannot be side by side, so go a tile at a time
    np.add.at(y, i, x)   no lanes, because two of them could hit one cell
"""

from __future__ import annotations

from explorer.core.index.ranges import typical
from explorer.schedule.routines import in_ascending_order
from explorer.schedule.steps import Vectorize
from explorer.structured.ir import Loop, Role
from explorer.tuning.target import ROW_BYTES
from explorer.tuning.tuner import Tuner, Unsuited, iterations

ACCUMULATORS = 4
"""An addition takes about this many cycles, so this many chains keep the adder busy."""
UPDATES = 8
TILE_WIDTH, TILE_LENGTH = 8, 256
"""Rows a power of two apart share one set of the cache, which holds only about 8 lines."""


def _is_contiguous(nest: Tuner, loop: Loop) -> bool:
    """Whether at least half of the reads that it moves go to the next cell."""
    strides = [nest.stride(read, loop) for read in nest.moved_by(loop)]
    return 2 * strides.count(1) >= len(strides)


def lanes_along_the_reduction(nest: Tuner) -> None:
    last, length = nest.folds[-1:], iterations(nest.folds)
    if not last or last[0].role is not Role.REDUCTION or length < 2 * nest.lanes:
        raise Unsuited
    if not _is_contiguous(nest, last[0]) or not nest.op.combiner or not nest.op.combiner.commutes:
        raise Unsuited
    if len(nest.op.slots) > ACCUMULATORS:
        raise Unsuited
    is_one_run = len(nest.folds) == 1 or typical(last[0].extent) % nest.lanes == 0
    if not is_one_run and any(
        nest.stride(x, nest.folds[-2]) != last[0].extent for x in nest.streamed
    ):
        raise Unsuited
    nest.share_among_threads()
    lanes = nest.lanes_for(in_ascending_order(nest.op, last[0]) or nest.op.slots)
    fitting = min(ACCUMULATORS, nest.target.registers // 2 // len(nest.op.slots))
    workers = fitting if length >= 4 * ACCUMULATORS * lanes else 1
    routine = "cube" if workers > 1 else "plane"
    nest.reduce_by(routine, lanes, workers)


def lanes_along_the_outputs(nest: Tuner) -> None:
    written = (loop for loop in nest.outputs if nest.stride(nest.written, loop) == 1)
    last = next((loop for loop in written if _is_contiguous(nest, loop)), None)
    if last is None or any(loop.role is Role.UPDATE for loop in nest.moving):
        raise Unsuited
    vectors, lanes = nest.blocks(last, nest.lanes)
    folds, few = list(nest.folds), []
    if vectors and iterations(folds) > ACCUMULATORS**2:
        in_a_row = ROW_BYTES // nest.target.vector_bytes // nest.target.threads
        vectors, row = nest.blocks(vectors[0], in_a_row)
        if folds[-1].role is Role.REDUCTION:  # A few steps for each load and store of the row.
            steps, inner = nest.blocks(folds.pop(), ACCUMULATORS)
            folds, few = folds + steps, [inner]
        folds.append(row)
    nest.order(*vectors, *folds, *few, lanes)
    nest.unroll(*few)
    nest.take(Vectorize(lanes.name))
    nest.share_among_threads()


def narrow_tiles(nest: Tuner) -> None:
    """The inner loop follows the writes. A tile uses up each line that it reads."""
    across = next((x for x in nest.outputs if nest.stride(nest.written, x) == 1), None)
    turned = [x for x in nest.streamed if across and nest.stride(x, across) not in (0, 1)]
    downs = (loop for loop in nest.outputs if any(nest.stride(x, loop) == 1 for x in turned))
    down = next(downs, None)
    if nest.folds or across is None or down is None:
        raise Unsuited
    strips, rows = nest.blocks(down, TILE_LENGTH)
    columns, cells = nest.blocks(across, TILE_WIDTH)
    nest.order(*strips, *columns, rows, cells)
    nest.share_among_threads()


def unrolled_updates(nest: Tuner) -> None:
    """Updates may collide, so they take turns. Unrolled, fewer instructions go to counting."""
    last = nest.moving[-1:]
    if not last or last[0].role is not Role.UPDATE or typical(last[0].extent) < UPDATES**3:
        raise Unsuited
    nest.unroll(nest.split(last[0], UPDATES)[1])
    nest.share_among_threads()


def threads_only(nest: Tuner) -> None:
    nest.share_among_threads()
