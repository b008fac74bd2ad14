"""Choose the arithmetic, then where each nest is computed, then each nest's own loops.

For the last of those, the recipes below are tried in order. The first that is neither unsuited
nor refused is kept, and one that fails halfway leaves no step behind.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from explorer import limits
from explorer.errors import IllegalSchedule
from explorer.scalar.expr import Apply, Expr, walk
from explorer.sparsity.order import is_sparse_nest
from explorer.tuning import sparse, streams
from explorer.tuning.rows import fuse_rows
from explorer.tuning.target import Target
from explorer.tuning.tiles import register_tile, tile_loops
from explorer.tuning.tuner import Low, Recipe, Tuner, Unsuited, iterations

DENSE: tuple[Recipe, ...] = (
    register_tile,
    streams.lanes_along_the_reduction,
    streams.narrow_tiles,
    streams.lanes_along_the_outputs,
    streams.unrolled_updates,
    streams.threads_only,
)
SPARSE: tuple[Recipe, ...] = (
    sparse.row_in_registers,
    sparse.lanes_at_each_entry,
    sparse.along_the_entries,
)


def optimize(low: Low, target: Target) -> Low:
    """A nest that has been given a step already is left as it is."""
    plan = low._plan
    sites = (*plan.sites.values(), *(site for _, site in plan.packs))
    taken = {*plan.moves, *plan.routines, *plan.sites, *(site.nest for site in sites)}
    by_work = sorted(plan.nests, key=lambda name: -iterations(plan.nests[name].loops))
    chosen = [x for x in by_work if x not in taken and iterations(plan.nests[x].loops)]
    chosen = chosen[: limits.OPTIMIZED_NESTS]
    walking = {x for x in chosen if is_sparse_nest(plan.nests[x], plan.unscheduled.tensors)}

    low = _with_fast_math(low)
    streaming = {x for x in chosen if x not in walking and not tile_loops(Tuner(low, x, target))}
    low = fuse_rows(low, streaming)
    for name in (name for name in plan.nests if name in chosen and name in low._plan.nests):
        for recipe in SPARSE if name in walking else DENSE:
            with suppress(Unsuited, IllegalSchedule):
                nest = Tuner(low, name, target)
                recipe(nest)
                low = nest.low
                break
    return low


def _uses(op: str, kinds: str, roots: Sequence[Expr]) -> bool:
    return any(isinstance(x, Apply) and x.op == op and x.dtype.kind in kinds for x in walk(*roots))


def _with_fast_math(low: Low) -> Low:
    nests = low._plan.nests.values()
    has_exp = _uses("exp", "f", [expr for op in nests for expr in op.expressions])
    has_products = _uses("multiply", "fc", [slot.step for op in nests for slot in op.slots])
    is_chosen = any(step.call.startswith("math(") for step in low._plan.steps)
    if is_chosen or not (has_exp or has_products):
        return low
    return low.math(fma="sums", exp="polynomial" if has_exp else "libm")
