"""Make each temporary one row at a time, inside the nest that it leads to.

    m = max of each row of x            for i:
    e = exp(x - m)          becomes         m = max of row i;  e = exp(row i - m)
    y = e / sum of each row of e            y[i] = e / sum of e

The row is read again while it is still in the cache, and no large temporary is allocated.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from explorer.compilation.record import Compilation
from explorer.errors import IllegalSchedule
from explorer.schedule.plan import Plan
from explorer.schedule.steps import ComputeAt
from explorer.structured.ir import Loop, tensors_read
from explorer.tuning.tuner import iterations


def _work(plan: Plan, nests: Collection[str]) -> int:
    return sum(iterations([*plan.layout.around(x), *plan.layout.nests[x].loops]) for x in nests)


def fuse_rows(compilation: Compilation, free: Collection[str]) -> Compilation:
    """Move producers into an outer loop of their consumer, picking the loop that takes the most.

    `free` names the nests that may be moved, or be moved into.
    """
    for host in reversed(list(compilation.plan.nests)):
        nest = compilation.plan.nests[host]
        moving = [loop for loop in nest.loops if loop.extent != 1]
        rows = [loop for loop in moving[:-1] if not loop.carries]
        if host in free and host not in compilation.plan.placed and not nest.is_update:
            attempts = (_gathered(compilation, host, loop, free) for loop in reversed(rows))
            compilation = max([compilation, *attempts], key=lambda one: len(one.schedule.sites))
    return compilation


def _gathered(
    compilation: Compilation, host: str, loop: Loop, free: Collection[str]
) -> Compilation:
    """Move into this loop of `host` each producer that fits there with no extra work or copies."""
    values, host_name = compilation.plan.value_nests, compilation.plan.nests[host].name
    wanted = set(tensors_read(values[host])) if host in values else set()
    for name, nest in reversed(values.items()):
        if name not in free or name in compilation.plan.placed or wanted.isdisjoint(nest.outputs):
            continue
        with suppress(IllegalSchedule):
            trial = compilation.after(ComputeAt(nest.name, loop.name, nest=host_name))
            moved = trial.schedule.sites.keys() - compilation.schedule.sites.keys()
            before, after = compilation.plan, trial.plan
            adds_copies = len(after.buffered.memory.copies) > len(before.buffered.memory.copies)
            if (
                moved <= set(free)
                and not adds_copies
                and _work(after, moved) <= _work(before, moved)
            ):
                compilation = trial
                wanted.update(x for one in moved for x in tensors_read(values[one]))
    return compilation
