"""The register tile, for a reduction in which each read ignores one of two output loops.

    for j_o:                                    a panel of columns,
        pack w                                  copied so that it is read in order,
        for i_o:
            for k:
                for i_i in 0..6:   unrolled     and a tile of 6 rows of 4 vectors,
                    for j_i in 0..64:  vectors  whose accumulators stay in registers
                        acc[i_i, j_i] += x[i, k] * w[k, j]

One step of k loads 6 numbers and 4 vectors for 24 multiply-adds, where the plain loops load 2
for each. A matrix product has this shape, and so have a convolution and a min-plus product.
"""

from __future__ import annotations

import math
from itertools import permutations

from explorer.core.index.ranges import typical
from explorer.core.scalar.expr import Load
from explorer.schedule.steps import Pack, Vectorize
from explorer.structured.ir import Loop, Role
from explorer.tuning.target import PANEL_BYTES
from explorer.tuning.tuner import Tuner, Unsuited, iterations

MOST_VECTORS = {16: 2, 32: 4}
"""Across a tile, for a processor with this many registers."""
MOST_ROWS = 12
WORTH_PACKING = 4
"""How many tiles must read a panel."""


def tile_loops(nest: Tuner) -> tuple[Loop, Loop] | None:
    """The loops for the tile's rows and for its columns, which are the lanes."""
    if not nest.folds or any(loop.role is Role.SCAN for loop in nest.folds):
        return None

    def is_reused(rows: Loop, columns: Loop) -> bool:
        down, across = nest.moved_by(rows), nest.moved_by(columns)
        return bool(down and across) and set(down).isdisjoint(across)

    def cycles_per_cell(pair: tuple[Loop, Loop]) -> tuple[float, float, int]:
        """A rough cost. Ties go to the taller tile, then to the one whose rows lie closer."""
        rows, columns = pair
        extent = typical(columns.extent)
        arithmetic = iterations(nest.folds) * math.ceil(extent / nest.lanes) / max(extent, 1) / 2
        scattering = 0 if nest.stride(nest.written, columns) == 1 else 2
        nearness = min(typical(nest.stride(read, rows)) for read in nest.moved_by(rows))
        return arithmetic + scattering, -min(typical(rows.extent), MOST_ROWS), abs(nearness)

    pairs = [pair for pair in permutations(nest.outputs, 2) if is_reused(*pair)]
    return min(pairs, key=cycles_per_cell, default=None)


def _tile_shape(nest: Tuner, columns: Loop) -> tuple[int, int]:
    """Rows and vectors. Registers hold the accumulators, one row of loads, and a spare or two."""
    registers, slots = nest.target.registers, len(nest.op.slots)
    vectors = min(MOST_VECTORS[registers], math.ceil(typical(columns.extent) / nest.lanes))
    rows = (registers - vectors - 2) // (max(vectors, 1) * slots)
    if rows < 2 or vectors < 1:
        raise Unsuited
    return min(rows, MOST_ROWS), vectors


def _panels(nest: Tuner, columns: Loop, width: int) -> tuple[Loop, Loop, Loop]:
    """Loops over panels, over the vectors of one, and over the lanes of a vector."""
    if columns.extent.is_Integer:  # The last panel can then have fewer vectors, all of them whole.
        vectors, lanes = nest.split(columns, min(nest.lanes, int(columns.extent)))
        return (*nest.split(vectors, width), lanes)
    panel, inside = nest.split(columns, width * nest.lanes)
    return (panel, *nest.split(inside, nest.lanes))


def _has_gaps(nest: Tuner, read: Load) -> bool:
    return all(abs(typical(nest.stride(read, loop))) > 1 for loop in nest.folds)


def register_tile(nest: Tuner) -> None:
    if not (pair := tile_loops(nest)):
        raise Unsuited
    rows, columns = pair
    height, width = _tile_shape(nest, columns)
    panel_reads = nest.moved_by(columns)  # w, in the example.
    strip_reads = nest.moved_by(rows)  # x.

    # Any other output loop either needs another panel, or uses the same one again.
    others = [loop for loop in nest.outputs if loop not in pair]
    batches = [loop for loop in others if not set(panel_reads).isdisjoint(nest.moved_by(loop))]
    reusing = [loop for loop in others if loop not in batches]
    tiles = iterations([*reusing, rows]) // height
    packs = tiles >= WORTH_PACKING or any(nest.stride(x, columns) != 1 for x in panel_reads)

    # Split both ways, and the reduction too if a whole panel would not stay in the cache.
    panel, across, lanes = _panels(nest, columns, width)
    strip, down = nest.blocks(rows, height)
    first, *further = nest.folds
    step_bytes = iterations(further) * width * nest.target.vector_bytes
    depth = [first]
    if packs and first.extent.is_Integer and first.extent * step_bytes > PANEL_BYTES:
        outer, inner = nest.split(first, max(PANEL_BYTES // 2 // step_bytes, 1))
        depth = [outer, inner]
    around_pack = [*batches, panel, *depth[:-1]]
    nest.order(*around_pack, *reusing, *strip, depth[-1], *further, down, across, lanes)

    in_panel = dict.fromkeys(read.tensor for read in panel_reads)
    if packs:
        for name in in_panel:
            nest.take(Pack(name, around_pack[-1].name))

    # Rows that the reduction reads with gaps are packed too: once, outside all the panels.
    gapped = dict.fromkeys(read.tensor for read in strip_reads if _has_gaps(nest, read))
    if gapped and panel.extent.is_Integer and panel.extent >= WORTH_PACKING:
        once, _ = nest.split(panel, int(panel.extent))
        for name in gapped:
            if name not in in_panel:
                nest.take(Pack(name, once.name))

    nest.unroll(down, across)
    nest.take(Vectorize(lanes.name))
    nest.share_among_threads()
