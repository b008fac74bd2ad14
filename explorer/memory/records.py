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
    """Whether one value may move into another's memory, so that the copy between them can go."""

    copy: str
    value: str
    destination: str
    objections: Mapping[Condition, str | None]
    """Why each condition fails, or None where it holds. One that cannot be asked is left out."""
    remarks: tuple[str, ...] = ()
    """The repairs that were made to the program so that the conditions hold."""

    @property
    def objection(self) -> str | None:
        return next(filter(None, self.objections.values()), None)


@dataclass(frozen=True)
class RemainingCopy:
    name: str
    elements: Index
    """How many elements it copies each time that it runs."""
    reason: str
    is_repeated: bool = False


@dataclass(frozen=True)
class Lifetime:
    """When a value is alive: from one position in `MemoryPlan.moments` to another, inclusive."""

    home: Home
    first: int
    last: int


@dataclass(frozen=True, eq=False)
class MemoryPlan:
    source: Program
    before: Program
    """The source, with a buffer for every value, and every copy written out."""
    substitutions: tuple[Home, ...]
    """The homes of the values that do not have a buffer of their own."""
    aliases: tuple[Home, ...]
    """The homes of views into a shared or updated buffer. These are never stored."""
    verdicts: tuple[CopyVerdict, ...]
    removed: tuple[str, ...]
    total_updates: tuple[str, ...]
    """The updates that replace every cell, and so need not start from a copy."""
    copies: tuple[RemainingCopy, ...]
    moments: tuple[str, ...]
    loops: tuple[tuple[int, int, str], ...]
    """The first and last moment of each counted loop, and its counter, outermost first."""
    lifetimes: tuple[Lifetime, ...]
    fault: str | None
    """A hazard found by searching the whole finished plan again. Only a bug leaves one."""

    @property
    def is_idle(self) -> bool:
        """Whether every op and every tensor is as it was."""
        same_ops = self.before.ops == self.source.ops and not self.total_updates
        return same_ops and not self.substitutions


@dataclass(frozen=True, eq=False)
class BufferedProgram(Program):
    """A program whose tensors are buffers. Each may be written many times, so order matters.

    A loop that still carries a pair of them swaps the two after each trip.
    """

    memory: MemoryPlan = field(kw_only=True)
