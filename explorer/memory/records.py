"""What in-place lowering decided. Notes and pictures are made from these.

A candidate gets a `CopyVerdict`, which answers each `Condition`. A copy that stays becomes a
`RemainingCopy`, with its reason. `low.memory` shows the whole `MemoryPlan`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from explorer.core.index.arithmetic import Index
from explorer.memory.homes import Home
from explorer.structured.ir import Program

SWAP = "swap {} and {}"


class Condition(StrEnum):
    WRITABLE = "the destination may be overwritten"
    MOVABLE = "the value is free to move"
    ONE_TO_ONE = "each cell gets a place of its own"
    READY = "the destination exists before the value"
    DESTINATION_UNREAD = "nothing still needs what it overwrites"
    VALUE_INTACT = "nothing overwrites it while it is needed"
    PAYS = "it saves copying"


@dataclass(frozen=True)
class CopyVerdict:
    """On moving one value to another's memory, so that the copy between them can go."""

    copy: str
    value: str
    destination: str
    objections: Mapping[Condition, str | None]
    """Why each condition fails, or None where it holds. One that cannot be asked is left out."""
    remarks: tuple[str, ...] = ()
    """What had to be changed for them to hold."""

    @property
    def objection(self) -> str | None:
        return next(filter(None, self.objections.values()), None)


@dataclass(frozen=True)
class RemainingCopy:
    name: str
    elements: Index
    """Each time that it runs."""
    reason: str
    is_repeated: bool = False


@dataclass(frozen=True)
class Lifetime:
    """From one position in `MemoryPlan.moments` to another, inclusive."""

    home: Home
    first: int
    last: int


@dataclass(frozen=True, eq=False)
class MemoryPlan:
    source: Program
    before: Program
    """The source, with a buffer for every value, and every copy written out."""
    substitutions: tuple[Home, ...]
    """The values that do not have a buffer of their own."""
    aliases: tuple[Home, ...]
    """Views of those, and of their buffers. They are never stored."""
    verdicts: tuple[CopyVerdict, ...]
    removed: tuple[str, ...]
    total_updates: tuple[str, ...]
    """Those that replace every cell, and so start from no copy."""
    copies: tuple[RemainingCopy, ...]
    moments: tuple[str, ...]
    loops: tuple[tuple[int, int, str], ...]
    """The first and last moment of each counted loop, and its counter, outermost first."""
    lifetimes: tuple[Lifetime, ...]
    fault: str | None
    """What a second search for hazards finds, over the whole finished plan. It should be none."""

    @property
    def is_idle(self) -> bool:
        """Whether every op and every tensor is as it was."""
        same_ops = self.before.ops == self.source.ops and not self.total_updates
        return same_ops and not self.substitutions


@dataclass(frozen=True, eq=False)
class BufferedProgram(Program):
    """Its tensors are buffers, which may be written many times. So now its order is its meaning.

    A loop that still carries a pair of them swaps the two after each trip.
    """

    memory: MemoryPlan = field(kw_only=True)
