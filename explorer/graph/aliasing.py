"""Which traced arrays NumPy would keep in one piece of memory.

The graph has no memory, only values. So a write gives the written array a new value, and its
views keep their old ones, where NumPy would change them too. Such a view is stale.

    row = y[0]
    y[0, 0] = 1          y is now update(y, (0, 0), 1), and row is stale
    row + 1              is refused

A stale array that is never used again does no harm. One case is mended: Python runs y[k] += v as

    part = y[k];  part += v;  y[k] = part

The second step makes y stale, and the third gives it just the cells that it missed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from explorer.errors import Origin
from explorer.graph import recording
from explorer.graph.symbolic import PLAIN_TARGET_REMEDY, refuse
from explorer.index.arithmetic import Counter, Subscripts


@dataclass(eq=False)
class Memory:
    """What an array and all of its views have in common."""

    counters: tuple[Counter, ...] = field(default_factory=lambda: recording.current().counters)
    """The loops that it was made inside."""
    argument: str | None = None
    plain: Callable[[], Any] = lambda: None
    """A weak reference to the plain array that it stands for, if any."""
    writes: list[Origin] = field(default_factory=list)

    def require_writable(self) -> None:
        if self.argument is not None:
            refuse(
                f"This would change the argument {self.argument}, which belongs to the caller.",
                f"Write to a copy, {self.argument} = {self.argument}.copy(), "
                "or make a new array: y = y + v for y += v, and ex.update for y[k] = v.",
            )
        if self.plain() is not None:
            refuse_plain_target()
        if self.counters != recording.current().counters:
            refuse(
                "This writes to an array that was made outside the body of the ex.loop.",
                "Carry it: put it in the loop's init, and return it from the body.",
            )

    def require_seen(self, writes: int) -> None:
        if writes < len(self.writes):
            write = self.writes[writes]
            refuse(
                f"This array shares memory with one that was written on {write.place} "
                f"({write.statement}), and the change cannot be traced from one to the other.",
                "Write to the whole array, as in y[i, j] = v, and take views after the write. "
                "If the two should be separate, .copy() the view when you take it.",
            )


@dataclass(frozen=True, eq=False)
class Part:
    """How a view was made, if it is whole[key]."""

    whole: object
    cells: object
    """Equal for keys that pick the same cells."""
    step: Subscripts
    """From one cell to the next along its last axis, in the subscripts of the whole."""


def refuse_plain_target() -> NoReturn:
    refuse("This writes into a plain array, which cannot hold traced values.", PLAIN_TARGET_REMEDY)
